"""B-splines of degree k on the knots t, whose coefficients lie along the first axis of c.

The recurrences are those of de Boor, "A Practical Guide to Splines".
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array

from dualad._dual import value_of, varies
from dualad._tangents.numeric import Array
from dualad.scipy._shared.implicit import at_solution
from dualad.scipy._shared.systems import Banded, Sparse, System, solved
from dualad.scipy._shared.wrapping import double_array, looked_up
from dualad.scipy.interpolate._local import (
    ALL,
    Axis,
    column,
    evaluated,
    finite,
    polynomials_at,
)

Conditions = Sequence[tuple[int, ArrayLike]]  # the order and the value of derivatives at one end
Rows = list[tuple[Axis, int]]  # of a system: some points, and the order of the derivative there
_CROWDED = 4  # with more points than this to a knot, it pays to expand each piece in powers


def spline_axis(t: Array, k: int, at: Array, interval: np.ndarray | None = None) -> Axis:
    """`interval` counts the pieces from 0. By default it is that in which each point lies."""
    points = value_of(at)
    if interval is None:
        interval = np.searchsorted(value_of(t)[k + 1 : len(t) - k - 1], points, "right")
    points = finite(points)

    def weights(order: int, part: slice) -> Array:
        return _basis(t, k, interval[part], points[part], order)

    return Axis(interval, np.arange(k + 1), weights, at, t)


def _basis(t: Array, k: int, interval: np.ndarray, x: np.ndarray, order: int) -> Array:
    """A derivative of the k + 1 B-splines that are not zero at each point."""
    near = [looked_up(t[j:], interval) for j in range(1, 2 * k + 1)]  # with its piece in the middle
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
    return np.stack(values)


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
    first, weights = _entries(rows)
    behind, used = np.arange(len(first)) - first, [w != 0 for w in weights]
    lower = max((behind[kept] - j).max(initial=0) for j, kept in enumerate(used))
    upper = max((j - behind[kept]).max(initial=0) for j, kept in enumerate(used))
    band = np.zeros((lower + upper + 1, len(sides)))
    for j, kept in enumerate(used):
        band[upper - j + behind[kept], first[kept] + j] = weights[j][kept]
    return _solution(rows, sides, Banded(band, int(lower), int(upper)), ALL)


def periodic_interpolating(t: Array, k: int, x: Array, y: Array) -> Array:
    """The last k coefficients repeat the first, and the last sample is not read."""
    n, rows = len(x) - 1, [(spline_axis(t, k, x[:-1]), 0)]
    first, weights = _entries(rows)
    at = np.tile(np.arange(n), k + 1), np.add.outer(np.arange(k + 1), first).ravel() % n
    system = Sparse(coo_array((weights.ravel(), at), (n, n)).tocsc())
    return _solution(rows, y[:-1], system, np.arange(n + k) % n)


def _entries(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The column at which each row of the matrix starts, and the values from there."""
    weights = [value_of(axis.weights(order, ALL)) for axis, order in rows]
    return np.concatenate([axis.first for axis, _ in rows]), np.concatenate(weights, 1)


def _solution(rows: Rows, sides: Array, system: System, unfolded: slice | np.ndarray) -> Array:
    """`unfolded` picks the coefficients from the unknowns."""
    columns = sides.reshape(len(sides), math.prod(sides.shape[1:]))

    def residual(c: Array) -> Array:
        return np.concatenate([evaluated(c[unfolded], [axis], [nu]) for axis, nu in rows]) - columns

    if any(varies(axis.points) or varies(axis.knots) for axis, _ in rows):
        c = at_solution(residual, system.solve(value_of(columns), False), system)
    else:
        c = solved(None, columns, system)
    return c.reshape(sides.shape)[unfolded]


def gridded(
    knots: Sequence[Array], degrees: Sequence[int], grid: Sequence[Array], y: Array
) -> Array:
    """The coefficients of a product of splines with the values y on a grid, one axis at a time."""
    for axis, (t, k, x) in enumerate(zip(knots, degrees, grid)):
        y = np.moveaxis(interpolating(t, k, x, np.moveaxis(y, axis, 0)), 0, axis)
    return y
