"""The arithmetic of a sparse matrix whose entries vary.

SciPy does each operation on matrices of ones. That gives the result's pattern, format and class,
or SciPy's own error. The data is then a NumPy expression in the operands' data.
"""

from __future__ import annotations

import abc
import math
import operator
from collections.abc import Callable
from functools import partialmethod
from typing import Self, TypeGuard

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike
from scipy.sparse import coo_array, sparray, spmatrix

from dualad._dual import Dual, holds_duals, operand, value_of, varies
from dualad._dual.interop.neighbours import unlabelled
from dualad._errors import DerivativeLostError
from dualad._tangents.numeric import Array, scatter_add
from dualad._types import Axis, Casting, Order
from dualad.numpy._proxies import original_of
from dualad.scipy.sparse._pattern import LISTED, Constant, Pattern, is_constant, picked
from dualad.scipy.sparse._products import product, times
from dualad.scipy.sparse._storage import Stored, captured_as_a_rule, with_rules


def issparse(x: object) -> TypeGuard[Varying | Constant]:
    """`scipy.sparse.issparse`, which here is true of a matrix that varies too.

    >>> import dualad, numpy as np
    >>> from dualad.scipy.sparse import diags_array, issparse
    >>> issparse(diags_array(dualad.Dual(np.ones(2), np.ones(2))))
    True
    """
    return isinstance(x, Stored) or is_constant(x)


def is_varying(x: object) -> TypeGuard[Varying | Constant]:
    """Whether x is a sparse matrix that SciPy cannot compute with."""
    if is_constant(x):
        return isinstance(getattr(x, "data", None), Dual)
    return isinstance(x, Stored)


def lifted(x: object) -> Varying:
    """A sparse matrix as one of ours, in a format that lists its entries."""
    return Varying._lifted(x)._listed()


def _dense(x: object) -> Array | None:
    """x as a number or an array, or None if it is something that should have its own say."""
    if isinstance(x, np.matrix):
        return np.asarray(x)
    x = unlabelled(x)
    known = holds_duals(x) or isinstance(x, np.ndarray | list | tuple) or np.isscalar(x)
    return operand(x) if known else None


def _entrywise(function: Callable[[Array], Array], linear: bool = False) -> Callable[..., Varying]:
    """A method for a function that takes zero to zero."""

    def method(self: Varying) -> Varying:
        source = self if linear else self._listed()._merged()
        return source._with(function(source._data))

    return method


def _comparison(compare: Callable[..., object]) -> Callable[..., Constant]:
    def method(self: Varying, other: object) -> Constant:
        return compare(
            self._value(), other._value() if isinstance(other, Stored) else value_of(other)
        )

    return method


