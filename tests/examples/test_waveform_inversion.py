import re
import runpy
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import dualad

EXAMPLE = str(Path(__file__).parents[2] / "examples/waveform_inversion.py")


def test_the_gradient_matches_a_central_difference():
    example = runpy.run_path(EXAMPLE)
    tank = example["Tank"](16, 2)
    recorded = tank.record(example["specimen"](16))
    rng = np.random.default_rng(0)
    speed, direction = rng.uniform(0.5, 0.6, (16, 16)), rng.normal(size=(16, 16))
    ahead, behind = (tank.misfit(speed + h * direction, recorded) for h in (1e-6, -1e-6))
    value, gradient = dualad.value_and_grad(tank.misfit)(speed, recorded)
    assert_allclose(value, tank.misfit(speed, recorded), rtol=1e-13)
    assert_allclose(np.sum(gradient * direction), (ahead - behind) / 2e-6, rtol=1e-6)


def test_the_misfit_and_the_error_of_the_map_fall(monkeypatch, capsys, tmp_path):
    picture = tmp_path / "plot.png"
    options = ["--side", "30", "--shots", "3", "--iterations", "6", "--plot", str(picture)]
    monkeypatch.setattr(sys, "argv", ["", *options])
    runpy.run_path(EXAMPLE, run_name="__main__")
    output = capsys.readouterr().out
    before, after = np.array(re.findall(r"misfit (\S+)%.* error (\S+)%", output), float)
    assert after[0] < before[0] / 2 and after[1] < 0.9 * before[1]
    assert "times the value alone" in output
    assert picture.read_bytes().startswith(b"\x89PNG")
