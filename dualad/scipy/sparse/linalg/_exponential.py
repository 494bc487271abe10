"""The action of a matrix exponential.

Where the matrix or the time varies, Taylor's series is summed on Duals over short steps. SciPy
stops its series when the value has converged, which says nothing of the derivative. Here the
number of terms depends on the norm of the matrix alone.
"""

import math

import numpy as np
import scipy.sparse.linalg
from numpy.typing import ArrayLike

from dualad._dual import as_array, value_of, varies
from dualad._dual.context import activity
from dualad._dual.operands import order_of
from dualad._errors import DerivativeLostError
from dualad._tangents.numeric import Array, Real
from dualad.scipy._shared.results import agree, revalued
from dualad.scipy._shared.wrapping import Function
from dualad.scipy.sparse._calls import holds_varying, wraps_sparse
from dualad.scipy.sparse._matrix import issparse
from dualad.scipy.sparse.linalg._operators import Functions, Matrix, as_map, may_vary

_STEP = 8.0  # the norm of a step. Longer ones take fewer terms in all, and lose digits.
_MARGIN = 1.25  # the norm of an operator is estimated from below


def _centre_and_radius(a: Matrix | Functions, trace: complex | None) -> tuple[complex, float]:
    """A number c that makes the norm of A - c I small, and that norm."""
    n = a.shape[0]
    if isinstance(a, Matrix):
        diagonal = a.value.diagonal()
        centre = diagonal.mean()
        sums = np.asarray(abs(a.value).sum(0)).ravel()
        return centre, (sums - abs(diagonal) + abs(diagonal - centre)).max()
    centre, kept = (trace or 0) / n, a.kept()
    shift = scipy.sparse.linalg.aslinearoperator(centre * scipy.sparse.eye_array(n))
    with activity(False):
        return centre, _MARGIN * scipy.sparse.linalg.onenormest(kept - shift)


def _advanced(a: Matrix | Functions, centre: complex, radius: float, t: Real, x: Array) -> Array:
    """exp(t A) x."""
    if not varies(t) and t == 0:
        return x
    length = radius * float(np.abs(value_of(t)))
    steps = max(math.ceil(length / _STEP), 1)
    h, terms, size = t / steps, 0, 1.0
    while size > np.finfo(float).eps:
        terms += 1
        size *= length / steps / terms
    for _ in range(steps):
        term, j = x, 0
        while j < terms + max(order_of(term), 1):  # each derivative uses up one power of the matrix
            j += 1
            term = (a @ term - centre * term) * (h / j)
            x = x + term
        x = x * np.exp(centre * h)
    return x


@wraps_sparse(scipy.sparse.linalg.expm_multiply, may_vary)
def expm_multiply(
    by_scipy: Function,
    A: object,
    B: ArrayLike,
    start: Array,
    stop: Array,
    num: int | None,
    endpoint: bool | None,
    traceA: complex | None,
) -> Array:
    """`scipy.sparse.linalg.expm_multiply`, in the matrix or operator, `B`, `start` and `stop`.

    >>> from dualad.scipy.sparse import diags_array
    >>> dualad.grad(lambda x: expm_multiply(diags_array(x), np.ones(2))[0])(np.log([2, 3]))
    array([2., 0.])
    """
    a = as_map(A)
    if not (a.varies or holds_varying((B, start, stop))):
        return by_scipy(A=a.value)
    if issparse(B):
        raise DerivativeLostError(
            "expm_multiply has no derivative for a sparse B, since the result's derivative is "
            "dense. Pass B.toarray()."
        )
    b = as_array(B)
    value = by_scipy(A=a.value, B=value_of(b).copy())
    x = b.reshape(len(b), -1)
    advance = (a, *_centre_and_radius(a, value_of(traceA)))
    if value.ndim == b.ndim:
        return revalued(_advanced(*advance, 1.0, x), value)
    spacing = (stop - start) / (len(value) - (endpoint is None or bool(endpoint)))
    states = [_advanced(*advance, start, x)]
    while len(states) < len(value):
        states.append(_advanced(*advance, spacing, states[-1]))
    if np.isfinite(value_of(states)).all():
        size = abs(value_of(b)).max()
        if not all(agree(state, theirs, size) for state, theirs in zip(states, value)):
            raise DerivativeLostError(
                "SciPy's expm_multiply is wrong at these times, as it can be if they descend or "
                "`start` is large beside `stop - start`. Apply expm_multiply(start * A, B) first, "
                "and go on from there with start=0, and with -A if the times descend."
            )
    return revalued(np.stack(states), value)
