"""`scipy.signal` for Duals. Names outside `__all__` are SciPy's own."""

from dualad.scipy._shared.wrapping import passing_through as _passing_through
from dualad.scipy.signal._convolutions import convolve, convolve2d, correlate, fftconvolve
from dualad.scipy.signal._filters import filtfilt, freqz, lfilter, sosfilt

__all__ = [
    "convolve",
    "convolve2d",
    "correlate",
    "fftconvolve",
    "filtfilt",
    "freqz",
    "lfilter",
    "sosfilt",
]
__getattr__ = _passing_through(__name__)
