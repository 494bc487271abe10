"""Determinants, which are polynomials, and so have derivatives of every order at every matrix."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dualad._dual import as_array, plain, value_of
from dualad._dual.operands import order_of
from dualad._rules.algebra.matrices import adjoint, inverse_of_lower, inverse_or_nan
from dualad._rules.formulas import valued
from dualad._rules.kinds import Linearized, composed, primitive
from dualad._tangents import Tangent
from dualad._tangents.numeric import Array, is_complex, widened

_NEXT, _PREVIOUS = np.array([1, 2, 0]), np.array([2, 0, 1])
# Flat positions in a 3 by 3 matrix of p, q, r and s, where each cofactor is p q - r s.
_MINORS = [
    3 * i[:, None] + j
    for i, j in [(_NEXT, _NEXT), (_PREVIOUS, _PREVIOUS), (_NEXT, _PREVIOUS), (_PREVIOUS, _NEXT)]
]
_FEW_ENTRIES = 500  # up to which the derivative of an inverse is cheap, although it is dense
_LARGE = 48  # from this order a Cholesky factor is worth trying for
_FEW_ORDERS = 3  # beyond which cofactors of cofactors are too many
_EXPANDED = 8  # rows of the block that is expanded in minors, of which it has 2**8
_SignAndLog: Any = type(np.linalg.slogdet(np.eye(0)))


@composed(np.linalg.det)
def _determinant(a: ArrayLike) -> Array:
    a = as_array(a)
    if order_of(a) <= _FEW_ORDERS or a.ndim < 2 or a.shape[-1] <= 3 or not a.size:
        return _det(a)
    value = np.linalg.det(plain(a))
    return valued(value, lambda: _to_any_order(widened(a)))


def _to_any_order(a: Array) -> Array:
    """det(A) = det(P) det(S - R inv(P) Q), with B cut as in `_by_rotation`.

    The second factor has the smallest singular values, and is found without dividing.
    """
    here, n = value_of(a), a.shape[-1]
    if n <= _EXPANDED:
        return _by_expansion(a)
    regular = np.isfinite(here).all((-2, -1))
    u, s, vh = np.linalg.svd(np.where(regular[..., None, None], here, 0))
    lost = int((s <= 1e-13 * s[..., :1])[regular].sum(-1).max(initial=0))
    r = n - max(_EXPANDED, min(lost, order_of(a) + 1))
    size = np.where((s > 1e-50 * s[..., :1]) & (np.arange(n) < r), s, 1)
    b = adjoint(u) @ (a - here) @ adjoint(vh) / size[..., None]
    b = b + np.where(np.arange(n) < r, 1, s)[..., None] * np.eye(n)
    p, q = b[..., :r, :r], b[..., :r, r:]
    sign, logarithm = np.linalg.slogdet(p)
    rest = (_by_expansion if n - r == _EXPANDED else _by_products)(
        b[..., r:, r:] - b[..., r:, :r] @ np.linalg.inv(p) @ q
    )
    return np.linalg.det(u @ vh) * s[..., :r].prod(-1) * sign * np.exp(logarithm) * rest


def _by_expansion(a: Array) -> Array:
    """Laplace's expansion, in which each minor of the first rows is found once."""
    minors = a[..., 0, :]
    for row in range(1, a.shape[-1]):
        columns, smaller = _subsets(a.shape[-1], row + 1)
        signs = (-1.0) ** np.arange(row, -1, -1)
        minors = (a[..., row, columns] * minors[..., smaller]) @ signs
    return minors[..., 0]


def _by_products(a: Array) -> Array:
    """For a larger block, whose value is zero, by Bird's algorithm without divisions."""
    n, x = a.shape[-1], a
    later = np.tri(n, k=-1)
    for _ in range(n - 1):
        x = (np.triu(x, 1) - (np.linalg.diagonal(x) @ later)[..., None] * np.eye(n)) @ a
    return (-1) ** (n - 1) * x[..., 0, 0]


