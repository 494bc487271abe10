"""Sparse matrices whose entries vary, against SciPy's own."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_matches_numpy

import dualad
from dualad.scipy import sparse

X = np.array([0.7, -1.3, 0.4, 1.1, 0.9, -0.6])
ROWS, COLUMNS = np.array([2, 0, 1, 0, 2, 0]), np.array([1, 0, 2, 3, 1, 0])  # with duplicates
INDICES, INDPTR = np.array([2, 0, 1, 1, 3, 0]), np.array([0, 2, 4, 6])  # unsorted, with one too
DENSE = np.array([[1.0, 0, 2, 0], [0, 0, 3, -1], [0.5, 4, 0, 0]])
CONSTANT = scipy.sparse.csr_array(DENSE)
KEEP = np.array([2, 0, 2])


def coo(s, x):
    return s.coo_array((x, (ROWS, COLUMNS)), shape=(3, 4))


def csr(s, x):
    return s.csr_array((x**2, INDICES, INDPTR), copy=True)


def twin(s, x):
    return s.csr_matrix((x, (ROWS, COLUMNS)))


def edited(s, x, format):
    a = coo(s, x).asformat(format)
    a[0, 0] += x[1] ** 2
    a[1, 2] = 0
    if format != "csr":
        a[2, :] = 0
        a[1, :2] = x[:2]
        a[2, 3] = 1
        a.setdiag(x[3], 1)
    return a.tocsr()


def written(s, x):
    a = coo(s, x).tocsr()
    b = a.T  # a view
    a.data *= x[0]
    a[0, 3] = x[2]
    a /= x[1]
    c = a.copy()
    c.data = np.sin(c.data)
    return b.T + c


CASES = {
    "coo": coo,
    "csr": csr,
    "csc": lambda s, x: s.csc_array((x, INDICES, INDPTR), shape=(5, 3)),
    "lists": lambda s, x: s.csc_matrix(([x[0], 2, x[1]], ([0, 1, 1], [1, 0, 0]))),
    "from dense": lambda s, x: s.csr_array(x.reshape(2, 3)),
    "from sparse": lambda s, x: s.csc_matrix(coo(s, x), dtype=complex),
    "one axis": lambda s, x: s.coo_array((x, (COLUMNS,))) * 2 + s.csr_array(x[:4]),
    "empty": lambda s, x: s.csr_array((x[:0], ([], [])), shape=(2, 3)) @ coo(s, x),
    "data": lambda s, x: np.concatenate([coo(s, x).T.data, coo(s, x).tocsc().tocoo().data]),
    "data with duplicates": lambda s, x: csr(s, x).tocsc().tocoo().data,
    "diags": lambda s, x: s.diags([x[0], x[:4], [1, 2, 3]], [-1, 0, 2], shape=(4, 5)),
    "diags data": lambda s, x: s.diags_array(x.reshape(2, 3), offsets=[1, -1]).data,
    "diags_array": lambda s, x: s.diags_array(x[:3], offsets=-1, format="csc"),
    "kron": lambda s, x: s.kron(coo(s, x), csr(s, x), "csc"),
    "kron dense": lambda s, x: s.kron(x.reshape(2, 3), scipy.sparse.eye(2), format="csr"),
    "blocks": lambda s, x: s.block_array([[coo(s, x), None], [CONSTANT, x[:3, None]]]),
    "block_diag": lambda s, x: s.block_diag([csr(s, x), x[0], [[1, x[1]]], DENSE], format="csr"),
    "hstack": lambda s, x: s.hstack([csr(s, x), CONSTANT, csr(s, x)]),
    "vstack": lambda s, x: s.vstack((twin(s, x), twin(s, x) / 2), format="csc", dtype=complex),
    "formats": lambda s, x: coo(s, x).todia().T.tolil().todok().tobsr((2, 1)).tocsr(),
    "reshape": lambda s, x: csr(s, x).reshape((2, 6), order="F").transpose((1, 0)),
    "add": lambda s, x: (CONSTANT - coo(s, x)) + csr(s, x) - CONSTANT.tocsc() * 2,
    "sum of a list": lambda s, x: sum([csr(s, x), csr(s, x) * x[0]]),
    "add dense": lambda s, x: (DENSE - coo(s, x)) * (csr(s, x) + x[:4]),
    "scale": lambda s, x: -(np.float64(2) * coo(s, x) * x[0] / x[1]),
    "multiply": lambda s, x: CONSTANT * csr(s, x) * coo(s, x),
    "multiply broadcast": lambda s, x: (
        csr(s, x)[[1]].multiply(coo(s, x)) * x[:4] / x[:3, None]
    ).tocsr(),
    "multiply outer": lambda s, x: csr(s, x)[:1].multiply(x[:2, None]).tocsr(),
    "entrywise": lambda s, x: (abs(coo(s, x)).sqrt() ** 3 + coo(s, x).tanh()).power(x[0]),
    "complex": lambda s, x: (coo(s, x + 1j * x**2).conj() @ csr(s, x).T * 1j).imag,
    "products": lambda s, x: CONSTANT.T @ coo(s, x) @ csr(s, x).T @ CONSTANT,
    "times dense": lambda s, x: (
        DENSE[:, :3] @ coo(s, x) @ np.outer(x[:4], x[:2]) + csr(s, x).dot(x[:4])[0]
    ),
    "twins": lambda s, x: scipy.sparse.csr_matrix(DENSE) * (twin(s, x).T * twin(s, x)) ** 3,
    "twin times dense": lambda s, x: np.ones(3) * twin(s, x) + twin(s, x).T * x[:3],
    "sums": lambda s, x: np.append(coo(s, x).sum(0), csr(s, x).mean(-1)) * csr(s, x).sum(),
    "twin sums": lambda s, x: twin(s, x).sum(axis=1),
    "diagonal": lambda s, x: np.append(
        coo(s, x).diagonal(-1), csr(s, x).diagonal() * coo(s, x).trace()
    ),
    "slices": lambda s, x: csr(s, x)[KEEP][:, ::-2],
    "outer index": lambda s, x: coo(s, x).tocsc()[np.ix_(KEEP, [3, 1])],
    "entries": lambda s, x: csr(s, x)[KEEP, [0, 1, 3]] * csr(s, x)[1, 1] + csr(s, x)[1, 0],
    "a row": lambda s, x: csr(s, x)[2] @ coo(s, x).T.toarray() + csr(s, x)[0].toarray()[:3],
    "lil": lambda s, x: edited(s, x, "lil"),
    "dok": lambda s, x: edited(s, x, "dok"),
    "edited csr": lambda s, x: edited(s, x, "csr"),
    "written": written,
}


def dense(a):
    return a.toarray() if sparse.issparse(a) else a


@pytest.mark.parametrize("name", CASES)
def test_against_scipy(name):
    wanted = CASES[name](scipy.sparse, X.copy())

    def f(x):
        got = CASES[name](sparse, x)
        if sparse.issparse(wanted):
            assert (got.shape, got.format, got.dtype) == (wanted.shape, wanted.format, wanted.dtype)
            assert scipy.sparse.isspmatrix(got) == scipy.sparse.isspmatrix(wanted)
        got = dense(got)
        return np.asarray(got) if isinstance(got, np.matrix) else got

    assert_allclose(dualad.jvp(f, (X,), (X,))[0], dense(wanted), atol=1e-14)
    assert_matches_numpy(f, X, storages=["factored"])


def test_the_classes_still_act_as_scipys():
    class Mine(sparse.csr_array):
        pass

    assert type(sparse.csr_array(DENSE)) is scipy.sparse.csr_array
    assert isinstance(CONSTANT, sparse.csr_array) and not isinstance(CONSTANT, sparse.csr_matrix)
    assert issubclass(scipy.sparse.csr_array, sparse.csr_array)
    assert {scipy.sparse.csr_array: 1}[sparse.csr_array] == 1
    assert type(Mine(DENSE) * 2) is Mine and isinstance(Mine(DENSE), sparse.csr_array)
    assert not isinstance(CONSTANT, Mine) and scipy.sparse.issparse(Mine(DENSE))
    varying = csr(sparse, dualad.Dual(X, X))
    assert isinstance(varying, sparse.csr_array) and not isinstance(varying, sparse.csc_array)


def test_an_entry_that_is_zero_and_varies_is_kept():
    def f(x):
        a = (sparse.diags_array(x) - scipy.sparse.eye_array(3)).tocsr()
        a.eliminate_zeros()
        return (sparse.csr_array(a.toarray()) @ CONSTANT).todia().tolil().sum(1)

    assert_array_equal(dualad.jacobian(f)(np.ones(3)), np.diag(DENSE.sum(1)))


def test_nothing_is_made_dense():
    n = 20_000
    step = scipy.sparse.eye_array(n, k=1)

    def f(x):
        a = sparse.diags_array(x) @ step + step.T
        return sparse.kron(sparse.vstack([a, a.T]).tocsr()[1::2], np.eye(2)).sum()

    tracemalloc.start()
    gradient = dualad.grad(f)(np.ones(n))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(gradient[:-1], 2)
    assert peak < 2000 * n


def test_later_writes_to_the_operands_do_not_reach_the_derivative():
    def f(x):
        rows, constant, v = ROWS.copy(), CONSTANT.copy(), np.arange(4.0)
        a = sparse.coo_array((x, (rows, COLUMNS))) * constant
        y = a @ v
        rows[:], constant.data[:], constant.indices[:], v[:], a.data[:] = 0, 0, 0, 0, 0
        return y.sum()

    assert_array_equal(dualad.grad(f)(X), DENSE[ROWS, COLUMNS] * COLUMNS)


def test_stop_gradient_and_aux_give_scipys_own_matrix():
    def f(x):
        assert type(dualad.stop_gradient(coo(sparse, x).tolil())) is scipy.sparse.lil_array
        return x[0], csr(sparse, x)

    matrix = dualad.grad(f, has_aux=True)(X)[1]
    assert type(matrix) is scipy.sparse.csr_array
    assert_array_equal(matrix.toarray(), csr(scipy.sparse, X).toarray())


def test_copies_keep_the_derivative():
    a = coo(sparse, dualad.Dual(X, np.ones(6)))
    for other in copy.deepcopy(a), pickle.loads(pickle.dumps(a)):
        assert other.sum().tangent == 6


def test_single_precision_stays():
    def f(x):
        return (coo(sparse, x) * 2).T @ csr(sparse, x) @ x[:4]

    assert dualad.jvp(f, (np.float32(X),), (np.float32(X),))[1].dtype == np.float32


@pytest.mark.parametrize(
    ("f", "error", "text"),
    [
        (lambda a: a + a.T, ValueError, "inconsistent shapes"),
        (lambda a: a @ a, ValueError, "mismatch"),
        (lambda a: a @ np.ones(3), ValueError, "mismatch"),
        (lambda a: a + 1, NotImplementedError, "nonzero scalar"),
        (lambda a: a[3, 0], IndexError, "out of"),
        (lambda a: a.indices.fill(0), ValueError, "read-only"),
        (lambda a: sparse.coo_array((a.data, ([0], [0]))), ValueError, "same length"),
        (lambda a: a / CONSTANT, dualad.DerivativeLostError, "power"),
        (lambda a: CONSTANT.multiply(a), dualad.DerivativeLostError, "varying.multiply"),
        (lambda a: scipy.sparse.hstack([a, a]), dualad.DerivativeLostError, "dualad.scipy.sparse"),
        (lambda a: scipy.sparse.csr_array(a), ValueError, "dualad.scipy.sparse"),
        (lambda a: sparse.csr_matrix(a).todense(), dualad.DerivativeLostError, "toarray"),
    ],
)
def test_errors_name_the_cause(f, error, text):
    with pytest.raises(error, match=text):
        dualad.grad(lambda x: f(csr(sparse, x)))(X)


def test_under_adopt():
    def f(x):
        a = scipy.sparse.vstack([coo(scipy.sparse, x), scipy.sparse.diags_array(x[:4])]).tocsr()
        assert scipy.sparse.issparse(a) and isinstance(a, scipy.sparse.csr_array)
        return a @ x[:4]

    with dualad.adopt(scipy):
        assert_matches_numpy(f, X, order=1, storages=["default"])


EDITS = """m.tocoo() m.tocoo(copy=False) m.tocsr() m.tocsc() m.asformat("coo")
    m.asformat("coo",True) m.conj(copy=False) m.astype(float,copy=False)
    m.T m.transpose((1,0)) m.transpose(copy=True) m.reshape(2,3) m.reshape(3,2) m.real m.copy()
    m.sorted_indices() m.sort_indices()or(m) m.sum_duplicates()or(m) library.coo_array(m)"""


@pytest.mark.parametrize("columns", [[2, 0, 2, 1], [0, 1, 2, 1]], ids=["duplicates", "sorted"])
@pytest.mark.parametrize("format", ["csr", "csc"])
@pytest.mark.parametrize("expression", EDITS.split())
def test_data_is_shared_and_duplicates_are_kept_as_in_scipy(expression, format, columns):
    def f(x, library):
        m = library.csr_array((x.copy(), columns, [0, 3, 4]), shape=(2, 3)).asformat(format)
        result = eval(expression)
        result.data **= 2
        return np.append(m.toarray(), result.toarray())

    x = np.arange(1.0, 5)
    value, slope = dualad.jvp(lambda x: f(x, sparse), (x,), (x,))
    assert_allclose(value, f(x, scipy.sparse))
    assert_allclose(slope, (f(2 * x, scipy.sparse) - f(0 * x, scipy.sparse)) / 2)
