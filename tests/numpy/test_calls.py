import collections  # noqa: F401  (the expressions use it)
import copy
import pickle
import threading

import numpy as np
import pytest
import scipy.ndimage
import scipy.sparse
from numpy.testing import assert_array_equal
from oracle import assert_matches_numpy

import dualad
import dualad.numpy as xp

X = np.array([0.3, 1.1, -0.7])
A = np.arange(9.0).reshape(3, 3)


class Wrapper:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=False):
        return xp.array(self.array, dtype=dtype, copy=copy)


EXPRESSIONS = """
xp.array([[a, 1], [2.0, b]], dtype=float, order="F")
xp.array((x, [1, b, 3]), ndmin=3)
xp.array(a, copy=True)
xp.array([a, 2j * b])
xp.array([7 * b, 2], dtype=int) * a
xp.array(object=[a, b])
xp.asarray(collections.deque([a, 1.0]), dtype=float)
xp.asarray(collections.UserList([a, 1.0]))
xp.asanyarray(np.array([a, b]))
xp.ascontiguousarray(xp.outer(x, [a, 1]).T)
xp.asfortranarray([x, x])
xp.asarray_chkfinite([a, b])
xp.require([a, b], float, "C")
xp.atleast_1d(a)
xp.atleast_2d([a, b])
xp.float64([a, b])
xp.complex128(a)
xp.full((2, 2), a)
xp.full_like(A, a)
xp.full_like([1, 2], a, dtype=float)
xp.linspace([0, a], b, 4)
xp.arange(a, 2, 0.5)
xp.fromiter((v**2 for v in x), float)
xp.fromfunction(lambda i, j: a * i + j, (2, 2))
xp.sum([a, b]) + xp.mean([[a], [b]]) + xp.max((a, b)) + xp.prod([a, b])
xp.linalg.norm([a, b]) + xp.linalg.det([[a, 1], [b, 2]])
xp.dot([a, b, 1], A)
xp.sin([a, b]) + xp.add.reduce([[a, b], [1, 2]]) + xp.multiply.outer([a], [1, 2])
xp.concatenate([[a], [1, b], x])
xp.hstack([a, [b, 1]])
xp.vstack([[a, b], [1, 2]])
xp.block([[a, xp.ones((1, 2))], [xp.array([[b, 1, 2]])]])
xp.where([True, False], [a, 1], [2, b])
xp.select([X > 1, X < 1], [[a, b, c], 0])
xp.interp(0.5, [0, 1], [a, b])
xp.cross([a, b, 1], [1, 2, c])
xp.diag([a, 1]).T
xp.fft.rfft([a, b, 1, c])
xp.emath.sqrt(x) + xp.emath.log([a, c, 2])
xp.array(A).dot(x)
xp.eye(3).T.dot(x)
xp.lib.stride_tricks.as_strided(x[1:], (2, 2), (-8, 8))
xp.linalg.norm(Wrapper(x)) + xp.asarray(Wrapper(x), dtype=float) + x * Wrapper(x)
A @ Wrapper(x) + A @ Wrapper(xp.ones(3))
xp.r_[a, 1, x, [b, 2]]
xp.r_[a:b:4j, 0:3, a:2:0.5]
xp.r_["0,2", x, [1, 2, a]]
xp.c_[x, X, [a, b, 0]]
xp.vectorize(lambda v, w: v * w if v > 0 else 0.0)(x, [[1], [b]])
xp.vectorize(lambda v: v * a, otypes=[float])(A.T)
xp.vectorize(lambda v, p: (v * p[0], v > 0), excluded=["p"])(v=x, p=[a, b])
xp.vectorize(lambda u, v: u @ v * u, signature="(n),(n)->(n)")(A, x)
xp.vectorize(lambda v: v * v, otypes=[float])(x[:0])
xp.vectorize(lambda v: v * v)(a)
xp.polynomial.polynomial.polyval(x, [1, a, b])
""".strip().splitlines()


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_expression(expression):
    def f(x, xp=xp):
        return eval(expression, {**globals(), **dict(zip("abc", x)), "x": x, "xp": xp})

    assert_matches_numpy(lambda x: xp.asarray(f(x)) if "poly" in expression else f(x), X)
    ours, theirs = f(X), f(X, np)
    assert type(ours) is type(theirs)
    assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize(
    "make",
    ["zeros((3, 3))", "ones((3, 3), order='F')", "eye(3)", "identity(3)", "full((3, 3), 2.0)"]
    + ["zeros_like(A)", "copy(A)", "array(A)", "asarray(A.tolist())", "diag(X)", "exp(A)"]
    + ["tile(X, (3, 1))", "arange(9.0).reshape(3, 3)", "c_[X, X, X]", "asarray(A > 1, float)"],
)
def test_buffers_take_writes_through_views(make):
    def f(x):
        out = eval(f"xp.{make}")
        row = out[0]
        out.T[1] = x
        row *= x[0]
        out[2, ::2] += [x[1], 1]
        return out

    assert_matches_numpy(f, X)
    assert_array_equal(A.ravel(), np.arange(9))


