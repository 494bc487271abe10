"""The solves and factors of `dualad.scipy.linalg` that NumPy has too, and triangular solves."""

from __future__ import annotations

from typing import Any

import numpy as np

from dualad._jit.capture.array import Captured, NotLowered, lifted
from dualad._jit.capture.calls import lowers
from dualad._jit.capture.ties import lower_if_finite
from dualad._jit.lowering.elementwise import where
from dualad._jit.lowering.linalg import cholesky, inverse, solve, solved, triangular_solver
from dualad._jit.program import FLOAT
from dualad.scipy import linalg


def _matrices(*given: Any) -> list[Captured]:
    """SciPy refuses what is not finite."""
    arrays = [lifted(x) for x in given]
    if any(x.dtype != FLOAT or x.ndim not in (1, 2) or not x.size for x in arrays):
        raise NotLowered
    lower_if_finite(*arrays)
    return arrays


@lowers(linalg.solve)
def _solve(a: Any, b: Any, *, check_finite: bool = True) -> Captured:
    return solve(*_matrices(a, b))


@lowers(linalg.inv)
def _inv(a: Any, *, check_finite: bool = True) -> Captured:
    return inverse(*_matrices(a))


@lowers(linalg.cholesky)
def _cholesky(a: Any, lower: bool = False, *, check_finite: bool = True) -> Captured:
    (a,) = _matrices(a)
    return cholesky(a) if lower else cholesky(a.T).T


@lowers(linalg.cho_factor)
def _cho_factor(a: Any, lower: bool = False, *, check_finite: bool = True) -> tuple[Any, bool]:
    (a,) = _matrices(a)
    own = np.tri(len(a), dtype=bool)
    return np.where(own if lower else own.T, _cholesky(a, lower), a), lower


@lowers(linalg.solve_triangular)
def _solve_triangular(
    a: Any, b: Any, trans: int | str = 0, lower: bool = False, *, check_finite: bool = True
) -> Captured:
    a, b = _matrices(a, b)
    triangle = where(np.tri(len(a), dtype=bool), a if lower else a.T, 0)
    transposed = (trans in (0, "N")) != bool(lower)
    solver = triangular_solver(triangle, transposed)
    return solved(triangle.T if transposed else triangle, b, solver).copy()


@lowers(linalg.cho_solve)
def _cho_solve(c_and_lower: tuple[Any, bool], b: Any, *, check_finite: bool = True) -> Captured:
    factor, lower = c_and_lower
    half = _solve_triangular(factor, b, int(not lower), bool(lower))
    return _solve_triangular(factor, half, int(bool(lower)), bool(lower))
