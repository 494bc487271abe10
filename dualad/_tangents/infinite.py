"""The basis for the rows of a factored tangent that meet an infinite or NaN slope."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from dualad._tangents import factored
from dualad._tangents.bases import Basis, Sparse, add_bases
from dualad._tangents.collapse import is_low_rank
from dualad._tangents.numeric import (
    Array,
    iota,
    is_complex,
)

if TYPE_CHECKING:
    from dualad._tangents.tag import Tag


class InfiniteRows(Basis):
    """Rows times slopes that are not finite.

    They are usually the unused branch of a `where`, so if they are many and long, only those that
    still have a weight in the end are worked out.
    """

    finite = False

    def __init__(self, rows: factored.Factored, slopes: Array) -> None:
        self.rows, self.slopes, self.size = rows, slopes, rows.size
        self.is_complex = rows.is_complex() or is_complex(slopes)
        self.terms = rows.terms
        self.layers = 1 + max((getattr(t[3], "layers", 0) for t in self.terms), default=0)

    def worked_out_if_cheap(self) -> Basis:
        costly = any(is_low_rank(self.rows.tag, self.size, t) for t in self.terms)
        return self if costly and self.layers <= 16 else self._work_out(iota(self.size))

    def _work_out(self, rows: np.ndarray) -> Basis:
        return self.rows._take(rows).basis().times(self.slopes[rows])

    def count(self, tag: Tag, rows: np.ndarray) -> int:
        return rows.size * tag.count

    def combine(self, tag: Tag, weights: Sparse) -> Basis:
        used, columns = np.unique(weights.columns, return_inverse=True)
        if not used.size:
            return add_bases(tag, weights.size, [])
        narrowed = Sparse(weights.starts, columns, weights.data, len(used))
        return self._work_out(used).combine(tag, narrowed)

    def _part(self, name: str) -> Basis:
        return self._work_out(iota(self.size)).part(name)
