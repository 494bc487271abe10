"""Writes whose source shares memory with their target.

Some of NumPy's writes read entries that they have already changed. Which ones depends on the
function, the strides and the version, so the same write is first done on position numbers that
lie in memory as the values do. That shows where each entry comes from.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from dualad._dual.dual import Dual
from dualad._dual.memory.layout import laid_out


def write_overlapping(write: Callable[..., object], target: object, sources: Sequence[Any]) -> bool:
    """Do `write(target, *sources)`, which only moves entries, if a source overlaps."""
    if not isinstance(target, Dual) or not target._tags():
        return False
    shared = [
        isinstance(x, Dual)
        and x.dtype == target.dtype
        and np.shares_memory(x._value, target._value)
        for x in sources
    ]
    if not any(shared) or not target.flags.writeable:
        return False
    arrays = [target, *sources]
    bounds = [byte_bounds(x._value) for x, inside in zip(arrays, [True, *shared]) if inside]
    low, high = min(b[0] for b in bounds), max(b[1] for b in bounds)
    table = np.empty((high - low) // target.itemsize, np.intp)
    numbers, start = [], 0
    for x, inside in zip(arrays, [True, *shared]):
        own = np.arange(start, start + np.size(x)).reshape(np.shape(x))
        if inside:
            view = laid_out(table, low, target.itemsize, x._value)
            view[...], own = own, view
        numbers.append(own)
        start += own.size
    before = numbers[0].copy()
    write(*numbers)
    changed = numbers[0] != before
    entries = np.concatenate([np.ravel(x) for x in arrays], dtype=target.dtype, casting="unsafe")
    target[changed] = entries[numbers[0][changed]]
    return True
