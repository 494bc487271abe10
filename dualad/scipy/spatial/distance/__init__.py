"""`scipy.spatial.distance` for Duals. Names outside `__all__` are SciPy's own."""

import scipy.spatial.distance as _scipy

from dualad.scipy._shared.wrapping import passing_through as _passing_through

__all__: list[str] = []
__getattr__ = _passing_through(_scipy)
