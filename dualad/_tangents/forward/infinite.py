"""The basis for the rows of a factored tangent that meet an infinite or NaN slope."""

from __future__ import annotations

import numpy as np

from dualad._tangents.carrier import plain
from dualad._tangents.forward.bases import Basis, SparseRows, add_bases
from dualad._tangents.forward.collapse import is_low_rank
from dualad._tangents.forward.storage import Forward
from dualad._tangents.numeric import Array, is_complex, times
from dualad._tangents.positions import iota
from dualad._tangents.tag import Tag

_DEEPEST = 16  # infinite slopes that may wait on top of each other to be worked out


class InfiniteRows(Basis):
    """Rows times slopes that are not finite.

    They are usually the unused branch of a `where`, so if they are many and long, only those that
    still have a weight in the end are worked out.
    """

    finite = False

    def __init__(self, rows: Forward, slopes: Array) -> None:
        self.rows, self.slopes, self.size = rows, slopes, rows.size
        self.is_complex = rows.is_complex() or is_complex(slopes)
        self.depth = 1 + max((t.basis.depth for t in rows.terms), default=0)

    def worked_out_if_cheap(self) -> Basis:
        costly = any(is_low_rank(self.rows.tag, self.size, t) for t in self.rows.terms)
        waits = costly and self.depth <= _DEEPEST
        return self if waits else self._work_out(iota(self.size))

    def _work_out(self, rows: np.ndarray) -> Basis:
        return self.rows.take(rows).basis().times(self.slopes[rows])

    def along(self, mixture: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return times(self.rows.along(mixture), plain(self.slopes))[rows]

    def count(self, tag: Tag, rows: np.ndarray) -> int:
        return rows.size * tag.count

    def combine(self, tag: Tag, weights: SparseRows) -> Basis:
        used, columns = np.unique(weights.columns, return_inverse=True)
        if not used.size:
            return add_bases(tag, weights.size, [])
        narrowed = SparseRows(weights.starts, columns, weights.data, len(used))
        return self._work_out(used).combine(tag, narrowed)

    def _part(self, name: str) -> Basis:
        return self._work_out(iota(self.size)).part(name)
