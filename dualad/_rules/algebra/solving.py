"""Linear systems, inverses and the Cholesky factor."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from dualad._dual import as_array, plain, value_of, varies
from dualad._rules.algebra.matrices import adjoint, as_read, inverse_of_lower, mapped
from dualad._rules.kinds import Linearized, composed, delegates, primitive
from dualad._tangents import LinearMap, Tangent
from dualad._tangents.numeric import Array, is_complex, widened
from dualad._tangents.tangent import Linear

_SMALL = 40  # up to this order an inverse costs little more than a factorization
# Up to this one it costs less than a turn to SciPy, whose BLAS threads compete with NumPy's.
_MEDIUM = 400


class _Factors:
    """One factorization of a matrix, for the solution, its tangents and their adjoints alike."""

    nbytes: int

    def solve(self, b: np.ndarray, transposed: bool) -> np.ndarray:
        columns = np.moveaxis(b, -2, 0)
        x = self._solve_columns(columns.reshape(len(columns), -1), transposed)
        return np.ascontiguousarray(np.moveaxis(x.reshape(columns.shape), 0, -2))

    def _solve_columns(self, b: np.ndarray, transposed: bool) -> np.ndarray:
        raise NotImplementedError


class _Inverse(_Factors):
    """The first solve, which is that of the value, yields the inverse for the later ones."""

    def __init__(self, a: np.ndarray) -> None:
        self._matrix, self._is_inverted, self.nbytes = a, False, a.nbytes

    def _solve_columns(self, b: np.ndarray, transposed: bool) -> np.ndarray:
        a = self._matrix
        if self._is_inverted:
            return (a.T if transposed else a) @ b
        both = np.linalg.solve(a, np.hstack([np.eye(len(a)), b]))
        inverse = both[:, : len(a)]
        self._matrix, self._is_inverted = (inverse if is_complex(a) else inverse.real).copy(), True
        return both[:, len(a) :].copy()


class _LU(_Factors):
    """NumPy keeps its own factors to itself, so these are SciPy's."""

    def __init__(self, a: np.ndarray) -> None:
        from scipy.linalg import get_lapack_funcs

        getrf, self._getrs = get_lapack_funcs(("getrf", "getrs"), (a,))
        self._lu, self._pivots, singular = getrf(a.T)  # the transpose is in LAPACK's order
        self.nbytes = a.nbytes
        if singular:
            raise np.linalg.LinAlgError("Singular matrix")

    def _solve_columns(self, b: np.ndarray, transposed: bool) -> np.ndarray:
        if is_complex(b) and not is_complex(self._lu):
            return self.solve(b.real, transposed) + 1j * self.solve(b.imag, transposed)
        return self._getrs(self._lu, self._pivots, b, 1 - transposed)[0]


@composed(np.linalg.solve)
def _solve(a: ArrayLike, b: ArrayLike) -> Array:
    a, b = as_array(a), as_array(b)
    matrix = value_of(a)  # the solution is linear in b alone
    usual = a.ndim == 2 and b.size and b.shape[-2:][:1] == a.shape[:1] == a.shape[1:]
    if not usual or len(a) <= _SMALL or a.dtype.char not in "dD" or b.dtype.char not in "dD":
        return _solution(a, b)
    factors = _Inverse(matrix) if len(a) <= _MEDIUM else _LU(matrix)
    x = _by_factors(a, b[:, None] if b.ndim == 1 else b, factors, False)
    return x.reshape(b.shape).copy() if b.ndim == 1 else x


@primitive(inputs=2, linear={1}, role="solve")
def _solution(a: Array, b: Array) -> Linearized:
    """A X = B gives dA X + A dX = dB, so dX = inv(A) (dB - dA X)."""
    x = np.linalg.solve(a, b)

    def tangent_of(da: Tangent | None, db: Tangent | None) -> Tangent:
        columns = x[..., None] if b.ndim == 1 else x
        db = db and (db.reshape((*b.shape, 1)) if b.ndim == 1 else db)
        residual = db - da @ columns if da else db
        return (np.linalg.inv(widened(a)) @ residual.broadcast_to(columns.shape)).reshape(x.shape)  # type: ignore[union-attr]

    return x, tangent_of


@primitive(inputs=2, linear={1}, role="solve")
def _by_factors(a: Array, b: Array, factors: _Factors, transposed: bool) -> Linearized:
    """The same, for the matrix or its transpose. `a` may be None if it is constant."""
    nested = varies(a) or varies(b)
    x = _by_factors(a, b, factors, transposed) if nested else factors.solve(b, transposed)

    def tangent_of(da: Tangent | None, db: Tangent | None) -> Tangent:
        kept = a.copy() if varies(a) else None
        residual = db - (da and (da.mT if transposed else da) @ x)  # type: ignore[operator]
        step = LinearMap(
            lambda d: _by_factors(kept, d, factors, transposed),
            lambda g: _by_factors(kept, g.conj(), factors, not transposed).conj(),
            x.shape,
            x.ndim - 2,
            is_complex(x),
            factors.nbytes,
        )
        return residual.apply(step)

    return x, tangent_of


@primitive(np.linalg.inv)
def _inv(a: Array) -> Linearized:
    """A Y = I gives dA Y + A dY = 0, so dY = -Y dA Y."""
    value = np.linalg.inv(a)

    def tangent_of(da: Tangent) -> Tangent:
        y = widened(value)
        return mapped(lambda d: -y @ d @ y, da, y.shape)

    return value, tangent_of


@primitive(np.linalg.cholesky)
def _cholesky(a: Array, /, *, upper: bool = False) -> Linearized:
    """L L' = A gives W dA W' = W dL + (W dL)', where W = inv(L) and ' is the adjoint.

    W dL is lower triangular with a real diagonal, so it is the lower half of the left-hand side.
    """
    value = np.linalg.cholesky(a, upper=upper)

    def tangent_of(da: Tangent) -> Tangent:
        low = widened(adjoint(value) if upper else value)
        w, n = inverse_of_lower(low), low.shape[-1]
        half = np.tri(n) - np.eye(n) / 2

        def cholesky(d: Linear) -> Linear:
            return low @ (half * (w @ d @ adjoint(w)))

        d = mapped(cholesky, as_read(da, upper), low.shape)
        return adjoint(d) if upper else d

    return value, tangent_of


delegates(np.linalg.tensorinv)


@composed(np.linalg.tensorsolve)
def _tensorsolve(a: ArrayLike, b: ArrayLike, axes: Sequence[int] | None = None) -> Array:
    a, b = as_array(a), as_array(b)
    moved = a if axes is None else np.moveaxis(a, list(axes), range(-len(axes), 0))
    shape = moved.shape[b.ndim - a.ndim :]
    n = math.prod(shape)
    if a.size != n * n:
        return np.linalg.tensorsolve(plain(a), plain(b), axes)  # NumPy's error
    return np.linalg.solve(moved.reshape(n, n), b.ravel()).reshape(shape)
