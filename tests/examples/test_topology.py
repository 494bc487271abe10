import re
import runpy
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import dualad

EXAMPLE = str(Path(__file__).parents[2] / "examples/topology.py")


def test_the_gradient_is_the_textbook_formula():
    """In the density d of an element, the slope is -p d**(p - 1) (E - E_void) u . K u."""
    example = runpy.run_path(EXAMPLE)
    beam = example["Beam"](12, 4)
    design = np.random.default_rng(0).uniform(0.1, 1, 48)
    density, u = beam.filter @ design, np.zeros_like(beam.load)
    u[beam.free] = beam.displacement(density)
    energy = np.einsum("ei,ij,ej->e", u[beam.unknowns], beam.element, u[beam.unknowns])
    slope = -3 * density**2 * (1 - example["VOID"]) * energy
    assert_allclose(dualad.grad(beam.compliance)(design), beam.filter.T @ slope, rtol=1e-9)
    assert_allclose(beam.element[0, :2], np.array([1 / 2 - 0.3 / 6, 1.3 / 8]) / (1 - 0.3**2))


def test_the_beam_gets_stiffer_at_the_same_volume(monkeypatch, capsys, tmp_path):
    picture = tmp_path / "plot.png"
    monkeypatch.setattr(sys, "argv", ["", "--height", "8", "--steps", "15", "--plot", str(picture)])
    runpy.run_path(EXAMPLE, run_name="__main__")
    output = capsys.readouterr().out
    first, *_, last = map(float, re.findall(r"compliance +(\S+)", output))
    assert last < first / 3 and "volume 0.500" in output
    assert picture.read_bytes().startswith(b"\x89PNG")
