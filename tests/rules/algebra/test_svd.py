import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import assert_matches_numpy

import dualad

SHAPES = [(n + 1, n) for n in range(1, 5)] + [(n, n + 1) for n in range(1, 5)]


@pytest.mark.parametrize("shape", [*SHAPES, (2, 3, 2)])
@pytest.mark.parametrize("unit", [0, 1j])
def test_one_extra_column_follows_numpy(shape, unit, rng):
    a, b = rng.normal(size=(2, *shape))
    assert_matches_numpy(lambda a: np.linalg.svd(a + unit * b), a, order=2 if a.size < 13 else 1)


@pytest.mark.parametrize("shape", [(7, 2), (2, 7), (5, 3), (3, 5)])
def test_complex_phases_follow_numpy_on_each_of_lapacks_paths(shape, rng):
    a, b = rng.normal(size=(2, *shape))
    assert_matches_numpy(lambda a: np.linalg.svd(a + 1j * b, False), a, order=1)


def test_two_extra_columns_are_lost_and_the_others_are_not(rng):
    a, v = rng.normal(size=(2, 4, 2))
    du = dualad.jvp(np.linalg.svd, (a,), (v,))[1].U
    assert np.isnan(du[:, 2:]).all()
    assert np.isnan(dualad.jvp(np.linalg.svd, (a.T,), (v.T,))[1].Vh[2:]).all()
    assert_matches_numpy(lambda a: np.linalg.svd(a).U[:, :2], a)


def test_only_the_vectors_of_a_repeated_value_are_lost(rng):
    u, v = (np.linalg.qr(rng.normal(size=(n, 3))).Q for n in (4, 3))
    a = u * [5, 2, 2] @ v
    du, ds, dvh = dualad.jvp(lambda a: np.linalg.svd(a, False), (a,), (np.cos(a),))[1]
    assert np.isnan(du[:, 1:]).all() and np.isnan(dvh[1:]).all() and np.isfinite(ds).all()

    def leading(a):
        u, _, vh = np.linalg.svd(a)
        return np.outer(u[:, 0], vh[0]), u[:, 3] * u[0, 3]

    assert_matches_numpy(leading, a, order=1)


@pytest.mark.parametrize("m", [3, 6])
def test_the_null_vector_of_an_exact_fit(m, rng):
    def null(a):
        v = np.linalg.svd(a).Vh[-1]
        return v * v[0]

    a = rng.normal(size=(m, 2)) @ rng.normal(size=(2, 3))
    assert_matches_numpy(null, a, order=1)
    du = dualad.jvp(lambda a: np.linalg.svd(a, False), (a,), (np.cos(a),))[1].U
    assert np.isnan(du[:, 2]).all() == (m > 3) and np.isfinite(du[:, :2]).all()


def test_curvature_at_a_zero_value_is_right_or_not_finite():
    hessian = dualad.hessian(lambda a: np.sum(np.linalg.svdvals(a) ** 2))
    assert_allclose(hessian(np.diag([2.0, 0])).reshape(4, 4), 2 * np.eye(4), atol=1e-14)
    tall = hessian(np.eye(3, 2) * [2, 0]).reshape(6, 6)
    assert (np.isclose(tall, 2 * np.eye(6)) | np.isnan(tall)).all()
