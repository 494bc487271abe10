"""Array helpers for the numbers that tangents are made of, which under nesting are Duals."""

import contextvars
import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from dualad._tangents import thresholds
from dualad._tangents.carrier import is_dual, layers_of, plain, tags_on
from dualad._tangents.positions import Shape, iota

Array = np.ndarray  # or a Dual or a NumPy scalar, which stand in for one
Number = float | complex
Real = Array | float
Operand = Array | Number  # a Python number has no shape or dtype

_vdot = np.vdot.__wrapped__  # type: ignore[attr-defined]  # without the dispatch
_FLOAT = np.dtype(float)
_PLAIN_NUMBERS = {float, int, complex, np.float64, np.complex128, np.longdouble, np.clongdouble}

# `silent().run(f, *args)` runs f with floating-point warnings off, at a tenth of the cost of
# entering np.errstate. It must never run user code, which would lose its context variables.
_SILENT = contextvars.Context()
_SILENT.run(np.seterr, all="ignore")
silent = _SILENT.copy
_STRICT = silent()
_STRICT.run(np.seterr, over="raise", under="raise")
strict = _STRICT.copy


def bytes_of(x: Array) -> int:
    """The memory of an array, or of a Dual and its tangents."""
    return x.nbytes + sum([t.nbytes for t in layers_of(x)])


def is_complex(x: Array) -> bool:
    return x.dtype.kind == "c"


def eps_of(x: Operand) -> float:
    """The relative size of a rounding error in x, or in the floats that its integers become."""
    return float(np.finfo(np.result_type(plain(x), 1.0)).eps)


def finite(x: Array) -> bool:
    x = x if type(x) is np.ndarray else plain(x)
    if type(x) is np.ndarray and squared_length(x) < math.inf:
        return True
    return bool(not x.ndim and abs(x) < math.inf) or bool(np.isfinite(x).all())


def are_equal(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two arrays of one shape and dtype have the same entries, NaNs included."""
    if not np.count_nonzero(differs := a != b):
        return True
    first = differs.argmax()
    return a.flat[first] != a.flat[first] and a.tobytes() == b.tobytes()


def squared_length(x: np.ndarray) -> float:
    """The sum of |x|**2, in one pass on one thread."""
    n = thresholds.SERIAL_DOT
    if x.size <= n:
        return _vdot(x, x).real
    flat = x.ravel("K")
    blocks, rest = flat[: x.size // n * n].reshape(-1, n), flat[x.size // n * n :]
    return (silent().run(np.vecdot, blocks, blocks).sum() + np.vdot(rest, rest)).real


def generic(shape: Shape, seed: int = 0) -> np.ndarray:
    """Fixed numbers of size 0.5 to 1, with both signs and no pattern."""
    x = np.random.default_rng(seed).uniform(-0.5, 0.5, shape)
    return np.asarray(x + np.copysign(0.5, x))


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


def is_nested(numbers: Iterable[object]) -> bool:
    return not _PLAIN_NUMBERS.issuperset(map(type, numbers))


def vector(numbers: Sequence[Operand]) -> Array:
    return widened(np.stack(numbers) if is_nested(numbers) else np.array(numbers))


def _dispatch(function: Callable[..., Array], dual: Array, *args: object) -> Array:
    return dual.__array_function__(function, (), args, {})


def times(tangent: Array, slope: Array) -> Array:
    """The product, except that a zero in `tangent` gives zero through any slope."""
    for x in tangent, slope:
        if is_dual(x):
            return _dispatch(times, x, tangent, slope)
    return np.where(tangent == 0, 0, tangent * slope)[()]


def may_hide_infinity(x: Array) -> bool:
    """Whether x is a Dual whose own derivative need not be finite."""
    return type(x) is not np.ndarray and any(t.met_infinity for t in tags_on(x))


def scaled(data: Array, slope: Array) -> Array:
    """Dense directions times a finite slope."""
    if type(slope) is not np.ndarray and may_hide_infinity(slope):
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
    if values.ndim == 2 and values.dtype == float and 0 < values.size <= 16 * thresholds.SCIPY:
        width = values.shape[1]
        at = index.astype(np.intp)[:, None] * width + iota(width)
        return np.bincount(at.ravel(), values.ravel(), size * width).reshape(size, width)
    if values.ndim == 2 and values.size > thresholds.SCIPY and values.dtype.char in "dD":
        from scipy.sparse import csc_array

        n = len(index)
        return csc_array((np.ones(n), index, np.arange(n + 1)), shape=(size, n)) @ values
    out = np.zeros((size, *values.shape[1:]), values.dtype)
    np.add.at(out, index, values)
    return out


def expand(x: Array, shape: Shape) -> Array:
    return x if x.shape == shape else np.broadcast_to(x, shape)


def sum_over(x: Array, axes: Sequence[int]) -> Array:
    """The sum, with its axes kept. A short last axis, on which NumPy is slow, goes by slices."""
    last = x.ndim - 1
    if last in axes and 1 < x.shape[last] <= 4 and x.size > 1024 and x.dtype.kind in "fc":
        x = functools.reduce(operator.add, [x[..., i : i + 1] for i in range(x.shape[last])])
        axes = [a for a in axes if a != last]
    return x.sum(tuple(axes), keepdims=True) if axes else x
