"""Capturing the interpreter's rule for a call that has no lowering.

Most rules are formulas in other functions. Each branch that a rule or its observer takes gets a
guard. One that needs more than that from the values is taken off the record again, and the call is
made from Python as a whole.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

import numpy as np

from dualad._dual.context import state
from dualad._dual.observers import OBSERVERS
from dualad._frames import users_frame
from dualad._jit.capture.array import Captured, NotLowered
from dualad._jit.capture.recorder import Lowering, recorder
from dualad._jit.program import Call, CannotCompile, Step, writes
from dualad._jit.routines import Stacking
from dualad._jit.trees import data_node, taken_apart

_MOST_STEPS = 900  # of an observed rule. A decomposition with more would take seconds to compile.


def _needs_the_interpreter(step: Step) -> bool:
    is_python = isinstance(step, Call) and not isinstance(step.callee, Stacking)
    return is_python and any(ref.buffer.levels for ref in writes(step))


def captured_in(*arguments: object) -> list[Captured]:
    return taken_apart(arguments, lambda x: type(x) is Captured, data_node)[0]


def levels_in(*arguments: object) -> int:
    """A bit for each transform in which one of the arrays varies."""
    return functools.reduce(operator.or_, [x.levels for x in captured_in(*arguments)], 0)


def opened(
    function: object, rule: Lowering, args: Sequence[object], kwargs: dict[str, object]
) -> object:
    current, frame = recorder(), users_frame()
    place = function, frame.f_code, frame.f_lineno
    if current.is_closed or current.conditions is not None or place in current.unopened:
        raise NotLowered
    # A solver's watchers silence an observer, and only they follow a function that has none.
    observer = OBSERVERS.get(function)
    if function in OBSERVERS and (state.watchers or not observer):
        raise NotLowered
    if (turn := (rule, levels_in(args, kwargs))) in current.in_rules:
        raise NotLowered  # it calls itself on its tangents, and would never end
    start = len(current.steps)
    before = current.refusal, current.reads_values, current.remakes
    if not current.in_rules:
        current.rule_branches = 0
    try:
        current.in_rules.append(turn)
        result = rule(*args, **kwargs)
        if observer:
            with np.errstate(all="ignore"):
                observer(result, *args, **kwargs)
        is_clean = before == (current.refusal, current.reads_values, current.remakes)
        is_clean &= not observer or len(current.steps) - start <= _MOST_STEPS
        if is_clean and not any(map(_needs_the_interpreter, current.steps[start:])):
            current.has_opened = True
            return result
    except (Exception, CannotCompile):
        if current.is_full:
            raise
    finally:
        current.in_rules.pop()
    if current.take(start):  # the steps before these may have to be evaluated again
        current.unopened.add(place)
    current.refusal, current.reads_values, current.remakes = before
    raise NotLowered
