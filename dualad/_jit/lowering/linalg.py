"""Solves and inverses, and the determinants and Cholesky factors of real matrices.

LAPACK gives each value. Its derivatives are those of the chord method, started from that value:
each step reuses the factorization, and gets one more order right.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from dualad._jit.capture.array import Captured, NotLowered, empty, lifted
from dualad._jit.capture.calls import lowers
from dualad._jit.capture.opening import levels_in
from dualad._jit.capture.recorder import Lowering, recorder
from dualad._jit.capture.ties import lower_if_finite, lower_unless
from dualad._jit.lowering.elementwise import attached, from_parts, stopped, typed, where
from dualad._jit.program import FLOAT, Call
from dualad._jit.routines import Routine, integer

Solver = Callable[[Captured], Captured]

_CANCELLED = 1e-7  # the share of its terms below which a determinant needs pivoting
_SINGULAR = "a matrix is singular, or not positive definite"


def _routine(routine: Routine, *arrays: Captured, rows_of_integers: int = 0) -> list[Captured]:
    lead = np.broadcast_shapes(*(x.shape[:-2] for x in arrays))
    ins = [lifted(np.broadcast_to(x, lead + x.shape[-2:])).as_view() for x in arrays]
    outs = [empty(lead + arrays[-1].shape[:-3:-1], FLOAT).mT]
    outs += [empty((*lead, rows_of_integers, 1), integer())] if rows_of_integers else []
    recorder().call(Call(routine, ins, [x.as_view() for x in outs]))
    return outs


def _doubles(*given: ArrayLike) -> tuple[np.dtype, list[Captured]]:
    """The dtype of the result, and the operands in double precision."""
    arrays = [lifted(x) for x in given]
    if any(x.imaginary or not x.size for x in arrays):
        raise NotLowered
    is_single = all(x.dtype == np.float32 for x in arrays)
    return arrays[0].dtype if is_single else FLOAT, [typed(x, FLOAT) for x in arrays]


def refined(value: Captured, correction: Solver, order: int) -> Captured:
    estimate = value
    for _ in range(order):
        estimate = estimate + correction(estimate)
    return attached(value, estimate)


def _diagonal(a: Captured) -> Captured:
    return a.diagonal(0, -2, -1)


def factorized(
    a: Captured, is_checked: bool = True, is_shown: bool = False
) -> tuple[Captured, Captured, Solver]:
    factors, pivots = _routine(
        Routine("getrf", False, is_shown), stopped(a), rows_of_integers=a.shape[-1]
    )
    if is_checked:
        lower_unless(_diagonal(factors) == 0, _SINGULAR)
        lower_if_finite(_diagonal(factors))
    return factors, pivots, lu_solver(factors, pivots)


def lu_solver(factors: Captured, pivots: Captured, transposed: bool = False) -> Solver:
    """The pivots are a column, and count from 1. No pivot lies above the diagonal."""
    return lambda b: _routine(Routine("getrs", transposed), factors, pivots, b)[0]


def solved(a: Captured, b: Captured, solver: Solver, times: Lowering = np.matmul) -> Captured:
    """The x with times(a, x) = b, from what solves that for the values of a."""
    if b.ndim == 1:
        return solved(a, b[:, None], solver, times)[..., 0]
    if not a.levels:
        return solver(b)
    order = levels_in(a, b).bit_count()
    return refined(solver(stopped(b)), lambda x: solver(b - times(a, x)), order)


@lowers(np.linalg.solve)
def solve(a: ArrayLike, b: ArrayLike) -> Captured:
    if np.result_type(a := lifted(a), b := lifted(b)) == np.complex128:
        return _complex_solve(a, b) if b.ndim > 1 else _complex_solve(a, b[:, None])[..., 0]
    dtype, (a, b) = _doubles(a, b)
    return typed(solved(a, b, factorized(a)[2]), dtype).copy()


def _complex_solve(a: Captured, b: Captured) -> Captured:
    """As a real system of twice the size, with the real parts above the imaginary ones."""
    rows = np.concatenate([a.real, -a.imag], -1), np.concatenate([a.imag, a.real], -1)
    x = solve(np.concatenate(rows, -2), np.concatenate([b.real, b.imag], -2))
    return from_parts(np.dtype(complex), *np.split(x, 2, -2))


def _identity(a: Captured) -> Captured:
    return lifted(np.eye(a.shape[-1]))


@lowers(np.linalg.inv)
def inverse(a: Captured) -> Captured:
    if a.dtype == complex:
        return _complex_solve(a, _identity(a))
    dtype, (a,) = _doubles(a)
    value = factorized(a)[2](_identity(a))
    result = refined(value, lambda x: value @ (_identity(a) - a @ x), a.levels.bit_count())
    return typed(result, dtype).copy()


def _log_determinant(a: Captured) -> tuple[Captured, Captured, Captured]:
    """The diagonal of U with the sign of the pivoting, and log(det(a) / det(its values))."""
    factors, pivots, solver = factorized(a)
    swaps = np.sum(pivots[..., 0] != np.arange(1, a.shape[-1] + 1), -1)
    change, inverse = a - stopped(a), solver(_identity(a))
    term, growth, order = inverse, lifted(0.0), a.levels.bit_count()
    for k in range(1, order + 1):  # the series of the trace of log(1 + inverse @ change)
        growth = growth + np.sum(term.mT * change, (-2, -1)) / k
        term = -(term @ change @ inverse)
    return _diagonal(factors), 1.0 - 2.0 * (swaps & 1), growth


@lowers(np.linalg.slogdet)
def _slogdet(a: ArrayLike) -> object:
    dtype, (a,) = _doubles(a)
    diagonal, sign, growth = _log_determinant(a)
    parts = sign * np.prod(np.sign(diagonal), -1), np.sum(np.log(abs(diagonal)), -1) + growth
    return type(np.linalg.slogdet(np.eye(1)))(*[typed(part, dtype) for part in parts])


@lowers(np.linalg.det)
def _det(a: ArrayLike) -> Captured:
    dtype, (a,) = _doubles(a)
    if a.shape[-1] in (2, 3):
        if a.shape[-1] == 2:
            det = a[..., 0, 0] * a[..., 1, 1] - a[..., 0, 1] * a[..., 1, 0]
        else:
            det = np.sum(a[..., 0, :] * np.cross(a[..., 1, :], a[..., 2, :]), -1)
        bound = np.prod(np.sum(abs(stopped(a)), -1), -1)
        lower_unless(~(abs(stopped(det)) > _CANCELLED * bound), _SINGULAR)
        return typed(det, dtype)
    diagonal, sign, growth = _log_determinant(a)
    size = np.exp(np.sum(np.log(abs(diagonal)), -1) + growth)
    return typed(sign * np.prod(np.sign(diagonal), -1) * size, dtype)


def triangular_solver(lower: Captured, transposed: bool = False) -> Solver:
    lower_unless(~(abs(_diagonal(stopped(lower))) > 0), _SINGULAR)
    return lambda b: _routine(Routine("trtrs", transposed), stopped(lower), b)[0]


@lowers(np.linalg.cholesky)
def cholesky(a: ArrayLike) -> Captured:
    dtype, (a,) = _doubles(a)
    n = a.shape[-1]
    overwritten, status = _routine(Routine("potrf"), stopped(a), rows_of_integers=1)
    lower_unless(status != 0, _SINGULAR)
    is_lower = np.tri(n, dtype=bool)
    value, whole = where(is_lower, overwritten, 0), where(is_lower, a, a.mT)
    solver = triangular_solver(value)

    def correction(factor: Captured) -> Captured:
        residual = solver(solver(whole - factor @ factor.mT).mT)
        return value @ (residual * (np.tri(n) - np.eye(n) / 2))

    return typed(refined(value, correction, a.levels.bit_count()), dtype).copy()
