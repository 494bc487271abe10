"""The matrices that factored terms pick their rows from. A column is a direction."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from dualad._tangents import thresholds
from dualad._tangents.carrier import is_dual, plain
from dualad._tangents.numeric import Array, finite, is_complex, scatter_add, times
from dualad._tangents.positions import iota
from dualad._tangents.tag import Tag

_MOSTLY_EMPTY = 4  # with under one row in this many filled, a product is taken of those alone
_NEARLY_DENSE = 8  # with one entry in this many, weights go to BLAS


class Basis:
    """A matrix whose rows terms pick. This base class is the identity, of its tag's size."""

    size = 0  # rows
    stored = 0  # entries in memory
    is_complex = False
    depth = 0  # of unevaluated infinite slopes beneath it
    counted = False  # whether a scalar row has been charged for keeping it alive

    @cached_property
    def finite(self) -> bool:
        return True

    def count(self, tag: Tag, rows: np.ndarray) -> int:
        """How many entries these rows have."""
        return rows.size

    def combine(self, tag: Tag, weights: SparseRows) -> Basis:
        """weights @ self, as a Matrix or SparseRows. A zero weight gives zero, even against inf."""
        return weights

    def pull(self, weights: Array) -> Array:
        """weights @ self for one dense row of weights. The basis must be finite."""
        return weights

    def along(self, mixture: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The values of these rows, times a vector with a weight for each direction."""
        return mixture[rows]

    def toarray(self) -> Array:
        raise NotImplementedError

    def sparse(self) -> SparseRows:
        raise NotImplementedError

    def times(self, slopes: Array) -> Basis:
        """Each row times its slope, with zeros staying zero."""
        raise NotImplementedError

    def placed(self, rows: np.ndarray, size: int) -> Basis:
        """A matrix of `size` rows that has ours at these, in order, and is empty elsewhere."""
        if size == self.size:
            return self
        own = self.sparse()
        return SparseRows(_starts(rows[own.rows()], size), own.columns, own.data, own.width)

    def part(self, name: str) -> Basis:
        """The real part, imaginary part or conjugate; always the same object, so terms merge."""
        parts = vars(self).setdefault("parts", {})
        return parts.get(name) or parts.setdefault(name, self._part(name))

    def _part(self, name: str) -> Basis:
        raise NotImplementedError

    def spare_row(self) -> int:
        """A cheap row for padding to point at."""
        return 0


IDENTITY = Basis()


class Matrix(Basis):
    def __init__(self, data: Array) -> None:
        self.data, self.size, self.stored = data, len(data), data.size
        self.is_complex = is_complex(data)

    @cached_property
    def finite(self) -> bool:
        return finite(self.data)

    def count(self, tag: Tag, rows: np.ndarray) -> int:
        return rows.size * tag.count

    def combine(self, tag: Tag, weights: SparseRows) -> Basis:
        if _MOSTLY_EMPTY * np.count_nonzero(weights.lengths) < weights.size:
            filled = np.flatnonzero(weights.lengths)
            return self.combine(tag, weights.keep(filled)).placed(filled, weights.size)
        tag.reserve(weights.size * tag.count)
        if self.finite and weights.size * self.size <= _NEARLY_DENSE * weights.stored:
            return Matrix(weights.toarray() @ self.data)
        if weights.suits_scipy(tag.count) and not is_dual(self.data):
            return Matrix(weights.csr() @ self.data)  # plain weights store no zeros
        multiply = np.multiply if self.finite else times
        rows = multiply(weights.data[:, None], self.data[weights.columns])
        return Matrix(scatter_add(rows, weights.rows(), weights.size))

    def pull(self, weights: Array) -> Array:
        return self.data[0] * weights[0] if self.size == 1 else weights @ self.data

    def along(self, mixture: np.ndarray, rows: np.ndarray) -> np.ndarray:
        data = plain(self.data)
        return data[rows] @ mixture if rows.size < self.size else (data @ mixture)[rows]

    def toarray(self) -> Array:
        return self.data

    def sparse(self) -> SparseRows:
        data = self.data
        out, columns = np.nonzero(np.ones(data.shape, bool) if is_dual(data) else data)
        return SparseRows(_starts(out, self.size), columns, data[out, columns], data.shape[1])

    def times(self, slopes: Array) -> Basis:
        return Matrix(times(self.data, slopes[:, None]))

    def _part(self, name: str) -> Basis:
        return Matrix(getattr(np, name)(self.data))


class SparseRows(Basis):
    """Compressed rows with no repeated entry. Unlike SciPy's, the data may be a Dual."""

    def __init__(self, starts: np.ndarray, columns: np.ndarray, data: Array, width: int) -> None:
        self.starts, self.columns, self.data, self.width = starts, columns, data, width
        self.size, self.stored = len(starts) - 1, len(columns)
        self.is_complex = is_complex(data)

    @staticmethod
    def build(
        size: int, width: int, out: np.ndarray | None, columns: np.ndarray, data: Array
    ) -> SparseRows:
        """Add up entries. With `out=None`, they come in order and every row has as many.

        The arrays may be overwritten in that case.
        """
        n = len(columns)
        if n > thresholds.SCIPY and not is_dual(data):
            from scipy.sparse import coo_array, csr_array

            if out is None:
                starts: Any = np.arange(0, n + 1, n // size, dtype=index_type(max(n, width)))
                matrix = csr_array((data, columns, starts), shape=(size, width))
                if not data.all():  # padding goes first, and what is left is often in order
                    matrix.eliminate_zeros()
                matrix.sum_duplicates()
            else:
                matrix = coo_array((data, (out, columns)), shape=(size, width)).tocsr()
            if not matrix.data.all():
                matrix.eliminate_zeros()
            return SparseRows.of(matrix)
        if out is None:
            out = iota(size).repeat(n // max(size, 1))
        keys = out.astype(np.intp) * width + columns
        if not (keys[1:] > keys[:-1]).all():
            keys, which = np.unique(keys, return_inverse=True)
            data = scatter_add(data, which, len(keys))
        if not is_dual(data) and not data.all():  # the value of a Dual may be 0 while it varies
            keys, data = keys[data != 0], data[data != 0]
        out, columns = np.divmod(keys, max(width, 1))
        return SparseRows(_starts(out, size), columns, data, width)

    @staticmethod
    def of(matrix: Any) -> SparseRows:
        return SparseRows(matrix.indptr, matrix.indices, matrix.data, matrix.shape[1])

    def csr(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array((self.data, self.columns, self.starts), shape=(self.size, self.width))

    def suits_scipy(self, work_per_entry: int = 1) -> bool:
        return self.stored * work_per_entry > thresholds.SCIPY and not is_dual(self.data)

    @cached_property
    def finite(self) -> bool:
        return finite(self.data)

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.starts[1:] - self.starts[:-1]

    def rows(self) -> np.ndarray:
        return iota(self.size).repeat(self.lengths)

    def entries(self) -> tuple[np.ndarray, np.ndarray, Array]:
        return self.rows(), self.columns, self.data

    def count(self, tag: Tag, rows: np.ndarray) -> int:
        return int(self.lengths[rows].sum())

    def keep(self, filled: np.ndarray) -> SparseRows:
        """Only these rows, which are all that are not empty."""
        starts = np.append(self.starts[filled], np.intp(self.stored))
        return SparseRows(starts, self.columns, self.data, self.width)

    def spare_row(self) -> int:
        return int(self.lengths.argmin())

    def pick(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, Array]:
        """The entries of these rows: which of the rows each is in, its column and its value."""
        first = self.starts[rows]
        lengths = self.starts[rows + 1] - first
        which = iota(len(rows)).repeat(lengths)
        at = iota(len(which)) + (first - lengths.cumsum() + lengths)[which]
        return which, self.columns[at], self.data[at]

    def combine(self, tag: Tag, weights: SparseRows) -> Basis:
        total = self.count(tag, weights.columns)
        if total > thresholds.FILLED_ROW * (weights.stored + self.stored):  # copied often
            tag.reserve(min(2 * total, weights.size * tag.count))
        elif total > 4 * thresholds.FILLED_ROW * weights.size:  # add_bases checks what is left
            tag.reserve(min(total / 8, weights.size * tag.count))
        worthwhile = total > max(thresholds.SCIPY, self.width // 16)  # SciPy visits every column
        if worthwhile and not is_dual(weights.data) and not is_dual(self.data):
            return SparseRows.of(weights.csr() @ self.csr())
        which, columns, data = self.pick(weights.columns)
        data = (np.multiply if self.finite else times)(weights.data[which], data)
        return SparseRows.build(weights.size, self.width, weights.rows()[which], columns, data)

    def pull(self, weights: Array) -> Array:
        if self.suits_scipy() and not is_dual(weights):
            return weights @ self.csr()
        return scatter_add(weights[self.rows()] * self.data, self.columns, self.width)

    def along(self, mixture: np.ndarray, rows: np.ndarray) -> np.ndarray:
        which, columns, data = self.pick(rows.ravel())
        return scatter_add(plain(data) * mixture[columns], which, rows.size).reshape(rows.shape)

    def toarray(self) -> Array:
        at = self.rows() * self.width + self.columns
        return scatter_add(self.data, at, self.size * self.width).reshape((self.size, self.width))

    def sparse(self) -> SparseRows:
        return self

    def times(self, slopes: Array) -> Basis:
        return SparseRows(
            self.starts, self.columns, times(self.data, slopes[self.rows()]), self.width
        )

    def _part(self, name: str) -> Basis:
        return SparseRows(self.starts, self.columns, getattr(np, name)(self.data), self.width)


def index_type(largest: int) -> type:
    return np.int32 if largest < 2**31 - 1 else np.intp


def _starts(sorted_rows: np.ndarray, size: int) -> np.ndarray:
    return np.searchsorted(sorted_rows, iota(size + 1))


def add_bases(tag: Tag, size: int, bases: Sequence[Basis]) -> Basis:
    """The sum of matrices of one shape, stored as suits how full it is."""
    if len(bases) == 1 and type(bases[0]) is Matrix:
        return bases[0]
    if any(type(b) is Matrix for b in bases):
        return Matrix(sum((b.toarray() for b in bases[1:]), bases[0].toarray()))
    parts = sorted((b.sparse() for b in bases), key=lambda part: part.stored)
    if not parts:
        return SparseRows(np.zeros(size + 1, np.intp), iota(0), np.zeros(0), tag.count)
    if len(parts) == 1:
        total = parts[0]
    elif len(parts) <= 8 and parts[-1].suits_scipy() and not any(is_dual(p.data) for p in parts):
        total = SparseRows.of(sum((p.csr() for p in parts[1:]), parts[0].csr()))
    else:
        total = SparseRows.build(
            size, tag.count, *map(np.concatenate, zip(*map(SparseRows.entries, parts)))
        )
    if thresholds.FILL * total.stored > size * tag.count and tag.fits(size * tag.count):
        return Matrix(total.toarray())
    if total.stored > thresholds.FILLED_ROW * size:
        tag.reserve(total.stored)
    return total


def stack_bases(tag: Tag, bases: Sequence[Basis]) -> Basis:
    """The rows of these matrices, one below the other."""
    entries = sum(b.size for b in bases) * tag.count
    if thresholds.FILL * sum(b.stored for b in bases) > entries:
        tag.reserve(entries)
        return Matrix(np.concatenate([b.toarray() for b in bases]))
    parts = [b.sparse() for b in bases]
    starts = np.concatenate([[0], *(p.lengths for p in parts)]).cumsum()
    columns = np.concatenate([p.columns for p in parts])
    return SparseRows(starts, columns, np.concatenate([p.data for p in parts]), tag.count)
