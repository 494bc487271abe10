"""A cell holds the tangents of one buffer. Every view of the buffer reads and writes through it."""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np

from dualad._dual.memory.layout import laid_out, position_table
from dualad._dual.scalar import Double, Scalar, scalar
from dualad._errors import BUFFER_ADVICE, DerivativeLostError
from dualad._tangents import Tag, Tangent, iota, silent
from dualad._tangents.lifetime import refuse_leftover
from dualad._tangents.numeric import Array, Operand
from dualad._tangents.positions import is_run
from dualad._tangents.tag import Store

Layers = tuple[Tangent, ...]
_snapshot, _tag = operator.methodcaller("snapshot"), operator.attrgetter("tag")
NO_KEY = object()
Viewer = Callable[[Tangent], Tangent]  # takes a tangent of an array to that of its view


class Cell:
    """The tangents of one buffer: `layers` has one for each tag, oldest first.

    Writes go to `stores`, one for each tag, and leave `layers` None until the next bulk read.
    """

    value: np.ndarray
    layers: Layers | None
    stores: list[Store] | None
    version: int  # counts writes, for the views that keep what they last read
    exported = False  # a plain ndarray shares the memory, so it must never vary
    is_shared = False  # it is a copy of an input that shares memory with another argument
    stands_for_ndarray = False  # it was made as a constant inside a transform
    folds_freely = False  # whether it costs nothing to make `layers` from the stores
    lock: threading.RLock = None  # type: ignore[assignment]  # from the first write on
    _table: tuple[np.ndarray, int] | None = None

    def tags(self) -> list[Tag]:
        return [*map(_tag, self.layers or self.stores or ())]

    def _new_lock(self) -> threading.RLock:
        """Make the lock. Even a read rearranges a store, and threads may share a buffer."""
        return vars(self).setdefault("lock", threading.RLock())

    def fold(self) -> Layers:
        with self.lock or self._new_lock():
            if self.layers is None:
                self.layers = silent().run(tuple, map(_snapshot, self.stores or ()))
            return self.layers

    def positions(self, view: np.ndarray) -> np.ndarray:
        """For each entry of a view of the buffer, its flat position in the buffer."""
        if view is self.value or not view.size:
            return iota(view.size).reshape(view.shape)
        if self._table is None:
            self._table = position_table(self.value)
        return laid_out(*self._table, self.value.itemsize, view)

    def read(self, at: np.ndarray) -> Layers:
        with self.lock or self._new_lock():
            if self.layers is not None:
                return tuple([t.take(at) for t in self.layers])
            return tuple([silent().run(store.read, at) for store in self.stores or ()])

    def element(self, at: int, value: Array) -> Array:
        layers = self.layers
        if layers is not None:
            for t in layers:
                value = scalar(value, t.tag, t.element(at))
            return value
        (lock := self.lock).acquire()  # `with` takes twice as long, and loops come here often
        try:
            for source in self.layers or self.stores or ():
                value = scalar(value, source.tag, source.element(at))
        finally:
            lock.release()
        return value

    def admit(self, tags: list[Tag]) -> None:
        """Refuse a write of these tags if it is not allowed. Call it before writing the value."""
        for tag in tags:
            if not tag.alive:
                refuse_leftover()
        if self.is_shared:
            refuse_shared()
        if tags and self.exported:
            raise DerivativeLostError(
                "This buffer shares its memory with a plain ndarray (np.asarray or compiled code "
                "took it while it was constant), which would not see the derivative that is being "
                f"written. Hand over a copy of the buffer, or write into one. {BUFFER_ADVICE}"
            )

    def _open(self, tags: Iterable[Tag]) -> list[Store]:
        shape, is_complex = self.value.shape, self.value.dtype.kind == "c"
        if self.stores is None:
            self.stores = [t.tag.open_store(shape, t, is_complex) for t in self.layers or ()]
            self.folds_freely = all(store.snapshots_are_free for store in self.stores)
        stores = self.stores
        for tag in tags:
            if not (stores and stores[-1].tag is tag) and all(s.tag is not tag for s in stores):
                stores.append(tag.open_store(shape, None, is_complex))
                stores.sort(key=lambda store: store.tag.level)
                self.folds_freely = all(store.snapshots_are_free for store in stores)
        self.layers = None
        self.version += 1
        return stores

    def write(self, at: np.ndarray, layers: Layers) -> None:
        """Write tangents, which have the shape of `at`, at those flat positions."""
        shape = self.value.shape
        with self.lock or self._new_lock():
            if at.size == self.value.size and is_run(at):
                self.layers, self.stores = tuple([t.reshape(shape) for t in layers]), None
                self.version += 1
            elif layers or self.layers != ():
                given = {t.tag: t for t in layers}
                for store in self._open(given):
                    silent().run(store.write, at, given.get(store.tag))

    def sole_tape(self) -> Tag | None:
        """The tag of a buffer that is being written to, if it has only one, which keeps steps."""
        tag = self.stores[0].tag if self.stores and len(self.stores) == 1 else None
        return tag if tag and tag.records and not tag.interpreter else None

    def add(self, at: np.ndarray, t: Tangent) -> None:
        """Add a tangent of the `sole_tape` at positions that differ, in one step and not three."""
        with self.lock:
            self._open(())[0].write(at, t, adds=True)  # type: ignore[call-arg]

    def write_double(
        self, at: int, new: Double, memory: np.ndarray, key: int | tuple[int, ...]
    ) -> bool:
        """The usual write in a loop, of a value with the one tag of the buffer, or else False."""
        stores, tag = self.stores, new._tag
        if stores is None or len(stores) != 1 or stores[0].tag is not tag or not tag.alive:
            return False
        memory[key] = new._value
        (lock := self.lock).acquire()
        try:
            stores[0].write_element(at, new._row)
            self.layers = None
            self.version += 1
        finally:
            lock.release()
        return True

    def write_element(self, at: int, new: Operand | None) -> None:
        rows = {}
        while isinstance(new, Scalar):
            rows[new._tag] = new._row
            new = new._lower
        with self.lock or self._new_lock():
            if rows or self.layers != ():
                for store in self._open(rows):
                    store.write_element(at, rows.get(store.tag))


def refuse_shared() -> NoReturn:
    raise DerivativeLostError(
        "The function writes to an argument that shares memory with another one. It gets a copy of "
        "each array that is differentiated, so the other would not see the write. Pass x.copy() "
        "for one of them, or take the view inside the function."
    )


class Route:
    """How a view's tangents follow from the buffer's, and what they were at the last reading.

    Without a `step`, or too far from the buffer, the view is read by its positions instead.
    """

    __slots__ = ("parent", "step", "depth", "seen", "key")

    def __init__(self, parent: Route | None, step: Viewer | None) -> None:
        self.depth: int = 1 if parent is None else parent.depth + 1
        if parent is not None and (parent.step is None or self.depth > 6):
            parent = step = None
        self.parent = parent
        self.step: Viewer | None = step
        self.seen: tuple[int, Layers] = -1, ()
        self.key: Any = NO_KEY  # the index that made the view from its parent, if it is noted

    def follow(self, cell: Cell) -> Layers:
        version, layers = self.seen
        if version != cell.version:
            version, step = cell.version, self.step
            assert step is not None
            source = cell.layers if self.parent is None else self.parent.follow(cell)
            layers = tuple(map(step, cell.fold() if source is None else source))
            self.seen = version, layers
        return layers
