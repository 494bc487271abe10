import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import STORAGES, assert_matches_numpy, difference, storage
from scipy.linalg import block_diag

import dualad
from dualad._rules.algebra.eigen import _in_order
from dualad._tangents import HAND_MADE


def jordan(n, value):
    return value * np.eye(n) + np.eye(n, k=1)


def similar(a, seed):
    s = np.random.default_rng(seed).normal(size=a.shape) + 3 * np.eye(len(a))
    return s @ a @ np.linalg.inv(s)


@pytest.fixture
def double(rng):
    """Symmetric, with the eigenvalues 1, 1, 3 and 5 to within rounding."""
    q = np.linalg.qr(rng.normal(size=(4, 4))).Q
    return q * [1, 1, 3, 5] @ q.T


@pytest.mark.parametrize("name", STORAGES)
def test_only_the_vectors_of_a_repeated_value_are_lost(name, double, rng):
    def projector(a):
        v = np.linalg.eigh(a).eigenvectors[..., 2:]
        return v * v[..., :1, :]

    a = np.stack([double, double + np.diag([0.1, 0.2, 0.4, 0.8])])
    v = rng.normal(size=a.shape)
    with storage(name):
        dw, dv = dualad.jacobian(np.linalg.eigh)(a)
        slope = np.tensordot(dualad.jacobian(projector)(a), v, 3)
    assert_allclose(slope, difference(projector, a, v), atol=1e-8)
    assert np.isnan(dv[0, :, :2, 0, *np.tril_indices(4)]).all()
    assert np.isfinite(dw).all() and np.isfinite(dv[1]).all()
    assert not dv[0, :, :, 1].any() and not dv[0, :, :, 0, *np.triu_indices(4, 1)].any()


def test_a_diagonal_direction_does_not_hide_a_repeat():
    dv = dualad.jvp(np.linalg.eigh, (np.diag([1.0, 1, 2]),), (np.diag([1.0, 2, 3]),))[1][1]
    assert np.isnan(dv[:, :2]).all() and not dv[:, 2].any()


@pytest.mark.parametrize("values", [np.linalg.eigvalsh, np.linalg.eigvals, np.linalg.svdvals])
def test_symmetric_functions_of_repeated_values(values, double):
    def f(a):
        return np.sum(values((a + a.T) / 2) ** 3).real

    assert_allclose(dualad.grad(f)(double), 3 * double @ double, atol=1e-11)
    cubes = dualad.hessian(lambda a: np.trace(np.linalg.matrix_power((a + a.T) / 2, 3)))
    assert_allclose(dualad.hessian(f)(double), cubes(double), atol=1e-6)


def test_a_simple_value_has_curvature_beside_a_repeated_one(double):
    assert_matches_numpy(lambda a: np.linalg.eigvalsh(a)[2:], double)


def test_close_values_are_not_repeated():
    dv = dualad.jvp(np.linalg.eigh, (np.diag([1, 1 + 2.0**-40]),), (np.ones((2, 2)),))[1][1]
    assert_allclose(abs(dv), 2.0**40 * (1 - np.eye(2)))


def test_a_complex_diagonal_matrix_has_no_first_row_to_go_by(rng):
    def f(x):
        v = np.linalg.eigh(np.diag([1.0, 2, 4]) + (1 + 2j) * x).eigenvectors
        return v * np.diagonal(v).conj()

    assert_matches_numpy(f, np.zeros((3, 3)))


def test_complex_pairs_of_a_real_matrix(rng):
    a = np.array([[1.3, -0.9, 0.2], [0.5, 1.1, -0.4], [-0.3, 0.6, -2.1]])
    assert_matches_numpy(np.linalg.eig, np.stack([a, a + np.diag([1.0, 6, 0])]))


@pytest.mark.parametrize(
    "a",
    [np.eye(3), np.zeros((2, 2)), *[np.ones((n, n)) for n in range(3, 9)]]
    + [similar(np.diag([2.0, 2, 2, -1, 0, 0]), seed) for seed in range(4)],
)
def test_repeated_values_that_are_not_defective(a):
    gradient = dualad.grad(lambda a: np.sum(np.linalg.eigvals(a) ** 3).real)(a)
    assert_allclose(gradient, 3 * (a @ a).T, atol=1e-8)


@pytest.mark.parametrize("seed", [None, 0, 1, 2])
@pytest.mark.parametrize("sizes", [(2,), (3,), (5,), (2, 1), (2, 2)])
@pytest.mark.parametrize("value", [0.0, 1.0])
def test_defective_values_are_lost_and_the_others_are_right(value, sizes, seed, rng):
    a = block_diag(*[jordan(n, value) for n in sizes], 4.0)
    a, v = a if seed is None else similar(a, seed), rng.normal(size=a.shape)

    def simple(a):
        w, vectors = np.linalg.eig(a)
        at = np.argmax(w.real)
        return np.append(vectors[:, at] * vectors[-1, at].conj(), w[at]).real

    (w, _), (dw, dv) = dualad.jvp(np.linalg.eig, (a,), (v,))
    assert np.isnan(dw[w.real < 3]).all() and np.isnan(dv[:, w.real < 3]).all()
    assert_allclose(dualad.jvp(simple, (a,), (v,))[1], difference(simple, a, v), atol=1e-7)


def test_bad_scaling_is_not_taken_for_a_defect():
    a = np.array([[1, 1e12], [2e-12, 2]])
    assert_allclose(dualad.jvp(np.linalg.eigvals, (a,), (a,))[1], np.linalg.eigvals(a), atol=1e-12)


def test_tangents_follow_values_that_come_in_another_order():
    dw = HAND_MADE.given(np.array([[10.0], [20.0], [30.0]]))
    moved = _in_order(dw, np.array([1.0, 2, 3]), np.array([3.0, 1, 2]))
    assert moved.dense().ravel().tolist() == [30, 10, 20]
