"""Telling the ties that move with the differentiated inputs from those that stay.

`k * t == 0` is harmless for a gradient in k where t is 0, and needs the interpreter where k is. One
count of ties fits both. So the steps that lead to ties get *twins*, which start from nudged
inputs, and a second counter has the ties that the twins do not share.
"""

from __future__ import annotations

from collections.abc import Container, Sequence

import numpy as np

from dualad._dual.decisions import AT_ZERO
from dualad._jit.capture.array import Captured, lifted, viewing
from dualad._jit.capture.recorder import recorder
from dualad._jit.capture.ties import ON_A_TIE
from dualad._jit.derive.batching import Batch
from dualad._jit.functions import COPY, IS_DEEP, IS_EXTREME, SMALL_VALUE, VARIED, copying
from dualad._jit.program import (
    INDEX,
    Buffer,
    Kind,
    Op,
    Step,
    View,
    reads,
    renamed,
    whole,
    writes,
)
from dualad._tangents.numeric import Array, generic

_NUDGE = 0.4  # as a power of the precision: its square still shows, as at the top of a cosine


def _is_test(step: Step) -> bool:
    if not isinstance(step, Op) or step.fn in (IS_EXTREME, IS_DEEP):  # which count no ties
        return False
    check = recorder().checks.get(step.out.buffer)
    return check is not None and check.kind is not Kind.GUARD


def _on_the_way(steps: Sequence[Step], moving: Container[Buffer]) -> set[int]:
    """The places of the tests of moving buffers, and of the steps that those need."""
    found, live = set(), set[Buffer]()
    for i, step in reversed([*enumerate(steps)]):
        operands = [ref.buffer for ref in reads(step) if ref.buffer in moving]
        if (operands and _is_test(step)) or any(ref.buffer in live for ref in writes(step)):
            found.add(i)
            live.update(operands)
    return found


def _nudge(twin: Op, seed: int) -> None:
    x = viewing(View(twin.ins[0], twin.shape))
    waves = generic(x.shape, seed) * np.finfo(x.dtype).eps ** _NUDGE
    moved = x + (x + (x == 0)) * lifted(waves.astype(x.dtype))
    recorder().emit(COPY, twin.shape, twin.out, [moved.ref(twin.shape)])


def _grade(moved: Captured, bound: Captured) -> Array:
    """Whether a zero has moved enough for a shortcut: if it is a square, and if it is not."""
    least = np.finfo(moved.dtype).eps ** _NUDGE / AT_ZERO * abs(bound)
    return (abs(moved) > least * least) + 16 * (abs(moved) > least)


def _count_those_that_end(test: Op, twin: Op, counters: dict[Buffer, Buffer]) -> None:
    current, shape = recorder(), test.shape
    check = current.checks[test.out.buffer]
    here, there = (
        viewing(View(current.mapped(op.fn, shape, INDEX, *op.ins), shape)) for op in (test, twin)
    )
    ends = here != there
    if check.kind is Kind.NEAR:
        ends &= (here != 1) & (here != SMALL_VALUE)  # to be near a bound, or below it, is no tie
        here = here + _grade(*[viewing(View(ref, shape)) for ref in twin.ins])
    if test.out.buffer not in counters:
        kind = Kind.UNCLEAR if check.kind is Kind.TIE and check.reason is ON_A_TIE else Kind.TIE
        counters[test.out.buffer] = counter = Buffer(1, INDEX)
        current.checks[counter] = check._replace(kind=kind)
    ended = lifted(np.where(ends, here, 0))
    current.count(counters[test.out.buffer], COPY, shape, ended.ref(shape))


def add_twins(start: int, inputs: Sequence[Buffer]) -> None:
    """To the steps from number `start` on. Those may write to their `inputs`."""
    current, counters = recorder(), dict[Buffer, Buffer]()
    steps = current.take(start)
    varied = [step.out.buffer for step in steps if isinstance(step, Op) and step.fn is VARIED]
    names = Batch(steps, varied, 1, current.checks).copies
    for buffer in names.values():
        buffer.levels = 0
    current.steps += [copying(whole(x), whole(names[x])) for x in inputs if x in names]
    needed = _on_the_way(steps, names)
    for i, step in enumerate(steps):
        if i in needed:
            twin = renamed(step, names)
            if isinstance(step, Op) and isinstance(twin, Op) and _is_test(step):
                _count_those_that_end(step, twin, counters)
            elif isinstance(twin, Op) and twin.fn is VARIED:
                _nudge(twin, i)
            else:
                current.steps.append(twin)
        current.steps.append(step)
