"""Jumps and kinks of y' = f(t, y) whose time varies. An integral is the case without a y.

Derivatives of f on either side know nothing of such a switch. Its time is the root of the margin
by which a branch was taken, and for as long as that time moves, one side's f stands in for the
other's. To first order this adds (f before - f after) times the move to the state.
"""

import collections
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from dualad._dual import value_of
from dualad._dual.context import activity, state
from dualad._errors import DerivativeLostError
from dualad._tangents.numeric import Array, Real
from dualad._transforms.directional import jvp
from dualad.scipy._shared.callbacks import tags_of
from dualad.scipy._shared.gauges import EPS, order_of, parts_of
from dualad.scipy.integrate._branches import Branches, watched
from dualad.scipy.integrate._moving_ends import advanced, crossing_time
from dualad.scipy.integrate._rates import Rates

_ROUNDING = 1e-10  # a change of f by this part of itself is no jump
SLIGHT = 1e-6  # nor, if it cannot be followed, is this: a square root leaves 1e-8 at its foot
_NEARBY = 1e-7  # the part of the time over which a margin should change more than at its switch
WAY_OUT = "Stop there with a terminal event and start again, or split the range there."


class Probe(NamedTuple):
    t: float
    y: Array
    f: Array
    branches: Branches


def probe(rate: Rates, t: float, y: Array) -> Probe:
    f, branches = watched(rate, t, y.copy())
    return Probe(t, y, f.copy(), branches)


class Switch:
    """Two probes that are as close as can be, and between which some branch changes."""

    def __init__(
        self, rate: Rates, left: Probe, right: Probe, ends: tuple[Probe, Probe], usual: Real
    ) -> None:
        self._rate, self.left, self.right, self._ends = rate, left, right, ends
        self._jump = self._relative_jump(np.reshape(usual, (-1, 1)))
        self._causes = list(self._moving()) if self._jump > _ROUNDING else []

    def _relative_jump(self, usual: np.ndarray) -> float:
        """In f, and in its derivatives below the highest, whose own jumps integrate as they are."""
        left, right, *ends = (parts_of(x.f) for x in (self.left, self.right, *self._ends))
        operands = [branch.operands for branch in self.left.branches]
        order, largest = order_of(tags_of(self.left.f, self.right.f, operands)), 0.0
        for key in left.keys() | right.keys():
            if len(key) < max(order, 1):
                found = [parts.get(key, np.zeros(1)) for parts in (left, right, *ends)]
                size = sum(map(np.abs, found)) + (0 if key else usual) + 1e-300
                change = abs(found[0] - found[1]) / size
                largest = max(largest, np.max(np.nan_to_num(change, nan=1.0)))
        return largest

    def _moving(self) -> Iterator[tuple[int, int]]:
        """The calls and entries that switch of themselves, not because their operands jump."""
        left, right, (start, stop) = self.left, self.right, self._ends
        h = math.copysign(_NEARBY * max(abs(left.t), abs(stop.t - start.t)), stop.t - start.t)
        earlier = probe(self._rate, left.t - h, left.y - h * value_of(left.f)).branches
        for i, entries in left.branches.changes(right.branches):
            here, there = left.branches[i], right.branches[i]
            before = earlier[i] if i < len(earlier) and earlier[i].resembles(here) else None
            steady = np.ones(here.side.shape, bool)
            for j, x in enumerate(map(value_of, here.operands)):
                if before and x.shape == there.operands[j].shape == before.operands[j].shape:
                    drift, change = (
                        abs(1.0 * x - value_of(y.operands[j])) for y in (before, there)
                    )
                    close = ~(change > drift + _ROUNDING * abs(x))
                    steady = steady & (close if x.shape == here.side.shape else close.all())
            yield from ((i, entry) for entry in entries[steady.ravel()[entries]].tolist())

    def matters(self) -> bool:
        return bool(self._causes)

    def is_clear(self) -> bool:
        """Whether it matters by more than an error that is to be expected anyway."""
        return self.matters() and self._jump > SLIGHT

    def crossed(self) -> Array:
        """The state at the right probe, with what the move of the switch does to it."""
        try:
            return self._crossed()
        except (_Obstacle, DerivativeLostError) as error:
            if not self.is_clear():
                return self.right.y
            reason = error if isinstance(error, _Obstacle) else "the function needs a plain t"
            raise RuntimeError(
                f"There is a jump or kink at t = {self.right.t:.6g} whose position varies, and its "
                f"effect cannot be followed, because {reason}. {WAY_OUT}"
            ) from error

    def _crossed(self) -> Array:
        rate, left, right, (first, *others) = self._rate, self.left, self.right, self._causes

        def margin(t: Real, y: Array) -> Array:
            return self._margin(watched(rate, t, y.copy())[1], *first)

        y = np.array(value_of(left.y))
        before, after = (
            float(value_of(jvp(margin, (left.t, y), (1.0, np.array(value_of(f), y.dtype)))[1]))
            for f in (left.f, right.f)
        )
        if not (np.isfinite(before) and np.sign(before) == np.sign(after) != 0):
            raise _Obstacle("the solution touches it or slides along it")
        t = crossing_time(margin, rate, left.t, left.y, before)
        y = advanced(rate, left.y, left.t, t)
        branches = watched(rate, t, y.copy())[1] if others else left.branches
        for cause in others:
            moves = parts_of(self._margin(left.branches, *cause))
            for key, part in parts_of(self._margin(branches, *cause)).items():
                size = abs(moves.get(key, 0)) + abs(moves.get(key[-1:], np.zeros(1))).max()
                if key and (abs(part) > SLIGHT * size).any():
                    raise _Obstacle("two switches coincide there, and would move apart")
        return advanced(rate, right.y + (y - left.y), right.t + (t - left.t), right.t)

    def _margin(self, branches: Branches, i: int, entry: int) -> Array:
        """With a varying t there may be more branches, so the call is known by its operands."""
        here, there = self.left.branches[i], self.right.branches[i]
        twins = [j for j, branch in enumerate(self.left.branches) if branch.is_same_call(here)]
        found = [branch for branch in branches if branch.is_same_call(here)]
        if len(found) != len(twins):
            raise _Obstacle("it coincides with a switch at a fixed time")
        margins = found[twins.index(i)].margins(there)
        if margins is None:
            raise _Obstacle(f"it comes from {here.name}, and not from a comparison")
        return margins.ravel()[entry]


