"""Decompositions with an orthogonal factor."""

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from dualad._dual import constant, varies
from dualad._dual.observers import doubt
from dualad._errors import VALUE_ADVICE, DerivativeLostError
from dualad._rules.algebra.matrices import adjoint
from dualad._tangents import Tangent
from dualad._tangents.numeric import Array
from dualad.scipy._shared.results import of_known_value, revalued
from dualad.scipy._shared.systems import Solve, Sylvester, solved, solved_tangent
from dualad.scipy._shared.wrapping import Function, double_array, wraps
from dualad.scipy.linalg._results import aligned, all_revalued, in_lapack_type
from dualad.scipy.linalg._triangles import rows_in

_NOT_UNIQUE = (
    "The orthogonal factor of a matrix without full rank is not unique, so polar and "
    "orthogonal_procrustes have no derivative here. The free part was held still. Drop the "
    "dimensions that the data do not span."
)


@wraps(scipy.linalg.qr)
def qr(by_scipy: Function, a: ArrayLike, mode: str, pivoting: bool, **_: object) -> object:
    """`scipy.linalg.qr`, with the pivots held as SciPy chose them. `mode="raw"` is refused.

    >>> dualad.grad(lambda x: -qr(x[:, None])[1][0, 0])(np.array([3.0, 4.0])).round(9)
    array([0.6, 0.8])
    """
    result, matrix = by_scipy(), in_lapack_type(a)
    if not varies(matrix) or not matrix.size:
        return result
    if mode == "raw":
        raise DerivativeLostError(
            'qr(mode="raw") would drop a derivative: it returns LAPACK\'s packed reflections. '
            f'Use mode="economic", "full" or "r". {VALUE_ADVICE}'
        )
    if pivoting:
        matrix = rows_in(result[-1], matrix.mT).mT
    alone = isinstance(result, np.ndarray)  # as mode="r" gives it for a stack
    parts = [result] if alone else result
    wanted, k = parts[mode != "r"], min(matrix.shape[-2:])
    if mode == "r":
        r: Array = np.linalg.qr(matrix, "r")  # type: ignore[assignment]  # the stubs miss this mode
        factors = [
            np.concatenate([aligned(r.mT, wanted[..., :k, :].mT).mT, wanted[..., k:, :]], -2)
        ]
    else:
        q, r = np.linalg.qr(matrix, "reduced" if mode == "economic" else "complete")
        factors = [aligned(q, parts[0]), aligned(r.mT, wanted.mT).mT]
    parts = all_revalued(factors + [None] * bool(pivoting), parts)
    return parts[0] if alone else parts


@wraps(scipy.linalg.svd)
def svd(
    by_scipy: Function,
    a: ArrayLike,
    full_matrices: bool,
    compute_uv: bool,
    lapack_driver: str,
    **_: object,
) -> object:
    """`scipy.linalg.svd`, with SciPy's signs.

    >>> dualad.derivative(lambda k: svd(np.diag([3.0, -2.0]) * k)[1])(1.0)
    array([3., 2.])
    """
    result, matrix = by_scipy(), in_lapack_type(a)
    if not compute_uv:
        return revalued(np.linalg.svdvals(matrix), result)
    one_extra = full_matrices and abs(matrix.shape[-2] - matrix.shape[-1]) == 1
    if one_extra and lapack_driver == "gesvd" and np.iscomplexobj(matrix) and varies(matrix):
        raise DerivativeLostError(
            'With lapack_driver="gesvd", the phase of the extra complex vector has no derivative. '
            'Use "gesdd", or full_matrices=False.'
        )
    u, s, vh = np.linalg.svd(matrix, full_matrices)
    return all_revalued([aligned(u, result[0]), s, aligned(vh.mT, result[2].mT).mT], result)


@wraps(scipy.linalg.svdvals)
def svdvals(by_scipy: Function, a: ArrayLike, **_: object) -> Array:
    """`scipy.linalg.svdvals`.

    >>> dualad.derivative(lambda k: svdvals(np.diag([3.0, -2.0]) * k))(1.0)
    array([3., 2.])
    """
    value = by_scipy()
    return revalued(np.linalg.svdvals(in_lapack_type(a)), value)


class _Stretch(Sylvester):
    """P X + X P for a Hermitian P with no negative eigenvalue, which is diagonal in its vectors.

    A singular P leaves a part of X free. That part is taken as zero, and `doubtful` is set.
    """

    def factor(self, a: np.ndarray) -> Solve:
        s, v = np.linalg.eigh(a)
        sums = s[:, None] + s
        free = sums <= 4 * len(s) * np.finfo(a.dtype).eps * s[-1]  # zero but for rounding
        self.doubtful |= bool(free.any())
        inverse = 1 / np.where(free, np.inf, sums)
        self.nbytes += inverse.nbytes

        def solve(b: np.ndarray, transposed: bool) -> np.ndarray:
            basis = v.conj() if transposed else v
            return basis @ (inverse * (adjoint(basis) @ b @ basis)) @ adjoint(basis)

        return solve


@of_known_value
def _nearest_isometry(a: Array, u: Array, da: Tangent) -> Tangent:
    """U in A = U P, for an A that is not wide.

    W = U^H dU is skew, and P W + W P = U^H dA - dA^H U. Only sums of singular values divide, so
    they may repeat. A tall U also turns out of its own range, by (I - U U^H) dA inv(P).
    """
    p = adjoint(u) @ a
    p, inside = (p + adjoint(p)) / 2, adjoint(u) @ da
    system = _Stretch(p)
    if system.doubtful:
        doubt([da], _NOT_UNIQUE)
    du = u @ solved_tangent(p, inside - adjoint(inside), system)
    if a.shape[-2] > a.shape[-1]:
        identity = np.broadcast_to(np.eye(p.shape[-1]), p.shape)
        du = du + (da - u @ inside) @ solved(p, 2 * identity, system)  # which is inv(P)
    return du


def _orthogonal_factor(a: Array, value: np.ndarray) -> Array:
    if not a.size:
        return constant(value.copy())
    if a.shape[-2] < a.shape[-1]:
        return _orthogonal_factor(a.mT, value.mT).mT
    return _nearest_isometry(a, value.astype(a.dtype))


@wraps(scipy.linalg.polar)
def polar(by_scipy: Function, a: ArrayLike, side: str) -> object:
    """`scipy.linalg.polar`. It is smooth where singular values repeat.

    >>> dualad.derivative(lambda shear: polar([[1.0, shear], [0.0, 1.0]])[0])(0.0)
    array([[ 0. ,  0.5],
           [-0.5,  0. ]])
    """
    result, matrix = by_scipy(), double_array(a)
    u = _orthogonal_factor(matrix, result[0])
    return all_revalued(
        [u, adjoint(u) @ matrix if side == "right" else matrix @ adjoint(u)], result
    )


@wraps(scipy.linalg.orthogonal_procrustes)
def orthogonal_procrustes(by_scipy: Function, A: ArrayLike, B: ArrayLike, **_: object) -> object:
    """`scipy.linalg.orthogonal_procrustes`, in both matrices.

    >>> float(dualad.grad(lambda k: orthogonal_procrustes(k * np.eye(2), np.eye(2))[1])(3.0))
    2.0
    """
    result = by_scipy()
    product = adjoint(double_array(A)) @ double_array(B)
    rotation = _orthogonal_factor(product, result[0])
    return all_revalued([rotation, (rotation.conj() * product).real.sum((-2, -1))], result)
