"""Direct and iterative solves, eigenpairs and exponentials of sparse matrices that vary."""

import numpy as np
import pytest
import scipy.sparse.linalg
from numpy.testing import assert_allclose
from oracle import assert_matches_numpy
from replays import HAS_COMPILER, assert_replays

import dualad
from dualad.scipy import sparse
from dualad.scipy.sparse import linalg

N = 6
T = np.linspace(0, 1, N)
X = np.array([0.7, 1.3])
TIGHT = {"rtol": 1e-13}


def field(x):
    return x[0] + np.sin(x[1] + 3 * T) ** 2


def stiffness(x):
    k = field(x)
    return sparse.diags_array([-k[1:], 2 * k + T, -k[1:]], offsets=[-1, 0, 1], format="csc")


def transport(x, twist=1):
    k = field(x)
    return sparse.diags_array([-k[1:], 3 + k, twist * k[2:]], offsets=[-1, 0, 2], format="csc")


def hermitian(x):
    return stiffness(x) + (transport(x) - transport(x).T) * 0.3j


def mass(x):
    return sparse.diags_array(1 + x[0] * T, format="csc")


def operator(x, **options):
    return linalg.LinearOperator(
        (N, N), lambda v: (2 + field(x)) * v - x[0] * np.roll(v, 1), **options
    )


def as_operator(a):
    return linalg.LinearOperator(a.shape, lambda v: a @ v, lambda v: a.T.conj() @ v, dtype=a.dtype)


def all_solves(x):
    lu = linalg.splu(transport(x, 1j), permc_spec="NATURAL")
    return lu.solve(lu.solve(lu.solve(field(x)), "T"), trans="H")


def modes(a, k=2, **options):
    w, v = linalg.eigsh(a, k, v0=1 + T, **options)
    return w, v * v[1].conj()  # which has no arbitrary sign


def triplets(a, **options):
    u, s, vh = linalg.svds(a, 2, v0=np.ones(min(a.shape)), **options)
    return s, (u * s**2) @ vh


def preconditioned(x):
    ilu = linalg.spilu(dualad.stop_gradient(transport(x)))
    return linalg.gmres(transport(x), T, M=linalg.LinearOperator((N, N), ilu.solve), **TIGHT)[0]


