"""Bounds and constraints in each of SciPy's forms: plain copies for it, and one form for us."""

import copy
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import scipy.optimize as _scipy
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, NonlinearConstraint

from dualad._dual import Dual, as_array, holds_duals, operand, value_of
from dualad._dual.context import activity
from dualad._tangents.numeric import Array, Real
from dualad.scipy._shared.callbacks import Callback, OnValues, frozen
from dualad.scipy._shared.calls import Call
from dualad.scipy.optimize._newton import Limits
from dualad.scipy.optimize._optimum import UNBOUNDED, Constraint, Term

_OBJECTS = Bounds, _scipy.LinearConstraint, NonlinearConstraint


class LinearConstraint(_scipy.LinearConstraint):
    """`scipy.optimize.LinearConstraint`, whose matrix and limits may vary.

    >>> import dualad
    >>> from dualad.scipy.optimize import LinearConstraint, minimize
    >>> def nearest(a):
    ...     line = LinearConstraint([[1, 1]], [a], [a])
    ...     return minimize(lambda x: x @ x, [0, 0], constraints=line).x[0]
    >>> print(f"{dualad.grad(nearest)(8.0):.4f}")
    0.5000
    """

    def __init__(
        self,
        A: ArrayLike,
        lb: ArrayLike = -np.inf,
        ub: ArrayLike = np.inf,
        keep_feasible: ArrayLike = False,
    ) -> None:
        # SciPy's own class holds array Duals, but converts a list of them to floats.
        stacked = [operand(x) if holds_duals(x) else x for x in (A, lb, ub)]
        with activity(False):
            super().__init__(*stacked, keep_feasible)


def plain_limits(x: object) -> Any:
    """Bounds or a constraint object without derivatives. The caller's own is left as it is."""
    if not isinstance(x, _OBJECTS):
        return frozen(x)
    x = copy.copy(x)
    for name in vars(x).keys() & {"lb", "ub", "A"}:
        given = getattr(x, name)
        setattr(x, name, np.array(value_of(given), float) if holds_duals(given) else frozen(given))
    return x


def from_sides(bounds: Bounds | Sequence[ArrayLike]) -> Limits:
    """Of a `Bounds`, or of `(lower, upper)`."""
    lower, upper = (bounds.lb, bounds.ub) if isinstance(bounds, Bounds) else bounds
    return as_array(lower), as_array(upper)


def from_pairs(bounds: Bounds | Sequence[tuple[Real | None, Real | None]] | None) -> Limits:
    """Of a `Bounds`, or of a pair for each unknown, in which None stands for no limit."""
    if isinstance(bounds, Bounds):
        return from_sides(bounds)
    if bounds is None or not len(bounds):
        return UNBOUNDED
    if isinstance(bounds, Dual):
        return bounds[:, 0], bounds[:, 1]
    lower, upper = zip(*bounds)
    return _filled(lower, -np.inf), _filled(upper, np.inf)


def _filled(limits: Iterable[Array | None], missing: float) -> Array:
    return as_array([missing if x is None else x.item() if np.ndim(x) else x for x in limits])


def read_constraints(call: Call) -> tuple[object, list[Constraint]]:
    """The argument `constraints` for SciPy, and for us. SciPy is left to judge a bad one."""
    given = call["constraints"]
    if given is None:
        return None, []
    single = isinstance(given, (dict, *_OBJECTS))
    pairs = [_read(call, constraint) for constraint in ([given] if single else given)]
    theirs = [pair[0] for pair in pairs]
    return theirs[0] if single else theirs, [pair[1] for pair in pairs if pair[1] is not None]


def _read(
    call: Call, given: dict[str, Any] | Bounds | _scipy.LinearConstraint | NonlinearConstraint
) -> tuple[object, Constraint | None]:
    if isinstance(given, dict) and callable(given.get("fun")):
        function, args = call.watch(given["fun"]), tuple(given.get("args", ()))
        plain = given | {"fun": OnValues(function), "args": frozen(args)}
        if callable(given.get("jac")):
            plain["jac"] = OnValues(Callback(given["jac"]))
        upper = 0.0 if str(given.get("type")).lower() == "eq" else np.inf
        return plain, Constraint(Term(function, args), 0.0, upper)
    plain = plain_limits(given)
    if isinstance(given, NonlinearConstraint):
        function = call.watch(given.fun)
        term, plain.fun = Term(function), OnValues(function)
        for name in "jac", "hess":
            if callable(getattr(given, name)):
                setattr(plain, name, OnValues(Callback(getattr(given, name))))
    elif isinstance(given, _scipy.LinearConstraint):
        term = Term(lambda x, matrix: matrix @ x, (given.A,))
    elif isinstance(given, Bounds):
        term = Term(operator.pos)
    else:
        return given, None
    return plain, Constraint(term, as_array(given.lb), as_array(given.ub))
