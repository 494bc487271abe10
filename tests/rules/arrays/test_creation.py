import io

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_array_equal
from rules.arrays.comparing import assert_same, each, layouts, numbers, shapes

import dualad

CALLS = {
    "array": lambda x: np.array(x, like=x[...]),
    "array ndmin": lambda x: np.array(object=x, copy=None, ndmin=3, like=x[...]),
    "array of a list": lambda x: np.array([x, np.ones(x.shape), 2 * x], like=x[...]),
    "array of nested lists": lambda x: np.array([x.tolist()], float, order="F", like=x[...]),
    "array ragged": lambda x: np.array([x, [x]], like=x[...]),
    "array of integers": lambda x: np.array([x], int, like=x[...]),
    "asarray": lambda x: np.asarray(x, like=x[...]),
    "asarray complex": lambda x: np.asarray(x, complex, "F", like=x[...]),
    "asarray no copy": lambda x: np.asarray(x, order="C", copy=False, like=x[...]),
    "asanyarray": lambda x: np.asanyarray(x, dtype=np.float32, like=x[...]),
    "ascontiguousarray": lambda x: np.ascontiguousarray(x, like=x[...]),
    "asfortranarray": lambda x: np.asfortranarray(x, like=x[...]),
    "require": lambda x: np.require(x, float, ["F", "W"], like=x[...]),
    "astype": lambda x: (np.astype(x, float, copy=False), np.astype(x, complex)),
    "full": lambda x: np.full((2, *x.shape), x, order="F", like=x[...]),
    "full integers": lambda x: np.full(x.shape, x, int, like=x[...]),
    "full_like": lambda x: (np.full_like(x, x.sum()), np.full_like(x, [x.sum(), 1], shape=2)),
    "fromiter": lambda x: np.fromiter(x.flat, float, like=x[...]),
    "fromiter count": lambda x: np.fromiter(x.flat, complex, 2, like=x[...]),
    "fromfunction": lambda x: np.fromfunction(lambda i, k: i * k, (3,), k=x.sum(), like=x[...]),
}


@each(CALLS)
@settings(max_examples=10)
@given(shapes(), layouts)
def test_matches_numpy(call, shape, layout):
    assert_same(call, numbers(shape), layout=layout)


BUFFERS = {
    "zeros": lambda x: np.zeros((2, 2), like=x),
    "ones": lambda x: np.ones((2, 2), order="F", like=x),
    "eye": lambda x: np.eye(2, k=1, like=x),
    "identity": lambda x: np.identity(2, like=x),
    "tri": lambda x: np.tri(2, like=x),
    "full": lambda x: np.full((2, 2), 3.0, like=x),
    "full_like": lambda x: np.full_like(x, 3, shape=(2, 2)),
    "arange": lambda x: np.arange(4.0, like=x).reshape(2, 2),
    "array": lambda x: np.array(np.eye(2), like=x),
    "asarray of a list": lambda x: np.asarray([[1.0, 2], [3, 4]], like=x),
    "asarray that casts": lambda x: np.asarray(np.eye(2, dtype=int), float, like=x),
    "fromiter": lambda x: np.fromiter([(1, 2), (3, 4)], (float, 2), like=x),
    "fromfunction": lambda x: np.fromfunction(np.add, (2, 2), like=x),
    "fromstring": lambda x: np.fromstring("1 2 3 4", sep=" ", like=x).reshape(2, 2),
    "loadtxt": lambda x: np.loadtxt(io.StringIO("1 2\n3 4"), unpack=True, like=x),
    "genfromtxt": lambda x: np.genfromtxt(io.StringIO("1 2\n3 4"), like=x),
}


@each(BUFFERS)
def test_a_new_array_can_be_written_to(call):
    def f(x):
        buffer = call(x)
        buffer[1] *= x
        buffer[0, 1] = x[0]
        return buffer

    assert_same(f, numbers(2))


def test_empty_arrays_hold_zeros():
    x = dualad.Dual(np.ones(3), np.ones(3))
    for buffer in np.empty_like(x), np.empty(3, like=x), np.empty_like(x[0], shape=3):
        buffer[0] = x[0]
        assert_array_equal(buffer.primal, [1, 0, 0])
        assert_array_equal(buffer.tangent, [1, 0, 0])


def test_other_dtypes_stay_plain():
    x = dualad.Dual(np.ones(3), np.ones(3))
    for made in np.zeros(2, int, like=x), np.array(["a"], like=x), np.full_like(x, x[0], bool):
        assert type(made) is np.ndarray


@each(
    {
        "asarray": lambda plain, x: np.asarray(plain, like=x),
        "array": lambda plain, x: np.array(plain, copy=False, ndmin=2, like=x),
        "memoryview": lambda plain, x: np.asanyarray(memoryview(plain), like=x),
        "ascontiguousarray": lambda plain, x: np.ascontiguousarray(plain, like=x),
        "require": lambda plain, x: np.require(plain[::-1], like=x),
        "frombuffer": lambda plain, x: np.frombuffer(plain, like=x),
        "atleast_2d": lambda plain, x: np.atleast_2d(plain, x)[0],
        "meshgrid": lambda plain, x: np.meshgrid(plain, x, copy=False, sparse=True)[0],
    }
)
def test_memory_shared_with_a_plain_array_never_varies(call):
    plain, x = np.zeros(2), dualad.Dual(np.full(2, 5.0), np.ones(2))
    shared = call(plain, x)
    shared[...] = 1.0
    with pytest.raises(dualad.DerivativeLostError):
        shared[...] = x
    assert_array_equal(plain, [1, 1])


def test_full_without_like_gives_an_object_array_or_says_what_to_write():
    assert_array_equal(dualad.derivative(lambda s: np.full((2, 2), s))(1.0), np.ones((2, 2)))
    assert_array_equal(dualad.derivative(lambda s: np.full(2, s, object))(1.0), np.ones(2))
    for fill in lambda s: np.full(2, s, float), lambda s: np.full_like(np.ones(2), s):
        with pytest.raises(dualad.DerivativeLostError, match="zeros_like"):
            dualad.derivative(fill)(1.0)


def test_a_field_of_a_record_and_a_list_with_none_stay_what_numpy_makes_them():
    x = dualad.Dual(np.ones(2), np.ones(2))
    field = np.ones(4, [("a", "f8"), ("b", "i4")])["a"][::-1]
    assert_array_equal((np.asarray(field, like=x)[1:][1] * x).tangent, [1, 1])
    number, nothing = np.array([x[0], None], like=x)
    assert (number.tangent, nothing) == (1, None)
