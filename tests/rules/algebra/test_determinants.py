import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import assert_matches_numpy, storage

import dualad


def exact_coefficients(a, v):
    """Those of det(a + t v), lowest first, by Leibniz's formula."""
    total = 0
    for p in itertools.permutations(range(len(a))):
        term = np.array([(-1) ** sum(i > j for i, j in itertools.combinations(p, 2))], object)
        for at in enumerate(p):
            term = np.convolve(term, np.array([Fraction(a[at]), Fraction(v[at])]))
        total = total + term
    return np.array([*total, 0, 0, 0, 0], float)


@pytest.mark.parametrize("n, rank", [(n, rank) for n in range(1, 6) for rank in range(n + 1)])
def test_four_derivatives_at_every_rank(n, rank, rng):
    a = 1.0 * rng.integers(-2, 3, (n, rank)) @ rng.integers(-2, 3, (rank, n))
    v = 1.0 * rng.integers(-2, 3, (n, n))
    exact = exact_coefficients(a, v)
    for order in range(1, 5):
        got = dualad.derivative(lambda t: np.linalg.det(a + t * v), order)(0.0)
        assert_allclose(got / math.factorial(order), exact[order], 1e-9, 1e-9)


@pytest.mark.parametrize("values", [[1, 1, 1, 1, 1e-13], [1, 1e-2, 1e-4, 1e-6, 1e-8]])
def test_no_cancellation_near_a_singular_matrix(values, rng):
    u, w, v = (np.linalg.qr(x).Q for x in rng.normal(size=(3, 5, 5)))
    a = u * values @ w
    exact = exact_coefficients(a, v)
    for order in 2, 3:
        got = dualad.derivative(lambda t: np.linalg.det(a + t * v), order)(0.0)
        assert_allclose(got / math.factorial(order), exact[order], 1e-9)


@pytest.mark.parametrize("unit", [1, 1 + 1j])
def test_a_batch_of_mixed_ranks(unit, rng):
    a = np.stack([np.diag([1.0, 2, 0, 0]), rng.normal(size=(4, 4)), np.zeros((4, 4))])
    assert_matches_numpy(lambda a: np.linalg.det(unit * a + (unit - 1) * a.mT**2), a)


@pytest.mark.parametrize("name", ["default", "factored"])
def test_the_slope_outlives_an_underflowed_determinant(name):
    with storage(name):
        gradient = dualad.grad(np.linalg.det)(1e-90 * np.eye(4))
    assert_allclose(gradient, 1e-270 * np.eye(4))


def test_a_bad_block_spoils_only_itself():
    a = np.stack([np.eye(4), np.zeros((4, 4)), np.full((4, 4), np.nan)])
    with np.errstate(invalid="ignore"):
        det = dualad.jvp(np.linalg.det, (a,), (np.ones_like(a),))[1]
        logarithm = dualad.jvp(lambda a: np.linalg.slogdet(a)[1], (a,), (np.ones_like(a),))[1]
    assert_allclose(det, [4, 0, np.nan])
    assert_allclose(logarithm, [4, np.nan, np.nan])


@pytest.mark.parametrize("shift", [1.0, 1e-4, -0.5])
def test_slogdet_of_a_large_symmetric_matrix(shift, rng):
    t = rng.uniform(0, 10, 101)
    k = np.exp(-((t - t[:, None]) ** 2)) + shift * np.eye(101)
    value, gradient = dualad.value_and_grad(lambda k: np.linalg.slogdet(k).logabsdet)(k)
    assert_allclose(value, np.linalg.slogdet(k).logabsdet, 1e-14)
    assert_allclose(shift * gradient, shift * np.linalg.inv(k), atol=1e-9)
    curvature = dualad.derivative(lambda s: np.linalg.slogdet(k + s * np.eye(101))[1], 2)(0.0)
    assert_allclose(curvature, -np.sum(gradient**2))
