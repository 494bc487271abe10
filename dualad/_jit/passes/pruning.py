"""Leaving out the steps whose results nothing reads."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence

from dualad._jit.functions import ATTACH, COPY
from dualad._jit.program import SMALL, Buffer, Call, Op, Step, covers, renamed, writes
from dualad._jit.routines import Routine


def pruned(steps: Sequence[Step], kept: Iterable[Buffer]) -> list[Step]:
    """Calls of Python stay even so, since they may raise."""
    live, found = set(kept), []
    for step in reversed(steps):
        if isinstance(step, Call):
            wanted = [view if view and view.ref.buffer in live else None for view in step.outs]
            is_native = isinstance(step.callee, Routine)
            if any(wanted) or not (is_native or getattr(step.callee, "is_derived", False)):
                found.append(step if is_native else step._replace(outs=wanted))
                live.update([view.ref.buffer for view in step.ins])
            continue
        out = step.out
        if out.buffer not in live:
            continue
        if step.fn is ATTACH:
            step = Op(COPY, step.shape, out, step.ins[:1])
        if out.at is not None:
            live.add(out.at.buffer)
        elif step.fold is None and (out.buffer.size == 1 or covers(out, step.shape)):
            live.remove(out.buffer)
        for ref in step.ins:
            live.add(ref.buffer)
            if ref.at is not None:
                live.add(ref.at.buffer)
        found.append(step)
    return found[::-1]


def without_last_copies(steps: list[Step], outputs: set[Buffer], fixed: set[Buffer]) -> list[Step]:
    """A large output that is a copy of a finished buffer is computed in its place."""
    if all(buffer.size <= SMALL for buffer in outputs):
        return steps
    counts = collections.Counter([ref.buffer for step in steps for ref in writes(step)])
    left, names, found = counts.copy(), dict[Buffer, Buffer](), []
    for op in steps:
        left.subtract([ref.buffer for ref in writes(op)])
        if isinstance(op, Op) and op.out.buffer in outputs and op.fn is COPY and not op.fold:
            out, source = op.out.buffer, op.ins[0].buffer
            is_same = op.out[1:] == op.ins[0][1:] and (out.size, out.dtype) == (
                source.size,
                source.dtype,
            )
            is_free = not (
                source in fixed or source in names or source.data is not None or left[source]
            )
            if is_same and is_free and counts[out] == 1 and covers(op.out, op.shape):
                names[source] = out
                continue
        found.append(op)
    return [renamed(step, names) for step in found] if names else found
