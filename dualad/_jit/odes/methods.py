"""One step of a Runge-Kutta method with no branch, for several states that share their rates.

The first state is the solution, and the others are stacks of its derivatives.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dualad._jit.capture.array import Captured, copied, lifted
from dualad._jit.capture.calls import lowers
from dualad._jit.derive.runs import Run
from dualad._jit.derive.subprograms import over_rows
from dualad._jit.functions import ATTACH
from dualad._jit.lowering.linalg import factorized
from dualad.scipy.integrate._steppers import SETTLED, Explicit, combined, radau

States = list[Captured]
Rates = Callable[[Captured, States], States]
Bounds = Callable[[States], States]  # the errors that are allowed in a step that ends there

_ITERATIONS = 2, 6  # of Newton's method: with the Jacobian at the start, then in the middle
_STAGES = 5


class Attempt(NamedTuple):
    states: States
    excess: Captured  # the largest error over its bound
    own_excess: Captured  # the same in the solution alone
    stiffness: Any  # the step times the size of the Jacobian, if the method is bound by that
    order: int


@lowers(combined)
def _combined(weights: Sequence[Any], arrays: Sequence[Any]) -> Any:
    terms = (
        x if type(weight) is float and weight == 1 else weight * x
        for weight, x in zip(weights, arrays)
    )
    return functools.reduce(np.add, terms)


def _flat(states: Sequence[Any]) -> Captured:
    return np.concatenate([x.ravel() for x in states])  # type: ignore[return-value]


def _parts(flat: Captured, like: States) -> States:
    ends = itertools.pairwise(itertools.accumulate((x.size for x in like), initial=0))
    return [flat[a:b].reshape(x.shape) for (a, b), x in zip(ends, like)]


class _Gauge:
    """What `Explicit` asks of a tolerance. It keeps the errors for a closer look."""

    def excess(self, errors: Captured, y: Captured) -> np.ndarray:
        self.errors = errors
        return np.ones((2, 1))


def explicit(rates: Rates, bounds: Bounds, t: Captured, states: States, h: Captured) -> Attempt:
    """The interpreter's own method, DOP853."""
    points: list[tuple[Captured, Captured]] = []

    def flat_rates(t: Captured, y: Captured) -> Captured:
        points.append((y, _flat(rates(t, _parts(y, states)))))
        return points[-1][1]

    gauge, y, n = _Gauge(), _flat(states), states[0].size
    stepper = Explicit(flat_rates, gauge)  # type: ignore[arg-type]
    after = _parts(stepper.attempt(t, y, flat_rates(t, y), h)[0], states)  # type: ignore[arg-type]
    fifth, third = (gauge.errors / _flat(bounds(after))) ** 2
    excess = fifth / (np.sqrt(fifth + third / 100) + 1e-300)
    stage, slope = (x[:n] for x in points[-1])  # at the same time as the end of the step
    change = rates(t + h, after)[0] - slope
    stiffness = abs(h) * np.sqrt(np.sum(change**2) / (np.sum((after[0] - stage) ** 2) + 1e-300))
    return Attempt(after, np.max(excess), np.max(excess[:n]), stiffness, Explicit.order)


def _jacobian(rates: Rates, t: Captured, states: States) -> Captured:
    """It only steers, so it has no derivative, and what is not finite is 0."""
    run = Run(states[:1], lambda moving: rates(t, [*moving, *states[1:]])[0])
    matrix = copied(run.along([lifted(np.eye(states[0].size))], states[0].size)[0][0].T, ATTACH)
    return np.where(np.isfinite(matrix), matrix, 0)  # type: ignore[return-value]


def _solved(solver: Callable[[Captured], Captured], rows: States) -> States:
    """Each array has its stages first and its variables last."""
    columns = [np.moveaxis(x.reshape(len(x), -1, x.shape[-1]), 1, -1) for x in rows]
    together = np.concatenate(columns, -1)
    found = solver(together.reshape(-1, together.shape[-1])).reshape(together.shape)
    ends = itertools.pairwise(itertools.accumulate((x.shape[-1] for x in columns), initial=0))
    return [np.moveaxis(found[..., a:b], -1, 1).reshape(x.shape) for (a, b), x in zip(ends, rows)]


def implicit(rates: Rates, bounds: Bounds, t: Captured, states: States, h: Captured) -> Attempt:
    """Radau IIA with a fixed number of iterations. What they leave undone counts as an error."""
    method, n, middle = radau(_STAGES), states[0].size, _STAGES // 2
    times, length = t + h * method.fractions, copied(h, ATTACH)
    increments: list[Any] = [np.zeros((_STAGES, *y.shape)) for y in states]
    for count, at in zip(_ITERATIONS, (t, times[middle])):
        jacobian = length * _jacobian(
            rates, at, [y + z[middle] for y, z in zip(states, increments)]
        )
        solver = factorized(np.eye(_STAGES * n) - np.kron(method.matrix, jacobian), False)[2]
        for _ in range(count):
            stages = [times, *map(np.add, states, increments)]
            slopes = over_rows(
                lambda t, *ys: rates(t, list(ys)), stages, range(len(stages)), _STAGES
            )
            gaps = [
                h * np.tensordot(method.matrix, f, 1) - z for (f, _), z in zip(slopes, increments)
            ]
            changes = _solved(solver, gaps)
            increments = [*map(np.add, increments, changes)]
    after = [y + z[-1] for y, z in zip(states, increments)]
    real = method.eigenvalues[method.real].real
    gaps = [
        real * (h * f - np.tensordot(method.first_slope, z, 1))[None]
        for f, z in zip(rates(t, states), increments)
    ]
    errors = _solved(factorized(np.eye(n) - real * jacobian, False)[2], gaps)
    excesses = [
        np.maximum(np.max(abs(error) / bound), np.max(abs(change) / bound) / math.sqrt(SETTLED))
        for error, change, bound in zip(errors, changes, bounds(after))
    ]
    return Attempt(after, functools.reduce(np.maximum, excesses), excesses[0], 0.0, _STAGES + 1)
