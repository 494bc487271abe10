"""Roots and fixed points, by implicit differentiation of F(x, p) = 0 at the x that SciPy found."""

from collections.abc import Sequence

import numpy as np
import scipy.optimize as _scipy

from dualad._dual import value_of
from dualad._errors import DerivativeLostError, warn_user
from dualad._tangents.numeric import Array, Real
from dualad.scipy._shared.callbacks import Callback
from dualad.scipy._shared.calls import Call, with_value
from dualad.scipy._shared.implicit import at_solution
from dualad.scipy._shared.wrapping import Function
from dualad.scipy.optimize._fits import sum_of_squares
from dualad.scipy.optimize._newton import refuse_if_short, sharpened
from dualad.scipy.optimize._optimum import Term, minimizer

# Relative to the root or its bracket, room for an F that is itself computed to a tolerance.
_NOISE, _BRACKET_NOISE = 1e-4, 1e-3
_BRACKETING = {"bisect", "brentq", "brenth", "ridder", "toms748"}


def _simple_root(
    call: Call,
    function: Function,
    args: tuple[object, ...],
    found: Array,
    bracket: Sequence[Real] | None = None,
) -> Array:
    """The root that SciPy `found`, with its derivatives."""
    if np.iscomplexobj(found):
        raise DerivativeLostError(
            f"{call.name} has no derivative of a complex root. Solve for its real and imaginary "
            "parts."
        )
    shape, start = np.shape(found), np.array(found, float).ravel()

    def residual(x: Array, function: Function, *args: object) -> Array:
        return function(x.reshape(shape) if shape else x[0], *args)

    equations, size = Term(residual, (function, *args)), max(abs(start).max(), 1)
    limits, reach = (-np.inf, np.inf), np.inf
    if bracket is not None:
        ends = [np.asarray(value_of(end)).item() for end in bracket[:2]]
        limits = min(ends), max(ends)
        options = {name: call[name] for name in ("xtol", "rtol")} | (call["options"] or {})
        xtol, rtol = (value_of(options[name]) or 0 for name in ("xtol", "rtol"))
        reach = 10 * (xtol + rtol * size + 2e-12) + _BRACKET_NOISE * min(np.ptp(limits), size)
    noise = np.array(_NOISE * size if bracket is None else reach)
    x, linear = sharpened(call.name, equations.frozen(), start, noise, limits, reach)
    refuse_if_short(call.name, x, start)
    return with_value(at_solution(equations, x, linear.inverse()), found)


def root(call: Call) -> object:
    jac, method = call["jac"], call["method"].lower()
    if method in ("hybr", "lm"):
        pair = not callable(jac) and bool(jac)
    else:  # SciPy takes the pair apart only if it has arguments to add
        pair = jac is True and method != "df-sane" and bool(call.args)
    function, result = call.function(pair), call.run()
    if not call.varies(call.args):
        return result
    call.require(result.success, result.message)
    if result.fun.size == result.x.size:
        call.complete(result, {"fun"}, x=_simple_root(call, function, call.args, result.x))
    else:  # "lm" takes more equations than unknowns
        residuals = Term(function, call.args)
        x = minimizer(call.name, sum_of_squares(residuals), result.x)
        call.complete(result, x=x, fun=residuals(x))
    return result


def fsolve(call: Call) -> object:
    function = call.function()
    x, info, status, message = call.run(full_output=True)
    if call.varies(call.args):
        call.require(status == 1, message)
        x = _simple_root(call, function, call.args, x)
        call.complete(info, {"fvec"})
    elif status != 1 and not call["full_output"]:
        if status not in (2, 3, 4, 5):
            raise TypeError(message)
        warn_user(RuntimeWarning(message))
    return (x, info, status, message) if call["full_output"] else x


def _reported(
    call: Call,
    function: Callback,
    args: tuple[object, ...],
    report: _scipy.RootResults,
    bracket: Sequence[Real] | None = None,
) -> None:
    """Give the root in a `RootResults` its derivatives."""
    if call.varies(args):
        call.require(report.converged, f"It stopped after {report.iterations} iterations.")
        report.root = _simple_root(call, function, args, report.root, bracket)


def in_a_bracket(call: Call) -> object:
    function = call.function()
    _, report = call.run(full_output=True)
    _reported(call, function, call.args, report, (call["a"], call["b"]))
    return (report.root, report) if call["full_output"] else report.root


def root_scalar(call: Call) -> object:
    pair = any(not callable(call[name]) and call[name] for name in ("fprime", "fprime2"))
    function, report = call.function(pair), call.run()
    bracketed = (call["method"] or report.method).lower() in _BRACKETING
    _reported(call, function, call.args, report, call["bracket"] if bracketed else None)
    return report


def newton(call: Call) -> object:
    function, args = call.function(), call.unpacked_args
    output = call.run(full_output=True)
    if len(output) == 2:
        _reported(call, function, args, output[1])
        output = output[1].root, output[1]
    elif call.varies(args):  # an array of separate equations
        failed = np.count_nonzero(~output.converged)
        call.require(not failed, f"It found no root for {failed} of the starts.")
        output = output._replace(root=_simple_root(call, function, args, output.root))
    return output if call["full_output"] else output[0]


def fixed_point(call: Call) -> object:
    function, args, x = call.function(), call.unpacked_args, call.run()

    def defect(x: Array, function: Function, *args: object) -> Array:
        return function(x.copy(), *args) - x

    return _simple_root(call, defect, (function, *args), x) if call.varies(args) else x


def quasi_newton(call: Call) -> object:
    function, x = call.function(), call.run()
    return _simple_root(call, function, (), x) if call.varies() else x
