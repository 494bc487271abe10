"""The minimizers of a scalar function."""

import numpy as np

from dualad._errors import DerivativeLostError
from dualad._tangents.numeric import Real
from dualad.scipy._shared.calls import Call, is_discrete, with_value
from dualad.scipy.optimize._constraints import from_pairs, plain_limits, read_constraints
from dualad.scipy.optimize._newton import Limits
from dualad.scipy.optimize._optimum import UNBOUNDED, Term, minimizer

# The methods that warn and then go on without the constraints, or without the bounds too.
_IGNORE_BOUNDS = {"bfgs", "cg", "newton-cg", "dogleg", "trust-ncg", "trust-exact", "trust-krylov"}
_IGNORE_CONSTRAINTS = _IGNORE_BOUNDS | {"nelder-mead", "powell", "l-bfgs-b", "tnc"}


def minimize(call: Call) -> object:
    """Also for the global searches, which take some of the same arguments."""
    args = call.args if call.name == "minimize" else call.unpacked_args
    function = call.function(pair=call["jac"] is True)
    objective = Term(function, args)
    plain, constraints = read_constraints(call)
    given = {"bounds": plain_limits(call["bounds"]), "constraints": plain}
    result = call.run(**{name: x for name, x in given.items() if call[name] is not None})
    method = str(call["method"]).lower()
    bounds = UNBOUNDED if method in _IGNORE_BOUNDS else from_pairs(call["bounds"])
    constraints = [] if method in _IGNORE_CONSTRAINTS else constraints
    if call["workers"] not in (None, 1):  # no call may have been made in this process
        function.on_values(result.x.copy(), *args)
    if not call.varies(args, bounds, constraints):
        return result
    for name in "integrality", "vectorized":
        if np.any(call[name]):
            raise DerivativeLostError(
                f"{call.name} has no derivative with `{name}`. Search on "
                "dualad.stop_gradient(parameters), and then call minimize from the point that it "
                "finds, in the continuous unknowns."
            )
    # A method of the user's own may not say how it fared.
    call.require(result.get("success", True), result.get("message", ""))
    x = minimizer(call.name, objective, result.x, bounds, constraints)
    call.complete(result, x=x, fun=objective(x))
    return result


def _of_a_scalar(call: Call, args: tuple[object, ...]) -> Term:
    return Term(lambda x, function, *args: function(x[0], *args), (call.function(), *args))


def minimize_scalar(call: Call) -> object:
    objective, result = _of_a_scalar(call, call.args), call.run()
    bounds = from_pairs(None if call["bounds"] is None else [call["bounds"]])
    if call.varies(call.args, bounds):
        call.require(result.get("success", True), result.get("message", ""))
        x = minimizer(call.name, objective, result.x, bounds)
        call.complete(result, x=x, fun=objective(x))
    return result


def _as_a_tuple(call: Call, objective: Term, bounds: Limits = UNBOUNDED) -> object:
    """The older functions, whose full output is the point, the value, and then other things."""
    output = list(call.run(full_output=True))
    if call.varies(objective.data, bounds):
        call.require(not _failed(call, output), "It ran out of steps, or could not make progress.")
        x = minimizer(call.name, objective, output[0], bounds)
        output[:2] = with_value(x, output[0]), with_value(objective(x), output[1])
        for i in range(2, len(output)):
            if not is_discrete(output[i]):
                output[i] = call.withheld(f"output[{i}]", output[i])
    if call["full_output"]:
        return tuple(output)
    return (output[0], output[-1]) if call["retall"] else output[0]


def _failed(call: Call, output: list[Real]) -> bool:
    if call.name in ("brent", "golden"):  # they give no status, only a count of steps or calls
        most = call["maxiter"]
        return output[2] >= most and call.run(full_output=True, maxiter=most + 1)[2] > output[2]
    return bool(output[-2 if call["retall"] or call.name == "fminbound" else -1])


def fmin(call: Call) -> object:
    return _as_a_tuple(call, Term(call.function(), call.unpacked_args))


def bracketed(call: Call) -> object:
    """Of these, only `fminbound` has bounds."""
    bounds = from_pairs([(call["x1"], call["x2"])])
    return _as_a_tuple(call, _of_a_scalar(call, call.unpacked_args), bounds)