CASES = {
    "spsolve": lambda x: linalg.spsolve(transport(x).tocsr(), np.outer(field(x), x)),
    "spsolve, complex": lambda x: linalg.spsolve(transport(x), 1j * T[:, None], "MMD_ATA"),
    "spsolve, sparse b": lambda x: linalg.spsolve(transport(x), stiffness(x)[:, :2]).toarray(),
    "splu": all_solves,
    "pivots": lambda x: linalg.splu(transport(x, 1j)[::-1].tocsc()).U.diagonal(),
    "factorized": lambda x: linalg.factorized(transport(X))(field(x)),
    "cg": lambda x: linalg.cg(hermitian(x) + mass(x) * 3, T, M=mass(x), **TIGHT)[0],
    "cg, zero load": lambda x: linalg.cg(stiffness(X), field(x) - field(X), **TIGHT)[0],
    "minres": lambda x: linalg.minres(stiffness(x).toarray(), T, shift=x[0], **TIGHT)[0],
    "bicgstab": lambda x: linalg.bicgstab(transport(x, 1j), T[:, None], field(x), **TIGHT)[0],
    "gmres, ilu": preconditioned,
    "operator": lambda x: linalg.gmres(operator(x), field(x), **TIGHT)[0],
    "constant operator": lambda x: linalg.gmres(operator(X, dtype=float), field(x), **TIGHT)[0],
    "sum of operators": lambda x: linalg.gmres(
        operator(x, dtype=float) * 2 + linalg.aslinearoperator(stiffness(X)), T, **TIGHT
    )[0],
    "eigsh": lambda x: modes(stiffness(x), which="SA"),
    "eigsh, mass": lambda x: modes(stiffness(X), M=mass(x), which="BE"),
    "eigsh, interior": lambda x: modes(stiffness(x), M=mass(x), sigma=x[1]),
    "eigsh, buckling": lambda x: modes(stiffness(x), M=mass(x), sigma=0.1, mode="buckling"),
    "eigsh, complex": lambda x: modes(hermitian(x), 1),
    "eigsh, operator": lambda x: modes(as_operator(stiffness(x)), 1),
    "svds": lambda x: triplets(transport(x)[:, :4]),
    "svds, wide": lambda x: triplets(transport(x, 1j)[:4], which="SM"),
    "expm_multiply": lambda x: linalg.expm_multiply(transport(x, 1j) / 9, np.outer(T, x)),
    "expm_multiply, at zero": lambda x: linalg.expm_multiply(transport(x) - transport(X), T),
    "expm_multiply, times": lambda x: linalg.expm_multiply(
        -stiffness(X) / 9, T, x[0], x[1], 2, False
    ),
    "expm_multiply, operator": lambda x: linalg.expm_multiply(
        as_operator(transport(x)) / 90, T, traceA=0.2
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_derivatives(name):
    assert_matches_numpy(CASES[name], X, storages=["default"])


@pytest.mark.parametrize("which", ["LM", "SM", "LA", "SA"])
@pytest.mark.parametrize("sigma", [None, 0.1])
@pytest.mark.parametrize("unit", [1, 1 + 0j])
def test_eigenvalues_alone_come_in_scipys_order(which, sigma, unit):
    def f(k):
        a = sparse.diags_array(k * unit * np.array([-9, -7, -2.5, -1, 0.5, 2, 3, 8]), format="csc")
        return linalg.eigsh(a, 3, sigma=sigma, which=which, return_eigenvectors=False)

    assert_allclose(dualad.jvp(f, (1.0,), (1.0,)), [f(1.0)] * 2)


@pytest.mark.parametrize("wanted", [False, "u", "vh"])
def test_svds_returns_what_is_asked_for(wanted):
    def f(k):
        result = linalg.svds(
            sparse.diags_array(T * k), 2, return_singular_vectors=wanted, random_state=0
        )
        assert not wanted or result[2 if wanted == "u" else 0] is None
        return result[1] if wanted else result

    assert_allclose(dualad.derivative(f)(1.0), f(1.0))


@pytest.mark.parametrize("k", [2, 3])
def test_a_repeated_eigenvalue_leaves_the_other_pairs_alone(k):
    def pairs(x):
        coupling = sparse.csr_array(x * np.ones((N, N)))
        return linalg.eigsh(sparse.diags_array([1.0, 2, 2, 3, 4, 5]) + coupling, k, sigma=0)

    def lowest(x):
        w, v = pairs(x)
        return w[0] + v[0, 0] * v[3, 0]

    for mode in "forward", "reverse":
        assert_allclose(dualad.grad(lowest, mode=mode)(0.0), 0.5)
        assert np.isnan(dualad.jacobian(lambda x: pairs(x)[1], mode=mode)(0.0)[1, 1])
    curvature = dualad.hessian(lambda x: pairs(x)[0][0], mode="forward")(0.0)
    assert_allclose(curvature, -2 * (1 + 1 + 1 / 2 + 1 / 3 + 1 / 4))


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("solver", ["eigsh", "svds"])
def test_a_random_start_does_not_change_between_runs(solver, mode):
    rng = np.random.default_rng(0)
    turn, change = np.linalg.qr(rng.normal(size=(12, 12)))[0], rng.normal(size=(12, 12))
    a, change = turn @ np.diag([*range(1, 11), 20.0, 20.0]) @ turn.T, change + change.T

    def vectors(t):
        return getattr(linalg, solver)(a + t * change, 2)[solver == "eigsh"]

    def slope(f, t=0.0):
        return dualad.jacobian(f, mode=mode)(t)

    assert np.isnan(slope(vectors)).all()
    assert np.isnan(slope(lambda t: vectors(t)[0, 0] ** 2))
    wanted = turn[0, 10:] @ turn[:, 10:].T @ change @ turn[:, :10] / (20 - np.arange(1, 11))
    assert_allclose(slope(lambda t: np.sum(vectors(t)[0] ** 2)), 2 * wanted @ turn[0, :10], 1e-6)
    assert all(np.array_equal(slope(vectors, 0.1), slope(vectors, 0.1)) for _ in range(3))


@pytest.mark.parametrize("solver", ["eigsh", "svds"])
def test_a_plain_call_gives_the_vectors_that_are_differentiated(solver):
    a, change = (x + x.T for x in np.random.default_rng(0).normal(size=(2, 12, 12)))

    def vectors(t):
        return getattr(linalg, solver)(a + t * change, 2)[solver == "eigsh"]

    for t in np.linspace(0, 1, 8):
        assert_allclose(dualad.jvp(vectors, (t,), (1.0,))[0], vectors(t))


@pytest.mark.skipif(not HAS_COMPILER, reason="needs llvmlite")
@pytest.mark.parametrize("unit", [1, 1j])
@pytest.mark.parametrize("solver", ["eigsh", "svds"])
def test_compiled_vectors_belong_to_their_derivatives(solver, unit):
    parts = np.random.default_rng(0).normal(size=(2, 2, 12, 12))
    a, change = (x + x.conj().T for x in parts[0] + unit * parts[1])

    def projector(t):
        found = getattr(linalg, solver)(a + t[0] * change, 2)
        return found[1] @ found[1].conj().T if solver == "eigsh" else found[0] @ found[2]

    slopes = dualad.jacobian(projector, mode="forward")
    assert assert_replays(lambda t: [slopes(t)], *np.linspace(0.1, 0.2, 12)[:, None]).has_program


def test_the_log_determinant_of_a_grid_with_many_fronts():
    rng = np.random.default_rng(0)
    chain = scipy.sparse.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(15, 15))
    grid = scipy.sparse.kronsum(chain, chain, "csc")
    data = rng.normal(size=grid.nnz)  # so that rows are swapped

    def f(data):
        lu = linalg.splu(sparse.csc_array((data, grid.indices, grid.indptr)))
        return np.log(abs(lu.U.diagonal() * lu.L.diagonal())).sum()

    inverse = np.linalg.inv(scipy.sparse.csc_array((data, grid.indices, grid.indptr)).toarray())
    assert_allclose(dualad.grad(f, mode="reverse")(data), inverse.T[grid.tocoo().coords], atol=1e-9)


def test_plain_factors_act_as_scipys():
    lu, theirs = (module.splu(transport(X)) for module in (linalg, scipy.sparse.linalg))
    assert isinstance(lu, linalg.SuperLU) and (lu.U != theirs.U).nnz == 0
    assert type(lu.solve(T)) is np.ndarray and np.array_equal(lu.solve(T), theirs.solve(T))


def test_cg_on_a_matrix_with_replaced_rows_has_the_true_adjoint():
    a = stiffness(X).toarray()
    a[0] = np.eye(N)[0]  # cg converges, since T[0] is 0
    replaced = linalg.LinearOperator((N, N), lambda v: a @ v, dtype=float)
    gradient = dualad.grad(lambda b: linalg.cg(replaced, b, rtol=1e-10)[0].sum(), mode="reverse")(T)
    assert_allclose(gradient, np.linalg.inv(a).sum(0))


def test_a_huge_row_does_not_hide_that_an_operator_is_not_symmetric():
    a = transport(X).toarray()
    a[0, 0] = 1e20
    m = np.diag(1 / a.diagonal())
    held = linalg.LinearOperator((N, N), lambda v: a @ v, dtype=float)
    gradient = dualad.grad(lambda b: linalg.gmres(held, b, M=m, rtol=1e-10)[0][1], mode="reverse")
    assert_allclose(gradient(T), np.linalg.inv(a)[1], atol=1e-8)


def test_the_adjoint_of_compiled_code_comes_from_its_columns_if_those_are_few():
    def total(b):
        lu = scipy.sparse.linalg.splu(
            scipy.sparse.diags_array([2.0, 1], offsets=[0, 1], shape=2 * b.shape, format="csc")
        )
        return linalg.gmres(linalg.LinearOperator(lu.shape, lu.solve), b, rtol=1e-10)[0].sum()

    gradient = dualad.grad(total, mode="reverse")
    assert_allclose(gradient(T), [2, 3, 3, 3, 3, 3])
    with pytest.raises(dualad.DerivativeLostError, match="rmatvec"):
        gradient(np.ones(2001))


def test_an_operator_that_changes_afterwards_is_right_or_refused():
    def f(u, k):
        for _ in range(2):
            k = k + 1
            u = linalg.cg(linalg.LinearOperator((N, N), lambda v: k * v, dtype=float), u)[0]  # noqa: B023
        return u[-1]

    assert_allclose(dualad.grad(f, 1, mode="reverse")(T, 0.0), -0.75)
    with pytest.raises(RuntimeError, match="has changed"):
        dualad.grad(f, mode="reverse")(T, 0.0)


def linearized(x):
    return lambda v: dualad.jvp(lambda u: 5 * u + np.roll(u, 1) ** 2, (field(x),), (v,))[1]


def by_entries(x):
    return lambda v: np.stack([4 * v[i] + field(x)[i] * v[i - 1] for i in range(N)])


def with_a_closing_rule(x):
    shifted = dualad.custom_derivative(lambda v: field(x) * np.roll(v, 1))
    shifted.defjvp(lambda primals, tangents: (shifted(*primals), shifted(*tangents)))
    return lambda v: 5 * v + shifted(v)


@pytest.mark.parametrize("matvec", [linearized, by_entries, with_a_closing_rule])
def test_the_adjoint_of_an_operator_outlives_what_it_closes_over(matvec):
    def f(x):
        return linalg.gmres(linalg.LinearOperator((N, N), matvec(x), dtype=float), T, **TIGHT)[0][0]

    def dense(x):
        return np.linalg.solve(np.stack([*map(matvec(x), np.eye(N))], 1), T)[0]

    for _ in range(1 if matvec is with_a_closing_rule else 2):  # which has no second derivative
        f, dense = dualad.jacobian(f, mode="reverse"), dualad.jacobian(dense)
        assert_allclose(f(X), dense(X))


def test_many_solves_keep_their_factors_once():
    runs = []

    def f(x):
        runs.append(1)
        solve, u = linalg.factorized(sparse.csc_array(np.eye(60) + 1) * x[0]), np.ones(60)
        for _ in range(30):
            u = solve(u)
        return u.sum()

    dualad.grad(f, mode="reverse", max_memory=500_000)(X)
    assert len(runs) == 1


def test_tolerances_do_not_depend_on_the_units_of_a_parameter():
    def f(k):
        return linalg.cg(stiffness(X), T * (1 + 1e-20 * k), atol=1e-9, rtol=0)[0]

    assert_allclose(1e20 * dualad.derivative(f)(1.0), f(1.0))


def floating(x):
    k = field(x)
    difference = scipy.sparse.eye_array(N - 1, N, k=1) - scipy.sparse.eye_array(N - 1, N)
    return (difference.T @ sparse.diags_array(k[1:]) @ difference).tocsc()


@pytest.mark.parametrize(
    ("f", "error", "text"),
    [
        (lambda x: linalg.cg(stiffness(x), T, maxiter=2)[0], RuntimeError, "did not converge"),
        (lambda x: linalg.minres(floating(X), T - 0.5 + x[0] - X[0])[0], RuntimeError, "singular"),
        (lambda x: linalg.spsolve(mass(x) * 0, T), np.linalg.LinAlgError, "singular"),
        (lambda x: linalg.spsolve(floating(x), T), dualad.NonsmoothWarning, "singular"),
        (lambda x: linalg.spsolve(mass(x), T, order="NATURAL"), TypeError, "order"),
        (lambda x: linalg.spsolve(mass(x), T[1:]), ValueError, "shapes"),
        (lambda x: linalg.spsolve(mass(x).tocoo(), T), sparse.SparseEfficiencyWarning, "CSC"),
        (lambda x: linalg.splu(mass(x)).solve(T, "X"), ValueError, "trans"),
        (lambda x: linalg.splu(mass(x)).U.toarray(), dualad.DerivativeLostError, "diagonal"),
        (lambda x: linalg.spilu(mass(x)), ValueError, "stop_gradient"),
    ],
)
def test_what_has_no_derivative_says_so(f, error, text):
    with pytest.raises(error, match=text):
        dualad.jacobian(f)(X)


def test_under_adopt():
    def f(x):
        a = scipy.sparse.diags_array(field(x), format="csc") + stiffness(X)
        b = scipy.sparse.linalg.factorized(a)(scipy.sparse.linalg.cg(a, T, **TIGHT)[0])
        return b * scipy.sparse.linalg.eigsh(a, 1)[0]

    with dualad.adopt(scipy):
        assert_matches_numpy(f, X, order=1, storages=["default"])


@pytest.mark.filterwarnings("ignore:k >= N:RuntimeWarning")
@pytest.mark.parametrize("k", [2, 3, 4])
def test_the_order_of_nearly_all_eigenvalues_of_a_complex_matrix(k):
    root = np.random.default_rng(0).normal(size=(4, 4, 2)) @ [1, 1j]

    def f(t):
        return linalg.eigsh(t * root @ root.conj().T, k, return_eigenvectors=False)

    assert_allclose(dualad.jvp(f, (1.0,), (1.0,)), [f(1.0)] * 2)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_complex_matrix_with_a_real_mass(mode):
    root = np.random.default_rng(0).normal(size=(N, N, 2)) @ [1, 1j]
    a, mass = root @ root.conj().T, np.diag(1 + T)

    def f(k):
        return np.sort(linalg.eigsh(a, 2, k * mass, return_eigenvectors=False))

    wanted = np.sort(np.linalg.eigvals(np.linalg.solve(mass, a)).real)[-2:]
    assert_allclose(dualad.value_and_jacobian(f, mode=mode)(1.0), [wanted, -wanted])


@pytest.mark.filterwarnings("ignore")  # SciPy's, of the imaginary part that it discards
@pytest.mark.parametrize("sigma", [None, 0.1])
def test_a_result_that_is_no_eigenpair_is_refused(sigma):
    a, above = np.diag(1 + T), np.eye(N, k=1)
    for matrix, mass in (a + above, None), (a, np.eye(N) + 0.4j * (above - above.T)):
        with pytest.raises(RuntimeError, match="does not solve A v = w M v"):
            dualad.jvp(lambda x, m=mass: linalg.eigsh(x, 2, m, sigma)[0], (matrix,), (a,))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # SciPy's result may overflow
@pytest.mark.parametrize("times", [(1, 0), (5, 5.01), (1, 2)])
def test_an_exponential_on_a_grid_of_times_is_right_or_raises(times):
    a, b = np.array([[0.0, 2.0], [-2.0, 0.0]]), np.array([0.0, 1.0])

    def f(k):
        return linalg.expm_multiply(k * a, b, *times, num=3)[:, 0] ** 2

    t = np.linspace(*times, 3)
    try:
        slope = dualad.derivative(f)(1.0)
    except dualad.DerivativeLostError as error:
        assert "start=0" in str(error) and times != (1, 2)
    else:
        assert_allclose(slope, 2 * t * np.sin(4 * t), atol=1e-12)
