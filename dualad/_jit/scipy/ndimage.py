"""The filters of `dualad.scipy.ndimage` that are convolutions."""

from dualad._jit.scipy.convolutions import register
from dualad.scipy import ndimage

register(ndimage.convolve, ndimage.correlate, ndimage.gaussian_filter, ndimage.uniform_filter)
