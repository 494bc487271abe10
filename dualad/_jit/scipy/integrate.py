"""`solve_ivp` and `odeint` as native solves, if their rates have no switch that may move.

Otherwise, and in `quad`, SciPy takes the steps, and only the function is compiled.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Container, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult

from dualad._dual.context import activity
from dualad._jit.capture.array import Captured, Lowering, NotLowered, copied, empty, lifted
from dualad._jit.capture.calls import lowers
from dualad._jit.capture.recorder import NeedsCare, recorder
from dualad._jit.capture.ties import AT_A_CORNER, OUT_OF_RANGE, require_none
from dualad._jit.derive.subprograms import ArrayFunction, Subprogram, over_rows, separated
from dualad._jit.lowering.elementwise import typed, where
from dualad._jit.odes.marching import LARGEST_STIFF, Settings
from dualad._jit.odes.methods import States
from dualad._jit.odes.solves import Solve
from dualad._jit.program import FLOAT, Buffer, Call, Kind, Op, reads, writes
from dualad._jit.routines import Stacking
from dualad._jit.scipy.callbacks import with_compiled_callback
from dualad._tangents.numeric import Array
from dualad.scipy import integrate

_EXPLICIT, _IMPLICIT = ("RK45", "RK23", "DOP853", "LSODA"), ("Radau", "BDF")
_JUMPING = {"arctan2", "remainder", "fmod", "floor_divide", "rint", "spacing"}
_ROOTS = "sqrt", "hypot", "power.0.5", "power.1.5", "power.-0.5", "power.-1.5"
_PRODUCTS = "copy", "multiply", "square", "power"
_TRIED = (np.arange(1000) + 0.5) / 1000  # parts of the span
_MOST_PATHS = 24  # through the rates
_CALLS_A_STEP = 6  # an explicit step does as much as so many of LSODA's
_FINISHED = "The solver successfully reached the end of the integration interval."


def _may_jump(rates: Subprogram) -> bool:
    """Whether the rates have a step that may jump at a place that varies, or that calls Python."""
    for step in rates.steps:
        if not isinstance(step, Op):
            if not isinstance(step.callee, Stacking):
                return True
            continue
        if (check := rates.checks.get(step.out.buffer)) and check.kind in (Kind.TIE, Kind.NEAR):
            if check.reason not in (AT_A_CORNER, OUT_OF_RANGE):
                return True
        if step.fn.name in _JUMPING and any(ref.buffer.levels for ref in step.ins):
            return True
    return _divides_by(rates, ("absolute", "fabs"))


def _divides_by(rates: Subprogram, names: Container[str]) -> bool:
    """Whether a divisor varies, and is a product or a power of one of these functions."""
    found = set()
    for op in rates.steps:
        if isinstance(op, Op) and any(ref.buffer.levels for ref in op.ins):
            name, is_found = op.fn.name, [ref.buffer in found for ref in op.ins]
            if name in names or (any(is_found) and name.partition(".")[0] in _PRODUCTS):
                found.add(op.out.buffer)
            if name in ("divide", "reciprocal") and is_found[-1]:
                return True
            if name.startswith("power.-") and op.out.buffer in found:
                return True
    return False


def _traced(rates: ArrayFunction, t: Captured, y: Captured) -> tuple[Subprogram, list[Captured]]:
    program, parameters = separated(rates, [copied(t), y])
    if program is None or _may_jump(program):
        raise NotLowered
    return program, parameters


def _guards(program: Subprogram) -> list[Buffer]:
    written = dict.fromkeys(ref.buffer for step in program.steps for ref in writes(step))
    return [b for b in written if b in program.checks and program.checks[b].kind is Kind.GUARD]


def _on_every_path(
    rates: ArrayFunction, times: Captured, y: Captured
) -> tuple[Subprogram, list[Captured]]:
    """The rates and what they read. If they branch on time, each path is computed, and one chosen.

    A path that holds at none of the times that are tried makes the solve fail when it is met.
    """
    paths = [_traced(rates, times[0], y)]
    if not _guards(paths[0][0]):
        return paths[0]

    def chosen(t: Captured, y: Captured) -> list[Captured]:
        slope, is_met = lifted(0.0), lifted(False)
        for program, parameters in paths:
            (own,), counts = program.counting(_guards(program), t, y, *parameters)
            holds = lifted(sum(counts) == 0)
            slope, is_met = where(holds, own, slope), is_met | holds
        return [slope, is_met]

    def checked(t: Captured, y: Captured) -> list[Captured]:
        slope, is_met = chosen(t, y)
        require_none(~is_met, "the rates take a new branch")
        return [slope]

    moments = lifted(np.concatenate([times, times[0] + (times[-1] - times[0]) * _TRIED]))
    while len(paths) <= _MOST_PATHS:
        is_met = over_rows(chosen, [moments, y], [0], len(moments))[1][0].now()
        if is_met.all():
            return _traced(checked, times[0], y)
        paths.append(_traced(rates, moments[int(is_met.argmin())], y))
    raise NotLowered


def _system(rates: Subprogram, t: Array, states: States, inputs: Sequence[Array]) -> States:
    return [*rates(t, states[0], *inputs[2:])]


def _numbers(x: ArrayLike) -> tuple[float, ...]:
    return tuple(np.ravel(x.known() if type(x) is Captured else x).astype(float).tolist())


def _path(
    rates: Callable[[Captured, Captured], ArrayLike],
    times: Captured,
    y0: ArrayLike,
    settings: Settings,
) -> Captured:
    """A row for each time but the first, which is that of y0."""
    current, y0 = recorder(), lifted(y0)
    if (
        current.careful
        or times.levels
        or y0.imaginary
        or y0.ndim > 1
        or not y0.size
        or len(times) < 2
    ):
        raise NotLowered
    if settings.is_stiff and y0.size > LARGEST_STIFF:
        raise NotLowered
    y0, times, start = typed(y0.ravel(), FLOAT), typed(times, FLOAT), len(current.steps)
    gaps = np.diff(times) * np.sign(times[-1] - times[0])
    require_none(~(gaps >= 0) | (times[-1] == times[0]), "the times of a solve are out of order")
    y = copied(y0)
    y.buffer.levels = (1 << current.depth) - 1

    def flat(t: Captured, y: Captured) -> list[Captured]:
        with activity(True):
            slope = lifted(rates(t, copied(y)))
        if slope.imaginary:
            raise NeedsCare
        return [lifted(np.broadcast_to(typed(slope, FLOAT).ravel(), y.shape))]

    try:
        program, parameters = _on_every_path(flat, times, y)
    except NotLowered:
        current.take(start)
        raise
    clock = program.inputs[0].buffer
    is_timed = any(ref.buffer is clock for step in program.steps for ref in reads(step))
    settings = settings._replace(depends_on_time=is_timed, may_reverse=_divides_by(program, _ROOTS))
    key, ins = (program.form(), settings, times.shape), [times, y0, *parameters]
    made = Solve.of(functools.partial(_system, program), settings, y0.size, len(ins))
    path = empty((len(times) - 1, y0.size), FLOAT)
    current.call(
        Call(current.shared.setdefault(key, made), [x.as_view() for x in ins], [path.as_view()])
    )
    loosest = max(*settings.rtol, *settings.atol)
    current.tolerance = max(current.tolerance, min(1000 * loosest, 0.3))
    return path


def _settings(
    rtol: ArrayLike, atol: ArrayLike, longest: ArrayLike, most_steps: float, is_stiff: bool
) -> Settings:
    floor = 100 * np.finfo(float).eps
    rtol = tuple([max(x, floor) for x in _numbers(rtol)])
    return Settings(rtol, _numbers(atol), _numbers(longest)[0] or math.inf, most_steps, is_stiff)


class _Unknown:
    """Something about SciPy's own steps. If it is used, SciPy has to take them."""

    def _needed(self, *args: object, **kwargs: object) -> NoReturn:
        raise NeedsCare

    __array__ = __array_ufunc__ = __array_function__ = __iter__ = __len__ = __format__ = _needed
    __index__ = __bool__ = __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __neg__ = __pow__ = _needed
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = _needed
    __rtruediv__ = __matmul__ = __rmatmul__ = __abs__ = __getitem__ = _needed

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") else NeedsCare


