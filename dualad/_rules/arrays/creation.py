"""Constructors and converters. Most are reached by `like=`, which NumPy removes from the call."""

import functools
import itertools
from typing import Any

import numpy as np

from dualad._dual import Dual, DualArray, as_array, constant, holds_duals, operand, plain, value_of
from dualad._dual.registry import RULES
from dualad._rules.arrays.results import is_float, reshaped, valued
from dualad._rules.kinds import composed


def _buffers(*functions: Any) -> None:
    """The result is new memory, made from arguments that are not differentiated."""

    def rule(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return constant(function(*args, **kwargs))

    for function in functions:
        RULES[function] = functools.partial(rule, function)


_buffers(np.zeros, np.ones, np.eye, np.identity, np.tri)
_buffers(np.fromfile, np.fromstring, np.loadtxt, np.genfromtxt)


def _cleared(value: np.ndarray) -> Any:
    """Memory as it comes may hold a NaN, and differs between the evaluations of one job."""
    if value.dtype.kind in "biufc":
        value.fill(0)
    return constant(value)


composed(np.empty)(lambda *args, **kwargs: _cleared(np.empty(*args, **kwargs)))


@composed(np.empty_like)
def _empty_like(
    prototype: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Any:
    return _cleared(np.empty_like(plain(prototype), dtype, order, subok, shape, device=device))


def _filled(array: Any, fill_value: Any) -> Any:
    np.copyto(array, fill_value, casting="unsafe")
    return array


@composed(np.full)
def _full(
    shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", *, device: Any = None
) -> Any:
    fill_value = operand(fill_value) if holds_duals(fill_value) else fill_value
    dtype = np.asarray(plain(fill_value)).dtype if dtype is None else dtype
    return _filled(constant(np.empty(shape, dtype, order, device=device)), fill_value)


@composed(np.full_like)
def _full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Any:
    fill_value = operand(fill_value) if holds_duals(fill_value) else fill_value
    return _filled(np.zeros_like(a, dtype, order, subok, shape, device=device), fill_value)


def _borrowed(value: Any) -> Any:
    """A buffer on memory that a plain array can also reach, so that it must never vary."""
    if any(stride % (value.itemsize or 1) for stride in value.strides):
        return value  # a field of a packed record, whose entries a cell could not number
    x = constant(value)
    if isinstance(x, DualArray):
        x._cell.exported = True
    return x


def _converter(function: Any, first: str) -> None:
    """The function gives its first argument as an array, perhaps copied, cast or reshaped."""

    def rule(*args: Any, **kwargs: Any) -> Any:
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

    RULES[function] = rule


_converter(np.array, "object")
for _function in np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray, np.require:
    _converter(_function, "a")


@composed(np.astype)
def _astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Any:
    np.empty(0, device=device)  # NumPy's check of the device
    return x.astype(dtype, copy=copy)


@composed(np.frombuffer)
def _frombuffer(buffer: Any, dtype: Any = None, count: int = -1, offset: int = 0) -> Any:
    buffer = buffer.data if isinstance(buffer, Dual) else buffer
    return _borrowed(np.frombuffer(buffer, dtype, count, offset))


@composed(np.fromiter)
def _fromiter(iter: Any, dtype: Any, count: int = -1) -> Any:
    items = list(iter if count < 0 else itertools.islice(iter, count))
    if np.dtype(dtype).base.kind not in "biufc" or not holds_duals(items):
        return constant(np.fromiter(items, dtype, count))
    x = as_array(items)
    numbers = plain(x) if np.dtype(dtype).base.kind in "fc" else value_of(x)
    return valued(np.fromiter(numbers, dtype, count), lambda: x)


@composed(np.fromfunction)
def _fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    return function(*constant(np.indices(shape, dtype)), **kwargs)
