"""Direct solves."""

from typing import Any

import numpy as np
import scipy.sparse.linalg

from dualad._dual import as_array, constant, value_of, varies
from dualad._errors import DerivativeLostError
from dualad.scipy._shared.systems import Sparse, solved
from dualad.scipy._shared.wrapping import Function, wraps


@wraps(scipy.sparse.linalg.spsolve)
def spsolve(by_scipy: Function, A: Any, b: Any, permc_spec: Any, **_: Any) -> Any:
    """`scipy.sparse.linalg.spsolve`, in a dense right-hand side.

    >>> import dualad, numpy as np, scipy.sparse
    >>> from dualad.scipy.sparse.linalg import spsolve
    >>> a = scipy.sparse.diags_array([2.0, 4.0], format="csc")
    >>> dualad.grad(lambda b: spsolve(a, b).sum())(np.ones(2))
    array([0.5 , 0.25])
    """
    if not scipy.sparse.issparse(A) and varies(as_array(A)):
        raise DerivativeLostError(
            "spsolve has no derivative in the matrix `A`. Use dualad.scipy.linalg.solve or "
            "solve_banded, or dualad.scipy.optimize.root on the residual of the equations."
        )
    if scipy.sparse.issparse(b) or not varies(b := as_array(b)):
        return constant(by_scipy())
    compressed = getattr(A, "format", None) in ("csc", "csr")
    if not compressed or b.ndim not in (1, 2) or A.shape != (len(b), len(b)):
        by_scipy()  # it raises or warns
    matrix = scipy.sparse.csc_array(value_of(A))
    dtype = np.result_type(matrix.dtype, b.dtype, np.float32)
    x = solved(None, b.reshape(len(b), -1), Sparse(matrix, permc_spec)).astype(dtype, copy=False)
    return x[:, 0] if x.shape[1] == 1 else x
