"""Calls with no lowering, whose rules are captured in their place."""

import math

import numpy as np
import pytest
from compiling import (
    assert_agrees,
    assert_replays,
    only_path,
    points,
    runs_of,
)
from lowerings import assert_compiles, cases

import dualad
from dualad.scipy import integrate, linalg

OPEN = """
    np.diff(x, prepend=0.0, append=y[:2]), np.insert(x, 1, y[0])
    np.cov(m), np.gradient(x, np.arange(5.0) ** 2, edge_order=2)
    np.quantile(x, 0.3), np.nanmedian(m, 1), np.partition(y, 2)[2]
    np.max(m, 1, where=b, initial=0.5), np.fmin.reduce(x), np.maximum.reduceat(y, [0, 2])
    np.nanprod(x), np.histogram(x, [0, 0.5, 1], weights=y)[0]
    integrate.simpson(m, dx=0.5), integrate.cumulative_trapezoid(x, y, initial=0)
    linalg.block_diag(g, m), linalg.toeplitz(x, y)
"""


@cases(OPEN)
def test_results(source):
    assert_compiles(source, native=False, order=2, integrate=integrate, linalg=linalg)


@pytest.mark.parametrize("f", [np.cov, integrate.simpson, lambda x: np.diff(x, prepend=1.0)])
def test_the_derivative_is_native(f):
    quick = assert_replays(lambda x: np.sum(f(x) ** 2), dualad.grad)
    assert not only_path(quick).needs_the_interpreter


def test_an_observer_hands_a_tie_to_the_interpreter():
    def f(x):
        return np.quantile(x, 0.9) * np.nanmax(x, initial=-9)

    quick, tied = assert_replays(f, dualad.grad), np.array([1.0, 1.0, 2.0, 3.0, 4.0])
    assert not only_path(quick).needs_the_interpreter
    assert runs_of(f, lambda: quick(tied))
    assert_agrees(quick, dualad.grad(f), [tied])


def test_a_branch_that_keeps_changing_ends_in_one_path_for_all():
    f = _with_rule(lambda x: x, lambda x: 2.0 if x > 0 else x)
    gradient = dualad.grad(lambda x: math.prod(map(f, x)))
    quick = dualad.jit(gradient)
    assert_agrees(quick, gradient, points(60, 8))
    (entry,) = quick._compiled.entries.values()
    assert [path.needs_the_interpreter for path in entry.paths] == [False] * 4 + [True]


def test_samples_may_take_different_branches_of_a_rule():
    f = _with_rule(lambda x: x, lambda x: 2.0 if x > 0 else x)
    gradient = dualad.grad(lambda x: np.sum(dualad.vmap(f)(x) ** 2))
    assert_agrees(dualad.jit(gradient), gradient, points(8))


def test_a_rule_that_calls_itself_on_its_tangents_is_not_opened():
    quick = assert_replays(lambda x: linalg.expm(np.diag(x) - 200 * np.eye(5))[0, 0], dualad.grad)
    assert only_path(quick).needs_the_interpreter


def _with_rule(body, slope):
    f = dualad.custom_derivative(body)
    f.defjvp(lambda primals, tangents: (f(*primals), slope(*primals) * tangents[0]))
    return f


@pytest.mark.parametrize(
    "body, slope, is_native",
    [
        (lambda x: np.round(x), lambda x: 1 + x * x, True),
        (lambda x: math.erf(x), lambda x: np.exp(-x * x), True),
        (lambda x: x, lambda x: math.cos(x), False),
        (lambda x: x, lambda x: 2.0 if x > -9 else x, True),
    ],
)
def test_a_custom_rule_is_followed_and_never_the_body(body, slope, is_native):
    f = _with_rule(body, slope)
    quick = assert_replays(lambda x: f(x[0]) * f(x[1]), dualad.grad)
    assert only_path(quick).needs_the_interpreter != is_native


def test_a_custom_rule_at_second_order_and_on_trees():
    f = _with_rule(lambda x: np.round(x), lambda x: 1 + x * x)
    g = dualad.custom_derivative(lambda tree: np.round(tree["x"]))
    g.defjvp(lambda primals, tangents: (g(*primals), 3 * tangents[0]["x"]))
    for transform in dualad.grad, dualad.hessian:
        h = transform(lambda x: np.sum(f(x) * g({"x": x})))
        assert_agrees(dualad.jit(h), h, points())
