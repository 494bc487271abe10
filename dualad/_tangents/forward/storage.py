"""What the forward storages share, and what they ask of the policy that chooses among them.

A *forward* tangent has its linear steps multiplied out from the seeds as the function runs. A
storage does an operation itself where the result belongs in the same storage, and otherwise hands
it to its tag, which is the policy.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dualad._tangents.carrier import plain
from dualad._tangents.forward.bases import Basis
from dualad._tangents.forward.collapse import collapse, densify
from dualad._tangents.forward.terms import Term, weight
from dualad._tangents.linear import LinearMap
from dualad._tangents.numeric import Array, Number, Operand, Shape, bytes_of, generic, silent, times
from dualad._tangents.tag import Row, Tag
from dualad._tangents.tangent import Formula, Key, Tangent
from dualad._types import SparseMatrix

_BLAS_SIZE = 16  # a longer axis goes to BLAS, which needs each matrix in one piece
_FEW_TAPS = 4  # a band this narrow costs no more than a call to NumPy for each direction
# Up to these, planning a matrix product costs more than doing it.
_TINY_SIZE, _TINY_SIDE, _TINY_DIRECTIONS = 64, 8, 256

# A row has a weight for each direction, or else a dict has one for some keys (see rows.py).
TupleRow = tuple[Operand, ...]
DictRow = dict[Any, Operand]


class Policy(Tag[Row, "Forward"]):
    rows_are_tuples: bool  # with a number for each direction, and not dicts
    dense_size: int  # the largest array whose tangent is dense whatever its structure
    find_mixture: Callable[[], np.ndarray] | None = None

    # The operations whose result may belong in any storage: see policy/joins.py and products.py.
    scatter: Callable[[Forward, np.ndarray, int], Forward]
    product: Callable[[Array, Forward], Forward]
    sparse_product: Callable[[SparseMatrix, Forward], Forward]
    apply: Callable[[Callable[[Array], Array], Forward, Shape, int], Forward]

    @functools.cached_property
    def mixture(self) -> np.ndarray:
        """The weights that make the generic direction out of the tag's own."""
        return self.find_mixture() if self.find_mixture else generic((self.count,))

    def close(self) -> None:
        super().close()
        self.find_mixture = None

    def of_terms(self, shape: Shape, terms: list[Term], merged: bool = False) -> Forward:
        """The sum of terms, in the storage that will be cheapest to carry on with."""
        raise NotImplementedError

    def picked(self, t: Forward) -> Forward:
        """Choose the storage of a tangent that was taken out of a larger one, and may be small."""
        raise NotImplementedError

    def stack_rows(self, rows: Sequence[Row]) -> list[Term]:
        raise NotImplementedError


