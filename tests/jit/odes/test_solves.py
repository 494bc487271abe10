"""Compiled solves against the interpreter's, and against solutions in closed form."""

import _thread
import math
import threading

import numpy as np
import pytest
from compiling import assert_agrees, assert_replays, assert_same, only_path, points, runs_of
from numpy.testing import assert_allclose

import dualad
from dualad import grad, hessian, jacobian, jit, vmap
from dualad._jit.odes import loops, marching
from dualad._jit.odes.solves import Solve
from dualad.scipy.integrate import odeint, solve_ivp

TIGHT = {"rtol": 1e-8, "atol": 1e-10}
NEAR_ONE = [1 + 0.1 * x for x in points(4, 3)]


def rates(t, y, p):
    return [y[1], np.cos(t) - p[0] * y[0] - p[1] * y[1] ** 3]


SOLVES = {
    "times": lambda p: solve_ivp(rates, (0, 2), [p[2], 0], t_eval=[0, 1, 2], args=(p,), **TIGHT).y,
    "end": lambda p: solve_ivp(lambda t, y: rates(t, y, p), (0, 2), p[1:], **TIGHT).y[:, -1],
    "backwards": lambda p: (
        solve_ivp(rates, (1, 0.5), p[1:] / 2, "DOP853", [0.7], args=(p,), **TIGHT).y
    ),
    "many-times": lambda p: odeint(rates, [1, 0], np.linspace(0, 2, 90), (p,), tfirst=True),
    "stiff": lambda p: solve_ivp(rates, (0, 1), [1, 0], "BDF", args=(p,), **TIGHT).y[0][-1],
    "infusions": lambda p: odeint(
        lambda y, t: (p[0] if t % 1 < 0.3 else t if t > 2.5 else 0) - y, [1.0], [0, 3]
    ),
    "math-of-time": lambda p: odeint(lambda y, t: math.sin(t) - p[0] * y, [1.0], [0, 3]),
    "kinks": lambda p: odeint(
        lambda y, t: np.interp(y, [0, 1.2, 9], p) / np.linalg.norm(y) - np.maximum(y, 1e-9),
        [1.0, 2.0],
        [0, 0.1],
    ),
    "from-zero": lambda p: odeint(lambda y, t: [p[0], y[0] ** (2.5 * p[1])], [0, 0], [0, 1]),
}


@pytest.mark.parametrize("solve", SOLVES.values(), ids=SOLVES)
def test_agrees_with_the_interpreter(solve):
    quick = assert_replays(solve, dualad.value_and_jacobian, NEAR_ONE, 1e-5)
    assert not runs_of(rates, lambda: quick(np.array([3.0, 1, 1])))
    assert all(isinstance(call.callee, Solve) for call in only_path(quick).executable.calls)


@pytest.mark.parametrize("transform", [grad, hessian])
def test_reverse_mode_and_second_order(transform):
    def f(p):
        return odeint(lambda y, t: -p[0] * p[1] * y, [p[2]], [0.0, 1.0])[1, 0]

    quick = assert_replays(f, transform, NEAR_ONE, 1e-5)
    assert_agrees(
        quick, transform(lambda p: p[2] * np.exp(-p[0] * p[1])), [np.array([2.0, 3, 1])], 1e-5
    )


@pytest.mark.parametrize("method", ["RK45", "Radau"])
def test_many_parameters_take_the_adjoint(method):
    times = np.array([0.5, 1.0])

    def f(k):
        path = solve_ivp(
            lambda t, y: -k[:9] * y, (0, 1), k[9:], method, times, rtol=1e-7, atol=1e-9
        )
        return np.sum(path.y**2)

    quick, k = (
        assert_replays(f, grad, [2 + x / 4 for x in points(3, 18)], 1e-5),
        np.arange(1.0, 19) / 9,
    )
    exact = grad(lambda k: np.sum((k[9:, None] * np.exp(-np.outer(k[:9], times))) ** 2))
    np.testing.assert_allclose(quick(k), exact(k), 1e-5)


def test_a_small_parameter_is_held_to_the_tolerance_too():
    def f(p):
        return odeint(lambda y, t: [-y[0], p[0] * np.cos(60 * y[0])], [1.0, 1.0], [0, 3])[1, 1]

    assert_replays(f, grad, [np.array([k * 1e-12]) for k in range(1, 5)], 1e-5)


