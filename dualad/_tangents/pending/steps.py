"""The linear steps that a tape keeps. Each is one thing with two directions.

A *node* is the number of a step, and stands for its result; node 0 is zero. `pull` hands the
cotangent g of the result back to the nodes that the step read, and may write to g if it is `owned`.
`push` computes the result from theirs. They are adjoint under Re(vdot(a, b)). The cotangent of a
real node may have an imaginary part, which means nothing and is dropped.

A step on scalars is no object, but the tuple (a, x, b, y) for a x + b y.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dualad._tangents import limits
from dualad._tangents.linear import LinearMap
from dualad._tangents.numeric import (
    Array,
    Shape,
    finite,
    generic,
    is_dual,
    may_hide_infinity,
    raw,
    sum_over,
    times,
    zeros,
)
from dualad._tangents.pending.cotangents import Cotangents
from dualad._tangents.pending.replayed import Replayed
from dualad._tangents.pending.views import Move, moved, moved_back, positions_of
from dualad._tangents.positions import iota, is_strided, window
from dualad._tangents.tangent import Key, Tangent

_ndarray = np.ndarray


class Step:
    """`source` is the shape of the node that it reads, and `shape` that of its result."""

    __slots__ = ("node", "source", "shape", "is_complex")
    node: int
    source: Shape
    shape: Shape
    is_complex: bool
    takes_floats = False  # whether the cotangent of a scalar may be a Python float

    def parents(self) -> Sequence[int]:
        return (self.node,)

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        raise NotImplementedError

    def push(self, held: Replayed) -> None:
        held.tangents[held.now] = self.of(held.tangent(self.node, self.source), held)

    def of(self, t: Tangent, held: Replayed) -> Tangent:
        raise NotImplementedError


def careful_product(g: Array, slope: Array) -> Array:
    """g * slope, where a zero in either beats an infinity in the other."""
    if not finite(g):
        g = np.where((raw(slope) == 0) & ~np.isfinite(raw(g)), 0, g)[()]
    return times(g, slope) if not finite(slope) or may_hide_infinity(slope) else g * slope


class Scale(Step):
    __slots__ = ("slope", "steep")

    def __init__(self, slope: Array, steep: bool) -> None:
        self.slope, self.steep = slope, steep

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        slope = self.slope
        if self.is_complex and slope.dtype.kind == "c":
            slope = slope.conj()
        if back.careful or (type(slope) is not _ndarray and may_hide_infinity(slope)):
            g = careful_product(g, slope)
        elif owned and type(g) is type(slope) is _ndarray and g.dtype is slope.dtype:
            g *= slope
        else:
            g = g * slope
        back.add(self.node, g, True)

    def of(self, t: Tangent, held: Replayed) -> Tangent:
        return t.scale(held.slope(self.slope), True)


class Add(Step):
    __slots__ = ("number", "other", "other_number")

    def __init__(self, number: float, other: int, other_number: float) -> None:
        self.number, self.other, self.other_number = number, other, other_number

    def parents(self) -> Sequence[int]:
        return self.node, self.other

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        if self.other_number == 1:
            taken = back.add(self.other, g)
        else:
            taken = back.add_multiple(self.other, self.other_number, g, False)
        if self.number == 1:
            back.add(self.node, g, owned and not taken)
        else:
            back.add_multiple(self.node, self.number, g, owned and not taken)

    def of(self, t: Tangent, held: Replayed) -> Tangent:
        other = held.tangent(self.other, self.shape)
        return t.scale(self.number).add(other.scale(self.other_number))


class Mask(Step):
    __slots__ = ("keep",)

    def __init__(self, keep: np.ndarray) -> None:
        self.keep = keep

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        quick = type(g) is _ndarray and not back.careful  # a product has no branch to mispredict
        back.add(self.node, g * self.keep if quick else np.where(self.keep, g, 0), True)

    def of(self, t: Tangent, held: Replayed) -> Tangent:
        return t.mask(self.keep)


class Part(Step):
    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        if self.name == "real":
            back.add(self.node, g, owned)
        elif self.name == "conj":
            back.add(self.node, g.conj(), owned)
        else:
            back.add(self.node, careful_product(g, _I) if back.careful else g * 1j, True)

    def of(self, t: Tangent, held: Replayed) -> Tangent:
        return t.part(self.name)


_I = np.complex128(1j)


class View(Step):
    __slots__ = ("moves",)

    def __init__(self, moves: tuple[Move, ...]) -> None:
        self.moves = moves

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        for move in self.moves:
            if move[0] == "slice":
                return back.add_to_view(self.node, self.moves, g)
        back.add(self.node, moved_back(g, self.moves, back.lead), owned)

    def push(self, held: Replayed) -> None:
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
        at: Any = self.position
        if len(self.extent) != 1:
            at = np.unravel_index(at, self.extent)
        if back.lead:
            at = (slice(None), *at) if type(at) is tuple else (slice(None), at)
        view[at] += g

    def push(self, held: Replayed) -> None:
        at = positions_of(self.moves).item(self.position) if self.moves else self.position
        held.rows[held.now] = held.row(self.node, at)


class Gather(Step):
    """By an index with arrays in it. One that is a single array holds flat positions."""

    __slots__ = ("key",)

    def __init__(self, key: Key) -> None:
        self.key = key

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        back.add_at(self.node, self.source, self.key, g)

    def push(self, held: Replayed) -> None:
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

    def of(self, t: Tangent, held: Replayed) -> Tangent:
        return t.scatter(self.positions, self.shape[0])


class Broadcast(Step):
    __slots__ = ()

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        source, first = self.source, len(back.lead)
        if not source and not first:
            total = g.sum()
            back.add(self.node, float(total) if type(total) is np.float64 else total)
            return
        padded = (1,) * (len(self.shape) - len(source)) + source
        axes = [first + a for a, (m, n) in enumerate(zip(padded, self.shape)) if m != n]
        back.add(self.node, sum_over(g, axes).reshape(back.lead + source), True)

    def of(self, t: Tangent, held: Replayed) -> Tangent:
        return t.broadcast_to(self.shape)


class Sum(Step):
    __slots__ = ("axes",)

    def __init__(self, axes: tuple[int, ...]) -> None:
        self.axes = axes

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        shape = back.lead + self.source
        if g.ndim:
            kept = [1 if a in self.axes else n for a, n in enumerate(self.source)]
            g = g.reshape((*back.lead, *kept))
        if is_dual(g) or math.prod(shape) > limits.BLOCK:
            back.add(self.node, np.broadcast_to(g, shape))
        else:
            filled = np.empty(shape, g.dtype)  # quicker than a view, to make and to use
            filled[...] = g
            back.add(self.node, filled, True)

    def of(self, t: Tangent, held: Replayed) -> Tangent:
        return t.sum(self.axes).reshape(self.shape)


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

    def push(self, held: Replayed) -> None:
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

    def of(self, t: Tangent, held: Replayed) -> Tangent:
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

    def push(self, held: Replayed) -> None:
        held.tangents[held.now] = held.tag.from_rows(list(map(held.row, self.rows)), True)


class Write(Step):
    """The buffer `node`, with `number` times the node `new` at the flat positions `at`."""

    __slots__ = ("at", "new", "number")

    def __init__(self, at: np.ndarray, new: int, number: float) -> None:
        self.at, self.new, self.number = at, new, number

    def parents(self) -> Sequence[int]:
        return self.node, self.new

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        if not (owned and g.flags.c_contiguous):
            g, shared = zeros(g.shape, g), g
            g[...] = shared
        flat, at = g.reshape((*back.lead, -1)), self.at
        view = window(flat.T, at) if type(g) is _ndarray and not back.lead else None
        if view is not None:
            part = view.copy() if self.new else None
            view[...] = 0
        else:
            part = flat[..., at] if self.new else None
            if part is not None and (last := _last_writes(at)) is not None:
                part = np.where(last, part, 0)
            flat[..., at] = 0
        if part is not None:
            back.add_multiple(self.new, self.number, part, view is not None)
        if self.node:
            back.add(self.node, g, True)

    def push(self, held: Replayed) -> None:
        new = held.tangent(self.new, self.at.shape).scale(self.number) if self.new else None
        store = held.stores[held.now] = held.store_after(self.node, self.shape)
        store.write(self.at, new)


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


class Product(Step):
    """matrix @ node, or node @ matrix. The node has all the batch axes of the result."""

    __slots__ = ("matrix", "from_left")

    def __init__(self, matrix: Array, from_left: bool) -> None:
        self.matrix, self.from_left = matrix, from_left

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        a, rank, left = self.matrix, len(self.source), self.from_left
        if a.dtype.kind == "c":
            a = a.conj()
        if type(g) is _ndarray and 0 in g.strides:
            g = g.copy()  # for BLAS
        if a.ndim > 1 and rank > 1 and left:
            g = back.product(np.matmul, a.mT, g)
        elif a.ndim > 1:
            g = back.product(np.matmul, g, a if left else a.mT)
        elif rank == 2 and not back.lead and type(g) is type(a) is _ndarray:
            return back.add_outer(self.node, *((a, g) if left else (g, a)))
        elif rank == 2 and left:
            g = back.product(np.multiply, a[:, None], g[..., None, :])
        else:
            g = back.product(np.multiply, g[..., None], a)
        back.add(self.node, g, True)

    def of(self, t: Tangent, held: Replayed) -> Tangent:
        a = held.slope(self.matrix)
        return t.__rmatmul__(a) if self.from_left else t @ a


class SparseProduct(Step):
    __slots__ = ("matrix", "adjoint")

    def __init__(self, matrix: Any, adjoint: Any) -> None:
        self.matrix, self.adjoint = matrix, adjoint

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        if back.lead:
            g = np.moveaxis(g, 0, -1)
        rest = g.shape[1:]
        g = g.reshape((len(g), -1)) if len(rest) > 1 else g
        g = np.matmul(self.adjoint, g) if is_dual(g) else self.adjoint @ g
        g = g.reshape((len(g), *rest))
        back.careful = back.careful or not finite(g)
        back.add(self.node, np.moveaxis(g, -1, 0) if back.lead else g, True)

    def of(self, t: Tangent, held: Replayed) -> Tangent:
        return t.sparse_product(self.matrix)


class Mapped(Step):
    __slots__ = ("map",)

    def __init__(self, step: LinearMap) -> None:
        self.map = step

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        stack = g if back.lead else g[None]
        result = self.map.adjoint(stack)
        if not finite(result):  # a block that has no weight stays out, even if it is singular
            back.careful = True
            weighted = (raw(stack) != 0).any(tuple(range(1 + self.map.batch, stack.ndim)))
            weighted = weighted.reshape(weighted.shape + (1,) * (result.ndim - weighted.ndim))
            result = np.where(weighted | np.isfinite(raw(result)), result, 0)
        if result.dtype.char not in "dDgG":
            result = result.astype(np.promote_types(result.dtype, float))
        back.add(self.node, result if back.lead else result[0])

    def of(self, t: Tangent, held: Replayed) -> Tangent:
        if held.is_sample and not self.map.applies_cheaply:  # everything may move, for all we know
            size = np.abs(raw(t.dense())).max(initial=0)
            return held.tag.given(size * generic((*self.shape, 1), held.now))
        if not held.values_only:
            return t.apply(self.map)
        return held.tag.given(raw(t.apply(self.map).dense()))
