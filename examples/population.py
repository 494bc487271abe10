"""Fit a dosing model to a population of simulated subjects.

Each subject swallows three doses. The drug passes from the gut to the blood, goes back and forth
between the blood and the tissue, and is cleared at a rate that saturates. The logs of three of its
six constants differ from subject to subject by normal random effects, and the measured levels have
log-normal errors. No real patient's data are used.

The likelihood is an integral over the effects. FOCE (first-order conditional estimation) expands
each subject's integrand about its mode, with the slopes of the model giving the curvature. So its
gradient has second derivatives of the ODE's solution in it, and the movement of the mode. The code
is written for one subject, and `vmap` compiles it for them all.
"""

import argparse

import numpy as np
from scipy import optimize

import dualad
from dualad.scipy.integrate import solve_ivp

TRUTH = {  # the first three have random effects, and the last four are standard deviations of logs
    "uptake, 1/h": 1.0,
    "top clearance, mg/h": 12.0,
    "blood volume, L": 20.0,
    "half saturation, mg/L": 2.0,
    "exchange, L/h": 6.0,
    "tissue volume, L": 40.0,
    "spread of uptake": 0.35,
    "spread of clearance": 0.25,
    "spread of volume": 0.2,
    "measurement error": 0.1,
}
GUESS = [0.7, 9.0, 25.0, 1.5, 4.0, 30.0, 0.3, 0.3, 0.3, 0.2]
DOSES = [50.0, 100.0, 200.0]  # mg
SAMPLES = np.array([0.5, 1.0, 2.0, 4.0, 8.0, 12.0])  # hours after a dose; the last is the next's


def rates(t, amounts, constants):
    gut, blood, tissue = amounts
    uptake, top, volume, half, exchange, tissue_volume = constants
    level = blood / volume
    stored = exchange * (level - tissue / tissue_volume)
    return [-uptake * gut, uptake * gut - top * level / (half + level) - stored, stored]


def log_levels(effects, theta, times=SAMPLES):
    """In one subject's blood, at the times after each dose. `theta` has the logs of `TRUTH`."""
    constants = np.exp(np.concatenate([theta[:3] + effects, theta[3:6]]))
    amounts, blood = np.zeros(3), []
    for dose in DOSES:
        start = amounts + np.array([dose, 0, 0])
        path = solve_ivp(
            rates, (0, times[-1]), start, t_eval=times, args=(constants,), rtol=1e-8, atol=1e-8
        ).y
        amounts = path[:, -1]
        blood.append(path[1])
    return np.log(np.concatenate(blood) / constants[2])


def residuals(effects, theta, measured):
    """The errors and the effects, in units of their standard deviations."""
    errors = log_levels(effects, theta) - measured
    return np.concatenate([errors / np.exp(theta[9]), effects / np.exp(theta[6:9])])


def gauss_newton(effects, theta, measured):
    """A step towards the mode of one subject's effects."""
    values, slopes = dualad.value_and_jacobian(residuals)(effects, theta, measured)
    return -np.linalg.solve(slopes.T @ slopes, slopes.T @ values)


def foce(effects, theta, measured):
    """One subject's negative log-likelihood up to a constant, and what is zero at the mode."""
    values, slopes = dualad.value_and_jacobian(residuals)(effects, theta, measured)
    spread = np.linalg.slogdet(slopes.T @ slopes)[1]
    log_deviations = np.sum(theta[6:9]) + len(measured) * theta[9]
    return 0.5 * (values @ values + spread) + log_deviations, slopes.T @ values


def value_and_score(mode, theta, measured):
    """`foce` and its gradient in theta. The mode moves so that it stays a mode."""
    (value, _), slopes = dualad.value_and_jacobian(foce, argnums=(0, 1))(mode, theta, measured)
    (by_mode, by_theta), (curvature, push) = slopes
    return value, by_theta - by_mode @ np.linalg.solve(curvature, push)


