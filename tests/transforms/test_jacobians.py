import collections
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import dualad

X = np.array([0.5, -1.0, 2.0])
Pair = collections.namedtuple("Pair", "a b")


def test_trees_in_and_out():
    def f(p, scale, *, shift):
        return {"y": p["w"] * p["pair"].a * scale + shift, "n": 3, "name": "f"}

    p = {"w": X, "pair": Pair(2, "unit")}
    value, jacobian = dualad.value_and_jacobian(f, (0, 1))(p, 3.0, shift=1)
    assert value["n"] == 3 and jacobian["name"] is None and jacobian["n"][1] == 0
    by_p, by_scale = jacobian["y"]
    assert_allclose(by_p["w"], 6 * np.eye(3))
    assert_allclose([by_p["pair"].a, by_scale], [3 * X, 2 * X])
    assert by_p["pair"].b is None


def test_aux_is_arranged_as_in_jax_and_is_plain():
    def f(x):
        return np.sum(x**3), {"x": x, "first": x[0]}

    (value, aux), _ = dualad.value_and_grad(f, has_aux=True)(X)
    auxes = [
        aux,
        *(t(f, has_aux=True)(X)[1] for t in (dualad.grad, dualad.jacobian, dualad.hessian)),
    ]
    auxes += [dualad.vjp(f, X, has_aux=True)[2], dualad.jvp(f, (X,), (X,), has_aux=True)[2]]
    assert value == 7.125
    for aux in auxes:
        assert type(aux["x"]) is np.ndarray and type(aux["first"]) is np.float64


def test_aux_of_an_inner_transform_still_varies_for_the_outer_one():
    def f(x):
        return dualad.grad(lambda y: (y, x * y), has_aux=True)(x)[1]

    assert dualad.grad(f)(3.0) == 6


@pytest.mark.parametrize("n", [3, 200])
def test_results_are_the_callers_own(n):
    x = np.arange(float(n))
    (a, b, c), jacobians = dualad.value_and_jacobian(lambda y: (y, y, x))(x)
    arrays = [x, a, b, c, *jacobians, *dualad.grad(lambda p, q: np.sum(p + q), (0, 1))(x, x)]
    for i, first in enumerate(arrays):
        assert type(first) is np.ndarray and first.flags.writeable
        assert not any(np.shares_memory(first, other) for other in arrays[:i])


def test_dtypes():
    single = X.astype("f4")
    for transform in dualad.grad, dualad.jacobian, dualad.hessian:
        assert transform(lambda x: np.sum(2.0 * x**3))(single).dtype == np.float32
    assert dualad.jacobian(np.sin, sparse=True)(single).dtype == np.float32
    assert dualad.jacobian(lambda x: x * np.float64(1e60))(single)[0, 0] == 1e60
    assert dualad.jacobian(lambda x: 1j * x)(X)[0, 0] == 1j
    assert dualad.grad(lambda x: np.sum(x**-1))(np.array([1, 2])).tolist() == [-1, -0.25]


@pytest.mark.parametrize("sparse", [False, True])
def test_empty_and_constant_cases(sparse):
    assert dualad.jacobian(lambda x: x.sum() + X, sparse=sparse)(np.zeros(0)).shape == (3, 0)
    assert dualad.jacobian(lambda x: x[:0], sparse=sparse)(X).shape == (0, 3)
    assert dualad.hessian(np.sum, sparse=sparse)(X).sum() == 0
    assert dualad.jacobian(lambda x: X, sparse=sparse)(X).sum() == 0


def test_a_sparse_result_is_in_ravel_order():
    def f(p, s):
        return {"b": p["y"] * s, "a": np.sum(p["x"] ** 2)}

    matrix = dualad.jacobian(f, (0, 1), sparse=True)({"y": X[:2], "x": X}, 3.0)
    assert type(matrix) is scipy.sparse.csr_array
    assert_allclose(
        matrix.toarray(), [[1, -2, 4, 0, 0, 0], [0, 0, 0, 3, 0, 0.5], [0, 0, 0, 0, 3, -1]]
    )


@pytest.mark.parametrize("options", [{}, {"mode": "reverse"}, {"chunk_size": 2}])
@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_sparse_result_carries_an_outer_derivative_through_its_zeros(options, mode):
    def f(x):
        return np.cos(x), 2 * x[:2], 1j * x[0] ** 2

    def total(x):
        return dualad.jacobian(f, sparse=True, **options)(x).sum()

    assert_allclose(dualad.jacobian(total, mode=mode)(np.zeros(3)), [2j - 1, -1, -1])


def test_hessians_of_several_arguments_and_outputs():
    (xx, xs), (sx, ss) = dualad.hessian(lambda x, s: x**2 * s**2, (0, 1))(X, 3.0)
    assert xx.shape == (3, 3, 3) and xx[1, 1, 1] == 18
    assert_allclose([xs, sx], [np.diag(12 * X)] * 2)
    assert_allclose(ss, 2 * X**2)
    assert_allclose(dualad.hvp(lambda x, c: c * np.sum(x**3))(X, np.ones(3), 2), 12 * X)


@pytest.mark.parametrize("n", [2, 70])
def test_third_derivatives(n):
    x = np.linspace(1, 2, n)
    third = dualad.jacobian(dualad.hessian(lambda x: np.sum(x[1:] * x[:-1] ** 3) + x[0] ** 4))(x)
    assert_allclose([third[0, 0, 0], third[0, 1, 0]], [6 * x[1] + 24, 6])


