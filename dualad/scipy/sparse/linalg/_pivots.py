"""The diagonal of U in P A Q = L U, with its derivatives.

The elimination is done again on Duals, in SuperLU's order, by the multifrontal method (Duff and
Reid, 1983). Consecutive pivots form a block. A block's front is the small dense matrix of its own
rows and columns and the later ones that they touch. Eliminating the block leaves an update, which
is added to the front of the first block that it touches.
"""

from collections import defaultdict

import numpy as np
from scipy.linalg import get_lapack_funcs
from scipy.sparse.linalg import SuperLU

from dualad._tangents import Tangent
from dualad._tangents.numeric import Array, scatter_add
from dualad.scipy._shared.results import of_known_value, revalued
from dualad.scipy.sparse._matrix import Varying
from dualad.scipy.sparse._pattern import Constant

# With this many pivots, a block's arithmetic takes about as long as the Python that drives it.
_BLOCK = 64


def pivots(a: Varying, lu: SuperLU) -> Array:
    lower, upper = lu.L.tocsc(), lu.U.tocsr()
    edges = _block_edges(lower, upper)
    row, column = lu.perm_r[a._pattern.coords[0]], lu.perm_c[a._pattern.coords[1]]
    block = np.searchsorted(edges, np.minimum(row, column), "right") - 1
    order = np.argsort(block, kind="stable")
    starts = np.searchsorted(block[order], np.arange(len(edges)))
    row, column, data = row[order], column[order], a._data[order]

    updates: dict[int, list[tuple[np.ndarray, Array]]] = defaultdict(list)
    diagonals = []
    for i, (start, stop) in enumerate(zip(edges[:-1], edges[1:])):
        own, children = slice(starts[i], starts[i + 1]), updates.pop(i, [])
        touched = [np.arange(start, stop), row[own], column[own], *(at for at, _ in children)]
        at = np.unique(np.concatenate(touched))
        size, width = len(at), stop - start
        places = at.searchsorted(row[own]) * size + at.searchsorted(column[own])
        front = scatter_add(data[own], places, size * size).reshape(size, size)
        for theirs, update in children:
            front[np.ix_(*2 * [at.searchsorted(theirs)])] += update
        inverses = _inverse_of(lower, start, stop, True), _inverse_of(upper, start, stop, False)
        left, right = _inverse_factors(front[:width, :width], inverses)
        diagonals.append(1 / np.diagonal(right))
        if size > width:
            change = (front[width:, :width] @ right) @ (left @ front[:width, width:])
            parent = int(np.searchsorted(edges, at[width], "right")) - 1
            updates[parent].append((at[width:], front[width:, width:] - change))
    return revalued(np.concatenate(diagonals), upper.diagonal())


def _block_edges(lower: Constant, upper: Constant) -> np.ndarray:
    """Any edges are right. These keep apart what the elimination tree does, for small fronts."""
    n = lower.shape[0]
    parent = np.minimum(_first_beyond_diagonal(lower), _first_beyond_diagonal(upper))
    widths = np.maximum(np.diff(lower.indptr) // 2, _BLOCK)
    block_end = np.full(n + 1, n + 1)
    edges = [n]
    while stop := edges[-1]:
        start = max(stop - widths[stop - 1], 0)
        strangers = np.flatnonzero(parent[start:stop] >= block_end[parent[stop - 1]])
        start += strangers[-1] + 1 if len(strangers) else 0
        block_end[start:stop] = stop
        edges.append(start)
    return np.array(edges[::-1])


def _first_beyond_diagonal(factor: Constant) -> np.ndarray:
    n = factor.shape[0]
    own = np.repeat(np.arange(n, dtype=factor.indices.dtype), np.diff(factor.indptr))
    return np.minimum.reduceat(
        np.where(factor.indices > own, factor.indices, n), factor.indptr[:-1]
    )


def _inverse_of(factor: Constant, start: int, stop: int, lower: bool) -> np.ndarray:
    block = factor[start:stop, start:stop].toarray()
    return get_lapack_funcs("trtri", (block,))(block, lower)[0]


@of_known_value
def _inverse_factors(f: Array, inverses: tuple[Array, Array], df: Tangent) -> tuple[Tangent, ...]:
    """inv(L) and inv(U) for F = L U.

    X = inv(L) dF inv(U) is inv(L) dL + dU inv(U): its part below the diagonal, and the rest.
    """
    left, right = inverses
    x, below = left @ df @ right, np.tri(len(f), k=-1, dtype=bool)
    return -(x.mask(below) @ left), -(right @ x.mask(~below))
