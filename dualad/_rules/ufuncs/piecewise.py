"""Ufuncs with kinks and jumps: magnitudes, choices, remainders, rounding and predicates."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy._core.umath import clip  # type: ignore[attr-defined]
from numpy.typing import ArrayLike

from dualad._dual import operand, plain, value_of
from dualad._dual.decisions import reporting
from dualad._dual.elementwise import Factors
from dualad._dual.scalar import clear_winner
from dualad._rules.kinds import (
    Linearized,
    composed,
    elementwise,
    no_derivative,
    on_values,
    primitive,
)
from dualad._rules.ufuncs.elementary import cast, cosine
from dualad._tangents.numeric import Array, is_complex

no_derivative(np.floor, np.ceil, np.trunc, np.rint, np.floor_divide, np.spacing)
no_derivative(np.isfinite, np.isinf, np.isnan, np.signbit)
no_derivative(np.logical_and, np.logical_or, np.logical_xor, np.logical_not)

# An elementwise rule refuses a probe before any slope is called, so slopes may read `plain`.


def _absolute_slope(x: Array, out: Array) -> Array:
    if is_complex(x):  # d|z| = Re(conj(z) dz) / |z|
        return cosine(x.real, x.imag, out) - 1j * cosine(x.imag, x.real, out)
    return np.sign(plain(x))


elementwise(np.absolute, _absolute_slope, flat=True)
elementwise(np.fabs, _absolute_slope, flat=True)
elementwise(np.copysign, lambda x, y, out: np.sign(plain(x)) * np.sign(plain(out)), None)
elementwise(np.heaviside, None, lambda x, y, out: np.equal(plain(x), 0))
elementwise(np.nextafter, 1, None)
no_derivative(np.sign)  # of a real number


@composed(np.sign)
def _sign(x: ArrayLike, /, **options: object) -> Array:
    x = operand(x)
    if np.iscomplexobj(plain(x)):
        return _complex_sign(x, **options)
    return on_values(np.sign, x, **options)


@primitive(role="entrywise")
def _complex_sign(z: Array, **options: Any) -> Linearized:
    """s = z / |z| turns with the angle of z, so ds = i s Im(conj(s) dz) / |z|."""
    s = np.sign(z, **options)
    return s, lambda dz: (dz * np.conj(s)).imag / (abs(z) + (value_of(z) == 0)) * (1j * s)


def _shared(chosen: Array, tied: Array) -> Factors:
    """The factors that select an operand, and halve it where it ties."""
    if not (tied if isinstance(tied, np.bool_) else np.count_nonzero(tied)):
        return chosen
    return chosen, 1 - 0.5 * tied


def _numbers(*args: Array) -> list[Array]:
    """The operands and the result, as the ufunc compared them."""
    return [cast(plain(x), args[-1]) for x in args]


def _extreme_slope(x: Array, y: Array, out: Array) -> Factors:
    x, y, out = _numbers(x, y, out)
    return _shared((x == out) | (x != x), x == y)


def _nan_ignoring_slope(x: Array, y: Array, out: Array) -> Factors:
    x, y, out = _numbers(x, y, out)
    return _shared(x == out, x == y)


def _choice(
    ufunc: np.ufunc, beats: Callable[[Any, Any], bool], slope: Callable[..., Factors]
) -> None:
    general = elementwise(ufunc, slope, lambda x, y, out: slope(y, x, out))

    @composed(ufunc)
    def rule(x: Any, y: Any, /, **options: object) -> Array:
        winner = None if options else clear_winner(beats, x, y)
        return general(x, y, **options) if winner is None else winner


_choice(np.maximum, operator.gt, _extreme_slope)
_choice(np.minimum, operator.lt, _extreme_slope)
_choice(np.fmax, operator.gt, _nan_ignoring_slope)
_choice(np.fmin, operator.lt, _nan_ignoring_slope)

# clip is minimum(maximum(x, low), high), except that x has no share where the bounds coincide.


def _clip_in_value(*args: Array) -> Factors:
    x, low, high, out = _numbers(*args)
    return _shared(((x == out) & (low < high)) | (x != x), (x == low) | (x == high))


def _clip_in_low(*args: Array) -> Factors:
    x, low, high, out = _numbers(*args)
    return _shared((low == out) & (x <= low), (x == low) | (low == high))


def _clip_in_high(*args: Array) -> Factors:
    x, low, high, out = _numbers(*args)
    return _shared(high == out, np.maximum(x, low) == high)


elementwise(clip, _clip_in_value, _clip_in_low, _clip_in_high)


def _fmod_in_divisor(*args: Array) -> Array:
    x, y, out = _numbers(*args)
    return np.rint((out - x) / y)  # x / y may round up to the next integer


elementwise(np.fmod, 1, _fmod_in_divisor)
elementwise(np.remainder, 1, lambda *args: -np.floor_divide(*_numbers(*args)[:2]))

reporting(np.absolute, np.fabs, np.copysign, np.heaviside, clip, np.fmod, np.remainder)
reporting(np.maximum, np.minimum, np.fmax, np.fmin)

_fraction = elementwise(lambda x, **options: np.modf(x, **options)[0], 1)


@composed(np.modf)
def _modf(x: ArrayLike, /, **options: Any) -> tuple[Array, ...]:
    return _fraction(x, **options), np.trunc(operand(x), **options)


@composed(np.divmod)
def _divmod(x: ArrayLike, y: ArrayLike, /, **options: Any) -> tuple[Array, ...]:
    x, y = operand(x), operand(y)
    return np.floor_divide(x, y, **options), np.remainder(x, y, **options)
