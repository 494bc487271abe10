"""A matrix, or a stack of them, as LAPACK reads it from one triangle."""

from typing import Any

import numpy as np


def adjoint(a: Any) -> Any:
    return a.mT.conj()


def strictly(n: int, lower: bool) -> np.ndarray:
    """Where a strict triangle lies."""
    below = np.tri(n, k=-1, dtype=bool)
    return below if lower else below.T


def triangle(a: Any, lower: bool, unit_diagonal: bool = False) -> Any:
    n = a.shape[-1]
    if unit_diagonal:
        return np.where(strictly(n, lower), a, np.eye(n, dtype=a.dtype))
    return np.where(strictly(n, not lower), 0, a)


def mirrored(a: Any, lower: bool, hermitian: bool = True) -> Any:
    """The symmetric or Hermitian matrix with this triangle of a."""
    n = a.shape[-1]
    if not hermitian or a.dtype.kind != "c":
        return np.where(strictly(n, lower), a, a.mT)
    return np.where(np.eye(n, dtype=bool), a.real, np.where(strictly(n, lower), a, adjoint(a)))


def row_order(pivots: Any, n: int) -> np.ndarray:
    """The permutation that LAPACK's row interchanges add up to."""
    pivots = np.asarray(pivots)
    order = np.broadcast_to(np.arange(n), (*pivots.shape[:-1], n)).copy()
    for *at, i in np.ndindex(pivots.shape):
        rows, j = order[tuple(at)], pivots[(*at, i)]
        rows[i], rows[j] = rows[j], rows[i]
    return order


def rows_in(order: np.ndarray, a: Any) -> Any:
    """a[order] for each matrix of a stack, or for its tangent."""
    stack = np.indices(a.shape[:-2], sparse=True)
    return a[(*(i[..., None] for i in stack), order)]
