"""The derivative of a minimum, as a root of the Karush-Kuhn-Tucker conditions on the active set."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dualad._dual import as_array, value_of
from dualad._dual.observers import doubt
from dualad._tangents.numeric import Array, Real
from dualad._transforms.jacobians import grad
from dualad.scipy._shared.callbacks import frozen, plain_jacobian
from dualad.scipy._shared.gauges import parts_of
from dualad.scipy._shared.implicit import at_solution
from dualad.scipy._shared.results import not_converged
from dualad.scipy.optimize._active import (
    ActiveSet,
    Rows,
    active_set,
    estimated_multipliers,
    is_minimum,
    weak_ones,
)
from dualad.scipy.optimize._newton import Equations, Limits, Singular, refuse_if_short, sharpened

# Newton's steps may stall at these sizes, relative to one unknown and to them all. Larger steps
# that do not converge may cross a kink, where a minimum has other derivatives than beside it.
_OWN_NOISE, _SHARED_NOISE = 1e-6, 1e-9
_STILL = 1e-6  # a change of this part of its terms' sizes is rounding

UNBOUNDED: Limits = -np.inf, np.inf


@dataclasses.dataclass(frozen=True)
class Term:
    """`function(x, *data)`, as a vector. A Callback in either place can be frozen, as data can."""

    function: Callable[..., Array]
    data: tuple[object, ...] = ()

    def __call__(self, x: Array) -> Array:
        return as_array(self.function(x.copy(), *self.data)).ravel()

    def frozen(self) -> "Term":
        return Term(*frozen((self.function, self.data)))


class Constraint(NamedTuple):
    term: Term
    lower: Real
    upper: Real


class _Problem(NamedTuple):
    objective: Term
    constraints: Sequence[Constraint]

    def frozen(self) -> "_Problem":
        constraints = [
            Constraint(term.frozen(), value_of(lower), value_of(upper))
            for term, lower, upper in self.constraints
        ]
        return _Problem(self.objective.frozen(), constraints)

    def cost(self, x: Array) -> Array:
        return self.objective(x)[0]

    def values(self, x: Array) -> Array:
        return np.concatenate([constraint.term(x) for constraint in self.constraints])

    def limits(self, sizes: Sequence[int]) -> tuple[Array, Array]:
        pairs = [
            [np.broadcast_to(as_array(limit).ravel(), size) for limit in (lower, upper)]
            for (_, lower, upper), size in zip(self.constraints, sizes)
        ]
        lower, upper = map(np.concatenate, zip(*pairs))
        return lower, upper

    def rows(self, x: np.ndarray, sizes: Sequence[int]) -> Rows:
        slopes = csr_array(plain_jacobian(self.values, x), dtype=float)
        return Rows(value_of(self.values(x)), slopes, *self.limits(sizes))

    def conditions(self, sides: np.ndarray, sizes: Sequence[int]) -> Equations:
        """The gradient of the Lagrangian, in x and then the active constraints' multipliers."""
        active = np.flatnonzero(sides)
        if not active.size:
            return grad(self.cost)
        lower, upper = self.limits(sizes)
        limit = np.where(sides[active] > 0, upper[active], lower[active])

        def lagrangian(y: Array) -> Array:
            x, multipliers = y[: -active.size], y[-active.size :]
            return self.cost(x) + np.sum(multipliers * (self.values(x)[active] - limit))

        return grad(lagrangian)


def minimizer(
    solver: str,
    objective: Term,
    found: Array,
    bounds: Limits = UNBOUNDED,
    constraints: Sequence[Constraint] = (),
) -> Array:
    """The exact minimum next to the one that SciPy `found`, as a vector with its derivatives."""
    start = np.array(found, float).ravel()
    n = start.size
    box = [np.broadcast_to(np.ravel(value_of(limit)), n) for limit in bounds]
    if np.isfinite(box).any():
        constraints = [Constraint(Term(np.positive), *bounds), *constraints]
    problem = _Problem(objective, constraints)
    plain, x = problem.frozen(), start.clip(*box)
    with np.errstate(all="ignore"):
        sizes = [constraint.term(x).size for constraint in plain.constraints]
        active = _active(solver, plain, x, sizes)
        y = np.concatenate([x, active.multipliers])
        free = np.full(y.size - n, np.inf)
        noise = _OWN_NOISE * abs(x) + _SHARED_NOISE * max(abs(x).max(), 1)
        y, linear = sharpened(
            solver,
            plain.conditions(active.sides, sizes),
            y,
            np.concatenate([noise, free]),
            (np.concatenate([box[0], -free]), np.concatenate([box[1], free])),
            matrix=active.matrix,
            positive=True,
        )
        x, active = y[:n], ActiveSet(active.sides, y[n:], linear.matrix)
        if linear.matrix is not None and not is_minimum(linear.matrix, n):
            raise not_converged(solver, "It stopped at a saddle point or a maximum.")
        refuse_if_short(solver, x, start)
        rows = plain.rows(x, sizes) if sum(sizes) else None
        weak = rows and weak_ones(rows, active, x, value_of(plain.cost(x)))
    solution = at_solution(problem.conditions(active.sides, sizes), y, linear.inverse())
    if rows and np.any(weak) and (weak & _changing(problem, sizes, rows, active, solution)).any():
        doubt(
            [solution],
            f"At the solution of {solver}, a bound or constraint is only weakly active: it "
            "touches the solution, and holds it on one side of this point only. The solution "
            "has a kink here, and the slope is that of one side. Leave that constraint out, "
            "make it an equality, or differentiate a little way from this point.",
        )
    return solution[:n]


def _changing(
    problem: _Problem, sizes: Sequence[int], rows: Rows, active: ActiveSet, solution: Array
) -> np.ndarray:
    """Which constraints have a slack that varies, or, if they are active, a multiplier."""
    n, held, slopes = rows.slopes.shape[1], active.sides != 0, abs(rows.slopes)
    lower, upper = problem.limits(sizes)
    slack = problem.values(solution[:n]) - np.where(rows.nearer() > 0, upper, lower)
    changing, moves = np.zeros(len(held), bool), parts_of(solution)
    for key, part in parts_of(slack).items():
        reach = slopes.sum(1)[:, None] * abs(moves.get(key, np.zeros(1))[:n]).max(0)
        changing |= ~held & bool(key) & (abs(part) > _STILL * reach).any(1)
    for key, part in moves.items():
        forces = (abs(active.matrix) @ abs(part))[:n].max(0)  # type: ignore[arg-type]
        pushes = slopes.sum(1)[held, None] * abs(part[n:])
        changing[held] |= bool(key) & (pushes > _STILL * forces).any(1)
    return changing


def _active(solver: str, plain: _Problem, x: np.ndarray, sizes: Sequence[int]) -> ActiveSet:
    if not sum(sizes):
        return ActiveSet(np.zeros(0, int), np.zeros(0), None)
    rows, gradient = plain.rows(x, sizes), value_of(grad(plain.cost)(x)).astype(float)
    if not np.isfinite(gradient).all():
        raise Singular(solver)
    multipliers = estimated_multipliers(gradient, rows, x)
    near = np.flatnonzero(multipliers)

    def lagrangian(x: Array) -> Array:
        return plain.cost(x) + np.sum(multipliers[near] * plain.values(x)[near])

    hessian = csr_array(plain_jacobian(grad(lagrangian), x), dtype=float)
    return active_set(solver, gradient, hessian, rows, x, multipliers)
