"""Discrete results of varying values: comparisons, signs and roundings."""

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

from dualad._dual import fragility
from dualad._dual.context import state
from dualad._dual.operands import varies


class Decision(NamedTuple):
    function: Callable[..., object]  # a ufunc, such as np.less or np.floor
    operands: tuple[object, ...]  # as they were given, at least one of them varying
    outcome: object


@contextlib.contextmanager
def watching() -> Iterator[list[Decision]]:
    """Yields a list that gathers the decisions which this thread takes."""
    seen: list[Decision] = []
    before, state.watchers = state.watchers, (*state.watchers, seen)
    try:
        yield seen
    finally:
        state.watchers = before


def decided(function: Callable[..., object], operands: tuple[object, ...], outcome: object) -> None:
    fragility.check(function, operands, outcome)
    if state.watchers and any(map(varies, operands)):
        for seen in state.watchers:
            seen.append(Decision(function, operands, outcome))
