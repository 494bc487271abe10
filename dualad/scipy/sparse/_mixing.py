"""What happens where a Dual meets one of SciPy's sparse matrices. The core loads it on demand."""

import operator
from collections.abc import Callable

import numpy as np
from scipy.sparse import spmatrix

from dualad._dual import Dual, plain
from dualad._errors import DerivativeLostError
from dualad._frames import sparse_construction
from dualad.scipy.sparse._assembly import hstack, vstack
from dualad.scipy.sparse._classes import csr_array
from dualad.scipy.sparse._matrix import Varying
from dualad.scipy.sparse._pattern import Constant

__all__ = ["as_data", "csr_array", "hstack", "operate", "vstack"]


def operate(
    function: Callable[[object, object], object], x: Dual, matrix: Constant, reflected: bool
) -> object:
    """function(x, matrix), or function(matrix, x) if `reflected`, for +, -, *, / and @."""
    if function is operator.mul and x.ndim and isinstance(matrix, spmatrix):
        return matrix @ x if reflected else x @ matrix
    ours = Varying._lifted(matrix)
    return function(ours, x) if reflected else function(x, ours)


def as_data(x: Dual) -> np.ndarray:
    """The array that scipy.sparse gets for x, if it is on its way to a matrix that can vary.

    `A * k` is never handed over to a scalar Dual k, since that is a `numbers.Number`. SciPy finds
    `A.data * k` itself, and its `_with_data` calls the constructor. So the object in that call
    becomes one of ours, and the rest of the call fills in a spare one. A stays as it is.
    """
    construction = sparse_construction()
    if construction is None:
        raise DerivativeLostError(
            "SciPy's own sparse matrices cannot hold a derivative. Build the matrix with "
            "dualad.scipy.sparse, as in csr_array((data, (row, col))). To scale a constant matrix "
            "A by an array x that varies, write x * A, and for the product, A @ x."
        )
    made = construction.made
    spare = object.__new__(type(made))
    vars(spare).update(vars(made))
    ours = Varying._like(construction.like, x)
    made.__dict__ = {**vars(ours), "_building": (construction, spare)}
    made.__class__ = _UNFINISHED[type(ours)]
    return plain(x).copy()


def _meant(matrix: Varying) -> object:
    """The spare for SciPy's constructor. Any other use shows that it has ended."""
    state = object.__getattribute__(matrix, "__dict__")
    construction, spare = state["_building"]
    if construction.is_asking(2):
        return spare
    del state["_building"]
    object.__setattr__(matrix, "__class__", type(matrix).__base__)
    return matrix


_REDIRECTED = {
    "__getattribute__": lambda self, name: getattr(_meant(self), name),
    "__setattr__": lambda self, name, value: setattr(_meant(self), name, value),
}
_UNFINISHED = {kind: type(kind.__name__, (kind,), _REDIRECTED) for kind in Varying.kinds.values()}
