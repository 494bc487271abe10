"""A value that is harmlessly below a threshold at some calls does not vouch for a shortcut."""

import numpy as np
import pytest
from compiling import assert_agrees, assert_replays, points, runs_of
from numpy.testing import assert_allclose

import dualad

# Each is a factor that is tiny at 40, and has this value at 2.
TAILS = {
    "exp": (lambda x: np.exp(-x), np.exp(-2)),
    "rational": (lambda x: (2 / x) ** 9, 1.0),
    "switch": (lambda x: np.where(x > 9, 1e-12, 1.0), 1.0),
}


def by_where(d, bound=1e-6):
    return np.sum(np.where(abs(d) < bound, 1.0, np.expm1(d) / (d + (d == 0))))


def by_if(d, bound=1e-6):
    return sum(1.0 if abs(entry) < bound else np.expm1(entry) / entry for entry in d)


def by_range(d, bound=1e-6):
    return np.sum(np.where((-bound < d) & (d < bound), 1.0, np.expm1(d) / (d + (d == 0))))


def by_isclose(d):
    return np.sum(np.where(np.isclose(1 + d, 1), 1.0, np.expm1(d) / (d + (d == 0))))


def by_allclose(d):
    return sum(1.0 if np.allclose(1 + entry, 1) else np.expm1(entry) / entry for entry in d)


def samples(gap):
    return np.array([[far, 2.1] for far in np.linspace(40, 41, 6)] + [[2 + gap, 2.1]])


@pytest.mark.parametrize("gap", [0, 1e-10, 3e-7])
@pytest.mark.parametrize("shortcut", [by_where, by_if, by_range, by_isclose, by_allclose])
@pytest.mark.parametrize("tail, factor", TAILS.values(), ids=TAILS)
def test_a_tail_does_not_hide_a_shortcut(tail, factor, shortcut, gap):
    gradient = dualad.grad(lambda x: shortcut(tail(x) * (x - 2)))
    quick, mapped, xs = dualad.jit(gradient), dualad.vmap(gradient), samples(gap)
    for found in [*map(quick, xs)], mapped(xs), mapped(xs):
        assert_allclose(np.array(found)[:, 0], [0] * 6 + [factor / 2], atol=1e-5)


def test_nor_does_it_if_the_bound_is_an_argument_or_the_factor_is_data():
    gradient = dualad.jit(dualad.grad(lambda x, k, bound: by_where(k * (x - 2), bound)))
    x = np.array([2 + 1e-8, 3.0])
    found = [gradient(x, np.array([k, 1.0]), 1e-6)[0] for k in [1e-12] * 6 + [1.0]]
    assert_allclose(found, [0] * 6 + [0.5], atol=1e-5)


@pytest.mark.parametrize("bound, usual", [(1e-6, 5e-7), (1e-12, 5e-13)])
def test_nor_does_a_small_input_hide_a_tiny_one(bound, usual):
    gradient = dualad.grad(lambda x: by_where(x, bound))
    xs = np.array([[usual]] * 6 + [[1e-15]])
    assert_agrees(dualad.jit(gradient), gradient, xs)
    assert_allclose(gradient(xs[-1]), 0.5, rtol=1e-5)


def test_nor_does_a_small_entry_beside_it():
    gradient = dualad.grad(lambda x: by_where(x, 1e-8))
    xs = np.array([[0.3, 1e-5, 1.0]] * 6 + [[1e-12, 1e-5, 1.0]] * 3)
    assert_agrees(dualad.jit(gradient), gradient, xs)
    assert_allclose(gradient(xs[-1])[0], 0.5, rtol=1e-5)


def test_each_level_of_nesting_weighs_its_own_inputs():
    def f(x):
        return dualad.grad(lambda y: y * by_where(np.exp(-x) * (x - 2)))(1.0)

    quick = dualad.jit(dualad.grad(f))
    found = [quick(x)[0] for x in samples(1e-10)]
    assert_allclose(found, [0] * 6 + [np.exp(-2) / 2], atol=1e-5)


def test_inside_a_transform():
    mapped = dualad.vmap(lambda x: by_where(np.exp(-x) * (x - 2)))
    for _ in range(3):
        found = dualad.grad(lambda xs: mapped(xs).sum())(samples(1e-10))
        assert_allclose(found[:, 0], [0] * 6 + [np.exp(-2) / 2], atol=1e-5)


def test_a_tail_stays_compiled():
    grid = np.linspace(-9, 9, 50)

    def entropy(x):
        p = np.exp(-((grid - x[0]) ** 2) / x[1])
        return np.sum(np.where(p > 1e-12, p * np.log(p), 0))

    assert_replays(entropy, dualad.grad, [np.array([0.1 + k / 1000, 1.0]) for k in range(8)])


@pytest.mark.parametrize("bound", [np.arange(5), np.ones(5, bool), np.full(5, 1e-4, np.float32)])
def test_so_does_a_comparison_with_any_data(bound):
    arguments = [(x, bound) for x in points()]
    assert_replays(lambda x, bound: np.sum((x > bound) * x), dualad.grad, arguments)


def test_so_does_a_loop_that_converges():
    def root(x):
        w = x[0]
        while abs(gap := np.exp(w) - x[1]) > 1e-12:
            w = w - gap / np.exp(w)
        return w

    quick = dualad.jit(dualad.grad(root))
    ys = np.linspace(2.0, 2.1, 300)
    assert_allclose([quick(np.array([1.0, y]))[1] for y in ys], 1 / ys)
    assert not runs_of(root, lambda: quick(np.array([1.0, 2.1])))
