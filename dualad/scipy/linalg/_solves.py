"""Linear solves. Each builds the matrix as SciPy reads it, and hands it to a System."""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from dualad._dual import as_array, constant, plain, value_of
from dualad._rules.algebra.matrices import adjoint
from dualad._tangents.numeric import Array
from dualad.scipy._shared.results import revalued
from dualad.scipy._shared.systems import (
    Banded,
    General,
    Positive,
    Stacked,
    System,
    Triangular,
    solved,
)
from dualad.scipy._shared.wrapping import Function, wraps
from dualad.scipy.linalg._triangles import (
    MIRRORED,
    POSITIVE,
    TRIANGULAR,
    as_assumed,
    row_order,
    rows_in,
    triangle,
)

_WHOLE = None, "gen", "general", "banded"
_SMALL = 32  # up to this size, factoring a matrix takes less time than a call from Python
# Newer versions of SciPy divide by a 1 by 1 matrix as it is, whatever they are told to assume.
_DIVIDES = scipy.linalg.solve([[1 + 1j]], [1], assume_a="her")[0] != 1


def operands(a: Array, b: Array) -> tuple[Array, Array, bool]:
    """a and b as stacks of matrices in one of LAPACK's types, and whether b was a vector."""
    a, b = as_array(a), as_array(b)
    dtype = scipy.linalg.get_lapack_funcs("getrf", (plain(a), plain(b))).dtype
    a, b, vector = a.astype(dtype, copy=False), b.astype(dtype, copy=False), b.ndim < 2
    a, b = a.reshape(1, -1) if a.ndim < 2 else a, b.reshape(-1, 1) if vector else b
    if a.ndim > 2:
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = (np.broadcast_to(x, stack + x.shape[-2:]) for x in (a, b))
    return a, b, vector


def fits(a: Array, b: Array, rows: int, check_finite: bool) -> bool:
    """Whether the call is of the usual kind, about which SciPy has nothing to say."""
    finite = not check_finite or all(np.isfinite(plain(x)).all() for x in (a, b))
    return a.shape[-2:] == (rows, b.shape[-2]) and a.size > 0 and b.size > 0 and finite


def unfit(by_scipy: Function) -> Array:
    """The result for operands that do not fit, unless SciPy raises."""
    value = by_scipy()
    if value.size:
        raise ValueError(
            "The matrix and the right-hand side must be finite and of matching shapes."
        )
    return constant(value)


def _factored_once(
    by_scipy: Function, system: Callable[[Array], System], a: Array, b: Array
) -> Array:
    """SciPy keeps its factors to itself, so its own call is made only to word a complaint."""
    try:
        factors = system(a)
    except np.linalg.LinAlgError:
        by_scipy()
        raise
    if factors.doubtful:
        by_scipy()
    return solved(a, b, factors)


def substituted(a: Array, b: Array, lower: bool) -> Array:
    """The solution for a matrix that is triangular as it stands."""
    return solved(a, b, Triangular(a, lower))


def _transposed(a: Array, trans: int | str) -> Array:
    return a if trans in (0, "N") else a.mT if trans in (1, "T") else adjoint(a)


@wraps(scipy.linalg.solve)
def solve(
    by_scipy: Function,
    a: Array,
    b: Array,
    lower: bool,
    check_finite: bool,
    assume_a: str | None,
    transposed: bool,
    **_: object,
) -> Array:
    """`scipy.linalg.solve`, in the part of `a` that `assume_a` has it read, and in `b`.

    >>> dualad.jacobian(lambda b: solve(np.diag([2.0, 4.0]), b))(np.ones(2)).diagonal()
    array([0.5 , 0.25])
    """
    a, b, vector = operands(a, b)
    n = a.shape[-1]
    stacked = a.ndim > 2 and n <= _SMALL
    usual = assume_a in (*_WHOLE, *MIRRORED, "tridiagonal") and n > 1 and not stacked
    usual = usual and fits(a, b, n, check_finite) and not (transposed and a.dtype.kind == "c")
    value = None if usual else by_scipy()
    if value is not None and not value.size:
        return constant(value)
    a = a if a.size == 1 and _DIVIDES else as_assumed(a, assume_a, lower)
    a = a.mT if transposed else a
    if n == 1:
        x = b / a
    elif stacked:
        x = solved(a, b, Stacked(a))
    elif assume_a in TRIANGULAR:
        x = substituted(a, b, TRIANGULAR[assume_a] != bool(transposed))
    else:
        x = _factored_once(by_scipy, Positive if assume_a in POSITIVE else General, a, b)
    return revalued(x, value) if value is not None else x[..., 0] if vector else x


