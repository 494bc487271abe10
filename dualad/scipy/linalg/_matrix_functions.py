"""Functions of a matrix, and matrices made of blocks."""

from typing import Any

import numpy as np
import scipy.linalg

from dualad._dual import as_array, constant, value_of, varies
from dualad._dual.context import activity
from dualad._rules.kinds import primitive, rearrange
from dualad._tangents import LinearMap, Tangent
from dualad.scipy._shared.systems import Sylvester, solved_tangent
from dualad.scipy._shared.wrapping import Function, wraps

_plain_expm, _plain_block_diag = scipy.linalg.expm, scipy.linalg.block_diag


@primitive()
def _expm(a: Any) -> Any:
    with activity(False):
        value = _expm(a) if varies(a) else _plain_expm(a)

    def tangent_of(da: Tangent) -> Tangent:
        kept = a.copy()  # the map may be applied after a has been written to

        def expm(e: Any) -> Any:
            return _frechet(kept, e)

        def back(weights: Any) -> Any:
            return _frechet(kept.mT.conj(), weights)

        is_complex = a.dtype.kind == "c" or None
        return da.apply(LinearMap(expm, back, a.shape, a.ndim - 2, is_complex, kept.nbytes))

    return value, tangent_of


def _frechet(a: Any, e: Any) -> Any:
    """The derivative along e is the upper right block of expm([[a, e], [0, a]])."""
    n = a.shape[-1]
    # The size of e must not sway the choice of approximation.
    size = np.ldexp(1.0, np.frexp(abs(value_of(e)).max((-2, -1), keepdims=True))[1])
    a = np.broadcast_to(a, e.shape)
    rows = np.concatenate([a, e / size], -1), np.concatenate([np.zeros(e.shape), a], -1)
    return _expm(np.concatenate(rows, -2))[..., :n, n:] * size


@wraps(scipy.linalg.expm)
def expm(by_scipy: Function, A: Any) -> Any:
    """`scipy.linalg.expm`.

    >>> import dualad, numpy as np
    >>> from dualad.scipy.linalg import expm
    >>> dualad.derivative(lambda t: expm(t * np.array([[0.0, 2.0], [3.0, 0.0]])))(0.0)
    array([[0., 2.],
           [3., 0.]])
    """
    a = as_array(A)
    return _expm(a.reshape(1, 1) if a.size == 1 and a.ndim < 2 else a)


@primitive()
def _sqrtm(a: Any, value: np.ndarray) -> Any:
    """X X = A gives X dX + dX X = dA."""
    x = _sqrtm(a, value) if varies(a) else value
    return x, lambda da: solved_tangent(x, da, Sylvester(x, adjoint=False))


@wraps(scipy.linalg.sqrtm)
def sqrtm(by_scipy: Function, A: Any, **_: Any) -> Any:
    """`scipy.linalg.sqrtm`. A singular matrix has no derivative, and raises.

    >>> import dualad, numpy as np
    >>> from dualad.scipy.linalg import sqrtm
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


@wraps(scipy.linalg.block_diag)
def block_diag(by_scipy: Function, arrs: tuple[Any, ...]) -> Any:
    """`scipy.linalg.block_diag`.

    >>> import dualad
    >>> from dualad.scipy.linalg import block_diag
    >>> dualad.derivative(lambda k: block_diag(k**2, [[1.0, k]]))(3.0)
    array([[6., 0., 0.],
           [0., 0., 1.]])
    """
    return rearrange(_plain_block_diag, *map(as_array, arrs))
