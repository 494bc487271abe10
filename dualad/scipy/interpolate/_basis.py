"""B-splines of degree k on the knots t, whose coefficients lie along the first axis of c.

The recurrences are those of de Boor, "A Practical Guide to Splines".
"""

import functools
import math
from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array

from dualad._dual import value_of, varies
from dualad._tangents.numeric import Array
from dualad.scipy._shared.implicit import at_solution
from dualad.scipy._shared.systems import Banded, Sparse, System, solved
from dualad.scipy._shared.wrapping import double_array
from dualad.scipy.interpolate._local import (
    Axis,
    column,
    evaluated,
    finite,
    polynomials_at,
)

Conditions = Sequence[tuple[int, Array]]  # the order and the value of derivatives at one end
_CROWDED = 4  # with more points than this to a knot, it pays to expand each piece in powers
_BLOCK = 2**13  # points at a time, so that the recurrence stays in the cache


def spline_axis(t: Array, k: int, at: Array, interval: np.ndarray | None = None) -> Axis:
    """`interval` counts the pieces from 0. By default it is that in which each point lies."""
    points = value_of(at)
    if interval is None:
        interval = np.searchsorted(value_of(t)[k + 1 : len(t) - k - 1], points, "right")
    points, block = finite(points), max(len(points), 1) if varies(t) else _BLOCK

    @functools.cache
    def weights(order: int) -> Array:
        parts = [slice(i, i + block) for i in range(0, max(len(points), 1), block)]
        found = [_basis(t, k, interval[part], points[part], order) for part in parts]
        return found[0] if len(found) == 1 else np.concatenate(found)

    return Axis(interval[:, None] + np.arange(k + 1), weights, k, at, t)


def _basis(t: Array, k: int, interval: np.ndarray, x: np.ndarray, order: int) -> Array:
    """A derivative of the k + 1 B-splines that are not zero at each point."""
    near = [t[interval + j] for j in range(1, 2 * k + 1)]  # each point's piece is in the middle
    distances = [x - knot for knot in near] if order < k else []
    values: list[Array] = [np.full(len(x), float(order <= k))]
    for degree in range(1, k + 1):
        raised: list[Array] = []
        for i, value in enumerate(values):
            low, high = k + i - degree, k + i
            span = near[high] - near[low]
            empty = value_of(span) == 0
            share = value / (np.where(empty, np.inf, span) if empty.any() else span)
            if degree > k - order:
                falling = rising = degree * share
            else:
                falling, rising = distances[high] * share, distances[low] * share
            raised += [raised.pop() - falling if raised else -falling, rising]
        values = raised
    return np.stack(values, 1)


def spline_at(t: Array, c: Array, k: int, at: Array, order: int = 0) -> Array:
    if len(at) <= _CROWDED * len(t):
        return evaluated(c, [spline_axis(t, k, at)], [order])
    breaks = value_of(t)[k : len(t) - k]
    starts = spline_axis(t, k, breaks[:-1], np.arange(len(breaks) - 1))
    powers = [evaluated(c, [starts], [p]) / math.factorial(p) for p in range(k, -1, -1)]
    return polynomials_at(np.stack(powers), breaks, at, order)


def differentiated(t: Array, c: Array, k: int, nu: int) -> tuple[Array, Array, int]:
    """A derivative, or an antiderivative if nu is negative, with c as long as t."""
    n, rest = len(t) - k - 1, c.shape[1:]
    if nu > 0:
        c = k * (c[1:n] - c[: n - 1]) / column(t[k + 1 : -1] - t[1:n], c.ndim)
        return differentiated(t[1:-1], np.concatenate([c, np.zeros((k, *rest))]), k - 1, nu - 1)
    if nu < 0:
        c = np.cumsum(c[:n] * column(t[k + 1 :] - t[:n], c.ndim), 0) / (k + 1)
        c = np.concatenate([np.zeros((1, *rest)), c, c[[-1] * (k + 2)]])
        return differentiated(np.concatenate([t[:1], t, t[-1:]]), c, k + 1, nu + 1)
    return t, c if len(c) >= len(t) else np.concatenate([c, np.zeros((len(t) - len(c), *rest))]), k


