"""A large Jacobian that is dense, used through its products with vectors and never formed."""

from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg, gcrotmk

from dualad._dual import value_of, varies
from dualad._dual.context import activity
from dualad._errors import DerivativeLostError
from dualad._tangents.numeric import Array
from dualad._transforms.directional import pushforward
from dualad._transforms.jacobians import vjp
from dualad.scipy._shared.systems import General, System

LARGE = 1500  # unknowns, from which factoring a dense matrix costs more than a few Krylov solves
_DENSE_SHARE = 0.2
_TOLERANCE = 1e-11  # of the solves that give derivatives
_CYCLE = 30  # products between two restarts of GCROT


class Unsuitable(Exception):
    """The matrix has to be formed after all."""


def is_large_and_dense(equations: Callable[[Array], Array], y: np.ndarray) -> bool:
    """Judged by three columns."""
    if y.size < LARGE:
        return False
    seeds = np.arange(y.size) == y.size * np.array([[2], [3], [5]]) // 7
    columns = value_of(pushforward(equations, (y,), (seeds.astype(float),))[1])
    return np.count_nonzero(columns, axis=1).min() > _DENSE_SHARE * y.size


class Products(System):
    """It keeps the record of one run, so it stays right whatever the function's data do later.

    With `positive`, the matrix is a Hessian, and conjugate gradients check that it is definite.
    """

    real = True

    def __init__(self, equations: Callable[[Array], Array], y: np.ndarray, positive: bool) -> None:
        self._n, self._positive, self._cost = y.size, positive, 1
        self._formed: System | None = None
        try:
            value, back = vjp(equations, y, mode="reverse")
            forth = back if positive else vjp(lambda v: back(v)[0], 0 * y, mode="reverse")[1]
        except DerivativeLostError:  # a custom rule may serve the first order only
            raise Unsuitable from None
        if varies(value):  # each product would pay for the enclosing derivatives
            raise Unsuitable
        self._pullbacks = forth, back

    def product(self, v: np.ndarray, transposed: bool = False) -> np.ndarray:
        return self._pullbacks[transposed](v)[0]

    def iterated(self, b: np.ndarray, transposed: bool, tolerance: float) -> np.ndarray:
        """One solve, which gives up after about as many products as would form the matrix."""
        count = 0

        def product(v: np.ndarray) -> np.ndarray:
            nonlocal count
            count += 1
            result = self.product(v, transposed)
            if not np.isfinite(result).all() or (self._positive and v @ result < 0):
                raise Unsuitable
            return result

        operator = LinearOperator((self._n, self._n), product, dtype=float)
        with activity(False):
            if self._positive:
                x, failed = cg(operator, b, rtol=tolerance, maxiter=self._n // 2)
            else:
                cycles = self._n // (2 * _CYCLE) + 1
                x, failed = gcrotmk(operator, b, rtol=tolerance, maxiter=cycles, m=_CYCLE)
        if failed:
            raise Unsuitable
        self._cost = max(self._cost, count)
        return x

    def solve(self, b: np.ndarray, transposed: bool) -> np.ndarray:
        if b.dtype.kind == "c":
            return self.solve(b.real, transposed) + 1j * self.solve(b.imag, transposed)
        rows = b.mT.reshape(-1, self._n).astype(float)
        if self._formed is None and len(rows) * self._cost <= self._n:
            try:
                solutions = [self.iterated(row, transposed, _TOLERANCE) for row in rows]
                return np.reshape(solutions, b.mT.shape).mT
            except Unsuitable:
                pass
        if self._formed is None:
            self._formed = General(np.stack([self.product(v, True) for v in np.eye(self._n)]))
        return self._formed.solve(b, transposed)
