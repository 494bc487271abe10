"""Programs that do not pay are dropped. Each test has a clock of its own."""

import numpy as np
import pytest
from compiling import assert_agrees, assert_replays, points, runs_of

import dualad
from dualad._jit.replay import compiled, timing


def _set_clock(monkeypatch, function, program):
    monkeypatch.setattr(timing, "_SLOWER", 1.05)
    monkeypatch.setattr(
        timing, "_seconds_of", lambda call: function if call.__name__ == "run" else program
    )


def _is_replayed(quick, f):
    return not runs_of(f, lambda: quick(points()[0]))


def test_a_native_program_that_is_slower_is_not_replayed(monkeypatch):
    def f(x):
        return np.sum(np.sin(x))

    _set_clock(monkeypatch, 1, 100)
    quick = dualad.jit(f)
    assert_agrees(quick, f, points())
    assert not _is_replayed(quick, f)


@pytest.mark.parametrize("warm, is_kept", [(0.2, True), (0.1, False), (1e-3, True)])
def test_a_program_that_calls_python_must_beat_a_warm_call(warm, is_kept, monkeypatch):
    def f(x):
        return np.sort(x)

    _set_clock(monkeypatch, warm, 0.1)
    quick = dualad.jit(f)
    quick(points()[0])
    (entry,) = quick._compiled.entries.values()
    entry.seconds = 0.3
    assert_agrees(quick, f, points())
    assert _is_replayed(quick, f) == is_kept


@pytest.mark.parametrize("program, is_kept", [(1e-5, True), (2e-4, False)])
def test_a_brief_program_is_judged_after_many_calls(program, is_kept, monkeypatch):
    def f(x):
        return np.sum(np.unique(x) ** 2)

    quick = assert_replays(f, dualad.grad)
    _set_clock(monkeypatch, 1e-4, program)
    monkeypatch.setattr(compiled, "_REVIEWED", 20)
    assert_agrees(quick, dualad.grad(f), points(20))
    assert _is_replayed(quick, f) == is_kept
