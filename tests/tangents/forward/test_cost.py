"""A lost structure still gives the right answer, so cost is tested: evaluations and bytes."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import dualad

N = 100_000
RANDOM = np.random.default_rng(0)
EDGES = RANDOM.integers(N, size=(2, 2 * N))
EDGES[0, :3000] = 0
LAPLACIAN = scipy.sparse.diags_array([1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=(N, N)).tocsr()
WIDE = RANDOM.normal(size=(20, N)) / 300


def measured(transform, f, x, **options):
    calls = []
    tracemalloc.start()
    try:
        result = transform(lambda x: calls.append(1) or f(x), **options)(x)
        return result, len(calls), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def slope_along(f, x, v):
    return dualad.jvp(f, (x,), (v,))[1]


def stencil(x):
    u = x.reshape(400, -1)
    out = np.zeros_like(u)
    out[1:-1, 1:-1] = u[2:, 1:-1] * u[:-2, 1:-1] - u[1:-1, 2:] ** 2
    out[0], out[:, -1] = u[0], u[:, -1] - u[:, -2]
    return out.ravel()


def time_steps(x):
    for _ in range(4):
        x[1:-1] += 0.1 * (x[2:] + x[:-2] - 2 * np.sin(x[1:-1]))
    return x


def network(x):
    flow, out = np.sin(x[EDGES[0]] - x[EDGES[1]]), np.zeros_like(x)
    np.add.at(out, EDGES[0], flow)
    return out - np.bincount(EDGES[1], flow, N)


def elements(x):
    out = np.zeros_like(x)
    for i in range(500):
        out[i] = x[i - 1] * np.sin(x[i])
        out[i + 1 : i + 4] += x[i : i + 3] * (x[i : i + 3] @ x[i + 1 : i + 4])
    return out


SPARSE = {
    "stencil": stencil,
    "time-steps": time_steps,
    "network": network,
    "elements": elements,
    "blocks": lambda x: (x.reshape(-1, 2, 2) @ x.reshape(-1, 2, 2)).ravel(),
    "scipy": lambda x: LAPLACIAN @ x**3,
    "one-dense-row": lambda x: np.concatenate([x[1:] * x[:-1], np.sum(x**2)[None]]),
}


@pytest.mark.parametrize("name", SPARSE)
def test_a_sparse_jacobian_takes_one_pass_and_linear_memory(name):
    x, v = np.random.default_rng(1).normal(size=(2, N))
    jacobian, calls, peak = measured(dualad.jacobian, SPARSE[name], x, sparse=True)
    assert calls == 1 and peak < 1500 * N
    assert jacobian.has_canonical_format and jacobian.data.all()
    assert_allclose(jacobian @ v, slope_along(SPARSE[name], x, v), atol=1e-9)


def centred_often(x):
    for _ in range(5):
        x = np.tanh(x - x.mean())
    return np.sum(x**3)


def unused_branch(x):
    y = x - x.mean()
    with np.errstate(invalid="ignore"):
        return np.sum(np.where(y > 0.1, np.sqrt(y), 0))


def loop_with_a_mean(x):
    mean, average, total = x.mean(), 0.0, 0.0
    for i in range(1000):
        average = 0.9 * average + (x[i] - mean) ** 2
        total += average**2
    return total


def softmax_by_rows(x):
    e = np.exp(x.reshape(-1, 100))
    return np.sum((e / e.sum(1, keepdims=True)) ** 2)


GRADIENTS = {
    "centred": centred_often,
    "unused-branch": unused_branch,
    "loop": loop_with_a_mean,
    "rows": softmax_by_rows,
    "columns": lambda x: np.sum(np.sum(((u := x.reshape(-1, 10)) - u.mean(0)) ** 3, 1) ** 2),
    "wide-matrix": lambda x: np.sum(np.tanh(WIDE @ (x - x.mean()))),
    "factors": lambda x: np.sum(np.sin(x[:1000].reshape(100, 10) @ x[-900:].reshape(10, 90))),
}


@pytest.mark.parametrize("name", GRADIENTS)
@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_large_gradient_takes_one_pass(name, mode):
    x, v = np.random.default_rng(1).normal(size=(2, N))
    gradient, calls, peak = measured(dualad.grad, GRADIENTS[name], x, mode=mode)
    assert calls == 1 and peak < 1000 * N
    assert_allclose(gradient @ v, slope_along(GRADIENTS[name], x, v), rtol=1e-9)


def test_a_sparse_hessian_takes_one_pass():
    x = np.linspace(0, 1, N)
    hessian, calls, _ = measured(
        dualad.hessian, lambda x: np.sum(x[1:] * x[:-1] ** 2), x, sparse=True
    )
    assert calls == 1
    assert_allclose(hessian.diagonal(1), 2 * x[:-1])
    assert_allclose(hessian.diagonal(), [*(2 * x[1:]), 0])


def mixing_chain(x, steps):
    y = x
    for _ in range(steps):
        y = 0.5 * (y + x) + 1e-3 * np.mean(y)
    return np.sum(y)


def scalar_chain(x, steps):
    s = 0.0
    for i in range(10 * steps):
        s = np.sin(s) + x[i % len(x)]
    return s


def rewriting_chain(x, steps):
    y = x.copy()
    for i in range(steps):
        y[i % 7 : 40 + i % 7] = 0.5 * x[20:60] + y[i % 9]
    return np.sum(y)


@pytest.mark.parametrize("chain", [mixing_chain, scalar_chain, rewriting_chain])
def test_memory_does_not_grow_with_the_number_of_steps(chain):
    _, short, long = (
        measured(dualad.grad, lambda x, n=n: chain(x, n), np.ones(300), mode="forward")[2]
        for n in (5, 400, 1600)
    )
    assert long < 1.5 * short + 100_000


@pytest.mark.parametrize("use", [lambda y: y[0], lambda y: np.sum(np.sqrt(np.maximum(y, 0)))])
def test_one_large_product_is_never_multiplied_out(use, rng):
    matrix, x = rng.normal(size=(500, 500)), rng.normal(size=500)
    gradient, calls, _ = measured(dualad.grad, lambda x: use(matrix @ x), x, max_memory=2**18)
    assert calls == 1
    assert_allclose(gradient, dualad.grad(use)(matrix @ x) @ matrix)


def test_what_is_dropped_after_a_linear_map_stays_out(rng):
    matrix, x = rng.random((200, 100)), np.r_[np.ones(99), 0]
    matrix[0, 0] = np.nan
    assert_allclose(dualad.grad(lambda x: np.sum((matrix @ x)[1:]))(x), matrix[1:].sum(0))
    assert dualad.grad(lambda x: np.cumsum(np.sqrt(x))[:-1].sum())(x)[-1] == 0


def test_a_sparse_tangent_that_fills_in_is_cut_into_chunks(rng):
    order = rng.permutation(500)

    def f(x):
        for _ in range(20):
            x = x + 0.1 * np.sin(np.roll(x, 1) + x[order])
        return x.sum()

    with pytest.warns(dualad.DenseFallbackWarning):
        gradient, _, peak = measured(dualad.grad, f, np.ones(500), mode="forward", max_memory=2**18)
    assert peak < 80 * 2**18
    assert_allclose(gradient.sum(), slope_along(f, np.ones(500), np.ones(500)))
