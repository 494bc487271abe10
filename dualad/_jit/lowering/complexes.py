"""The values of complex functions, written in real ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dualad._dual import value_of
from dualad._jit.capture.recorder import recorder
from dualad._jit.capture.ties import lower_unless, require_none
from dualad._tangents.numeric import Real

_ON_A_CUT = "a value is on a branch cut"


def _is(x: object, number: float) -> bool:
    return type(x) is float and x == number


def _times(x: Real, y: Real) -> Real:
    """A product that leaves out what a real or an imaginary constant would multiply by 0 or 1."""
    if _is(x, 0) or _is(y, 0):
        return 0.0
    return y if _is(x, 1) else x if _is(y, 1) else x * y


def _plus(x: Real, y: Real) -> Real:
    return y if _is(x, 0) else x if _is(y, 0) else x + y


def _minus(x: Real, y: Real) -> Real:
    return x if _is(y, 0) else x - y


class Pair(NamedTuple):
    """Each part is a captured array or a Python float."""

    real: Real
    imag: Real = 0.0


def _product(z: Pair, w: Pair) -> Pair:
    (a, b), (c, d) = z, w
    return Pair(_minus(_times(a, c), _times(b, d)), _plus(_times(a, d), _times(b, c)))


def _quotient(z: Pair, w: Pair) -> Pair:
    if _is(w.imag, 0):
        return Pair(*[0.0 if _is(part, 0) else part / w.real for part in z])
    unit = 1 / np.maximum(*[np.abs(value_of(part)) for part in w])  # keeps squares in range
    c, d = w.real * unit, w.imag * unit
    factor = unit / (c * c + d * d)
    return _product(z, Pair(c * factor, -d * factor))


def _polar(length: Real, angle: Real) -> Pair:
    return Pair(_times(length, np.cos(angle)), _times(length, np.sin(angle)))


def _exp(z: Pair) -> Pair:
    return _polar(np.exp(z.real), z.imag)


def _log(z: Pair, base: float = math.e) -> Pair:
    return Pair(*[_times(part, 1 / math.log(base)) for part in (np.log(np.hypot(*z)), angle(z))])


def _by_logarithm(z: Pair, exponent: Pair) -> Pair:
    """Not for a whole power, which NumPy multiplies out, and which is smooth at zero."""
    real, imag = map(value_of, exponent)
    lower_unless((real == np.rint(real)) & (imag == 0), "a power keeps being whole", at_once=True)
    return _exp(_product(exponent, _log(z)))


def _power(z: Pair, exponent: Pair) -> Pair:
    n = exponent.real
    if not (_is(exponent.imag, 0) and type(n) is float and n.is_integer() and 0 < abs(n) < 100):
        return _by_logarithm(z, exponent)
    if n < 0:
        return _quotient(Pair(1.0), _power(z, Pair(-n)))
    if n % 2:
        return z if n == 1 else _product(z, _power(z, Pair(n - 1)))
    half = _power(z, Pair(n / 2))
    return _product(half, half)


def _mind_the_cut(z: Pair) -> None:
    """The sign of a zero picks the side, and only a careful capture keeps every such sign."""
    if not recorder().careful:
        require_none((value_of(z.imag) == 0) & (value_of(z.real) <= 0), _ON_A_CUT)


def mind_any_cut(z: Pair) -> None:
    """For the operand of a function in `CUT`, whose cuts lie on one axis or the other."""
    if not recorder().careful:
        require_none((value_of(z.real) == 0) | (value_of(z.imag) == 0), _ON_A_CUT)


def angle(z: Pair) -> np.ndarray:
    _mind_the_cut(z)
    return np.arctan2(z.imag, z.real)


def _root(z: Pair) -> Pair:
    """The larger part comes from a sum with no cancellation, and the smaller one from that."""
    _mind_the_cut(z)
    is_right, side = value_of(z.real) >= 0, np.copysign(1, value_of(z.imag))
    large = np.sqrt((np.where(is_right, z.real, -z.real) + np.hypot(*z)) / 2)
    small = z.imag / (2 * large)
    return Pair(np.where(is_right, large, side * small), np.where(is_right, small, side * large))


FORMULAS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: lambda z, w: Pair(*map(_plus, z, w)),
    np.subtract: lambda z, w: Pair(*map(_minus, z, w)),
    np.multiply: _product,
    np.divide: _quotient,
    np.power: _power,
    np.square: lambda z: _product(z, z),
    np.reciprocal: lambda z: _quotient(Pair(1.0), z),
    np.positive: lambda z: z,
    np.negative: lambda z: Pair(-z.real, -z.imag),
    np.conjugate: lambda z: Pair(z.real, -z.imag),
    np.absolute: lambda z: np.hypot(*z),
    np.exp: _exp,
    np.log: _log,
    np.log2: lambda z: _log(z, 2),
    np.log10: lambda z: _log(z, 10),
    np.sqrt: _root,
    np.sin: lambda z: Pair(np.sin(z.real) * np.cosh(z.imag), np.cos(z.real) * np.sinh(z.imag)),
    np.cos: lambda z: Pair(np.cos(z.real) * np.cosh(z.imag), -np.sin(z.real) * np.sinh(z.imag)),
    np.sinh: lambda z: Pair(np.sinh(z.real) * np.cos(z.imag), np.cosh(z.real) * np.sin(z.imag)),
    np.cosh: lambda z: Pair(np.cosh(z.real) * np.cos(z.imag), np.sinh(z.real) * np.sin(z.imag)),
    np.equal: lambda z, w: (z.real == w.real) & (z.imag == w.imag),
    np.not_equal: lambda z, w: (z.real != w.real) | (z.imag != w.imag),
    np.isfinite: lambda z: np.isfinite(z.real) & np.isfinite(z.imag),
    np.isinf: lambda z: np.isinf(z.real) | np.isinf(z.imag),
    np.isnan: lambda z: np.isnan(z.real) | np.isnan(z.imag),
}
# Those that are right for infinities and NaN too.
EXACT: set[np.ufunc] = {np.add, np.subtract, np.positive, np.negative, np.conjugate, np.absolute}
EXACT |= {np.equal, np.not_equal, np.isfinite, np.isinf, np.isnan}
# Those that have branch cuts, and no formula here.
CUT = {np.arcsin, np.arccos, np.arctan, np.arcsinh, np.arccosh, np.arctanh, np.log1p}
