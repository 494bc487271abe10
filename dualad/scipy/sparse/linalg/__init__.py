"""`scipy.sparse.linalg` for matrices and vectors that vary. Other names are SciPy's own."""

from dualad.scipy._shared.wrapping import passing_through as _passing_through
from dualad.scipy.sparse.linalg._direct import factorized, splu, spsolve
from dualad.scipy.sparse.linalg._eigen import eigsh, svds
from dualad.scipy.sparse.linalg._exponential import expm_multiply
from dualad.scipy.sparse.linalg._krylov import bicgstab, cg, gmres, minres

__all__ = [
    "bicgstab",
    "cg",
    "eigsh",
    "expm_multiply",
    "factorized",
    "gmres",
    "minres",
    "splu",
    "spsolve",
    "svds",
]
__getattr__ = _passing_through(__name__)
