"""Adaptive Gauss quadrature on Duals, with panels that suit the derivatives as well as the value.

The integral is a sum of the integrand's values with constant weights, so it serves both modes and
every order.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple, NoReturn

import numpy as np
from numpy.polynomial import legendre
from scipy.special import spherical_jn

from dualad._dual import as_array, value_of
from dualad._dual.context import activity
from dualad._tangents.numeric import Array, Real
from dualad.scipy._shared.gauges import (
    EPS,
    NOISE,
    RESOLVED,
    Parts,
    parts_of,
    raise_to,
    rounding_noise,
)
from dualad.scipy._shared.results import not_converged

_DEGREES = np.arange(22)  # the last two are the first that QUADPACK's own estimate sees
_NODES, _WEIGHTS = legendre.leggauss(len(_DEGREES))
_SERIES = (_DEGREES[:, None] + 0.5) * legendre.legvander(_NODES, _DEGREES[-1]).T * _WEIGHTS
_MODES = 6  # the most geometric series that an extrapolation removes
_REACH = 6  # doublings of the range towards infinity, before any extrapolation is believed
_TERMS = 200  # halvings or doublings of the range, before they are taken to diverge
_FAINT = 1e-60  # what is this part of the integral adds nothing to its derivatives either
_DOUBT = 8  # after this many rejected panels, rounding error is measured


class Wave(NamedTuple):
    """The weight cos(frequency t - phase)."""

    frequency: float
    phase: float


class _Panel(NamedTuple):
    low: float
    high: float
    integral: Array
    errors: Parts


class Quadrature:
    """Integrals of f, which takes a vector of points, to within `share` of the area under |f|.

    f may be singular at the `points`. It is evaluated on `budget` panels at most.
    """

    def __init__(
        self,
        f: Callable[[np.ndarray], Array],
        points: set[float],
        share: float,
        budget: int,
        wave: Wave | None = None,
    ) -> None:
        self._f, self._points, self._share, self._budget = f, points, share, budget
        self._wave, self._rejected = wave, 0
        self._areas: Parts = {}
        self._noise: Parts = {}

    def over(self, cuts: list[float]) -> Array:
        """From the first cut to the last, starting with the panels between them. Both ends may be
        infinite, if there are two finite cuts."""
        finite = [t for t in cuts if np.isfinite(t)]
        areas: Parts = {}
        panels = [self._panel(low, high, areas) for low, high in itertools.pairwise(finite)]
        raise_to(self._areas, areas)
        parts = [self._refined(panel) for panel in panels]
        for end, near, far in (cuts[0], finite[-1], finite[0]), (cuts[-1], finite[0], finite[-1]):
            if np.isinf(end):
                parts.append(self._limit(self._outwards(near, far), _REACH))
        return np.sum(as_array(parts))

    def _panel(self, low: float, high: float, areas: Parts | None = None) -> _Panel:
        self._budget -= 1
        if self._budget < 0:
            _fail("It needs too many intervals. Raise `limit`, or split the range.")
        middle, half = (low + high) / 2, (high - low) / 2
        values = self._f(middle + half * _NODES)
        parts = parts_of(values)
        if self._areas and not all(np.isfinite(part).all() for part in parts.values()):
            # Far in a tail, as of 1 / expm1(t), derivatives overflow just before the value does.
            size = abs(value_of(values))
            if 0 < size.max() < np.inf:
                values = np.where((size > 0) & (size * half < _FAINT * self._areas[()]), 0, values)
                parts = parts_of(values)
        if not all(np.isfinite(part).all() for part in parts.values()):
            _fail(f"It is not finite between {low:.6g} and {high:.6g}.")
        own = {key: half * _WEIGHTS @ abs(part) for key, part in parts.items()}
        raise_to(self._areas, own)
        if areas is not None:
            areas |= {key: areas.get(key, 0) + area for key, area in own.items()}
        errors = {key: half * abs(_SERIES[-2:] @ part).sum(0) for key, part in parts.items()}
        return _Panel(low, high, half * self._weights(middle, half) @ values, errors)

    def _weights(self, middle: float, half: float) -> np.ndarray:
        if self._wave is None:
            return _WEIGHTS
        # The integral of P_n(x) exp(i w x) from -1 to 1 is 2 i**n j_n(w), whatever w is.
        frequency, phase = self._wave
        with activity(False):
            moments = 2 * spherical_jn(_DEGREES, frequency * half)
        return moments * np.cos(frequency * middle - phase + np.pi / 2 * _DEGREES) @ _SERIES

    def _bound(self, key: tuple) -> np.ndarray:
        return self._share * (self._areas[key] + 1e-300) + self._noise.get(key, 0) + 1e-300

    def _accurate(self, panel: _Panel) -> bool:
        low, high, _, errors = panel
        # A panel that cannot be halved may hold a jump, but not much of the integral.
        slack = 1 if _divisible(low, high) else 1e4
        if all((error <= slack * self._bound(key)).all() for key, error in errors.items()):
            return True
        if slack > 1:
            _fail(
                f"It is singular near {low:.6g}. Give a fixed singularity in `points`. If it "
                "moves, split the range there and change variables so that it stays in place."
            )
        self._rejected += 1
        if self._rejected % _DOUBT == 1 and high - low > RESOLVED * abs(low):
            nodes = low + (high - low) * np.array([0.3, 0.6])
            noise = rounding_noise(lambda k: self._f(k * nodes)).items()
            raise_to(self._noise, {key: NOISE * (high - low) * x.max(0) for key, x in noise})
        return False

    def _refined(self, panel: _Panel) -> Array:
        parts, waiting = [], [panel]
        while waiting:
            low, high, integral, _ = panel = waiting.pop()
            if self._accurate(panel):
                parts.append(integral)
            elif (low in self._points) != (high in self._points):
                parts.append(self._limit(self._inwards(panel), 0))
            else:
                middle = (low + high) / 2
                waiting += self._panel(low, middle), self._panel(middle, high)
        return parts[0] if len(parts) == 1 else np.sum(as_array(parts))

    def _inwards(self, panel: _Panel) -> Iterator[Array]:
        """Better and better integrals of a panel, as its part at a singular end is halved."""
        settled: Real = 0.0
        while True:
            middle = (panel.low + panel.high) / 2
            halves = self._panel(panel.low, middle), self._panel(middle, panel.high)
            panel, outer = halves if panel.low in self._points else halves[::-1]
            settled = settled + self._refined(outer)
            yield settled + panel.integral
            if self._accurate(panel):
                return

    def _outwards(self, origin: float, start: float) -> Iterator[Array]:
        """Integrals from `start` to points at double and double the distance from the origin."""
        total: Real = 0.0
        period = 2 * np.pi / self._wave.frequency if self._wave and self._wave.frequency else 0.0
        while True:
            stop = origin + 2 * (start - origin)
            if period and abs(stop - origin) >= period:  # in step with the wave from here on
                stop = origin + period * round((stop - origin) / period)
            total = total + self._refined(self._panel(min(start, stop), max(start, stop)))
            start = stop
            if abs(stop - origin) >= period:
                yield total

    def _limit(self, sequence: Iterator[Array], least: int) -> Array:
        """The last of a sequence, or where it is heading once that has become clear."""
        terms, guesses = [], []
        for term in itertools.islice(sequence, _TERMS):
            terms.append(term)
            if len(terms) < 3:
                continue
            recent = as_array(terms[-2 * _MODES - 2 :])
            scaled = np.hstack([x / self._bound(key) for key, x in parts_of(recent).items()])
            weights = _extrapolation(scaled)
            guesses.append(weights @ recent[-len(weights) :])
            before, last = abs(np.diff(scaled[-3:], axis=0))
            if len(terms) >= max(least, 5) and (last < np.maximum(0.9999 * before, 1)).all():
                moves = parts_of(np.diff(as_array(guesses[-3:])))
                if all((abs(x) <= self._bound(key)).all() for key, x in moves.items()):
                    return guesses[-1]
        if len(terms) == _TERMS:
            _fail("Its integral diverges, or converges too slowly.")
        return terms[-1]


def _extrapolation(terms: np.ndarray) -> np.ndarray:
    """Weights on the last rows that sum to 1 and cancel the geometric series in every column.

    This is reduced rank extrapolation. Unlike QUADPACK's own, it is linear once they are chosen.
    """
    steps = np.diff(terms, axis=0)
    steps = np.hstack([steps.real, steps.imag])
    modes = len(steps) // 2
    if (abs(steps[-2:]) < 1).all():
        return np.ones(1)
    windows = np.lib.stride_tricks.sliding_window_view(steps, modes + 1, 0).reshape(-1, modes + 1)
    earlier = np.linalg.lstsq(windows[:, -1:] - windows[:, :-1], windows[:, -1], 1e-13)[0]
    return np.r_[earlier, 1 - earlier.sum()]


def _divisible(low: float, high: float) -> bool:
    """Whether the nodes of each half would still lie apart, and inside it."""
    return high - low > 1e3 * EPS * max(abs(low), abs(high), 1e-100)


def _fail(reason: str) -> NoReturn:
    raise not_converged("quad, on the derivative of the integrand,", reason)
