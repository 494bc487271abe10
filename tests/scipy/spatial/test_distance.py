import numpy as np
import pytest
import scipy.spatial.distance as theirs
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_matches_numpy

import dualad
from dualad.scipy.spatial.distance import cdist, pdist, squareform

A, B = np.split(np.random.default_rng(0).uniform(0.5, 2, (7, 2)), [4])
W = np.array([0.7, 1.6])
WEIGHTED = [
    "euclidean",
    "sqeuclidean",
    "cosine",
    "cityblock",
    "chebyshev",
    "minkowski",
    "braycurtis",
    "canberra",
]


def check(f, *args):
    assert_matches_numpy(f, *args, storages=["default"])


@pytest.mark.parametrize("metric", [*WEIGHTED, "seuclidean", "mahalanobis", "JS"])
def test_metric(metric):
    check(lambda a, b: cdist(a, b, metric), A, B)


@pytest.mark.parametrize("metric", [*WEIGHTED, "correlation"])
def test_weights(metric):
    check(lambda a, w: pdist(a, metric, w=w), A.T, np.r_[W, W**2])


def test_one_weight_serves_every_coordinate_of_a_cosine():
    slopes = dualad.jacobian(lambda a, w: cdist(a, B, "cosine", w=w))
    assert_allclose(slopes(A, [2.0]), slopes(A, None), atol=1e-14)


@pytest.mark.parametrize(
    ("metric", "name", "x"),
    [("seuclidean", "V", W), ("mahalanobis", "VI", np.eye(2) + B[:2] / 9), ("minkowski", "p", 3.0)],
)
def test_parameter_of_a_metric(metric, name, x):
    check(lambda a, x: pdist(a, metric, **{name: x}), A, x)


@pytest.mark.parametrize(
    "options",
    [{}, {"w": W}, {"metric": "cosine"}, {"metric": "js"}, {"metric": "minkowski", "p": 3, "w": W}],
)
def test_the_diagonal_is_a_constant_zero(options):
    check(lambda a: cdist(a, a, **options), A[:3])


def test_close_points_far_from_the_origin_keep_their_digits():
    x = np.array([[1e6, 1.0], [1e6 + 3 * 2.0**-30, 1 + 4 * 2.0**-30], [-5e6, 0.0], [np.nan, 0.0]])
    slope = dualad.grad(lambda x: pdist(x)[0])(x)
    assert_allclose(slope, [[-0.6, -0.8], [0.6, 0.8], [0, 0], [0, 0]], rtol=1e-14)


def test_coincident_points_have_slope_zero():
    assert_array_equal(dualad.grad(lambda x: pdist(x).sum())(np.ones((2, 3))), 0)


def test_callable_metric():
    def metric(u, v, power):
        return np.sum((u - v) ** 2) ** power

    check(lambda a, p: (pdist(a[:3], metric, power=p), cdist(a[:2], B, metric, power=p)), A, 0.7)


def test_squareform():
    check(lambda d: (squareform(d), squareform(squareform(d))), B[:, 0])
    check(lambda m: squareform(m, checks=False), B @ B.T)
    with pytest.raises(ValueError, match="symmetric"):
        dualad.jacobian(squareform)(B @ A[:3].T)


def test_out():
    def f(a):
        out = np.zeros_like(a, shape=6)
        assert pdist(a, out=out) is out
        return out

    check(f, A)
    out = np.zeros(6)
    with pytest.raises(dualad.DerivativeLostError):
        dualad.jacobian(lambda a: pdist(a, out=out))(A)
    assert not out.any()


def test_values_and_errors_are_scipys():
    assert_array_equal(dualad.jvp(cdist, (A, B), (A, B))[0], theirs.cdist(A, B))
    assert dualad.jacobian(pdist)(A[:1]).shape == (0, 1, 2)
    with pytest.raises(ValueError, match="same number of columns"):
        dualad.jacobian(cdist)(A, B.T)
    with pytest.raises(dualad.DerivativeLostError, match="hamming"):
        dualad.jacobian(pdist)(A, "hamming")


@pytest.mark.parametrize("name", ["seuclidean", "mahalanobis", "euclidean", "cosine"])
def test_scipys_own_function_as_the_metric(name):
    metric, points = getattr(theirs, name), np.random.default_rng(0).normal(size=(4, 2))
    assert_matches_numpy(lambda x: pdist(x, metric), points, order=1, storages=[])
    assert_matches_numpy(lambda x: cdist(x, x[:2] + 1, metric), points, order=1)
