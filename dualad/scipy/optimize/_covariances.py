"""The fits that also give the covariance of their parameters."""

import numpy as np

from dualad._dual import Dual, value_of
from dualad._tangents.numeric import Array, Real
from dualad._transforms.jacobians import jacobian
from dualad.scipy._shared.callbacks import Callback, frozen
from dualad.scipy._shared.results import not_converged
from dualad.scipy._shared.systems import Triangular, solved
from dualad.scipy._shared.wrapping import Function, in_double
from dualad.scipy.optimize._calls import Call, with_value
from dualad.scipy.optimize._constraints import from_sides, plain_limits
from dualad.scipy.optimize._fits import read_loss, sum_of_squares
from dualad.scipy.optimize._optimum import Term, minimizer

_AGREEMENT = 1e-2  # SciPy's covariance comes from differences, at its last point but one


def leastsq(call: Call) -> object:
    residuals = Term(call.function(), call.args)
    output = list(call.run())
    if call.varies(call.args):
        if output[-1] not in (1, 2, 3, 4):
            raise not_converged(call.name, f"Its status is {output[-1]}.")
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
    loss, plain_loss = read_loss(call, options.get("loss", "linear"))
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
