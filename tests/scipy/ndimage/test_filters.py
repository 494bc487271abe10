import numpy as np
import pytest
import scipy.ndimage
from numpy.testing import assert_allclose
from operators import assert_adjoint, assert_differentiable, noise

import dualad
from dualad.scipy import ndimage
from dualad.scipy.ndimage._filters import box

MODES = ["reflect", "constant", "nearest", "mirror", "wrap"]
IMAGE = noise((2, 3))


@pytest.mark.parametrize("mode", [*MODES, "grid-constant", "grid-mirror", "grid-wrap"])
def test_modes_and_origins(mode):
    def f(x, weights, cval):
        return ndimage.convolve(x, weights, None, mode, cval, (-1, 1))

    assert_differentiable(f, IMAGE, noise((2, 4)), 0.3)


@pytest.mark.parametrize("name", ["convolve", "correlate"])
def test_complex_weights_along_some_axes(name):
    def f(x, weights):
        return getattr(ndimage, name)(x, weights, origin=(1, -1), axes=(2, 0))

    assert_differentiable(f, noise((2, 1, 3)), noise((2, 3), complex))


@pytest.mark.parametrize(
    ("sigma", "options"),
    [
        (0.7, {}),
        ([0.7, 1.3], {"order": (3, 1), "mode": ("constant", "wrap"), "axes": (1, 0)}),
        ([0.7], {"order": 2, "radius": 2, "axes": -1}),
        (1.1, {"truncate": 1.0, "mode": "mirror"}),
    ],
)
def test_gaussian_filter(sigma, options):
    def f(x, sigma, cval):
        return ndimage.gaussian_filter(x, sigma, cval=cval, **options)

    assert_differentiable(f, IMAGE, sigma, 0.3)


def test_a_gaussian_of_no_width_leaves_its_axis_alone():
    assert_differentiable(lambda s: ndimage.gaussian_filter(IMAGE, (0, s)), 0.7)
    assert not dualad.derivative(lambda s: ndimage.gaussian_filter(IMAGE, s))(0.0).any()


@pytest.mark.parametrize(("size", "origin"), [((2, 3), (-1, 1)), ((12, 11), (-6, 2)), (1, 0)])
def test_uniform_filter(size, origin):
    def f(x, cval):
        return ndimage.uniform_filter(x**2, size, None, ("constant", "reflect"), cval, origin)

    assert_differentiable(f, IMAGE, 0.3)
    assert_adjoint(box(np.max(size), 4))


def test_tiny_tangents_of_the_weights_are_kept():
    weights = noise((2, 2))
    _, slope = dualad.jvp(lambda w: ndimage.convolve(IMAGE, w), (weights,), (1e-30 * weights,))
    assert_allclose(1e30 * slope, scipy.ndimage.convolve(IMAGE, weights))


def test_missing_pixels_spoil_only_the_results_that_use_them():
    x = np.where(np.arange(24) == 15, np.nan, noise(24))

    def f(sigma):
        return np.nansum(ndimage.gaussian_filter(x, sigma, mode="constant", cval=np.nan))

    assert_differentiable(f, 0.7)


def test_a_stencil_keeps_a_large_jacobian_sparse():
    def f(u):
        return ndimage.convolve(u, [[0, 1, 0], [1, -4, 1], [0, 1, 0]], mode="wrap")

    assert dualad.jacobian(f, sparse=True)(np.ones((150, 150))).nnz == 5 * 150**2


def test_output_may_be_the_input_or_a_buffer_or_a_dtype():
    def f(x, sigma):
        x, buffer = x.copy(), x**2
        assert ndimage.gaussian_filter(x, sigma, output=x) is x
        ndimage.uniform_filter(IMAGE, output=buffer)
        return x, buffer, ndimage.gaussian_filter(np.arange(4), sigma, output=float)

    assert_differentiable(f, IMAGE, 0.7)


def test_a_plain_output_is_refused_and_left_as_it_was():
    out = np.zeros((2, 3))
    with pytest.raises(dualad.DerivativeLostError, match="zeros_like"):
        dualad.jacobian(lambda x: ndimage.uniform_filter(x, output=out))(IMAGE)
    assert not out.any()


def test_an_integer_result_is_refused():
    with pytest.raises(dualad.DerivativeLostError, match="output=float"):
        dualad.jacobian(lambda sigma: ndimage.gaussian_filter(np.arange(4), sigma))(0.7)


def test_an_image_that_is_given_as_flat():
    gradient = dualad.grad(lambda x: ndimage.gaussian_filter(x.flat, 1.0).sum())
    assert_allclose(gradient(IMAGE), np.ones_like(IMAGE))
