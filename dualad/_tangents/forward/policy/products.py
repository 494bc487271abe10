"""Linear maps that mix the entries of a tangent: products with a constant, and any other."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dualad._tangents import thresholds
from dualad._tangents.carrier import is_dual
from dualad._tangents.forward.bases import IDENTITY, Matrix, SparseRows
from dualad._tangents.forward.collapse import height
from dualad._tangents.forward.dense import Dense, of_basis
from dualad._tangents.forward.factored import Factored, factored
from dualad._tangents.forward.local import Local, stays_local
from dualad._tangents.forward.policy.compaction import compact
from dualad._tangents.forward.rows import any_complex
from dualad._tangents.forward.storage import Forward
from dualad._tangents.forward.terms import Term, weight
from dualad._tangents.numeric import Array, Shape, expand, finite, widened
from dualad._tangents.positions import iota, is_run
from dualad._tangents.tangent import Tangent
from dualad._types import SparseMatrix


def apply(f: Callable[[Array], Array], t: Forward, shape: Shape, batch: int) -> Forward:
    """Apply a linear map of arrays with one more leading axis. Small blocks stay sparse."""
    tag, size = t.tag, math.prod(shape)
    block = math.prod(t.shape[batch:])
    if not size or not t.size:
        return tag.zero(shape)
    if isinstance(t, Local):
        if stays_local(size) and t.keys and not any_complex(t.keys):
            return t.like(_on_directions(f, t.data, shape))
        t = factored(t)
    if isinstance(t, Factored) and 2 * block <= tag.count and tag.fits(block * max(size, t.size)):
        return _by_blocks(f, t, shape, batch)
    tag.reserve(max(size, t.size) * tag.count * (2 if t.is_complex() else 1))
    return Dense(tag, shape, _on_directions(f, t.dense(), shape))


def _on_directions(f: Callable[[Array], Array], data: Array, shape: Shape) -> Array:
    result = widened(f(data.transpose((-1, *range(data.ndim - 1)))))
    return expand(result, (data.shape[-1], *shape)).transpose((*range(1, len(shape) + 1), 0))


def _by_blocks(f: Callable[[Array], Array], t: Forward, shape: Shape, batch: int) -> Forward:
    """Find each block's own small matrix, and multiply by that."""
    blocks, block = math.prod(t.shape[:batch]), math.prod(t.shape[batch:])
    seeds = np.eye(block).reshape((block, *(1,) * batch, *t.shape[batch:]))
    seeds = np.broadcast_to(seeds, (block, *t.shape))
    total: Any = None
    for part, unit in [(t.real, 1.0), (t.imag, 1j)] if t.is_complex() else [(t, 1.0)]:
        matrix = expand(f(unit * seeds), (block, *shape)).reshape((block, blocks, -1))
        total = product(matrix.transpose((1, 2, 0)), part.reshape((blocks, block, 1))) + total  # type: ignore[arg-type]
    assert total is not None
    return total.reshape(shape)


def product(a: Array, t: Forward) -> Forward:
    """a @ t for a constant of shape (B, M, J) and a tangent of shape (B, J, P)."""
    tag, (blocks, rows, inner), columns = t.tag, a.shape, t.shape[2]
    shape = blocks, rows, columns
    size = math.prod(shape)
    if not size or not inner:
        return tag.zero(shape)
    if isinstance(t, Dense):
        if tag.count < 2 or (tag.fits(size * tag.count) and (inner > 1 or size <= tag.dense_size)):
            return _dense_product(a, t)
    if isinstance(t, Local) and stays_local(size):
        width = len(t.keys)
        return t.like(
            (a @ t.data.reshape((blocks, inner, columns * width))).reshape((*shape, width))
        )
    t = factored(t)
    a = widened(a)
    # Where a term's row does not change along J, the product is one of plain arrays.
    level = [x for x in t.terms if x.row.shape[1] == 1 and x.basis.finite]
    if level and inner > 1 and finite(a):
        terms = [
            Term(
                s, a @ expand(c := weight(1, coef, 3), (c.shape[0], inner, c.shape[2])), row, basis
            )
            for s, coef, row, basis in level
        ]
        rest = [x for x in t.terms if x.row.shape[1] > 1 or not x.basis.finite]
        done = compact(tag, shape, terms)
        return done.add(product(a, Factored(tag, t.shape, rest))) if rest else done
    return _same_columns_product(a, t) or _factored_product(a, t)


