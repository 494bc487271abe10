"""Reverse mode: one run that keeps its linear steps, and rows of the Jacobian swept from them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from dualad._dual import DualArray, plain, varies
from dualad._dual.context import state
from dualad._tangents import ReverseTag, Tangent, TapedRun
from dualad._tangents.numeric import Array, Shape, widened
from dualad._transforms.drivers.determinism import require_same
from dualad._transforms.drivers.progress import progress_bar
from dualad._transforms.evaluation import Outcome, seeded
from dualad._transforms.job import Derivatives, Job
from dualad._transforms.matrices import sparse_module
from dualad._transforms.options import Options, refuse_if_full, refuse_if_huge

_SWEEP_ENTRIES = 2**20  # of a stack of cotangents: room for BLAS, and no more than stays in cache

Batch = tuple[Shape, Sequence[Array | None]]


def record(
    job: Job, options: Options, tags: list[ReverseTag] | None, most_windows: float
) -> TapedRun[Outcome]:
    """With `tags`, the first run may ask for forward mode, and its tag is put there."""

    def run(tag: ReverseTag, seeds: Sequence[Tangent]) -> tuple[Outcome, list[Tangent | None]]:
        if tags == []:
            tags.append(tag)
            tag.may_switch_mode = True
        before, state.recorded = state.recorded, True
        try:
            outcome = job.run(tag, lambda: list(map(seeded, job.inputs, seeds)))
        finally:
            state.recorded = before
        kept = outcome._replace(tangents=[])
        return kept.copied() if tag.tape.edges else kept, outcome.tangents

    budgets = options.dense_budget, options.record_budget
    return TapedRun(run, require_same, job.inputs, *budgets, most_windows)


def count_rows(outcome: Outcome) -> int:
    """The real and the imaginary part of an output are a row each."""
    return sum(map(_rows_of, outcome.values))


def _rows_of(value: Array) -> int:
    value = np.asarray(plain(value))
    return 2 * value.size if value.dtype.kind == "c" else value.size


def pull(
    job: Job, taped: TapedRun[Outcome], cotangents: Sequence[Array | None], options: Options
) -> list[Array]:
    """The cotangent of each input, keeping the steps for another time."""
    weights = [g if g is None else widened(g) for g in cotangents]
    (parts,) = _swept(job, taped, [((), weights)], 1, options, last=False)
    return parts


def jacobian(job: Job, taped: TapedRun[Outcome], options: Options) -> Derivatives:
    outcome = taped.result
    rows = count_rows(outcome)
    if rows == 1 == len(outcome.values) and not job.sparse:
        shape = np.shape(plain(outcome.values[0]))
        (parts,) = _swept(job, taped, [((), [np.ones(shape)[()]])], 1, options, last=True)
        return Derivatives(outcome, [[g.reshape(shape + g.shape) if shape else g for g in parts]])
    if not job.sparse:
        refuse_if_huge(rows, job.size)
    most = min(_SWEEP_ENTRIES, options.dense_budget / 8) // max(taped.widest(), 1)
    size = options.chunk_size or max(int(most), 1)
    starts = range(0, rows, size)
    batches = (_units(outcome.values, start, min(size, rows - start)) for start in starts)
    swept = _swept(job, taped, batches, len(starts), options, last=True)
    if job.sparse:
        return Derivatives(outcome, _sparse(job, outcome, swept))
    stacks = [parts[0] if len(parts) == 1 else np.concatenate(parts) for parts in zip(*swept)] or [
        np.zeros((0, *x.shape)) for x in job.inputs
    ]
    blocks, start = [], 0
    for value in outcome.values:
        shape, end = np.shape(plain(value)), start + np.size(plain(value))
        parts = [stack[start:end] for stack in stacks]
        if np.iscomplexobj(plain(value)):
            parts = [part + 1j * stack[end : 2 * end - start] for part, stack in zip(parts, stacks)]
        parts = [part.copy() if len(outcome.values) > 1 else part for part in parts]
        blocks.append([part.reshape(shape + part.shape[1:]) for part in parts])
        start += _rows_of(value)
    return Derivatives(outcome, blocks)


def _units(values: list[Array], start: int, count: int) -> Batch:
    """The cotangents that pick `count` rows from `start` on."""
    cotangents: list[Array | None] = []
    for value in values:
        shape, size, rows = np.shape(plain(value)), np.size(plain(value)), _rows_of(value)
        units = None
        if -count < start < rows:
            units = np.eye(count, size, start)
            units = units + 1j * np.eye(count, size, start - size) if rows > size else units
        cotangents.append(units if units is None else units.reshape((count, *shape)))
        start -= rows
    return (count,), cotangents


def _swept(
    job: Job,
    taped: TapedRun[Outcome],
    batches: Iterable[Batch],
    count: int,
    options: Options,
    last: bool,
) -> Iterator[list[Array]]:
    """For each batch, the cotangent of each input. A window is made once for all of them."""
    groups = [list(batches)] if taped.windows > 1 else ([batch] for batch in batches)
    total = taped.windows if taped.windows > 1 else count
    with progress_bar(
        total, "window" if taped.windows > 1 else "sweep", options.progress
    ) as advance:
        for i, group in enumerate(groups, 1):
            pulled = taped.pull(group, last and i + len(group) > count, advance)
            for (lead, _), parts in zip(group, pulled):
                yield [_given(g, lead + x.shape) for g, x in zip(parts, job.inputs)]


def _given(g: Array | None, shape: Shape) -> Array:
    if g is None:
        return np.zeros(shape)
    return g._value if isinstance(g, DualArray) and not varies(g) else g


def _sparse(job: Job, outcome: Outcome, swept: Iterable[list[Array]]) -> Any:
    blocks, entries = [sparse_module().csr_array((0, job.size))], 0
    for parts in swept:
        rows = np.concatenate([g.reshape((len(g), math.prod(g.shape[1:]))) for g in parts], 1)
        blocks.append(sparse_module(rows).csr_array(rows if varies(rows) else plain(rows)))
        entries += blocks[-1].nnz
        refuse_if_full(entries)
    vstack = sparse_module(*(block.data for block in blocks)).vstack
    matrix, blocks, start = vstack(blocks, "csr"), blocks[:1], 0
    for value in outcome.values:
        end = start + np.size(plain(value))
        blocks.append(matrix[start:end])
        if np.iscomplexobj(plain(value)):
            blocks[-1] = blocks[-1] + 1j * matrix[end : 2 * end - start]
        start += _rows_of(value)
    return vstack(blocks, "csr")
