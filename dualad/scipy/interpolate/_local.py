"""Evaluation. At each point, an interpolant is a weighted sum of a few of its coefficients.

The weights are found at the values of the points. What the points' own derivatives add is a Taylor
series, which ends, since each piece is a polynomial. So the coefficients only ever meet a sparse
matrix, which is constant unless the knots of a B-spline vary.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dualad._dual import as_array, value_of, varies
from dualad._dual.context import state
from dualad._dual.operands import order_of
from dualad._tangents.numeric import Array, Shape
from dualad.scipy._shared.results import revalued
from dualad.scipy._shared.wrapping import looked_up

_FEW = 512  # so few weights are gathered sooner than a sparse matrix is built
_BLOCK = 2**13  # points at a time, so that their weights stay in the cache
ALL = slice(None)


class Axis(NamedTuple):
    """How some points weigh the coefficients along one axis."""

    first: np.ndarray  # for each point, the position of its first coefficient
    spread: np.ndarray  # the positions of all its coefficients, counted from there
    weights: Callable[[int, slice], Array]  # in a derivative, with a column for each of some points
    points: Array  # of which only the derivatives are used
    knots: Array | None = None  # if the weights vary with them


def column(v: Array, ndim: int) -> Array:
    return v.reshape(-1, *(1,) * (ndim - 1))


def finite(x: np.ndarray) -> np.ndarray:
    """A point that is not finite must not spoil the coefficients that others share with it."""
    return x if np.isfinite(x).all() else np.nan_to_num(x, posinf=0, neginf=0)


def evaluated(c: Array, axes: Sequence[Axis], orders: Sequence[int]) -> Array:
    """The derivative of these orders, with one axis of points in place of the first axes of c."""
    count, rest = len(axes[0].first), c.shape[len(axes) :]
    depth = order_of(c, *(a.points for a in axes), *(a.knots for a in axes))
    steps = [revalued(a.points, np.zeros(count)) if varies(a.points) else None for a in axes]
    lengths = [
        1 if step is None else max(len(a.spread) - order, 1)
        for a, step, order in zip(axes, steps, orders)
    ]
    total = None
    for powers in itertools.product(*map(range, lengths)):
        if sum(powers) > depth:
            continue
        # At the full depth, any further derivative would be one too many.
        term = _weighted(c, axes, np.add(orders, powers).tolist(), sum(powers) == depth)
        for step, power in zip(steps, powers):
            if step is not None and power:
                term = term * column(step if power == 1 else step**power / math.factorial(power), 2)
        total = term if total is None else total + term
    return total.reshape(count, *rest)  # type: ignore[union-attr]


def _weighted(c: Array, axes: Sequence[Axis], orders: list[int], values_only: bool) -> Array:
    first, spread = axes[0].first, axes[0].spread
    for size, axis in zip(c.shape[1:], axes[1:]):
        first, spread = size * first + axis.first, np.add.outer(size * spread, axis.spread).ravel()
    c = value_of(c) if values_only else c
    c = c.reshape(math.prod(c.shape[: len(axes)]), math.prod(c.shape[len(axes) :]))
    count, width = len(first), len(spread)
    moving = not values_only and any(varies(axis.knots) for axis in axes)

    def weights(part: slice) -> Array:
        factors = [axis.weights(order, part) for axis, order in zip(axes, orders)]
        total, *others = factors if moving else map(value_of, factors)
        for factor in others:
            total = (total[:, None] * factor).reshape(len(total) * len(factor), factor.shape[1])
        return total

    def matrix(start: int, stop: int) -> csr_array:
        kind = np.int32 if max(count * width, len(c)) < 2**31 else np.int64
        data, at = np.empty((stop - start, width)), np.empty((stop - start, width), kind)
        for i in range(start, stop, _BLOCK):
            part, rows = slice(i, i + _BLOCK), slice(i - start, i - start + _BLOCK)
            data[rows], at[rows] = weights(part).T, np.add.outer(spread, first[part]).T
        starts = np.arange(0, at.size + 1, width, dtype=kind)
        return csr_array((data.ravel(), at.ravel(), starts), (len(at), len(c)))

    if moving or count * width <= _FEW or state.capture:
        return (weights(ALL)[..., None] * looked_up(c, np.add.outer(spread, first))).sum(0)
    if varies(c):
        return matrix(0, count) @ c
    c = np.ascontiguousarray(value_of(c), np.result_type(c.dtype, float))
    return np.concatenate([matrix(i, min(i + _BLOCK, count)) @ c for i in range(0, count, _BLOCK)])


def polynomials_at(c: Array, x: Array, at: Array, order: int = 0) -> Array:
    """On the interval i, the function is the sum of c[k, i] (at - x[i])**(degree - k)."""
    breaks, points, (terms, pieces) = value_of(x), value_of(at), c.shape[:2]
    if breaks[-1] < breaks[0]:
        breaks, points = -breaks, -points
    interval = np.searchsorted(breaks[1:-1], points, "right")
    offsets = at - looked_up(x, interval)
    s = finite(value_of(offsets))

    def weights(order: int, part: slice) -> np.ndarray:
        w, power = np.zeros_like(s, float, shape=(terms, len(s[part]))), np.ones(())
        for p in range(order, terms):
            power = power * s[part] if p > order else power
            np.multiply(power, math.perm(p, order), w[terms - 1 - p])
        return w

    axis = Axis(interval, pieces * np.arange(terms), weights, offsets)
    return evaluated(c.reshape(terms * pieces, *c.shape[2:]), [axis], [order])


def chord_axis(x: Array, at: Array, side: Literal["left", "right"] = "right") -> Axis:
    """Straight lines between samples. `side` picks the line for a point that two share."""
    first = np.searchsorted(value_of(x)[1:-1], value_of(at), side)
    points, step = finite(value_of(at)), min(len(x) - 1, 1)

    def weights(order: int, part: slice) -> Array:
        start = looked_up(x, first[part])
        span = looked_up(x[step:], first[part]) - start
        rise = 1 if order else points[part] - start
        empty = value_of(span) == 0  # the later sample then holds
        share = np.where(empty, not order, rise / (span + empty)) if empty.any() else rise / span
        return np.stack([(not order) - share, share])

    return Axis(first, np.array([0, step]), weights, at, x)


def placed(y: Array, shape: Shape, axis: int) -> Array:
    """The results at a vector of points, with the shape of the points in the place of `axis`."""
    y = y.reshape(shape + y.shape[1:])
    return np.moveaxis(y, range(len(shape)), range(axis, axis + len(shape))) if axis else y


def matched(y: Array, value: np.ndarray) -> Array:
    """SciPy's value. Where it has none, as when it declines to extrapolate, the slope is NaN."""
    missing = np.isnan(value)
    if missing.any():
        y = y.reshape(missing.shape) * np.where(missing, np.nan, 1.0)
    return revalued(y, value)


def filled(y: Array, outside: np.ndarray, fill: object) -> Array:
    return np.where(column(outside, y.ndim), as_array(fill), y) if outside.any() else y


def clamped(at: Array, low: Array, high: Array) -> Array:
    """As np.clip, but that a point at an end belongs to the inside."""
    at = filled(at, value_of(at) < value_of(low), low)
    return filled(at, value_of(at) > value_of(high), high)
