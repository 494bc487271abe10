"""A gradient with its divergence, which is the form in which a Laplacian passes through a rule.

A rule turns the gradient g of its operand into that of its result by linear steps g -> S g. Their
constants S are made of primals, which here are Duals in the gradient's own directions k, so

    div(S g) = S div(g) + sum over k of (d_k S) g_k.

The divergence of a gradient is the Laplacian, so every rule gives one without a second derivative
being written anywhere, or stored. Carrying it beside the gradient is the forward Laplacian of Li
et al. (2023).
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualad._dual.scalar import peel_row
from dualad._tangents import (
    Forward,
    ForwardTag,
    LinearMap,
    Peel,
    divergence,
    inner,
    inner_of_rows,
    inner_product,
)
from dualad._tangents.numeric import Array, Number, Operand, Shape, expand, silent, widened
from dualad._tangents.tag import Segment, Store, Tag
from dualad._tangents.tangent import Key, Tangent
from dualad._types import SparseMatrix

_MOST_WAITING = 16  # steps of a gradient that may be put off, and keep memory alive

Pair = tuple[Any, Any]  # a scalar's row: that of its trace, and that of its gradient


class PairTag(Tag[Pair, "Paired"]):
    """The tag of gradients, which belong to `first`, paired with traces, of `second`.

    Its Duals live for the length of one rule.
    """

    def __init__(self, first: ForwardTag, second: ForwardTag, peel: Peel) -> None:
        super().__init__(first.count, first.max_memory)
        self.first, self.second, self.peel, self.original = first, second, peel, first
        self.squares: list[Any] = []  # kept by `inner`
        self.add = lambda x, y: (second.add(x[0], y[0]), first.add(x[1], y[1]))
        self.subtract = lambda x, y: (second.subtract(x[0], y[0]), first.subtract(x[1], y[1]))
        self.scale = lambda a, x: (second.scale(a, x[0]), first.scale(a, x[1]))
        self.mix = lambda a, x, b, y: self.add(self.scale(a, x), self.scale(b, y))

    @property
    def zero_row(self) -> Pair:  # type: ignore[override]
        return self.second.zero_row, self.first.zero_row

    @property
    def met_infinity(self) -> int:
        return self.first.met_infinity

    @met_infinity.setter
    def met_infinity(self, count: int) -> None:
        self.first.met_infinity = count

    def twin(self) -> Tag:
        return PairTag(self.first, self.second, self.peel)

    def scale_row(self, slope: Operand, row: Pair) -> Pair:
        (trace, gradient), (slope, moving) = row, peel_row(slope, self.first)
        trace = self.second.scale_row(slope, trace)
        if moving is not None:
            crossed = inner_of_rows(self.first, moving, gradient)
            trace = self.second.add(trace, self.second.scale_row(crossed, self.second.seed_row(0)))
        return trace, self.first.scale_row(slope, gradient)

    def from_row(self, row: Pair, is_complex: bool) -> Paired:
        trace = self.second.from_row(row[0], is_complex)
        return Paired(self, trace, lambda: self.first.from_row(row[1], is_complex))

    def from_rows(self, rows: Sequence[Pair], is_complex: bool) -> Paired:
        trace = self.second.from_rows([row[0] for row in rows], is_complex)
        return Paired(self, trace, self.first.from_rows([row[1] for row in rows], is_complex))

    def zero(self, shape: Shape) -> Paired:
        return Paired(self, self.second.zero(shape), self.first.zero(shape))

    def concatenate(self, shape: Shape, parts: Sequence[Segment], axis: int) -> Paired:
        trace = self.second.concatenate(shape, [(n, t and t.trace) for n, t in parts], axis)
        gradient = self.first.concatenate(shape, [(n, t and t.gradient) for n, t in parts], axis)
        return Paired(self, trace, gradient)

    def open_store(self, shape: Shape, start: Any, is_complex: bool) -> Store:
        return _Stores(self, shape, start, is_complex)

    def as_trace(self, values: Array, shape: Shape) -> Forward:
        return self.second.given(expand(widened(values), shape)[..., None])


class Paired(Tangent):
    """The gradient's steps wait until a later step needs it.

    A rule's last ones are never taken, since the value that it computes has that gradient already.
    """

    __slots__ = ("trace", "_gradient", "_waiting")
    tag: PairTag

    def __init__(
        self,
        tag: PairTag,
        trace: Forward,
        gradient: Forward | Callable[[], Forward],
        waiting: int = 0,
    ) -> None:
        self.tag, self.shape, self.trace = tag, trace.shape, trace
        self._gradient, self._waiting = gradient, waiting
        if waiting > _MOST_WAITING:
            self._gradient = self.gradient

    @property
    def gradient(self) -> Forward:
        if not isinstance(self._gradient, Tangent):
            self._gradient, self._waiting = silent().run(self._gradient), 0
        return self._gradient

    def _later(self, step: Callable[[Any], Any], trace: Forward | None = None) -> Paired:
        """Put off a step of the gradient. It must hold no memory that anyone may write to."""
        trace = trace or step(self.trace)
        return Paired(self.tag, trace, lambda: step(self.gradient), self._waiting + 1)

    def _now(self, step: Callable[[Any], Any]) -> Paired:
        return Paired(self.tag, step(self.trace), step(self.gradient))

    def _with(self, other: Paired, step: Callable[[Any, Any], Any]) -> Paired:
        trace, waiting = step(self.trace, other.trace), max(self._waiting, other._waiting) + 1
        return Paired(self.tag, trace, lambda: step(self.gradient, other.gradient), waiting)

    # The steps whose constants may vary.

    def scale(self, slope: Operand, fresh: bool = False) -> Paired:
        tag, (value, moving) = self.tag, self.tag.peel(slope)  # type: ignore[arg-type]
        if np.ndim(value) or isinstance(value, np.ndarray):
            value = value if fresh else value.copy("K")
        trace = self.trace.scale(value, True)
        if moving is not None:
            if moving.shape != self.shape:
                moving = moving.broadcast_to(self.shape)
            trace = trace.add(tag.as_trace(inner(moving, self.gradient, tag.squares), self.shape))
        return self._later(lambda t: t.scale(value, True), trace)

    _scale_array = scale

    def product(self, a: Array) -> Paired:
        tag, (value, moving) = self.tag, self.tag.peel(a)
        value, trace = value.copy("K"), self.trace.product(value)
        if moving is not None and trace.size and a.size:
            crossed = inner_product(moving, self.gradient, tag.squares)
            trace = trace.add(tag.as_trace(crossed, trace.shape))
        return self._later(lambda t: t.product(value), trace)

    def apply(self, step: LinearMap) -> Paired:
        """Apply an opaque map. If it varies, all its second derivatives are formed."""
        tag = self.tag
        values, moving = tag.peel(self.trace.apply(step).dense())
        trace = tag.second.given(values)
        if moving is None:
            return self._later(lambda t: t.apply(step), trace)
        gradient, crossed = divergence(self.gradient.apply(step), tag.peel)
        return Paired(tag, trace.add(tag.as_trace(crossed, trace.shape)), gradient)

    def apply_band(self, step: LinearMap, width: int, f: Callable[[Tangent], Tangent]) -> Tangent:
        return f(self) if self.tag.fits(width * math.prod(step.shape)) else self.apply(step)

    # The others act on both parts alike.

    def add(self, other: Paired) -> Paired:
        return self._with(other, operator.add)

    def subtract(self, other: Paired) -> Paired:
        return self._with(other, operator.sub)

    def _scale_number(self, slope: Number) -> Paired:
        return self._later(lambda t: t._scale_number(slope))

    def mask(self, keep: np.ndarray) -> Paired:
        keep = keep.copy()
        return self._later(lambda t: t.mask(keep))

    def reshape(self, shape: Shape) -> Paired:
        return self if shape == self.shape else self._later(lambda t: t.reshape(shape))

    def transpose(self, axes: tuple[int, ...]) -> Paired:
        return self._later(lambda t: t.transpose(axes))

    def broadcast_to(self, shape: Shape) -> Paired:
        return self if shape == self.shape else self._later(lambda t: t.broadcast_to(shape))

    def _sum(self, axes: tuple[int, ...]) -> Paired:
        return self._later(lambda t: t._sum(axes))

    def part(self, name: str) -> Paired:
        return self._later(lambda t: t.part(name))

    @property
    def real(self) -> Paired:
        return self._later(lambda t: t.real)

    def index(self, key: Key, shape: Shape) -> Paired:
        return self._now(lambda t: t.index(key, shape))

    def take(self, positions: np.ndarray) -> Paired:
        return self._now(lambda t: t.take(positions))

    def scatter(self, positions: np.ndarray, size: int) -> Paired:
        return self._now(lambda t: t.scatter(positions, size))

    def sparse_product(self, matrix: SparseMatrix) -> Paired:
        return self._now(lambda t: t.sparse_product(matrix))

    def element(self, position: int) -> Pair:
        return self.trace.element(position), self.gradient.element(position)

    def is_complex(self) -> bool:
        return self.trace.is_complex() or self.gradient.is_complex()

    def sample(self) -> np.ndarray:
        return self.gradient.sample()

    def retagged(self, tag: PairTag) -> Paired:
        return Paired(tag, self.trace, self._gradient, self._waiting)

    @property
    def nbytes(self) -> int:
        return self.trace.nbytes + self.gradient.nbytes


class _Stores:
    """A store for each half, for a custom rule that fills a buffer with its tangents."""

    snapshots_are_free = False

    def __init__(self, tag: PairTag, shape: Shape, start: Paired | None, is_complex: bool):
        self.tag = tag
        self._traces = tag.second.open_store(shape, start and start.trace, is_complex)
        self._gradients = tag.first.open_store(shape, start and start.gradient, is_complex)

    def write(self, at: np.ndarray, t: Paired | None) -> None:
        self._traces.write(at, t and t.trace)
        self._gradients.write(at, t and t.gradient)

    def write_element(self, at: int, row: Pair | None) -> None:
        self._traces.write_element(at, row and row[0])
        self._gradients.write_element(at, row and row[1])

    def _both(self, read: Callable[[Store], Any]) -> Paired:
        return Paired(self.tag, read(self._traces), read(self._gradients))

    def read(self, at: np.ndarray) -> Paired:
        return self._both(lambda store: store.read(at))

    def element(self, at: int) -> Pair:
        return self._traces.element(at), self._gradients.element(at)

    def snapshot(self) -> Paired:
        return self._both(lambda store: store.snapshot())
