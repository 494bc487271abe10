"""Whether a derivative has a limit at a point: sides, directions and values must agree."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dualad._dual import plain, varies
from dualad._dual.decisions import THRESHOLD
from dualad._smoothness.extrapolation import Limits, down_to, limits, through
from dualad._smoothness.neighbourhood import FIRST_STEP, Neighbourhood
from dualad._tangents.numeric import Array

_TURNS = 3  # further lines, since opposite sides also agree across the kink of a median
_TURNS_AT_TIES = 7  # which cost less
_LINES = 10  # tolerances, by which the limits along two lines may differ
_CHECKPOINTS = 2.0**-14, 2.0**-20, 2.0**-26, 2.0**-32
_DIGITS = 1e-6  # sides this close to their mean agree
_FEATURE = 1e-5  # a change by this much, nearer to the point, is looked into
_OTHER_LIMIT = 0.1  # a loop that takes fewer passes nearer to the point changes by less than this
_NUDGE = 1e-3  # of a distance: over this little, a smooth derivative is straight
_CLEAR = 1e4  # a change this many times the roughness is not rounding
_STEEP = 1e3  # rounding grows by less than this when the distance is halved
_STEP = 1e-11  # between the values on the two sides, as a dead zone leaves
_BIAS = 1e-6  # where the slopes show no such zone: an optimizer leans to the side that it starts on
_SAME_STEP = 1e-2
_ISOLATED = 1e-5  # between those and the value at the point, which a shortcut may round


class Survey(NamedTuple):
    """What the points nearby show, for each entry of a derivative."""

    sides: Limits
    limit: Array  # the mean of the sides that count
    tolerance: np.ndarray
    counts: np.ndarray  # for each side: it is inside the domain
    is_known: np.ndarray  # the limits of the sides that count are known
    sides_agree: np.ndarray
    lines_agree: np.ndarray
    is_continuous: np.ndarray

    @property
    def exists(self) -> np.ndarray:
        return self.is_known & self.sides_agree & self.lines_agree & self.is_continuous


def survey(around: Neighbourhood, has_shortcut: bool, at_pole: bool, largest: float = 0) -> Survey:
    """Extrapolate from a distance at which no digits are lost.

    With `has_shortcut`, the points very close by may show that and not the function. `at_pole`, a
    side whose values do not meet the point's is taken to be outside the domain.
    """

    def along(turn: int, start: float | None) -> Limits:
        sides = functools.partial(around.slopes, turn=turn)
        return limits(sides, around.eps, largest, start)

    best, start = along(0, None), None
    onset = _nearer_feature(around, best)
    meets = _meeting_for(around, best, _STEP if has_shortcut or onset else _BIAS)
    while onset:
        nearer = along(0, onset)
        if _is_shortcut(around, best, nearer, onset, has_shortcut, bool(meets.all())):
            break
        best, start, meets = nearer, onset, _meeting_for(around, nearer, _STEP)
        onset = _nearer_feature(around, best)
    return _compared(around, best, meets, at_pole, lambda turn: along(turn, start), False)


def survey_ties(around: Neighbourhood, step: float) -> Survey:
    """Look just beside the point, where no other kink is in the way."""

    def along(turn: int) -> Limits:
        return through([around.slopes(2 * step, turn), around.slopes(step, turn)], around.eps)

    ends = through([around.changes(2 * step), around.changes(step)], around.eps)
    meets = _meeting(around, ends, lambda: ends, _STEP)
    return _compared(around, along(0), meets, False, along, True)


def _compared(
    around: Neighbourhood,
    first: Limits,
    meets: np.ndarray,
    at_pole: bool,
    along: Callable[[int], Limits],
    at_ties: bool,
) -> Survey:
    """Other lines are tried only if an entry would otherwise be changed."""
    counts = first.is_defined
    if at_pole:
        counts = counts & (meets[:2] | ~meets[:2].any(0))
    limit, tolerance, is_known, sides_agree = _joined(first, counts)
    is_continuous = (meets[:2] | ~counts).all(0) & (meets[2] | ~counts.all(0))
    rounding = _STEP * np.nan_to_num(abs(plain(limit) - plain(around.raw)), posinf=0)
    lines_agree = np.ones(is_known.shape, bool)
    differs = is_continuous & ~(abs(plain(limit - around.raw)) <= tolerance)
    differs &= at_ties or is_known & sides_agree
    around.keeps_signs = not counts[:, differs].all()
    for turn in range(1, 1 + (0 if around.is_line else _TURNS_AT_TIES if at_ties else _TURNS)):
        if not (differs & lines_agree).any():
            break
        other = along(turn)
        is_inside = other.is_defined & counts
        mean, margin, _, agree = _joined(other, is_inside)
        same = abs(plain(mean) - plain(limit)) <= _LINES * (tolerance + margin) + rounding
        same &= agree | ~(differs & sides_agree)
        lines_agree &= same | ~is_inside.any(0)
    return Survey(
        first, limit, tolerance, counts, is_known, sides_agree, lines_agree, is_continuous
    )


def _joined(sides: Limits, counts: np.ndarray) -> tuple[Array, np.ndarray, np.ndarray, np.ndarray]:
    """The mean of the sides that count, its tolerance, whether it is known and if they agree."""
    value = np.where(counts, sides.value, sides.value[::-1])
    tolerance = np.where(counts, sides.tolerance, 0).max(0)
    is_known = (sides.is_known | ~counts).all(0) & counts.any(0)
    mean = (value[0] + value[1]) / 2
    if not varies(mean):
        mean = np.where(abs(plain(mean)) <= np.where(counts, sides.error, 0).max(0), 0, mean)
    gap = abs(plain(value[0]) - plain(value[1]))
    return mean, tolerance, is_known, gap <= 2 * (tolerance + _DIGITS * abs(plain(mean)))


def _meeting_for(around: Neighbourhood, slopes: Limits, least: float) -> np.ndarray:
    """Extrapolate the values from the distances at which the slopes have settled."""
    nearest = slopes.distance.min(initial=2**4 * FIRST_STEP, where=slopes.is_known)
    nearest = 2.0 ** np.floor(np.log2(nearest)) if slopes.is_known.any() else FIRST_STEP

    def ends(shift: float) -> Limits:
        return down_to(around.changes, shift * nearest, around.eps, around.largest_value)

    return _meeting(around, ends(1), lambda: ends(0.77), least)


def _meeting(
    around: Neighbourhood, ends: Limits, again: Callable[[], Limits], least: float
) -> np.ndarray:
    """For each entry: whether each side's values meet the point's, and whether the two meet.

    A dead zone leaves a step between the sides, which counts from `least`. So does the tolerance of
    a loop, but another one when the values are extrapolated `again` from other distances.
    """
    slopes = abs(around.changes(FIRST_STEP) - around.changes(2 * FIRST_STEP)) / FIRST_STEP
    size = ends.slack * (abs(around.value) + np.fmax(np.fmin(*slopes), 0) + ends.size.max(0))
    margin = 10 * ends.error + 1e3 * around.eps * around.largest_value
    apart = abs(ends.value) > _ISOLATED * size + margin
    step = np.subtract(*ends.value)
    if (has_step := abs(step) > least * size + margin.sum(0)).any():
        has_step &= ~(abs(np.subtract(*again().value) - step) > _SAME_STEP * abs(step))
    apart |= ends.diverges & (ends.size > _ISOLATED * size)
    return around.per_entry(~np.stack([*apart, has_step]))


def _largest(x: Array) -> float:
    return float(np.fmax.reduce(abs(plain(x)), None, initial=0))


def _middle(pair: Array, known: np.ndarray) -> np.ndarray:
    """The mean of the sides that are known, or NaN."""
    return np.where(known, plain(pair), 0).sum(0) / known.sum(0)


def _nearer_feature(around: Neighbourhood, far: Limits) -> float | None:
    """The distance from which nearer points truly differ, as within the step of tanh(1e4 * x).

    They may also differ through rounding, which makes them rough before it makes them wrong.
    """
    limit = np.where(far.is_known, plain(far.value), np.nan)

    def offset(step: float) -> np.ndarray:
        return np.where(far.distance < step, np.nan, abs(plain(around.slopes(step)) - limit))

    step = 2.0 ** np.floor(np.log2(far.distance.max(initial=around.eps, where=far.is_known)))
    roughness = 0.0
    for checkpoint in (h for h in _CHECKPOINTS if around.eps**0.7 < h < step):
        step = min(step, 2**8 * checkpoint)
        before, off = offset(step), offset(checkpoint)
        least = min(_largest(off), _largest(before) or np.inf)
        tolerance = _FEATURE * far.slack * max(_largest(limit), least)
        is_off = off > np.fmax(tolerance, before / 2)
        while is_off.any() and step > checkpoint:
            here, rough = offset(step := step / 2), _largest(_roughness(around, step)[is_off])
            floor = max(tolerance, _CLEAR * max(rough, roughness))
            if (is_off & (here > np.maximum(before, floor))).any():
                return step
            size = _largest(here[is_off])
            if size < _STEEP * _largest(before[is_off]) or rough > size:  # not a feature's foot
                roughness = max(roughness, rough)
            if roughness > max(tolerance, _FEATURE * size):
                return None
            before = here
    return None


def _roughness(around: Neighbourhood, step: float) -> np.ndarray:
    """How far three close points are from a line. Evenly spaced ones often round alike."""
    k = np.sqrt(2)
    a, b, c = (plain(around.slopes(step * (1 + shift * _NUDGE))) for shift in (-1, 0, k))
    return (c - b) / k - (b - a)


def _is_shortcut(
    around: Neighbourhood, far: Limits, near: Limits, onset: float, is_known: bool, meets: bool
) -> bool:
    """Whether the points nearer than `onset` show only a shortcut, and not more of the function.

    A shortcut begins all at once, and the values outside it lead to the point's. Unless one
    `is_known` to be there, it must give the point's own slope, as an equality does by rounding.
    """
    old, new = _middle(far.value, far.is_known), _middle(near.value, near.is_known)
    tolerance, raw = far.tolerance.max(0) + near.tolerance.max(0), plain(around.raw)
    inside = plain(around.slopes(onset / 4)).mean(0)
    gap = abs(inside - (new if is_known else raw))
    if onset < THRESHOLD:  # entries that do not change here have no say
        gap = np.fmin(gap, abs(inside - old))
    if meets and (gap <= tolerance + _FEATURE * abs(old)).all():
        return True
    if not meets and ((abs(new - old) <= tolerance) & (abs(new - raw) > tolerance)).any():
        return False  # this is a kink in other entries, and what hides the slope lies nearer
    is_kink = abs(plain(near.value[0]) - plain(near.value[1])) > near.tolerance.sum(0)
    is_other = abs(new - old) > _OTHER_LIMIT * abs(old) + _FEATURE * abs(new)
    return is_known and not (is_other & ~is_kink & ~(abs(new - raw) <= tolerance)).any()
