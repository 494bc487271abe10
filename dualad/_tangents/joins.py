"""Putting one tangent together from pieces."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dualad._tangents import dense, factored, limits, local, rows
from dualad._tangents.bases import IDENTITY, Basis, Sparse, stack_bases
from dualad._tangents.collapse import collapse, is_low_rank
from dualad._tangents.compaction import compact
from dualad._tangents.numeric import Shape, in_step, iota, is_dual, window, zeros
from dualad._tangents.tangent import Tangent
from dualad._tangents.terms import Term, by_basis, weight

if TYPE_CHECKING:
    from dualad._tangents.tag import Tag

Piece = tuple[np.ndarray, Tangent]


def assemble(tag: Tag, shape: Shape, pieces: Sequence[Piece]) -> Tangent:
    """Each piece at its flat positions, which have its shape and never overlap; zero elsewhere."""
    size, count = math.prod(shape), tag.count
    pieces = [piece for piece in pieces if piece[0].size]
    if not pieces:
        return dense.zero(tag, shape)
    if (
        local.stays_local(size)
        and not tag.few
        and all(type(t) is not dense.Dense for _, t in pieces)
    ):
        entries = [rows.zero_row(tag)] * size
        for at, t in pieces:
            for position, row in zip(at.ravel().tolist(), t.elements()):
                entries[position] = row
        return local.of_rows(tag, shape, entries)
    filled = sum(at.size for at, t in pieces if type(t) is dense.Dense)
    if size <= tag.small or count < 2 or (3 * filled >= size and tag.fits(size * count)):
        arrays = [t.dense() for _, t in pieces]
        data = zeros((size, count), *arrays)
        for (at, _), array in zip(pieces, arrays):
            put(data, at, array)
        return dense.Dense(tag, shape, data.reshape((*shape, count)))
    small = [piece for piece in pieces if type(piece[1]) is local.Local]
    if len(small) > 1:
        at = np.concatenate([at.ravel() for at, _ in small])
        stacked = rows.stack_rows(tag, [row for _, t in small for row in t.elements()])
        pieces = [(at, stacked), *(p for p in pieces if type(p[1]) is not local.Local)]
    return overlay(tag, size, pieces).reshape(shape)


def put(target: Any, at: np.ndarray, values: Any) -> None:
    view = None if is_dual(target) else window(target, at)
    if view is None:
        target[at] = values
    else:
        view[...] = values


def overlay(tag: Tag, size: int, pieces: Sequence[Piece]) -> Tangent:
    """Pieces share slots: the n-th term of each piece on one basis goes into the same term."""
    parts = [(at, t.as_factored()) for at, t in pieces]
    slots: dict[tuple[Basis, int], list[tuple[np.ndarray, Term]]] = {}
    for at, piece in parts:
        for basis, group in by_basis(piece.terms).items():
            for n, t in enumerate(group):
                slots.setdefault((basis, n), []).append((at, t))
    used = sum(at.size * len(piece.terms) for at, piece in parts)
    # In time stepping, a term that serves only the boundary would breed more at every step.
    thin = any(2 * sum(at.size for at, _ in slot) < size for slot in slots.values())
    breeds = thin and any(type(b) is Sparse and 2 * b.size > size for b, _ in slots)
    if breeds or len(slots) > limits.TERMS or len(slots) * size > 4 * (used + size):
        # Rather than pad, stack the pieces' rows, but leave out the few long shared ones.
        long = {b for (b, _), s in slots.items() if _shares_long_rows(tag, s)}
        long = long if len(long) <= limits.TERMS else set()
        slots = {key: slot for key, slot in slots.items() if key[0] in long}
        rest = [[t for t in piece.terms if t[3] not in long] for _, piece in parts]
        stacked = stack_bases(tag, [collapse(tag, p.shape, r) for (_, p), r in zip(parts, rest)])
        order = np.concatenate([at.ravel() for at, _ in parts])
        slots[stacked, 0] = [(order, (1.0, None, iota(order.size), stacked))]
    return compact(
        tag, (size,), [_fill(tag, size, basis, slot) for (basis, _), slot in slots.items()]
    )


def _shares_long_rows(tag: Tag, slot: list[tuple[np.ndarray, Term]]) -> bool:
    size = sum(at.size for at, _ in slot)
    return size > 8 and is_low_rank(tag, size, max(slot, key=lambda s: s[0].size)[1])


def _fill(tag: Tag, size: int, basis: Basis, slot: list[tuple[np.ndarray, Term]]) -> Term:
    coefs = [weight(t[0], t[1], at.ndim) for at, t in slot]
    coef = zeros((size,), *coefs)
    for (at, _), c in zip(slot, coefs):
        put(coef, at, c)
    if basis.size == 1:
        return 1.0, coef, iota(1), basis
    at, (_, _, first, _) = max(slot, key=lambda piece: piece[0].size)
    if at.shape == first.shape and in_step(at, first) and basis is IDENTITY:
        # Pad a stencil's term with the same stencil, so that it still merges and sorts as one.
        shift, rows = first.item(0) - at.item(0), tag.count
        if len(slot) == 1 and 0 <= shift <= rows - size:
            return 1.0, coef, iota(shift + size)[shift:], basis
        row = np.arange(shift, shift + size)
        row[: max(-shift, 0)], row[max(rows - shift, 0) :] = 0, rows - 1
    else:
        row = np.full(size, basis.spare_row())
    for at, t in slot:
        put(row, at, t[2])
    return 1.0, coef, row, basis


def concatenate(
    tag: Tag, shape: Shape, parts: Sequence[tuple[int, Tangent | None]], axis: int
) -> Tangent:
    """Join tangents, each given with its length along the axis, into one of `shape`."""
    if all(type(t) is dense.Dense for _, t in parts) and tag.fits(math.prod(shape) * tag.count):
        return dense.Dense(tag, shape, np.concatenate([t.dense() for _, t in parts if t], axis))
    positions = iota(math.prod(shape)).reshape(shape)
    pieces, start = [], 0
    for length, t in parts:
        if t is not None:
            pieces.append((positions[(slice(None),) * axis + (slice(start, start + length),)], t))
        start += length
    return assemble(tag, shape, pieces)


def seed(tag: Tag, shape: Shape, first: int) -> Tangent | None:
    """Entry i moves along direction `first + i`, where the tag has such a direction."""
    size, count = math.prod(shape), tag.count
    low, high = max(first, 0), min(first + size, count)
    if low >= high:
        return None
    if count <= tag.small or count < 2:
        if (size <= tag.small or count < 2) and tag.fits(size * count):
            return dense.Dense(tag, shape, np.eye(size, count, first).reshape((*shape, count)))
    piece = factored.Factored(tag, (high - low,), [(1.0, None, iota(count)[low:high], IDENTITY)])
    if high - low == size:
        return piece.reshape(shape)
    return assemble(tag, shape, [(iota(size)[low - first : high - first], piece)])
