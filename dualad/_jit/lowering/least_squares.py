"""Pseudoinverses and least squares of real matrices with full rank.

The SVD of a tall A gives a constant W for which B = A W has orthonormal columns at this point. The
pseudoinverse is then W inv(B' B) B', whose normal equations lose no digits.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from dualad._dual.registry import RULES
from dualad._jit.capture.array import NotLowered, lifted
from dualad._jit.capture.calls import lowers
from dualad._jit.capture.recorder import recorder
from dualad._jit.capture.ties import lower_if_finite, lower_unless
from dualad._jit.lowering.decompositions import lowered_svd
from dualad._jit.lowering.elementwise import attached, promoted, stopped, typed
from dualad._jit.lowering.linalg import refined
from dualad._jit.program import FLOAT
from dualad._rules.algebra.least_squares import squared_residual
from dualad._tangents.numeric import Array

_CLEAR = 1e-10  # of the largest singular value: the least one is so far above any cutoff
_TINY = 1e-150  # below which the slopes overflow


def _halves(given: ArrayLike, cutoff: float | None) -> tuple[Array, Array]:
    """Two matrices whose product is the pseudoinverse."""
    a = lifted(given)
    if promoted(a, 1.0) != FLOAT or not a.size or not isinstance(cutoff, int | float | None):
        raise NotLowered
    if a.shape[-2] < a.shape[-1]:
        left, right = _halves(a.mT, cutoff)
        return right.mT, left.mT
    a = typed(a, FLOAT)
    u, s, vh = lowered_svd(stopped(a), False)
    least = (max(cutoff or 0, a.shape[-2] * np.finfo(float).eps) + _CLEAR) * s[..., 0]
    lower_unless(~(s[..., -1] > least + _TINY), "a matrix keeps nearly losing rank", at_once=True)
    w = vh.mT / s[..., None, :]
    b, identity = attached(u, a @ w), lifted(np.broadcast_to(np.eye(s.shape[-1]), w.shape))
    gram = attached(identity, b.mT @ b)
    return w @ refined(identity, lambda x: identity - gram @ x, a.levels.bit_count()), b.mT


@lowers(np.linalg.pinv)
def _pinv(a: ArrayLike, rcond: float | None = None, *, rtol: float | None = None) -> Array:
    return np.matmul(*_halves(a, rtol if rcond is None else rcond))


def _solution(a: ArrayLike, b: ArrayLike, cutoff: float | None) -> Array:
    if promoted(b := lifted(b), 1.0) != FLOAT:
        raise NotLowered
    left, right = _halves(a, cutoff)
    lower_if_finite(b)
    return left @ (right @ b)


@lowers(np.linalg.lstsq)
def lstsq(a: ArrayLike, b: ArrayLike, rcond: float | None = None) -> tuple[ArrayLike, ...]:
    x, a = _solution(a, b, rcond), lifted(a)
    squares: Array = np.zeros(0)
    with recorder().deriving():  # these are seldom read
        if len(a) > len(x):
            value = np.sum(stopped(lifted(b) - a @ x).reshape(len(a), -1) ** 2, 0)
            squares = squared_residual(a, lifted(b), x, value) if lifted(x).levels else value
        s = RULES[np.linalg.svdvals](typed(a, FLOAT))
    return x, squares, np.int32(min(a.shape)), s


@lowers(np.polyfit)
def _polyfit(x: ArrayLike, y: ArrayLike, deg: int) -> Array:
    x = lifted(x)
    if x.dtype != FLOAT or type(deg) is not int or len(x) <= deg:
        raise NotLowered
    powers = np.stack([x**k for k in range(deg, -1, -1)], 1)
    scale = np.linalg.norm(stopped(powers), axis=0)
    return (_solution(powers / scale, y, None).T / scale).T
