"""Steps that read, move and write entries."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dualad._tangents.numeric import Array, Shape, zeros
from dualad._tangents.positions import iota, is_strided, view_at
from dualad._tangents.reverse.cotangents import Cotangents
from dualad._tangents.reverse.pushed import Pushed
from dualad._tangents.reverse.steps.base import Step
from dualad._tangents.reverse.views import Move, moved, moved_back, positions_of
from dualad._tangents.tangent import Key, Tangent

_ndarray = np.ndarray


class View(Step):
    __slots__ = ("moves",)

    def __init__(self, moves: tuple[Move, ...]) -> None:
        self.moves = moves

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        for move in self.moves:
            if move[0] == "slice":
                return back.add_to_view(self.node, self.moves, g)
        back.add(self.node, moved_back(g, self.moves, back.lead), owned)

    def push(self, held: Pushed) -> None:
        if held.reads_store(self.node, self.source, self.shape):
            t = held.stores[self.node].read(positions_of(self.moves))
        else:
            t = moved(held.tangent(self.node, self.source), self.moves)
        held.tangents[held.now] = t


class Element(Step):
    """The entry at a flat position of a view, which has the shape `extent`."""

    __slots__ = ("moves", "extent", "position")
    takes_floats = True

    def __init__(self, moves: tuple[Move, ...], extent: Shape, position: int) -> None:
        self.moves, self.extent, self.position = moves, extent, position

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        view = back.buffer(self.node, self.source, g)
        if self.moves:
            view = moved(view, self.moves, back.lead)
        if type(view) is _ndarray and not back.lead:
            (view if view.ndim == 1 else view.flat)[self.position] += g
        else:
            at: Any = np.unravel_index(self.position, self.extent) if self.extent else ()
            view[(slice(None), *at) if back.lead else at] += g

    def push(self, held: Pushed) -> None:
        at = positions_of(self.moves).item(self.position) if self.moves else self.position
        held.rows[held.now] = held.row(self.node, at)


class Gather(Step):
    """Indexing with arrays. A key that is a single array holds flat positions."""

    __slots__ = ("key",)

    def __init__(self, key: Key) -> None:
        self.key = key

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        back.add_at(self.node, self.source, self.key, g)

    def push(self, held: Pushed) -> None:
        key, size = self.key, math.prod(self.source)
        if held.reads_store(self.node, self.source, self.shape):
            everywhere = iota(size) if len(key) == 1 else iota(size).reshape(self.source)
            t = held.stores[self.node].read(np.asarray(everywhere[key]))
        else:
            t = held.tangent(self.node, self.source)
            t = (t.reshape((size,)) if len(key) == 1 else t).index(key, self.shape)
        held.tangents[held.now] = t


class Scatter(Step):
    __slots__ = ("positions",)

    def __init__(self, positions: np.ndarray) -> None:
        self.positions = positions

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        at = self.positions
        back.add(self.node, g.take(at, -1) if type(g) is _ndarray else g[..., at], True)

    def of(self, t: Tangent, held: Pushed) -> Tangent:
        return t.scatter(self.positions, self.shape[0])


class Join(Step):
    """A concatenation of parts, each a length, a node and a number."""

    __slots__ = ("parts", "axis")

    def __init__(self, parts: list[tuple[int, int, float]], axis: int) -> None:
        self.parts, self.axis = parts, axis

    def parents(self) -> Sequence[int]:
        return [part[1] for part in self.parts]

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        before, start = (slice(None),) * (len(back.lead) + self.axis), 0
        for length, node, number in self.parts:
            if node:
                back.add_multiple(node, number, g[(*before, slice(start, start + length))], False)
            start += length

    def push(self, held: Pushed) -> None:
        before, after = self.shape[: self.axis], self.shape[self.axis + 1 :]
        parts = [
            (n, held.tangent(node, (*before, n, *after)).scale(number) if node else None)
            for n, node, number in self.parts
        ]
        held.tangents[held.now] = held.tag.concatenate(self.shape, parts, self.axis)


class Roll(Step):
    __slots__ = ("shift", "axis")

    def __init__(self, shift: int, axis: int) -> None:
        self.shift, self.axis = shift, axis

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        axis, shift = len(back.lead) + self.axis, self.shift
        before = (slice(None),) * axis
        runs = g[(*before, slice(shift, None))], g[(*before, slice(shift))]
        back.add(self.node, np.concatenate(runs, axis), True)

    def of(self, t: Tangent, held: Pushed) -> Tangent:
        return t.roll(self.shift, self.axis)


class Stack(Step):
    """A vector of scalars."""

    __slots__ = ("rows",)

    def __init__(self, rows: Sequence[int]) -> None:
        self.rows = rows

    def parents(self) -> Sequence[int]:
        return self.rows

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        entries = g.tolist() if g.ndim == 1 and g.dtype == float and type(g) is _ndarray else g.T
        for node, entry in zip(self.rows, entries):
            back.add(node, entry)

    def push(self, held: Pushed) -> None:
        held.tangents[held.now] = held.tag.from_rows(list(map(held.row, self.rows)), True)


class Write(Step):
    """The buffer `node`, with `number` times the node `new` at the flat positions `at`.

    If it `adds` that to what is there, no position is repeated.
    """

    __slots__ = ("at", "new", "number", "adds")

    def __init__(self, at: np.ndarray, new: int, number: float, adds: bool) -> None:
        self.at, self.new, self.number, self.adds = at, new, number, adds

    def parents(self) -> Sequence[int]:
        return self.node, self.new

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        g, flat = _writable(g, owned, back.lead)
        at = self.at
        view = view_at(flat, at) if type(g) is _ndarray and not back.lead else None
        if view is not None:
            part = view.copy() if self.new else None
            if not self.adds:
                view[...] = 0
        else:
            part = flat[..., at] if self.new else None
            if part is not None and (last := _last_writes(at)) is not None:
                part = np.where(last, part, 0)
            if not self.adds:
                flat[..., at] = 0
        if part is not None:
            back.add_multiple(self.new, self.number, part, view is not None)
        back.add(self.node, g, True)

    def push(self, held: Pushed) -> None:
        new = held.tangent(self.new, self.at.shape).scale(self.number) if self.new else None
        store = held.stores[held.now] = held.store_after(self.node, self.shape)
        store.write(self.at, store.read(self.at) + new if self.adds else new)


class Put(Step):
    """The buffer `node`, with the scalars `rows` at as many different flat `positions`."""

    __slots__ = ("positions", "rows")

    def __init__(self, positions: list[int], rows: list[int]) -> None:
        self.positions, self.rows = positions, rows

    def parents(self) -> Sequence[int]:
        return self.node, *self.rows

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        g, flat = _writable(g, owned, back.lead)
        if type(g) is _ndarray and g.dtype.char == "d" and not back.lead:
            for at, row in zip(self.positions, self.rows):
                back.add(row, flat.item(at))
                flat[at] = 0
        else:
            for row, entry in zip(self.rows, flat[..., self.positions].T):
                back.add(row, entry)
            flat[..., self.positions] = 0
        back.add(self.node, g, True)

    def push(self, held: Pushed) -> None:
        rows = list(map(held.row, self.rows))
        store = held.stores[held.now] = held.store_after(self.node, self.shape)
        store.write(np.array(self.positions), held.tag.from_rows(rows, True))


def _writable(g: Array, owned: bool, lead: Shape) -> tuple[Array, Array]:
    """A cotangent that may be written to, and the same with its own axes flattened."""
    if not (owned and g.flags.c_contiguous):
        g, shared = zeros(g.shape, g), g
        g[...] = shared
    return g, g.reshape((*lead, -1))


def _last_writes(at: np.ndarray) -> np.ndarray | None:
    """Which entries no later one overwrites; None if that is all of them."""
    flat = at.ravel()
    if (is_strided(at) and 0 not in at.strides and at.ndim < 2) or (flat[1:] > flat[:-1]).all():
        return None
    firsts = np.unique(flat[::-1], return_index=True)[1]
    if len(firsts) == len(flat):
        return None
    last = np.zeros(len(flat), bool)
    last[len(flat) - 1 - firsts] = True
    return last.reshape(at.shape)
