import re
import runpy
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from oracle import difference
from scipy import optimize, stats

EXAMPLE = Path(__file__).parents[2] / "examples/survival.py"


def fit_by_differences(law, trial):
    """SciPy's own log-likelihood at its maximum, and each estimate beside its standard error."""
    weeks, treated = trial.weeks.to_numpy(), (trial.group != "placebo").to_numpy()

    def misfit(p):
        given = weeks, p[0], 0, np.exp(p[1] + p[2] * treated)
        return -np.where(trial.relapsed, law.logpdf(*given), law.logsf(*given)).sum()

    fit = optimize.minimize(misfit, [1.0, 2.0, 1.0], method="Nelder-Mead", tol=1e-7)
    information = [
        [difference(lambda p, u=u: difference(misfit, p, u), fit.x, v) for u in np.eye(3)]
        for v in np.eye(3)
    ]
    return -fit.fun, np.column_stack([fit.x, np.sqrt(np.diag(np.linalg.inv(information)))])


def test_survival_agrees_with_an_independent_fit(monkeypatch, capsys, tmp_path):
    picture = tmp_path / "plot.png"
    monkeypatch.setattr(sys, "argv", [EXAMPLE.name, "--plot", str(picture)])
    example = runpy.run_path(str(EXAMPLE), run_name="__main__")
    output = capsys.readouterr().out
    fits = [fit_by_differences(law, example["TRIAL"]) for law in (stats.weibull_min, stats.gamma)]
    likelihoods = np.array(re.findall(r"likelihood (\S+)", output), float)
    assert_allclose(likelihoods, [likelihood for likelihood, _ in fits], atol=1e-3)
    estimates = np.array(re.findall(r"(\S+) \+- (\S+)", output), float)
    assert_allclose(estimates, np.vstack([table for _, table in fits]), atol=1e-3)
    assert picture.read_bytes().startswith(b"\x89PNG")
    times, share = example["kaplan_meier"](example["TRIAL"].query("group == '6-MP'"))
    assert times[1] == 6 and abs(share[1] - 18 / 21) < 1e-12
