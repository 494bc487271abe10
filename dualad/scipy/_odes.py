"""Initial value problems. SciPy solves for the value, then once more for the sensitivities."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.integrate import BDF, LSODA, ODEintWarning, OdeSolution, Radau
from scipy.integrate import odeint as _odeint
from scipy.integrate import solve_ivp as _solve_ivp

from dualad._dual import as_array, constant, value_of, varies
from dualad._dual.context import activity
from dualad._errors import DerivativeLostError
from dualad.scipy._callbacks import Callback, on_values, tags_of
from dualad.scipy._jets import Jets
from dualad.scipy._moving_ends import advanced
from dualad.scipy._sensitivities import (
    Augmented,
    Rate,
    block_bands,
    block_diagonal,
    from_bands,
    solved_jets,
)
from dualad.scipy._wrapping import Withheld, not_converged, revalued

_STIFF = {"Radau": Radau, "BDF": BDF, "LSODA": LSODA}
_ABOUT_JACOBIANS = "jac", "jac_sparsity", "lband", "uband"
_FINEST = 100 * np.finfo(float).eps
_SUCCESS = "Integration successful.", "Nothing was done; the integration time was 0."


def solve_ivp(
    fun: Callable[..., Any],
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Any = None,
    **options: Any,
) -> Any:
    """`scipy.integrate.solve_ivp`, in `y0`, the times, `args` and whatever `fun` closes over.

    >>> import dualad
    >>> from dualad.scipy.integrate import solve_ivp
    >>> def remaining(k):
    ...     return solve_ivp(lambda t, y: -k * y, (0, 1), [1.0], rtol=1e-8).y[0, -1]
    >>> print(f"{dualad.grad(remaining)(1.0):.4f}")
    -0.3679
    """
    rate = Rate(fun, () if args is None else args, vectorized=vectorized)
    watched = [] if events is None else [events] if callable(events) else list(events)
    watchers = [Callback(event) for event in watched]
    options = {name: on_values(x) if name == "jac" else value_of(x) for name, x in options.items()}
    with activity(False):
        result = _solve_ivp(
            rate.on_values,
            value_of(t_span),
            value_of(y0),
            method,
            value_of(t_eval),
            dense_output,
            None if events is None else list(map(_event, watched, watchers)),
            vectorized,
            None if args is None else rate.frozen_args,
            **options,
        )
    if not (rate.tags() or tags_of(t_span, y0, t_eval) or any(w.tags for w in watchers)):
        return result
    if watched:
        raise DerivativeLostError(
            "solve_ivp has no derivative with `events`. Solve without them and with "
            "dense_output=True, and find the event with dualad.scipy.optimize.brentq on `sol.sol`."
        )
    if not result.success:
        raise not_converged("solve_ivp", result.message)

    t0, t1 = t_span
    kind = next((name for name, cls in _STIFF.items() if _is(method, name, cls)), None)
    tolerances = options.pop("rtol", 1e-3), options.pop("atol", 1e-6)
    if kind and tags_of(t1 if t_eval is None or dense_output else (), t_eval):
        tolerances = _tightened(*tolerances)
    given = {name: options.pop(name, None) for name in _ABOUT_JACOBIANS}
    span, y0, latest = (float(value_of(t0)), float(value_of(t1))), _state(y0), {}

    def solve(problem: Augmented) -> np.ndarray:
        extra = _jacobian_options(kind, rate, given, len(y0), problem.blocks)
        # All but LSODA average the error over the state, where idle blocks would hide a busy one.
        spare = 1 if kind == "LSODA" else np.sqrt(problem.blocks)
        extra |= {"rtol": max(problem.rtol.min() / spare, _FINEST), "atol": problem.atol / spare}
        with activity(False):
            solution = _solve_ivp(
                problem.rate, span, problem.start, method, problem.times, dense_output,
                **options, **extra,
            )  # fmt: skip
        if not solution.success:
            raise not_converged("solve_ivp, on the sensitivity equations,", solution.message)
        latest["sol"] = solution.sol
        return solution.y.T

    y0 = advanced(rate, y0, t0, span[0])
    times = np.asarray(result.t, float)
    jets, found = solved_jets(rate, y0, span, times, tolerances, solve)
    if dense_output:
        result.sol = _Solution(result.sol, latest.get("sol"), jets, rate, y0, t0, t1)
    if len(times):
        result.t = _steps(times, t0, t1) if t_eval is None else _own(t_eval, result.t)
        moved = _own(t_eval, times) if t_eval is not None else [*times[:-1], t1]
        y = jets.unpack(found)
        if t_eval is None:
            moved[0] = t0  # so the first state is y0 as it was given
        result.y = revalued(_at_times(rate, y, moved), result.y)
    return result


def _is(method: Any, name: str, cls: type) -> bool:
    return method == name or (isinstance(method, type) and issubclass(method, cls))


def _event(event: Any, watcher: Callback) -> Any:
    function = functools.partial(watcher.on_values)
    vars(function).update(
        {k: getattr(event, k) for k in ("terminal", "direction") if hasattr(event, k)}
    )
    return function


def _state(y0: Any) -> Any:
    y0 = as_array(y0).ravel()
    return y0.astype(complex if y0.dtype.kind == "c" else float)


def _own(times: Any, value: np.ndarray) -> Any:
    return revalued(as_array(times), value.copy()) if tags_of(times) else value


def _steps(times: np.ndarray, t0: Any, t1: Any) -> Any:
    """The ends of the span move, and the times that the solver chose between them are held."""
    return (
        np.concatenate([as_array([t0]), times[1:-1], as_array([t1])]) if tags_of(t0, t1) else times
    )


def _tightened(rtol: Any, atol: Any) -> tuple[Any, Any]:
    """A moving output time needs f(t, y), in which a stiff system magnifies the error of y."""
    factor = np.clip(1e-12 / np.maximum(np.min(rtol), _FINEST), 1e-4, 1)
    return np.multiply(rtol, factor), np.multiply(atol, factor)


def _at_times(rate: Rate, y: Any, times: Any) -> Any:
    """y has a column for the value of each time."""
    y = constant(y)
    for i, t in enumerate(times if tags_of(times) else ()):
        if varies(t):
            y[:, i] = advanced(rate, y[:, i], value_of(t), t)
    return y


def _jacobian_options(
    kind: str | None, rate: Rate, given: dict[str, Any], n: int, blocks: int
) -> dict[str, Any]:
    own, band = given["jac"], (given["lband"], given["uband"])
    if kind == "LSODA":
        lower, upper, bands = _banded(rate, own, band, n, blocks)
        return {"jac": bands, "lband": lower, "uband": upper}
    if kind is None:
        return {}
    if own is None:
        return {"jac": lambda t, z: block_diagonal(rate.jacobian(t, z[:n]), blocks)}
    if callable(own):
        return {"jac": lambda t, z: block_diagonal(own(t, z[:n], *rate.frozen_args), blocks)}
    return {"jac": block_diagonal(own, blocks)}


def _banded(rate: Rate, own: Any, band: Any, n: int, blocks: int) -> tuple[int, int, Any]:
    """The bandwidths and the Jacobian for LSODA. `own` is the user's, packed if there is a band."""
    full = all(width is None or width < 0 for width in band)
    lower, upper = (n - 1, n - 1) if full else (max(width or 0, 0) for width in band)

    def bands(t: float, z: np.ndarray) -> np.ndarray:
        if own is None:
            return block_bands(rate.jacobian(t, z[:n]), blocks, lower, upper)
        matrix = np.atleast_2d(own(t, z[:n], *rate.frozen_args))
        return block_bands(
            matrix if full else from_bands(matrix, lower, upper), blocks, lower, upper
        )

    return lower, upper, bands


