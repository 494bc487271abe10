"""`scipy.ndimage` for Duals. Names outside `__all__` are SciPy's own."""

from dualad.scipy._shared.wrapping import passing_through as _passing_through
from dualad.scipy.ndimage._filters import convolve, correlate, gaussian_filter, uniform_filter
from dualad.scipy.ndimage._geometry import affine_transform, map_coordinates, rotate, shift

__all__ = [
    "affine_transform",
    "convolve",
    "correlate",
    "gaussian_filter",
    "map_coordinates",
    "rotate",
    "shift",
    "uniform_filter",
]
__getattr__ = _passing_through(__name__)
