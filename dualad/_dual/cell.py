"""A cell holds the tangents of one buffer. Every view of the buffer reads and writes through it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from dualad._dual.context import state
from dualad._dual.scalar import Scalar, scalar
from dualad._errors import BUFFER_ADVICE, DerivativeLostError
from dualad._tangents import Tag, Tangent, iota, silent
from dualad._tangents.numeric import is_strided
from dualad._tangents.stores import DenseStore, LogStore, open_store
from dualad._tangents.tag import refuse_leftover

Layers = tuple[Tangent, ...]


class Cell:
    """`layers` has a tangent for each tag, oldest first, and is empty for a constant buffer.

    Writes go to `stores`, one for each tag, and leave `layers` None until the next bulk read.
    """

    stores: list[DenseStore | LogStore] | None = None
    version = 0  # counts writes, for the views that keep what they last read
    exported = False  # a plain ndarray shares the memory, so it must never vary
    lent = False  # made as a constant inside a transform, where plain code has an ndarray
    _map: tuple[np.ndarray, int] | None = None

    def __init__(self, value: np.ndarray, layers: Layers) -> None:
        self.value = value
        self.layers: Layers | None = layers
        if not layers:
            self.lent = not state.outside

    def tags(self) -> list[Tag]:
        return [x.tag for x in self.layers or self.stores or ()]

    def fold(self) -> Layers:
        self.layers = tuple([silent().run(store.snapshot) for store in self.stores or ()])
        return self.layers

    def positions(self, view: np.ndarray) -> np.ndarray:
        """For each entry of a view of the buffer, its flat position in the buffer."""
        base = self.value
        if view is base or not view.size:
            return iota(view.size).reshape(view.shape)
        if self._map is None:
            self._map = _position_map(base)
        table, origin = self._map
        step, word = base.itemsize, table.itemsize
        start = (_address(view) - origin) // step
        strides = [s // step * word for s in view.strides]
        whole = table if table.base is None else table.base
        return np.ndarray(view.shape, table.dtype, whole, start * word, strides)

    def read(self, at: np.ndarray) -> Layers:
        if self.layers is not None:
            return tuple([t.take(at) for t in self.layers])
        return tuple([silent().run(store.read, at) for store in self.stores or ()])

    def element(self, at: int, value: Any) -> Any:
        for source in self.layers or self.stores or ():
            value = scalar(value, source.tag, source.element(at))
        return value

    def admit(self, tags: list[Tag]) -> None:
        """Call before the value is written, so that a refused write changes nothing."""
        for tag in tags:
            if not tag.alive:
                refuse_leftover()
        if tags and self.exported:
            raise DerivativeLostError(
                "This buffer shares its memory with a plain ndarray (np.asarray or compiled code "
                "took it while it was constant), which would not see the derivative that is being "
                f"written. Hand over a copy of the buffer, or write into one. {BUFFER_ADVICE}"
            )

    def _open(self, tags: list[Tag]) -> list[DenseStore | LogStore]:
        shape = self.value.shape
        if self.stores is None:
            self.stores = [open_store(t.tag, shape, t) for t in self.layers or ()]
        stores = self.stores
        for tag in tags:
            if not any(store.tag is tag for store in stores):
                stores.append(open_store(tag, shape, None))
                stores.sort(key=lambda store: store.tag.level)
        self.layers = None
        self.version += 1
        return stores

    def write(self, at: np.ndarray, layers: Layers) -> None:
        """`layers` have the shape of `at`."""
        value = self.value
        if at.size == value.size and is_strided(at) and at.flags.c_contiguous:
            self.layers, self.stores = tuple([t.reshape(value.shape) for t in layers]), None
            self.version += 1
        elif at.size and (layers or self.layers != ()):
            given = {t.tag: t for t in layers}
            for store in self._open(list(given)):
                silent().run(store.write, at, given.get(store.tag))

    def write_element(self, at: int, new: Any) -> None:
        rows = {}
        while isinstance(new, Scalar):
            rows[new._tag] = new._row
            new = new._lower
        if rows or self.layers != ():
            for store in self._open(list(rows)):
                store.write_element(at, rows.get(store.tag))


def _address(x: np.ndarray) -> int:
    return x.__array_interface__["data"][0]


def _position_map(base: np.ndarray) -> tuple[np.ndarray, int]:
    """The position of what lies in each slot of the buffer's memory, and where that starts."""
    if base.flags.c_contiguous:
        return iota(base.size), _address(base)
    low, high = byte_bounds(base)
    step = base.itemsize
    table = np.empty((high - low) // step, np.intp)
    strides = [s // step * table.itemsize for s in base.strides]
    start = (_address(base) - low) // step * table.itemsize
    layout = np.ndarray(base.shape, np.intp, table.data, start, strides)
    layout[...] = iota(base.size).reshape(base.shape)
    return table, low
