"""Functions that write into their first argument. Each costs what it writes."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from dualad._dual import Dual, DualArray, as_array, operand, plain, value_of, varies
from dualad._dual.dispatch import write
from dualad._dual.memory.overlap import write_overlapping
from dualad._rules import structural  # noqa: F401  # registers the joins
from dualad._rules.arrays.selection import along_axis
from dualad._rules.kinds import composed, delegates
from dualad._tangents import iota
from dualad._tangents.numeric import Array
from dualad._types import Casting, Integers, Mask

delegates(np.fill_diagonal)


def _destination(function: Callable[..., object], target: object) -> None:
    if not isinstance(target, np.ndarray | DualArray):
        kind = type(plain(target)).__name__
        raise TypeError(f"{function.__name__} writes into an array, not into a {kind}")


def _stays_plain(target: Array, new: ArrayLike) -> bool:
    """Whether NumPy can do the write itself, as it must for a subclass of ndarray."""
    return not isinstance(target, Dual) and not varies(operand(new))


@composed(np.copyto)
def _copyto(dst: Array, src: ArrayLike, casting: Casting = "same_kind", where: Mask = True) -> None:
    _destination(np.copyto, dst)
    src, where = operand(src), value_of(where)
    if _stays_plain(dst, src):
        return np.copyto(dst, plain(src), casting, where)
    if type(src) in (int, float, complex):
        np.copyto(cast := np.empty((), dst.dtype), src, casting)
        src = cast
    src = as_array(src)
    if not np.can_cast(src.dtype, dst.dtype, casting):
        np.copyto(np.empty(0, dst.dtype), np.empty(0, src.dtype), casting)  # NumPy's error
    if where is True:
        return write(dst, ..., src)
    if write_overlapping(lambda a, b: np.copyto(a, b, where=where), dst, [src]):
        return None
    mask = np.zeros(dst.shape, bool)
    np.copyto(mask, True, where=where)
    src = src.reshape(src.shape[max(src.ndim - dst.ndim, 0) :])
    write(dst, mask, np.broadcast_to(src, dst.shape)[mask])


def _left_to_numpy(
    function: Callable[..., object], target: Array, at: ArrayLike, new: ArrayLike, *rest: object
) -> bool:
    """Do the write and return True, if nothing varies or if `new` overlaps the target."""
    _destination(function, target)
    if _stays_plain(target, new):
        function(target, value_of(at), value_of(new), *rest)
        return True
    return write_overlapping(lambda a, b: function(a, value_of(at), b, *rest), target, [new])


def _write_flat(target: Array, at: np.ndarray, values: ArrayLike, which: np.ndarray) -> None:
    """Entry `which[i]` of the values, which repeat as needed, goes to flat position `at[i]`."""
    values = as_array(values).ravel()
    if values.size:
        target = target if target.ndim else target[None]
        write(target, np.unravel_index(at, target.shape), values[which % values.size])


@composed(np.put)
def _put(
    a: Array, ind: Integers, v: ArrayLike, mode: Literal["raise", "wrap", "clip"] = "raise"
) -> None:
    if _left_to_numpy(np.put, a, ind, v, mode):
        return
    at = iota(a.size).take(value_of(ind), mode=mode).ravel()
    _write_flat(a, at, v, iota(at.size))


def _selected(
    function: Callable[..., object], target: Array, mask: Mask, values: ArrayLike
) -> np.ndarray:
    mask = np.asarray(value_of(mask), bool)
    if mask.size != target.size:
        raise ValueError(f"{function.__name__}: mask and data must be the same size")
    if isinstance(values, np.ndarray | DualArray) and values.dtype != object:
        np.empty(0, values.dtype).astype(target.dtype, casting="safe")  # NumPy's check
    return np.flatnonzero(mask)


@composed(np.place)
def _place(arr: Array, mask: Mask, vals: ArrayLike) -> None:
    if _left_to_numpy(np.place, arr, mask, vals):
        return
    at = _selected(np.place, arr, mask, vals)
    if at.size and not as_array(vals).size:
        raise ValueError("Cannot insert from an empty array!")
    _write_flat(arr, at, vals, iota(at.size))


@composed(np.putmask)
def _putmask(a: Array, /, mask: Mask, values: ArrayLike) -> None:
    if _left_to_numpy(np.putmask, a, mask, values):
        return
    at = _selected(np.putmask, a, mask, values)
    _write_flat(a, at, values, at)


@composed(np.put_along_axis)
def _put_along_axis(arr: Array, indices: Array, values: ArrayLike, axis: int | None) -> None:
    indices = value_of(indices)
    if _left_to_numpy(np.put_along_axis, arr, indices, values, axis):
        return None
    if axis is None:
        at = np.take_along_axis(iota(arr.size), indices, None)
        return _write_flat(arr, at, np.broadcast_to(as_array(values), at.shape), iota(at.size))
    np.take_along_axis(plain(arr), indices, axis)  # NumPy's checks
    write(arr, along_axis(arr.shape, indices, axis), values)
