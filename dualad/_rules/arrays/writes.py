"""Functions that write into their first argument. Each costs what it writes."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from dualad._dual import Dual, DualArray, as_array, operand, plain, value_of, varies
from dualad._dual.dispatch import write
from dualad._dual.memory.overlap import write_overlapping
from dualad._rules import structural  # noqa: F401  # registers the joins
from dualad._rules.kinds import composed, delegates
from dualad._tangents import iota
from dualad._tangents.numeric import Array
from dualad._tangents.positions import unravel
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


def _write_flat(target: Array, at: np.ndarray, values: ArrayLike) -> None:
    """Write the values at these flat positions."""
    target = target if target.ndim else target[None]
    write(target, unravel(at, target.shape), values)


@composed(np.put)
def _put(
    a: Array, ind: Integers, v: ArrayLike, mode: Literal["raise", "wrap", "clip"] = "raise"
) -> None:
    if _left_to_numpy(np.put, a, ind, v, mode):
        return
    at, v = iota(a.size).take(value_of(ind), mode=mode).ravel(), as_array(v).ravel()
    if v.size:
        _write_flat(a, at, v[iota(at.size) % v.size])


def _by_mask(function: Callable[..., object], target: Array, mask: Mask, values: ArrayLike) -> None:
    """NumPy writes the positions of the values into a blank, which shows where each one goes."""
    if _left_to_numpy(function, target, mask, values):
        return
    if isinstance(values, np.ndarray | DualArray) and values.dtype != object:
        np.empty(0, values.dtype).astype(target.dtype, casting="safe")  # NumPy's check
    values, source = as_array(values).ravel(), np.full(target.size, -1)
    function(source, value_of(mask), iota(values.size))
    at = np.flatnonzero(source >= 0)
    if values.size:
        _write_flat(target, at, values[source[at]])


composed(np.place)(lambda arr, mask, vals: _by_mask(np.place, arr, mask, vals))
composed(np.putmask)(lambda a, /, mask, values: _by_mask(np.putmask, a, mask, values))


@composed(np.put_along_axis)
def _put_along_axis(arr: Array, indices: Array, values: ArrayLike, axis: int | None) -> None:
    if not _left_to_numpy(np.put_along_axis, arr, indices, values, axis):
        at = np.take_along_axis(iota(arr.size).reshape(arr.shape), value_of(indices), axis)
        _write_flat(arr, at, values)
