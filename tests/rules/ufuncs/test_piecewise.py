import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import STORAGES, storage

import dualad


def partials(f, *point):
    """The gradient, which must be the same on scalars and on arrays in every storage."""
    point = np.array(point, float)
    gradient = dualad.grad(lambda v: f(*v))(point)
    for name in STORAGES:
        with storage(name):
            assert_array_equal(dualad.grad(lambda v: f(*v[:, None]).sum())(point), gradient)
    return gradient.tolist()


@pytest.mark.parametrize("f", [np.maximum, np.minimum, np.fmax, np.fmin])
def test_choices(f):
    assert partials(f, 1, 1) == partials(f, np.inf, np.inf) == [0.5, 0.5]
    assert partials(f, 1, 2) == ([0, 1] if "max" in f.__name__ else [1, 0])
    assert partials(f, np.nan, 2) == ([0, 1] if f.__name__[0] == "f" else [1, 0])


def test_a_constant_that_wins_still_gives_a_dual():
    y = np.maximum(2, dualad.Dual(1.0, 1.0))
    assert (y.primal, y.tangent, y.dtype) == (2, 0, np.float64)


def test_float32_ties_with_a_python_number_as_numpy_rounds_it():
    assert dualad.grad(lambda x: np.maximum(x, 0.1).sum())(np.float32([0.1])) == 0.5


@pytest.mark.parametrize(
    "point, expected",
    [
        ((0, 1, 2), [0, 1, 0]),
        ((1, 1, 2), [0.5, 0.5, 0]),
        ((1.5, 1, 2), [1, 0, 0]),
        ((2, 1, 2), [0.5, 0, 0.5]),
        ((3, 1, 2), [0, 0, 1]),
        ((1, 2, 1), [0, 0, 1]),
        ((0, 1, 1), [0, 0.5, 0.5]),
        ((1, 1, 1), [0, 0.5, 0.5]),
        ((2, 1, 1), [0, 0, 1]),
    ],
)
def test_clip(point, expected):
    assert partials(np.clip, *point) == expected


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.maximum(np.sqrt(x), 1),
        lambda x: np.fmin(-1.0, np.sqrt(x)),
        lambda x: np.clip(np.sqrt(x), 1, 2),
        lambda x: np.clip(1.0, np.sqrt(x), 2 + np.sqrt(x)),
        lambda x: np.heaviside(1.0, np.sqrt(x)),
        lambda x: np.sqrt(x) ** 0,
    ],
)
def test_an_unselected_infinite_tangent_does_not_leak(f):
    assert partials(f, 0) == [0]


@pytest.mark.parametrize(
    "f", [np.abs, np.fabs, lambda x: np.copysign(x, -1), lambda x: abs(x * (1 + 2j))]
)
def test_magnitudes_have_slope_zero_at_zero(f):
    assert partials(f, 0) == [0]


@pytest.mark.parametrize("size", [1e-300, 1.0, 1e300])
def test_complex_magnitude_and_sign_over_the_whole_range(size):
    z = size * (3 + 4j)
    assert_allclose(dualad.jvp(np.abs, (z,), (1j,))[1], 0.8)
    assert_allclose(dualad.jvp(np.sign, (z,), (1j,))[1], (-0.096 + 0.072j) / size)


@pytest.mark.parametrize("f", [np.remainder, np.fmod, lambda x, y: divmod(x, y)[1]])
def test_a_remainder_counts_the_divisors_that_it_took_away(f):
    assert partials(f, 1.0, 0.1) == [1, -9]  # although 1.0 / 0.1 rounds to 10
    assert partials(f, 1.0, np.inf) == [1, 0]
