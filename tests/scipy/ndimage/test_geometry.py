import numpy as np
import pytest
import scipy.fft
import scipy.ndimage
import scipy.signal
from numpy.testing import assert_allclose
from operators import assert_adjoint, assert_differentiable, noise

import dualad
from dualad.scipy import ndimage
from dualad.scipy.ndimage import _splines

MODES = ["reflect", "constant", "nearest", "mirror", "wrap", "grid-constant", "grid-wrap"]
IMAGE = noise((3, 4))
POINTS = np.array([[0.3, 1.8, -0.4, 2.2, 31.3, -17.7], [1.4, 2.9, 0.7, 3.3, -0.2, 1e6 + 0.2]])


@pytest.mark.parametrize(("mode", "order"), [*zip(MODES, [5, 3, 3, 2, 4, 3, 1]), ("constant", 0)])
def test_in_the_image_the_points_and_cval(mode, order):
    def f(x, points, cval):
        return ndimage.map_coordinates(x, points, None, order, mode, cval)

    assert_differentiable(f, IMAGE, POINTS, 0.3, tolerance=1e-5)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("order", range(6))
def test_the_tangent_is_scipys_result_on_edges_and_ties_too(mode, order):
    for f in (
        lambda x: ndimage.shift(x, (4, -1.5), order=order, mode=mode, prefilter=order != 2),
        lambda x: ndimage.affine_transform(
            x, [[0.1, 0.7], [-3, 0.1]], -0.1, None, None, order, mode
        ),
    ):
        assert_allclose(*dualad.jvp(f, (IMAGE,), (IMAGE,)), atol=1e-12)


@pytest.mark.filterwarnings("ignore:The behavior of affine_transform with a 1-D array")
@pytest.mark.parametrize(
    ("f", "x", "geometry"),
    [
        (lambda x, d: ndimage.shift(x, d), noise((2, 3), complex), 0.3),
        (lambda x, d: ndimage.shift(x, (d, 0.0), mode="mirror"), noise((3, 1)), 0.3),
        (lambda x, a: ndimage.rotate(x, a, mode="nearest"), noise((2, 3)), 25.0),
        (lambda x, a: ndimage.rotate(x, a, (-1, 0), False), noise((3, 2, 3)), 25.0),
        (lambda x, m: ndimage.affine_transform(x, m, m[0], (2, 2)), IMAGE, [0.8, 1.1]),
        (lambda x, m: ndimage.affine_transform(x, m, 0.3, (2,)), IMAGE, [[0.8], [1.1]]),
        (lambda x, m: ndimage.affine_transform(x, [m, [0, 1]]), noise(3), [0.8, 0.3]),
    ],
    ids=["complex", "one-axis", "reshaped", "planes", "diagonal", "line", "homogeneous"],
)
def test_geometry(f, x, geometry):
    assert_differentiable(f, x, geometry)


def test_the_third_derivative_of_a_cubic():
    def f(t):
        return ndimage.map_coordinates((np.arange(61.0) - 30) ** 3, [[t]])

    assert_allclose(dualad.derivative(f, 3)(30.3), 6)


def test_both_end_pixels_take_their_slope_from_inside():
    def f(t):
        return ndimage.map_coordinates([0.0, 1.0, 4.0], t[None], order=1).sum()

    assert_allclose(dualad.grad(f)(np.array([0.0, 2.0])), [1, 3])


def test_a_point_that_is_missing_spoils_no_other():
    def f(x, t):
        return ndimage.map_coordinates(x, t[None], order=1, cval=np.nan)[0]

    slopes = dualad.grad(f, (0, 1))(np.array([0.0, 2.0]), np.array([0.25, np.nan, np.inf]))
    assert_allclose(np.concatenate(slopes), [0.75, 0.25, 2, 0, 0])


@pytest.mark.parametrize("order", [2, 5])
def test_adjoints(order, monkeypatch):
    for mode in MODES:
        assert_adjoint(_splines.prefilter_of((_splines._SHORT + 1, 3), order, mode))
    monkeypatch.setattr(_splines, "_BLOCK", 100)
    corners, fractions = np.array([[0, 1, 9], [9, 0, 8]]), list(noise((2, 6)) % 1)
    assert_adjoint(_splines.sampling((7, 8), order, corners, fractions, [0, 1]))


def test_scipys_own_names_serve_under_adopt():
    def f(x, angle):
        x = scipy.ndimage.gaussian_filter(scipy.ndimage.rotate(x, angle), angle / 35)
        return scipy.fft.dct(scipy.signal.filtfilt([1, 2], [angle, 3], x, padlen=1))

    with dualad.adopt(scipy):
        assert_differentiable(f, noise((2, 3)), 25.0)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    "f",
    [
        lambda x: ndimage.shift(x, np.uint8(2), mode="mirror"),
        lambda x: ndimage.gaussian_filter(x, np.uint8(2), 1),
    ],
)
def test_unsigned_options_act_on_the_derivative_as_on_the_value(f):
    x = np.cos(np.arange(7.0))
    assert_allclose(dualad.jacobian(f)(x) @ x, f(x), atol=1e-14)
