"""Cutting bands into parts for threads, and parts into tiles that fit the cache.

Neither depends on the machine, so sums are rounded alike on any number of cores.
"""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from dualad._jit.functions import ADD, COPY, fill
from dualad._jit.passes import bands
from dualad._jit.passes.bands import FEW_PARTS, Band, Cut, Role, work_of
from dualad._jit.passes.fusing import Group, Item, buffers_of
from dualad._jit.program import Buffer, Call, Function, Op, Ref, View, picked, views_of
from dualad._jit.routines import Routine
from dualad._tangents.numeric import Shape

_WORTH_A_THREAD = 4  # times the least work of a band, in all of them together
_BESIDE_BLAS = 12  # times as much where its threads are in use, which spin on the other cores
_MOST_PARTS, _MOST_TILED = 16, 8  # the second where there are tiles to keep in the cache
_MOST_STEPS = 2500  # of all parts together, since each takes time to compile
_TILE = 2**18  # bytes
_LINE = 16  # entries, to which lengths are rounded so that parts share few lines of the cache


class Part(NamedTuple):
    """It has the items of the first of its tiles."""

    items: list[Item]
    tiles: int


class Shared(NamedTuple):
    """Parts that may run at the same time. From one tile to the next, views move as they do from
    the `first` to the `second`."""

    parts: list[Part]
    first: list[Item]
    second: list[Item]