@functools.cache
def _subsets(n: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Each choice of k among n, and for each member, the number of the choice that lacks it."""
    numbers = {c: i for i, c in enumerate(itertools.combinations(range(n), k - 1))}
    chosen = list(itertools.combinations(range(n), k))
    return np.array(chosen), np.array(
        [[numbers[c[:j] + c[j + 1 :]] for j in range(k)] for c in chosen]
    )


@primitive()
def _det(a: Array) -> Linearized:
    """d det(A) is the sum of dA times the cofactors."""
    value = np.linalg.det(a)
    return value, lambda da: da.weighted_sum(_cofactors(widened(a), value), 2) if a.size else None


def _cofactors(a: Array, det: Array) -> Array:
    """det(A) inv(A)^T where that is accurate, and otherwise a form that divides by nothing small.

    The quotient itself is accurate unless A is singular or its determinant is out of range. Each
    further derivative of it cancels as many digits as the condition number has.
    """
    n, order = a.shape[-1], order_of(a)
    if n <= max(3, order + 1):
        return _by_minors(a)
    det = det if det.dtype == a.dtype else np.linalg.det(a)
    size = abs(value_of(det))
    good = (size > 1e-290) & (size < np.inf)
    y = np.linalg.inv(a if good.all() else np.where(good[..., None, None], a, np.eye(n)))
    largest = abs(value_of(a)).max((-2, -1))
    condition = largest * abs(value_of(y)).max((-2, -1))
    good &= (condition < np.inf) & (condition**order < 1e3)
    cofactors = det[..., None, None] * y.mT
    bad = np.asarray(~good & (largest < np.inf))  # a NaN or an infinity in A stays one
    if bad.any():
        cofactors[bad] = _by_rotation(a[bad], order + 1)
    return cofactors


def _by_minors(a: Array) -> Array:
    *batch, n, _ = a.shape
    if n == 1:
        return np.ones(a.shape)
    if n == 3:
        flat = a.reshape((*batch, 9))
        p, q, r, s = (flat[..., at] for at in _MINORS)
        return p * q - r * s
    signs = (-1.0) ** np.add.outer(range(n), range(n))
    if n == 2:
        return signs * a[..., ::-1, ::-1]
    others = np.nonzero(~np.eye(n, dtype=bool))[1].reshape(n, n - 1)
    return signs * np.linalg.det(a[..., others[:, None, :, None], others[:, None]])


def _by_rotation(a: Array, k: int) -> Array:
    """Cofactors that can be differentiated k - 1 times, whatever the rank.

    Constant rotations give B = U' A V, whose value is the diagonal of singular values. Cut it into
    [[P, Q], [R, S]] so that the k smallest are in S. With Z = S - R inv(P) Q,

        adj(B) = det(P) (det(Z) [[inv(P), 0], [0, 0]] + [[-inv(P) Q], [I]] adj(Z) [-R inv(P), I]),

    and Z is small enough for minors. If even P is singular, the rank is below n - k, and the
    determinant's first k derivatives all vanish.
    """
    here = value_of(a)
    n = a.shape[-1]
    r = n - k
    u, s, vh = np.linalg.svd(here)
    vanishes = s[:, r - 1] <= 1e-50 * s[:, 0]
    b = np.where(vanishes[:, None], 1, s)[:, None] * np.eye(n)
    b = b + adjoint(u) @ (a - here) @ adjoint(vh)
    inverse = np.linalg.inv(b[:, :r, :r])
    x, y = inverse @ b[:, :r, r:], b[:, r:, :r] @ inverse
    z = b[:, r:, r:] - b[:, r:, :r] @ x
    v1, v2, u1, u2 = adjoint(vh[:, :r]), adjoint(vh[:, r:]), adjoint(u)[:, :r], adjoint(u)[:, r:]
    adjugate = np.linalg.det(z)[:, None, None] * (v1 @ inverse @ u1)
    adjugate = adjugate + (v2 - v1 @ x) @ _by_minors(z).mT @ (u2 - y @ u1)
    factor = np.where(vanishes, 0, np.linalg.det(u @ vh)) * np.linalg.det(b[:, :r, :r])
    return factor[:, None, None] * adjugate.mT


@primitive(np.linalg.slogdet)
def _slogdet(a: Array) -> Linearized:
    """d log det(A) = trace(inv(A) dA). Its imaginary part turns the sign of a complex A."""
    value, y = _by_cholesky(a) or (np.linalg.slogdet(a), None)

    def tangent_of(da: Tangent) -> tuple[Tangent | None, ...]:
        d = _trace_of_quotient(da, widened(a)) if y is None else da.weighted_sum(y, 2)
        return d.imag * (1j * value.sign) if is_complex(a) else None, d.real

    return value, tangent_of


def _trace_of_quotient(da: Tangent, a: Array) -> Tangent:
    """trace(dA inv(A)). The derivative of an inverse is dense, so it is avoided where it can be.

    With Y the inverse's value, inv(A) = Y (2 I - A Y) to first order. Where each row of A has its
    own inputs, as in a determinant of orbitals, A Y and dA Y stay as sparse as A.
    """
    if order_of(a) != 1 or a.shape[-1] <= 3 or a.size <= _FEW_ENTRIES:
        return da.weighted_sum(inverse_or_nan(a.mT), 2)
    y = inverse_or_nan(value_of(a))
    return (da @ y).weighted_sum(np.eye(a.shape[-1]) - ((a - value_of(a)) @ y).mT, 2)


def _by_cholesky(a: Array) -> tuple[Any, np.ndarray] | None:
    """slogdet and the inverse of a large covariance matrix, the usual case, in half the time."""
    if type(a) is not np.ndarray or a.ndim != 2 or len(a) <= _LARGE or a.dtype != float:
        return None
    if not np.array_equal(a, a.T):
        return None
    try:
        w = np.linalg.cholesky(a)
    except np.linalg.LinAlgError:
        return None
    with np.errstate(all="ignore"):
        logarithm = 2 * np.log(w.diagonal()).sum()
        w = inverse_of_lower(w)
        y = w.T @ w
        # Two ways to the logarithm agree to rounding only if the matrix is well conditioned.
        agrees = (a.diagonal() * y.diagonal()).max() < 1e3
    return _SignAndLog(np.float64(1), logarithm) if agrees else np.linalg.slogdet(a), y
