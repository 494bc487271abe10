"""Functions that only move entries. NumPy runs on their positions, and so shows where they go."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, DTypeLike

from dualad._dual.memory.layout import address
from dualad._jit.capture.array import (
    Captured,
    Lowering,
    NotLowered,
    copied,
    empty,
    lifted,
    steps_like,
)
from dualad._jit.capture.calls import lowers
from dualad._jit.capture.recorder import recorder
from dualad._jit.functions import COPY
from dualad._jit.lowering.elementwise import promoted, typed
from dualad._jit.lowering.indexing import affine
from dualad._jit.program import Ref, dense_strides
from dualad._rules.kinds import rearrange
from dualad._tangents.numeric import Array, Shape
from dualad._types import Integers

_MOST_BLOCKS = 32  # regular pieces that are copied one by one, in place of a gather


def _like(result: object, each: Lowering) -> Any:
    return type(result)(map(each, result)) if isinstance(result, list | tuple) else each(result)


def _viewing(function: Lowering, x: ArrayLike, *args: object, **kwargs: object) -> Any:
    """For a function that gives views where it can."""
    x, args = lifted(x), tuple([a.known() if type(a) is Captured else a for a in args])
    x = x if x.kind is np.ndarray else copied(x).standing_for(np.ndarray)
    memory = np.empty(x.buffer.size, np.uint8)
    result = function(x.shadow(memory), *args, **kwargs)
    parts = result if isinstance(result, list | tuple) else [result]
    if not all(np.may_share_memory(part, memory) or not part.size for part in parts):
        return rearranged(lambda a: function(a, *args, **kwargs), [x])
    start = address(memory)
    return _like(result, lambda a: x.viewed(a.size and address(a) - start, a.shape, a.strides))


lowers(rearrange)(lambda move, *given: rearranged(move, given))


def rearranged(move: Lowering, given: Sequence[ArrayLike]) -> Captured:
    """move(*arrays), where each entry of the result is one of theirs, or zero."""
    dtype = promoted(*map(lifted, given))
    arrays = [typed(x, dtype) for x in given]
    starts = np.cumsum([1, *(x.buffer.size for x in arrays)])
    numbers = [x.shadow(np.arange(*ends)) for x, ends in zip(arrays, itertools.pairwise(starts))]

    def gathered(places: np.ndarray) -> Captured:
        places = np.asarray(places)
        steps = dense_strides(places.shape[::-1])[::-1] if places.flags.fnc else None
        made, owners = empty(places.shape, dtype, steps), np.searchsorted(starts, places, "right")
        blocks = [(key, affine(places[key])) for key in _blocks(places, owners)]
        if blocks and all(line and np.ptp(owners[key]) == 0 for key, line in blocks):
            for key, (start, moves) in blocks:  # type: ignore[misc]
                owner = owners[key].item(0) - 1
                source = arrays[owner].viewed(int(start - starts[owner]), places[key].shape, moves)
                made[key] = source if start else 0
            return made
        if not owners.all():
            made[...] = 0
        targets = made.shadow(np.arange(made.size))
        for owner, x in enumerate(arrays):
            if (own := owners == owner + 1).any():
                _scatter(made, targets[own], x, places[own] - starts[owner])
        return made

    return _like(move(*numbers), gathered)


def _scatter(target: Captured, to: np.ndarray, source: Captured, at: np.ndarray) -> None:
    def ref(x: Captured, places: np.ndarray) -> Ref:
        if line := affine(places):
            return x.viewed(line[0], places.shape, line[1]).ref(places.shape)
        return Ref(x.buffer, 0, (0,), lifted(places).ref(places.shape))

    for into, part in zip(target.parts(), source.parts()):
        recorder().emit(COPY, to.shape[: len(to) > 1], ref(into, to), (ref(part, at),))


def _blocks(places: np.ndarray, owners: np.ndarray) -> Iterator[tuple[Any, ...]]:
    """Pieces in which the places may advance evenly, unless there are too many."""
    runs = []
    for axis, length in enumerate(places.shape if places.size else ()):
        gaps, changes = (
            np.diff(np.moveaxis(x, axis, 0).reshape(length, -1), axis=0) for x in (places, owners)
        )
        jumps = np.asarray(changes.any(1))
        bends = np.r_[False, (gaps[1:] != gaps[:-1]).any(1)]
        edges = [0]
        for i in np.flatnonzero(jumps | bends)[: 3 * _MOST_BLOCKS].tolist():
            if jumps[i] or i > edges[-1]:
                edges.append(i + 1)
        runs.append([slice(*ends) for ends in itertools.pairwise([*edges, length])])
    if places.size and math.prod(map(len, runs)) <= _MOST_BLOCKS:
        yield from ((*key, ...) for key in itertools.product(*runs))


_function: Lowering
for _function in (
    *(np.swapaxes, np.moveaxis, np.rollaxis, np.matrix_transpose, np.linalg.matrix_transpose),
    *(np.squeeze, np.expand_dims, np.broadcast_to, np.flip, np.fliplr, np.flipud, np.rot90),
    *(np.diagonal, np.linalg.diagonal, np.diag, sliding_window_view, np.unstack),
    *(np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit),
):
    lowers(_function)(functools.partial(_viewing, _function))


def _of_first(function: Lowering, x: ArrayLike, *args: object, **kwargs: object) -> Captured:
    if Captured in map(type, (*args, *kwargs.values())):
        raise NotLowered
    return rearranged(lambda a: function(a, *args, **kwargs), [x])


def _of_all(function: Lowering, arrays: Sequence[ArrayLike]) -> Captured:
    return rearranged(lambda *xs: function(xs), list(arrays))


def _of_each(function: Lowering, *arrays: ArrayLike) -> object:
    results = [_viewing(function, x) if type(x) is Captured else function(x) for x in arrays]
    return tuple(results) if results[1:] else results[0]


for _function in np.tile, np.repeat, np.triu, np.tril, np.diagflat, np.delete, np.resize:
    lowers(_function)(functools.partial(_of_first, _function))
for _function in np.fft.fftshift, np.fft.ifftshift:
    lowers(_function)(functools.partial(_of_first, _function))
for _function in np.hstack, np.vstack, np.dstack, np.column_stack:
    lowers(_function)(functools.partial(_of_all, _function))
for _function in np.atleast_1d, np.atleast_2d, np.atleast_3d:
    lowers(_function)(functools.partial(_of_each, _function))


@lowers(np.broadcast_arrays)
def _broadcast_arrays(*arrays: ArrayLike) -> tuple[Array, ...]:
    shape = np.broadcast_shapes(*map(np.shape, arrays))
    return tuple(np.broadcast_to(x, shape) for x in arrays)


@lowers(np.meshgrid)
def _meshgrid(
    *xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> object:
    lines = [np.reshape(lifted(x), -1) for x in xi]
    axes = np.meshgrid(*[np.empty(x.size, bool) for x in lines], sparse=True, indexing=indexing)  # type: ignore[call-overload]
    grids = [x.reshape(axis.shape) for x, axis in zip(lines, axes)]
    grids = grids if sparse else [*_broadcast_arrays(*grids)]
    return tuple([x.copy() for x in grids]) if copy else grids if sparse else tuple(grids)


@lowers(np.block)
def _block(arrays: ArrayLike) -> Captured:
    def leaves(x: ArrayLike) -> list[ArrayLike]:
        return [leaf for part in x for leaf in leaves(part)] if type(x) is list else [x]

    def nested(x: ArrayLike, given: Iterator[Array]) -> Any:
        return [nested(part, given) for part in x] if type(x) is list else next(given)

    return rearranged(lambda *xs: np.block(nested(arrays, iter(xs))), leaves(arrays))


@lowers(np.append)
def _append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Captured:
    return concatenate([arr, values], axis)


@lowers(np.pad)
def _pad(
    array: Captured, pad_width: Integers, mode: str = "constant", constant_values: ArrayLike = 0
) -> Captured:
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric") or np.ndim(constant_values):
        raise NotLowered
    if mode != "constant":
        return rearranged(lambda a: np.pad(a, pad_width, mode), [array])  # type: ignore[call-overload]
    fill = typed(constant_values, array.dtype)
    return rearranged(lambda a, c: np.pad(a, pad_width, constant_values=c), [array, fill])


# The commonest are written out, which is quicker than to follow every position.


@lowers(np.transpose)
def _transpose(a: Captured, axes: Sequence[int] | None = None) -> Captured:
    order = range(a.ndim)[::-1] if axes is None else np.atleast_1d(axes).tolist()
    shape, steps = (tuple([x[axis] for axis in order]) for x in (a.shape, a.steps))
    return a.viewed(a.offset, shape, steps) if shape else a


@lowers(np.reshape)
def _reshape(a: Captured, shape: Integers, order: str = "C") -> Captured:
    result = _viewing(np.reshape, a, shape, order) if order != "C" else None
    if result is None:
        shadow = a.shadow()
        moved = shadow.reshape(shape)
        if moved.base is not shadow.base or a.kind is not np.ndarray:
            return (
                lifted(np.copy(a, "C"))
                .viewed(0, moved.shape, dense_strides(moved.shape))
                .standing_for(np.ndarray if moved.shape else a.kind)
            )
        result = a.viewed(a.offset, moved.shape, moved.strides)
    return result


@lowers(np.ravel)
def _ravel(a: Captured, order: str = "C") -> Captured:
    if order != "C":
        return _viewing(np.ravel, a, order)
    return _reshape(a if a.shadow().flags.c_contiguous else np.copy(a, "C"), -1)


def _joined(parts: Sequence[Captured], shape: Shape, dtype: DTypeLike | None) -> Captured:
    """A new array. As in NumPy, two axes swap places in memory if they do in every part."""
    order = [0]
    for axis in range(1, len(shape)):
        place = len(order)
        for i, other in reversed([*enumerate(order)]):
            votes = [x for x in parts if x.ndim > 1 and x.shape[axis] != 1 != x.shape[other]]
            if any(abs(x.steps[axis]) <= abs(x.steps[other]) for x in votes):
                break
            place = i if votes else place
        order.insert(place, axis)
    steps = dense_strides(tuple([shape[axis] for axis in order]))
    dtype = np.dtype(dtype or np.result_type(*{x.dtype for x in parts}))
    return empty(shape, dtype, tuple([steps[order.index(axis)] for axis in range(len(shape))]))


@lowers(np.concatenate)
def concatenate(
    arrays: Sequence[ArrayLike], axis: int | None = 0, *, dtype: DTypeLike | None = None
) -> Captured:
    parts = [lifted(x).ravel() if axis is None else lifted(x) for x in arrays]
    axis = normalize_axis_index(axis or 0, parts[0].ndim)
    shape = list(parts[0].shape)
    shape[axis] = sum(x.shape[axis] for x in parts)
    made = _joined(parts, tuple(shape), dtype)
    start = 0
    for x in parts:
        _put(made.viewed(start * made.steps[axis], x.shape, made.steps), x)
        start += x.shape[axis]
    return made


@lowers(np.stack)
def stack(
    arrays: Sequence[ArrayLike], axis: int = 0, *, dtype: DTypeLike | None = None
) -> Captured:
    parts = [lifted(x) for x in arrays]
    own = parts[0].shape
    if any(x.shape != own for x in parts):
        raise ValueError("all input arrays must have the same shape")
    axis = normalize_axis_index(axis, len(own) + 1)
    shape = (*own[:axis], len(parts), *own[axis:])
    spread = [x[(*[slice(None)] * axis, None)] for x in parts] if own[1:] else parts
    made = _joined(spread, shape, dtype)
    steps = made.steps[:axis] + made.steps[axis + 1 :]
    for i, x in enumerate(parts):
        _put(made.viewed(i * made.steps[axis], own, steps), x)
    return made


def _put(target: Captured, x: Captured) -> None:
    shape = x.shape
    if target.imaginary or x.imaginary or 1 in shape or target.dtype.kind != "f":
        target[...] = x
    else:
        recorder().emit(COPY, shape, target.ref(shape), (x.ref(shape),))


@lowers(np.roll)
def _roll(a: Captured, shift: ArrayLike, axis: int | None = None) -> Captured:
    if axis is None:
        return _roll(a.ravel(), shift, 0).reshape(a.shape)
    made = empty(a.shape, a.dtype, steps_like(a))
    for places, along in np.broadcast(shift, axis):
        before = (slice(None),) * normalize_axis_index(along, a.ndim)
        cut = -int(places) % max(a.shape[along], 1)
        a = concatenate([a[(*before, slice(cut, None))], a[(*before, slice(cut))]], along)
    made[...] = a
    return made
