"""Calls with no lowering, whose rules are captured in their place."""

import math

import numpy as np
import pytest
from compiling import assert_agrees, assert_replays, only_path, points
from lowerings import assert_compiles, cases

import dualad
from dualad.scipy import integrate, linalg

OPEN = """
    np.diff(x, prepend=0.0, append=y[:2]), np.insert(x, 1, y[0])
    np.cov(m), np.gradient(x, np.arange(5.0) ** 2, edge_order=2)
    integrate.simpson(m, dx=0.5), integrate.cumulative_trapezoid(x, y, initial=0)
    linalg.block_diag(g, m), linalg.toeplitz(x, y)
"""


@cases(OPEN)
def test_results(source):
    assert_compiles(source, native=False, order=2, integrate=integrate, linalg=linalg)


def _needs_the_interpreter(quick):
    return any("Pulled" in repr(call.callee) for call in only_path(quick).executable.calls)


@pytest.mark.parametrize("f", [np.cov, integrate.simpson, lambda x: np.diff(x, prepend=1.0)])
def test_the_derivative_is_native(f):
    assert not _needs_the_interpreter(assert_replays(lambda x: np.sum(f(x) ** 2), dualad.grad))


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
        (lambda x: x, lambda x: 2.0 if x > 0 else x, False),
    ],
)
def test_a_custom_rule_is_followed_and_never_the_body(body, slope, is_native):
    f = _with_rule(body, slope)
    quick = assert_replays(lambda x: f(x[0]) * f(x[1]), dualad.grad)
    assert _needs_the_interpreter(quick) != is_native


def test_a_custom_rule_at_second_order_and_on_trees():
    f = _with_rule(lambda x: np.round(x), lambda x: 1 + x * x)
    g = dualad.custom_derivative(lambda tree: np.round(tree["x"]))
    g.defjvp(lambda primals, tangents: (g(*primals), 3 * tangents[0]["x"]))
    for transform in dualad.grad, dualad.hessian:
        h = transform(lambda x: np.sum(f(x) * g({"x": x})))
        assert_agrees(dualad.jit(h), h, points())
