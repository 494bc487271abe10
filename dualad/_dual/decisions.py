"""Discrete results of varying values: comparisons, signs and roundings."""

import contextlib
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from dualad._dual.context import state
from dualad._dual.observers import OBSERVERS, tell
from dualad._dual.registry import Rule
from dualad._tangents.carrier import tags_on
from dualad._tangents.numeric import Array

NEAR = 1e-3  # of the values, or of 1: no observer is interested in a comparison with a larger gap
SHORT_OF_ONE = 1e-6  # a bound this close to 1 stands for 1, the flat top of a cosine

# These are shares of a value's reach, which is how far it moves when each input moves by its size.
FRAGILE = 1e-8  # a gap that no one meets by chance
THRESHOLD = 2e-5  # a bound this small stands for zero
AT_ZERO = 5e-4  # and so does this, for a value that is not below it by chance

TINY = 1e-6  # an input below this may be what an optimizer or a difference has left of a zero
DEEP = 10  # such an input is this many times below a threshold that was not made for its units

_SWITCHES: set[object] = set()
COMPARISONS: dict[Callable[[Any, Any], Any], np.ufunc] = {
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
}


class Decision(NamedTuple):
    function: Callable[..., object]  # a ufunc, such as np.less or np.floor
    operands: tuple[object, ...]  # as they were given, at least one of them varying
    outcome: object


def is_inside(value: Array, bound: Array) -> Array:
    """Whether a value is below a small threshold."""
    return (abs(value) < abs(bound)) & (abs(bound) <= NEAR)


def is_deep_inside(value: Array, bound: Array) -> Array:
    """Whether a value is far below a threshold that stands for zero."""
    return (DEEP * abs(value) <= abs(bound)) & (abs(bound) <= THRESHOLD) & (bound != 0)


def is_shortcut(value: Array, bound: Array, reach: Array) -> Array:
    """Whether a value is below a threshold that it would leave after a slight move."""
    # What is nearly zero may be a sum of squares, which has this much more in its curvature.
    is_curved = (value > 0) & ((FRAGILE * reach) ** 2 > 4 * value * abs(bound))
    share = np.where(abs(value) <= FRAGILE * reach, AT_ZERO, THRESHOLD)
    return is_inside(value, bound) & (is_curved | (share * reach >= abs(bound)))


@contextlib.contextmanager
def watching(seen: list[Decision] | None = None) -> Iterator[list[Decision]]:
    """Yields a list, a new one by default, that gathers the decisions which this thread takes.

    An outer watcher sees none of them: a solver inside a callback deals with its own switches.
    """
    seen = [] if seen is None else seen
    before, state.watchers = state.watchers, (seen,)
    try:
        yield seen
    finally:
        state.watchers = before


def reporting(*functions: Callable[..., object]) -> None:
    """Have dispatch tell the watchers of each call of these functions with kinks or jumps."""
    _SWITCHES.update(functions)
    for function in functions:
        OBSERVERS.setdefault(function)


def telling(function: Any, rule: Rule, /, *args: object, **kwargs: object) -> Any:
    """Apply the rule of an observed function, and tell of it as one step."""
    in_step, watchers = state.in_step, state.watchers
    is_watched = watchers and function in _SWITCHES
    state.in_step = True
    if is_watched:
        state.watchers = ()
    try:
        result = rule(*args, **kwargs)
    finally:
        state.in_step = in_step
        if is_watched:
            state.watchers = watchers
    if is_watched:
        show_watchers(function, args, result)
    if not in_step and (observer := OBSERVERS[function]):
        observer(result, *args, **kwargs)
    return result


def decided(function: Callable[..., object], operands: tuple[object, ...], outcome: object) -> None:
    """Tell of a decision that was taken without dispatch, as by an operator."""
    tell(function, outcome, *operands)
    show_watchers(function, operands, outcome)


def show_watchers(
    function: Callable[..., object], operands: tuple[object, ...], outcome: object
) -> None:
    if state.watchers and any(map(tags_on, operands)):
        for seen in state.watchers:
            seen.append(Decision(function, operands, outcome))
