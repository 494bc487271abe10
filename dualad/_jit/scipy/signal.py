"""The convolutions of `dualad.scipy.signal`."""

from dualad._jit.scipy.convolutions import register
from dualad.scipy import signal

register(signal.convolve, signal.correlate, signal.convolve2d)
