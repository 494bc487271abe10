"""One pass from the first step to the last, which reads through copies and works out constants.

- A buffer that has one value everywhere is not filled until it must be. So a sum into zeros starts
  as an assignment, and a tangent that is known to be zero costs nothing.
- What reads a copy reads the original, for as long as that is unchanged.
- A costly function or a factorization of the same operands is computed once.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence

import numpy as np

from dualad._jit.formulas import CHEAP
from dualad._jit.functions import ADD, COPY, SCALE, SCALE_WITH_CARE, SCAN, WHERE, copying, fill
from dualad._jit.program import (
    Buffer,
    Call,
    Op,
    Ref,
    Step,
    View,
    covers,
    is_injective,
    is_literal,
    literal,
    literal_value,
    operands,
    writes,
)
from dualad._jit.reference import Memory
from dualad._jit.routines import Foreign
from dualad._tangents.numeric import Shape

_LARGEST_CONSTANT = 2**20  # entries, unless it comes from one that is as large


def composed(reader: Ref, shape: Shape, copy: Op) -> Ref | None:
    """The view of a copy's source that has the same entries as this view of the copy, if any."""
    out, (source,) = copy.out, copy.ins
    if source.strides == out.strides and source.at is None:
        return Ref(source.buffer, reader.offset - out.offset + source.offset, *reader[2:])
    if reader.at is not None or source.at is not None or out.offset or min(out.strides) < 0:
        return None
    order = sorted(range(len(out.strides)), key=out.strides.__getitem__, reverse=True)

    def index(place: int) -> list[int]:
        found = [0] * len(order)
        for axis in order:
            found[axis], place = divmod(place, out.strides[axis])
        return found

    start = index(reader.offset)
    low, high, strides = start[:], start[:], []
    for stride, length in zip(reader.strides, shape):
        moves = [b - a for a, b in zip(start, index(reader.offset + stride))] if length > 1 else []
        for axis, move in enumerate(moves):
            (high if move > 0 else low)[axis] += move * (length - 1)
        strides.append(sum(map(int.__mul__, moves, source.strides)))
    if min(low) < 0 or any(map(int.__ge__, high, copy.shape)):
        return None
    offset = source.offset + sum(map(int.__mul__, start, source.strides))
    return Ref(source.buffer, offset, tuple(strides))


