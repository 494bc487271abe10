"""Each entry of a gradient meets the tolerance, whatever the other inputs are."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualad
from dualad._tangents import thresholds
from dualad.scipy.integrate import odeint, quad, solve_ivp

SOLVERS = {
    "solve_ivp": lambda u: solve_ivp(lambda t, y: u(t) - y, (0, 3), [0.0], rtol=1e-6).y[0, -1],
    "stiff": lambda u: solve_ivp(lambda t, y: u(t) - y, (0, 3), [0.0], "BDF", rtol=1e-6).y[0, -1],
    "odeint": lambda u: odeint(lambda y, t: u(t) - y, 0.0, [0, 3], rtol=1e-6, atol=1e-6)[1, 0],
    "quad": lambda u: quad(lambda t: u(t) * np.exp(t - 3), 0, 3, epsabs=1e-6)[0],
}


def response(k):
    """The integral of exp(t - 3) cos(k t) from 0 to 3."""
    return (np.cos(3 * k) + k * np.sin(3 * k) - np.exp(-3)) / (1 + k**2)


@pytest.mark.parametrize("count", [12, 500])
@pytest.mark.parametrize("solver", SOLVERS)
def test_small_inputs(solver, count):
    k = np.linspace(0, 30, count)
    a = np.r_[1.0, np.full(count - 1, 1e-12)]
    slopes = dualad.grad(lambda a: SOLVERS[solver](lambda t: a @ np.cos(k * t)), mode="reverse")(a)
    assert_allclose(slopes, response(k), atol=1e-5)


@pytest.mark.parametrize("count", [12])
@pytest.mark.parametrize("solver", SOLVERS)
def test_an_input_with_a_small_effect(solver, count):
    k, weights = np.zeros(count), np.ones(count)
    k[5], weights[5] = 30, 1e-12

    def f(a):
        return SOLVERS[solver](lambda t: a @ (weights * np.cos(k * t))) / count

    assert_allclose(count * dualad.grad(f)(np.ones(count)) / weights, response(k), atol=1e-5)


def test_tangents_that_were_dropped_are_made_again(monkeypatch):
    monkeypatch.setattr(thresholds, "FOLLOWED", 10)
    test_small_inputs("solve_ivp", 12)


def test_solves_in_threads():
    def remaining(k):
        return solve_ivp(lambda t, y: -k * y, (0, 1), [1.0], rtol=1e-6).y[0, -1]

    def total(rates):
        with ThreadPoolExecutor(8) as pool:
            return sum(pool.map(remaining, list(rates)))

    rates, before = np.linspace(1, 2, 24), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        assert_allclose(dualad.grad(total)(rates), -np.exp(-rates), rtol=1e-4)
    finally:
        sys.setswitchinterval(before)


def test_many_kinks_in_the_rates():
    knots = np.linspace(0, 10, 41)

    def inflow(t):
        return np.interp(t, knots, np.cos(knots**2))

    def level(gain, rtol):
        return solve_ivp(lambda t, y: gain * inflow(t) - y / 2, (0, 10), [0.0], rtol=rtol).y[0, -1]

    t = np.linspace(0, 10, 40_001)
    expected = np.trapezoid(inflow(t) * np.exp((t - 10) / 2), t)
    errors = [abs(dualad.grad(level)(1.0, r) / expected - 1) / r for r in (2e-3, 5e-4, 3e-4, 1e-4)]
    assert np.median(errors) < 20  # SciPy's own value is off by 30 to 70 tolerances
