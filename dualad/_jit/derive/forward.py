"""Forward mode: each step is followed by the same loop on the tangents of its buffers."""

from __future__ import annotations

from collections.abc import Iterable

from dualad._jit.capture.recorder import Recorder
from dualad._jit.derive.callees import Differentiable, Pushed, as_call
from dualad._jit.derive.slopes import Scaler, on, slopes_of
from dualad._jit.formulas import Term
from dualad._jit.functions import ADD, COPY, SCAN, fill
from dualad._jit.program import FLOAT, Buffer, Call, Op, Ref, Step, View, covers, dense
from dualad._jit.routines import Linear


def push(current: Recorder, steps: Iterable[Step], tangents: dict[Buffer, Buffer]) -> None:
    """Record the steps with those of their tangents, which start with those given and are added."""
    scaler = Scaler(current)

    def target(ref: Ref, is_covered: bool) -> Ref:
        if ref.buffer not in tangents:
            tangents[ref.buffer] = Buffer(ref.buffer.size, FLOAT)
            if not is_covered:
                current.steps.append(fill(on(tangents[ref.buffer], ref)))
        return on(tangents[ref.buffer], ref)

    def of_call(call: Call) -> None:
        active = tuple([i for i, view in enumerate(call.ins) if view.ref.buffer in tangents])
        if not active:
            return
        given = [View(target(call.ins[i].ref, False), call.ins[i].shape) for i in active]
        outs = [
            View(target(out.ref, True), out.shape)
            if out and out.ref.buffer.dtype.kind == "f"
            else None
            for out in call.outs
        ]
        if isinstance(call.callee, Linear):
            current.call(Call(call.callee, [*call.ins[:-1], *given], outs))
        else:
            own = call.callee.pushed(active) if isinstance(call.callee, Differentiable) else None
            current.call(Call(own or Pushed(call.callee, active), [*call.ins, *given], outs))

    for op in steps:
        current.steps.append(op)
        if isinstance(op, Call):
            of_call(op)
            continue
        slopes, shape = slopes_of(op, tangents, current.careful), op.shape
        if slopes is None:
            of_call(as_call(op))
        elif op.fn is SCAN and (slopes.factors or op.out.buffer in tangents):
            out, (x, before) = target(op.out, False), op.ins
            x = target(x, False) if slopes.factors else scaler.number(0, len(shape))
            current.emit(SCAN, shape, out, (x, on(out.buffer, before)))
        elif slopes.factors:
            known: dict[Term, Ref] = {}
            out = target(op.out, not op.fold and covers(op.out, shape))
            total, fold = (dense(shape, FLOAT), None) if slopes.over else (out, op.fold)
            for place, terms in slopes.factors.items():
                tangent = target(op.ins[place], False)
                scaler.scaled(op, tangent, scaler.evaluated(op, terms, known), total, fold)
                fold = ADD
            if slopes.over:
                scaler.scaled(op, total, [scaler.reciprocal(op, slopes.over, known)], out)
        elif op.out.buffer in tangents and not op.fold:
            zero = scaler.number(0, len(shape))
            current.steps.append(Op(COPY, shape, target(op.out, False), (zero,)))
