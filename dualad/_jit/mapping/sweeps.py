"""One path over many samples, a chunk at a time. It tells which of them took that path."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dualad._dual import plain
from dualad._jit.capture.array import Captured, lifted
from dualad._jit.derive.subprograms import ArrayFunction, over_rows
from dualad._jit.mapping.samples import Results
from dualad._jit.native.threads import ask_for_help
from dualad._jit.program import Buffer, Call
from dualad._jit.replay.capturing import Piece
from dualad._jit.replay.paths import Path
from dualad._jit.replay.runners import Runner, runner_for
from dualad._jit.replay.steps import Step
from dualad._jit.routines import Linear
from dualad._tangents.numeric import Array

_CHUNKS = 64, 512, 4096  # samples at a time, of which each has a program
_CHUNK_BYTES = 2**21  # of memory for a chunk, so that it stays in the cache
_MOST_ACCEPTED = 8  # counts that a sweep compares with


def can_sweep(path: Path) -> bool:
    """A call of Python must not see a sample that has left the path."""
    steps = path.piece.checked.steps if path.piece else ()
    return not path.written and not any(
        isinstance(step, Call) and not isinstance(step.callee, Linear) for step in steps
    )


def _for_rows(function: ArrayFunction, mapped: Sequence[int], *arrays: Captured) -> list[Captured]:
    stacks = over_rows(function, arrays, mapped, len(arrays[mapped[0]]))
    return [np.copy(stack, "C") for stack, _ in stacks]  # type: ignore[misc]


def _judged(
    piece: Piece, counters: list[Buffer], accepted: list[bytes], *xs: Captured
) -> list[Captured]:
    """The outputs of one sample, and whether its counts are among those accepted."""
    found = piece.checked(*xs, counted=counters)
    outputs, counts = found[: len(piece.checked.outputs)], found[len(piece.checked.outputs) :]
    holds: Any = False
    for expected in accepted:
        gaps = [count ^ n for count, n in zip(counts, np.frombuffer(expected, np.int64).tolist())]
        holds = holds | (functools.reduce(np.bitwise_or, gaps, 0) == 0)
    return [*outputs, lifted(holds)]


class Sweep:
    """`arrays` are the leaves of a sample's arguments, with whole stacks at the `mapped` places."""

    def __init__(
        self, path: Path, arrays: list[Array], mapped: tuple[int, ...], results: Results
    ) -> None:
        assert path.piece is not None
        self._path, self._piece, self._results = path, path.piece, results
        self._arrays, self._mapped = arrays, mapped
        self._values = [plain(x) for x in arrays]
        self._has_duals = any(x is not value for x, value in zip(arrays, self._values))
        ports = [*path.piece.plain.inputs[:], *path.piece.plain.outputs]
        each = sum(x.nbytes for i, x in enumerate(ports) if i in mapped or i >= len(arrays))
        self._most = _CHUNK_BYTES // max(each + path.executable.scratch, 1)

    def _length(self, count: int) -> int:
        fitting = [n for n in _CHUNKS if n <= self._most] or [8]
        return next((n for n in fitting if 2 * n >= count), fitting[-1])

    def _chunk(self, arrays: list[Array], rows: np.ndarray, length: int) -> list[Array]:
        """The last row fills up a chunk that is short."""
        first, last = rows[0], rows[-1]
        is_run = len(rows) == length == last - first + 1
        at = rows if len(rows) == length else np.r_[rows, np.full(length - len(rows), last)]
        chunk = list(arrays)
        for i in self._mapped:
            x = arrays[i]
            if type(x) is np.ndarray:
                chunk[i] = np.ascontiguousarray(x[first : last + 1]) if is_run else x.take(at, 0)
            else:
                chunk[i] = x[first : last + 1] if is_run else x[at]
        return chunk

    def _runner(self, chunk: list[Array]) -> Runner:
        path, accepted = self._path, sorted(self._path.accepted)[:_MOST_ACCEPTED]
        key = self._mapped, *[np.shape(chunk[i]) + chunk[i].strides for i in self._mapped]
        if path.sweeps.get(key, (None,))[0] != accepted:
            judged = functools.partial(_judged, self._piece, path.executable.counters, accepted)
            runner = runner_for(
                lambda xs: _for_rows(judged, self._mapped, *xs), chunk, threads=False
            )
            path.sweeps[key] = accepted, runner
        return path.sweeps[key][1]

    def run(self, rows: np.ndarray) -> np.ndarray:
        """Store the results of the rows that take the path, and return the others."""
        length, took = self._length(len(rows)), np.zeros(len(rows), bool)
        runner = self._runner(self._chunk(self._values, rows[:length], length))
        starts = iter(range(0, len(rows), length))

        def work() -> None:
            for start in starts:
                own = rows[start : start + length]
                *outputs, holds = runner(self._chunk(self._values, own, length))[0]
                took[start : start + length] = holds[: len(own)]
                if not self._has_duals:  # a row that has left the path is overwritten later
                    at = slice(own[0], own[-1] + 1) if own[-1] - own[0] < len(own) else own
                    self._results.put(at, [y[: len(own)] for y in outputs])

        helpers = ask_for_help(work, len(rows) // length - 1)
        try:
            work()
        finally:
            [*starts]
            for helper in helpers:
                helper.cancel() or helper.result()
        if self._has_duals:
            for own, outputs in self._on_duals(rows[took]):
                self._results.put(own, outputs)
        return rows[~took]

    def _on_duals(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, list[Array]]]:
        piece, length = self._piece, self._length(len(rows))
        made = Step(functools.partial(_for_rows, piece.plain, self._mapped), piece.varying)
        step = self._path.sweeps.setdefault(self._mapped, made)
        for start in range(0, len(rows), length):
            own = rows[start : start + length]
            yield own, [y[: len(own)] for y in step(self._chunk(self._arrays, own, length))]
