"""Linear solves. Each builds the matrix as SciPy reads it, and hands it to a System."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from dualad._dual import as_array, constant, plain, value_of
from dualad.scipy._shared.systems import (
    Banded,
    General,
    Positive,
    Sylvester,
    System,
    Triangular,
    solved,
)
from dualad.scipy._shared.wrapping import Function, revalued, wraps
from dualad.scipy.linalg._triangles import adjoint, mirrored, row_order, rows_in, triangle

_TRIANGULAR = {"diagonal": True, "lower triangular": True, "upper triangular": False}
_POSITIVE = "pos", "positive definite"
_MIRRORED = dict.fromkeys(["sym", "symmetric"], False)
_MIRRORED |= dict.fromkeys(["her", "hermitian", *_POSITIVE], True)
_WHOLE = None, "gen", "general", "banded"


def _operands(a: Any, b: Any) -> tuple[Any, Any, bool]:
    """a and b as stacks of matrices in one of LAPACK's types, and whether b was a vector."""
    a, b = as_array(a), as_array(b)
    dtype = scipy.linalg.get_lapack_funcs("getrf", (plain(a), plain(b))).dtype
    a, b, vector = a.astype(dtype, copy=False), b.astype(dtype, copy=False), b.ndim < 2
    a, b = a.reshape(1, -1) if a.ndim < 2 else a, b.reshape(-1, 1) if vector else b
    if a.ndim > 2:
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = (np.broadcast_to(x, stack + x.shape[-2:]) for x in (a, b))
    return a, b, vector


def _fits(a: Any, b: Any, rows: int, check_finite: bool) -> bool:
    """Whether the call is of the usual kind, about which SciPy has nothing to say."""
    finite = not check_finite or all(np.isfinite(plain(x)).all() for x in (a, b))
    return a.shape[-2:] == (rows, b.shape[-2]) and a.size > 0 and b.size > 0 and finite


def _empty(by_scipy: Function) -> Any:
    """The result for operands that do not fit, unless SciPy raises."""
    value = by_scipy()
    if value.size:
        raise ValueError(
            "The matrix and the right-hand side must be finite and of matching shapes."
        )
    return constant(value)


def _factored_once(by_scipy: Function, system: Callable[[Any], System], a: Any, b: Any) -> Any:
    """SciPy keeps its factors to itself, so its own call is made only to word a complaint."""
    try:
        factors = system(a)
    except np.linalg.LinAlgError:
        by_scipy()
        raise
    if factors.doubtful:
        by_scipy()
    return solved(a, b, factors)


def substituted(a: Any, b: Any, lower: bool) -> Any:
    """The solution for a matrix that is triangular as it stands."""
    return solved(a, b, Triangular(a, lower))


def _transposed(a: Any, trans: Any) -> Any:
    return a if trans in (0, "N") else a.mT if trans in (1, "T") else adjoint(a)


@wraps(scipy.linalg.solve)
def solve(
    by_scipy: Function,
    a: Any,
    b: Any,
    lower: bool,
    check_finite: bool,
    assume_a: Any,
    transposed: bool,
    **_: Any,
) -> Any:
    """`scipy.linalg.solve`, in the part of `a` that `assume_a` has it read, and in `b`.

    >>> import dualad, numpy as np
    >>> from dualad.scipy.linalg import solve
    >>> dualad.jacobian(lambda b: solve(np.diag([2.0, 4.0]), b))(np.ones(2)).diagonal()
    array([0.5 , 0.25])
    """
    a, b, vector = _operands(a, b)
    n = a.shape[-1]
    usual = assume_a in (*_WHOLE, *_MIRRORED, "tridiagonal") and n > 1
    usual = usual and _fits(a, b, n, check_finite) and not (transposed and a.dtype.kind == "c")
    value = None if usual else by_scipy()
    if value is not None and not value.size:
        return constant(value)
    if assume_a in _MIRRORED:
        a = mirrored(a, lower, _MIRRORED[assume_a])
    elif assume_a in ("diagonal", "tridiagonal"):
        distance = abs(np.arange(n)[:, None] - np.arange(n))
        a = np.where(distance <= (assume_a == "tridiagonal"), a, 0)
    elif assume_a in _TRIANGULAR:
        a = triangle(a, _TRIANGULAR[assume_a])
    a = a.mT if transposed else a
    if n == 1:
        x = b / a
    elif assume_a in _TRIANGULAR:
        x = substituted(a, b, _TRIANGULAR[assume_a] != bool(transposed))
    else:
        x = _factored_once(by_scipy, Positive if assume_a in _POSITIVE else General, a, b)
    return revalued(x, value) if value is not None else x[..., 0] if vector else x


