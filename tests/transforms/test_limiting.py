import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualad

pytestmark = pytest.mark.filterwarnings("error::dualad.NonsmoothWarning")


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


def test_what_is_not_smooth_anywhere_still_warns():
    def bisected(a, low=0.0, high=3.0):
        for _ in range(45):
            middle = (low + high) / 2
            low, high = (middle, high) if middle**2 < a else (low, middle)
        return low

    with pytest.warns(dualad.NonsmoothWarning, match="bisection"):
        dualad.limit(dualad.grad(bisected))(2.0)
