"""One captured run of a function that is being differentiated, and its derivatives in batches."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from dualad._dual.context import activity
from dualad._jit.capture.array import Captured, copied, lifted, loop_of, viewing
from dualad._jit.capture.recorder import recorder
from dualad._jit.capture.ties import note_tie
from dualad._jit.derive.batching import Batch
from dualad._jit.derive.forward import push
from dualad._jit.derive.reverse import Tape
from dualad._jit.functions import IS_NOT_FINITE, VARIED
from dualad._jit.lowering.elementwise import from_parts, typed
from dualad._jit.program import FLOAT, Buffer, Kind, Step, View, dense, writes
from dualad._structs import flatten
from dualad._transforms.evaluation import Tree

NOT_FINITE = (
    "its derivative keeps meeting values that are not finite, which the interpreter must judge"
)

Stack = Captured  # with a leading axis of directions


def inexact(leaf: object) -> Captured:
    """A leaf as the floats that a transform takes it for."""
    x = lifted(leaf)
    x = x if x.dtype.kind in "fc" else typed(x, FLOAT).standing_for(x.kind)
    return x if x.kind is np.ndarray else x.standing_for(x.dtype.type)


class Run:
    """Calls a function with copies of the leaves, which vary, and takes its steps off the record.

    One of the methods puts them back, together with the steps of a derivative of this `order`.
    """

    def __init__(
        self,
        leaves: Sequence[object],
        call: Callable[[list[Captured]], Tree],
        has_aux: bool = False,
        order: int = 1,
    ) -> None:
        current = self._current = recorder()
        self.aux: Tree = None
        self.inputs, self._order = [copied(inexact(leaf), VARIED) for leaf in leaves], order
        buffers = {part.buffer for x in self.inputs for part in x.parts()}
        levels, start = (1 << order) - 1 << current.depth, len(current.steps)
        for buffer in buffers:
            buffer.levels |= levels
        current.depth += order
        try:
            with activity(True):
                output = call(self.inputs)
                output, self.aux = output if has_aux else (output, None)  # type: ignore[misc]
                self._leaves, self.structure = flatten(output, "output", check=False)
                found = map(lifted, self._leaves)
                self.outputs = [copied(inexact(y) if y.levels else y) for y in found]
                self.structure = flatten(output, "output")[1]
        finally:
            current.depth -= order
        self.steps = current.take(start)
        written = {ref.buffer for step in self.steps for ref in writes(step)}
        current.minds_sharing |= not written.isdisjoint(buffers)
        for buffer in written | buffers:
            buffer.levels &= ~levels

    def value(self) -> Tree:
        pairs = zip(self._leaves, self.outputs)
        return self.structure.build(
            copied(y) if np.ndim(x) or type(x) is Captured else x for x, y in pairs
        )

    def along(self, directions: Sequence[Stack | None], count: int) -> list[list[Stack]]:
        """For each order from the first, the derivatives of each output along the directions."""
        current, steps = self._current, self.steps
        given = [
            (part, source)
            for x, stack in zip(self.inputs, directions)
            for part, source in zip(x.parts(), stack.parts() if stack is not None else ())
        ]
        seeds: list[tuple[Captured, Stack]] = []
        maps = []
        for _ in range(self._order):
            own = [(_placeholder(x, source), source) for x, source in given]
            maps.append({x.buffer: seed.buffer for (x, _), (seed, _) in zip(given, own)})
            start = len(current.steps)
            push(current, steps, maps[-1])
            steps, seeds = current.take(start), seeds + own
        stacked = self._repeated(steps, seeds, count)
        found, buffers = [], {part.buffer: part.buffer for y in self.outputs for part in y.parts()}
        for tangents in maps:
            buffers = {key: tangents[b] for key, b in buffers.items() if b in tangents}
            found.append([stacked(y, buffers) for y in self.outputs])
        return found

    def taped(self, lasting: bool = False) -> Tape:
        inputs = [part.buffer for x in self.inputs for part in x.parts()]
        return Tape(self._current, self.steps, inputs, lasting)

    def against(self, tape: Tape, weights: Sequence[Stack | None], count: int) -> list[Stack]:
        """For each input, the gradients of the weighted sums of the outputs."""
        start, seeds, pairs = len(self._current.steps), [], []
        for y, stack in zip(self.outputs, weights):
            for part, source in zip(y.parts(), stack.parts() if stack is not None else ()):
                seeds.append((seed := _placeholder(part, source), source))
                pairs.append((View(part.ref(y.shape), loop_of(y.shape)), seed.ref(y.shape)))
        cotangents = tape.pull(pairs)
        stacked = self._repeated(self._current.take(start), seeds, count)
        return [stacked(x, cotangents) for x in self.inputs]

    def _repeated(
        self, steps: list[Step], seeds: list[tuple[Captured, Stack]], count: int
    ) -> Callable[[Captured, dict[Buffer, Buffer]], Stack]:
        """Record the steps for each row of the seeds. The result reads a derivative's stack."""
        current = self._current
        batch = (
            Batch(steps, [seed.buffer for seed, _ in seeds], count, current.checks)
            if count > 1
            else None
        )

        def rows(buffer: Buffer, like: Captured) -> Stack:
            x = Captured(buffer, like.offset, like.shape, like.steps, np.ndarray)
            return viewing(batch.view(x.as_view())) if batch else x[None]

        def stacked(like: Captured, buffers: dict[Buffer, Buffer]) -> Stack:
            zero = lifted(np.broadcast_to(0.0, (count, *like.shape)))
            parts = [
                rows(buffers[p.buffer], p) if p.buffer in buffers else zero for p in like.parts()
            ]
            return from_parts(np.dtype(complex), *parts) if parts[1:] else parts[0]

        for seed, source in seeds:
            rows(seed.buffer, seed)[...] = source
        current.steps += batch.steps() if batch else steps
        return stacked


def _placeholder(like: Captured, source: Stack) -> Captured:
    """One direction's seed."""
    buffer = dense((like.buffer.size,), FLOAT).buffer
    buffer.levels = source.levels
    return Captured(buffer, like.offset, like.shape, like.steps, np.ndarray)


def finished(data: Captured, like: Captured) -> Captured:
    """A derivative for the caller, in the floats of `like`. It must be finite."""
    result = np.copy(typed(data, like.dtype if like.dtype.kind in "fc" else data.dtype), "C")
    for part in result.parts():  # type: ignore[attr-defined]
        note_tie(IS_NOT_FINITE, Kind.GUARD, part, reason=NOT_FINITE)
    return result if result.shape else result[()]  # type: ignore[return-value]
