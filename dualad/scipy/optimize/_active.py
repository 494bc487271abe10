"""Which constraints hold a minimum in place, judged from the problem's linearization there.

Solvers do not agree on how to report this, and an interior method stops some way from every
constraint. A constraint is `lower <= c(x) <= upper`. Its *side* is 1 if it holds x at the upper
limit, -1 at the lower one and 0 if it is slack; its multiplier has the same sign.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.sparse import block_array, csc_array, csr_array, diags_array, eye_array, issparse
from scipy.sparse.linalg import splu

from dualad._dual.context import activity
from dualad.scipy.optimize._newton import Linearization, Matrix, Singular, row_maxima

_NEAR = 0.1  # relative distance beyond which no solver would leave an active constraint
_DEPENDENT = 1e-12  # shares a multiplier among constraints that say the same
_ROUNDS = 20  # the first guess is wrong only about constraints that are close to weak
_WEAK = 1e-8  # a relative change of the problem that could switch a constraint on or off
_DENSE_ENTRIES = 10**7  # of the largest set of dependent constraints that is sorted out
_PENALTY, _FLAT = 1e8, 1e-6  # the weight of constraints in the test for a saddle, and its rounding


class Rows(NamedTuple):
    """All the constraints at one point, on plain data."""

    values: np.ndarray
    slopes: csr_array
    lower: np.ndarray
    upper: np.ndarray

    def nearer(self) -> np.ndarray:
        return np.where(self.upper - self.values < self.values - self.lower, 1, -1)

    def slack(self) -> np.ndarray:
        return np.minimum(self.upper - self.values, self.values - self.lower)

    def norms(self) -> np.ndarray:
        return np.sqrt((self.slopes * self.slopes).sum(1))

    def excess(self, sides: np.ndarray) -> np.ndarray:
        """Of each active constraint over its limit."""
        return (self.values - np.where(sides > 0, self.upper, self.lower))[sides != 0]


def _distances(rows: Rows, x: np.ndarray) -> np.ndarray:
    distances = np.maximum(rows.slack(), 0) / rows.norms() / max(abs(x).max(), 1)
    return np.where(rows.lower == rows.upper, 0, distances)


def estimated_multipliers(gradient: np.ndarray, rows: Rows, x: np.ndarray) -> np.ndarray:
    """Those that best cancel the gradient, at a price that grows with a constraint's distance."""
    distances, norms = _distances(rows, x), rows.norms()
    near = np.flatnonzero((distances < _NEAR) & (norms > 0) & np.isfinite(norms))
    multipliers = np.zeros(len(norms))
    if near.size:
        normals = rows.slopes[near] * (1 / norms[near, None])
        prices = diags_array(distances[near] ** 2 + _DEPENDENT)
        matrix = block_array([[eye_array(len(x)), normals.T], [normals, -prices]], format="csc")
        with activity(False):
            found = splu(matrix).solve(np.concatenate([-gradient, np.zeros(near.size)]))
        multipliers[near] = found[len(x) :] / norms[near]
    return multipliers


class ActiveSet(NamedTuple):
    sides: np.ndarray
    multipliers: np.ndarray  # of the active constraints
    matrix: Matrix | None  # of the KKT system


