"""Functions whose values are a few other NumPy functions."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from dualad._jit.capture.array import Captured, NotLowered, lifted
from dualad._jit.capture.calls import lowers
from dualad._jit.capture.ties import (
    OUT_OF_RANGE,
    lower_unless,
    note_close,
    note_handed_over,
    note_tie,
    require_none,
)
from dualad._jit.functions import IS_NOT_FINITE
from dualad._jit.lowering.elementwise import promoted, stopped, typed, where
from dualad._jit.lowering.moving import stack
from dualad._jit.lowering.reductions import axes_of, total
from dualad._jit.program import BOOL, FLOAT, Kind
from dualad._rules.algebra.norms import of_matrices
from dualad._tangents.numeric import Operand
from dualad._types import Axis

_FINE = 5  # decimals from which the interpreter may doubt a rounding


def _inexact(x: ArrayLike) -> Captured:
    x = lifted(x)
    return x if x.dtype.kind in "fc" else typed(x, FLOAT)


def _count(x: Captured, axis: Axis) -> int:
    return math.prod(x.shape[a] for a in axes_of(x, axis))


def _size_squared(x: Captured) -> Captured:
    return functools.reduce(np.add, [part**2 for part in x.parts()])


def _root(x: Captured, degree: float = 2) -> Captured:
    """Of a sum of powers. Where that overflows, the interpreter still has a slope."""
    if x.levels:
        note_tie(IS_NOT_FINITE, Kind.TIE, x, reason=OUT_OF_RANGE)
    return lifted(np.sqrt(x) if degree == 2 else x ** (1 / degree))


def _along(x: Captured, axis: int, run: slice) -> Captured:
    return x[(*[slice(None)] * normalize_axis_index(axis, x.ndim), run)]


@lowers(np.mean)
def _mean(a: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> Captured:
    a = _inexact(a)
    return total(a, axis, keepdims=keepdims) / _count(a, axis)


@lowers(np.var)
def _variance(
    a: ArrayLike, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False
) -> Captured:
    a = _inexact(a)
    squares = _size_squared(a - _mean(a, axis, keepdims=True))
    return total(squares, axis, keepdims=keepdims) / max(_count(a, axis) - ddof, 0)


@lowers(np.average)
def _average(a: ArrayLike, axis: Axis = None, weights: ArrayLike | None = None) -> Captured:
    if weights is None:
        return _mean(a, axis)
    if np.shape(weights) != np.shape(a):
        raise NotLowered
    weights = typed(weights, promoted(_inexact(a), lifted(weights)))
    weight = total(weights, axis)
    lower_unless(stopped(weight) == 0, "weights add up to zero")
    return total(_inexact(a) * weights, axis) / weight


@lowers(np.linalg.norm)
def _norm(
    x: ArrayLike, ord: float | str | None = None, axis: Axis = None, keepdims: bool = False
) -> Captured:
    x = _inexact(x)
    is_vector = len(axes_of(x, axis)) == 1
    if ord is None or ord == (2 if is_vector else "fro"):
        return _root(total(_size_squared(x), axis, keepdims=keepdims))
    if not is_vector and x.size and not keepdims and x.dtype == FLOAT and ord in ("nuc", 2, -2):
        return lifted(of_matrices(x, ord, axes_of(x, axis)))[()]
    if not is_vector or not isinstance(ord, int | float) or ord < 1 or not x.size:
        raise NotLowered
    if ord in (1, math.inf):
        return (total if ord == 1 else np.max)(abs(x), axis, keepdims=keepdims)
    return _root(total(abs(x) ** ord, axis, keepdims=keepdims), ord)


@lowers(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1) -> Captured:
    for _ in range(n):
        difference = np.not_equal if a.dtype == BOOL else np.subtract
        a = difference(_along(a, axis, slice(1, None)), _along(a, axis, slice(-1)))
    return a


@lowers(np.trapezoid)
def _trapezoid(
    y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: int = -1
) -> Captured:
    y = lifted(y)
    if x is not None:
        x = lifted(x)
        dx = _diff(x, 1, axis) if x.ndim > 1 else _diff(x)[(..., *[None] * (~axis % y.ndim))]
    return total(dx * (_along(y, axis, slice(1, None)) + _along(y, axis, slice(-1))) / 2.0, axis)


@lowers(np.gradient)
def _gradient(f: ArrayLike, *spacings: Operand, axis: Axis = None) -> object:
    f = _inexact(f)
    axes = axes_of(f, axis)
    if any(map(np.ndim, spacings)):
        raise NotLowered
    results = []
    for along, h in zip(axes, (spacings or (1.0,)) * len(axes)):
        rows = f.moved(along)
        ends = _diff(rows[:2], 1, 0) / h, _diff(rows[-2:], 1, 0) / h
        slopes = np.concatenate([ends[0], (rows[2:] - rows[:-2]) / (2.0 * h), ends[1]])
        results.append(typed(slopes, f.dtype).moved(0, along))
    return tuple(results) if results[1:] else results[0]


@lowers(np.cross, np.linalg.cross)
def _cross(a: ArrayLike, b: ArrayLike) -> Captured:
    a, b = lifted(a), lifted(b)
    if not a.shape[-1] == b.shape[-1] == 3:
        raise NotLowered
    pairs = (1, 2), (2, 0), (0, 1)
    return stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in pairs], -1)


@lowers(np.polyval)
def _polyval(p: ArrayLike, x: ArrayLike) -> Captured:
    x = lifted(x)
    return functools.reduce(lambda y, c: y * x + c, lifted(p), np.zeros_like(x))


@lowers(np.kron)
def _kron(a: ArrayLike, b: ArrayLike) -> Captured:
    a, b = lifted(a), lifted(b)
    if a.ndim != b.ndim:
        raise NotLowered
    blocks = a[(slice(None), None) * a.ndim] * b[(None, slice(None)) * b.ndim]
    return blocks.reshape([m * n for m, n in zip(a.shape, b.shape)])


@lowers(np.linalg.matrix_power)
def _matrix_power(a: Captured, n: int) -> Captured:
    if n < 1:
        raise NotLowered
    if n % 2:
        return a if n == 1 else a @ _matrix_power(a, n - 1)
    half = _matrix_power(a, n // 2)
    return half @ half


@lowers(np.linspace)
def _linspace(start: ArrayLike, stop: ArrayLike, num: int = 50, endpoint: bool = True) -> Captured:
    if promoted(start, stop, 1.0) != FLOAT or num < 2:
        raise NotLowered
    start, stop = typed(start, FLOAT), typed(stop, FLOAT)
    require_none(np.isinf(start), "a range starts at infinity")  # NumPy's versions differ there
    step = (stop - start) / (num - bool(endpoint))
    points = step * np.arange(float(num)).reshape(-1, *[1] * step.ndim) + start
    if endpoint:
        points[-1] = stop
    return points


@lowers(np.select)
def _select(
    condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0
) -> Captured:
    result = typed(default, promoted(*choicelist, default))
    for condition, choice in reversed([*zip(condlist, choicelist)]):
        result = where(condition, typed(choice, result.dtype), result)
    return result.copy()


@lowers(np.nan_to_num)
def _nan_to_num(
    x: Captured,
    copy: bool = True,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike | None = None,
    neginf: ArrayLike | None = None,
) -> Captured:
    x = lifted(np.copy(x)) if copy else x
    note_handed_over([x])
    for part in x.parts() if x.dtype.kind in "fc" else ():
        value, most = stopped(part), np.finfo(x.dtype).max
        high, low = most if posinf is None else posinf, -most if neginf is None else neginf
        part[...] = _select([value != value, value > most, value < -most], [nan, high, low], part)
    return x if x.ndim else x[()]


@lowers(np.isclose)
def _isclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-5, atol: ArrayLike = 1e-8
) -> Captured:
    if promoted(a, b) != FLOAT or promoted(b, 1.0) != FLOAT:
        raise NotLowered
    x, y = stopped(typed(a, FLOAT)), stopped(typed(b, FLOAT))
    with np.errstate(all="ignore"):
        close = (abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y) | (x == y)
        if (gap := lifted((typed(a, FLOAT) - typed(b, FLOAT)) / np.maximum(abs(y), 1))).levels:
            note_close(gap, close)
    return close


@lowers(np.round, np.around)
def _round(a: ArrayLike, decimals: int = 0) -> Captured:
    a = lifted(a)
    if a.dtype.kind != "f" or not 0 <= decimals < _FINE:
        raise NotLowered
    return np.rint(stopped(a) * 10.0**decimals) / 10.0**decimals


@lowers(np.sinc)
def _sinc(x: Captured) -> Captured:
    if x.dtype != FLOAT or x.levels:  # the slopes of this formula would cancel near zero
        raise NotLowered
    angle = where(x == 0, 1e-20, np.pi * x)
    return np.sin(angle) / angle


@lowers(np.trace)
def _trace(a: Captured, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Captured:
    return total(np.diagonal(a, offset, axis1, axis2), -1)


lowers(np.allclose)(lambda *args, **kwargs: bool(_isclose(*args, **kwargs).all()))
lowers(np.std)(lambda *args, **kwargs: _root(_variance(*args, **kwargs)))
lowers(np.ptp)(lambda a, axis=None: np.max(a, axis) - np.min(a, axis))
lowers(np.nansum)(lambda a, *args, **kw: total(np.where(np.isnan(a), 0, a), *args, **kw))
lowers(np.count_nonzero)(lambda a, axis=None: total(typed(a, BOOL), axis))
lowers(np.linalg.multi_dot)(lambda arrays: functools.reduce(np.matmul, map(lifted, arrays)))
lowers(np.linalg.vector_norm)(
    lambda x, *, axis=None, keepdims=False: _norm(x, None, axis, keepdims)
)
