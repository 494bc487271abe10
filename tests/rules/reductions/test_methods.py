import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import STORAGES, assert_matches_numpy
from scipy import special

import dualad

X = np.array([[0.9, 1.3, 0.6], [1.7, 0.4, 1.1]])


def after(ufunc, a, *args):
    ufunc.at(a, *args)
    return a


@pytest.mark.parametrize(
    "f",
    [
        lambda x: [special.beta.accumulate(x, 1), special.beta.outer(x[0], [1, 2])],
        lambda x: special.beta.reduce(x, 1, initial=x[0, 0]),
        lambda x: [np.add.reduce(array=x), np.hypot.reduceat(array=x, indices=[0])],
        lambda x: after(special.xlogy, x, ([0, 0], [1, 1]), x[1, ::2]),
        lambda x: after(np.sin, x, ([0, 0, 1], [1, 1, 2])),
        lambda x: after(np.greater, x, 0, 1.0),
        lambda x: after(np.add, np.zeros_like(x, complex, shape=40), [3, 3], x[0, :2] * 1j),
        lambda x: after(np.add, x[0], [0, 0, 1], x[0]),
        lambda x: after(np.add, x[0].astype(object), [0, 0], x[1, :2]).tolist(),
        lambda x: after(np.multiply, x, [1, 1], 2),
        lambda x: [after(u, x + 0, [0, 0], 2 * x[1]) for u in (np.add, np.multiply, np.maximum)],
        lambda x: after(np.add, np.zeros(2, int), [0, 0, 1], 3 * x[0]),
        lambda x: [np.logical_or.reduce(x), np.less.outer(x, x[0]), np.floor_divide.reduce(x)],
        lambda x: [np.subtract.reduce(x, dtype=complex), np.multiply.accumulate(x, dtype=int)],
        lambda x: np.maximum.reduce(x, out=np.zeros_like(x[0])),
        lambda x: np.add.accumulate(X, out=x),
        lambda x: np.multiply.outer(x[:, 0], x[0], out=x.copy(), where=X > 1),
    ],
)
def test_against_numpy(f):
    assert_matches_numpy(f, X, storages=STORAGES)


@pytest.mark.parametrize("ufunc", [np.add, np.maximum, np.power])
def test_a_plain_target_is_refused_and_left_alone(ufunc):
    target = np.full(3, 0.5)
    with pytest.raises(dualad.DerivativeLostError, match="zeros_like"):
        dualad.jacobian(lambda x: ufunc.at(target, [0, 0, 1], x[0]))(X)
    with pytest.raises(dualad.DerivativeLostError, match="zeros_like"):
        dualad.jacobian(lambda x: ufunc.reduce(x, out=target))(X)
    assert_array_equal(target, 0.5)


def test_a_fold_in_another_order_is_refused():
    with pytest.raises(dualad.DerivativeLostError, match="functools.reduce"):
        dualad.grad(lambda x: special.agm.reduce(x.T, axis=None, initial=1.0))(X)


def test_at_of_a_few_entries_does_not_touch_the_rest():
    peaks = []

    def f(x):
        y = x.copy()
        np.add.at(y, [0], x[0])
        tracemalloc.start()
        np.add.at(y, [5, 5, 9], x[:3])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        return y[5]

    assert_array_equal(dualad.grad(f)(np.ones(200_000))[:6], [1, 1, 0, 0, 0, 1])
    assert peaks[0] < 100_000


N = 60_000
NODES = np.where(np.arange(N) % 2, 0, np.arange(N) // 4)  # half of all edges meet at one hub
LARGE = {
    "cumsum": np.cumsum,
    "cumprod": np.cumprod,
    "cumulative_sum": lambda x: np.cumulative_sum(x, include_initial=True),
    "logaddexp.accumulate": np.logaddexp.accumulate,
    "maximum.accumulate": lambda x: np.maximum.accumulate(x - x + x[0]),
    "corrcoef": lambda x: np.corrcoef(x.reshape(2, -1)),
    **{name: getattr(np, name) for name in ["prod", "max", "mean", "var", "std", "median"]},
}
SPARSE = {
    "bincount": lambda x: np.bincount(NODES, x),
    "add.at": lambda x: after(np.add, np.zeros_like(x), NODES, x),
    "multiply.at": lambda x: after(np.multiply, np.ones_like(x), NODES, x),
    "reduceat": lambda x: np.logaddexp.reduceat(x, np.arange(0, N // 2, 3)),
    "rows": lambda x: np.std(np.cumprod(x.reshape(-1, 3), 1), 1),
}


@pytest.mark.parametrize("name", LARGE | SPARSE)
def test_many_inputs_take_one_evaluation(name, rng):
    x, v = 1 + 1e-3 * rng.normal(size=N), rng.normal(size=N)
    calls = []

    def f(x):
        calls.append(None)
        return SPARSE[name](x) if name in SPARSE else np.sum(LARGE[name](x) ** 2)

    got = dualad.jacobian(f, sparse=name in SPARSE)(x)
    assert len(calls) == 1
    assert_allclose(got @ v, dualad.jvp(f, (x,), (v,))[1], 1e-7, 1e-9)


def test_a_running_hypot_has_its_curvature_after_a_zero():
    curvature = dualad.hessian(lambda x: np.hypot.accumulate(x)[-1])
    np.testing.assert_allclose(curvature(np.array([0.0, 2.0])), [[0.5, 0], [0, 0]], atol=1e-15)