class _Simplifier:
    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps: list[Step] = []
        self._writes_left = collections.Counter([r.buffer for step in steps for r in writes(step)])
        self._uniform: dict[Buffer, Ref] = {}
        self._unfilled: set[Buffer] = set()
        self._constants: dict[Buffer, Buffer] = {}
        # A step, and how many writes to its result and its operands were to come after it.
        self._copies: dict[Buffer, tuple[Op, int]] = {}
        self._computed: dict[object, tuple[Ref, int]] = {}
        self._called: dict[object, Call] = {}

    def materialize(self, buffer: Buffer) -> None:
        if buffer in self._unfilled:
            self._unfilled.remove(buffer)
            self.steps.append(fill(Ref(buffer, 0, ()), literal_value(self._uniform[buffer])))

    def _read(self, ref: Ref, shape: Shape) -> Ref:
        buffer = ref.buffer
        if buffer in self._uniform:
            value = self._uniform[buffer]
            return Ref(value.buffer, value.offset, (0,) * len(shape))
        if ref.at is not None:
            ref = self._indexed(ref, shape)
        if buffer in self._copies:
            copy, left = self._copies[buffer]
            if self._writes_left[copy.ins[0].buffer] == left:
                return composed(ref, shape, copy) or ref
        return Ref(self._constants[buffer], *ref[1:]) if buffer in self._constants else ref

    def _indexed(self, ref: Ref, shape: Shape) -> Ref:
        index = self._read(ref.at, shape)  # type: ignore[arg-type]
        if is_literal(index):
            return Ref(ref.buffer, ref.offset + ref.scale * int(literal_value(index)), ref.strides)
        return Ref(ref.buffer, ref.offset, ref.strides, index, ref.scale)

    def call(self, call: Call) -> None:
        ins, left = [View(self._read(*view), view.shape) for view in call.ins], self._writes_left
        key = None
        if isinstance(call.callee, Foreign):
            key = call.callee, *ins, *[left[view.ref.buffer] for view in ins]
        if key in self._called:
            for earlier, own in zip(self._called[key].outs, call.outs):
                assert earlier and own
                self.op(copying(earlier, own))
            return
        left.subtract([ref.buffer for ref in writes(call)])
        self.steps.append(call := call._replace(ins=ins))
        if key and not any(left[ref.buffer] for ref in writes(call)):
            self._called[key] = call
            if all(view.ref.buffer.data is not None for view in ins):
                self._work_out(call)

    def op(self, op: Op) -> None:
        fn, shape, out, fold, buffer = op.fn, op.shape, op.out, op.fold, op.out.buffer
        if fn is SCAN:
            self.materialize(buffer)
            self._uniform.pop(buffer, None)
            self._copies.pop(buffer, None)
        ins = [self._read(ref, shape) for ref in op.ins]
        for i, ref in enumerate(ins):  # no iteration may come to read what another writes
            if ref.buffer is buffer and (ref != out or not is_injective(out, shape)):
                ins[i] = op.ins[i]
        self._writes_left[buffer] -= 1
        is_constant = True
        for ref in ins:
            if ref.buffer.data is None or ref.at is not None:
                is_constant = False
            elif fn is SCALE or fn is SCALE_WITH_CARE or fn is WHERE:
                if (same := _shortcut(fn, ins)) is not None:
                    fn, ins = COPY, [same]
                    is_constant = same.buffer.data is not None and same.at is None
                    break
        if is_constant and fn is not COPY and not any(any(ref.strides) for ref in ins):
            value = fn.evaluate(*[ref.buffer.data[ref.offset] for ref in ins])  # type: ignore[index]
            fn, ins = COPY, [literal(value, buffer.dtype, len(shape))]
        is_number = is_constant and fn is COPY and not any(ins[0].strides)
        if is_number and fold is ADD and not literal_value(ins[0]):
            return
        if out.at is not None:
            out = self._indexed(out, shape)
        is_whole = covers(out, shape) if shape else buffer.size == 1 and out.at is None
        self._copies.pop(buffer, None)
        if (before := self._uniform.get(buffer)) is not None:
            if (
                is_number
                and not fold
                and repr(literal_value(before)) == repr(literal_value(ins[0]))
            ):
                return
            if is_whole and fold is ADD and not literal_value(before):
                fold = None
            if fold and is_constant and not (self._writes_left[buffer] or out.at):
                self._work_out(fill(out, literal_value(before)), Op(fn, shape, out, ins, fold))
            if fold or not is_whole:
                self.materialize(buffer)
            self._unfilled.discard(buffer)
            del self._uniform[buffer]
        made = Op(fn, shape, out, ins, fold)
        if is_whole and not fold:
            self._whole(made, is_constant, is_number)
        else:
            self.steps.append(made)

    def _whole(self, op: Op, is_constant: bool, is_number: bool) -> None:
        """For a step that gives every entry of a buffer a new value."""
        buffer, left = op.out.buffer, self._writes_left
        if is_number:
            (value,) = op.ins
            if value.buffer.dtype != buffer.dtype:
                number = np.array(literal_value(value), value.buffer.dtype).astype(buffer.dtype)
                value = literal(number, buffer.dtype, 0)
            self._uniform[buffer] = Ref(value.buffer, value.offset, ())
            self._unfilled.add(buffer)
            return
        if op.fn.name not in CHEAP and not is_constant:
            key = op.fn, op.shape, buffer.dtype, *[(ref, left[ref.buffer]) for ref in op.ins]
            result, then = self._computed.get(key, (None, 0))
            if result is not None and left[result.buffer] == then:
                op = Op(COPY, op.shape, op.out, (result,))
            else:
                self._computed[key] = op.out, left[buffer]
        self.steps.append(op)
        if op.fn is COPY and op.ins[0].buffer.dtype == buffer.dtype:
            self._copies[buffer] = op, left[op.ins[0].buffer]
        elif is_constant and not left[buffer]:
            # To store a cheap function of broadcast constants would cost more than to compute it.
            if op.fn.name not in CHEAP or any(is_injective(ref, op.shape) for ref in op.ins):
                self._work_out(op)

    def _work_out(self, *steps: Step) -> None:
        """For the last steps that write to some buffers, from constants alone."""
        buffers = [ref.buffer for ref in writes(steps[0])]
        most = max(_LARGEST_CONSTANT, *[ref.buffer.size for ref in operands(steps[-1])])
        if all(buffer.size <= most for buffer in buffers):
            memory = Memory()
            memory.run(steps)
            self._constants |= {b: Buffer(b.size, b.dtype, memory[b]) for b in buffers}


def _shortcut(fn: object, ins: list[Ref]) -> Ref | None:
    """The operand that is the result, given the numbers among them."""
    if fn is WHERE:
        if is_literal(ins[0]):
            return ins[1] if literal_value(ins[0]) else ins[2]
        both = is_literal(ins[1]) and is_literal(ins[2])
        return (
            ins[1] if both and repr(literal_value(ins[1])) == repr(literal_value(ins[2])) else None
        )
    for own, other in (ins, ins[::-1]):
        if is_literal(own) and (value := literal_value(own)) in (0, 1):
            return other if value else own
    return None


def simplified(steps: Sequence[Step], kept: Iterable[Buffer]) -> list[Step]:
    simplifier = _Simplifier(steps)
    for step in steps:
        simplifier.call(step) if isinstance(step, Call) else simplifier.op(step)
    for buffer in kept:
        simplifier.materialize(buffer)
    return simplifier.steps
