"""`scipy.interpolate` for Duals. `CubicSpline` carries derivatives; the rest are SciPy's own."""

import scipy.interpolate as _scipy

from dualad.scipy._shared.wrapping import passing_through as _passing_through
from dualad.scipy.interpolate._splines import CubicSpline

__all__ = ["CubicSpline"]
__getattr__ = _passing_through(_scipy)
