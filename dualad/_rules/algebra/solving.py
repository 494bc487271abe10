"""Linear systems, inverses and the Cholesky factor.

Only NumPy's LAPACK is used. SciPy's could share a factorization between value and tangent, but its
threads and NumPy's compete for the cores, which costs many times more than factorizing twice.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from dualad._dual import as_array, plain, value_of
from dualad._rules.algebra.formulas import is_complex
from dualad._rules.algebra.matrices import adjoint, as_read, mapped, private
from dualad._rules.kinds import composed, primitive
from dualad._tangents import Tangent, apply_linear
from dualad._tangents.numeric import widened

_SMALL = 40  # up to this order an inverse costs little more than a factorization


@composed(np.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
    value_of(a)  # the solution is linear in b alone
    return _solution(as_array(a), as_array(b))


@primitive(inputs=2, linear=True)
def _solution(a: Any, b: Any) -> Any:
    """A X = B gives dA X + A dX = dB, so dX = inv(A) (dB - dA X)."""
    x = np.linalg.solve(a, b)

    def tangent_of(da: Any, db: Any) -> Tangent:
        columns = x[..., None] if b.ndim == 1 else x
        db = db and (db.reshape((*b.shape, 1)) if b.ndim == 1 else db)
        residual = db - da @ columns if da else db
        return _solved(a, residual.broadcast_to(columns.shape)).reshape(x.shape)

    return x, tangent_of


def _solved(a: Any, t: Tangent) -> Tangent:
    """inv(a) @ t, with one factorization for all directions."""
    n, width = t.shape[-2:]
    shared = math.prod(a.shape[:-2]) < math.prod(t.shape[:-2])
    if n <= _SMALL or shared or (width > 1 and width * t.tag.count > n):
        return np.linalg.inv(widened(a)) @ t
    late = not t.tag.few and not is_complex(a)  # only many directions repay a copy of a
    a = private(a) if late else widened(a)

    def solve(d: Any) -> Any:
        columns = np.moveaxis(d, 0, -1)
        x = np.linalg.solve(a, columns.reshape((*t.shape[:-1], -1)))
        return np.moveaxis(x.reshape(columns.shape), -1, 0)

    def transposed(weights: Any) -> Any:
        return np.linalg.solve(a.mT, weights)

    return apply_linear(solve, t, t.shape, t.ndim - 2, transposed if late else None)


@primitive(np.linalg.inv)
def _inv(a: Any) -> Any:
    """A Y = I gives dA Y + A dY = 0, so dY = -Y dA Y."""
    value = np.linalg.inv(a)

    def tangent_of(da: Tangent) -> Tangent:
        y = private(value)

        def inv(d: Any) -> Any:
            return -y @ d @ y

        return mapped(inv, da, y.shape, None if is_complex(y) else lambda g: -y.mT @ g @ y.mT)

    return value, tangent_of


@primitive(np.linalg.cholesky)
def _cholesky(a: Any, /, *, upper: bool = False) -> Any:
    """L L' = A gives W dA W' = W dL + (W dL)', where W = inv(L) and ' is the adjoint.

    W dL is lower triangular with a real diagonal, so it is the lower half of the left-hand side.
    """
    value = np.linalg.cholesky(a, upper=upper)

    def tangent_of(da: Tangent) -> Tangent:
        low = private(adjoint(value) if upper else value)
        w, n = np.linalg.inv(low), low.shape[-1]
        half = np.tri(n) - np.eye(n) / 2

        def cholesky(d: Any) -> Any:
            return low @ (half * (w @ d @ adjoint(w)))

        transposed = None if is_complex(w) else lambda g: w.mT @ (half * (low.mT @ g)) @ w
        d = mapped(cholesky, as_read(da, upper), low.shape, transposed)
        return adjoint(d) if upper else d

    return value, tangent_of


@composed(np.linalg.tensorinv)
def _tensorinv(a: Any, ind: int = 2) -> Any:
    a = as_array(a)
    if ind <= 0:
        return np.linalg.tensorinv(plain(a), ind)  # NumPy's error
    inverse = np.linalg.inv(a.reshape(math.prod(a.shape[ind:]), -1))
    return inverse.reshape(a.shape[ind:] + a.shape[:ind])


@composed(np.linalg.tensorsolve)
def _tensorsolve(a: Any, b: Any, axes: Any = None) -> Any:
    a, b = as_array(a), as_array(b)
    moved = a if axes is None else np.moveaxis(a, list(axes), range(-len(axes), 0))
    shape = moved.shape[b.ndim - a.ndim :]
    n = math.prod(shape)
    if a.size != n * n:
        return np.linalg.tensorsolve(plain(a), plain(b), axes)  # NumPy's error
    return np.linalg.solve(moved.reshape(n, n), b.ravel()).reshape(shape)
