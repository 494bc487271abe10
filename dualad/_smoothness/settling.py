"""What becomes of a doubted derivative: it is kept, mended from the points nearby, or refused."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dualad._dual import plain
from dualad._errors import DerivativeLostError
from dualad._smoothness.doubts import Doubt, Kind
from dualad._smoothness.extrapolation import slack_of
from dualad._smoothness.neighbourhood import FIRST_STEP, Neighbourhood
from dualad._smoothness.survey import Survey, survey, survey_ties
from dualad._tangents.numeric import Array

SHORTCUTS = frozenset({Kind.NEAR, Kind.SMALL})  # the steps are smooth here, on a narrow piece
_TIES = frozenset({Kind.TIES, Kind.SIDES})
_WARNED = Kind.GUARD, Kind.POLE, Kind.SPECIAL, Kind.NAN  # no convention covers these
# The steps have no slope at this very point.
_EXACT = frozenset({*_WARNED, Kind.VECTORS, Kind.NOISE, Kind.CONE, Kind.MENDED})
_LASTING = Kind.SEARCH, Kind.SMALL, Kind.SPECIAL  # these may spoil the points nearby as well
_CONFIRMED = 1e-7
_NOTHING = 1e-12  # a slope this small, beside the value or 1, that has no limit is rounding
_UNSEEN = 1e-3  # of the usual slope, by which errors are judged if no larger entry is known
_SLOW = 1e-2  # of the values: a smaller change over the longest step leaves too few digits
_CENTER = 2.0**-6  # the step around which the values are compared with the slope


class Verdict(NamedTuple):
    mended: Array | None = None
    warnings: Sequence[Doubt] = ()


SlopeAlong = Callable[[list[Array], list[np.ndarray]], np.ndarray]


def settle(around: Neighbourhood, doubts: Sequence[Doubt], slope_along: SlopeAlong) -> Verdict:
    """Decide about `around.raw`.

    `slope_along` gives the derivative of the values at some inputs, in a direction.
    """
    is_small = any(doubt.kind is Kind.SMALL for doubt in doubts)
    try:
        verdict = _verdict(around, doubts, slope_along)
        if is_small and _is_cut_off(
            around, around.raw if verdict.mended is None else verdict.mended
        ):
            raise _refusal(doubts, "It is zero here and nearby, but not a little farther away.")
    except DerivativeLostError:
        if other := _from_afar(around, doubts, slope_along):
            return other
        if around.zero:  # the input may be in small units after all
            return Verdict()
        raise
    return (verdict.warnings and _from_afar(around, doubts, slope_along)) or verdict


def _from_afar(around: Neighbourhood, doubts: Sequence[Doubt], along: SlopeAlong) -> Verdict | None:
    """A zero has no size to go by. If the values hardly change, longer moves keep more digits."""
    change = np.fmax.reduce(abs(around.changes(1 / 2)), None, initial=0)
    if 0 < change < _SLOW * around.largest_value:
        with contextlib.suppress(DerivativeLostError):
            wide = around.widened(around.largest_value / change / 4)
            verdict = wide and _verdict(wide, doubts, along)
            if verdict and verdict.mended is not None and not verdict.warnings:
                return verdict
    return None


def _verdict(around: Neighbourhood, doubts: Sequence[Doubt], slope_along: SlopeAlong) -> Verdict:
    kinds = {doubt.kind for doubt in doubts}
    if kinds == {Kind.TIES} or (kinds <= _TIES and _keeps_digits(around)):
        return Verdict(_beside_ties(around))
    nearby = around.at(FIRST_STEP).kinds & around.at(-FIRST_STEP).kinds
    lasting = [d for d in doubts if d.kind in _LASTING and d.kind in {*nearby, Kind.SEARCH}]
    if lasting and not _follows_values(around, slope_along):
        raise _refusal(lasting, "The value moves with the inputs, but not as these steps say.")
    if Kind.FLAT in nearby and kinds <= {Kind.FLAT, Kind.TIES} and _is_noisy(around):
        return Verdict()
    is_open = ~_is_confirmed(around, Kind.GUARD in kinds) & around.per_entry(
        np.isfinite(around.value)
    )
    if not is_open.any():
        return Verdict()
    largest = abs(plain(around.raw))[~is_open & np.isfinite(plain(around.raw))].max(initial=0)
    largest = max(largest, _UNSEEN * around.usual_slope)
    part = around.narrowed(is_open)
    found = survey(part, bool(kinds & {*SHORTCUTS, Kind.SPECIAL}), Kind.GUARD not in kinds, largest)
    mends = found.exists & ~(abs(plain(found.limit) - plain(part.raw)) <= found.tolerance)
    if kinds <= _TIES and not found.lines_agree.all():
        return Verdict()  # in a network of kinks, some entries agree by chance
    warnings = _judge_the_rest(part, found, mends, doubts)
    if not mends.any():
        return Verdict(None, warnings)
    at = np.full(is_open.size, -1)
    at[np.flatnonzero(is_open)[mends]] = np.flatnonzero(mends)
    return Verdict(np.where(at < 0, around.raw, found.limit[at]), warnings)


def _is_cut_off(around: Neighbourhood, result: Array) -> bool:
    """Whether an entry is lost nearby too, as a high derivative is in a series summed near 0."""
    is_zero = (plain(result) == 0) & (plain(around.slopes(FIRST_STEP)) == 0).all(0)
    if not is_zero.any():
        return False
    far = np.concatenate([plain(around.slopes(k * _CENTER))[:, is_zero] for k in (4, 8)])
    return bool((abs(far - far[0]) < abs(far[0]) / 2).all(0).any())


def _is_noisy(around: Neighbourhood) -> bool:
    return any(np.isnan(plain(around.slopes(k * FIRST_STEP))).any() for k in (1, 2))


def _nudge(around: Neighbourhood) -> float:
    """A step that leaves the ties, and that no other kink lies within."""
    step = around.eps**0.77
    is_lost = around.at(step).kinds & _TIES  # in a sum with something large
    return around.eps**0.5 if is_lost else step


def _keeps_digits(around: Neighbourhood) -> bool:
    """Whether the slopes just beside the point are those that farther ones lead to."""
    close, near, far = (
        plain(around.slopes(step)).mean(0) for step in (_nudge(around), FIRST_STEP, 2 * FIRST_STEP)
    )
    allowed = abs(near - far).max(initial=0) + _CONFIRMED * abs(near)
    beside = plain(around.slopes(2 * _nudge(around))).mean(0)
    is_steady = abs(beside - close) <= _CONFIRMED / 100 * abs(near).max(initial=0)
    return bool(((abs(close - near) <= allowed) & is_steady).all())


def _beside_ties(around: Neighbourhood) -> Array | None:
    """Keep the convention, unless it is beyond both sides and their mean is the same on all lines.

    The kinks then cancel, but for any that the mean shares evenly.
    """
    step = _nudge(around)
    raw, sides = plain(around.raw), plain(around.slopes(step))
    size = np.fmax(abs(sides).max(0), abs(raw))
    beyond = abs(sides.mean(0) - raw) - abs(sides[0] - sides[1]) / 2
    if not (beyond > _CONFIRMED * slack_of(around.eps) * size).any():
        return None
    found = survey_ties(around, step)
    mends = found.is_continuous & (abs(plain(found.limit) - raw) > found.tolerance)
    if around.is_line or not (mends & ~found.sides_agree & (beyond > found.tolerance)).any():
        mends &= found.sides_agree
    mends &= found.counts.any(0) & (abs(sides - raw) > found.tolerance).all(0, where=found.counts)
    if mends.any() and found.lines_agree.all():
        return np.where(mends, found.limit, around.raw)
    return None


def _stops_short(around: Neighbourhood, found: Survey) -> np.ndarray:
    """Where `raw` is a limit only deep inside a loop's tolerance, and all else says otherwise."""
    outside = [plain(around.slopes(h)).mean(0) for h in (FIRST_STEP, 2 * FIRST_STEP, _CENTER)]
    spread = abs(outside - outside[-1]).max(0) + found.tolerance
    is_off = abs(outside[-1] - plain(around.raw)) > 10 * spread
    return is_off & _joins(around) & (found.sides.distance < FIRST_STEP / 16).all(0)


