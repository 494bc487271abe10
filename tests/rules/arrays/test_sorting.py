import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from rules.arrays.comparing import assert_same, axes, each, layouts, numbers, shapes

import dualad


def _twice(x, axis=None):
    return np.concatenate([x, np.flip(x, axis)], axis)


CALLS = {
    "sort": lambda x, a: (np.sort(x, a), np.sort(x, None, kind="heapsort")),
    "sort method": lambda x, a: x[...].sort(a, stable=True),
    "sort complex": lambda x, a: np.sort((x > 0) - 1j * x, a),
    "sort_complex": lambda x, a: np.sort_complex(x),
    "partition": lambda x, a: (np.partition(x, -1, a), np.partition(x, [0, x.size // 2], None)),
    "partition method": lambda x, a: x[...].partition(0, a),
    "unique": lambda x, a: np.unique(_twice(x), True, True, True),
    "unique axis": lambda x, a: np.unique(_twice(x, a), return_counts=True, axis=a),
    "unique itself": lambda x, a: np.unique(x),
    "unique_all": lambda x, a: np.unique_all(_twice(x)),
    "unique_counts": lambda x, a: np.unique_counts(_twice(x)),
    "unique_inverse": lambda x, a: np.unique_inverse(x),
    "unique_values": lambda x, a: np.unique_values(_twice(x)),
    "union1d": lambda x, a: np.union1d(_twice(x), [100, -100]),
    "intersect1d": lambda x, a: np.intersect1d(x, x[x > 0], return_indices=a < 0),
    "setxor1d": lambda x, a: np.setxor1d(x[x < 1], x[x > -1], a < 0),
    "setdiff1d": lambda x, a: np.setdiff1d(_twice(x), x[x > 0], a < 0),
    "setdiff1d of plain": lambda x, a: np.setdiff1d([100, 200], x),
}


@each(CALLS)
@settings(max_examples=12)
@given(st.data(), shapes(), layouts)
def test_matches_numpy(call, data, shape, layout):
    a = data.draw(axes(len(shape)))
    assert_same(lambda x: call(x, a), numbers(shape), layout=layout)


def test_a_long_partition_follows_the_entries_that_numpy_moved():
    x = numbers(1000)
    value, tangent = dualad.jvp(lambda x: np.partition(x, 300), (x,), (2 * x,))
    assert_array_equal(value, np.partition(x, 300))
    assert_array_equal(tangent, 2 * value)


def test_ties_keep_their_order_and_the_first_stands_for_a_set():
    x, v = np.array([2.0, np.nan, 1.0, 2.0, np.nan]), np.arange(5.0)
    assert_array_equal(dualad.jvp(np.sort, (x,), (v,))[1], [2, 0, 3, 1, 4])
    assert_array_equal(dualad.jvp(np.unique, (x,), (v,))[1], [2, 0, 1])
    assert_array_equal(
        dualad.jvp(lambda x: np.unique(x, equal_nan=False), (x,), (v,))[1], [2, 0, 1, 4]
    )


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.5.0", reason="new in NumPy 2.5")
def test_descending():
    jacobian = dualad.jacobian(lambda x: np.sort(x, descending=True))(np.array([1.0, 3, 2]))
    assert jacobian.tolist() == [[0, 1, 0], [0, 0, 1], [1, 0, 0]]


@pytest.mark.skipif(not hasattr(np, "top_k"), reason="these came with NumPy 2.6")
@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.partition(x, 1, descending=True),
        lambda x: np.top_k(x, 2),
        lambda x: np.top_k(x, 3, axis=None, mode="smallest"),
        lambda x: np.minmax(x),
        lambda x: np.minmax(x, 0, keepdims=True, initial=(0.1, x[0, 1] + 0.2)),
    ],
)
def test_later_additions_to_numpy(call):
    assert_same(call, np.cos(np.arange(8.0)).reshape(2, 4), write=False)
