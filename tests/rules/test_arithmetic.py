"""The quick operators of scalars must agree with the general rules, at the extremes too."""

import operator

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracle import STORAGES, assert_matches_numpy, storage

import dualad
from dualad._dual.observers import Notes

OPERATORS = [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow]
NUMBERS = st.sampled_from([0.0, 1e-200, 1e-20, 0.5, 2.0, 3.0, -1.5, 1e20, 1e200])


@pytest.mark.parametrize("op", OPERATORS)
@given(a=NUMBERS, b=NUMBERS)
def test_scalars_agree_with_arrays(op, a, b):
    def f(x, y):
        return [op(x, y), op(x, b), op(a, y), op(np.float64(a), y)]

    assume(op is not operator.pow or a >= 0)
    with np.errstate(all="ignore"):
        scalars = dualad.jacobian(f, (0, 1))(a, b)
        arrays = dualad.jacobian(f, (0, 1))(np.array([a]), np.array([b]))
    assert_allclose(np.ravel(scalars), np.ravel(arrays), rtol=1e-13)


@pytest.mark.parametrize("op", OPERATORS)
@pytest.mark.parametrize("other", [2, True, np.float32(2), np.int8(2), 1 + 1j, np.arange(1, 3)])
def test_any_kind_of_constant(op, other):
    assert_matches_numpy(lambda s: (op(s, other), op(other, s)), 1.3)


@pytest.mark.parametrize("kind", STORAGES)
@pytest.mark.parametrize("shape", [(), (20,)])
def test_ranges_that_a_slope_alone_would_leave(kind, shape):
    def slope(f, x):
        with storage(kind):
            return dualad.grad(lambda x: np.sum(f(x)))(np.full(shape, x)[()])

    assert_allclose(slope(lambda x: 1 / (1 + np.exp(-x)), -400.0), np.exp(-400.0))
    assert_allclose(slope(lambda x: np.log(np.exp(x)), -720.0), 1, rtol=1e-9)
    assert_allclose(slope(lambda x: x * 1e-200 * 1e-100 * 1e250, 1.0), 1e-50)
    assert_allclose(slope(lambda x: 3e-200 / x, 2e-200), -7.5e199)


@pytest.mark.parametrize("kind", STORAGES)
@pytest.mark.parametrize("f", [lambda x: np.sqrt(x) ** 2, lambda x: np.sqrt(x[0] + x.sum()) * x])
def test_infinity_times_zero_is_not_passed_off_as_zero(kind, f):
    with storage(kind), Notes():  # which settle nothing
        assert np.isnan(dualad.jacobian(f)(np.zeros(20))[0, 0])


@pytest.mark.parametrize("kind", STORAGES)
def test_an_infinite_curvature_stays_in_its_own_entry(kind):
    with storage(kind):
        hessian = dualad.hessian(lambda x: np.sum(x**1.5))(np.array([0.0, 4.0]))
    assert hessian.tolist() == [[np.inf, 0], [0, 0.375]]


def test_a_third_derivative_beside_an_infinite_slope():
    third = dualad.jacobian(dualad.hessian(lambda p: np.sqrt(p[0] * p[1] + np.array([1, 0]))[0]))
    assert_allclose(third(np.array([1.0, 0.0]))[0, 1, 1], -0.5)
