"""The tangent of a buffer that is being written to. A write costs what it writes, not the buffer.

Positions are flat, in C order. What a store hands out is an ordinary immutable tangent or row.
"""

from __future__ import annotations

import bisect
import math

import numpy as np

from dualad._tangents import thresholds
from dualad._tangents.carrier import is_dual
from dualad._tangents.forward.dense import Dense, dense_row
from dualad._tangents.forward.local import Local, of_rows, starts_local
from dualad._tangents.forward.policy.joins import assemble, put
from dualad._tangents.forward.storage import Forward, Policy
from dualad._tangents.numeric import Array, Shape, silent, vector, zeros
from dualad._tangents.positions import iota, view_at
from dualad._tangents.tag import Row

_LOG_LENGTH = 4  # times the buffer that its log may grow to
_MANY_PIECES = 4  # a read from more is logged as one


class DenseStore:
    """A store that writes in place, after copying its array if a tangent still shares it."""

    snapshots_are_free = False

    def __init__(self, tag: Policy, shape: Shape, start: Forward | None) -> None:
        self.tag, self.shape = tag, shape
        rows = math.prod(shape), tag.count
        self.data = np.zeros(rows) if start is None else silent().run(start.dense).reshape(rows)
        self.shared = start is not None

    def _make_room(self, values: Array) -> None:
        data = self.data
        fits = values.dtype == data.dtype or np.can_cast(values.dtype, data.dtype)
        if self.shared or not fits or (is_dual(values) and not is_dual(data)):
            self.data = zeros(data.shape, data, values)
            self.data[...] = data
            self.shared = False

    def write(self, at: np.ndarray, t: Forward | None) -> None:
        values = np.zeros(()) if t is None else t.dense()
        self._make_room(values)
        put(self.data, at, values)

    def write_element(self, at: int, row: Row | None) -> None:
        if row is None:
            values = np.zeros(())
        else:
            values = (
                vector(row)  # type: ignore[arg-type]
                if self.tag.rows_are_tuples
                else silent().run(self.tag.from_row(row, True).dense)
            )
        self._make_room(values)
        self.data[at] = values

    def read(self, at: np.ndarray) -> Forward:
        return Dense(self.tag, at.shape, self.data[at.ravel()].reshape((*at.shape, self.tag.count)))

    def element(self, at: int) -> Row:
        return dense_row(self.tag, self.data[at])

    def snapshot(self) -> Forward:
        self.shared = True
        return Dense(self.tag, self.shape, self.data.reshape((*self.shape, self.tag.count)))


class LogStore:
    """A store that keeps what was written as it came, and notes where each position is.

    Pieces are numbered through, entry by entry, and `source` holds each position's number, or -1
    for zero. Single elements wait in a dict until the next bulk operation.
    """

    snapshots_are_free = False

    def __init__(self, tag: Policy, shape: Shape, start: Forward | None) -> None:
        self.tag, self.shape, self.size = tag, shape, math.prod(shape)
        self._restart(start)

    def _restart(self, start: Forward | None) -> None:
        self.elements: dict[int, Row] = {}
        self.pieces: list[Forward] = [] if start is None else [start]
        self.places: list[np.ndarray] = [] if start is None else [self._everywhere()]
        self.ends = [0] if start is None else [0, self.size]
        self.source: np.ndarray | None = None  # until the first bulk write

    def _everywhere(self) -> np.ndarray:
        return iota(self.size).reshape(self.shape)

    def _sources(self) -> np.ndarray:
        if self.source is None:
            self.source = np.arange(self.size) if self.pieces else np.full(self.size, -1)
        return self.source

    def _log(self, at: np.ndarray, t: Forward | None) -> None:
        source = self._sources()
        if t is None:
            put(source, at, -1)
            return
        start = self.ends[-1]
        put(source, at, np.arange(start, start + at.size).reshape(at.shape))
        self.pieces.append(t)
        self.places.append(at)
        self.ends.append(start + at.size)

    def _flush(self) -> None:
        if self.elements:
            elements, self.elements = self.elements, {}
            at = np.fromiter(elements, np.intp, len(elements))
            self._log(at, self.tag.from_rows(list(elements.values()), True))

    def _prune(self) -> None:
        """Drop what has been overwritten, often enough to bound memory and no oftener."""
        if self.ends[-1] > _LOG_LENGTH * self.size + thresholds.OVERWRITTEN:
            self.snapshot()

    def write(self, at: np.ndarray, t: Forward | None) -> None:
        if type(t) is Local or (t is None and starts_local(self.tag, at.size)):
            rows = t.elements() if t else [self.tag.zero_row] * at.size
            self.elements.update(zip(at.ravel().tolist(), rows))
            return
        self._flush()
        self._log(at, t)
        self._prune()

    def write_element(self, at: int, row: Row | None) -> None:
        self.elements[at] = self.tag.zero_row if row is None else row

    def element(self, at: int) -> Row:
        row = self.elements.get(at)
        if row is not None:
            return row
        number = self.source.item(at) if self.source is not None else at if self.pieces else -1
        if number < 0:
            return self.tag.zero_row
        which = bisect.bisect_right(self.ends, number) - 1
        return self.pieces[which].element(number - self.ends[which])

    def read(self, at: np.ndarray) -> Forward:
        if starts_local(self.tag, at.size):
            return of_rows(self.tag, at.shape, [self.element(i) for i in at.ravel().tolist()])  # type: ignore[misc]
        self._flush()
        numbers = self._sources()[at.ravel()]
        order = np.argsort(numbers, kind="stable")
        numbers = numbers[order]
        pieces = []
        start = int(numbers.searchsorted(0))
        while start < len(numbers):
            which = bisect.bisect_right(self.ends, numbers.item(start)) - 1
            stop = int(numbers.searchsorted(self.ends[which + 1]))
            picked = self.pieces[which].take(numbers[start:stop] - self.ends[which])
            pieces.append((order[start:stop], picked))
            start = stop
        t = self._joined(at.shape, pieces)
        if len(pieces) > _MANY_PIECES:
            self._log(at, t)
            self._prune()
        return t

    def _joined(self, shape: Shape, pieces: list[tuple[np.ndarray, Forward]]) -> Forward:
        size = math.prod(shape)
        if len(pieces) == 1 and pieces[0][0].size == size:
            at, t = pieces[0]
            if (at.ravel() == iota(size)).all():
                return t.reshape(shape)
        return assemble(self.tag, shape, pieces) if pieces else self.tag.zero(shape)

    def snapshot(self) -> Forward:
        self._flush()
        if self.source is None:
            return self.pieces[0] if self.pieces else self.tag.zero(self.shape)
        pieces = []
        for at, t, start in zip(self.places, self.pieces, self.ends):
            view = view_at(self.source, at)
            numbers = self.source[at] if view is None else view
            live = numbers.ravel() == np.arange(start, start + at.size)
            if live.all():
                pieces.append((at, t))
            elif live.any():
                kept = np.flatnonzero(live)
                pieces.append((at.ravel()[kept], t.take(kept)))
        whole = self._joined(self.shape, pieces)
        self._restart(whole)
        return whole
