import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from numpy.testing import assert_allclose
from oracle import assert_matches_numpy

import dualad


def sample(shape):
    return np.random.default_rng(0).normal(size=shape)


@given(array_shapes(max_dims=2, min_side=0, max_side=3), st.integers(0, 3), st.integers(-1, 0))
def test_diff_and_trapezoid(shape, n, axis):
    def f(a, s):
        ends = np.diff(a, n, axis, s, a * a)
        return np.diff(a, n, axis), ends, np.trapezoid(a, dx=s, axis=axis), np.trapezoid(a, a**3)

    assert_matches_numpy(f, sample(shape), 0.7, order=1)


@given(st.integers(3, 5), st.sampled_from([1, 2]), st.sampled_from([0, 0.1]), st.integers(-2, 1))
def test_gradient_with_coordinates_that_vary_even_if_evenly_spaced(n, edge_order, jitter, axis):
    def f(y, x, h):
        both = np.gradient(y, x, h, edge_order=edge_order)
        return both, np.gradient(y, h, axis=axis, edge_order=edge_order)

    assert_matches_numpy(f, sample((n, 3)), np.arange(n) + jitter * sample(n), 0.7, order=1)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (np.gradient(x), np.gradient(x[:2]), np.gradient(x * 1j, [0, 1, 3, 4])),
        lambda x: np.gradient(np.uint8([5, 3, 9, 1]), np.cumsum(x**2 + 1), edge_order=2),
        lambda x: np.gradient(x.reshape(2, 2), x[0]),
        lambda x: (np.ediff1d(x, x[:2], [x[3], 1]), np.ediff1d(x[:0]), np.ediff1d(x[0], 2.0)),
        lambda x: (np.trapezoid([1, 2, 4, 3], x), np.trapezoid(np.outer(x, x), x, axis=0)),
        lambda x: (np.unwrap(20 * x), np.unwrap(9 * x, period=1 + x[0]), np.unwrap(9 * x, 5)),
        lambda x: np.diff([1, 2], prepend=x[0]),
    ],
)
def test_other_ways_to_call_them(f):
    assert_matches_numpy(f, sample(4))


@pytest.mark.parametrize("f", [np.diff, np.ediff1d, np.gradient, np.trapezoid])
def test_float32_stays(f):
    x, v = np.float32(sample((2, 5)))
    assert_allclose(dualad.jvp(f, (x,), (v,)), (f(x), f(v)), 1e-5, strict=True)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.diff(x, 2),
        lambda x: np.gradient(np.sin(x), x, edge_order=2),
        lambda x: np.trapezoid(np.sin(x), x),
        lambda x: np.interp(x[::-1] * 0.9, x, np.sin(x)),
        lambda x: np.polyval(x[:3], x / 1e4),
        lambda x: np.polyfit(x / 1e4, np.sin(x), 2),
        np.unwrap,
    ],
)
def test_one_pass_over_many_inputs(f, rng):
    x, v, calls = np.cumsum(rng.uniform(0.5, 1, 30_000)), sample(30_000), []
    jacobian = dualad.jacobian(lambda x: calls.append(1) or f(x), sparse=True)(x)
    assert_allclose(jacobian @ v, np.ravel(dualad.jvp(f, (x,), (v,))[1]), atol=1e-9)
    assert len(calls) == 1


@pytest.mark.parametrize(
    "f", [lambda y: np.gradient(y, np.arange(5.0)), lambda y: np.interp([0, 2, 4.0], range(5), y)]
)
def test_a_missing_sample_spreads_no_further_than_in_the_value(f):
    value, slope = dualad.jvp(lambda t: f(np.array([1, np.nan, 3, np.nan, 6]) * t), (1.0,), (1.0,))
    assert np.isfinite(value).any()
    assert_allclose(slope, value)
