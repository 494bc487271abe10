"""The algebra of factored terms: merging them, summing them and collapsing them into a basis.

A term `(scale, coef, row, basis)` stands for scale * coef[i] * basis[row[i], :]. `scale` is a
Python number, so constants cost nothing, and `coef` may be None for 1. `coef` and `row` have as
many axes as the tangent, of length 1 where they broadcast.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from dualad._tangents.bases import (
    IDENTITY,
    Basis,
    Deferred,
    Matrix,
    Sparse,
    add_bases,
    index_type,
)
from dualad._tangents.numeric import (
    Array,
    Shape,
    add_scaled,
    expand,
    iota,
    is_dual,
    is_strided,
    scatter_add,
    window,
    zeros,
)

if TYPE_CHECKING:
    from dualad._tangents.tag import Tag

Term = tuple[Any, Array, np.ndarray, Basis]
Pending = tuple[list[Term], Any, Array]  # terms, times a number, times a slope or None


def term(scale: Any, coef: Array, row: np.ndarray, basis: Basis) -> Term:
    """A term whose scale is kept moderate, so that it cannot overflow before its product does."""
    if 1e-15 < abs(scale) < 1e15:
        return scale, coef, row, basis
    return 1.0, weight(scale, coef, row.ndim), row, basis


def weight(scale: Any, coef: Array, ndim: int) -> Array:
    if coef is None:
        return np.full((1,) * ndim, scale)
    return coef if scale == 1 else coef * scale


def by_basis(terms: Iterable[Term]) -> dict[Basis, list[Term]]:
    groups: dict[Basis, list[Term]] = {}
    for t in terms:
        groups.setdefault(t[3], []).append(t)
    return groups


def height(tag: Tag, basis: Basis) -> int:
    return tag.count if basis is IDENTITY else basis.size


def merge(*sums: Pending) -> list[Term]:
    """Multiply in the pending slopes, and add up the terms that pick the same rows of a basis."""
    groups: dict[Any, tuple[np.ndarray, Basis, list[tuple[Any, Array, Array]]]] = {}
    for terms, number, slope in sums:
        for scale, coef, row, basis in terms:
            key: Any = basis, row.shape, row.item(0), row.item(row.size // 2), row.item(-1)
            while (group := groups.get(key)) is not None and not _same(group[0], row):
                key = key, None
            part = (
                (scale * number, coef, slope) if coef is not None else (scale * number, slope, None)
            )
            if group is None:
                groups[key] = row, basis, [part]
            else:
                group[2].append(part)
    merged = []
    products: dict[tuple[int, int], Array] = {}  # terms that share a coef go on sharing it
    for row, basis, parts in groups.values():
        scale, coef, slope = parts[0]
        if len(parts) > 1:
            scale, coef = _add_parts(parts)
            if not scale and basis.finite:
                continue
        elif slope is not None:
            key = id(coef), id(slope)
            coef = products[key] if key in products else products.setdefault(key, coef * slope)
        merged.append(term(scale, coef, row, basis))
    return merged


def _add_parts(parts: list[tuple[Any, Array, Array]]) -> tuple[Any, Array]:
    """The sum of scale * coef * slope, built up in the first product that is new memory."""
    parts.sort(key=lambda part: (part[2] is None, part[1] is None or -part[1].size))
    scale, total, slope = parts[0]
    own = slope is not None
    total = total * slope if own else total
    for s, coef, slope in parts[1:]:
        coef = coef if slope is None else coef * slope
        if coef is total:
            scale += s
        elif not scale:
            scale, total, own = s, coef, False
        elif own and coef is not None and _can_hold(total, coef, s / scale):
            add_scaled(total, s / scale, coef)
        else:
            (scale, total), own = add_coefs(scale, total, s, coef), True
    return scale, total


def _can_hold(total: Array, x: Array, scale: Any) -> bool:
    if not (
        type(total) is type(x) is np.ndarray and total.dtype == x.dtype and type(scale) is float
    ):
        return False
    return total.shape == x.shape or all(m >= n for m, n in zip(total.shape, x.shape))


def _same(a: np.ndarray, b: np.ndarray) -> bool:
    if a is b or a.size <= 3 or (a.strides == b.strides and is_strided(a) and is_strided(b)):
        return True
    return bool((a == b).all())


def add_coefs(s: Any, a: Array, t: Any, b: Array) -> tuple[Any, Array]:
    """s a + t b in as few passes as may be."""
    if a is None:
        return t, b + s / t
    if b is None:
        return s, a + t / s
    if s == t:
        return s, a + b
    if s == -t:
        return s, a - b
    return s, a + b * (t / s)  # NumPy adds into the temporary


def weights(tag: Tag, shape: Shape, terms: list[Term], size: int, out: Any = None) -> Sparse:
    """The matrix that takes one basis to the sum of these terms on it, in `size` rows.

    Entry i goes to row `out[i]`; by default the entries are cut into `size` equal runs.
    """
    width = height(tag, terms[0][3])
    n = len(terms)
    terms = sorted(terms, key=lambda t: t[2].item(t[2].size // 2))  # a stencil then needs no sort
    columns = np.empty((*shape, n), index_type(max(width, n * math.prod(shape))))
    for slot, t in enumerate(terms):
        columns[..., slot] = t[2]
    if any(is_dual(t[1]) for t in terms):
        data = np.stack([expand(weight(t[0], t[1], len(shape)), shape) for t in terms], -1)
    else:
        coefs = [t[0] for t in terms] + [t[1] for t in terms if t[1] is not None]
        data = np.empty((*shape, n), np.result_type(float, *coefs))
        for slot, (scale, coef, _, _) in enumerate(terms):
            np.multiply(1.0 if coef is None else coef, scale, out=data[..., slot])
    out = out if out is None else out.ravel().repeat(n)
    return Sparse.build(size, width, out, columns.ravel(), data.ravel())


def collapse(tag: Tag, shape: Shape, terms: list[Term]) -> Basis:
    """One matrix, with a row for each entry, in which all that cancels has cancelled."""
    size = math.prod(shape)
    if len(terms) == 1:
        scale, coef, row, basis = terms[0]
        whole = row.size == size == basis.size and is_strided(row) and row.flags.c_contiguous
        if whole and scale == 1 and coef is None:
            return basis.resolved if isinstance(basis, Deferred) else basis
    groups = by_basis(terms).items()
    return add_bases(tag, size, [b.combine(tag, weights(tag, shape, g, size)) for b, g in groups])


def densify(tag: Tag, shape: Shape, terms: list[Term]) -> Array:
    """The sum of the terms as a new array, directions last."""
    size, count, ndim = math.prod(shape), tag.count, len(shape)
    terms = [(*t[:3], t[3].resolved) if isinstance(t[3], Deferred) else t for t in terms]
    quick: list[Term] = []
    rest: list[Term] = []
    total = None
    for t in terms:
        scale, coef, row, basis = t
        if basis is IDENTITY and not is_dual(coef):
            quick.append(t)
        elif type(basis) is Matrix and basis.finite and size:
            if row.size == 1 and size > count and not is_dual(coef) and not is_dual(basis.data):
                quick.append(t)
                continue
            rows = basis.data
            view = window(rows, row) if not is_dual(rows) and rows.flags.c_contiguous else None
            piece = weight(scale, coef, ndim)[..., None] * (rows[row] if view is None else view)
            total = piece if total is None else total + piece
        else:
            rest.append(t)
    if rest:
        piece = collapse(tag, shape, rest).toarray().reshape((*shape, count))
        total = piece.copy() if total is None else total + piece
    if quick or total is None:
        piece = _densify_plain(count, shape, quick)
        total = piece if total is None else total + piece
    return expand(total, (*shape, count))


def _densify_plain(count: int, shape: Shape, terms: list[Term]) -> np.ndarray:
    """The same for plain terms that are on the identity or of rank one."""
    size, ndim = math.prod(shape), len(shape)
    coefs = [t[1] for t in terms if t[1] is not None] + [np.asarray(t[0]) for t in terms]
    ones = [t for t in terms if t[3] is not IDENTITY]
    rows = [t[3].toarray()[t[2].item()] * t[0] for t in ones]
    by_direction = size > count  # keep the longer axis contiguous
    if ones:
        factors = np.stack([expand(weight(1, t[1], ndim), shape).ravel() for t in ones])
        flat = np.stack(rows, 1) @ factors
        flat = flat.astype(np.result_type(flat, *coefs), copy=False).T
    else:
        flat = zeros((count, size), *coefs).T if by_direction else zeros((size, count), *coefs)
    out = flat.reshape((*shape, count))
    for scale, coef, row, basis in terms:
        if basis is not IDENTITY:
            continue
        if row.size == 1:
            out[..., row.item()] += weight(scale, coef, ndim)
        else:
            at = iota(size).reshape(shape)
            at = row * size + at if by_direction else at * count + row
            flat.ravel("K")[at] += weight(scale, coef, ndim)
    return out


def total(tag: Tag, terms: list[Term]) -> Basis:
    """The sum of all entries as a matrix of one row. No coef is broader than its rows."""
    full: list[Array] = []
    entries: list[tuple[np.ndarray, Array]] = []
    parts: list[Basis] = []
    for basis, group in by_basis(terms).items():
        n = height(tag, basis)
        most = 8 * sum(t[2].size for t in group) >= n
        if not basis.finite:
            parts.append(basis.combine(tag, Sparse.build(1, n, None, *_joined(group))))
        elif basis.depth or (
            most and (not isinstance(basis, Sparse) or 8 * basis.stored >= tag.count)
        ):
            full.append(basis.pull(_accumulate(n, group)))
        else:
            rows, coefs = _joined(group)
            if isinstance(basis, Matrix):
                full.append(coefs @ basis.data[rows])
            elif isinstance(basis, Sparse):
                which, columns, data = basis.pick(rows)
                entries.append((columns, coefs[which] * data))
            else:
                entries.append((rows, coefs))
    if entries:
        columns, data = map(np.concatenate, zip(*entries))
        if full or 8 * len(columns) >= tag.count:
            full.append(scatter_add(data, columns, tag.count))
        else:
            parts.append(Sparse.build(1, tag.count, None, columns, data))
    if full:
        parts.append(Matrix(sum(full[1:], full[0])[None]))
    return add_bases(tag, 1, parts)


def _joined(terms: list[Term]) -> tuple[np.ndarray, Array]:
    coefs = [expand(weight(s, c, r.ndim), r.shape).ravel() for s, c, r, _ in terms]
    return np.concatenate([t[2].ravel() for t in terms]), np.concatenate(coefs)


def _accumulate(n: int, terms: list[Term]) -> Array:
    """The total weight on each of n rows."""
    out = None
    for scale, coef, row, _ in terms:
        coef = weight(1.0, coef, row.ndim)
        if is_strided(row) and not is_dual(coef) and not is_dual(out):
            if out is None and row.size == coef.size == n and row.flags.c_contiguous:
                out = (coef * scale).ravel()
                continue
            dtype = np.result_type(coef, scale, 0.0 if out is None else out)
            out = np.zeros(n, dtype) if out is None else out.astype(dtype, copy=False)
            if (view := window(out, row)) is not None:
                add_scaled(view, scale, coef)
                continue
        values = expand(weight(scale, coef, row.ndim), row.shape)
        piece = scatter_add(values.ravel(), row.ravel(), n)
        out = piece if out is None else out + piece
    return out


def spread(tag: Tag, matrix: Sparse, basis: Basis) -> list[Term] | Basis:
    """matrix @ basis: as a few terms if it would copy long rows many times, else multiplied out."""
    slots = int(matrix.lengths.max(initial=0))
    if basis is not IDENTITY and slots <= 256:
        copies = min(basis.count(tag, matrix.columns), matrix.size * tag.count)
        if copies > 8 * (matrix.size * slots + basis.stored):
            terms = []
            for slot in range(slots):
                filled = matrix.lengths > slot
                at = np.where(filled, matrix.starts[:-1] + slot, 0)
                row = matrix.columns[at].astype(np.intp)
                row = row[:1] if (row == row[0]).all() else row
                terms.append((1.0, np.where(filled, matrix.data[at], 0), row, basis))
            return terms
    return basis.combine(tag, matrix)


def is_low_rank(tag: Tag, size: int, t: Term) -> bool:
    """Whether multiplying this term out would take far more memory than it does."""
    _, _, row, basis = t
    return basis.count(tag, row) * (size // row.size) > 8 * (size + basis.stored)
