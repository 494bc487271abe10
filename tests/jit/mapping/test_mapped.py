"""`vmap` gives what a loop and `np.stack` would."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from compiling import assert_agrees, assert_replays, assert_same, points, runs_of

import dualad
from dualad import grad, hessian, jacobian, jit, vmap

BATCH = np.stack(points(150, 3))


def looped(f):
    return lambda xs, *rest: np.stack([f(x, *rest) for x in xs])


def branching(x):
    if x[0] > 0.5:
        return x[1] ** 2
    return np.sin(x[2] * x[0]) if x[0] > -0.5 else 1


def halving(x):
    size = x @ x
    while size > 1.3:
        size = size / 2
    return size


@dualad.custom_derivative
def doubled(x):
    return np.array(x.tolist())


@doubled.defjvp
def _(primals, tangents):
    return doubled(*primals), 2 * tangents[0]


FUNCTIONS = {
    "straight": lambda x: np.linalg.solve(np.outer(x, x) + np.eye(3), x) @ np.sort(x * x),
    "branching": branching,
    "halving": halving,
    "stopped": lambda x: x @ dualad.stop_gradient(x),
    "fourier": lambda x: np.sum(abs(np.fft.fft(x) + 1j) ** 3),
    "custom": lambda x: doubled(x) @ x,
}


@pytest.mark.parametrize("f", FUNCTIONS.values(), ids=FUNCTIONS)
def test_either_side_of_a_transform(f):
    def total(mapper):
        return grad(lambda w: np.sum(mapper(lambda x: f(w * x))(BATCH[:40]) ** 2))

    assert_same(vmap(f)(BATCH), looped(f)(BATCH))
    assert_same(vmap(grad(lambda x: 1.0 * f(x)))(BATCH), looped(grad(lambda x: 1.0 * f(x)))(BATCH))
    assert_agrees(total(vmap), total(looped), points(2, 3))
    assert_agrees(jit(total(vmap)), total(looped), points(4, 3))


@pytest.mark.parametrize("transform", [hessian, jacobian, dualad.laplacian])
def test_a_shared_argument_that_varies(transform):
    def total(mapper):
        return transform(lambda w: mapper(lambda x, w: branching(w * x))(BATCH[:30], w).sum())

    assert_agrees(total(lambda f: vmap(f, (0, None))), total(looped), points(2, 3))


@pytest.mark.parametrize("f", [branching, halving])
def test_python_runs_for_each_path(f):
    many, mapped = np.stack(points(30_000, 3)), vmap(f)
    assert runs_of(f, lambda: mapped(many)) < 30
    assert not runs_of(f, lambda: mapped(many[::-1][:7000]))
    assert_same(mapped(many), looped(f)(many))


def test_a_function_that_is_made_anew_keeps_its_programs():
    def call(w):
        return vmap(lambda x: halving(x * w))(BATCH)

    call(np.ones(3))
    assert not runs_of(halving, lambda: call(np.full(3, 0.99)))


def test_under_jit_it_is_part_of_the_program():
    def f(x, w):
        return np.tanh(x @ w)

    assert_replays(f, lambda f: grad(lambda w: vmap(f, (0, None))(BATCH, w).sum()), points(4, 3))


def test_axes_trees_and_kinds_of_data():
    def f(pair, flag, *, scale):
        return {"sum": scale * pair[0] * pair[1] + 1j, "flag": ~flag, "name": "a", "none": None}

    a, flags = BATCH.T.copy(), pd.Series(BATCH[:, 0] > 0, np.arange(150)[::-1])
    got = vmap(f, (-1, 0), -1)((a, np.arange(150)), flags, scale=2.0)
    expected = {
        "sum": 2 * a * np.arange(150) + 1j,
        "flag": ~flags.to_numpy(),
        "name": "a",
        "none": None,
    }
    assert_same(got, expected)
    assert_same(vmap(vmap(np.dot, (None, 0)), (0, None))(BATCH, BATCH[:9]), BATCH @ BATCH[:9].T)
    assert vmap(np.cumsum)(BATCH[:0]).shape == (0, 3)


def test_results_are_promoted_as_by_stack():
    def f(x):
        return 0 if x[0] < 1 else x[1] * 1j

    assert_same(vmap(f)(BATCH), looped(f)(BATCH))


def test_writes_reach_the_rows():
    def f(x):
        x *= 2
        return x.sum()

    assert_agrees(vmap(f), looped(f), [BATCH])


def test_an_awkward_sample_is_settled():
    g, ts = grad(lambda t: np.where(t == 0, 1.0, np.expm1(t) / t)), np.arange(-20, 20) / 10
    with np.errstate(invalid="ignore"):
        assert_same(vmap(g)(ts), looped(g)(ts), 1e-6)


def test_the_first_error_is_raised():
    def f(t):
        if t > 90:
            raise KeyError(float(t))
        return t

    with pytest.raises(KeyError, match="91"):
        vmap(f)(np.arange(100.0))


def test_draws_come_in_the_order_of_the_loop():
    rng = np.random.default_rng(2)
    with pytest.warns(dualad.JitFallbackWarning, match="rng"):
        got = vmap(lambda t: t + rng.normal())(np.zeros(10))
    assert_same(got, np.random.default_rng(2).normal(size=10))


@pytest.mark.parametrize(
    "call, error, text",
    [
        (lambda: vmap(np.dot)(BATCH, BATCH[:7]), ValueError, "150 and 7"),
        (lambda: vmap(np.dot, (0,))(BATCH, BATCH), ValueError, "in_axes has 1"),
        (lambda: vmap(np.dot, None)(BATCH, BATCH), ValueError, "missing"),
        (lambda: vmap(np.add)(BATCH, 2.0), ValueError, "Argument 1 .* no axis 0"),
        (lambda: vmap(np.sum, 0.5), TypeError, "in_axes"),
        (lambda: vmap(lambda x: x[x > 0])(BATCH), ValueError, "shapes"),
        (lambda: vmap(lambda x: [x] if x[0] > 0 else (x,))(BATCH), ValueError, "containers"),
        (lambda: vmap(lambda x: (x, object()))(BATCH), TypeError, "not object"),
    ],
)
def test_bad_input(call, error, text):
    with pytest.raises(error, match=text):
        call()


def test_memory_beyond_the_result_hardly_grows():
    mapped = vmap(lambda x: np.linalg.det(np.outer(x, x) + np.eye(20)))

    def peak(count):
        xs = np.ones((count, 20))
        mapped(xs)
        tracemalloc.start()
        mapped(xs)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(10_000) - peak(1000) < 9000 * 64 + 2**22


def test_a_call_that_fails_for_some_sample():
    power, exponents = vmap(lambda a, b: a**b if b >= 0 else 0 * a), np.arange(5, -15, -1)
    assert power(np.full(20, 2), exponents).tolist() == [32, 16, 8, 4, 2, 1] + [0] * 14
    with pytest.raises(ValueError, match="negative"):
        vmap(lambda a, b: a**b)(np.full(20, 2), exponents)


def test_loops_of_many_lengths():
    def halvings(x):
        count = 0
        while x > 1:
            x, count = x / 2, count + 1
        return x + count

    many, mapped = 2 ** np.random.default_rng(0).uniform(0, 30, 5000), vmap(halvings)
    assert runs_of(halvings, lambda: mapped(many)) < 200
    np.testing.assert_allclose(mapped(many), [*map(halvings, many)])


def test_a_batch_that_recurs_takes_all_its_paths_in_one_program():
    def root(a):
        v = a / 2
        while abs(change := (v * v - a) / (2 * v)) > 1e-13:
            v = v - change
        return v - change

    slopes = vmap(dualad.grad(root))
    for a in np.random.default_rng(0).uniform(2, 9, (5, 3000)):
        np.testing.assert_allclose(slopes(a), 0.5 / np.sqrt(a), 1e-12)
    assert not runs_of(root, lambda: slopes(a))
