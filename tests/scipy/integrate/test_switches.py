import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualad
from dualad.scipy.integrate import odeint, quad, solve_bvp, solve_ivp

TIGHT = {"rtol": 1e-6, "atol": 1e-8}

# f(t, a), and its integral from 0 to 1, for a near 0.6
INTEGRALS = {
    "if": (lambda t, a: np.exp(t) if t < a * a else a, lambda a: np.expm1(a * a) + a - a**3),
    "where": (lambda t, a: np.where(t / a > 1, t, 0.0), lambda a: (1 - a * a) / 2),
    "pulse": (lambda t, a: 1.0 * (abs(t - a) < a / 2) * t, lambda a: a * a),
    "twice the same": (lambda t, a: (t < a) * t + (t >= a) * a, lambda a: a - a * a / 2),
    "sign": (lambda t, a: np.sign(t - a) * t, lambda a: 0.5 - a * a),
    "heaviside": (lambda t, a: np.heaviside(a - t, 0.5) * t, lambda a: a * a / 2),
    "floor": (lambda t, a: np.floor(t / a) * t, lambda a: (1 - a * a) / 2),
    "int": (lambda t, a: [0.0, t][int(t / a)], lambda a: (1 - a * a) / 2),
    "remainder": (lambda t, a: t % a, lambda a: (a * a + (1 - a) ** 2) / 2),
    "searchsorted": (
        lambda t, a: t * np.searchsorted(a * np.arange(1, 3), t),
        lambda a: (1 - a * a) / 2,
    ),
    "abs": (lambda t, a: abs(t - a), lambda a: (a * a + (1 - a) ** 2) / 2),
    "maximum": (lambda t, a: np.maximum(t, a), lambda a: (1 + a * a) / 2),
    "clip": (lambda t, a: np.clip(t, a / 2, a), lambda a: a - 3 * a * a / 8),
    "interp": (lambda t, a: np.interp(t - a, [0, 1], [0, 1]), lambda a: (1 - a) ** 2 / 2),
    "fixed": (lambda t, a: a * a * math.floor(2 * t), lambda a: a * a / 2),
    "fixed, of a sign": (
        lambda t, a: a * np.sign([a, -a][int(t > 0.25)]) * math.exp(0 * t),
        lambda a: -a / 2,
    ),
}


def by_quad(f):
    return quad(f, 0, 1)[0]


def by_solve_ivp(f):
    return solve_ivp(lambda t, y: [f(t)], (0, 1), [0.0], max_step=0.3, rtol=1e-6).y[0, -1]


def assert_same_derivatives(f, exact, x, order=2, tolerance=1e-4):
    for mode in "forward", "reverse":
        assert_allclose(dualad.jacobian(f, mode=mode)(x), dualad.jacobian(exact)(x), 0, tolerance)
    if order > 1:
        assert_allclose(dualad.hessian(f)(x), dualad.hessian(exact)(x), 0, 10 * tolerance)


@pytest.mark.parametrize("name", INTEGRALS)
def test_an_integrand_switches(name):
    def total(a):
        return quad(lambda t: INTEGRALS[name][0](t, a), 0, 1, epsabs=1e-3)[0]

    transform = (
        dualad.hessian if name in ("if", "abs", "maximum", "clip", "interp") else dualad.grad
    )
    assert_allclose(transform(total, mode="reverse")(0.6), transform(INTEGRALS[name][1])(0.6))


@pytest.mark.parametrize("name", ["if", "maximum"])
def test_the_rates_switch_in_time(name):
    f, exact = INTEGRALS[name]
    assert_same_derivatives(lambda a: by_solve_ivp(lambda t: f(t, a)), exact, 0.6)


def test_a_jump_next_to_a_limit_and_a_kink_with_an_infinite_slope():
    assert_allclose(dualad.grad(lambda a: by_quad(lambda t: 2.0 * (t < a)))(0.9995), 2)
    slope = dualad.grad(lambda a: by_quad(lambda t: np.sqrt(a - t) if t < a else 0.0))(0.3)
    assert_allclose(slope, np.sqrt(0.3), 1e-6)


@pytest.mark.parametrize("method", ["RK45", "BDF"])
def test_the_rates_switch_with_the_state(method):
    def f(p):
        def rate(t, y):
            return np.where(y < p[1], p[0], 1.0) * y

        return solve_ivp(rate, (0, 1), [1.0], method, **TIGHT).y[0, -1]

    def exact(p):
        return p[1] * np.exp(1 - np.log(p[1]) / p[0])

    assert_same_derivatives(f, exact, np.array([2.0, 1.5]), 1 + (method == "RK45"))


