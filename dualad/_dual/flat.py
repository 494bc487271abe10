"""`x.flat` for an array Dual."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dualad._dual.memory.overlap import write_overlapping
from dualad._tangents import iota
from dualad._tangents.numeric import Array
from dualad._tangents.positions import unravel


def _comparison(name: str) -> Any:
    return lambda flat, other: getattr(flat.copy(), name)(other)


class Flat:
    def __init__(self, base: Array) -> None:
        self.base, self.index = base, 0

    def _key(self, key: Any) -> tuple[Array, tuple[np.ndarray, ...]]:
        array = self.base if self.base.ndim else self.base[None]
        return array, unravel(iota(array.size).flat[key], array.shape)

    def __getitem__(self, key: Any) -> Array:
        array, key = self._key(key)
        return array[key]

    def __setitem__(self, key: Any, new: Any) -> None:
        is_flat = type(new) is Flat

        def write(target: np.ndarray, source: np.ndarray) -> None:
            target.flat[key] = source.flat if is_flat else source

        if write_overlapping(write, self.base, [new.base if is_flat else new]):
            return
        array, at = self._key(key)
        new = np.ravel(new.copy() if is_flat else new)
        if new.size:  # the new values repeat as often as is needed
            cycle = iota(np.size(at[0])).reshape(np.shape(at[0])) % new.size
            array[at] = new[cycle]

    def fill(self, new: ArrayLike) -> None:
        """`x.flat = new`"""
        if not write_overlapping(lambda a, b: setattr(a, "flat", b), self.base, [new]):
            self[:] = new

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Array]:
        return self

    def __next__(self) -> Array:
        if self.index >= self.base.size:
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    __lt__, __le__, __eq__ = map(_comparison, ("__lt__", "__le__", "__eq__"))
    __gt__, __ge__, __ne__ = map(_comparison, ("__gt__", "__ge__", "__ne__"))

    def copy(self) -> Array:
        return self.base.flatten()

    def _map_leaves(self, visit: Callable[[Array], Array]) -> object:
        """For the walks over trees, which must find the Dual behind it."""
        return visit(self.base).flat

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.copy(), dtype)
