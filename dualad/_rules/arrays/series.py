"""The two functions of numpy.polynomial that dispatch, registered once the user has imported it."""

import functools
import sys
from typing import Any

import numpy as np

from dualad._dual import as_array, operand
from dualad._dual.registry import LOADERS
from dualad._rules.kinds import composed


def _horner(x: Any, c: Any, tensor: bool = True) -> Any:
    """The sum of c[i] * x**i; with `tensor`, for each column of c at each entry of x."""
    c = np.atleast_1d(as_array(c))
    c = c if c.dtype.kind in "fc" else c.astype(float)
    c = c.reshape(c.shape + (1,) * np.ndim(x)) if tensor else c
    total = c[-1] + x * 0
    for coefficient in c[-2::-1]:
        total = coefficient + total * x
    return total


def _polyval2d(x: Any, y: Any, c: Any) -> Any:
    x, y = as_array(x), as_array(y)
    if x.shape != y.shape:
        raise ValueError("x, y are incompatible")
    return _horner(y, _horner(x, c), tensor=False)


def _polygrid2d(x: Any, y: Any, c: Any) -> Any:
    return _horner(operand(y), _horner(operand(x), c))


@functools.cache
def _register() -> None:
    from numpy.polynomial.polynomial import polygrid2d, polyval2d

    composed(polyval2d)(_polyval2d)
    composed(polygrid2d)(_polygrid2d)


LOADERS.append(lambda: _register() if "numpy.polynomial.polynomial" in sys.modules else None)
