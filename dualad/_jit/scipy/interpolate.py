"""Constant interpolants of `dualad.scipy.interpolate`, and those through data that can change."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from dualad._jit.capture.array import Lowering, NotLowered, copied, lifted
from dualad._jit.capture.calls import is_captured, lowers
from dualad._jit.capture.opening import captured_in, levels_in, opened
from dualad._jit.capture.recorder import LOWERINGS, recording
from dualad._jit.capture.ties import lower_if_finite, lower_unless
from dualad._jit.lowering.elementwise import stopped, typed
from dualad._jit.program import FLOAT
from dualad._jit.scipy.objects import PartlyNative
from dualad._tangents.numeric import Array
from dualad._transforms.jacobians import jacobian
from dualad.scipy._shared.wrapping import AlsoSciPys
from dualad.scipy.interpolate import (
    BSpline,
    CubicSpline,
    PchipInterpolator,
    RectBivariateSpline,
    RegularGridInterpolator,
    interp1d,
    make_interp_spline,
)
from dualad.scipy.interpolate._curves import Curve
from dualad.scipy.interpolate._local import polynomials_at
from dualad.scipy.interpolate._slopes import cubics, monotone_slopes, spline_slopes

_MOST_WEIGHTS = 2**22  # of the data at some points


def _evaluated(method: Lowering, /, *args: object, **kwargs: object) -> object:
    if not levels_in(args, kwargs):
        raise NotLowered
    return opened(method, inspect.unwrap(method), args, kwargs)


for _class in Curve, interp1d, RegularGridInterpolator, RectBivariateSpline:
    lowers(_class.__call__)(functools.partial(_evaluated, _class.__call__))


class _Cubics(PartlyNative):
    def __call__(self, x: ArrayLike, nu: int = 0, extrapolate: object = None) -> object:
        with contextlib.suppress(NotLowered):
            if (at := lifted(x)).dtype == FLOAT and nu in (0, 1) and extrapolate is None:
                lower_if_finite(at)
                y = opened(type(self), polynomials_at, (self._c, self._x, at.ravel(), nu), {})
                return lifted(y).reshape(at.shape + self._shape).standing_for(np.ndarray)
        return self.whole()(x, nu, extrapolate)


class _Table(PartlyNative):
    """It is affine in its `_data`, so at constant points it is the interpreter's Jacobian."""

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        data, zeros = self._data, np.zeros(self._data.shape)
        with recording(None):
            is_fixed = _is_fixed(self._kind, args, kwargs)
            offset = self._of(zeros)(*args, **kwargs) if is_fixed else np.nan
        if not (np.isfinite(offset).all() and 0 < np.size(offset) * data.size <= _MOST_WEIGHTS):
            return self.whole()(*args, **kwargs)
        with recording(None):
            weights = jacobian(lambda y: self._of(y)(*args, **kwargs))(zeros).reshape(-1, data.size)
        weights = csr_array(weights) if 8 * np.count_nonzero(weights) < weights.size else weights
        y = copied(lifted(offset))  # in SciPy's layout
        y[...] = y + LOWERINGS[np.matmul](weights, data.ravel()).reshape(y.shape)
        return y


def _is_fixed(make: object, args: Sequence[object], kwargs: dict[str, object]) -> bool:
    """Whether these arguments leave an interpolant the same affine function of its data."""
    names = [x for x in (*args, *kwargs.values()) if type(x) is str]
    is_exact = make is not RegularGridInterpolator or set(names) <= {"linear", "nearest"}
    return is_exact and not captured_in(args, kwargs)


def _table(make: Lowering, x: object, y: ArrayLike, /, *args: object, **kwargs: object) -> _Table:
    """For a constructor whose second argument has the data."""
    if not (is_captured(y) and _is_fixed(make, (x, *args), kwargs)) or lifted(y).dtype != FLOAT:
        raise NotLowered
    lower_if_finite(data := lifted(y).copy())
    sites, rest, options = copy.deepcopy((x, args, kwargs))
    fields = {"_data": data, "_of": lambda y: make(sites, y, *rest, **options)}
    return _Table(
        make if isinstance(make, type) else BSpline, make, (x, y, *args), kwargs, **fields
    )


lowers(make_interp_spline)(functools.partial(_table, make_interp_spline))


@lowers(AlsoSciPys.__call__)
def _built(cls: type, /, *args: Any, **kwargs: Any) -> PartlyNative:
    is_affine = cls in (BSpline, interp1d, RegularGridInterpolator)
    return (_table if is_affine else _cubics)(cls, *args, **kwargs)


def _cubics(cls: type, x: ArrayLike, y: ArrayLike, **options: str) -> _Cubics:
    slopes: Callable[[Array, Array], Array]
    if cls is CubicSpline and options in ({}, {"bc_type": "natural"}, {"bc_type": "clamped"}):
        slopes = functools.partial(spline_slopes, ends=[options.get("bc_type", "not-a-knot")] * 2)
    elif cls is PchipInterpolator and not options:
        slopes = monotone_slopes
    else:
        raise NotLowered
    if not captured_in(x, y) or lifted(y).dtype != FLOAT:
        raise NotLowered
    knots, data = typed(x, FLOAT).copy(), lifted(y)
    lower_if_finite(knots, data)
    lower_unless(~(np.diff(stopped(knots)) > 0), "the knots of a curve keep being out of order")
    c = opened(cls, cubics, (knots, data.reshape(len(data), -1), slopes), {})
    return _Cubics(cls, cls, (x, y), {**options}, _c=c, _x=knots, _shape=data.shape[1:])
