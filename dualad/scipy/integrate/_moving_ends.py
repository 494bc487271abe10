"""Integration between two times that have the same value, but not the same derivatives.

If their difference h is differentiated m times, h**(m + 1) is exactly zero. Along the way
everything is thus a polynomial, which m Gauss points integrate without error: to first order this
is Leibniz's h f.
"""

import functools
from collections.abc import Callable

import numpy as np

from dualad._dual import as_array, value_of
from dualad._tangents.numeric import Array, Real
from dualad.scipy._shared.callbacks import tags_of
from dualad.scipy._shared.gauges import order_of
from dualad.scipy._shared.implicit import implicit
from dualad.scipy._shared.wrapping import in_double
from dualad.scipy.integrate._branches import quiet


@functools.cache
def _gauss(m: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points in [0, 1], the weights of the integral up to each, and those of the whole."""
    points, weights = np.polynomial.legendre.leggauss(m)
    points, powers = (points[:, None] + 1) / 2, np.arange(1, m + 1)
    partial = (points**powers / powers) @ np.linalg.inv(points ** (powers - 1))
    return points[:, 0], partial, weights / 2


def _combined(weights: np.ndarray, rates: list[Array]) -> Real:
    return sum(w * rate for w, rate in zip(weights, rates))


def from_inside(f: Callable[..., Array], start: float, stop: float) -> Callable[..., Array]:
    """f(t, ...), but at the ends its limit from between them: an interval often ends at a jump."""
    ends = [abs(end) for end in (start, stop) if np.isfinite(end)]
    nudge = np.copysign(8 * np.spacing(max([*ends, 1e-100])), stop - start)

    def limit(t: Array, *rest: Array) -> Array:
        with quiet():
            return one_sided(t, *rest)

    def one_sided(t: Array, *rest: Array) -> Array:
        at = value_of(t)
        if at not in (start, stop) or not abs(stop - start) > 4 * abs(nudge):
            return f(t, *rest)
        step = nudge if at == start else -nudge
        there, near, far = (
            1.0 * as_array(f(t + float(n * step), *(x.copy() for x in rest))) for n in (0, 1, 2)
        )
        first, second = abs(value_of(near) - value_of(there)), abs(value_of(far) - value_of(near))
        steep = (first < 100 * second) & (second < 0.8 * first)  # as a root is, unlike a jump
        return np.where(steep | ~np.isfinite(first), there, near + (near - far))[()]

    return limit


def sliver(f: Callable[[Real], Array], end: Array) -> Array:
    """The integral of f from the value of `end` to `end`."""
    at, m = float(value_of(end)), order_of(tags_of(end))
    if m < 2:
        height = f(at)  # if only the same tag varies in it, its tangent meets a zero
        return (end - at) * (value_of(height) if tags_of(height) == tags_of(end) else height)
    points, _, weights = _gauss(m)
    return (end - at) * _combined(weights, [f(at + c * (end - at)) for c in points])


def advanced(f: Callable[[Real, Array], Array], y: Array, start: Real, stop: Real) -> Array:
    """y(stop), where y' = f(t, y) and y(start) is given. Each Picard iteration gains an order."""
    m = order_of(tags_of(start, stop))
    if not m:
        return y
    h, (points, partial, weights) = stop - start, _gauss(m)
    rates = [f(float(value_of(start)), y.copy())] * m
    for _ in range(m - 1):
        states = [y + h * _combined(row, rates) for row in partial]
        rates = [f(start + c * h, state).copy() for c, state in zip(points, states)]
    return y + h * _combined(weights, rates)


def crossing_time(
    g: Callable[[Real, Array], Array],
    f: Callable[[Real, Array], Array],
    t: float,
    y: Array,
    speed: float,
) -> Array:
    """The time t with the derivatives that keep g(t, y) at zero, where y' = f and g' = speed."""

    def level(time: Array) -> Array:
        return as_array(g(time, advanced(f, y.copy(), t, time))).reshape(())[()]

    return implicit(level, in_double(t), lambda error: error / speed)
