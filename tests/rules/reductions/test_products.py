import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import STORAGES, assert_matches_numpy, storage

import dualad


def leaving_out(x, *left):
    rest = [Fraction(v) for i, v in enumerate(x) if i not in left]
    return float(math.prod(rest)) if len(set(left)) == len(left) else 0.0


def by_at(x):
    y = np.ones_like(x, shape=2)
    np.multiply.at(y, [1] * len(x), x)
    return y[1]


PRODUCTS = [
    np.prod,
    np.multiply.reduce,
    lambda x: np.cumprod(x)[-1],
    lambda x: np.sum(np.cumprod(x) * (np.arange(len(x)) == len(x) - 1)),
    lambda x: np.multiply.reduceat(x, [0])[0],
    by_at,
]


@pytest.mark.parametrize("name", STORAGES)
@pytest.mark.parametrize("f", PRODUCTS)
def test_zeros_to_second_order(f, name):
    for x in [2, 0, 3, 5, 7], [0, 3, 0, 5, 7], [0, 0, 0, 2, 3]:
        point = np.array(x, float)
        with storage(name):
            assert_array_equal(dualad.grad(f)(point), [leaving_out(x, i) for i in range(5)])
            expected = [[leaving_out(x, i, j) for i in range(5)] for j in range(5)]
            assert_array_equal(dualad.hessian(f)(point), expected)


@pytest.mark.parametrize("name", ["default", "factored"])
@pytest.mark.parametrize("f", PRODUCTS)
@pytest.mark.parametrize("x", [[1e200, 1e100, 1e-200, 1e-200], [1e-200, 1e-100, 1e200, 1e200]])
def test_a_run_of_entries_may_be_out_of_range(f, x, name):
    with storage(name):
        assert_allclose(dualad.grad(f)(np.array(x)), [leaving_out(x, i) for i in range(4)], 1e-14)


@pytest.mark.parametrize("name", STORAGES)
def test_a_later_nan_leaves_earlier_products_alone(name):
    with storage(name):
        got = dualad.grad(lambda x: np.cumprod(x)[:2].sum())(np.array([2, 3, np.nan, 5]))
    assert_array_equal(got, [4, 2, 0, 0])


def test_complex_entries_and_a_varying_initial():
    def f(x, y):
        z = x + 1j * y
        return np.cumprod(z, 1), np.prod(z, 0, initial=z[0, 0]), np.prod(x[:0], 0, initial=y[0, 0])

    assert_matches_numpy(f, *np.random.default_rng(0).normal(size=(2, 2, 5)), storages=STORAGES)


def test_writing_to_the_argument_afterwards_changes_nothing():
    def f(x):
        y = np.cumprod(x)
        x[:] = 5.0
        return y.sum()

    assert_array_equal(dualad.grad(f)(np.ones(100)), np.arange(100, 0, -1))
