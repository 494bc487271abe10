"""Fourier transforms of NumPy and SciPy."""

import numpy as np
import pytest
from lowerings import assert_compiles, cases

from dualad.scipy import fft


@pytest.mark.parametrize("module", [np.fft, fft], ids=["numpy", "scipy"])
@cases("""
    fft.fft(z), fft.ifft(x, 8), fft.fft(f, 2, 0, "ortho"), fft.ifft(z, norm="forward")
    fft.rfft(x), fft.rfft(m, 4), fft.rfft(r, 1), fft.irfft(z), fft.irfft(x + 1j * y, 7), \
        fft.irfft(m, 4, 0)
    fft.fft2(c), fft.ifftn(m, (2, 6), (0, 1)), fft.rfftn(c), fft.irfft2(m * z), \
        fft.irfftn(c, (3, 5), (-1, 0))
    np.angle(fft.rfft(long - 0.6)[[0, -1]])
    fft.fft(h), fft.rfft(i8), np.fft.fftn(m, axes=(0, 0)), fft.hfft(z)
""")
def test_transforms(source, module):
    assert_compiles(source, native=False, fft=module, points=("usual", "signed", "nan", "inf"))
