"""How high is the hundred-year flood? Derivatives of scipy.stats, which is used as installed.

SciPy fits an extreme-value distribution but gives no uncertainty. The Hessian of its own `logpdf`
gives the covariance of the fit, and the Jacobian of its own `isf` carries that to each flood level.
The 80 yearly peaks are simulated.
"""

import argparse

import numpy as np
import scipy
from scipy.stats import genextreme

import dualad

PEAKS = genextreme.rvs(-0.1, loc=400, scale=90, size=80, random_state=np.random.default_rng(3))
PERIODS = np.geomspace(1.01, 1000, 100)


def misfit(parameters):
    return -np.sum(genextreme.logpdf(PEAKS, *parameters))


def levels(parameters, periods):
    return genextreme.isf(1 / periods, *parameters)


def with_errors(parameters, covariance, periods):
    level, slopes = dualad.value_and_jacobian(levels)(parameters, periods)
    return level, np.sqrt(np.sum(slopes @ covariance * slopes, axis=1))


def plot(level, error, file):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.fill_between(PERIODS, level - 2 * error, level + 2 * error, alpha=0.2, label="± 2 errors")
    axes.semilogx(PERIODS, level, label="fit")
    ranks = np.arange(len(PEAKS), 0, -1)
    axes.plot((len(PEAKS) + 1) / ranks, np.sort(PEAKS), "k.", label="yearly peaks (simulated)")
    axes.set(xlabel="return period (years)", ylabel="flow (m³/s)")
    axes.legend(frameon=False, loc="upper left")
    figure.savefig(file, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--plot", metavar="FILE", help="draw the flood levels and their errors")
    args = parser.parse_args()

    best = np.array(genextreme.fit(PEAKS, 0, loc=PEAKS.mean(), scale=PEAKS.std()))
    periods = np.array([10, 100, 1000])
    with dualad.adopt(scipy):
        covariance = np.linalg.inv(dualad.hessian(misfit)(best))
        floods = with_errors(best, covariance, periods)
        curve = with_errors(best, covariance, PERIODS)

    for name, value, variance in zip(("shape", "location", "scale"), best, np.diag(covariance)):
        print(f"{name:>15} {value:8.4g} +- {np.sqrt(variance):.3g}")
    for period, level, error in zip(periods, *floods):
        print(f"{period:4}-year flood {level:8.0f} +- {error:.0f}")
    if args.plot:
        plot(*curve, args.plot)


if __name__ == "__main__":
    main()