class _Solution(OdeSolution):
    """A dense output with derivatives, in the time at which it is called as well."""

    def __init__(
        self, values: Any, states: Any, jets: Jets, rate: Rate, y0: Any, t0: Any, t1: Any
    ) -> None:
        vars(self).update(vars(values))
        self._values, self._states, self._jets, self._rate, self._y0 = (
            values,
            states,
            jets,
            rate,
            y0,
        )
        self.ts = _steps(values.ts, t0, t1)
        self.ts_sorted = self.ts if self.ascending else self.ts[::-1]
        self.t_min, self.t_max = self.ts_sorted[0], self.ts_sorted[-1]
        self.interpolants = Withheld("`sol.interpolants` of solve_ivp")

    def __call__(self, t: Any) -> Any:
        times, n = as_array(t).ravel(), len(self._y0)
        self._jets.reserve(n * len(times))
        with activity(False):
            value = np.array(self._values(value_of(t)))
            if self._states is None:  # the span is empty
                y = np.stack([self._y0] * len(times), 1)
            else:
                states = self._states(value_of(times)).reshape(self._jets.size, n, len(times))
                y = self._jets.unpack(states.transpose(1, 2, 0))
        return revalued(_at_times(self._rate, y, times), value)


def odeint(
    func: Callable[..., Any],
    y0: Any,
    t: Any,
    args: Any = (),
    Dfun: Any = None,
    col_deriv: Any = 0,
    full_output: Any = 0,
    ml: Any = None,
    mu: Any = None,
    rtol: Any = None,
    atol: Any = None,
    tcrit: Any = None,
    h0: Any = 0.0,
    hmax: Any = 0.0,
    hmin: Any = 0.0,
    ixpr: Any = 0,
    mxstep: int = 0,
    mxhnil: int = 0,
    mxordn: int = 12,
    mxords: int = 5,
    printmessg: Any = 0,
    tfirst: bool = False,
) -> Any:
    """`scipy.integrate.odeint`, in `y0`, `t`, `args` and whatever `func` closes over.

    >>> import dualad
    >>> from dualad.scipy.integrate import odeint
    >>> def remaining(k):
    ...     return odeint(lambda y, t: -k * y, [1.0], [0.0, 1.0])[-1, 0]
    >>> print(f"{dualad.grad(remaining)(1.0):.4f}")
    -0.3679
    """
    rate, own = Rate(func, args, tfirst), on_values(Dfun)
    rtol, atol, times = value_of(rtol), value_of(atol), value_of(t)
    steps = {"tcrit": tcrit, "h0": h0, "hmax": hmax, "hmin": hmin}
    steps = {name: value_of(x) for name, x in steps.items()}
    steps |= {"mxhnil": mxhnil, "mxordn": mxordn, "mxords": mxords, "full_output": True}
    try:
        with activity(False):
            value, info = _odeint(
                rate.on_values, value_of(y0), times, rate.frozen_args, own, col_deriv,
                ml=ml, mu=mu, rtol=rtol, atol=atol, ixpr=ixpr, mxstep=mxstep,
                printmessg=printmessg, tfirst=tfirst, **steps,
            )  # fmt: skip
    except ODEintWarning as warning:  # warnings are errors here
        if rate.tags() or tags_of(y0, t):
            raise not_converged("odeint", warning) from None
        raise
    if not (rate.tags() or tags_of(y0, t)):
        return (value, info) if full_output else value
    if info["message"] not in _SUCCESS:
        raise not_converged("odeint", info["message"])

    def given(time: float, y: np.ndarray, *args: Any) -> np.ndarray:
        matrix = np.asarray(own(*((time, y) if tfirst else (y, time)), *args))
        return matrix.T if col_deriv else matrix

    def solve(problem: Augmented) -> np.ndarray:
        lower, upper, bands = _banded(rate, own and given, (ml, mu), len(y0), problem.blocks)
        with activity(False):
            try:
                rows, report = _odeint(
                    problem.rate, problem.start, problem.times, (), bands,
                    ml=lower, mu=upper, rtol=problem.rtol, atol=problem.atol,
                    mxstep=min(100 * (mxstep or 500), 2**31 - 1), tfirst=True, **steps,
                )  # fmt: skip
            except ODEintWarning as warning:
                report = {"message": warning}
        if report["message"] not in _SUCCESS:
            raise not_converged("odeint, on the sensitivity equations,", report["message"])
        return rows

    times = np.asarray(times, float)
    tolerances = tuple(1.49012e-8 if x is None else x for x in (rtol, atol))
    if tags_of(t[1:]):
        tolerances = _tightened(*tolerances)
    y0 = advanced(rate, _state(y0), t[0], times[0])
    jets, found = solved_jets(rate, y0, (times[0], times[-1]), times, tolerances, solve)
    value = revalued(_at_times(rate, jets.unpack(found), t).T, value)
    return (value, info) if full_output else value
