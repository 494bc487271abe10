import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_matches_numpy

import dualad

X = np.array([0.5, -1.0, 2.0])
MATRIX = np.arange(9.0).reshape(3, 3) % 4


def test_object_arrays_mix_with_duals():
    def f(x):
        rotation = np.array([[np.cos(x[0]), -x[1]], [x[2], 1.0]])
        return rotation @ x[1:], np.sin(np.asarray(x)) * x[0], MATRIX.dot(x), np.sum([x[0], x[1]])

    assert_matches_numpy(f, X)


def test_asarray_is_a_read_only_snapshot_and_array_a_copy():
    def f(x):
        np.array(x)[0] = 1.0
        np.asarray(x)[0] = 1.0

    with pytest.raises(ValueError, match="(?s)read-only.*dualad.numpy"):
        dualad.jacobian(f)(X)


def test_a_large_object_array_warns():
    with pytest.warns(UserWarning, match="A @ x"):
        dualad.jvp(lambda x: np.asarray(x)[0], (np.ones(10_001),), (np.ones(10_001),))


def test_a_constant_buffer_goes_out_on_the_same_memory_and_then_cannot_vary():
    def f(x):
        buffer = np.zeros_like(x)
        np.asarray(buffer)[:] = [1, 2, 3]
        with pytest.raises(dualad.DerivativeLostError, match="copy"):
            buffer[::-1][0] = x[0]
        return buffer * x

    assert_array_equal(dualad.jacobian(f)(X), np.diag([1, 2, 3]))


@pytest.mark.parametrize("kind", ["csr_array", "csc_array", "coo_array", "dia_array", "csr_matrix"])
def test_a_constant_sparse_matrix_on_either_side(kind):
    sparse = getattr(scipy.sparse, kind)(MATRIX)

    def f(x):
        return sparse @ x**2, np.sin(x) @ sparse, sparse @ (x[:, None] * x), sparse.dot(x)

    assert_matches_numpy(f, X)


def test_other_uses_of_a_sparse_matrix_point_to_the_product():
    with pytest.raises(TypeError, match="A @ x"):
        dualad.jacobian(lambda x: np.add(scipy.sparse.csr_matrix(MATRIX), x))(X)


def test_a_sparse_matrix_may_change_afterwards():
    def f(x):
        sparse = scipy.sparse.eye_array(len(x)).tocsr()
        y = sparse @ x
        sparse.data[:] = 5
        return y

    assert_allclose(dualad.jacobian(f)(np.ones(100)), np.eye(100))
