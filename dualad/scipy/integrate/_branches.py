"""Which way a callback went at each comparison, rounding and kink of a value that varies."""

import collections
import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dualad._dual import as_array, split, value_of, varies
from dualad._dual.context import state
from dualad._dual.decisions import Decision, watching
from dualad._tangents.lifetime import Lifetime
from dualad._tangents.numeric import Array, Real
from dualad.scipy._shared.callbacks import tags_of
from dualad.scipy._shared.gauges import order_of

# Functions by name, grouped by the quantity whose passage through a threshold makes them switch.
_DIFFERENCE = {"greater", "greater_equal", "maximum", "minimum", "fmax", "fmin"}
_SIGN = {"sign", "signbit", "heaviside", "absolute", "fabs"}
_ROUNDING = {"int", "floor", "ceil", "trunc", "rint", "round", "around", "fix"}
_QUOTIENT = {"floor_divide", "remainder", "fmod"}
_SEARCH = {"searchsorted", "digitize", "interp"}
_MIRRORED = {"less": "greater", "less_equal": "greater_equal"}
# These are continuous, so where they switch matters only from the second derivative on.
_KINKS = {"maximum", "minimum", "fmax", "fmin", "absolute", "fabs", "clip"}
# These differ at single points, which add nothing to an integral, or are no part of the result.
_IGNORED = {
    "bool",
    "equal",
    "not_equal",
    "isfinite",
    "isinf",
    "isnan",
    "spacing",
    "min_scalar_type",
}


class Branch(NamedTuple):
    """`side` has an entry for each place at which the function could have gone another way."""

    name: str
    operands: tuple[Array, ...]
    side: np.ndarray

    def resembles(self, other: "Branch") -> bool:
        return self.name == other.name and self.side.shape == other.side.shape

    def is_same_call(self, other: "Branch") -> bool:
        pairs = zip(self.operands, other.operands)
        return self.resembles(other) and all(
            np.array_equal(value_of(a), value_of(b), equal_nan=True) for a, b in pairs
        )

    def is_undecided(self) -> np.ndarray:
        """Where the result is neither of the two that last for a while."""
        return (self.side == 0) & (self.name in {"sign", "heaviside", *_KINKS})

    def margins(self, other: "Branch") -> Array | None:
        """For each entry, what passes through zero on the way to the other's side, if known."""
        margins = _margins(self.name, self.operands)
        if self.name in _SEARCH:
            points, knots = (
                self.operands[1::-1] if self.name == "searchsorted" else self.operands[:2]
            )
            return points - knots[np.minimum(self.side, other.side).clip(0, len(knots) - 1)]
        if margins is not None and self.name in _ROUNDING | _QUOTIENT:
            return margins - np.rint(2 * value_of(margins)) / 2
        return margins


def _margins(name: str, operands: tuple[Array, ...]) -> Array | None:
    x, *rest = operands
    if name in _DIFFERENCE:
        return x - rest[0]
    if name in _QUOTIENT:
        return x / rest[0]
    if name == "clip":
        return np.stack(np.broadcast_arrays(x - rest[0], x - rest[1]))
    if name == "copysign":
        return np.stack(np.broadcast_arrays(x, rest[0]))
    return x if name in _SIGN | _ROUNDING else None


def _side(name: str, values: tuple[np.ndarray, ...], outcome: object) -> np.ndarray:
    if name in ("remainder", "fmod"):
        return np.rint((values[0] - value_of(outcome)) / values[1])
    if name == "interp":
        return np.searchsorted(values[1], values[0], "right") - (values[0] == values[1][-1])
    if name in _KINKS or name in ("copysign", "heaviside"):
        return np.sign(np.asarray(_margins(name, values)))
    return np.array(value_of(outcome))


def _outside(x: Array, newest: int) -> Array:
    """x without the tags of transforms that the callback itself has started."""
    while (found := split([x]))[0] is not None and found[0].level > newest:
        x = found[1][0]
    return x


class Branches(list):
    """Takes each decision as it is made, before the callback can write to its arrays."""

    def __init__(self) -> None:
        self._newest = Lifetime().level

    def append(self, decision: Decision) -> None:
        function, given, outcome = decision
        name = function.__name__
        if name in _IGNORED or isinstance(outcome, str | tuple):
            return
        if name in _KINKS and order_of(tags_of(given)) < 2:
            return
        if name in _MIRRORED:  # Python turns a comparison round if only its right side varies
            name, given = _MIRRORED[name], given[1::-1]
        numbers = (as_array(x) for x in given[:3] if not isinstance(x, str | None))
        operands = tuple(_outside(x, self._newest).copy() for x in numbers)
        if any(map(varies, operands)) and all(x.dtype.kind != "c" for x in operands):
            with np.errstate(all="ignore"):
                side = np.asarray(_side(name, tuple(map(value_of, operands)), outcome))
            super().append(Branch(name, operands, side))

    def changes(self, other: "Branches") -> Iterator[tuple[int, np.ndarray]]:
        """Each call that went another way, and its entries that did, while the calls pair up."""
        for i, (mine, theirs) in enumerate(zip(self, other)):
            if not mine.resembles(theirs):
                return
            entries = np.flatnonzero((mine.side != theirs.side) & (mine.side == mine.side))
            if len(entries):
                yield i, entries

    def agree(self, other: "Branches", muted: set[int]) -> bool:
        paired = len(self) == len(other) and all(map(Branch.resembles, self, other))
        return (paired or -1 in muted) and all(i in muted for i, _ in self.changes(other))


def watched(f: Callable[..., Array], *args: object) -> tuple[Array, Branches]:
    branches = Branches()
    with watching(branches):
        return f(*args), branches


def quiet() -> contextlib.AbstractContextManager[object]:
    """With no NonsmoothWarning: steps crowd round each switch, and single points do not count."""
    return watching(collections.deque(maxlen=0))  # type: ignore[arg-type]


class Audit:
    """Keeps the widest interval in each third of a range. Their middles are far from any switch, so
    a NonsmoothWarning from there is about a branch that lasts, such as `if k == 0`."""

    def __init__(self, start: float, stop: float) -> None:
        self._start, self._third = start, (stop - start) / 3
        self._widest: dict[int, tuple[float, tuple, tuple]] = {}

    def consider(self, first: tuple, last: tuple) -> None:
        """The arguments of the callback at both ends of an interval, its time first."""
        third, width = min(int((first[0] - self._start) / self._third), 2), abs(last[0] - first[0])
        if third not in self._widest or width > self._widest[third][0]:
            self._widest[third] = width, first, last

    def run(self, f: Callable[..., Array], *fixed: Real) -> None:
        """Inside another solver's callback, show that solver the branches at one `fixed` point."""
        if state.watchers:
            f(*fixed)
            return
        for _, first, last in self._widest.values():
            f(*((a + b) / 2 for a, b in zip(first, last)))
