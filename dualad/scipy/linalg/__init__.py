"""`scipy.linalg` for Duals. The names in `__all__` carry derivatives; the rest are SciPy's own."""

from dualad.scipy._shared.wrapping import passing_through as _passing_through
from dualad.scipy.linalg._decompositions import cho_factor, cholesky, ldl, lu, lu_factor
from dualad.scipy.linalg._eigen import eig, eigh, eigvals, eigvalsh
from dualad.scipy.linalg._equations import (
    solve_continuous_are,
    solve_continuous_lyapunov,
    solve_discrete_are,
    solve_discrete_lyapunov,
    solve_sylvester,
)
from dualad.scipy.linalg._inverses import det, inv, lstsq, norm, pinv
from dualad.scipy.linalg._matrix_functions import expm, fractional_matrix_power, logm, sqrtm
from dualad.scipy.linalg._orthogonal import orthogonal_procrustes, polar, qr, svd, svdvals
from dualad.scipy.linalg._solves import (
    cho_solve,
    lu_solve,
    solve,
    solve_banded,
    solve_triangular,
    solveh_banded,
)
from dualad.scipy.linalg._structured import block_diag, circulant, toeplitz
from dualad.scipy.linalg._tridiagonal import eigh_tridiagonal, eigvalsh_tridiagonal

__all__ = [
    "block_diag",
    "cho_factor",
    "cho_solve",
    "cholesky",
    "circulant",
    "det",
    "eig",
    "eigh",
    "eigh_tridiagonal",
    "eigvals",
    "eigvalsh",
    "eigvalsh_tridiagonal",
    "expm",
    "fractional_matrix_power",
    "inv",
    "ldl",
    "logm",
    "lstsq",
    "lu",
    "lu_factor",
    "lu_solve",
    "norm",
    "orthogonal_procrustes",
    "pinv",
    "polar",
    "qr",
    "solve",
    "solve_banded",
    "solve_continuous_are",
    "solve_continuous_lyapunov",
    "solve_discrete_are",
    "solve_discrete_lyapunov",
    "solve_sylvester",
    "solve_triangular",
    "solveh_banded",
    "sqrtm",
    "svd",
    "svdvals",
    "toeplitz",
]
__getattr__ = _passing_through(__name__)
