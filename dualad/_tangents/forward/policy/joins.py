"""Putting one tangent together from pieces."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Sequence

import numpy as np

from dualad._tangents import thresholds
from dualad._tangents.carrier import is_dual
from dualad._tangents.forward.bases import IDENTITY, Basis, Matrix, SparseRows, stack_bases
from dualad._tangents.forward.collapse import collapse, is_low_rank, weights
from dualad._tangents.forward.dense import Dense
from dualad._tangents.forward.factored import Factored, factored
from dualad._tangents.forward.local import Local, of_rows, stays_local
from dualad._tangents.forward.policy.compaction import compact
from dualad._tangents.forward.rows import Shared, basis_of
from dualad._tangents.forward.storage import DictRow, Forward, Policy
from dualad._tangents.forward.sums import sparse_sum
from dualad._tangents.forward.terms import Term, by_basis, weight
from dualad._tangents.numeric import Array, Shape, finite, scatter_add, vector, zeros
from dualad._tangents.positions import in_step, iota, is_run, view_at
from dualad._tangents.tag import Segment

_PADDING = 4  # terms are padded to the whole length if that makes them no more times as large

Piece = tuple[np.ndarray, Forward]


def assemble(tag: Policy, shape: Shape, pieces: Sequence[Piece]) -> Forward:
    """Put each piece at its flat positions, which never overlap, and zero elsewhere."""
    size, count = math.prod(shape), tag.count
    pieces = [piece for piece in pieces if piece[0].size]
    if not pieces:
        return tag.zero(shape)
    if (
        stays_local(size)
        and not tag.rows_are_tuples
        and all(type(t) is not Dense for _, t in pieces)
    ):
        entries = [tag.zero_row] * size
        for at, t in pieces:
            for position, row in zip(at.ravel().tolist(), t.elements()):
                entries[position] = row
        return of_rows(tag, shape, entries)  # type: ignore[arg-type]
    filled = sum(at.size for at, t in pieces if type(t) is Dense)
    if (
        size <= tag.dense_size
        or count < 2
        or (thresholds.FILL * filled >= size and tag.fits(size * count))
    ):
        arrays = [t.dense() for _, t in pieces]
        data = zeros((size, count), *arrays)
        for (at, _), array in zip(pieces, arrays):
            put(data, at, array)
        return Dense(tag, shape, data.reshape((*shape, count)))
    small = [piece for piece in pieces if type(piece[1]) is Local]
    if len(small) > 1:
        at = np.concatenate([at.ravel() for at, _ in small])
        stacked = stack_rows(tag, [row for _, t in small for row in t.elements()])  # type: ignore[misc]
        pieces = [(at, stacked), *(p for p in pieces if type(p[1]) is not Local)]
    return overlay(tag, size, pieces).reshape(shape)


def put(target: Array, at: np.ndarray, values: Array | int) -> None:
    view = None if is_dual(target) else view_at(target, at)
    if view is None:
        target[at] = values
    else:
        view[...] = values


def overlay(tag: Policy, size: int, pieces: Sequence[Piece]) -> Forward:
    """Join pieces term by term: the n-th term of each on one basis goes into the same term."""
    parts = [(at, factored(t)) for at, t in pieces]
    slots: dict[tuple[Basis, int], list[tuple[np.ndarray, Term]]] = {}
    for at, piece in parts:
        for basis, group in by_basis(piece.terms).items():
            for n, t in enumerate(group):
                slots.setdefault((basis, n), []).append((at, t))
    used = sum(at.size * len(piece.terms) for at, piece in parts)
    # In time stepping, a term that serves only the boundary would breed more at every step.
    thin = any(2 * sum(at.size for at, _ in slot) < size for slot in slots.values())
    would_multiply = thin and any(type(b) is SparseRows and 2 * b.size > size for b, _ in slots)
    if (
        would_multiply
        or len(slots) > thresholds.TERMS
        or len(slots) * size > _PADDING * (used + size)
    ):
        # Rather than pad, stack the pieces' rows, but leave out the few long shared ones.
        long = {b for (b, _), s in slots.items() if _shares_long_rows(tag, s)}
        long = long if len(long) <= thresholds.TERMS else set()
        slots = {key: slot for key, slot in slots.items() if key[0] in long}
        rest = [[t for t in piece.terms if t.basis not in long] for _, piece in parts]
        stacked = stack_bases(tag, [collapse(tag, p.shape, r) for (_, p), r in zip(parts, rest)])
        order = np.concatenate([at.ravel() for at, _ in parts])
        slots[stacked, 0] = [(order, Term(1.0, None, iota(order.size), stacked))]
    return compact(
        tag, (size,), [_fill(tag, size, basis, slot) for (basis, _), slot in slots.items()]
    )


def _shares_long_rows(tag: Policy, slot: list[tuple[np.ndarray, Term]]) -> bool:
    size = sum(at.size for at, _ in slot)
    return size > thresholds.SHORT_AXIS and is_low_rank(
        tag, size, max(slot, key=lambda s: s[0].size)[1]
    )


def _fill(tag: Policy, size: int, basis: Basis, slot: list[tuple[np.ndarray, Term]]) -> Term:
    coefs = [weight(t.scale, t.coef, at.ndim) for at, t in slot]
    coef = zeros((size,), *coefs)
    for (at, _), c in zip(slot, coefs):
        put(coef, at, c)
    if basis.size == 1:
        return Term(1.0, coef, iota(1), basis)
    at, (_, _, first, _) = max(slot, key=lambda piece: piece[0].size)
    if at.shape == first.shape and in_step(at, first) and basis is IDENTITY:
        # Pad a stencil's term with the same stencil, so that it still merges and sorts as one.
        shift, rows = first.item(0) - at.item(0), tag.count
        if len(slot) == 1 and 0 <= shift <= rows - size:
            return Term(1.0, coef, iota(shift + size)[shift:], basis)
        row = np.arange(shift, shift + size)
        row[: max(-shift, 0)], row[max(rows - shift, 0) :] = 0, rows - 1
    else:
        row = np.full(size, basis.spare_row())
    for at, t in slot:
        put(row, at, t.row)
    return Term(1.0, coef, row, basis)


def concatenate(tag: Policy, shape: Shape, parts: Sequence[Segment], axis: int) -> Forward:
    """Join tangents, each given with its length along the axis, into one of `shape`."""
    if all(type(t) is Dense for _, t in parts) and tag.fits(math.prod(shape) * tag.count):
        return Dense(tag, shape, np.concatenate([t.dense() for _, t in parts if t], axis))
    positions = iota(math.prod(shape)).reshape(shape)
    pieces, start = [], 0
    for length, t in parts:
        if t is not None:
            pieces.append((positions[(slice(None),) * axis + (slice(start, start + length),)], t))
        start += length
    return assemble(tag, shape, pieces)


def seed(tag: Policy, shape: Shape, first: int) -> Forward:
    """The tangent whose entry i moves along direction `first + i`, if the tag has that one."""
    size, count = math.prod(shape), tag.count
    low, high = max(first, 0), min(first + size, count)
    if low >= high:
        return tag.zero(shape)
    if count <= tag.dense_size or count < 2:
        if (size <= tag.dense_size or count < 2) and tag.fits(size * count):
            return Dense(tag, shape, np.eye(size, count, first).reshape((*shape, count)))
    piece = Factored(tag, (high - low,), [Term(1.0, None, iota(count)[low:high], IDENTITY)])
    if high - low == size:
        return piece.reshape(shape)
    return assemble(tag, shape, [(iota(size)[low - first : high - first], piece)])


def scatter(t: Forward, positions: np.ndarray, size: int) -> Forward:
    tag, entries = t.tag, max(size, t.size) * t.tag.count
    if t.size < max(size, 2) or entries > thresholds.DENSE_SCATTER:
        return spread(factored(t), positions, size)
    tag.reserve(entries)
    data = scatter_add(t.dense().reshape((t.size, tag.count)), positions.ravel(), size)
    return Dense(tag, (size,), data)


def spread(t: Factored, positions: np.ndarray, size: int) -> Forward:
    """Do `scatter` on the terms, without making the tangent dense."""
    tag = t.tag
    if positions.size and is_run(positions):
        return overlay(tag, size, [(positions, t)])
    if t.terms and positions.size <= size and np.bincount(positions.ravel()).max() == 1:
        source = np.zeros(size, np.intp)
        source[positions.ravel()] = iota(positions.size)
        filled = np.zeros(size, bool)
        filled[positions] = True
        return t.gathered(source) if positions.size == size else t.gathered(source).mask(filled)
    maps = [(weights(tag, t.shape, g, size, positions), b) for b, g in by_basis(t.terms).items()]
    return compact(tag, (size,), sparse_sum(tag, size, maps))


def stack_rows(tag: Policy, rows: Sequence[DictRow]) -> Forward:
    keys = list(itertools.chain.from_iterable(rows))
    out = iota(len(rows)).repeat(list(map(len, rows)))
    numbers = vector([weight for row in rows for weight in row.values()])
    if set(map(type, keys)) <= {int}:
        picked: Forward = _rows_of(tag, IDENTITY, keys)
    else:
        picked = _pick(tag, keys)
    if not finite(numbers):
        picked = picked if is_dual(numbers) else picked.mask(numbers != 0)
        return spread(factored(picked.scale(numbers, True)), out, len(rows))
    # As coefs and not as a slope, so that a zero weight stays nothing against an infinite row.
    return spread(factored(picked).times_coefs(numbers, True), out, len(rows))


def _rows_of(tag: Policy, basis: Basis, indices: Sequence[int] | np.ndarray) -> Forward:
    return Factored(tag, (len(indices),), [Term(1.0, None, np.array(indices), basis)])


def _pick(tag: Policy, keys: list[Hashable]) -> Forward:
    """What each of these keys stands for."""
    for shared in sorted({key for key in keys if type(key) is Shared}, key=lambda s: s.age):
        shared.added_up(tag)  # oldest first, so that each builds on the one before
    pairs = [basis_of(tag, key) for key in keys]
    singles = [
        b for b in {b: None for b, _ in pairs} if b.size == 1 and type(b) in (Matrix, SparseRows)
    ]
    if len(singles) > thresholds.TERMS:
        stacked = stack_bases(tag, singles)
        moved = {(basis, 0): (stacked, i) for i, basis in enumerate(singles)}
        pairs = [moved.get(pair, pair) for pair in pairs]
    groups: dict[Basis, list[tuple[int, int]]] = {}
    for at, (basis, index) in enumerate(pairs):
        groups.setdefault(basis, []).append((at, index))
    pieces = []
    for basis, group in groups.items():
        places, indices = np.array(group).T
        pieces.append((places, _rows_of(tag, basis, indices)))
    return overlay(tag, len(keys), pieces)
