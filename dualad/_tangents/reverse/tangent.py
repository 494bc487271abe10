"""Reverse tangents: d out = number * (a view of the result of a step on the tape)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, final

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from dualad._tangents import precision, thresholds
from dualad._tangents.carrier import plain
from dualad._tangents.linear import LinearMap
from dualad._tangents.numeric import (
    Array,
    Number,
    Operand,
    Shape,
    bytes_of,
    finite,
    silent,
    squared_length,
    widened,
)
from dualad._tangents.positions import is_strided
from dualad._tangents.reverse import steps
from dualad._tangents.reverse.tape import Question, Tape
from dualad._tangents.reverse.views import Move, positions_of, stays_contiguous
from dualad._tangents.tag import Tag
from dualad._tangents.tangent import Key, Listener, Tangent
from dualad._types import SparseMatrix

_DEEPEST = 6  # slices and transposes that pile up before they become a step
_WIDENED = 256  # entries up to which a matrix of a narrow dtype is kept in double precision
_EXTREME_SIZE, _STEEP_SIZE = precision.EXTREME**2, precision.STEEP**2  # as sums of squares

_ndarray = np.ndarray


class TapeTag(Tag[int, "Reverse"]):
    """A tag whose tangents are steps. A row is a node of its tape."""

    records = True
    tape: Tape


@final
class Reverse(Tangent):
    __slots__ = ("_source", "_moves", "_whole", "number", "_complex", "__weakref__")
    tag: TapeTag

    def __init__(
        self,
        tag: TapeTag,
        shape: Shape,
        node: int,
        is_complex: bool = False,
        number: float = 1.0,
        moves: tuple[Move, ...] = (),
    ) -> None:
        self.tag, self.shape, self.number, self._complex = tag, shape, number, is_complex
        self._source, self._moves = node, moves
        self._whole = None if moves else node
        if tag.tape.tangents is not None:
            tag.tape.tangents[id(self)] = self

    @property
    def node(self) -> int:
        """The step whose result, times `number`, this is."""
        if self._whole is None:
            step = steps.View(self._moves)
            step.node, step.source = self._source, self._moves[0][2]
            step.shape, step.is_complex = self.shape, self._complex
            self._whole = self.tag.tape.push(step, always=True)
        return self._whole

    def _then(
        self, node: int, step: steps.Step, shape: Shape, is_complex: bool, nbytes: int = 0
    ) -> Reverse:
        """Put a step on the tape. `node` is our own, read before `Tape.keep` served the step."""
        tag = self.tag
        if not node or 0 in shape:
            return Reverse(tag, shape, 0)
        step.node, step.source, step.shape, step.is_complex = node, self.shape, shape, is_complex
        if is_complex:
            tag.tape.has_complex = True
        return Reverse(tag, shape, tag.tape.push(step, nbytes), is_complex, self.number)

    # Arithmetic

    def add(self, other: Reverse, sign: float = 1.0) -> Reverse:
        tag, a, b = self.tag, self.number, sign * other.number
        x, y = self._whole or self.node, other._whole or other.node
        if not y:
            return self
        if not x or x == y:
            number = a + b if x else b
            return Reverse(tag, self.shape, y if number else 0, other._complex, number or 1.0)
        common = a if a == b or a == -b else 1.0
        step = steps.Add(a / common, y, b / common)
        step.node, step.source, step.shape = x, self.shape, self.shape
        step.is_complex = is_complex = self._complex or other._complex
        return Reverse(tag, self.shape, tag.tape.push(step), is_complex, common)

    def combination(self, weights: Sequence[float], terms: Sequence[Reverse]) -> Reverse:
        parts = [(w * t.number, n) for w, t in zip(weights, terms) if (n := t._whole or t.node)]
        if not parts:
            return Reverse(self.tag, self.shape, 0)
        step = steps.Combination(*zip(*parts))
        step.source = step.shape = self.shape
        step.is_complex = any(t._complex for t in terms)
        return Reverse(self.tag, self.shape, self.tag.tape.push(step), step.is_complex)

    def subtract(self, other: Reverse) -> Reverse:
        return self.add(other, -1.0)

    def _scale_number(self, slope: Number) -> Reverse:
        number = self.number * slope
        if type(number) is float and 1 / precision.MODERATE < abs(number) < precision.MODERATE:
            return Reverse(self.tag, self.shape, self._whole or self.node, self._complex, number)
        return self._scale_array(np.asarray(slope), True)

    def scale(self, slope: Operand, fresh: bool = False) -> Tangent:
        if type(slope) is _ndarray and slope.dtype.char in "dD":
            return self._scale_array(slope, fresh)
        if isinstance(slope, float) and math.isfinite(slope):
            return self if slope == 1 else self._scale_number(float(slope))
        return super().scale(slope, fresh)

    def _scale_array(self, slope: Array, fresh: bool, size: float | None = None) -> Reverse:
        node, tape = self._whole or self.node, self.tag.tape
        if not node:
            return self
        if not fresh:
            slope = tape.keep(slope)
        value, nbytes = slope, slope.nbytes
        if type(slope) is not _ndarray and (value := plain(slope)) is not slope:
            tape.has_duals, nbytes = True, bytes_of(slope)
        is_complex = self._complex or value.dtype.kind == "c"
        if size is None:
            size = squared_length(value)
        if (tape.has_extreme or size > _EXTREME_SIZE) and (fused := self._fused(node, slope)):
            (node, slope), fresh = fused, True
            size = squared_length(value := plain(slope))
        steep = not size < _STEEP_SIZE and self._stands_out(value)
        return self._then(node, steps.Scale(slope, steep), self.shape, is_complex, nbytes * fresh)

    def _fused(self, node: int, slope: Array) -> tuple[int, Array] | None:
        """This slope and the one before as one, if either is near the end of the range.

        In 1 / (1 + exp(400)) they balance in the order in which they came, and from the other end
        would underflow first.
        """
        tape, before = self.tag.tape, self.tag.tape.steps.get(node)
        tape.has_extreme = True
        if type(before) is steps.Scale:
            node, first = before.node, before.slope
        elif type(before) is tuple and not before[3]:
            node, first = before[1], before[0]  # type: ignore[assignment]
        else:
            return None
        if max(np.max(abs(plain(x))) for x in (first, slope)) > precision.EXTREME:
            if finite(silent().run(np.multiply, plain(first), plain(slope))):  # type: ignore[arg-type]
                return node, silent().run(np.multiply, first, slope)
        return None

    def divide(self, divisor: Operand) -> Tangent:
        if type(divisor) is _ndarray and divisor.dtype.char == "d" and divisor.ndim:
            inverse = 1.0 / divisor
            if (size := squared_length(inverse)) < np.inf:
                return self._scale_array(inverse, True, size)
        return super().divide(divisor)

    def _scale_carefully(self, slope: Array) -> Reverse:
        return self._scale_array(slope, False)

    def _stands_out(self, slope: np.ndarray) -> bool:
        """Whether some of a large slope is far larger than the rest, which is then noted."""
        size, tape = np.abs(slope), self.tag.tape
        largest = size.max()
        if not largest < np.inf:
            self.tag.met_infinity += 1
            tape.has_infinite = True
        elif size.size > 1 and largest < precision.STEEP * size.min():
            return False
        tape.has_steep = True
        return True

    def mask(self, keep: np.ndarray) -> Reverse:
        node = self._whole or self.node
        return self._then(node, steps.Mask(self.tag.tape.keep(keep)), self.shape, self._complex)

    def part(self, name: str) -> Reverse:
        if not self._complex:
            return Reverse(self.tag, self.shape, 0) if name == "imag" else self
        return self._then(self.node, steps.Component(name), self.shape, name == "conj")

    def is_complex(self) -> bool:
        return self._complex

    def sum(self, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Reverse:
        full = self.shape
        axes = tuple(range(len(full))) if axis is None else normalize_axis_tuple(axis, len(full))
        if keepdims:
            shape = tuple([1 if a in axes else n for a, n in enumerate(full)])
        else:
            shape = tuple([n for a, n in enumerate(full) if a not in axes])
        return self._then(self.node, steps.Sum(axes), shape, self._complex) if axes else self

    # Moving data

    def _view(
        self, kind: Literal["reshape", "transpose", "slice"], argument: Key, shape: Shape
    ) -> Reverse:
        if not self._source or 0 in shape:
            return Reverse(self.tag, shape, 0)
        source, moves = self._source, self._moves
        if moves and (
            len(moves) >= _DEEPEST or (kind == "reshape" and not stays_contiguous(moves))
        ):
            source, moves = self.node, ()
        moves = (*moves, (kind, argument, self.shape))
        return Reverse(self.tag, shape, source, self._complex, self.number, moves)

    def reshape(self, shape: Shape) -> Reverse:
        return self if shape == self.shape else self._view("reshape", shape, shape)

    def transpose(self, axes: tuple[int, ...]) -> Reverse:
        if axes == tuple(range(len(axes))):
            return self
        axes = tuple([a % len(axes) for a in axes])
        return self._view("transpose", axes, tuple([self.shape[a] for a in axes]))

    def index(self, key: Key, shape: Shape) -> Reverse:
        for part in key:
            if type(part) is _ndarray:
                break
        else:  # with the Ellipsis, even a single entry is a view
            return self._view("slice", key if shape or ... in key else (*key, ...), shape)
        if len(self.shape) == 1 == len(key):
            return self.take(part)
        key = (*key, ...) if len(key) == 1 else key
        if self._is_better_read_directly(math.prod(shape)):
            return self.take(np.asarray(positions_of(self._moves)[key]), True)
        node, keep = self.node, self.tag.tape.keep
        key = tuple([keep(part) if type(part) is _ndarray else part for part in key])
        return self._then(node, steps.Gather(key), shape, self._complex)

    def _is_better_read_directly(self, count: int) -> bool:
        """Whether so few entries of a view are wanted that a cotangent for it would be a waste."""
        size = math.prod(self.shape)
        return self._whole is None and size > thresholds.LARGE_VIEW + thresholds.SMALL_PART * count

    def take(self, positions: np.ndarray, in_source: bool = False) -> Reverse:
        if not in_source and self._is_better_read_directly(positions.size):
            positions, in_source = np.asarray(positions_of(self._moves).flat[positions]), True
        t = self
        if in_source:
            t = Reverse(self.tag, self._moves[0][2], self._source, self._complex, self.number)
        node = t._whole or t.node
        step = steps.Gather((self.tag.tape.keep(positions),))
        return t._then(node, step, positions.shape, self._complex)

    def broadcast_to(self, shape: Shape) -> Reverse:
        if math.prod(shape) == math.prod(self.shape) > 0:
            return self.reshape(shape)
        return self._then(self._whole or self.node, steps.Broadcast(), shape, self._complex)

    def roll(self, shift: int, axis: int) -> Reverse:
        node = self._whole or self.node
        return self._then(node, steps.Roll(shift, axis), self.shape, self._complex)

    def scatter(self, positions: np.ndarray, size: int) -> Reverse:
        node = self.node
        step = steps.Scatter(self.tag.tape.keep(positions).reshape(self.shape))
        return self._then(node, step, (size,), self._complex)

    def written(self, at: np.ndarray, new: Reverse | None, adds: bool) -> Reverse:
        """The tangent with `new` at these flat positions, or with `new` added there."""
        node, number, is_complex = (new.node, new.number, new._complex) if new else (0, 1.0, False)
        if not node and (adds or not self._source):
            return self
        step = steps.Write(at if is_strided(at) else at.copy(), node, number, adds)
        return self.overwritten(step, is_complex, 0 if step.at is at else at.nbytes, False)

    def overwritten(self, step: steps.Step, is_complex: bool, nbytes: int, always: bool) -> Reverse:
        """Put a write on the tape. It is kept `always`, or else unless steps are discarded."""
        tape, old = self.tag.tape, self._whole or self.node
        if old and self.number != 1:  # once, so that later writes cost only what they write
            scale = steps.Add(self.number, 0, 1.0)
            scale.node, scale.source, scale.shape = old, self.shape, self.shape
            scale.is_complex = self._complex
            old = tape.push(scale, always=always)
        step.node, step.source, step.shape = old, self.shape, self.shape
        step.is_complex = is_complex = is_complex or self._complex
        return Reverse(self.tag, self.shape, tape.push(step, nbytes, always), is_complex)

    def element(self, position: int) -> int:
        node = self._source
        if node and (self.shape or self._moves):
            moves = self._moves
            step = steps.Element(moves, self.shape, position)
            step.node, step.source = node, moves[0][2] if moves else self.shape
            step.shape, step.is_complex = (), self._complex
            node = self.tag.tape.push(step) if step.source else node
        return node if self.number == 1 else self.tag.scale(self.number, node)

    # Maps that mix entries

    def _times_matrix(self, a: Array, from_left: bool) -> Tangent | None:
        """The product with a constant as one step, or None if one step cannot do it."""
        own, other = self.shape, a.shape
        first, second = (other, own) if from_left else (own, other)
        if len(other) > 2 and other[:-2] != own[:-2] or (len(own) > 2 and len(other) == 1):
            return None
        shape = first[:-1] if len(second) == 1 else (*own[:-2], *first[-2:-1], second[-1])
        node, tape = self._whole or self.node, self.tag.tape
        kept = tape.keep(a)
        if type(a) is not _ndarray:
            tape.has_duals = True
        if a.dtype.char not in "dDgG" and a.size < _WIDENED:
            kept = widened(kept)
        is_complex = self._complex or a.dtype.kind == "c"
        return self._then(node, steps.Product(kept, from_left), shape, is_complex)

    def __matmul__(self, matrix: Array) -> Tangent:
        return self._times_matrix(matrix, False) or super().__matmul__(matrix)

    def __rmatmul__(self, matrix: Array) -> Tangent:
        return self._times_matrix(matrix, True) or super().__rmatmul__(matrix)

    def product(self, a: Array) -> Tangent:
        (blocks, rows, inner), columns = a.shape, self.shape[2]
        shape = blocks, rows, columns
        if inner == 1:  # BLAS is slow at these three, which are no more than elementwise
            return self.broadcast_to(shape).scale(a)
        if blocks > 1 and columns == 1 == rows:
            return self.scale(a.mT).sum(1, keepdims=True)
        if blocks > 1:
            return self.__rmatmul__(a)
        t = self.reshape((inner,) if columns == 1 else (inner, columns))
        return t.__rmatmul__(a[0, 0] if rows == 1 else a[0]).reshape(shape)

    def sparse_product(self, matrix: SparseMatrix) -> Reverse:
        node, shape = self.node, (matrix.shape[0], *self.shape[1:])
        step = steps.SparseProduct(*self.tag.tape.keep_sparse(matrix))
        return self._then(node, step, shape, self._complex or matrix.dtype.kind == "c")

    def apply(self, step: LinearMap) -> Reverse:
        is_complex = self._complex if step.is_complex is None else step.is_complex
        self.tag.tape.pushes_cheaply &= step.applies_cheaply
        return self._then(self.node, steps.Mapped(step), step.shape, is_complex, step.nbytes)

    # The rest

    def sample(self) -> np.ndarray:
        if not self._source:
            return np.zeros(self.shape)
        columns = self.tag.tape.sample(self.node, self.shape, False)
        return self.number * np.asarray(plain(columns))[..., 0]

    def gauge(self) -> Array:
        return self.number * self.tag.tape.sample(self._source and self.node, self.shape, True)

    def nodes(self) -> tuple[int, int]:
        """The nodes that a later step may read through this tangent."""
        return self._source, self._whole or 0

    def ask(self, listener: Listener) -> None:
        tape = self.tag.tape
        if not self._source:
            listener(np.zeros(self.shape))
        elif not tape.is_discarding():
            question = Question(self.shape, self.number, listener)
            tape.questions.setdefault(self.node, []).append(question)

    def retagged(self, tag: Any) -> Reverse:
        return Reverse(tag, self.shape, self._source, self._complex, self.number, self._moves)

    @property
    def nbytes(self) -> int:
        return 0

    def __reduce__(self) -> tuple[object, ...]:
        state = self.shape, self._source, self._complex, self.number, self._moves
        return Reverse, (self.tag, *state)
