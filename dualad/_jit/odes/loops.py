"""A program that writes to its own inputs, and is repeated natively until it is done."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from dualad._jit.capture.array import Captured
from dualad._jit.capture.recorder import Recorder
from dualad._jit.native.executable import Executable, Workspace
from dualad._jit.program import Kind
from dualad._jit.reference import OtherPath
from dualad._jit.replay.capturing import captured, compiling

Memory = list[np.ndarray]


class Failure(OtherPath):
    """The interpreter has to solve this one, or to say why it cannot be solved."""


class Loop:
    """`body` takes arrays like these, and returns whether to go on. Its ties do not count."""

    def __init__(self, body: Callable[..., np.ndarray], arrays: Sequence[np.ndarray]) -> None:
        def call(inputs: list[Captured]) -> None:
            inputs[0][...] = body(*inputs[1:])

        with compiling():
            current = Recorder()
            capture = captured(call, [np.zeros((), np.int64), *arrays], current, in_place=True)
            guards = {b: check for b, check in current.checks.items() if check.kind is Kind.GUARD}
            program = capture.program._replace(checks=guards)
            self._executable = Executable(program, current.most_bytes, program.inputs, False)
        self._flag, *self._inputs = capture.inputs
        self._free: list[tuple[Callable[[], None], Memory]] = []

    def _new(self) -> tuple[Callable[[], None], Memory]:
        space = Workspace(self._executable)
        repeat = space.repeater(self._flag.buffer)

        def run() -> None:
            space.clear()
            repeat()
            if space.counts.tobytes().strip(b"\0"):
                raise Failure

        return run, [space.array(x.as_view()) for x in self._inputs]

    @contextlib.contextmanager
    def taken(self) -> Iterator[tuple[Callable[[], None], Memory]]:
        """What runs the loop, and the arrays that it works on, for this thread alone."""
        try:
            own = self._free.pop()
        except IndexError:
            own = self._new()
        try:
            yield own
        finally:
            self._free.append(own)
