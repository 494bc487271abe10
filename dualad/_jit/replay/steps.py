"""A subprogram as one step on Duals. Its derivatives are subprograms too, compiled on demand."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from dualad._dual import constant, join, plain, split
from dualad._jit.capture.array import Captured
from dualad._jit.derive.runs import Run
from dualad._jit.derive.subprograms import ArrayFunction
from dualad._jit.reference import OtherPath
from dualad._jit.replay.runners import Runner, runner_for
from dualad._tangents import LinearMap, silent
from dualad._tangents.carrier import layers_of
from dualad._tangents.numeric import Array, Shape

Places = tuple[int, ...]

_MOST_PROGRAMS = 16  # for one derivative, which has one for each number of directions


def any_compressed(arrays: Iterable[Array]) -> bool:
    return any(t.is_compressed() for x in arrays for t in layers_of(x))


def _cut(rows: Captured, shapes: Sequence[Shape]) -> list[Captured]:
    ends = itertools.pairwise(itertools.accumulate(map(math.prod, shapes), initial=0))
    return [rows[:, a:b].reshape(len(rows), *shape) for (a, b), shape in zip(ends, shapes)]


def derived(
    step: Step, active: Places, is_adjoint: bool, rows: Captured, *xs: Captured
) -> list[Array]:
    """The product with each row, which has the entries of all tangents or all cotangents."""

    def call(moving: list[Captured]) -> list[Array]:
        given = dict(zip(active, moving))
        outputs = step.function(*[given.get(i, x) for i, x in enumerate(xs)])
        return [outputs[i] for i in step.varying]

    run = Run([xs[i] for i in active], call)
    if is_adjoint:
        stacks = run.against(run.taped(), _cut(rows, [y.shape for y in run.outputs]), len(rows))
    else:
        (stacks,) = run.along(_cut(rows, [x.shape for x in run.inputs]), len(rows))
    return [np.concatenate([stack.reshape(len(rows), -1) for stack in stacks], 1)]


class Step:
    """A function of arrays, of which only the `varying` outputs have derivatives."""

    def __init__(self, function: ArrayFunction, varying: Sequence[int]) -> None:
        self.function, self.varying = function, varying
        self._runners: dict[object, Runner] = {}
        self._derivatives: dict[tuple[Places, bool], Step] = {}

    def __call__(self, arrays: Sequence[Array], values: list[Array] | None = None) -> list[Array]:
        """The `values` of the outputs may be known already."""
        tag, primals, tangents = split(arrays)
        if tag is None:
            return self._on_values(primals) if values is None else values
        outputs = list(self(primals, values))
        parts = [(t.size, t.reshape((t.size,))) for t in tangents if t is not None]
        shapes = [np.shape(plain(outputs[i])) for i in self.varying]
        if not (size := sum(map(math.prod, shapes))):
            return outputs
        flat = parts[0][1]
        if parts[1:]:
            flat = silent().run(tag.concatenate, (sum(n for n, _ in parts),), parts, 0)
        active = tuple([i for i, t in enumerate(tangents) if t is not None])
        kept = [*map(tag.kept, primals)]
        push, pull = (functools.partial(self._times, active, way, kept) for way in (False, True))
        flat, start = silent().run(flat.apply, LinearMap(push, pull, (size,))), 0
        for i, shape in zip(self.varying, shapes):
            count = math.prod(shape)
            own = flat if count == size else flat.index((slice(start, start + count),), (count,))
            outputs[i], start = join(outputs[i], own.reshape(shape)), start + count
        return outputs

    def _times(self, active: Places, is_adjoint: bool, primals: list[Array], rows: Array) -> Array:
        if (step := self._derivatives.get((active, is_adjoint))) is None:
            source = Step(self.function, self.varying)  # and not this one, which would be a cycle
            step = Step(functools.partial(derived, source, active, is_adjoint), [0])
            self._derivatives[active, is_adjoint] = step
        return step([rows, *primals])[0]

    def _on_values(self, primals: Sequence[Array]) -> list[Array]:
        arrays = [np.asarray(x, order="C") for x in primals]
        form = tuple([(x.shape, x.strides, x.dtype) for x in arrays])
        if (runner := self._runners.get(form)) is None:
            if len(self._runners) >= _MOST_PROGRAMS:
                self._runners.clear()
            runner = runner_for(lambda xs: self.function(*xs), arrays, careful=True)
            self._runners[form] = runner
        try:
            return runner(arrays)[0]
        except OtherPath as failure:
            raise failure.__cause__ or failure from None


def as_buffers(outputs: list[Array]) -> list[Array]:
    """What is computed from Duals can take derivatives later, as in the interpreter."""
    return [constant(y) if type(y) is np.ndarray and y.dtype.kind == "f" else y for y in outputs]