@wraps(scipy.linalg.solve_triangular)
def solve_triangular(
    by_scipy: Function, a: Any, b: Any, trans: Any, lower: bool, unit_diagonal: bool, **_: Any
) -> Any:
    """`scipy.linalg.solve_triangular`, in the triangle of `a` that it reads, and in `b`.

    >>> import dualad, numpy as np
    >>> from dualad.scipy.linalg import solve_triangular
    >>> dualad.grad(lambda a: -solve_triangular(a, [1.0, 1.0], lower=True)[1])(np.eye(2))[1]
    array([1., 1.])
    """
    value = by_scipy()
    a, b, _vector = _operands(a, b)
    a = _transposed(triangle(a, lower, unit_diagonal), trans)
    return revalued(substituted(a, b, bool(lower) == (trans in (0, "N"))), value)


@wraps(scipy.linalg.solve_banded)
def solve_banded(
    by_scipy: Function, l_and_u: Any, ab: Any, b: Any, check_finite: bool, **_: Any
) -> Any:
    """`scipy.linalg.solve_banded`, in the band and in `b`.

    >>> import dualad, numpy as np
    >>> from dualad.scipy.linalg import solve_banded
    >>> band = np.array([[0.0, 1.0], [1.0, 1.0]])
    >>> dualad.grad(lambda b: solve_banded((0, 1), band, b)[0])(np.ones(2))
    array([ 1., -1.])
    """
    lower, upper = l_and_u
    ab, b, vector = _operands(ab, b)
    if not _fits(ab, b, lower + upper + 1, check_finite):
        return _empty(by_scipy)
    x = _factored_once(by_scipy, lambda a: Banded(a, lower, upper), ab, b)
    return x[..., 0] if vector else x


@wraps(scipy.linalg.cho_solve)
def cho_solve(by_scipy: Function, c_and_lower: Any, b: Any, **_: Any) -> Any:
    """`scipy.linalg.cho_solve`, in the factor and in `b`.

    >>> import dualad, numpy as np
    >>> from dualad.scipy.linalg import cho_factor, cho_solve
    >>> float(dualad.grad(lambda k: cho_solve(cho_factor(k * np.eye(2)), [1.0, 1.0])[0])(4.0))
    -0.0625
    """
    value = by_scipy()
    c, b, _vector = _operands(c_and_lower[0], b)
    lower = np.asarray(c_and_lower[1], bool)  # cho_factor gives a stack one flag for each matrix
    c = triangle(np.where(lower[..., None, None], c, adjoint(c)), True)
    return revalued(substituted(adjoint(c), substituted(c, b, True), False), value)


@wraps(scipy.linalg.lu_solve)
def lu_solve(by_scipy: Function, lu_and_piv: Any, b: Any, trans: int, **_: Any) -> Any:
    """`scipy.linalg.lu_solve`, in the factors and in `b`.

    >>> import dualad, numpy as np
    >>> from dualad.scipy.linalg import lu_factor, lu_solve
    >>> float(dualad.grad(lambda k: lu_solve(lu_factor(k * np.eye(2)), [1.0, 1.0])[0])(4.0))
    -0.0625
    """
    value = by_scipy()
    lu, b, _vector = _operands(lu_and_piv[0], b)
    order = row_order(value_of(lu_and_piv[1]), lu.shape[-1])
    left, right = (_transposed(triangle(lu, low, low), trans) for low in (True, False))
    if trans:
        x = rows_in(order.argsort(), substituted(left, substituted(right, b, True), False))
    else:
        x = substituted(right, substituted(left, rows_in(order, b), True), False)
    return revalued(x, value)


@wraps(scipy.linalg.solve_continuous_lyapunov)
def solve_continuous_lyapunov(by_scipy: Function, a: Any, q: Any) -> Any:
    """`scipy.linalg.solve_continuous_lyapunov`, in `a` and `q`.

    >>> import dualad, numpy as np
    >>> from dualad.scipy.linalg import solve_continuous_lyapunov
    >>> float(dualad.grad(lambda k: solve_continuous_lyapunov(k * np.eye(2), np.eye(2))[0, 0])(2.0))
    -0.125
    """
    a, q, vector = _operands(a, q)
    n = a.shape[-1]
    if not _fits(a, q, n, True) or q.shape[-1] != n or (vector and n > 1):
        return _empty(by_scipy)
    return solved(a, q, Sylvester(a, adjoint=True))
