"""The root finders of `dualad.scipy.optimize`. SciPy finds each root, with a compiled function.

A small, simple root then gets its derivatives natively, by the chord method as a linear solve does.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from dualad._jit.capture.array import Captured, Lowering, lifted
from dualad._jit.capture.calls import is_captured, lowers
from dualad._jit.capture.opening import levels_in
from dualad._jit.capture.recorder import NeedsCare, recorder
from dualad._jit.capture.ties import require_none
from dualad._jit.derive.runs import Run
from dualad._jit.lowering.elementwise import stopped, typed
from dualad._jit.lowering.linalg import inverse, refined
from dualad._jit.program import FLOAT
from dualad._jit.scipy.callbacks import with_compiled_callback
from dualad._jit.trees import taken_apart
from dualad._tangents.numeric import Array, generic
from dualad.scipy import optimize

_MOST_UNKNOWNS = 40
# Each is far inside what the interpreter accepts: the Newton step that is left, relative and
# absolute, the change of the Jacobian nearby, and its condition number.
_STEP, _LEAST_STEP, _CHANGE, _CONDITION = 1e-8, 1e-11, 1e-5, 1e10
_UNSURE = "a root keeps being inexact or nearly singular, which the interpreter must judge"


def _simple_root(function: Callable[[Array], object], found: Captured, order: int) -> Captured:
    def residual(x: Array) -> Captured:
        error = lifted(function(x.reshape(found.shape).copy() if found.shape else x[0]))
        if error.imaginary or found.imaginary or error.size != found.size:
            raise NeedsCare
        return typed(error.ravel(), FLOAT)

    def linearized(x: Array) -> tuple[Captured, Captured]:
        run = Run([x], lambda moving: residual(*moving))
        ((columns,),) = run.along([lifted(np.eye(x.size))], x.size)
        return stopped(run.outputs[0]), stopped(columns.T)

    start = typed(found.ravel(), FLOAT)
    error, jacobian = linearized(start)
    solver = inverse(jacobian)
    step, size = solver @ error, np.max(abs(start))
    nearby = start - step + 2.0**-26 * start * generic(start.shape)
    change = np.max(abs(solver @ (linearized(nearby)[1] - jacobian)))
    is_simple = (change < _CHANGE) & (np.max(abs(solver)) * np.max(abs(jacobian)) < _CONDITION)
    require_none(~(is_simple & (np.max(abs(step)) < _STEP * size + _LEAST_STEP)), _UNSURE)
    root = refined(start, lambda x: -(solver @ residual(x)), order + 1).reshape(found.shape)
    return root if found.kind is np.ndarray else root[()]


def _solved(solver: Lowering, f: Lowering, /, *args: object, **kwargs: object) -> object:
    given = inspect.signature(solver).bind(f, *args, **kwargs).arguments
    leaves, build = taken_apart((f, args, kwargs), is_captured)
    order = levels_in(leaves).bit_count()
    is_usual = not {"full_output", "disp"} & given.keys() and given.get("jac") is not True
    is_small = np.size(given.get("x0", 0)) <= _MOST_UNKNOWNS
    if recorder().careful or not (order and is_usual and is_small):
        return with_compiled_callback(solver, f, *args, **kwargs)
    plain, args, kwargs = build(stopped(x) if x.levels else x for x in leaves)
    kwargs |= {"full_output": True} if solver is optimize.fsolve else {}
    result: Any = with_compiled_callback(solver, plain, *args, **kwargs)
    rest = given.get("args", ())
    rest = rest if isinstance(rest, tuple) else (rest,)

    def function(x: Array) -> object:
        return f(x.copy(), *rest) - x if solver is optimize.fixed_point else f(x, *rest)

    if solver is optimize.root:
        require_none(np.logical_not(result.success), _UNSURE)
        result.x = _simple_root(function, result.x, order)
        return result
    if solver is optimize.fsolve:
        require_none(np.not_equal(result[2], 1), _UNSURE)
        return _simple_root(function, result[0], order)
    return _simple_root(function, result, order)


for _solver in (
    *(optimize.bisect, optimize.brenth, optimize.brentq, optimize.ridder, optimize.toms748),
    *(optimize.fixed_point, optimize.fsolve, optimize.newton, optimize.root),
):
    lowers(_solver)(functools.partial(_solved, _solver))
lowers(optimize.root_scalar)(functools.partial(with_compiled_callback, optimize.root_scalar))
