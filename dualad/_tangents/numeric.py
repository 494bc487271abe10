"""Array helpers for the numbers that tangents are made of.

Under nested transforms those numbers are themselves Duals of an older tag. This layer never
imports Dual: it calls NumPy, which dispatches, and finds a Dual's plain value in `_value`.
"""

import cmath
import contextvars
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualad._tangents import limits

Array = Any  # an ndarray, or a Dual of an older tag
Shape = tuple[int, ...]

_PLAIN_NUMBERS = {float, int, complex, np.float64, np.complex128, np.longdouble, np.clongdouble}

# `silent().run(f, *args)` runs f with floating-point warnings off, at a tenth of the cost of
# entering np.errstate. It must never run user code, which would lose its context variables.
_SILENT = contextvars.Context()
_SILENT.run(np.seterr, all="ignore")
silent = _SILENT.copy


def is_dual(x: Any) -> bool:
    return hasattr(x, "_value")


def raw(x: Any) -> Any:
    return getattr(x, "_value", x)


def is_complex(x: Array) -> bool:
    return x.dtype.kind == "c"


def finite(x: Array) -> bool:
    x = raw(x)
    # The sum of squares takes one pass and no temporary; only an overflow needs a second look.
    return cmath.isfinite(np.vdot(x, x)) or bool(np.isfinite(x).all())


def widened(x: Array) -> Array:
    """x in at least double precision, which is what tangents are stored in."""
    return x if x.dtype.char in "dDgG" else x.astype(np.promote_types(x.dtype, float))


def zeros(shape: Shape, *contents: Array) -> Array:
    """A buffer that can hold any of `contents`."""
    dtype = np.result_type(float, *{x.dtype for x in contents})
    for x in contents:
        if is_dual(x):
            return np.zeros_like(x, dtype, "C", shape=shape)
    return np.zeros(shape, dtype)


def vector(numbers: Sequence[Any]) -> Array:
    if set(map(type, numbers)) <= _PLAIN_NUMBERS:
        return widened(np.array(numbers))
    return widened(np.stack(numbers))


def _dispatch(function: Callable[..., Any], dual: Any, *args: Any) -> Any:
    return dual.__array_function__(function, (), args, {})


def times(tangent: Array, slope: Array) -> Array:
    """The product, except that a zero in `tangent` gives zero through any slope."""
    for x in tangent, slope:
        if is_dual(x):
            return _dispatch(times, x, tangent, slope)
    return np.where(tangent == 0, 0, tangent * slope)[()]


def scatter_add(values: Array, index: np.ndarray, size: int) -> Array:
    """out[index[i]] += values[i], along the first axis."""
    if is_dual(values):
        return _dispatch(scatter_add, values, values, index, size)
    if values.ndim == 1 and values.dtype == float and len(index):
        return np.bincount(index, values, size)
    if values.ndim == 2 and values.size > limits.SCIPY and values.dtype.char in "dD":
        from scipy.sparse import csc_array

        n = len(index)
        return csc_array((np.ones(n), index, np.arange(n + 1)), shape=(size, n)) @ values
    out = np.zeros((size, *values.shape[1:]), values.dtype)
    np.add.at(out, index, values)
    return out


_SHORT_RANGE = np.arange(2**16)
_long_range: Callable[[], np.ndarray | None] = weakref.ref(_SHORT_RANGE)


def iota(n: int) -> np.ndarray:
    """arange(n), as a view of a shared array that nobody may write to."""
    global _long_range
    whole = _SHORT_RANGE if n <= len(_SHORT_RANGE) else _long_range()
    if whole is None or len(whole) < n:
        whole = np.arange(n)
        _long_range = weakref.ref(whole)
    return whole[:n]


def is_strided(index: np.ndarray) -> bool:
    """Whether `index` is a view of `iota`, and so is known by its start, shape and strides."""
    base = index.base
    return base is not None and (base is _SHORT_RANGE or base is _long_range())


def window(target: np.ndarray, index: np.ndarray) -> np.ndarray | None:
    """target[index] as a view of the C-ordered `target`, if `index` is slices with no repeats."""
    if not is_strided(index) or not index.size or not target.size:
        return None
    if index.flags.c_contiguous:
        start = index.item(0)
        return target[start : start + index.size].reshape(index.shape + target.shape[1:])
    reach = 0
    for stride, length in sorted(zip(map(abs, index.strides), index.shape)):
        if length > 1 and stride <= reach:
            return None
        reach += stride * (length - 1)
    step = target.strides[0]
    strides = tuple(s // index.itemsize * step for s in index.strides) + target.strides[1:]
    shape = index.shape + target.shape[1:]
    return np.ndarray(shape, target.dtype, target.data, index.item(0) * step, strides)


def expand(x: Array, shape: Shape) -> Array:
    return x if x.shape == shape else np.broadcast_to(x, shape)