def active_set(
    solver: str,
    gradient: np.ndarray,
    hessian: csr_array,
    rows: Rows,
    x: np.ndarray,
    multipliers: np.ndarray,
) -> ActiveSet:
    """Solve the local quadratic model by the primal-dual active set method, from a close guess."""
    equal, nearer, norms = rows.lower == rows.upper, rows.nearer(), rows.norms()
    force = nearer * multipliers * norms
    curvature = (rows.slopes * rows.slopes) @ abs(hessian.diagonal()) / norms**2
    pressed = force > np.maximum(
        curvature * np.maximum(rows.slack(), 0) / norms, _distances(rows, x) * abs(gradient).max()
    )
    sides = np.where(equal | pressed, nearer, 0)
    redundant = np.zeros(len(sides), bool)
    for _ in range(_ROUNDS):
        try:
            linear = Linearization(solver, _kkt_matrix(hessian, rows, sides))
        except Singular:
            redundant |= (sides != 0) & ~_independent(gradient, rows, sides)
            sides = np.where(redundant, 0, sides)
            linear = Linearization(solver, _kkt_matrix(hessian, rows, sides))
        solution = -linear.solve(np.concatenate([gradient, rows.excess(sides)]))
        found = ActiveSet(sides, solution[len(x) :], linear.matrix)
        multipliers = np.zeros(len(sides))
        multipliers[sides != 0] = found.multipliers
        predicted = rows.values + rows.slopes @ solution[: len(x)]
        crossed = (predicted > rows.upper).astype(int) - (predicted < rows.lower)
        kept = np.where(equal | (sides * multipliers >= 0), sides, 0)
        sides = np.where((sides != 0) | redundant, kept, crossed)
        if (sides == found.sides).all():
            break
    # Equal limits may vary apart, and the one that is pressed against then counts.
    pressing = np.where(multipliers > 0, 1, -1) * abs(found.sides)
    return found._replace(sides=np.where(equal, pressing, found.sides))


def _kkt_matrix(hessian: csr_array, rows: Rows, sides: np.ndarray) -> Matrix:
    if not sides.any():
        return hessian
    normals = rows.slopes[np.flatnonzero(sides)]
    return block_array([[hessian, normals.T], [normals, None]], format="csc")


def _independent(gradient: np.ndarray, rows: Rows, sides: np.ndarray) -> np.ndarray:
    """Active constraints that balance the gradient with multipliers of the right signs.

    Lawson and Hanson's method gives weight to independent columns only.
    """
    active = np.flatnonzero(sides)
    if not 0 < active.size * gradient.size <= _DENSE_ENTRIES:
        return sides != 0
    both = active[(rows.lower == rows.upper)[active]]
    chosen = np.concatenate([active, both])
    signs = np.concatenate([sides[active], -sides[both]])
    columns = np.nan_to_num(rows.slopes[chosen].toarray().T * signs / rows.norms()[chosen])
    with activity(False):
        weights = nnls(columns, -gradient)[0]
    return np.bincount(chosen, weights, len(sides)) > 0


def weak_ones(rows: Rows, found: ActiveSet, x: np.ndarray, value: np.ndarray) -> np.ndarray:
    """Which constraints touch their limit without pressing on it, at the exact solution."""
    assert found.matrix is not None  # it is formed wherever there are constraints
    n, active, slopes = len(x), found.sides != 0, abs(rows.slopes)
    curvature = abs(found.matrix.diagonal()[:n])
    # The sizes of the terms that cancel in each entry of the gradient, and of each unknown.
    forces = (abs(found.matrix) @ abs(np.concatenate([x, found.multipliers])))[:n]
    forces += np.sqrt(abs(value) * curvature) + np.finfo(float).tiny
    lengths = abs(x) + np.minimum(forces / curvature, max(abs(x).max(), 1))
    pressure = found.sides[active] * found.multipliers * (slopes @ (1 / forces))[active]
    weak = rows.slack() <= _WEAK * (slopes @ lengths)
    weak[active] = (pressure <= _WEAK) & (rows.lower != rows.upper)[active]
    return weak


def is_minimum(matrix: Matrix, n: int) -> bool:
    """At a minimum in n unknowns, the KKT matrix has a negative eigenvalue for each constraint."""
    m = matrix.shape[0] - n
    largest = row_maxima(matrix[:n, :n])
    scale = 1 / np.sqrt(np.where(largest > 0, largest, 1))
    if m:
        scale = np.concatenate([scale, 1 / row_maxima(matrix[n:, :n] * scale)])
    scaled, shift = matrix * scale * scale[:, None], np.repeat([_FLAT, -1 / _PENALTY], [n, m])
    if not issparse(matrix):
        return np.count_nonzero(np.linalg.eigvalsh(scaled + np.diag(shift)) < 0) == m
    with activity(False):  # pivots from the diagonal have the signs of the eigenvalues
        factors = splu(csc_array(scaled + diags_array(shift)), diag_pivot_thresh=0)
    return np.count_nonzero(factors.U.diagonal() < 0) == m
