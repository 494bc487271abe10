"""Arguments that share memory. `f` gets a copy of each input, which a write to another misses.

Such arguments may be read, and a write to any of them is refused.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.lib.array_utils import byte_bounds

from dualad._dual import DualArray, plain
from dualad._dual.array import cell_of
from dualad._dual.memory.cell import refuse_shared
from dualad._structs.walk import find_arrays
from dualad._tangents.numeric import Array

_ARRAYS = np.ndarray, DualArray

T = TypeVar("T")


class Sharing(NamedTuple):
    inputs: list[int]  # the places of those that share memory with any argument
    constants: list[Array]  # the arrays that are not differentiated, and share with an input

    def guard(self, duals: Sequence[Array], call: Callable[[], T]) -> T:
        """Run `call`, in which `duals` stand for the inputs, and refuse writes to shared memory."""
        watched = list(self.constants)
        for x in map(duals.__getitem__, self.inputs):
            if isinstance(x, DualArray):
                cell_of(x).is_shared = True
            else:
                watched.append(x)
        before = [plain(x).tobytes() for x in watched]
        result = call()
        if before != [plain(x).tobytes() for x in watched]:
            refuse_shared()
        return result


def find_sharing(leaves: Sequence[object], others: object) -> Sharing | None:
    """Find memory that the differentiated leaves share, or share with a tree of `others`."""
    arrays, shared = {}, set()
    for i, x in enumerate(leaves):
        if type(x) is DualArray and cell_of(x).is_shared:
            shared.add(i)
        if isinstance(x, _ARRAYS):
            arrays[i] = x
    if arrays and others:
        arrays.update(enumerate(find_arrays(others), len(leaves)))
    if len(arrays) > 1:
        for pair in _overlaps({i: plain(x) for i, x in arrays.items()}, len(leaves)):
            shared.update(pair)
    if not shared:
        return None
    inputs = [i for i in shared if i < len(leaves)]
    return Sharing(inputs, [arrays[i] for i in shared if i >= len(leaves)])


def _overlaps(arrays: dict[int, np.ndarray], inputs: int) -> list[tuple[int, int]]:
    """The pairs that have an entry in common, but for those of two constants."""
    owners = [x if x.base is None else x.base for x in arrays.values()]
    if len(set(map(id, owners))) == len(owners):
        if all(type(x) is np.ndarray and x.base is None for x in owners):
            return []
    pairs: list[tuple[int, int]] = []
    reaching: list[tuple[int, int]] = []  # the earlier arrays that end after this one starts
    for (low, high), i in sorted((byte_bounds(x), i) for i, x in arrays.items()):
        reaching = [(end, j) for end, j in reaching if end > low]
        for _, j in reaching:
            if min(i, j) < inputs and np.shares_memory(arrays[i], arrays[j]):
                pairs.append((i, j))
        reaching.append((high, i))
    return pairs
