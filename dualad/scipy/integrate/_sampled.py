"""Integrals of samples, in the samples and in where they were taken."""

import numpy as np
import scipy.integrate

from dualad._dual import as_array, value_of
from dualad._tangents.numeric import Array
from dualad.scipy._shared.results import revalued
from dualad.scipy._shared.wrapping import Function, double_array, wraps

# From SciPy 1.18, simpson converts integers before it subtracts them, so they do not wrap around.
_CONVERTS = scipy.integrate.simpson(np.ones(3), x=np.array([2, 1, 0], np.uint8)) < 0


def _samples_and_steps(y: Array, x: Array, dx: Array, axis: int) -> tuple[Array, Array]:
    """Both with the axis of integration last."""
    y = as_array(y)
    if x is None:
        shape = list(y.shape)
        shape[axis] -= 1
        steps = np.moveaxis(np.broadcast_to(as_array(dx), shape), axis, -1)
    else:
        x = as_array(x)
        x = np.moveaxis(x, axis, -1) if x.ndim > 1 else x
        steps = np.diff(x)
    return np.moveaxis(y, axis, -1), steps


def _ratio(a: Array, b: Array) -> Array:
    """Zero where two samples coincide, as in SciPy."""
    apart = value_of(b) != 0
    return a / b if apart.all() else np.where(apart, a / np.where(apart, b, 1), 0)


@wraps(scipy.integrate.simpson)
def simpson(by_scipy: Function, y: Array, x: Array, dx: Array, axis: int) -> Array:
    """`scipy.integrate.simpson`, in `y`, `x` and `dx`.

    >>> dualad.grad(lambda y: simpson(y, dx=3.0))(np.ones(3))
    array([1., 4., 1.])
    """
    value = by_scipy()
    if x is None and np.ndim(dx := as_array(dx)):  # one step for each integral
        return revalued(simpson(y, axis=axis) * dx, value)
    if _CONVERTS:
        y, x = double_array(y), None if x is None else double_array(x)
    y, steps = _samples_and_steps(y, x, dx, axis)
    n, steps = y.shape[-1], double_array(steps)  # products of integers could wrap around
    if n == 2:
        return revalued(steps[..., 0] * (y[..., 0] + y[..., 1]) / 2, value)
    end = (n - 1) // 2 * 2
    g, h = steps[..., 0:end:2], steps[..., 1:end:2]
    weights = 2 - _ratio(h, g), _ratio((g + h) ** 2, g * h), 2 - _ratio(g, h)
    parabolas = sum(w * y[..., i : end + i : 2] for i, w in enumerate(weights))
    total = np.sum((g + h) / 6 * parabolas, -1)
    if n % 2 == 0:  # the last interval lies under the parabola through the last three samples
        g, h = steps[..., -2], steps[..., -1]
        total = total + _ratio(h * (2 * h + 3 * g), 6 * (g + h)) * y[..., -1]
        total = total + _ratio(h * (h + 3 * g), 6 * g) * y[..., -2]
        total = total - _ratio(h**3, 6 * g * (g + h)) * y[..., -3]
    return revalued(total, value)


@wraps(scipy.integrate.cumulative_trapezoid)
def cumulative_trapezoid(
    by_scipy: Function, y: Array, x: Array, dx: Array, axis: int, initial: Array
) -> Array:
    """`scipy.integrate.cumulative_trapezoid`, in `y`, `x` and `dx`.

    >>> dualad.derivative(lambda h: cumulative_trapezoid([1.0, 3.0, 5.0], dx=h))(0.5)
    array([2., 6.])
    """
    value = by_scipy()
    y, steps = _samples_and_steps(y, x, dx, axis)
    total = np.cumsum(steps * (y[..., 1:] + y[..., :-1]) / 2, -1)
    if initial is not None:
        total = np.concatenate([np.zeros((*total.shape[:-1], 1)), total], -1)
    return revalued(np.moveaxis(total, -1, axis), value)
