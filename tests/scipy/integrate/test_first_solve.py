"""The function of the second solve must be that of the first."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualad
from dualad.scipy.integrate import odeint, quad, solve_ivp

SOLVERS = {
    "solve_ivp": lambda f, k: solve_ivp(
        lambda t, y, k: [f(t, k)], (0, 1), [0.0], args=(k,), max_step=0.01
    ).y[0, -1],
    "odeint": lambda f, k: odeint(lambda y, t, k: f(t, k), 0.0, [0, 1], (k,))[1, 0],
    "quad": lambda f, k: quad(f, 0, 1, (k,), epsabs=0.1)[0],
}


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_function_that_keeps_its_place_is_refused(solver):
    def total(k):
        furthest = 0.0

        def f(t, k):
            nonlocal furthest
            furthest = max(furthest, t)
            return k * (1 + furthest / 10)

        return SOLVERS[solver](f, k)

    with pytest.raises(RuntimeError, match="not deterministic.*searchsorted"):
        dualad.grad(total)(1.0)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_counter_and_a_cache_do_no_harm(solver):
    def total(k):
        times, cache = [], {}

        def f(t, k):
            times.append(t)
            return t * cache.setdefault("square", k * k)

        return SOLVERS[solver](f, k)

    assert_allclose(dualad.grad(total)(3.0), 3, 1e-6)


def test_a_dual_that_the_function_never_reads_leaves_the_result_plain():
    def f(k):
        settings = {"rate": 2.0, "unused": k}
        result = solve_ivp(lambda t, y: -settings["rate"] * y, (0, 1), [1.0], dense_output=True)
        return k * len(result.sol.interpolants) + 0 * result.sol(3.0)[0]

    assert dualad.grad(f)(1.0) > 0


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("temperature", [0.7, 2.0, 5.0])
def test_a_tail_that_overflows(temperature, mode):
    def energy(t):
        return quad(lambda e: e**3 / np.expm1(e / t), 0, np.inf)[0]

    expected = 12 * temperature**2 * np.pi**4 / 15
    assert_allclose(dualad.hessian(energy, mode=mode)(temperature), expected, 1e-6)
