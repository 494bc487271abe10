"""The functions of numpy.polynomial that dispatch, registered once the user has imported it."""

from collections.abc import Sequence
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike

from dualad._dual import as_array, operand
from dualad._dual.registry import when_imported
from dualad._rules.kinds import composed
from dualad._tangents.numeric import Array


def _horner(x: Array, c: ArrayLike, tensor: bool = True) -> Array:
    """The sum of c[i] * x**i; with `tensor`, for each column of c at each entry of x."""
    c = np.atleast_1d(as_array(c))
    c = c if c.dtype.kind in "fc" else c.astype(float)
    c = c.reshape(c.shape + (1,) * np.ndim(x)) if tensor else c
    total = c[-1] + x * 0
    for coefficient in c[-2::-1]:
        total = coefficient + total * x
    return total


def _polyvalnd(pts: Sequence[ArrayLike], c: ArrayLike) -> Array:
    first, *rest = map(as_array, pts)
    if any(x.shape != first.shape for x in rest):
        raise ValueError(f"{'x, y' if len(rest) == 1 else 'ordinates'} are incompatible")
    total = _horner(first, c)
    for x in rest:
        total = _horner(x, total, tensor=False)
    return total


def _polygrid2d(x: ArrayLike, y: ArrayLike, c: ArrayLike) -> Array:
    return _horner(operand(y), _horner(operand(x), c))


def _register(polynomial: ModuleType) -> None:
    composed(polynomial.polyval2d)(lambda x, y, c: _polyvalnd((x, y), c))
    composed(polynomial.polygrid2d)(_polygrid2d)
    if hasattr(polynomial, "polyvalnd"):  # from NumPy 2.5
        composed(polynomial.polyvalnd)(_polyvalnd)


when_imported("numpy.polynomial.polynomial", _register)
