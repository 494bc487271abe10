"""Constructors and converters. Most are reached by `like=`, which NumPy removes from the call."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dualad._dual import Dual, DualArray, as_array, constant, holds_duals, operand, plain, value_of
from dualad._dual.array import cell_of
from dualad._rules.arrays.results import is_float, reshaped
from dualad._rules.formulas import valued
from dualad._rules.kinds import composed, each_of
from dualad._tangents.numeric import Array


@each_of(np.zeros, np.ones, np.eye, np.identity, np.tri)
@each_of(np.fromfile, np.fromstring, np.loadtxt, np.genfromtxt)
def _buffer(function: Callable[..., Array], /, *args: object, **kwargs: object) -> Array:
    """The result is new memory, made from arguments that are not differentiated."""
    return constant(function(*args, **kwargs))


@each_of(np.empty, np.empty_like)
def _empty(function: Callable[..., Array], /, *args: object, **kwargs: object) -> Array:
    """Memory as it comes may hold a NaN, and differs between the evaluations of one job."""
    value = function(*map(plain, args), **{name: plain(x) for name, x in kwargs.items()})
    if value.dtype.kind in "biufc":
        value.fill(0)
    return constant(value)


def _filled(array: Array, fill_value: ArrayLike) -> Array:
    np.copyto(array, fill_value, casting="unsafe")
    return array


@composed(np.full)
def _full(
    shape: int | Sequence[int],
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: Literal["C", "F"] = "C",
    *,
    device: Literal["cpu"] | None = None,
) -> Array:
    fill_value = operand(fill_value) if holds_duals(fill_value) else fill_value
    dtype = np.asarray(plain(fill_value)).dtype if dtype is None else dtype
    return _filled(constant(np.empty(shape, dtype, order, device=device)), fill_value)


@composed(np.full_like)
def _full_like(a: ArrayLike, fill_value: ArrayLike, *args: Any, **options: Any) -> Array:
    fill_value = operand(fill_value) if holds_duals(fill_value) else fill_value
    return _filled(np.zeros_like(a, *args, **options), fill_value)


def _borrowed(value: Array) -> Array:
    """A buffer on memory that a plain array can also reach, so that it must never vary."""
    if any(stride % (value.itemsize or 1) for stride in value.strides):
        return value  # a field of a packed record, whose entries a cell could not number
    x = constant(value)
    if isinstance(x, DualArray):
        cell_of(x).exported = True
    return x


@each_of(np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray, np.require)
def _converted(function: Callable[..., Array], /, *args: Any, **kwargs: Any) -> Array:
    """The function gives its first argument as an array, perhaps copied, cast or reshaped."""
    first = "object" if function is np.array else "a"
    if not args and first not in kwargs:
        return function(**kwargs)
    source, args = (args[0], args[1:]) if args else (kwargs.pop(first), ())
    dtype = args[0] if args else kwargs.get("dtype")
    if dtype is not None and np.dtype(dtype) == object:
        return function(source, *args, **kwargs)
    if not holds_duals(source):
        value = function(source, *args, **kwargs)
        fresh = isinstance(source, list | tuple) or not np.may_share_memory(value, source)
        return constant(value) if fresh else _borrowed(value)
    if kwargs.get("copy") is False and not isinstance(source, DualArray):
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    if dtype is None and isinstance(source, list | tuple) and any(x is None for x in source):
        return function(source, *args, **kwargs)  # an object array
    x = as_array(source)
    x = x.copy() if isinstance(source, list | tuple) and not x.flags.c_contiguous else x
    value = function(plain(x), *args, **kwargs)
    if value.dtype == object:
        return function(source, *args, **kwargs)
    if value.dtype == x.dtype:
        return reshaped(x, value)
    if not is_float(value):
        return function(x.astype(value.dtype), *args, **kwargs)
    return valued(value, lambda: x)


@composed(np.astype)
def _astype(
    x: Array, dtype: DTypeLike, /, *, copy: bool = True, device: Literal["cpu"] | None = None
) -> Array:
    np.empty(0, device=device)  # NumPy's check of the device
    return x.astype(dtype, copy=copy)


@composed(np.frombuffer)
def _frombuffer(
    buffer: Any, dtype: DTypeLike | None = None, count: int = -1, offset: int = 0
) -> Array:
    buffer = buffer.data if isinstance(buffer, Dual) else buffer
    return _borrowed(np.frombuffer(buffer, dtype, count, offset))


@composed(np.fromiter)
def _fromiter(iter: Iterable[object], dtype: DTypeLike, count: int = -1) -> Array:
    items = list(iter if count < 0 else itertools.islice(iter, count))
    if np.dtype(dtype).base.kind not in "biufc" or not holds_duals(items):
        return constant(np.fromiter(items, dtype, count))
    x = as_array(items)
    numbers = plain(x) if np.dtype(dtype).base.kind in "fc" else value_of(x)
    return valued(np.fromiter(numbers, dtype, count), lambda: x)


@composed(np.fromfunction)
def _fromfunction(
    function: Callable[..., Array],
    shape: Sequence[int],
    *,
    dtype: DTypeLike = float,
    **kwargs: object,
) -> Array:
    return function(*constant(np.indices(shape, dtype)), **kwargs)