@with_rules
class Varying(Stored):
    def _at(self, row: np.ndarray, column: np.ndarray) -> Array:
        source = self._listed()._merged()
        return picked(source._data, source._pattern.find(row, column))

    def _combined(self, other: object, shaping: Callable[..., Constant], ufunc: np.ufunc) -> Self:
        """An entrywise function of two sparse matrices, on the pattern that `shaping` gives."""
        a, b = self._listed()._merged(), lifted(other)._merged()
        if a._pattern.same_as(b._pattern):
            return a._with(ufunc(a._data, b._data))
        pattern = listed_pattern(shaping(a._pattern.ones(), b._pattern.ones()))
        return self._new(pattern, ufunc(a._at(*pattern.coords), b._at(*pattern.coords)))

    @captured_as_a_rule
    def _added(self, other: object, ufunc: np.ufunc, reflected: bool = False) -> Varying | Array:
        if issparse(other):
            a, b = (lifted(other), self) if reflected else (self, other)
            return a._combined(b, operator.add, ufunc)
        if (x := _dense(other)) is None:
            return NotImplemented
        if np.ndim(x):
            pair = self.todense(), np.broadcast_to(x, self.shape)
            return ufunc(*pair[:: -1 if reflected else 1])
        if varies(x) or x != 0:
            raise NotImplementedError("adding a nonzero scalar to a sparse array is not supported")
        return -self if reflected and ufunc is np.subtract else self.copy()

    __add__ = partialmethod(_added, ufunc=np.add)
    __radd__ = partialmethod(_added, ufunc=np.add, reflected=True)
    __sub__ = partialmethod(_added, ufunc=np.subtract)
    __rsub__ = partialmethod(_added, ufunc=np.subtract, reflected=True)

    def multiply(self, other: object) -> Self:
        if issparse(other):
            return self._combined(other, lambda a, b: a.multiply(b), np.multiply)
        if (x := _dense(other)) is None:
            return NotImplemented
        if not np.ndim(x):
            return self._with(self._data * x)
        a = self._listed()._merged()
        pattern = listed_pattern(a._pattern.ones().multiply(np.broadcast_to(True, x.shape)))
        factors = np.broadcast_to(x, (pattern.rows, pattern.columns))[pattern.coords]
        return self._new(pattern, a._at(*pattern.coords) * factors)

    def __truediv__(self, other: object) -> Self:
        if issparse(other):
            return self.__rtruediv__(other)
        if (x := _dense(other)) is None:
            return NotImplemented
        a = self.astype(np.promote_types(self.dtype, float), copy=False)  # as SciPy does
        return a.multiply(1 / x)

    def __rtruediv__(self, other: object) -> Self:
        if not issparse(other):
            return NotImplemented
        raise DerivativeLostError(
            "A quotient of sparse matrices is dense, with 0 / 0 at each empty place. Write "
            "A.multiply(B.power(-1)) to divide where both have entries."
        )

    def __imul__(self, other: object) -> Self:
        if issparse(other) or (x := _dense(other)) is None or np.ndim(x):
            return NotImplemented
        self._data *= x
        return self

    def __itruediv__(self, other: object) -> Self:
        x = None if issparse(other) else _dense(other)
        return NotImplemented if x is None or np.ndim(x) else self.__imul__(1 / x)

    def __matmul__(self, other: object) -> Self | Array:
        if issparse(other):
            return self._times_sparse(lifted(other))
        if (x := _dense(other)) is None:
            return NotImplemented
        if not np.ndim(x):
            raise ValueError("Scalar operands are not allowed, use '*' instead")
        if x.ndim > 2:
            raise ValueError("A sparse matrix that varies takes a vector or a matrix, not a stack.")
        if len(x) != self.shape[-1]:
            raise ValueError(f"matmul: dimension mismatch between {self.shape} and {x.shape}")
        a = self._listed() if self.ndim == 2 else self.reshape(1, -1)
        result = times(a._data, x if x.ndim == 2 else x[:, None], a._pattern)
        return result.reshape(self.shape[:-1] + x.shape[1:])[()]

    def __rmatmul__(self, other: object) -> Self | Array:
        if issparse(other):
            return lifted(other) @ self
        if (x := _dense(other)) is None:
            return NotImplemented
        return (self.T @ np.transpose(x)).T

    def _times_sparse(self, other: Varying) -> Self | Array:
        if 1 in (self.ndim, other.ndim):
            a = self.reshape(1, -1) if self.ndim == 1 else self
            result = a._times_sparse(other.reshape(-1, 1) if other.ndim == 1 else other)
            shape = self.shape[:-1] + other.shape[1:]
            return result.reshape(shape) if shape else result.sum()
        a, b = self._listed()._merged(), other.tocsr()._merged()
        pattern = listed_pattern(a._pattern.ones() @ b._pattern.ones())
        return self._new(pattern, product(a._pattern, a._data, b._pattern, b._data, pattern))

    def dot(self, other: object) -> Self | Array:
        return self.multiply(other) if np.isscalar(other) else self @ other

    def power(self, n: float, dtype: DTypeLike | None = None) -> Self:
        if np.ndim(n) or n == 0:
            self._value().power(value_of(n))  # it raises
        a = self._listed()._merged().astype(dtype or self.dtype, copy=False)
        return a._with(a._data**n)

    def astype(
        self, dtype: DTypeLike, casting: Casting = "unsafe", copy: bool = True
    ) -> Self | Constant:
        if np.dtype(dtype) == self.dtype:
            return self.asformat(None, copy)
        if np.dtype(dtype).kind not in "fc":
            return self._value().astype(dtype, casting)
        return self._with(self._data.astype(dtype, casting=casting))._merged()

    def conjugate(self, copy: bool = True) -> Self:
        if self.dtype.kind != "c":
            return self.asformat(None, copy)
        return self._with(np.conjugate(self._data))

    conj = conjugate
    __neg__ = _entrywise(np.negative, linear=True)
    real = property(_entrywise(np.real, linear=True))
    imag = property(_entrywise(np.imag, linear=True))
    __abs__, sqrt, expm1, log1p = map(_entrywise, (np.abs, np.sqrt, np.expm1, np.log1p))
    sin, tan, arcsin, arctan = map(_entrywise, (np.sin, np.tan, np.arcsin, np.arctan))
    sinh, tanh, arcsinh, arctanh = map(_entrywise, (np.sinh, np.tanh, np.arcsinh, np.arctanh))
    __eq__, __ne__ = map(_comparison, (operator.eq, operator.ne))  # type: ignore[assignment]
    __lt__, __le__ = map(_comparison, (operator.lt, operator.le))
    __gt__, __ge__ = map(_comparison, (operator.gt, operator.ge))

    def nonzero(self) -> tuple[np.ndarray, ...]:
        entries = self.tocoo()
        return tuple(index[entries.data != 0] for index in entries.coords)

    def count_nonzero(self, axis: int | None = None) -> int | np.ndarray:
        return self._value().count_nonzero(axis)

    def sum(
        self, axis: Axis = None, dtype: DTypeLike | None = None, out: Array | None = None
    ) -> Array:
        a = self._listed()
        axes = range(self.ndim) if axis is None else normalize_axis_tuple(axis, self.ndim)
        if len(axes) == self.ndim:
            return np.sum(a._data, dtype=dtype, out=out)  # type: ignore[arg-type]
        kept = 1 - axes[0]
        total = scatter_add(a._data, a._pattern.coords[kept], self.shape[kept])
        return np.sum(np.expand_dims(total, axes), axes, dtype, out, isinstance(self, spmatrix))  # type: ignore[arg-type]

    def mean(
        self, axis: Axis = None, dtype: DTypeLike | None = None, out: Array | None = None
    ) -> Array:
        axes = range(self.ndim) if axis is None else normalize_axis_tuple(axis, self.ndim)
        return self.multiply(1 / math.prod(self.shape[i] for i in axes)).sum(axis, dtype, out)

    def trace(self, offset: int = 0) -> Array:
        return self.diagonal(offset).sum()

    def todense(self, order: Order = None, out: Array | None = None) -> Array:
        if isinstance(self, spmatrix):
            raise DerivativeLostError(
                "The result would be an np.matrix, which cannot hold a derivative. Write "
                "A.toarray(), or use the sparse array classes, such as csr_array."
            )
        return self.toarray(order, out)

    def __bool__(self) -> bool:
        return bool(self._value())


