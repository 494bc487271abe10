"""The tag of forward mode."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dualad._tangents import thresholds
from dualad._tangents.forward.dense import Dense
from dualad._tangents.forward.factored import Factored
from dualad._tangents.forward.local import Local, localized, of_rows, starts_local
from dualad._tangents.forward.policy import joins, products, stores
from dualad._tangents.forward.policy.compaction import cheapest, compact
from dualad._tangents.forward.policy.joins import stack_rows
from dualad._tangents.forward.rows import (
    dict_arithmetic,
    scale_dict,
    scale_tuple,
    terms_of_row,
    tuple_arithmetic,
)
from dualad._tangents.forward.storage import Forward, Policy
from dualad._tangents.forward.terms import Term
from dualad._tangents.numeric import Array, Operand, Shape, vector, zeros
from dualad._tangents.tag import Row, Store, Tag


class ForwardTag(Policy):
    rows_are_full = False  # whether a scalar that varies has a number in nearly every direction

    def __init__(self, count: int, max_memory: float = math.inf, outer: int = 0) -> None:
        """`outer` is how many directions the numbers in its tangents carry themselves, if any."""
        super().__init__(count, max_memory)
        self.outer = outer
        self.rows_are_tuples = self.rows_are_full or count <= (
            thresholds.FEW // 8 if outer else thresholds.FEW
        )
        self.dense_size = thresholds.SMALL // (max(count, 1) * max(outer, 1))
        arithmetic = tuple_arithmetic(count) if self.rows_are_tuples else dict_arithmetic(self)
        self.add, self.subtract, self.scale, self.mix = arithmetic
        self.zero_row = (0.0,) * count if self.rows_are_tuples else {}

    def _arguments(self) -> tuple[object, ...]:
        return self.count, self.max_memory, self.outer

    def twin(self) -> Tag:
        return ForwardTag(self.count, self.max_memory, self.outer)

    def seed_row(self, direction: int) -> Row:
        if self.rows_are_tuples:
            return tuple([float(i == direction) for i in range(self.count)])
        return {direction: 1.0} if 0 <= direction < self.count else {}

    def given(self, data: Array) -> Forward:
        """The tangent with these numbers, directions last. Nobody may write to them afterwards."""
        return Dense(self, data.shape[:-1], data)

    def scale_row(self, slope: Operand, row: Row) -> Row:
        if isinstance(slope, np.generic | np.ndarray):
            slope = slope.item()
        if type(slope) is float or type(slope) is int or type(slope) is bool:
            return row if slope == 1 else self.scale(float(slope), row)
        return scale_tuple(slope, row) if self.rows_are_tuples else scale_dict(self, slope, row)  # type: ignore[arg-type]

    def real_row(self, row: Row) -> Row:
        return tuple([x.real for x in row]) if self.rows_are_tuples else super().real_row(row)  # type: ignore[attr-defined]

    def from_row(self, row: Row, is_complex: bool) -> Forward:
        if self.rows_are_tuples:
            return Dense(self, (), vector(row))  # type: ignore[arg-type]
        if starts_local(self, 1):
            return Local(self, tuple(row), vector(list(row.values())))  # type: ignore[arg-type, attr-defined]
        return terms_of_row(self, row)  # type: ignore[arg-type]

    def from_rows(self, rows: Sequence[Row], is_complex: bool) -> Forward:
        n = len(rows)
        if self.rows_are_tuples:
            numbers = vector(list(itertools.chain.from_iterable(rows)))  # type: ignore[arg-type]
            return Dense(self, (n,), numbers.reshape((n, self.count)))
        return of_rows(self, (n,), rows) if starts_local(self, n) else stack_rows(self, rows)  # type: ignore[arg-type]

    def stack_rows(self, rows: Sequence[Row]) -> list[Term]:
        return stack_rows(self, rows).terms  # type: ignore[arg-type]

    def zero(self, shape: Shape) -> Forward:
        if math.prod(shape) <= self.dense_size or self.count < 2:
            return Dense(self, shape, zeros((*shape, self.count)))
        return Factored(self, shape, [])

    def open_store(self, shape: Shape, start: Any, is_complex: bool) -> Store:
        narrow = self.count <= thresholds.DENSE_BUFFER and self.fits(math.prod(shape) * self.count)
        kind = stores.DenseStore if narrow or isinstance(start, Dense) else stores.LogStore
        return kind(self, shape, start)

    def of_terms(self, shape: Shape, terms: list[Term], merged: bool = False) -> Forward:
        return (cheapest if merged else compact)(self, shape, terms)

    def picked(self, t: Forward) -> Forward:
        return localized(t) if starts_local(self, t.size) else t

    seed, concatenate = joins.seed, joins.concatenate
    scatter = staticmethod(joins.scatter)
    product = staticmethod(products.product)
    sparse_product = staticmethod(products.sparse_product)
    apply = staticmethod(products.apply)


class _HandMade(ForwardTag):
    def __reduce__(self) -> str:  # type: ignore[override]
        return "HAND_MADE"


HAND_MADE = _HandMade(1)
