import math

import pytest

from dualad._jit.replay import timing


@pytest.fixture(autouse=True)
def no_clock(monkeypatch):
    """Whether a program is replayed must not depend on how busy the machine is."""
    monkeypatch.setattr(timing, "_SLOWER", math.inf)
