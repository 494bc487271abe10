"""The observer of one run: it keeps what later steps are judged by, and raises the doubts."""

from __future__ import annotations

import collections
import functools
import math
import threading
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from dualad._dual import plain
from dualad._dual.context import state
from dualad._dual.decisions import NEAR, TINY
from dualad._smoothness.doubts import Doubt, Kind, Line, users_line
from dualad._smoothness.entries import Entries, ReachListener, Source
from dualad._smoothness.neighbourhood import sizes_of
from dualad._tangents import Tangent
from dualad._tangents.direction import typical_sizes
from dualad._tangents.numeric import Array, Real

_HELD = 2**15  # entries up to which an operand is held without a look for zeros
_SOURCES = 6  # enough for a * x**2 + b * y**2 + c * z**2
_ASKED_FREELY = 100  # near comparisons at one line, after which asking thins out
_NOISE = 1e-10  # a reach below this may be the rounding error of a tangent that is zero
_ALIKE = 3.0  # the logarithm of the ratio of two sizes that are much the same
_POWERS = np.power, np.float_power, np.sqrt, np.cbrt
_LOWEST_POLE = -100  # an infinity that comes of a whole number from here to 1 is no overflow

SERIES_ADVICE = "Use the first terms of a series, over a range such as abs(x) < 1e-3."
EQUALITY = f"This test for equality holds at this very point and fails beside it. {SERIES_ADVICE}"
POLE = (
    "A value that varies makes an infinity here, whose slope is lost if a later step takes it back "
    "to a finite number. Rearrange the formula, as s / (s + 4) for 1 / (1 + 4 / s)."
)
_UNDEFINED = (
    "A value that varies makes 0/0 or 0 * inf here, and whatever replaces that has no slope. Use "
    "the first terms of a series, or a function such as np.sinc or scipy.special.xlogy."
)
_STEEP = (
    "{} has no finite slope here. Simplify the formula, as x for np.sqrt(x)**2, or keep such "
    "entries out with np.where."
)
_NOISY = (
    "{} has no finite slope here, and its operand is constant but for rounding errors. Keep such "
    "entries out with np.where and a threshold."
)
_CONE = (
    "A norm or a root is taken at zero, of something that varies. Write the formula in terms of "
    "its square, or with a series near zero."
)
_KINK = (
    "Values that vary sit on kinks or jumps here. Use a smooth form, such as x**2 for abs(x)**2 or "
    "np.logaddexp(0, x) for a softplus."
)


class Collector(Protocol):
    inputs: Sequence[Array]
    paused_in: int | None
    has_tiny_input: bool

    def add(self, doubt: Doubt, reach: float = math.inf) -> None: ...
    def tolerate(self, reach: float) -> None: ...
    def count_comparison(self) -> None: ...


