"""Calls that dualad's own layers hand over: the helpers of rules, `dualad.numpy` and `adopt`."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dualad._adopt.scalars import FORMULAS, call_math, to_complex, to_float
from dualad._dual.elementwise import Elementwise
from dualad._jit.capture.array import Captured, NotLowered, lifted
from dualad._jit.capture.calls import called, dispatch, is_captured, lowers, on_constants
from dualad._jit.capture.opening import captured_in
from dualad._jit.capture.recorder import Lowering, recorder, recording
from dualad._jit.capture.ties import require_finite
from dualad._jit.functions import function_of
from dualad._jit.lowering.elementwise import applied, mapped, stopped, where, with_derivatives
from dualad._rules.formulas import valued
from dualad._rules.special.define import mixed_cases
from dualad._tangents.numeric import Array, Operand
from dualad.numpy._calls import call
from dualad.numpy._stand_ins import stand_in, to_scalar

_EXACT = math.frexp, math.modf, math.ldexp, math.remainder, getattr(math, "fma", None)
_ROUNDING = math.floor, math.ceil, math.trunc, math.prod  # which ask their arguments


@lowers(Elementwise)
def _helper(rule: Elementwise, *args: Any) -> Captured:
    """A function that states its own slopes stays one step, so that they serve the next order."""
    if rule.is_ufunc:
        return applied(rule.function, *args)
    fixed = tuple([(i, x) for i, x in enumerate(args) if not is_captured(x) and not np.ndim(x)])
    xs = [lifted(x) for i, x in enumerate(args) if i not in dict(fixed)]
    fn = function_of(rule, fixed)
    try:
        with recording(None), np.errstate(all="ignore"):
            dtype = np.result_type(fn.evaluate(*[x.dtype.type(1) for x in xs]))
    except ValueError:  # it checks its arguments, and so is no function of single entries
        raise NotLowered from None
    if dtype.kind == "c" or any(x.imaginary for x in xs):
        raise NotLowered
    return mapped(fn, dtype, *xs)


@lowers(valued)
def _valued(value: ArrayLike, formula: Callable[[], Array]) -> object:
    if isinstance(value, tuple):
        return tuple(_valued(x, lambda y=y: y) for x, y in zip(value, formula()))  # type: ignore[misc]
    given = lifted(value)
    if given.dtype.kind not in "fc" or not given.size:
        return value
    with np.errstate(all="ignore"), recorder().deriving():
        result = formula()
        return given if result is None else with_derivatives(given, result)


@lowers(mixed_cases)
def _cases(args: tuple[Array, ...], pairs: list[Any], otherwise: Lowering) -> Captured:
    """Each formula takes every place, with one of its own entries standing in for the others.

    Picking entries out would set a shape, which would change with the values.
    """
    if not any(map(is_captured, pairs[::2])):
        return inspect.unwrap(mixed_cases)(args, pairs, otherwise)
    shape = np.broadcast_shapes(*map(np.shape, (*args, *pairs[::2])))
    left, result = lifted(np.ones(shape, bool)), lifted(0.0)
    for test, function in zip([*pairs[::2], True], [*pairs[1::2], otherwise]):
        chosen = left & test
        if chosen.any():
            left, first = left & ~chosen, chosen.argmax()
            usual = (np.broadcast_to(stopped(x), shape).ravel()[first] for x in args)
            own = [where(chosen, x, y) if np.ndim(x) else x for x, y in zip(args, usual)]
            result = where(chosen, function(*own), result)
    return result


@lowers(call)
def _numpy_call(
    function: Lowering, args: tuple[ArrayLike, ...], kwargs: dict[str, object]
) -> object:
    if not captured_in(args, kwargs):
        return on_constants(call, (function, args, kwargs), {})
    if isinstance(getattr(function, "__self__", function), np.ufunc):
        return function(*[lifted(x) if type(x) is list else x for x in args], **kwargs)
    return dispatch(function, stand_in(function), args, kwargs)


def _own(x: object) -> Captured:
    if type(x) is not Captured:
        raise NotLowered
    return x


@lowers(to_scalar)
def _scalar(kind: type, x: object) -> Captured:
    return _own(x).astype(kind)[()]


@lowers(to_float)
def _float(x: object) -> Captured:
    return _own(x).item().real.astype(float).standing_for(float)


@lowers(to_complex)
def _complex(real: Operand, imag: Operand = 0.0) -> Captured:
    return _own(real + 1j * imag).astype(complex).standing_for(complex)


@lowers(call_math)
def _math(function: Lowering, args: tuple[Any, ...], kwargs: dict[str, object]) -> object:
    """Python raises where NumPy gives what is not finite."""
    args = tuple([list(x) if isinstance(x, Iterator) else x for x in args])
    formula = FORMULAS["math"].get(function.__name__) if function.__module__ == "math" else None
    if not (formula and any(map(is_captured, args))) or kwargs or function in _EXACT:
        return (
            function(*args, **kwargs)
            if function in _ROUNDING
            else called(call_math, (function, args, kwargs), {})
        )
    steps = recorder().steps
    start = len(steps)
    result = formula(*[_float(x) if is_captured(x) else float(x) for x in args])
    require_finite(steps[start:], "a function of math leaves its range")
    return result.standing_for(float)
