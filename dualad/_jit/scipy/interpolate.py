"""Constant interpolants of `dualad.scipy.interpolate`, and cubics through data that can change."""

from __future__ import annotations

import contextlib
import functools
import inspect

import numpy as np
from numpy.typing import ArrayLike

from dualad._jit.capture.array import Lowering, NotLowered, lifted
from dualad._jit.capture.calls import is_captured, lowers
from dualad._jit.capture.opening import levels_in, opened
from dualad._jit.capture.ties import lower_if_finite, lower_unless
from dualad._jit.lowering.elementwise import stopped, typed
from dualad._jit.program import FLOAT
from dualad._jit.scipy.objects import PartlyNative
from dualad._jit.trees import data_node, taken_apart
from dualad.scipy._shared.wrapping import AlsoSciPys
from dualad.scipy.interpolate import (
    CubicSpline,
    PchipInterpolator,
    RectBivariateSpline,
    RegularGridInterpolator,
    interp1d,
)
from dualad.scipy.interpolate._curves import Curve
from dualad.scipy.interpolate._local import polynomials_at
from dualad.scipy.interpolate._slopes import cubics, monotone_slopes, spline_slopes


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


@lowers(AlsoSciPys.__call__)
def _built(cls: type, x: ArrayLike, y: ArrayLike, **options: str) -> _Cubics:
    if cls is CubicSpline and options in ({}, {"bc_type": "natural"}, {"bc_type": "clamped"}):
        slopes = functools.partial(spline_slopes, ends=[options.get("bc_type", "not-a-knot")] * 2)
    elif cls is PchipInterpolator and not options:
        slopes = functools.partial(monotone_slopes)
    else:
        raise NotLowered
    if not taken_apart((x, y), is_captured, data_node)[0] or lifted(y).dtype != FLOAT:
        raise NotLowered
    knots, data = typed(x, FLOAT).copy(), lifted(y)
    lower_if_finite(knots, data)
    lower_unless(~(np.diff(stopped(knots)) > 0), "the knots of a curve keep being out of order")
    c = opened(cls, cubics, (knots, data.reshape(len(data), -1), slopes), {})
    return _Cubics(cls, cls, (x, y), {**options}, _c=c, _x=knots, _shape=data.shape[1:])
