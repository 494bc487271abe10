"""Local tangents: d out[i] = sum over j of data[i, j] * (the direction or shared row keys[j]).

A small array in a large job depends on few of the directions, so it is stored densely over those
alone. This is what keeps a Python loop over elements, particles or time steps quick.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from dualad._tangents import thresholds
from dualad._tangents.carrier import is_dual, plain
from dualad._tangents.forward.dense import Dense
from dualad._tangents.forward.factored import Factored, factored
from dualad._tangents.forward.rows import Shared, all_finite, any_complex, terms_of_row
from dualad._tangents.forward.storage import DictRow, Forward, Policy, Unpacked
from dualad._tangents.forward.terms import Term
from dualad._tangents.numeric import (
    Array,
    Number,
    Operand,
    Shape,
    is_complex,
    scaled,
    scatter_add,
    times,
    vector,
    zeros,
)
from dualad._tangents.tangent import Key

_STRETCH = 4  # how many times its starting size a local tangent may reach


class Local(Unpacked):
    """A small tangent that is dense over some keys, which are like those of a row in rows.py."""

    __slots__ = ("keys", "_terms")

    def __init__(self, tag: Policy, keys: tuple[Hashable, ...], data: Array) -> None:
        self.tag, self.shape, self.keys, self.data = tag, data.shape[:-1], keys, data
        self._terms: list[Term] | None = None

    def like(self, data: Array) -> Local:
        return Local(self.tag, self.keys, data)

    def add(self, other: Forward) -> Forward:
        if type(other) is Dense:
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

    def _scale_number(self, slope: Number) -> Forward:
        if not slope and not all_finite(self.keys):
            return factored(self)._scale_number(slope)
        return self.like(self.data * slope)

    def _scale_array(self, slope: Array, fresh: bool) -> Forward:
        if np.count_nonzero(plain(slope)) < slope.size and not all_finite(self.keys):
            return factored(self)._scale_array(slope, fresh)
        return self.like(scaled(self.data, slope))

    def _scale_carefully(self, slope: Array) -> Forward:
        if all(type(key) is int for key in self.keys):
            return self.like(times(self.data, slope[..., None]))
        return factored(self)._scale_carefully(slope)  # shared rows may cancel

    def index(self, key: Key, shape: Shape) -> Forward:
        if not stays_local(math.prod(shape)):
            return factored(self).index(key, shape)
        return self.like(self.data[(*key, slice(None))])

    def take(self, positions: np.ndarray) -> Forward:
        if not stays_local(positions.size):
            return factored(self).take(positions)
        return self.like(self._rows()[positions])

    def broadcast_to(self, shape: Shape) -> Forward:
        if not stays_local(math.prod(shape)):
            return factored(self).broadcast_to(shape)
        data = zeros((*shape, len(self.keys)), self.data)
        data[...] = self.data
        return self.like(data)

    def scatter(self, positions: np.ndarray, size: int) -> Forward:
        if not stays_local(size):
            return factored(self).scatter(positions, size)
        return self.like(scatter_add(self._rows(), positions.ravel(), size))

    def part(self, name: str) -> Forward:
        if any_complex(self.keys):
            return factored(self).part(name)
        return self.like(getattr(np, name)(self.data))

    def is_complex(self) -> bool:
        return is_complex(self.data) or any_complex(self.keys)

    @property
    def terms(self) -> list[Term]:
        if self._terms is None:
            tag = self.tag
            if self.size == 1:
                t = factored(terms_of_row(tag, self.element(0)))
            else:
                t = Factored(tag, (self.size,), tag.stack_rows(self.elements()))
            self._terms = t.reshape(self.shape).terms
        return self._terms

    def element(self, position: int) -> DictRow:
        return self._row(self._rows()[position].tolist())

    def elements(self) -> list[Any]:
        return [self._row(weights) for weights in self._rows().tolist()]

    def _row(self, weights: list[Operand]) -> DictRow:
        if is_dual(self.data):  # a Dual whose value is zero may still vary
            return dict(zip(self.keys, weights))
        return {key: weight for key, weight in zip(self.keys, weights) if weight}

    def retagged(self, tag: Policy) -> Forward:
        return Local(tag, self.keys, self.data)

    def __reduce__(self) -> Any:
        return factored(self).__reduce__()


def starts_local(tag: Policy, size: int) -> bool:
    return 0 < size <= thresholds.LOCAL and not tag.rows_are_tuples


def stays_local(size: int) -> bool:
    return 0 < size <= _STRETCH * thresholds.LOCAL


def _most_keys(size: int) -> int:
    return 2 * max(thresholds.LONG_ROW, size)


def localized(t: Forward) -> Local:
    return of_rows(t.tag, t.shape, t.elements())  # type: ignore[arg-type]


def of_rows(tag: Policy, shape: Shape, entries: Sequence[DictRow]) -> Local:
    place: dict[Hashable, int] = {}
    columns = [place.setdefault(key, len(place)) for row in entries for key in row]
    width = len(place)
    if width > _most_keys(len(entries)):
        shared: list[DictRow] = [
            {Shared(tag, row): 1.0} if len(row) > 1 else row for row in entries
        ]
        return of_rows(tag, shape, shared)
    weights: list[Operand] = [0.0] * (len(entries) * width)
    at = iter(columns)
    for i, row in enumerate(entries):
        for weight in row.values():
            weights[i * width + next(at)] = weight
    return Local(tag, tuple(place), vector(weights).reshape((*shape, width)))
