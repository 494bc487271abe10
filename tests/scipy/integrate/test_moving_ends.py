import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualad
from dualad.scipy.integrate import odeint, quad, solve_ivp

STEPS = [
    lambda t, a: 3 * t if t < a else -(t**2),
    lambda t, a: 3 * t if t <= a else -(t**2),
    lambda t, a: np.where(t / a > 1, -(t**2), 3 * t),
    lambda t, a: 3 * t + np.heaviside(t - a, 0.5) * (-(t**2) - 3 * t),
]
TIGHT = {"rtol": 1e-8, "atol": 1e-10}


def by_quad(f, start, stop, y):
    return y + quad(f, start, stop)[0]


def by_solve_ivp(f, start, stop, y):
    return solve_ivp(lambda t, _: [f(t)], (start, stop), [y], **TIGHT).y[0, -1]


def by_odeint(f, start, stop, y):
    return odeint(lambda _, t: [f(t)], [y], [start, stop], **TIGHT)[-1, 0]


@pytest.mark.parametrize(
    ("solve", "step"),
    [*((by_quad, step) for step in STEPS), (by_solve_ivp, STEPS[0]), (by_odeint, STEPS[3])],
)
def test_an_interval_that_is_split_at_a_jump(solve, step):
    def total(a):
        return solve(lambda t: step(t, a), a, 2.0, solve(lambda t: step(t, a), 0.0, a, 0.0))

    def backwards(a):
        return solve(lambda t: step(t, a), 2.0, a, 0.0)

    assert_allclose(dualad.grad(total)(0.7), 3 * 0.7 + 0.7**2, 1e-6)
    assert_allclose(dualad.hessian(total)(0.7), 3 + 2 * 0.7, 1e-6)
    assert_allclose(dualad.grad(backwards)(0.7), -(0.7**2), 1e-6)


def test_a_split_at_a_kink_to_second_order():
    def area(a):
        return quad(lambda t: t - a if t > a else 0.0, a, 2)[0]

    assert_allclose(dualad.hessian(area)(0.5), 1)


@pytest.mark.parametrize("power", [0.5, 0.25])
def test_an_integrand_that_ends_as_a_root(power):
    slope = dualad.grad(lambda b: quad(lambda t: (b - t) ** power, 0, b)[0])(2.0)
    assert_allclose(slope, 2**power, 1e-7)


def test_a_dense_output_notices_that_its_function_has_changed():
    def first(t, late):
        solutions = [
            solve_ivp(
                (lambda _, y, own: -(k if late else own) * y),  # noqa: B023
                *((0, 2), [t]),
                args=(k,),
                dense_output=True,
                **TIGHT,
            ).sol
            for k in (1.0, 2.0)
        ]
        return solutions[0](t)[0]

    assert_allclose(dualad.grad(first)(0.5, False), 0.5 * np.exp(-0.5), 1e-7)
    with pytest.raises(RuntimeError, match="has changed since the solve"):
        dualad.grad(first)(0.5, True)