class Run:
    last_near: tuple[np.ndarray, np.ndarray] | None = None  # values and bounds of a comparison

    def __init__(self, notes: Collector) -> None:
        self.notes = notes
        self._sources: collections.deque[Source] = collections.deque(maxlen=_SOURCES)

    @functools.cached_property
    def _ties(self) -> _Ties:
        return _Ties(self.notes)

    @functools.cached_property
    def close_calls(self) -> dict[Line, list[tuple[bool, float]]]:
        """For each line, the outcomes of its near comparisons, and their gaps over their reach."""
        return collections.defaultdict(list)

    @functools.cached_property
    def exceeded(self) -> set[Line]:
        """The lines at which a near value was not far below its bound, as early in a loop."""
        return set()

    @functools.cached_property
    def _tiny_inputs(self) -> np.ndarray:
        sizes = np.concatenate([np.zeros(0), *(abs(np.ravel(plain(x))) for x in self.notes.inputs)])
        return sizes[(sizes > 0) & (sizes < TINY)]

    @functools.cached_property
    def _asked(self) -> collections.Counter[Line]:
        return collections.Counter()

    @functools.cached_property
    def _has_zero_input(self) -> bool:
        return not all(np.all(plain(x)) for x in self.notes.inputs)

    @functools.cached_property
    def zero_boost(self) -> float:
        """How much farther than in a sample an input of zero is moved when it is settled."""
        ratios = (sizes_of(x) / typical_sizes(x) for x in self.notes.inputs)
        return max((ratio.max(initial=1) for ratio in ratios), default=1)

    @property
    def is_heeded(self) -> bool:
        """A solver that watches the steps of its callback deals with their switches itself."""
        return not state.watchers and self.notes.paused_in != threading.get_ident()

    def entries(self, t: Tangent, where: Array, value: Array) -> Entries:
        """At an input of zero, a number may well be flat by cancellation, as t - sin(t) is."""
        presumed = t.size == 1 and self._has_zero_input
        size = np.broadcast_to(abs(plain(value)), t.shape)
        level = size[np.broadcast_to(where, t.shape)].all()  # a cosine is flat at 1
        return Entries(t, where, size == level, list(self._sources), presumed and not level)

    def may_hide_a_slope(self) -> bool:
        """Whether a number whose tangent is zero may vary all the same."""
        return self._has_zero_input or any(t and not plain(x).all() for x, t in self._sources)

    def doubt_if_varying(self, entries: Entries, doubt: Doubt, noise: Real = 0.0) -> None:
        def listener(own: np.ndarray, hidden: np.ndarray) -> None:
            if ((reach := np.maximum(abs(own), hidden)) > noise).any():
                self.notes.add(doubt, reach.max())

        entries.ask(listener)

    @np.errstate(all="ignore")
    def note_tiny(self, doubt: Doubt, value: np.ndarray, sample: np.ndarray) -> None:
        """Doubt a value far below a threshold that is a tiny input, its norm or its square.

        Such an input is what an optimizer or a difference has left of a zero.
        """
        if doubt.line not in self.exceeded and self._tiny_inputs.size:
            size, tiny = abs(value).max(), self._tiny_inputs
            is_like = [abs(np.log(x / size)) < _ALIKE for x in (tiny, tiny * tiny)]
            if np.any(is_like) and abs(np.log(abs(sample).max() / size) + 2) < _ALIKE:
                self.notes.has_tiny_input = True
                self.notes.add(doubt)

    def note_tie(self, entries: Entries | None, weight: int, way: str, noise: Real = 0.0) -> None:
        """Count a call that sits on a kink, if its `entries` vary. See `_Ties` for the `way`."""
        state.ties += 1
        self._ties.note(entries, weight, way, noise)

    def may_ask(self, line: Line) -> bool:
        """Count a near comparison. In small units a loop has many, and most are passed over."""
        count = self._asked[line] = self._asked[line] + 1
        return count < _ASKED_FREELY or count.bit_count() == 1

    # What the rules call: see `RunObserver`.

    def passes_over(self, value: float, bound: float) -> bool:
        self.notes.count_comparison()
        if abs(value - bound) > NEAR * max(abs(bound), 1):
            return True
        if value == bound or not value:
            return False
        if is_asked := self.may_ask(line := users_line()):
            self._asked[line] -= 1  # it is counted when it is told
        return not is_asked

    def note_flat(self, operand: Array, t: Tangent | None) -> None:
        """Looking for zeros would slow a small array down, and holding it, a large one."""
        if getattr(operand, "size", 0) > _HELD and (operand := plain(operand) != 0).all():
            return
        self._sources.append((operand, t))

    def note_cone(self, operand: Array, t: Tangent, where: np.ndarray) -> None:
        if self.is_heeded and where.any():
            entries = self.entries(t, where, operand)
            self.doubt_if_varying(entries, Doubt(Kind.CONE, users_line(), _CONE))
        self.note_flat(operand, t)

    def note_steep(
        self,
        function: Callable[..., object],
        values: Sequence[Array],
        result: Array,
        tangents: Sequence[Tangent | None],
        steep: Sequence[Array | None],
    ) -> None:
        name, line = getattr(function, "__name__", "A function"), users_line()
        self.notes.add(Doubt(Kind.NAN, line, _STEEP.format(name)))
        finite = functools.reduce(np.logical_and, map(np.isfinite, values))
        for i, (x, t) in enumerate(zip(values, tangents)):
            if t is None or not self.is_heeded:
                continue
            t, zero = t.broadcast_to(result.shape), x == 0
            is_whole = (x == np.rint(x.real)) & (x.real >= _LOWEST_POLE) & (x.real <= 1)
            if function in (np.divide, np.multiply):
                other = values[1 - i]
                undefined = zero & (other == 0 if function is np.divide else np.isinf(other))
                self._doubt_where(t, undefined, x, Doubt(Kind.GUARD, line, _UNDEFINED))
            elif function not in _POWERS or not i:
                self._note_edge(t, np.isfinite(result) & finite & steep[i], line, name)
            if function in (np.divide, np.multiply, *_POWERS):
                is_whole = zero & (i == (function is np.divide))
            pole = is_whole & finite & np.isinf(result)
            self._doubt_where(t, pole, x, Doubt(Kind.POLE, line, POLE))

    def _doubt_where(self, t: Tangent, where: Array, value: Array, doubt: Doubt) -> None:
        if where.any():
            self.doubt_if_varying(self.entries(t, where, value), doubt)

    def _note_edge(self, t: Tangent, edge: Array, line: Line, name: str) -> None:
        """An infinite slope speaks for itself, unless the tangent is zero or mere rounding."""

        def listener(own: np.ndarray, hidden: np.ndarray) -> None:
            if (reach := hidden[own == 0]).any():
                self.notes.add(
                    Doubt(Kind.FLAT if entries.presumed else Kind.CONE, line, _CONE), reach.max()
                )
            if ((own != 0) & (abs(own) < _NOISE)).any():
                self.notes.add(Doubt(Kind.NOISE, line, _NOISY.format(name)))

        if edge.any():
            entries = Entries(t, edge, edge, list(self._sources), presumed=True)
            entries.ask(listener)


