"""Finding out whether some entries of a value vary.

Their *reach* is how far they move when each input moves by about its own size. A tangent of
reverse mode tells that only after the run, so the answer goes to a listener.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable

import numpy as np

from dualad._dual import plain
from dualad._tangents import Tangent, precision, silent
from dualad._tangents.numeric import Array, Shape

_NUDGED = precision.NUDGED_ZERO**0.9  # up to this, a sample shows only that a zero slope was moved

Source = tuple[Array, Tangent | None]  # an operand whose zeros give a result with no slope
ReachListener = Callable[[np.ndarray, np.ndarray], None]


class Entries:
    """The chosen entries of a tangent.

    A zero may vary although its tangent is zero, as x**2 does at 0. So for entries among the
    `zeros` of their value, those of the `sources` whose zeros have the same pattern are asked too.
    If none has, all of their zeros are, unless the entries are `presumed` to vary.
    """

    def __init__(
        self, t: Tangent, where: Array, zeros: Array, sources: Iterable[Source], presumed: bool
    ) -> None:
        at = np.flatnonzero(np.broadcast_to(where, t.shape))
        self._own, self._parts, self.presumed = silent().run(t.take, at), [], False
        zeros = np.broadcast_to(zeros, t.shape)
        self._are_zeros = zeros.flat[at]
        if not self._are_zeros.any():
            return
        pairs = [(np.asarray(plain(x) == 0), source) for x, source in sources]
        pairs = [(own, source) for own, source in pairs if own.any()]
        found = [(_lanes(own, s.shape if s else own.shape, zeros), s) for own, s in pairs]
        if matching := [(lanes[at], s) for lanes, s in found if lanes is not None]:
            asked = matching
        elif presumed:
            asked, self.presumed = [], True
        else:
            asked = [(np.flatnonzero(np.broadcast_to(z, s.shape))[None], s) for z, s in pairs if s]
        self._parts = [silent().run(source.take, places) for places, source in asked if source]

    def ask(self, listener: ReachListener) -> None:
        """Call `listener` with their own sample, and with the reach of what has made them zero."""
        answers: dict[int, np.ndarray] = {}
        tangents = self._own, *self._parts

        def hear(i: int, sample: np.ndarray) -> None:
            answers[i] = np.where(abs(sample) <= _NUDGED, 0, np.where(sample == sample, sample, 1))
            if len(answers) == len(tangents):
                own = answers.pop(0)
                hidden = [abs(x).max(-1, initial=0) for x in answers.values()]
                start = np.full(own.shape, float(self.presumed))
                with np.errstate(all="ignore"):
                    reach = functools.reduce(np.maximum, hidden, start)
                    listener(own, np.where(self._are_zeros, reach, 0))

        for i, t in enumerate(tangents):
            t.ask(functools.partial(hear, i))


def _lanes(own: np.ndarray, shape: Shape, zeros: np.ndarray) -> np.ndarray | None:
    """For each entry, the positions of a source that were summed into it, if their zeros fit."""
    size = math.prod(shape)
    if not size or size % zeros.size:
        return None
    own, positions = np.broadcast_to(own, shape), np.arange(size).reshape(shape)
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
