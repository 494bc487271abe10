"""A compiled program as a function from arrays to arrays."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dualad._jit.capture.array import Captured, joined
from dualad._jit.capture.recorder import Recorder
from dualad._jit.native.executable import Executable, Workspace
from dualad._jit.reference import OtherPath, strided
from dualad._jit.replay.capturing import Call, Capture, Leaves, captured, compiling
from dualad._tangents.numeric import Array


def _is_plain(array: np.ndarray) -> bool:
    """Whether native code can read an array where it lies."""
    fits = not any(stride % array.itemsize for stride in array.strides)
    return fits and array.dtype.isnative and array.dtype.kind != "c"


class _Frame:
    """A workspace with what carries the arguments in and the results out."""

    def __init__(
        self, executable: Executable, inputs: list[Captured], outputs: list[Captured]
    ) -> None:
        self.space, self._direct = Workspace(executable), executable.direct
        self.feeds = [*map(self._feed, inputs)]
        self.takes = [*map(self._take, outputs)]
        self.fresh = [
            (i, y, self.space.binder(y.as_view()))
            for i, y in enumerate(outputs)
            if y.buffer in self._direct
        ]

    def _feed(self, x: Captured) -> Callable[[Array], None]:
        if x.buffer in self._direct:
            return self.space.binder(x.as_view())
        real, *imag = [self.space.array(part.as_view()) for part in x.parts()]

        def feed(z: Array) -> None:
            real[...], imag[0][...] = z.real, z.imag

        return feed if imag else functools.partial(real.__setitem__, ...)

    def _take(self, x: Captured) -> Callable[[], Any]:
        if x.buffer in self._direct:
            return tuple
        real, *imag = [self.space.array(part.as_view()) for part in x.parts()]
        if imag:
            return lambda: (
                joined(real, *imag) if x.kind is np.ndarray else x.kind(joined(real, *imag))
            )
        if x.kind is np.ndarray:
            return functools.partial(real.copy, "K")
        return (
            functools.partial(real.__getitem__, ()) if issubclass(x.kind, np.generic) else real.item
        )


class Runner:
    """For arrays that lie in memory as the `leaves` do. Several threads may call it at once."""

    def __init__(
        self, capture: Capture, leaves: Leaves, most_bytes: float, threads: bool = True
    ) -> None:
        self._inputs, self._outputs = capture.inputs, capture.outputs
        awkward = [x for x, leaf in zip(self._inputs, leaves) if not _is_plain(np.asarray(leaf))]
        awkward += [self._inputs[i] for i in capture.written]
        awkward += [y for y in self._outputs if y.imaginary]
        copied = {part.buffer for x in awkward for part in x.parts()}
        self.executable = Executable(capture.program, most_bytes, copied, threads)
        self._frames: list[_Frame] = []

    def __call__(self, leaves: Leaves) -> tuple[list[Array], bytes]:
        """The outputs and the counts. If a call of Python fails, `OtherPath` has the counts."""
        try:
            frame = self._frames.pop()
        except IndexError:
            frame = _Frame(self.executable, self._inputs, self._outputs)
        space, fresh = frame.space, []
        try:
            for feed, leaf in zip(frame.feeds, leaves):
                feed(leaf)
            for _, y, bind in frame.fresh:
                fresh.append(strided(np.empty(math.prod(y.shape), y.dtype), *y.as_view()))
                bind(fresh[-1])
            space.clear()
            try:
                space.run()
            except Exception as error:
                raise OtherPath(space.counts.tobytes()) from error
            outputs = [take() for take in frame.takes]
            for (place, _, _), array in zip(frame.fresh, fresh):
                outputs[place] = array
            return outputs, space.counts.tobytes()
        finally:
            self._frames.append(frame)


def runner_for(call: Call, leaves: Leaves, careful: bool = False, threads: bool = True) -> Runner:
    """For a function that is made of subprograms, and so has no branch and no state."""
    with compiling():
        current = Recorder(careful=careful)
        return Runner(captured(call, leaves, current), leaves, current.most_bytes, threads)
