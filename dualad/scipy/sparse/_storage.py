"""A sparse matrix whose entries vary, as far as it only stores and moves them."""

from __future__ import annotations

import functools
import inspect
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy.sparse import sparray

from dualad._dual import as_array, constant, plain, value_of, varies
from dualad._dual.context import capturable
from dualad._errors import DerivativeLostError
from dualad._frames import Caller, caller, callers
from dualad._tangents.numeric import Array, Shape, scatter_add
from dualad._types import Order
from dualad.scipy.sparse._pattern import (
    EDITABLE,
    LISTED,
    Constant,
    Pattern,
    holding,
    is_constant,
    picked,
)

Kind = TypeVar("Kind", bound=type)

as_buffer = capturable(constant)
captured_as_a_rule = functools.partial(capturable, is_rule=True)
# A capture may make a call on a copy of the matrix, so none that changes it is among its rules.
_AS_THEY_ARE = {"sum_duplicates", "sort_indices", "eliminate_zeros", "setdiag", "__setitem__"}
_AS_THEY_ARE |= {"__imul__", "__itruediv__", "__init__", "__array__", "__repr__", "__bool__"}


def with_rules(cls: Kind) -> Kind:
    """Let a capture follow the public methods and the operators of a class."""
    for name, x in [*vars(cls).items()]:
        is_public = name.startswith("__") or not name.startswith("_")
        if is_public and inspect.isfunction(x) and name not in _AS_THEY_ARE:
            setattr(cls, name, captured_as_a_rule(x))
    return cls


def _in_sparse_operator(stack: Iterable[Caller]) -> bool:
    """Whether SciPy is working on an operator, which it can still hand over to us."""
    in_sparse = itertools.takewhile(Caller.is_in_sparse, stack)
    return any(x.function in ("__mul__", "__matmul__", "__truediv__") for x in in_sparse)


def _conversion(format: str) -> Callable[..., Stored]:
    def convert(self: Stored, *args: object, **kwargs: object) -> Stored:
        move = operator.methodcaller(f"to{format}", *args, **kwargs)
        kept = format == self.format or (self.format in ("csr", "csc") and format in LISTED)
        return self._moved(move, keeps_duplicates=kept)

    return convert


def _index_array(name: str) -> property:
    def read(self: Stored) -> object:
        arrays = getattr(self._pattern.numbers, name)
        return tuple(map(_read_only, arrays)) if type(arrays) is tuple else _read_only(arrays)

    return property(read)


def _read_only(array: np.ndarray) -> np.ndarray:
    return np.broadcast_to(array, array.shape)


