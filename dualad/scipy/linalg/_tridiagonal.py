"""Eigenpairs of a symmetric tridiagonal T, each at a cost that is linear in its size.

T v = w v gives dw = v' dT v and (T - w) dv = (dw - dT) v. That system is singular, so it is solved
with the largest entry of v held, and the part along v is then taken out (Nelson's method).
Here the vectors are the rows of an array.
"""

from inspect import unwrap

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from dualad._dual import constant, value_of, varies
from dualad._rules.algebra.matrices import undefined
from dualad._rules.kinds import primitive
from dualad._tangents import Tangent
from dualad._tangents.numeric import Array
from dualad.scipy._shared.results import revalued
from dualad.scipy._shared.systems import Banded, solved_tangent
from dualad.scipy._shared.wrapping import Function, double_array, wraps
from dualad.scipy.linalg._results import all_revalued

_eigh_tridiagonal = scipy.linalg.eigh_tridiagonal
_eigvalsh_tridiagonal = scipy.linalg.eigvalsh_tridiagonal


def _value_tangent(dd: Tangent | None, de: Tangent | None, v: Array) -> Tangent:
    return (dd and (v * v) @ dd) + (de and (2 * v[:, 1:] * v[:, :-1]) @ de)  # type: ignore[operator]


@primitive(inputs=2)
def _values(d: Array, e: Array, values: np.ndarray, vectors: np.ndarray) -> object:
    w, v = _pairs(d, e, values, vectors) if varies(d) or varies(e) else (values, vectors)
    return w, lambda dd, de: _value_tangent(dd, de, v)


@primitive(inputs=2)
def _pairs(d: Array, e: Array, values: np.ndarray, vectors: np.ndarray) -> object:
    w, v = _pairs(d, e, values, vectors) if varies(d) or varies(e) else (values, vectors)

    def tangent_of(dd: Tangent | None, de: Tangent | None) -> object:
        count, n = v.shape
        moved = dd and dd * v
        if de is not None and n > 1:
            rows, padded = np.arange(n), np.pad(v, ((0, 0), (1, 1)))
            moved = de[rows.clip(1) - 1] * padded[:, :-2] + moved
            moved = de[rows.clip(0, n - 2)] * padded[:, 2:] + moved
        dw = _value_tangent(dd, de, v)
        if moved is None:
            return dw, None
        repeated = _repeated(value_of(d), value_of(e), values, vectors.dtype)[:, None]
        free = (np.arange(n) != abs(vectors).argmax(-1)[:, None]) & ~repeated
        # The systems of all the vectors, end to end.
        beside, edge = np.where(free[:, 1:] & free[:, :-1], e, 0), np.zeros((count, 1))
        above, below = np.concatenate([edge, beside], 1), np.concatenate([beside, edge], 1)
        band = np.stack([above, np.where(free, d - w[:, None], 1), below]).reshape(3, -1)
        sides = (dw[:, None] * v - moved).mask(free).reshape((v.size, 1))
        z = solved_tangent(band, sides, Banded(band, 1, 1)).reshape(v.shape)
        return dw, undefined(z - (z * v).sum(1, keepdims=True) * v, repeated, moved, v)

    return (w, v), tangent_of


def _repeated(d: np.ndarray, e: np.ndarray, w: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Which of these eigenvalues rounding cannot tell from another, whether selected or not."""
    rounding = 10 * np.finfo(dtype).eps * (abs(d).max() + 2 * abs(e).max(initial=0))
    rounding = max(rounding, np.finfo(float).tiny)
    close = np.diff(w) <= rounding
    repeated = np.r_[close, False] | np.r_[False, close]
    for end in (0, -1) if len(w) < len(d) else ():
        around = w[end] - rounding, w[end] + rounding
        repeated[end] |= len(_eigvalsh_tridiagonal(d, e, "v", around, tol=rounding)) > 1
    return repeated


@wraps(_eigh_tridiagonal)
def eigh_tridiagonal(
    by_scipy: Function,
    d: ArrayLike,
    e: ArrayLike,
    eigvals_only: bool,
    select: str,
    select_range: tuple[float, float] | None,
    **_: object,
) -> object:
    """`scipy.linalg.eigh_tridiagonal`, in both diagonals. No dense matrix is formed.

    >>> dualad.grad(lambda d: eigh_tridiagonal(d, [1.0])[0][0])(np.zeros(2)).round(9)
    array([0.5, 0.5])
    """
    result = by_scipy()
    if not (result if eigvals_only else result[0]).size:
        return constant(result)
    if eigvals_only:
        w, v = _eigh_tridiagonal(value_of(d), value_of(e), False, select, value_of(select_range))
    else:
        w, v = result
    stack, rule = w.shape[:-1], _values if eigvals_only else _pairs
    d, e = (np.broadcast_to(x, stack + x.shape[-1:]) for x in map(double_array, (d, e)))
    found = [rule(d[i], e[i], w[i].copy(), v[i].T.copy()) for i in np.ndindex(stack)]
    if eigvals_only:
        return revalued(np.stack(found), result)
    w, v = map(np.stack, zip(*found))
    return all_revalued([w, v.mT], result)


@wraps(_eigvalsh_tridiagonal)
def eigvalsh_tridiagonal(by_scipy: Function, **arguments: object) -> Array:
    """`scipy.linalg.eigvalsh_tridiagonal`, in both diagonals.

    >>> dualad.derivative(lambda k: eigvalsh_tridiagonal([0.0, 0.0], [k]))(2.0).round(9)
    array([-1.,  1.])
    """
    return unwrap(eigh_tridiagonal)(by_scipy, **arguments, eigvals_only=True)
