import runpy
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from scipy import optimize

EXAMPLE = Path(__file__).parents[2] / "examples/population.py"


def foce_by_scipy(residuals, theta, measured):
    """One subject's share, with SciPy's solvers and its finite differences."""
    fit = optimize.least_squares(
        residuals, np.zeros(3), "3-point", args=(theta, measured), ftol=1e-13, xtol=1e-13
    )
    log_deviations = theta[6:9].sum() + len(measured) * theta[9]
    return fit.cost + np.linalg.slogdet(fit.jac.T @ fit.jac)[1] / 2 + log_deviations


def test_population_recovers_the_true_values(monkeypatch, capsys, tmp_path):
    picture = tmp_path / "plot.png"
    monkeypatch.setattr(sys, "argv", [EXAMPLE.name, "--subjects", "20", "--plot", str(picture)])
    example = runpy.run_path(str(EXAMPLE))
    example["main"]()
    heading, _, *rows = capsys.readouterr().out.splitlines()
    true, estimates, errors = np.array([row.split()[-3:] for row in rows], float).T
    assert "simulated" in heading and len(rows) == 10
    assert np.all(abs(estimates - true) < 3 * errors) and np.all(errors < 0.5 * true)
    assert picture.read_bytes().startswith(b"\x89PNG")

    rng = np.random.default_rng(1)
    measured, theta = example["simulate"](20, rng), np.log(example["GUESS"])
    values, scores = example["likelihood"](theta, measured)
    assert_allclose(values[-1], foce_by_scipy(example["residuals"], theta, measured[-1]), atol=1e-4)
    step = 1e-4 * rng.normal(size=10)
    after, before = (example["likelihood"](theta + s, measured)[0] for s in (step, -step))
    assert_allclose(scores @ step, (after - before) / 2, atol=2e-7)
