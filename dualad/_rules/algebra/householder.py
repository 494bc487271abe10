"""The phase of the one extra column in a full, complex QR or singular value decomposition.

Any phase would serve, so the column's derivative depends on how LAPACK came by it: it is the last
column of a product of Householder reflections, and here the same reflections are differentiated.
"""

from __future__ import annotations

import numpy as np

from dualad._dual import value_of
from dualad._rules.algebra.matrices import adjoint
from dualad._rules.formulas import valued
from dualad._tangents.numeric import Array


def with_lapack_phase(q: Array, a: Array, bidiagonal: bool) -> Array:
    """The square q, given with a last column that is orthogonal to a and keeps its phase."""

    def turned() -> Array:
        overlap = adjoint(q[..., -1:]) @ _last_column(a, bidiagonal)
        return np.concatenate([q[..., :-1], q[..., -1:] * (overlap / value_of(overlap))], -1)

    return valued(value_of(q).copy(), turned)


def _last_column(a: Array, bidiagonal: bool) -> Array:
    reflections = []
    while a.shape[-1]:
        w, z = _reflection(a[..., :1])
        reflections.append((w, z))
        a = a[..., 1:] + z @ (adjoint(w) @ a[..., 1:])
        row, a = a[..., :1, :], a[..., 1:, :]
        if bidiagonal and a.shape[-1]:
            w, z = _reflection(adjoint(row))
            a = a + (a @ w) @ adjoint(z)
    column: Array = np.ones((*a.shape[:-2], 1, 1))
    for w, z in reversed(reflections):
        column = np.concatenate([np.zeros((*a.shape[:-2], 1, 1)), column], -2)
        column = column + w @ (adjoint(z) @ column)
    return column


def _reflection(x: Array) -> tuple[Array, Array]:
    """w and z such that H = I + w z' is unitary, and H' x is a real multiple of the first axis."""
    first = np.eye(x.shape[-2], 1)
    size = abs(value_of(x)).max(-2, keepdims=True)
    x = np.where(size > 0, x / size, first)
    beta = np.linalg.norm(x, axis=-2, keepdims=True) * np.copysign(1, -value_of(x)[..., :1, :].real)
    w = x - beta * first
    return w, w / (beta * w[..., :1, :])
