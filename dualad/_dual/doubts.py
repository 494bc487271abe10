"""Doubts about the smoothness of a run: noted at the user's line, and warned of at its end."""

from __future__ import annotations

import contextlib
import math
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from dualad._dual.context import state
from dualad._errors import PACKAGE, NonsmoothWarning

LIMIT_ADVICE = (
    "If the function is smooth there, dualad.limit(g) gives the derivative g from points nearby."
)

_DISPATCH = (
    *(PACKAGE + name for name in ("_dual", "_adopt", "numpy")),
    *(f"{PACKAGE}_rules{os.sep}{name}.py" for name in ("arithmetic", "kinds", "kinks")),
    *(f"{PACKAGE}_rules{os.sep}ufuncs{os.sep}{name}.py" for name in ("piecewise", "functions")),
)
_FAINT = 1e-8  # what moves less than this with the inputs may be the rounding error of a residual
_LIBRARIES = "dualad", "numpy", "scipy", "functools", "contextlib"


class Line(NamedTuple):
    file: str
    number: int
    module: str


class Doubt(NamedTuple):
    """It holds always, unless it names what the result must show: a "nan", an "inf" or either."""

    line: Line
    message: str
    only_with: tuple[str, ...] = ()
    only_below: float = math.inf  # a larger result shows that huge terms have not cancelled


def users_line() -> Line:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno, frame.f_globals.get("__name__", ""))


def is_our_own_step(depth: int = 1) -> bool:
    """Whether the NumPy call that is under way was made or is watched by a rule of ours.

    The frames that lie less than `depth` above this one belong to that call.
    """
    frame = sys._getframe(depth)
    while frame.f_back and frame.f_code.co_filename.startswith(_DISPATCH):
        frame = frame.f_back
    return frame.f_code.co_filename.startswith(PACKAGE) or bool(state.watchers)


class Doubts:
    """Those of an outermost transform and all that runs inside it."""

    def __init__(self) -> None:
        self.certain: dict[Line, Doubt] = {}
        self.conditional: dict[Doubt, None] = {}
        self.faint: dict[Line, float] = {}  # the reach of the certain ones that may be withdrawn

    def add(self, doubt: Doubt, reach: float = math.inf) -> None:
        """`reach` is how far the doubted zero moves with the inputs."""
        line = doubt.line
        if doubt.only_with or doubt.only_below < math.inf:
            self.conditional[doubt] = None
        elif line not in self.certain or line in self.faint:
            self.certain[line] = doubt
            if (reach := max(self.faint.pop(line, 0), reach)) < _FAINT:
                self.faint[line] = reach

    def tolerate(self, reach: float) -> None:
        """The function has taken this much for zero, as a loop does that has converged."""
        for line, own in list(self.faint.items()):
            if own < reach and self.faint.pop(line, None):  # type: ignore[arg-type]
                self.certain.pop(line, None)

    def extend(self, doubts: Iterable[Doubt]) -> None:
        for doubt in doubts:
            self.add(doubt)

    def all(self) -> list[Doubt]:
        return [*self.certain.values(), *self.conditional]

    def weigh(self, derivatives: Iterable[np.ndarray]) -> None:
        """Settle the conditional ones by the derivatives of values that are finite."""
        arrays = list(derivatives) if self.conditional else []
        shows = {
            name
            for name, test in (("nan", np.isnan), ("inf", np.isinf))
            if any(test(x).any() for x in arrays)
        }
        largest = max((abs(x).max(initial=0) for x in arrays), default=0)
        for doubt in self.conditional:
            if (
                shows.intersection(doubt.only_with)
                if doubt.only_with
                else largest < doubt.only_below
            ):
                self.add(Doubt(doubt.line, doubt.message))

    def warn(self) -> None:
        for line, doubt in self.certain.items():
            names = vars(sys.modules[line.module]) if line.module in sys.modules else {}
            registry = names.setdefault("__warningregistry__", {})
            message = NonsmoothWarning(f"{doubt.message} {LIMIT_ADVICE}")
            warnings.warn_explicit(message, NonsmoothWarning, *line, registry)


@contextlib.contextmanager
def gathering() -> Iterator[Doubts]:
    """The transforms that start in here leave their doubts with the caller."""
    before, state.doubts = state.doubts, Doubts()
    try:
        yield state.doubts
    finally:
        state.doubts = before


@contextlib.contextmanager
def reporting() -> Iterator[Doubts]:
    """Around a transform. The outermost warns, unless it has raised."""
    if state.doubts is not None:
        yield state.doubts
        state.doubted += bool(state.doubts.certain)
        return
    with gathering() as doubts:
        yield doubts
    state.doubted += bool(doubts.certain)
    doubts.warn()
