"""Products of the data of sparse matrices, whose patterns are in LISTED formats."""

from typing import Any

import numpy as np

from dualad._dual import Dual, varies
from dualad._dual.context import capturable
from dualad._rules.kinds import multilinear
from dualad._rules.reductions.lanes import runs
from dualad._tangents import LinearMap, Tangent
from dualad._tangents.numeric import Array, scatter_add
from dualad.scipy.sparse._pattern import Pattern, holding


@capturable
def times(data: Array, x: Array, pattern: Pattern) -> Array:
    """A @ x for a 2-D x."""
    if not isinstance(data, Dual) and not isinstance(x, Dual):
        return holding(pattern.numbers, data) @ x

    def partial(i: int, factors: list[Any]) -> Tangent:
        if not pattern.count or not x.size:
            return factors[i].tag.zero((pattern.rows, x.shape[1]))
        return (_times_tangent if i else data_times)(factors[0], factors[1], pattern)

    return multilinear(lambda data, x: times(data, x, pattern), (data, x), partial)


def _by_row(terms: Tangent, pattern: Pattern) -> Tangent:
    width, row = terms.shape[1], pattern.coords[0][:, None]
    places = row if width == 1 else row * width + np.arange(width)
    return terms.scatter(places, pattern.rows * width).reshape((pattern.rows, width))


def data_times(d_data: Tangent, x: Array, pattern: Pattern) -> Tangent:
    """dA @ x. Where the step is kept, it holds x alone, and no number for each entry of A."""
    x, (row, column) = x.copy(), pattern.coords

    def adjoint(g: Array) -> Array:
        terms = np.take(g, row, 1) * np.take(x.conj(), column, 0)
        return terms[..., 0] if x.shape[1] == 1 else terms.sum(-1)

    step = LinearMap(
        lambda stack: np.stack([times(d, x, pattern) for d in stack]),
        adjoint,
        (pattern.rows, x.shape[1]),
        is_complex=x.dtype.kind == "c" or None,
        nbytes=x.nbytes,
    )
    width = pattern.count // max(pattern.rows, 1)
    return d_data.apply_band(step, width, lambda t: _by_row(t[:, None] * x[column], pattern))


def _times_tangent(data: Array, dx: Tangent, pattern: Pattern) -> Tangent:
    """A @ dx, where A may vary with an older tag."""
    if not varies(data):
        return dx.sparse_product(holding(pattern.numbers, data))
    data = dx.tag.kept(data)

    def each(data: Array, pattern: Pattern, stack: Array) -> Array:
        count, rows, width = stack.shape
        product = times(data, stack.transpose(1, 0, 2).reshape(rows, -1), pattern)
        return product.reshape(-1, count, width).transpose(1, 0, 2)

    step = LinearMap(
        lambda stack: each(data, pattern, stack),
        lambda g: each(data.conj(), pattern.transposed, g),
        (pattern.rows, dx.shape[1]),
        is_complex=data.dtype.kind == "c" or None,
    )
    width, column = pattern.count // max(pattern.rows, 1), pattern.coords[1]
    return dx.apply_band(step, width, lambda t: _by_row(t[column] * data[:, None], pattern))


def product(a: Pattern, a_data: Array, b: Pattern, b_data: Array, result: Pattern) -> Array:
    """The data of a @ b, where b is in CSR format: a term for each a[i, k] and b[k, j]."""
    row, inner = a.coords
    starts = b.numbers.indptr.astype(np.intp)
    right, left = runs(starts[inner], np.diff(starts)[inner])
    places = result.find(row[left], b.coords[1][right]) - 1
    return scatter_add(a_data[left] * b_data[right], places, result.count)
