"""Factorizations. SciPy's own factors are given, and only their tangents are worked out here."""

import functools
from typing import Any

import numpy as np
import scipy.linalg

from dualad._dual import as_array, constant, value_of, varies
from dualad._dual.context import activity
from dualad._rules.kinds import primitive
from dualad._tangents import Tangent
from dualad.scipy._shared.systems import General, solved
from dualad.scipy._shared.wrapping import Function, revalued, wraps
from dualad.scipy.linalg._solves import substituted
from dualad.scipy.linalg._triangles import adjoint, mirrored, row_order, rows_in, strictly, triangle

_plain_cholesky = scipy.linalg.cholesky


def _identity(like: Any) -> np.ndarray:
    return np.broadcast_to(np.eye(like.shape[-1], dtype=like.dtype), like.shape)


def _inverse(triangular: Any, lower: bool) -> Any:
    return substituted(triangular, _identity(triangular), lower)


@primitive()
def _cholesky(a: Any, value: np.ndarray) -> Any:
    """A = L L^H gives L^-1 dA L^-H = X + X^H, where X = L^-1 dL is lower triangular."""
    factor = _cholesky(a, value) if varies(a) else value

    def tangent_of(da: Tangent) -> Tangent:
        n, inverse = value.shape[-1], _inverse(factor, True)
        x = (inverse @ da @ adjoint(inverse)) * (np.tri(n) - np.eye(n) / 2)
        return (factor @ x).mask(np.tri(n, dtype=bool))

    return factor, tangent_of


def _cholesky_of(a: Any, value: np.ndarray, lower: bool) -> Any:
    factor = np.tril(value if lower else adjoint(value))
    factor = _cholesky(mirrored(as_array(a).reshape(value.shape), lower), factor)
    return factor if lower else adjoint(factor)


@wraps(scipy.linalg.cholesky)
def cholesky(by_scipy: Function, a: Any, lower: bool, **_: Any) -> Any:
    """`scipy.linalg.cholesky`, in the triangle of `a` that it reads.

    >>> import dualad, numpy as np
    >>> from dualad.scipy.linalg import cholesky
    >>> float(dualad.grad(lambda k: cholesky(k * np.eye(2))[0, 0])(4.0))
    0.25
    """
    return _cholesky_of(a, by_scipy(), lower)


@wraps(scipy.linalg.cho_factor)
def cho_factor(by_scipy: Function, a: Any, lower: bool, **_: Any) -> Any:
    """`scipy.linalg.cho_factor`. The unused triangle of the result is as SciPy leaves it.

    >>> import dualad, numpy as np
    >>> from dualad.scipy.linalg import cho_factor
    >>> float(dualad.grad(lambda k: cho_factor(k * np.eye(2))[0][0, 0])(4.0))
    0.25
    """
    value, flag = result = by_scipy()
    a, unused = as_array(a).reshape(value.shape), strictly(value.shape[-1], not lower)
    c = np.where(unused, a if _keeps_unused_triangle() else 0, _cholesky_of(a, value, lower))
    return type(result)((revalued(c, value), flag))


@functools.cache
def _keeps_unused_triangle() -> bool:
    """Up to SciPy 1.17 it is that of the argument, and after that zero."""
    with activity(False):
        return bool(scipy.linalg.cho_factor(np.eye(2) + 1)[0].all())


@primitive()
def _lu(a: Any, value: np.ndarray) -> Any:
    """A = L U gives L^-1 dA U^-1 = L^-1 dL + dU U^-1: one part in each triangle."""
    lu = _lu(a, value) if varies(a) else value

    def tangent_of(da: Tangent) -> Tangent:
        m, n = value.shape[-2:]
        below = np.tri(m, n, -1, bool)
        # Each factor is made square with a piece of the identity.
        left = triangle(lu[..., np.minimum(np.arange(m), n - 1)] * (np.arange(m) < n), True, True)
        right = lu[..., np.minimum(np.arange(n), m - 1), :]
        right = triangle(np.where(np.arange(n)[:, None] < m, right, np.eye(n)), False)
        x = _inverse(left, True) @ da @ _inverse(right, False)
        return left @ x.mask(below) + x.mask(~below) @ right

    return lu, tangent_of


@wraps(scipy.linalg.lu_factor)
def lu_factor(by_scipy: Function, a: Any, **_: Any) -> Any:
    """`scipy.linalg.lu_factor`, with the pivots held as SciPy chose them.

    >>> import dualad, numpy as np
    >>> from dualad.scipy.linalg import lu_factor
    >>> float(dualad.grad(lambda k: lu_factor([[k, 1.0], [1.0, 3.0]])[0][1, 1])(2.0))
    0.25
    """
    value, pivots = result = by_scipy()
    a = rows_in(row_order(pivots, value.shape[-2]), as_array(a))
    return type(result)((_lu(a, value) if value.size else constant(value), pivots))


