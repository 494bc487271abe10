"""Array helpers for the numbers that tangents are made of.

Under nested transforms those numbers are themselves Duals of an older tag. This layer never
imports Dual: it calls NumPy, which dispatches, and finds a Dual's plain value in `_value`.
"""

import cmath
import contextvars
import functools
import math
import operator
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from dualad._tangents import limits

Array = Any  # an ndarray, or a Dual of an older tag
Shape = tuple[int, ...]

_FLOAT = np.dtype(float)
_BLOCK = 2**15
_PLAIN_NUMBERS = {float, int, complex, np.float64, np.complex128, np.longdouble, np.clongdouble}

# `silent().run(f, *args)` runs f with floating-point warnings off, at a tenth of the cost of
# entering np.errstate. It must never run user code, which would lose its context variables.
_SILENT = contextvars.Context()
_SILENT.run(np.seterr, all="ignore")
silent = _SILENT.copy
_STRICT = silent()
_STRICT.run(np.seterr, over="raise", under="raise")
strict = _STRICT.copy


def is_dual(x: Any) -> bool:
    return hasattr(x, "_value")


def raw(x: Any) -> Any:
    return getattr(x, "_value", x)


def is_complex(x: Array) -> bool:
    return x.dtype.kind == "c"


def finite(x: Array) -> bool:
    x = raw(x)
    # On small arrays a sum of squares is quickest; on large ones it would wake BLAS's threads.
    if x.size <= 4096 and cmath.isfinite(np.vdot(x, x)):
        return True
    return bool(np.isfinite(x).all())


def widened(x: Array) -> Array:
    """x in at least double precision, which is what tangents are stored in."""
    return x if x.dtype.char in "dDgG" else x.astype(np.promote_types(x.dtype, float))


def zeros(shape: Shape, *contents: Array) -> Array:
    """A buffer that can hold any of `contents`."""
    dtype = _FLOAT
    for x in contents:
        if x.dtype != dtype:
            dtype = np.promote_types(dtype, x.dtype)
    for x in contents:
        if type(x) is not np.ndarray and is_dual(x):
            return np.zeros_like(x, dtype, "C", shape=shape)
    return np.zeros(shape, dtype)


def is_nested(numbers: Iterable[Any]) -> bool:
    return not _PLAIN_NUMBERS.issuperset(map(type, numbers))


def vector(numbers: Sequence[Any]) -> Array:
    return widened(np.stack(numbers) if is_nested(numbers) else np.array(numbers))


def _dispatch(function: Callable[..., Any], dual: Any, *args: Any) -> Any:
    return dual.__array_function__(function, (), args, {})


def times(tangent: Array, slope: Array) -> Array:
    """The product, except that a zero in `tangent` gives zero through any slope."""
    for x in tangent, slope:
        if is_dual(x):
            return _dispatch(times, x, tangent, slope)
    return np.where(tangent == 0, 0, tangent * slope)[()]


def scaled(data: Array, slope: Array) -> Array:
    """Dense directions times a finite slope, whose own derivative need not be finite."""
    if type(slope) is not np.ndarray and is_dual(slope):
        if any(tag.met_infinity for tag in slope._tags()):
            return times(data, slope[..., None])
    return data * slope[..., None]


def scatter_add(values: Array, index: np.ndarray, size: int) -> Array:
    """out[index[i]] += values[i], along the first axis."""
    if is_dual(values):
        return _dispatch(scatter_add, values, values, index, size)
    if values.ndim == 1 and values.dtype == float and len(index):
        return np.bincount(index, values, size)
    if values.ndim == 2 and values.shape[1] == 1:
        return scatter_add(values[:, 0], index, size)[:, None]
    if values.ndim == 2 and values.dtype == float and 0 < values.size <= 16 * limits.SCIPY:
        width = values.shape[1]
        at = index.astype(np.intp)[:, None] * width + iota(width)
        return np.bincount(at.ravel(), values.ravel(), size * width).reshape(size, width)
    if values.ndim == 2 and values.size > limits.SCIPY and values.dtype.char in "dD":
        from scipy.sparse import csc_array

        n = len(index)
        return csc_array((np.ones(n), index, np.arange(n + 1)), shape=(size, n)) @ values
    out = np.zeros((size, *values.shape[1:]), values.dtype)
    np.add.at(out, index, values)
    return out


