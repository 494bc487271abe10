import numpy as np
import pytest
import scipy.integrate
from numpy.testing import assert_allclose, assert_array_equal

import dualad
from dualad.scipy.integrate import solve_bvp

X = np.linspace(0, 1, 6)
START = np.zeros((2, len(X)))
MODES = "forward", "reverse"


def pinned(a, b):
    return np.stack([a[0], b[0]])


def assert_same_derivatives(f, exact, x, tolerance=1e-5):
    for mode in MODES:
        assert_allclose(dualad.jacobian(f, mode=mode)(x), dualad.jacobian(exact)(x), 0, tolerance)
    assert_allclose(dualad.hessian(f)(x), dualad.hessian(exact)(x), 0, 10 * tolerance)


def fin(q, solve=solve_bvp):
    """y'' = k**2 y on [0, length], with y(0) = 0 and y(length) = top."""
    k, top, length = q
    return solve(
        lambda x, y: np.stack([y[1], k**2 * y[0]]),
        lambda a, b: np.stack([a[0], b[0] - top]),
        length * X,
        START,
        tol=1e-6,
    )


def test_the_rates_the_conditions_the_length_and_the_query_point_vary():
    def f(q):
        result = fin(q)
        return np.stack([result.sol(q[0] / 3)[0], result.y[1, 0], result.yp[0, -1], result.x[-1]])

    def exact(q):
        k, top, length = q
        shape = np.stack([np.sinh(k * k / 3), k, k * np.cosh(k * length)])
        return np.append(top * shape / np.sinh(k * length), length)

    assert_same_derivatives(f, exact, np.array([1.5, 0.7, 1.2]))


def test_the_value_is_scipys_and_the_nodes_move_with_the_states():
    def f(q):
        result = fin(q)
        gap = result.y[0] - q[1] * np.sinh(q[0] * result.x) / np.sinh(q[0] * q[2])
        return gap, (result.x, result.y, result.yp, result.sol(0.3))

    q = np.array([1.5, 0.7, 1.2])
    slopes, (x, y, yp, inner) = dualad.jacobian(f, has_aux=True)(q)
    theirs = fin(q, scipy.integrate.solve_bvp)
    assert_allclose(slopes, 0, atol=1e-6)
    for got, wanted in (x, theirs.x), (y, theirs.y), (yp, theirs.yp), (fin(q).y, theirs.y):
        assert_array_equal(got, wanted)
    assert_allclose(inner, theirs.sol(0.3), 1e-13)


def test_an_eigenvalue_with_the_users_jacobians():
    def f(c):
        def rates_jacobian(x, y, p):
            zero = 0 * x
            return [[zero, zero + 1], [zero - p[0] * c, zero]], [[zero], [-c * y[0]]]

        return solve_bvp(
            lambda x, y, p: np.stack([y[1], -p[0] * c * y[0]]),
            lambda a, b, p: [a[0], b[0], a[1] - 1],
            X,
            [np.sin(np.pi * X) / 3, np.cos(np.pi * X)],
            [5.0],
            fun_jac=rates_jacobian,
            tol=1e-5,
        ).p[0]

    assert_same_derivatives(f, lambda c: np.pi**2 / c, 2.0)


def test_a_singular_term():
    def sphere(k, strength=-2.0):
        return solve_bvp(
            lambda x, y: np.stack([y[1], k**2 * y[0]]),
            lambda a, b: np.stack([a[1], b[0] - 1]),
            X,
            START,
            S=np.diag([0, 1]) * strength,
            tol=1e-5,
        ).y[0, 0]

    assert_same_derivatives(sphere, lambda k: k / np.sinh(k), 1.5)
    with pytest.raises(dualad.DerivativeLostError, match="`S`"):
        dualad.grad(sphere, 1)(1.5, -2.0)


def test_a_complex_state():
    def f(w):
        return solve_bvp(
            lambda x, y: 1j * w * y, lambda a, b: a - 1, X, np.ones((1, 6), complex), tol=1e-6
        ).y[0, -1]

    assert_same_derivatives(f, lambda w: np.exp(1j * w), 2.0)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("load", "expected"),
    [
        (lambda x: np.sin(9 * np.pi * x), -1 / (9 * np.pi) ** 2),
        (lambda x: 1.0 * (x < 0.37), -(0.37**2) / 4),
    ],
)
def test_the_mesh_suits_the_derivative_where_the_value_is_zero(load, expected, mode):
    def f(k):
        return solve_bvp(
            lambda x, y: np.stack([y[1], k * load(x)]), pinned, X, START, tol=1e-5
        ).sol(0.5)[0]

    assert_allclose(dualad.grad(f, mode=mode)(0.0), expected, 1e-4)


def test_a_parameter_that_cancels():
    def f(m):
        return solve_bvp(
            lambda x, y: np.stack([y[1], m * np.exp(x + y[0]) / m]), pinned, X, START
        ).y[1, 0]

    assert abs(dualad.grad(f)(0.7)) < 1e-14


def test_a_resonance_or_a_failed_solve_gives_no_derivative():
    def resonant(k):
        def rates(x, y):
            return np.stack([y[1], k - np.pi**2 * y[0]])

        return solve_bvp(rates, pinned, X, START, max_nodes=10).y[1, 0]

    def bratu(k):
        return solve_bvp(
            lambda x, y: np.stack([y[1], -k * np.exp(y[0])]), pinned, X, START, max_nodes=20
        ).y[1, 0]

    with pytest.raises(RuntimeError, match="singular"):
        dualad.grad(resonant)(0.0)
    with pytest.raises(RuntimeError, match="solve_bvp did not converge"):
        dualad.grad(bratu)(6.0)