@pytest.mark.parametrize("make", ["empty(3)", "empty_like(X)", "ndarray(3)"])
def test_empty_buffers(make):
    def f(x):
        out = eval(f"xp.{make}")
        out[:] = x**2
        return out

    assert_matches_numpy(f, X)


@pytest.mark.parametrize(
    "alias",
    ["asarray(p)", "array(p, copy=None)", "ravel(p)", "atleast_1d(p)", "asarray(Wrapper(p))"]
    + ["add(p, 1, out=p)", "add(p, 1, out=(p,))", "frombuffer(p.data)", "require(p)"],
)
def test_memory_that_a_plain_array_shares_takes_no_derivative(alias):
    def f(x):
        p = np.zeros(3)
        eval(f"xp.{alias}")[:] = x
        return p

    with pytest.raises(dualad.DerivativeLostError):
        dualad.jacobian(f)(X)


@pytest.mark.parametrize(
    "write", ["xp.asarray(p).fill(0)", "xp.copyto(p, x)", "xp.put(p, 0, x[1])"]
)
def test_a_write_meant_for_an_object_array_is_never_lost(write):
    def f(x):
        p = np.array(list(x))
        eval(write)
        return p

    with pytest.raises(ValueError, match="read-only"):
        dualad.jacobian(f)(X)


def test_converters_copy_when_numpy_would():
    def f(x):
        assert xp.asarray(x, dtype=float) is x and xp.asarray(Wrapper(x)) is x
        xp.array(x)[0] = 0
        with pytest.raises(ValueError, match="copy"):
            xp.array([x[0]], copy=False)
        assert xp.array([x[0], None]).dtype == xp.array(x, dtype=object).dtype == object
        assert xp.asarray(x, np.float32).dtype == xp.float32(x[0]).dtype == np.float32
        return x

    assert_array_equal(dualad.jacobian(f)(X), np.eye(3))


def test_a_strided_view_stays_inside_its_buffer():
    with pytest.raises(ValueError, match="outside"):
        dualad.jacobian(lambda x: xp.lib.stride_tricks.as_strided(x, (4,), (8,)))(X)


def test_compiled_code_reads_and_fills_a_constant_buffer():
    def f(x, then_write=False):
        out = xp.zeros(3)
        scipy.ndimage.uniform_filter1d(xp.arange(3.0), 2, output=np.asarray(out))
        if then_write:
            out[0] = x[0]
        return out * (scipy.sparse.csr_array(xp.eye(3)) @ x)

    assert_matches_numpy(f, X)
    with pytest.raises(dualad.DerivativeLostError, match="shares its memory"):
        dualad.jacobian(f)(X, then_write=True)


def test_a_buffer_that_outlives_its_transform_acts_as_an_array():
    kept = []

    def f(x):
        kept[:] = kept or [2 * xp.eye(3)]
        return kept[0] @ x

    for _ in range(2):
        assert_array_equal(dualad.jacobian(f)(X), 2 * np.eye(3))
    (m,) = kept
    results = [f(X), m.T + 1, m.copy(), np.linalg.inv(m), np.linalg.eigh(m)[1], np.asarray(m)]
    assert {type(y) for y in results} == {np.ndarray}
    assert_array_equal(pickle.loads(pickle.dumps(m)), 2 * np.eye(3))


def test_another_thread_gets_plain_numpy():
    seen = []

    def f(x):
        thread = threading.Thread(target=lambda: seen.append(type(xp.zeros(2))))
        thread.start()
        thread.join()
        return x

    dualad.jacobian(f)(X)
    assert seen == [np.ndarray]


def test_functions_pass_for_numpy_s():
    assert isinstance(xp.add, np.ufunc) and xp.add.nin == 2 and {np.add: 1}[xp.add] == 1
    assert xp.zeros.__doc__ == np.zeros.__doc__ and xp.sum.__name__ == "sum"
    for x in xp.zeros, xp.add, xp.linalg.norm, xp.r_:
        assert pickle.loads(pickle.dumps(x)) is x and copy.deepcopy(x) is x


def test_a_replacement_that_varies_in_plain_data():
    def f(x):
        data = np.array([np.nan, 1.0, np.inf])
        return xp.nan_to_num(data, nan=x, posinf=2 * x) + xp.nan_to_num([1, 2, 3], nan=x)

    assert dualad.derivative(f)(1.5).tolist() == [1, 0, 2]
