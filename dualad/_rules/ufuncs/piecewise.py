"""Ufuncs with kinks and jumps: magnitudes, choices, remainders, rounding and predicates."""

from typing import Any

import numpy as np
from numpy._core.umath import clip  # type: ignore[attr-defined]

from dualad._dual import operand, plain, value_of
from dualad._rules.kinds import composed, elementwise, no_derivative, primitive
from dualad._rules.ufuncs.blocks import cast, flat_rule
from dualad._rules.ufuncs.elementary import cosine
from dualad._tangents.numeric import is_complex

no_derivative(np.floor, np.ceil, np.trunc, np.rint, np.floor_divide, np.spacing)
no_derivative(np.isfinite, np.isinf, np.isnan, np.signbit)
no_derivative(np.logical_and, np.logical_or, np.logical_xor, np.logical_not)

# An elementwise rule refuses a probe before any slope is called, so slopes may read `plain`.


def _absolute_slope(x: Any, out: Any) -> Any:
    if is_complex(x):  # d|z| = Re(conj(z) dz) / |z|
        return cosine(x.real, x.imag, out) - 1j * cosine(x.imag, x.real, out)
    return np.sign(plain(x))


elementwise(np.absolute, _absolute_slope)
elementwise(np.fabs, _absolute_slope)
elementwise(np.copysign, lambda x, y, out: np.sign(plain(x)) * np.sign(plain(out)), None)
elementwise(np.heaviside, None, lambda x, y, out: np.equal(plain(x), 0))
elementwise(np.nextafter, 1, None)

_real_sign = flat_rule(np.sign)


@composed(np.sign)
def _sign(x: Any, /, **options: Any) -> Any:
    x = operand(x)
    return (_complex_sign if np.iscomplexobj(plain(x)) else _real_sign)(x, **options)


@primitive()
def _complex_sign(z: Any, **options: Any) -> Any:
    """s = z / |z| turns with the angle of z, so ds = i s Im(conj(s) dz) / |z|."""
    s = np.sign(z, **options)
    return s, lambda dz: (dz * np.conj(s)).imag / (abs(z) + (value_of(z) == 0)) * (1j * s)


def _shared(chosen: Any, tied: Any) -> Any:
    """The factors that select an operand, and halve it where it ties."""
    if not (tied if type(tied) is np.bool_ else np.count_nonzero(tied)):
        return chosen
    return chosen, 1 - 0.5 * tied


def _numbers(*args: Any) -> list[Any]:
    """The operands and the result, as the ufunc compared them."""
    return [cast(plain(x), args[-1]) for x in args]


def _extreme_slope(x: Any, y: Any, out: Any) -> Any:
    x, y, out = _numbers(x, y, out)
    return _shared((x == out) | (x != x), x == y)


def _nan_ignoring_slope(x: Any, y: Any, out: Any) -> Any:
    x, y, out = _numbers(x, y, out)
    return _shared(x == out, x == y)


for _ufunc in np.maximum, np.minimum:
    elementwise(_ufunc, _extreme_slope, lambda x, y, out: _extreme_slope(y, x, out))
for _ufunc in np.fmax, np.fmin:
    elementwise(_ufunc, _nan_ignoring_slope, lambda x, y, out: _nan_ignoring_slope(y, x, out))

# clip is minimum(maximum(x, low), high), except that x has no share where the bounds coincide.


def _clip_in_value(*args: Any) -> Any:
    x, low, high, out = _numbers(*args)
    return _shared(((x == out) & (low < high)) | (x != x), (x == low) | (x == high))


def _clip_in_low(*args: Any) -> Any:
    x, low, high, out = _numbers(*args)
    return _shared((low == out) & (x <= low), (x == low) | (low == high))


def _clip_in_high(*args: Any) -> Any:
    x, low, high, out = _numbers(*args)
    return _shared(high == out, np.maximum(x, low) == high)


elementwise(clip, _clip_in_value, _clip_in_low, _clip_in_high)


def _fmod_in_divisor(*args: Any) -> Any:
    x, y, out = _numbers(*args)
    return np.rint((out - x) / y)  # x / y may round up to the next integer


elementwise(np.fmod, 1, _fmod_in_divisor)
elementwise(np.remainder, 1, lambda *args: -np.floor_divide(*_numbers(*args)[:2]))

_fraction = elementwise(lambda x, **options: np.modf(x, **options)[0], 1)


@composed(np.modf)
def _modf(x: Any, /, **options: Any) -> Any:
    return _fraction(x, **options), np.trunc(operand(x), **options)


@composed(np.divmod)
def _divmod(x: Any, y: Any, /, **options: Any) -> Any:
    x, y = operand(x), operand(y)
    return np.floor_divide(x, y, **options), np.remainder(x, y, **options)
