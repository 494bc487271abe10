"""Whether this thread is inside a transform. `dualad.numpy` is plain NumPy unless it is."""

import functools
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


class _State(threading.local):
    active = False
    watchers: tuple[list[Any], ...] = ()  # see decisions.py
    notes: Any = None  # of the innermost transform; see observers.py
    in_step = False  # whether the rule of an observed function is running
    doubted = 0  # how many runs of a transform have ended with a doubt about their smoothness
    ties = 0  # how many steps have sat on a kink, of which one alone is no cause for doubt
    inspector: Any = None  # makes each call while a pattern is sought; see _sparsity/calls.py
    recorded = False  # whether a run is under way that a later window must repeat step by step
    script: Any = None  # the choices of the outermost job, and how many this run has made
    capture: Any = None  # records the calls in place of making them, while `jit` captures
    outside = True  # of every transform, and of the work on plain data that one may do


state = _State()


class activity:
    """Mark a block as a differentiated function (True), or as work on plain data (False)."""

    __slots__ = ("_active", "_before")

    def __init__(self, active: bool) -> None:
        self._active = active

    def __enter__(self) -> None:
        self._before = state.active, state.outside
        state.active, state.outside = self._active, False

    def __exit__(self, *_: object) -> None:
        state.active, state.outside = self._before


def as_at_first(choice: int) -> int:
    """What the job's first run chose here, for a step that learns but must repeat exactly."""
    if (script := state.script) is None:
        return choice
    choices, place = script
    script[1] += 1
    if place == len(choices):
        choices.append(choice)
    return choices[place]


def capturable(function: Callable[P, R], is_rule: bool = False) -> Callable[P, R]:
    """Let a capture take a call as a whole, since the function looks inside Duals.

    If it `is_rule`, the capture first tries to follow it, as it does the rule of a NumPy function.
    """

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if state.capture:
            return state.capture.dispatch(call, call, args, kwargs, function if is_rule else None)
        return function(*args, **kwargs)

    return call
