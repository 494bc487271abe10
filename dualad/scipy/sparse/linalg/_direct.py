"""Direct solves. One factorization serves the value, every tangent and the adjoint."""

import functools
from collections.abc import Callable

import numpy as np
import scipy.sparse.linalg
from numpy.typing import ArrayLike
from scipy.sparse import SparseEfficiencyWarning
from scipy.sparse.linalg import SuperLU

from dualad._dual import as_array, constant, holds_duals, plain, varies
from dualad._errors import NonsmoothWarning, warn_user
from dualad._tangents import Tangent
from dualad._tangents.numeric import Array
from dualad.scipy._shared.results import Withheld
from dualad.scipy._shared.systems import Solve, Sparse, solved, sparse_lu
from dualad.scipy._shared.wrapping import Function
from dualad.scipy.sparse._calls import wraps_sparse
from dualad.scipy.sparse._classes import built, csc_array
from dualad.scipy.sparse._matrix import Varying, issparse, lifted
from dualad.scipy.sparse._pattern import Constant, holding
from dualad.scipy.sparse._products import data_times
from dualad.scipy.sparse.linalg._pivots import pivots

# A solution that one step of refinement moves by this part of its size has hardly any digits.
_NO_DIGITS = 0.01


class _Factored(Sparse):
    """The `a` of `solved` is the matrix's data."""

    def __init__(self, a: Varying, lu: SuperLU) -> None:
        self._pattern, self._lu = a._pattern, lu
        self._matrix = holding(a._pattern.numbers, plain(a._data))
        super().__init__(self._matrix)

    def factor(self, a: Constant) -> Solve:
        return self._solving(self._lu, a.dtype)

    def times(self, da: Tangent, x: Array, transposed: bool) -> Tangent:
        pattern = self._pattern.transposed if transposed else self._pattern
        if x.ndim == 2:
            return data_times(da, x, pattern)
        side_by_side = np.moveaxis(x, -2, 0)  # under nesting there is a stack of solutions
        product = data_times(da, side_by_side.reshape(pattern.rows, -1), pattern)
        return product.reshape(side_by_side.shape).transpose((*range(1, x.ndim - 1), 0, x.ndim - 1))

    def is_singular(self) -> bool:
        """Rounding seldom leaves a pivot exactly zero. This test does not mind scaled rows."""
        b = np.random.default_rng(0).uniform(1, 2, self._pattern.rows).astype(self._matrix.dtype)
        with np.errstate(all="ignore"):
            x = self._lu.solve(b)
            change = abs(self._lu.solve(b - self._matrix @ x)).max(initial=0)
        return bool(change > _NO_DIGITS * abs(x).max(initial=0))


class _Factors:
    """What `splu` returns: SciPy's `SuperLU`, but that its matrix and vectors may vary."""

    def __init__(self, a: Varying, lu: SuperLU) -> None:
        self._a, self._lu = a, lu

    __class__ = property(lambda self: SuperLU)  # type: ignore[assignment]
    shape = property(lambda self: self._lu.shape)
    nnz = property(lambda self: self._lu.nnz)
    perm_r = property(lambda self: self._lu.perm_r)
    perm_c = property(lambda self: self._lu.perm_c)

    @functools.cached_property
    def _system(self) -> _Factored:
        system = _Factored(self._a, self._lu)
        if system.is_singular():
            warn_user(
                NonsmoothWarning(
                    "The sparse matrix is singular to working precision, so neither the solution "
                    "nor its derivative means much. Fix enough unknowns, or add a small diagonal."
                )
            )
        return system

    def solve(self, rhs: ArrayLike, trans: str = "N") -> Array:
        data = self._a._data
        if not varies(data) and not holds_duals(rhs):
            return self._lu.solve(rhs, trans)
        b = as_array(rhs)
        usual = b.ndim in (1, 2) and len(b) == self.shape[0] and trans in ("N", "T", "H")
        if not usual or not np.can_cast(b.dtype, data.dtype):
            self._lu.solve(plain(b), trans)  # it raises, but for a letter in lower case
        trans, columns = trans.upper(), (b if b.ndim == 2 else b[:, None]).astype(data.dtype)
        columns = columns.conj() if trans == "H" else columns
        x = solved(data if varies(data) else None, columns, self._system, trans != "N")
        return constant((x.conj() if trans == "H" else x).reshape(b.shape))

    @functools.cached_property
    def L(self) -> Constant | Withheld:
        if not varies(self._a._data):
            return self._lu.L
        return _Triangle("L", lambda: np.ones(self.shape[0], self._a.dtype))

    @functools.cached_property
    def U(self) -> Constant | Withheld:
        if not varies(self._a._data):
            return self._lu.U
        self._system  # noqa: B018 (it warns of a singular matrix)
        return _Triangle("U", functools.cache(functools.partial(pivots, self._a, self._lu)))


