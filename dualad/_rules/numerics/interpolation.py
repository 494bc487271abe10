"""Piecewise linear interpolation."""

import numpy as np
from numpy.typing import ArrayLike

from dualad._dual import operand, value_of, varies
from dualad._dual.decisions import reporting
from dualad._rules.formulas import by_formula
from dualad._rules.numerics.differences import inexact
from dualad._tangents.numeric import Array, widened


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
    x, xp, fp = (widened(inexact(a)) for a in (x, xp, fp))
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
