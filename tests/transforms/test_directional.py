import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualad

X = np.array([0.5, -1.0, 2.0])


def test_a_tangent_of_none_leaves_its_argument_untouched():
    index = np.array([2, 0])

    def f(x, i):
        assert i is index
        return x[i] ** 2

    assert dualad.jvp(f, (X, index), (np.ones(3), None))[1].tolist() == [4, 1]
    assert dualad.jvp(lambda p: p[0] * p[1], ([2.0, 3.0],), ([None, 1.0],)) == (6, 2)


@pytest.mark.parametrize("count", [0, 1, 5, 100])
def test_pushforward_is_jvp_for_each_direction(count, rng):
    def f(x, s):
        return np.sin(np.linspace(0, 1, 300)[:, None] * x) @ x * s, x[0] * s, 1.0

    dx, ds = rng.normal(size=(count, 3)), rng.normal(size=count)
    stacked = dualad.pushforward(f, (X, 2.0), (dx, ds))[1]
    assert [part.shape for part in stacked] == [(count, 300), (count,), (count,)]
    for i in range(min(count, 3)):
        for part, single in zip(stacked, dualad.jvp(f, (X, 2.0), (dx[i], ds[i]))[1]):
            assert_allclose(part[i], single, atol=1e-12)


def test_complex_inputs():
    assert dualad.jvp(lambda z: z**2, (1 + 1j,), (1j,)) == (2j, -2 + 2j)
    assert dualad.jvp(lambda z: (z * z.conj()).real, (np.array([3 + 4j]),), ([1j],))[1] == 8


def test_tangents_are_copied():
    v = np.ones(3)

    def f(x):
        v[:] = 0
        return x

    assert_array_equal(dualad.jvp(f, (X,), (v,))[1], np.ones(3))


def test_the_tangent_may_vary_too():
    jacobian = dualad.jacobian(lambda v: dualad.jvp(lambda x: x * x[0], (X,), (v,))[1])(np.zeros(3))
    assert_allclose(jacobian, dualad.jacobian(lambda x: x * x[0])(X))


def test_derivative():
    assert_allclose(dualad.derivative(np.sin, order=5)(0.3), np.cos(0.3))
    assert dualad.derivative(lambda t, c: {"y": c * t**2})(3, c=2) == {"y": 12}


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: dualad.jvp(np.sin, X, X), "tuple"),
        (lambda: dualad.jvp(np.sin, (X,), ()), "1 primals but 0"),
        (lambda: dualad.jvp(np.sin, (X,), (1.0,)), r"\(3,\)"),
        (lambda: dualad.jvp(np.sin, (X,), (1j * X,)), "complex"),
        (lambda: dualad.jvp(np.sin, ({"a": 1.0},), ({"b": 1.0},)), "keys"),
        (lambda: dualad.pushforward(np.sin, (X,), (X,)), "leading axis"),
        (lambda: dualad.pushforward(np.add, (1.0, 1.0), (X, X[:2])), "disagree"),
        (lambda: dualad.pushforward(np.sin, (X,), (None,)), "at least one"),
        (lambda: dualad.derivative(np.sin)(X), "jacobian"),
        (lambda: dualad.derivative(np.sin, order=1.5), "order"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
