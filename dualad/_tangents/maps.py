"""Linear maps that mix the entries of a tangent: products with a constant, and any other."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from dualad._tangents import limits
from dualad._tangents.bases import IDENTITY, Deferred, Matrix
from dualad._tangents.collapse import height
from dualad._tangents.compaction import compact, of_basis
from dualad._tangents.dense import Dense, zero
from dualad._tangents.factored import Factored
from dualad._tangents.local import Local, stays_local
from dualad._tangents.numeric import (
    Array,
    Shape,
    expand,
    finite,
    iota,
    is_complex,
    is_dual,
    is_run,
    widened,
)
from dualad._tangents.rows import any_complex
from dualad._tangents.tangent import Tangent
from dualad._tangents.terms import weight

Labels = Sequence[Hashable]


def apply_linear(
    f: Callable[[Array], Array],
    t: Tangent,
    shape: Shape,
    batch: int = 0,
    transposed: Callable[[Array], Array] | None = None,
) -> Tangent:
    """A map that is linear over the reals, giving a tangent of `shape`.

    `f` gets an array with one extra leading axis, must not write to it, and keeps that axis. The
    first `batch` axes of the tangent and of the result index blocks that `f` keeps apart; small
    blocks stay sparse. `transposed`, for a real map, takes weights on the result to weights on the
    tangent, and lets a gradient pass through without going dense.
    """
    tag, size = t.tag, math.prod(shape)
    block = math.prod(t.shape[batch:])
    if not size or not t.size:
        return zero(tag, shape)
    if isinstance(t, Local):
        if stays_local(size) and t.keys and not any_complex(t.keys):
            return t.like(_on_directions(f, t.data, shape))
        t = t.as_factored()
    if isinstance(t, Factored) and 2 * block <= tag.count and tag.fits(block * max(size, t.size)):
        return _by_blocks(f, t, shape, batch)
    if isinstance(t, Factored) and transposed and tag.count > limits.FEW:
        inner = t.resolved()
        basis = Deferred(
            f.__name__,
            inner,
            size,
            lambda: apply_linear(f, inner, shape, batch),
            lambda weights: transposed(weights.reshape(shape)),
            t.is_complex(),
        )
        return of_basis(tag, shape, basis)
    tag.reserve(max(size, t.size) * tag.count * (2 if t.is_complex() else 1))
    return Dense(tag, shape, _on_directions(f, t.dense(), shape))


def _on_directions(f: Callable[[Array], Array], data: Array, shape: Shape) -> Array:
    result = widened(f(data.transpose((-1, *range(data.ndim - 1)))))
    return expand(result, (data.shape[-1], *shape)).transpose((*range(1, len(shape) + 1), 0))


def _by_blocks(f: Callable[[Array], Array], t: Tangent, shape: Shape, batch: int) -> Tangent:
    """Find each block's own small matrix, and multiply by that."""
    blocks, block = math.prod(t.shape[:batch]), math.prod(t.shape[batch:])
    seeds = np.eye(block).reshape((block, *(1,) * batch, *t.shape[batch:]))
    seeds = np.broadcast_to(seeds, (block, *t.shape))
    total = None
    for part, unit in [(t.real, 1.0), (t.imag, 1j)] if t.is_complex() else [(t, 1.0)]:
        matrix = expand(f(unit * seeds), (block, *shape)).reshape((block, blocks, -1))
        total = product(matrix.transpose((1, 2, 0)), part.reshape((blocks, block, 1))) + total
    assert total is not None
    return total.reshape(shape)


