import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import assert_matches_numpy

import dualad


def centred_both_ways(z):
    z = z - z.mean(0)
    return (z - z.mean(1, keepdims=True)) ** 3


def mean_shares(z):
    p = np.exp(z)
    return (p / p.sum(1, keepdims=True)).mean(0) ** 2


def complex_shares(z):
    p = np.exp(z + 0.3j * z**2)
    return (p / p.sum(1, keepdims=True)).mean(0).imag ** 2


@pytest.mark.parametrize("f", [centred_both_ways, mean_shares])
def test_sums_along_one_axis_and_then_the_other_leave_a_gradient_in_one_pass(f):
    z, v = np.random.default_rng(0).normal(size=(2, 400, 300))
    calls = []
    gradient = dualad.grad(lambda z: calls.append(1) or np.sum(f(z)))(z)
    assert len(calls) == 1
    assert_allclose(np.sum(gradient * v), np.sum(dualad.jvp(f, (z,), (v,))[1]))


@pytest.mark.parametrize("f", [centred_both_ways, mean_shares, complex_shares])
def test_their_rows_and_second_derivatives(f):
    z, v = np.random.default_rng(0).normal(size=(2, 20, 12))
    assert_matches_numpy(f, z, order=1)

    def slope(z):
        return np.sum(dualad.jvp(f, (z,), (v,))[1])

    curvature = np.sum(dualad.hvp(lambda z: np.sum(f(z)))(z, v) * v)
    assert_allclose(curvature, dualad.jvp(slope, (z,), (v,))[1])
