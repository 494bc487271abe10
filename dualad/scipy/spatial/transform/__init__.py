"""`scipy.spatial.transform` for Duals. Names outside `__all__` are SciPy's own."""

import scipy.spatial.transform as _scipy

from dualad.scipy._shared.wrapping import passing_through as _passing_through
from dualad.scipy.spatial.transform._rotation import Rotation

__all__ = ["Rotation"]
__getattr__ = _passing_through(_scipy)
