"""Fourier transforms of NumPy and SciPy."""

import numpy as np
import pytest
from compiling import assert_replays, only_path, points
from lowerings import assert_compiles, cases

import dualad
from dualad.scipy import fft

POINTS = "usual", "signed", "nan", "inf"


@pytest.mark.parametrize("module", [np.fft, fft], ids=["numpy", "scipy"])
@cases("""
    fft.fft(z), fft.ifft(x, 8), fft.fft(f, 2, 0, "ortho"), fft.ifft(z, norm="forward")
    fft.rfft(x), fft.rfft(m, 4), fft.rfft(r, 1), fft.irfft(z), fft.irfft(x + 1j * y, 7), \
        fft.irfft(m, 4, 0)
    fft.fft2(c), fft.ifftn(m, (2, 6), (0, 1)), fft.rfftn(c), fft.irfft2(m * z), \
        fft.irfftn(c, (3, 5), (-1, 0))
    np.angle(fft.rfft(long - 0.6)[[0, -1]])
    fft.fft2(f).ravel("K"), fft.irfft(f, axis=0).ravel("K")
    fft.fft(h), fft.irfft(fft.rfft(h), 6), fft.rfft(x, 1), fft.irfft(z, 1), fft.irfft(z, 2)
""")
def test_native(source, module):
    assert_compiles(source, fft=module, points=POINTS, order=1 + (module is fft))


@cases("fft.rfft(i8), np.fft.fftn(m, axes=(0, 0)), fft.hfft(z)")
def test_others(source):
    assert_compiles(source, native=False, fft=fft, points=POINTS)


@pytest.mark.parametrize("count", [2, 40])
def test_many_directions(count):
    """The directions lie outside the parts of a complex number, or between them."""

    def f(x):
        return np.fft.irfft(np.fft.rfft(x[:3] * x.sum()) ** 2, 3)

    for transform in dualad.jacobian, lambda f: dualad.hessian(lambda x: np.sum(f(x) ** 2)):
        assert_replays(f, transform, points(4, count + 1))


def test_threads_share_a_large_stack():
    def f(x):
        return np.sum(np.cos(np.fft.fftn(x).imag / 99))

    quick = assert_replays(f, dualad.grad, points(4, (30, 50, 45)))
    assert only_path(quick).executable.table.is_shared
