import warnings
from unittest import mock

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_matches_numpy

import dualad
from dualad.scipy import linalg
from dualad.scipy._shared import systems as _systems
from dualad.scipy.sparse.linalg import spsolve

RNG = np.random.default_rng(1)
A = RNG.normal(size=(3, 3)) + 4 * np.eye(3)  # positive definite from either triangle
M = RNG.normal(size=(3, 3))
B = RNG.normal(size=(3, 2))
PIVOTED = np.array([[0.1, 2, 0.5, 1], [2.1, 0.2, 1, 3], [0.4, 1.2, 0.1, 4], [1.1, 2.9, 4.2, 0.3]])
SPARSE = scipy.sparse.csc_array(A)
stacks = pytest.mark.skipif(scipy.__version__ < "1.16", reason="SciPy takes no stacks")


def twisted(a):
    """A complex matrix with a real diagonal."""
    return a + 0.3j * a[::-1] * (1 - np.eye(*a.shape))


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("assume_a", "lower"),
    [(kind, lower) for kind in ("sym", "pos") for lower in (False, True)]
    + [(kind, False) for kind in (None, "diagonal", "tridiagonal", "banded")]
    + [("upper triangular", False), ("lower triangular", False)],
)
def test_solve_reads_what_scipy_reads(assume_a, lower, transposed):
    def f(a, b):
        return linalg.solve(a, b, lower, assume_a=assume_a, transposed=transposed)

    assert_matches_numpy(f, A, B, order=1, storages=["default"])


