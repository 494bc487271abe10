"""One step of a Runge-Kutta method with no branch, for several states that share their rates.

The first state is the solution, and the others are stacks of its derivatives.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cdf2rdf

from dualad._jit.capture.array import copied, lifted
from dualad._jit.capture.calls import lowers
from dualad._jit.derive.runs import Run
from dualad._jit.derive.subprograms import over_rows
from dualad._jit.functions import ATTACH
from dualad._jit.lowering.linalg import factorized
from dualad._tangents.numeric import Array, Real
from dualad.scipy.integrate._steppers import SETTLED, Explicit, combined, radau

States = list[Array]
Solver = Callable[[Array], Array]  # of stages, variables and right-hand sides
Rates = Callable[[Array, States], States]
Bounds = Callable[[States], States]  # the errors that are allowed in a step that ends there

_ITERATIONS = 2, 6  # of Newton's method: with the Jacobian at the start, then in the middle
_STAGES = 5


class Attempt(NamedTuple):
    states: States
    excess: Array  # the largest error over its bound
    own_excess: Array  # the same in the solution alone
    stiffness: Real  # the step times the size of the Jacobian, if the method is bound by that
    order: int
    slopes: Callable[[], Array]  # gives those of the solution at the stages
    polynomial: Callable[[], Array] | None = None  # gives the data of its dense output


@lowers(combined)
def _combined(weights: Sequence[Real], arrays: Sequence[Array]) -> object:
    terms = (
        x if type(weight) is float and weight == 1 else weight * x
        for weight, x in zip(weights, arrays)
    )
    return functools.reduce(np.add, terms)


def _flat(states: Sequence[Array]) -> Array:
    return np.concatenate([x.ravel() for x in states])


def unflattened(flat: Array, like: Sequence[Array]) -> list[Array]:
    """Along the last axis."""
    ends = itertools.pairwise(itertools.accumulate((x.size for x in like), initial=0))
    return [flat[..., a:b].reshape(*flat.shape[:-1], *x.shape) for (a, b), x in zip(ends, like)]


class _Gauge:
    """What `Explicit` asks of a tolerance."""

    def __init__(self, bounds: Bounds, like: States) -> None:
        self._bounds, self._like = bounds, like

    def excess(self, errors: Array, y: Array) -> Array:
        self.last = abs(errors) / _flat(self._bounds(unflattened(y, self._like)))
        return self.last


def explicit(rates: Rates, bounds: Bounds, t: Array, states: States, h: Array) -> Attempt:
    """The interpreter's own stepper."""
    points: list[tuple[Array, Array]] = []

    def flat_rates(t: Array, y: Array) -> Array:
        points.append((y, _flat(rates(t, unflattened(y, states)))))
        return points[-1][1]

    gauge, start, n = _Gauge(bounds, states), _flat(states), states[0].size
    stepper = Explicit(flat_rates, gauge)  # type: ignore[arg-type]
    end, excess = stepper.attempt(t, start, flat_rates(t, start), h)  # type: ignore[arg-type]
    stage, slope = points[-1]  # at the same time as the end of the step
    last = flat_rates(t + h, end)
    change, distance = np.sum((last - slope)[:n] ** 2), np.sum((end - stage)[:n] ** 2)
    stiffness, polynomial = abs(h) * np.sqrt(change / (distance + 1e-300)), stepper.accept(last)
    after, own = unflattened(end, states), np.max(gauge.last[0, :n])
    slopes = functools.partial(np.stack, [slope[:n] for _, slope in points])
    order = stepper.order
    return Attempt(after, lifted(excess), own, stiffness, order, slopes, lambda: polynomial().data)


def _jacobian(rates: Rates, t: Array, states: States) -> Array:
    """It only steers, so it has no derivative, and what is not finite is 0."""
    run = Run(states[:1], lambda moving: rates(t, [*moving, *states[1:]])[0])
    matrix = copied(run.along([lifted(np.eye(states[0].size))], states[0].size)[0][0].T, ATTACH)
    return np.where(np.isfinite(matrix), matrix, 0)


@functools.cache
def _real_form() -> tuple[np.ndarray, np.ndarray]:
    """Blocks D of sizes 1, 2 and 2, and the V with which the method's matrix is V D inv(V)."""
    method = radau(_STAGES)
    order = [method.real, *(i for i in range(_STAGES) if i != method.real)]
    return cdf2rdf(method.eigenvalues[order], method.vectors[:, order])


def _block_solver(blocks: np.ndarray, jacobian: Array) -> Solver:
    """For the identity less each block times the Jacobian. If that is singular, the step fails."""
    matrix = np.stack([np.kron(block, jacobian) for block in blocks])
    solve = factorized(lifted(np.eye(matrix.shape[-1]) - matrix), is_checked=False)[2]
    return lambda x: solve(lifted(x.reshape(*matrix.shape[:2], -1))).reshape(x.shape)


def _solvers(jacobian: Array) -> tuple[Solver, Solver]:
    """For the real eigenvalue alone, and for all stages."""
    blocks, vectors = _real_form()
    real = _block_solver(blocks[None, :1, :1], jacobian)
    pairs = _block_solver(np.stack([blocks[i : i + 2, i : i + 2] for i in (1, 3)]), jacobian)

    def whole(x: Array) -> Array:
        x = np.tensordot(np.linalg.inv(vectors), x, 1)
        return np.tensordot(vectors, np.concatenate([real(x[:1]), pairs(x[1:])]), 1)

    return real, whole


def _solved(solver: Solver, rows: States) -> States:
    """Each array has its stages first and its variables last."""
    columns = [np.moveaxis(x.reshape(len(x), -1, x.shape[-1]), 1, -1) for x in rows]
    found = solver(np.concatenate(columns, -1))
    ends = itertools.pairwise(itertools.accumulate((x.shape[-1] for x in columns), initial=0))
    return [np.moveaxis(found[..., a:b], -1, 1).reshape(x.shape) for (a, b), x in zip(ends, rows)]


def implicit(rates: Rates, bounds: Bounds, t: Array, states: States, h: Array) -> Attempt:
    """Radau IIA with a fixed number of iterations. What they leave undone counts as an error."""
    method, middle = radau(_STAGES), _STAGES // 2
    times, length = t + h * method.fractions, copied(lifted(h), ATTACH)
    increments: list[Array] = [np.zeros((_STAGES, *y.shape)) for y in states]
    for count, at in zip(_ITERATIONS, (t, times[middle])):
        jacobian = length * _jacobian(
            rates, at, [y + z[middle] for y, z in zip(states, increments)]
        )
        damping, solver = _solvers(jacobian)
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
    first = rates(t, states)
    gaps = [
        real * (h * f - np.tensordot(method.first_slope, z, 1))[None]
        for f, z in zip(first, increments)
    ]
    errors = _solved(damping, gaps)
    excesses = [
        np.maximum(np.max(abs(error) / bound), np.max(abs(change) / bound) / math.sqrt(SETTLED))
        for error, change, bound in zip(errors, changes, bounds(after))
    ]
    excess = functools.reduce(np.maximum, excesses)
    every = functools.partial(np.concatenate, [first[0][None], slopes[0][0]])
    return Attempt(after, excess, excesses[0], 0.0, _STAGES + 1, every)
