"""`scipy.sparse`, with a `linalg` for Duals. A sparse matrix is always a constant."""

import scipy.sparse as _scipy

from dualad.scipy._shared.wrapping import passing_through as _passing_through
from dualad.scipy.sparse import linalg  # noqa: F401

__all__: list[str] = []
__getattr__ = _passing_through(_scipy)
