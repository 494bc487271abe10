"""Reverse mode: one run that keeps its linear steps, and rows of the Jacobian swept from them."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from dualad._dual import plain
from dualad._dual.context import state
from dualad._tangents import ReverseTag, Tangent, TapedRun
from dualad._tangents.numeric import Array, Shape
from dualad._transforms.drivers.determinism import require_same
from dualad._transforms.evaluation import Outcome, rows_of, seeded, unwrapped
from dualad._transforms.job import Job
from dualad._transforms.options import Options

_SWEEP_ENTRIES = 2**20  # of a stack of cotangents: room for BLAS, and no more than stays in cache
_ONE = [np.float64(1)]

Batch = tuple[Shape, Sequence[Array | None]]


def record(
    job: Job, options: Options, most_windows: float, may_switch: bool
) -> TapedRun[Outcome] | None:
    """Run with a tape. None past `most_windows`, or if a rule may and does ask to go forward."""

    def run(tag: ReverseTag, seeds: Sequence[Tangent]) -> tuple[Outcome, list[Tangent | None]]:
        before, state.recorded = state.recorded, True
        try:
            outcome = job.run(tag, map(seeded, job.inputs, seeds))
        finally:
            state.recorded = before
        if state.notes and not state.notes.is_blank:
            for i, t in enumerate(outcome.tangents):
                if t is not None:
                    t.ask(functools.partial(state.notes.note_output, i))
        return outcome.copied() if tag.tape.edges else outcome, outcome.tangents

    taped = TapedRun(run, require_same, job.inputs, options.dense_budget, options.record_budget)
    return taped if taped.record(most_windows, may_switch) else None


def pull(
    taped: TapedRun[Outcome], cotangents: Sequence[Array | None], options: Options, last: bool
) -> list[Array]:
    """The cotangent of each input. Unless this is their `last` use, the steps are kept."""
    if options.progress:
        return next(_swept(taped, [((), cotangents)], 1, options, last))
    return list(map(unwrapped, taped.pull([((), cotangents)], last)[0]))


def rows(job: Job, taped: TapedRun[Outcome], options: Options) -> Iterable[list[Array]]:
    """Batches of rows, each with a stack for every input. A gradient is one, with no stack."""
    outcome = taped.result
    if outcome.is_scalar and not job.sparse:
        return [pull(taped, _ONE, options, True)]  # type: ignore[arg-type]
    if outcome.rows == 1 == len(outcome.values) and not job.sparse:  # quicker without a stack
        ones = np.ones(np.shape(plain(outcome.values[0])))[()]
        return [[g[None] for g in pull(taped, [ones], options, True)]]
    most = min(_SWEEP_ENTRIES, options.dense_budget / 8) // max(taped.widest(), 1)
    size = options.chunk_size or max(int(most), 1)
    starts = range(0, outcome.rows, size)
    batches = (_units(outcome.values, i, min(size, outcome.rows - i)) for i in starts)
    return _swept(taped, batches, len(starts), options, True)


def _units(values: list[Array], start: int, count: int) -> Batch:
    """The cotangents that pick `count` rows from `start` on."""
    cotangents: list[Array | None] = []
    for value in map(plain, values):
        shape, size, rows = np.shape(value), np.size(value), rows_of(value)
        units = None
        if -count < start < rows:
            units = np.eye(count, size, start)
            units = units + 1j * np.eye(count, size, start - size) if rows > size else units
        cotangents.append(units if units is None else units.reshape((count, *shape)))
        start -= rows
    return (count,), cotangents


def _swept(
    taped: TapedRun[Outcome], batches: Iterable[Batch], count: int, options: Options, last: bool
) -> Iterator[list[Array]]:
    """For each batch, the cotangent of each input. A window is made once for all of them."""
    groups = [list(batches)] if taped.windows > 1 else ([batch] for batch in batches)
    total, unit = (taped.windows, "window") if taped.windows > 1 else (count, "sweep")
    with options.progress_bar(total, unit) as advance:
        for i, group in enumerate(groups, 1):
            for parts in taped.pull(group, last and i + len(group) > count, advance):
                yield list(map(unwrapped, parts))
