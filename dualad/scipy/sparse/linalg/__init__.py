"""`scipy.sparse.linalg` for Duals. `spsolve` carries derivatives; the rest are SciPy's own."""

import scipy.sparse.linalg as _scipy

from dualad.scipy._shared.wrapping import passing_through as _passing_through
from dualad.scipy.sparse.linalg._direct import spsolve

__all__ = ["spsolve"]
__getattr__ = _passing_through(_scipy)
