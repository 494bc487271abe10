"""Eigenvalues and eigenvectors.

A V = V diag(w) gives, with P = inv(V) dA V,

    dw = diag(P),    dV = V C,    C[i, j] = P[i, j] / (w[j] - w[i]).

The diagonal of C is free, and is chosen to keep the length and phase that LAPACK gives a vector.
Where w[i] = w[j], the two vectors have no derivative. The two entries of diag(P) then depend on the
basis, but their sum does not, and it is all that a smooth symmetric function sees.
"""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np

from dualad._dual import value_of
from dualad._rules.algebra.matrices import (
    adjoint,
    as_read,
    coincident,
    diagonal_of,
    inverse_gaps,
    inverse_or_nan,
    mapped,
    rounding,
    turning,
    undefined,
)
from dualad._rules.kinds import Linearized, primitive
from dualad._tangents import Tangent
from dualad._tangents.numeric import Array, is_complex, widened
from dualad._tangents.tangent import Linear


@primitive(np.linalg.eigvalsh)
def _eigvalsh(a: Array, UPLO: Literal["L", "U", "l", "u"] = "L") -> Linearized:
    def tangent_of(da: Tangent) -> Tangent:
        v = np.linalg.eigh(a, UPLO)[1]
        return diagonal_of(adjoint(v), as_read(da, UPLO in "Uu"), v)

    return np.linalg.eigvalsh(a, UPLO), tangent_of


@primitive(np.linalg.eigh)
def _eigh(a: Array, UPLO: Literal["L", "U", "l", "u"] = "L") -> Linearized:
    value = np.linalg.eigh(a, UPLO)

    def tangent_of(da: Tangent) -> tuple[Tangent | None, ...]:
        upper = UPLO in "Uu"
        da, v = as_read(da, upper), widened(value.eigenvectors)
        same = coincident(value.eigenvalues, rounding(value.eigenvalues))
        f = inverse_gaps(widened(value.eigenvalues), same)

        def eigh(d: Linear) -> Linear:
            return v @ (f * (adjoint(v) @ d @ v))

        dv = mapped(eigh, da, v.shape)
        if is_complex(v):  # the first row is real, or the last if the upper triangle was read
            rows = slice(None, None, -1 if upper else 1)
            dv = dv - turning(v[..., rows, :], dv[..., rows, :]) * (1j * v)
        repeated = same.sum(-2, keepdims=True) > 1
        return diagonal_of(adjoint(v), da, v), undefined(dv, repeated, da, v)

    return value, tangent_of if a.size else lambda da: None


@primitive(np.linalg.eigvals)
def _eigvals(a: Array) -> Linearized:
    value = np.linalg.eigvals(a)

    def tangent_of(da: Tangent) -> Tangent:
        w, v = np.linalg.eig(a)
        dw = _value_tangent(_eigenbasis(a, w, v), da, value)
        return _in_order(dw, value_of(w), value_of(value))

    return value, tangent_of if a.size else lambda da: None


def _in_order(dw: Tangent, w: np.ndarray, wanted: np.ndarray) -> Tangent:
    """LAPACK may find the values in another order when it is not asked for vectors."""
    if (abs(w - wanted) <= rounding(w)).all():
        return dw
    from scipy.optimize import linear_sum_assignment

    n = w.shape[-1]
    distances = abs(wanted[..., None] - w[..., None, :]).reshape(-1, n, n)
    at = [linear_sum_assignment(block)[1] + n * i for i, block in enumerate(distances)]
    return dw.take(np.reshape(at, w.shape))


@primitive(np.linalg.eig)
def _eig(a: Array) -> Linearized:
    value = w, v = np.linalg.eig(a)

    def tangent_of(da: Tangent) -> tuple[Tangent | None, ...]:
        basis = _eigenbasis(a, w, v)
        f, unit = inverse_gaps(widened(w), basis.same), widened(v)

        def eig(d: Linear) -> Linear:
            p = basis.left @ d @ basis.right
            c = f * p
            for _ in range(basis.depth):  # C = F * (P + N C), where N is nilpotent
                c = f * (p + basis.nilpotent @ c)
            dv = basis.right @ c
            return dv - unit * (unit.conj() * dv).real.sum(-2, keepdims=True)

        dv = mapped(eig, da, v.shape)
        if is_complex(v):  # the largest entry is real
            here = value_of(v)
            dv = dv - turning(unit, dv, np.argmax(abs(here) * (here.imag == 0), -2)) * (1j * unit)
        repeated = basis.same.sum(-2, keepdims=True) > 1
        return _value_tangent(basis, da, w), undefined(dv, repeated, da, v)

    return value, tangent_of if a.size else lambda da: None