steps = dualad.vmap(gauss_newton, in_axes=(0, None, 0))
values_and_scores = dualad.vmap(value_and_score, in_axes=(0, None, 0))
curves = dualad.vmap(log_levels, in_axes=(0, None, None))


def modes(theta, measured):
    """Each subject's most probable effects. One that overshoots takes shorter steps."""
    effects, step = np.zeros((2, len(measured), 3))
    pace = np.ones((len(measured), 1))
    for _ in range(500):
        last, step = step, steps(effects, theta, measured)
        turns_back = np.sum(last * step, axis=1, keepdims=True) < 0
        pace = np.where(turns_back, pace / 2, np.minimum(1.5 * pace, 1))
        effects += pace * np.clip(step, -0.5, 0.5)
        if np.max(abs(step)) < 1e-7:
            return effects
    raise SystemExit("The subjects' modes were not found.")


def likelihood(theta, measured):
    """Each subject's negative log-likelihood, and its gradient."""
    return values_and_scores(modes(theta, measured), theta, measured)


def fit(measured):
    """The best `theta`, and its covariance from the spread of the subjects' gradients."""

    def total(theta):
        values, scores = likelihood(theta, measured)
        return values.sum(), scores.sum(axis=0)

    def covariance(theta):
        _, scores = likelihood(theta, measured)
        inverse = np.linalg.inv(scores.T @ scores)
        return (inverse + inverse.T) / 2  # SciPy insists on exact symmetry

    start = np.log(GUESS)
    options = {"hess_inv0": covariance(start), "gtol": 0.01}
    result = optimize.minimize(total, start, method="BFGS", jac=True, options=options)
    if not result.success:
        raise SystemExit(f"The fit failed: {result.message}")
    return result.x, covariance(result.x)


def simulate(count, rng):
    """The logs of the measured levels, in a row for each subject."""
    theta = np.log([*TRUTH.values()])
    exact = curves(rng.normal(0, np.exp(theta[6:9]), (count, 3)), theta, SAMPLES)
    return rng.normal(exact, np.exp(theta[9]))


def plot(theta, measured, file):
    """Each subject's fitted curve and measurements, and the curve of a subject with no effects."""
    from matplotlib.figure import Figure

    def hours(times):
        return np.add.outer(times[-1] * np.arange(len(DOSES)), times).ravel()

    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    times = np.linspace(0.1, SAMPLES[-1], 120)
    fitted = np.exp(curves(modes(theta, measured), theta, times))
    lines = axes.plot(hours(times), fitted.T, color="C0", linewidth=0.6, alpha=0.5)
    dots = axes.plot(hours(SAMPLES), np.exp(measured).T, ".", color="C1", markersize=3)
    typical = axes.plot(hours(times), np.exp(log_levels(np.zeros(3), theta, times)), color="black")
    axes.legend([dots[0], lines[0], *typical], ["simulated", "fitted", "typical"], frameon=False)
    axes.set(xlabel="hours", ylabel="level in the blood, mg/L", ylim=(0, None))
    figure.savefig(file, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--subjects", type=int, default=50)
    parser.add_argument("--plot", metavar="FILE", help="draw the subjects' curves")
    args = parser.parse_args()
    if args.subjects < 2 * len(TRUTH):
        parser.error(f"the standard errors need at least {2 * len(TRUTH)} subjects")

    measured = simulate(args.subjects, np.random.default_rng(0))
    theta, covariance = fit(measured)
    print(f"{args.subjects} simulated subjects, {measured.shape[1]} measurements of each")
    print(f"{'parameter':22} {'true':>6} {'estimate':>9} {'standard error':>15}")
    for (name, true), value, variance in zip(TRUTH.items(), np.exp(theta), np.diag(covariance)):
        print(f"{name:22} {true:6g} {value:#9.4g} {value * np.sqrt(variance):#15.2g}")
    if args.plot:
        plot(theta, measured, args.plot)


if __name__ == "__main__":
    main()
