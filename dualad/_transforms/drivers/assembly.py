"""Putting a job's derivatives together, from the columns of forward mode or the rows of reverse."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from dualad._dual import plain, varies
from dualad._dual.registry import sparse_module
from dualad._tangents.numeric import Array, is_complex
from dualad._transforms.drivers.forward import Columns
from dualad._transforms.evaluation import Outcome, rows_of
from dualad._transforms.job import Derivatives, Job, directions_of
from dualad._transforms.options import refuse_if_full


def from_columns(job: Job, whole: Columns) -> Derivatives:
    """Cut all the columns into those of each input leaf, unless they are sparse."""
    if job.sparse:
        return Derivatives(whole.outcome, _stacked(job, whole.blocks))
    return Derivatives(whole.outcome, [_cut(job, block) for block in whole.blocks])


def _cut(job: Job, block: Array) -> list[Array]:
    parts, start, lead = [], 0, block.shape[:-1]
    for x in job.inputs:
        end = start + x.size
        if is_complex(x):
            part = (block[..., start:end] + 1j * block[..., end : end + x.size]).reshape(x.shape)
        elif not x.ndim and not lead:
            part = block[start]
        elif len(job.inputs) == 1:
            part = block if x.ndim == 1 else block.reshape(lead + x.shape)
        else:
            part = block[..., start:end].copy().reshape(lead + x.shape)
        parts.append(part)
        start += directions_of(x)
    return parts


def from_rows(job: Job, outcome: Outcome, batches: Iterable[list[Array]]) -> Derivatives:
    """Join batches of rows, each with some for every input leaf, into a block for each leaf."""
    if outcome.is_scalar and not job.sparse:
        return Derivatives(outcome, batches)
    if job.sparse:
        stacks = [_sparse_rows(job, batches)]
    else:
        stacks = [p[0] if len(p) == 1 else np.concatenate(p) for p in zip(*batches)]
        stacks = stacks or [np.zeros((0, *x.shape)) for x in job.inputs]
    blocks, start = [], 0
    for value in map(plain, outcome.values):
        end = start + np.size(value)
        parts = [stack[start:end] for stack in stacks]
        if np.iscomplexobj(value):
            parts = [part + 1j * stack[end : 2 * end - start] for part, stack in zip(parts, stacks)]
        if not job.sparse:
            parts = [part.copy() if len(outcome.values) > 1 else part for part in parts]
            parts = [part.reshape(np.shape(value) + part.shape[1:]) for part in parts]
        blocks.append(parts)
        start += rows_of(value)
    return Derivatives(outcome, _stacked(job, [b[0] for b in blocks]) if job.sparse else blocks)


def _sparse_rows(job: Job, batches: Iterable[list[Array]]) -> Any:
    blocks, entries = [], 0
    for parts in batches:
        rows = np.concatenate([g.reshape((len(g), math.prod(g.shape[1:]))) for g in parts], 1)
        blocks.append(sparse_module(rows).csr_array(rows if varies(rows) else plain(rows)))
        entries += blocks[-1].nnz
        refuse_if_full(entries)
    return _stacked(job, blocks)


def _stacked(job: Job, blocks: list[Any]) -> Any:
    if len(blocks) < 2:
        return blocks[0] if blocks else sparse_module().csr_array((0, job.size))
    return sparse_module(*(block.data for block in blocks)).vstack(blocks, "csr")
