import runpy
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

EXAMPLE = Path(__file__).parents[2] / "examples/eight_schools.py"
MEASURED = np.array([28, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15, 10, 16, 11, 9, 11, 10, 18])


def means_by_quadrature():
    """Given mu and tau the effects are normal, so only those two need a grid."""
    mu, tau = np.meshgrid(np.linspace(-25, 30, 221), np.arange(0.05, 100, 0.1))
    variances = ERRORS**2 + tau[..., None] ** 2
    likelihood = stats.norm.pdf(MEASURED, mu[..., None], np.sqrt(variances)).prod(axis=-1)
    weights = likelihood * stats.norm.pdf(mu, 0, 5) * stats.halfcauchy.pdf(tau, 0, 5)
    effects = MEASURED + (mu[..., None] - MEASURED) * ERRORS**2 / variances
    return np.tensordot(weights, np.dstack([mu, tau, effects])) / weights.sum()


def test_eight_schools_agrees_with_a_quadrature(monkeypatch, capsys, tmp_path):
    picture = tmp_path / "plot.png"
    monkeypatch.setattr(sys, "argv", [EXAMPLE.name, "--draws", "5000", "--plot", str(picture)])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    output = capsys.readouterr().out
    means = [float(line.split()[-2]) for line in output.splitlines()[1:11]]
    assert_allclose(means, means_by_quadrature(), atol=0.15)  # about four standard errors
    assert "gradients a second" in output
    assert picture.read_bytes().startswith(b"\x89PNG")
