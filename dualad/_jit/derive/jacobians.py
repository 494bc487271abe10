"""Whole Jacobians of a run: from the end that has fewer entries, or by columns that share seeds."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from dualad._jit.capture.array import Captured, lifted
from dualad._jit.capture.calls import Deferred
from dualad._jit.capture.recorder import recorder
from dualad._jit.derive.patterns import TooDense, colours, pattern
from dualad._jit.derive.runs import Run, Stack, finished
from dualad._jit.program import Op

if TYPE_CHECKING:
    from scipy.sparse import coo_array

_FEW = 24  # directions, up to which no pattern is sought
_SMALL_WORK = 200_000  # entries of all tangents, likewise
_MOST_STEPS = 3000  # for a pattern that is not needed, since each step takes some time to follow
_MOST_ENTRIES = 2**26  # of the seeds, or of the results for them
_TOO_LARGE = "its program would be too large: too many inputs reach the same outputs"


def _size(leaves: Sequence[Captured]) -> int:
    return sum(x.size for x in leaves)


def _split(matrix: Captured, leaves: Sequence[Captured]) -> list[Captured]:
    """The columns that belong to each leaf, in its shape."""
    ends = itertools.pairwise(itertools.accumulate((x.size for x in leaves), initial=0))
    return [
        matrix[..., a:b].reshape(matrix.shape[:-1] + x.shape) for (a, b), x in zip(ends, leaves)
    ]


def _joined(stacks: Sequence[Stack]) -> Captured:
    return np.concatenate([stack.reshape(len(stack), -1) for stack in stacks], 1)  # type: ignore[return-value]


def _seeds(run: Run, labels: np.ndarray, leaves: Sequence[Captured]) -> tuple[list[Stack], int]:
    """One direction for each label, with a 1 for each entry that has it."""
    count = int(labels.max(initial=0)) + 1
    if count * max(_size(run.inputs), _size(run.outputs)) > _MOST_ENTRIES:
        raise recorder().refuse(_TOO_LARGE)
    return _split(lifted(1.0 * (labels == np.arange(count)[:, None])), leaves), count


def _shared(run: Run, is_needed: bool) -> tuple[coo_array, np.ndarray] | None:
    """The pattern and a colour for each column, if that saves work."""
    count = min(_size(run.inputs), _size(run.outputs))
    sizes = [math.prod(step.shape) for step in run.steps if isinstance(step, Op)]
    if count <= _FEW or count * sum(sizes) < _SMALL_WORK or any(y.imaginary for y in run.outputs):
        return None
    if len(sizes) > _MOST_STEPS and not (is_needed and count > 8 * _FEW):
        return None
    inputs, outputs = ([x.as_view() for x in side] for side in (run.inputs, run.outputs))
    try:
        found = pattern(run.steps, inputs, outputs, max(sizes) * min(count // 4, 64))
    except TooDense:
        return None
    if 2 * np.diff(found.indptr).max() > count:
        return None
    return found.tocoo(), colours(found)


def _entries(run: Run, where: coo_array, labels: np.ndarray) -> Captured:
    (stacks,) = run.along(*_seeds(run, labels, run.inputs))
    return _joined(stacks)[labels[where.col], where.row]


def _matrix(run: Run) -> Captured:
    rows, columns = _size(run.outputs), _size(run.inputs)
    if 3 * rows < 2 * columns and not any(y.imaginary for y in run.outputs):
        return _joined(run.against(run.taped(), *_seeds(run, np.arange(rows), run.outputs)))[:rows]
    return _joined(run.along(*_seeds(run, np.arange(columns), run.inputs))[0])[:columns].T


def blocks(run: Run) -> list[list[Captured]]:
    """For each output and then each input, an array of shape `output.shape + input.shape`."""
    if shared := _shared(run, False):
        data = _entries(run, *shared)
        matrix = np.zeros_like(data, shape=shared[0].shape)
        matrix[shared[0].row, shared[0].col] = data
    else:
        matrix = _matrix(run)
    return [
        [finished(block, y) for block in _split(np.moveaxis(rows, 0, -1), run.inputs)]
        for y, rows in zip(run.outputs, _split(matrix.T, run.outputs))
    ]


def sparse_matrix(run: Run) -> Deferred:
    from scipy.sparse import coo_array

    from dualad._dual.registry import sparse_module

    shape = _size(run.outputs), _size(run.inputs)
    if shared := _shared(run, True):
        where, data = shared[0], _entries(run, *shared)
    else:
        where, data = coo_array(np.ones(shape, bool)), _matrix(run).ravel()
    dtype = np.result_type(np.float32, *[np.result_type(y.dtype, 1.0) for y in run.outputs])
    form = where.tocsr()

    def make(leaves: list[np.ndarray]) -> object:
        parts = leaves[0].copy(), form.indices.copy(), form.indptr.copy()
        matrix = sparse_module(parts[0]).csr_array(parts, shape)
        if type(parts[0]) is np.ndarray and not parts[0].all():
            matrix.eliminate_zeros()
        return matrix

    return Deferred(make, [finished(data, lifted(dtype.type(0)))], form.astype(dtype))


def sparse_trace(run: Run) -> Captured | None:
    """Of the Jacobian of a gradient, if that is sparse."""
    if not (shared := _shared(run, True)):
        return None
    where = shared[0]
    return _entries(run, *shared)[where.row == where.col].sum()


def traces(run: Run) -> list[Captured]:
    """The Laplacian of each output. Inputs that no output has in common share a direction."""
    shared = _shared(run, True)
    labels = shared[1] if shared else np.arange(_size(run.inputs))
    _, second = run.along(*_seeds(run, labels, run.inputs))
    return [finished(stack.sum(0), y) for stack, y in zip(second, run.outputs)]
