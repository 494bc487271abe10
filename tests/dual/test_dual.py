import copy
import math
import numbers
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualad
from dualad import DerivativeLostError, Dual

X = np.array([0.5, -1.0, 2.0])

# Pickles as the first release wrote them. Every later one must open them.
STORED_SCALAR = bytes.fromhex(
    "80049593000000000000008c066475616c6164948c044475616c9493948c166e756d70792e5f636f72652e6d75"
    "6c74696172726179948c067363616c61729493948c056e756d7079948c0564747970659493948c026638948988"
    "87945294284b038c013c944e4e4e4affffffff4affffffff4b0074946243080000000000000040948694529468"
    "05680b430800000000000008409486945294869452942e"
)
STORED_ARRAY = bytes.fromhex(
    "800495cd000000000000008c066475616c6164948c044475616c9493948c166e756d70792e5f636f72652e6d75"
    "6c74696172726179948c0c5f7265636f6e7374727563749493948c056e756d7079948c076e6461727261799493"
    "944b0085944301629487945294284b014b02859468068c0564747970659493948c02663494898887945294284b"
    "038c013c944e4e4e4affffffff4affffffff4b007494628943080000803f0000004094749462680568084b0085"
    "94680a87945294284b014b0285946812894308000040400000804094749462869452942e"
)


def test_hand_made_duals_share_one_perturbation():
    y = Dual(2.0, 1.0) * Dual(3, 10) + np.sum(Dual(X, np.ones(3)) ** 2)
    assert (y.primal, y.tangent) == (11.25, 26.0)
    assert np.floor(Dual(2.5, 1.0)).tangent == np.heaviside(Dual(2.5, 1.0), 0).tangent == 0


def test_a_hand_made_dual_owns_its_arrays():
    primal, tangent = X.copy(), np.ones(3)
    x = Dual(primal, tangent)
    primal[:], tangent[:], x.primal[:], x.tangent[:] = 0, 0, 0, 0
    assert_array_equal([x.primal, x.tangent], [X, np.ones(3)])
    x[0] = 7
    assert not primal.any() and x.tangent.tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    "primal, tangent, message",
    [
        (X, np.ones(2), r"\(2,\)"),
        (1.0, 1j, "complex"),
        ("a", 1.0, "numeric"),
        (Dual(1.0, 1.0), 1.0, "jvp"),
    ],
)
def test_bad_hand_made_duals_are_named(primal, tangent, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Dual(primal, tangent)


def test_a_hand_made_dual_is_a_constant_to_a_transform():
    g = dualad.grad(lambda x: Dual(3.0, 1.0) * x**2)(2.0)
    assert (g.primal, g.tangent) == (12, 4)


def test_stored_pickles_open():
    scalar, array = pickle.loads(STORED_SCALAR), pickle.loads(STORED_ARRAY)
    assert (scalar.primal, scalar.tangent) == (2, 3)
    assert_array_equal([array.primal, array.tangent], np.float32([[1, 2], [3, 4]]), strict=True)
    assert b"dualad._" not in pickle.dumps([scalar, array, array[::-1], np.zeros_like(array)])


@pytest.mark.parametrize("n", [3, 100])
@pytest.mark.parametrize(
    "twin",
    [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), lambda x: x.tolist()],
)
def test_copies_keep_the_derivative(twin, n):
    def f(x):
        return np.sum(twin(x) * x) + twin(x[0]) * x.item(1)

    x = np.arange(1.0, n + 1)
    assert_allclose(dualad.grad(f)(x), 2 * x + np.pad([2, 1], (0, n - 2)))
    assert_allclose(dualad.hessian(f)(x)[0, :3], [2, 1, 0])


