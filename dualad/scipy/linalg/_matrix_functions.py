"""Functions of a matrix. No eigenvector appears, so eigenvalues may repeat or be defective."""

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from dualad._dual import as_array, constant, value_of, varies
from dualad._dual.context import activity
from dualad._dual.operands import order_of
from dualad._rules.algebra.matrices import adjoint
from dualad._rules.kinds import primitive
from dualad._tangents import LinearMap, Tangent, silent
from dualad._tangents.numeric import Array
from dualad.scipy._shared.results import agree, of_known_value, revalued
from dualad.scipy._shared.systems import Sylvester, solved_tangent
from dualad.scipy._shared.wrapping import Function, double_array, wraps

_plain_expm, _plain_frechet = scipy.linalg.expm, scipy.linalg.expm_frechet
_plain_sqrtm, _schur = scipy.linalg.sqrtm, scipy.linalg.schur
_complex_schur = scipy.linalg.rsf2csf

_LARGE = 32  # from this size, SciPy's own derivative of expm is quicker than doubling the matrix
_NEAR = 0.5  # within this distance of I, the 14 nodes below give a logarithm to rounding
_FEW_ORDERS = 3  # each doubles the matrix
_STIFF = 1e3  # past entries of this size, SciPy loses digits on the doubled matrix
_TERMS = 16  # of the series for a matrix of norm 1/2, after which the rest is below rounding
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(14)


def _expm(a: Array) -> Array:
    is_stiff = varies(a) and _STIFF < abs(value_of(a)).max(initial=0) < np.inf
    if (order_of(a) <= _FEW_ORDERS and not is_stiff) or not a.size:
        return _by_doubling(a)
    with activity(False):
        value = _plain_expm(value_of(a))
    return revalued(silent().run(_by_squaring, double_array(a)), value)


def _by_squaring(a: Array) -> Array:
    """Each derivative uses up a term of the series, so it has that many more."""
    identity = np.eye(a.shape[-1])
    norms = abs(value_of(a)).sum(-1, keepdims=True).max(-2, keepdims=True)
    halvings = np.maximum(np.frexp(norms)[1] + 1, 0)  # each matrix its own, or it would lose digits
    small, total = a * 0.5**halvings, identity
    for k in range(_TERMS + order_of(a), 1, -1):
        total = identity + small @ total / k
    # The ones of the diagonal stay apart until they decay, since 1 + x rounds a slow rate away.
    ones, rest = np.ones((1, len(identity))), small @ total
    for done in range(halvings.max()):
        rest = np.where(done < halvings, (ones + ones.mT) * rest + rest @ rest, rest)
        decayed = ones * (np.diagonal(value_of(rest), 0, -2, -1).real < -0.5)[..., None, :]
        ones, rest = ones - decayed, rest + decayed * identity
    return ones * identity + rest


@primitive()
def _by_doubling(a: Array) -> object:
    with activity(False):
        value = _expm(a) if varies(a) else _plain_expm(a)

    def tangent_of(da: Tangent) -> Tangent:
        kept = a.copy()  # the map may be applied after a has been written to

        def expm(e: Array) -> Array:
            return _frechet(kept, e)

        def back(weights: Array) -> Array:
            return _frechet(adjoint(kept), weights)

        is_complex = a.dtype.kind == "c" or None
        return da.apply(LinearMap(expm, back, a.shape, a.ndim - 2, is_complex, kept.nbytes))

    return value, tangent_of


def _frechet(a: Array, e: Array) -> Array:
    """The derivative along e is the upper right block of expm([[a, e], [0, a]])."""
    n, a = a.shape[-1], np.broadcast_to(a, e.shape)
    if n >= _LARGE and not varies(a) and not varies(e) and e.size:
        pairs = zip(*(double_array(value_of(x)).reshape(-1, n, n) for x in (a, e)))
        with activity(False):
            slopes = [_plain_frechet(*pair, None, False, False) for pair in pairs]
        return np.reshape(slopes, e.shape)
    # The size of e must not sway the choice of approximation.
    size = np.ldexp(1.0, np.frexp(abs(value_of(e)).max((-2, -1), keepdims=True))[1])
    rows = np.concatenate([a, e / size], -1), np.concatenate([np.zeros(e.shape), a], -1)
    return _expm(np.concatenate(rows, -2))[..., :n, n:] * size


@wraps(scipy.linalg.expm)
def expm(by_scipy: Function, A: ArrayLike) -> Array:
    """`scipy.linalg.expm`.

    >>> dualad.derivative(lambda t: expm(t * np.array([[0.0, 2.0], [3.0, 0.0]])))(0.0)
    array([[0., 2.],
           [3., 0.]])
    """
    a = as_array(A)
    return _expm(a.reshape(1, 1) if a.size == 1 and a.ndim < 2 else a)


