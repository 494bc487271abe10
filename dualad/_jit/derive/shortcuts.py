"""Telling a shortcut below a small threshold from a value that is simply small.

A far tail, or the residual of a loop that has converged, stays below its bound when the inputs
move. The operand of a shortcut does not. The interpreter tells them apart by a tangent along one
direction, and so does a program that has met such a value. Others check that they meet none.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from dualad._dual.decisions import TINY
from dualad._jit.capture.array import Captured, empty, lifted
from dualad._jit.capture.recorder import recorder
from dualad._jit.capture.ties import ON_A_TIE
from dualad._jit.derive.forward import push
from dualad._jit.derive.slopes import on
from dualad._jit.functions import ADD, IS_DEEP, IS_INSIDE, IS_INSIDE_OR_ZERO, IS_SHORTCUT
from dualad._jit.program import FLOAT, Buffer, Kind, Op, Step, View, literal
from dualad._tangents.numeric import generic

_UNWEIGHED = IS_INSIDE, IS_INSIDE_OR_ZERO


def _direction(inputs: Sequence[Captured]) -> dict[Buffer, Buffer]:
    """The tangents of the inputs' buffers along the interpreter's `generic_direction`."""
    numbers, tangents = generic((2, sum(x.size for x in inputs))), {}
    for x in inputs:
        size = abs(x._value)
        largest = np.max(size, initial=0)
        size = np.where(size > 0, size, np.where(largest > 0, largest, 1))
        for part, unit in zip(x.parts(), numbers[:, : x.size]):
            tangent = empty(x.shape, FLOAT, x.steps)
            tangent[...] = size * lifted(unit.reshape(x.shape))
            tangents[part.buffer] = tangent.buffer
        numbers = numbers[:, x.size :]
    return tangents


def _weighed(
    steps: Sequence[Step], tangents: dict[Buffer, Buffer], has_tiny: Captured, deep: Buffer
) -> Iterator[Step]:
    """`tangents` has those of all the steps that have been yielded.

    A tiny input has no reach to show a shortcut by, so the interpreter judges the count in `deep`.
    """
    for op in steps:
        if not isinstance(op, Op) or op.fn not in _UNWEIGHED:
            yield op
        if isinstance(op, Op) and op.fn in (*_UNWEIGHED, IS_SHORTCUT):
            (value, bound, *_), shape = op.ins, op.shape
            own = tangents.get(value.buffer)
            reach = on(own, value) if own else literal(0, FLOAT, len(shape))
            yield Op(IS_SHORTCUT, shape, op.out, (value, bound, reach), ADD)
            yield Op(IS_DEEP, shape, on(deep, op.out), (value, bound, has_tiny.ref(shape)), ADD)


def weigh_small_values(inputs: Sequence[Captured], start: int) -> None:
    """For the steps from number `start` on, which are a function of these varying inputs."""
    current = recorder()
    guards = {
        i: op
        for i, op in enumerate(current.steps[start:], 1)
        if isinstance(op, Op) and op.fn in (*_UNWEIGHED, IS_SHORTCUT)
    }
    if not (inputs and guards):
        return
    if (
        current.careful
        or any(op.fn is IS_SHORTCUT for op in guards.values())  # for an inner transform
        or any(current.value(View(op.out, op.shape)).any() for op in guards.values())
    ):
        steps, end = current.take(start), max(guards)
        tangents, deep = _direction(inputs), current.counter(Kind.TIE, ON_A_TIE)
        sizes = np.concatenate([abs(x._value).ravel() for x in inputs])
        has_tiny = lifted(1.0 * np.any((sizes > 0) & (sizes < TINY)))
        push(current, _weighed(steps[:end], tangents, has_tiny, deep), tangents)
        current.steps += steps[end:]