def test_a_problem_that_turns_stiff():
    def f(p):
        return odeint(lambda y, t: p[0] * (np.cos(t) - y), [1.0], [0.0, 2.0])[1, 0]

    quick = assert_replays(f, arguments=NEAR_ONE, rtol=1e-6)
    assert not runs_of(f, lambda: assert_same(quick(np.full(3, 1e9)), np.cos(2.0), 1e-6))


def test_a_solve_that_fails_raises_as_ever():
    def f(p):
        return solve_ivp(lambda t, y: p[0] * y * y, (0, 0.5), [1.0], **TIGHT).y[0, -1]

    with pytest.raises(RuntimeError, match="did not converge"):
        assert_replays(f, grad, NEAR_ONE, 1e-5)(np.full(3, 9.0))


UNCOMPILED = {
    "switch": lambda p: odeint(lambda y, t: np.where(t < p[0], 1.0, p[1]) * y, [1.0], [0, 2])[1, 0],
    "every-step": lambda p: solve_ivp(lambda t, y: -p[0] * y, (0, 1), [1.0]).y.max(),
    "dense": lambda p: solve_ivp(lambda t, y: -y, (0, 2), p, dense_output=True).sol(p[0]).sum(),
    "moving-end": lambda p: solve_ivp(lambda t, y: -y, (0, p[0]), p).y[0, -1],
}


@pytest.mark.parametrize("f", UNCOMPILED.values(), ids=UNCOMPILED)
def test_the_rest_is_left_to_the_interpreter(f):
    assert_agrees(jit(grad(f)), grad(f), NEAR_ONE, 1e-6)


@pytest.mark.parametrize("outside", [grad, jacobian, hessian])
def test_each_sample_takes_its_own_steps(outside):
    speeds = np.logspace(-2, 1, 8)

    def end(p, speed):
        return solve_ivp(lambda t, y: -speed * p[0] * y, (0, 1), [p[1]], **TIGHT).y[0, -1]

    quick = jit(outside(lambda p: vmap(end, (None, 0))(p, speeds).sum()))
    assert_agrees(quick, outside(lambda p: np.sum(p[1] * np.exp(-speeds * p[0]))), NEAR_ONE, 1e-6)


@pytest.mark.parametrize("method", ["RK45", "Radau"])
def test_samples_need_no_python_of_their_own(method):
    def level(k, end):
        path = solve_ivp(lambda t, y: -k * y, (0, end), [k], method, **TIGHT).y
        return path[0, -1]

    slopes, k, ends = vmap(grad(level)), np.linspace(0.5, 3, 300), np.linspace(2, 1, 300)
    np.testing.assert_allclose(slopes(k, ends), (1 - k * ends) * np.exp(-k * ends), atol=1e-7)
    assert runs_of(Solve.marched, lambda: slopes(k, ends)) < 20


@pytest.mark.parametrize("method", ["RK45", "Radau"])
@pytest.mark.parametrize("rtol", [1e-3, 1e-8])
def test_a_direction_that_reverses_is_refused_as_ever(method, rtol):
    def speed(push):
        def rates(t, v):
            return push * np.array([1, 0]) - 0.2 * v / np.linalg.norm(v)

        return solve_ivp(rates, (0, 1), [-1.0, 0], method, rtol=rtol, atol=rtol / 100).y[0, -1]

    quick = assert_replays(speed, grad, [0.1, 0.2, 0.3, 0.4], 1e-6)
    for push in 1.1, 2.0, 3.3:
        with pytest.raises(RuntimeError, match="jump"):
            quick(push)


def test_a_long_solve_can_be_interrupted(interruptible):
    def f(stop):
        return solve_ivp(lambda t, y: [y[1], -y[0]], (0, stop), [1.0, 0], **TIGHT).y[0, -1]

    quick = assert_replays(f, arguments=[1.0, 2.0, 3.0, 4.0, 5.0], rtol=1e-6)
    timer = threading.Timer(0.1, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        quick(1e12)
    assert_same(quick(1.0), np.cos(1.0), 1e-6)


def test_batches_of_any_size_share_one_program(monkeypatch):
    def final(k):
        return solve_ivp(lambda t, y: -k * y, (0, 1), [1.0], t_eval=[1.0], rtol=1e-8).y[0, 0]

    made = []
    monkeypatch.setattr(marching, "_IN_A_BLOCK", 70)
    monkeypatch.setattr(marching, "Loop", lambda *args: made.append(args) or loops.Loop(*args))
    finals = dualad.vmap(final)
    for count in 300, 300, 41:
        rates = np.linspace(0, 2, count)
        assert_allclose(finals(rates), np.exp(-rates), 1e-5)
    assert len(made) == 1
