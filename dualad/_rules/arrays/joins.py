"""Joining arrays, and putting entries in or taking them out."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dualad._dual import Scalar, as_array, constant, operand, plain, value_of
from dualad._rules.arrays.results import is_float, taken
from dualad._rules.formulas import valued
from dualad._rules.kinds import composed, delegates, rearrange
from dualad._tangents import iota
from dualad._tangents.numeric import Array
from dualad._types import Casting, Integers

delegates(np.vstack, np.dstack)


@composed(np.hstack)
def _hstack(
    tup: Sequence[ArrayLike], *, dtype: DTypeLike | None = None, casting: Casting = "same_kind"
) -> Array:
    if dtype is None and all(isinstance(x, Scalar | float) for x in tup):
        return np.stack(tup, casting=casting)
    arrays = [np.atleast_1d(operand(x)) for x in tup]
    return np.concatenate(arrays, min(arrays[0].ndim - 1, 1), dtype=dtype, casting=casting)


@composed(np.column_stack)
def _column_stack(tup: Sequence[ArrayLike]) -> Array:
    return np.concatenate([x if x.ndim > 1 else x.reshape(-1, 1) for x in map(as_array, tup)], 1)


composed(np.append)(lambda arr, values, axis=None: np.concatenate((arr, values), axis))


@composed(np.block)
def _block(arrays: Any) -> Array:
    def each(function: Callable[..., Array], x: Any) -> Any:
        if isinstance(x, list):
            return [each(function, part) for part in x]
        return x if isinstance(x, tuple) else function(x)  # NumPy refuses a tuple

    def depth(x: object) -> int:
        return 1 + depth(x[0]) if isinstance(x, list) else 0

    def joined(x: Array | list[Any]) -> Array:
        if isinstance(x, list):
            return np.concatenate([joined(part) for part in x], -depth(x))
        return x.reshape((1,) * (value.ndim - x.ndim) + x.shape)

    arrays = each(as_array, arrays)
    value = np.block(each(plain, arrays))
    return valued(value, lambda: joined(arrays))


@composed(np.delete)
def _delete(arr: ArrayLike, obj: Integers | slice, axis: int | None = None) -> Array:
    arr, obj = as_array(arr), value_of(obj)
    return taken(np.delete(plain(arr), obj, axis), arr, axis, lambda n: np.delete(iota(n), obj))


@composed(np.insert)
def _insert(
    arr: ArrayLike, obj: Integers | slice, values: ArrayLike, axis: int | None = None
) -> Array:
    arr, obj = as_array(arr), value_of(obj)
    values = as_array(values).astype(arr.dtype, copy=False)
    if not is_float(arr):
        return np.insert(arr, obj, values, axis)
    result = rearrange(lambda a, new: np.insert(a, obj, new, axis), arr, values)
    return constant(result)
