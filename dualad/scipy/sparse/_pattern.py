"""Where a sparse matrix stores its entries, kept as a SciPy matrix of position numbers.

Entry k of the data has the number k + 1, and 0 stands for an entry that is zero. SciPy converts,
slices and stacks the numbers, and the result says where each entry of the data has gone. No number
is zero, so SciPy drops none. It would add up duplicates, so those are summed beforehand.
"""

from __future__ import annotations

import copy
import functools
from typing import TypeAlias

import numpy as np
import scipy.sparse

from dualad._tangents.numeric import Array
from dualad.numpy._proxies import original_of

Constant: TypeAlias = scipy.sparse.sparray | scipy.sparse.spmatrix  # SciPy's own matrices
is_constant = original_of(scipy.sparse.issparse)

LISTED = "coo", "csr", "csc"  # formats whose data is a vector of just the entries
EDITABLE = "lil", "dok"  # formats that have no array of data


def holding(matrix: Constant, data: np.ndarray) -> Constant:
    """A matrix with other data on the same index arrays, so it must not be changed in place."""
    result = copy.copy(matrix)
    result.data = data.reshape(matrix.data.shape)
    return result


def picked(data: Array, numbers: np.ndarray) -> Array:
    """The entries with these numbers, as new memory."""
    numbers = np.asarray(numbers, np.intp)
    if numbers.all():
        return data[numbers - 1]
    if not len(data):
        return np.zeros_like(data, shape=numbers.shape)[()]
    return np.where(numbers > 0, data[numbers - 1], 0)[()]


class Pattern:
    """It never changes, and nobody else can write to its arrays, so it may be shared freely."""

    def __init__(self, numbers: Constant, count: int) -> None:
        self.numbers, self.count = numbers, count
        self.shape = numbers.shape
        self.rows, self.columns = (1, *self.shape)[-2:]  # a 1-D array is one row

    @classmethod
    def of(cls, matrix: Constant) -> Pattern:
        """The pattern of a matrix with an array of data, whose index arrays it takes over."""
        if matrix.ndim > 2:
            raise ValueError(
                f"A sparse array that varies has one or two dimensions, not {matrix.ndim}. "
                "Reshape it, or keep a list of matrices."
            )
        count = matrix.data.size
        return cls(holding(matrix, np.arange(1, count + 1)), count)

    def ones(self) -> Constant:
        """A matrix in whose sums and products nothing cancels."""
        return holding(self.numbers, np.ones(self.count, np.float32))

    @functools.cached_property
    def coords(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and the column of each entry, for a format in LISTED."""
        entries = self.numbers.tocoo(copy=False)
        return entries.row.astype(np.intp), entries.col.astype(np.intp)

    @functools.cached_property
    def transposed(self) -> Pattern:
        """With the entries in the same order, for a format in LISTED."""
        return Pattern(self.numbers.T, self.count)

    @functools.cached_property
    def merged(self) -> tuple[Pattern, np.ndarray] | None:
        """The sorted pattern with no duplicates and each entry's place in it, unless it is this."""
        if self.numbers.format not in LISTED or self.numbers.has_canonical_format:
            return None
        ones = self.ones().copy()
        if ones.format == "coo":
            ones = ones.tocsr().tocoo()  # which is much quicker than its own sort
        ones.sum_duplicates()
        pattern = Pattern.of(ones)
        return pattern, pattern.find(*self.coords) - 1

    def find(self, row: np.ndarray, column: np.ndarray) -> np.ndarray:
        """The numbers at these places, with an axis of length 1 broadcast. No duplicates."""
        if not len(row):
            return np.zeros(0, np.intp)
        row, column = (
            np.zeros_like(index) if length == 1 else index
            for index, length in ((row, self.rows), (column, self.columns))
        )
        table = self.numbers.reshape(self.rows, self.columns)
        table = table if table.format == "csc" else table.tocsr()
        return np.asarray(table[row, column]).ravel()

    def same_as(self, other: Pattern) -> bool:
        """Whether both are compressed, with their entries in the same places and order."""
        a, b = self.numbers, other.numbers
        if a.format != b.format or a.format not in ("csr", "csc") or a.shape != b.shape:
            return False
        return np.array_equal(a.indptr, b.indptr) and np.array_equal(a.indices, b.indices)
