"""The limits of a vector on the two sides of a point, from its values at shrinking distances."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dualad._dual import plain, varies
from dualad._tangents.numeric import Array

_START = 2.0**-6
_FARTHEST = 2.0**-1  # a formula that cancels keeps its digits out there
_ROOM = 2.0**8  # roundings of an input, which is the least that it is moved by
_POINTS = 4, 5, 6  # on each side, that one extrapolation goes through
_SETTLED = 1e-9  # an error at which no nearer points are tried
_ACCEPTED = 1e-6  # an error up to which a limit is known
_ROUGH = 1e-2  # an error up to which an estimate says something
_ROUNDING = 1e3  # an error that has grown by this much again shows that rounding has taken over
_SHARE = 1e-5  # of the largest entry, by which the errors of the smallest are judged
_MARGIN = 10  # estimated errors, by which two numbers must differ to be different

Sides = Callable[[float], Array]  # from a distance to the vector on each side, in two rows
Guess = tuple[Array, np.ndarray]


class Limits(NamedTuple):
    """The arrays have a row for each side."""

    value: Array
    error: np.ndarray
    size: np.ndarray  # of the limit, or of the values from which it comes
    distance: np.ndarray  # of the nearest of those
    diverges: np.ndarray
    is_defined: np.ndarray
    largest: float  # of the entries that are well known
    slack: float  # how much wider the tolerances are than in double precision

    @property
    def scale(self) -> np.ndarray:
        return self.size + _SHARE * self.largest

    @property
    def is_known(self) -> np.ndarray:
        """A small entry needs digits of its own, unless it may as well be zero."""
        may_be_zero = abs(plain(self.value)) <= _MARGIN * self.error + _SETTLED / 100 * self.largest
        size = np.where(may_be_zero, self.size + _ROUGH * self.largest, self.size)
        return self.error <= _ACCEPTED * self.slack * size

    @property
    def is_rough(self) -> np.ndarray:
        return (self.error <= _ROUGH * self.scale) | self.is_known

    @property
    def tolerance(self) -> np.ndarray:
        return _MARGIN * self.error + _ACCEPTED / _MARGIN * self.slack * self.scale


def slack_of(eps: float) -> float:
    return float((eps / np.finfo(float).eps) ** 0.3)


def through(pairs: Sequence[Array], eps: float) -> Limits:
    """The limits by straight lines through two pairs, for distances at which that is enough."""
    far, near = pairs
    value = 2 * near - far
    size = np.nan_to_num(np.maximum(abs(plain(value)), abs(plain(near))))
    error = np.nan_to_num(abs(plain(near) - plain(far)), nan=np.inf)
    defined, largest = np.isfinite(plain(value)), size.max(initial=0)
    return Limits(value, error, size, 0 * size, defined & False, defined, largest, slack_of(eps))


def limits(sides: Sides, eps: float, largest: float, start: float | None = None) -> Limits:
    """Descend from `start`, or from near by. If digits were then lost, try farther points too.

    A formula that has lost all its digits may be steady again, so where both descents have found
    a limit, the farther one counts.
    """
    near = _descent(sides, _distances(start or _START, _ROOM * eps, 2), eps, largest)
    is_exact = near.error <= _MARGIN * _SETTLED * near.slack * near.scale
    wanting = near.is_defined & ~(is_exact & (near.distance >= _START / 2**8))
    if start or not wanting.any():
        return near
    far = _descent(sides, _distances(_FARTHEST, _START / 8, 2**0.5), eps, largest)
    agrees = abs(plain(far.value) - plain(near.value)) <= _MARGIN * (far.error + near.error)
    is_better = far.error * near.scale < near.error * far.scale
    is_fair = far.error <= _ROUGH**2 * far.scale
    wins = wanting & np.where(agrees, is_better, far.is_known | (is_fair & ~near.is_known))
    return _chosen(wins, far, near)._replace(diverges=near.diverges & ~(wins & is_fair))


def down_to(sides: Sides, nearest: float, eps: float, largest: float) -> Limits:
    """The limits from the few distances that end at `nearest`."""
    return _descent(sides, [nearest * 2**k for k in reversed(range(max(_POINTS)))], eps, largest)


def _distances(first: float, last: float, ratio: float) -> list[float]:
    count = math.floor(math.log(first / last, ratio)) + 1
    return [first * 2.0 ** -round(k * math.log2(ratio), 1) for k in range(max(count, 2))]


def _chosen(where: np.ndarray, new: Limits, old: Limits) -> Limits:
    value, error, size, distance = (np.where(where, a, b) for a, b in zip(new[:4], old[:4]))
    trusted = abs(plain(value))[error <= _ACCEPTED * old.slack * size]
    largest = max(old.largest, trusted.max(initial=0))
    return old._replace(value=value, error=error, size=size, distance=distance, largest=largest)


def _descent(sides: Sides, steps: list[float], eps: float, largest: float) -> Limits:
    """Go through the distances until each entry has settled, or rounding has taken over."""
    given, ratio = [sides(steps[0])], steps[0] / steps[1]
    zeros, no = np.zeros(given[0].shape), np.zeros(given[0].shape, bool)
    best = Limits(zeros + np.nan, zeros + np.inf, zeros, zeros, no, no, largest, slack_of(eps))
    is_open, choices = ~no, np.zeros(no.shape, int)
    guesses: list[Guess] = []
    for step in steps[1:]:
        if not is_open.any():
            break
        given.append(sides(step))
        if len(pairs := [plain(pair) for pair in given[-max(_POINTS) :]]) < min(_POINTS):
            continue
        earlier, guesses = guesses, [way(pairs, ratio) for way in _WAYS]
        value, error, ways = _best_guess(guesses, earlier or guesses)
        size = np.nan_to_num(np.fmax(abs(value), abs(pairs[-1])), posinf=0)
        latest = best._replace(
            value=value, error=error + 4 * eps * size, size=size, distance=zeros + step
        )
        is_open &= ~(best.is_rough & (error > _ROUNDING * best.error) & (error < np.inf))
        is_better = ~(latest.error * best.scale >= best.error * latest.scale) & (error < np.inf)
        is_better |= latest.error == 0
        choices = np.where(is_open & is_better, len(given) * len(_WAYS) + ways, choices)
        best = _chosen(is_open & is_better, latest, best)._replace(
            diverges=best.diverges | (_grows_steadily(pairs) & (step * step > eps / _ROOM)),
            is_defined=best.is_defined | np.isfinite(pairs[-1]),
        )
        is_open &= ~(best.error <= _SETTLED * best.slack * best.scale + _MARGIN * eps * best.size)
        is_open &= best.is_defined | is_open[::-1]
    if any(map(varies, given)):  # make the chosen guesses again, with their own derivatives
        for choice in np.unique(choices[choices > 0]):
            count, way = divmod(choice, len(_WAYS))
            guess = _WAYS[way](given[:count], ratio)[0]
            best = best._replace(value=np.where(choices == choice, guess, best.value))
    return best._replace(diverges=best.diverges & ~best.is_known)


def _best_guess(guesses: list[Guess], earlier: list[Guess]) -> tuple[np.ndarray, ...]:
    """For each entry, the guess with the least error, that error, and its place in `_WAYS`.

    Among so many, some look good by chance. So each must also be near its `earlier` self.
    """
    shape = guesses[0][1].shape
    value, error, ways = np.full(shape, np.nan), np.full(shape, np.inf), np.zeros(shape, int)
    for i, ((guess, change), (before, _)) in enumerate(zip(guesses, earlier)):
        change = np.where(abs(guess - before) > change, abs(guess - before), change)
        is_better = change < error
        value, error = np.where(is_better, guess, value), np.where(is_better, change, error)
        ways[is_better] = i
    return value, error, ways


# Each way gives the value at distance 0, and how much that changes when the nearest point, which
# has the most rounding, is left out.


def _each_side(count: int, pairs: list[Array], ratio: float) -> Guess:
    """Each side is a series in the distance."""
    value = _richardson(pairs[-count:], ratio, 1, 1)
    return value, abs(plain(value) - _richardson([*map(plain, pairs[-count:-1])], ratio, 1, 1))


def _both_sides(count: int, pairs: list[Array], ratio: float) -> Guess:
    """If the sides join smoothly, their mean is a series in even powers, and their gap in odd."""
    means = [(a + b) / 2 for a, b in pairs[-count:]]
    gap = _richardson([(a - b) / 2 for a, b in map(plain, pairs[-count:])], ratio, 1, 2)
    value = _richardson(means, ratio, 2, 2)
    change = abs(plain(value) - _richardson([*map(plain, means[:-1])], ratio, 2, 2))
    return value, np.broadcast_to(np.maximum(change, abs(gap)), pairs[-1].shape)


def _as_a_power(pairs: list[Array], _: float) -> Guess:
    """A leading power that is not whole makes the differences fall geometrically."""
    before, ratio = _ratios(pairs)
    falls = (abs(ratio - 0.5) < 0.4) & (abs(ratio - before) < _ROUGH)
    a, b, c = pairs[-3:]
    value = c + (c - b) * np.where(falls, ratio / (1 - ratio), 0)
    change = abs(plain(value) - plain(b) - (plain(b) - plain(a)) * before / (1 - before))
    return value, np.where(falls, _MARGIN * change, np.inf)


_WAYS: list[Callable[[list[Array], float], Guess]] = [
    *(functools.partial(way, count) for way in (_each_side, _both_sides) for count in _POINTS),
    _as_a_power,
]


def _ratios(pairs: list[Array]) -> np.ndarray:
    """Those of the last three differences."""
    differences = np.diff([plain(pair) for pair in pairs[-4:]], axis=0)
    return differences[1:] / differences[:-1]


def _grows_steadily(pairs: list[Array]) -> np.ndarray:
    """As a negative power of the distance does, or its logarithm."""
    before, ratio = _ratios(pairs)
    return (ratio.real > 1 - _ROUGH) & (abs(ratio - before) < _ROUGH * abs(ratio))


def _richardson(values: list[Array], ratio: float, power: int, stride: int) -> Array:
    """Take out the terms of degree `power`, `power + stride`, and so on."""
    while len(values) > 1:
        factor = ratio**power
        values = [near + (near - far) / (factor - 1) for far, near in zip(values, values[1:])]
        power += stride
    return values[0]
