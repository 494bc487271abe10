"""Leaving out the steps whose results nothing reads."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterable, Sequence

from dualad._jit.functions import ATTACH, COPY, VARIED
from dualad._jit.program import Buffer, Call, Op, Step, covers, reads, renamed, writes
from dualad._jit.routines import Foreign

_LARGE = 4096  # entries, from which a copy takes longer than a call


def pruned(steps: Sequence[Step], kept: Iterable[Buffer]) -> list[Step]:
    """Calls of Python stay even so, since they may raise."""
    live, found = set(kept), list[Step]()
    for step in reversed(steps):
        if isinstance(step, Call):
            wanted = [view if view and view.ref.buffer in live else None for view in step.outs]
            is_native = isinstance(step.callee, Foreign)
            if any(wanted) or not (is_native or getattr(step.callee, "is_derived", False)):
                found.append(step if is_native else step._replace(outs=wanted))
                live.update([view.ref.buffer for view in step.ins])
            continue
        out = step.out
        if out.buffer not in live:
            continue
        if step.fn is ATTACH or step.fn is VARIED:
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
    outputs = {buffer for buffer in outputs if buffer.size > _LARGE}
    if len(steps) > sum(buffer.size for buffer in outputs):  # the copy is no part of the time
        return steps
    written = [writes(step) for step in steps]
    counts = collections.Counter([ref.buffer for refs in written for ref in refs])
    last = {ref.buffer: i for i, refs in enumerate(written) for ref in refs}
    names: dict[Buffer, Buffer] = {}
    for out in sorted(outputs & last.keys(), key=last.__getitem__):
        op = steps[last[out]]
        if isinstance(op, Op) and op.fn is COPY and not op.fold and covers(op.out, op.shape):
            source = op.ins[0].buffer
            is_same = op.out[1:] == op.ins[0][1:] and (out.size, out.dtype) == (
                source.size,
                source.dtype,
            )
            is_free = (
                source not in fixed
                and source not in names
                and last.get(source, math.inf) < last[out]
            )
            if is_same and is_free and counts[out] == 1:
                names[source] = out
    dropped = {last[out] for out in names.values()}
    return [
        renamed(step, names) if any(ref.buffer in names for ref in (*refs, *reads(step))) else step
        for i, (step, refs) in enumerate(zip(steps, written))
        if i not in dropped
    ]
