"""Least squares: minima of a sum over residuals, with bounds and robust losses."""

import functools
from collections.abc import Callable

import numpy as np
import scipy.optimize as _scipy
from scipy.sparse.linalg import LinearOperator

from dualad._dual import value_of, varies
from dualad._rules.kinds import primitive
from dualad._tangents.numeric import Array, Real
from dualad.scipy._shared.callbacks import Callback, OnValues
from dualad.scipy._shared.linear import Operator, applied
from dualad.scipy._shared.results import not_converged
from dualad.scipy._shared.wrapping import Function, in_double
from dualad.scipy.optimize._calls import Call, with_value
from dualad.scipy.optimize._constraints import from_sides, plain_limits
from dualad.scipy.optimize._optimum import Term, minimizer

Loss = Callable[[Array], Array]  # of the squared residuals
_LOSSES: dict[str, Loss] = {
    "soft_l1": lambda z: 2 * z / (1 + np.sqrt(1 + z)),
    "huber": lambda z: np.where(z <= 1, z, 2 * np.sqrt(np.maximum(z, 0.5)) - 1),
    "cauchy": np.log1p,
    "arctan": np.arctan,
}
_EXACT_FIT = 1e-12  # a norm of the residuals, relative to the data's, that is only rounding


def sum_of_squares(residuals: Term, loss: Loss | None = None, scale: Real = 1.0) -> Term:
    """SciPy's `cost`."""

    def cost(x: Array, scale: Array, function: Function, *data: object) -> Array:
        r = Term(function, data)(x)
        return np.sum(r**2) / 2 if loss is None else scale**2 / 2 * np.sum(loss((r / scale) ** 2))

    return Term(cost, (scale, residuals.function, *residuals.data))


def read_loss(call: Call, given: object) -> tuple[Loss | None, object]:
    """For us, and for SciPy."""
    if not callable(given):
        return _LOSSES.get(str(given)), given
    rows = call.watch(given)
    return functools.partial(_loss_row, rows=rows, order=0), OnValues(rows)


def _loss_row(z: Array, rows: Callback, order: int) -> Array:
    """A user's loss returns its first two derivatives too, and sees Duals only for a third."""
    if order == 2 or rows.tags or not varies(z):
        return rows(z)[order]
    return _chained(z, rows, order)


@primitive()
def _chained(z: Array, rows: Callback, order: int) -> object:
    return _loss_row(z, rows, order).copy(), lambda dz: dz * _loss_row(z, rows, order + 1)


def least_squares(call: Call) -> object:
    def residual(
        x: Array, function: Function, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> Array:
        return function(x, *args, **kwargs)

    residuals = Term(residual, (call.function(), call.unpacked_args, call["kwargs"] or {}))
    loss, plain_loss = read_loss(call, call["loss"])
    result = call.run(bounds=plain_limits(call["bounds"]), loss=plain_loss)
    return _completed(call, result, residuals, sum_of_squares(residuals, loss, call["f_scale"]))


def _completed(call: Call, result: _scipy.OptimizeResult, residuals: Term, cost: Term) -> object:
    bounds = from_sides(call["bounds"])
    if call.varies(cost.data, bounds):
        if not result.success:
            raise not_converged(call.name, result.message)
        x = minimizer(call.name, cost, result.x, bounds)
        call.complete(result, x=x, fun=residuals(x), cost=cost(x))
    return result


def _linear_residual(x: Array, a: Array, b: Array) -> Array:
    return (applied(x, a) if isinstance(a, Operator) else a @ x) - b


def lsq_linear(call: Call) -> object:
    result, a = call.run(bounds=plain_limits(call["bounds"])), call["A"]
    if isinstance(a, LinearOperator):
        a = Operator(a.matvec, a.rmatvec, a.shape[1:], a.shape[:1])
    elif not hasattr(a, "tocoo"):
        a = np.atleast_2d(in_double(a))
    residuals = Term(_linear_residual, (a, in_double(call["b"])))
    return _completed(call, result, residuals, sum_of_squares(residuals))


def nnls(call: Call) -> object:
    found, norm = call.run()
    if not call.varies(call["A"], call["b"]):
        return found, norm
    b = in_double(call["b"]).ravel()
    residuals = Term(_linear_residual, (in_double(call["A"]), b))
    x = minimizer(call.name, sum_of_squares(residuals), found, (0.0, np.inf))
    if norm <= _EXACT_FIT * np.linalg.norm(value_of(b)):  # where the norm has a kink
        return with_value(x, found), call.withheld("rnorm", norm)
    return with_value(x, found), with_value(np.linalg.norm(residuals(x)), norm)  # type: ignore[arg-type]
