"""Reverse mode: the loops in the opposite order, each with its two ends swapped.

The cotangent of a view is that view of another buffer. So a broadcast turns into a sum, a gather
into a scatter, and a write in place clears the cotangent of what it overwrote.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from dualad._jit.capture.array import empty, steps_like, viewing
from dualad._jit.capture.recorder import Recorder
from dualad._jit.derive.callees import Differentiable, Pulled, Taped, as_call
from dualad._jit.derive.slopes import Scaler, Slopes, on, slopes_of
from dualad._jit.formulas import Term
from dualad._jit.functions import ADD, COPY, SCAN, fill
from dualad._jit.program import (
    BOOL,
    FLOAT,
    SMALL,
    Buffer,
    Call,
    Function,
    Op,
    Ref,
    Step,
    View,
    covers,
    dense,
    picked,
    squeezed,
    writes,
)
from dualad._jit.reference import strided
from dualad._jit.routines import Linear
from dualad._tangents.numeric import Shape


class _Entry(NamedTuple):
    step: Step  # its views are where the cotangents go
    values: Step  # the same with copies of those that are overwritten later
    slopes: Slopes | None
    active: tuple[int, ...]  # of the inputs of a call
    overwrites: bool  # something that varied
    known: dict[Term, Ref]  # parts of the slopes


class Tape:
    """Records the steps again, and keeps what their slopes will read.

    With `lasting`, any buffer may be written to between now and the time of a pull.
    """

    def __init__(
        self, current: Recorder, steps: Sequence[Step], inputs: Iterable[Buffer], lasting: bool
    ) -> None:
        self._current, self._scaler = current, Scaler(current)
        self._entries: list[_Entry] = []
        # The entries that have varied so far, or None for all of a buffer's.
        self._varied: dict[Buffer, np.ndarray | None] = dict.fromkeys(inputs)
        last = {ref.buffer: i for i, step in enumerate(steps) for ref in writes(step)}
        for i, step in enumerate(steps):
            current.steps.append(step := self._taped(step))
            self._is_stable = lambda buffer, i=i: (
                buffer.data is not None or (not lasting and last.get(buffer, 0) <= i)
            )
            if isinstance(step, Call):
                self._note_call(step)
            elif (slopes := slopes_of(step, self._varied, current.careful)) is None:
                self._note_call(as_call(step))
            else:
                self._note(step, slopes)

    def _taped(self, step: Step) -> Step:
        if isinstance(step, Op) or isinstance(step.callee, Linear | Differentiable):
            return step
        active = tuple([i for i, view in enumerate(step.ins) if view.ref.buffer in self._varied])
        floats = tuple([i for i, y in enumerate(step.outs) if y and y.ref.buffer.dtype.kind == "f"])
        return step._replace(callee=Taped(step.callee, active, floats)) if active else step

    def _kept(self, ref: Ref, shape: Shape) -> Ref:
        if self._is_stable(ref.buffer):
            return ref
        return self._scaler.computed(COPY, ref.buffer.dtype, shape, ref)

    def _with_its_index(self, ref: Ref, shape: Shape) -> Ref:
        return ref if ref.at is None else ref._replace(at=self._kept(ref.at, shape))

    def _note(self, op: Op, slopes: Slopes) -> None:
        out, shape, varied = op.out, op.shape, self._varied
        marks = varied.get(out.buffer)
        overwrites = not op.fold and out.buffer in varied
        if overwrites and marks is not None and out.at is None:
            overwrites = bool(strided(marks, out, shape).any() if shape else marks[out.offset])
        if not (slopes.factors or overwrites or (op.fn is SCAN and out.buffer in varied)):
            return
        if out.at is not None or op.fold or covers(out, shape):
            varied[out.buffer] = None
        elif marks is not None or out.buffer not in varied:
            marks = varied[out.buffer] = np.zeros(out.buffer.size, BOOL) if marks is None else marks
            strided(marks, out, shape)[...] = True
        if out.at is not None or op.ins[0].at is not None:
            ins = [self._with_its_index(ref, shape) for ref in op.ins]
            op = Op(op.fn, shape, self._with_its_index(out, shape), ins, op.fold)
        values, needs, known = op, slopes.needs, dict[Term, Ref]()
        if slopes.tests and math.prod(shape) > SMALL:  # a mask takes less memory than its operands
            self._scaler.evaluated(op, [*slopes.tests], known)
            needs, known = slopes.others, {term: known[term] for term in slopes.tests}
        if needs:
            refs = enumerate((*op.ins, out))
            *ins, out = [self._kept(ref, shape) if i in needs else ref for i, ref in refs]
            values = Op(op.fn, shape, out, ins, op.fold)
        self._entries.append(_Entry(op, values, slopes, (), overwrites, known))

    def _note_call(self, call: Call) -> None:
        active = tuple([i for i, view in enumerate(call.ins) if view.ref.buffer in self._varied])
        if active:
            self._varied.update(
                {r.buffer: None for r in writes(call) if r.buffer.dtype.kind == "f"}
            )
            ins = [
                view if self._is_stable(view.ref.buffer) else self._copy(view) for view in call.ins
            ]
            self._entries.append(_Entry(call, call._replace(ins=ins), None, active, False, {}))

    def _copy(self, view: View) -> View:
        copy = View(dense(view.shape, view.ref.buffer.dtype), view.shape)
        (source, shape), (target, _) = squeezed(view), squeezed(copy)
        self._current.emit(COPY, shape, target, (source,))
        return copy

    def pull(self, seeds: Iterable[tuple[View, Ref]]) -> dict[Buffer, Buffer]:
        """Record the steps that give the cotangents of all buffers, from those of some views."""
        sweep = _Sweep(self._current, self._scaler)
        for (ref, shape), seed in seeds:
            if ref.buffer in self._varied:
                self._current.emit(COPY, shape, *sweep.destination(ref, shape, seed))
        for entry in reversed(self._entries):
            (sweep.through_call if entry.slopes is None else sweep.through)(entry)
        return sweep.cotangents


class _Sweep:
    def __init__(self, current: Recorder, scaler: Scaler) -> None:
        self.cotangents: dict[Buffer, Buffer] = {}
        self._current, self._scaler = current, scaler

    def _target(self, ref: Ref, shape: Shape) -> tuple[Ref, Function | None]:
        """Where a share of the cotangent of a view goes, and the fold that puts it there."""
        if ref.buffer in self.cotangents:
            return on(self.cotangents[ref.buffer], ref), ADD
        self.cotangents[ref.buffer] = Buffer(ref.buffer.size, FLOAT)
        target = on(self.cotangents[ref.buffer], ref)
        if covers(ref, shape):
            return target, None
        self._current.steps.append(fill(target))
        return target, ADD

    def destination(
        self, ref: Ref, shape: Shape, share: Ref
    ) -> tuple[Ref, list[Ref], Function | None]:
        target, fold = self._target(ref, shape)
        return target, [share], fold

    def through(self, entry: _Entry) -> None:
        op, values, slopes, _, overwrites, known = entry
        assert isinstance(op, Op) and isinstance(values, Op) and slopes is not None
        if (buffer := self.cotangents.get(op.out.buffer)) is None:
            return
        scaler, shape = self._scaler, op.shape
        cotangent = own = on(buffer, op.out)
        known = dict(known)
        if op.fn is SCAN:
            self._through_scan(op, buffer)
        if slopes.over:
            cotangent = scaler.scaled(op, own, [scaler.reciprocal(values, slopes.over, known)])
        for place, terms in slopes.factors.items():
            factors = scaler.evaluated(values, terms, known) if terms else []
            scaler.scaled(op, cotangent, factors, *self._target(op.ins[place], shape))
        if overwrites and covers(op.out, shape):
            del self.cotangents[op.out.buffer]
        elif overwrites:
            self._current.steps.append(Op(COPY, shape, own, (scaler.number(0, len(shape)),)))

    def _through_scan(self, op: Op, buffer: Buffer) -> None:
        def backwards(ref: Ref) -> Ref:
            last = picked(
                on(buffer, ref), range(len(op.shape)), [(0, op.shape[0] - 1)] if op.shape else []
            )
            return last._replace(strides=(-last.strides[0], *last.strides[1:]))

        later, earlier = backwards(op.out), backwards(op.ins[1])
        own = self._current.mapped(COPY, op.shape, FLOAT, earlier)
        self._current.emit(SCAN, op.shape, earlier, (own, later))

    def _adjoint(self, callee: Linear, ins: Sequence[View], cotangent: View) -> View:
        of_operand, of_result = callee.weights()
        share = empty(ins[-1].shape, FLOAT, steps_like(viewing(ins[-1])))
        if np.ndim(of_result):
            cotangent = (viewing(cotangent) * (1 / of_result)).as_view()
        self._current.call(Call(callee.adjoint, [*ins[:-1], cotangent], [share.as_view()]))
        return (share * of_operand if np.ndim(of_operand) else share).as_view()

    def through_call(self, entry: _Entry) -> None:
        call, values, _, active, *_ = entry
        assert isinstance(call, Call) and isinstance(values, Call)
        given = {
            i: View(on(self.cotangents[out.ref.buffer], out.ref), out.shape)
            for i, out in enumerate(call.outs)
            if out and out.ref.buffer in self.cotangents
        }
        if not given:
            return
        if isinstance(call.callee, Linear):
            shares = {active[0]: self._adjoint(call.callee, values.ins, given[0])}
        elif isinstance(call.callee, Differentiable):
            cotangents = {i: viewing(view) for i, view in given.items()}
            found = call.callee.pull([*map(viewing, values.ins)], active, cotangents)
            shares = {i: share.as_view() for i, share in zip(active, found)}
        else:
            shares = {i: View(dense(call.ins[i].shape, FLOAT), call.ins[i].shape) for i in active}
            taped = (
                call.callee if isinstance(call.callee, Taped) else Taped(call.callee, active, (0,))
            )
            taped.pulled.update(given)
            ins, places = [*values.ins, *given.values()], range(len(call.ins))
            self._current.call(Call(Pulled(taped, tuple(given)), ins, [*map(shares.get, places)]))
        for i, share in shares.items():
            (ref, shape), (source, _) = squeezed(call.ins[i]), squeezed(share)
            self._current.emit(COPY, shape, *self.destination(ref, shape, source))
