"""Initial value problems. SciPy solves for the value, then once more for the sensitivities."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.integrate
import scipy.sparse
from scipy.integrate import ODEintWarning, OdeSolution
from scipy.optimize import OptimizeResult

from dualad._dual import as_array, constant, value_of, varies
from dualad._dual.context import activity
from dualad._tangents.numeric import Array
from dualad.scipy._shared.callbacks import on_values, tags_of
from dualad.scipy._shared.calls import Call, replacing
from dualad.scipy._shared.results import Withheld, not_converged, revalued
from dualad.scipy._shared.strictness import MORE_WORK, is_strict, tightened
from dualad.scipy._shared.wrapping import double_array
from dualad.scipy.integrate._events import Event, vary_events
from dualad.scipy.integrate._moving_ends import advanced, from_inside
from dualad.scipy.integrate._rates import Rate, Rates
from dualad.scipy.integrate._trajectories import Settings, Trajectory

_BEYOND = 0.01  # the part of a step by which a dense output may be asked to reach past its end
_SUCCESS = "Integration successful.", "Nothing was done; the integration time was 0."


@replacing(scipy.integrate, "solve_ivp")
def solve_ivp(call: Call) -> OptimizeResult:
    """`scipy.integrate.solve_ivp`, in `y0`, the times, `args` and whatever `fun` closes over.

    The times and states of events vary too, also with what the event functions close over.

    >>> def remaining(k):
    ...     return solve_ivp(lambda t, y: -k * y, (0, 1), [1.0], rtol=1e-8).y[0, -1]
    >>> print(f"{dualad.grad(remaining)(1.0):.4f}")
    -0.3679
    """
    t_span, y0, t_eval, events = (call[name] for name in ("t_span", "y0", "t_eval", "events"))
    args, options = call["args"], call["options"] or {}
    rate = Rate(call["fun"], () if args is None else args, vectorized=call["vectorized"])
    given = [] if events is None else [events] if callable(events) else events
    watched = [Event(event, rate.args) for event in given]
    options = {name: on_values(x) if name == "jac" else value_of(x) for name, x in options.items()}
    tolerances = options.get("rtol", 1e-3), options.get("atol", 1e-6)
    if is_strict():
        options["rtol"], options["atol"] = tolerances = tightened(*tolerances)
    with rate.running():
        result = call.run(
            fun=rate.on_values,
            events=None if events is None else [event.on_values for event in watched],
            args=None if args is None else rate.frozen_args,
            options=options,
        )
    if not (rate.tags() or tags_of(t_span, y0, t_eval) or any(e.callback.tags for e in watched)):
        return result
    call.require(result.success, result.message)

    (t0, t1), (start, stop) = t_span, map(float, value_of(t_span))
    found = np.concatenate([[], *(result.t_events or ())])
    if result.status == 1:
        stop = float(found[np.argmax(abs(found - start))])
    longest = options.get("max_step", np.inf)
    settings = Settings("solve_ivp", result.njev > 0, *tolerances, longest, call["dense_output"])
    rate.require_repeatable("solve_ivp", np.max(settings.rtol))
    if len(found) or tags_of(t1 if t_eval is None else t_eval):
        _tighten(settings)
    edge = from_inside(rate, start, stop)
    y0 = advanced(edge, double_array(y0).flatten(), t0, start)
    rate.pattern = _pattern(rate, len(y0), **options)
    times = np.asarray(result.t, float)
    solution = Trajectory(rate, y0, (start, stop), np.r_[times, found], settings)
    ending = vary_events(result, watched, solution, edge, (start, stop))
    if result.status == 1:
        assert ending is not None
        t1 = ending
    moving = as_array(t_eval)[: len(times)] if t_eval is not None else [t0, *times[1:-1], t1]
    if settings.dense_output:
        result.sol = _Solution(result.sol, solution, edge, t0, t1)
    if len(times):
        result.t = revalued(as_array(moving), result.t) if tags_of(moving) else result.t
        result.y = revalued(_at_times(edge, solution(times), moving), result.y)
    return result


def _pattern(rate: Rate, n: int, **options: Any) -> Callable[[float, np.ndarray], object] | None:
    """What the user's options say about where the Jacobian is nonzero."""
    own, sparsity, *band = map(options.get, ("jac", "jac_sparsity", "lband", "uband"))
    if any(width is not None and width >= 0 for width in band):
        lower, upper = (min(max(width or 0, 0), n - 1) for width in band)
        offsets = np.arange(-lower, upper + 1)
        sparsity = scipy.sparse.dia_array((np.ones((len(offsets), n)), offsets), shape=(n, n))
    elif callable(own):
        return lambda t, y: own(t, y, *rate.frozen_args)
    elif own is not None:
        sparsity = own
    return None if sparsity is None else lambda t, y: sparsity