class _Ends(_Unknown):
    """An array with SciPy's steps along an axis, of which the first and the last are known."""

    def __init__(self, ends: np.ndarray, axis: int) -> None:
        self._ends, self._axis = ends, axis

    @property
    def T(self) -> _Ends:
        return _Ends(self._ends.T, self._ends.ndim - 1 - self._axis)

    def __getitem__(self, key: Any) -> Array | _Ends:  # type: ignore[override]
        parts = [*key] if type(key) is tuple else [key]
        parts = [slice(None) if part is Ellipsis and len(parts) == 2 else part for part in parts]
        if (
            len(parts) > self._axis
            and type(parts[self._axis]) is int
            and parts[self._axis] in (0, -1)
        ):
            return self._ends[key]
        if len(parts) == self._axis == 1 and type(key) is int:
            return _Ends(self._ends[key], 0)
        raise NeedsCare


def _solve_ivp(
    fun: Callable[..., ArrayLike],
    t_span: ArrayLike,
    y0: ArrayLike,
    method: object = "RK45",
    t_eval: ArrayLike | None = None,
    *,
    args: Sequence[object] | None = None,
    rtol: ArrayLike = 1e-3,
    atol: ArrayLike = 1e-6,
    max_step: float = math.inf,
    first_step: object = None,
    jac: object = None,
) -> OptimizeResult:
    if method not in _EXPLICIT + _IMPLICIT:
        raise NotLowered
    span = lifted(t_span)
    wanted = span[1:] if t_eval is None else lifted(t_eval)
    if t_eval is not None:  # SciPy goes on to the end, and may fail on the way
        require_none(np.diff(wanted) == 0, "a time is asked for twice")
    times = lifted(np.concatenate([span[:1], wanted, span[1:]][: 2 if t_eval is None else 3]))
    settings = _settings(rtol, atol, max_step, math.inf, method in _IMPLICIT)
    path = _path(lambda t, y: fun(t, y, *(args or ())), times, y0, settings)
    t: Array | _Ends = (
        np.array(wanted, like=path) if t_eval is not None else _Ends(typed(span, FLOAT), 0)
    )
    y: Array | _Ends = (
        path[:-1].T if t_eval is not None else _Ends(np.stack([typed(y0, FLOAT), path[0]], 1), 1)
    )
    counts = dict.fromkeys(["nfev", "njev", "nlu"], _Unknown())
    absent = dict.fromkeys(["sol", "t_events", "y_events"])
    return OptimizeResult(t=t, y=y, **absent, **counts, status=0, message=_FINISHED, success=True)


