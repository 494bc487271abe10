"""A solver iterates on plain values, and the function cannot tell but by their type."""

import collections
import dataclasses
import functools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualad
from dualad.scipy._shared.closures import Detached
from dualad.scipy.optimize import brentq, fsolve, newton
from dualad.scipy.sparse import diags_array

P = np.array([8.0, 27.0])
SLOPES = np.diag([1 / 12, 1 / 27])


@dataclasses.dataclass
class Model:
    settings: dict

    def residual(self, x, note):
        return note(x**3 - self.settings["p"][0])


class Plant:
    def __init__(self, p, note):
        self.p, self.note = p, note

    def __call__(self, x):
        return self.note(x**3 - self.p)


def with_a_sparse_matrix(p, note):
    matrix = diags_array(1 / p, format="csr")
    return lambda x: note(matrix @ x**3 - 1)


def through_a_helper(p, note):
    def helper(x, *, p=p):
        return x**3 - p

    return lambda x: note(helper(x))


HOLDERS = {
    "closure": lambda p, note: lambda x: note(x**3 - p),
    "default": lambda p, note: lambda x, q=tuple(p): note(x**3 - np.stack(q)),
    "object": Plant,
    "sparse matrix": with_a_sparse_matrix,
    "helper": through_a_helper,
    "method": lambda p, note: functools.partial(Model({"p": [p]}).residual, note=note),
}


@pytest.mark.parametrize("name", HOLDERS)
def test_only_the_first_iteration_meets_the_duals(name):
    varied = []

    def note(result):
        varied.append(isinstance(result, dualad.Dual))
        return result

    def f(p):
        x, info, *_ = fsolve(HOLDERS[name](p, note), [1.0, 1.0], full_output=True)
        assert varied[: info["nfev"]] == [True] + [False] * (info["nfev"] - 1)
        return x

    assert_allclose(dualad.jacobian(f)(P), SLOPES)


def with_a_cache(p):
    cache = {}
    return lambda x: x**3 - cache.setdefault("p", p + 0)


def with_a_buffer(p):
    out = np.zeros_like(p)

    def residual(x):
        out[:] = x**3 - p
        return out.copy()

    return residual


def with_a_variable(p):
    last = p

    def residual(x):
        nonlocal last
        last = x**3 - p
        return read()

    read = functools.lru_cache(0)(lambda: last)  # out of the copy's reach
    return residual


@pytest.mark.parametrize("make", [with_a_cache, with_a_buffer, with_a_variable])
def test_a_function_that_keeps_state(make):
    assert_allclose(dualad.jacobian(lambda p: fsolve(make(p), [1.0, 1.0]))(P), SLOPES)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_duals_that_are_out_of_reach(mode):
    def f(p):
        hidden = collections.deque([p])
        return newton(lambda x: x**3 - hidden[0], np.ones(p.size), lambda x: 3 * x**2)

    p = np.linspace(1, 2, 40)
    assert_allclose(dualad.jacobian(f, mode=mode)(p), np.diag(p ** (-2 / 3) / 3))


def test_a_history_misses_no_call():
    def f(p):
        history = []
        info = fsolve(lambda x: history.append(x**3 - p) or history[-1], P, full_output=True)[1]
        assert len(history) > info["nfev"]
        return history[1]

    assert_allclose(dualad.jacobian(f)(P), -np.eye(2))


def test_a_large_system_stays_sparse_under_a_closure():
    def f(p):
        return np.sum(newton(lambda x: x**3 - p, np.ones(p.size), lambda x: 3 * x**2))

    p = np.linspace(1, 2, 50_000)  # a dense Jacobian would take 20 GB
    assert_allclose(dualad.grad(f)(p), p ** (-2 / 3) / 3)


@pytest.mark.parametrize("width", [1, 2])
def test_separate_roots_have_a_sparse_jacobian_in_little_memory(width):
    def cubic(z):
        return z**3 + z + 0.1 * z.reshape(-1, width).sum(1).repeat(width)

    y = np.linspace(1, 2, 4000)
    roots = dualad.jacobian(lambda c: newton(lambda z: cubic(z) - c, y + 1e-3), sparse=True)
    tracemalloc.start()
    try:
        slopes, peak = roots(cubic(y)), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_allclose(slopes @ (dualad.jacobian(cubic, sparse=True)(y) @ y), y, 1e-6)
    assert peak < len(y) ** 2


def test_a_long_list_is_searched_only_for_a_long_solve(monkeypatch):
    replaced, value = [], Detached._value
    monkeypatch.setattr(Detached, "_value", lambda *args: replaced.append(1) or value(*args))
    c = np.linspace(1, 2, 1000).tolist()
    assert_allclose(dualad.grad(lambda c: brentq(lambda z: z**3 - c[0], 0, 2))(c)[0], 1 / 3)
    assert not replaced
    dualad.grad(lambda c: fsolve(lambda z: z**3 - c[0], np.full(200, 2.0))[0])(c)
    assert len(replaced) == len(c)


def test_what_a_function_keeps_of_its_args_has_their_derivatives():
    def f(p):
        cache = {}
        return fsolve(lambda x, p: x**3 - cache.setdefault("p", p + 0), [1.0, 1.0], (p,))

    assert_allclose(dualad.jacobian(f)(P), SLOPES)
