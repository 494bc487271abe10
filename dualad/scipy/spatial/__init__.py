"""`scipy.spatial` for Duals. Names outside `__all__` are SciPy's own."""

import scipy.spatial as _scipy

from dualad.scipy._shared.wrapping import passing_through as _passing_through
from dualad.scipy.spatial import distance, transform  # noqa: F401

__all__: list[str] = []
__getattr__ = _passing_through(_scipy)