def _lengths(band: Band, common: Sequence[Buffer]) -> tuple[int, int]:
    """That of a tile, and the number of parts."""
    roles, length = band.roles, band.length
    stencils = [bands.stencil_reach(band.uses[b]) for b in roles if roles[b] is Role.STENCIL]
    wanted = min(band.work / bands.LEAST_WORK / 2, _MOST_PARTS, _MOST_STEPS // band.steps)
    wanted = min(wanted, band.work / bands.COPIES / max(sum(buffer.size for buffer in common), 1))
    count = max(int(wanted) // 2 * 2, FEW_PARTS if stencils else 2)
    each, strides = 0, [_LINE**2]
    for buffer, uses in band.uses.items():
        sizes = [
            math.prod([n for n, s in zip(use.shape, use.ref.strides) if s])
            for use in uses
            if use.stride
        ]
        each += min(sum(sizes), buffer.size) * buffer.dtype.itemsize
        strides += [abs(use.stride) for use in uses if use.stride]
    most = min(cut.most for cut in band.cuts)
    tiles = max(math.ceil(length / most), each // _TILE if band.cuts[1:] or band.fills else 1)
    count = min(count, _MOST_TILED, max(tiles // 4 * 2, FEW_PARTS)) if tiles > 1 else count
    tiles = -(-max(tiles, 1) // count) * count
    grain = 1 if min(strides) >= 4 * _LINE or length < _LINE * count else _LINE // 2
    tile = -(-length // (tiles * grain)) * grain
    return max(tile - grain * (tile > most), 2, *map(int, stencils)), count


class _Cutter:
    """Each part has a slot of its own in the buffers that it folds into or needs only briefly."""

    def __init__(self, band: Band, private: Container[Buffer]) -> None:
        self._band, roles = band, band.roles
        self._common = [buffer for buffer in roles if roles[buffer] is Role.COMMON]
        self._tile, count = _lengths(band, self._common)
        tiles, rest = divmod(band.length, self._tile)
        each = -(-(tiles + bool(rest)) // count)
        ends = [*range(0, tiles * self._tile, each * self._tile), tiles * self._tile]
        self._spans = [*itertools.pairwise(ends + [band.length] * bool(rest))]
        self._periods = {
            buffer: band.uses[buffer][0].stride * band.length
            for buffer in roles
            if roles[buffer] is Role.LAYERED and buffer in private
        }
        sizes = {buffer: buffer.size // band.length * self._tile for buffer in self._periods}
        sizes |= {buffer: buffer.size for buffer in self._common}
        self._slots = {buffer: size + -size % (_LINE // 2) for buffer, size in sizes.items()}
        self._cuts: list[Cut] = []
        self._copies: dict[Buffer, Buffer] = {}
        self._arrange()

    def _arrange(self) -> None:
        """A fill comes right before its buffer is used, and a slot serves again once it is free."""
        used = [dict.fromkeys(use.ref.buffer for use in cut.uses()) for cut in self._band.cuts]
        last, fills = {b: own for own in used for b in own}, set(self._band.fills)
        free = collections.defaultdict[object, list[Buffer]](list)
        for cut, own in zip(self._band.cuts, used):
            self._cuts += [*(self._fill(buffer) for buffer in own if buffer in fills), cut]
            fills.difference_update(own)
            for b in [b for b in own if b in self._slots and b not in self._copies]:
                spare = free[self._slots[b], b.dtype] if b in self._periods else None
                size = self._slots[b] * len(self._spans)
                self._copies[b] = spare.pop() if spare else Buffer(size, b.dtype)
            for b in [b for b in own if b in self._periods and last[b] is own]:
                free[self._slots[b], b.dtype].append(self._copies[b])

    def _ref(self, ref: Ref, axis: int | None, part: int, start: int) -> Ref:
        buffer, axes = ref.buffer, range(len(ref.strides))
        if period := self._periods.get(buffer):
            short = period // self._band.length * self._tile
            layer, offset = divmod(ref.offset, period)
            strides = [s if s % period else s // period * short for s in ref.strides]
            ref = Ref(buffer, layer * short + offset, (*strides,))
        elif axis is not None:
            index = ref.at and self._ref(ref.at, axis, part, start)
            ref = picked(ref, axes, [(axis, start)])._replace(at=index)
        if buffer in self._copies:
            return Ref(self._copies[buffer], ref.offset + part * self._slots[buffer], *ref[2:])
        return ref

    def _item(self, cut: Cut, part: int, start: int, length: int) -> Item:
        def shorter(shape: Shape, axis: int | None) -> Shape:
            return tuple([length if a == axis else n for a, n in enumerate(shape)])

        if isinstance(item := cut.item, Call):
            views = [
                View(self._ref(ref, axis, part, start), shorter(shape, axis))
                for (ref, shape), axis in zip(views_of(item), cut.axes)
            ]
            ins, outs = views[: len(item.ins)], views[len(item.ins) :]
            return Call(item.callee, ins + outs * (cut.axes[-1] is None), outs)
        ops, (axis,) = [], cut.axes
        for op in item.ops:
            out, *refs = [self._ref(ref, axis, part, start) for ref in (op.out, *op.ins)]
            ops.append(Op(op.fn, shorter(op.shape, axis), out, refs, op.fold))
        return item._replace(ops=ops, spent={self._copies.get(b, b) for b in item.spent})

    def _fill(self, buffer: Buffer) -> Cut:
        length, stride = self._band.length, self._band.uses[buffer][0].stride
        shape = buffer.size // (length * stride), length, stride
        value = self._band.fills[buffer].ops[0].ins[0]._replace(strides=(0, 0, 0))
        op = Op(COPY, shape, Ref(buffer, 0, (length * stride, stride, 1)), [value])
        return Cut(Group([op], True), length, (1,))

    def items(self) -> Iterator[Item | Shared]:
        band, cuts, tile, merges = self._band, self._cuts, self._tile, []
        for cut in cuts:
            if isinstance(cut.item, Call) and cut.axes[-1] is None:  # it now adds to its result
                yield Group([fill(views_of(cut.item)[-1].ref)], True)
        for buffer in self._common:
            fold, shape = band.uses[buffer][0].how, (len(self._spans), buffer.size)
            assert isinstance(fold, Function)
            own = Ref(self._copies[buffer], 0, (self._slots[buffer], 1))
            whole = Ref(buffer, 0, (0, 1))
            yield Group([fill(own) if fold is ADD else Op(COPY, shape, own, [whole])], True)
            merges.append(Group([Op(COPY, shape, whole, [own], fold)], True))
        parts = [
            Part([self._item(cut, i, a, min(tile, b - a)) for cut in cuts], -(-(b - a) // tile))
            for i, (a, b) in enumerate(self._spans)
        ]
        second = [self._item(cut, 0, tile, tile) for cut in cuts if parts[0].tiles > 1]
        turns = 1 + (Role.STENCIL in band.roles.values())
        yield from (Shared(parts[turn::turns], parts[0].items, second) for turn in range(turns))
        yield from merges


def _uncut(item: Item | Band) -> list[Item]:
    if isinstance(item, Band):
        return [*item.fills.values(), *(cut.item for cut in item.cuts)]
    return [item]


def shared(
    items: Sequence[Item], counters: Container[Buffer], kept: Container[Buffer]
) -> Iterator[Item | Shared]:
    found, least = [*bands.banded(items, counters)], _WORTH_A_THREAD * bands.LEAST_WORK
    calls = [x for x in found if isinstance(x, Call) and isinstance(x.callee, Routine)]
    least *= _BESIDE_BLAS if any(work_of(x) > 2 * bands.LEAST_WORK for x in calls) else 1
    large = {x for x in found if isinstance(x, Band) and x.work >= bands.LEAST_WORK}
    if sum(band.work for band in large) < least:
        yield from items
        return
    users = _users(items)
    for x in found:
        if isinstance(x, Band) and x in large:
            private = {b for b, n in _users(_uncut(x)).items() if n == users[b] and b not in kept}
            yield from _Cutter(x, private).items()
        else:
            yield from _uncut(x)


def _users(items: Sequence[Item]) -> collections.Counter[Buffer]:
    return collections.Counter([b for item in items for b in set.union(*buffers_of(item))])
