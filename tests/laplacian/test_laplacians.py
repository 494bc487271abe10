import inspect
import math
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose
from oracle import STORAGES, storage

import dualad
from dualad._transforms import options
from dualad.scipy import integrate, linalg, optimize

X = np.random.default_rng(0).normal(size=12)
W = np.random.default_rng(1).normal(size=(12, 12)) / 3


def trace_of_hessian(f, x):
    h = dualad.hessian(f)(x)
    return np.trace(h.reshape((*h.shape[: -2 * x.ndim], x.size, x.size)), axis1=-2, axis2=-1)


def pairs(x):
    points = x.reshape(-1, 3)
    i, j = np.triu_indices(len(points), 1)
    r = np.linalg.norm(points[i] - points[j], axis=1)
    return np.sum(r / (1 + r))


def all_pairs(x):
    points = x.reshape(-1, 3)
    r = np.sqrt(np.sum((points[:, None] - points) ** 2, -1))  # steep on the diagonal
    return np.exp(-r)


def writes(x):
    state = np.ones_like(x, shape=3)
    for i in range(4):
        state[i % 3] = np.sin(state[0] * x[i]) / (2 + x[i + 1] ** 2)
        state[1:] *= x[i : i + 2]
    return state


def square(x):
    return np.sin(x[:9]).reshape(3, 3) * x[9:] + 3 * np.eye(3)


def large_solve(x):
    kernel = np.exp(-((np.tile(x, 4)[:, None] - np.repeat(x, 4)) ** 2))
    return np.linalg.solve(kernel + 20 * np.eye(48), np.tile(x**2, 4))[:3]


@dualad.custom_derivative
def pushed(x):
    return np.cumsum(np.sin(x))


@pushed.defjvp
def _(primals, tangents):
    (x,), (dx,) = primals, tangents
    out = np.zeros_like(dx)
    out[1:] = np.cos(x[1:]) * dx[1:]
    out[0] = np.cos(x[0]) * dx[0]
    for i in range(1, len(x)):
        out[i] += out[i - 1]
    return pushed(x), out


@dualad.custom_derivative
def pulled(x):
    return x[1:] * np.exp(x[:-1])


@pulled.defvjp
def _(x):
    y = pulled(x)
    return y, lambda g: (np.append(g * y, 0) + np.append(0, g * np.exp(x[:-1])),)


FUNCTIONS = {
    "pairs": pairs,
    "all pairs": all_pairs,
    "network": lambda x: np.tanh(np.tanh(x @ W) @ W),
    "softmax": lambda x: np.exp(x) / np.sum(np.exp(x)),
    "two arguments": lambda x: np.arctan2(x[1:], x[:-1]) * (2 + x[0]) ** x[1:],
    "products": lambda x: square(x) @ square(x**2).T + x @ x,
    "writes": writes,
    "complex": lambda x: np.fft.fft(np.exp(1j * x**2)) ** 2,
    "determinant": lambda x: np.linalg.slogdet(square(x))[1] * np.linalg.det(square(x)),
    "inverse": lambda x: np.linalg.inv(square(x)) @ np.linalg.solve(square(x), x[:3]),
    "large solve": large_solve,
    "eigenvectors": lambda x: np.linalg.eigh(square(x))[1] ** 2,
    "running product": np.cumprod,
    "unused branch": lambda x: np.where(x > 0, np.sqrt(np.maximum(x, 0)), x**2),
    "special": lambda x: scipy.special.erf(x) * scipy.special.gammaln(3 + x[::-1]),
    "defjvp": lambda x: pushed(x[:4] * x[4:8]),
    "defvjp": lambda x: pulled(x[:4] * x[4:8]),
    "inner gradient": lambda x: dualad.grad(pairs)(x) * x,
}


