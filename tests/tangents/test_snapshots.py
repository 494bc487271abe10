import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import storage

import dualad

X = np.linspace(-1, 1, 40)


def matrix(seed, rows=30, order="C"):
    return np.random.default_rng(seed).normal(size=(rows, X.size)).copy(order)


def reuses_its_matrix(x, sources):
    work, parts = np.empty_like(sources[0]), []
    for source in sources:
        work[...] = source
        parts.append(work @ x)
    work[...] = np.nan
    return sum(np.sum(np.sin(part)) for part in parts)


@pytest.mark.parametrize("order", "CF")
def test_kept_memory_never_serves_two_matrices_at_once(order):
    g = dualad.grad(reuses_its_matrix)
    with storage("collapsing"):
        for call, rows in enumerate([30, 30, 20, 50, 30]):
            sources = [matrix(call + 10 * i, rows, order) for i in range(3)]
            assert_allclose(g(X, sources), sum(np.cos(a @ X) @ a for a in sources))


def test_a_later_call_leaves_an_earlier_result_alone():
    g = dualad.jacobian(lambda x, a: a @ x)
    with storage("collapsing"):
        results = [g(X, matrix(seed)) for seed in range(3)]
    for seed, result in enumerate(results):
        assert_array_equal(result, matrix(seed))


def test_a_result_is_not_the_read_only_matrix_itself():
    a = matrix(0)
    a.flags.writeable = False
    with storage("collapsing"):
        result = dualad.jacobian(lambda x: a @ x)(X)
    assert result.flags.writeable and not np.shares_memory(result, a)


def test_the_memory_goes_with_the_function_but_not_into_its_pickle():
    sources, g = [matrix(0, 5000)], dualad.grad(reuses_its_matrix)
    with storage("collapsing"):
        g(X, sources)  # anything that is imported or cached at first use
        g = dualad.grad(reuses_its_matrix)
        tracemalloc.start()
        try:
            for _ in range(4):
                g(X, sources)
            kept = tracemalloc.get_traced_memory()[0]
            assert len(pickle.dumps(g.snapshots)) < 1000
            del g
            left = tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()
    assert round(kept / sources[0].nbytes) == 1 and left < sources[0].nbytes / 4