def test_an_event_on_the_switch_counts_it_once():
    def f(level, terminal):
        def event(t, y):
            return y[0] - level

        def solve(start, y0, events):
            return solve_ivp(
                lambda t, y: y if y[0] < level else 3 * y, (start, 1), y0, events=events, **TIGHT
            )

        event.terminal = terminal
        first = solve(0, [1.0], event)
        last = solve(first.t[-1], first.y[:, -1], None) if terminal else first
        return np.stack([first.t_events[0][0], first.y_events[0][0, 0], last.y[0, -1]])

    for terminal in False, True:
        slopes = dualad.jacobian(f)(1.5, terminal)
        assert_allclose(slopes, [1 / 1.5, 1, -2 * np.exp(3) / 1.5**3], 1e-4)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_control_that_switches_at_the_end_of_the_span(mode):
    def f(u):
        return solve_ivp(lambda t, y: u[int(t)] - y, (0, 1), [0.0], **TIGHT).y[0, -1]

    assert_allclose(dualad.grad(f, mode=mode)(np.array([1.0, 5.0])), [-np.expm1(-1), 0], 1e-6)


def test_kinks_in_many_states_need_no_plain_time():
    def f(k):
        def rate(y, t):
            return np.where(y > 0, -k * y, 0.0) - math.exp(0 * t)

        return odeint(rate, start, [0, 2], rtol=1e-5, atol=1e-5)[-1]

    start = np.linspace(0.5, 1, 4)
    assert_allclose(
        dualad.jacobian(f)(1.0), dualad.jacobian(lambda k: np.log1p(k * start) / k)(1.0), 1e-3
    )


@pytest.mark.parametrize(
    ("f", "reason"),
    [
        (lambda p: by_quad(lambda t: (t < p[0]) * (t < p[1])), "coincide"),
        (lambda p: by_quad(lambda t: math.exp(t) * (t < p[0])), "plain t"),
        (lambda p: by_quad(lambda t: np.argmax(np.stack([p[0], t]))), "argmax"),
        (lambda p: solve_ivp(lambda t, y: -np.sign(y), (0, 0.61), p[:1]).y[0, -1], "slides"),
    ],
)
def test_what_cannot_be_followed_names_the_way_out(f, reason):
    with pytest.raises(RuntimeError, match=f"{reason}.*event.*split"):
        dualad.grad(f)(np.array([0.6, 0.6]))


def test_solve_bvp_takes_a_kink_that_moves_and_refuses_a_jump():
    def f(a, load):
        x = np.linspace(0, 1, 5)
        return solve_bvp(lambda x, y: load(x, a)[None], lambda a, b: a, x, 0 * x[None]).y[0, -1]

    assert_allclose(dualad.grad(f)(0.6, lambda x, a: np.where(x > a, x - a, 0)), -0.4, 1e-2)
    with pytest.raises(RuntimeError, match="Split the range"):
        dualad.grad(f)(0.6, lambda x, a: 1e-3 * (x > a))


@pytest.mark.parametrize("solve", [by_quad, by_solve_ivp])
def test_a_shortcut_that_lasts_is_settled(solve):
    slope = dualad.grad(lambda k: solve(lambda t: t if k == 0 else np.expm1(k * t) / k))(0.0)
    assert_allclose(slope, solve(lambda t: t * t / 2), 1e-6)


def test_a_force_that_is_the_gradient_of_a_kink():
    def speed(a):
        force = dualad.grad(lambda x: -abs(x - a))
        return solve_ivp(lambda t, y: [1.0, force(y[0])], (0, 1), [0.0, 0.0], rtol=1e-6).y[1, -1]

    assert_allclose(dualad.grad(speed)(0.3), 2, 1e-4)


def test_a_solver_inside_another_keeps_its_own_switches_and_shows_the_others():
    def f(p):
        def inner(x):
            return quad(lambda t: abs(t - p[0] * x - 2) * (x < p[1]), 0, 1)[0]

        return quad(inner, 0, 1, points=[p[1]])[0]

    assert_allclose(dualad.grad(f)(np.array([0.6, 0.3])), [0.045, 1.68])


def test_a_singularity_that_moves_names_the_way_out():
    with pytest.raises(RuntimeError, match="split the range"):
        dualad.grad(lambda a: quad(lambda t: np.log(abs(t - a)), 0, 1, points=[a])[0])(0.3)