class _Triangle(Withheld):
    """A factor of a matrix that varies. Its main diagonal alone can be read."""

    def __init__(self, name: str, diagonal: Callable[[], Array]) -> None:
        super().__init__(f"`{name}` of splu, apart from {name}.diagonal(),")
        self._diagonal = diagonal

    def diagonal(self, k: int = 0) -> Array:
        return self._refuse() if k else self._diagonal().copy()


def _as_floats(A: object, formats: tuple[str, ...], complaint: str) -> Varying:
    """A private copy in CSC format, with SciPy's warning if it came in none of `formats`."""
    if not issparse(A) or A.format not in formats:
        warn_user(SparseEfficiencyWarning(complaint))
    a = lifted(A if issparse(A) else csc_array(A)).asformat("csc")._merged()
    return a._with(a._data.astype(np.promote_types(a.dtype, np.float32)))


@wraps_sparse(scipy.sparse.linalg.splu, needed=lambda x: True)
def splu(by_scipy: Function, A: object, **_: object) -> _Factors:
    """`scipy.sparse.linalg.splu`. Its `solve` and `U.diagonal()` have derivatives.

    >>> from dualad.scipy.sparse import diags_array
    >>> def log_determinant(x):
    ...     return np.log(abs(splu(diags_array(x, format="csc")).U.diagonal())).sum()
    >>> dualad.grad(log_determinant)(np.array([2.0, 4.0]))
    array([0.5 , 0.25])
    """
    a = _as_floats(A, ("csc",), "splu converted its input to CSC format")
    return _Factors(a, by_scipy(A=a._value()))


@wraps_sparse(scipy.sparse.linalg.factorized, needed=lambda x: True)
def factorized(by_scipy: Function, A: object) -> Callable[..., Array]:
    """`scipy.sparse.linalg.factorized`, in the matrix and in each right-hand side.

    >>> from dualad.scipy.sparse import diags_array
    >>> solve = factorized(diags_array([2.0, 4.0], format="csc"))
    >>> dualad.grad(lambda b: solve(solve(b)).sum())(np.ones(2))
    array([0.25  , 0.0625])
    """
    return splu(A).solve


@wraps_sparse(scipy.sparse.linalg.spsolve)
def spsolve(
    by_scipy: Function, A: object, b: object, permc_spec: str | None, **_: object
) -> Array | Varying:
    """`scipy.sparse.linalg.spsolve`, in the matrix and the right-hand side.

    >>> from dualad.scipy.sparse import diags_array
    >>> dualad.grad(lambda k: spsolve(diags_array(k, format="csc"), [1, 4]).sum())([1, 4])
    [np.float64(-1.0), np.float64(-0.25)]
    """
    a = _as_floats(A, ("csc", "csr"), "spsolve requires A be CSC or CSR matrix format")
    rhs = b.toarray() if issparse(b) else as_array(b)
    if rhs.ndim not in (1, 2) or a.shape != (len(rhs), len(rhs)):
        raise ValueError(
            f"spsolve needs a square matrix and a right-hand side with as many rows, not shapes "
            f"{a.shape} and {rhs.shape}."
        )
    dtype = np.promote_types(a.dtype, rhs.dtype)
    a = a.astype(np.promote_types(dtype, float), copy=False)
    lu = sparse_lu(a._value(), permc_spec)
    x = _Factors(a, lu).solve(rhs.astype(a.dtype, copy=False)).astype(dtype, copy=False)
    if x.ndim == 1 or x.shape[1] == 1:
        return x.reshape(-1)
    if not issparse(b):
        return x
    return built(type(a._pattern.numbers), x).asformat(
        "csr" if issparse(A) and A.format == "csr" else None
    )
