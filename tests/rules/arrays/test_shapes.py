import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from rules.arrays.comparing import assert_same, axes, each, layouts, numbers, shapes

import dualad

# Each takes an array, two of its axes and a small integer.
CALLS = {
    "moveaxis": lambda x, a, b, k: np.moveaxis(x, a, b),
    "moveaxis several": lambda x, a, b, k: np.moveaxis(x, (a, b), (0, -1)),
    "swapaxes": lambda x, a, b, k: np.swapaxes(x, a, b),
    "rollaxis": lambda x, a, b, k: np.rollaxis(x, a, k),
    "matrix_transpose": lambda x, a, b, k: np.matrix_transpose(x),
    "squeeze": lambda x, a, b, k: (np.squeeze(x), np.squeeze(x[None], 0)),
    "squeeze axis": lambda x, a, b, k: x.squeeze(axis=a),
    "expand_dims": lambda x, a, b, k: np.expand_dims(x, (a, b) if k > 1 else a),
    "atleast": lambda x, a, b, k: (np.atleast_1d(x), np.atleast_2d(x, [1, 2]), np.atleast_3d(x)),
    "flip": lambda x, a, b, k: np.flip(x, [None, a, (a, b)][k % 3]),
    "flipud": lambda x, a, b, k: np.flipud(x),
    "fliplr": lambda x, a, b, k: np.fliplr(x),
    "rot90": lambda x, a, b, k: np.rot90(x, k, (a, b)),
    "roll flat": lambda x, a, b, k: np.roll(x, k),
    "roll": lambda x, a, b, k: np.roll(x, (k, 1), (a, b)),
    "tile": lambda x, a, b, k: np.tile(x, [k, (abs(a), 2), (1, 1)][b % 3]),
    "repeat": lambda x, a, b, k: (np.repeat(x, abs(k)), x.repeat(abs(b), a)),
    "repeat each": lambda x, a, b, k: np.repeat(x, np.arange(x.shape[a]), a),
    "resize": lambda x, a, b, k: np.resize(x, (abs(k), 3)),
    "split": lambda x, a, b, k: np.split(x, k, a),
    "split at": lambda x, a, b, k: np.split(x, [k, b], a),
    "array_split": lambda x, a, b, k: np.array_split(x, k, a),
    "hsplit": lambda x, a, b, k: np.hsplit(x, [k]),
    "vsplit": lambda x, a, b, k: np.vsplit(x, [k]),
    "dsplit": lambda x, a, b, k: np.dsplit(x, [k]),
    "unstack": lambda x, a, b, k: np.unstack(x, axis=a),
    "windows": lambda x, a, b, k: sliding_window_view(x, k, a),
    "trim_zeros": lambda x, a, b, k: np.trim_zeros(x * (x > 0), ["fb", "f", "b"][k % 3]),
    "meshgrid": lambda x, a, b, k: np.meshgrid(x, [1, 2], -x, sparse=a < 0, indexing="ij"),
    "meshgrid xy": lambda x, a, b, k: np.meshgrid([1.0, 2.0], x, sparse=a < 0),
    "ix_": lambda x, a, b, k: np.ix_([], x, [True, False]),
}


@each(CALLS)
@settings(max_examples=15)
@given(st.data(), shapes(), layouts, st.integers(-3, 4))
def test_matches_numpy(call, data, shape, layout, k):
    a, b = data.draw(axes(len(shape))), data.draw(axes(len(shape)))
    assert_same(lambda x: call(x, a, b, k), numbers(shape), layout=layout)


@each(CALLS)
@pytest.mark.parametrize("layout", ["C", "scalar"])
def test_without_axes(call, layout):
    assert_same(lambda x: call(x, 0, -1, 1), numbers(()), layout=layout)


@pytest.mark.filterwarnings("ignore:future versions will not create a writeable array")
@given(shapes(), shapes(), layouts)
def test_broadcast_views(first, second, layout):
    x, y = numbers(first), numbers(second, 1)
    assert_same(lambda x, y: np.broadcast_arrays(x, y, 2), x, y, layout=layout, write=False)
    assert_same(lambda x, y: np.meshgrid(x, y, copy=False), x, y, layout=layout, write=False)


def test_a_view_of_a_constant_buffer_sees_later_writes():
    def f(x):
        buffer = np.zeros_like(x, shape=(2, 1, 2))
        views = np.squeeze(buffer), np.flip(buffer), np.moveaxis(buffer, 0, 2), np.rot90(buffer)
        np.hsplit(buffer, 1)[0][0] = x
        return views

    assert_same(f, numbers(2))


def test_a_changed_list_of_axes_does_not_change_a_view():
    def f(x):
        source = [0]
        view = np.moveaxis(x, source, [1])
        source[0] = 1
        return view

    assert_same(f, numbers((2, 2)))


def test_large_rearrangements_keep_their_structure():
    calls = []

    def f(x):
        calls.append(None)
        grid = np.roll(np.flip(x.reshape(400, 500), 0), (1, -2), (0, 1))
        grid = np.pad(np.pad(np.swapaxes(grid, 0, 1), 1), 1, "reflect")
        left, right = np.hsplit(np.repeat(np.tile(grid, (2, 1)), 2, 0), 2)
        stacked = np.vstack([np.triu(left), np.sort(right)])
        return np.insert(np.delete(np.take(stacked, [3, 7, 9], 1), 0, 1), 1, x[0], 1)

    x = numbers(200_000)
    jacobian = dualad.jacobian(f, sparse=True)(x)
    assert len(calls) == 1
    np.testing.assert_array_equal(jacobian @ x, f(x).ravel())
