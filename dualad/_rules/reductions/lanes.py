"""What reductions share: their axes, and runs of entries.

A *lane* is the entries that one result is computed from, laid along the last axis.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike, DTypeLike

from dualad._dual import operand, value_of
from dualad._dual.registry import RULES
from dualad._rules.structural import UNSET
from dualad._tangents import iota
from dualad._tangents.numeric import Array, scatter_add
from dualad._tangents.tangent import Linear
from dualad._types import Axis


def numbers(**options: object) -> dict[str, Any]:
    """The options that the caller passed, without their derivatives."""
    return {name: value_of(x) for name, x in options.items() if x is not UNSET}


def checked(x: ArrayLike | None) -> Any:
    """An optional argument as an operand."""
    return x if x is UNSET else operand(x)


def is_inexact(dtype: DTypeLike | None) -> bool:
    """Whether a result that is asked for with this `dtype=` can vary."""
    return dtype is None or np.dtype(dtype).kind in "fc"


def axes_of(a: Array, axis: Axis) -> tuple[int, ...]:
    """The reduced axes. NumPy has checked them, and lets a 0-d array have an axis 0."""
    ndim = a.ndim
    return tuple(range(ndim)) if axis is None or not ndim else normalize_axis_tuple(axis, ndim)


def lanes(a: Linear, axes: tuple[int, ...]) -> Linear:
    """An array or tangent with these axes moved to the end and merged into one."""
    rest = [i for i in range(a.ndim) if i not in axes]
    shape = *(a.shape[i] for i in rest), math.prod(a.shape[i] for i in axes)  # type: ignore[has-type]
    return a.transpose((*rest, *axes)).reshape(shape)  # type: ignore[has-type]


def along(f: Callable[[Linear], Linear], a: Linear, axis: int) -> Linear:
    """f, which works on the last axis of an array or tangent, applied along another."""
    axis, last = axis % a.ndim, a.ndim - 1
    if axis == last:
        return f(a)
    return f(lanes(a, (axis,))).transpose((*range(axis), last, *range(axis, last)))  # type: ignore[has-type]


def runs(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions in each run, one run after another, and the run that each belongs to."""
    run = iota(len(lengths)).repeat(lengths)
    return iota(len(run)) + (starts - (lengths.cumsum() - lengths))[run], run


def sum_by(values: Array, labels: np.ndarray, size: int) -> Array:
    """The total of a vector's entries for each label below `size`."""
    return values.sum(keepdims=True) if size == 1 else scatter_add(values, labels, size)


def skips_nans(function: object, ordinary: object, identity: int) -> None:
    """Register a function that is the `ordinary` one, with the identity in place of each NaN."""

    @functools.wraps(rule := RULES[ordinary])
    def skipping(a: ArrayLike, *args: object, **options: object) -> Array:
        a = operand(a)
        missing = np.isnan(value_of(a))
        return rule(np.where(missing, identity, a) if missing.any() else a, *args, **options)

    RULES[function] = skipping
