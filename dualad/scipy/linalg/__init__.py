"""`scipy.linalg` for Duals. The names in `__all__` carry derivatives; the rest are SciPy's own."""

import scipy.linalg as _scipy

from dualad.scipy._shared.wrapping import passing_through as _passing_through
from dualad.scipy.linalg._decompositions import cho_factor, cholesky, eigh, ldl, lu_factor
from dualad.scipy.linalg._matrix_functions import block_diag, expm, sqrtm
from dualad.scipy.linalg._solves import (
    cho_solve,
    lu_solve,
    solve,
    solve_banded,
    solve_continuous_lyapunov,
    solve_triangular,
)

__all__ = [
    "block_diag",
    "cho_factor",
    "cho_solve",
    "cholesky",
    "eigh",
    "expm",
    "ldl",
    "lu_factor",
    "lu_solve",
    "solve",
    "solve_banded",
    "solve_continuous_lyapunov",
    "solve_triangular",
    "sqrtm",
]
__getattr__ = _passing_through(_scipy)
