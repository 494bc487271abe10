"""Steps that serve again and again inside other programs, alone or for each row of some arrays."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from dualad._jit.capture.array import Captured, copied, empty, lifted, viewing
from dualad._jit.capture.recorder import recorder
from dualad._jit.derive.batching import Batch
from dualad._jit.functions import fill
from dualad._jit.program import Buffer, Call, Check, Ref, Step, View, reads, renamed, whole, writes
from dualad._tangents.numeric import Array

ArrayFunction = Callable[..., Sequence[Array]]


@dataclasses.dataclass(eq=False)
class Subprogram:
    """A function of captured arrays. Its `checks` may have more than its steps count."""

    steps: Sequence[Step]
    inputs: Sequence[Captured]
    outputs: Sequence[Captured]
    checks: Mapping[Buffer, Check]

    def __call__(self, *arrays: Array) -> list[Captured]:
        return self.counting(None, *arrays)[0]

    def counting(
        self, counted: Sequence[Buffer] | None, *arrays: Array
    ) -> tuple[list[Captured], list[Captured]]:
        """The outputs, and the values of the `counted` counters, which are then no checks."""
        current = recorder()
        used = [ref.buffer for step in self.steps for ref in (*reads(step), *writes(step))]
        used += [part.buffer for x in (*self.inputs, *self.outputs) for part in x.parts()]
        names = {b: Buffer(b.size, b.dtype) for b in dict.fromkeys(used) if b.data is None}

        def moved(x: Captured) -> Captured:
            imaginary = x.imaginary and names.get(x.imaginary, x.imaginary)
            return Captured(
                names.get(x.buffer, x.buffer), x.offset, x.shape, x.steps, x.kind, imaginary
            )

        for counter in [buffer for buffer in names if buffer in self.checks]:
            if counted is None:
                current.checks[names[counter]] = self.checks[counter]
            else:
                current.steps.append(fill(Ref(names[counter], 0, ())))
        for x, array in zip(self.inputs, arrays, strict=True):
            moved(x)[...] = array
        for step in self.steps:
            step = renamed(step, names)
            if isinstance(step, Call):
                current.call(step)
            else:
                current.emit(step.fn, step.shape, step.out, step.ins, step.fold)
        counts = [
            viewing(View(Ref(names[b], 0, ()), ())) if b in names else lifted(0)
            for b in counted or ()
        ]
        return [*map(moved, self.outputs)], counts

    def form(self) -> Hashable:
        """Equal for subprograms that compute the same."""
        names: dict[Buffer, object] = {}

        def named(ref: Ref) -> Hashable:
            buffer = ref.buffer
            name = (len(names), buffer.size, buffer.dtype) if buffer.data is None else buffer
            return (
                names.setdefault(buffer, name),
                ref.offset,
                ref.strides,
                ref.at and named(ref.at),
                ref.scale,
            )

        ports = [(named(x.as_view().ref), x.shape) for x in (*self.inputs, *self.outputs)]
        heads = [
            (s.callee, *(v.shape for v in s.ins))
            if isinstance(s, Call)
            else (s.fn, s.fold, s.shape)
            for s in self.steps
        ]
        return *ports, *heads, *[named(ref) for s in self.steps for ref in (*reads(s), *writes(s))]


def over_rows(
    function: ArrayFunction, arrays: Sequence[object], mapped: Sequence[int], count: int
) -> list[tuple[Captured, bool]]:
    """Its outputs for each row of the `mapped` arrays, and whether they depend on those.

    The function runs once, on the first rows.
    """
    current, given, stacks = recorder(), list(arrays), {i: lifted(arrays[i]) for i in mapped}
    for i, stack in stacks.items():
        row = empty(stack.shape[1:], stack.dtype)
        row[...] = stack[0]
        given[i] = row if row.shape else row.standing_for(row.dtype.type)
    start, born = len(current.steps), Buffer(0, np.dtype(bool)).serial
    outputs = [lifted(y) for y in function(*given)]
    steps = current.take(start)
    for buffer in [ref.buffer for step in steps for ref in writes(step)]:
        if buffer.serial < born and buffer not in current.checks:
            raise current.refuse("a function under vmap writes to its arguments. Write to a copy")
    seeds = [part.buffer for i in mapped for part in lifted(given[i]).parts()]
    seeds += [
        part.buffer
        for y in outputs
        if y.imaginary
        for part in y.parts()
        if part.buffer.data is None
    ]
    batch = Batch(steps, seeds, count, current.checks) if count > 1 else None

    def rows(x: Captured) -> Captured:
        return viewing(*[batch.view(part.as_view()) for part in x.parts()]) if batch else x[None]

    for i, stack in stacks.items():
        rows(lifted(given[i]))[...] = stack
    current.steps += batch.steps() if batch else steps
    return [(rows(y), not batch or y.buffer in batch.copies) for y in outputs]


def separated(
    function: ArrayFunction, arrays: list[Captured]
) -> tuple[Subprogram | None, list[Captured]]:
    """The steps of a function that depend on these arrays, and what else they read, which follows
    those among its inputs. Its other steps stay on the record.

    There is no subprogram if it writes to what it has not made.
    """
    current, born = recorder(), Buffer(0, np.dtype(bool)).serial
    start = len(current.steps)
    outputs = [copied(lifted(y)) for y in function(*arrays)]
    steps = current.take(start)
    last = {ref.buffer: i for i, step in enumerate(steps) for ref in writes(step)}
    if any(buffer.serial < born and buffer not in current.checks for buffer in last):
        return None, []
    own, size = {x.buffer for x in (*arrays, *outputs)}, 0
    while size < (size := len(own)):
        for i, step in enumerate(steps):
            if any(ref.buffer in own for ref in (*reads(step), *writes(step))):
                own.update(ref.buffer for ref in writes(step))
                own.update(ref.buffer for ref in reads(step) if last.get(ref.buffer, 0) > i)
    inner = [step for step in steps if any(ref.buffer in own for ref in writes(step))]
    current.steps += [step for step in steps if not any(ref.buffer in own for ref in writes(step))]
    read = dict.fromkeys(ref.buffer for step in inner for ref in reads(step))
    others = [
        viewing(whole(buffer)) for buffer in read if buffer not in own and buffer.data is None
    ]
    return Subprogram(inner, arrays + others, outputs, current.checks), others
