"""Giving a result that NumPy has computed its tangents.

Taking the value from NumPy settles dtype, memory order, view or copy, errors and warnings at once.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from dualad._dual import Dual, DualArray, as_array, constant, layers_of, plain
from dualad._dual.array import moved_from
from dualad._dual.operands import layered
from dualad._rules.formulas import valued
from dualad._tangents import Tangent
from dualad._tangents.numeric import Array
from dualad._types import Integers


def is_float(x: Array) -> bool:
    return x.dtype.kind in "fc"


def moved(x: Array, value: Array, step: Callable[[Tangent], Tangent]) -> Array:
    """`value` was made by moving the entries of x, as `step` moves those of a tangent."""
    if not isinstance(x, Dual):
        return value
    if value is plain(x):
        return x
    if isinstance(x, DualArray) and type(value) is np.ndarray:
        return moved_from(x, value, step)
    return layered(value, tuple(map(step, layers_of(x))))


def reshaped(x: Array, value: Array) -> Array:
    """`value` has the entries of x in the same order."""
    return moved(x, value, lambda t: t.reshape(value.shape))


def at_axis(axis: int, index: Integers | slice) -> tuple[Any, ...]:
    """The key that applies an index to one axis, which is not negative."""
    return (slice(None),) * axis + (index,)


def taken(value: Array, a: Array, axis: int | None, index: Callable[[int], Integers]) -> Array:
    """`value` holds the entries of a at `index(length)` along an axis, or of the flattened a."""

    def formula() -> Array:
        x = as_array(a)
        x = x.ravel() if axis is None or not x.ndim else x
        along = (axis or 0) % x.ndim
        return x[at_axis(along, index(x.shape[along]))]

    return valued(value, formula) if isinstance(a, Dual) else constant(value)
