import math

import pytest

from dualad._jit.passes import bands, sharing
from dualad._jit.replay import timing


@pytest.fixture(autouse=True)
def no_clock(monkeypatch):
    """Whether a program is replayed must not depend on how busy the machine is."""
    monkeypatch.setattr(timing, "_SLOWER", math.inf)


@pytest.fixture
def small_tiles(monkeypatch):
    """Small programs are cut up as large ones are."""
    limits = {"LEAST_WORK": 60, "COPIES": 1, "_ONE_THREAD": 5000, "_FEW_ROWS": 2}
    for name, value in (limits | {"_BRIEF": 0, "_RUN": 0}).items():
        monkeypatch.setattr(bands, name, value)
    monkeypatch.setattr(sharing, "_TILE", 200)
    monkeypatch.setattr(sharing, "_MOST_TILED", 2)