@pytest.mark.parametrize("kind", STORAGES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_it_is_the_trace_of_the_hessian(name, kind):
    f = FUNCTIONS[name]
    with storage(kind):
        got = dualad.laplacian(f)(X)
    assert_allclose(got, trace_of_hessian(f, X), rtol=1e-9, atol=1e-11)


def test_solvers_are_differentiated_twice():
    def root(p):
        return optimize.brentq(lambda y: y**3 - p @ p, 0, 9, xtol=1e-14)

    def decay(p):
        return integrate.solve_ivp(lambda t, y: -p[0] * p[1] * y, (0, 1), [1.0], rtol=1e-9).y[0, -1]

    p = np.array([0.6, 0.8])
    assert_allclose(dualad.laplacian(root)(p), 4 / 9)
    assert_allclose(dualad.laplacian(decay)(p), math.exp(-0.48), rtol=1e-5)

    def f(x):
        return linalg.expm(square(x) / 3)

    assert_allclose(dualad.laplacian(f)(X), trace_of_hessian(f, X), rtol=1e-9)


@pytest.mark.parametrize("kind", ["default", "factored"])
@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("name", ["pairs", "network", "inverse", "defjvp"])
def test_it_can_be_differentiated(name, mode, kind):
    f, v = lambda x: np.sum(FUNCTIONS[name](x)), np.cos(np.arange(12))
    with storage(kind):
        got = dualad.grad(dualad.laplacian(f), mode=mode)(X) @ v
    expected = dualad.jvp(lambda x: np.trace(dualad.hessian(f)(x)), (X,), (v,))[1]
    assert_allclose(got, expected, rtol=1e-8)


def test_it_nests_in_itself():
    biharmonic = dualad.laplacian(dualad.laplacian(lambda x: (x @ x) ** 2))
    assert_allclose(biharmonic(X[:3]), 120)

    def inside(a):
        return dualad.laplacian(lambda x: a**2 * x**3)(a)  # 6 a**3

    assert_allclose(dualad.laplacian(inside)(2.0), 72)


def test_argnums_and_trees():
    def f(a, scale, b, power=3):
        return {"sum": scale * np.sum(a["u"] ** power) + b**2 * a["v"], "rest": (2.0, b, None)}

    a = {"u": np.array([1, 2]), "v": 5.0}
    rest = (0, 0, None)
    assert dualad.laplacian(f)(a, 2, 3.0) == {"sum": 36, "rest": rest}
    assert dualad.laplacian(f, -1)(a, 2, 3.0) == {"sum": 10, "rest": rest}
    assert dualad.laplacian(f, (0, 2))(a, 2, 3.0, power=2) == {"sum": 18, "rest": rest}


def test_the_result_is_plain_data_of_the_outputs_kind():
    x = np.ones(3, np.float32)
    assert dualad.laplacian(np.square)(x).dtype == np.float32
    assert type(dualad.laplacian(np.sin)(1)) is np.float64
    assert dualad.laplacian(lambda x: np.sum(x**2))(np.zeros(0)) == 0
    dualad.laplacian(lambda x: np.broadcast_to(x[0] ** 2, 2))(x)[0] = 5
    assert (x == 1).all()


def test_it_has_the_signature_and_pickles():
    g = pickle.loads(pickle.dumps(dualad.laplacian(pairs)))
    assert inspect.signature(g) == inspect.signature(pairs)
    assert_allclose(g(X), trace_of_hessian(pairs, X))


def test_bad_input_is_named():
    with pytest.raises(TypeError, match="argnums must be"):
        dualad.laplacian(np.sin, "x")
    with pytest.raises(TypeError, match="must be a function"):
        dualad.laplacian(3.0)
    with pytest.raises(TypeError, match="is complex"):
        dualad.laplacian(np.sin)(1j)


def test_a_compiled_rule_is_refused():
    sine = dualad.custom_derivative(math.sin)
    sine.defjvp(lambda primals, tangents: (sine(*primals), math.cos(*primals) * tangents[0]))
    with pytest.raises(dualad.DerivativeLostError, match="first derivatives only"):
        dualad.laplacian(sine)(1.0)


def test_a_leftover_is_refused():
    kept = []
    dualad.laplacian(lambda x: kept.append(x) or x[0])(X)
    for old in kept[0], pickle.loads(pickle.dumps(kept[0])):
        with pytest.raises(dualad.DerivativeLostError, match="left over"):
            dualad.laplacian(lambda x, old=old: x * old)(X)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sum(np.abs(x) * np.abs(x + x)),
        lambda x: np.sum(np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))),
        lambda x: np.sum(np.where(x > 0, x, 0) ** 2),
        lambda x: np.cos(np.linalg.norm(x)),
        lambda x: 1.0 if x[0] == 0 else np.sin(x[0]) / x[0],
    ],
)
def test_a_doubted_point_is_settled_as_in_a_hessian(f):
    zero = np.zeros(2)
    assert_allclose(dualad.laplacian(f)(zero), np.trace(dualad.hessian(f)(zero)), 1e-7)


