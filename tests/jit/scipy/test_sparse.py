"""Sparse matrices that vary give what the interpreter gives, and their patterns cost nothing."""

import numpy as np
import pytest
import scipy.sparse
from compiling import assert_agrees, assert_replays, only_path, points, runs_of

import dualad
from dualad.scipy import sparse
from dualad.scipy.sparse import linalg

ROWS, COLUMNS = np.array([0, 1, 2, 3, 4, 0, 4, 2, 2]), np.array([0, 1, 2, 3, 4, 1, 0, 3, 3])
CHAIN = scipy.sparse.diags_array([-1.0, 9, -2], offsets=[-1, 0, 1], shape=(5, 5), format="csc")
LOAD = np.arange(1.0, 6)


def assembled(x, kind=sparse.csc_array):
    return kind((np.concatenate([5 + np.sin(x), x[:4]]), (ROWS, COLUMNS)), shape=(5, 5))


def with_a_fixed_end(x):
    a = assembled(x).tolil()
    a[0, :] = 0
    a[0, 0] = 1 + x[1] ** 2
    return a.tocsr() @ x


def changed_in_place(x):
    a = assembled(x, sparse.csr_array)
    same = a.tocsr()
    a.setdiag(a.diagonal() ** 2)
    a.data[1:] *= x[0]
    a *= x[1]
    return same @ x


def marched(x):
    step = linalg.factorized(assembled(x) + CHAIN)
    return step(step(step(LOAD) * x))


def written_after_factoring(x):
    a = assembled(x)
    lu = linalg.splu(a)
    a.data[:] = 1
    return lu.solve(x, "T") + lu.solve(np.outer(LOAD, x)).sum(1)


NATIVE = {
    "product": lambda x: assembled(x, sparse.coo_array) @ x + LOAD @ assembled(x).T,
    "scaled": lambda x: (x[0] * CHAIN + CHAIN * x[1] - CHAIN / (2 + x[2] ** 2) + x * CHAIN) @ x,
    "matrix": lambda x: (assembled(x, sparse.csr_matrix) ** 2 * x[0]) * x,
    "diagonal": lambda x: (sparse.diags_array(x) @ CHAIN @ sparse.diags_array(x)).toarray(),
    "blocks": lambda x: sparse.block_array([[assembled(x), CHAIN], [None, CHAIN]]).sum(0),
    "kron": lambda x: sparse.kron(assembled(x)[1:3, :3], CHAIN).power(2).diagonal(),
    "complex": lambda x: ((1j * assembled(x) + CHAIN).conj() @ np.exp(1j * x)).real,
    "a fixed end": with_a_fixed_end,
    "in place": changed_in_place,
}
SOLVES = {
    "spsolve": lambda x: linalg.spsolve(assembled(x, sparse.csr_array), x[:, None]),
    "constant": lambda x: linalg.spsolve(CHAIN, x**2) * linalg.splu(CHAIN).solve(x),
    "marched": marched,
    "by columns": lambda x: linalg.splu(assembled(x)).solve(np.outer(x, x[:2])).ravel("K"),
    "written to": written_after_factoring,
}
OTHERS = {
    "stopped": lambda x: dualad.stop_gradient(assembled(x)) @ (assembled(x) @ x),
    "krylov": lambda x: linalg.gmres(assembled(x), x, rtol=1e-13)[0],
    "pivots": lambda x: linalg.splu(assembled(x)).U.diagonal(),
    "of values": lambda x: (assembled(dualad.stop_gradient(x)) + assembled(x)) @ x,
    "compared": lambda x: (assembled(x) > 3) @ x,
    "preconditioned": lambda x: linalg.gmres(
        assembled(x), x, rtol=1e-13, M=linalg.LinearOperator((5, 5), linalg.splu(CHAIN).solve)
    )[0],
}


def two_orders(f):
    slopes = dualad.value_and_jacobian(f)
    return lambda x: (slopes(x), dualad.hvp(lambda x: np.sum(np.sin(f(x))))(x, LOAD))


@pytest.mark.parametrize("name", NATIVE)
def test_native(name):
    assert not only_path(assert_replays(NATIVE[name], two_orders)).executable.calls


@pytest.mark.parametrize("name", SOLVES)
def test_solves_need_no_interpreter(name):
    assert not only_path(assert_replays(SOLVES[name], two_orders)).needs_the_interpreter


@pytest.mark.parametrize("name", OTHERS)
def test_the_rest_is_called(name):
    assert_replays(OTHERS[name], dualad.jacobian, rtol=1e-8)


def test_a_matrix_is_factored_once_a_call():
    quick = assert_replays(marched, dualad.jacobian)
    assert runs_of(scipy.sparse.linalg.splu, lambda: quick(LOAD)) == 1
    assert_replays(marched)


def test_indices_may_be_arguments():
    def f(x, rows):
        return sparse.csr_array((x, (rows, np.arange(5))), shape=(5, 5)) @ x

    assert_replays(f, dualad.jacobian, [(x, np.argsort(x)) for x in points()])


def test_a_matrix_in_the_aux_is_scipys():
    gradient = dualad.grad(lambda x: (x @ (a := assembled(x)) @ x, a), has_aux=True)
    assert_agrees(dualad.jit(gradient), gradient, points())


def test_a_singular_matrix_raises_or_warns():
    def f(x):
        return linalg.spsolve(sparse.csc_array(np.outer(LOAD, LOAD) / 7 + np.diag(x)), LOAD**2)

    quick = assert_replays(f, dualad.jacobian)
    with pytest.raises((np.linalg.LinAlgError, dualad.NonsmoothWarning)):
        quick(np.zeros(5))


def test_a_factorization_that_is_not_used_still_raises():
    def f(x):
        try:
            linalg.splu(sparse.diags_array(x, format="csc"))
        except RuntimeError:
            return 9 * x
        return x**2

    assert_agrees(assert_replays(f, dualad.jacobian), dualad.jacobian(f), [LOAD - 2])


def test_solves_of_any_shape_share_the_factors():
    quick = assert_replays(written_after_factoring, dualad.jacobian)
    assert runs_of(scipy.sparse.linalg.splu, lambda: quick(LOAD)) == 1


def test_a_matrix_of_plain_values_may_be_tidied():
    def f(x):
        a = sparse.csr_array((x, np.arange(5), np.arange(6)), copy=True)
        a.eliminate_zeros()
        return a.nnz, a @ LOAD

    assert_agrees(assert_replays(f), f, [LOAD - 2])


@pytest.mark.parametrize(
    "change", [lambda a, k: a.data.__iadd__(k), lambda a, k: a.setdiag(a.diagonal() + k)]
)
def test_no_other_change_to_one_is_lost(change):
    def f(x):
        change(a := assembled(x), np.maximum(x[1] - 1.9, 0))
        return a @ LOAD

    with pytest.warns(dualad.JitFallbackWarning):
        assert_agrees(dualad.jit(f), f, [*points(), LOAD])


def test_samples_have_matrices_of_their_own():
    many = np.stack(points(70))
    for f in NATIVE["product"], marched:
        slopes = dualad.jacobian(f)
        assert_agrees(dualad.vmap(slopes), lambda xs, g=slopes: np.stack([*map(g, xs)]), [many] * 2)
