import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import difference
from scipy import integrate, optimize

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    def run(name, *args):
        picture = tmp_path / "plot.png"
        monkeypatch.setattr(sys, "argv", [name, *args, "--plot", str(picture)])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        assert picture.read_bytes().startswith(b"\x89PNG")
        return capsys.readouterr().out

    return run


def test_lynx_hare_agrees_with_an_independent_fit(run):
    output = run("lynx_hare")
    estimates = [float(line.split()[1]) for line in output.splitlines()[1:7]]
    pelts = runpy.run_path(str(EXAMPLES / "lynx_hare.py"))["PELTS"]

    def residuals(p):  # by SciPy's integrator, and with its finite differences
        def rates(y, t):
            return (p[0] - p[1] * y[1]) * y[0], (p[3] * y[0] - p[2]) * y[1]

        path = integrate.odeint(rates, p[4:], np.arange(len(pelts)), rtol=1e-11, atol=1e-11)
        return np.log(path / pelts).ravel()

    start = [0.5, 0.025, 0.8, 0.025, 30.0, 4.0]
    fit = optimize.least_squares(residuals, start, x_scale=start, diff_step=1e-6, ftol=1e-12)
    assert_allclose(estimates, fit.x, 1e-4)
    assert_allclose(float(output.split()[-1]), 2 * fit.cost, 1e-4)


def test_minimal_surface_converges(run):
    output = run("minimal_surface", "--side", "60")
    assert float(re.findall(r"residual (\S+),", output)[-1]) < 1e-10
    assert_allclose(float(output.split()[-1]), 1.26, atol=0.005)


def test_normal_modes_finds_the_icosahedron(run):
    output = run("normal_modes")
    assert "-44.326801" in output and "6 rigid motions" in output
    assert sorted(map(int, re.findall(r"x(\d)", output))) == [1, 3, 3, 3, 4, 4, 5, 5, 5]


def test_third_party_errors_agree_with_differences(run):
    output = run("third_party")
    example = runpy.run_path(str(EXAMPLES / "third_party.py"))
    best, errors = np.array(re.findall(r"(\S+) \+- (\S+)", output)[:3], float).T

    def curvature(u, v):
        return difference(lambda p: difference(example["misfit"], p, u), best, v)

    hessian = [[curvature(u, v) for u in np.eye(3)] for v in np.eye(3)]
    assert_allclose(errors, np.sqrt(np.diag(np.linalg.inv(hessian))), 0.01)
