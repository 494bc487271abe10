"""Dense tangents: d out[i] = data[i, :].

The directions are on the last axis, so that the primal's indices, axes and broadcasting apply as
they are, and `data` is a basis for a factored tangent without a copy.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from dualad._tangents import factored
from dualad._tangents.bases import IDENTITY, Basis, Matrix
from dualad._tangents.numeric import (
    Array,
    Shape,
    finite,
    iota,
    is_complex,
    scaled,
    scatter_add,
    times,
    zeros,
)
from dualad._tangents.tangent import Tangent
from dualad._tangents.terms import term

if TYPE_CHECKING:
    from dualad._tangents.tag import Tag

_ALL = (slice(None),)


class Dense(Tangent):
    __slots__ = ("data", "_basis")

    def __init__(self, tag: Tag, shape: Shape, data: Array) -> None:
        self.tag, self.shape, self.data = tag, shape, data
        self._basis: Matrix | None = None

    def like(self, data: Array) -> Dense:
        return Dense(self.tag, data.shape[:-1], data)

    def add(self, other: Tangent) -> Tangent:
        data = other.data if type(other) is Dense else other.dense()
        return Dense(self.tag, self.shape, self.data + data)

    def subtract(self, other: Tangent) -> Tangent:
        data = other.data if type(other) is Dense else other.dense()
        return Dense(self.tag, self.shape, self.data - data)

    def _scale_number(self, slope: Any) -> Tangent:
        return Dense(self.tag, self.shape, self.data * slope)

    def _scale_array(self, slope: Array, fresh: bool) -> Tangent:
        return Dense(self.tag, self.shape, scaled(self.data, slope))

    def _scale_carefully(self, slope: Array) -> Tangent:
        return Dense(self.tag, self.shape, times(self.data, slope[..., None]))

    def mask(self, keep: np.ndarray) -> Tangent:
        return Dense(self.tag, self.shape, np.where(keep[..., None], self.data, 0))

    def _grows(self, size: int, ratio: int) -> bool:
        """Whether `size` copies of our entries are better kept as references to them."""
        tag = self.tag
        if size <= tag.small or tag.count < 2:
            return False
        return size >= ratio * self.size or not tag.fits(size * tag.count)

    def index(self, key: tuple[Any, ...], shape: Shape) -> Tangent:
        if shape != self.shape and self._grows(math.prod(shape), 4):
            return self.as_factored().index(key, shape)
        if len(key) == 1 and type(key[0]) is type(self.data) is np.ndarray:
            return Dense(self.tag, shape, self.data.take(key[0], 0))
        return Dense(self.tag, shape, self.data[key + _ALL])

    def take(self, positions: np.ndarray) -> Tangent:
        if self._grows(positions.size, 4):
            return self.as_factored().take(positions)
        return Dense(self.tag, positions.shape, self._rows()[positions])

    def reshape(self, shape: Shape) -> Tangent:
        return Dense(self.tag, shape, self.data.reshape((*shape, self.tag.count)))

    def transpose(self, axes: tuple[int, ...]) -> Tangent:
        data = self.data.transpose((*axes, len(axes)))
        return Dense(self.tag, data.shape[:-1], data)

    def broadcast_to(self, shape: Shape) -> Tangent:
        size = math.prod(shape)
        if size == self.size and size:
            return self.reshape(shape)
        if self._grows(size, 2):
            return self.as_factored().broadcast_to(shape)
        if size <= self.tag.small and type(self.data) is np.ndarray:
            data = np.empty((*shape, self.tag.count), self.data.dtype)  # quicker than a view
            data[...] = self.data
            return Dense(self.tag, shape, data)
        return Dense(self.tag, shape, np.broadcast_to(self.data, (*shape, self.tag.count)))

    def _sum(self, axes: tuple[int, ...]) -> Tangent:
        data = self.data.sum(axes, keepdims=True)
        return Dense(self.tag, data.shape[:-1], data)

    def scatter(self, positions: np.ndarray, size: int) -> Tangent:
        if self._grows(size, 4):
            return self.as_factored().scatter(positions, size)
        return Dense(self.tag, (size,), scatter_add(self._rows(), positions.ravel(), size))

    def part(self, name: str) -> Tangent:
        return Dense(self.tag, self.shape, getattr(np, name)(self.data))

    def is_complex(self) -> bool:
        return is_complex(self.data)

    def dense(self) -> Array:
        return self.data

    def _rows(self) -> Array:
        return self.data.reshape((self.size, self.tag.count))

    def basis(self) -> Basis:
        if self._basis is None:
            self._basis = Matrix(self._rows())
        return self._basis

    def as_factored(self) -> factored.Factored:
        row = iota(self.size).reshape(self.shape)
        data = self.data
        if row.size == 1 and type(data) is np.ndarray and np.count_nonzero(data) == 1:
            # A lone parameter: on the identity, all of its uses merge into one term.
            column = int(np.flatnonzero(data)[0])
            if finite(data):
                lone = term(data.item(column), None, row + column, IDENTITY)
                return factored.Factored(self.tag, self.shape, [lone])
        return factored.Factored(self.tag, self.shape, [(1.0, None, row, self.basis())])

    def element(self, position: int) -> Any:
        shape = self.shape
        row = self.data[position if len(shape) == 1 else _index_of(position, shape)]
        return dense_row(self.tag, row)

    def __reduce__(self) -> tuple[Any, ...]:
        return Dense, (self.tag, self.shape, self.data)

    def retagged(self, tag: Tag) -> Tangent:
        return Dense(tag, self.shape, self.data)


def _index_of(position: int, shape: Shape) -> tuple[int, ...]:
    """np.unravel_index for one position, without its overhead."""
    index = []
    for n in shape[::-1]:
        position, i = divmod(position, n)
        index.append(i)
    return tuple(index[::-1])


def dense_row(tag: Tag, row: Array) -> Any:
    return tuple(row.tolist()) if tag.few else {(Matrix(row[None].copy()), 0): 1.0}


def zero(tag: Tag, shape: Shape) -> Tangent:
    """A zero for where `None` will not do."""
    if math.prod(shape) <= tag.small or tag.count < 2:
        return Dense(tag, shape, zeros((*shape, tag.count)))
    return factored.Factored(tag, shape, [])
