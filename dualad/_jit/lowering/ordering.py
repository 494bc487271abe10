"""Sorting, searching and interpolating in tables: an index is found, and the entries follow it."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from dualad._jit.capture.array import Captured, NotLowered, lifted
from dualad._jit.capture.calls import called, lowers
from dualad._jit.capture.ties import lower_if_finite, lower_unless, note_corner, note_tie
from dualad._jit.functions import COPY
from dualad._jit.lowering.elementwise import attached, promoted, stopped, typed, where
from dualad._jit.program import FLOAT, Kind
from dualad._tangents.numeric import Array


@lowers(np.sort)
def _sort(a: Captured, axis: int | None = -1) -> Captured:
    if a.imaginary or not a.levels:
        raise NotLowered
    a, axis = (a.ravel(), 0) if axis is None else (a, axis)
    order = called(np.argsort, (stopped(a), axis), {})
    result = lifted(np.take_along_axis(a, order, axis))
    note_corner(~(np.diff(stopped(result), axis=axis) > 0))
    return result


@lowers(np.median)
def _median(a: Captured, axis: int | None = None) -> Captured:
    if not isinstance(axis, int | None) or not a.size:
        raise NotLowered
    rows = _sort(a, axis).moved(axis or 0)
    lower_unless(np.isnan(stopped(rows[-1])), "a median keeps being NaN")
    middle = len(rows) // 2
    around = stopped(rows[max((len(rows) - 1) // 2 - 1, 0) : middle + 2])
    note_tie(COPY, Kind.TIE, around[1:] == around[:-1])  # the rule shares the slope among these
    return rows[middle].copy() if len(rows) % 2 else (rows[middle - 1] + rows[middle]) / 2


@lowers(np.searchsorted)
def _search(a: ArrayLike, v: ArrayLike, side: str = "left") -> Captured:
    """A bisection of as many steps for every entry, which therefore has no branch."""
    dtype = promoted(lifted(a), lifted(v))
    knots, x = (stopped(typed(z, dtype)) for z in (a, v))
    if dtype.kind == "c" or knots.size < 2:
        raise NotLowered
    lower_unless(~(knots[1:] >= knots[:-1]), "a table is not in order")

    def is_past(place: ArrayLike) -> Captured:
        return ~(x <= knots[place] if side == "left" else x < knots[place])

    place: int | Array = 0
    left = len(knots)
    while left > 1:
        place = place + is_past(place + left // 2) * (left // 2)
        left -= left // 2
    return place + is_past(place) * 1


@lowers(np.interp)
def _interp(
    x: ArrayLike,
    xp: Array,
    fp: ArrayLike,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
) -> Captured:
    if np.iscomplexobj(fp) or len(xp) < 2:
        raise NotLowered
    x, knots, values = (typed(z, FLOAT) for z in (x, xp, fp))
    start = np.maximum(_search(knots, x, "right") - 1, 0)
    start = np.minimum(start, len(knots) - 2)
    at, ends = stopped(x), stopped(knots)
    if x.levels or knots.levels:
        note_corner(on_a_knot := (at == ends[start]) | (at == ends[-1]))
        if left is not None or right is not None:
            note_tie(COPY, Kind.TIE, on_a_knot)
    slopes = np.diff(values) / np.diff(knots)
    lower_if_finite(lifted(slopes), knots)
    y = slopes[start] * (x - knots[start]) + values[start]
    y = attached(stopped(where(at == ends[-1], values[-1], y)), y)  # with no rounding at the end
    y = where(at < ends[0], values[0] if left is None else left, y)
    return where(at > ends[-1], values[-1] if right is None else right, y)[()]
