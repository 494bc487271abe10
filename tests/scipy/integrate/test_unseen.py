"""Jumps and kinks that no comparison in the user's function announces."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.interpolate
from numpy.testing import assert_allclose

import dualad
from dualad.scipy import interpolate, ndimage, stats
from dualad.scipy.integrate import odeint, quad, solve_bvp, solve_ivp
from dualad.scipy.optimize import brentq


@dualad.custom_derivative
def step(x):
    return 1.0 if x > 0 else 0.0


step.defjvp(lambda primals, tangents: (step(*primals), 0 * tangents[0]))


def in_a_thread(x):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: 3.0 if x > 0 else 1.0).result()


# Each jumps at 0, and nowhere else between -1 and 1.
JUMPS = {
    "support": lambda x: stats.expon.pdf(x),
    "table": lambda x: interpolate.interp1d([-9, 0, 9], [0, 1, 1], "previous")(x),
    "fill value": lambda x: interpolate.interp1d([0, 9], [1, 2], "linear", -1, True, False, 0)(x),
    "image": lambda x: ndimage.map_coordinates(np.ones(9), np.reshape(x, (1, 1)), order=1)[0],
    "period": lambda x: np.interp(x, [0, 4 - 1e-15], [0, 1], period=4),
    "quotient": lambda x: x / abs(x),
    "root": lambda x: x / np.sqrt(x * x),
    "norm": lambda x: x / np.linalg.norm(np.stack([x, 2 * x])),
    "angle": lambda x: np.angle(-np.exp(1j * x)),
    "arctan2": lambda x: np.arctan2(x, -1.0),
    "logarithm": lambda x: np.log(-1 + 1j * x).imag,
    "pole": lambda x: np.arctan(1 / x),
    "custom rule": step,
    "thread": in_a_thread,
    "and then compared": lambda x: 2.0 * (x / abs(x) > 0),
    "tuples": lambda x: max((x, 1.0), (0 * x, 2.0))[1],
    "count": lambda x: 1.0 * np.count_nonzero(np.maximum(x * np.ones(1), 0)),
    "small": lambda x: np.cos(3 * x) + 0.01 * step(x),
}
KINKS = {
    "max": lambda x: np.max(np.stack([x, 0 * x])),
    "sort": lambda x: np.sort(np.stack([x, -x]))[0],
    "density": lambda x: stats.laplace.pdf(x),
    "knot": lambda x: interpolate.interp1d([-9, 0, 9], [0, 1, 1])(x),
}
SOLVERS = {
    "quad": lambda f, a: quad(lambda t: f(t - a), 0, 1)[0],
    "time": lambda f, a: solve_ivp(lambda t, y: [f(t - a)], (0, 1), [0.0]).y[0, -1],
    "state": lambda f, a: odeint(lambda y, t: [1, f(y[0])], [-a, 0], [0, 1])[1, 1],
    "stiff": lambda f, a: solve_ivp(
        lambda t, y, a: [f(t - a), -1e4 * y[1]], (0, 1), [0, 1.0], "BDF", args=(a,), rtol=1e-5
    ).y[0, -1],
}


def right_or_refused(compute, expected):
    try:
        assert_allclose(compute(0.37), expected, 1e-2, 1e-4)
    except RuntimeError as error:
        assert "event" in str(error) and "split" in str(error)


def in_turn(names, solvers, each=2):
    """A few solvers for each name, so that each solver meets a fair share of them."""
    turns = itertools.cycle(solvers)
    return [(name, next(turns)) for name in names for _ in range(each)]


@pytest.mark.parametrize("name, solver", in_turn(JUMPS, SOLVERS))
def test_a_jump_that_moves(name, solver):
    f, mode = JUMPS[name], "reverse" if len(name) % 2 else "forward"
    right_or_refused(dualad.grad(lambda a: SOLVERS[solver](f, a), mode=mode), f(-0.37) - f(0.63))


@pytest.mark.parametrize("name, solver", in_turn(KINKS, ["quad", "time", "state"]))
def test_a_kink_that_moves_counts_from_the_second_derivative(name, solver):
    f, slope = KINKS[name], dualad.grad(KINKS[name])
    assert_allclose(dualad.grad(lambda a: SOLVERS[solver](f, a))(0.37), f(-0.37) - f(0.63), 0.05)
    right_or_refused(dualad.hessian(lambda a: SOLVERS[solver](f, a)), slope(0.63) - slope(-0.37))


RAMPS = {
    "clip": lambda x: np.clip(x, 0, 1),
    "table": lambda x: np.interp(x, [0, 1], [0, 1]),
    "tanh": lambda x: (1 + np.tanh(x)) / 2,
}


@pytest.mark.parametrize("width", [1e-2, 1e-4, 1e-7, 1e-11])
@pytest.mark.parametrize("name, solver", in_turn(RAMPS, ["quad", "time", "state"]))
def test_a_steep_ramp_that_moves(name, width, solver):
    slope = dualad.grad(lambda a: SOLVERS[solver](lambda x: RAMPS[name](x / width), a))
    if width < 1e-4:
        right_or_refused(slope, -1)
    else:
        assert_allclose(slope(0.37), -1, 3e-2)


@pytest.mark.parametrize("method", ["RK45", "LSODA"])
@pytest.mark.parametrize("width, height", [(1e-4, 1), (1e-2, 1), (0.1, 0.02)])
def test_a_ramp_in_the_state_or_a_low_one(width, height, method):
    def final(a):
        def rate(t, y):
            return 1 + height * RAMPS["clip"]((y - a) / width)

        return solve_ivp(rate, (0, 2), [0.0], method).y[0, -1]

    assert_allclose(dualad.grad(final)(0.7), -height, 3e-2, 1e-3)


def test_rates_that_rise_from_exactly_zero_have_no_jump():
    def final(a):
        def rate(t, y):
            return RAMPS["tanh"](100 * (t - a)) - y

        return solve_ivp(rate, (0, 2), [0.0], rtol=1e-8, atol=1e-10).y[0, -1]

    assert_allclose(dualad.grad(final)(0.37), -np.exp(-1.63) * np.pi / 200 / np.sin(np.pi / 200))


@pytest.mark.parametrize("side", ["left", "right"])
def test_the_ends_of_interp_are_followed(side):
    def f(x):
        return np.interp(x, [0, 9] if side == "left" else [-9, 0], [1, 1], **{side: 0})

    for solve in SOLVERS.values():
        slope = dualad.grad(lambda a, solve=solve: solve(f, a))(0.37)
        assert_allclose(slope, f(-0.37) - f(0.63), 1e-3)


@pytest.mark.parametrize("size", [1e-30, 0.0, 2.0])
@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_jumps_that_stay_in_place_do_no_harm(size, mode):
    table = scipy.interpolate.interp1d([0, 0.3, 9], [1, 2, 2], "previous")

    def f(p):
        place = np.stack([0.6, p[0]])  # its first entry does not vary

        def rate(t, y):
            return [1, p[0] * (table(t) + math.floor(2 * t) + step(y[0] - place[0]))]

        area = quad(lambda t: rate(t, [t])[1], 0, 1)[0]
        return np.stack([area, solve_ivp(rate, (0, 1), [0.0, 0.0], rtol=1e-6).y[1, -1]])

    assert_allclose(dualad.jacobian(f, mode=mode)(np.array([size])), 2.6, 1e-4)


def test_a_steep_step_and_the_noise_of_an_inner_solver_are_no_jumps():
    def steep(a):
        return quad(lambda t: np.tanh(1e4 * (t - a)), 0, 1, points=[0.3])[0]

    def noisy(a):
        def rate(t, y):
            return [brentq(lambda z: z**3 - a * (1 + t), 0, 9, xtol=1e-5)]

        return solve_ivp(rate, (0, 1), [0.0]).y[0, -1]

    assert_allclose(dualad.grad(steep)(0.3), -2, 1e-6)
    assert_allclose(dualad.grad(noisy)(1.0), (2 ** (4 / 3) - 1) / 4, 1e-3)


PLACE = {}


def test_a_jump_that_a_global_places(monkeypatch):
    def f(a):
        monkeypatch.setitem(PLACE, "a", a)
        return quad(lambda t: step(t - PLACE["a"]), 0, 1)[0]

    with pytest.raises(RuntimeError, match="does not come from a comparison"):
        dualad.grad(f)(0.3)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_jump_just_before_one_that_is_followed(solver):
    def f(x):
        return 0.5 * step(x + 1e-3) + np.where(x > 0, 1.0, 0.0)

    right_or_refused(dualad.grad(lambda a: SOLVERS[solver](f, a)), -1.5)


def test_a_jump_behind_kinks_of_the_same_call():
    def rate(t, y, a):
        return np.where(t > a + np.array([0, 1e-9, 2e-9, 3e-9]), np.r_[0, 0, 0, 1.0], 0.0)

    slope = dualad.grad(lambda a: solve_ivp(rate, (0, 1), np.zeros(4), args=(a,)).y[3, -1])
    assert_allclose(slope(0.37), -1, 1e-3)


@pytest.mark.parametrize("name", ["support", "table", "quotient", "angle"])
def test_solve_bvp_refuses_a_jump_that_moves_and_takes_one_that_stays(name):
    def end(place, gain=1.0, length=1.0):
        def rates(x, y):
            return gain * JUMPS[name](x - place)[None]

        mesh = length * np.linspace(0, 1, 9)
        return solve_bvp(rates, lambda a, b: a, mesh, np.zeros((1, 9)), tol=0.3).y[0, -1]

    assert_allclose(dualad.grad(lambda gain: end(0.37, gain))(1.0), end(0.37), 0.3)
    for f in end, lambda length: end(0.2, 1.0, length):
        with pytest.raises(RuntimeError, match="Split the range"):
            dualad.grad(f)(0.37)


@pytest.mark.parametrize("gap", [-1e-2, 1e-4, 1e-6])
@pytest.mark.parametrize("solver", ["quad", "time"])
def test_a_jump_that_moves_beside_a_larger_one_that_stays(solver, gap):
    def f(a):
        return SOLVERS[solver](lambda t: 3 * step(t - 0.37 - gap) + step(t - a), 0.0)

    right_or_refused(dualad.grad(f), -1)
