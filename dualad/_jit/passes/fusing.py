"""Gathering steps into kernels: loops of one shape, and blocks of small steps between them.

Long ones are cut at places that depend only on the steps nearby. So the turns of a Python loop are
cut alike, and share their code.
"""

from __future__ import annotations

import collections
import itertools
import math
import zlib
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence, Set
from typing import NamedTuple

import numpy as np

from dualad._jit.functions import ADD, SCAN, is_fill
from dualad._jit.program import (
    Buffer,
    Call,
    Function,
    Op,
    Ref,
    Step,
    extent,
    is_injective,
    is_small,
    reads,
    writes,
)
from dualad._tangents.numeric import Shape

_MANY_VIEWS = 12  # of a buffer, from which it takes long to compare another with each
_WINDOW = 8  # loops that a step may be moved ahead of
_SHORTEST, _LONGEST = 60, 300  # pieces, in instructions
_WHOLE = 2500  # steps up to which a loop may stay in one piece
_MOST_CODE = 6000  # instructions in all blocks
_OFTEN = 8  # uses, from which a block repays its code all the same
_OUT_OF_CACHE = 4096  # iterations, past which what crosses a cut is costly


class Group(NamedTuple):
    """The steps of a kernel. It need not store what is `spent`, nor load what is also `local`."""

    ops: list[Op]
    is_loop: bool
    spent: Set[Buffer] = frozenset()
    local: Set[Buffer] = frozenset()


Item = Group | Call


def buffers_of(item: Item) -> tuple[set[Buffer], set[Buffer]]:
    """Those that it reads, and those that it writes."""
    steps: Sequence[Step] = [item] if isinstance(item, Call) else item.ops
    read = {ref.buffer for step in steps for ref in reads(step)}
    return read, {ref.buffer for step in steps for ref in writes(step)}


How = Function | bool | None  # a fold, or True to write, or None to read
_Access = tuple[Ref, How]


def accesses(op: Op) -> list[_Access]:
    return [(op.out, op.fold or True), *[(ref, None) for ref in reads(op)]]


def are_apart(a: Ref, b: Ref, shape: Shape) -> bool:
    """Whether two views of one buffer are known to have no entry in common."""
    if a.at or b.at:
        return False
    if (a.offset - b.offset) % (math.gcd(*a.strides, *b.strides) or math.inf):
        return True
    (low, high), (start, end) = extent(a, shape), extent(b, shape)
    return high < start or end < low


def _cell(ref: Ref, shape: Shape, shift: int = 0) -> tuple[int, int]:
    """Views with the same strides can meet only if their cells are the same, or side by side."""
    low, high = extent(ref, shape)
    return ref.offset % (math.gcd(*ref.strides) or 1), ref.offset // (high - low + 1) + shift


class _Accesses(set[_Access]):
    """Those of a loop to one buffer. Many with the same strides are filed by their cells too."""

    _cells: dict[tuple[int, int], list[_Access]] | None = None
    _strides: Shape | None = None  # that all those in the cells have

    def note(self, access: _Access, shape: Shape) -> None:
        if access in self:
            return
        self.add(access)
        if len(self) == _MANY_VIEWS:
            self._cells, self._strides = {}, access[0].strides
        for own in self if len(self) == _MANY_VIEWS else [access]:
            if own[0].at or own[0].strides != self._strides:
                self._cells = None
            if self._cells is not None:
                self._cells.setdefault(_cell(own[0], shape), []).append(own)

    def near(self, ref: Ref, shape: Shape) -> Iterable[_Access]:
        if self._cells is None or ref.at or ref.strides != self._strides:
            return self
        return [own for n in (-1, 0, 1) for own in self._cells.get(_cell(ref, shape, n), ())]


class _Stage:
    """Fills, then a block, then one loop or call."""

    def __init__(self) -> None:
        self.fills: list[Op] = []
        self.block: list[Op] = []
        self.loop: list[Op] = []
        self.call: Call | None = None
        self.read: dict[Buffer, _Accesses] = collections.defaultdict(_Accesses)
        self.written: dict[Buffer, _Accesses] = collections.defaultdict(_Accesses)

    def admits(self, op: Op) -> bool:
        """Whether no iteration would depend on another."""
        shape = op.shape
        for ref, how in accesses(op):
            for side in (self.written, self.read) if how else (self.written,):
                for other, its in side[ref.buffer].near(ref, shape) if ref.buffer in side else ():
                    if ref == other:
                        if not (is_injective(ref, shape) or (how is its and how is not True)):
                            return False
                    elif not (how is its is ADD or are_apart(ref, other, shape)):
                        return False
        return True

    def add(self, op: Op) -> None:
        self.loop.append(op)
        for access in accesses(op):
            (self.written if access[1] else self.read)[access[0].buffer].note(access, op.shape)


