"""`scipy.spatial` for Duals. Names outside `__all__` are SciPy's own."""

from dualad.scipy._shared.wrapping import passing_through as _passing_through
from dualad.scipy.spatial import distance, transform  # noqa: F401
from dualad.scipy.spatial._trees import KDTree, cKDTree

__all__ = ["KDTree", "cKDTree"]
__getattr__ = _passing_through(__name__)
