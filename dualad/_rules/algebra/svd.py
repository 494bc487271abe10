"""The singular value decomposition.

A = U S V' gives, with P = U' dA V and ' for the adjoint, ds = Re diag(P) and

    dU = U C + (I - U U') dA V inv(S),
    C[i, j] = (P + P')[i, j] / 2 (s[j] - s[i]) + (P - P')[i, j] / 2 (s[j] + s[i]).

The same formula for A' = V S U' gives dV.
"""

from __future__ import annotations

import numpy as np

from dualad._dual import value_of, varies
from dualad._rules.algebra.householder import with_lapack_phase
from dualad._rules.algebra.matrices import (
    adjoint,
    as_read,
    coincident,
    diagonal_of,
    inverse_gaps,
    mapped,
    rounding,
    turning,
    undefined,
)
from dualad._rules.kinds import Linearized, composed, primitive
from dualad._tangents import Tangent
from dualad._tangents.numeric import Array, is_complex, widened
from dualad._tangents.tangent import Linear

composed(np.linalg.svdvals)(lambda x, /: _values(x, False))


@composed(np.linalg.svd)
def _svd(
    a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Array | tuple[Array, Array, Array]:
    if not compute_uv:
        return _values(a, hermitian)
    result = factors(a, full_matrices, hermitian)
    m, n = a.shape[-2:]
    if not (full_matrices and abs(m - n) == 1 and is_complex(a) and a.size and varies(a)):
        return result
    bidiagonal = min(m, n) > 2  # LAPACK begins the narrowest with a QR decomposition
    if m > n:
        return result._replace(U=with_lapack_phase(result.U, a, bidiagonal))
    v = with_lapack_phase(adjoint(result.Vh), adjoint(a), bidiagonal)
    return result._replace(Vh=adjoint(v))


@primitive()
def _values(a: Array, hermitian: bool) -> Linearized:
    value = np.linalg.svd(a, compute_uv=False, hermitian=hermitian).copy()
    return value, lambda da: value_tangent(a, as_read(da, False) if hermitian else da, hermitian)


def value_tangent(a: Array, da: Tangent, hermitian: bool = False) -> Tangent:
    u, _, vh = np.linalg.svd(a, full_matrices=False, hermitian=hermitian)
    return diagonal_of(adjoint(u), da, adjoint(vh)).real


@primitive()
def factors(a: Array, full: bool, hermitian: bool) -> Linearized:
    value = np.linalg.svd(a, full, hermitian=hermitian)

    def tangent_of(da: Tangent) -> tuple[Tangent | None, ...]:
        (m, n), k = a.shape[-2:], min(a.shape[-2:])
        da = as_read(da, False) if hermitian else da
        whole_u, s, whole_v = widened(value.U), widened(value.S), widened(adjoint(value.Vh))
        u, v = whole_u[..., :k], whole_v[..., :k]
        if hermitian:  # before 2.3, NumPy gives a zero for the vector of a zero value
            v = np.where(value_of(v).any(-2, keepdims=True), v, u)
        tolerance = rounding(value.S)
        same, zero = coincident(s, tolerance), (value_of(s) <= tolerance)[..., None, :]
        du = _vector_tangent(u, s, v, da, same, zero)
        dv = _vector_tangent(v, s, u, adjoint(da), same, zero)
        on_v = m >= n and not hermitian  # which of the two has a real first row
        if is_complex(a):
            turn = turning(v, dv) if on_v else turning(u, du)
            du, dv = du - turn * (1j * u), dv - turn * (1j * v)
        # The vector of a zero value mixes with the extra columns, or loses hold of its phase.
        phase = is_complex(a) and not hermitian
        repeated = same.sum(-2, keepdims=True) > 1
        du = undefined(du, repeated | (zero & (m > n or (phase and on_v))), da, u)
        dv = undefined(dv, repeated | (zero & (m < n)), da, v)
        du = _completed(du, whole_u, s, v, da, zero)
        dv = _completed(dv, whole_v, s, u, adjoint(da), zero)
        return du, diagonal_of(adjoint(u), da, v), adjoint(dv)

    return value, tangent_of if a.size else lambda da: None


def _vector_tangent(
    u: Array, s: Array, v: Array, da: Tangent, same: np.ndarray, zero: np.ndarray
) -> Tangent:
    over_gap = inverse_gaps(s, same) / 2
    over_sum = 0.5 / np.where(zero & zero.mT, np.inf, s[..., None, :] + s[..., None])
    direct, crossed = over_gap + over_sum, over_gap - over_sum
    over_s = 1 / np.where(zero, np.inf, s[..., None, :]) if u.shape[-2] > u.shape[-1] else None

    def svd(d: Linear) -> Linear:
        moved = d @ v
        p = adjoint(u) @ moved
        inside = u @ (direct * p + crossed * adjoint(p))
        return inside if over_s is None else inside + (moved - u @ p) * over_s

    return mapped(svd, da, u.shape)


def _completed(
    du: Tangent, whole: Array, s: Array, v: Array, da: Tangent, zero: np.ndarray
) -> Tangent:
    """Append the extra columns. A single one, e, has A' e = 0, so de = -U inv(S) V' dA' e."""
    k = du.shape[-1]
    extra = whole.shape[-1] - k
    if not extra:
        return du
    de = None
    if extra == 1:
        inverse = whole[..., :k] / np.where(zero, np.inf, s[..., None, :]) @ adjoint(v)
        de = -inverse @ (adjoint(da) @ whole[..., k:])
    du = da.tag.concatenate(whole.shape, [(k, du), (extra, de)], du.ndim - 1)
    lost = zero.any(-1, keepdims=True) | (extra > 1)
    return undefined(du, lost & (np.arange(k + extra) >= k), da, whole)
