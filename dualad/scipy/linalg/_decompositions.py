"""Factorizations. SciPy's own factors are given, and only their tangents are worked out here."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg

from dualad._dual import as_array, plain, value_of
from dualad._rules.algebra.matrices import adjoint
from dualad._tangents import Tangent
from dualad._tangents.numeric import Array
from dualad.scipy._shared.results import of_known_value, revalued
from dualad.scipy._shared.systems import General, solved
from dualad.scipy._shared.wrapping import Function, wraps
from dualad.scipy.linalg._results import all_revalued
from dualad.scipy.linalg._solves import substituted
from dualad.scipy.linalg._triangles import mirrored, row_order, rows_in, strictly, triangle

_plain_lu = scipy.linalg.lu
# In `cho_factor`, it is that of the argument up to SciPy 1.17, and after that zero.
KEEPS_UNUSED_TRIANGLE = scipy.linalg.cho_factor(np.eye(2) + 1)[0].all()


def _identity(like: Array) -> np.ndarray:
    return np.broadcast_to(np.eye(like.shape[-1], dtype=like.dtype), like.shape)


def triangular_inverse(triangular: Array, lower: bool) -> Array:
    return substituted(triangular, _identity(triangular), lower)


@of_known_value
def _cholesky(a: Array, factor: Array, da: Tangent) -> Tangent:
    """A = L L^H gives L^-1 dA L^-H = X + X^H, where X = L^-1 dL is lower triangular."""
    n, inverse = a.shape[-1], triangular_inverse(factor, True)
    x = (inverse @ da @ adjoint(inverse)) * (np.tri(n) - np.eye(n) / 2)
    return (factor @ x).mask(np.tri(n, dtype=bool))


def cholesky_of(a: Array, value: np.ndarray, lower: bool) -> Array:
    factor = np.tril(value if lower else adjoint(value))
    factor = _cholesky(mirrored(as_array(a).reshape(value.shape), lower), factor)
    return factor if lower else adjoint(factor)


@wraps(scipy.linalg.cholesky)
def cholesky(by_scipy: Function, a: Array, lower: bool, **_: object) -> Array:
    """`scipy.linalg.cholesky`, in the triangle of `a` that it reads.

    >>> float(dualad.grad(lambda k: cholesky(k * np.eye(2))[0, 0])(4.0))
    0.25
    """
    return cholesky_of(a, by_scipy(), lower)


@wraps(scipy.linalg.cho_factor)
def cho_factor(by_scipy: Function, a: Array, lower: bool, **_: object) -> tuple[Array, bool]:
    """`scipy.linalg.cho_factor`. The unused triangle of the result is as SciPy leaves it.

    >>> float(dualad.grad(lambda k: cho_factor(k * np.eye(2))[0][0, 0])(4.0))
    0.25
    """
    value, flag = result = by_scipy()
    a, unused = as_array(a).reshape(value.shape), strictly(value.shape[-1], not lower)
    c = np.where(unused, a if KEEPS_UNUSED_TRIANGLE else 0, cholesky_of(a, value, lower))
    return type(result)((revalued(c, value), flag))


@of_known_value
def square_lu(a: Array, lu: Array, da: Tangent) -> Tangent:
    """A = L U gives L^-1 dA U^-1 = L^-1 dL + dU U^-1: one part in each triangle."""
    left, right = triangle(lu, True, True), triangle(lu, False)
    x = triangular_inverse(left, True) @ da @ triangular_inverse(right, False)
    below = strictly(a.shape[-1], True)
    return left @ x.mask(below) + x.mask(~below) @ right


def _packed_lu(a: Array, value: np.ndarray) -> Array:
    """Both factors in one array, for rows that are in order. The leading square fixes the rest."""
    m, n = value.shape[-2:]
    k = min(m, n)
    lu = square_lu(a[..., :k, :k], value[..., :k, :k].copy())
    if m > n:
        rest = substituted(triangle(lu, False).mT, a[..., k:, :].mT, True).mT
    elif m < n:
        rest = substituted(triangle(lu, True, True), a[..., k:], True)
    return lu if m == n else np.concatenate([lu, rest], -2 if m > n else -1)


@wraps(_plain_lu)
def lu(by_scipy: Function, a: Array, permute_l: bool, p_indices: bool, **_: object) -> object:
    """`scipy.linalg.lu`, with the pivots held as SciPy chose them.

    >>> float(dualad.grad(lambda k: lu([[k, 1.0], [1.0, 3.0]])[2][1, 1])(2.0))
    0.25
    """
    result, a = by_scipy(), as_array(a)
    if not a.size:
        return result
    rows, left, right = (
        result if p_indices and not permute_l else _plain_lu(value_of(a), p_indices=True)
    )
    m, k = left.shape[-2:]
    value = np.zeros(a.shape, left.dtype)
    value[..., :k] = np.tril(left, -1)
    value[..., :k, :] += right
    packed = _packed_lu(rows_in(rows.argsort(), a), value)
    left, right = np.tril(packed[..., :k], -1) + np.eye(m, k), np.triu(packed[..., :k, :])
    return all_revalued([rows_in(rows, left), right] if permute_l else [None, left, right], result)


@wraps(scipy.linalg.lu_factor)
def lu_factor(by_scipy: Function, a: Array, **_: object) -> Sequence[object]:
    """`scipy.linalg.lu_factor`, with the pivots held as SciPy chose them.

    >>> float(dualad.grad(lambda k: lu_factor([[k, 1.0], [1.0, 3.0]])[0][1, 1])(2.0))
    0.25
    """
    value, pivots = result = by_scipy()
    a = rows_in(row_order(pivots, value.shape[-2]), as_array(a))
    return all_revalued([_packed_lu(a, value) if value.size else None, None], result)


@of_known_value
def _ldl(
    a: Array, factors: tuple[Array, Array], da: Tangent, lower: bool, hermitian: bool
) -> tuple[Tangent, Tangent]:
    """A = L D L^H gives L^-1 dA L^-H = X D + dD + D X^H, where X = L^-1 dL avoids D's blocks."""
    factor, d = factors
    n, inverse = d.shape[-1], triangular_inverse(factor, lower)
    blocks = (plain(d) != 0) | np.eye(n, dtype=bool)
    outside = strictly(n, lower) & ~blocks
    f = inverse @ da @ (adjoint(inverse) if hermitian else inverse.mT)
    # The last block divides nothing, so it may be singular.
    pivots = np.where(outside.any(-2, keepdims=True), d, np.eye(n))
    x = f.mask(outside) @ solved(pivots, _identity(pivots), General(pivots))
    return (factor @ x).mask(outside), f.mask(blocks)


@wraps(scipy.linalg.ldl)
def ldl(
    by_scipy: Function, A: Array, lower: bool, hermitian: bool, **_: object
) -> tuple[Array, Array, np.ndarray]:
    """`scipy.linalg.ldl`, in the triangle that it reads, with the pivots held as it chose them.

    >>> float(dualad.grad(lambda k: ldl([[k, 1.0], [1.0, 3.0]])[1][1, 1])(2.0))
    0.25
    """
    factor, d, order = result = by_scipy()
    a = mirrored(as_array(A).reshape(d.shape), lower, hermitian)
    a = rows_in(order, rows_in(order, a).mT).mT
    factor, d = _ldl(a, (rows_in(order, factor), d), lower, hermitian)
    return type(result)((rows_in(order.argsort(), factor), d, order))
