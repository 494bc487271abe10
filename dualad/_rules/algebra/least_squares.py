"""Pseudoinverses and least squares, with the rank held at what NumPy found.

NumPy inverts the large singular values of A and drops the rest, E = A - A Y A. With ' for the
adjoint, let L and R be the rates at which the kept left and right subspaces tilt towards the
dropped ones. That A goes on mapping one to the other means

    L = ((I - A Y) dA + E R) Y,    R = ((I - Y A) dA' + E' L) Y',    dY = -Y dA Y + Y L' + R Y.

For E = 0 this is the formula of Golub and Pereyra (1973). E is kept because the cutoff may drop
values that are not small, and because even a zero E has a derivative. No singular vector appears,
so repeated singular values do no harm at any order.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from dualad._dual import as_array, plain, tags_on, value_of, varies
from dualad._dual.operands import order_of
from dualad._rules.algebra.matrices import adjoint, as_read, mapped
from dualad._rules.algebra.svd import value_tangent
from dualad._rules.kinds import Linearized, composed, primitive
from dualad._rules.structural import UNSET, given
from dualad._tangents import Tangent
from dualad._tangents.numeric import Array, Real, widened
from dualad._tangents.tangent import Linear


@primitive(np.linalg.pinv)
def _pinv(
    a: Array, rcond: Real | None = None, hermitian: bool = False, *, rtol: Real | None = UNSET
) -> Linearized:
    rcond, rtol = value_of(rcond), value_of(rtol)
    value = np.linalg.pinv(a, rcond, hermitian, **given(rtol=rtol))

    def tangent_of(da: Tangent) -> Tangent:
        cutoff = rcond if rcond is not None else 1e-15 if rtol is UNSET else rtol
        cutoff = max(a.shape[-2:]) * np.finfo(a.dtype).eps if cutoff is None else cutoff
        # The very call that NumPy makes, so that a value at the cutoff falls on the same side.
        s = np.linalg.svd(value_of(a).conj(), full_matrices=False, hermitian=hermitian)[1]
        kept = s > np.asarray(cutoff)[..., None] * s[..., :1]
        if not hermitian:
            return _pinv_tangent(a, value, da, s, kept)
        low = np.tril(a, -1)
        read = low + adjoint(low) + a.real * np.eye(a.shape[-1])
        return _pinv_tangent(read, value, as_read(da, False), s, kept)

    return value, tangent_of if a.size else lambda da: None


def _pinv_tangent(a: Array, y: Array, da: Tangent, s: np.ndarray, kept: np.ndarray) -> Tangent:
    m, n = a.shape[-2:]
    if m < n:  # a tall matrix needs nothing larger than itself
        return _pinv_tangent(a.mT, y.mT, da.mT, s, kept).mT
    # In units of the smallest kept value, so that no power of Y or E overflows.
    unit = np.where(kept, widened(s), np.inf).min(-1)[..., None, None]
    unit = np.where(kept[..., :1, None], unit, np.maximum(s[..., :1, None], 1))
    a, y = widened(a) / unit, widened(y) * unit
    gram, deficient = y @ adjoint(y), not kept.all()
    if deficient:
        null = np.eye(n) - y @ a
        e = a @ null
        ratio = (np.where(kept, 0, s) / unit[..., 0] * kept[..., :1]).max()
        steps = _doublings(ratio) + order_of(a) // 2

    def pinv(d: Linear) -> Linear:
        dy = -(y @ d) @ y
        if deficient:
            # Eliminating L leaves R = C + E' E R Y Y', a series that is summed by doubling.
            r = null @ adjoint(y @ d) + adjoint(e) @ d @ gram
            before, after = adjoint(e) @ e, gram
            for _ in range(steps):
                r, before, after = r + before @ r @ after, before @ before, after @ after
            dy, d = dy + r @ y, d + e @ r
        if deficient or m > n:
            dy = dy + gram @ adjoint(d - a @ (y @ d))
        return dy / unit / unit

    return mapped(pinv, da, y.shape)


def _doublings(ratio: float) -> int:
    """How many doublings take a series in powers of ratio**2 down to rounding."""
    if not ratio > 1e-8:
        return 0
    return math.ceil(math.log2(math.log(1e-17) / math.log(min(float(ratio) ** 2, 1 - 1e-15))))


@composed(np.linalg.lstsq)
def _lstsq(a: ArrayLike, b: ArrayLike, rcond: float | None = None) -> tuple[Array, ...]:
    value_of(a)  # the solution is linear in b alone
    a, b = as_array(a), as_array(b)
    x, squares, rank, s = _least_squares(a, b, value_of(rcond))
    if squares.size and not any(tag.hides_values for tag in tags_on(b)):
        squares = squared_residual(a, b, x, plain(squares))  # of no use to a custom rule's tangent
    return x, squares, rank, s


@primitive(inputs=3)
def squared_residual(a: Array, b: Array, x: Array, value: np.ndarray) -> Linearized:
    """The squared residual, which is not linear in b. It is least, so it does not feel dX."""

    def tangent_of(da: Tangent | None, db: Tangent | None, _: Tangent | None) -> Tangent:
        moved = db - da @ x if da else db
        return (moved * (2 * (b - a @ widened(x)).conj())).sum(0).reshape(value.shape)

    is_nested = any(map(varies, (a, b, x)))
    return squared_residual(a, b, x, value) if is_nested else value.copy(), tangent_of


@primitive(inputs=2, linear={1}, role="solve")
def _least_squares(a: Array, b: Array, rcond: float | None) -> Linearized:
    """X = Y B gives dX = dY B + Y dB. At full rank one of L and R is zero, and dY is not formed."""
    value = solution, squares, rank, s = np.linalg.lstsq(a, b, rcond)

    def tangent_of(da: Tangent | None, db: Tangent | None) -> tuple[Tangent | None, ...]:
        (m, n), width = a.shape, math.prod(b.shape[1:])
        x, rhs = widened(solution).reshape((n, width)), b.reshape((m, width))
        db = db and db.reshape((m, width))
        sizes = np.append(widened(value_of(s)), 0)
        cutoff = (sizes[rank - 1] + sizes[rank]) / 2 / sizes[0] if rank else 2.0
        y = np.linalg.pinv(widened(a), cutoff if rank < len(s) else 0.0)
        residual, moved = rhs - a @ x, db - da @ x if da else db
        if da is None or rank == m == n:
            dx = y @ moved
        elif rank == n:
            dx = y @ (moved + adjoint(y) @ (adjoint(da) @ residual))
        elif rank == m:
            tilt = adjoint(da) @ (adjoint(y) @ x)
            dx = y @ (moved - a @ tilt) + tilt
        else:
            dx = _pinv_tangent(a, y, da, sizes[:-1], np.arange(len(s)) < rank) @ rhs
            dx = dx + (db and y @ db)
        return dx.reshape(solution.shape), None, None, da and value_tangent(a, da)

    return value, tangent_of
