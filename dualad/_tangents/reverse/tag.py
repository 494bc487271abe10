"""The tag of reverse mode: steps on scalars, joins, and buffers that are written to."""

from __future__ import annotations

import contextlib
import math
import threading
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from dualad._tangents.carrier import is_dual, plain
from dualad._tangents.numeric import Array, Operand, Shape
from dualad._tangents.precision import STEEP
from dualad._tangents.reverse import steps
from dualad._tangents.reverse.tangent import Reverse, TapeTag
from dualad._tangents.reverse.tape import Tape
from dualad._tangents.tag import Segment, Store, Tag
from dualad._tangents.tangent import Tangent

T = TypeVar("T")


class ReverseTag(TapeTag):
    """A tag that puts steps on a tape. No cost depends on its `count` of inputs."""

    zero_row = 0

    def __init__(self, count: int, max_memory: float = math.inf, tape: Tape | None = None) -> None:
        Tag.__init__(self, count, max_memory)
        self.tape = tape or Tape(math.inf, lambda window, steps: None)

    # A Python loop makes a step for each operation, so these are written out.

    def add(self, x: int, y: int) -> int:
        tape = self.tape
        tape.steps[n := tape.tick()] = 1.0, x, 1.0, y
        if n >= tape.next_check:
            tape.check_window(n)
        return n

    def subtract(self, x: int, y: int) -> int:
        tape = self.tape
        tape.steps[n := tape.tick()] = 1.0, x, -1.0, y
        if n >= tape.next_check:
            tape.check_window(n)
        return n

    def scale(self, a: float, x: int) -> int:
        tape = self.tape
        if not abs(a) < STEEP or (tape.has_extreme and abs(a) < 1 / STEEP):
            return self._scaled(np.float64(a), x)
        tape.steps[n := tape.tick()] = a, x, 0.0, 0
        if n >= tape.next_check:
            tape.check_window(n)
        return n

    def mix(self, a: float, x: int, b: float, y: int) -> int:
        if not abs(a) < STEEP > abs(b):
            return self.add(self.scale(a, x), self.scale(b, y))
        tape = self.tape
        tape.steps[n := tape.tick()] = a, x, b, y
        if n >= tape.next_check:
            tape.check_window(n)
        return n

    def twin(self) -> Tag:
        return ReverseTag(self.count, self.max_memory, self.tape)

    def seed(self, x: Array) -> Reverse:
        """The tangent of an input: a node that no step makes."""
        if is_complex := x.dtype.kind == "c":
            self.tape.has_complex = True
        return Reverse(self, x.shape, self.tape.tick(), is_complex)

    def _scaled(self, slope: Operand, row: int) -> int:
        return Reverse(self, (), row, self.tape.has_complex)._scale_array(slope, True).node  # type: ignore[arg-type]

    def scale_row(self, slope: Operand, row: int) -> int:
        value = plain(slope)
        if not isinstance(value, complex | np.complexfloating):
            if not is_dual(slope):
                return row if slope == 1 else self.scale(float(slope), row)  # type: ignore[arg-type]
            if abs(value) < STEEP and not np.iscomplexobj(value):  # type: ignore[operator]
                self.tape.has_duals = True
                n = self.tape.tick()
                self.tape.steps[n] = slope, row, 0.0, 0
                if n >= self.tape.next_check:
                    self.tape.check_window(n)
                return n
        return self._scaled(slope if is_dual(slope) else np.asarray(slope, complex), row)

    def from_row(self, row: int, is_complex: bool) -> Reverse:
        return Reverse(self, (), row, is_complex)

    def from_rows(self, rows: Sequence[int], is_complex: bool) -> Reverse:
        step = steps.Stack(rows)
        step.shape, step.is_complex = (len(rows),), is_complex
        node = self.tape.push(step, 8 * len(rows)) if any(rows) else 0
        return Reverse(self, step.shape, node, is_complex)

    def zero(self, shape: Shape) -> Reverse:
        return Reverse(self, shape, 0)

    def concatenate(self, shape: Shape, parts: Sequence[Segment], axis: int) -> Reverse:
        step = steps.Join([(n, t.node, t.number) if t else (n, 0, 1.0) for n, t in parts], axis)
        if not any(step.parents()) or 0 in shape:
            return self.zero(shape)
        step.shape = shape
        step.is_complex = self.tape.has_complex and any(t and t.is_complex() for _, t in parts)
        return Reverse(self, shape, self.tape.push(step), step.is_complex)

    def open_store(self, shape: Shape, start: Any, is_complex: bool) -> Store:
        return ReverseStore(start or self.zero(shape), is_complex)

    def kept(self, x: T) -> T:
        is_numbers = isinstance(plain(x), np.ndarray) and x.dtype.kind in "biufc"  # type: ignore[attr-defined]
        return self.tape.keep(x) if is_numbers else x  # type: ignore[arg-type, return-value]

    @contextlib.contextmanager
    def discarding(self) -> Iterator[None]:
        tape, thread = self.tape, threading.get_ident()
        tape.discarders.append(thread)
        tape.schedule()
        try:
            yield
        finally:
            tape.discarders.remove(thread)


class ReverseStore:
    """A store that makes each write a step. Single elements wait in a dict to be read again."""

    snapshots_are_free = True

    def __init__(self, start: Reverse, is_complex: bool) -> None:
        self.tag: ReverseTag = start.tag  # type: ignore[assignment]
        self._whole, self._is_complex = start, is_complex
        self._elements: dict[int, int] = {}

    def snapshot(self) -> Reverse:
        if self._elements:
            elements, self._elements = self._elements, {}
            step = steps.Put(list(elements), list(elements.values()))
            self._whole = self._whole.overwritten(step, self._is_complex, 16 * len(elements), True)
        return self._whole

    def write(self, at: np.ndarray, t: Any, adds: bool = False) -> None:
        self._whole = self.snapshot().written(at, t, adds)

    def write_element(self, at: int, row: int | None) -> None:
        self._elements[at] = row or 0

    def read(self, at: np.ndarray) -> Tangent:
        return self.snapshot().take(at)

    def element(self, at: int) -> int:
        row = self._elements.get(at)
        return self._whole.element(at) if row is None else row
