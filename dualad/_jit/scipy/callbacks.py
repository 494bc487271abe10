"""Solvers that a program calls from Python, with their function compiled if it is not too quick."""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Callable
from typing import Any

from dualad._jit.capture.array import Lowering
from dualad._jit.capture.calls import as_it_is_now, called, is_captured
from dualad._jit.replay.arguments import Arguments
from dualad._jit.replay.compiled import Compiled
from dualad._jit.trees import Builder, taken_apart

_WORTH_COMPILING = 4e-5  # seconds of a plain call, below which the way into a program costs more


def _remade(build: Builder, leaves: list[object], *args: object) -> object:
    return build(iter(leaves))(*args)


class _Callback:
    """The arrays that a function closes over become its first argument, so that they may change."""

    def __init__(self, build: Builder) -> None:
        self._build, self._seconds = build, math.inf
        self._compiled = Compiled(None, functools.partial(_remade, build), {})

    def _timed(self, f: Callable[..., object], *args: object) -> object:
        start, result = time.perf_counter(), f(*args)
        self._seconds = min(self._seconds, time.perf_counter() - start)
        return result

    def around(self, leaves: list[object]) -> Callable[..., object]:
        if self._seconds == math.inf:
            return functools.partial(self._timed, self._build(iter(leaves)))
        if self._seconds < _WORTH_COMPILING:
            return self._build(iter(leaves))
        compiled = self._compiled
        return lambda *args: compiled(Arguments((leaves, *args), {}))


def with_compiled_callback(
    solver: Lowering, f: Callable[..., object], /, *args: object, **kwargs: object
) -> Any:
    leaves, build = taken_apart(f, is_captured, other=as_it_is_now)
    callback = _Callback(build)

    @functools.wraps(solver)
    def run(leaves: list[object], *args: object, **kwargs: object) -> object:
        return solver(callback.around(leaves), *args, **kwargs)

    return called(run, (leaves, *args), kwargs)
