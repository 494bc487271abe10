"""With object arrays and pandas, the value is that of the plain call, or the transform raises."""

import itertools
import operator
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import dualad
import dualad.numpy
from dualad.scipy import integrate, optimize

COLUMN, GAPS = pd.Series([1.0, 2.0, 4.0]), pd.Series([1.0, np.nan, 2.0])
REVERSED = pd.Series([3.0, 5.0, 6.0], [2, 1, 0])


def cleared(t):
    x = t * np.ones(2)
    same = np.asarray(x)
    x[0] = 0
    return same.sum()


def in_a_thread(t):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: (t * GAPS).sum()).result()


DIFFERENT = {
    "snapshot": cleared,
    "nan_to_num": lambda t: np.nan_to_num(np.array([t, np.nan])).sum(),
    "dtype": lambda t: t**2 if np.array([t]).dtype.kind == "f" else t,
    "skipped NaN": lambda t: (t * GAPS).sum(),
    "through a ufunc": lambda t: np.sum(np.hypot(GAPS, t)),
    "through a function": lambda t: np.clip(GAPS, 0.7 * t, 5).sum(),
    "std": lambda t: (t * COLUMN).std(),
    "alignment": lambda t: (t * COLUMN * REVERSED).sum(),
    "tiny": lambda t: 1e-30 * (t * COLUMN * REVERSED).sum(),
    "stored NaN": lambda t: pd.Series([t, t * np.nan]).sum(),
    "mapped": lambda t: GAPS.map(lambda v: v * t).sum(),
    "numeric_only": lambda t: (
        t + pd.DataFrame({"a": [t, t], "b": 1.0}).sum(numeric_only=True).sum()
    ),
    "constant buffer": lambda t: t * (dualad.numpy.ones(3) * COLUMN).std(),
    "thread": in_a_thread,
}
TRANSFORMS = {
    "forward": lambda f, t: dualad.grad(f, mode="forward")(t),
    "reverse": lambda f, t: dualad.grad(f, mode="reverse")(t),
    "aux": lambda f, t: dualad.grad(lambda t: (f(t), "aux"), has_aux=True)(t)[0],
    "sparse": lambda f, t: dualad.jacobian(f, sparse=True)(t)[0, 0],
    "jvp": lambda f, t: dualad.jvp(f, (t,), (1.0,))[1],
    "vjp": lambda f, t: dualad.vjp(f, t)[1](1.0)[0],
    "taylor": lambda f, t: dualad.taylor(f, 2)(t)[1],
    "closure": lambda f, t: dualad.grad(lambda t: dualad.grad(lambda s: s * f(t))(1.0))(t),
    "hessian": lambda f, t: dualad.hessian(lambda x: x[1] * f(x[0]))(np.array([t, 1.0]))[0, 1],
    "laplacian": lambda f, t: dualad.laplacian(lambda s: (s - t) * f(s) / 2)(t),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("name", DIFFERENT)
def test_another_value_is_refused(name, transform):
    with pytest.raises(dualad.DerivativeLostError, match="plain call.*np.stack.*to_numpy"):
        TRANSFORMS[transform](DIFFERENT[name], 2.0)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("name", ["snapshot", "alignment", "tiny", "numeric_only"])
def test_another_slope_is_refused_where_the_values_agree_at_zero(name, transform):
    with pytest.raises(dualad.DerivativeLostError, match="plain call"):
        TRANSFORMS[transform](DIFFERENT[name], 0.0)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("t", [0.0, 2.0])
def test_the_same_value_is_accepted(t, transform):
    def f(t):
        return np.array([t, 2 * t]) @ [1.0, 3.0] + (t * COLUMN).sum()

    assert_allclose(TRANSFORMS[transform](f, t), 14)


def test_a_returned_object_array_with_a_gap_is_compared():
    with pytest.raises(dualad.DerivativeLostError, match="plain call"):
        dualad.jacobian(lambda t: np.nan_to_num(np.array([t, np.nan])))(2.0)


def test_rows_that_only_pandas_would_add_are_refused():
    with pytest.raises(dualad.DerivativeLostError, match="plain call"):
        dualad.jacobian(lambda t: {"rows": t * COLUMN[:2] + COLUMN[1:]})(2.0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(10))
def test_rounding_in_a_residual_is_accepted(seed, dtype):
    x = np.random.default_rng(seed).normal(size=300).astype(dtype)
    total = x.sum()
    assert_allclose(dualad.grad(lambda x: np.asarray(x).sum() - total)(x), 1)


def test_rounding_that_chaos_has_magnified_is_accepted():
    def f(x, total):
        y = total(np.sin(x)) % 1
        for _ in range(45):
            y = 3.9 * y * (1 - y)
        return y

    x = np.random.default_rng(0).normal(size=300)
    expected = dualad.grad(f)(x, lambda y: sum(y))
    assert_allclose(dualad.grad(f)(x, lambda y: np.asarray(y).sum()), expected)


def test_a_function_that_needs_the_array_has_no_plain_value_to_contradict():
    assert dualad.grad(lambda t: (t * COLUMN)[:, None].sum())(2.0) == 7


def test_the_edge_of_a_domain_is_not_crossed_aloud():
    def f(x):
        if np.any(x < 0):
            raise ValueError("negative")
        return np.array([x[0], x[1], x[2], x[3]]).sum()

    assert_allclose(dualad.grad(f)(np.zeros(4)), 1)


def test_a_function_that_changes_is_told_how_to_run_once():
    rng = np.random.default_rng(0)
    with pytest.raises(RuntimeError, match="not deterministic.*np.stack"):
        dualad.grad(lambda t: np.array([t, t]) @ rng.normal(size=2))(2.0)


def test_the_plain_call_gets_its_own_copy():
    def f(x):
        x *= 2
        return np.asarray(x).sum()

    x = np.ones(2)
    assert_allclose(dualad.grad(f)(x), 2)
    assert_allclose(x, 1)


def oscillator(k):
    return integrate.odeint(lambda y, t: np.array([y[1], -k * y[0]]), [1.0, 0.0], [0, 1])[-1]


@pytest.mark.parametrize(
    ("f", "runs"),
    [
        (lambda t: np.array([[t, 1], [np.sin(t), t]]), 1),
        (lambda t: (np.array([t, t]), np.array([t**2])), 1),
        (lambda t: np.stack([t, t]) @ COLUMN.to_numpy()[:2], 1),
        (lambda t: dualad.numpy.array([t, t]).sum(), 1),
        (oscillator, 1),
        (lambda t: optimize.fsolve(lambda y: np.array([y[0] ** 3 - t]), [1.0]), 1),
        (lambda t: np.array([t, t]).sum(), 2),
        (lambda t: t * COLUMN, 2),
    ],
)
@pytest.mark.parametrize("transform", [dualad.jacobian, dualad.hessian])
def test_runs_of_the_function(f, runs, transform):
    calls = itertools.count()
    transform(lambda t: (next(calls), f(t))[1])(2.0)
    assert next(calls) == runs


@pytest.mark.parametrize("action", ["ignore", "error"])
@pytest.mark.parametrize("source", [np.random.default_rng, np.random.RandomState])
def test_a_shuffle_of_rows_is_refused(source, action):
    def f(x):
        with warnings.catch_warnings(action=action):
            source(0).shuffle(x)
        return x.sum()

    with pytest.raises(dualad.DerivativeLostError, match="permutation"):
        dualad.grad(f)(np.arange(8.0).reshape(4, 2))


def test_rows_may_be_copied_by_hand():
    def f(x):
        x[0], x[1] = x[1], x[0]
        operator.setitem(x, 2, x[3])
        return x.sum()

    assert_allclose(dualad.grad(f)(np.arange(4.0)[:, None]).ravel(), [0, 2, 0, 2])


SOLVED = {
    "closure": lambda f, a: optimize.brentq(lambda z: z - f(a), 0, 99),
    "args": lambda f, a: optimize.fsolve(lambda z, a: z - f(a), [1.0], (a,))[0],
    "root at zero": lambda f, a: optimize.brentq(lambda z: z - f(a) + f(2.0), -9, 8),
    "integrand": lambda f, a: integrate.quad(lambda t: f(a), 0, 1)[0],
}


@pytest.mark.parametrize("name", SOLVED)
def test_the_function_of_a_solver_is_held_to_its_plain_value(name):
    slope = dualad.grad(SOLVED[name], argnums=1)
    assert_allclose(slope(lambda a: (a * COLUMN / 0.7).sum(), 2.0), 10)
    with pytest.raises(dualad.DerivativeLostError, match="to_numpy"):
        slope(lambda a: (a * COLUMN).std(), 2.0)
