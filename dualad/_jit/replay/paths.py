"""One path through a function: its capture from arguments, and its program as a Python call."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dualad._dual.context import state
from dualad._jit.capture.array import Captured, copied, empty, joined, require_native
from dualad._jit.capture.calls import is_captured
from dualad._jit.capture.recorder import Recorder, recording
from dualad._jit.native.executable import Executable, Workspace
from dualad._jit.program import Buffer, Check, Kind, Program, Ref, extent, writes
from dualad._jit.reference import strided
from dualad._jit.trees import Builder, taken_apart

Leaves = Sequence[Any]


class Declined(Exception):
    """The program does not apply to these arguments, on account of this check if it is known."""


class Unsure(Exception):
    """The program has met ties in a way that is new. Its arguments are the counts and its result."""


class Capture(NamedTuple):
    program: Program
    inputs: list[Captured]
    outputs: list[Captured]
    build: Builder  # of the result, from the outputs
    recorder: Recorder

    def written(self) -> list[int]:
        """The numbers of the inputs that the function writes to."""
        buffers = {ref.buffer for step in self.program.steps for ref in writes(step)}
        return [i for i, x in enumerate(self.inputs) if buffers & {x.buffer, x.imaginary}]


def is_plain(array: np.ndarray) -> bool:
    """Whether native code can read an array where it lies."""
    fits = not any(stride % array.itemsize for stride in array.strides)
    return fits and array.dtype.isnative and array.dtype.kind != "c"


def input_for(leaf: Any, current: Recorder) -> Captured:
    """A captured array that lies in its buffer as the leaf does in memory."""
    array = np.asarray(leaf)
    dtype = array.dtype.newbyteorder("=")
    require_native(dtype := np.dtype(dtype.name))
    made = empty(array.shape, dtype)
    if array.size and not any(stride % array.itemsize for stride in array.strides):
        steps = tuple([stride // array.itemsize for stride in array.strides])
        low, high = extent(Ref(made.buffer, 0, steps), array.shape)
        made = empty((high - low + 1,), dtype).viewed(-low, array.shape, steps)
    for part, values in zip(made.parts(), (array.real, array.imag) if made.imaginary else [array]):
        memory = current.given[part.buffer] = np.zeros(part.buffer.size, part.dtype)
        strided(memory, *part.as_view())[...] = values
    return made.standing_for(type(leaf))


def _constant(x: object) -> Builder | None:
    return (lambda given, kept=x.copy("K"): kept.copy("K")) if type(x) is np.ndarray else None  # type: ignore[misc]


def captured(
    call: Callable[[list[Captured]], object], leaves: Leaves, current: Recorder
) -> Capture:
    """Record what `call` does to arrays like the leaves."""
    try:
        with recording(current, state.active):
            inputs = [input_for(leaf, current) for leaf in leaves]
            found, build = taken_apart(call(inputs), is_captured, other=_constant)
            outputs = [*map(copied, found)]
    except Exception as error:
        raise current.refusal or current.refuse_for(error) from None
    if current.refusal:
        raise current.refusal
    ports = ([part.buffer for x in side for part in x.parts()] for side in (inputs, outputs))
    return Capture(Program(current.steps, *ports, current.checks), inputs, outputs, build, current)


class _Frame:
    """A workspace with what carries the arguments in and the results out."""

    def __init__(
        self, executable: Executable, inputs: list[Captured], outputs: list[Captured]
    ) -> None:
        self.space, self._direct = Workspace(executable), executable.direct
        self.feeds = [*map(self._feed, inputs)]
        self.fresh: list[tuple[int, Captured, Callable[[np.ndarray], None]]] = []
        self.takes = [self.take(x, i) for i, x in enumerate(outputs)]

    def _feed(self, x: Captured) -> Callable[[Any], None]:
        if x.buffer in self._direct:
            return self.space.binder(x.as_view())
        real, *imag = [self.space.array(part.as_view()) for part in x.parts()]
        if not imag:
            return functools.partial(real.__setitem__, ...)

        def feed(z: Any) -> None:
            real[...], imag[0][...] = z.real, z.imag

        return feed

    def take(self, x: Captured, place: int = 0) -> Callable[[], Any]:
        if x.buffer in self._direct:
            self.fresh.append((place, x, self.space.binder(x.as_view())))
            return tuple
        real, *imag = [self.space.array(part.as_view()) for part in x.parts()]
        if x.kind is np.ndarray:
            return (
                functools.partial(joined, real, *imag)
                if imag
                else functools.partial(real.copy, "K")
            )
        if imag:
            return lambda: x.kind(joined(real, *imag)[()])
        return (
            functools.partial(real.__getitem__, ()) if issubclass(x.kind, np.generic) else real.item
        )


class Path:
    """`accepted` has the counts of ties at which the interpreter has agreed with the program."""

    def __init__(self, capture: Capture, leaves: Leaves) -> None:
        program, self._inputs, self._outputs, self._build, current = capture
        self.written, self.size = capture.written(), len(program.steps)
        self.minds_sharing = current.minds_sharing or bool(self.written)
        pairs = zip(self._inputs, map(np.asarray, leaves))
        awkward = [
            x for i, (x, array) in enumerate(pairs) if i in self.written or not is_plain(array)
        ]
        awkward += [y for y in self._outputs if y.imaginary]
        buffers: set[Buffer] = {part.buffer for x in awkward for part in x.parts()}
        self._executable = Executable(program, current.most_bytes, buffers)
        self.checks = self._executable.checks
        self.has_calls = bool(self._executable.calls)
        self.accepted = {bytes(8 * len(self.checks))}
        self._frames: list[_Frame] = []

    def __call__(self, leaves: Leaves) -> object:
        try:
            frame = self._frames.pop()
        except IndexError:
            frame = _Frame(self._executable, self._inputs, self._outputs)
        try:
            return self._run(frame, leaves)
        finally:
            self._frames.append(frame)

    def _run(self, frame: _Frame, leaves: Leaves) -> object:
        space, fresh = frame.space, []
        for feed, leaf in zip(frame.feeds, leaves):
            feed(leaf)
        for _, x, bind in frame.fresh:
            fresh.append(strided(np.empty(math.prod(x.shape), x.dtype), *x.as_view()))
            bind(fresh[-1])
        space.clear()
        doubts = self.has_calls and state.doubted
        try:
            space.run()
        except Exception:  # the function itself will raise it, if it should be raised
            raise Declined(self._first_check(space.counts.tobytes())) from None
        counts = space.counts.tobytes()
        is_known = counts in self.accepted or self._is_conventional(counts)
        if not is_known and (check := self._first_check(counts)).kind is Kind.GUARD:  # type: ignore[union-attr]
            raise Declined(check)
        outputs = [take() for take in frame.takes]
        for (place, _, _), array in zip(frame.fresh, fresh):
            outputs[place] = array
        result = self._build(iter(outputs))
        if not is_known or (self.has_calls and doubts != state.doubted):
            raise Unsure(None if is_known else counts, result, self._first_check(counts))
        for i in self.written:
            leaves[i][...] = frame.take(self._inputs[i])()
        return result

    def _first_check(self, counts: bytes) -> Check | None:
        place = (len(counts) - len(counts.lstrip(b"\0"))) // 8
        return self.checks[place] if place < len(self.checks) else None

    def _is_conventional(self, counts: bytes) -> bool:
        """Whether the only thing amiss is one step on its kink, as at the bound of an optimizer."""
        (met,) = np.frombuffer(counts, np.int64).nonzero()
        return len(met) == 1 and self.checks[met[0]].kind is Kind.KINK and not self.has_calls
