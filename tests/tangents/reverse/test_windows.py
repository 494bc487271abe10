"""What a record costs, when the function runs again, and what is left afterwards."""

import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import dualad

X = np.random.default_rng(0).normal(size=2000)


def diffuse(u, steps):
    for _ in range(steps):
        u = u + 0.2 * np.tanh(np.roll(u, 1) - 2 * u + np.roll(u, -1))
    return np.sum(u**2)


def measured(job):
    """The result, the peak of memory, and what is still held when the cycle collector is off."""
    gc.collect()
    gc.disable()
    tracemalloc.start()
    try:
        return job(), *tracemalloc.get_traced_memory()[::-1]
    finally:
        tracemalloc.stop()
        gc.enable()


def counted(f):
    def g(*args):
        g.calls += 1
        return f(*args)

    g.calls = 0
    return g


def test_windows_bound_the_memory_and_change_nothing():
    f, expected = counted(diffuse), dualad.grad(diffuse)(X, 150)
    gradient, peak, _ = measured(lambda: dualad.grad(f, max_memory=2**19)(X, 150))
    assert_allclose(gradient, expected, 1e-12)
    assert 4 <= f.calls <= 7 and peak < 2 * 2**19


def test_a_loop_over_scalars_has_windows_too():
    def f(x):
        total = 0.0
        for a in x:
            total = np.sin(total) + a * a
        return total

    g = counted(f)
    assert_allclose(dualad.grad(g, max_memory=2**19)(X), dualad.grad(f)(X), 1e-12)
    assert g.calls > 2


def test_a_zero_stays_zero_in_an_early_window():
    def f(x):
        return diffuse(np.sqrt(x - x.min()), 60)

    expected = dualad.jvp(f, (X,), (np.cos(X),))[1]
    assert_allclose(dualad.grad(f, max_memory=2**18)(X) @ np.cos(X), expected, 1e-9)


@pytest.mark.parametrize("change", ["value", "steps"])
def test_windows_refuse_a_function_that_changes(change):
    @counted
    def f(x):
        y = diffuse(x, 60)
        return y + 1e-9 * f.calls if change == "value" else y + 0 * np.sum(x[: f.calls] * x[0]) * y

    def other_steps(x):
        return diffuse(x if f(x) and f.calls % 2 else np.roll(np.roll(x, 1), -1), 60)

    with pytest.raises(RuntimeError, match="not deterministic"):
        dualad.grad(f if change == "value" else other_steps, max_memory=2**18)(X)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, scipy.sparse.csr_array])
def test_constants_of_every_step_are_kept_once_and_need_no_windows(form, rng):
    matrices = [form(rng.normal(size=(300, 300)) / 20) for _ in range(2)]
    order = rng.permutation(300)

    @counted
    def f(x):
        for step in range(40):
            x = np.tanh(matrices[step % 2] @ x)[order]
        return np.sum(x)

    gradient, peak, left = measured(lambda: dualad.grad(f)(X[:300]))
    assert peak < 8 * 300**2 * 8 and left < 100_000
    f.calls = 0
    assert_allclose(dualad.grad(f, max_memory=2**19)(X[:300]), gradient)
    assert f.calls <= 3


@pytest.mark.parametrize("missing", [0, 7])
def test_data_with_a_missing_value_is_kept_once(missing, rng):
    data = rng.normal(size=(100, 100)) / 10
    data.flat[missing] = np.nan

    def f(x, data):
        for _ in range(40):
            x = np.tanh(np.where(np.isnan(data), 0, data * x).sum(1))
        return np.sum(x)

    gradient, peak, _ = measured(lambda: dualad.grad(f)(X[:100], data))
    assert peak < 20 * data.nbytes
    assert_allclose(gradient, dualad.grad(f)(X[:100], np.nan_to_num(data)))


@pytest.mark.parametrize("n", [20, 300])
def test_constants_count_as_they_were(n, rng):
    start = rng.normal(size=(n, n)) / n**0.5

    def f(x):
        matrix, weights, order, keep = start.copy(), np.ones(n), np.arange(n), np.ones(n, bool)
        for step in range(7):
            x = np.where(keep, np.sin(matrix @ (weights * x))[order], x)
            if step > 2:
                matrix[step, 7] += 1e-4
                weights[5], keep[step], order[[2, 3]] = step, False, order[[3, 2]]
        matrix[...] = np.nan
        return np.sum(x)

    assert_allclose(dualad.grad(f)(X[:n]), dualad.grad(f, mode="forward")(X[:n]), 1e-10, 1e-13)


