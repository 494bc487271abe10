"""Sums, products and extremes over axes, and running sums."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike, DTypeLike

from dualad._dual import Dual
from dualad._jit.capture.array import (
    Captured,
    NotLowered,
    broadcast_shape,
    empty,
    lifted,
    loop_of,
    steps_like,
)
from dualad._jit.capture.calls import lowers
from dualad._jit.capture.recorder import Lowering, recorder
from dualad._jit.capture.ties import lower_if_finite, lower_unless, note_tie
from dualad._jit.functions import ADD, COPY, MAXIMUM, MINIMUM, SCAN, fill
from dualad._jit.lowering.elementwise import attached, by_parts, stopped, typed, where
from dualad._jit.lowering.moving import concatenate
from dualad._jit.program import BOOL, FLOAT, Function, Kind, picked
from dualad._rules.reductions.extremes import running_winners, winners
from dualad._rules.structural import UNSET
from dualad._tangents.numeric import Array, Shape
from dualad._types import Axis, Mask

_TIED = "entries keep being tied for the largest or the smallest"
_GROWN = 1e3  # a product below this hides no more than its digits in an underflow
_SHORT_SCAN = 16  # rows up to which a running sum of long ones is a step for each


def axes_of(x: Captured, axis: Axis) -> tuple[int, ...]:
    return (
        tuple(range(x.ndim)) if axis is None or not x.ndim else normalize_axis_tuple(axis, x.ndim)
    )


def folded(
    fn: Function,
    fold: Function,
    xs: Sequence[Captured],
    axes: Sequence[int],
    dtype: np.dtype,
    start: float = 0,
) -> Captured:
    """fn of real operands, folded over some axes, which are kept with length 1."""
    shape = broadcast_shape(xs)
    kept = tuple([1 if axis in axes else n for axis, n in enumerate(shape)])
    made = empty(kept, dtype, None if xs[1:] else steps_like(xs[0].viewed(0, kept, xs[0].steps)))
    if made.size:
        recorder().steps.append(fill(made.ref(()), start))
    recorder().emit(fn, loop_of(shape), made.ref(shape), [x.ref(shape) for x in xs], fold)
    return made


def without(x: Captured, axes: Sequence[int], keepdims: bool = False) -> Captured:
    """The result of a reduction, without the axes of length 1 that it has left."""
    if not keepdims:
        kept = [axis for axis in range(x.ndim) if axis not in axes]
        x = x.viewed(x.offset, tuple([x.shape[a] for a in kept]), tuple([x.steps[a] for a in kept]))
    return x if x.shape else x.standing_for(x.dtype.type)


def _total_dtype(x: Captured, dtype: DTypeLike | None) -> np.dtype:
    return np.dtype(dtype) if dtype is not None else np.sum(np.zeros(0, x.dtype)).dtype


@lowers(np.sum)
def total(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Captured:
    a = lifted(a if where is True else np.where(where, a, lifted(a).dtype.type(0)))
    if out is not None:
        raise NotLowered
    axes = axes_of(a, axis)
    a = a if a.dtype is FLOAT and dtype is None else typed(a, _total_dtype(a, dtype))

    def of_real(x: Captured) -> Captured:  # single precision would lose the digits of a long sum
        return typed(
            folded(COPY, ADD, [x], axes, FLOAT if x.dtype.kind == "f" else x.dtype), x.dtype
        )

    return without(by_parts(of_real, a), axes, keepdims)


def _extreme(
    fold: Function,
    a: ArrayLike,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
) -> Captured:
    """The entries that tie share the derivative evenly."""
    a = lifted(a)
    if a.imaginary or not a.size or (initial is not None and a.levels):
        raise NotLowered
    axes, values = axes_of(a, axis), stopped(a)
    if a.dtype.kind in "iu":
        ends: Sequence[float] = np.iinfo(a.dtype).min, np.iinfo(a.dtype).max
    else:
        ends = (False, True) if a.dtype == BOOL else (-math.inf, math.inf)
    best = folded(COPY, fold, [values], axes, a.dtype, ends[fold is MINIMUM])
    if initial is not None:
        best = lifted(fold.evaluate(best, typed(initial, a.dtype)))
    if a.levels:
        mean, count = _mean_of(a, values == best, axes)
        note_tie(COPY, Kind.KINK, count != 1)
        note_tie(COPY, Kind.TIE, count == 0)  # a NaN has won
        best = attached(best, mean)
    return without(best, axes, keepdims)


def _mean_of(a: Captured, chosen: ArrayLike, axes: Axis) -> tuple[Captured, Captured]:
    count = total(chosen, axes, a.dtype, keepdims=True)
    return total(where(chosen, a, 0), axes, keepdims=True) / np.maximum(count, 1), count


@lowers(winners)
def _winners(a: Captured, value: Array, axes: Shape, initial: ArrayLike, where: Mask) -> Captured:
    best = np.reshape(value, [1 if i in axes else n for i, n in enumerate(a.shape)])
    if a.dtype != best.dtype or a.imaginary or isinstance(initial, Dual):
        raise NotLowered
    mean, count = _mean_of(a, (stopped(a) == best) & (where is UNSET or where), axes)
    stays = initial is not UNSET and initial is not None and best == typed(initial, a.dtype)
    lower_unless(count + stays != 1, _TIED)
    return mean.ravel()


@lowers(running_winners)
def _running_winners(ufunc: np.ufunc, a: Captured) -> Captured:
    if a.imaginary:
        raise NotLowered
    beats = np.greater if ufunc in (np.maximum, np.fmax) else np.less
    rows = a.moved(-1)
    best = _scanned(lambda x, y: where(beats(stopped(y), stopped(x)), y, x), rows)
    lower_if_finite(a)
    lower_unless(stopped(rows[1:]) == stopped(best[:-1]), _TIED)
    return best.moved(0, -1)


largest, smallest = functools.partial(_extreme, MAXIMUM), functools.partial(_extreme, MINIMUM)
lowers(np.max, np.amax)(largest)
lowers(np.min, np.amin)(smallest)
lowers(np.any)(lambda a, *args, **kw: largest(typed(a, BOOL), *args, **kw))
lowers(np.all)(lambda a, *args, **kw: smallest(typed(a, BOOL), *args, **kw))


def _place_of(
    extreme: Lowering, a: ArrayLike, axis: int | None = None, *, keepdims: bool = False
) -> Captured:
    x = stopped(lifted(a))
    if axis is None and keepdims:
        raise NotLowered
    x, axis = (x.ravel(), 0) if axis is None else (x, axis % x.ndim)
    places = np.arange(x.shape[axis]).reshape((-1,) + (1,) * (x.ndim - axis - 1))
    wins = (x == extreme(x, axis, keepdims=True)) | (x != x)
    if lifted(a).levels:
        note_tie(COPY, Kind.TIE, total(wins, axis) != 1)
    return smallest(where(wins, places, len(places)), axis, keepdims=keepdims)


lowers(np.argmax)(functools.partial(_place_of, largest))
lowers(np.argmin)(functools.partial(_place_of, smallest))


def _in_pairs(
    ufunc: np.ufunc, a: Captured, axis: Axis = None, *, keepdims: bool = False
) -> Captured:
    """A fold by pairs of neighbours, so that a factor of zero needs no care."""
    axes = axes_of(a, axis)
    if not a.size or not axes or (ufunc is not np.multiply and a.dtype != FLOAT):
        raise NotLowered
    x = typed(a, _total_dtype(a, None)).copy()
    for along in axes:
        rows = x.moved(along)
        while (n := len(rows)) > 1:
            pairs = ufunc(rows[: n - 1 : 2], rows[1::2])
            rows = concatenate([pairs, rows[-1:]]) if n % 2 else pairs
        x = rows.moved(0, along)
    lower_if_finite(x)
    return without(x, axes, keepdims)


_product = lowers(np.prod)(functools.partial(_in_pairs, np.multiply))


@lowers(np.cumsum)
def _running_sum(a: Captured, axis: int | None = None) -> Captured:
    a = typed(a.ravel() if axis is None or not a.ndim else a, _total_dtype(a, None))
    made = empty(a.shape, a.dtype, steps_like(a))
    rows, sums = a.moved(axis or 0), made.moved(axis or 0)
    if len(rows) < 3 or (len(rows) <= _SHORT_SCAN and a.size > _SHORT_SCAN * len(rows)):
        for i, row in enumerate(itertools.accumulate(rows)):
            sums[i] = row
        return made
    sums[0] = rows[0]
    shape = rows[1:].shape
    for x, y in zip(rows.parts(), sums.parts()):
        out = y[1:].ref(shape)
        before = picked(out, range(len(out.strides)), [(0, -1)])
        recorder().emit(SCAN, loop_of(shape), out, (x[1:].ref(shape), before))
    return made


def _scanned(combine: Lowering, rows: Captured) -> Captured:
    """Every partial result along the first axis. The odd ones are those of the pairs."""
    made = empty(rows.shape, rows.dtype, steps_like(rows))
    made[:1] = rows[:1]
    if len(rows) > 1:
        made[1::2] = odd = _scanned(combine, combine(rows[:-1:2], rows[1::2]))
        made[2::2] = combine(odd[: (len(rows) - 1) // 2], rows[2::2])
    return made


@lowers(np.cumprod)
def _running_product(a: Captured, axis: int | None = None) -> Captured:
    a = typed(a.ravel() if axis is None or not a.ndim else a, _total_dtype(a, None))
    rows = _scanned(np.multiply, a.moved(axis or 0))
    if a.dtype.kind in "fc" and a.size:  # a run of later factors may leave the range on its own
        sizes, limits = abs(stopped(rows)), np.finfo(a.dtype)
        high, low = largest(sizes, 0), smallest(sizes, 0)
        is_safe = (high < _GROWN) | (high < limits.max ** (1 / 3)) & (low > limits.tiny * high)
        lower_unless(~is_safe, "a running product keeps spanning the range of floats")
    return rows.moved(0, axis or 0)


def _running_log_sum(a: Captured, axis: int) -> Captured:
    if a.dtype != FLOAT:
        raise NotLowered
    rows = _scanned(np.logaddexp, a.moved(axis))
    lower_if_finite(rows)
    return rows.moved(0, axis)


def _reduce(function: Lowering, a: Captured, axis: Axis = 0, **kwargs: object) -> Captured:
    return function(a, axis, **kwargs)


_METHODS: dict[object, Lowering] = {
    (np.add, "reduce"): total,
    (np.multiply, "reduce"): _product,
    (np.maximum, "reduce"): largest,
    (np.minimum, "reduce"): smallest,
    (np.logaddexp, "reduce"): functools.partial(_in_pairs, np.logaddexp),
    (np.add, "accumulate"): _running_sum,
    (np.multiply, "accumulate"): _running_product,
    (np.logaddexp, "accumulate"): _running_log_sum,
}
for _method, _function in _METHODS.items():
    lowers(_method)(functools.partial(_reduce, _function))