def _stages(steps: Sequence[Step], counters: Container[Buffer]) -> list[_Stage]:
    stages, barrier = [_Stage()], 0
    latest: dict[Shape, int] = {}
    # Where a buffer was last read and written: 3 times the stage, + 1 in its block, + 2 in its loop
    read: dict[Buffer, int] = {}
    written: dict[Buffer, int] = {}
    for step in steps:
        ins, outs, end = reads(step), writes(step), len(stages) - 1
        after = barrier
        for ref in ins:
            after = max(after, written.get(ref.buffer, 0))
        for ref in outs:
            if ref.buffer not in counters:
                after = max(after, written.get(ref.buffer, 0), read.get(ref.buffer, 0))
        if isinstance(step, Call):
            stages[end].call, place = step, 3 * end + 2
            stages.append(_Stage())
            barrier = place + 1
        elif not step.shape or is_small(step.shape):
            place = 3 * max((after + 1) // 3, end - _WINDOW) + 1
            stages[place // 3].block.append(step)
        elif is_fill(step) and step.out.buffer not in written and latest.get(step.shape) != end - 1:
            place = 3 * max((after + 2) // 3, end - _WINDOW)
            stages += [_Stage()] * (place // 3 > end)
            stages[place // 3].fills.append(step)
        else:
            place = 3 * latest.get(step.shape, -1) + 2
            is_near = step.fn is not SCAN and place >= max(after, 3 * (end - _WINDOW))
            if not (is_near and stages[place // 3].admits(step)):
                place = 3 * end + 2
                stages.append(_Stage())
                if step.fn is not SCAN:
                    latest[step.shape] = end
            stages[place // 3].add(step)
        for ref in ins:
            read[ref.buffer] = max(place, read.get(ref.buffer, 0))
        for ref in outs:
            written[ref.buffer] = place
    return stages


def _pieces(ops: list[Op], sizes: Sequence[int]) -> list[list[Op]]:
    """`sizes` has the instructions that each step takes."""
    if sum(sizes) <= _LONGEST:
        return [ops] if ops else []
    codes = {fn: zlib.crc32(fn.name.encode()) for fn in {op.fn for op in ops}}
    marks = [codes[op.fn] + 7 * (op.fold is None) + 11 * size for op, size in zip(ops, sizes)]
    powers = np.cumprod(np.full(24, 0x9E3779B97F4A7C15, np.uint64))
    hashes, before = np.convolve(np.array(marks, np.uint64), powers), np.cumsum([0, *sizes])
    ends = [0]
    while (start := before[ends[-1]]) + _LONGEST < before[-1]:
        first, last = np.searchsorted(before, [start + _SHORTEST, start + _LONGEST])
        ends.append(int(first + hashes[first : last + 1].argmin()))
    return [ops[start:end] for start, end in itertools.pairwise([*ends, len(ops)]) if start < end]


def _loop_pieces(ops: list[Op]) -> list[list[Op]]:
    pieces = _pieces(ops, [2] * len(ops))
    is_large = math.prod(ops[0].shape) >= _OUT_OF_CACHE if ops else False
    if len(ops) > _WHOLE * (1 + 2 * is_large) or len(pieces) < 2:
        return pieces
    distinct = sum(map(len, {tuple([op.fn for op in piece]) for piece in pieces}))
    return pieces if 2 * distinct < len(ops) and not is_large else [ops]


def _form(block: list[Op]) -> Hashable:
    return tuple([(op.fn, op.fold, op.shape) for op in block])


def _with_shared_code(blocks: list[list[list[Op]]]) -> list[list[list[Op]]]:
    """The blocks of each stage. Rare ones that would be too much code are cut into single steps.

    Those of a loop over ragged rows are all different, but are made of a few kinds of step.
    """
    forms = [[*map(_form, own)] for own in blocks]
    examples = dict(zip(itertools.chain(*forms), itertools.chain(*blocks)))
    room, whole = _MOST_CODE, set()
    for form, uses in collections.Counter(itertools.chain(*forms)).most_common():
        room -= sum(math.prod(op.shape) for op in examples[form])
        if room >= 0 or uses >= _OFTEN:
            whole.add(form)
    return [
        [
            piece
            for block, form in zip(*pair)
            for piece in ([block] if form in whole else [[op] for op in block])
        ]
        for pair in zip(blocks, forms)
    ]


def _items(steps: Sequence[Step], counters: Container[Buffer]) -> Iterator[Item]:
    stages = _stages(steps, counters)
    blocks = [_pieces(s.block, [math.prod(op.shape) for op in s.block]) for s in stages]
    for stage, own in zip(stages, _with_shared_code(blocks)):
        yield from (Group([op], True) for op in stage.fills)
        yield from (Group(piece, False) for piece in own)
        yield from (Group(piece, True) for piece in _loop_pieces(stage.loop))
        if stage.call:
            yield stage.call


def fused(steps: Sequence[Step], counters: Container[Buffer], kept: Set[Buffer]) -> list[Item]:
    items = [*_items(steps, counters)]
    ops = [step for step in steps if isinstance(step, Op)]
    needed = {*kept, *[ref.buffer for op in ops for ref in (op.out, *op.ins) if ref.at]}
    used = [*map(buffers_of, items)]
    first = {b: i for i, pair in reversed([*enumerate(used)]) for side in pair for b in side}
    for i, item in reversed([*enumerate(items)]):
        if isinstance(item, Group) and (spent := used[i][1] - needed):
            items[i] = Group(item.ops, item.is_loop, spent, {b for b in spent if first[b] == i})
        needed.update(*used[i])
    return items
