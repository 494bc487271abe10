"""Fit the Lotka-Volterra equations to the Hudson's Bay Company's pelt counts, 1900 to 1920.

    u' = (a - b v) u    hares
    v' = (d u - c) v    lynx

The model is an ordinary NumPy loop that writes into a buffer, and its parameters are a dataclass.
dualad supplies the Jacobian for the fit, for the standard errors and for the confidence band, and
compiles the residuals and their Jacobian, which the fit calls again and again.
"""

import argparse
import dataclasses

import numpy as np
from scipy import optimize, stats

import dualad

YEARS = np.arange(1900, 1921)
# fmt: off
HARE = [30.0, 47.2, 70.2, 77.4, 36.3, 20.6, 18.1, 21.4, 22.0, 25.4, 27.1,
        40.3, 57.0, 76.6, 52.3, 19.5, 11.2, 7.6, 14.6, 16.2, 24.7]
LYNX = [4.0, 6.1, 9.8, 35.2, 59.4, 41.7, 19.0, 13.0, 8.3, 9.1, 7.4,
        8.0, 12.3, 19.5, 45.7, 51.1, 29.7, 15.8, 9.7, 10.1, 8.6]
# fmt: on
PELTS = np.column_stack([HARE, LYNX])  # in thousands
STEPS_A_YEAR = 10


@dualad.differentiable
@dataclasses.dataclass
class Model:
    a: float  # the hares' rate of growth
    b: float  # their loss for each thousand lynx
    c: float  # the lynx's rate of decline
    d: float  # their gain for each thousand hares
    u0: float  # hares in 1900
    v0: float  # lynx in 1900

    def rates(self, state):
        u, v = state
        return np.stack([(self.a - self.b * v) * u, (self.d * u - self.c) * v])

    def simulate(self):
        """Both populations at every step of the classical Runge-Kutta method."""
        h, steps = 1 / STEPS_A_YEAR, STEPS_A_YEAR * (len(YEARS) - 1)
        path = np.zeros_like(self.u0, shape=(steps + 1, 2))
        path[0] = self.u0, self.v0
        for i in range(steps):
            k1 = self.rates(path[i])
            k2 = self.rates(path[i] + h / 2 * k1)
            k3 = self.rates(path[i] + h / 2 * k2)
            k4 = self.rates(path[i] + h * k3)
            path[i + 1] = path[i] + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return path


def fit(guess):
    """The best model, the covariance of its parameters, and the residuals."""
    start, unravel = dualad.ravel(guess)

    def residuals(x):
        return np.log(unravel(x).simulate()[::STEPS_A_YEAR] / PELTS).ravel()

    jacobian = dualad.jit(dualad.jacobian(residuals))
    result = optimize.least_squares(
        dualad.jit(residuals), start, jacobian, x_scale=start, ftol=1e-14, xtol=1e-14
    )
    if not result.success:
        raise SystemExit(f"The fit failed: {result.message}")
    variance = result.fun @ result.fun / (result.fun.size - start.size)
    return unravel(result.x), variance * np.linalg.inv(result.jac.T @ result.jac), result.fun


def plot(model, covariance, file):
    """The data, the fit, and a 95% band from the covariance pushed through the model."""
    from matplotlib.figure import Figure

    x, unravel = dualad.ravel(model)
    logs, slopes = dualad.value_and_jacobian(lambda x: np.log(unravel(x).simulate()))(x)
    error = np.sqrt(np.einsum("tsi,ij,tsj->ts", slopes, covariance, slopes))
    reach = stats.t.ppf(0.975, PELTS.size - x.size) * error
    time = np.linspace(YEARS[0], YEARS[-1], len(logs))

    figure = Figure(figsize=(8, 3.6), layout="constrained")
    axes = figure.subplots()
    for s, (name, color) in enumerate([("hare", "C0"), ("lynx", "C1")]):
        low, high = np.exp(logs - reach)[:, s], np.exp(logs + reach)[:, s]
        axes.fill_between(time, low, high, color=color, alpha=0.2, linewidth=0)
        axes.plot(time, np.exp(logs[:, s]), color=color, label=f"{name}, fit and 95% band")
        axes.plot(YEARS, PELTS[:, s], "o", color=color, markersize=4, label=f"{name}, pelts")
    axes.set(xlabel="year", ylabel="thousands", xticks=YEARS[::5], ylim=(0, 105))
    axes.legend(ncols=4, frameon=False, loc="upper center", fontsize="small")
    figure.savefig(file, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--plot", metavar="FILE", help="draw the data and the fit")
    args = parser.parse_args()

    model, covariance, residuals = fit(Model(a=0.5, b=0.025, c=0.8, d=0.025, u0=30.0, v0=4.0))
    print("parameter   estimate   standard error")
    for (name, value), variance in zip(vars(model).items(), np.diag(covariance)):
        print(f"{name:9} {value:#10.5g} {np.sqrt(variance):#16.3g}")
    print(f"residual sum of squares {residuals @ residuals:.6g}")
    if args.plot:
        plot(model, covariance, args.plot)


if __name__ == "__main__":
    main()
