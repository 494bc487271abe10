"""Forward mode: the columns of a Jacobian that one run gives, for a range of the basis seeds."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from dualad._dual import Scalar, plain, tags_on, varies
from dualad._dual.registry import sparse_module
from dualad._dual.scalar import scalar
from dualad._tangents import Forward, ForwardTag, Tangent, TapedRun, TooLarge, silent
from dualad._tangents.direction import generic_direction
from dualad._tangents.numeric import Array, is_complex
from dualad._transforms.evaluation import Outcome, seeded, unwrapped
from dualad._transforms.job import Job, directions_of
from dualad._transforms.options import refuse_if_huge


class Columns(NamedTuple):
    outcome: Outcome  # without its tangents
    blocks: list[Any]  # for each output leaf, its shape + (columns,), or a sparse matrix


def new_tag(job: Job, start: int, stop: int, budget: float) -> ForwardTag:
    """The tag for this range of the job's directions, which may lie beyond the last."""

    def mixture() -> np.ndarray:
        moves = [v.ravel() for v in generic_direction(job.inputs)]
        parts = [part for v in moves for part in ((v.real, v.imag) if is_complex(v) else (v,))]
        return np.concatenate([*parts, np.zeros(1)])[start : start + count]

    count = max(stop - start, 1)
    outer = {tag for x in job.inputs for tag in tags_on(x)}
    directions = math.prod(1 if tag.records else tag.count for tag in outer) if outer else 0
    tag = ForwardTag(count, budget, directions)
    tag.find_mixture = mixture
    return tag


def seeds(job: Job, tag: ForwardTag, start: int) -> list[Tangent]:
    """A tangent for each input, where direction 0 of the tag is number `start` of the job."""
    found, first = [], -start
    for x in job.inputs:
        found.append(_seed(x, tag, first))
        first += directions_of(x)
    return found


def _seed(x: Array, tag: ForwardTag, first: int) -> Tangent:
    t = tag.seed(x.shape, first)
    return t + 1j * tag.seed(x.shape, first + x.size) if is_complex(x) else t


def columns(job: Job, tag: ForwardTag, start: int, stop: int) -> Columns:
    return _read(job, tag, job.run(tag, _duals(job, tag, start)), stop - start)


def _duals(job: Job, tag: ForwardTag, start: int) -> Iterator[Array]:
    first = -start
    for x in job.inputs:
        if isinstance(x, np.generic | Scalar) and not is_complex(x):
            yield scalar(x, tag, tag.seed_row(first))
        else:
            yield seeded(x, _seed(x, tag, first))
        first += directions_of(x)


def _read(job: Job, tag: ForwardTag, outcome: Outcome, count: int) -> Columns:
    blocks = silent().run(_blocks, job, tag, outcome, count)
    return Columns(outcome._replace(tangents=[]), blocks)


def _blocks(job: Job, tag: ForwardTag, outcome: Outcome, count: int) -> list[Any]:
    if job.cotangents is not None:
        total = _pulled(tag, outcome.tangents, job.cotangents)
        outcome = outcome._replace(values=[np.zeros(())], tangents=[total])
    sizes = [np.size(plain(x)) for x in outcome.values]
    if job.sparse:
        return [_sparse(t, size, count) for t, size in zip(outcome.tangents, sizes)]
    refuse_if_huge(sum(sizes), job.size)
    tag.max_memory = max(tag.max_memory, 8 * sum(sizes) * tag.count)  # results are exempt
    blocks = stacks(outcome, tag.count)
    return blocks if count else [block[..., :0] for block in blocks]


def stacks(outcome: Outcome, count: int) -> list[Array]:
    """The forward tangent of each output, directions last, in an array that is the caller's own."""
    pairs = zip(outcome.values, cast("list[Forward | None]", outcome.tangents))
    return [
        unwrapped(silent().run(t.own_dense)) if t else np.zeros((*np.shape(plain(x)), count))
        for x, t in pairs
    ]


def _pulled(
    tag: ForwardTag, tangents: Sequence[Tangent | None], cotangents: Sequence[Array | None]
) -> Tangent | None:
    parts = []
    for t, weights in zip(tangents, cotangents):
        if t is not None and weights is not None:
            if not varies(weights) and not plain(weights).all():
                t = t.mask(np.asarray(plain(weights) != 0))
            parts.append(t.scale(weights.conj()).sum().real)
    if len(parts) < 2:
        return parts[0] if parts else None
    return tag.from_rows([t.element(0) for t in parts], False).sum()


def _sparse(t: Tangent | None, rows: int, count: int) -> Any:
    if t is None or not rows or not count:
        return sparse_module().csr_array((rows, count))
    assert isinstance(t, Forward)
    matrix = t.basis().sparse()
    data = matrix.data.copy() if varies(matrix.data) else plain(matrix.data)
    return sparse_module(data).csr_array((data, matrix.columns, matrix.starts), shape=(rows, count))


def pushed(job: Job, taped: TapedRun[Outcome], budget: float) -> Columns | None:
    """All the columns from a run's tape, or None if their tangents pass the budget."""
    tag = new_tag(job, 0, job.size, budget)
    try:
        outcome = taped.result._replace(tangents=taped.push(tag, seeds(job, tag, 0)))
        return _read(job, tag, outcome, job.size)
    except TooLarge as signal:
        if signal.tag is not tag:
            raise
        return None
    finally:
        tag.close()
