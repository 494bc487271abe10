import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualad


def exprel(x):
    return 1.0 if x == 0 else np.expm1(x) / x


def sinc_of_norm(w):
    r = np.linalg.norm(w)
    return 1.0 if r < 1e-12 else np.sin(r) / r


@pytest.mark.parametrize("scale", [0.1, 1, 50, 1e4])
def test_whatever_the_scale_of_the_function(scale):
    assert_allclose(dualad.limit(dualad.grad(lambda x: exprel(scale * x)))(0.0), scale / 2, 1e-7)
    assert_allclose(
        dualad.limit(dualad.hessian(lambda x: exprel(scale * x)))(0.0), scale**2 / 3, 1e-6
    )


def test_a_narrow_feature_is_not_stepped_over():
    assert_allclose(dualad.limit(dualad.grad(lambda x: np.tanh(1e6 * x)))(0.0), 1e6, 1e-7)


def test_a_limit_of_zero_and_a_sparse_one():
    assert_allclose(dualad.limit(dualad.grad(sinc_of_norm))(np.zeros(3)), 0, atol=1e-9)
    hessian = dualad.limit(dualad.hessian(sinc_of_norm, sparse=True))(np.zeros(3))
    assert_allclose(hessian.toarray(), -np.eye(3) / 3, atol=1e-8)


def test_trees_other_arguments_and_a_near_edge_of_the_domain():
    def f(shift, p, power=1):
        return exprel(p["x"] - shift) ** power * np.sqrt(p["y"] - 0.999)

    g = dualad.limit(dualad.value_and_grad(f, 1), argnums=1)
    value, gradient = g(2.0, {"x": 2.0, "y": 1.0}, power=2)
    assert_allclose(
        [value, gradient["x"], gradient["y"]], [1e-3**0.5, 1e-3**0.5, 0.5 / 1e-3**0.5], 1e-7
    )


@pytest.mark.parametrize(
    "f",
    [
        abs,
        np.sqrt,
        np.cbrt,
        lambda x: np.maximum(x, 0),
        lambda x: 100 * x + abs(x),
        lambda x: 1 / x,
    ],
)
def test_no_limit(f):
    with pytest.raises(ValueError, match="no limit"):
        dualad.limit(dualad.grad(f))(0.0)


def test_what_is_not_smooth_anywhere_is_refused():
    def bisected(a, low=0.0, high=3.0):
        for _ in range(45):
            middle = (low + high) / 2
            low, high = (middle, high) if middle**2 < a else (low, middle)
        return low

    with pytest.raises(dualad.DerivativeLostError, match="bisection"):
        dualad.limit(dualad.grad(bisected))(2.0)


def clipped(t):
    return np.clip((np.exp(t) - 1) / t, 0.999, 1.001)


@pytest.mark.parametrize(
    "f, order, expected",
    [
        (lambda t: 1.0 if abs(t) < 1e-8 else np.expm1(t) / t, 1, 1 / 2),
        (lambda t: 1.0 if abs(t) < 1e-5 else np.expm1(t) / t, 1, 1 / 2),
        (lambda t: np.cbrt(t - np.sin(t)), 1, 6 ** (-1 / 3)),
        (lambda t: (1 - np.cos(t)) / t, 1, 1 / 2),
        (lambda t: t + 1e-3 * (1 - np.cos(t)) / t, 1, 1.0005),
        (lambda t: 1 / t - 1 / np.tan(t), 1, 1 / 3),
        (lambda t: (1 - np.cos(t)) / t**2, 2, -1 / 12),
        (lambda t: (t - np.sin(t)) / t**3, 2, -1 / 60),
        (lambda t: np.sin(8 * np.pi * t) / t, 2, -((8 * np.pi) ** 3) / 3),
        (lambda t: np.clip(t, -1e-5, 1e-5), 1, 1),
        (lambda t: t - np.clip(t, -1e-5, 1e-5), 1, 0),
        (clipped, 1, 1 / 2),
    ],
)
def test_shortcuts_and_lost_digits_are_told_from_narrow_features(f, order, expected):
    g = dualad.grad(f) if order == 1 else dualad.hessian(f)
    assert_allclose(dualad.limit(g)(0.0), expected, 1e-7)


def test_a_feature_too_narrow_for_the_digits_that_are_left_raises():
    with pytest.raises(ValueError, match="no limit"):
        dualad.limit(dualad.hessian(clipped))(0.0)


def test_a_limit_of_zero_that_has_no_series():
    hessian = dualad.limit(dualad.hessian(lambda w: np.linalg.norm(w) ** 3))(np.zeros(3))
    assert not hessian.any()
    assert_allclose(dualad.limit(dualad.grad(lambda t: t * abs(t) + 1e-3 * t))(0.0), 1e-3, 1e-7)


@pytest.mark.parametrize(
    "f, x",
    [
        (np.median, np.ones(3)),
        (lambda p: 0.0 if p @ p == 0 else p[0] ** 3 / (p @ p), np.zeros(2)),
        (lambda t: 5.0 if t == 0 else t, 0.0),
        (lambda t: t + (t > 0), 0.0),
    ],
)
def test_directions_and_values_must_agree_too(f, x):
    with pytest.raises(ValueError, match="no limit"):
        dualad.limit(dualad.grad(f))(x)
