"""Paths over many samples, a chunk at a time. It tells which of the samples took none of them."""

from __future__ import annotations

import collections
import functools
import math
import operator
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from dualad._dual import plain
from dualad._jit.capture.array import Captured, lifted
from dualad._jit.capture.recorder import recorder
from dualad._jit.derive.callees import Differentiable
from dualad._jit.mapping.results import Layout, Results, taken_out
from dualad._jit.mapping.stacked import StackedStep, for_rows
from dualad._jit.native.threads import in_parts
from dualad._jit.passes.merging import merged
from dualad._jit.program import Buffer, Call
from dualad._jit.reference import OtherPath
from dualad._jit.replay.capturing import Piece
from dualad._jit.replay.paths import Path
from dualad._jit.replay.runners import Runner, runner_for
from dualad._jit.replay.steps import Places
from dualad._jit.routines import Stacking
from dualad._tangents.numeric import Array, Shape

_CHUNKS = 64, 512, 4096  # samples at a time, of which each has a program
_CHUNK_BYTES = 2**21  # of memory for a chunk, so that it stays in the cache
_SAMPLES_PER_STEP = 2  # that go one by one in the time that compiling a sweep takes
_MOST_PROGRAMS = 6  # of a sweep
_MOST_ACCEPTED = 16  # counts that a sweep compares with


class _Way(NamedTuple):
    """What a sweep needs of a path."""

    piece: Piece
    counters: list[Buffer]
    accepted: Collection[bytes]


def _judged(ways: Sequence[_Way], *xs: Captured) -> list[Array]:
    """The outputs of one sample, and whether some path has counts that are accepted for it.

    All paths are computed, and what they have in common is computed once.
    """
    current, chosen = recorder(), list[Array]()
    start = len(current.steps)
    for piece, counters, accepted in ways:
        outputs, counts = piece.checked.counting(counters, *xs)
        fitting = [x for x in [*accepted] if len(x) == 8 * len(counts)][:_MOST_ACCEPTED]
        table, holds = np.array([np.frombuffer(x, np.int64) for x in fitting]), lifted(False)
        order = table.any(0).argsort(kind="stable")  # what is zero in all rows is tested once
        for row in table:
            gaps = [counts[i] ^ row[i] if row[i] else counts[i] for i in order]
            holds = holds | (functools.reduce(operator.or_, gaps, lifted(0)) == 0)
        own: list[Array] = [*outputs, holds]
        chosen = [np.where(holds, *pair) for pair in zip(own, chosen)] or own
    current.steps += merged(current.take(start))
    return chosen


def layout_of(path: Path) -> Layout | None:
    """None if it cannot be swept: the user's code must not see a sample that has left the path."""
    assert path.piece is not None
    calls = [step.callee for step in path.piece.checked.steps if isinstance(step, Call)]
    if path.written or not all(isinstance(callee, Stacking | Differentiable) for callee in calls):
        return None
    blanks = [np.zeros(y.shape, y.dtype) for y in path.piece.plain.outputs]
    return taken_out(path.result(blanks, (), {}))[1]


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
    """For leaves like those of the paths, but with whole stacks at the `mapped` places.

    `share` is the part of all samples that it last took. Only one of a single path takes Duals.
    """

    def __init__(self, paths: Sequence[Path], mapped: Places) -> None:
        self._ways = [_Way(p.piece, p.executable.counters, p.accepted) for p in paths if p.piece]
        self._mapped, piece = mapped, self._ways[0].piece
        self._runners: dict[tuple[Shape, ...], tuple[int, Runner]] = {}
        self._price, self._missed = _SAMPLES_PER_STEP * sum(path.size for path in paths), 0
        self._step = StackedStep(piece.plain, piece.varying, mapped)
        ports = [*(piece.plain.inputs[i] for i in mapped), *piece.plain.outputs]
        each = sum(x.nbytes for x in ports) + max(path.executable.scratch for path in paths)
        self._lengths = [n for n in _CHUNKS if n * each <= _CHUNK_BYTES] or [8]
        self._scratch = math.inf  # for each sample, once a program has shown it
        self._counts = collections.deque[int](maxlen=2)  # of the samples in the last calls
        self.layout, self.share = layout_of(paths[0]), 1.0

    def _length(self, count: int) -> int:
        return next((n for n in self._lengths if 2 * n >= count), self._lengths[-1])

    def _accepted(self) -> int:
        return sum([min(len(way.accepted), _MOST_ACCEPTED) for way in self._ways])

    def pays(self, count: int) -> bool:
        """Whether it has a program for so many samples, or has passed up as many as one costs."""
        wanted = self._length(count), self._accepted()
        if any((key[0][0], known[0]) == wanted for key, known in [*self._runners.items()]):
            return True
        is_due = self._missed + count >= self._price
        self._missed = 0 if is_due else self._missed + count
        return is_due

    def _runner(self, chunk: list[Array], threads: bool = False) -> Runner:
        key = tuple([chunk[i].shape + chunk[i].strides for i in self._mapped])
        count = self._accepted()
        if (known := self._runners.get(key)) is None or known[0] != count:
            call = functools.partial(for_rows, functools.partial(_judged, self._ways), self._mapped)
            known = count, runner_for(lambda xs: call(*xs), chunk, threads=threads)
            self._scratch = known[1].executable.scratch / key[0][0]
            self._runners = dict([*self._runners.items()][1 - _MOST_PROGRAMS :] + [(key, known)])
        return known[1]

    def whole(self, arrays: list[Array], results: Results) -> np.ndarray:
        """For all rows of plain arrays. A count that recurs gets a program of its own, which
        needs no chunks if it keeps next to nothing in memory."""
        assert self.layout is not None
        count = len(arrays[self._mapped[0]])
        is_due = count in self._counts and count * self._scratch <= _CHUNK_BYTES
        self._counts.append(count)
        if not is_due:
            results.make_room(self.layout)
            return self(arrays, np.arange(count), results)
        try:
            *outputs, holds = self._runner(arrays, threads=True)(arrays)[0]
        except OtherPath:
            return np.arange(count)
        results.make_room(self.layout, outputs)
        return np.flatnonzero(~holds)

    def __call__(self, arrays: list[Array], rows: np.ndarray, results: Results) -> np.ndarray:
        """Store the results of the rows that take the path, and return the others."""
        values, mapped, length = [*map(plain, arrays)], self._mapped, self._length(len(rows))
        has_duals = any(x is not value for x, value in zip(arrays, values))
        took, starts = np.zeros(len(rows), bool), range(0, len(rows), length)

        def work(start: int) -> None:
            start = max(min(start, len(rows) - length), 0)  # the last overlaps another
            own = rows[start : start + length]
            chunk = _chunk(values, mapped, own, length)
            try:
                *outputs, holds = self._runner(chunk)(chunk)[0]
            except OtherPath:  # a call has failed for some sample, so they go one by one
                return
            took[start : start + length] = holds[: len(own)]
            if not has_duals:  # a row that has left the path is overwritten later
                results.put(own, [y[: len(own)] for y in outputs])

        in_parts(work, starts[:1])  # which may have to compile
        in_parts(work, starts[1:])
        if has_duals:
            self._on_duals(arrays, rows[took], results)
        return rows[~took]

    def _on_duals(self, arrays: list[Array], rows: np.ndarray, results: Results) -> None:
        length = self._length(len(rows))
        for start in range(0, len(rows), length):
            own = rows[start : start + length]
            outputs = self._step(_chunk(arrays, self._mapped, own, length))
            results.put(own, [y[: len(own)] for y in outputs])