def _joins(around: Neighbourhood) -> np.ndarray:
    """Where the values come about twice as close to the point's at half the distance."""
    near, far = (around.changes(k * FIRST_STEP) for k in (1, 2))
    joins = abs(near) <= 0.6 * abs(far) + 1e3 * around.eps * abs(around.value)
    return around.per_entry(joins.all(0) | ~np.isfinite(around.value))


def _is_confirmed(around: Neighbourhood, closely: bool) -> np.ndarray:
    """Where four points nearby show that the values join, and that `raw` is their mean slope.

    With `closely`, two more must show no narrow feature between those, which a guard could hide.
    """
    tolerance = _CONFIRMED * slack_of(around.eps)
    near, far = (plain(around.slopes(k * FIRST_STEP)) for k in (1, 2))
    mean = (4 * near.mean(0) - far.mean(0)) / 3
    size = abs(near).max(0)
    size = size + tolerance * np.fmax.reduce(size * np.isfinite(size), initial=0)
    same = abs(mean - plain(around.raw)) <= tolerance * size
    if closely and same.any():
        closest = plain(around.slopes(around.eps**0.6))
        same &= abs(closest.mean(0) - mean) <= tolerance**0.5 * size
    return same & _joins(around)


def _judge_the_rest(
    around: Neighbourhood,
    found: Survey,
    mends: np.ndarray,
    doubts: Sequence[Doubt],
) -> list[Doubt]:
    """Return the doubts to warn of. Raise if an entry may have a limit that cannot be found."""
    kinds, raw, sides = {doubt.kind for doubt in doubts}, plain(around.raw), found.sides
    is_one_side = sides.is_rough & found.counts & (abs(plain(sides.value) - raw) <= sides.tolerance)
    is_rough = (sides.is_rough | ~found.counts).all(0) & found.counts.any(0)
    is_mean = is_rough & (abs(plain(found.limit) - raw) <= found.tolerance)
    diverges = (sides.diverges & found.counts).any(0)
    stands = (
        (is_one_side.any(0) & (Kind.SPECIAL not in kinds or is_one_side.all(0)))
        | is_mean
        | (np.isinf(raw) & diverges)
    )
    if Kind.MENDED in kinds:
        stands &= found.is_known | diverges
    is_wrong = ~mends & ~(stands & found.is_continuous)
    gap = abs(plain(sides.value[0]) - plain(sides.value[1]))
    is_kink = is_rough & ~found.sides_agree & ~(gap < _UNSEEN * abs(plain(found.limit) - raw))
    has_none = diverges | ~found.is_continuous | ~found.lines_agree | is_kink
    if Kind.SPECIAL in kinds:  # a rule's own tolerance makes a piece that is smooth, but no limit
        is_inside = ~mends & found.is_known & (sides.distance.max(0) < around.eps**0.5)
        is_wrong, has_none = is_wrong | is_inside, has_none | is_inside
    nothing = _NOTHING * sides.slack * max(around.largest_value, 1)
    is_noise = np.maximum(abs(raw), np.fmax.reduce(abs(plain(sides.value)))) <= nothing
    is_lost = is_wrong & ~has_none & ~is_noise
    is_lost &= np.isfinite(raw) | ~around.per_entry(around.at(FIRST_STEP).is_vector)
    if Kind.NOISE in kinds:
        is_lost |= ~mends & ~np.isfinite(raw) & ~diverges
    if kinds == {Kind.POLE}:  # the domain ends here, but it is not clear on which side
        is_lost |= found.is_known & ~found.sides_agree & ~is_one_side.any(0)
    warned = [doubt for doubt in doubts if doubt.kind in _WARNED]
    if np.isnan(around.changes(FIRST_STEP)).all() and around.failure and np.isfinite(raw).all():
        # The function refuses other inputs, by tests that are no part of its formula.
        others = [doubt for doubt in warned if doubt.line not in around.checks]
        if others := others[around.checks <= {None} :]:
            raise _refusal(others, "The function raises at the points nearby, so skip its checks.")
        return []
    if not (kinds & _EXACT or mends.any()):
        is_lost &= is_rough
    if Kind.SMALL in kinds:
        is_lost |= ~mends & found.exists & _stops_short(around, found)
        is_lost |= is_rough & ~found.is_known & found.sides_agree & ~is_mean
    if is_lost.any():
        raise _refusal(doubts, "The points nearby do not show it either, to enough digits.")
    is_wrong &= has_none
    if Kind.VECTORS in kinds:
        is_wrong &= np.isfinite(raw)
    if not np.isnan(raw[is_wrong]).any():
        warned = [doubt for doubt in warned if doubt.kind is not Kind.NAN]
    return warned if is_wrong.any() else []


