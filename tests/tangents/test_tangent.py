"""Each linear operation, on each storage, against the same one on a dense array."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from numpy.testing import assert_allclose, assert_array_equal
from oracle import STORAGES, storage

from dualad._tangents import ForwardTag, LinearMap, TooLarge, contract, silent
from dualad._tangents.forward.policy.joins import assemble

SHAPE, COUNT = (2, 3, 4), 24
RANDOM = np.random.default_rng(0)
SLOPE, MATRIX = RANDOM.normal(size=SHAPE), RANDOM.normal(size=(COUNT, COUNT))

SOURCES = {
    "seed": lambda t: t,
    "stencil": lambda t: t * SLOPE + 2 * t[:, ::-1] - t[:1],
    "centred": lambda t: t - t.sum() * SLOPE + t.sum((1, 2), keepdims=True),
    "product": lambda t: (MATRIX @ t.reshape((COUNT,))).reshape(SHAPE) * SLOPE + t,
    "complex": lambda t: t * (1j + SLOPE) + (t * (2j * SLOPE)).sum(),
    "small": lambda t: (t[0, 0] * SLOPE[0, 0] + t[1, 2]).broadcast_to(SHAPE),
    "zero": lambda t: t - t,
}
KEEP = SLOPE > 0
AT = RANDOM.integers(COUNT, size=(5, 2))
SPARSE = scipy.sparse.csr_array(MATRIX[:5] * (MATRIX[:5] > 1))

# On a tangent, and on one direction of it.
OPERATIONS = {
    "scale": (lambda t: t * SLOPE[0] * 3.0 / SLOPE[:, :1],) * 2,
    "branches": (lambda t: (u := t * SLOPE) * SLOPE[0] - u * 2.0 * SLOPE[1],) * 2,
    "sum": (lambda t: t.sum(),) * 2,
    "sum-axes": (lambda t: t.sum((0, 2), keepdims=True),) * 2,
    "sum-short": (lambda t: t.sum(1),) * 2,
    "gather": (lambda t: t[[1, 0], :, [3, 3]],) * 2,
    "select": (lambda t: t[KEEP],) * 2,
    "reshape": (lambda t: t.transpose((2, 0, 1)).reshape((4, 1, 6)),) * 2,
    "real": (lambda t: t.real + 2 * t.imag + 3 * t.conj(),) * 2,
    "left": (lambda t: MATRIX[:5, :3] @ t,) * 2,
    "right": (lambda t: t @ SLOPE.mT,) * 2,
    "vectors": (lambda t: SLOPE[0, :, 0] @ t[0] @ SLOPE[1, 1],) * 2,
    "mask": (lambda t: t.mask(KEEP), lambda a: a * KEEP),
    "take": (lambda t: t.take(AT), lambda a: a.take(AT)),
    "scatter": (
        lambda t: t.take(AT).scatter(AT % 3, 30),
        lambda a: np.eye(30)[AT.ravel() % 3].T @ a.take(AT.ravel()),
    ),
    "contract": (
        lambda t: contract(t, "ijk", SLOPE[:, 0], "il", "lj"),
        lambda a: np.einsum("ijk,il->lj", a, SLOPE[:, 0]),
    ),
    "linear": (
        lambda t: t.apply(
            LinearMap(
                lambda a: np.fft.fft(a.conj()), lambda g: np.fft.fft(g.conj()), SHAPE, 2, True
            )
        ),
        lambda a: np.fft.fft(a.conj()),
    ),
    "sparse": (lambda t: t.reshape((COUNT,)).sparse_product(SPARSE), lambda a: SPARSE @ a.ravel()),
    "concatenate": (
        lambda t: t.tag.concatenate((2, 6, 4), [(3, t), (2, None), (1, t[:, :1])], 1),
        lambda a: np.concatenate([a, np.zeros((2, 2, 4)), a[:, :1]], 1),
    ),
    "pickle": (lambda t: pickle.loads(pickle.dumps(t)), lambda a: a),
}


def expected_for(source, operation):
    seeds = np.eye(COUNT).reshape(COUNT, *SHAPE)
    with storage("dense"):
        tag = ForwardTag(COUNT)
        start = SOURCES[source](tag.given(np.moveaxis(seeds, 0, -1))).dense()
    return np.stack([operation(start[..., j]) for j in range(COUNT)], -1)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("name", OPERATIONS)
def test_operation(source, name):
    on_tangent, on_array = OPERATIONS[name]
    expected = expected_for(source, on_array)
    for kind in STORAGES:
        with storage(kind):
            t = on_tangent(SOURCES[source](ForwardTag(COUNT).seed(SHAPE, 0)))
            assert t.shape == expected.shape[:-1]
            assert_allclose(t.dense(), expected, atol=1e-11)
            assert_allclose(t.basis().sparse().toarray(), expected.reshape(-1, COUNT), atol=1e-11)


@given(npst.basic_indices(SHAPE, allow_newaxis=True), st.sampled_from(list(SOURCES)))
def test_slices_leave_broadcast_axes_right(key, source):
    with storage("factored"):
        t = SOURCES[source](ForwardTag(COUNT).seed(SHAPE, 0))[key]
        assert_allclose(t.dense(), expected_for(source, lambda a: a[key]), atol=1e-11)


@pytest.mark.parametrize("kind", STORAGES)
def test_a_tangent_keeps_no_memory_of_the_caller(kind):
    with storage(kind):
        t = ForwardTag(COUNT).seed((COUNT,), 0)
        slope, matrix, at = np.full(COUNT, 2.0), MATRIX.copy(), np.arange(COUNT)
        results = t * slope, matrix @ t, t.take(at), assemble(t.tag, (COUNT,), [(at, t)])
        slope[:], matrix[:], at[:] = 0, 0, 0
        for result, expected in zip(results, (2 * np.eye(COUNT), MATRIX, *[np.eye(COUNT)] * 2)):
            assert_array_equal(result.dense(), expected)


@pytest.mark.parametrize("kind", STORAGES)
def test_terms_cancel_before_an_infinite_slope_meets_them(kind):
    with storage(kind):
        t = ForwardTag(20).seed((20,), 0)
        at = np.array([0, *range(19)])
        result = silent().run(lambda: ((t - t.take(at)) * np.full(20, np.inf)).dense())
    assert_array_equal(result[:2, :3], [[0, 0, 0], [-np.inf, np.inf, 0]])


def test_going_dense_past_the_budget_is_signalled():
    t = ForwardTag(1000, max_memory=2**20).seed((1000,), 0)
    with pytest.raises(TooLarge):
        t.apply(LinearMap(np.fft.fft, None, (1000,)))
