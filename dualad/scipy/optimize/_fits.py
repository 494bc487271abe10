"""Least squares: minima of a sum over residuals, with bounds, robust losses and covariances."""

import functools
from collections.abc import Callable

import numpy as np
import scipy.optimize as _scipy
from scipy.sparse.linalg import LinearOperator

from dualad._dual import Dual, value_of, varies
from dualad._rules.kinds import primitive
from dualad._tangents.numeric import Array, Real
from dualad._transforms.jacobians import jacobian
from dualad.scipy._shared.callbacks import Callback, OnValues, frozen
from dualad.scipy._shared.calls import Call, with_value
from dualad.scipy._shared.linear import Operator, applied
from dualad.scipy._shared.systems import Triangular, solved
from dualad.scipy._shared.wrapping import Function, in_double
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
_AGREEMENT = 1e-2  # SciPy's covariance comes from differences, at its last point but one


def sum_of_squares(residuals: Term, loss: Loss | None = None, scale: Real = 1.0) -> Term:
    """SciPy's `cost`."""

    def cost(x: Array, scale: Array, function: Function, *data: object) -> Array:
        r = Term(function, data)(x)
        return np.sum(r**2) / 2 if loss is None else scale**2 / 2 * np.sum(loss((r / scale) ** 2))

    return Term(cost, (scale, residuals.function, *residuals.data))


def _read_loss(call: Call, given: object) -> tuple[Loss | None, object]:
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
    loss, plain_loss = _read_loss(call, call["loss"])
    result = call.run(bounds=plain_limits(call["bounds"]), loss=plain_loss)
    return _completed(call, result, residuals, sum_of_squares(residuals, loss, call["f_scale"]))


def _completed(call: Call, result: _scipy.OptimizeResult, residuals: Term, cost: Term) -> object:
    bounds = from_sides(call["bounds"])
    if call.varies(cost.data, bounds):
        call.require(result.success, result.message)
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


def leastsq(call: Call) -> object:
    residuals = Term(call.function(), call.args)
    output = list(call.run())
    if call.varies(call.args):
        call.require(output[-1] in (1, 2, 3, 4), f"Its status is {output[-1]}.")
        x = minimizer(call.name, sum_of_squares(residuals), output[0])
        output[0] = with_value(x, output[0])
        if call["full_output"]:
            output[1] = _covariance(call.withheld("cov_x", output[1]), residuals, x, output[1])
            call.complete(output[2], fvec=residuals(x))
    return tuple(output)


def _covariance(
    withheld: object, residuals: Term, x: Array, value: np.ndarray | None, variance: Real = 1.0
) -> object:
    """variance * inv(J.T J), unless SciPy's `value` is something else, such as a pseudo-inverse."""
    if value is None or not np.isfinite(value).all():
        return value
    slopes = jacobian(residuals)(x)
    try:
        covariance = variance * np.linalg.inv(slopes.T @ slopes)
    except np.linalg.LinAlgError:
        return withheld
    spread = np.sqrt(abs(value.diagonal()))
    if not (abs(value_of(covariance) - value) <= _AGREEMENT * np.outer(spread, spread)).all():
        return withheld
    return with_value(covariance, value)


def curve_fit(call: Call) -> object:
    model, options = call.function(), call["kwargs"] or {}
    loss, plain_loss = _read_loss(call, options.get("loss", "linear"))
    plain = {name: plain_loss if name == "loss" else frozen(x) for name, x in options.items()}
    popt, pcov, info, *rest = call.run(
        bounds=plain_limits(call["bounds"]), full_output=True, kwargs=plain
    )
    bounds, scale = from_sides(call["bounds"]), options.get("f_scale", 1.0)
    if call.varies(call["xdata"], call["ydata"], call["sigma"], bounds, scale):
        residuals = _misfit(call, model)
        x = minimizer(call.name, sum_of_squares(residuals, loss, scale), popt, bounds)
        call.complete(info, fvec=residuals(x))
        variance, misfit = 1.0, info["fvec"]
        if not call["absolute_sigma"]:
            variance = np.sum(misfit**2) / max(misfit.size - x.size, 1)
        withheld = call.withheld("pcov", pcov)
        pcov = withheld if loss else _covariance(withheld, residuals, x, pcov, variance)
        popt = with_value(x, popt)
    return (popt, pcov, info, *rest) if call["full_output"] else (popt, pcov)


def _misfit(call: Call, model: Callback) -> Term:
    """The weighted residuals, from the data as `curve_fit` reads it."""
    xdata, ydata = call["xdata"], in_double(call["ydata"])
    if isinstance(xdata, list | tuple | np.ndarray | Dual):
        xdata = in_double(xdata)
    sigma = in_double(1.0 if call["sigma"] is None else call["sigma"])
    if call["nan_policy"] == "omit":
        gaps = np.isnan(np.asarray(value_of(xdata))).reshape(-1, len(ydata)).any(0)
        gaps |= np.isnan(value_of(ydata))
        if gaps.any():
            xdata, ydata = xdata[..., ~gaps], ydata[~gaps]
            sigma = sigma[np.ix_(*[~gaps] * sigma.ndim)] if sigma.ndim else sigma
    system = None
    if sigma.ndim == 2 and sigma.size > 1:
        sigma = np.linalg.cholesky(sigma)
        system = Triangular(sigma, lower=True)

    def residual(p: Array, model: Function, xdata: Array, ydata: Array, sigma: Array) -> Array:
        r = model(xdata, *p) - ydata
        return r / sigma if system is None else solved(sigma, r[:, None], system)

    return Term(residual, (model, xdata, ydata, sigma))