def test_control_flow_sees_the_value():
    def f(x):
        s = x[2]
        assert s == 2 and s > x[0] and bool(s) and int(s) == 2 and f"{s:.1f}" == "2.0"
        assert (round(s), math.floor(x[0]), math.ceil(x[0]), math.trunc(s)) == (2, 0, 1, 2)
        assert_array_equal(x.astype(int), [0, -1, 2], strict=True)
        assert isinstance(s, numbers.Real) and np.isscalar(s) and not np.iterable(s)
        assert s != "two" and s in x and s[..., None].shape == (1,)
        return max(x)

    assert dualad.grad(f)(X).tolist() == [0, 0, 1]


def test_a_dual_is_not_hashable():
    for x in Dual(1.0, 1.0), Dual(X, X):
        with pytest.raises(TypeError, match="unhashable"):
            hash(x)


def test_a_dual_warns_and_raises_as_its_primal_does():
    for x in X, np.float64(1):
        with pytest.warns(RuntimeWarning, match="divide by zero"):
            dualad.jacobian(lambda x: x / 0)(x)
        with np.errstate(all="raise"), pytest.raises(FloatingPointError):
            dualad.jacobian(lambda x: np.log(-x))(x)
    with pytest.raises(IndexError, match="out of bounds"):
        dualad.jacobian(lambda x: x[3])(X)
    with pytest.raises(ValueError, match="broadcast"):
        dualad.jacobian(lambda x: x + np.ones(2))(X)


def written(key, value):
    out = np.zeros(3)
    out[key] = value
    return out


@pytest.mark.parametrize(
    "f, advice",
    [
        (lambda x: float(x[0]), "stop_gradient"),
        (lambda x: complex(x[0]), "stop_gradient"),
        (lambda x: math.sin(x[0]), "np.sin"),
        (lambda x: np.asarray(x, dtype=float), "(?s)dualad.numpy.*adopt"),
        (lambda x: np.array([x[0], 1], dtype=float), "np.stack"),
        (lambda x: np.array([x[0] * 1j, 1]), "np.stack"),
        (lambda x: np.asarray(x * 1j), "np.stack"),
        (lambda x: np.mean([x[0], x[1]]), "np.stack"),
        (lambda x: np.isnan(np.array([x[0], x[1]])), "np.stack"),
        (lambda x: np.exp(np.array([x[0], 1.0])), "np.stack"),
        (lambda x: x.primal, "(?s)stop_gradient.*custom_derivative"),
        (lambda x: x[0].tangent, "stop_gradient"),
        (lambda x: x.tobytes(), "stop_gradient"),
        (lambda x: x.view(np.int64), "stop_gradient"),
        (lambda x: x.astype(str), "stop_gradient"),
        (lambda x: np.from_dlpack(x), "stop_gradient"),
        (lambda x: np.lib.stride_tricks.as_strided(x, (2,), (8,)), "sliding_window_view"),
        (lambda x: np.sin(x, out=np.zeros(3)), "zeros_like"),
        (lambda x: np.full_like(X, x[0]), "zeros_like"),
        (lambda x: np.zeros(3).fill(x[0]), "zeros_like"),
        (lambda x: np.zeros(3).flat.__setitem__(0, x[0]), "zeros_like"),
        (lambda x: written(0, x[0]), "zeros_like"),
        (lambda x: written(..., x), "zeros_like"),
        (lambda x: written([0, 1], x[:2]), "zeros_like"),
        (lambda x: np.frompyfunc(abs, 1, 1)(x), "custom_derivative"),
    ],
)
def test_a_derivative_is_never_dropped_silently(f, advice):
    with pytest.raises(DerivativeLostError, match=advice):
        dualad.jacobian(f)(X)


def test_repr():
    seen = []
    dualad.hessian(lambda x: seen.extend([repr(x), repr(x[0]), repr(np.ones_like(x)), x]))(X)
    assert seen[0] == "Dual(array([ 0.5, -1. ,  2. ]), directions=3x3)"
    assert seen[1:3] == ["Dual(0.5, directions=3x3)", "Dual(array([1., 1., 1.]), constant)"]
    assert "ended" in repr(seen[3])
    assert repr(Dual([1, 2], [3, 4])) == "Dual(array([1., 2.]), array([3., 4.]))"
