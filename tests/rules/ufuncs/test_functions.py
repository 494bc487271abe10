import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_matches_numpy

import dualad

X = np.array([-1.7, -0.4, 0.3, 1.2])


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_sinc_near_zero_and_far_from_it(order):
    for x in 0, 1e-300, 1e-8, 0.1, 0.31, -0.33, 0.64, 0.96, 1.3, -7.2, 1e6 + 0.3, 1e300:
        with mp.workdps(400):
            exact = mp.diff(mp.sincpi, x, order, h=mp.mpf(10) ** -350)
        assert_allclose(dualad.derivative(np.sinc, order)(x), float(exact), 1e-12, 1e-305)


def test_i0():
    for x in 0, 1e-300, -0.5, 30, 700:
        assert_allclose(dualad.grad(np.i0)(x), float(mp.besseli(1, x)), 1e-13)
    assert dualad.derivative(np.i0, 2)(0.0) == 0.5


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sinc(x=x + 1j * x[::-1]),
        lambda x: [np.angle(x + 1j * x[0], deg=True), np.angle(x), np.angle(x[0] + 1j)],
        lambda x: [np.round(x, 1), np.around(x[0]), np.round(a=x[0])],
        lambda x: [np.clip(x, max=x[2] + 0.1), np.clip(x, min=0), np.clip(x), x.clip(-1, 1)],
        lambda x: np.clip(np.arange(4), x[2], [5, 5, 5, x[3]]),
        lambda x: np.clip(x, -1, 1, out=2 * x, where=X > 0),
        lambda x: np.clip(np.arange(4.0), 1, 2, out=x),
        lambda x: np.nan_to_num(x + [np.nan, np.inf, -np.inf, 0], nan=x[3], posinf=2, neginf=x[0]),
        lambda x: [np.nan_to_num(y := 1j * x + [np.nan, 0, 0, 0], copy=False), y],
        lambda x: [np.nan_to_num(x[0]), np.real_if_close(x + 0j), np.real_if_close(1j * x)],
        lambda x: [np.emath.sqrt(x), np.emath.log(x[2:]), np.emath.logn(x, 3), np.emath.log2(x[0])],
        lambda x: [np.emath.arcsin(x), np.emath.arccos(x), np.emath.arctanh(x)],
        lambda x: [np.emath.power(x, -2), np.emath.power([-2, 3, 1, 2], x)],
    ],
)
def test_against_numpy(f):
    assert_matches_numpy(f, X)


def test_clip_checks_its_bounds_as_numpy_does():
    with pytest.raises(TypeError, match="a_max"):
        dualad.jacobian(lambda x: np.clip(x, 0))(X)
    with pytest.raises(ValueError, match="forbidden"):
        dualad.jacobian(lambda x: np.clip(x, 0, 1, max=2))(X)


def test_nan_to_num_drops_the_tangent_of_what_it_replaces():
    with np.errstate(invalid="ignore"):
        got = dualad.jacobian(lambda x: np.nan_to_num(np.sqrt(x)))(np.array([-1.0, 4.0]))
    assert_array_equal(got, [[0, 0], [0, 0.25]])
