"""Copies of the user's matrices, which a tangent needs as they were when it was made."""

import weakref
from typing import Any

import numpy as np

from dualad._tangents import limits
from dualad._tangents.numeric import Array, is_dual

_BLOCK = 2**16  # entries. One long memcpy bypasses the cache, from which the copy is read next.


class Snapshots:
    """A derivative function keeps the memory of its large copies from one call to the next.

    malloc would give it back to the system, and getting new pages takes as long as filling them.
    """

    def __init__(self) -> None:
        self._spare: list[np.ndarray] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshots, ()

    def take(self, a: Array) -> Array:
        """`a` as it is now, whatever its owner writes to it later."""
        if not is_dual(a) and _is_frozen(a):
            return a
        if is_dual(a) or a.nbytes < limits.RECYCLED or not a.flags.forc:
            return a.copy("K")
        memory = self._memory(a.nbytes)
        flat, source = np.frombuffer(memory.data, a.dtype, a.size), a.ravel("K")
        weakref.finalize(flat, self._spare.append, memory)  # every view of `flat` keeps it alive
        for start in range(0, a.size, _BLOCK):
            flat[start : start + _BLOCK] = source[start : start + _BLOCK]
        return flat.reshape(a.shape, order="C" if a.flags.c_contiguous else "F")

    def _memory(self, size: int) -> np.ndarray:
        """A block that is too small is dropped, so no more are kept than were once in use."""
        try:
            while (memory := self._spare.pop()).size < size:
                pass
        except IndexError:
            return np.empty(size, np.uint8)
        return memory


def _is_frozen(a: np.ndarray) -> bool:
    root = a if a.base is None else a.base
    owned = type(root) is np.ndarray and root.flags.owndata
    return owned and not root.flags.writeable and not a.flags.writeable
