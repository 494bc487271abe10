"""Plain numbers that show how large a Dual's derivatives are, so that a mesh can be fitted to them.

They only ever steer. Every derivative that reaches the user comes from arithmetic on Duals.
"""

import math
from collections.abc import Callable

import numpy as np

from dualad._dual import split
from dualad._tangents import Tag
from dualad._tangents.numeric import Array, Real

# The value under the key (), and under a tuple of tags the derivatives that are mixed in just
# those. Each has the Dual's shape and one more axis, whose entries are called columns here.
Parts = dict[tuple[Tag, ...], np.ndarray]

EPS = float(np.finfo(float).eps)
NOISE = 100  # how far above the measured rounding error an error has to be to count
# On a shorter interval, as a part of its distance from 0, the last digits of t are no noise: a
# singularity would pass for it.
RESOLVED = 1e-6
_LEAST = 0.01  # what passes through zero is held to this part of the size that it has nearby
_NUDGE, _NUDGES = 2.0**-52, np.array([1, 7919, 17389, 48611, 104729, 224737])  # with no pattern
_LINES = np.vander(_NUDGES / _NUDGES[-1], 2)
_DETREND = np.eye(len(_NUDGES)) - _LINES @ np.linalg.pinv(_LINES)


def parts_of(x: Array) -> Parts:
    tag, (primal,), (t,) = split([x])
    if tag is None or t is None:
        return {(): np.asarray(primal)[..., None]}
    parts = parts_of(primal)
    if tag.is_made_up:
        return parts
    for key, part in parts_of(t.gauge()).items():
        parts[*key, tag] = part.reshape(*t.shape, math.prod(part.shape[-2:]))
    return parts


def order_of(tags: set[Tag]) -> int:
    """How many times something with these tags is differentiated."""
    return sum(tag.order for tag in tags)


def rounding_noise(f: Callable[[float], Array]) -> Parts:
    """How far f(k) scatters about a straight line as k moves a little from 1.

    A parameter that cancels, as the mass of a pendulum does, has a derivative that is all rounding
    error, which no mesh can follow to within a part of itself. A jump lies on one side of 1 at
    most, so the quieter side counts.
    """
    sides = []
    for side in -_NUDGE, _NUDGE:
        near = parts_of(np.stack([1.0 * f(1 + n * side) for n in _NUDGES.tolist()]))
        sides.append(
            {key: abs(np.tensordot(_DETREND, x - x[0], 1)).max(0) for key, x in near.items()}
        )
    below, above = sides
    return {
        key: np.nan_to_num(np.minimum(x, above.get(key, 0)), posinf=0) for key, x in below.items()
    }


def raise_to(record: Parts, parts: Parts) -> None:
    """Keep the largest magnitude that each entry has had."""
    for key, part in parts.items():
        record[key] = np.maximum(record.get(key, 0), abs(part))


class Tolerance:
    """`rtol` and `atol` of a state, extended to its derivatives.

    Each column gets an `atol` in proportion to its own size beside the value's, so the units of a
    parameter do not matter.
    """

    def __init__(self, rtol: Real, atol: Real, start: Array) -> None:
        self.rtol = max(float(np.min(rtol)), 100 * EPS)
        self._atol = np.reshape(atol, (-1, 1)) + 1e-100
        self.noise: Parts = {}
        self._peaks: Parts = {}
        # A column that has been zero so far has no size yet, and no step that ends just past a
        # kink is accurate beside its own tiny effect. It is taken to be this many times larger.
        self.head_start = 1.0
        self._presumed: Parts = {}
        self.passed(start)

    def passed(self, y: Array) -> None:
        parts = parts_of(y)
        for key, part in parts.items() if self.head_start > 1 else ():
            if not (is_known := np.any(self._peaks.get(key, 0 * part), 0)).all():
                raise_to(self._presumed, {key: self.head_start * part * ~is_known})
        raise_to(self._peaks, parts)

    def overrated(self) -> float:
        """By how much a head start has exceeded the size that its column went on to have."""
        typical = self._peaks[()] + self._atol / self.rtol
        shares = [
            (x / typical).max(0) / ((self._peaks[key] / typical).max(0) + 1e-300)
            for key, x in self._presumed.items()
            if key
        ]
        return max((share.max(initial=0) for share in shares), default=0.0)

    def excess(self, errors: Array, y: Array) -> np.ndarray:
        """For each row of errors near the state y, each entry and column, error over bound."""
        near, found = parts_of(y), []
        value = abs(near[()])
        atol = np.maximum(self._atol, self.rtol * value * _LEAST)
        typical = np.maximum(self._peaks[()], value) + atol / self.rtol
        for key, error in parts_of(errors).items():
            now = abs(near.get(key, 0 * value))
            floor = atol
            if key:
                before = (self._peaks.get(key, 0) / typical).max(0)
                size = np.maximum(before * _LEAST, (now / typical).max(0))
                floor = size * np.where(before > 0, atol, self.head_start * self.rtol * typical)
                floor += typical * (self.noise.get(key, 0) / typical).max(0)
            bound = floor + self.rtol * now + 1e-300
            found.append(abs(error) / bound)
        return np.concatenate(found, 2)
