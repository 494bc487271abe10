"""One path over many samples, a chunk at a time. It tells which of them took that path."""

from __future__ import annotations

import collections
import functools
from collections.abc import Sequence

import numpy as np

from dualad._dual import plain
from dualad._jit.capture.array import Captured, lifted
from dualad._jit.derive.subprograms import ArrayFunction, over_rows
from dualad._jit.mapping.results import Results, taken_out
from dualad._jit.native.threads import ask_for_help
from dualad._jit.program import Buffer, Call
from dualad._jit.replay.capturing import Piece
from dualad._jit.replay.paths import Path
from dualad._jit.replay.runners import Runner, runner_for
from dualad._jit.replay.steps import Step
from dualad._jit.routines import Linear
from dualad._tangents.numeric import Array

Places = tuple[int, ...]

_CHUNKS = 64, 512, 4096  # samples at a time, of which each has a program
_CHUNK_BYTES = 2**21  # of memory for a chunk, so that it stays in the cache
_MOST_ACCEPTED = 8  # counts that a sweep compares with


def _for_rows(function: ArrayFunction, mapped: Places, *arrays: Captured) -> list[Array]:
    stacks = over_rows(function, arrays, mapped, len(arrays[mapped[0]]))
    return [np.copy(stack, "C") for stack, _ in stacks]


def _judged(
    piece: Piece, counters: list[Buffer], accepted: list[bytes], *xs: Captured
) -> list[Captured]:
    """The outputs of one sample, and whether its counts are among those accepted."""
    outputs, counts = piece.checked.counting(counters, *xs)
    holds = lifted(False)
    for expected in accepted:
        gaps = map(np.bitwise_xor, counts, np.frombuffer(expected, np.int64))
        holds = holds | (functools.reduce(np.bitwise_or, gaps, 0) == 0)
    return [*outputs, holds]


def _chunk(arrays: Sequence[Array], mapped: Places, rows: np.ndarray, length: int) -> list[Array]:
    """The last row fills up a chunk that is short."""
    chunk, first, last = list(arrays), rows[0], rows[-1]
    is_run = len(rows) == length == last - first + 1
    at = rows if len(rows) == length else rows.take(np.arange(length), mode="clip")
    for i in mapped:
        x = arrays[i][first : last + 1] if is_run else arrays[i].take(at, 0)
        chunk[i] = np.ascontiguousarray(x) if type(x) is np.ndarray else x
    return chunk


class Sweep:
    """For leaves like those of the path, but with whole stacks at the `mapped` places.

    `share` is the part of all samples that it last took.
    """

    def __init__(self, path: Path, mapped: Places) -> None:
        assert path.piece is not None
        self._piece = piece = path.piece
        self._mapped, self._accepted, self._counters = (
            mapped,
            path.accepted,
            path.executable.counters,
        )
        self._runners: dict[object, tuple[int, Runner]] = {}
        self._step = Step(functools.partial(_for_rows, piece.plain, mapped), piece.varying)
        ports = [*(piece.plain.inputs[i] for i in mapped), *piece.plain.outputs]
        each = sum(x.nbytes for x in ports) + path.executable.scratch
        self._lengths = [n for n in _CHUNKS if n * each <= _CHUNK_BYTES] or [8]
        self.share = 1.0
        # A call of Python must not see a sample that has left the path.
        calls = [step.callee for step in piece.checked.steps if isinstance(step, Call)]
        self.layout = None
        if not path.written and all(isinstance(callee, Linear) for callee in calls):
            blanks = [np.zeros(y.shape, y.dtype) for y in piece.plain.outputs]
            self.layout = taken_out(path.result(blanks, (), {}))[1]

    def _length(self, count: int) -> int:
        return next((n for n in self._lengths if 2 * n >= count), self._lengths[-1])

    def _runner(self, chunk: list[Array]) -> Runner:
        key = tuple([chunk[i].shape + chunk[i].strides for i in self._mapped])
        count = min(len(self._accepted), _MOST_ACCEPTED)
        if self._runners.get(key, (None,))[0] != count:
            size = 8 * len(self._counters)
            accepted = [counts for counts in [*self._accepted] if len(counts) == size][:count]
            judged = functools.partial(_judged, self._piece, self._counters, accepted)
            made = runner_for(lambda xs: _for_rows(judged, self._mapped, *xs), chunk, threads=False)
            self._runners[key] = count, made
        return self._runners[key][1]

    def __call__(self, arrays: list[Array], rows: np.ndarray, results: Results) -> np.ndarray:
        """Store the results of the rows that take the path, and return the others."""
        values, mapped, length = [*map(plain, arrays)], self._mapped, self._length(len(rows))
        has_duals = any(x is not value for x, value in zip(arrays, values))
        took, starts = np.zeros(len(rows), bool), iter(range(0, len(rows), length))

        def work(limit: int = len(rows)) -> None:
            for _, start in zip(range(limit), starts):
                own = rows[start : start + length]
                chunk = _chunk(values, mapped, own, length)
                *outputs, holds = self._runner(chunk)(chunk)[0]
                took[start : start + length] = holds[: len(own)]
                if not has_duals:  # a row that has left the path is overwritten later
                    results.put(own, [y[: len(own)] for y in outputs])

        work(1)  # which may have to compile
        helpers = ask_for_help(work, len(rows) // length - 2)
        try:
            work()
        finally:
            collections.deque(starts, 0)
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
        if has_duals:
            self._on_duals(arrays, rows[took], results)
        return rows[~took]

    def _on_duals(self, arrays: list[Array], rows: np.ndarray, results: Results) -> None:
        length = self._length(len(rows))
        for start in range(0, len(rows), length):
            own = rows[start : start + length]
            outputs = self._step(_chunk(arrays, self._mapped, own, length))
            results.put(own, [y[: len(own)] for y in outputs])
