"""Eigenproblems. NumPy's rules give the derivatives, in SciPy's order and with its signs."""

from inspect import unwrap
from typing import Literal

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from dualad._dual import constant, value_of, varies
from dualad._errors import DerivativeLostError
from dualad._rules.algebra.matrices import adjoint
from dualad._tangents.numeric import Array
from dualad.scipy._shared.results import Withheld, revalued
from dualad.scipy._shared.wrapping import Function, wraps
from dualad.scipy.linalg._decompositions import cholesky_of, triangular_inverse
from dualad.scipy.linalg._results import aligned, all_revalued, in_lapack_type
from dualad.scipy.linalg._triangles import mirrored, rows_in

_cholesky = scipy.linalg.cholesky
_SHIFT = 0.7548776662466927  # times the scale of the eigenvalues: unlikely to be one of them


@wraps(scipy.linalg.eigh)
def eigh(
    by_scipy: Function,
    a: ArrayLike,
    b: ArrayLike | None,
    lower: bool,
    eigvals_only: bool,
    type: int,
    subset_by_index: tuple[int, int] | None,
    **_: object,
) -> object:
    """`scipy.linalg.eigh`, in the triangles of `a` and `b` that it reads.

    >>> dualad.derivative(lambda m: eigh(np.diag([4.0, 8.0]), m * np.eye(2))[0])(2.0).round(9)
    array([-1., -2.])
    """
    result = by_scipy()
    values = result if eigvals_only else result[0]
    if not values.size:
        return constant(values) if eigvals_only else all_revalued([None, None], result)
    matrix, back = in_lapack_type(a), None
    if b is not None:
        matrix, back = _standard_form(mirrored(matrix, lower), in_lapack_type(b), lower, type)
    # This also decides which entry of a complex vector is real.
    uplo: Literal["L", "U"] = "L" if lower else "U"
    if eigvals_only:
        w, v = np.linalg.eigvalsh(matrix, uplo), None
    else:
        w, v = np.linalg.eigh(matrix, uplo)
    count = values.shape[-1]
    if count < w.shape[-1]:
        runs = np.lib.stride_tricks.sliding_window_view(value_of(w), count, -1)
        first = abs(runs - values[..., None, :]).max(-1).argmin(-1)[..., None]
        chosen = np.arange(count) + (first if subset_by_index is None else int(subset_by_index[0]))
        w, v = _picked(chosen, w, v)
    if v is None:
        return revalued(w, values)
    return all_revalued([w, aligned(v if back is None else back @ v, result[1])], result)


@wraps(scipy.linalg.eigvalsh)
def eigvalsh(by_scipy: Function, **arguments: object) -> Array:
    """`scipy.linalg.eigvalsh`, in the triangles of `a` and `b` that it reads.

    >>> dualad.derivative(lambda k: eigvalsh([[0.0, k], [k, 0.0]]))(2.0).round(9)
    array([-1.,  1.])
    """
    return unwrap(eigh)(by_scipy, **arguments, eigvals_only=True)


def _picked(chosen: np.ndarray, w: Array, v: Array | None) -> tuple[Array, Array | None]:
    return rows_in(chosen, w[..., None])[..., 0], None if v is None else rows_in(chosen, v.mT).mT


def _standard_form(a: Array, b: Array, lower: bool, kind: int) -> tuple[Array, Array]:
    """A Hermitian matrix with the same eigenvalues, and the map from its vectors to ours."""
    factor = cholesky_of(b, _cholesky(value_of(b), lower), lower)
    factor = factor if lower else adjoint(factor)
    inverse = triangular_inverse(factor, True)
    reduced = inverse @ a @ adjoint(inverse) if kind == 1 else adjoint(factor) @ a @ factor
    return reduced, factor if kind == 3 else adjoint(inverse)