@with_rules
class Stored:
    """A constant pattern, and a vector that holds the entry for each of the pattern's numbers."""

    kinds: ClassVar[dict[bool, type]] = {}  # the concrete class, by whether it is an array
    __array_priority__ = 20_000  # above a Dual's: every operator with an array is ours

    def __init__(self, pattern: Pattern, data: Array) -> None:
        self._pattern, self._data = pattern, data

    @classmethod
    def _new(cls, pattern: Pattern, data: Array) -> Self:
        return cls.kinds[isinstance(pattern.numbers, sparray)](pattern, as_buffer(data))

    @classmethod
    def _lifted(cls, matrix: Stored | Constant) -> Self:
        """Any sparse matrix as one of ours. One of SciPy's is copied."""
        if isinstance(matrix, cls):
            return matrix
        matrix = matrix.tocsr() if matrix.format in EDITABLE else matrix
        return cls._like(matrix, matrix.data)  # which may be a Dual, after `A.data = x`

    @classmethod
    def _like(cls, matrix: Constant, data: Array) -> Self:
        """A copy of one of SciPy's matrices, with other data."""
        own = cls._new(Pattern.of(holding(matrix, plain(data)).copy()), data.flatten())
        if matrix.format == "bsr" and not matrix.has_canonical_format:
            return cls._gathered(own._pattern.numbers.tocoo(), own._data)
        return own

    @classmethod
    def _gathered(cls, numbers: Constant, data: Array) -> Self:
        """The matrix that has the entry of `data` in place of each number."""
        if numbers.format in EDITABLE:
            return cls._new(Pattern(numbers, len(data)), data.copy())
        return cls._new(Pattern.of(numbers), picked(data, numbers.data.ravel()))

    def _moved(self, move: Callable[[Constant], Constant], keeps_duplicates: bool = False) -> Self:
        """The result of a SciPy operation that only moves entries. It must leave its argument.

        The result shares its data with this matrix where SciPy's does.
        """
        source = self if keeps_duplicates else self._merged()
        old = source._pattern.numbers
        new = move(old)
        if new is old:
            return source
        if new.format not in EDITABLE and old.format not in EDITABLE:
            if new.data.size == old.data.size and np.may_share_memory(new.data, old.data):
                return self._new(Pattern.of(new), source._data)
        return self._gathered(new, source._data)

    def _merged(self) -> Self:
        """With duplicates summed, in the same format."""
        if self._pattern.merged is None:
            return self
        pattern, places = self._pattern.merged
        return self._new(pattern, scatter_add(self._data, places, pattern.count))

    def _listed(self) -> Self:
        """In a format whose data lists the entries."""
        if self.format in LISTED:
            return self
        return self._gathered(self._pattern.numbers.tocsr(), self._data)

    def _with(self, data: Array) -> Self:
        pattern = self._pattern
        if self.format in EDITABLE:  # a write changes its numbers in place
            pattern = Pattern(pattern.numbers.copy(), pattern.count)
        return self._new(pattern, data)

    def _filled(self, data: np.ndarray) -> Constant:
        numbers = self._pattern.numbers
        if self.format in EDITABLE:
            numbers = numbers.tocsr()
            return holding(numbers, picked(data, numbers.data)).asformat(self.format)
        return holding(numbers, data).copy()

    def _value(self) -> Constant:
        """SciPy's own matrix with the same values, as new memory."""
        return self._filled(value_of(self._data))

    def _map_leaves(self, visit: Callable[[Array], Array]) -> Self | Constant:
        """How `stop_gradient` and its kin look inside."""
        data = visit(self._data)
        return self._with(data) if varies(data) else self._filled(plain(data))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        """A 0-d object array, as for SciPy's. That makes SciPy's operators defer to ours."""
        if caller().module.startswith("scipy."):
            if not _in_sparse_operator(callers()):
                raise DerivativeLostError(
                    "This function of SciPy's cannot take a sparse matrix that varies. Use the "
                    "functions of dualad.scipy.sparse, or the varying matrix's own methods, as in "
                    "varying.multiply(constant). Where the value is enough, as for a "
                    "preconditioner, pass dualad.stop_gradient(A)."
                )
        box = np.empty((), object)
        box[()] = self
        return box

    def __repr__(self) -> str:
        return (
            f"<{self.format} sparse {'array' if isinstance(self, sparray) else 'matrix'} of dtype "
            f"'{self.dtype}' with {self.nnz} stored elements that vary and shape {self.shape}>"
        )

    # What is stored

    shape = property(lambda self: self._pattern.shape)
    ndim = property(lambda self: len(self.shape))
    format = property(lambda self: self._pattern.numbers.format)
    nnz = size = property(lambda self: self._pattern.numbers.nnz)
    dtype = property(lambda self: self._data.dtype)
    has_canonical_format = property(lambda self: self._pattern.merged is None)
    has_sorted_indices = property(lambda self: self._pattern.numbers.has_sorted_indices)
    row, col, coords = map(_index_array, ("row", "col", "coords"))
    indices, indptr, offsets = map(_index_array, ("indices", "indptr", "offsets"))

    @property
    def data(self) -> Array:
        if self.format in EDITABLE:
            raise AttributeError(f"A varying {self.format} matrix has no data. Call tocsr() first.")
        return self._data.reshape(self._pattern.numbers.data.shape)

    @data.setter
    def data(self, new: ArrayLike) -> None:
        data = as_array(new)
        if data.shape != self.data.shape:
            raise ValueError(f"data must have shape {self.data.shape}, not {data.shape}")
        self._data = as_buffer(data.reshape(-1))

    def sum_duplicates(self) -> None:
        vars(self).update(vars(self._merged()))

    def sorted_indices(self) -> Self:
        return self._moved(lambda numbers: numbers.sorted_indices(), keeps_duplicates=True)

    def sort_indices(self) -> None:
        if not self.has_sorted_indices:
            vars(self).update(vars(self.sorted_indices()))

    def eliminate_zeros(self) -> None:
        """An entry that is zero may still vary, so it stays."""

    def copy(self) -> Self:
        return self._with(self._data.copy())

    # Formats and shapes

    def asformat(self, format: str | None, copy: bool = False) -> Self:
        if format is None or format == self.format:
            return self.copy() if copy else self
        if not hasattr(self, f"to{format}"):
            raise ValueError(f"Format {format} is unknown.")
        return getattr(self, f"to{format}")(copy=copy)

    tocoo, tocsr, tocsc = map(_conversion, LISTED)
    tobsr, todia, tolil, todok = map(_conversion, ("bsr", "dia", *EDITABLE))

    def transpose(self, axes: tuple[int, ...] | None = None, copy: bool = False) -> Self:
        if self.format not in LISTED or axes is not None:
            return self._moved(lambda numbers: numbers.transpose(axes, copy), True)
        return self._new(self._pattern.transposed, self._data.copy() if copy else self._data)

    T = property(transpose)

    def reshape(self, *shape: int | Shape, order: str = "C", copy: bool = False) -> Self:
        return self._moved(lambda numbers: numbers.reshape(*shape, order=order, copy=copy), True)

    def toarray(self, order: Order = None, out: Array | None = None) -> Array:
        source = self._listed()
        (row, column), pattern = source._pattern.coords, source._pattern
        places, size = row * pattern.columns + column, pattern.rows * pattern.columns
        dense = scatter_add(source._data, places, size).reshape(self.shape)
        if out is not None:
            self._pattern.numbers.astype(self.dtype).toarray(order, np.empty_like(plain(out)))
            np.copyto(out, dense)
            return out
        order = order or ("F" if self.format == "csc" else "C")
        return dense if order == "C" else dense.copy(order)

    # Indexing

    def diagonal(self, k: int = 0) -> Array:
        source = self._merged()
        return picked(source._data, source._pattern.numbers.diagonal(k))

    def __getitem__(self, key: object) -> Self | Array:
        source = self._merged()
        numbers = source._pattern.numbers[key]
        if not is_constant(numbers):
            return picked(source._data, numbers)
        return self._gathered(numbers.copy() if self.format in EDITABLE else numbers, source._data)

    def __iter__(self) -> Iterator[Stored | Array]:
        source = self.tocsr()
        return (source[i] for i in range(self.shape[0]))

    def __setitem__(self, key: object, value: ArrayLike | Stored) -> None:
        self._write(lambda numbers, new: numbers.__setitem__(key, new), value)

    def setdiag(self, values: ArrayLike, k: int = 0) -> None:
        self._write(lambda numbers, new: numbers.setdiag(new, k), values)

    @capturable
    def _write(self, write: Callable[[Constant, object], None], value: object) -> None:
        """The new entries get the next numbers, and SciPy writes those into the pattern."""
        self.sum_duplicates()
        old, start = self._pattern.numbers, self._pattern.count
        if isinstance(value, Stored) or is_constant(value):
            source = self._lifted(value)._listed()._merged()
            entries, new = source._data, source._pattern.numbers
            new = holding(new, new.data + start)
        else:
            entries = as_array(value)
            new = np.arange(start + 1, start + 1 + entries.size).reshape(entries.shape)
            new = new if varies(entries) else new * (value_of(entries) != 0)
        entries = entries.astype(self.dtype).reshape(-1)
        stop = start + len(entries)
        numbers = old if self.format in EDITABLE else old.copy()
        write(numbers, new)
        if self.format in EDITABLE:
            if stop > len(self._data):  # doubling makes a loop of writes cost what it writes
                self._data = np.concatenate([self._data, np.zeros(stop, self.dtype)])
            self._data[start:stop] = entries
            self._pattern = Pattern(numbers, stop)
        elif self._pattern.same_as(Pattern(numbers, stop)):
            changed = np.flatnonzero(numbers.data != old.data)
            self._data[changed] = picked(entries, np.maximum(numbers.data[changed] - start, 0))
        else:
            vars(self).update(vars(self._gathered(numbers, np.concatenate([self._data, entries]))))
