"""The Laplacian, in one run that forms no Hessian.

Each value carries two tangents: its gradient, under an ordinary tag, and its Laplacian, under a
newer tag of one direction. Linear steps treat the two alike. For any other step the newer tangent
is paired with the gradient, and the step's own rule then gives the Laplacian of its result.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, cast

import numpy as np

from dualad._dual import Dual, join, peel
from dualad._dual.scalar import peel_row, scalar
from dualad._laplacian.tangent import Paired, PairTag
from dualad._structs import map_leaves
from dualad._tangents import ForwardTag, silent
from dualad._tangents.interpreter import Interpreter, Offer
from dualad._tangents.numeric import Array
from dualad._transforms.directional import finished
from dualad._transforms.drivers import forward
from dualad._transforms.drivers.chunks import Chunker
from dualad._transforms.drivers.determinism import RunComparer
from dualad._transforms.drivers.forward import Columns
from dualad._transforms.evaluation import Tree, seeded
from dualad._transforms.job import (
    Argnums,
    Derivatives,
    Job,
    new_job,
    observed,
    places_among,
    read_argnums,
)
from dualad._transforms.options import Options
from dualad._transforms.transformed import Transformed

P = ParamSpec("P")


def laplacian(f: Callable[P, Tree], argnums: Argnums = 0) -> Callable[P, Any]:
    """The sum of the second derivatives of `f` in each of its inputs, in the form of its output.

    That is the trace of `hessian(f)`, which is never formed. `argnums` picks the argument, or a
    tuple of them that are all summed over. If each output depends on its own row of the input, as
    for many points at once, each gets its own Laplacian in the one call.

    >>> import dualad, numpy as np
    >>> dualad.laplacian(lambda x: np.sum(x**3, axis=1))(np.array([[1.0, 2.0], [0.0, 1.0]]))
    array([18.,  6.])
    """
    read_argnums(argnums)
    return Transformed(f, functools.partial(laplacian_of, f, argnums))


def laplacian_of(
    f: Callable[..., Tree], argnums: Argnums, /, *args: object, **kwargs: object
) -> Tree:
    job = new_job(f, args, kwargs, places_among(argnums, len(args)), False, real_inputs=True)
    causes: list[str] = []

    def run(job: Job) -> Derivatives:
        outcome, traces = _Runs(job, Options().dense_budget, causes).total()
        return Derivatives(outcome, [[trace] for trace in traces])

    outcome, blocks = observed(job, run)
    return outcome.structure.tangent(finished(t, y) for (t,), y in zip(blocks, outcome.values))


class _Runs(Chunker):
    """The runs of a Laplacian, in which each chunk of inputs gives its share of the sum."""

    def total(self) -> Columns:
        size, comparer, sums = max(self.job.size, 1), None, []
        for start, stop, (outcome, traces) in self._serial(0, size, size):
            repeat = functools.partial(self._repeat, start, stop)
            if comparer is None:
                comparer, sums = RunComparer(outcome, repeat), traces
            else:
                comparer.admit(outcome, repeat)
                sums = silent().run(list, map(np.add, sums, traces))
        return Columns(outcome, sums)

    def columns(self, tag: ForwardTag, start: int, stop: int) -> Columns:
        tag.implied_order = 1
        second = _TraceTag(tag)

        def duals() -> Iterator[Array]:
            tag.observer, second.observer = second.observer, None  # it is gradients that tell
            for x, t in zip(self.job.inputs, forward.seeds(self.job, tag, start)):
                yield join(seeded(x, t), second.zero(x.shape))

        try:
            outcome = self.job.run(second, duals())
            values = [peel(x, tag)[0] for x in outcome.values]
        finally:
            second.pairs.close()
            tag.close()
        traces = [data[..., 0] for data in forward.stacks(outcome, 1)]
        return Columns(outcome._replace(values=values, tangents=[]), traces)

    def explanation(self, cause: str) -> str:
        return (
            f"The tangent of {cause} is dense and would take over {self.budget} bytes, so the "
            "function now runs once for each chunk of inputs. If these are many separate points, "
            "it is much quicker to pass fewer of them at a time."
        )


class _TraceTag(ForwardTag, Interpreter):
    def __init__(self, first: ForwardTag) -> None:
        # The pairs come first, since a custom rule finds a closure by a tag that is at least as new
        # as the one that it serves.
        self.pairs = PairTag(first, self, functools.partial(peel, tag=first))
        super().__init__(1, first.max_memory, first.outer)
        self.interpreter = self

    def __reduce__(self) -> tuple[object, ...]:
        """In another process or after its end, any tag that has ended can stand for it."""
        find, (name, _, arguments) = cast(Any, super().__reduce__())
        return find, (name, ForwardTag, arguments)

    def take_over(self, step: Offer) -> Any:
        if step.is_linear:
            return step.first_order()
        result = step.again(*map(self._paired, step.operands))
        return self._alone(result) if isinstance(result, Dual) else map_leaves(self._alone, result)

    def _paired(self, x: Any) -> Any:
        primal, row = peel_row(x, self)
        if row is not None:
            gradient = peel_row(primal, self.pairs.first)[1] or self.pairs.first.zero_row
            return scalar(primal, self.pairs, (row, gradient))
        primal, trace = peel(x, self)
        if trace is None:
            return x
        pairs = self.pairs
        gradient = pairs.peel(primal)[1] or pairs.first.zero(trace.shape)
        return join(primal, Paired(pairs, trace, gradient))

    def _alone(self, x: Any) -> Any:
        primal, row = peel_row(x, self.pairs)
        if row is not None:
            return scalar(primal, self, row[0])
        primal, t = peel(x, self.pairs)
        return x if t is None else join(primal, t.trace)
