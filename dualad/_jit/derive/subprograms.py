"""Steps that serve again and again inside other programs, alone or for each row of some arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dualad._jit.capture.array import Captured, empty, lifted
from dualad._jit.capture.recorder import recorder
from dualad._jit.derive.batching import Batch
from dualad._jit.functions import fill
from dualad._jit.program import Buffer, Call, Check, Ref, Step, View, reads, renamed, writes

ArrayFunction = Callable[..., Sequence[Captured]]


class Subprogram(NamedTuple):
    """A function of captured arrays. Its `checks` may have more than its steps count."""

    steps: Sequence[Step]
    inputs: Sequence[Captured]
    outputs: Sequence[Captured]
    checks: Mapping[Buffer, Check]

    def __call__(self, *arrays: object, counted: Sequence[Buffer] | None = None) -> list[Captured]:
        """With `counted`, those counters are further outputs, and none is a check."""
        current = recorder()
        used = [ref.buffer for step in self.steps for ref in (*reads(step), *writes(step))]
        used += [part.buffer for x in (*self.inputs, *self.outputs) for part in x.parts()]
        names = {b: Buffer(b.size, b.dtype) for b in dict.fromkeys(used) if b.data is None}

        def moved(x: Captured) -> Captured:
            imaginary = x.imaginary and names.get(x.imaginary, x.imaginary)
            return Captured(names.get(x.buffer, x.buffer), x.offset, x.shape, x.steps, x.kind, imaginary)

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
        counts = [viewing(View(Ref(names[b], 0, ()), ())) if b in names else lifted(0) for b in counted or ()]
        return [*map(moved, self.outputs), *counts]


def viewing(view: View, imaginary: View | None = None) -> Captured:
    ref, other = view.ref, imaginary and imaginary.ref.buffer
    return Captured(ref.buffer, ref.offset, view.shape, ref.strides, np.ndarray, other)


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
    seeds += [part.buffer for y in outputs if y.imaginary for part in y.parts() if part.buffer.data is None]
    batch = Batch(steps, seeds, count, current.checks) if count > 1 else None

    def rows(x: Captured) -> Captured:
        return viewing(*[batch.view(part.as_view()) for part in x.parts()]) if batch else x[None]

    for i, stack in stacks.items():
        rows(lifted(given[i]))[...] = stack
    current.steps += batch.steps() if batch else steps
    return [(rows(y), not batch or y.buffer in batch.copies) for y in outputs]
