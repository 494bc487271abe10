"""Fit gamma and Weibull models to right-censored times by maximum likelihood.

The data are the remission times, in weeks, of the leukemia trial of Freireich et al. (1963). Both
groups share one shape, and the log of the scale is linear in the treatment. A relapse contributes
its log density and a censored time its log survival, which for the gamma model needs the
derivative of the incomplete gamma function in its shape. Standard errors come from the Hessian.
"""

import argparse

import numpy as np
import pandas as pd
from scipy import optimize

import dualad
from dualad.scipy import stats

WEEKS = {  # + marks a patient who was still in remission when last seen
    "placebo": "1 1 2 2 3 4 4 5 5 8 8 8 8 11 11 12 12 15 17 22 23",
    "6-MP": "6 6 6 6+ 7 9+ 10 10+ 11+ 13 16 17+ 19+ 20+ 22 23 25+ 32+ 32+ 34+ 35+",
}
TRIAL = pd.DataFrame(
    {"group": group, "weeks": float(entry.rstrip("+")), "relapsed": not entry.endswith("+")}
    for group, entries in WEEKS.items()
    for entry in entries.split()
)
MODELS = {"Weibull": stats.weibull_min, "gamma": stats.gamma}
PARAMETERS = ["shape", "log scale", "treatment effect"]


def distribution(theta, family, treated):
    shape, log_scale, effect = theta
    return family(shape, scale=np.exp(log_scale + effect * treated))


def misfit(theta, family, table):
    """The negative log-likelihood."""
    law = distribution(theta, family, (table.group != "placebo").to_numpy())
    return -np.sum(
        np.where(table.relapsed.to_numpy(), law.logpdf(table.weeks), law.logsf(table.weeks))
    )


def fit(family, table):
    """The estimates, their standard errors, and the log-likelihood."""
    result = optimize.minimize(
        dualad.value_and_grad(misfit),
        [1.0, np.log(table.weeks.mean()), 0.0],
        args=(family, table),
        jac=True,
        bounds=[(0.01, None), (None, None), (None, None)],
        tol=1e-12,
    )
    if not result.success:
        raise SystemExit(f"The fit failed: {result.message}")
    information = dualad.hessian(misfit)(result.x, family, table)
    return result.x, np.sqrt(np.diag(np.linalg.inv(information))), -result.fun


def kaplan_meier(table):
    """The estimated share in remission just after each time, from week 0."""
    counts = table.groupby("weeks").relapsed.agg(["sum", "size"])
    at_risk = counts["size"][::-1].cumsum()[::-1]
    return np.r_[0, counts.index], np.r_[1, (1 - counts["sum"] / at_risk).cumprod()]


def plot(estimates, file):
    """Each model's survival curves over the Kaplan-Meier steps. Crosses mark censored times."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    weeks = np.linspace(0, TRIAL.weeks.max(), 200)
    for color, (group, table) in zip(["C0", "C1"], TRIAL.groupby("group")):
        times, share = kaplan_meier(table)
        axes.step(times, share, where="post", color=color, label=f"{group}, Kaplan-Meier")
        censored = table.weeks[~table.relapsed]
        axes.plot(censored, share[np.searchsorted(times, censored)], "+", color=color)
        for style, (name, theta) in zip(["--", ":"], estimates.items()):
            curve = distribution(theta, MODELS[name], group != "placebo").sf(weeks)
            axes.plot(weeks, curve, style, color=color, label=f"{group}, {name}")
    axes.set(xlabel="weeks", ylabel="share in remission", xlim=(0, None), ylim=(0, 1.02))
    axes.legend(ncols=2, frameon=False, fontsize="small")
    figure.savefig(file, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--plot", metavar="FILE", help="draw the data and the fits")
    args = parser.parse_args()

    estimates = {}
    for name, family in MODELS.items():
        estimates[name], errors, likelihood = fit(family, TRIAL)
        print(f"{name}: log-likelihood {likelihood:.3f}")
        for parameter, value, error in zip(PARAMETERS, estimates[name], errors):
            print(f"  {parameter:16} {value:.4f} +- {error:.3f}")
    if args.plot:
        plot(estimates, args.plot)


if __name__ == "__main__":
    main()
