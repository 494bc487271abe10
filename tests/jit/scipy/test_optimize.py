"""Roots whose derivatives are native, and those that the interpreter has to judge."""

import numpy as np
import pytest
from compiling import assert_agrees, only_path, points

from dualad import hessian, jacobian, jit, value_and_grad
from dualad.scipy import optimize

NEAR_ONE = [1 + 0.1 * x for x in points(5, 3)]


def system(x, p):
    return [x[0] ** 3 + p[0] * x[1] - 2, np.sin(x[1]) * p[1] - x[0] / 3 + p[2] - 1]


ROOTS = {
    "brentq": lambda p: optimize.brentq(lambda e: e - p[0] / 2 * np.sin(e) - p[1], 0, 4 * p[2]),
    "args": lambda p: optimize.ridder(lambda e, a: np.exp(e) - 3 * a, 0, 4, args=p[0]),
    "branch": lambda p: optimize.toms748(lambda x: (x * x if x > 1 else x) - 2 * p[0], 0, 3),
    "newton": lambda p: optimize.newton(lambda x, a: x**3 - a, np.ones(3), args=(p,)).sum(),
    "fixed_point": lambda p: optimize.fixed_point(lambda x: np.cos(p[0] * x), 0.5, xtol=1e-12),
    "fsolve": lambda p: optimize.fsolve(system, [1.0, 0.3], (p,), xtol=1e-11).prod(),
    "root": lambda p: optimize.root(system, [1.0, 0.3], (p,), tol=1e-11).x[1] ** 2,
}


@pytest.mark.parametrize("transform", [value_and_grad, hessian])
@pytest.mark.parametrize("f", ROOTS.values(), ids=ROOTS)
def test_the_solver_is_the_only_call(f, transform):
    quick = jit(transform(f))
    assert_agrees(quick, transform(f), NEAR_ONE, 1e-6)
    assert len(only_path(quick).executable.calls) == 1


@pytest.mark.parametrize(
    "residual, awkward, text",
    [
        (lambda x, a: (x - 1) ** 3 + a * (x - 1), 0.0, "singular|converge"),
        (lambda x, a: x - a + np.where(x > 2, 1.0, 0.0), 2.5, "jump"),
    ],
)
def test_an_awkward_root_raises_as_ever(residual, awkward, text):
    slope = jacobian(lambda a: optimize.brentq(residual, -3, 4, (a,), maxiter=500))
    quick = jit(slope)
    assert_agrees(quick, slope, [0.5, 0.6, 0.7, 0.8], 1e-6)
    for g in slope, quick:
        with pytest.raises(RuntimeError, match=text):
            g(awkward)


def test_a_loose_tolerance_is_sharpened_as_ever():
    slope = jacobian(lambda p: optimize.bisect(lambda x: x**3 - p[0], 0, 4, xtol=1e-3))
    assert_agrees(jit(slope), slope, NEAR_ONE, 1e-6)
