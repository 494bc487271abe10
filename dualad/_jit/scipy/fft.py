"""The transforms of `dualad.scipy.fft` that NumPy has too."""

from dualad._jit.lowering.fourier import register
from dualad.scipy import fft

register(fft)
