import re
import runpy
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/survival.py"


def test_survival_agrees_with_an_independent_fit(monkeypatch, capsys, tmp_path):
    picture = tmp_path / "plot.png"
    monkeypatch.setattr(sys, "argv", [EXAMPLE.name, "--plot", str(picture)])
    example = runpy.run_path(str(EXAMPLE), run_name="__main__")
    output = capsys.readouterr().out
    assert re.findall(r"likelihood (\S+)", output) == ["-106.579", "-106.442"]
    assert re.findall(r"(?:shape|effect) +(.+)", output) == [
        "1.3658 +- 0.201",
        "1.2673 +- 0.311",
        "1.6536 +- 0.383",
        "1.2830 +- 0.308",
    ]
    assert picture.read_bytes().startswith(b"\x89PNG")
    times, share = example["kaplan_meier"](example["TRIAL"].query("group == '6-MP'"))
    assert times[1] == 6 and abs(share[1] - 18 / 21) < 1e-12
