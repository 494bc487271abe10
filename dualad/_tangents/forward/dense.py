"""Dense tangents: d out[i] = data[i, :].

The directions are on the last axis, so that the primal's indices, axes and broadcasting apply as
they are, and `data` is a basis for a factored tangent without a copy.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from dualad._tangents import thresholds
from dualad._tangents.carrier import plain
from dualad._tangents.forward.bases import IDENTITY, Basis, Matrix
from dualad._tangents.forward.factored import Factored, factored
from dualad._tangents.forward.storage import Forward, Policy, Unpacked
from dualad._tangents.forward.terms import Term, term
from dualad._tangents.numeric import (
    Array,
    Number,
    Shape,
    finite,
    is_complex,
    scaled,
    scatter_add,
    times,
)
from dualad._tangents.positions import iota
from dualad._tangents.tag import Row
from dualad._tangents.tangent import Key, Tangent

_ALL = (slice(None),)


class Dense(Unpacked):
    __slots__ = ("_basis",)

    def __init__(self, tag: Policy, shape: Shape, data: Array) -> None:
        self.tag, self.shape, self.data = tag, shape, data
        self._basis: Matrix | None = None

    def like(self, data: Array) -> Dense:
        return Dense(self.tag, data.shape[:-1], data)

    def add(self, other: Forward) -> Forward:
        data = other.data if type(other) is Dense else other.dense()
        return Dense(self.tag, self.shape, self.data + data)

    def subtract(self, other: Forward) -> Forward:
        data = other.data if type(other) is Dense else other.dense()
        return Dense(self.tag, self.shape, self.data - data)

    def combination(self, weights: Sequence[float], terms: Sequence[Forward]) -> Tangent:
        data = [t.data for t in terms if type(t) is Dense and type(t.data) is np.ndarray]
        if len(data) < len(terms) or self.data.size > thresholds.SMALL:
            return super().combination(weights, terms)
        total = np.dot(weights, np.array(data).reshape(len(data), -1))
        return Dense(self.tag, self.shape, total.reshape(self.data.shape))

    def _scale_number(self, slope: Number) -> Forward:
        return Dense(self.tag, self.shape, self.data * slope)

    def _scale_array(self, slope: Array, fresh: bool) -> Forward:
        return Dense(self.tag, self.shape, scaled(self.data, slope))

    def _scale_carefully(self, slope: Array) -> Forward:
        return Dense(self.tag, self.shape, times(self.data, slope[..., None]))

    def _grows(self, size: int, ratio: int) -> bool:
        """Whether `size` copies of our entries are better kept as references to them."""
        tag = self.tag
        if size <= tag.dense_size or tag.count < 2:
            return False
        return size >= ratio * self.size or not tag.fits(size * tag.count)

    def index(self, key: Key, shape: Shape) -> Forward:
        if shape != self.shape and self._grows(math.prod(shape), thresholds.GROWTH):
            return factored(self).index(key, shape)
        if len(key) == 1 and type(key[0]) is type(self.data) is np.ndarray:
            return Dense(self.tag, shape, self.data.take(key[0], 0))
        return Dense(self.tag, shape, self.data[key + _ALL])

    def take(self, positions: np.ndarray) -> Forward:
        if self._grows(positions.size, thresholds.GROWTH):
            return factored(self).take(positions)
        return Dense(self.tag, positions.shape, self._rows()[positions])

    def broadcast_to(self, shape: Shape) -> Forward:
        size = math.prod(shape)
        if size == self.size and size:
            return self.reshape(shape)
        if self._grows(size, 2):
            return factored(self).broadcast_to(shape)
        if size <= self.tag.dense_size and type(self.data) is np.ndarray:
            data = np.empty((*shape, self.tag.count), self.data.dtype)  # quicker than a view
            data[...] = self.data
            return Dense(self.tag, shape, data)
        return Dense(self.tag, shape, np.broadcast_to(self.data, (*shape, self.tag.count)))

    def scatter(self, positions: np.ndarray, size: int) -> Forward:
        if self._grows(size, thresholds.GROWTH):
            return factored(self).scatter(positions, size)
        return Dense(self.tag, (size,), scatter_add(self._rows(), positions.ravel(), size))

    def part(self, name: str) -> Forward:
        return Dense(self.tag, self.shape, getattr(np, name)(self.data))

    def is_complex(self) -> bool:
        return is_complex(self.data)

    def dense(self) -> Array:
        return self.data

    def detached(self) -> Dense:
        return self.like(self.own_dense())

    def own_dense(self) -> Array:
        return self.data.copy("K")

    def along(self, mixture: np.ndarray) -> np.ndarray:
        return plain(self.data) @ mixture

    def basis(self) -> Basis:
        if self._basis is None:
            self._basis = Matrix(self._rows())
        return self._basis

    @property
    def terms(self) -> list[Term]:
        row = iota(self.size).reshape(self.shape)
        data = self.data
        if row.size == 1 and type(data) is np.ndarray and np.count_nonzero(data) == 1:
            # A lone parameter: on the identity, all of its uses merge into one term.
            column = int(np.flatnonzero(data)[0])
            if finite(data):
                return [term(data.item(column), None, row + column, IDENTITY)]
        return [Term(1.0, None, row, self.basis())] if row.size else []

    def element(self, position: int) -> Row:
        shape = self.shape
        row = self.data[position if len(shape) == 1 else _index_of(position, shape)]
        return dense_row(self.tag, row)

    def __reduce__(self) -> tuple[object, ...]:
        return Dense, (self.tag, self.shape, self.data)

    def retagged(self, tag: Policy) -> Forward:
        return Dense(tag, self.shape, self.data)


def _index_of(position: int, shape: Shape) -> tuple[int, ...]:
    """np.unravel_index for one position, without its overhead."""
    index = []
    for n in shape[::-1]:
        position, i = divmod(position, n)
        index.append(i)
    return tuple(index[::-1])


def dense_row(tag: Policy, row: Array) -> Row:
    return tuple(row.tolist()) if tag.rows_are_tuples else {(Matrix(row[None].copy()), 0): 1.0}


def of_basis(tag: Policy, shape: Shape, basis: Basis) -> Forward:
    """The tangent whose entries are the rows of a matrix."""
    if isinstance(basis, Matrix):
        return Dense(tag, shape, basis.data.reshape((*shape, tag.count)))
    return Factored(tag, shape, [Term(1.0, None, iota(basis.size).reshape(shape), basis)])
