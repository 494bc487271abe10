import numpy as np
import pytest
import scipy.fft
from numpy.testing import assert_allclose
from operators import assert_adjoint, assert_differentiable, noise

import dualad
from dualad.scipy import fft
from dualad.scipy.fft._transforms import real_transform


@pytest.mark.parametrize("name", fft.__all__)
def test_every_transform_with_lengths_axes_and_norm(name):
    x = noise((3, 2, 2), float if name.startswith(("rfft", "ihfft")) else complex)
    options = {"s": (-1, 5), "axes": (2, 0)} if name[-1] in "2n" else {"n": 5, "axis": 0}
    options = {"axes": 0} if "shift" in name else options | {"norm": "forward"}
    assert_differentiable(lambda x: getattr(fft, name)(x, **options), x, order=1)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: fft.rfftn(x, 3, workers=2),
        lambda x: fft.irfftn(x, axes=0),
        lambda x: fft.fftn(x, axes=()),
        lambda x: fft.idctn(x, 3, (2,), orthogonalize=True),
        lambda x: fft.dst(x * 1j, orthogonalize=True),
        lambda x: fft.dct([x[0, 0], 1.0, x[1, 1] ** 2], 1),
        lambda x: fft.dctn(x, overwrite_x=True),
    ],
)
def test_other_spellings(f):
    assert_differentiable(lambda x: f(np.sin(x)), noise((2, 4)))


@pytest.mark.parametrize("name", ["dct", "idct", "dst", "idst"])
@pytest.mark.parametrize("type", [1, 2, 3, 4])
def test_adjoints(name, type):
    for norm in None, "ortho", "forward":
        for orthogonalize in None, True, False:
            assert_adjoint(real_transform(name, (3, 4), type, norm, None, orthogonalize))


@pytest.mark.parametrize("name", ["rfft", "dct"])
def test_single_precision_stays(name):
    x = noise(5).astype(np.float32)
    for result in dualad.jvp(getattr(fft, name), (x,), (x,)):
        assert_allclose(result, getattr(scipy.fft, name)(x), atol=1e-6, strict=True)


def test_errors_are_scipys():
    with pytest.raises(ValueError, match="unique"):
        dualad.jacobian(lambda x: fft.dctn(x, axes=(0, 0)))(np.ones(3))
