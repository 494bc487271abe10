"""Events. At the time of one, g(t, y(t)) = 0, which is an implicit equation for that time."""

import functools
from collections.abc import Callable
from typing import NoReturn

import numpy as np
from scipy.optimize import OptimizeResult

from dualad._dual import as_array, value_of
from dualad._tangents.numeric import Array, Real
from dualad._transforms.directional import jvp
from dualad.scipy._shared.callbacks import Callback, frozen
from dualad.scipy._shared.results import Withheld, revalued
from dualad.scipy.integrate._moving_ends import advanced, crossing_time
from dualad.scipy.integrate._rates import Rates

_REACH = 1e-7  # the part of the span within which an event function must be about to reach zero


class Event:
    """One of the user's event functions. `on_values` is what SciPy gets in its place."""

    def __init__(self, function: Callable[..., object], args: tuple) -> None:
        self.callback, self._args = Callback(function), args
        self.on_values = functools.partial(self.callback.detached_values)
        for name in "terminal", "direction":
            if hasattr(function, name):
                setattr(self.on_values, name, getattr(function, name))

    def __call__(self, t: Real, y: Array) -> Array:
        return as_array(self.callback(t, y, *self._args)).reshape(())[()]

    def ends(self, count: int) -> bool:
        """Whether the solve stops when this event has occurred so many times."""
        return count == getattr(self.on_values, "terminal", None)

    def speed(self, t: float, y: np.ndarray, slope: np.ndarray, span: float) -> float:
        """The speed with which the function passes through zero; 0 if it jumps or rests there."""
        args = frozen(self._args)
        level, speed = jvp(
            lambda t, y: 1.0 * as_array(self.callback(t, y, *args)).reshape(()),
            (t, y),
            (1.0, slope.astype(y.dtype)),
        )
        level, speed = float(value_of(level)), float(value_of(speed))
        return speed if abs(level) <= _REACH * span * abs(speed) < np.inf else 0.0


def vary_events(
    result: OptimizeResult,
    events: list[Event],
    solution: Callable[[np.ndarray], Array],
    rate: Rates,
    span: tuple[float, float],
) -> Array | None:
    """Give `t_events` and `y_events` their derivatives. Returns the time of a terminal event."""
    ending = None
    for i, event in enumerate(events):
        plain_times, plain_states = result.t_events[i], result.y_events[i]
        if not len(plain_times):
            continue
        is_last = result.status == 1 and plain_times[-1] == span[1] and event.ends(len(plain_times))
        found, times, states = solution(plain_times), [], []
        for j, (t, y) in enumerate(zip(plain_times.tolist(), plain_states)):
            slope = np.array(value_of(rate(t, np.array(value_of(found[:, j])))))
            if not (speed := event.speed(t, y.copy(), slope, abs(span[1] - span[0]) + abs(t))):
                break
            times.append(crossing_time(event, rate, t, found[:, j], speed))
            states.append(advanced(rate, found[:, j], t, times[-1]))
        else:
            result.t_events[i] = revalued(as_array(times), plain_times)
            result.y_events[i] = revalued(np.stack(states), plain_states)
            ending = times[-1] if is_last else ending
            continue
        problem = _Untimed(f"The function of event {i} jumps or rests at zero at t = {t:.6g}")
        if is_last:
            problem._refuse()
        result.t_events[i] = result.y_events[i] = problem
    return ending


class _Untimed(Withheld):
    """Stands for the times and states of an event that has no derivative."""

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise RuntimeError(
            f"{self._name}, so the time of that event has no derivative. Write it as a smooth "
            "function that passes through zero, such as y[0] - level."
        )

    __array__ = __array_ufunc__ = __array_function__ = __getitem__ = __iter__ = __len__ = _refuse
