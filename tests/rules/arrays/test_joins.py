import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from rules.arrays.comparing import assert_same, axes, each, layouts, numbers, positions, shapes

# Each takes two arrays of one shape, an axis, and some positions along it.
CALLS = {
    "hstack": lambda x, y, a, i: np.hstack([x, np.ones(x.shape, int), y]),
    "hstack numbers": lambda x, y, a, i: np.hstack((x.sum(), 2.0, y.sum())),
    "hstack dtype": lambda x, y, a, i: np.hstack([x, y], dtype=np.float32),
    "hstack rows": lambda x, y, a, i: np.hstack(x),
    "vstack": lambda x, y, a, i: np.vstack([x, 1j * y]),
    "vstack casting": lambda x, y, a, i: np.vstack([x, y], dtype=np.float32, casting="safe"),
    "vstack list": lambda x, y, a, i: np.vstack([x, x.tolist()]),
    "dstack": lambda x, y, a, i: np.dstack([x, y]),
    "column_stack": lambda x, y, a, i: np.column_stack([x, y]),
    "append": lambda x, y, a, i: (np.append(x, 1), np.append([], y), np.append(x, y, a)),
    "block": lambda x, y, a, i: np.block([[x, np.zeros(x.shape)], [y, x]]),
    "block of one": lambda x, y, a, i: (np.block(x), np.block([[[x]]])),
    "block mismatch": lambda x, y, a, i: np.block([x, [y]]),
    "block tuple": lambda x, y, a, i: np.block([x, (y,)]),
    "delete": lambda x, y, a, i: (np.delete(x, i, a), np.delete(x, slice(1, None, 2))),
    "delete mask": lambda x, y, a, i: np.delete(x, y.ravel() > 0),
    "insert": lambda x, y, a, i: np.insert(x, i, y.sum(), a),
    "insert flat": lambda x, y, a, i: (np.insert(x, 0, y.ravel()), np.insert(x, 0, 2)),
    "insert into plain": lambda x, y, a, i: np.insert([1.0, 2.0], 1, y.ravel()),
    "insert into integers": lambda x, y, a, i: np.insert(np.arange(3), 1, y.ravel()),
}


@each(CALLS)
@settings(max_examples=15)
@given(st.data(), shapes(), layouts)
def test_matches_numpy(call, data, shape, layout):
    a = data.draw(axes(len(shape)))
    i = data.draw(positions(shape[a] if shape else 1, shapes(0, 1)))
    assert_same(lambda x, y: call(x, y, a, i), numbers(shape), numbers(shape, 1), layout=layout)
