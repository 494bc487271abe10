"""What the rules of np.linalg share. Every array here is a stack of matrices."""

from __future__ import annotations

import numpy as np

from dualad._dual import Dual, plain, value_of
from dualad._tangents import Tangent, iota
from dualad._tangents.numeric import Array, is_complex
from dualad._tangents.tangent import Formula, Linear

REPEATED = (
    "Two eigenvalues or singular values are equal here, or a matrix has lost rank, so some of the "
    "vectors of its decomposition have no derivative. For a function of a matrix, use sqrtm, expm, "
    "logm or polar from dualad.scipy.linalg."
)
_LEAF = 48  # the order below which halving a triangle no longer pays


def adjoint(x: Linear) -> Linear:
    return x.mT.conj()


def mapped(f: Formula, da: Tangent, shape: tuple[int, ...]) -> Tangent:
    """A formula in each matrix of a tangent. It may use only what tangents and arrays share."""
    return da.apply_formula(f, shape, da.ndim - 2)


def diagonal_of(left: Array, da: Tangent, right: Array) -> Tangent:
    """The diagonal of left @ da @ right, which is how eigenvalues and singular values move."""
    return ((da @ right) * left.mT).sum(-2)


def as_read(da: Tangent, upper: bool) -> Tangent:
    """The Hermitian matrix that LAPACK sees when it is given one triangle."""
    j = iota(da.shape[-1])
    i, at = j[:, None], iota(da.size).reshape(da.shape)
    da = da.take(np.where(i <= j if upper else i >= j, at, at.mT))
    if da.is_complex():
        return da.real + da.imag * (1j * np.sign(j - i if upper else i - j))
    return da


def inverse_or_nan(a: Array) -> Array:
    """The inverse, with NaN for each singular matrix, because a slope must not raise."""
    try:
        return np.linalg.inv(a)
    except np.linalg.LinAlgError:
        singular = (np.linalg.slogdet(value_of(a))[0] == 0)[..., None, None]
        regular = np.where(singular, np.eye(a.shape[-1]), a)
        return np.linalg.inv(regular) * np.where(singular, np.nan, 1.0)


def inverse_of_lower(low: Array) -> Array:
    """The inverse of a lower triangle, mostly by matrix products."""
    if isinstance(low, Dual):
        return np.linalg.inv(low)
    inverse = low.copy()
    _invert_lower(inverse)
    return inverse


def _invert_lower(low: np.ndarray) -> None:
    """In place, by inv([[P, 0], [Q, R]]) = [[inv(P), 0], [-inv(R) Q inv(P), inv(R)]]."""
    if low.shape[-1] <= _LEAF:
        low[...] = np.linalg.inv(low.mT).mT  # an upper triangle is never pivoted
        return
    half = low.shape[-1] // 2
    p, q, r = low[..., :half, :half], low[..., half:, :half], low[..., half:, half:]
    _invert_lower(p)
    _invert_lower(r)
    np.negative(r @ (q @ p), out=q)


def rounding(values: Array) -> np.ndarray:
    """How far rounding alone can move the eigenvalues or singular values along the last axis."""
    values = value_of(values)
    relative = 10 * values.shape[-1] ** 0.5 * np.finfo(values.dtype).eps
    return relative * abs(values).max(-1, keepdims=True, initial=0)


def coincident(values: Array, tolerance: np.ndarray) -> np.ndarray:
    """For each pair of values, whether they are the same to within a tolerance."""
    values = value_of(values)
    return abs(values[..., None, :] - values[..., None]) <= tolerance[..., None]


def inverse_gaps(values: Array, same: np.ndarray) -> Array:
    """1 / (values[j] - values[i]) at [i, j], and zero for the pairs that are the `same`."""
    return 1 / np.where(same, np.inf, values[..., None, :] - values[..., None])


def undefined(t: Tangent, where: np.ndarray, da: Tangent, value: Array) -> Tangent:
    """t, the tangent of `value`, with NaN at `where` in each direction that moves that matrix."""
    if not where.any():
        return t
    if t.tag.observer:
        t.tag.observer.notes.explain_nan(REPEATED, np.asarray(plain(value)))
    batch = da.shape[:-2]
    core = tuple(range(len(batch), t.ndim))
    nan = complex(np.nan, np.nan) if is_complex(value) else np.nan
    moved = (da.mask(where.any(core).reshape((*batch, 1, 1))) * nan).sum((-2, -1))
    return t + moved.reshape((*batch, *(1,) * len(core))).broadcast_to(t.shape).mask(where)


def turning(v: Array, dv: Tangent, pivots: np.ndarray | None = None) -> Tangent:
    """How fast the phase of one entry in each column turns, as a row.

    A complex vector is fixed only up to a phase, and LAPACK settles that by making one entry real.
    By default that is the first, or if that vanishes, as in a block-diagonal matrix, the next.
    """
    if pivots is None:
        pivots = np.argmax(abs(value_of(v)) > 1e-8, -2)
    chosen = iota(v.shape[-2])[:, None] == pivots[..., None, :]
    return (dv.mask(chosen) / np.where(chosen, v, 1)).sum(-2, keepdims=True).imag
