"""`scipy.spatial.distance` for Duals. Names outside `__all__` are SciPy's own."""

from dualad.scipy._shared.wrapping import passing_through as _passing_through
from dualad.scipy.spatial.distance._matrices import cdist, pdist, squareform

__all__ = ["cdist", "pdist", "squareform"]
__getattr__ = _passing_through(__name__)
