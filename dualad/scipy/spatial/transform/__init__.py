"""`scipy.spatial.transform` for Duals. Names outside `__all__` are SciPy's own."""

from dualad.scipy._shared.wrapping import passing_through as _passing_through
from dualad.scipy.spatial.transform._rotation import Rotation

__all__ = ["Rotation"]
__getattr__ = _passing_through(__name__)
