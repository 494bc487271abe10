"""Initial value problems. SciPy solves for the value, then once more for the sensitivities."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from scipy.integrate import ODEintWarning, OdeSolution, OdeSolver
from scipy.integrate import odeint as _odeint
from scipy.integrate import solve_ivp as _solve_ivp
from scipy.optimize import OptimizeResult

from dualad._dual import as_array, constant, value_of, varies
from dualad._dual.context import activity
from dualad._tangents.numeric import Array, Real
from dualad.scipy._shared.callbacks import on_values, tags_of
from dualad.scipy._shared.results import Withheld, not_converged, revalued
from dualad.scipy._shared.strictness import MORE_WORK, is_strict, tightened
from dualad.scipy._shared.wrapping import double_array, inspected
from dualad.scipy.integrate._events import Event, vary_events
from dualad.scipy.integrate._moving_ends import advanced, from_inside
from dualad.scipy.integrate._rates import Rate, Rates
from dualad.scipy.integrate._trajectories import Settings, Trajectory

_BEYOND = 0.01  # the part of a step by which a dense output may be asked to reach past its end
_SUCCESS = "Integration successful.", "Nothing was done; the integration time was 0."


@inspected
def solve_ivp(
    fun: Callable[..., ArrayLike],
    t_span: Array,
    y0: Array,
    method: str | type[OdeSolver] = "RK45",
    t_eval: ArrayLike | None = None,
    dense_output: bool = False,
    events: Callable[..., float] | Sequence[Callable[..., float]] | None = None,
    vectorized: bool = False,
    args: tuple | None = None,
    **options: Any,
) -> OptimizeResult:
    """`scipy.integrate.solve_ivp`, in `y0`, the times, `args` and whatever `fun` closes over.

    The times and states of events vary too, also with what the event functions close over.

    >>> import dualad
    >>> from dualad.scipy.integrate import solve_ivp
    >>> def remaining(k):
    ...     return solve_ivp(lambda t, y: -k * y, (0, 1), [1.0], rtol=1e-8).y[0, -1]
    >>> print(f"{dualad.grad(remaining)(1.0):.4f}")
    -0.3679
    """
    rate = Rate(fun, () if args is None else args, vectorized=vectorized)
    given = [] if events is None else [events] if callable(events) else events
    watched = [Event(event, rate.args) for event in given]
    options = {name: on_values(x) if name == "jac" else value_of(x) for name, x in options.items()}
    tolerances = options.get("rtol", 1e-3), options.get("atol", 1e-6)
    if is_strict():
        options["rtol"], options["atol"] = tolerances = tightened(*tolerances)
    with rate.running():
        result = _solve_ivp(
            rate.on_values,
            value_of(t_span),
            value_of(y0),
            method,
            value_of(t_eval),
            dense_output,
            None if events is None else [event.on_values for event in watched],
            vectorized,
            None if args is None else rate.frozen_args,
            **options,
        )
    if not (rate.tags() or tags_of(t_span, y0, t_eval) or any(e.callback.tags for e in watched)):
        return result
    if not result.success:
        raise not_converged("solve_ivp", result.message)

    (t0, t1), (start, stop) = t_span, map(float, value_of(t_span))
    found = np.concatenate([[], *(result.t_events or ())])
    if result.status == 1:
        stop = float(found[np.argmax(abs(found - start))])
    longest = options.get("max_step", np.inf)
    settings = Settings("solve_ivp", result.njev > 0, *tolerances, longest, dense_output)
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
    if dense_output:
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


@inspected
def odeint(
    func: Callable[..., ArrayLike],
    y0: Array,
    t: Array,
    args: tuple = (),
    Dfun: Callable[..., ArrayLike] | None = None,
    col_deriv: int = 0,
    full_output: int = 0,
    ml: int | None = None,
    mu: int | None = None,
    rtol: Real | None = None,
    atol: Real | None = None,
    tcrit: ArrayLike | None = None,
    h0: float = 0.0,
    hmax: float = 0.0,
    hmin: float = 0.0,
    ixpr: int = 0,
    mxstep: int = 0,
    mxhnil: int = 0,
    mxordn: int = 12,
    mxords: int = 5,
    printmessg: int = 0,
    tfirst: bool = False,
) -> Array | tuple[Array, dict[str, object]]:
    """`scipy.integrate.odeint`, in `y0`, `t`, `args` and whatever `func` closes over.

    >>> import dualad
    >>> from dualad.scipy.integrate import odeint
    >>> def remaining(k):
    ...     return odeint(lambda y, t: -k * y, [1.0], [0.0, 1.0])[-1, 0]
    >>> print(f"{dualad.grad(remaining)(1.0):.4f}")
    -0.3679
    """
    rate, own, times = Rate(func, args, tfirst), on_values(Dfun), value_of(t)
    rtol, atol = (1.49012e-8 if x is None else value_of(x) for x in (rtol, atol))
    tcrit, h0, hmax, hmin = value_of(tcrit), value_of(h0), value_of(hmax), value_of(hmin)
    if is_strict():
        (rtol, atol), mxstep = tightened(rtol, atol), MORE_WORK * (mxstep or 500)
    try:
        with rate.running():
            value, info = _odeint(
                rate.on_values, value_of(y0), times, rate.frozen_args, own, col_deriv, True, ml, mu,
                rtol, atol, tcrit, h0, hmax, hmin, ixpr, mxstep, mxhnil, mxordn, mxords, printmessg,
                tfirst,
            )  # fmt: skip
    except ODEintWarning as warning:  # warnings are errors here
        if (rate.tags() or tags_of(y0, t)) and str(warning) not in _SUCCESS:
            raise not_converged("odeint", warning) from None
        raise
    if not (rate.tags() or tags_of(y0, t)):
        return (value, info) if full_output else value
    if info["message"] not in _SUCCESS:
        raise not_converged("odeint", info["message"])

    t, times = as_array(t), np.asarray(times, float)
    stops = () if tcrit is None else np.ravel(value_of(tcrit))
    settings = Settings("odeint", info["nje"].any(), rtol, atol, hmax or np.inf, stops=stops)
    rate.require_repeatable("odeint", np.max(settings.rtol))
    if tags_of(t[1:]):
        _tighten(settings)
    edge = from_inside(rate, times[0], times[-1])
    y0 = advanced(edge, double_array(y0).flatten(), t[0], times[0])
    rate.pattern = _pattern(rate, len(y0), lband=ml, uband=mu)
    solution = Trajectory(rate, y0, (float(times[0]), float(times[-1])), times, settings)
    value = revalued(_at_times(edge, solution(times), t).T, value)
    return (value, info) if full_output else value
