"""A *tag* is one run's perturbation. It makes tangents, and does the arithmetic of their rows.

A scalar's tangent is kept as a bare *row*, which only its tag can read, and a buffer that is being
written to keeps its tangent in a *store*.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from dualad._tangents.interpreter import ENDED, Interpreter
from dualad._tangents.lifetime import Lifetime, Name, Restart, TooLarge, refuse_leftover
from dualad._tangents.numeric import Operand, Shape

Row = object  # opaque: a tuple, a dict or a step number, as the tag has it
Segment = tuple[int, Any]  # a length along an axis, and the tangent or None that fills it
A = TypeVar("A")
R = TypeVar("R")  # the kind of row that a tag has
T = TypeVar("T", bound=Any, covariant=True)  # and its kind of tangent

# The tags that take over steps even where a newer tag is present, from `oversee` until they close.
OVERSEERS: set[Tag] = set()


class Tag(Lifetime, Generic[R, T]):
    """One run's `count` directions. A dense tangent may take `max_memory` bytes."""

    order = 1  # how many times its Duals are differentiated
    implied_order = 0  # and how many more, under another tag, wherever its own tangent is not zero
    records = False  # whether linear steps are kept, to be multiplied out after the run
    may_switch_mode = False  # whether its job can start again in the other mode
    met_infinity = 0  # slopes so far that were infinite or nearly; until then, no tangent is
    observer: Any = None  # a RunObserver of the layer above, while the run lasts
    tells_every_comparison = False  # to the observer, and not only the near ones
    interpreter: Interpreter | None = None  # without one, rules are applied as they are written
    is_made_up = False  # whether its slopes only tell what depends on what

    # x + y, x - y, a x and a x + b y, for rows x, y and Python floats a, b.
    add: Callable[[R, R], R]
    subtract: Callable[[R, R], R]
    scale: Callable[[float, R], R]
    mix: Callable[[float, R, float, R], R]
    zero_row: R

    def __init__(self, count: int, max_memory: float = math.inf) -> None:
        super().__init__()
        self.count, self.max_memory = count, max_memory
        self.original: Tag | None = None  # the tag whose directions it has, if it is a twin

    def scale_row(self, slope: Operand, row: R) -> R:
        """slope * row for any kind of number."""
        raise NotImplementedError

    def real_row(self, row: R) -> R:
        return self.from_row(row, True).real.element(0)

    def from_row(self, row: R, is_complex: bool) -> T:
        """A row as a tangent of shape (). Unless its value `is_complex`, it is real."""
        raise NotImplementedError

    def from_rows(self, rows: Sequence[R], is_complex: bool) -> T:
        """The rows of many scalars as the tangent of a vector."""
        raise NotImplementedError

    def zero(self, shape: Shape) -> T:
        """A zero for where `None` will not do."""
        raise NotImplementedError

    def concatenate(self, shape: Shape, parts: Sequence[Segment], axis: int) -> T:
        raise NotImplementedError

    def open_store(self, shape: Shape, start: Any, is_complex: bool) -> Store[R, T]:
        raise NotImplementedError

    @property
    def hides_values(self) -> bool:
        return self.interpreter is not None and not self.interpreter.has_values

    def oversee(self) -> None:
        """Be offered every step that has this tag in an operand, unless the newest interprets."""
        OVERSEERS.add(self)

    def twin(self) -> Tag:
        """A newer tag with the same directions, to and from which tangents can be `retagged`."""
        raise NotImplementedError

    def discarding(self) -> contextlib.AbstractContextManager[None]:
        """Keep no steps for work of which only the values will be used. Using more raises."""
        return contextlib.nullcontext()

    def kept(self, x: A) -> A:
        """An array as it is now, for a step that may need it after its owner has written to it."""
        return x

    def fits(self, entries: float) -> bool:
        return 8 * entries <= self.max_memory

    def reserve(self, entries: float) -> None:
        """Raise `TooLarge` if a dense tangent would not fit, and could be cut into chunks."""
        if 8 * entries > self.max_memory and self.count > 1 and not self.records:
            raise TooLarge(self.original or self, entries)

    def prefer_other_mode(self) -> None:
        """Start the job again in the other mode, if the caller has left that choice to us."""
        if self.may_switch_mode:
            raise Restart(self)

    def close(self) -> None:
        self.alive, self.interpreter = False, ENDED
        self.observer = None
        OVERSEERS.discard(self)
        self.add = self.subtract = self.scale = self.mix = refuse_leftover

    def _arguments(self) -> tuple[object, ...]:
        """The arguments with which the class makes a tag like this one."""
        return (self.count,)

    def __reduce__(self) -> tuple[object, ...]:
        return _find, (self.name(), type(self), self._arguments())


def _find(name: Name, kind: type[Tag], arguments: tuple[Any, ...]) -> Lifetime:
    if (known := Lifetime.named(name)) is not None:
        return known
    tag = kind(*arguments)
    tag.close()
    return tag


class Store(Protocol[R, T]):
    """The tangent of a buffer that is written to. Positions are flat, in C order."""

    snapshots_are_free: bool

    @property
    def tag(self) -> Tag: ...
    def write(self, at: np.ndarray, t: Any) -> None: ...
    def write_element(self, at: int, row: R | None) -> None: ...
    def read(self, at: np.ndarray) -> T: ...
    def element(self, at: int) -> R: ...
    def snapshot(self) -> T: ...
