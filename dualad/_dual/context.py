"""Whether this thread is inside a transform. `dualad.numpy` is plain NumPy unless it is."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any


class _State(threading.local):
    active = False
    watchers: tuple[list[Any], ...] = ()  # see decisions.py
    doubts: Any = None  # of the outermost transform; see doubts.py
    doubted = 0  # how many runs of a transform have ended with a doubt about their smoothness
    inspector: Any = None  # makes each call while a pattern is sought; see patterns/calls.py
    recorded = False  # whether a run is under way that a later window must repeat step by step
    outside = True  # of every transform, and of the work on plain data that one may do


state = _State()


@contextlib.contextmanager
def activity(active: bool) -> Iterator[None]:
    """True around a function that is differentiated, False around work on plain data."""
    before = state.active, state.outside
    state.active, state.outside = active, False
    try:
        yield
    finally:
        state.active, state.outside = before