def test_an_inner_derivative_holds_the_outer_variable_constant():
    assert dualad.grad(lambda x: x * dualad.grad(lambda y: x + y)(1.0))(1.0) == 1
    assert dualad.grad(lambda x: dualad.grad(lambda y: x * y**2)(x))(3.0) == 12


def test_pullbacks():
    x = X.copy()
    value, pullback = dualad.vjp(lambda x, s: (np.sqrt(x**2) * s, {"c": x[0] * 1j}), x, 2.0)
    x[:], value[0][:] = 0, 0
    dx, ds = pullback((np.ones(3), {"c": 1j}))
    assert_allclose([*dx, ds], [3, -2, 2, 3.5])
    assert pullback((None, {"c": 1j}))[0].tolist() == [1, 0, 0]
    with pytest.raises(ValueError, match=r"cotangent\[0\].*\(3,\)"):
        pullback((np.ones(2), None))


def test_a_zero_cotangent_ignores_an_infinite_slope():
    assert dualad.vjp(np.sqrt, np.array([0.0, 4.0]))[1](np.array([0.0, 1.0]))[0].tolist() == [
        0,
        0.25,
    ]


@pytest.mark.parametrize("n", [3, 100])
def test_pullbacks_nest(n):
    x = np.linspace(0, 1, n)
    pullback = dualad.vjp(np.sin, x)[1]
    assert_allclose(dualad.jacobian(lambda c: pullback(c)[0])(x), np.diag(np.cos(x)))
    both = dualad.jacobian(lambda y: dualad.vjp(np.sin, y)[1](y)[0])(x)
    assert_allclose(both, np.diag(np.cos(x) - x * np.sin(x)))


def test_a_pullback_is_of_the_function_as_it_was_or_refuses():
    weights = np.ones(3)
    kept = dualad.vjp(lambda x: weights * x, X)[1]
    pullback = dualad.vjp(lambda x: weights * x, X, mode="forward")[1]
    weights *= 5
    assert kept(np.ones(3))[0].tolist() == [1, 1, 1]
    with pytest.raises(RuntimeError, match="deterministic"):
        pullback(np.ones(3))


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: dualad.grad(np.sin)(X), r"\(3,\).*jacobian.*vjp"),
        (lambda: dualad.grad(lambda x: 1j * x)(1.0), "complex128"),
        (lambda: dualad.grad(lambda x: None)(1.0), "None"),
        (lambda: dualad.grad(np.sum, 1)(X), "argnums=1"),
        (lambda: dualad.grad(np.sum, "x"), "argnums"),
        (lambda: dualad.grad(np.sum, (0, -1))(X), "twice"),
        (lambda: dualad.grad(np.sum, has_aux=True)(X), "pair"),
        (lambda: dualad.jacobian(np.sum)([1.0, 1j]), r"\[1\] is complex"),
        (lambda: dualad.grad(np.sum)({"f": print}), r"\['f'\]"),
        (lambda: dualad.grad(len)("text"), "cannot vary"),
        (lambda: dualad.grad(X), "function"),
        (lambda: dualad.grad(np.sum, chunk_size=0), "chunk_size"),
        (lambda: dualad.grad(np.sum, max_memory="1G"), "max_memory"),
        (lambda: dualad.grad(np.sum, executor=4), "Executor"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("x", [2.0, X, np.ones(100)])
def test_leftover_duals_are_refused(x):
    kept = []
    dualad.jacobian(lambda x: kept.append(x * x))(x)
    for f in lambda y: y * kept[0], lambda y: kept[0], lambda y: np.stack([y, kept[0]]):
        with pytest.raises(dualad.DerivativeLostError, match="left over"):
            dualad.jacobian(f)(x)
    with pytest.raises(dualad.DerivativeLostError, match="left over"):
        dualad.jacobian(np.sin)(kept[0])
    assert_array_equal(dualad.stop_gradient(kept), [np.square(x)])


def test_threads_do_not_share_perturbations():
    together = threading.Barrier(4, timeout=10)

    def cube(x):
        square = x * x
        together.wait()
        return square * x

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(dualad.hessian(cube), range(16))) == [6.0 * i for i in range(16)]


def test_a_derivative_pickles_and_binds_as_a_function_does():
    class Spring:
        force = dualad.grad(lambda self, x: x**2, argnums=1)

    assert Spring().force(3.0) == 6
    assert pickle.loads(pickle.dumps(dualad.hessian(np.exp)))(0.0) == 1


def test_duals_cannot_hide_from_stop_gradient_or_in_aux():
    class Box:
        def __init__(self, content):
            self.content = [content]

    with pytest.raises(TypeError, match="stop_gradient cannot reach"):
        dualad.grad(lambda x: x * dualad.stop_gradient(Box(x)).content[0])(2.0)
    with pytest.raises(TypeError, match="aux cannot reach"):
        dualad.grad(lambda x: (x, collections.deque([x])), has_aux=True)(2.0)
    assert dualad.grad(lambda x: (x, Box(1)), has_aux=True)(2.0)[1].content == [1]


@pytest.mark.parametrize("use", [lambda x, i: x[i], lambda x, i: x[:i], lambda x, i: range(i)])
def test_an_index_that_became_a_float_is_explained(use):
    with pytest.raises((TypeError, IndexError), match="another argument"):
        dualad.grad(use, (0, 1))(X, 1)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_pullbacks_chain_through_a_complex_value(mode):
    z, first = dualad.vjp(lambda x: np.exp(1j * x), 0.3, mode=mode)
    _, second = dualad.vjp(np.imag, z, mode=mode)
    assert_allclose(first(*second(1.0)), [np.cos(0.3)])
