import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_matches_numpy

import dualad

UFUNCS = [
    f
    for name, f in vars(np).items()
    if isinstance(f, np.ufunc) and name == f.__name__ and not f.signature
    if any(loop.startswith("d" * f.nin) for loop in f.types)
]
COMPLEX = [f for f in UFUNCS if any(loop.startswith("D" * f.nin) for loop in f.types)]


def name(f):
    return f.__name__


def arguments(f, shapes):
    """Inside every domain, and clear of every jump and tie."""
    rng = np.random.default_rng(0)
    ranges = [(1.2, 1.9) if f is np.arccosh else (0.7, 0.9), (0.5, 0.6)]
    return [rng.uniform(*limits, shape) for limits, shape in zip(ranges[: f.nin], shapes)]


@pytest.mark.parametrize("f", UFUNCS, ids=name)
@settings(max_examples=4)
@given(shapes=mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_side=3, max_dims=2))
def test_real_arrays(f, shapes):
    assert_matches_numpy(f, *arguments(f, shapes.input_shapes), storages=["factored"])


@pytest.mark.parametrize("f", COMPLEX, ids=name)
def test_complex_arrays_and_scalars(f):
    def g(*xs):
        zs = [x[0] - 1j * x[1] for x in xs]
        return f(*zs), f(*(z[0] for z in zs))

    assert_matches_numpy(g, *arguments(f, [(2, 2)] * 2), storages=["default"])


@pytest.mark.parametrize("f", [*UFUNCS, np.sinc, np.i0, np.angle, np.nan_to_num], ids=name)
@settings(max_examples=4)
@given(shape=st.sampled_from([(), (2,)]), weak=st.booleans())
def test_float32_stays(f, shape, weak):
    x, *rest = arguments(f if isinstance(f, np.ufunc) else np.sin, [shape] * 2)
    rest = [0.55 if weak else y.astype(np.float32) for y in rest]

    def g(x):
        y = f(x, *rest)
        return y[0] if isinstance(y, tuple) else y

    x = x.astype(np.float32)[()]
    value, tangent = dualad.jvp(g, (x,), (np.ones_like(x),))
    assert_array_equal(value, g(x), strict=True)
    if tangent is not None:
        expected = dualad.jvp(g, (x.astype(float),), (np.ones(shape),))[1]
        assert tangent.dtype == value.dtype
        assert_allclose(tangent, expected, 1e-5)


def test_large_sparse_jacobian_takes_one_evaluation():
    calls = []

    def f(x):
        calls.append(None)
        a, b = x[1:], x[:-1]
        y = np.clip(np.tanh(a), b, 0.6) + np.logaddexp(a, b) + np.hypot(a, b) + np.sinc(a)
        return y + a**b + np.maximum(a, b) + abs(a + 1j * b) + np.nan_to_num(np.arctan2(a, b))

    x = np.random.default_rng(0).uniform(0.1, 1, 50_000)
    assert dualad.jacobian(f, sparse=True)(x).nnz == 2 * (len(x) - 1)
    assert len(calls) == 1
