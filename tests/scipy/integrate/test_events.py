import numpy as np
import pytest
import scipy.integrate
from numpy.testing import assert_allclose, assert_array_equal

import dualad
from dualad.scipy.integrate import solve_ivp

TIGHT = {"rtol": 1e-8, "atol": 1e-10}
MODES = "forward", "reverse"


def event(function, terminal=False, direction=0):
    function.terminal, function.direction = terminal, direction
    return function


def assert_same_derivatives(f, exact, x):
    for mode in MODES:
        assert_allclose(dualad.jacobian(f, mode=mode)(x), dualad.jacobian(exact)(x), 1e-6, 1e-6)
    assert_allclose(dualad.hessian(f)(x), dualad.hessian(exact)(x), 1e-5, 1e-5)


@pytest.mark.parametrize("method", ["DOP853", "BDF"])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_terminal_event_moves_the_end(method, direction):
    def f(p, solve=solve_ivp):
        k, level, t0 = p
        result = solve(
            lambda t, y: -direction * k * y,
            (t0, 9 * direction),
            [1.0],
            method,
            dense_output=True,
            events=event(lambda t, y: y[0] - level, True),
            **TIGHT,
        )
        end = result.sol.t_max if direction > 0 else result.sol.t_min
        times = [result.t[-1], result.t_events[0][0], end]
        return np.stack([*times, result.y[0, -1], result.y_events[0][0, 0]])

    def exact(p):
        return np.stack([p[2] - direction * np.log(p[1]) / p[0]] * 3 + [p[1]] * 2)

    p = np.array([0.8, 0.6, 0.2])
    assert_array_equal(dualad.value_and_jacobian(f)(p)[0], f(p, scipy.integrate.solve_ivp))
    assert_same_derivatives(f, exact, p)


def test_several_events_with_args_a_count_and_output_times():
    def f(w):
        result = solve_ivp(
            lambda t, y, w: [w * y[1], -w * y[0]],
            (0, 50),
            [1.0, 0.0],
            "DOP853",
            np.array([1.0, 40.0]) / w,
            events=[
                lambda t, y, w: y[0] - 5,
                event(lambda t, y, w: y[0], 2),
                lambda t, y, w: t * w**2 - 1,
            ],
            args=(w,),
            **TIGHT,
        )
        assert result.t_events[0].shape == (0,)
        return np.concatenate([*result.t_events, result.y_events[2][0], result.y[0]])

    def exact(w):
        times = np.pi / 2 / w, 3 * np.pi / 2 / w, w**-2
        return np.stack([*times, np.cos(1 / w), -np.sin(1 / w), np.cos(1) + 0 * w])

    assert_same_derivatives(f, exact, 1.7)


def test_a_ball_bounces():
    def f(p):
        floor = event(lambda t, y: y[0], True, -1)
        t, y = 0.0, [p[0], 0.0]
        for _ in range(2):
            result = solve_ivp(lambda t, y: [y[1], -2.0], (t, 9), y, events=floor, max_step=0.5)
            t, y = result.t[-1], result.y[:, -1] * [1, -p[1]]
        return t

    assert_same_derivatives(f, lambda p: np.sqrt(p[0]) * (1 + 2 * p[1]), np.array([1.3, 0.7]))


@pytest.mark.parametrize(
    "function", [lambda t, y: -1.0 if y[0] > 0.5 else 1.0, lambda t, y: y[0] + 2 * (t < 0.4) - 2]
)
def test_an_event_function_that_jumps_has_no_time(function):
    def solve(k, terminal):
        return solve_ivp(lambda t, y: -k * y, (0, 1), [1.0], events=event(function, terminal))

    assert_allclose(dualad.grad(lambda k: solve(k, False).y[0, -1])(1.0), -np.exp(-1), 1e-3)
    for f in lambda k: solve(k, False).t_events[0][0], lambda k: solve(k, True).y[0, -1]:
        with pytest.raises(RuntimeError, match="event 0 jumps or rests"):
            dualad.grad(f)(1.0)
