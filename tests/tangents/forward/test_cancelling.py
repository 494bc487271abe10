"""A tangent that cancels exactly must stay zero under the huge slope that follows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import STORAGES, storage

import dualad

GROUPS = np.array([0, 0, 1, 2, 2, 2, 3, 4] * 3) + np.repeat([0, 5, 10], 8)


def softened(d):
    return d * (d**2 + 1e-14) ** -1.5


def forces(x):
    d = x.reshape(-1, 3) - x.reshape(-1, 1, 3)
    return np.sum(d * (np.sum(d**2, -1, keepdims=True) + 1e-12) ** -1.5, 1)


def many_terms(x):
    y = sum(np.sin(np.roll(x, shift)) for shift in range(6))
    return softened(y[:, None] - y).sum(1)


CASES = [
    forces,
    many_terms,
    lambda x: softened(np.exp(x)[:, None] + -np.exp(x)).sum(1),
    lambda x: np.sum(np.log(x + 1e-20 * x - x.min() + 1e-20)) * x,
    lambda x: softened(x - x[np.arange(24) // 2 * 2]) + x,
    lambda x: softened(x - (np.bincount(GROUPS, x) / np.bincount(GROUPS))[GROUPS]) + x,
]


@pytest.mark.parametrize("f", CASES)
@pytest.mark.parametrize("kind", STORAGES)
def test_a_quantity_minus_itself(f, kind, rng):
    x = rng.permutation(24) + rng.random(24) / 2
    with storage("dense"):
        expected = dualad.jacobian(f)(x)
    with storage(kind):
        assert_allclose(dualad.jacobian(f)(x), expected, rtol=1e-7, atol=1e-9)


def test_to_second_order():
    hessian = dualad.hessian(lambda x: np.sum(((x[:, None] - x) ** 2 + 1e-12) ** -0.5))
    assert_allclose(hessian(np.arange(30.0))[0, 0], 4 * np.sum(np.arange(1.0, 30) ** -3))
