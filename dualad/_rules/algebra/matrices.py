"""What the rules of np.linalg share. Every array here is a stack of matrices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from dualad._dual import Dual, value_of
from dualad._rules.algebra.formulas import is_complex
from dualad._tangents import Tangent, apply_linear, iota

Map = Callable[[Any], Any]


def adjoint(x: Any) -> Any:
    return x.mT.conj()


def private(x: Any) -> Any:
    """A copy in double precision, for a map that may run after the user has written to x."""
    return x.astype(np.promote_types(x.dtype, float))


def mapped(f: Map, da: Tangent, shape: tuple[int, ...], transposed: Map | None = None) -> Tangent:
    """f applied to each matrix of a tangent, whose directions it sees as one more batch axis.

    `transposed` is for a real f. Both may run late, so they must hold only `private` arrays.
    """

    def contiguous(d: Any) -> Any:  # BLAS needs each matrix in one piece
        return f(d.copy())

    contiguous.__name__ = f.__name__
    return apply_linear(
        contiguous if max(da.shape[-2:]) > 16 else f, da, shape, da.ndim - 2, transposed
    )


def paired(weights: Any, da: Tangent) -> Tangent:
    """The sum of weights * da over each matrix."""
    *batch, m, n = da.shape
    if da.size <= da.tag.small:
        return (da * weights).sum((-2, -1))
    total = weights.reshape((*batch, 1, m * n)) @ da.reshape((*batch, m * n, 1))
    return total.reshape(tuple(batch))


def diagonal_of(name: str, left: Any, da: Tangent, right: Any) -> Tangent:
    """The diagonal of left @ da @ right, which is how eigenvalues and singular values move."""
    if da.ndim > 2 and da.size > da.tag.small:  # block by block would cost a factor of n more
        return ((da @ right) * left.mT).sum(-2)

    def diagonal(d: Any) -> Any:
        return ((d @ right) * left.mT).sum(-2)

    def transposed(weights: Any) -> Any:
        return (left.mT * weights[..., None, :]) @ right.mT

    diagonal.__name__ = name
    real = not is_complex(left) and not is_complex(right)
    return mapped(diagonal, da, left.shape[:-1], transposed if real else None)


def as_read(da: Tangent, upper: bool) -> Tangent:
    """The Hermitian matrix that LAPACK sees when it is given one triangle."""
    j = iota(da.shape[-1])
    i = j[:, None]
    low, high = np.minimum(i, j), np.maximum(i, j)
    da = da[..., low, high] if upper else da[..., high, low]
    if da.is_complex():
        return da.real + da.imag * (1j * np.sign(j - i if upper else i - j))
    return da


def inverse_or_nan(a: Any) -> Any:
    """The inverse, with NaN for each singular matrix, because a slope must not raise."""
    try:
        return np.linalg.inv(a)
    except np.linalg.LinAlgError:
        singular = (np.linalg.slogdet(value_of(a))[0] == 0)[..., None, None]
        regular = np.where(singular, np.eye(a.shape[-1]), a)
        return np.linalg.inv(regular) * np.where(singular, np.nan, 1.0)


def order_of(x: Any) -> int:
    """How many times x is being differentiated."""
    return len(x._tags()) if isinstance(x, Dual) else 0


def rounding(values: Any) -> np.ndarray:
    """How far rounding alone can move the eigenvalues or singular values along the last axis."""
    values = value_of(values)
    relative = 10 * values.shape[-1] ** 0.5 * np.finfo(values.dtype).eps
    return relative * abs(values).max(-1, keepdims=True, initial=0)


def coincident(values: Any, tolerance: np.ndarray) -> np.ndarray:
    """For each pair of values, whether they are the same to within a tolerance."""
    values = value_of(values)
    return abs(values[..., None, :] - values[..., None]) <= tolerance[..., None]


def inverse_gaps(values: Any, same: np.ndarray) -> Any:
    """1 / (values[j] - values[i]) at [i, j], and zero for the pairs that are the `same`."""
    return 1 / np.where(same, np.inf, values[..., None, :] - values[..., None])


def undefined(t: Tangent, where: np.ndarray, da: Tangent, value: Any) -> Tangent:
    """t, the tangent of `value`, with NaN at `where` in each direction that moves that matrix."""
    if not where.any():
        return t
    batch = da.shape[:-2]
    core = tuple(range(len(batch), t.ndim))
    nan = complex(np.nan, np.nan) if is_complex(value) else np.nan
    moved = (da.mask(where.any(core).reshape((*batch, 1, 1))) * nan).sum((-2, -1))
    return t + moved.reshape((*batch, *(1,) * len(core))).broadcast_to(t.shape).mask(where)


def turning(v: Any, dv: Tangent, pivots: np.ndarray | None = None) -> Tangent:
    """How fast the phase of one entry in each column turns, as a row.

    A complex vector is fixed only up to a phase, and LAPACK settles that by making one entry real.
    By default that is the first, or if that vanishes, as in a block-diagonal matrix, the next.
    """
    if pivots is None:
        pivots = np.argmax(abs(value_of(v)) > 1e-8, -2)
    chosen = iota(v.shape[-2])[:, None] == pivots[..., None, :]
    return (dv.mask(chosen) / np.where(chosen, v, 1)).sum(-2, keepdims=True).imag
