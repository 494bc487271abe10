"""Tangents that are series, each of whose coefficients is computed when it is first needed."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from dualad._dual import plain
from dualad._tangents import ForwardTag, LinearMap, Tag, Tangent, iota
from dualad._tangents.numeric import Array, Number, Operand, Shape, is_complex
from dualad._tangents.tag import Segment, Store
from dualad._tangents.tangent import Key
from dualad._taylor.keys import key_of
from dualad._types import SparseMatrix

_ONE = ForwardTag(1)  # a linear step acts on a coefficient as it does on a single direction


class Lazy(Tangent):
    """A series whose coefficients from degree 1 on are put in `known` as they are needed."""

    tag: LazyTag

    def __init__(
        self, tag: LazyTag, shape: Shape, is_complex: bool, sources: Sequence[Lazy] = ()
    ) -> None:
        self.tag, self.shape, self._is_complex, self.sources = tag, shape, is_complex, sources
        self.known: list[Array] = []
        self._stack: Array = None  # type: ignore[assignment]
        self._stacked = 0
        tag.series.append(self)

    def waits_for(self, degree: int) -> list[tuple[Lazy, int]]:
        """The series that are not yet known far enough for this degree, and how far that is."""
        return [(s, degree) for s in self.sources if len(s.known) < degree]

    def compute(self, degree: int) -> Array:
        """The coefficient of this degree. Beyond those that were given, it is zero by default."""
        return np.zeros(self.shape)

    def up_to(self, degree: int) -> list[Array]:
        """The coefficients of degree 1 and up. A chain of steps may be too long to recurse on."""
        wanted: list[tuple[Lazy, int]] = [(self, degree)]
        while wanted:
            series, last = wanted[-1]
            known = series.known
            if len(known) >= last:
                wanted.pop()
            elif missing := series.waits_for(len(known) + 1):
                wanted += missing
            else:
                known.append(series.compute(len(known) + 1))
        return self.known[:degree]

    def stacked(self, count: int) -> Array:
        """The first coefficients, which are known, along a leading axis."""
        while self._stacked < count:
            stack, i = self._stack, self._stacked
            new = self.known[i]
            if not i and type(plain(new)) is type(new):
                stack = self._stack = np.empty((self.tag.count, *self.shape), new.dtype)
            if type(stack) is np.ndarray and plain(new) is new and i < len(stack):
                if new.dtype != stack.dtype:
                    stack = self._stack = stack.astype(np.promote_types(new.dtype, stack.dtype))
                stack[i] = new
                self.known[i] = stack[i]
            else:
                self._stack = np.concatenate([stack[:i], new[None]]) if i else new[None]
            self._stacked += 1
        return self._stack[:count]

    def _by(self, name: str, shape: Shape, *args: object, is_complex: bool | None = None) -> Lazy:
        """The method of this name, as a dense tangent does it."""
        kind = self._is_complex if is_complex is None else is_complex
        return self.tag.mapped(_as_dense, shape, kind, [self], name, *args)

    def _with(self, name: str, shape: Shape, constant: Any) -> Lazy:
        return self._by(name, shape, constant, is_complex=self._is_complex or is_complex(constant))

    def add(self, other: Lazy) -> Lazy:
        kind = self._is_complex or other._is_complex
        return self.tag.mapped(operator.add, self.shape, kind, [self, other])

    def _scale_number(self, slope: Number) -> Lazy:
        kind = self._is_complex or isinstance(slope, complex)
        return self.tag.mapped(operator.mul, self.shape, kind, [self], slope)

    def _scale_array(self, slope: Array, fresh: bool) -> Lazy:
        kind = self._is_complex or is_complex(slope)
        return self.tag.mapped(_scaled, self.shape, kind, [self], slope)

    def _scale_carefully(self, slope: Array) -> Lazy:
        return self._with("_scale_carefully", self.shape, slope)

    def mask(self, keep: np.ndarray) -> Lazy:
        return self._by("mask", self.shape, keep)

    def index(self, key: Key, shape: Shape) -> Lazy:
        return self.tag.mapped(operator.getitem, shape, self._is_complex, [self], key)

    def take(self, positions: np.ndarray) -> Lazy:
        return self._by("take", positions.shape, positions)

    def reshape(self, shape: Shape) -> Lazy:
        return self if shape == self.shape else self._by("reshape", shape, shape)

    def transpose(self, axes: tuple[int, ...]) -> Lazy:
        return self._by("transpose", tuple(self.shape[a] for a in axes), axes)

    def broadcast_to(self, shape: Shape) -> Lazy:
        return self if shape == self.shape else self._by("broadcast_to", shape, shape)

    def scatter(self, positions: np.ndarray, size: int) -> Lazy:
        return self._by("scatter", (size,), positions, size)

    def part(self, name: str) -> Lazy:
        return self._by("part", self.shape, name, is_complex=self._is_complex and name == "conj")

    def _sum(self, axes: tuple[int, ...]) -> Lazy:
        return self._by(
            "_sum", tuple(1 if a in axes else n for a, n in enumerate(self.shape)), axes
        )

    def product(self, a: Array) -> Lazy:
        return self._with("product", (*a.shape[:2], self.shape[2]), a)

    def sparse_product(self, matrix: SparseMatrix) -> Lazy:
        return self._with("sparse_product", (matrix.shape[0], *self.shape[1:]), matrix)

    def apply(self, step: LinearMap) -> Lazy:
        return self._by("apply", step.shape, step, is_complex=step.is_complex)

    def is_complex(self) -> bool:
        return self._is_complex

    def element(self, position: int) -> Lazy:
        return self.reshape(()) if self.size == 1 else self.take(np.asarray(position))

    def dense(self) -> Array:
        return np.stack(self.up_to(self.tag.count), -1)

    def sample(self) -> np.ndarray:
        return np.asarray(plain(self.up_to(1)[0]))

    @property
    def nbytes(self) -> int:
        return 8 * self.size * self.tag.count


def _as_dense(c: Array, name: str, *args: object) -> Array:
    return getattr(_ONE.given(c[..., None]), name)(*args).dense()[..., 0]


def _scaled(c: Array, slope: Array) -> Array:
    return c * slope if plain(slope) is slope else _as_dense(c, "_scale_array", slope, False)


def _joined(*given: Any) -> Array:
    *coefficients, axis = given
    return np.concatenate(coefficients, axis)


def _copied(x: Any) -> Any:
    if type(x) is tuple:
        return tuple(map(_copied, x))
    return x.copy() if hasattr(x, "ndim") else x


class _Mapped(Lazy):
    """A linear function of other series, which acts on each coefficient."""

    function: Callable[..., Array]
    constants: tuple[object, ...]

    def compute(self, degree: int) -> Array:
        return self.function(*[s.known[degree - 1] for s in self.sources], *self.constants)


class LazyTag(Tag[Lazy, Lazy]):
    """The tag of lazy series, for one step of the function. A row is a `Lazy` with no axes."""

    def __init__(self, order: int) -> None:
        super().__init__(order)
        self.order = order
        self.series: list[Lazy] = []
        self.made: dict[Hashable, Any] = {}  # what each step gave, for when it comes again
        self.add, self.subtract = Lazy.add, Lazy.subtract  # type: ignore[assignment]
        self.scale = self.scale_row  # type: ignore[assignment]
        self.mix = lambda a, x, b, y: x.scale(a).add(y.scale(b))  # type: ignore[assignment, return-value]
        self.zero_row = self.zero(())

    def mapped(
        self,
        function: Callable[..., Array],
        shape: Shape,
        is_complex: bool,
        sources: Sequence[Lazy],
        *constants: object,
    ) -> Lazy:
        """The same step on the same series gives the same object."""
        key = function, *sources, *map(key_of, constants)
        if (found := self.made.get(key)) is None:
            found = self.made[key] = _Mapped(self, shape, is_complex, sources)
            found.function, found.constants = function, _copied(constants)
        return found

    def scale_row(self, slope: Operand, row: Lazy) -> Tangent:  # type: ignore[override]
        return row.scale(slope)

    def from_row(self, row: Lazy, is_complex: bool) -> Lazy:
        return row

    def from_rows(self, rows: Sequence[Lazy], is_complex: bool) -> Lazy:
        return self.concatenate((len(rows),), [(1, row.reshape((1,))) for row in rows], 0)

    def zero(self, shape: Shape) -> Lazy:
        return self.mapped(np.zeros, shape, False, [], shape)

    def concatenate(self, shape: Shape, parts: Sequence[Segment], axis: int) -> Lazy:
        sources = [t or self.zero((*shape[:axis], n, *shape[axis + 1 :])) for n, t in parts]
        return self.mapped(_joined, shape, any(t.is_complex() for t in sources), sources, axis)

    def open_store(self, shape: Shape, start: Any, is_complex: bool) -> Store:
        return _Store(start or self.zero(shape))

    def close(self) -> None:
        """The series refer to each other in circles, which would keep their memory."""
        super().close()
        for series in self.series:
            vars(series).clear()
        self.series.clear()
        self.made.clear()


class _Store:
    """A store that makes a new series at each write, since rules write seldom."""

    snapshots_are_free = True

    def __init__(self, start: Lazy) -> None:
        self.tag, self._now = start.tag, start

    def write(self, at: np.ndarray, t: Lazy | None) -> None:
        shape, count = self._now.shape, at.size
        size = math.prod(shape)
        parts = [(size, self._now.reshape((size,))), (count, t and t.reshape((count,)))]
        sources = iota(size).copy()
        sources[at.ravel()] = np.arange(size, size + count)
        self._now = self.tag.concatenate((size + count,), parts, 0).take(sources.reshape(shape))

    def write_element(self, at: int, row: Lazy | None) -> None:
        self.write(np.asarray(at), row)

    def read(self, at: np.ndarray) -> Lazy:
        return self._now.take(at)

    def element(self, at: int) -> Lazy:
        return self._now.element(at)

    def snapshot(self) -> Lazy:
        return self._now
