"""Capturing the interpreter's rule for a call that has no lowering, if it is plain NumPy.

Most rules are formulas in other functions. One that turns out to look at values or at tangents is
taken off the record again, and the call is made from Python as a whole.
"""

from __future__ import annotations

from collections.abc import Sequence

from dualad._jit.capture.array import NotLowered
from dualad._jit.capture.recorder import Lowering, recorder
from dualad._jit.program import Call, CannotCompile, Step, writes
from dualad._jit.routines import Stacking


def _needs_the_interpreter(step: Step) -> bool:
    is_python = isinstance(step, Call) and not isinstance(step.callee, Stacking)
    return is_python and any(ref.buffer.levels for ref in writes(step))


def opened(rule: Lowering, args: Sequence[object], kwargs: dict[str, object]) -> object:
    current = recorder()
    if current.careful or current.conditions is not None:
        raise NotLowered
    start, was_sealed = len(current.steps), current.is_sealed
    before = current.refusal, current.reads_values, current.remakes
    try:
        current.is_sealed = True
        result = rule(*args, **kwargs)
        is_clean = before == (current.refusal, current.reads_values, current.remakes)
        if is_clean and not any(map(_needs_the_interpreter, current.steps[start:])):
            return result
    except (Exception, CannotCompile):
        if current.is_full:
            raise
    finally:
        current.is_sealed = was_sealed
    current.take(start)
    current.refusal, current.reads_values, current.remakes = before
    raise NotLowered
