import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import STORAGES, storage

import dualad


@pytest.fixture(params=STORAGES, autouse=True)
def each_storage(request):
    with storage(request.param):
        yield


def by_at(x):
    y = x[:1].copy()
    np.maximum.at(y, [0] * (len(x) - 1), x[1:])
    return y[0]


LARGEST = [
    np.max,
    np.nanmax,
    np.fmax.reduce,
    lambda x: -np.min(-np.stack([x, x + 0]), axis=1)[1],
    lambda x: np.max(x[1:], initial=x[0]),
    lambda x: np.maximum.accumulate(x)[-1],
    lambda x: np.maximum.reduceat(x, [1, 0])[1],
    lambda x: np.quantile(x, 1),
    by_at,
]


@pytest.mark.parametrize("f", LARGEST)
def test_ties_share_evenly(f):
    assert_allclose(dualad.grad(f)(np.array([2.0, 1, 2, 2])), np.array([1, 0, 1, 1]) / 3)


@pytest.mark.parametrize("f", LARGEST)
def test_a_loser_does_not_leak_an_infinite_tangent(f):
    assert_array_equal(dualad.grad(lambda x: f(np.sqrt(x)))(np.array([0.0, 4, 0])), [0, 0.25, 0])


def test_a_constant_initial_takes_its_share():
    x = np.array([[1.0, 0.0], [0.0, 0.5]])
    assert_array_equal(dualad.grad(lambda x: x.max(1, initial=1).sum())(x), [[0.5, 0], [0, 0]])


def test_a_nan_result_follows_its_entry():
    x = np.array([1, np.nan, 3])
    assert_array_equal(dualad.grad(np.max)(x), [0, 1, 0])
    assert_array_equal(dualad.grad(np.nanmax)(x), [0, 0, 1])
    assert_array_equal(dualad.jacobian(np.maximum.accumulate)(x), np.eye(3)[[0, 1, 1]])


def test_long_runs_of_ties_in_a_running_maximum():
    x = np.repeat([1.0, 0.0, 2.0], [100, 5, 100])
    holds = np.tril(x == np.maximum.accumulate(x)[:, None])
    assert_allclose(dualad.jacobian(np.maximum.accumulate)(x), holds / holds.sum(1)[:, None])


@pytest.mark.parametrize("level", [-np.inf, 0, 1e300])
@pytest.mark.parametrize("ufunc", [np.logaddexp, np.logaddexp2])
def test_logaddexp_shares_ties_evenly(ufunc, level):
    x = np.full(3, float(level))
    assert_allclose(dualad.grad(ufunc.reduce)(x), 1 / 3)
    assert_allclose(
        dualad.grad(lambda x: ufunc.reduce(x, where=[True, False, True]))(x), [0.5, 0, 0.5]
    )
    assert_allclose(dualad.jacobian(ufunc.accumulate)(x), np.tri(3) / [[1], [2], [3]])


@pytest.mark.parametrize("size", [1e-300, 1e300])
def test_hypot_over_the_whole_range(size):
    x = size * np.array([0.0, 0.0, 3.0, -4.0])
    assert_allclose(dualad.grad(np.hypot.reduce)(x), [0, 0, 0.6, -0.8])
    expected = [[1, 0, 0, 0], [0, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0.6, -0.8]]
    assert_allclose(dualad.jacobian(np.hypot.accumulate)(x), expected)
