import numpy as np
import pytest
from numpy.testing import assert_allclose
from operators import assert_differentiable, noise

import dualad
from dualad.scipy import signal

MODES = ["full", "same", "valid"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("name", "first", "second", "options"),
    [
        ("convolve", 12, 10, {}),
        ("convolve", (2, 1), (3, 4), {"method": "fft"}),
        ("correlate", 2, 5, {"method": "direct"}),
        ("correlate", (3, 2), (2, 2), {}),
        ("correlate", (), (), {}),
        ("fftconvolve", (2, 4), (2, 3), {"axes": -1}),
        ("fftconvolve", (1, 4), (3, 2), {"axes": [1]}),
    ],
)
def test_in_both_arrays(name, first, second, options, mode):
    def f(u, v):
        return getattr(signal, name)(u, v, mode, **options)

    assert_differentiable(f, noise(first), noise(second, complex if mode == "same" else float, 9))


@pytest.mark.parametrize(
    ("mode", "boundary"),
    [("full", "fill"), ("same", "symm"), ("same", "wrap"), ("full", "symm"), ("valid", "wrap")],
)
def test_convolve2d_with_a_kernel_that_is_larger_than_the_image(mode, boundary):
    def f(u, v, fill):
        return signal.convolve2d(u, v, mode, boundary, fill)

    assert_differentiable(f, noise((2, 2)), noise((2, 5)), 0.3)


def test_a_short_kernel_keeps_a_large_jacobian_sparse():
    def f(x):
        return signal.convolve(x, [1.0, -2.0, 1.0], "valid")

    assert dualad.jacobian(f, sparse=True)(np.ones(30_000)).nnz == 3 * 29_998


def test_a_later_write_to_the_kernel_changes_nothing():
    def f(x):
        kernel = np.ones(12)
        y = signal.convolve(x, kernel)
        kernel[:] = 0
        return y.sum()

    assert_allclose(dualad.grad(f)(np.ones(300)), 12)


def test_an_empty_signal():
    assert dualad.jacobian(lambda k: signal.fftconvolve([], k))(np.ones(2)).shape == (0, 2)
