"""An ODE solved again on Duals, with steps that suit the derivatives as well as the value.

SciPy has solved for the value by now. This second solve is ordinary arithmetic, so it serves both
modes, closures and every order alike.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import NoReturn

import numpy as np

from dualad._dual import value_of
from dualad._tangents.numeric import Array, Real
from dualad.scipy._shared.callbacks import tags_of
from dualad.scipy._shared.gauges import NOISE, RESOLVED, Tolerance, raise_to, rounding_noise
from dualad.scipy._shared.results import not_converged
from dualad.scipy.integrate._branches import Audit, quiet
from dualad.scipy.integrate._rates import Rate
from dualad.scipy.integrate._steppers import Explicit, Implicit, Step
from dualad.scipy.integrate._switches import (
    SLIGHT,
    WAY_OUT,
    Patience,
    Probe,
    probe,
    switches,
    too_many,
)
from dualad.scipy.integrate._unseen import UnseenJumps

_SPAN = 24  # a step covers at most this many of the times that the solve for the value visited
_STIFF = 3  # an explicit step times the size of the Jacobian, when stability is what limits it
_FORCED = 50  # steps in a row that are too short to shorten, before the solve has failed
_CRAWL, _SLOW = 500, 1e-4  # likewise, steps within this part of t that pass none of SciPy's times
_HARMLESS = 2  # kinks of one call within a step, after which its other entries are taken for kinks
_OVERRATED = 40  # a head start this many times too large has spoiled a derivative
_DOUBT = 4  # after this many rejected steps, rounding error is measured


@dataclasses.dataclass
class Settings:
    """How the value was solved for. `stiff` says whether that took any Jacobian."""

    solver: str
    stiff: bool
    rtol: Real
    atol: Real
    max_step: float = np.inf
    dense_output: bool = False
    stops: np.ndarray | tuple[()] = ()  # times that no step may cross


class Trajectory:
    """The solution at plain times: those that were asked for at first, or any if it is dense."""

    def __init__(
        self, rate: Rate, y0: Array, span: tuple[float, float], times: Array, settings: Settings
    ) -> None:
        self._y0, self._sign = y0, 1.0 if span[1] >= span[0] else -1.0
        self._steps: list[Step] = []
        if span[0] != span[1] and len(y0):
            with quiet(), np.errstate(all="ignore"):  # a step that is too long may overflow
                wanted, trust = np.unique(self._sign * np.asarray(times)), 1.0
                while True:  # a second time only if a derivative begins with a short pulse
                    march = _March(rate, y0, span, settings, trust)
                    self._steps = list(march.steps(wanted))
                    if not (overrated := march.tolerance.overrated()) > _OVERRATED:
                        break
                    trust /= _OVERRATED * overrated
            march.audit.run(rate, span[0], y0.copy())
        self._starts = self._sign * np.array([step.start for step in self._steps])

    def __call__(self, times: np.ndarray) -> Array:
        """A column for each time."""
        if not (self._steps and len(times)):
            return np.repeat(self._y0[:, None], len(times), 1)
        own = np.maximum(np.searchsorted(self._starts, self._sign * times, "right") - 1, 0)
        order = np.argsort(own, kind="stable")
        used, firsts = np.unique(own[order], return_index=True)
        groups = np.split(times[order], firsts[1:])
        states = np.concatenate([self._steps[i](group) for i, group in zip(used, groups)])
        return states[np.argsort(order)].T


class _March:
    """The choice of steps. Times that are multiplied by `_sign` increase along the solve."""

    def __init__(
        self, rate: Rate, y0: Array, span: tuple[float, float], settings: Settings, trust: float
    ) -> None:
        """A derivative that begins is taken to go on for `trust` times the longest step."""
        self._trust = trust
        self._rate, self._y0, self._span, self._settings = rate, y0, span, settings
        self._sign = 1.0 if span[1] > span[0] else -1.0
        self._visited = np.unique(self._sign * np.array(rate.times, float))
        self._stops = np.unique(self._sign * np.r_[settings.stops, span[1]])
        self.tolerance = Tolerance(settings.rtol, settings.atol, y0)
        low, high = sorted(span)
        gaps = [min(8 * np.spacing(max(abs(t), 1e-100)), (high - low) / 2) for t in (low, high)]
        self._low, self._high = float(low + gaps[0]), float(high - gaps[1])
        self._longest, self.audit = 0.0, Audit(*span)
        self._fastest = np.zeros(len(y0))
        # Rates that start at zero, as 1 + tanh(t) does, rise at first in steps of one rounding.
        self._slowest = SLIGHT * rate.usual_sizes(len(y0))
        self._unseen = UnseenJumps(rate, rate.shaped, self.tolerance.rtol, high - low)
        self._rejected = self._forced = self._crawled = 0
        self._stepper: Explicit | Implicit = Explicit(self._inside, self.tolerance)

    def _inside(self, t: Real, y: Array) -> Array:
        """The rates, but never from the very ends of the span, where a control often switches."""
        at = t if type(t) is float else float(value_of(t))
        if not self._low <= at <= self._high:
            t = t - at + min(max(at, self._low), self._high)
        return self._rate(t, y)

    def _jacobian(self, t: float, y: np.ndarray) -> Array:
        return self._rate.jacobian(min(max(t, self._low), self._high), y)

    def steps(self, wanted: np.ndarray) -> Iterator[Step]:
        """Those that hold a wanted time, or all of them for a dense output."""
        (t, end), y, sign = self._span, self._y0, self._sign
        here, length = probe(self._inside, t, y), abs(end - t)
        taken, served, patience = 0, 0, 0 if self._settings.stiff else len(self._visited) + _SPAN
        while t != end:
            # A state at rest can hide from SciPy that its derivatives are stiff.
            if taken == patience:
                if not taken or length * abs(self._jacobian(t, value_of(y))).sum(0).max() > _STIFF:
                    self._stepper = Implicit(self._inside, self._jacobian, self.tolerance)
                else:
                    patience *= 2
            taken += 1
            t, y, length = self._advance(t, y, here.f, length)
            self._require_progress(here.t, t)
            there = probe(self._inside, t, y)
            self.audit.consider(here[:2], there[:2])
            polynomial = functools.cache(self._stepper.accept(there.f))
            here = self._past_switch(polynomial, here, there)
            t, y = here.t, here.y
            reached = int(np.searchsorted(wanted, sign * t, "right" if t == end else "left"))
            if self._settings.dense_output or reached > served:
                yield polynomial()
            served = reached

    def _require_progress(self, start: float, stop: float) -> None:
        before, after = np.searchsorted(self._visited, [self._sign * start, self._sign * stop])
        slow = before == after and abs(stop - start) < RESOLVED * (self._high - self._low)
        self._crawled = (self._crawled + 1) * (slow and abs(stop - start) < _SLOW * abs(stop))
        if self._crawled > _CRAWL:
            self._fail(f"They vary too quickly at t = {stop:.6g}. For a jump there: {WAY_OUT}")

    def _fail(self, reason: str) -> NoReturn:
        raise not_converged(f"{self._settings.solver}, on the sensitivity equations,", reason)

    def _past_switch(self, polynomial: Callable[[], Step], start: Probe, stop: Probe) -> Probe:
        """Where to go on from: the end of the step, or just past a jump in it whose time varies."""

        def path(t: float) -> Array:
            return polynomial()(np.array([t]))[0]

        self._fastest = np.fmax(self._fastest, abs(value_of(start.f)))
        between = switches(self._inside, path, start, stop, Patience(_HARMLESS), self._fastest)
        kinks, switch = next((x for x in enumerate(between) if x[1].matters()), (0, None))
        # Before that switch, or else the end, is where others may hide.
        if self._rate.tags() or tags_of(stop.y):
            last = switch.left if switch else stop
            a, b = (min(max(end.t, self._low), self._high) for end in (start, last))
            usual = np.fmax(self._fastest, abs(value_of(stop.f))) + self._slowest
            if abs(b - a) > RESOLVED * abs(stop.t - start.t):
                switch = self._unseen.overlooked(a, b, (start.y, last.y), path, usual) or switch
            if kinks and a != b and abs(stop.t - b) > RESOLVED * abs(stop.t - start.t):
                self._unseen.ramps.append(b)  # it may be the far end of a very short ramp
        if self._unseen.ramps:  # the stages may have missed it, so take the step again
            self._stops = np.union1d(self._stops, self._sign * self._unseen.ramps.pop())
            return start
        if switch is None:
            return stop
        self._unseen.followed.append(switch.right.t)
        if len(self._unseen.followed) > len(self._visited) + _SPAN:
            raise too_many(switch.right.t)
        return probe(self._inside, switch.right.t, switch.crossed())

    def _furthest(self, t: float) -> float:
        """Steps crowd where SciPy's did, so that they pass over no pulse that it found."""
        here = self._sign * t
        ahead = np.searchsorted(self._visited, here, "right") + _SPAN
        limit = self._stops[np.searchsorted(self._stops, here, "right")]
        return self._sign * float(min(limit, *self._visited[ahead : ahead + 1], np.inf))

    def _advance(
        self, t: float, y: Array, slope: Array, length: float
    ) -> tuple[float, Array, float]:
        """One step that is accurate enough: its end, the state there, and the next length."""
        stepper, furthest, growth = self._stepper, self._furthest(t), self._stepper.growth
        while True:
            shortest = 4 * np.spacing(max(abs(t), 1e-12 * self._longest))
            length = float(max(min(length, self._settings.max_step), shortest))
            stop = furthest if 1.01 * length >= abs(furthest - t) else t + self._sign * length
            h = abs(stop - t)
            self._longest = max(self._longest, h)
            self.tolerance.head_start = max(self._trust * self._longest / h, 1.0)
            state, excess = stepper.attempt(t, y, slope, stop - t)
            factor = 0.9 * max(excess, 1e-30) ** (-1 / stepper.order) if excess < np.inf else 0.0
            self._forced = (self._forced + 1) * (not excess <= 1 and length <= shortest)
            if self._forced and (self._forced > _FORCED or state is y or not excess < np.inf):
                reason = "vary too quickly" if excess < np.inf else "are not finite"
                self._fail(f"They {reason} at t = {t:.6g}. For a jump there: {WAY_OUT}")
            if excess <= 1 or self._forced:
                self.tolerance.passed(state)
                factor = min(factor, growth)
                return stop, state, h * (1.0 if 0.9 <= factor < stepper.inertia else factor)
            length, growth = h * max(factor, 0.2), 1.0
            self._rejected += 1
            if self._rejected % _DOUBT == 0:
                self._allow_for_rounding(t, y, h)

    def _allow_for_rounding(self, t: float, y: Array, h: float) -> None:
        # Near 0, the last digits of t are lost as soon as anything is added to it.
        reach, middle = max(abs(t), 1e3 * h) * (h > RESOLVED * abs(t)), t + self._sign * h / 2
        noise = rounding_noise(lambda k: self._inside(middle + (k - 1) * reach, k * y))
        effects = {key: NOISE * self._stepper.effect(push) for key, push in noise.items()}
        raise_to(self.tolerance.noise, effects)
