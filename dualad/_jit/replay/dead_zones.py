"""Finding the checks whose ties may hold in one region and not in another.

Up to its first switch a program is analytic, so a tie there that survives a nudge holds at every
point, and any further tie raises the count. After a switch, such as `where(x > 0, x - 2, 0)`, one
tie can end while another begins, and the count does not show it. So it is after a function that
levels off, since in floats the tail of `exp` or `tanh` is constant.
"""

from __future__ import annotations

import numpy as np

from dualad._dual.decisions import NEAR
from dualad._jit.functions import ADD, COPY, DIVIDE, MAXIMUM, function_of
from dualad._jit.passes.pruning import pruned
from dualad._jit.program import (
    BOOL,
    Buffer,
    Kind,
    Op,
    Program,
    Step,
    is_literal,
    literal_value,
    reads,
    writes,
)
from dualad._jit.routines import Linear

_ABSOLUTE = function_of(np.absolute), function_of(np.fabs)


def _switches(step: Step, moving: set[Buffer]) -> bool:
    """Whether the step may change its formula with these operands. A truth is not yet a switch."""
    if not isinstance(step, Op):
        return not isinstance(step.callee, Linear)
    if step.out.buffer.dtype == BOOL:
        return False
    is_discrete = any(buffer.dtype.kind != "f" for buffer in (step.out.buffer, *moving))
    return is_discrete or step.fn.has_pieces or bool(step.fold and step.fold.has_pieces)


def _gives_sizes(
    step: Step, moving: set[Buffer], switched: set[Buffer], sizes: set[Buffer]
) -> bool:
    """Sizes, as `max(abs(r))`, vanish only where analytic values do."""
    if not isinstance(step, Op) or step.fold not in (None, ADD, MAXIMUM):
        return False
    if step.fn in _ABSOLUTE:
        return moving & switched <= sizes
    return step.fn in (COPY, DIVIDE) and moving <= sizes


def _asks_if_small(check: Op, sizes: set[Buffer], switched: set[Buffer]) -> bool:
    """As an iteration does to learn whether it has converged."""
    value, bound = check.ins[0], check.ins[-1]
    is_plain = value.buffer in sizes or value.buffer not in switched
    return is_plain and is_literal(bound) and abs(literal_value(bound)) <= NEAR


def in_dead_zones(program: Program) -> set[Buffer]:
    """The counters of ties that look at what a switch or a tail has made of the inputs."""
    moving = set(program.inputs)
    switched, levelled, sizes, found = set[Buffer](), set[Buffer](), set[Buffer](), set[Buffer]()
    ties = [counter for counter, check in program.checks.items() if check.kind is not Kind.GUARD]
    for step in pruned(program.steps, ties):
        if not (operands := {ref.buffer for ref in reads(step)} & moving):
            continue
        results = {ref.buffer for ref in writes(step)}
        if isinstance(step, Op) and step.out.buffer in program.checks:
            is_past_switch = operands & switched and not _asks_if_small(step, sizes, switched)
            if is_past_switch or operands & levelled:
                found |= results
            continue
        if _gives_sizes(step, operands, switched, sizes):
            sizes |= results - moving
        else:
            sizes -= results
        if operands & switched or _switches(step, operands):
            switched |= results
        if operands & levelled or (isinstance(step, Op) and step.fn.levels_off):
            levelled |= results
        moving |= results
    return found
