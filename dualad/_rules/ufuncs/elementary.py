"""Exponentials, logarithms, and the circular and hyperbolic functions with their inverses."""

import math

import numpy as np

from dualad._dual import plain, value_of
from dualad._dual.elementwise import Factors
from dualad._dual.scalar import Double
from dualad._rules.kinds import composed, elementwise, with_slopes
from dualad._tangents.numeric import Array, finite, is_complex

LN2 = math.log(2)


def cast(x: Array | int, out: Array) -> Array:
    """An operand in the dtype that the ufunc computed in."""
    dtype = out.dtype
    if isinstance(x, int):
        return dtype.type(x)
    return x if x.dtype == dtype else x.astype(dtype)


elementwise(np.exp, lambda x, out: out)
elementwise(np.exp2, lambda x, out: out * LN2)
elementwise(np.expm1, lambda x, out: np.exp(x))  # out + 1 rounds to 0 for very negative x
elementwise(np.log2, 1 / LN2, over=lambda x, out: x)
elementwise(np.log10, 1 / math.log(10), over=lambda x, out: x)
elementwise(np.log1p, lambda x, out: 1 / (1 + x))
elementwise(np.sin, lambda x, out: np.cos(x))
elementwise(np.cos, lambda x, out: -np.sin(x), flat=True)
elementwise(np.sinh, lambda x, out: np.cosh(x))
elementwise(np.cosh, lambda x, out: np.sinh(x), flat=True)
for _convert in np.deg2rad, np.radians, np.rad2deg, np.degrees:
    elementwise(_convert, float(_convert(1.0)), linear=[{0}])

_ordinary_log = elementwise(np.log, lambda x, out: 1 / x)
_any_log = elementwise(np.log, 1, over=lambda x, out: x)


@composed(np.log)
def _log(x: Array, /, **options: object) -> Array:
    """A slope is quicker on a scalar than a division, but overflows if x is subnormal."""
    return (_ordinary_log if type(x) is Double and plain(x) > 1e-300 else _any_log)(x, **options)


@with_slopes(lambda x, out: -2 * np.tanh(x) * out)
def _sech_squared(x: Array) -> Array:
    """1 - tanh(x)**2 would cancel to 0 from |x| = 19 on."""
    sech = np.cosh(x)
    if is_complex(sech):
        sech = np.where(np.isinf(sech), 0, 1 / sech)[()]
    else:
        sech **= -1
    sech *= sech
    return sech


elementwise(np.tanh, lambda x, out: _sech_squared(x))
elementwise(np.tan, lambda x, out: _sech_squared(1j * x) if is_complex(x) else 1 + out * out)

# The sign of a zero imaginary part picks the side of a branch cut. Subtracting a real number from
# z keeps that sign, while adding one, or subtracting z from one, loses it. Taking the two roots
# apart puts the cuts where the functions have them (Kahan, "Branch cuts for complex elementary
# functions"), and cannot overflow.


@with_slopes(lambda x, out: (x * out, out, out))
def _arcsin_slope(x: Array) -> Array:
    """1 / sqrt(1 - x**2)"""
    if is_complex(x):
        return 1 / (np.sqrt(-(x - 1)) * np.sqrt(x - -1))
    return 1 / np.sqrt((1 - x) * (1 + x))


@with_slopes(lambda x, out: (-x * out, out, out))
def _arccosh_slope(x: Array) -> Array:
    """1 / sqrt(x**2 - 1)"""
    return 1 / (np.sqrt(x - 1) * np.sqrt(x - -1))


@with_slopes(lambda x, out: (-np.tanh(np.arcsinh(x)), out, out))  # x * out, also at infinity
def _arcsinh_slope(x: Array) -> Array:
    """1 / sqrt(1 + x**2)"""
    if not is_complex(x):
        return 1 / np.hypot(1, x)
    turned = np.empty_like(x)  # multiplying by 1j would lose the sign of a zero
    turned.real, turned.imag = -x.imag, x.real
    return _arcsin_slope(turned)


@with_slopes(lambda x, out: (2 * x * out, out))
def _real_arctanh_slope(x: Array) -> Array:
    return 1 / ((1 - x) * (1 + x))


def _arctanh_slope(x: Array, out: Array) -> Factors:
    return (_arcsin_slope(x),) * 2 if is_complex(x) else _real_arctanh_slope(x)


def _arctan_slope(x: Array, out: Array) -> Factors:
    if not is_complex(x) and finite(denominator := 1 + x * x):
        return 1 / denominator
    return (_arcsinh_slope(x),) * 2  # in turn, since the slope may underflow before the tangent


elementwise(np.arcsin, lambda x, out: _arcsin_slope(cast(x, out)))
elementwise(np.arccos, lambda x, out: -_arcsin_slope(cast(x, out)))
elementwise(np.arctan, _arctan_slope)
elementwise(np.arcsinh, lambda x, out: _arcsinh_slope(x))
elementwise(np.arccosh, lambda x, out: _arccosh_slope(cast(x, out)))
elementwise(np.arctanh, _arctanh_slope)


def _nonzero(x: Array) -> Array:
    return x + (value_of(x) == 0)


@with_slopes(
    lambda x, y, length, out: (other := cosine(y, x, length), other / _nonzero(length)),
    lambda x, y, length, out: (-out, cosine(y, x, length) / _nonzero(length)),
    None,  # the length is hypot(x, y), and the first two slopes allow for it
)
def cosine(x: Array, y: Array, length: Array) -> Array:
    """The cosine of the direction of (x, y), which is taken as 0 at the origin."""
    ratio = x / length
    if finite(ratio):
        return ratio
    return np.where(np.isinf(x), np.sign(x), np.where(length == 0, 0, ratio))[()]


def _turning(x: Array, y: Array, out: Array) -> Array:
    """x / (x**2 + y**2), without the squares."""
    x, y = cast(x, out), cast(y, out)
    length = np.hypot(x, y)
    return cosine(x, y, length) / length


elementwise(np.hypot, cosine, lambda x, y, out: cosine(y, x, out))
elementwise(
    np.arctan2, lambda y, x, out: _turning(x, y, out), lambda y, x, out: -_turning(y, x, out)
)


@with_slopes(1, -1)
def gap(x: Array, y: Array) -> Array:
    """x - y, where equal infinities are 0 apart."""
    difference = x - y
    return difference if finite(difference) else np.where(x == y, 0, difference)[()]


@with_slopes(lambda x, out: out * _logistic(-x))
def _logistic(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


# Not exp(x - out): for large operands, out has rounded their difference away.
elementwise(
    np.logaddexp,
    lambda x, y, out: _logistic(gap(x, y)),
    lambda x, y, out: _logistic(gap(y, x)),
)
elementwise(
    np.logaddexp2,
    lambda x, y, out: _logistic(LN2 * gap(x, y)),
    lambda x, y, out: _logistic(LN2 * gap(y, x)),
)
