import re
import runpy
import sys
from pathlib import Path

import numpy as np

EXAMPLE = Path(__file__).parents[2] / "examples/helium.py"


def test_helium_comes_near_the_exact_energy(monkeypatch, capsys, tmp_path):
    picture = tmp_path / "plot.png"
    options = ["--walkers", "1000", "--steps", "12", "--plot", str(picture)]
    monkeypatch.setattr(sys, "argv", [EXAMPLE.name, *options])
    example = runpy.run_path(str(EXAMPLE), run_name="__main__")
    pade, screened = map(float, re.findall(r"energy (\S+)", capsys.readouterr().out))
    assert abs(pade + 2.877) < 0.012 and abs(screened + 2.9) < 0.008
    assert picture.read_bytes().startswith(b"\x89PNG")

    # With the Jastrow factor damped away, the orbitals are exact but for the repulsion.
    walkers = np.random.default_rng(0).normal(size=(5, 2, 3))
    energies = example["local_energies"](walkers, {"damping": 1e12})
    apart = np.linalg.norm(walkers[:, 0] - walkers[:, 1], axis=1)
    np.testing.assert_allclose(energies, 1 / apart - 4)
