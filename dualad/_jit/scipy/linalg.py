"""The solves and factors of `dualad.scipy.linalg`, and the exponential of a small matrix."""

from __future__ import annotations

import functools
import math

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from dualad._jit.capture.array import Captured, NotLowered, lifted
from dualad._jit.capture.calls import called, lowers
from dualad._jit.capture.recorder import LOWERINGS, recorder
from dualad._jit.capture.ties import lower_if_finite, lower_unless
from dualad._jit.lowering.elementwise import stopped, typed, with_derivatives
from dualad._jit.lowering.indexing import within
from dualad._jit.lowering.least_squares import lstsq
from dualad._jit.lowering.linalg import (
    Solver,
    cholesky,
    factorized,
    lu_solver,
    solved,
    triangular_solver,
)
from dualad._jit.program import FLOAT
from dualad._jit.routines import integer
from dualad._rules.algebra.norms import Ord
from dualad._tangents.numeric import Array, generic
from dualad.scipy import linalg
from dualad.scipy.linalg._decompositions import KEEPS_UNUSED_TRIANGLE, square_lu
from dualad.scipy.linalg._triangles import POSITIVE, as_assumed, triangle

_ILL = 1e11  # a rough condition number that is well short of where SciPy warns
_IN_RANGE = 300  # the logarithm of a number whose square is a float
_PIVOT = scipy.linalg.lu_factor(np.eye(1))[1].dtype
_LARGEST_NORM, _LARGEST_SIDE = 100, 32  # beyond which SciPy's method is more accurate, or quicker


def _matrices(*given: ArrayLike) -> list[Captured]:
    """SciPy refuses what is not finite."""
    arrays = [lifted(x) for x in given]
    if any(x.dtype != FLOAT or x.ndim not in (1, 2) or not x.size for x in arrays):
        raise NotLowered
    lower_if_finite(*arrays)
    return arrays


def _definite_solver(a: Captured) -> Solver:
    factor = cholesky(stopped(a))
    forth, back = triangular_solver(factor), triangular_solver(factor, True)
    return lambda b: back(forth(b))


@lowers(linalg.solve)
def _solve(
    a: ArrayLike,
    b: ArrayLike,
    lower: bool = False,
    *,
    check_finite: bool = True,
    assume_a: str | None = None,
) -> Captured:
    a, b = _matrices(a, b)
    a = lifted(as_assumed(a, assume_a, lower))
    solver = _definite_solver(a) if assume_a in POSITIVE else factorized(a)[2]
    condition = np.max(np.sum(abs(stopped(a)), 1)) * abs(solver(lifted(generic((len(a), 2)))))
    lower_unless(~(condition < _ILL), "a matrix keeps being ill-conditioned")
    return solved(a, b, solver).copy()


@lowers(linalg.inv)
def _inv(a: Array, *, check_finite: bool = True) -> Captured:
    return _solve(a, np.eye(len(a)))


@lowers(linalg.det)
def _det(a: ArrayLike, *, check_finite: bool = True) -> Captured:
    return np.linalg.det(*_matrices(a))


@lowers(linalg.cholesky)
def _cholesky(a: ArrayLike, lower: bool = False, *, check_finite: bool = True) -> Captured:
    (a,) = _matrices(a)
    return cholesky(a) if lower else cholesky(a.T).T


@lowers(linalg.cho_factor)
def _cho_factor(
    a: ArrayLike, lower: bool = False, *, check_finite: bool = True
) -> tuple[Array, bool]:
    (a,) = _matrices(a)
    own = np.tri(len(a), dtype=bool)
    unused = a if KEEPS_UNUSED_TRIANGLE else 0
    return np.where(own if lower else own.T, _cholesky(a, lower), unused), lower


@lowers(linalg.solve_triangular)
def _solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: bool = False,
    *,
    check_finite: bool = True,
) -> Captured:
    a, b = _matrices(a, b)
    read = lifted(triangle(a if lower else a.T, True))
    transposed = (trans in (0, "N")) != bool(lower)
    solver = triangular_solver(read, transposed)
    return solved(read.T if transposed else read, b, solver).copy("F")


@lowers(linalg.cho_solve)
def _cho_solve(
    c_and_lower: tuple[Array, bool], b: ArrayLike, *, check_finite: bool = True
) -> Captured:
    factor, lower = c_and_lower
    half = _solve_triangular(factor, b, int(not lower), bool(lower))
    return _solve_triangular(factor, half, int(bool(lower)), bool(lower))


