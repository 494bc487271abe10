"""Cutting large loops into parts that threads can share. The parts do not depend on the machine."""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Iterator

from dualad._jit.formulas import CHEAP
from dualad._jit.functions import ADD, COPY, SCAN, fill
from dualad._jit.passes.fusing import Group, are_apart
from dualad._jit.program import Buffer, Op, Ref, extent, is_injective, moving_axes, picked

_WORTH_A_THREAD = 1_500_000  # cheap functions of one entry, some hundreds of microseconds
_FEW_PARTS, _MOST_PARTS = 4, 16
_MOST_STEPS = 6000  # of all parts together, since each takes time to compile
_LINE = 16  # entries, to which parts are rounded so that they share few lines of the cache


def _is_divided(refs: set[Ref], shape: tuple[int, ...], axis: int) -> bool:
    """Whether different places along the axis write to different entries."""
    for ref in refs:
        axes = [*moving_axes(ref)]
        if axis not in axes or not is_injective(picked(ref, axes), tuple(shape[a] for a in axes)):
            return False
    return all(are_apart(a, b, shape) for a, b in itertools.combinations(refs, 2))


def _only_neighbours_meet(ops: list[Op], axis: int, length: int) -> bool:
    """Whether these sums into one buffer are the shifted views of a stencil."""
    shape, first = ops[0].shape, ops[0].out
    if not all(op.fold is ADD and op.out[2:] == first[2:] for op in ops) or first.at:
        return False
    low, high = extent(first, (*shape[:axis], 1, *shape[axis + 1 :]))
    spread = max(op.out.offset for op in ops) - min(op.out.offset for op in ops)
    return high - low + spread < length * abs(first.strides[axis])


def shared(group: Group) -> Iterator[Group]:
    """Where several parts fold into one entry, each gets a buffer of its own to fold into."""
    (ops,) = group.parts
    shape, size = ops[0].shape, math.prod(ops[0].shape)
    if not group.is_loop or size < _WORTH_A_THREAD // 2000:
        yield group
        return
    work = size * (4 + sum(1 if op.fn.name in CHEAP else 12 for op in ops))
    wanted = min(4 * work // _WORTH_A_THREAD, _MOST_PARTS, max(_MOST_STEPS // len(ops), _FEW_PARTS))
    writers = collections.defaultdict(list)
    for op in ops:
        writers[op.out.buffer].append(op)
    refs = [ref for op in ops for ref in (op.out, *op.ins)]
    reaches = [max(abs(ref.strides[axis]) for ref in refs) for axis in range(len(shape))]
    for axis in sorted(range(len(shape)), key=reaches.__getitem__, reverse=True):
        grain = 1 if reaches[axis] >= 4 * _LINE else _LINE
        length = -(-shape[axis] // (max(wanted, 1) * grain)) * grain
        count = -(-shape[axis] // length)
        if count < _FEW_PARTS or (ops[0].fn is SCAN and not axis):
            continue
        common = {
            buffer: {op.fold for op in own}
            for buffer, own in writers.items()
            if not _is_divided({op.out for op in own}, shape, axis)
        }
        stencils = [
            buffer for buffer in common if _only_neighbours_meet(writers[buffer], axis, length)
        ]
        common = {buffer: folds for buffer, folds in common.items() if buffer not in stencils}
        is_cheap = 8 * count * sum(buffer.size for buffer in common) <= size
        if is_cheap and all(len(folds) == 1 and None not in folds for folds in common.values()):
            yield from _in_parts(
                ops, axis, length, {b: writers[b][0] for b in common}, 1 + bool(stencils)
            )
            return
    yield group


def _in_parts(
    ops: list[Op], axis: int, length: int, common: dict[Buffer, Op], turns: int
) -> Iterator[Group]:
    shape = ops[0].shape
    starts = range(0, shape[axis], length)
    copies = {buffer: Buffer(buffer.size * len(starts), buffer.dtype) for buffer in common}

    def part(number: int, start: int) -> Iterator[Op]:
        own = (*shape[:axis], min(length, shape[axis] - start), *shape[axis + 1 :])
        for op in ops:
            out, *ins = [picked(r, range(len(own)), [(axis, start)]) for r in (op.out, *op.ins)]
            if out.buffer in copies:
                out = Ref(copies[out.buffer], out.offset + number * out.buffer.size, *out[2:])
            yield Op(op.fn, own, out, ins, op.fold)

    merges = []
    for buffer, op in common.items():
        rows, own = (len(starts), buffer.size), Ref(copies[buffer], 0, (buffer.size, 1))
        merges.append(Op(COPY, rows, Ref(buffer, 0, (0, 1)), (own,), op.fold))
        yield Group(
            [[fill(own) if op.fold is ADD else Op(COPY, rows, own, (merges[-1].out,))]], True
        )
    yield Group([[*part(*pair)] for pair in enumerate(starts)], True, turns)
    yield from (Group([[merge]], True) for merge in merges)
