"""Running sums, and the linear recurrence that the tangents of the other scans obey."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dualad._dual import value_of
from dualad._rules.kinds import Linearized, composed, delegates, primitive
from dualad._rules.reductions.lanes import along, is_inexact, skips_nans
from dualad._rules.ufuncs.powers import power_of_two
from dualad._tangents import LinearMap, Tangent
from dualad._tangents.numeric import Array, finite, is_complex, times, zeros


@composed(np.cumsum)
def cumsum(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: None = None
) -> Array:
    return _cumsum(a if is_inexact(dtype) else value_of(a), axis, dtype)


@primitive(linear=True)
def _cumsum(a: Array, axis: int | None, dtype: DTypeLike | None) -> Linearized:
    value = np.cumsum(a, axis, dtype)
    return value, lambda da: along(_running_sum, da.reshape(value.shape), axis or 0)


def _running_sum(t: Tangent) -> Tangent:
    def cumsum(x: Array) -> Array:
        return np.cumsum(x, -1)

    return t.apply(
        LinearMap(cumsum, lambda g: cumsum(g[..., ::-1])[..., ::-1], t.shape, t.ndim - 1)
    )


skips_nans(np.nancumsum, np.cumsum, 0)
delegates(np.cumulative_sum, np.cumulative_prod)


def shifted(x: Array, exponent: np.ndarray | None) -> Array:
    """x 2**exponent"""
    if exponent is None:
        return x
    half, rest = power_of_two(exponent)
    return x * half * rest


def recur(t: Tangent, a: Array, exponent: np.ndarray | None = None) -> Tangent:
    """The tangent y with y[i] = a[i] y[i - 1] + t[i] along the last axis.

    With exponents, a[i] stands for a[i] 2**exponent[i], and t[i] for t[i] 2**sum(exponent[:i]).
    The map may be applied later, so nobody may write to `a` or `exponent` again.
    """
    multiply = np.multiply if finite(a) else times
    unit = None if exponent is None else exponent.cumsum(-1) - exponent

    def accumulate(b: Array) -> Array:
        return _solve(a, exponent, shifted(b, unit), multiply)

    def adjoint(weights: Array) -> Array:
        """The same recurrence from the far end, where each factor is met one step sooner."""
        order = -np.arange(a.shape[-1])
        back = None if exponent is None else exponent[..., order] - exponent[..., ::-1]
        return _solve(a[..., order].conj(), back, shifted(weights, unit)[..., ::-1], multiply)[
            ..., ::-1
        ]

    is_real = not is_complex(a) and not t.is_complex()
    return t.apply(LinearMap(accumulate, adjoint, t.shape, t.ndim - 1, not is_real, a.nbytes))


@primitive(linear=True)
def discounted_sum(b: Array, a: np.ndarray) -> Linearized:
    """y[i] = a[i] y[i - 1] + b[i] along the last axis, for constant factors."""
    value = _solve(a, None, b, np.multiply) if type(b) is np.ndarray else discounted_sum(b, a)
    return value, lambda db: recur(db, a)


def _solve(
    a: Array, exponent: np.ndarray | None, b: Array, multiply: Callable[[Array, Array], Array]
) -> Array:
    """The odd entries obey a recurrence of half the length, so this takes linear time in log(n)
    vectorized steps, and divides by nothing.
    """
    n = b.shape[-1]
    if n < 2:
        return b.copy()

    def carried(y: Array, at: slice) -> Array:
        return shifted(multiply(y, a[..., at]), None if exponent is None else exponent[..., at])

    first, second, third = slice(0, n - 1, 2), slice(1, n, 2), slice(2, n, 2)
    odd = _solve(
        a[..., first] * a[..., second],
        None if exponent is None else exponent[..., first] + exponent[..., second],
        carried(b[..., first], second) + b[..., second],
        multiply,
    )
    y = zeros(b.shape, odd)
    y[..., :1] = b[..., :1]
    y[..., second] = odd
    y[..., third] = carried(odd[..., : (n - 1) // 2], third) + b[..., third]
    return y
