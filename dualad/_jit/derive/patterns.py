"""Which inputs each entry of a buffer can depend on, and so which directions can be shared."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from dualad._jit.derive.slopes import slopes_of
from dualad._jit.functions import SCAN
from dualad._jit.program import Buffer, Call, Op, Ref, Step, View, covers, writes
from dualad._jit.reference import Memory
from dualad._tangents.numeric import Shape

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class TooDense(Exception):
    """A pattern has more entries than it is worth finding."""


class _Dependence:
    """Each entry of a buffer names a row of a matrix: the inputs that it depends on.

    A step that only moves entries moves the names. Row 0 is empty.
    """

    def __init__(self, inputs: Sequence[View], most: int) -> None:
        self._memory, self._most = Memory(), most
        self.names: dict[Buffer, np.ndarray] = {}
        self._width = self._rows = 0
        for ref, shape in inputs:
            size = math.prod(shape)
            self._own(ref.buffer)[self.places(ref, shape)] = np.arange(size) + self._width + 1
            self._width += size
        self._starts = np.r_[0, np.arange(self._width + 1)]
        self._columns, self._rows = np.arange(self._width), self._width + 1

    def _own(self, buffer: Buffer) -> np.ndarray:
        if buffer not in self.names:
            self.names[buffer] = np.zeros(buffer.size, np.intp)
        return self.names[buffer]

    def places(self, ref: Ref, shape: Shape) -> np.ndarray:
        if math.prod(shape) > self._most:
            raise TooDense
        return self._memory.positions(ref, shape).ravel()

    def unions(self, groups: np.ndarray, names: np.ndarray, count: int) -> csr_array:
        """Row g has the inputs of all the names in group g."""
        from scipy.sparse import csr_array

        first = self._starts[names]
        lengths = self._starts[names + 1] - first
        if (total := lengths.sum()) > self._most:
            raise TooDense
        at = np.repeat(first - (np.cumsum(lengths) - lengths), lengths) + np.arange(total)
        entries = np.repeat(groups, lengths), self._columns[at]
        return csr_array((np.ones(total, bool), entries), (count, self._width))

    def _named(self, groups: np.ndarray, names: np.ndarray, count: int) -> np.ndarray:
        rows, used = self.unions(groups, names, count), self._starts[self._rows]
        if used > 16 * self._most:
            raise TooDense
        self._starts = _written(self._starts, self._rows + 1, rows.indptr[1:] + used)
        self._columns = _written(self._columns, used, rows.indices)
        self._rows += count
        return np.arange(self._rows - count, self._rows)

    def _all_on_all(self, step: Step, sources: list[Buffer]) -> None:
        names = np.unique(np.concatenate([self.names[b] for b in sources if b in self.names]))
        (name,) = self._named(np.zeros_like(names), names, 1)
        for ref in writes(step):
            self._own(ref.buffer)[:] = name

    def follow(self, step: Step) -> None:
        if isinstance(step, Call):
            if any(view.ref.buffer in self.names for view in step.ins):
                self._all_on_all(step, [view.ref.buffer for view in step.ins])
            return
        slopes = slopes_of(step, self.names, False)
        varying = [step.ins[i] for i in slopes.factors] if slopes else step.ins
        varying = [ref for ref in varying if ref.buffer in self.names]
        if not varying and (step.fold or step.out.buffer not in self.names):
            return
        if step.fn is SCAN or any(r.at and r.at.buffer.data is None for r in (step.out, *varying)):
            return self._all_on_all(step, [ref.buffer for ref in (step.out, *varying)])
        self._follow(step, [self.names[r.buffer][self.places(r, step.shape)] for r in varying])

    def _follow(self, op: Op, given: list[np.ndarray]) -> None:
        own, places = self._own(op.out.buffer), self.places(op.out, op.shape)
        if len(given) < 2 and not op.fold:
            own[places] = given[0] if given else 0
            return
        groups = np.arange(len(places))
        if not covers(op.out, op.shape):
            places, groups = np.unique(places, return_inverse=True)
        every = [groups] * len(given)
        if op.fold:
            every, given = [*every, np.arange(len(places))], [*given, own[places]]
        own[places] = self._named(np.concatenate(every), np.concatenate(given), len(places))


def _written(store: np.ndarray, start: int, new: np.ndarray) -> np.ndarray:
    if start + len(new) > len(store):
        store = np.resize(store, 2 * (start + len(new)))
    store[start : start + len(new)] = new
    return store


def pattern(
    steps: Sequence[Step], inputs: Sequence[View], outputs: Sequence[View], most: int
) -> csr_array:
    """The entries of the Jacobian that can be other than zero. No step may touch over `most`."""
    found = _Dependence(inputs, most)
    for step in steps:
        found.follow(step)
    names = np.concatenate(
        [
            found.names[ref.buffer][found.places(ref, shape)]
            if ref.buffer in found.names
            else np.zeros(math.prod(shape), np.intp)
            for ref, shape in outputs
        ]
    )
    return found.unions(np.arange(len(names)), names, len(names))


def colours(matrix: csr_array) -> np.ndarray:
    """A number for each column, the least that no earlier column with a row in common has."""
    by_column = matrix.tocsc()
    rows, ends = by_column.indices.tolist(), by_column.indptr.tolist()
    taken, found = [0] * matrix.shape[0], []  # a bit for each colour in a row
    for start, stop in zip(ends, ends[1:]):
        own = rows[start:stop]
        busy = functools.reduce(operator.or_, map(taken.__getitem__, own), 0)
        bit = ~busy & (busy + 1)
        for row in own:
            taken[row] |= bit
        found.append(bit.bit_length() - 1)
    return np.array(found, np.intp)
