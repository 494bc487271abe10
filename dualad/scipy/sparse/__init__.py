"""`scipy.sparse`, with matrices whose entries vary. Names that are not listed are SciPy's own."""

from dualad.scipy._shared.wrapping import passing_through as _passing_through
from dualad.scipy.sparse import linalg  # noqa: F401
from dualad.scipy.sparse._assembly import (
    block_array,
    block_diag,
    diags,
    diags_array,
    hstack,
    kron,
    vstack,
)
from dualad.scipy.sparse._classes import (
    coo_array,
    coo_matrix,
    csc_array,
    csc_matrix,
    csr_array,
    csr_matrix,
)
from dualad.scipy.sparse._matrix import issparse

__all__ = [
    "block_array",
    "block_diag",
    "coo_array",
    "coo_matrix",
    "csc_array",
    "csc_matrix",
    "csr_array",
    "csr_matrix",
    "diags",
    "diags_array",
    "hstack",
    "issparse",
    "kron",
    "vstack",
]
__getattr__ = _passing_through(__name__)
