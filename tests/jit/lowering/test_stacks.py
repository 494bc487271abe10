"""Long stacks of small matrices are factored without LAPACK, and give what it gives."""

import numpy as np
import pytest
import scipy.linalg
from compiling import assert_agrees, assert_replays, assert_same, points

import dualad
from dualad._jit.native import table
from dualad.scipy import linalg


@pytest.fixture
def without_lapack(monkeypatch):
    def rows(call):
        assert call.callee.name == "gemm"
        return routine_rows(call)

    routine_rows = table.routine_rows
    monkeypatch.setattr(table, "routine_rows", rows)


FUNCTIONS = {
    "solve": lambda a: np.linalg.solve(a, np.cos(a[..., :2])),
    "complex": lambda a: abs(np.linalg.solve(a[..., :2, :2] + 1j, a[..., :2, :1])),
    "inv": np.linalg.inv,
    "slogdet": lambda a: np.multiply(*np.linalg.slogdet(a)),
    "cholesky": lambda a: np.linalg.cholesky(a @ a.mT + np.eye(a.shape[-1]) + np.triu(a, 1)),
}


@pytest.mark.parametrize("shape", [(17, 1, 1), (2, 40, 2, 2), (35, 2, 5, 5)], ids=str)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_gradients(name, shape, without_lapack):
    def f(a):
        result = FUNCTIONS[name](a)
        return np.sum(np.arctan(result)), result

    assert_replays(f, lambda f: dualad.grad(f, has_aux=True), points(4, shape), 1e-8)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_hessians(name, without_lapack):
    (basis,) = points(1, (20, 3, 3, 2), 1)

    def f(w):
        return np.sum(np.arctan(FUNCTIONS[name](basis @ w + 9 * np.eye(3)[::-1])))

    assert_replays(f, dualad.hessian, points(4, 2), 1e-8)


def test_ties_zeros_and_columns_of_any_size_among_the_pivots(without_lapack):
    cases = [np.eye(3)[[2, 0, 1]], [[1, 1, 1], [-1, 1, 1], [1, -1, 1]], np.tri(3)[::-1] + 1]
    scale = np.array([1e12, 1, 1e-12])
    stacks = [np.tile(cases, (6, 1, 1)) * k for k in (1.0, 2.0, -3.0, scale, scale[::-1])]
    assert_replays(lambda a: np.linalg.slogdet(a), arguments=stacks)


def outcome(f, a):
    try:
        return f(a)
    except np.linalg.LinAlgError:
        return None


@pytest.mark.parametrize("function", [np.linalg.inv, np.linalg.cholesky])
def test_a_matrix_that_is_singular_to_rounding_is_left_to_numpy(function):
    stacks = [a @ a.mT + np.eye(3) for a in points(4, (20, 3, 3))]
    quick = assert_replays(lambda a: function(a), arguments=stacks)
    for b in np.random.default_rng(0).integers(1, 9, (8, 3, 2)):
        stacks[0][7] = b @ b.T
        assert_same(outcome(quick, stacks[0]), outcome(function, stacks[0]))


def test_a_pivot_that_is_made_of_rounding_errors_is_none():
    quick = assert_replays(lambda a: np.linalg.inv(a), arguments=points(4, (40, 5, 5)))
    (a,) = points(1, (40, 5, 5))
    a[3] = [
        [-6, 0, -9, 4, 0],
        [3, -6, 0, 0, 0],
        [0, 2, 0, 4, -2],
        [-9, 7, 0, 0, 0],
        [0, 4, 0, 0, 0],
    ]
    assert_same(outcome(quick, a), outcome(np.linalg.inv, a))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_entries_that_are_not_finite(bad):
    quick = assert_replays(lambda a: np.linalg.inv(a), arguments=points(4, (20, 3, 3)))
    for i, a in enumerate(points(9, (20, 3, 3))):
        a[5].flat[i] = bad
        assert_agrees(quick, np.linalg.inv, [a])


def test_samples_get_scipys_own_pivots():
    stack = np.random.default_rng(0).integers(1, 4, (300, 4, 4)) / 3 + np.eye(4, k=1) * 7
    stack = stack[abs(np.linalg.det(stack)) > 0.1]
    mapped = dualad.vmap(lambda a: linalg.lu_factor(a)[1])
    for _ in range(3):
        assert_same(mapped(stack), np.stack([scipy.linalg.lu_factor(a)[1] for a in stack]))


def test_samples_may_bring_any_pivots():
    def f(a, pivots):
        return linalg.lu_solve((a, pivots), np.arange(3.0))

    stack, pivots = points(1, (200, 3, 3))[0], np.tile([2, 1, 2], (200, 1))
    pivots[150:] = 1, 0, 1
    mapped = dualad.vmap(f)
    for _ in range(3):
        assert_same(mapped(stack, pivots), np.stack([*map(f, stack, pivots)]))
