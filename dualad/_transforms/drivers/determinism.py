"""Telling whether a function that had to run again is deterministic."""

from collections.abc import Callable, Sequence

import numpy as np

from dualad._dual import plain
from dualad._errors import not_deterministic
from dualad._tangents.numeric import Array, eps_of
from dualad._transforms.evaluation import Outcome

_LAST_DIGITS = 16  # roundings, in which the machines of a cluster may differ
_OTHER_ORDER = 1000  # roundings of the largest entry, for sums that threads take in any order


def require_same_form(first: Outcome, other: Outcome, who: str = "The function") -> None:
    shapes = [[np.shape(plain(x)) for x in outcome.values] for outcome in (first, other)]
    if first.structure != other.structure or shapes[0] != shapes[1]:
        raise not_deterministic(who)


def require_same(first: Outcome, other: Outcome, who: str = "The function") -> None:
    """Raise unless two runs that took the very same steps gave the same values."""
    require_same_form(first, other, who)
    for a, b in zip(first.values, other.values):
        excess = _excess(a, b)
        if excess and excess > _OTHER_ORDER * eps_of(a) * _largest(np.asarray(plain(a))):
            raise not_deterministic(who)


class RunComparer:
    """Compares runs that had different seeds.

    If the function takes derivatives itself, or calls a solver on them, its value depends on how
    the tangents were stored and so on the seeds: by rounding, which cancellation can magnify at
    will, or by the solver's tolerance. No threshold tells that from a function that has changed.
    So two runs that differ are both repeated, and each must give again what it gave before.
    """

    def __init__(self, first: Outcome, repeat: Callable[[], Outcome]) -> None:
        self._first, self._repeat = first, repeat
        self._harmless: Sequence[float] = [0.0] * len(first.values)

    def admit(self, other: Outcome, repeat: Callable[[], Outcome]) -> None:
        require_same_form(self._first, other)
        gaps = list(map(_excess, self._first.values, other.values))
        if any(gap > allowed for gap, allowed in zip(gaps, self._harmless)):
            require_same(other, repeat())
            require_same(self._first, self._repeat())
            self._harmless = [
                max(allowed, _LAST_DIGITS * gap if gap < np.inf else 0)
                for gap, allowed in zip(gaps, self._harmless)
            ]


def _largest(x: np.ndarray) -> float:
    return float(abs(1.0 * x[np.isfinite(x)]).max(initial=0))


def _excess(a: Array, b: Array) -> float:
    """The largest difference that is more than the last digits of its entry."""
    a, b = np.asarray(plain(a)), np.asarray(plain(b))
    if (a == b).all():
        return 0.0
    with np.errstate(all="ignore"):
        apart = ~np.isclose(a, b, _LAST_DIGITS * eps_of(a), 0, equal_nan=True)
        gaps = abs(1.0 * a[apart] - b[apart])
    return float(np.nan_to_num(gaps, nan=np.inf, posinf=np.inf).max(initial=0))
