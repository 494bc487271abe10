"""Evaluation. At each point, an interpolant is a weighted sum of a few of its coefficients.

The weights are found at the values of the points. What the points' own derivatives add is a Taylor
series, which ends, since each piece is a polynomial. So the coefficients only ever meet a sparse
matrix, which is constant unless the knots of a B-spline vary.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dualad._dual import as_array, value_of, varies
from dualad._tangents.numeric import Array, Shape
from dualad.scipy._shared.callbacks import tags_of
from dualad.scipy._shared.wrapping import revalued

_FEW = 512  # so few weights are gathered sooner than a sparse matrix is built
_BLOCK = 2**17  # weights at a time, where none need be kept, so that they stay in the cache


class Axis(NamedTuple):
    """How some points weigh the coefficients along one axis. Arrays have a row for each point."""

    positions: np.ndarray  # of the coefficients
    weights: Callable[[int], Array]  # in the derivative of this order
    degree: int
    points: Array  # of which only the derivatives are used
    knots: Array = None  # if the weights vary with them


def column(v: Array, ndim: int) -> Array:
    return v.reshape(-1, *(1,) * (ndim - 1))


def finite(x: np.ndarray) -> np.ndarray:
    """A point that is not finite must not spoil the coefficients that others share with it."""
    return x if np.isfinite(x).all() else np.nan_to_num(x, posinf=0, neginf=0)


def evaluated(c: Array, axes: Sequence[Axis], orders: Sequence[int]) -> Array:
    """The derivative of these orders, with one axis of points in place of the first axes of c."""
    count, rest = len(axes[0].positions), c.shape[len(axes) :]
    depth = sum(tag.order for tag in tags_of(c, [(a.points, a.knots) for a in axes]))
    steps = [revalued(a.points, np.zeros(count)) if varies(a.points) else None for a in axes]
    lengths = [
        1 if step is None else max(a.degree - order, 0) + 1
        for a, step, order in zip(axes, steps, orders)
    ]
    total = None
    for powers in itertools.product(*map(range, lengths)):
        if sum(powers) > depth:
            continue
        weights = [a.weights(order + p) for a, order, p in zip(axes, orders, powers)]
        if sum(powers) == depth:  # any further derivative would be one too many
            term = _weighted(value_of(c), axes, [value_of(w) for w in weights])
        else:
            term = _weighted(c, axes, weights)
        for step, power in zip(steps, powers):
            if power:
                term = term * column(step if power == 1 else step**power / math.factorial(power), 2)
        total = term if total is None else total + term
    return total.reshape(count, *rest)  # type: ignore[union-attr]


def _weighted(c: Array, axes: Sequence[Axis], weights: list[Array]) -> Array:
    shape, count = c.shape[: len(axes)], len(weights[0])
    c = c.reshape(math.prod(shape), math.prod(c.shape[len(axes) :]))
    width = math.prod(w.shape[1] for w in weights)

    def rows(part: slice) -> tuple[np.ndarray, Array]:
        at, w = axes[0].positions[part], weights[0][part]
        for size, axis, factor in zip(shape[1:], axes[1:], weights[1:]):
            joined = len(at), at.shape[1] * factor.shape[1]
            at = (size * at[:, :, None] + axis.positions[part, None]).reshape(joined)
            w = (w[:, :, None] * factor[part, None]).reshape(joined)
        return at, w

    def product(part: slice) -> Array:
        at, w = rows(part)
        starts = np.arange(0, at.size + 1, width)
        return csr_array((w.ravel(), at.ravel(), starts), (len(at), len(c))) @ c

    if count * width <= _FEW or any(map(varies, weights)):
        at, w = rows(slice(None))
        return (w[..., None] * c[at]).sum(1)
    weights = [value_of(w) for w in weights]
    if varies(c):
        return product(slice(None))
    c, block = np.ascontiguousarray(value_of(c)), max(_BLOCK // width, 1)
    return np.concatenate([product(slice(i, i + block)) for i in range(0, count, block)])


def polynomials_at(c: Array, x: Array, at: Array, order: int = 0) -> Array:
    """On the interval i, the function is the sum of c[k, i] (at - x[i])**(degree - k)."""
    breaks, points, (terms, pieces) = value_of(x), value_of(at), c.shape[:2]
    if breaks[-1] < breaks[0]:
        breaks, points = -breaks, -points
    interval = np.searchsorted(breaks[1:-1], points, "right")
    offsets = at - x[interval]
    s = finite(value_of(offsets))

    def weights(order: int) -> np.ndarray:
        w, power = np.zeros((len(s), terms)), np.ones(())
        for p in range(order, terms):
            power = power * s if p > order else power
            np.multiply(power, math.perm(p, order), w[:, terms - 1 - p])
        return w

    axis = Axis(interval[:, None] + pieces * np.arange(terms), weights, terms - 1, offsets)
    return evaluated(c.reshape(terms * pieces, *c.shape[2:]), [axis], [order])


def chord_axis(x: Array, at: Array, side: Array = "right") -> Axis:
    """Straight lines between samples. `side` picks the line for a point that two share."""
    points, last = value_of(at), len(x) - 1
    low = np.searchsorted(value_of(x)[1:-1], points, side)
    positions = np.minimum(low[:, None] + [0, 1], last)
    start, span = x[low], x[positions[:, 1]] - x[low]
    empty = value_of(span) == 0
    slope = 1 / (np.where(empty, np.inf, span) if empty.any() else span)

    def weights(order: int) -> Array:
        share = slope if order else (finite(points) - start) * slope + empty
        return np.stack([(not order) - share, share], 1)

    return Axis(positions, weights, 1, at, x)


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
