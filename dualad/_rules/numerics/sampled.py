"""Functions that are known by their samples: differences, sums, and lines between the samples."""

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from dualad._dual import as_array, operand, value_of, varies
from dualad._dual.decisions import reporting
from dualad._rules.formulas import by_formula
from dualad._rules.kinds import delegates
from dualad._tangents.numeric import Array, widened
from dualad._types import Axis

delegates(np.diff, np.trapezoid)


@by_formula(np.ediff1d)
def _ediff1d(
    ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None
) -> Array:
    parts = to_begin, np.diff(as_array(ary).ravel()), to_end
    dtype = parts[1].dtype
    return np.concatenate([as_array(x).ravel().astype(dtype) for x in parts if x is not None])


@by_formula(np.gradient)
def _gradient(
    f: ArrayLike, *varargs: ArrayLike, axis: Axis = None, edge_order: int = 1
) -> Array | tuple[Array, ...]:
    f = inexact(f)
    axes = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim)
    spacings = varargs if len(varargs) == len(axes) else (varargs or (1.0,)) * len(axes)
    slopes = [
        np.moveaxis(_slopes(np.moveaxis(f, a, -1), inexact(spacing), edge_order), -1, a)
        for a, spacing in zip(axes, spacings)
    ]
    return slopes[0] if len(axes) == 1 else tuple(slopes)


def _slopes(f: Array, spacing: Array, edge_order: int) -> Array:
    """The slope, along the last axis, of the parabola through each sample and its neighbours.

    NumPy has a shortcut for coordinates that are evenly spaced, but they need not stay so.
    """
    if spacing.ndim and not varies(spacing) and np.ptp(np.diff(value_of(spacing))) == 0:
        spacing = spacing[1] - spacing[0]  # so that, as in NumPy, a sample does not read itself
    if spacing.ndim:
        h = np.diff(spacing)
        chords = np.diff(f) / h
        share = h[:-1] / (h[:-1] + h[1:])
        inner = (1 - share) * chords[..., :-1] + share * chords[..., 1:]
        first, last = chords[..., :1], chords[..., -1:]
    else:
        inner = (f[..., 2:] - f[..., :-2]) / (2 * spacing)
        first, last = np.diff(f[..., :2]) / spacing, np.diff(f[..., -2:]) / spacing
    if edge_order != 1:  # a parabola's chord has the mean of the slopes at its ends
        first, last = 2 * first - inner[..., :1], 2 * last - inner[..., -1:]
    return np.concatenate([first, inner, last], -1)


def inexact(x: ArrayLike) -> Array:
    """x as an array that differences cannot wrap around in."""
    x = as_array(x)
    return x if x.dtype.kind in "fc" else x.astype(float)


@by_formula(np.unwrap)
def _unwrap(
    p: ArrayLike, discont: float | None = None, axis: int = -1, *, period: ArrayLike = 2 * np.pi
) -> Array:
    """Each entry is moved by a whole number of periods."""
    p, period = as_array(p), operand(period)
    if type(period) in (int, float):
        return p
    unwrapped = np.unwrap(value_of(p), value_of(discont), axis, period=value_of(period))  # type: ignore[call-overload]
    return p + np.rint((unwrapped - value_of(p)) / value_of(period)) * period


@by_formula(np.interp)
def _interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
    period: ArrayLike | None = None,
) -> Array | None:
    """At a knot the slope is that of the segment to its right, or at the last knot, to its left."""
    x, xp, fp = (widened(as_array(a)) for a in (x, xp, fp))
    if not x.size:
        return None
    if period is not None:
        period, left, right = abs(operand(period)), None, None
        x, xp = x % period, xp % period
        order = np.argsort(value_of(xp))
        xp, fp = xp[order], fp[order]
        xp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = np.concatenate([fp[-1:], fp, fp[:1]])
    at, knots = value_of(x), value_of(xp)
    below, above, last = at < knots[0], at > knots[-1], len(knots) - 1
    start = np.clip(np.searchsorted(knots, at, "right") - 1, 0, max(last - 1, 0))
    end = np.minimum(start + 1, last)
    level = below | above | (knots[start] == knots[end])
    start = np.where(level & ~below, last, start)
    if not (varies(x) or varies(xp)):  # a knot then reads its own sample alone, as in NumPy
        start = np.where(~level & (at == knots[end]), end, start)
        level |= at == knots[start]
    origin, base = xp[start], fp[start]
    fraction = np.where(level, 0, (x - origin) / np.where(level, 1, xp[end] - origin))
    y = base + fraction * np.where(level, 0, fp[end] - base)
    y = y if left is None else np.where(below, left, y)
    return y if right is None else np.where(above, right, y)


reporting(np.interp)