def _permuter(pivots: Captured, back: bool = False) -> Solver:
    return lu_solver(lifted(np.eye(len(pivots))), pivots, back)


@lowers(linalg.lu_factor)
def _lu_factor(a: ArrayLike, *, check_finite: bool = True) -> tuple[Captured, Captured]:
    (a,) = _matrices(a)
    if a.shape != (len(a), len(a)):
        raise NotLowered
    value, pivots, _ = factorized(a, is_shown=True)
    packed = lifted(square_lu(_permuter(pivots)(a), value)) if a.levels else value
    return packed.copy("F"), typed(pivots[:, 0] - 1, _PIVOT)


@lowers(linalg.lu_solve)
def _lu_solve(
    lu_and_piv: tuple[ArrayLike, ArrayLike], b: ArrayLike, *, check_finite: bool = True
) -> Captured:
    (packed, b), rows = _matrices(lu_and_piv[0], b), lifted(lu_and_piv[1])
    if rows.dtype.kind != "i" or packed.shape != rows.shape * 2:
        raise NotLowered
    is_odd = (rows < np.arange(len(rows))) | (stopped(packed).diagonal() == 0)
    lower_unless(is_odd, "a matrix keeps being singular")
    pivots = typed(within(rows, len(rows)) + 1, integer())[:, None]

    def times(a: Captured, x: Captured) -> Captured:
        return _permuter(pivots, True)(lifted(triangle(a, True, True) @ (triangle(a, False) @ x)))

    return solved(packed, b, lu_solver(stopped(packed), pivots), times).copy("F")


@lowers(linalg.eigh)
def _eigh(
    a: ArrayLike, *, lower: bool = True, eigvals_only: bool = False, check_finite: bool = True
) -> object:
    if not eigvals_only:
        raise NotLowered
    return np.linalg.eigvalsh(_matrices(a)[0], "L" if lower else "U")


lowers(linalg.eigvalsh)(functools.partial(_eigh, eigvals_only=True))
lowers(linalg.svdvals)(lambda a, *, check_finite=True: np.linalg.svdvals(*_matrices(a)))
lowers(linalg.pinv)(lambda a, *, check_finite=True: LOWERINGS[np.linalg.pinv](*_matrices(a)))


@lowers(linalg.norm)
def _norm(a: ArrayLike, ord: Ord = None, axis: int | None = None) -> object:
    """SciPy's Euclidean norm is Python's float, and neither overflows nor underflows."""
    (a,) = _matrices(a)
    size = lifted(np.linalg.norm(a, ord, axis))
    lower_unless(~(abs(np.log(stopped(size))) < _IN_RANGE), "a norm keeps being huge or tiny")
    is_pythons = a.ndim == 1 and ord in (None, 2) and axis is None and not size.levels
    return size.standing_for(float) if is_pythons else size


@lowers(linalg.lstsq)
def _lstsq(a: ArrayLike, b: ArrayLike, *, check_finite: bool = True) -> tuple[ArrayLike, ...]:
    """SciPy's versions differ in the form of the other results, which are seldom read."""
    a, b = _matrices(a, b)
    x, squares, _, s = lstsq(a, b)
    with recorder().deriving():
        _, residues, rank, values = called(linalg.lstsq, (stopped(a), stopped(b)), {})
    residues = with_derivatives(residues, squares) if np.size(squares) else residues
    return np.copy(x, "F"), residues, rank, with_derivatives(values, s)


@lowers(linalg.expm)
def _expm(A: ArrayLike) -> Captured:
    """Taylor's series to degree 16, in blocks of four terms, of a matrix halved to norm 3/4."""
    a = lifted(A)
    if a.dtype not in (float, complex) or a.ndim < 2 or not 1 < a.shape[-1] <= _LARGEST_SIDE:
        raise NotLowered
    norm = np.max(np.sum(sum(map(abs, stopped(a).parts())), -1))
    if not (now := norm.now()) < _LARGEST_NORM:
        raise NotLowered
    halvings = max(math.frexp(now / 0.5)[1], 0)  # which leaves room for the matrix to grow
    lower_unless(~(norm <= 0.75 * 2**halvings), "the size of a matrix keeps changing")
    powers = [np.eye(a.shape[-1]), a * 0.5**halvings]
    for _ in range(3):
        powers.append(powers[-1] @ powers[1])
    total = powers[4] * (1 / math.factorial(16))
    for first in 12, 8, 4, 0:
        total = total + sum(powers[k] * (1 / math.factorial(first + k)) for k in range(4))
        total = total @ powers[4] if first else total
    for _ in range(halvings):
        total = total @ total
    return lifted(total)
