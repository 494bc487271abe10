"""Multiplying factored terms out: into one basis, a dense array, or a single row."""

from __future__ import annotations

import functools
import itertools
import math
import operator

import numpy as np
from numpy.typing import DTypeLike

from dualad._tangents import thresholds
from dualad._tangents.carrier import is_dual
from dualad._tangents.forward.bases import (
    IDENTITY,
    Basis,
    Matrix,
    SparseRows,
    add_bases,
    index_type,
)
from dualad._tangents.forward.terms import Term, add_scaled, by_basis, weight
from dualad._tangents.numeric import Array, Number, Shape, expand, scatter_add, zeros
from dualad._tangents.positions import iota, is_run, is_strided, view_at
from dualad._tangents.tag import Tag


def height(tag: Tag, basis: Basis) -> int:
    return tag.count if basis is IDENTITY else basis.size


def weights(
    tag: Tag, shape: Shape, terms: list[Term], size: int, out: np.ndarray | None = None
) -> SparseRows:
    """The matrix that takes one basis to the sum of these terms on it, in `size` rows.

    Entry i goes to row `out[i]`; by default the entries are cut into `size` equal runs.
    """
    width = height(tag, terms[0][3])
    n = len(terms)
    terms = sorted(terms, key=lambda t: t.row.item(t.row.size // 2))  # a stencil then needs no sort
    index = index_type(max(width, n * math.prod(shape)))
    columns = _interleaved([(1, t.row) for t in terms], shape, index)
    if any(is_dual(t.coef) for t in terms):
        data = np.stack([expand(weight(t.scale, t.coef, len(shape)), shape) for t in terms], -1)
    else:
        parts = [(t.scale, np.ones(()) if t.coef is None else t.coef) for t in terms]
        data = _interleaved(parts, shape, np.result_type(float, *itertools.chain(*parts)))
    out = out if out is None else out.ravel().repeat(n)
    return SparseRows.build(size, width, out, columns.ravel(), data.ravel())


def _interleaved(parts: list[tuple[Number, Array]], shape: Shape, dtype: DTypeLike) -> np.ndarray:
    """Each scale * x, stacked along a new last axis."""
    out = np.empty((*shape, len(parts)), dtype)
    for slot, (scale, x) in enumerate(parts):
        if scale == 1:
            out[..., slot] = x
        else:
            np.multiply(x, scale, out=out[..., slot])
    return out


def collapse(tag: Tag, shape: Shape, terms: list[Term]) -> Basis:
    """One matrix, with a row for each entry, in which all that cancels has cancelled."""
    size = math.prod(shape)
    if len(terms) == 1:
        scale, coef, row, basis = terms[0]
        whole = row.size == size == basis.size and is_run(row)
        if whole and scale == 1 and coef is None:
            return basis
    groups = by_basis(terms).items()
    return add_bases(tag, size, [b.combine(tag, weights(tag, shape, g, size)) for b, g in groups])


def densify(tag: Tag, shape: Shape, terms: list[Term]) -> Array:
    """The sum of the terms as a new array, directions last."""
    size, count, ndim = math.prod(shape), tag.count, len(shape)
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
            view = view_at(rows, row) if not is_dual(rows) and rows.flags.c_contiguous else None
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
    coefs = [t.coef for t in terms if t.coef is not None] + [np.asarray(t.scale) for t in terms]
    ones = [t for t in terms if t.basis is not IDENTITY]
    rows = [t.basis.toarray()[t.row.item()] * t.scale for t in ones]
    by_direction = size > count  # keep the longer axis contiguous
    if ones:
        factors = np.stack([expand(weight(1, t.coef, ndim), shape).ravel() for t in ones])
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
        most = thresholds.SMALL_PART * sum(t.row.size for t in group) >= n
        if not basis.finite:
            parts.append(basis.combine(tag, SparseRows.build(1, n, None, *_joined(group))))
        elif most and (
            not isinstance(basis, SparseRows) or thresholds.SMALL_PART * basis.stored >= tag.count
        ):
            full.append(basis.pull(_accumulate(n, group)))
        else:
            rows, coefs = _joined(group)
            if isinstance(basis, Matrix):
                full.append(coefs @ basis.data[rows])
            elif isinstance(basis, SparseRows):
                which, columns, data = basis.pick(rows)
                entries.append((columns, coefs[which] * data))
            else:
                entries.append((rows, coefs))
    if entries:
        columns, data = map(np.concatenate, zip(*entries))
        if full or thresholds.SMALL_PART * len(columns) >= tag.count:
            full.append(scatter_add(data, columns, tag.count))
        else:
            parts.append(SparseRows.build(1, tag.count, None, columns, data))
    if full:
        parts.append(Matrix(functools.reduce(operator.add, full)[None]))
    return add_bases(tag, 1, parts)


def _joined(terms: list[Term]) -> tuple[np.ndarray, Array]:
    coefs = [expand(weight(s, c, r.ndim), r.shape).ravel() for s, c, r, _ in terms]
    return np.concatenate([t.row.ravel() for t in terms]), np.concatenate(coefs)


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
            if (view := view_at(out, row)) is not None:
                add_scaled(view, scale, coef)
                continue
        values = expand(weight(scale, coef, row.ndim), row.shape)
        piece = scatter_add(values.ravel(), row.ravel(), n)
        out = piece if out is None else out + piece
    return out  # type: ignore[return-value]


def is_low_rank(tag: Tag, size: int, t: Term) -> bool:
    """Whether multiplying this term out would take far more memory than it does."""
    _, _, row, basis = t
    return basis.count(tag, row) * (size // row.size) > thresholds.LOW_RANK * (size + basis.stored)
