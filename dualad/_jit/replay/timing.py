"""Whether a program is worth keeping, by the clock."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable

from dualad._jit.replay.arguments import Arguments, copies
from dualad._jit.replay.capturing import Leaves
from dualad._jit.replay.effects import unwatched
from dualad._jit.replay.paths import Declined, Path, Unsure
from dualad._jit.replay.state import State

_SLOWER, UNTIMED = 1.05, 5e-3  # the ratio that counts, and the seconds that may be noise
_BRIEF = 5e-4  # seconds by which even the quickest function may be outlasted
_GAIN = 0.85  # the share of the time to which a program that calls Python must bring it
_COLD = 10  # a first call over a later one, at most
_LONG = 1.0  # seconds that are measured well enough at the first try


def _seconds_of(call: Callable[[], object]) -> float:
    start = time.thread_time()
    with contextlib.suppress(Declined, Unsure), unwatched():
        call()
    return time.thread_time() - start


def is_slower(
    path: Path,
    f: Callable[..., object],
    given: Arguments,
    leaves: Leaves,
    now: State,
    seconds: float,
    is_warm: bool = False,
) -> bool:
    """Whether the program, with the check of its state, takes longer than the function.

    The function's first call took so many `seconds`. A program that calls Python may do just the
    same work, so the function is timed again. If that is brief, both must be warm for a verdict.
    """

    def run() -> None:
        args, kwargs = given.with_leaves(copies(leaves))
        f(*args, **kwargs)

    least = 0 if is_warm else UNTIMED
    if path.piece or (path.executable.calls and seconds < least):
        return False
    for _ in range(3 if seconds < _LONG else 1):
        taken = _seconds_of(lambda: (now.change(), path.outputs(leaves)))
        allowed = seconds + min(seconds + _BRIEF, UNTIMED)
        if path.executable.calls:
            if is_warm or (_SLOWER * seconds < _COLD * taken and seconds < _LONG):
                seconds = min(seconds, _seconds_of(run))
            allowed = _GAIN * seconds if seconds >= least else math.inf
        if taken < _SLOWER * allowed:
            return False
    return True