def _follows_values(around: Neighbourhood, slope_along: SlopeAlong) -> bool:
    """Whether the steps' slope near the point is that of the values, as far as these show it."""
    widths = _CENTER / 2, _CENTER / 3, _CENTER / 5
    ends = [(around.at(_CENTER + h).values, around.at(_CENTER - h).values) for h in widths]
    if np.isnan(ends).all():
        return True
    secants = np.array([(a - b) / (2 * h) for (a, b), h in zip(ends, widths)])
    slope = slope_along(around.moved(_CENTER), around.direction(0))
    spread = abs(secants - secants[-1]).max(0)
    size = abs(slope) + abs(secants[-1]) + _UNSEEN * np.fmax.reduce(np.abs(ends), None)
    return not (abs(secants[-1] - slope) > 10 * spread + 1e-5 * slack_of(around.eps) * size).any()


def _refusal(doubts: Sequence[Doubt], reason: str) -> DerivativeLostError:
    order = [
        Kind.SEARCH,
        Kind.NOISE,
        Kind.VECTORS,
        Kind.SPECIAL,
        Kind.GUARD,
        Kind.POLE,
        Kind.SMALL,
        Kind.CONE,
    ]
    first = min(doubts, key=lambda doubt: [*order, doubt.kind].index(doubt.kind))
    return DerivativeLostError(
        f"The steps at {first.line.file}:{first.line.number} do not give the derivative at this "
        f"point. {reason} {first.message}"
    )
