"""Discrete results of varying values: comparisons, signs and roundings."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from dualad._dual import fragility
from dualad._dual.context import state
from dualad._dual.operands import varies
from dualad._dual.registry import RULES, Rule


class Decision(NamedTuple):
    function: Callable[..., object]  # a ufunc, such as np.less or np.floor
    operands: tuple[object, ...]  # as they were given, at least one of them varying
    outcome: object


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
    """Let the rules of functions with a kink or a jump tell the watchers of each call."""

    def wrap(function: Callable[..., object], rule: Rule) -> Rule:
        def call(*args: object, **kwargs: object) -> object:
            if not state.watchers or not any(map(varies, args)):
                return rule(*args, **kwargs)
            counts = [len(seen) for seen in state.watchers]
            result = rule(*args, **kwargs)
            for seen, count in zip(state.watchers, counts):
                del seen[count:]  # under nesting, the rule has called itself
                seen.append(Decision(function, args, result))
            return result

        return functools.wraps(rule)(call)

    RULES.update({function: wrap(function, RULES[function]) for function in functions})


def decided(function: Callable[..., object], operands: tuple[object, ...], outcome: object) -> None:
    fragility.check(function, operands, outcome)  # type: ignore[arg-type]
    if state.watchers and any(map(varies, operands)):
        for seen in state.watchers:
            seen.append(Decision(function, operands, outcome))