def _same_columns_product(a: Array, t: Factored) -> Forward | None:
    """Multiply by BLAS, if the sparse rows that are added up have the same columns.

    They do where many points go through one network, each with its own inputs.
    """
    (blocks, inner, columns), rows = t.shape, a.shape[1]
    if len(t.terms) != 1 or inner <= thresholds.SHORT_AXIS:
        return None
    scale, coef, row, basis = t.terms[0]
    if type(basis) is not SparseRows or row.size != t.size or not (basis.finite and finite(a)):
        return None
    length = basis.stored // basis.size
    if not length or (basis.lengths != length).any():
        return None
    if not t.tag.fits(blocks * max(rows, inner) * columns * length):
        return None
    pattern = basis.columns.reshape(basis.size, length)[row]
    if (pattern != pattern[:, :1]).any():
        return None
    data = basis.data.reshape((basis.size, length))[row] * weight(scale, coef, 3)[..., None]
    data = (a @ data.reshape((blocks, inner, columns * length))).ravel()
    pattern = np.broadcast_to(pattern[:, :1], (blocks, rows, columns, length)).ravel()
    result = SparseRows(np.arange(0, len(pattern) + 1, length), pattern, data, basis.width)
    return of_basis(t.tag, (blocks, rows, columns), result)


def _is_whole(t: Factored) -> bool:
    """Whether a column is one term that scales each row of the identity or a dense basis."""
    if len(t.terms) != 1 or t.shape[0] != 1 or t.shape[2] != 1 or t.tag.met_infinity:
        return False
    _, _, row, basis = t.terms[0]
    if basis is not IDENTITY and type(basis) is not Matrix:
        return False
    return row.size == t.size == height(t.tag, basis) and is_run(row)


def _dense_product(a: Array, t: Forward) -> Forward:
    """Multiply all the directions in one BLAS call."""
    tag, (blocks, rows, inner), columns = t.tag, a.shape, t.shape[2]
    tag.reserve(blocks * max(rows, inner) * columns * tag.count)
    data = a @ t.dense().reshape((blocks, inner, columns * tag.count))
    return Dense(tag, (blocks, rows, columns), data.reshape((blocks, rows, columns, tag.count)))


def _factored_product(a: Array, t: Factored) -> Forward:
    tag, (blocks, rows, inner), columns = t.tag, a.shape, t.shape[2]
    wide = inner > thresholds.SHORT_AXIS and tag.fits(rows * tag.count)  # or keep its low rank
    if _is_whole(t) and (wide or t.terms[0][3] is IDENTITY):
        scale, coef, _, basis = t.terms[0]
        tag.reserve(rows * tag.count)
        a = a * weight(scale, coef, 3).mT
        data = a if basis is IDENTITY else a[0] @ basis.toarray()
        return Dense(tag, (1, rows, 1), data.reshape((1, rows, 1, tag.count)))
    per_entry = sum(x.basis.count(tag, x.row) / x.row.size for x in t.terms)
    fits = tag.fits(blocks * max(rows, inner) * columns * tag.count)
    if rows > 1 and inner > thresholds.SHORT_AXIS:
        entries = a.size * columns * len(t.terms)
        if (fits and thresholds.SPARSE_COST * per_entry > tag.count) or (
            inner > thresholds.FILLED_ROW and not tag.fits(entries)
        ):
            return _dense_product(a, t)
    spread = t.reshape((blocks, 1, inner, columns)).broadcast_to((blocks, rows, inner, columns))
    return spread.scale(a[..., None]).sum(2)


def sparse_product(matrix: SparseMatrix, t: Forward) -> Forward:
    """matrix @ t for a constant SciPy sparse matrix and a tangent with one or two axes."""
    size = matrix.shape[0]
    shape = size, *t.shape[1:]
    if isinstance(t, Dense) and not is_dual(t.data) and t.size:
        t.tag.reserve(math.prod(shape) * t.tag.count)
        data = matrix @ t.data.reshape(len(t.data), -1)
        return Dense(t.tag, shape, data.reshape((*shape, t.tag.count)))
    entries = matrix.tocoo()
    width = math.prod(t.shape[1:])
    picked = t.reshape((t.shape[0], width))[entries.col].scale(entries.data[:, None])
    at = entries.row.astype(np.intp)[:, None] * width + iota(width)
    return picked.scatter(at, size * width).reshape(shape)  # type: ignore[return-value]


def transposed_product(matrix: Forward, t: Tangent) -> Tangent:
    """Read a vector tangent as a matrix, entries by directions, and apply its transpose to t."""
    rows = matrix.basis()
    if isinstance(rows, Matrix) and not t.tag.met_infinity:  # or else its zeros must stay out
        return t.__rmatmul__(rows.data.T)
    entry, direction, data = rows.sparse().entries()
    return t.take(entry).scale(data).scatter(direction, matrix.tag.count)