class _Ties:
    """The calls of a run that sit on kinks. One alone is right at first order, or a true kink.

    So the first is not even asked about until a second comes. The *way* of a tie is "even" if its
    sides share the slope, "branch" for a comparison, "spectrum" for repeated values of a matrix,
    and "up" or "down" for a rounding. Roundings that go the same way agree, and count as one.
    A tie that is left only slowly, as by 1 - cos(t), turns out to be "flat".
    """

    def __init__(self, notes: Collector) -> None:
        self._notes, self._weight = notes, 0
        self._ways: collections.Counter[str] = collections.Counter()
        self._first: Callable[[], None] | None = None
        self._is_empty = True

    def note(self, entries: Entries | None, weight: int, way: str, noise: Real) -> None:
        line = users_line()
        if entries is None:
            ask = functools.partial(self._count, weight, way, line)
        else:
            ask = functools.partial(entries.ask, self._listener(weight, way, line, noise))
        if self._is_empty and weight == 1 and way != "branch":
            self._first, self._is_empty = ask, False
            return
        first, self._first, self._is_empty = self._first, None, False
        if first:
            first()
        ask()

    def _listener(self, weight: int, way: str, line: Line, noise: Real) -> ReachListener:
        def listener(own: np.ndarray, hidden: np.ndarray) -> None:
            if way == "branch" and hidden[own == 0].any():  # norm(w) > 0 tests for equality
                self._notes.add(Doubt(Kind.GUARD, line, EQUALITY), hidden.max())
            elif way == "branch" and np.intersect1d(own[own > noise], -own).size:  # as t and -t
                self._count(2, way, line)
            elif (np.maximum(abs(own), hidden) > noise).any():
                is_flat = hidden[own == 0].any()
                reach = np.maximum(abs(own), hidden).max()
                self._count(weight, "flat" if is_flat else way, line, reach)

        return listener

    def _count(self, weight: int, way: str, line: Line, reach: float = math.inf) -> None:
        self._ways[way] += 1
        if way not in ("up", "down") or self._ways[way] == 1:
            self._weight += weight
        if self._weight > 1:
            ways = self._ways
            loses_digits = ways["branch"] > 1 or (way in ("spectrum", "flat") and weight > 1)
            self._notes.add(Doubt(Kind.SIDES if loses_digits else Kind.TIES, line, _KINK), reach)
