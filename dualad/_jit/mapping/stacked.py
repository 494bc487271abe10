"""A function of one sample as a step on stacks of Duals, which keeps sparse tangents sparse."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from dualad._dual import join, plain, split
from dualad._jit.capture.array import Captured, lifted
from dualad._jit.derive.subprograms import ArrayFunction, over_rows
from dualad._jit.replay.steps import Places, Step, any_compressed, derived
from dualad._tangents import Tangent, silent
from dualad._tangents.numeric import Array


def for_rows(function: ArrayFunction, mapped: Places, *arrays: Captured) -> list[Array]:
    stacks = over_rows(function, arrays, mapped, len(arrays[mapped[0]]))
    return [np.copy(stack, "C") for stack, _ in stacks]


def _jacobian(step: Step, active: Places, outputs: int, *xs: Captured) -> list[Array]:
    """One sample's matrix, with a row for each of the `outputs` entries."""
    inputs = sum(np.size(xs[i]) for i in active)
    is_adjoint = outputs < inputs
    (matrix,) = derived(step, active, is_adjoint, lifted(np.eye(min(inputs, outputs))), *xs)
    return [matrix if is_adjoint else matrix.T]


class StackedStep(Step):
    """The `mapped` inputs and all outputs have a first axis of samples.

    Where a stack has a compressed tangent, tangents are multiplied by each sample's own Jacobian.
    """

    def __init__(self, function: ArrayFunction, varying: Sequence[int], mapped: Places) -> None:
        super().__init__(functools.partial(for_rows, function, mapped), varying)
        self._one, self._mapped = Step(function, varying), mapped
        self._jacobians: dict[Places, StackedStep] = {}

    def __call__(self, arrays: Sequence[Array], values: list[Array] | None = None) -> list[Array]:
        if not any_compressed(arrays[i] for i in self._mapped):
            return super().__call__(arrays, values)
        _, primals, tangents = split(arrays)
        outputs, count = list(self(primals, values)), len(arrays[self._mapped[0]])
        shapes = [np.shape(plain(outputs[i])) for i in self.varying]
        heights = [math.prod(shape[1:]) for shape in shapes]
        columns = {
            i: t.reshape((count, t.size // count, 1) if i in self._mapped else (t.size, 1))
            for i, t in enumerate(tangents)
            if t is not None and t.size
        }
        if not (columns and sum(heights)):
            return outputs
        if (step := self._jacobians.get(active := tuple(columns))) is None:
            function = functools.partial(_jacobian, self._one, active, sum(heights))
            step = self._jacobians[active] = StackedStep(function, [0], self._mapped)
        (matrices,) = step(primals)
        for i, shape, rows in zip(self.varying, shapes, _parts(matrices, heights, 1)):
            t = silent().run(_product, rows, [*columns.values()])
            outputs[i] = join(outputs[i], t.reshape(shape))
        return outputs


def _parts(matrices: Array, lengths: Sequence[int], axis: int) -> list[Array]:
    return np.split(matrices, np.cumsum(lengths[:-1], dtype=int), axis)


def _product(matrices: Array, columns: Sequence[Tangent]) -> Tangent:
    blocks = _parts(matrices, [t.shape[-2] for t in columns], 2)
    return functools.reduce(lambda a, b: a.add(b), map(Tangent.__rmatmul__, columns, blocks))
