"""Telling a shortcut below a small threshold from a value that is simply small.

A far tail, or the residual of a loop that has converged, stays below its bound when the inputs
move. The operand of a shortcut does not. The interpreter tells them apart by a tangent along one
direction, and so does a program that has met such a value. Others check that they meet none.
"""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterator, Sequence

import numpy as np

from dualad._dual.decisions import TINY
from dualad._jit.capture.array import BRANCH, Captured, empty, lifted
from dualad._jit.capture.recorder import recorder
from dualad._jit.capture.ties import ON_A_TIE
from dualad._jit.derive.forward import push
from dualad._jit.derive.slopes import on
from dualad._jit.functions import ADD, IS_DEEP, IS_INSIDE, IS_INSIDE_OR_ZERO, IS_SHORTCUT
from dualad._jit.program import FLOAT, Buffer, Kind, Op, Step, View, literal
from dualad._tangents.numeric import generic

_GUARDS = IS_INSIDE, IS_INSIDE_OR_ZERO, IS_SHORTCUT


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
    steps: Sequence[Step], due: Container[Step], inputs: Sequence[Captured]
) -> tuple[Iterator[Step], dict[Buffer, Buffer]]:
    """The steps for `push`, with new guards for those that are `due`, and its tangents.

    A tiny input has no reach to show a shortcut by, so beside one the interpreter judges how many
    values are far below their bounds.
    """
    tangents, deep = _direction(inputs), recorder().counter(Kind.TIE, ON_A_TIE)
    sizes = np.concatenate([abs(x._value).ravel() for x in inputs])
    has_tiny = lifted(1.0 * np.any((sizes > 0) & (sizes < TINY)))

    def guards(op: Op) -> Iterator[Op]:
        (value, bound, *_), shape = op.ins, op.shape
        own = tangents.get(value.buffer)  # `push` has got this far
        reach = on(own, value) if own else literal(0, FLOAT, len(shape))
        if op.fn is IS_SHORTCUT:  # for the inputs of an inner transform
            yield op
        yield Op(IS_SHORTCUT, shape, op.out, (value, bound, reach), ADD)
        yield Op(IS_DEEP, shape, on(deep, op.out), (value, bound, has_tiny.ref(shape)), ADD)

    found = (guards(s) if isinstance(s, Op) and s in due else [s] for s in steps)
    return itertools.chain.from_iterable(found), tangents


def _is_met(guard: Op) -> bool:
    current = recorder()
    if guard.fn is IS_SHORTCUT or current.careful:
        return True
    return bool(guard.fn.evaluate(*[current.value(View(r, guard.shape)) for r in guard.ins]).any())


def weigh_small_values(inputs: Sequence[Captured], start: int) -> None:
    """For the steps from number `start` on, which are a function of these varying inputs."""
    current = recorder()
    guards = [s for s in current.steps[start:] if isinstance(s, Op) and s.fn in _GUARDS]
    if not (inputs and (due := set(filter(_is_met, guards)))):
        return
    # The others may be met at the next call, unless a branch keeps them as they are on this path.
    checks = current.checks
    branches = {check.line for check in checks.values() if check.reason is BRANCH}
    due.update(op for op in guards if op.shape or checks[op.out.buffer].line not in branches)
    steps, current.needs_twins = current.take(start), True
    end = 1 + max(i for i, step in enumerate(steps) if isinstance(step, Op) and step in due)
    push(current, *_weighed(steps[:end], due, inputs))
    current.steps += steps[end:]