def matmul(a: Any, b: Any) -> Tangent:
    """a @ b, where one is a tangent and the other a constant array."""
    t, other = (a, b) if isinstance(a, Tangent) else (b, a)
    if isinstance(t, Dense | Local) and _is_tiny(t, other):  # planning would cost more than it
        if t is a:
            return t.like(other.T @ t.data)
        return t.like(
            (other @ t.data.swapaxes(0, -2)).swapaxes(0, -2) if t.ndim > 1 else other @ t.data
        )
    if isinstance(b, Tangent) and a.ndim == 2 and b.ndim == 1:
        return product(a[None], b.reshape((1, *b.shape, 1))).reshape(a.shape[:1])
    left = [*range(2 - a.ndim, 0), "i", "j"][-a.ndim :]
    right = [*range(2 - b.ndim, 0), "j", "k"] if b.ndim > 1 else ["j"]
    out = [*range(2 - max(a.ndim, b.ndim), 0), *"i" * (a.ndim > 1), *"k" * (b.ndim > 1)]
    if isinstance(a, Tangent):
        return contract(a, left, b, right, out)
    return contract(b, right, a, left, out)


def _is_tiny(t: Dense | Local, other: Array) -> bool:
    if t.ndim > 2 or other.ndim > 2 or not 0 < t.size <= 64 or t.data.shape[-1] > 256:
        return False
    return 0 < max(other.shape) <= (64 if t.ndim == 1 else 8)


def contract(t: Tangent, own: Labels, constant: Array, other: Labels, out: Labels) -> Tangent:
    """einsum(t, own, constant, other, out). Axes of length 1 broadcast; no operand repeats one."""
    mine = {label: n for label, n in zip(own, t.shape) if n != 1}
    theirs = {label: n for label, n in zip(other, constant.shape) if n != 1}
    lengths = mine | theirs
    shape = tuple(lengths.get(label, 1) for label in out)
    if 0 in lengths.values():
        return zero(t.tag, shape)
    t, constant = t.reshape(tuple(mine.values())), constant.reshape(tuple(theirs.values()))
    if alone := [a for a, label in enumerate(mine) if label not in theirs and label not in out]:
        t = t.sum(tuple(alone))
    if alone := [a for a, label in enumerate(theirs) if label not in mine and label not in out]:
        constant = widened(constant).sum(tuple(alone))
    own = [label for label in mine if label in theirs or label in out]
    other = [label for label in theirs if label in mine or label in out]
    batch = [label for label in out if label in mine and label in theirs]
    inner = [label for label in own if label not in out]
    rows = [label for label in other if label not in mine]
    columns = [label for label in own if label not in theirs]

    def arranged(x: Any, labels: Labels, *groups: list[Hashable]) -> Any:
        x = x.transpose(tuple(labels.index(label) for group in groups for label in group))
        return x.reshape(tuple(math.prod(lengths[label] for label in g) for g in groups))

    t = product(
        arranged(constant, other, batch, rows, inner), arranged(t, own, batch, inner, columns)
    )
    labels = batch + rows + columns
    t = t.reshape(tuple(lengths[label] for label in labels))
    return t.transpose(tuple(labels.index(x) for x in out if x in lengths)).reshape(shape)


def product(a: Array, t: Tangent) -> Tangent:
    """a @ t for a constant of shape (B, M, J) and a tangent of shape (B, J, P)."""
    tag, (blocks, rows, inner), columns = t.tag, a.shape, t.shape[2]
    shape = blocks, rows, columns
    size = math.prod(shape)
    if not size or not inner:
        return zero(tag, shape)
    if isinstance(t, Dense):
        if tag.count < 2 or (tag.fits(size * tag.count) and (inner > 1 or size <= tag.small)):
            return _dense_product(a, t)
    if isinstance(t, Local) and stays_local(size):
        width = len(t.keys)
        return t.like(
            (a @ t.data.reshape((blocks, inner, columns * width))).reshape((*shape, width))
        )
    t = t.as_factored()
    a = widened(a)
    # Where a term's row does not change along J, the product is one of plain arrays.
    level = [x for x in t.terms if x[2].shape[1] == 1 and x[3].finite]
    if level and inner > 1 and finite(a):
        terms = [
            (s, a @ expand(c := weight(1, coef, 3), (c.shape[0], inner, c.shape[2])), row, basis)
            for s, coef, row, basis in level
        ]
        rest = [x for x in t.terms if x[2].shape[1] > 1 or not x[3].finite]
        done = compact(tag, shape, terms)
        return done.add(product(a, Factored(tag, t.shape, rest))) if rest else done
    if blocks > 1 or rows == 1 or inner <= limits.SHORT_AXIS or tag.few:
        return _factored_product(a, t)
    t = t.resolved()
    if _is_whole(t) and a.nbytes < limits.RECYCLED:  # scaling the copy saves a pass
        scale, coef, row, basis = t.terms[0]
        a, t = a * weight(scale, coef, 3).mT, Factored(tag, t.shape, [(1.0, None, row, basis)])
    else:
        a = tag.snapshots.take(a)
    deferred = Deferred(
        "matmul",
        t,
        size,
        lambda: _factored_product(a, t, kept=True),
        lambda weights: (weights.reshape(shape).mT @ a).mT,
        is_complex(a) or t.is_complex(),
    )
    return of_basis(tag, shape, deferred)


