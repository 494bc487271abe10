import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rules.arrays.comparing import assert_same, axes, each, layouts, numbers, positions, shapes

import dualad

# Each takes an array, one of its axes, and some positions along it.
CALLS = {
    "take": lambda x, a, i: (np.take(x, i, a), x.take(i.tolist())),
    # NumPy itself never returns if asked to wrap around an axis of length 0.
    "take wrap": lambda x, a, i: np.take(x, 3 * i, a, mode="wrap" if x.size else "clip"),
    "take clip": lambda x, a, i: np.take(x, 3 * i, a, mode="clip"),
    "take booleans": lambda x, a, i: np.take(x, i > 0, a),
    "take out": lambda x, a, i: np.take(x[...], i, out=np.zeros_like(x, shape=i.shape)),
    "take_along_axis": lambda x, a, i: np.take_along_axis(x, np.argsort(x, a), a),
    "take_along_axis flat": lambda x, a, i: np.take_along_axis(x, i, None),
    "compress": lambda x, a, i: np.compress(np.arange(x.shape[a]) % 2, x, a),
    "compress flat": lambda x, a, i: x.compress(i > 0),
    "extract": lambda x, a, i: (np.extract(x > 0, x), np.extract(x, np.ones(x.shape))),
    "diagonal": lambda x, a, i: np.diagonal(x, i.size - 1, a, -1),
    "diag": lambda x, a, i: np.diag(x, a),
    "diagflat": lambda x, a, i: np.diagflat(x, a),
    "triangles": lambda x, a, i: (np.tril(x, a), np.triu(x, k=a)),
    "select": lambda x, a, i: np.select([x > 1, x > -1], [x * x, 3], x.sum()),
    "select float32": lambda x, a, i: np.select([x > 0], [x.astype(np.float32)], 2.0),
    "select numbers": lambda x, a, i: np.select([x], [x]),
    "choose": lambda x, a, i: np.choose((x > 0) + i.size, [x, 2, x * x], mode="wrap"),
    "choose rows": lambda x, a, i: np.choose(i.size % 2, x),
    "piecewise": lambda x, a, i: np.piecewise(x, [x > 0, x > 1], [np.sin, 2.0, np.square]),
    "piecewise args": lambda x, a, i: np.piecewise(x, x > 0, [np.multiply, x.sum()], x.sum()),
}


@each(CALLS)
@settings(max_examples=15)
@given(st.data(), shapes(), layouts)
def test_matches_numpy(call, data, shape, layout):
    a = data.draw(axes(len(shape)))
    i = data.draw(positions(shape[a] if shape else 1))
    assert_same(lambda x: call(x, a, i), numbers(shape), layout=layout)


@each(CALLS)
@pytest.mark.parametrize("layout", ["C", "scalar"])
def test_without_axes(call, layout):
    assert_same(lambda x: call(x, 0, np.array([0, -1])), numbers(()), layout=layout)


@each(
    {
        "select": lambda x: np.select([x > 0], [np.sqrt(x)], -x),
        "choose": lambda x: np.choose(x > 0, [-x, np.sqrt(x)]),
        "piecewise": lambda x: np.piecewise(x, [x > 0], [np.sqrt, np.negative]),
    }
)
def test_a_branch_that_is_not_taken_does_not_leak(call):
    x = np.array([-1.0, 0.0, 4.0])
    with np.errstate(invalid="ignore"):
        jacobian, hessian = dualad.jacobian(call)(x), dualad.hessian(lambda x: call(x).sum())(x)
    np.testing.assert_array_equal(jacobian, np.diag([-1, -1, 0.25]))
    np.testing.assert_array_equal(hessian, np.diag([0, 0, -1 / 32]))


@each(
    {
        "select": lambda x: np.select([x > 0], [x], None),
        "choose": lambda x: np.choose([0, 1], [x, None]),
        "linspace": lambda x: np.linspace(x, 2, 3, dtype=object),
    }
)
def test_a_result_of_python_objects_is_refused(call):
    with pytest.raises(dualad.DerivativeLostError, match="dtype object"):
        call(dualad.Dual(np.ones(2), np.ones(2)))