class _Obstacle(Exception):
    pass


def too_many(t: float) -> RuntimeError:
    return RuntimeError(
        f"By t = {t:.6g} there are more jumps whose position varies than the solver has noticed, "
        "as when a search or a table with fine steps gives the function's value. Find roots with "
        f"dualad.scipy.optimize, and interpolate tables. For a true jump: {WAY_OUT}"
    )


class Patience:
    """A call that has switched `limit` times to no effect, as a ramp on a long vector does, is
    `muted`. Calls go by their place in the callback, and -1 stands for their number."""

    def __init__(self, limit: float) -> None:
        self._limit, self._counts = limit, collections.Counter[int]()
        self.muted: set[int] = set()

    def spend(self, switch: Switch) -> None:
        changes = switch.left.branches.changes(switch.right.branches)
        self._counts.update([i for i, _ in changes if i not in self.muted] or [-1])
        self.muted = {i for i, count in self._counts.items() if count >= self._limit}


def switches(
    rate: Rates,
    path: Callable[[float], Array],
    start: Probe,
    stop: Probe,
    patience: Patience,
    usual: Real = 0.0,
) -> Iterator[Switch]:
    """Those between two probes, in order. A jump is measured by f there and its `usual` size."""
    left = start
    while not left.branches.agree(stop.branches, patience.muted):
        left, right = _bracket(lambda t: probe(rate, t, path(t)), left, stop, patience.muted)
        yield (switch := Switch(rate, left, right, (start, stop), usual))
        if not switch.matters():
            patience.spend(switch)
        left = right


def _bracket(
    at: Callable[[float], Probe], start: Probe, stop: Probe, muted: set[int]
) -> tuple[Probe, Probe]:
    """The probes on either side of a change of branch. A margin, if there is one, speeds it up."""
    ends, active = [start, stop], state.active
    changed = (change for change in start.branches.changes(stop.branches) if change[0] not in muted)
    i, entries = next(changed, (None, None))

    def distance(t: float) -> float:
        with activity(active):
            found = start if t == start.t else stop if t == stop.t else at(t)
        passed = not found.branches.agree(start.branches, muted)
        if abs(t - ends[not passed].t) < abs(ends[0].t - ends[1].t):
            ends[passed] = found
        size = 1.0
        if (
            i is not None
            and i < len(found.branches)
            and found.branches[i].resembles(stop.branches[i])
        ):
            own = found.branches[i]._replace(side=start.branches[i].side)
            margins = own._replace(operands=tuple(map(value_of, own.operands))).margins(
                stop.branches[i]
            )
            size = 1.0 if margins is None else abs(np.ravel(margins)[entries]).min()
        return (float(size) if 0 < size < np.inf else 1e-300) * (1 if passed else -1)

    width = EPS * abs(stop.t - start.t)
    with activity(False), np.errstate(all="ignore"):
        brentq(distance, start.t, stop.t, xtol=width + 1e-300, maxiter=200, disp=False)
        while abs(ends[0].t - ends[1].t) > width:
            if (middle := (ends[0].t + ends[1].t) / 2) in (ends[0].t, ends[1].t):
                break
            distance(middle)
    left, right = ends
    # At its very switch, `sign` has a third value and `maximum` a third slope. Step over that.
    gap = right.t - left.t
    while abs(gap := 2 * gap) < min(abs(stop.t - left.t), width / _ROUNDING) and any(
        right.branches[i].is_undecided().ravel()[entries].any()
        for i, entries in left.branches.changes(right.branches)
    ):
        right = at(left.t + gap)
    return left, right