def test_the_ways_around_a_kink():
    assert dualad.laplacian(lambda x: np.linalg.norm(x) ** 2)(np.zeros(3)) == 6
    g = dualad.limit(dualad.laplacian(lambda x: np.cos(np.linalg.norm(x))))
    assert_allclose(g(np.zeros(3)), -3, rtol=1e-6)


def test_dense_tangents_go_in_chunks(monkeypatch):
    x, runs = np.linspace(0, 1, 300), []

    def f(x):
        runs.append(None)
        return np.sum(np.abs(np.fft.fft(x**2)) ** 4)

    expected = dualad.laplacian(f)(x)
    assert len(runs) == 1
    monkeypatch.setattr(options, "_DENSE_TANGENT", 300_000)
    with pytest.warns(dualad.DenseFallbackWarning, match="fft"):
        assert_allclose(dualad.laplacian(f)(x), expected)
    assert len(runs) > 3
    with pytest.warns(dualad.DenseFallbackWarning), pytest.raises(Exception, match="determin"):
        dualad.laplacian(lambda x: f(x) * len(runs))(x)


def test_many_points_at_once_stay_sparse():
    x = np.random.default_rng(0).normal(size=(5000, 2, 3))
    tracemalloc.start()
    got = dualad.laplacian(lambda x: np.exp(-np.linalg.norm(x[:, 0] - x[:, 1], axis=1)))(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    r = np.linalg.norm(x[:, 0] - x[:, 1], axis=1)
    assert_allclose(got, 2 * (1 - 2 / r) * np.exp(-r), atol=1e-13)
    assert peak < 50 * x.nbytes


def test_many_points_go_through_a_network_as_each_does_alone():
    def f(x):
        return np.tanh(np.tanh(x @ W) @ W.T) @ X

    points = np.random.default_rng(0).normal(size=(300, 12))
    assert_allclose(dualad.laplacian(f)(points)[:2], [trace_of_hessian(f, x) for x in points[:2]])
    rows = dualad.jacobian(f, sparse=True, mode="forward")(points)
    assert_allclose(rows.toarray()[1, 12:24], dualad.grad(f)(points[1]))


@pytest.mark.parametrize("layout", [np.positive, np.transpose])
def test_a_determinant_of_orbitals(layout):
    x, k = np.linspace(0.1, 3, 24), np.arange(1, 25)
    orbitals, inverse = np.sin(k * x[:, None]), np.linalg.inv(np.sin(k * x[:, None])).T
    slopes = np.sum(k * np.cos(k * x[:, None]) * inverse, 1)
    expected = np.sum(-(k**2) * orbitals * inverse) - slopes @ slopes

    def f(x):
        return np.linalg.slogdet(layout(np.sin(k * x[:, None])))[1]

    assert_allclose([dualad.laplacian(f)(x), trace_of_hessian(f, x)], expected)