def _is_whole(t: Factored) -> bool:
    """Whether a column is one term that scales each row of the identity or a dense basis."""
    if len(t.terms) != 1 or t.shape[0] != 1 or t.shape[2] != 1 or t.tag.met_infinity:
        return False
    _, _, row, basis = t.terms[0]
    if basis is not IDENTITY and type(basis) is not Matrix:
        return False
    return row.size == t.size == height(t.tag, basis) and is_run(row)


def _dense_product(a: Array, t: Tangent) -> Tangent:
    """All directions in one BLAS call."""
    tag, (blocks, rows, inner), columns = t.tag, a.shape, t.shape[2]
    tag.reserve(blocks * max(rows, inner) * columns * tag.count)
    data = a @ t.dense().reshape((blocks, inner, columns * tag.count))
    return Dense(tag, (blocks, rows, columns), data.reshape((blocks, rows, columns, tag.count)))


def _factored_product(a: Array, t: Factored, kept: bool = False) -> Tangent:
    """`kept` says that nobody will write to `a`."""
    tag, (blocks, rows, inner), columns = t.tag, a.shape, t.shape[2]
    wide = inner > limits.SHORT_AXIS and tag.fits(rows * tag.count)  # or low rank is worth keeping
    if _is_whole(t) and (wide or t.terms[0][3] is IDENTITY):
        scale, coef, _, basis = t.terms[0]
        tag.reserve(rows * tag.count)
        a = a if kept and scale == 1 and coef is None else a * weight(scale, coef, 3).mT
        data = a if basis is IDENTITY else a[0] @ basis.toarray()
        return Dense(tag, (1, rows, 1), data.reshape((1, rows, 1, tag.count)))
    # A sparse entry costs about as much as 64 multiplications inside BLAS.
    per_entry = sum(x[3].count(tag, x[2]) / x[2].size for x in t.terms)
    fits = tag.fits(blocks * max(rows, inner) * columns * tag.count)
    if rows > 1 and inner > limits.SHORT_AXIS:
        entries = a.size * columns * len(t.terms)
        if (fits and 64 * per_entry > tag.count) or (inner > 64 and not tag.fits(entries)):
            return _dense_product(a, t)
    spread = t.reshape((blocks, 1, inner, columns)).broadcast_to((blocks, rows, inner, columns))
    return spread.scale(a[..., None]).sum(2)


def sparse_product(matrix: Any, t: Tangent) -> Tangent:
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
    return picked.scatter(at, size * width).reshape(shape)


def transposed_product(matrix: Tangent, t: Tangent) -> Tangent:
    """Read a vector tangent as a matrix, entries by directions, and apply its transpose to t."""
    rows = matrix.basis()
    if isinstance(rows, Matrix) and not t.tag.met_infinity:  # or else its zeros must stay out
        return matmul(rows.data.T, t)
    entry, direction, data = rows.sparse().entries()
    return t.take(entry).scale(data).scatter(direction, matrix.tag.count)