class Forward(Tangent):
    __slots__ = ()
    tag: Policy

    if TYPE_CHECKING:  # a result is forward, but need not stay in the same storage

        def add(self, other: Forward) -> Forward: ...
        def subtract(self, other: Forward) -> Forward: ...
        def mask(self, keep: np.ndarray) -> Forward: ...
        def index(self, key: Key, shape: Shape) -> Forward: ...
        def take(self, positions: np.ndarray) -> Forward: ...
        def reshape(self, shape: Shape) -> Forward: ...
        def transpose(self, axes: tuple[int, ...]) -> Forward: ...
        def broadcast_to(self, shape: Shape) -> Forward: ...
        def scatter(self, positions: np.ndarray, size: int) -> Forward: ...
        def part(self, name: str) -> Forward: ...
        def scale(self, slope: Operand, fresh: bool = False) -> Forward: ...
        def sum(
            self, axis: int | Sequence[int] | None = None, keepdims: bool = False
        ) -> Forward: ...
        def cancelled(self, value: Array) -> Forward: ...
        def retagged(self, tag: Any) -> Forward: ...
        def _scale_number(self, slope: Number) -> Forward: ...
        def _scale_array(self, slope: Array, fresh: bool) -> Forward: ...
        def _scale_carefully(self, slope: Array) -> Forward: ...
        def _sum(self, axes: tuple[int, ...]) -> Forward: ...

    @property
    def terms(self) -> list[Term]:
        """The same tangent as a sum of terms, which is how the storages exchange it."""
        raise NotImplementedError

    def dense(self) -> Array:
        return densify(self.tag, self.shape, self.terms)

    def own_dense(self) -> Array:
        """`dense`, as an array that nothing else refers to."""
        data = self.dense()
        return data if type(data) is np.ndarray and data.flags.writeable else data.copy("K")

    def basis(self) -> Basis:
        """A matrix, dense or sparse, with a row for each entry and a column for each direction."""
        return collapse(self.tag, self.shape, self.terms)

    def along(self, mixture: np.ndarray) -> np.ndarray:
        """The value for a weighted sum of the directions."""
        result = np.zeros(self.shape)
        for scale, coef, row, basis in self.terms:
            rows = basis.along(mixture, row)
            result = result + times(plain(weight(scale, coef, row.ndim)), rows)
        return result

    def sample(self) -> np.ndarray:
        tag = self.tag.original or self.tag
        assert isinstance(tag, Policy)
        return np.asarray(silent().run(self.along, tag.mixture))

    def product(self, a: Array) -> Forward:
        return self.tag.product(a, self)

    def sparse_product(self, matrix: SparseMatrix) -> Forward:
        return self.tag.sparse_product(matrix, self)

    def apply(self, step: LinearMap) -> Forward:
        return self.tag.apply(step.apply, self, step.shape, step.batch)

    def apply_formula(self, f: Formula, shape: Shape, batch: int) -> Forward:
        large = max(self.shape[batch:], default=0) > _BLAS_SIZE
        return self.tag.apply((lambda d: f(d.copy())) if large else f, self, shape, batch)

    def apply_band(self, step: LinearMap, width: int, f: Callable[[Tangent], Tangent]) -> Tangent:
        tag = self.tag
        wide = tag.count < width or not tag.fits(width * math.prod(step.shape))
        return self.apply(step) if width > _FEW_TAPS and wide else f(self)

    def weighted_sum(self, weights: Array, ndim: int) -> Tangent:
        if self.size <= self.tag.dense_size:
            return super().weighted_sum(weights, ndim)
        kept, n = self.shape[:-ndim], math.prod(self.shape[-ndim:])
        return (weights.reshape((*kept, 1, n)) @ self.reshape((*kept, n, 1))).reshape(kept)


class Unpacked(Forward):
    """The storages that keep an array `data`, with the tangent's own axes first."""

    __slots__ = ("data",)
    data: Array

    def like(self, data: Array) -> Forward:
        raise NotImplementedError

    @property
    def nbytes(self) -> int:
        return bytes_of(self.data)

    def mask(self, keep: np.ndarray) -> Forward:
        return self.like(np.where(keep[..., None], self.data, 0))

    def reshape(self, shape: Shape) -> Forward:
        return self.like(self.data.reshape((*shape, self.data.shape[-1])))

    def transpose(self, axes: tuple[int, ...]) -> Forward:
        return self.like(self.data.transpose((*axes, len(axes))))

    def _sum(self, axes: tuple[int, ...]) -> Forward:
        return self.like(self.data.sum(axes, keepdims=True))

    def _rows(self) -> Array:
        return self.data.reshape((self.size, self.data.shape[-1]))

    def __matmul__(self, matrix: Array) -> Tangent:
        if not self._is_tiny(matrix):
            return super().__matmul__(matrix)
        return self.like(matrix.T @ self.data)

    def __rmatmul__(self, matrix: Array) -> Tangent:
        if not self._is_tiny(matrix):
            return super().__rmatmul__(matrix)
        if self.ndim == 1:
            return self.like(matrix @ self.data)
        return self.like((matrix @ self.data.swapaxes(0, -2)).swapaxes(0, -2))

    def _is_tiny(self, matrix: Array) -> bool:
        if self.ndim > 2 or matrix.ndim > 2 or not 0 < self.size <= _TINY_SIZE:
            return False
        longest = _TINY_SIZE if self.ndim == 1 else _TINY_SIDE
        return self.data.shape[-1] <= _TINY_DIRECTIONS and 0 < max(matrix.shape) <= longest
