"""Elementwise steps at the end of their range, where an operand is infinite."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from dualad._tangents import Tangent
from dualad._tangents.carrier import plain
from dualad._tangents.numeric import Array, squared_length

HUGE = 1e250  # a value whose tangent may overflow although it does not
_DIVISIONS = np.divide, np.reciprocal
_OVERFLOW = (
    "The tangent of a huge value has overflowed here. Use a form that stays in range, such as "
    "np.logaddexp or scipy.special.expit."
)


def flattened(
    function: Callable[..., object],
    primals: Sequence[Array],
    out: Array,
    tangents: Sequence[Tangent | None],
) -> list[Tangent | None]:
    """The tangents, without the entries in which an infinite operand gives a finite result.

    The function is flat there, which the product of an infinite tangent and a zero slope misses.
    """
    result, kept = plain(out), list(tangents)
    for i, (x, t) in enumerate(zip(map(plain, primals), tangents)):
        if t is None or squared_length(np.asarray(x)) < math.inf:
            continue
        flat = np.isinf(x) & np.isfinite(result)
        if function in _DIVISIONS and i == len(primals) - 1 and not t.tag.records:
            vanishes = (abs(x) > HUGE) & (abs(result) < 1 / HUGE)
            flat = flat | (vanishes & ~np.isfinite(t.sample())) if vanishes.any() else flat
        if flat.any():
            kept[i] = t.broadcast_to(flat.shape).mask(np.asarray(~flat))
        if t.tag.observer and (np.isfinite(x) & ~flat & (abs(x) > HUGE)).any():
            t.tag.observer.notes.explain_nan(_OVERFLOW)
    return kept
