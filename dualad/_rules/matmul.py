"""The matrix product, which tangents also need under nesting."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from dualad._dual import Dual, operand
from dualad._dual.registry import varying_sparse
from dualad._rules.kinds import Linearized, composed, multilinear, primitive
from dualad._tangents import Tangent
from dualad._tangents.numeric import Array
from dualad._types import Integers, SparseMatrix


@composed(np.matmul)
def _matmul(a: Any, b: Any, /, *, axes: Sequence[Integers] | None = None, **options: Any) -> Array:
    if hasattr(a, "tocoo") or hasattr(b, "tocoo"):
        x, matrix = (b, a) if hasattr(a, "tocoo") else (a, b)
        if isinstance(getattr(matrix, "data", None), Dual) or hasattr(matrix, "_map_leaves"):
            return varying_sparse().operate(operator.matmul, x, matrix, matrix is a)
        return _sparse_matmul(x, matrix, matrix is b)
    if axes is not None:
        a, b = (_last(operand(x), core) for x, core in zip((a, b), axes))
        result = _matmul(a, b, **options)
        core = np.atleast_1d(axes[2]).tolist() if len(axes) > 2 else []
        return np.moveaxis(result, range(-len(core), 0), core)
    return multilinear(
        functools.partial(np.matmul, **options), (a, b), _with_tangent, commutes=True
    )


def _with_tangent(i: int, factors: list[Any]) -> Tangent:
    return factors[1].__rmatmul__(factors[0]) if i else factors[0] @ factors[1]


def _last(x: Array, core: Integers) -> Array:
    core = np.atleast_1d(core).tolist()
    return np.moveaxis(x, core, range(-len(core), 0))


@primitive(linear=True, role="sparse")
def _sparse_matmul(x: Array, matrix: SparseMatrix, reflected: bool) -> Linearized:
    """matrix @ x, or x @ matrix if `reflected`, for one of SciPy's sparse matrices."""
    if isinstance(x, np.ndarray | np.generic):
        value = x @ matrix if reflected else matrix @ x
    else:
        value = _sparse_matmul(x, matrix, reflected)

    def tangent_of(dx: Tangent) -> Tangent:
        rows = matrix if matrix.ndim > 1 else matrix.reshape(1, -1)
        if reflected and matrix.ndim > 1:
            swapped = (*range(matrix.ndim - 2), matrix.ndim - 1, matrix.ndim - 2)
            rows = matrix.T if matrix.ndim == 2 else matrix.transpose(swapped)
        if dx.ndim == 1 and rows.ndim == 2:
            return dx.sparse_product(rows).reshape(value.shape)
        columns = dx[:, None] if dx.ndim == 1 else dx.mT if reflected else dx
        product = _stacked_product(rows, columns)
        return (product.mT if reflected else product).reshape(value.shape)

    return value, tangent_of


def _stacked_product(matrix: SparseMatrix, t: Tangent) -> Tangent:
    """matrix @ t, where either may be a stack."""
    (rows, inner), width = matrix.shape[-2:], t.shape[-1]
    if matrix.ndim == 2:
        stack, lead = t.ndim - 2, t.shape[:-2]
        side_by_side = t.transpose((stack, *range(stack), stack + 1))
        product = side_by_side.reshape((inner, math.prod(lead) * width)).sparse_product(matrix)
        return product.reshape((rows, *lead, width)).transpose((*range(1, stack + 1), 0, stack + 1))
    lead = np.broadcast_shapes(matrix.shape[:-2], t.shape[:-2])
    count, own = math.prod(lead), np.arange(math.prod(matrix.shape[:-2]) * rows)
    chosen = np.broadcast_to(own.reshape(matrix.shape[:-1]), (*lead, rows)).ravel()
    entries = matrix.reshape(len(own), inner).tocsr()[chosen].tocoo()
    at = entries.row, entries.col + entries.row.astype(np.intp) // rows * inner
    blocks = type(entries)((entries.data, at), shape=(count * rows, count * inner))
    t = t.broadcast_to((*lead, inner, width)).reshape((count * inner, width))
    return t.sparse_product(blocks).reshape((*lead, rows, width))
