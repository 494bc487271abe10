"""New arrays, conversions, and questions about an array that its entries have no part in."""

from __future__ import annotations

import functools

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dualad._jit.capture.array import Captured, Lowering, NotLowered, empty, lifted, steps_like
from dualad._jit.capture.calls import lowers
from dualad._jit.lowering.elementwise import typed
from dualad._jit.program import dense_strides
from dualad._tangents.numeric import Array
from dualad._types import Integers


def _new(
    like: ArrayLike, dtype: DTypeLike | None = None, order: str = "K", shape: Integers | None = None
) -> Captured:
    like = lifted(like)
    shape = like.shape if shape is None else np.broadcast_to(0, shape).shape
    order = order.upper()
    steps = None
    if order == "F" or (order == "A" and like.flags.fnc):
        steps = dense_strides(shape[::-1])[::-1]
    elif order == "K" and len(shape) == like.ndim > 1:
        steps = steps_like(like.viewed(0, shape, like.steps))
    return empty(shape, np.dtype(dtype or like.dtype), steps)


@lowers(np.full_like)
def _full_like(
    a: ArrayLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "K",
    subok: bool = True,
    shape: Integers | None = None,
) -> Captured:
    made = _new(a, dtype, order, shape)
    made[...] = fill_value
    return made


lowers(np.zeros_like, np.empty_like)(lambda a, *args, **kw: _full_like(a, 0, *args, **kw))
lowers(np.ones_like)(lambda a, *args, **kw: _full_like(a, 1, *args, **kw))
lowers(np.copy)(lambda a, order="K", subok=False: _full_like(a, a, None, order))


@lowers(np.full)
def _full(
    shape: Integers, fill_value: ArrayLike, dtype: DTypeLike | None = None, order: str = "C"
) -> Captured:
    return _full_like(fill_value, fill_value, dtype, order, shape=shape)


lowers(np.zeros, np.empty)(lambda shape, dtype=None, order="C": _full(shape, 0.0, dtype, order))
lowers(np.ones)(lambda shape, dtype=None, order="C": _full(shape, 1.0, dtype, order))


@lowers(np.array)
def _array(
    given: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    ndmin: int = 0,
) -> Captured:
    if dtype is not None and np.dtype(dtype).kind not in "biufc":
        raise NotLowered
    x = lifted(given)
    x = typed(x, np.dtype(dtype or x.dtype))
    order = (order or "K").upper()
    fits = order in "KA" or x.flags[f"{order}_CONTIGUOUS"]
    is_asked = getattr(copy, "value", copy) == 1  # NumPy has an enum for it too
    if (
        (is_asked and x is given)
        or not fits
        or x.kind is not np.ndarray
        or x.buffer.data is not None
    ):
        x = np.copy(x, order)  # type: ignore[call-overload]
    return x.reshape((1,) * (ndmin - x.ndim) + x.shape) if ndmin > x.ndim else x


@lowers(np.asarray, np.asanyarray)
def _asarray(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    copy: bool | None = None,
) -> Captured:
    return _array(a, dtype, copy=copy, order=order)


lowers(np.ascontiguousarray)(lambda a, dtype=None: _array(a, dtype, copy=None, order="C", ndmin=1))
lowers(np.asfortranarray)(lambda a, dtype=None: _array(a, dtype, copy=None, order="F", ndmin=1))


def _of_form(function: Lowering, *args: Array, **kwargs: object) -> Captured:
    def stand_in(x: ArrayLike) -> object:
        if type(x) is not Captured:
            return x
        return np.broadcast_to(x.dtype.type(0), x.shape) if x.kind is np.ndarray else x.kind(0)

    if any(type(x) in (list, tuple) and Captured in map(type, x) for x in args):
        raise NotLowered
    return function(*map(stand_in, args), **kwargs)


for _function in (
    *(np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.common_type, np.iscomplexobj),
    *(np.isrealobj, np.diag_indices_from, np.tril_indices_from, np.triu_indices_from),
):
    lowers(_function)(functools.partial(_of_form, _function))
