"""A matrix, or a stack of them, as LAPACK reads it from one triangle."""

import numpy as np

from dualad._dual.context import capturable
from dualad._rules.algebra.matrices import adjoint
from dualad._tangents.numeric import Array
from dualad.scipy._shared.wrapping import looked_up

# The values of `assume_a`, with whether the triangle is the lower, or the matrix is Hermitian.
TRIANGULAR = {"diagonal": True, "lower triangular": True, "upper triangular": False}
POSITIVE = "pos", "positive definite"
MIRRORED = dict.fromkeys(["sym", "symmetric"], False)
MIRRORED |= dict.fromkeys(["her", "hermitian", *POSITIVE], True)


def strictly(n: int, lower: bool) -> np.ndarray:
    """Where a strict triangle lies."""
    below = np.tri(n, k=-1, dtype=bool)
    return below if lower else below.T


def triangle(a: Array, lower: bool, unit_diagonal: bool = False) -> Array:
    n = a.shape[-1]
    if unit_diagonal:
        return np.where(strictly(n, lower), a, np.eye(n, dtype=a.dtype))
    return np.where(strictly(n, not lower), 0, a)


def mirrored(a: Array, lower: bool, hermitian: bool = True) -> Array:
    """The symmetric or Hermitian matrix with this triangle of a."""
    n = a.shape[-1]
    if not hermitian or a.dtype.kind != "c":
        return np.where(strictly(n, lower), a, a.mT)
    return np.where(np.eye(n, dtype=bool), a.real, np.where(strictly(n, lower), a, adjoint(a)))


def as_assumed(a: Array, assume_a: str | None, lower: bool) -> Array:
    """The matrix that SciPy works with when it is told of a structure."""
    if assume_a in MIRRORED:
        return mirrored(a, lower, MIRRORED[assume_a])
    if assume_a in ("diagonal", "tridiagonal"):
        n = a.shape[-1]
        distance = abs(np.arange(n)[:, None] - np.arange(n))
        return np.where(distance <= (assume_a == "tridiagonal"), a, 0)
    return triangle(a, TRIANGULAR[assume_a]) if assume_a in TRIANGULAR else a


@capturable
def row_order(pivots: Array, n: int) -> np.ndarray:
    """The permutation that LAPACK's row interchanges add up to."""
    pivots = np.asarray(pivots)
    order = np.broadcast_to(np.arange(n), (*pivots.shape[:-1], n)).copy()
    for *at, i in np.ndindex(pivots.shape):
        rows, j = order[tuple(at)], pivots[(*at, i)]
        rows[i], rows[j] = rows[j], rows[i]
    return order


def rows_in(order: np.ndarray, a: Array) -> Array:
    """a[order] for each matrix of a stack, or for its tangent."""
    stack: tuple[np.ndarray, ...] = np.indices(a.shape[:-2], sparse=True)
    return looked_up(a, (*(i[..., None] for i in stack), order))
