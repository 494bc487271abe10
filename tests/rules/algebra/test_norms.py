import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.linalg import cond, matrix_norm, norm, vector_norm
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_matches_numpy

import dualad

VECTOR = [None, 0, 1, 2, 3, 4, 0.5, 1.5, -1, np.inf, -np.inf]
MATRIX = [None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf]
X = np.random.default_rng(0).permutation(np.geomspace(0.4, 3, 12) * (-1) ** np.arange(12))
X = X.reshape(2, 3, 2)
units = st.sampled_from([0, 1j])


@given(st.sampled_from(VECTOR), st.integers(-3, 2), st.booleans(), units)
def test_vectors(ord, axis, keepdims, unit):
    assert_matches_numpy(lambda x: norm(x + unit, ord, axis, keepdims), X)


@given(st.sampled_from(MATRIX), st.permutations([0, 1, -1]), st.booleans(), units)
def test_matrices(ord, axes, keepdims, unit):
    assert_matches_numpy(lambda x: norm(x + unit, ord, tuple(axes[:2]), keepdims), X)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (norm(x), norm(x, keepdims=True), norm(x[0, 0, 0]), norm(x[0], 2)),
        lambda x: (vector_norm(x, ord=3), vector_norm(x, axis=(2, 0), keepdims=True)),
        lambda x: (vector_norm(x[0, 0, 0]), matrix_norm(x), matrix_norm(x, ord=1, keepdims=True)),
        lambda x: (norm(x[:0]), norm(x[:0], axis=0), norm(x[:0], 3, 1), vector_norm(x[:0])),
        lambda x: [cond(x[:, :2], p) for p in MATRIX],
    ],
)
def test_other_ways_to_call_them(f):
    assert_matches_numpy(f, X)


@pytest.mark.parametrize(
    "ord, shape", [(p, (3,)) for p in VECTOR if p != -1] + [(p, (2, 3)) for p in MATRIX]
)
def test_slope_zero_at_zero(ord, shape):
    assert_array_equal(dualad.grad(lambda x: norm(x, ord))(np.zeros(shape)), 0)


@pytest.mark.parametrize("ord", [None, 2, 3, 1.5, -2])
@pytest.mark.parametrize(
    "scale", [1e-300, 1e-161, 1e-100, 1e100, 1e300, np.float32(1e-22), np.float32(1e18)]
)
def test_the_slope_does_not_depend_on_the_scale(ord, scale):
    x, gradient = np.float32([3, -4]), dualad.grad(lambda x: norm(x, ord))
    with np.errstate(all="ignore"):
        assert_allclose(gradient(x.astype(type(scale)) * scale), gradient(x), 1e-6)


def test_curvature_where_one_entry_is_zero():
    x = np.array([0.0, 2.0])
    assert_allclose(dualad.hessian(norm)(x), np.diag([0.5, 0]), atol=1e-15)
    assert_allclose(dualad.hessian(lambda x: norm(x, 3))(x), 0, atol=1e-15)
    assert not np.isfinite(dualad.hessian(lambda x: norm(x, 1.5))(x)[0, 0])
    fourth = dualad.derivative(lambda t: norm(x + t * np.array([1, 0]), 4), 4)(0.0)
    assert_allclose(fourth, 24 / 32)


def test_ties_share_evenly():
    assert_array_equal(
        dualad.grad(lambda x: norm(x, np.inf))(np.array([2.0, -2, 1])), [0.5, -0.5, 0]
    )


@pytest.mark.parametrize("p", [None, 1])
def test_a_singular_matrix_has_no_finite_condition(p):
    value, tangent = dualad.jvp(lambda a: cond(a, p), (np.diag([1.0, 0]),), (np.eye(2),))
    assert value == np.inf and not np.isfinite(tangent)


def test_the_order_cannot_vary():
    with pytest.raises(dualad.DerivativeLostError, match="order of a norm"):
        dualad.grad(lambda x: norm(x, x[0]))(np.array([3.0, 1.0]))
