"""Solvers that take plain problems only. Following their steps would give a wrong derivative."""

import scipy.optimize as _scipy

from dualad._errors import VALUE_ADVICE, DerivativeLostError
from dualad.scipy._shared.callbacks import Callback, OnValues, tags_of
from dualad.scipy._shared.calls import Call, replacing
from dualad.scipy._shared.wrapping import Function
from dualad.scipy.optimize._constraints import plain_limits

_METHOD = "Call dualad.scipy.optimize.minimize with method={!r}.".format
_LOCALLY = (
    "Run it on dualad.stop_gradient(parameters), and then call dualad.scipy.optimize.minimize "
    "from the point that it finds."
)
_STEP = "It returns a step of a search. Differentiate dualad.scipy.optimize.minimize_scalar."
WAYS_OUT = {
    "fmin_l_bfgs_b": _METHOD("L-BFGS-B"),
    "fmin_tnc": _METHOD("TNC"),
    "fmin_slsqp": _METHOD("SLSQP"),
    "fmin_cobyla": _METHOD("COBYLA"),
    **dict.fromkeys(["basinhopping", "brute", "shgo", "linprog", "milp"], _LOCALLY),
    **dict.fromkeys(["bracket", "line_search"], _STEP),
}
# The parameters that may hide a Dual, in a closure or in an object.
_FUNCTIONS = {"func", "f", "cons", "eqcons", "f_eqcons", "ieqcons", "f_ieqcons"}
_HIDING = _FUNCTIONS | {"bounds", "constraints"}
_DOCSTRING = """`scipy.optimize.{name}`, which refuses a problem that varies.

    >>> try:
    ...     dualad.grad(lambda a: {name}({arguments}))(8.0)
    ... except dualad.DerivativeLostError as error:
    ...     print(str(error).split(".")[0])
    {name} has no derivative
    """


class _Guarded(OnValues):
    def __init__(self, function: Function, message: str) -> None:
        super().__init__(Callback(function))
        self._message = message

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        result = super().__call__(*args, **kwargs)
        if self._callback.tags:
            raise DerivativeLostError(self._message)
        return result


def _guarded(x: object, message: str) -> object:
    """A copy for SciPy, in which each function raises as soon as its result varies."""
    if type(x) is dict:
        return {key: item if key == "args" else _guarded(item, message) for key, item in x.items()}
    if type(x) is list or type(x) is tuple:
        return type(x)(_guarded(item, message) for item in x)
    if callable(x):
        return _Guarded(x, message)
    if tags_of(getattr(x, "__dict__", None)):
        raise DerivativeLostError(message)
    plain = plain_limits(x)
    if isinstance(x, _scipy.NonlinearConstraint):
        plain.fun = _Guarded(x.fun, message)
    return plain


def refusing(name: str, arguments: str) -> Function:
    """SciPy's function of that name. `arguments` are those of an example, in `a`."""
    message = f"{name} has no derivative. {WAYS_OUT[name]} {VALUE_ADVICE}"

    def rule(call: Call) -> object:
        if tags_of(call.given):
            raise DerivativeLostError(message)
        return call.run(**{key: _guarded(call[key], message) for key in _HIDING & set(call.given)})

    return replacing(_scipy, name, _DOCSTRING.format(name=name, arguments=arguments))(rule)
