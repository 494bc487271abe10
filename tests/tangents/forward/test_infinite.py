"""A missing datum that is masked or cut off stays out of second derivatives, in every storage."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import STORAGES, storage

import dualad


def few_entries(x, c):
    return np.sum((np.where(np.arange(len(x)) != 1, x * c, 0) * x)[:3] ** 2)


def written(x, c):
    a = (np.where(np.arange(len(x)) == 1, x, x * c) * x).reshape(12, 6)
    a[1:] += x.reshape(12, 6)[:-1]
    return np.sum(a**2)


def cut_off(x, c):
    return np.sum(np.cumprod(1 + (x * c)[::-1] / len(x))[:-2] ** 2)


@pytest.mark.parametrize("name", STORAGES)
@pytest.mark.parametrize("f", [few_entries, written, cut_off])
def test_it_might_as_well_be_any_number(f, name):
    x, c = np.linspace(1, 2, 72), np.full(72, 2.0)
    expected = dualad.hessian(f)(x, c)
    c[1] = np.nan
    with storage(name):
        assert_allclose(dualad.hvp(f)(x, x, c), expected @ x)
        assert_allclose(dualad.hessian(f, sparse=True)(x, c).toarray(), expected, atol=1e-12)
