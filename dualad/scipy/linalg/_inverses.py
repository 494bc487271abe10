"""Inverses, least squares, determinants and norms."""

from typing import Literal

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from dualad._dual import constant, value_of
from dualad._errors import DerivativeLostError
from dualad._tangents import Tangent
from dualad._tangents.numeric import Array
from dualad.scipy._shared.results import agree, of_known_value, revalued
from dualad.scipy._shared.wrapping import Function, double_array, wraps
from dualad.scipy.linalg._results import all_revalued, in_lapack_type
from dualad.scipy.linalg._triangles import as_assumed


@of_known_value
def _inverse(a: Array, y: Array, da: Tangent) -> Tangent:
    """A Y = I gives dY = -Y dA Y."""
    return -(y @ da @ y)


@wraps(scipy.linalg.inv)
def inv(
    by_scipy: Function, a: ArrayLike, assume_a: str | None = None, lower: bool = False, **_: object
) -> Array:
    """`scipy.linalg.inv`, in the part of `a` that `assume_a` has it read.

    >>> float(dualad.grad(lambda k: inv(k * np.eye(2))[0, 0])(2.0))
    -0.25
    """
    value, matrix = by_scipy(), in_lapack_type(a)
    if assume_a == "diagonal":  # SciPy hands the other entries on as they are
        diagonal = np.eye(value.shape[-1], dtype=bool)
        return revalued(np.where(diagonal, 1 / np.where(diagonal, matrix, 1), matrix), value)
    return _inverse(as_assumed(matrix, assume_a, lower), value)


@wraps(scipy.linalg.det)
def det(by_scipy: Function, a: ArrayLike, **_: object) -> Array:
    """`scipy.linalg.det`, at a singular matrix too.

    >>> float(dualad.grad(lambda k: det([[k, 0.0], [0.0, 2.0]]))(0.0))
    2.0
    """
    value = by_scipy()
    with np.errstate(all="ignore"):
        return revalued(np.linalg.det(double_array(a)), value)


@wraps(scipy.linalg.norm)
def norm(
    by_scipy: Function,
    a: ArrayLike,
    ord: Literal["fro", "nuc"] | float | None,
    axis: int | tuple[int, int] | None,
    keepdims: bool,
    **_: object,
) -> Array:
    """`scipy.linalg.norm`.

    >>> dualad.grad(norm)(np.array([3.0, 4.0]))
    array([0.6, 0.8])
    """
    value, x = by_scipy(), in_lapack_type(a)
    with np.errstate(all="ignore"):  # NumPy's value overflows where SciPy's does not
        size = np.linalg.norm(x, ord, axis, keepdims)  # type: ignore[arg-type]
    return revalued(size, value)


def _cutoff(a: Array, rank: ArrayLike) -> np.ndarray:
    """The relative cutoff that is furthest from giving each matrix another rank than SciPy's."""
    rank, full = np.asarray(rank), min(a.shape[-2:])
    tiny = np.finfo(a.dtype).tiny  # LAPACK would take 0 for its default
    if (rank == full).all():
        return np.full(rank.shape, tiny)
    s = np.linalg.svdvals(value_of(a))
    s = s / np.maximum(s[..., :1], tiny)
    s = np.concatenate([np.full_like(s[..., :1], 3), s, np.zeros_like(s[..., :1])], -1)
    return np.maximum(np.take_along_axis(s, rank[..., None] + [0, 1], -1).mean(-1), tiny)


@wraps(scipy.linalg.pinv)
def pinv(by_scipy: Function, a: ArrayLike, return_rank: bool, **_: object) -> object:
    """`scipy.linalg.pinv`, with the rank held at what SciPy found.

    >>> print(f"{dualad.grad(lambda k: pinv(k * np.ones((2, 2))).sum())(2.0):.6f}")
    -0.250000
    """
    value, rank = result = by_scipy(return_rank=True)
    matrix = double_array(a)
    y = revalued(np.linalg.pinv(matrix, _cutoff(matrix, rank)), value)
    return type(result)((y, rank)) if return_rank else y


@wraps(scipy.linalg.lstsq)
def lstsq(by_scipy: Function, a: ArrayLike, b: ArrayLike, **_: object) -> object:
    """`scipy.linalg.lstsq`, in `a` and `b`, with the rank held at what SciPy found.

    >>> dualad.grad(lambda b: lstsq(np.ones((4, 1)), b)[0][0])(np.arange(4.0)).round(9)
    array([0.25, 0.25, 0.25, 0.25])
    """
    solution, residues, rank, values = result = by_scipy()
    matrix, sides = double_array(a), double_array(b)
    if not matrix.size or not sides.size:
        squares = (sides * sides.conj()).real.sum(-min(sides.ndim, 2))
        return all_revalued([None, squares if np.size(residues) else None, None, None], result)
    rank = np.asarray(rank)
    matrix = np.broadcast_to(matrix, rank.shape + matrix.shape[-2:])
    sides = np.broadcast_to(sides, rank.shape + sides.shape[-2:])
    cutoff = _cutoff(matrix, rank)
    fits = [np.linalg.lstsq(matrix[i], sides[i], float(cutoff[i])) for i in np.ndindex(rank.shape)]
    x, s = (np.stack([fit[part] for fit in fits]) for part in (0, 3))
    has_values = np.asarray(values).dtype.kind == "f"
    if not has_values and (rank < min(matrix.shape[-2:])).any() and not agree(x, solution):
        raise DerivativeLostError(
            'lstsq with lapack_driver="gelsy" has no derivative where `cond` drops a part of the '
            'matrix that is not negligible. Use "gelsd" or "gelss".'
        )
    if np.size(residues):  # SciPy 1.18 gives NaN for those that it gave none of before
        missing = constant(np.full(sides.shape[rank.ndim + 1 :] or 1, np.nan))
        residues = np.stack([fit[1] if fit[1].size else missing for fit in fits])
    else:
        residues = None
    return all_revalued([x, residues, None, s if has_values else None], result)