def listed_pattern(matrix: Constant) -> Pattern:
    """The sorted pattern of a new matrix of SciPy's."""
    matrix = matrix if matrix.format in LISTED else matrix.tocsr()
    pattern = Pattern.of(matrix)
    return pattern.merged[0] if pattern.merged else pattern


class _LaidOutAsScipys(abc.ABC if isinstance(original_of(coo_array), abc.ABCMeta) else object):  # type: ignore[misc]
    """Python lets an object change its class only to one that is built on the same root."""


@with_rules
class VaryingArray(_LaidOutAsScipys, Varying, sparray):
    """What stands for `csr_array` and its kin."""

    __mul__ = Varying.multiply
    __pow__ = Varying.power

    def __rmul__(self, other: object) -> Varying:
        return lifted(other) * self if issparse(other) else self.multiply(other)


@with_rules
class VaryingMatrix(Varying, spmatrix):
    """What stands for `csr_matrix` and its kin, whose `*` and `**` are those of matrices."""

    def __mul__(self, other: object) -> Varying | Array:
        return self.multiply(other) if _is_number(other) else self.__matmul__(other)

    def __rmul__(self, other: object) -> Varying | Array:
        if issparse(other):
            return lifted(other) * self
        return self.multiply(other) if _is_number(other) else self.__rmatmul__(other)

    def __pow__(self, power: int) -> Varying | Constant:
        ones = self._listed()._pattern.ones()
        if power < 1 or self.shape[0] != self.shape[1]:
            return ones.astype(self.dtype) ** power
        result = self.copy()
        for bit in f"{power:b}"[1:]:
            result = result @ result @ self if bit == "1" else result @ result  # type: ignore[assignment]
        return result

    def getnnz(self, axis: int | None = None) -> int | np.ndarray:
        return self._pattern.numbers.getnnz(axis)

    def getrow(self, i: int) -> Varying | Array:
        return self.asformat("csr")[i]

    def getcol(self, j: int) -> Varying | Array:
        return self.asformat("csr")[:, j]

    def asfptype(self) -> Varying:
        return self


def _is_number(x: object) -> bool:
    return not issparse(x) and (x := _dense(x)) is not None and not np.ndim(x)


Stored.kinds.update({True: VaryingArray, False: VaryingMatrix})