def _odeint(
    func: Callable[..., ArrayLike],
    y0: ArrayLike,
    t: object,
    args: Sequence[object] = (),
    Dfun: object = None,
    *,
    rtol: ArrayLike | None = None,
    atol: ArrayLike | None = None,
    hmax: ArrayLike = 0.0,
    mxstep: int = 0,
    tfirst: bool = False,
) -> Captured:
    rtol, atol = (1.49012e-8 if x is None else x for x in (rtol, atol))
    settings = _settings(rtol, atol, hmax, (mxstep or 500) / _CALLS_A_STEP, False)

    def rates(t: Captured, y: Captured) -> ArrayLike:
        return func(t, y, *args) if tfirst else func(y, t, *args)

    path = _path(rates, lifted(t), y0, settings)
    return np.concatenate([typed(y0, FLOAT).reshape(1, -1), path])  # type: ignore[return-value]


def _natively_or_not(native: Lowering, solver: Lowering, /, *args: Any, **kwargs: object) -> object:
    unused = [name for name, x in kwargs.items() if x is None or x is False]
    try:
        return native(*args, **{name: x for name, x in kwargs.items() if name not in unused})
    except (NotLowered, TypeError):  # it has only the parameters that it honours
        return with_compiled_callback(solver, *args, **kwargs)


lowers(integrate.solve_ivp)(functools.partial(_natively_or_not, _solve_ivp, integrate.solve_ivp))
lowers(integrate.odeint)(functools.partial(_natively_or_not, _odeint, integrate.odeint))
lowers(integrate.quad)(functools.partial(with_compiled_callback, integrate.quad))