CASES = {
    "solve": lambda a, b: linalg.solve(a, b[:, 0]),
    "solve, matrix alone": lambda a, b: linalg.solve(a, B),
    "solve, lists": lambda a, b: linalg.solve([[a[0, 0], 1], [2, a[1, 1]]], [b[0, 0], 1]),
    "solve, one unknown": lambda a, b: linalg.solve(a[:1, :1], b[0, :1]),
    "solve, complex": lambda a, b: linalg.solve(twisted(a), b),
    "solve, hermitian": lambda a, b: linalg.solve(twisted(a), b, assume_a="her"),
    "solve, complex symmetric": lambda a, b: linalg.solve(twisted(a), b, True, assume_a="sym"),
    "solve, complex positive": lambda a, b: linalg.solve(twisted(a), 1j * b, assume_a="pos"),
    "triangular": lambda a, b: linalg.solve_triangular(a, b),
    "triangular, unit": lambda a, b: linalg.solve_triangular(a, b[:, 0], 1, True, True),
    "triangular, adjoint": lambda a, b: linalg.solve_triangular(twisted(a), b, "C"),
    "banded": lambda a, b: linalg.solve_banded((1, 1), a[[2, 1, 0]] + [[0], [4], [0]], b),
    "banded, lopsided": lambda a, b: linalg.solve_banded((2, 0), a + [[4], [0], [0]], b[:, 0]),
    "cholesky": lambda a, b: linalg.cholesky(a),
    "cholesky, complex": lambda a, b: linalg.cholesky(twisted(a), lower=True),
    "cho_factor": lambda a, b: linalg.cho_factor(a, lower=True)[0],
    "cho_solve": lambda a, b: linalg.cho_solve(linalg.cho_factor(twisted(a)), b),
    "cho_solve, given factor": lambda a, b: linalg.cho_solve((a, True), b),
    "lu_factor": lambda a, b: linalg.lu_factor(a[[1, 2, 0]]),
    "lu_factor, tall": lambda a, b: linalg.lu_factor(b),
    "lu_factor, wide": lambda a, b: linalg.lu_factor(b.T),
    "lu_solve": lambda a, b: linalg.lu_solve(linalg.lu_factor(a[[1, 2, 0]]), b),
    "lu_solve, adjoint": lambda a, b: linalg.lu_solve(
        linalg.lu_factor(twisted(a)[[1, 2, 0]]), b, 2
    ),
    "eigh": lambda a, b: linalg.eigh(a, driver="evd"),
    "eigh, subset": lambda a, b: linalg.eigh(a, lower=False, subset_by_index=[1, 2]),
    "eigh, by value": lambda a, b: linalg.eigh(a, eigvals_only=True, subset_by_value=[3.5, 99]),
    "eigh, pair": lambda a, b: linalg.eigh(M * a, a),
    "eigh, type 2": lambda a, b: linalg.eigh(M, a, type=2, lower=False),
    "eigh, type 3": lambda a, b: linalg.eigh(M * a, a, type=3),
    "eigh, complex": lambda a, b: linalg.eigh(twisted(a), driver="evd"),
    "eigh, complex pair": lambda a, b: linalg.eigh(twisted(M * a), twisted(a), lower=False),
    "expm": lambda a, b: linalg.expm(a - 4 * np.eye(3)),
    "expm, complex stack": lambda a, b: linalg.expm(np.stack([0.1j * a, np.triu(a) / 4])),
    "expm, number": lambda a, b: linalg.expm(b[0, 0]),
    "sqrtm": lambda a, b: linalg.sqrtm(a + 3 * (M - M.T)),
    "sqrtm, complex": lambda a, b: linalg.sqrtm(twisted(a)),
    "lyapunov": lambda a, b: linalg.solve_continuous_lyapunov(a + 3 * (M - M.T), b @ B.T),
    "lyapunov, complex": lambda a, b: linalg.solve_continuous_lyapunov(twisted(a), b @ B.T),
    "block_diag": lambda a, b: linalg.block_diag(b, [[1, 2]], a[0, 0], a[0]),
    "spsolve": lambda a, b: (spsolve(SPARSE, b**2), spsolve(SPARSE.tocsr(), 1j * b[:, :1])),
}
STACKED = {
    "solve": lambda a, b: linalg.solve(a, b),
    "solve, shared matrix": lambda a, b: linalg.solve(a[0], a),
    "triangular": lambda a, b: linalg.solve_triangular(a, b[:, 0]),
    "cho_solve": lambda a, b: linalg.cho_solve((linalg.cholesky(a), False), b),
    "lu_solve": lambda a, b: linalg.lu_solve(linalg.lu_factor(a[:, ::-1]), b),
    "ldl": lambda a, b: linalg.ldl(a),
    "eigh": lambda a, b: linalg.eigh(a, subset_by_index=[0, 1]),
    "sqrtm": lambda a, b: linalg.sqrtm(a),
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_derivatives(name):
    assert_matches_numpy(CASES[name], A, B, storages=["factored"])


@stacks
@pytest.mark.parametrize("name", STACKED)
def test_stacks(name):
    def f(a, b):
        return STACKED[name](np.stack([a, a.T + np.eye(3)]), b)

    assert_matches_numpy(f, A, B, order=1, storages=["factored"])


@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("kind", ["real", "hermitian", "symmetric"])
def test_ldl_with_blocks_and_pivots(kind, lower):
    def f(a):
        return linalg.ldl(a if kind == "real" else twisted(a), lower, kind != "symmetric")

    assert np.triu(f(PIVOTED)[1], 1).any()
    assert_matches_numpy(f, PIVOTED, storages=["default"])


def test_eigenvectors_keep_scipys_signs():
    w, v = linalg.eigh(A)
    (_, same), (dw, dv) = dualad.jvp(linalg.eigh, (A,), (M,))
    a, da = (np.tril(x) + np.tril(x, -1).T for x in (A, M))
    assert_array_equal(same, v)
    assert_allclose(da @ v + a @ dv, dv * w + v * dw, atol=1e-12)


def test_float32_stays():
    a, b = A.astype("f"), B.astype("f")
    for name in "solve", "banded, lopsided", "cho_solve, given factor", "lu_solve", "eigh", "sqrtm":
        value, tangent = dualad.jvp(lambda a, b, f=CASES[name]: f(a, b)[0], (a, b), (a, b))
        wide = dualad.jvp(lambda a, b, f=CASES[name]: f(a, b)[0], (A, B), (A, B))[1]
        assert value.dtype == CASES[name](a, b)[0].dtype
        assert_allclose(tangent, wide, atol=1e-4)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_expm_whatever_the_size_of_the_tangent(scale):
    tangent = dualad.jvp(linalg.expm, (M,), (scale * A,))[1]
    assert_allclose(tangent / scale, scipy.linalg.expm_frechet(M, A)[1], rtol=1e-12)


def test_one_factorization_serves_every_order():
    factor = _systems.General.factor
    with mock.patch.object(_systems.General, "factor", autospec=True, side_effect=factor) as spy:
        dualad.hessian(lambda a: linalg.solve(a, B).sum())(A)
    assert spy.call_count == 1


def test_nothing_is_overwritten():
    def f(a, b, constant):
        a, b = a.copy("F"), b.copy("F")
        linalg.solve(a, b, overwrite_a=True, overwrite_b=True)
        linalg.solve_triangular(a, constant, overwrite_b=True)
        linalg.lu_factor(a, overwrite_a=True)
        linalg.solve(A, constant, overwrite_b=True)
        return a, b

    constant = B.copy("F")
    value, _ = dualad.jvp(lambda a, b: f(a, b, constant), (A, B), (A, B))
    for got, wanted in zip((*value, constant), (A, B, B)):
        assert_array_equal(got, wanted)


def test_a_later_write_to_the_matrix_changes_nothing():
    def f(b, write):
        a = np.eye(40) + np.outer(b, b)
        x = linalg.solve(a, b) + linalg.expm(a / 40)[0]
        a *= 1 + write
        return np.sum(x**2)

    b = np.linspace(0, 1, 40)
    assert_allclose(dualad.hvp(f)(b, b, 1.0), dualad.hvp(f)(b, b, 0.0))


@pytest.mark.parametrize("solver", ["banded", "sparse"])
def test_a_large_gradient_takes_one_pass(solver):
    n, calls = 50_000, []
    band = np.array([[-1.0], [3.0], [-0.5]]) * np.ones(n)
    matrix = scipy.sparse.dia_array((band, [1, 0, -1]), shape=(n, n)).tocsc()

    def f(x):
        calls.append(1)
        if solver == "sparse":
            return np.sum(spsolve(matrix, x) ** 2)
        return np.sum(linalg.solve_banded((1, 1), band * (1 + x), x) ** 2)

    x = np.linspace(0, 1, n)
    gradient = dualad.grad(f)(x)
    assert len(calls) == 1
    assert_allclose(gradient @ np.cos(9 * x), dualad.jvp(f, (x,), (np.cos(9 * x),))[1])


@pytest.mark.parametrize("name", ["solve", "cholesky", "expm", "sqrtm", "lyapunov"])
def test_gradients_and_chunks_agree_with_directions(name):
    a = np.random.default_rng(2).normal(size=(10, 10)) / 4 + 2 * np.eye(10)
    function = getattr(linalg, name, linalg.solve_continuous_lyapunov)

    def f(a):
        result = function(a, a.T**2) if name in ("solve", "lyapunov") else function(a)
        return np.sum(np.sin(result.real) * np.arange(10))

    gradient = dualad.grad(f)(a)
    assert_allclose(np.sum(gradient * a.T), dualad.jvp(f, (a,), (a.T,))[1])
    assert_allclose(dualad.grad(f, chunk_size=30)(a), gradient, atol=1e-9)


def test_errors_and_warnings_are_scipys():
    def run(function, *args, **options):
        return dualad.grad(lambda k: function(k * args[0], *args[1:], **options).sum())(1.0)

    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        run(linalg.solve, np.ones((3, 3)), B)
    with pytest.raises(np.linalg.LinAlgError):
        run(linalg.solve, -A, B, assume_a="pos")
    with pytest.raises(ValueError, match="not a recognized"):
        run(linalg.solve, A, B, assume_a="round")
    with pytest.raises(ValueError, match="square"):
        run(linalg.solve, B, B)
    with pytest.raises(ValueError, match="infs or NaNs"):
        run(linalg.solve, A * np.nan, B)
    with pytest.raises(ValueError, match="diagonals"):
        run(lambda ab: linalg.solve_banded((1, 2), ab, B), A)
    with pytest.warns(scipy.linalg.LinAlgWarning):
        run(linalg.solve, scipy.linalg.hilbert(14) + np.eye(14, k=13) * 1e-15, np.ones(14))
    with warnings.catch_warnings(), pytest.raises(np.linalg.LinAlgError, match="singular"):
        warnings.simplefilter("ignore")
        run(linalg.sqrtm, np.diag([1.0, 0.0]))


def test_a_custom_rule_may_solve_for_its_tangent():
    @dualad.custom_derivative
    def f(x):
        return scipy.linalg.solve(A, np.sin(x))

    @f.defjvp
    def _(primals, tangents):
        return f(*primals), linalg.lu_solve(linalg.lu_factor(A), np.cos(primals[0]) * tangents[0])

    expected = dualad.hessian(lambda x: linalg.solve(A, np.sin(x)))(B[:, 0])
    assert_allclose(dualad.hessian(f)(B[:, 0]), expected, atol=1e-14)


@pytest.mark.parametrize(
    "solve",
    [
        lambda a, q: linalg.solve_continuous_lyapunov(a, q),
        lambda a, q: linalg.solve_discrete_lyapunov(a, q, "bilinear"),
        lambda a, q: linalg.solve_sylvester(a, a.T, q),
    ],
)
def test_a_matrix_equation_that_scipy_gets_wrong_is_refused(solve):
    """Some versions take a real Schur form for a triangular one if only the side is complex."""
    a, q = np.array([[0.2, -0.5], [0.5, 0.3]]), np.array([[1, 0.5j], [-0.5j, 2]])
    value, slope = dualad.jvp(lambda k: solve(k * a + 0j, q), (1.0,), (1.0,))
    if np.allclose(solve(a, q), value):
        assert_allclose(dualad.derivative(lambda k: solve(k * a, q))(1.0), slope)
    else:
        with pytest.raises(np.linalg.LinAlgError, match="astype.complex"):
            dualad.derivative(lambda k: solve(k * a, q))(1.0)


@pytest.mark.parametrize("assume_a", ["her", "pos"])
def test_a_hermitian_number_varies_as_scipy_reads_it(assume_a):
    def f(x):
        return linalg.solve([[x[0] + 1j * x[1]]], [1.0], assume_a=assume_a)

    assert_matches_numpy(f, np.array([2.0, 0.0]), storages=["default"])