def _tighten(settings: Settings) -> None:
    """A moving output time needs f(t, y), in which a stiff system magnifies the error of y."""
    if settings.stiff:
        factor = np.clip(1e-12 / max(np.min(settings.rtol), 1e-12), 1e-4, 1)
        settings.rtol = np.multiply(settings.rtol, factor)
        settings.atol = np.multiply(settings.atol, factor)


def _at_times(rate: Rates, y: Array, times: Array | list[Array]) -> Array:
    """y has a column for the value of each time."""
    y = constant(y)
    for i, t in enumerate(times if tags_of(times) else ()):
        if varies(t):
            y[:, i] = advanced(rate, y[:, i], value_of(t), t)
    return y


class _Solution(OdeSolution):
    """A dense output with derivatives, in the time at which it is called as well."""

    def __init__(
        self, values: OdeSolution, solution: Trajectory, rate: Rates, t0: Array, t1: Array
    ) -> None:
        self.__dict__.update(vars(values))
        self._values, self._solution, self._rate = values, solution, rate
        self.ts = as_array([t0, *values.ts[1:-1], t1])
        self.ts_sorted = self.ts if self.ascending else self.ts[::-1]
        self.t_min, self.t_max = self.ts_sorted[0], self.ts_sorted[-1]
        self.interpolants = Withheld("`sol.interpolants` of solve_ivp")
        steps = np.linspace(0, len(values.ts) - 1, min(len(values.ts), 8)).astype(int)
        with activity(False):
            self._points = [(float(t), values(t)) for t in values.ts[steps]]
        self._slopes = self._sampled()

    def _sampled(self) -> np.ndarray:
        return np.array([np.array(value_of(self._rate(t, y.copy()))) for t, y in self._points])

    def __call__(self, t: Array) -> Array:
        with activity(False):
            value = np.array(self._values(value_of(t)))
        times, ends = as_array(t).ravel(), value_of(self.ts_sorted)
        first, last = _BEYOND * np.diff(ends)[[0, -1]]
        if np.any((value_of(times) < ends[0] - first) | (value_of(times) > ends[-1] + last)):
            raise RuntimeError(
                f"`sol` has no derivative outside the span of the solve, from {ends[0]:.6g} to "
                f"{ends[-1]:.6g}, where its value is no solution either. Solve over a longer span, "
                "or clip the times to `sol.t_min` and `sol.t_max`."
            )
        if varies(times) and not np.allclose(self._sampled(), self._slopes, 1e-9, 0, True):
            raise RuntimeError(
                "The derivative of `sol` in its time calls `fun` again, and `fun` has changed "
                "since the solve, as when it closes over a loop's variable. Pass that variable in "
                "`args`, and do not write to it afterwards."
            )
        return revalued(_at_times(self._rate, self._solution(value_of(times)), times), value)


@replacing(scipy.integrate, "odeint")
def odeint(call: Call) -> Array | tuple[Array, dict[str, object]]:
    """`scipy.integrate.odeint`, in `y0`, `t`, `args` and whatever `func` closes over.

    >>> def remaining(k):
    ...     return odeint(lambda y, t: -k * y, [1.0], [0.0, 1.0])[-1, 0]
    >>> print(f"{dualad.grad(remaining)(1.0):.4f}")
    -0.3679
    """
    rate, y0, t = Rate(call["func"], call["args"], call["tfirst"]), call["y0"], call["t"]
    rtol, atol = (1.49012e-8 if x is None else value_of(x) for x in (call["rtol"], call["atol"]))
    mxstep = call["mxstep"]
    if is_strict():
        (rtol, atol), mxstep = tightened(rtol, atol), MORE_WORK * (mxstep or 500)
    options = {"args": rate.frozen_args, "rtol": rtol, "atol": atol, "mxstep": mxstep}
    try:
        with rate.running():
            value, info = call.run(func=rate.on_values, full_output=True, **options)
    except ODEintWarning as warning:  # warnings are errors here
        if (rate.tags() or tags_of(y0, t)) and str(warning) not in _SUCCESS:
            raise not_converged("odeint", warning) from None
        raise
    if not (rate.tags() or tags_of(y0, t)):
        return (value, info) if call["full_output"] else value
    call.require(info["message"] in _SUCCESS, info["message"])

    t, times = as_array(t), np.asarray(value_of(t), float)
    stops = () if call["tcrit"] is None else np.ravel(value_of(call["tcrit"]))
    longest = value_of(call["hmax"]) or np.inf
    settings = Settings("odeint", info["nje"].any(), rtol, atol, longest, stops=stops)
    rate.require_repeatable("odeint", np.max(settings.rtol))
    if tags_of(t[1:]):
        _tighten(settings)
    edge = from_inside(rate, times[0], times[-1])
    y0 = advanced(edge, double_array(y0).flatten(), t[0], times[0])
    rate.pattern = _pattern(rate, len(y0), lband=call["ml"], uband=call["mu"])
    solution = Trajectory(rate, y0, (float(times[0]), float(times[-1])), times, settings)
    value = revalued(_at_times(edge, solution(times), t).T, value)
    return (value, info) if call["full_output"] else value
