"""Changing the shape of one array or the order of its entries, and splitting it into views."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from dualad._dual import Dual, DualArray, as_array, constant, layers_of, operand, plain, value_of
from dualad._dual.array import view_of
from dualad._dual.operands import layered
from dualad._rules.arrays.results import at_axis, moved, reshaped, taken
from dualad._rules.kinds import composed, delegates, each_of, moves_data
from dualad._tangents import Tangent, iota, silent
from dualad._tangents.numeric import Array
from dualad._types import Axis, Integers

moves_data(np.rot90, np.resize, sliding_window_view)
delegates(np.moveaxis, np.rollaxis, np.flip, np.flipud, np.fliplr)
delegates(np.unstack, np.split, np.hsplit, np.vsplit, np.dsplit)


def _permuted(function: Callable[..., Array], a: Array, *args: Integers) -> Array:
    """NumPy moves the axes of an array of shape (0, 1, 2, ...), which spells out their order."""
    return a.transpose(function(np.empty(range(a.ndim)), *args).shape)


composed(np.swapaxes)(lambda a, axis1, axis2: _permuted(np.swapaxes, a, axis1, axis2))
composed(np.matrix_transpose)(lambda x, /: _permuted(np.matrix_transpose, x))
composed(np.squeeze)(lambda a, axis=None: reshaped(a, np.squeeze(plain(a), axis)))
composed(np.expand_dims)(lambda a, axis: reshaped(a, np.expand_dims(plain(a), axis)))


@each_of(np.atleast_1d, np.atleast_2d, np.atleast_3d)
def _at_least(function: Callable[..., Array], *arys: ArrayLike) -> Array | tuple[Array, ...]:
    results = [reshaped(x, function(plain(x))) for x in map(_unless_array, arys)]
    return results[0] if len(results) == 1 else tuple(results)


def _unless_array(x: ArrayLike) -> Array:
    """For functions that treat each argument alone, and so can hand back any kind of ndarray."""
    if isinstance(x, np.ndarray) and x.dtype != object:
        return x
    return constant(as_array(x)) if isinstance(x, list | tuple | float) else as_array(x)


def _spread(x: Array, value: np.ndarray, shape: tuple[int, ...]) -> Array:
    """`value` is x, put into `shape` and broadcast."""
    return moved(x, value, lambda t: t.reshape(shape).broadcast_to(value.shape))


@composed(np.broadcast_arrays)
def _broadcast_arrays(*args: ArrayLike, subok: bool = False) -> tuple[Array, ...]:
    arrays = list(map(_unless_array, args))
    values = np.broadcast_arrays(*map(plain, arrays), subok=subok)
    return tuple(_spread(x, value, x.shape) for x, value in zip(arrays, values))


@composed(np.meshgrid)
def _meshgrid(
    *xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: Literal["xy", "ij"] = "xy"
) -> Sequence[Array]:
    arrays = [_unless_array(x).reshape(-1) for x in xi]
    values = np.meshgrid(*map(plain, arrays), copy=copy, sparse=sparse, indexing=indexing)
    axes = np.meshgrid(*map(plain, arrays), copy=False, sparse=True, indexing=indexing)
    return type(values)(
        constant(value) if copy and not isinstance(x, Dual) else _spread(x, value, axis.shape)
        for x, value, axis in zip(arrays, values, axes)
    )


@composed(np.ix_)
def _ix(*args: Any) -> tuple[Array, ...]:
    arrays = [x if isinstance(plain(x), list | tuple) and not x else operand(x) for x in args]
    return tuple(map(reshaped, arrays, np.ix_(*map(plain, arrays))))


@composed(np.roll)
def _roll(a: Dual, shift: Integers, axis: Axis = None) -> Array:
    shift, x = value_of(shift), plain(a)
    shape = (x.size,) if axis is None else x.shape
    if type(shift) is int and type(axis or 0) is int and x.size and type(x) is np.ndarray:
        along = normalize_axis_index(axis or 0, len(shape))  # type: ignore[arg-type]
        shifts = {along: shift % shape[along]}
        value = _rolled(x, shifts[along], along) if shape == x.shape else np.roll(x, shift)
    else:
        value, shifts = np.roll(x, shift, axis), {}
        if not value.size:
            return constant(value)
        for by, along in np.broadcast(shift, 0 if axis is None else axis):
            along = int(along) % len(shape)
            shifts[along] = (shifts.get(along, 0) + int(by)) % shape[along]

    def step(t: Tangent) -> Tangent:
        t = t.reshape(shape) if axis is None else t
        for along, by in shifts.items():
            t = silent().run(t.roll, by, along) if by else t
        return t.reshape(value.shape) if axis is None else t

    return layered(value, tuple(map(step, layers_of(a))))


def _rolled(x: np.ndarray, shift: int, axis: int) -> np.ndarray:
    """np.roll without its planning, which takes longer than a stencil's arithmetic."""
    value, cut = np.empty_like(x), x.shape[axis] - shift
    value[at_axis(axis, slice(shift))] = x[at_axis(axis, slice(cut, None))]
    value[at_axis(axis, slice(shift, None))] = x[at_axis(axis, slice(cut))]
    return value


@composed(np.tile)
def _tile(A: ArrayLike, reps: Integers) -> Array:
    A, reps = as_array(A), value_of(reps)
    value = np.tile(plain(A), reps)
    if not value.size:
        return constant(value)
    own = (1,) * (value.ndim - A.ndim) + A.shape
    single = tuple(m for n in own for m in (1, n))
    tiled = tuple(m for n, total in zip(own, value.shape) for m in (total // n, n))
    return moved(A, value, lambda t: t.reshape(single).broadcast_to(tiled).reshape(value.shape))


@composed(np.repeat)
def _repeat(a: Dual, repeats: Integers, axis: int | None = None) -> Array:
    repeats = value_of(repeats)
    return taken(np.repeat(plain(a), repeats, axis), a, axis, lambda n: iota(n).repeat(repeats))


@composed(np.trim_zeros)
def _trim_zeros(
    filt: Array, trim: Literal["f", "b", "fb", "bf"] = "fb", axis: Axis = None
) -> Array:
    value = np.trim_zeros(value_of(filt), trim, axis)
    return view_of(filt, value) if isinstance(filt, DualArray) and filt.ndim else filt


@composed(np.array_split)
def _array_split(ary: ArrayLike, indices_or_sections: Integers, axis: int = 0) -> list[Array]:
    ary = as_array(ary)
    axis = normalize_axis_index(axis, ary.ndim)
    runs = np.array_split(iota(ary.shape[axis]), value_of(indices_or_sections))
    bounds = [(int(run[0]), int(run[-1]) + 1) if run.size else (0, 0) for run in runs]
    return [ary[at_axis(axis, slice(*pair))] for pair in bounds]