@wraps(scipy.linalg.solve_triangular)
def solve_triangular(
    by_scipy: Function,
    a: Array,
    b: Array,
    trans: int | str,
    lower: bool,
    unit_diagonal: bool,
    **_: object,
) -> Array:
    """`scipy.linalg.solve_triangular`, in the triangle of `a` that it reads, and in `b`.

    >>> dualad.grad(lambda a: -solve_triangular(a, [1.0, 1.0], lower=True)[1])(np.eye(2))[1]
    array([1., 1.])
    """
    value = by_scipy()
    a, b, _vector = operands(a, b)
    a = _transposed(triangle(a, lower, unit_diagonal), trans)
    return revalued(substituted(a, b, bool(lower) == (trans in (0, "N"))), value)


@wraps(scipy.linalg.solve_banded)
def solve_banded(
    by_scipy: Function,
    l_and_u: tuple[int, int],
    ab: Array,
    b: Array,
    check_finite: bool,
    **_: object,
) -> Array:
    """`scipy.linalg.solve_banded`, in the band and in `b`.

    >>> band = np.array([[0.0, 1.0], [1.0, 1.0]])
    >>> dualad.grad(lambda b: solve_banded((0, 1), band, b)[0])(np.ones(2))
    array([ 1., -1.])
    """
    lower, upper = l_and_u
    ab, b, vector = operands(ab, b)
    if not fits(ab, b, lower + upper + 1, check_finite):
        return unfit(by_scipy)
    x = _factored_once(by_scipy, lambda a: Banded(a, lower, upper), ab, b)
    return x[..., 0] if vector else x


@wraps(scipy.linalg.solveh_banded)
def solveh_banded(by_scipy: Function, ab: Array, b: Array, lower: bool, **_: object) -> Array:
    """`scipy.linalg.solveh_banded`, in the band and in `b`.

    >>> band = np.array([[0.0, 1.0], [1.0, 2.0]])
    >>> dualad.grad(lambda b: solveh_banded(band, b)[0])(np.ones(2))
    array([ 2., -1.])
    """
    value = by_scipy()
    if not value.size:
        return constant(value)
    ab, b, _vector = operands(ab, b)
    width = ab.shape[-2] - 1
    given = [ab[..., i if lower else width - i, :] for i in range(width + 1)]  # outwards
    # What rolls round the end lies outside the matrix, where nothing is read.
    other = [np.roll(given[i].conj(), i if lower else -i, -1) for i in range(width, 0, -1)]
    rows = [*other, given[0].real, *given[1:]]
    band = np.stack(rows if lower else rows[::-1], -2)
    return revalued(solved(band, b, Banded(band, width, width)), value)


@wraps(scipy.linalg.cho_solve)
def cho_solve(by_scipy: Function, c_and_lower: tuple[Array, bool], b: Array, **_: object) -> Array:
    """`scipy.linalg.cho_solve`, in the factor and in `b`.

    >>> from dualad.scipy.linalg import cho_factor
    >>> float(dualad.grad(lambda k: cho_solve(cho_factor(k * np.eye(2)), [1.0, 1.0])[0])(4.0))
    -0.0625
    """
    value = by_scipy()
    c, b, _vector = operands(c_and_lower[0], b)
    lower = np.asarray(c_and_lower[1], bool)  # cho_factor gives a stack one flag for each matrix
    c = triangle(np.where(lower[..., None, None], c, adjoint(c)), True)
    return revalued(substituted(adjoint(c), substituted(c, b, True), False), value)


@wraps(scipy.linalg.lu_solve)
def lu_solve(
    by_scipy: Function, lu_and_piv: tuple[Array, np.ndarray], b: Array, trans: int, **_: object
) -> Array:
    """`scipy.linalg.lu_solve`, in the factors and in `b`.

    >>> from dualad.scipy.linalg import lu_factor
    >>> float(dualad.grad(lambda k: lu_solve(lu_factor(k * np.eye(2)), [1.0, 1.0])[0])(4.0))
    -0.0625
    """
    value = by_scipy()
    lu, b, _vector = operands(lu_and_piv[0], b)
    order = row_order(value_of(lu_and_piv[1]), lu.shape[-1])
    left, right = (_transposed(triangle(lu, low, low), trans) for low in (True, False))
    if trans:
        x = rows_in(order.argsort(), substituted(left, substituted(right, b, True), False))
    else:
        x = substituted(right, substituted(left, rows_in(order, b), True), False)
    return revalued(x, value)
