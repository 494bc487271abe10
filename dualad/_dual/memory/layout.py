"""Arrays of position numbers that lie in memory as a value does, to see what NumPy does with it."""

import numpy as np
from numpy.lib.array_utils import byte_bounds

from dualad._tangents import iota


def address(x: np.ndarray) -> int:
    return x.__array_interface__["data"][0]


def position_table(value: np.ndarray) -> tuple[np.ndarray, int]:
    """For each slot of the memory that `value` spans, its flat position; and where that starts."""
    if value.flags.c_contiguous:
        return iota(value.size), address(value)
    low, high = byte_bounds(value)
    table = np.empty((high - low) // value.itemsize, np.intp)
    laid_out(table, low, value.itemsize, value)[...] = iota(value.size).reshape(value.shape)
    return table, low


def laid_out(table: np.ndarray, origin: int, slot: int, view: np.ndarray) -> np.ndarray:
    """The view of a table that corresponds to `view` of the memory at `origin`."""
    word = table.itemsize
    strides = [s // slot * word for s in view.strides]
    whole = table if table.base is None else table.base
    return np.ndarray(view.shape, np.intp, whole, (address(view) - origin) // slot * word, strides)


def mirrored(value: np.ndarray) -> np.ndarray:
    """Flat positions with the strides of `value`. Entries that share memory share a number."""
    return laid_out(*position_table(value), value.itemsize, value)