@wraps(scipy.linalg.eig)
def eig(
    by_scipy: Function,
    a: ArrayLike,
    b: ArrayLike | None,
    left: bool,
    right: bool,
    homogeneous_eigvals: bool,
    **_: object,
) -> object:
    """`scipy.linalg.eig`, in `a` and `b`. Complex eigenvectors vary only if there is no `b`.

    >>> dualad.derivative(lambda k: eig([[0.0, -1.0], [k, 0.0]])[0].imag)(4.0).round(9)
    array([ 0.25, -0.25])
    """
    result = by_scipy()
    a, b = in_lapack_type(a), None if b is None else in_lapack_type(b)
    if not (varies(a) or varies(b)) or not a.size:
        return result
    if homogeneous_eigvals and b is not None:
        raise DerivativeLostError(
            "With `b`, homogeneous_eigvals=True has no derivative, because the scale of each pair "
            "comes from LAPACK's own steps. Leave it out: the eigenvalues are the ratios."
        )
    values, *vectors = result if left or right else [result]
    wanted = values[..., 0, :] if homogeneous_eigvals else values
    # LAPACK's iteration for a pair of matrices leaves the phase of a complex vector to chance.
    withheld = b is not None and any(map(np.iscomplexobj, vectors))
    w, v = _pairs(a, b, wanted, vectors[-1] if right and not withheld else None)
    w = revalued(np.stack([w, np.ones_like(wanted)], -2) if homogeneous_eigvals else w, values)
    if withheld:
        name = "The phase of a complex vector of eig(a, b), unlike that of eig(solve(b, a)),"
        return type(result)([w] + [Withheld(name)] * len(vectors))
    u = None
    if left:
        other = None if b is None else adjoint(b)
        u = _pairs(adjoint(a), other, wanted.conj(), vectors[0])[1]
    found = [x for x in (u, v) if x is not None]
    return type(result)([w, *map(revalued, found, vectors)]) if vectors else w


@wraps(scipy.linalg.eigvals)
def eigvals(by_scipy: Function, **arguments: object) -> Array:
    """`scipy.linalg.eigvals`, in `a` and `b`.

    >>> dualad.derivative(lambda m: eigvals(np.diag([4.0, 8.0]), m * np.eye(2)).real)(2.0).round(9)
    array([-1., -2.])
    """
    return unwrap(eig)(by_scipy, **arguments, left=False, right=False)


def _pairs(
    a: Array, b: Array | None, values: np.ndarray, vectors: np.ndarray | None
) -> tuple[Array, Array | None]:
    """The eigenvalues, and the right vectors if SciPy's are given."""
    shift = None
    if b is not None and (np.linalg.cond(value_of(b), 1) < np.finfo(b.dtype).eps ** -0.5).all():
        a = np.linalg.solve(b, a)
    elif b is not None:  # inv(A - s B) B has the eigenvalues 1 / (w - s), even if w is infinite
        sizes = [abs(value_of(x)).max((-2, -1))[..., None] for x in (a, b)]
        shift = _SHIFT * sizes[0] / np.where(sizes[1] == 0, 1, sizes[1])
        a, infinite = np.linalg.solve(a - shift[..., None] * b, b), ~np.isfinite(values)
        values = np.where(infinite, 0, 1 / np.where(infinite, 1, values - shift))
    w, v = (np.linalg.eigvals(a), None) if vectors is None else np.linalg.eig(a)
    w, v = _picked(_matching(value_of(w), values), w, v)
    if shift is not None:
        with np.errstate(all="ignore"):
            w = shift + 1 / (w * np.where(infinite, np.nan, 1.0))
    if v is None or vectors is None:
        return w, None
    if np.iscomplexobj(vectors):  # the largest entry is real, and NumPy may break a tie otherwise
        pivots = np.argmax(abs(vectors) * (vectors.imag == 0), -2, keepdims=True)
        entry = np.take_along_axis(v, pivots, -2)
        if value_of(entry).imag.any():
            v = v / np.sign(np.where(value_of(entry) == 0, 1, entry))
    return w, aligned(v, vectors)


def _matching(found: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The order in which `found` comes closest to `wanted`."""
    distances = abs(wanted[..., None] - found[..., None, :])
    order = distances.argmin(-1)
    for i in np.ndindex(order.shape[:-1]):
        if len(set(order[i])) < order.shape[-1]:
            order[i] = scipy.optimize.linear_sum_assignment(distances[i])[1]
    return order
