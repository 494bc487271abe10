"""Newton's method from SciPy's answer: it shows that this is a simple root, and sharpens it.

The derivative is taken at the sharpened point, so it does not depend on the solver's tolerances.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.sparse import csc_array, csr_array, issparse
from scipy.sparse.csgraph import connected_components

from dualad._dual import value_of
from dualad._dual.context import activity
from dualad._errors import DerivativeLostError
from dualad._tangents.numeric import Array, Real, generic
from dualad._transforms.directional import jvp
from dualad.scipy._shared.callbacks import plain_jacobian
from dualad.scipy._shared.results import not_converged
from dualad.scipy._shared.systems import General, Sparse, System
from dualad.scipy.optimize._products import Products, Unsuitable, is_large_and_dense

Matrix: TypeAlias = np.ndarray | csr_array | csc_array
Equations = Callable[[Array], Array]
Limits = tuple[Real, Real]  # lower and upper

_STEPS = 20  # two or three are usual, but a narrow, curved valley can take ten
_STEADY = 1e-7  # the relative error that the Jacobian may bring into a derivative
_STALLS, _NOISY = 3, 1e-2  # or this error, if that many steps have failed to lessen it
_UNSTEADY = 1 / 8  # a step takes at least a half from the Jacobian at a multiple root
_CONVERGING = 1 / 8  # and leaves at least a quarter of itself for the next
_ROUNDING = 1e-10  # a step that cannot be told from standing still
_SHORT = 1e-2  # further than any of SciPy's default tolerances leaves a solver from its solution
_SINGULAR = 1e14  # the condition number at which a solve keeps less than two digits
_KRYLOV = 1e-6  # the tolerance of a Newton step that is solved by iteration
_BLOCK = 32  # unknowns in a part of a problem that is separate from the rest, and inverted
_DENSE_SIZE, _DENSE_SHARE = 64, 0.2  # LAPACK beats SuperLU on a matrix this small, or this full


class Singular(RuntimeError):
    def __init__(self, solver: str) -> None:
        super().__init__(
            f"The solution that {solver} found is singular: the Jacobian of its equations, or the "
            "Hessian at a minimum, has no inverse there or is not finite. So there is no "
            "derivative. This happens at a multiple root, at a kink, where the problem leaves "
            "some unknown free, and where the solver did not converge to a solution at all."
        )

    def __reduce__(self) -> tuple[object, ...]:
        return RuntimeError, self.args


class Linearization:
    """A Jacobian and its factors. It raises if the matrix is singular to rounding, in any units."""

    def __init__(self, solver: str, matrix: Matrix) -> None:
        n = matrix.shape[0]
        if not isinstance(matrix, np.ndarray):
            if n <= _DENSE_SIZE or matrix.nnz > _DENSE_SHARE * n * n:
                matrix = matrix.toarray()
        sparse = issparse(matrix)
        self.matrix = matrix = csc_array(matrix, dtype=float) if sparse else matrix.astype(float)
        if not np.isfinite(matrix.data if sparse else matrix).all():
            raise Singular(solver)
        try:
            self.system: System = (Sparse if sparse else General)(matrix)
        except np.linalg.LinAlgError:
            raise Singular(solver) from None
        rows = row_maxima(matrix)
        self._columns = row_maxima((matrix * (1 / rows)[:, None]).T)
        # Solving for a generic vector magnifies the direction in which the matrix is weakest.
        self.weakest = self.solve(rows * generic((n,)))
        if not self.size(self.weakest) < _SINGULAR:
            raise Singular(solver)

    def solve(self, b: np.ndarray) -> np.ndarray:
        return self.system.solve(b[:, None].astype(float), False)[:, 0]

    def inverse(self) -> System | csr_array:
        """A sparse matrix if the problem has small separate parts, which keeps tangents sparse."""
        if not issparse(self.matrix):
            return self.system
        with activity(False):
            parts = connected_components(self.matrix, directed=False)[1]
            if (most := np.bincount(parts).max()) > _BLOCK:
                return self.system
            n, order = len(parts), np.argsort(parts, kind="stable")
            places = np.empty(n, int)  # of each unknown in its part
            places[order] = np.arange(n) - np.searchsorted(parts[order], parts[order])
            solutions = self.system.solve(np.eye(most)[places], False)
            members = csr_array((np.ones(n), (np.arange(n), parts)))
            rows, columns = (members @ members.T).nonzero()
            return csr_array((solutions[rows, places[columns]], (rows, columns)), (n, n))

    def size(self, v: np.ndarray) -> float:
        return abs(v * self._columns).max()

    def compared(self, equations: Equations, y: np.ndarray) -> tuple[np.ndarray, float]:
        """The residual at y, and how far the Jacobian there is from this one, relatively."""
        error, slope = map(value_of, jvp(equations, (y,), (self.weakest,)))
        return error, self.size(self.solve(slope) - self.weakest) / self.size(self.weakest)


class _Unformed(Linearization):
    """The same by Krylov solves. That one for a generic vector converges shows it to be regular."""

    def __init__(self, equations: Equations, y: np.ndarray, positive: bool) -> None:
        self.system = self._products = Products(equations, y, positive)
        self.matrix, self._columns = None, np.ones(y.size)
        self.weakest = self.solve(generic(y.shape))

    def solve(self, b: np.ndarray) -> np.ndarray:
        return self._products.iterated(b.astype(float), False, _KRYLOV)

    def compared(self, equations: Equations, y: np.ndarray) -> tuple[np.ndarray, float]:
        error, slope = map(value_of, jvp(equations, (y,), (self.weakest,)))
        change = self.solve(slope - self._products.product(self.weakest))
        return error, self.size(change) / self.size(self.weakest)


def row_maxima(matrix: Matrix) -> np.ndarray:
    return abs(matrix).max(1).toarray().ravel() if issparse(matrix) else abs(matrix).max(1)


def sharpened(
    solver: str,
    equations: Equations,
    start: np.ndarray,
    noise: np.ndarray,
    limits: Limits = (-np.inf, np.inf),
    reach: float = np.inf,
    matrix: Matrix | None = None,
    positive: bool = False,
) -> tuple[np.ndarray, Linearization]:
    """The simple root next to `start`, and the Jacobian there. It raises if there is none.

    Steps within `noise` need not converge, as when the equations are solved to a tolerance
    themselves. No step may be longer than `reach`, and nothing is evaluated beyond `limits`.
    `matrix` is the Jacobian at the start, or close to it, if that is known. With `positive`, a
    Jacobian that is never formed has been seen to be positive definite.
    """
    if matrix is None and is_large_and_dense(equations, start):
        with contextlib.suppress(Unsuitable):
            unformed = functools.partial(_Unformed, equations, positive=positive)
            return _newton(solver, equations, unformed, start, noise, limits, reach)

    def formed(y: np.ndarray) -> Linearization:
        if y is start and matrix is not None:
            return Linearization(solver, matrix)
        return Linearization(solver, plain_jacobian(equations, y))

    return _newton(solver, equations, formed, start, noise, limits, reach)


def _newton(
    solver: str,
    equations: Equations,
    linearized: Callable[[np.ndarray], Linearization],
    start: np.ndarray,
    noise: np.ndarray,
    limits: Limits,
    reach: float,
) -> tuple[np.ndarray, Linearization]:

    def inside(y: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(y, limits[0]), limits[1])

    y, earlier, stalls = start, np.inf, 0
    with np.errstate(all="ignore"):
        error = value_of(equations(y))
        for _ in range(_STEPS):
            linear = linearized(y)
            step = linear.solve(error)
            if not abs(step).max() <= reach:
                raise not_converged(solver, "It stopped at a jump, where there is no root.")
            if (abs(step) <= 4 * np.spacing(abs(y))).all():
                step = np.zeros_like(y)
            # Rounding can make the step zero well before a multiple root.
            trial = (
                step if step.any() else 2.0**-26 * y * linear.weakest / abs(linear.weakest).max()
            )
            moved = inside(y - trial)
            residual, change = linear.compared(equations, moved)
            following = linear.solve(residual) if step.any() else step
            converging = linear.size(following) <= _CONVERGING * linear.size(step)
            if converging and change <= _STEADY:
                return inside(y - step - following), linear
            if (abs(step) <= noise).all() and not (converging and change <= earlier / 2):
                stalls += 1
                if change <= _STEADY or (stalls >= _STALLS and change <= _NOISY):
                    return inside(y - step), linear
            if not change <= _UNSTEADY and abs(step).max() <= _ROUNDING * max(abs(y).max(), 1):
                if linear.compared(equations, inside(y + trial))[1] <= _STEADY:
                    return y, linear  # at a kink, the Jacobian changes on one side only
            if not step.any():
                if change <= _UNSTEADY and not _UNSTEADY < earlier < np.inf:
                    return y, linear
                raise Singular(solver)
            y, error, earlier = moved, residual, change
    creeping = linear.size(following) < linear.size(step) / 2 and _distance(y, start) < 1 / 2
    if creeping and change > _UNSTEADY:
        raise Singular(solver)
    if not (change <= _UNSTEADY and _distance(y, start) <= _SHORT):
        raise not_converged(
            solver, "It stopped where there is no root, or no smooth minimum: Newton's method "
            "does not converge from there.",
        )  # fmt: skip
    raise DerivativeLostError(
        f"Newton's method does not settle at the solution that {solver} found, so it has no "
        "derivative to go by. Either the function has a kink there, which you can smooth or write "
        "as a constraint, or it is noisy, and its own tolerances need tightening."
    )


def _distance(y: np.ndarray, start: np.ndarray) -> float:
    return abs(y - start).max() / max(abs(y).max(), 1)


def refuse_if_short(solver: str, solution: np.ndarray, start: np.ndarray) -> None:
    if _distance(solution, start) > _SHORT:
        raise DerivativeLostError(
            f"{solver} stopped {abs(solution - start).max():.2g} short of the solution, so its "
            "value and the solution's derivative do not belong together. Tighten its tolerances, "
            "or scale the problem."
        )
