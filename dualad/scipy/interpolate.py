"""`scipy.interpolate` for Duals. `CubicSpline` carries derivatives; the rest are SciPy's own."""

import scipy.interpolate as _scipy

from dualad.scipy._splines import CubicSpline
from dualad.scipy._wrapping import passing_through as _passing_through

__all__ = ["CubicSpline"]
__getattr__ = _passing_through(_scipy)
