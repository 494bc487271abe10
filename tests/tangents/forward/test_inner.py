import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from dualad._tangents import ForwardTag
from dualad._tangents.forward.inner import inner, inner_product

N = 200


def tangents(tag, rng):
    """One for each storage and each kind of basis, all with N entries."""
    seed = tag.seed((N,), 0)
    dense = tag.given(rng.normal(size=(N, N)))
    sparse = seed.sparse_product(scipy.sparse.random_array((N, N), density=0.02, rng=rng))
    few = rng.integers(3, size=N)
    found = [seed, seed[::-1] - seed[few], dense, sparse, sparse[few], seed + sparse[:20].sum()]
    return [t * rng.normal(size=N) for t in (*found, dense[few], sparse[::-1] * 1j, tag.zero((N,)))]


def test_every_pair_of_storages(rng):
    found, known = tangents(ForwardTag(N), rng), []
    for a in found:
        for b in found:
            got = np.broadcast_to(inner(a, b, known), N)
            assert_allclose(got, np.sum(a.dense() * b.dense(), -1), atol=1e-11)


@pytest.mark.parametrize("rows", [1, 10, 50])
def test_a_matrix_product(rng, rows):
    found = tangents(ForwardTag(N), rng)
    for a, b in zip(found, found[1:] + found[:1]):
        a, b = a.reshape((2, rows, 100 // rows)), b.reshape((2, 100 // rows, rows))
        expected = np.einsum("bmjk,bjpk->bmp", a.dense(), b.dense())
        assert_allclose(inner_product(a, b, []), expected, atol=1e-11)


def test_a_zero_beats_an_infinity():
    tag = ForwardTag(N)
    seed = tag.seed((N,), 0)
    steep = seed * np.where(np.arange(N) < 2, np.inf, 1.0)
    other = seed[np.r_[0, 5, 2:N]]
    for a, b in (steep, other), (tag.given(other.dense()), tag.given(steep.dense())):
        with np.errstate(invalid="ignore"):
            assert inner(a, b, [])[:3].tolist() == [np.inf, 0, 1]
