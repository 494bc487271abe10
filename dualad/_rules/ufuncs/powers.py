"""Powers and roots."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dualad._dual import Dual, operand, plain, tags_on
from dualad._dual.elementwise import Factors
from dualad._dual.registry import Rule
from dualad._rules.kinds import composed, elementwise, with_slopes
from dualad._rules.ufuncs.elementary import cast
from dualad._tangents.numeric import Array, finite, is_complex, times

# The root of -0.0 is -0.0, and abs keeps its slope from turning to -inf.
elementwise(np.sqrt, lambda x, out: 0.5 / out if is_complex(out) else abs(0.5 / out))
elementwise(np.cbrt, lambda x, out: 1 / (3 * out * out))
elementwise(np.reciprocal, lambda x, out: -out, over=lambda x, out: x)


@functools.cache
def _derivative(m: int, k: int) -> Rule:
    """The derivative of x**y, m times in x and k times in y.

    The first m give p(y) x**(y - m), where p(y) = y (y - 1) ... (y - m + 1), and Leibniz's rule
    gives the rest. In closed form, each order can settle its own 0 * inf at x = 0: a coefficient
    of 0 beats a pole, and a power that vanishes beats a logarithm.
    """

    @with_slopes(
        lambda x, y, out: _derivative(m + 1, k)(x, y),
        lambda x, y, out: _derivative(m, k + 1)(x, y),
    )
    def derivative(x: Array, y: Array) -> Array:
        p = [np.ones_like(y)] + [0] * k  # p and its derivatives, a factor at a time
        for root in range(m):
            p = [p[j] * (y - root) + (j and j * p[j - 1]) for j in range(k + 1)]
        total = p[0]
        for j in range(1, k + 1):
            total = times(total, np.log(x)) + math.comb(k, j) * p[j]  # type: ignore[arg-type]
        power = x ** (y - m)
        result = total * power
        if finite(result):
            return result
        return np.where((total == 0) | (power == 0), 0, result)[()]

    return derivative


def _in_base(x: Array, y: Array, out: Array) -> Factors:
    x = cast(x, out)
    if _is_series(out) and (_is_series(y) or _has_pole(y)) and _is_regular(x, out):
        return y * (out / x)
    if isinstance(y, Dual) or (isinstance(y, np.ndarray) and y.ndim > 0):
        return _in_range(_derivative(1, 0)(x, y := cast(y, out)), x, y, out)
    if y == 2:
        return x + x
    if y == 3:
        return 3 * (x * x)
    if y == 1 or y == 0:
        return np.bool_(y == 1)
    y = cast(y, out)
    is_negative = plain(y).real < 0
    if type(plain(out)) is np.ndarray and (is_negative or not isinstance(out, Dual)):
        if out.size > 100 and _is_normal(plain(out)):
            slope = y * (out / x)  # several times quicker than a second power
            if not is_negative or _is_normal(plain(slope)):
                return slope
    # x**(y - 1) is further from 1 than a negative power is, and may be out of range.
    return (out, y / x) if is_negative else y * x ** (y - 1)


def _in_range(slope: Array, x: Array, y: Array, out: Array) -> Factors:
    """The slope of a power, as two factors where it alone has overflowed or underflowed."""
    if not np.any(negative := plain(y).real < 0):
        return slope
    lost = negative & _are_normal(x) & _are_normal(out) & ~_are_normal(slope)
    if not lost.any():
        return slope
    return np.where(lost, out, slope)[()], np.where(lost, y / np.where(lost, x, 1), 1)[()]


def _are_normal(x: Array) -> np.ndarray:
    size = abs(plain(x))
    return (size > np.finfo(size.dtype).tiny) & (size < np.inf)


def _is_series(x: Array) -> bool:
    """Then a slope in terms of the power itself saves a new function for each order."""
    return any(tag.order > 2 for tag in tags_on(x))


def _has_pole(y: Array) -> bool:
    """Whether x**y is singular at 0. If not, dividing by a small x would cost its series digits."""
    y = np.asarray(plain(y))
    return bool(np.all((y != np.rint(y.real)) | (y.real < 0)))


def _is_regular(x: Array, out: Array) -> bool:
    return out.size > 0 and all(_is_normal(np.asarray(abs(plain(z)))) for z in (x, out))


def _is_normal(x: np.ndarray) -> bool:
    """Whether no entry is zero or has underflowed or overflowed."""
    if is_complex(x):
        return False
    tiny = np.finfo(x.dtype).tiny
    return (x.min() > tiny or abs(x).min() > tiny) and finite(x)


def _in_exponent(x: Array, y: Array, out: Array) -> Array:
    x = cast(x, out)
    is_simple = not isinstance(out, Dual) or (_is_series(y) and _is_regular(x, out))
    if is_simple and finite(slope := out * np.log(x)):
        return slope
    return _derivative(0, 1)(x, cast(y, out))


elementwise(np.power, _in_base, _in_exponent, flat=True)
elementwise(np.float_power, _in_base, _in_exponent, flat=True)


def power_of_two(n: Array) -> tuple[Array, Array]:
    """2**n as two factors, because it may be out of range where a product with it is not."""
    n = np.clip(n, -2046, 2046).astype(np.intc)
    return np.ldexp(1.0, n // 2), np.ldexp(1.0, n - n // 2)


elementwise(np.ldexp, lambda x, n, out: power_of_two(np.float64(n)), None, linear=[{0}])  # type: ignore[arg-type]
_mantissa = elementwise(
    lambda x, **options: np.frexp(x, **options)[0],
    lambda x, out: power_of_two(-np.frexp(plain(x))[1]),
)


@composed(np.frexp)
def _frexp(x: ArrayLike, /, **options: Any) -> tuple[Array, ...]:
    x = operand(x)
    return _mantissa(x, **options), np.frexp(plain(x), **options)[1]
