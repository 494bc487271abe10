"""Solvers that stay in Python get a compiled function."""

import numpy as np
import pytest
from compiling import assert_agrees, points, runs_of

from dualad import grad, hessian, jit
from dualad._jit.scipy import callbacks
from dualad.scipy.integrate import quad, solve_ivp
from dualad.scipy.optimize import brentq, fsolve


@pytest.fixture(autouse=True)
def always_compiled(monkeypatch):
    monkeypatch.setattr(callbacks, "_WORTH_COMPILING", 0)


def model(u, p):
    for _ in range(10):
        u = u + 0.1 * np.sin(u * p[0])
    return u - p[1]


def half_full(t, y):
    return y[0] - 0.5


JOBS = {
    "brentq": lambda p: brentq(lambda u: model(u, p), -3, 3, xtol=1e-14),
    "fsolve": lambda p: fsolve(model, [0.5, 0.6], args=(p,), xtol=1e-12)[0],
    "quad": lambda p: quad(lambda u: model(u, p), 0, p[2])[0],
    "event": lambda p: solve_ivp(
        lambda t, y: -(model(y, p) + p[1]), (0, 1), [1.0], events=half_full, rtol=1e-8, atol=1e-10
    ).t_events[0][0],
}


@pytest.mark.parametrize("f", JOBS.values(), ids=JOBS)
def test_the_function_runs_no_python(f):
    quick, arguments = jit(grad(f)), [1 + 0.05 * x for x in points(6, 3)]
    assert_agrees(quick, grad(f), arguments, 1e-7)
    assert not runs_of(model, lambda: quick(np.ones(3)))


@pytest.mark.parametrize("name", ["brentq", "quad"])
def test_second_order(name):
    g = hessian(JOBS[name])
    assert_agrees(jit(g), g, [1 + 0.05 * x for x in points(4, 3)], 1e-7)


def test_a_moving_jump_is_still_followed():
    g = grad(lambda p: quad(lambda u: np.where(u < p[0], p[1], u), 0, 3)[0])
    assert_agrees(jit(g), g, [1 + 0.1 * x for x in points(6, 2)], 1e-7)