def test_a_small_part_of_a_view_costs_its_own_size():
    def f(x):
        return sum(x.reshape(1000, -1).T[i][i] * x[5:][[i, 3]].sum() for i in range(20))

    x = np.arange(1e6)
    gradient, peak, _ = measured(lambda: dualad.grad(f)(x))
    assert_allclose(gradient @ x, 2 * f(x))
    assert peak < 4.5 * x.nbytes


def test_a_missing_datum_that_has_no_weight_stays_out(rng):
    data = rng.normal(size=(30, 20))
    data[3, 4] = np.nan
    expected = 2 * (clean := np.delete(data, 3, 0)).T @ clean @ X[:20]
    assert_allclose(dualad.grad(lambda w: np.nansum((data @ w) ** 2))(X[:20]), expected)


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
@pytest.mark.parametrize("when", ["run", "sweep"])
def test_an_interruption_leaves_nothing_behind(error, when):
    @dualad.custom_derivative
    def midway(x):
        return x + 0

    def fail(cotangent=None):
        raise error

    midway.defvjp(lambda x: fail() if when == "run" else (x + 0, fail))

    def f(x):
        x[:5] = 0
        leaked.append(y := diffuse(x, 100) * x)
        return diffuse(midway(y), 100)

    def job():
        with pytest.raises(error):
            dualad.grad(f)(x)
        gc.collect()  # the traceback's own cycles

    x, leaked = X.copy(), []
    assert measured(job)[2] < 400_000
    assert_array_equal(x, X)
    assert dualad.numpy.zeros(2).__class__ is np.ndarray
    with pytest.raises(dualad.DerivativeLostError, match="left over"):
        leaked[0] * 2


def test_a_pullback_gives_its_record_back():
    def job():
        pullback = dualad.vjp(lambda x: diffuse(x, 100), X)[1]
        return pullback(1.0)[0] + pullback(-1.0)[0]

    total, peak, left = measured(job)
    assert not total.any() and left < peak / 10


def test_threads_may_share_a_record():
    def f(x):
        with ThreadPoolExecutor(4) as pool:
            return sum(pool.map(lambda part: sum(np.sin(part) * part), x.reshape(8, -1)))

    assert_allclose(dualad.grad(f)(X), np.sin(X) + X * np.cos(X))


def test_a_small_entry_beside_a_huge_one_counts_as_it_was():
    def f(x):
        a, total = np.ones((200, 200)), 0.0
        a[1, 1] = 1e30
        for k in 1.0, 1.0, 2.0, 3.0:
            a[2:, 1] = k
            total = total + (a @ x)[2:].sum()
        return total

    assert dualad.grad(f)(np.ones(200))[1] == 198 * 7


@pytest.mark.parametrize("max_memory", [None, 1500])
@pytest.mark.parametrize("inside", [False, True])
def test_what_a_sum_absorbs_keeps_its_slope_through_a_steep_step(inside, max_memory):
    sizes = np.array([0.1, 1e-20, 0.2, 1e-45, 0.3, 0.0])
    x, scale = (np.ones(6), sizes) if inside else (sizes, np.array([1, 1, 1, 1, 1, 0.0]))

    def f(x):
        return np.sum(np.log(np.diff(np.cumsum(scale * x)) + 1e-12))

    got = dualad.grad(f, mode="reverse", max_memory=max_memory)(x)
    assert_allclose(got[[1, 3]], 1e12 * scale[[1, 3]], rtol=1e-9)
    assert got[5] == 0


@pytest.mark.parametrize(
    "step",
    [
        lambda x, a: x * a[0],
        lambda x, a: x * a[0, 0] + x[::-1] / 100,
        lambda x, a: a @ x,
        lambda x, a: scipy.sparse.csr_array(a) @ x,
        lambda x, a: np.linalg.solve(a, x),
    ],
)
def test_windows_notice_a_changed_constant_that_leaves_the_value_alone(step):
    a = np.eye(30) + 0.01

    def f(x):
        for _ in range(20):
            x = np.sin(step(x, a))
        return x

    pullback = dualad.vjp(f, np.zeros(30), mode="reverse", max_memory=5000)[1]
    assert_allclose(pullback(np.ones(30))[0], dualad.jacobian(f)(np.zeros(30)).sum(0))
    a *= 2
    with pytest.raises(RuntimeError, match="not deterministic"):
        pullback(np.ones(30))
