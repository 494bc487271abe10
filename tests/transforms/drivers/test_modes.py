"""Which end a job is multiplied from shows in how often the function and its rules run."""

import inspect
import pickle
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualad

X = np.random.default_rng(0).normal(size=600)
MODES = pytest.mark.parametrize("mode", [None, "forward", "reverse"])


def mixes(x):
    for _ in range(3):
        x = np.tanh(np.fft.irfft(np.fft.rfft(x) * np.linspace(1, 2, x.size // 2 + 1)))
    return x


def calls_of(transform, f, x, **options):
    calls = []
    return transform(lambda x: calls.append(1) or f(x), **options)(x), len(calls)


@pytest.mark.parametrize("rows", [1, 3, 40, 600])
@pytest.mark.parametrize("f", [mixes, lambda x: np.sin(x) * np.roll(x, 1)])
def test_a_jacobian_of_any_height_runs_the_function_once(f, rows):
    jacobian, calls = calls_of(dualad.jacobian, lambda x: f(x)[:rows], X)
    assert calls == 1
    assert_allclose(jacobian @ X, dualad.jvp(f, (X,), (X,))[1][:rows], atol=1e-10)


def test_a_wide_sparse_jacobian_that_fills_in_goes_backwards():
    jacobian, calls = calls_of(
        dualad.jacobian, lambda x: mixes(x)[:2], X, sparse=True, max_memory=2**17
    )
    assert calls == 2
    assert_allclose(jacobian @ X, dualad.jvp(mixes, (X,), (X,))[1][:2])


def test_an_inner_jacobian_takes_the_same_steps_in_every_window():
    inner = dualad.jacobian(lambda y: np.sin(y**2)[:2])

    def f(x):
        y = x * inner(x).sum()
        for _ in range(20):
            y = np.sin(y)
        return y.sum()

    gradient = dualad.grad(f, mode="reverse", max_memory=5000)(X[:24])
    assert_allclose(gradient, dualad.grad(f, mode="forward")(X[:24]))


def test_few_inputs_keep_nothing():
    def f(x):
        for _ in range(3000):
            x = x + 1e-3 * np.sin(x)
        return np.sum(x)

    dualad.grad(np.sum)(X[:3])  # what is made at first use
    tracemalloc.start()
    dualad.grad(f)(X[:3])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000


@MODES
def test_complex_inputs(mode):
    def f(p):
        return np.sum(abs(np.fft.fft(p[0] * np.exp(p[1] * p[0]))) ** 2) * p[2] + p[1].imag

    point, v = (X[:4] + 1j * X[4:8], 0.3j, 2.0), (X[8:12] - 1j * X[:4], 1 - 1j, 0.5)
    gradient = dualad.grad(f, mode=mode)(point)
    slope = sum(np.vdot(g, d).real for g, d in zip(gradient, v))
    assert_allclose(slope, dualad.jvp(f, (point,), (v,))[1])
    assert_allclose(dualad.hvp(lambda z: abs(z) ** 4, mode=mode)(1j, 1 + 1j), 4 + 12j)
    assert dualad.grad(lambda z: z.imag, mode=mode)(np.complex64(1)).dtype == np.complex64


@MODES
def test_trees_with_complex_outputs_and_no_entries(mode):
    def f(a, b):
        return {"wave": np.exp(1j * a * b[0]), "none": a[:0], "sum": b[1] + a.sum(), "one": 1.0}

    a, b = X[:3], [2.0, np.ones((1, 1)), np.ones(0)]
    got = dualad.jacobian(f, (0, 1), mode=mode)(a, b)
    assert_allclose(got["wave"][0], np.diag(2j * np.exp(2j * a)))
    assert got["sum"][1][1].shape == (1, 1, 1, 1) and got["none"][0].shape == (0, 3)
    assert not got["one"][0].any()
    sparse = dualad.jacobian(f, (0, 1), mode=mode, sparse=True)(a, b)
    assert_allclose(sparse.toarray()[2:, 3], 1j * a * np.exp(2j * a))


@pytest.mark.parametrize("n", [3, 600])
@pytest.mark.parametrize("with_jvp", [False, True])
def test_a_gradient_calls_a_compiled_pullback_once(n, with_jvp):
    pulled = []

    @dualad.custom_derivative
    def running(x):
        return np.cumsum(np.asarray(x, dtype=float))

    @running.defvjp
    def _(x):
        def pullback(w):
            pulled.append(w := np.asarray(w, dtype=float))
            return (np.cumsum(w[::-1])[::-1],)

        return running(x), pullback

    if with_jvp:
        running.defjvp(lambda p, t: (running(*p), np.cumsum(np.asarray(t[0], dtype=float))))
    gradient = dualad.grad(lambda x: np.sum(running(np.tile(x, 50))))(X[:n])
    assert_allclose(gradient, np.arange(50.0 * n, 0, -1).reshape(50, n).sum(0))
    assert len(pulled) == 1


def test_runs_that_differ_by_cancelled_rounding_are_not_accused():
    for x in X[:120].reshape(4, 30):
        f = lambda x: np.sum(np.sin(x - x.mean()))  # noqa: E731
        for mode in None, "forward":
            assert_allclose(
                dualad.hessian(f, chunk_size=7, mode=mode)(x), dualad.hessian(f)(x), atol=1e-14
            )


@pytest.mark.parametrize("values", [[0, 1, 0, 1, 0, 1], [0, 1, 1, 1, 1, 1], [0, 0, 1e-9, 0, 0, 0]])
def test_a_function_that_changes_is_still_accused(values):
    shifts = iter(values)
    with pytest.raises(RuntimeError, match="not deterministic"):
        dualad.grad(lambda x: np.sum(x) + next(shifts), chunk_size=1)(X[:3])


@pytest.mark.filterwarnings("ignore::dualad.DenseFallbackWarning")
def test_a_sparse_result_that_is_full_is_refused_early():
    calls = []
    with pytest.raises(MemoryError, match="sparse=True"):
        f = dualad.jacobian(
            lambda x: calls.append(1) or x * x.sum(), sparse=True, mode="forward", max_memory=2**23
        )
        f(np.ones(500_000))
    assert len(calls) < 10


@pytest.mark.parametrize(
    "transform", [dualad.grad, dualad.hessian, dualad.derivative, dualad.limit]
)
def test_a_derivative_has_the_signature_of_its_function_and_pickles(transform):
    assert inspect.signature(transform(calls_of)) == inspect.signature(calls_of)
    assert pickle.loads(pickle.dumps(transform(np.exp)))(0.0) == pytest.approx(1)


def test_an_unknown_mode_is_named():
    with pytest.raises(ValueError, match='"reverse"'):
        dualad.grad(np.sin, mode="backward")


@pytest.mark.parametrize(
    "slopes",
    [
        lambda f, x: dualad.grad(f, max_memory=20_000)(x),
        lambda f, x: dualad.vjp(f, x, max_memory=20_000)[1](1.0)[0],
    ],
)
def test_more_windows_than_inputs_are_not_worth_it(slopes):
    calls = []

    def f(x):
        calls.append(None)
        for _ in range(1000):
            x = np.sin(x)
        return x.sum()

    x = np.linspace(0.1, 1, 20)
    found = slopes(f, x)
    assert len(calls) <= 3
    np.testing.assert_allclose(found, dualad.grad(f)(x))


@pytest.mark.filterwarnings("ignore::dualad.DenseFallbackWarning")
@pytest.mark.parametrize("order", [1, -1])
def test_a_triangle_that_cannot_fit_is_refused_early(order):
    calls = []

    def f(x):
        calls.append(1)
        assert len(calls) < 200
        return np.cumsum(x[::order])

    small = mock.patch("dualad._transforms.options.usable_memory", return_value=2**28)
    with small, pytest.raises(MemoryError, match="sparse=True"):
        dualad.jacobian(f, sparse=True, max_memory=2**23)(np.ones(20_000))
