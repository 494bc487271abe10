"""Copies of the slopes, matrices and indices that steps need as they were when they were made."""

from collections.abc import Hashable

import numpy as np

from dualad._tangents import thresholds
from dualad._tangents.carrier import layers_of, plain
from dualad._tangents.numeric import Array, are_equal, bytes_of
from dualad._types import SparseMatrix


class Constants:
    """The arrays that a tape keeps. One that comes again unchanged is not copied again."""

    def __init__(self) -> None:
        self._copies: dict[Hashable, Array] = {}
        self.matrices: dict[int, tuple[list[Array], tuple[SparseMatrix, SparseMatrix]]] = {}
        self._met_before: set[Hashable] = set()
        self.nbytes = 0  # of those that a shorter window would spare
        self.largest = 0

    def keep(self, a: Array) -> Array:
        value = a if type(a) is np.ndarray else plain(a)
        size = value.size
        if size < thresholds.KEPT_ONCE:
            self.nbytes += value.nbytes if value is a else bytes_of(a)
            return a.copy()
        if _is_frozen(a):
            return a
        if 0 in value.strides:  # a broadcast is kept as small as it is
            core = a[tuple([slice(None if step else 1) for step in value.strides])]
            if core.size < size:
                return np.broadcast_to(self.keep(core), value.shape)
        item = value.item
        some = item(0), item(size // 3), item(size // 2), item(-1)
        total = sum(some)
        key: Hashable = value.shape, value.dtype, some if total == total else repr(some)  # NaN
        if value is not a:
            key = key, *map(id, layers_of(a))  # the copy keeps those alive
        known = self._copies.get(key)
        if known is not None and are_equal(value, plain(known)):
            return known
        copy = self._copies[key] = a.copy("K")
        if known is not None or key not in self._met_before:
            self.count(copy.nbytes if value is a else bytes_of(copy))
        return copy

    def count(self, nbytes: int) -> None:
        self.nbytes += nbytes
        if nbytes > self.largest:
            self.largest = nbytes

    def next_window(self) -> None:
        """Start counting afresh. An array that returns is in every window, and is not counted."""
        self._met_before.update(self._copies)
        self._copies, self.matrices = {}, {}
        self.nbytes = self.largest = 0


def _is_frozen(a: Array) -> bool:
    if type(a) is not np.ndarray or a.flags.writeable:
        return False
    root = a if a.base is None else a.base
    return type(root) is np.ndarray and root.flags.owndata and not root.flags.writeable