@primitive()
def _ldl(a: Any, values: Any, lower: bool, hermitian: bool) -> Any:
    """A = L D L^H gives L^-1 dA L^-H = X D + dD + D X^H, where X = L^-1 dL avoids D's blocks."""
    factor, d = _ldl(a, values, lower, hermitian) if varies(a) else values

    def tangent_of(da: Tangent) -> tuple[Tangent, Tangent]:
        n, inverse = d.shape[-1], _inverse(factor, lower)
        blocks = (values[1] != 0) | np.eye(n, dtype=bool)
        outside = strictly(n, lower) & ~blocks
        f = inverse @ da @ (adjoint(inverse) if hermitian else inverse.mT)
        # The last block divides nothing, so it may be singular.
        pivots = np.where(outside.any(-2, keepdims=True), d, np.eye(n))
        x = f.mask(outside) @ solved(pivots, _identity(pivots), General(pivots))
        return (factor @ x).mask(outside), f.mask(blocks)

    return (factor, d), tangent_of


@wraps(scipy.linalg.ldl)
def ldl(by_scipy: Function, A: Any, lower: bool, hermitian: bool, **_: Any) -> Any:
    """`scipy.linalg.ldl`, in the triangle that it reads, with the pivots held as it chose them.

    >>> import dualad, numpy as np
    >>> from dualad.scipy.linalg import ldl
    >>> float(dualad.grad(lambda k: ldl([[k, 1.0], [1.0, 3.0]])[1][1, 1])(2.0))
    0.25
    """
    factor, d, order = result = by_scipy()
    a = mirrored(as_array(A).reshape(d.shape), lower, hermitian)
    a = rows_in(order, rows_in(order, a).mT).mT
    factor, d = _ldl(a, (rows_in(order, factor), d), lower, hermitian)
    return type(result)((rows_in(order.argsort(), factor), d, order))


@wraps(scipy.linalg.eigh)
def eigh(
    by_scipy: Function,
    a: Any,
    b: Any,
    lower: bool,
    eigvals_only: bool,
    subset_by_index: Any,
    **options: Any,
) -> Any:
    """`scipy.linalg.eigh`, in the triangles of `a` and `b` that it reads.

    >>> import dualad, numpy as np
    >>> from dualad.scipy.linalg import eigh
    >>> dualad.derivative(lambda m: eigh(np.diag([4.0, 8.0]), m * np.eye(2))[0])(2.0).round(9)
    array([-1., -2.])
    """
    result = by_scipy()
    values = result if eigvals_only else result[0]
    if not values.size:
        return result
    a, back = _standard_form(mirrored(as_array(a), lower), b, lower, options["type"])
    uplo: Any = "L" if lower else "U"  # it also decides which entry of a complex vector is real
    w, v = (np.linalg.eigvalsh(a, uplo), None) if eigvals_only else np.linalg.eigh(a, uplo)
    count = values.shape[-1]
    if count < w.shape[-1]:
        runs = np.lib.stride_tricks.sliding_window_view(value_of(w), count, -1)
        first = abs(runs - values[..., None, :]).max(-1).argmin(-1)[..., None]
        chosen = np.arange(count) + (first if subset_by_index is None else int(subset_by_index[0]))
        w = rows_in(chosen, w[..., None])
        v = None if v is None else rows_in(chosen, v.mT).mT
    if v is None:
        return revalued(w, values)
    v = v if back is None else back @ v
    overlap = (value_of(v).conj() * result[1]).sum(-2, keepdims=True)
    v = v * np.where(overlap == 0, 1, np.sign(overlap))
    return type(result)((revalued(w, values), revalued(v, result[1])))


def _standard_form(a: Any, b: Any, lower: bool, kind: int) -> tuple[Any, Any]:
    """A Hermitian matrix with the same eigenvalues, and the map from its vectors to ours."""
    if b is None:
        return a, None
    b = as_array(b)
    factor = _cholesky_of(b, _plain_cholesky(value_of(b), lower), lower)
    factor = factor if lower else adjoint(factor)
    inverse = _inverse(factor, True)
    reduced = inverse @ a @ adjoint(inverse) if kind == 1 else adjoint(factor) @ a @ factor
    return reduced, factor if kind == 3 else adjoint(inverse)
