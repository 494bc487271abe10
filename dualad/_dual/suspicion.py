"""Finding out, for one run, whether the entries at which a step is not smooth vary at all."""

from __future__ import annotations

import collections
import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dualad._dual.doubts import Doubt, Doubts, Line
from dualad._tangents import Tangent, precision, silent
from dualad._tangents.numeric import Array, Real, Shape, raw

_HELD = 2**15  # entries up to which an operand is held without a look for zeros

_RECENT = 3  # enough for x**2 + y**2 + z**2
_NUDGED = precision.NUDGED_ZERO**0.9  # up to this, a sample shows only that a zero slope was moved
_ASKED_FREELY = 100  # times at one line, after which asking thins out, to cost a loop nothing


class Pole(NamedTuple):
    """An infinity that grows as a power of a varying zero: 0 for a logarithm, inf for exp."""

    line: Line
    zero: Suspect
    order: float


class Suspicion:
    """What a tag keeps for this, from the start of its run."""

    def __init__(self, doubts: Doubts) -> None:
        self.doubts = doubts
        # The latest operands of steps that are flat at zero, such as x**2 and abs(x). A zero that
        # comes of them varies although its tangent is zero.
        self.recent: collections.deque[tuple[Array, Tangent]] = collections.deque(maxlen=_RECENT)
        self.pole: Pole | None = None
        self.roundings: set[str] = set()  # "down" or "up", of a varying whole number
        self.ties: set[str] = set()  # "max" or "min", of varying entries at second order
        # The outcome of each comparison that was near, and its gap as a share of its reach.
        self.close_calls: dict[Line, list[tuple[bool, float]]] = {}
        self.residuals: dict[Line, float] = {}  # the largest number that was tested for being zero
        self._asked: dict[tuple[Line, bool], int] = {}

    def note_flat(self, operand: Array, t: Tangent) -> None:
        """Looking for zeros would slow a small array down, and holding it, a large one."""
        if getattr(operand, "size", 0) > _HELD and (operand := raw(operand) != 0).all():
            return
        self.recent.append((operand, t))

    def may_ask(self, line: Line, is_zero: bool = True) -> bool:
        """Asking makes steps, which each window's run must repeat. So the answers have no say here.

        Values that are merely near are counted apart, or they would use up the turns of a zero.
        """
        count = self._asked[line, is_zero] = self._asked.get((line, is_zero), 0) + 1
        return count < _ASKED_FREELY or count.bit_count() == 1

    def passes_over(self, line: Line, is_zero: bool) -> bool:
        """Whether the next question would be refused, which then counts as asked."""
        if not self.may_ask(line, is_zero):
            return True
        self._asked[line, is_zero] -= 1
        return False


class Suspect:
    """Some entries of a tangent, whose size can be asked for, now or later.

    If they are zeros of `value`, what has made them so is looked into as well.
    """

    def __init__(self, t: Tangent, where: Array, value: Array | None = None) -> None:
        self._at = at = np.flatnonzero(np.broadcast_to(where, t.shape))
        self._own = silent().run(t.take, at)
        self._sources: list[Tangent] = []
        suspicion = t.tag.suspicion
        if value is not None and suspicion is not None and at.size:
            zeros = np.broadcast_to(raw(value) == 0, t.shape)
            for operand, source in reversed(suspicion.recent) if zeros.flat[at].all() else ():
                if (lanes := lanes_of(raw(operand), source.shape, zeros)) is not None:
                    self._sources.append(silent().run(source.take, lanes[at]))

    @property
    def has_sources(self) -> bool:
        return bool(self._sources)

    def ask(self, listener: Callable[[np.ndarray], None]) -> None:
        """It gets a size for each entry, and is called once more for each source of the zeros."""
        if self._at.size:
            self._own.ask(lambda sample: listener(abs(sample)))
        self.ask_sources(listener)

    def ask_sources(self, listener: Callable[[np.ndarray], None]) -> None:
        for source in self._sources:
            source.ask(lambda sample: listener(abs(sample).max(-1, initial=0)))

    def if_varying(
        self, then: Callable[[float], None], unseen_only: bool = False, noise: Real = 0.0
    ) -> None:
        """`then` gets the largest size, if any entry has more than its `noise`.

        With `unseen_only`, only the sources of the zeros are asked.
        """

        def listener(sizes: np.ndarray) -> None:
            if not (sizes <= noise + _NUDGED).all():
                then(sizes.max())

        (self.ask_sources if unseen_only else self.ask)(listener)

    def if_flat(self, then: Callable[[], None]) -> None:
        """If an entry varies although its own tangent is zero, as x**2 does at 0."""
        own: list[np.ndarray] = []
        sources: list[np.ndarray] = []

        def hear(heard: list[np.ndarray], sizes: np.ndarray) -> None:
            heard.append(abs(sizes) > _NUDGED)  # a record answers in its own order
            if own and any((varies & ~own[0]).any() for varies in sources):
                then()

        if self._sources:
            self._own.ask(functools.partial(hear, own))
            self.ask_sources(functools.partial(hear, sources))

    def doubt(self, doubt: Doubt, noise: Real = 0.0) -> None:
        suspicion = self._own.tag.suspicion
        if suspicion is not None:
            self.if_varying(lambda _: suspicion.doubts.add(doubt), noise=noise)


def lanes_of(operand: Array, shape: Shape, zeros: np.ndarray) -> np.ndarray | None:
    """For each entry, the operand's positions that were summed into it, if its zeros fit ours."""
    size = math.prod(shape)
    if np.shape(operand) != shape or not size or size % zeros.size:
        return None
    own, positions = np.asarray(operand == 0), np.arange(size).reshape(shape)
    if size == zeros.size:
        return positions.reshape(-1, 1) if own.ravel()[zeros.ravel()].all() else None
    lengths = [n for n in zeros.shape if n != 1]
    for count in range(1, len(shape) + 1):
        for axes in itertools.combinations(range(len(shape)), count):
            if [n for a, n in enumerate(shape) if a not in axes and n != 1] == lengths:
                if np.array_equal(own.all(axes).ravel(), zeros.ravel()):
                    width = math.prod(shape[a] for a in axes)
                    return np.moveaxis(positions, axes, range(-count, 0)).reshape(-1, width)
    return None