class _Eigenbasis(NamedTuple):
    """left A right = diag(w) + nilpotent, and left right = I."""

    left: Array
    right: Array
    same: np.ndarray  # for each pair of eigenvalues, whether rounding can tell them apart
    nilpotent: np.ndarray
    depth: int  # its highest power that may not be zero


def _value_tangent(basis: _Eigenbasis, da: Tangent, w: Array) -> Tangent:
    """A defective eigenvalue moves as a root of the perturbation, and so has no derivative."""
    dw = diagonal_of(basis.left, da, basis.right)
    if not basis.depth:
        return dw
    defective = (basis.same & basis.nilpotent.any(-1, keepdims=True).mT).any(-1)
    return undefined(dw, defective, da, w)


def _eigenbasis(a: Array, w: Array, v: Array) -> _Eigenbasis:
    """The eigenvectors, except that those of a repeated value give way if they nearly coincide.

    They must coincide if the value is defective, and LAPACK often lets them even if it is not.
    """
    a, w, right = value_of(a), value_of(w), widened(v)
    eps = float(np.finfo(w.dtype).eps)
    vectors, left = value_of(right), inverse_or_nan(right)
    rows = value_of(left)
    if not abs(rows).max() < 1e12:
        u, s, vh = np.linalg.svd(vectors)
        rows = adjoint(vh) / np.maximum(s, 1e-15)[..., None, :] @ adjoint(u)
    same = _clusters(a, w, vectors, rows)
    unfit: Any = (same.sum(-1) > 1) & (abs(rows).max(-1) > eps**-0.25)
    nilpotent = np.zeros_like(vectors)
    if not unfit.any():
        return _Eigenbasis(left, right, same, nilpotent, 0)
    mended, depth = vectors.copy(), 0
    for at in map(tuple, np.argwhere(unfit.any(-1))):
        for members in np.unique(same[at][unfit[at]], axis=0):
            columns, block = _invariant_subspace(a[at].astype(vectors.dtype), w[at], members)
            mended[at][:, members] = columns
            block = block - np.diag(w[at][members])
            if not abs(block).max() <= eps**0.7 * abs(a[at]).max():
                nilpotent[at][np.ix_(members, members)] = block
                depth = max(depth, len(block) - 1)
    right = right - vectors + mended
    return _Eigenbasis(inverse_or_nan(right), right, same, nilpotent, depth)


def _clusters(a: np.ndarray, w: np.ndarray, v: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Which eigenvalues are equal, given how far rounding may have moved each.

    Rounding splits a defective value by far more than eps, but the residual shows it. That estimate
    is of first order, and means nothing far beyond the nearest neighbour.
    """
    residual = abs(a @ v - v * w[..., None, :]) + np.finfo(w.dtype).eps * (abs(a) @ abs(v))
    error = (abs(rows).mT * residual).sum(-2)
    gaps = abs(w[..., None, :] - w[..., None])
    nearest = np.where(np.eye(w.shape[-1], dtype=bool), np.inf, gaps).min(-1)
    same = coincident(w, np.fmax(np.fmin(20 * error, 4 * nearest), rounding(w)))
    same |= same.mT
    while same.sum() > w.size and ((joined := same @ same.astype(float) > 0) != same).any():
        same = joined
    return same


def _invariant_subspace(a: np.ndarray, w: np.ndarray, members: np.ndarray) -> tuple[Array, Array]:
    """Orthonormal columns Z that belong to some of the eigenvalues, and T in A Z = Z T."""
    from scipy.linalg import schur

    def wanted(real: complex, imag: float = 0.0) -> bool:
        return members[np.argmin(abs(w - complex(real + 1j * imag)))]

    t, z, k = schur(a, sort=wanted)
    if k != members.sum():  # the cluster is not apart from the rest, so no derivative is known
        k, t, z = members.sum(), t * np.nan, z * np.nan
    return z[:, :k], t[:k, :k]