def clamped_knots(inner: Array, k: int, start: Array, end: Array) -> Array:
    return np.concatenate([np.repeat(start, k + 1), inner, np.repeat(end, k + 1)])


def inner_knots(x: Array, k: int) -> Array:
    """As many as let a spline through the sites x need no end condition."""
    sites, left_out = x if k % 2 else (x[1:] + x[:-1]) / 2, (k + 1) // 2
    return sites[left_out : len(sites) - left_out]


def periodic_knots(x: Array, k: int) -> Array:
    sites = x[:-1] if k % 2 else np.concatenate([x[:1], (x[1:-1] + x[:-2]) / 2])
    periods, place = np.divmod(np.arange(-k, len(x) + k), len(sites))
    return sites[place] + periods * (x[-1] - x[0])


def interpolating(
    t: Array, k: int, x: Array, y: Array, left: Conditions = (), right: Conditions = ()
) -> Array:
    """The coefficients of the spline that has the values y at the sites x."""
    rows = [(spline_axis(t, k, x[:1]), order) for order, _ in left] + [(spline_axis(t, k, x), 0)]
    rows += [(spline_axis(t, k, x[-1:]), order) for order, _ in right]
    before, after = (
        [double_array(value).reshape(1, *y.shape[1:]) for _, value in end] for end in (left, right)
    )
    sides = np.concatenate([*before, y, *after]) if before or after else y
    row, position, weight = _entries(rows)
    distance = row - position
    lower, upper = int(distance.max(initial=0)), int(-distance.min(initial=0))
    band = np.zeros((lower + upper + 1, len(sides)))
    band[upper + distance, position] = weight
    return _solution(rows, sides, Banded(band, lower, upper))


def periodic_interpolating(t: Array, k: int, x: Array, y: Array) -> Array:
    """The last k coefficients repeat the first, and the last sample is not read."""
    n, axis = len(x) - 1, spline_axis(t, k, x[:-1])
    rows = [(axis._replace(positions=axis.positions % n), 0)]
    row, position, weight = _entries(rows)
    system = Sparse(coo_array((weight, (row, position)), (n, n)).tocsc(), "NATURAL")
    return _solution(rows, y[:-1], system)[np.arange(n + k) % n]


def _entries(rows: list[tuple[Axis, int]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, the column and the value of each entry of the matrix that is not zero."""
    weights = np.concatenate([value_of(axis.weights(order)) for axis, order in rows])
    kept = weights != 0
    positions = np.concatenate([axis.positions for axis, _ in rows])
    return np.repeat(np.arange(len(kept)), kept.sum(1)), positions[kept], weights[kept]


def _solution(rows: list[tuple[Axis, int]], sides: Array, system: System) -> Array:
    columns = sides.reshape(len(sides), math.prod(sides.shape[1:]))
    if not any(varies(axis.points) or varies(axis.knots) for axis, _ in rows):
        return solved(None, columns, system).reshape(sides.shape)

    def residual(c: Array) -> Array:
        return np.concatenate([evaluated(c, [axis], [order]) for axis, order in rows]) - columns

    c = at_solution(residual, system.solve(value_of(columns), False), system)
    return c.reshape(sides.shape)


def gridded(
    knots: Sequence[Array], degrees: Sequence[int], grid: Sequence[Array], y: Array
) -> Array:
    """The coefficients of a product of splines with the values y on a grid, one axis at a time."""
    for axis, (t, k, x) in enumerate(zip(knots, degrees, grid)):
        y = np.moveaxis(interpolating(t, k, x, np.moveaxis(y, axis, 0)), 0, axis)
    return y
