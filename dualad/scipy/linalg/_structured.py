"""Matrices that only arrange the entries of their arguments."""

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from dualad._dual import as_array
from dualad._rules.kinds import rearrange
from dualad._tangents.numeric import Array
from dualad.scipy._shared.wrapping import Function, wraps

_block_diag, _circulant = scipy.linalg.block_diag, scipy.linalg.circulant
_toeplitz = scipy.linalg.toeplitz


@wraps(_block_diag)
def block_diag(by_scipy: Function, arrs: tuple[ArrayLike, ...]) -> Array:
    """`scipy.linalg.block_diag`.

    >>> dualad.derivative(lambda k: block_diag(k**2, [[1.0, k]]))(3.0)
    array([[6., 0., 0.],
           [0., 0., 1.]])
    """
    return rearrange(_block_diag, *map(as_array, arrs))


@wraps(_toeplitz)
def toeplitz(by_scipy: Function, c: ArrayLike, r: ArrayLike | None) -> Array:
    """`scipy.linalg.toeplitz`.

    >>> dualad.grad(lambda c: toeplitz(c).sum())(np.ones(3))
    array([3., 4., 2.])
    """
    return rearrange(_toeplitz, as_array(c), as_array(np.conj(as_array(c)) if r is None else r))


@wraps(_circulant)
def circulant(by_scipy: Function, c: ArrayLike) -> Array:
    """`scipy.linalg.circulant`.

    >>> dualad.grad(lambda c: circulant(c)[0, 1])(np.ones(3))
    array([0., 0., 1.])
    """
    return rearrange(_circulant, as_array(c))