_KEPT_RANGE = 2**21  # a longer range than this lives only as long as its views
_ranges = [np.arange(2**14)]
_longest: Callable[[], np.ndarray | None] = weakref.ref(_ranges[0])


def iota(n: int) -> np.ndarray:
    """arange(n), as a view of a shared array that nobody may write to."""
    global _longest
    whole = _ranges[-1] if n <= len(_ranges[-1]) else _longest()
    if whole is None or len(whole) < n:
        whole = np.arange(1 << (n - 1).bit_length() if n <= _KEPT_RANGE else n)
        _longest = weakref.ref(whole)
        if n <= _KEPT_RANGE:
            _ranges.append(whole)
    return whole[:n]


def is_strided(index: np.ndarray) -> bool:
    """Whether `index` is a view of `iota`, and so is known by its start, shape and strides."""
    base = index.base
    if base is None:
        return False
    return base is _ranges[-1] or base is _longest() or any(base is whole for whole in _ranges)


def is_run(index: np.ndarray) -> bool:
    """Whether `index` is known to count up by one, in C order."""
    return is_strided(index) and index.flags.c_contiguous


def in_step(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two indices of one shape are known to differ by a constant."""
    return a.strides == b.strides and is_strided(a) and is_strided(b)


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


def unravel(positions: np.ndarray, shape: Shape) -> tuple[np.ndarray, ...]:
    """np.unravel_index, which in NumPy 2.4.6 is wrong past entry 8192 of a column of positions."""
    if positions.ndim < 2:
        return np.unravel_index(positions, shape)
    return tuple([i.reshape(positions.shape) for i in np.unravel_index(positions.ravel(), shape)])


def expand(x: Array, shape: Shape) -> Array:
    return x if x.shape == shape else np.broadcast_to(x, shape)


def add_scaled(target: np.ndarray, scale: Any, x: np.ndarray) -> None:
    """target += scale * x, with a temporary small enough to stay in the cache."""
    if scale == 1:
        target += x
    elif scale == -1:
        target -= x
    elif x.size <= _BLOCK or x.shape != target.shape or not x.flags.c_contiguous:
        target += x * scale
    else:
        step = max(_BLOCK * len(x) // x.size, 1)
        for start in range(0, len(x), step):
            target[start : start + step] += x[start : start + step] * scale


def interleaved(parts: list[tuple[Any, np.ndarray]], shape: Shape, dtype: Any) -> np.ndarray:
    """Each scale * x, stacked along a new last axis in blocks that stay in the cache."""
    out = np.empty((*shape, len(parts)), dtype)
    blocks: list[Any] = [...]
    if shape and out.size > 4 * _BLOCK:
        step = max(2 * _BLOCK * shape[0] // out.size, 2048 * shape[0] // math.prod(shape), 1)
        blocks = [slice(start, start + step) for start in range(0, shape[0], step)]
        parts = [(scale, expand(x, shape)) for scale, x in parts]
    for block in blocks:
        target = out[block]
        for slot, (scale, x) in enumerate(parts):
            if scale == 1:
                target[..., slot] = x[block]
            else:
                np.multiply(x[block], scale, out=target[..., slot])
    return out


def sum_over(x: Array, axes: Sequence[int]) -> Array:
    """The sum, with its axes kept. A short last axis, on which NumPy is slow, goes by slices."""
    last = x.ndim - 1
    if last in axes and 1 < x.shape[last] <= 4 and x.size > 1024 and x.dtype.kind in "fc":
        x = functools.reduce(operator.add, [x[..., i : i + 1] for i in range(x.shape[last])])
        axes = [a for a in axes if a != last]
    return x.sum(tuple(axes), keepdims=True) if axes else x
