"""The sensitivity equations: if y' = f(t, y), then the jet of y changes by the jet of f.

SciPy has solved for the value by now. This second solve has the value and each derivative as
blocks of one state. Each block is divided by its size next to y, so the tolerances for y serve all.
"""

import dataclasses
import itertools
from typing import Any

import numpy as np
from scipy.integrate import BDF, DOP853, LSODA, OdeSolution, Radau, solve_ivp

from dualad._dual import value_of
from dualad._dual.context import activity
from dualad.scipy._shared.callbacks import tags_of
from dualad.scipy._shared.wrapping import not_converged
from dualad.scipy.integrate._jets import Jets
from dualad.scipy.integrate._rates import Rate

_EPS = np.finfo(float).eps
_WORKING_COPIES = 24  # of the state, in a solver
_PASSES = 3
_DENSE = 256  # the largest state for LSODA, which takes no sparse Jacobian


@dataclasses.dataclass
class Settings:
    """How the value was solved for. `stiff` says whether that took any Jacobian."""

    solver: str
    method: Any
    stiff: bool
    rtol: Any
    atol: Any
    options: dict[str, Any]
    dense_output: bool = False
    stops: Any = ()  # times that no step may cross


class Sensitivities:
    """`y` is the solution at `times` as a Dual, given SciPy's `values` there, a column for each."""

    def __init__(
        self, rate: Rate, y0: Any, span: Any, times: np.ndarray, values: Any, settings: Settings
    ) -> None:
        self._rate, self._span, self._settings, self._n = rate, span, settings, len(y0)
        self._samples = {
            t: y
            for t, y in rate.samples().items()
            if min(span) <= t <= max(span) and np.isfinite(y).all()
        } | {span[0]: value_of(y0)}
        self._set_tolerances()
        order = np.sign(span[1] - span[0]) or 1
        visited, place = np.unique(order * np.r_[times, span, list(self._samples)], False, True)
        self._times, wanted = order * visited, place[: len(times)]
        self._stops = [*settings.stops, *dict(rate.news)]
        found = self._discovered(y0)
        astray = abs(found[:, wanted, 0] - values) / self._typical[:, None]
        if (astray > min(1e3 * self._rtol, 0.2)).any():
            # It may have stepped over a pulse. The samples crowd where the value took most work.
            self._stops += self._samples
            found = self._discovered(y0)
        self.y = self._jets.unpack(found[:, wanted])

    def __call__(self, times: np.ndarray) -> Any:
        """The dense output."""
        self._jets.reserve(self._n * len(times))
        with activity(False):
            return self._jets.unpack(self._as_jets(self._dense(times)))

    def _set_tolerances(self) -> None:
        rtol, sizes = self._settings.rtol, abs(np.array(list(self._samples.values())))
        self._rtol = max(np.min(rtol), 100 * _EPS)
        # No component is held much more tightly than its value ever was, nor to zero.
        least = np.maximum(sizes.min(0) / 100, 1e-30 * sizes.max(0) + 1e-100)
        self._atol = np.maximum(self._settings.atol, self._rtol * least)
        self._typical = sizes.max(0) + self._atol / self._rtol

    def _as_jets(self, states: np.ndarray) -> np.ndarray:
        """From the solver's states, a column for each time, to jets of shape (n, times)."""
        blocks = states.reshape(self._jets.size, self._n, states.shape[1])
        return blocks.transpose(1, 2, 0) * self._scale

    def _discovered(self, y0: Any) -> np.ndarray:
        """Solve, and start again whenever f turns out to bring a further tag."""
        self._jets = Jets(self._rate.tags() | tags_of(y0))
        while True:
            self._jets.reserve(self._n * (len(self._times) + _WORKING_COPIES))
            found = self._scaled(self._jets.pack(y0))
            if not self._jets.missed:
                return found
            self._jets = self._jets.widened()

    def _scaled(self, start: np.ndarray) -> np.ndarray:
        """Solve, and start again if a derivative turns out far smaller than was guessed."""
        jets = self._jets
        if len(self._times) == 1 or not self._n:
            self._scale = np.ones(jets.size)
            self._dense = lambda times: np.repeat(start.T.reshape(-1, 1), len(times), 1)
            return self._as_jets(self._dense(self._times))
        sizes, least = self._guessed_sizes(start)
        found = start
        for _ in range(0 if jets.missed else _PASSES):
            self._scale = jets.products(np.ldexp(1.0, np.frexp(sizes)[1] - 1))
            found = self._as_jets(self._integrated((start / self._scale).T.ravel()))
            seen = (abs(found).max(1) / self._typical[:, None]).max(0)
            seen = np.where(seen > least, np.minimum(seen, sizes), sizes)
            if jets.missed or (jets.products(seen / sizes) > 0.1).all():
                break
            sizes = seen
        return found

    def _guessed_sizes(self, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How large each derivative may be next to y, and below what it would be rounding error.

        A parameter that cancels, as the mass of a pendulum does, leaves a derivative that is all
        rounding error, which no solver can follow to within a part of itself. It is told from a
        small derivative by the way it jumps when the point moves in its last digits.
        """
        jets, (low, high), typical = self._jets, sorted(self._span), self._typical[:, None]
        forcing, largest_jump, jumps = np.zeros((3, jets.size))
        for t, y in self._samples.items():
            points = [(min(max(t * k, low), high), y * k) for k in 1 - _EPS * np.array([0, 3, 7])]
            near = np.array([jets.pack(self._rate(*point)) for point in points])
            near = np.where(np.isfinite(near), near, 0) / typical
            size, change = abs(near).max((0, 1)), abs(np.diff(near, axis=0)).max(1)
            forcing = np.maximum(forcing, size)
            largest_jump = np.maximum(largest_jump, change.max(0))
            jumps += (change > size / 10).sum(0)
        noise = (jumps > 1) & (largest_jump > forcing / 100)
        forcing /= max(forcing[0], 1 / (high - low))  # times how long y takes to change
        guess = np.maximum((abs(start) / typical).max(0), forcing / 10)
        least = np.where(noise, 1e6 * forcing, np.where(guess == 0, 1e-12, 0))
        return np.where(guess > least, guess, np.where(noise, forcing / _EPS, 1.0)), least

    def _integrated(self, state: np.ndarray) -> np.ndarray:
        """The states at our times, a column for each."""
        jets, scale, settings = self._jets, self._scale, self._settings
        method, options = self._method(), settings.options
        solver = f"{settings.solver}, on the sensitivity equations,"

        def rate(t: float, state: np.ndarray) -> np.ndarray:
            y = jets.unpack(state.reshape(jets.size, -1).T * scale)
            return (jets.pack(self._rate(t, y)) / scale).T.ravel()

        def jacobian(t: float, state: np.ndarray) -> Any:
            matrix = self._rate.jacobian(t, state.reshape(jets.size, -1).T * scale, jets, scale)
            return matrix.toarray() if issubclass(method, LSODA) else matrix

        if not np.isfinite(rate(self._span[0], state)).all():  # a solver would never return
            raise not_converged(solver, "They are not finite at the start.")
        if issubclass(method, Radau | BDF | LSODA):
            options = options | {"jac": jacobian}
        # All but LSODA average the error over the state, where idle blocks would hide a busy one.
        spare = 1 if issubclass(method, LSODA) else np.sqrt(jets.size)
        rtol, atol = max(self._rtol / spare, 100 * _EPS), np.tile(self._atol / spare, jets.size)
        (low, high), columns, pieces = sorted(self._span), [], []
        stops = sorted({t for t in self._stops if low < t < high}, reverse=self._span[0] > low)
        for leg in itertools.pairwise([self._span[0], *stops, self._span[1]]):
            own = (min(leg) <= self._times) & (self._times <= max(leg)) & (self._times != leg[1])
            times = np.r_[self._times[own], leg[1]]
            with activity(False):
                result = solve_ivp(
                    rate, leg, state, method, times, settings.dense_output,
                    rtol=rtol, atol=atol, **options,
                )  # fmt: skip
            if not (result.success and np.isfinite(result.y).all()):
                reason = "They are not finite." if result.success else result.message
                raise not_converged(solver, reason)
            state = result.y[:, -1]
            columns.append(result.y[:, :-1])
            pieces.append(result.sol)
        if settings.dense_output:
            ends = np.concatenate([self._span[:1], *(piece.ts[1:] for piece in pieces)])
            self._dense = OdeSolution(ends, [x for piece in pieces for x in piece.interpolants])
        return np.column_stack([*columns, state])

    def _method(self) -> Any:
        method = self._settings.method
        if issubclass(method, LSODA) and self._n * self._jets.size > _DENSE:
            return BDF if self._settings.stiff else DOP853
        return method
