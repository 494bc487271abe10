import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from numpy.testing import assert_allclose
from oracle import assert_matches_numpy

import dualad

ONE_AXIS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
SEVERAL = [name + end for name in ONE_AXIS[:4] for end in "2n"]
norms = st.sampled_from([None, "ortho", "forward"])


def transform(name, *args):
    function = getattr(np.fft, name)
    if name.startswith(("rfft", "ihfft")):
        return lambda x: function(x * x, *args)
    return lambda x: function(x + 1j * x * x, *args)


@given(
    st.sampled_from(ONE_AXIS), array_shapes(max_dims=3, min_side=2, max_side=3), norms, st.data()
)
def test_along_one_axis(name, shape, norm, data):
    n = data.draw(st.none() | st.integers(1, 6))
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    x = np.random.default_rng(0).normal(size=shape)
    assert_matches_numpy(transform(name, n, axis, norm), x, order=2 if x.size < 7 else 1)


@given(st.sampled_from(SEVERAL), st.lists(st.integers(-3, 2), min_size=1, max_size=3), st.data())
def test_along_several_axes(name, axes, data):
    s = data.draw(st.none() | st.tuples(*[st.sampled_from([-1, 2, 5])] * len(axes)))
    x = np.random.default_rng(0).normal(size=(2, 3, 4))
    assert_matches_numpy(transform(name, s, axes, data.draw(norms)), x, order=1)


@pytest.mark.parametrize("name", [*ONE_AXIS, *SEVERAL, "fftshift", "ifftshift"])
def test_float32_and_default_arguments(name, rng):
    function, (x, v) = getattr(np.fft, name), rng.normal(size=(2, 3, 4)).astype(np.float32)
    value, tangent = dualad.jvp(function, (x,), (v,))
    assert_allclose(value, function(x), strict=True)
    assert_allclose(tangent, function(v), 1e-5, 1e-5, strict=True)


def test_an_empty_batch():
    assert_matches_numpy(np.fft.rfft, np.zeros((0, 4)))


@pytest.mark.parametrize(
    "args",
    [(name, n, 0, "ortho") for name in ONE_AXIS for n in (None, 11, 40)]
    + [(name, s, (1, 0)) for name in SEVERAL[1::2] for s in (None, (3, 9))],
)
def test_a_gradient_passes_backwards_through_a_large_transform(args, rng):
    x, v = rng.normal(size=(2, 19, 2)) / 3

    def f(x):
        y = transform(*args)(x)
        return np.sum(np.sin(abs(y))) + np.sum(y * y * (1 + 2j)).real

    expected = dualad.jvp(dualad.grad(f, mode="forward"), (x,), (v,))
    assert_allclose(dualad.jvp(dualad.grad(f, mode="reverse"), (x,), (v,)), expected, 1e-9, 1e-9)


def test_a_spectral_loss_of_many_inputs_takes_one_pass(rng):
    x, calls = rng.normal(size=50_000), []
    gradient = dualad.grad(lambda x: calls.append(1) or np.sum(abs(np.fft.fft(x)) ** 2))(x)
    assert_allclose(gradient / x.size, 2 * x, atol=1e-12)
    assert len(calls) == 1


def test_two_transforms_go_dense_and_say_so(rng):
    def f(x):
        return np.sum(np.fft.irfft(np.fft.rfft(x) * 3) ** 2)

    x = rng.normal(size=2100)
    with pytest.warns(dualad.DenseFallbackWarning, match="fft"):
        assert_allclose(dualad.grad(f, mode="forward", max_memory=2**22)(x), 18 * x)
