"""Leaving out the steps whose results nothing reads."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from dualad._jit.functions import ATTACH, COPY
from dualad._jit.program import Buffer, Call, Op, Step, covers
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
