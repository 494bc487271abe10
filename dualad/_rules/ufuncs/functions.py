"""NumPy's elementwise functions that are not ufuncs."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dualad._dual import Dual, as_array, constant, operand, plain, value_of
from dualad._dual.registry import RULES, Rule
from dualad._rules.kinds import (
    composed,
    each_of,
    elementwise,
    no_derivative,
    on_values,
    with_slopes,
)
from dualad._rules.structural import UNSET, given
from dualad._rules.ufuncs.piecewise import clip
from dualad._tangents.numeric import Array, is_complex, widened

no_derivative(np.round, np.around, np.fix)


def _clip(
    a: ArrayLike,
    a_min: ArrayLike | None = UNSET,
    a_max: ArrayLike | None = UNSET,
    out: Array | None = None,
    *,
    min: ArrayLike | None = UNSET,
    max: ArrayLike | None = UNSET,
    **kwargs: object,
) -> Array:
    if a_min is UNSET or a_max is UNSET or min is not UNSET or max is not UNSET:
        names: Any = dict.fromkeys(given(a_min=a_min, a_max=a_max, min=min, max=max))
        np.clip(0, **names)  # NumPy's checks
        a_min, a_max = (None if bound is UNSET else bound for bound in (min, max))
    a = a if isinstance(a, Dual) else as_array(a)
    bounds = [operand(bound) for bound in (a_min, a_max) if bound is not None]
    ufunc: Any = [np.positive, np.minimum if a_min is None else np.maximum, clip][len(bounds)]
    return ufunc(a, *bounds, out=out, **kwargs)


RULES[np.clip] = _clip  # not `composed`: the ufunc needs `out` itself, to honour `where`


@composed(np.angle)
def _angle(z: Array, deg: bool = False) -> Array:
    if not is_complex(z):
        return on_values(np.angle, z, deg)
    angle = np.arctan2(z.imag, z.real)
    return angle * (180 / np.pi) if deg else angle


@functools.cache
def _sinc_derivative(n: int) -> Rule:
    """With t = pi x and S = sin(t) / t, the n-th derivative of t S = sin(t) gives each of S's from
    the one before. That cancels for small t, where the Taylor series serves instead.
    """
    series = [
        (-1) ** ((j + n) // 2) / ((j + n + 1) * math.factorial(j))
        for j in range(n % 2, 20 + 4 * n, 2)
    ]

    @with_slopes(lambda x, out: _sinc_derivative(n + 1)(x))
    def derivative(x: Array) -> Array:
        x = np.asarray(widened(x))
        t, phase = np.pi * x, np.pi * (x - 2 * np.rint(x.real / 2))  # reduced without rounding
        sin, cos = np.sin(phase), np.cos(phase)
        result = sin / t
        for k in range(1, n + 1):
            sin, cos = cos, -sin
            result = (sin - k * result) / t
        result, near = np.asarray(result), abs(t) < n
        t = t[near]
        result[near] = np.polyval(series[::-1], t * t) * t ** (n % 2)
        return np.pi**n * result

    return derivative


def _i0_slope(x: Array, out: Array) -> Array:
    from scipy.special import i1

    return i1(x.astype(float, copy=False))


_sinc = elementwise(np.sinc, lambda x, out: _sinc_derivative(1)(x))
_i0 = elementwise(np.i0, _i0_slope)
composed(np.sinc)(lambda x: _sinc(x))
composed(np.i0)(lambda x: _i0(as_array(x)))  # NumPy answers a scalar with a 0-d array


@composed(np.nan_to_num)
def _nan_to_num(
    x: ArrayLike,
    copy: bool = True,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike | None = None,
    neginf: ArrayLike | None = None,
) -> Array:
    if not copy:
        np.array(plain(x), copy=copy)  # a scalar cannot be changed in place
    x = constant(as_array(x).copy("K")) if copy else as_array(x)
    if x.dtype.kind not in "fc":
        return x[()]
    largest = np.finfo(x.dtype).max
    fills: list[tuple[Any, Any]] = [
        (np.isnan, nan),
        (np.isposinf, largest if posinf is None else posinf),
        (np.isneginf, -largest if neginf is None else neginf),
    ]
    for part in (x.real, x.imag) if is_complex(x) else (x,):
        for bad, fill in [(test(value_of(part)), operand(fill)) for test, fill in fills]:
            np.copyto(np.empty(x.shape, part.dtype), plain(fill), where=False)  # NumPy's checks
            if bad.any():
                part[...] = np.where(bad, fill, part)
    return x if x.ndim else x[()]


@composed(np.real_if_close)
def _real_if_close(a: ArrayLike, tol: float = 100) -> Array:
    a = as_array(a)
    if not is_complex(a) or is_complex(np.real_if_close(value_of(a), value_of(tol))):
        return a
    return a.real


def _continued(x: ArrayLike, symmetric: bool = False) -> Array:
    """x, made complex if an entry is negative or, for a `symmetric` domain, outside [-1, 1]."""
    x = as_array(x)
    value = value_of(x)
    if is_complex(x) or not (abs(value) > 1 if symmetric else value < 0).any():
        return x
    return x.astype(np.complex64 if x.dtype.char in "fbBhH" else np.complex128)


@each_of(np.emath.sqrt, np.emath.log, np.emath.log2, np.emath.log10)
@each_of(np.emath.arcsin, np.emath.arccos, np.emath.arctanh)
def _emath(function: Rule, x: ArrayLike) -> Array:
    name = function.__name__
    return getattr(np, name)(_continued(x, symmetric=name.startswith("arc")))


composed(np.emath.logn)(lambda n, x: np.log(_continued(x)) / np.log(_continued(n)))


@composed(np.emath.power)
def _emath_power(x: ArrayLike, p: ArrayLike) -> Array:
    p = as_array(p)
    return np.power(_continued(x), p * 1.0 if (value_of(p) < 0).any() else p)
