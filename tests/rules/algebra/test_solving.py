import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_matches_numpy, difference

import dualad
from dualad._rules.algebra import solving


@pytest.mark.parametrize(
    "left, right",
    [((2, 2, 2), (2,)), ((2, 2), (3, 2, 1)), ((2, 1, 2, 2), (2, 2, 3)), ((2, 2), (2, 0))],
)
def test_solve_broadcasts(left, right, rng):
    a, b = rng.normal(size=left) + 4 * np.eye(2), rng.normal(size=right)
    assert_matches_numpy(np.linalg.solve, a, b)
    assert_matches_numpy(lambda a: np.linalg.solve(a, b.tolist()), a, order=1)
    assert_matches_numpy(lambda b: np.linalg.solve(a, b), b, order=1)


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize("unit", [1, 1j])
def test_a_large_system(batch, unit, rng):
    a, e = rng.normal(size=(2, *batch, 45, 45))
    b = rng.normal(size=45)
    assert_matches_numpy(
        lambda p: np.linalg.solve(unit * a + p[0] * e + 20 * np.eye(45), np.sin(p[1] * b)),
        np.array([0.5, 1.0]),
    )


def test_a_rule_that_solves_for_its_tangent_can_be_differentiated_again(rng):
    a = rng.normal(size=(2, 2)) + 3 * np.eye(2)

    @dualad.custom_derivative
    def f(x):
        return np.linalg.solve(a, x**3)

    @f.defjvp
    def _(primals, tangents):
        return f(*primals), np.linalg.solve(a, 3 * primals[0] ** 2 * tangents[0])

    x, v = rng.normal(size=(2, 2))
    assert_allclose(dualad.hessian(f)(x) @ v, difference(dualad.jacobian(f), x, v))


def test_cholesky_is_differentiated_as_it_reads():
    a = np.array([[4.0, np.nan], [2.0, 10.0]])
    expected = [[[-1 / 8, 0], [1 / 2, 0]], [[1 / 24, 0], [-1 / 6, 1 / 6]]]
    assert_allclose(dualad.jacobian(np.linalg.cholesky)(a)[1], expected)
    unread = np.array([[0, np.inf], [0, 0]])
    assert_array_equal(dualad.jvp(np.linalg.cholesky, (a,), (unread,))[1], 0)


def test_tensors(rng):
    a, b = rng.normal(size=(4, 4)) + 4 * np.eye(4), rng.normal(size=(2, 2))
    assert_matches_numpy(lambda a: np.linalg.tensorinv(a.reshape(2, 2, 4)), a)
    assert_matches_numpy(lambda a, b: np.linalg.tensorsolve(a.reshape(4, 2, 2), b, (0,)), a, b)


@pytest.mark.parametrize("medium", [0, 400], ids=["factors", "inverse"])
@pytest.mark.parametrize("units", [(0, 0), (0, 1j), (1j, 0)])
@pytest.mark.parametrize("shape", [(3,), (2, 3, 2)])
def test_one_factorization_serves_every_order(medium, units, shape, monkeypatch, rng):
    monkeypatch.setattr(solving, "_SMALL", 0)
    monkeypatch.setattr(solving, "_MEDIUM", medium)

    def f(a, b):
        return np.linalg.solve(a + units[0] * a.T, b + units[1] * b**2)

    assert_matches_numpy(f, rng.normal(size=(3, 3)) + 4 * np.eye(3), rng.normal(size=shape))