@of_known_value
def _sqrtm(a: Array, x: Array, da: Tangent) -> Tangent:
    """X X = A gives X dX + dX X = dA."""
    return solved_tangent(x, da, Sylvester(x))


@wraps(scipy.linalg.sqrtm)
def sqrtm(by_scipy: Function, A: ArrayLike, **_: object) -> object:
    """`scipy.linalg.sqrtm`. A singular matrix has no derivative, and raises.

    >>> float(dualad.grad(lambda k: sqrtm(k * np.eye(2))[0, 0])(4.0))
    0.25
    """
    a = as_array(A)
    if a.ndim < 2:
        raise ValueError("sqrtm takes a matrix. For a number, use np.sqrt.")
    result = by_scipy()
    if isinstance(result, tuple):  # with the estimate of the error
        return _sqrtm(a, result[0]), result[1]
    return _sqrtm(a, result) if result.size else constant(result)


def _logarithm(a: Array) -> Array:
    """By inverse scaling and squaring, in a Schur basis of the value, where roots are cheap.

    Square roots bring A near to I, and log(I + X) is the integral of X inv(I + t X) from 0 to 1.
    """
    sign, size = np.linalg.slogdet(value_of(a))
    if not sign.all():
        raise np.linalg.LinAlgError("The matrix is singular, so there is no derivative.")
    identity, mean = np.eye(a.shape[-1]), size[..., None, None] / a.shape[-1]
    triangle, basis = _schur(value_of(a))
    if np.isrealobj(triangle) and (triangle.diagonal(0, -2, -1) < 0).any():
        triangle, basis = _complex_schur(triangle, basis)  # or SciPy 1.17 finds a wrong root
    root, factor = revalued(adjoint(basis) @ a @ basis, triangle) / np.exp(mean), 0.5
    while _size(value_of(root) - identity) > _NEAR:
        value = _plain_sqrtm(value_of(root))
        root, factor = _sqrtm(root, value if value.imag.any() else value.real.copy()), 2 * factor
    x, nodes = root - identity, _NODES.reshape(-1, *(1,) * a.ndim)
    integral = np.tensordot(factor * _WEIGHTS, np.linalg.inv(identity + (1 + nodes) / 2 * x), 1)
    return basis @ (x @ integral) @ adjoint(basis) + mean * identity


def _size(x: np.ndarray) -> float:
    """The 2-norm of the largest matrix in a stack."""
    return np.sqrt(np.linalg.eigvalsh(adjoint(x) @ x).max())


def _on_scipys_branch(formula: Array, value: np.ndarray, scale: float = 0.0) -> Array:
    if not agree(formula, value, scale):
        raise np.linalg.LinAlgError(
            "The matrix is singular to within rounding, or rounding decides on which side of the "
            "negative real axis an eigenvalue lies, so there is no derivative."
        )
    return revalued(formula, value)


@wraps(scipy.linalg.logm)
def logm(by_scipy: Function, A: ArrayLike, **_: object) -> object:
    """`scipy.linalg.logm`. A singular matrix has no derivative, and raises.

    >>> print(f"{dualad.grad(lambda k: logm(k * np.eye(2))[0, 0])(4.0):.6f}")
    0.250000
    """
    result, a = by_scipy(), np.atleast_2d(double_array(A))
    if not varies(a) or not a.size:
        return result
    if isinstance(result, tuple):  # with the estimate of the error
        return _on_scipys_branch(_logarithm(a), result[0], 1.0), result[1]
    return _on_scipys_branch(_logarithm(a), result, 1.0)


@wraps(scipy.linalg.fractional_matrix_power)
def fractional_matrix_power(by_scipy: Function, A: ArrayLike, t: Array) -> Array:
    """`scipy.linalg.fractional_matrix_power`, in the matrix and the power.

    >>> slope = dualad.grad(lambda k: fractional_matrix_power(k * np.eye(2), 1.5)[0, 0])
    >>> print(f"{slope(4.0):.6f}")
    3.000000
    """
    value, a = by_scipy().copy(), double_array(A)  # the first power is the argument itself
    if not (varies(a) or varies(t)) or not a.size:
        return constant(value)
    if not varies(t) and t == int(t):
        return revalued(np.linalg.matrix_power(a, int(t)), value)
    log = _logarithm(a)
    # A whole power has the dtype of the matrix, though the powers beside it may be complex.
    is_real = agree(log.real, value_of(log), 1.0)
    return _on_scipys_branch(_expm(t * log), value * (1.0 if is_real else 1 + 0j))
