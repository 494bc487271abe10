import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import assert_matches_numpy

import dualad


def with_values(m, n, values, unit=0):
    rng = np.random.default_rng(0)
    u, v = (
        np.linalg.qr(rng.normal(size=(k, len(values))) + unit * rng.normal(size=(k, 1))).Q
        for k in (m, n)
    )
    return u * values @ v.T


@pytest.mark.parametrize("shape", [(4, 3), (3, 4), (3, 3)])
@pytest.mark.parametrize(
    "values", [[2, 2, 2], [2, 2, 0], [2, 0, 0], [2, 1.1, 0.9], [2, 0.5, 0.5]], ids=str
)
@pytest.mark.parametrize("unit", [0, 1j])
def test_any_rank_with_repeated_values_and_a_cutoff_that_matters(shape, values, unit):
    def f(p):
        a = with_values(*shape, values, unit) + np.tensordot(p[:2], directions, 1)
        b = np.cos(p[2] + np.arange(shape[0]))
        return np.linalg.pinv(a, 0.5), *np.linalg.lstsq(a, b, 0.5)[:3]

    directions = (1 + unit) * np.random.default_rng(1).normal(size=(2, *shape))
    assert_matches_numpy(f, np.zeros(3), storages=["default"])


def test_a_third_derivative_where_the_rank_would_rise(rng):
    a, v = with_values(3, 3, [2, 1, 0]), rng.normal(size=(3, 3))
    slope = dualad.derivative(lambda t: np.linalg.pinv(a + t * v, rtol=0.1))
    assert_matches_numpy(slope, 0.0, storages=["default"])


def test_a_batch_of_mixed_ranks():
    a = np.stack([with_values(3, 2, values) for values in ([2, 1], [2, 0], [2, 1])])
    assert_matches_numpy(lambda a: np.linalg.pinv(a, np.array([0.1, 0.1, 0.7])), a)


def test_a_hermitian_matrix_of_low_rank_is_read_by_its_triangle():
    a = np.outer([1.0, 2, 3], [1.0, 2, 3]) + np.eye(3, k=1)
    assert_matches_numpy(lambda a: np.linalg.pinv(a, 0.1, hermitian=True), a)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_no_overflow(scale):
    a = scale * with_values(3, 2, [2, 0])
    value, tangent = dualad.jvp(lambda a: np.linalg.pinv(a, 1e-8), (a,), (a,))
    assert_allclose(tangent, -value)
    value, tangent = dualad.jvp(lambda a: np.linalg.lstsq(a, [1, 2, 3], 1e-8)[0], (a,), (a,))
    assert_allclose(tangent, -value)


@pytest.mark.parametrize(
    "left, right",
    [((4, 2), (4, 2)), ((2, 3), (2,)), ((0, 2), (0,)), ((2, 0), (2,)), ((3, 2), (3, 0))],
)
def test_all_that_lstsq_returns(left, right, rng):
    a, b = rng.normal(size=left), rng.normal(size=right)
    assert_matches_numpy(np.linalg.lstsq, a, b)
    assert_matches_numpy(lambda b: np.linalg.lstsq(a, b), b, order=1)


def test_a_zero_matrix_keeps_its_rank():
    assert not dualad.jacobian(np.linalg.pinv)(np.zeros((2, 3))).any()
    assert not dualad.jacobian(lambda a: np.linalg.lstsq(a, [1, 2])[0])(np.zeros((2, 3))).any()


def test_the_residual_has_curvature_in_a_series_and_a_laplacian(rng):
    a, (b, v) = rng.normal(size=(5, 2)), rng.normal(size=(2, 5))
    away = np.eye(5) - a @ np.linalg.pinv(a)

    def squares(b):
        return np.linalg.lstsq(a, b)[1][0]

    got = dualad.taylor(lambda t: squares(b + t * v), 3)(0.0)
    assert_allclose(got, [b @ away @ b, 2 * b @ away @ v, v @ away @ v, 0], atol=1e-12)
    assert_allclose(dualad.laplacian(squares)(b), 6)
