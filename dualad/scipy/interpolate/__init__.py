"""`scipy.interpolate` for Duals. Names outside `__all__` are SciPy's own."""

from dualad.scipy._shared.wrapping import passing_through as _passing_through
from dualad.scipy.interpolate._bsplines import BSpline, make_interp_spline, splev
from dualad.scipy.interpolate._piecewise import (
    Akima1DInterpolator,
    CubicHermiteSpline,
    CubicSpline,
    PchipInterpolator,
)
from dualad.scipy.interpolate._samples import RegularGridInterpolator, interp1d
from dualad.scipy.interpolate._surfaces import RectBivariateSpline

__all__ = [
    "Akima1DInterpolator",
    "BSpline",
    "CubicHermiteSpline",
    "CubicSpline",
    "PchipInterpolator",
    "RectBivariateSpline",
    "RegularGridInterpolator",
    "interp1d",
    "make_interp_spline",
    "splev",
]
__getattr__ = _passing_through(__name__)
