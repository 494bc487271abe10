import numpy as np
from hypothesis import given, settings
from numpy.testing import assert_array_equal
from rules.arrays.comparing import assert_same, each, layouts, numbers, shapes

import dualad

CALLS = {
    "truth": lambda x: (np.all(x), x.any(keepdims=True), np.all(x, where=x > 0)),
    "closeness": lambda x: (np.isclose(x, [x]), np.allclose(x, 1, atol=abs(x).sum() + 2)),
    "equality": lambda x: (np.array_equal(x, x.tolist()), np.array_equiv(x, [x, x])),
    "kinds of number": lambda x: (
        np.isposinf(x),
        np.isneginf(x),
        np.isreal(x),
        np.iscomplex(1j * x),
    ),
    "extremes": lambda x: (x.argmax(), np.argmin(x, -1), np.nanargmax(x), np.nanargmin(x)),
    "order": lambda x: (x.argsort(), np.lexsort((x, -x))),
    "search": lambda x: (np.searchsorted([-1, 1], x), np.digitize(x, [0]), np.isin(x, x[x > 0])),
    "nonzero": lambda x: (x.nonzero(), np.argwhere(x), np.flatnonzero(x), np.count_nonzero(x)),
    "triangles": lambda x: (np.tril_indices_from(x), np.triu_indices_from(x, 1)),
    "dtype": lambda x: (np.result_type(x, 1j).itemsize, np.iscomplexobj(x), np.isrealobj(x)),
    "memory": lambda x: (np.shares_memory(x, x.T), np.may_share_memory(x, x + 1)),
}


@each(CALLS)
@settings(max_examples=8)
@given(shapes(), layouts)
def test_matches_numpy(call, shape, layout):
    assert_same(lambda x: [np.asarray(answer) for answer in call(x)], numbers(shape), layout=layout)


def test_text_shows_the_value():
    x = dualad.Dual(np.array([0.25, 1.0]), np.ones(2))
    for show in np.array2string, np.array_str, np.array_repr:
        assert show(x, precision=1) == show(x.primal, precision=1)


def test_a_custom_rule_that_asks_about_form_still_runs_once():
    calls = []

    @dualad.custom_derivative
    def double(x):
        return 2 * x

    @double.defjvp
    def _(primals, tangents):
        calls.append(None)
        (dx,) = tangents
        assert not np.iscomplexobj(dx)
        moved = np.roll(np.pad(np.flip(dx), 1), 1).astype(np.result_type(dx))
        return 2 * primals[0], 2 * np.take(moved, np.arange(dx.size + 1, 1, -1))

    assert_array_equal(dualad.jacobian(double)(np.ones(5)), 2 * np.eye(5))
    assert len(calls) == 1
