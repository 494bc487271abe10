"""The QR decomposition.

A = Q R gives Q' dA inv(R) = Q' dQ + dR inv(R), with ' for the adjoint. The last term is upper
triangular with a real diagonal, and W = Q' dQ is skew, so the lower part of the left-hand side
gives W. Then dR = Q' dA - W R, and dQ = Q W + (I - Q Q') dA inv(R). For a wide A, the leading
square stands in for A and R wherever R is inverted.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from dualad._dual import plain, value_of, varies
from dualad._errors import VALUE_ADVICE, DerivativeLostError
from dualad._rules.algebra.householder import with_lapack_phase
from dualad._rules.algebra.matrices import adjoint, mapped, undefined
from dualad._rules.kinds import Linearized, composed, primitive
from dualad._tangents import Tangent
from dualad._tangents.numeric import Array, is_complex, widened
from dualad._tangents.tangent import Linear


@composed(np.linalg.qr)
def _qr(a: Array, mode: str = "reduced") -> Array | tuple[Array, Array]:
    if mode in ("raw", "economic", "e"):
        if varies(a):
            raise DerivativeLostError(
                f"qr(mode={mode!r}) would drop a derivative: it returns LAPACK's packed "
                f'reflections. Use mode="reduced", "complete" or "r". {VALUE_ADVICE}'
            )
        return np.linalg.qr(plain(a), mode)  # type: ignore[call-overload]
    result = factors(a, mode)
    if mode == "complete" and a.shape[-2] == a.shape[-1] + 1 > 1 and is_complex(a) and varies(a):
        return result._replace(Q=with_lapack_phase(result.Q, a, bidiagonal=False))
    return result


@primitive()
def factors(a: Array, mode: Any) -> Linearized:
    value = np.linalg.qr(a, mode)

    def tangent_of(da: Tangent) -> Tangent | tuple[Tangent | None, ...]:
        (m, n), k, batch = a.shape[-2:], min(a.shape[-2:]), a.shape[:-2]
        whole, r = map(widened, np.linalg.qr(a) if mode == "r" else value)
        q, r = whole[..., :k], r[..., :k, :]
        # A column that depends on those before it takes away the derivatives from there on.
        size = abs(value_of(r)[..., :k])
        tolerance = 10 * m**0.5 * np.finfo(a.dtype).eps
        dependent = np.diagonal(size, 0, -2, -1) <= tolerance * size.max(-2)
        w = np.linalg.inv(np.where(dependent[..., None, :], np.eye(k), r[..., :k]))
        if k == m and not is_complex(a):  # but the other columns of Q leave the last no choice
            dependent[..., -1] = False
        lost = np.logical_or.accumulate(dependent, -1)

        dr = _triangle_tangent(q, r, w, da).mask(~np.tri(k, n, -1, bool))
        dr = undefined(dr, lost[..., None] & ~np.tri(k, n, -1, bool), da, r)
        if mode == "r":
            return dr
        dq = undefined(_column_tangent(q, w, da[..., :k]), lost[..., None, :], da, q)
        if extra := whole.shape[-1] - k:  # a single one, e, has A' e = 0
            de = -(q @ adjoint(w)) @ (adjoint(da) @ whole[..., k:]) if extra == 1 else None
            dq = da.tag.concatenate(whole.shape, [(k, dq), (extra, de)], len(batch) + 1)
            dq = undefined(
                dq, (lost[..., None, -1:] | (extra > 1)) & (np.arange(m) >= k), da, whole
            )
            dr = da.tag.concatenate(a.shape, [(k, dr), (extra, None)], len(batch))
        return dq, dr

    return value, tangent_of if a.size else lambda da: None


def _skew(c: Linear) -> Linear:
    """The skew matrix with c's lower triangle and the imaginary part of its diagonal."""
    low = c * (np.tri(c.shape[-1]) - np.eye(c.shape[-1]) / 2)
    return low - adjoint(low)


def _triangle_tangent(q: Array, r: Array, w: Array, da: Tangent) -> Tangent:
    k = q.shape[-1]

    def qr(d: Linear) -> Linear:
        p = adjoint(q) @ d
        return p - _skew(p[..., :k] @ w) @ r

    return mapped(qr, da, r.shape)


def _column_tangent(q: Array, w: Array, da: Tangent) -> Tangent:
    tall = q.shape[-2] > q.shape[-1]

    def qr(d: Linear) -> Linear:
        x = d @ w
        c = adjoint(q) @ x
        return x + q @ (_skew(c) - c) if tall else q @ _skew(c)

    return mapped(qr, da, q.shape)
