"""Local tangents: d out[i] = sum over j of data[i, j] * (the direction or shared row keys[j]).

A small array in a large job depends on few of the directions, so it is stored densely over those
alone. This is what keeps a Python loop over elements, particles or time steps quick.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dualad._tangents import dense, factored, limits, rows
from dualad._tangents.bases import Basis
from dualad._tangents.numeric import (
    Array,
    Shape,
    is_complex,
    is_dual,
    raw,
    scaled,
    scatter_add,
    times,
    vector,
    zeros,
)
from dualad._tangents.tangent import Tangent

if TYPE_CHECKING:
    from dualad._tangents.tag import Tag


class Local(Tangent):
    """The keys are those of a scalar's row (see rows.py)."""

    __slots__ = ("keys", "data", "_factored")

    def __init__(self, tag: Tag, keys: tuple[Any, ...], data: Array) -> None:
        self.tag, self.shape, self.keys, self.data = tag, data.shape[:-1], keys, data
        self._factored: factored.Factored | None = None

    def like(self, data: Array) -> Local:
        return Local(self.tag, self.keys, data)

    def add(self, other: Tangent) -> Tangent:
        if type(other) is dense.Dense:
            return other.add(self)
        if not isinstance(other, Local):
            other = localized(other)
        if other.keys == self.keys:
            return self.like(self.data + other.data)
        place = {key: j for j, key in enumerate(self.keys)}
        columns = [place.setdefault(key, len(place)) for key in other.keys]
        own = len(self.keys)
        if len(place) == own + len(columns):
            data = np.concatenate((self.data, other.data), -1)
        else:
            data = zeros((*self.shape, len(place)), self.data, other.data)
            data[..., columns] = other.data
            data[..., :own] += self.data
        total = Local(self.tag, tuple(place), data)
        return total if len(place) <= _most_keys(self.size) else localized(total)

    def _scale_number(self, slope: Any) -> Tangent:
        if not slope and not rows.all_finite(self.keys):
            return self.as_factored()._scale_number(slope)
        return self.like(self.data * slope)

    def _scale_array(self, slope: Array, fresh: bool) -> Tangent:
        if np.count_nonzero(raw(slope)) < slope.size and not rows.all_finite(self.keys):
            return self.as_factored()._scale_array(slope, fresh)
        return self.like(scaled(self.data, slope))

    def _scale_carefully(self, slope: Array) -> Tangent:
        if all(type(key) is int for key in self.keys):
            return self.like(times(self.data, slope[..., None]))
        return self.as_factored()._scale_carefully(slope)  # shared rows may cancel

    def mask(self, keep: np.ndarray) -> Tangent:
        return self.like(np.where(keep[..., None], self.data, 0))

    def index(self, key: tuple[Any, ...], shape: Shape) -> Tangent:
        if not stays_local(math.prod(shape)):
            return self.as_factored().index(key, shape)
        return self.like(self.data[(*key, slice(None))])

    def _rows(self) -> Array:
        return self.data.reshape((self.size, len(self.keys)))

    def take(self, positions: np.ndarray) -> Tangent:
        if not stays_local(positions.size):
            return self.as_factored().take(positions)
        return self.like(self._rows()[positions])

    def reshape(self, shape: Shape) -> Tangent:
        return self.like(self.data.reshape((*shape, len(self.keys))))

    def transpose(self, axes: tuple[int, ...]) -> Tangent:
        return self.like(self.data.transpose((*axes, len(axes))))

    def broadcast_to(self, shape: Shape) -> Tangent:
        if not stays_local(math.prod(shape)):
            return self.as_factored().broadcast_to(shape)
        data = zeros((*shape, len(self.keys)), self.data)
        data[...] = self.data
        return self.like(data)

    def _sum(self, axes: tuple[int, ...]) -> Tangent:
        return self.like(self.data.sum(axes, keepdims=True))

    def scatter(self, positions: np.ndarray, size: int) -> Tangent:
        if not stays_local(size):
            return self.as_factored().scatter(positions, size)
        return self.like(scatter_add(self._rows(), positions.ravel(), size))

    def part(self, name: str) -> Tangent:
        if rows.any_complex(self.keys):
            return self.as_factored().part(name)
        return self.like(getattr(np, name)(self.data))

    def is_complex(self) -> bool:
        return is_complex(self.data) or rows.any_complex(self.keys)

    def dense(self) -> Array:
        return self.as_factored().dense()

    def basis(self) -> Basis:
        return self.as_factored().basis()

    def as_factored(self) -> factored.Factored:
        if self._factored is None:
            if self.size == 1:
                t = rows.terms_of_row(self.tag, self.element(0))
            else:
                t = rows.stack_rows(self.tag, self.elements())
            self._factored = t.as_factored().reshape(self.shape).as_factored()
        return self._factored

    def element(self, position: int) -> Any:
        return self._row(self._rows()[position].tolist())

    def elements(self) -> list[Any]:
        return [self._row(weights) for weights in self._rows().tolist()]

    def _row(self, weights: list[Any]) -> Any:
        if is_dual(self.data):  # a Dual whose value is zero may still vary
            return dict(zip(self.keys, weights))
        return {key: weight for key, weight in zip(self.keys, weights) if weight}

    def retagged(self, tag: Tag) -> Tangent:
        return Local(tag, self.keys, self.data)

    def __reduce__(self) -> Any:
        return self.as_factored().__reduce__()


def starts_local(tag: Tag, size: int) -> bool:
    return 0 < size <= limits.LOCAL and not tag.few


def stays_local(size: int) -> bool:
    return 0 < size <= 4 * limits.LOCAL


def _most_keys(size: int) -> int:
    return 2 * max(limits.LONG_ROW, size)


def localized(t: Tangent) -> Local:
    return of_rows(t.tag, t.shape, t.elements())


def of_rows(tag: Tag, shape: Shape, entries: Sequence[Any]) -> Local:
    place: dict[Any, int] = {}
    columns = [place.setdefault(key, len(place)) for row in entries for key in row]
    width = len(place)
    if width > _most_keys(len(entries)):
        shared = [{rows.Shared(tag, row): 1.0} if len(row) > 1 else row for row in entries]
        return of_rows(tag, shape, shared)
    weights = [0.0] * (len(entries) * width)
    at = iter(columns)
    for i, row in enumerate(entries):
        for weight in row.values():
            weights[i * width + next(at)] = weight
    return Local(tag, tuple(place), vector(weights).reshape((*shape, width)))
