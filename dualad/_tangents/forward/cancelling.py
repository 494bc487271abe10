"""Cancelling terms against each other in single entries.

In `x[:, None] - x` or `x - x.min()`, two terms pick the same row at a few entries, and the tangent
there is exactly zero. Left apart, each would be multiplied by the huge slope that typically
follows, as in 1 / sqrt(d**2 + tiny), and rounding would wipe out what they are later added to.
"""

from __future__ import annotations

import numpy as np

from dualad._tangents import precision
from dualad._tangents.carrier import plain
from dualad._tangents.forward.terms import Term, weight
from dualad._tangents.positions import agreeing, in_step


def cancel_overlaps(merged: list[Term], left: list[Term], right: list[Term]) -> list[Term]:
    """The merged terms of left + right, with each opposed overlap moved into one term."""
    if len(merged) < 2:
        return merged
    if len(left) * len(right) <= precision.PAIRS:
        pairs = [(a, b) for a in left for b in right]
    else:  # a quantity minus itself has its terms in the same order on both sides
        pairs = list(zip(left, right)) if len(left) == len(right) else []
    place = None
    for a, b in pairs:
        if a.basis is b.basis and _may_overlap(a.row, b.row):
            place = place or {(id(t.row), t.basis): i for i, t in enumerate(merged)}
            i, j = place.get((id(a.row), a.basis)), place.get((id(b.row), b.basis))
            if i is not None and j is not None:
                merged[i], merged[j] = _cancelled(merged[i], merged[j])
    return merged


def _may_overlap(a: np.ndarray, b: np.ndarray) -> bool:
    if a.shape != b.shape:
        return True
    if a is b or a.size == 1:
        return False
    return not in_step(a, b)


def _cancelled(a: Term, b: Term) -> tuple[Term, Term]:
    (s, first, row, basis), (t, second, other, _) = a, b
    hit = agreeing(row, other)
    if not hit.any():
        return a, b
    if first is None and second is None and s == -t:
        keep = 1.0 - hit
        return Term(s, keep, row, basis), Term(t, keep, other, basis)
    first, second = weight(1.0, first, row.ndim), weight(t / s, second, row.ndim)
    values = np.broadcast_arrays(hit, plain(first), plain(second))
    x, y = values[1][values[0]], values[2][values[0]]
    if not (abs(x + y) < abs(x) / 16).any():
        return a, b
    moved = first + np.where(hit, second, 0)
    return Term(s, moved, row, basis), Term(s, np.where(hit, 0, second), other, basis)
