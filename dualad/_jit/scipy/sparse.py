"""Sparse matrices that vary. Their data are captured, so their patterns are worked out once."""

from __future__ import annotations

import inspect

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import sparray, spmatrix
from scipy.sparse.linalg import SuperLU

from dualad._dual import plain
from dualad._jit.capture.array import Captured, NotLowered, copied, lifted
from dualad._jit.capture.calls import is_captured, lowers
from dualad._jit.capture.opening import levels_in, opened
from dualad._jit.capture.recorder import recorder
from dualad._jit.lowering.elementwise import stopped, typed
from dualad._jit.lowering.products import by_entries
from dualad._jit.program import FLOAT
from dualad._jit.scipy.objects import PartlyNative
from dualad._tangents.numeric import Array
from dualad.scipy._shared.systems import Solve, System, solved, sparse_lu
from dualad.scipy.sparse import linalg
from dualad.scipy.sparse._matrix import Varying
from dualad.scipy.sparse._matrix import lifted as as_varying
from dualad.scipy.sparse._pattern import Constant, Pattern
from dualad.scipy.sparse._products import times
from dualad.scipy.sparse._storage import Stored, as_buffer
from dualad.scipy.sparse.linalg._direct import _Factored


@lowers(as_buffer)
def _buffer(data: Array) -> Array:
    return data if is_captured(data) else copied(lifted(plain(data)))


@lowers(times)
def _times(data: Array, x: Array, pattern: Pattern) -> Captured:
    return by_entries(lifted(data), *pattern.coords, pattern.rows, lifted(x))


@lowers(Stored._write)
def _write(*args: object) -> object:
    try:
        return opened(Stored._write, inspect.unwrap(Stored._write), args, {})
    except NotLowered:
        raise recorder().refuse("it writes to a sparse matrix. Build it in one call") from None


class _Unfactored(_Factored):
    """The program factors it when it first solves with new data."""

    def __init__(self, a: Varying, ordering: str | None) -> None:
        self._pattern, self._ordering = a._pattern, ordering
        System.__init__(self, a._data[None])  # as one matrix, and with no factors yet

    def factor(self, a: np.ndarray) -> Solve:
        matrix = Varying._new(self._pattern, a[0])
        system = _Factored(matrix, sparse_lu(matrix._value(), self._ordering))
        self.doubtful = system.is_singular()
        return system.factor(a)


def _is_known(A: Constant) -> bool:
    """Whether it is a real sparse matrix whose pattern is the same at every call."""
    is_sparse = issubclass(type(A), sparray | spmatrix)
    return is_sparse and not recorder().is_closed and A.dtype == FLOAT


class _NativeLU(PartlyNative):
    def __init__(self, A: Constant, permc_spec: str | None = None) -> None:
        if not _is_known(A) or A.format != "csc":
            raise NotLowered
        a = as_varying(A)._merged().copy()
        data, system = a._data, _Unfactored(a._with(stopped(a._data)), permc_spec)
        super().__init__(SuperLU, linalg.splu, (A.copy(), permc_spec), {}, _data=data, _lu=system)

    def solve(self, rhs: ArrayLike, trans: str = "N") -> Array:
        b = lifted(rhs)
        if b.dtype.kind == "c" or trans not in ("N", "T") or not b.size:
            return self.whole().solve(rhs, trans)
        columns = typed(b, FLOAT).reshape(len(b), -1)
        return solved(self._data, columns, self._lu, trans == "T").reshape(b.shape).copy("F")


@lowers(linalg.spsolve)
def _spsolve(A: Constant, b: ArrayLike, permc_spec: str | None = None) -> Array:
    """SciPy's own has other ways with a matrix that is singular."""
    b = lifted(b)
    is_usual = b.dtype == FLOAT and getattr(A, "format", None) in ("csr", "csc")
    if not (is_usual and _is_known(A) and levels_in(b, vars(A))):
        raise NotLowered
    x = _NativeLU(A.tocsc(), permc_spec).solve(b)
    return x.reshape(-1) if x.size == len(x) else x


@lowers(linalg.splu)
def _splu(A: Constant, permc_spec: str | None = None) -> _NativeLU:
    factors = _NativeLU(A, permc_spec)
    if isinstance(A, Stored):  # a singular matrix must raise even if nothing is solved with it
        factors.solve(np.ones(A.shape[0]))
    return factors


lowers(linalg.factorized)(lambda A: _splu(A).solve)
