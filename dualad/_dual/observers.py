"""The hook by which a higher layer follows a transform's steps, and has a say in its result.

Nothing here knows what the observers look for. With none registered, every result stands as it is.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, Protocol, Self, TypeVar

import numpy as np

from dualad._dual.context import state
from dualad._tangents import Tag, Tangent
from dualad._tangents.carrier import tags_on
from dualad._tangents.numeric import Array

J = TypeVar("J")
D = TypeVar("D")

# For a NumPy function, what is called after it with the result and then the arguments.
OBSERVERS: dict[object, Callable[..., None] | None] = {}


def tell(function: object, result: object, /, *args: object, **kwargs: object) -> None:
    """Show a step that has just been taken to its observer, unless it is a part of another."""
    if (observer := OBSERVERS.get(function)) and not state.in_step:
        observer(result, *args, **kwargs)


class RunObserver(Protocol):
    """What is kept in `tag.observer`. Rules tell it what only they can see."""

    notes: Notes

    def note_flat(self, operand: Array, t: Tangent | None) -> None:
        """Take an operand whose zeros give a result with no slope, as that of x**2 does."""

    def note_cone(self, operand: Array, t: Tangent, where: np.ndarray) -> None:
        """Take the operand of a norm, and those of its entries whose norm is zero."""

    def note_steep(
        self,
        function: Callable[..., object],
        values: Sequence[Array],
        result: Array,
        tangents: Sequence[Tangent | None],
        steep: Sequence[Array | None],
    ) -> None:
        """Take an elementwise step, and for each operand where its slope is not finite."""

    def passes_over(self, value: float, bound: float) -> bool:
        """Return whether this comparison of two scalars need not be told."""


class Notes:
    """What is noted during one call of a transform, as a context manager around its runs.

    This class notes nothing, and nor do the transforms that start inside it.
    """

    outermost: ClassVar[Callable[[Sequence[Array]], Notes]]  # for a transform that is in no other
    is_blank = True  # so there is nothing to `conclude`
    outer: Notes | None = None

    def __init__(self, inputs: Sequence[Array] = ()) -> None:
        self.inputs = inputs

    def __enter__(self) -> Self:
        self.outer, state.notes = state.notes, self
        return self

    def __exit__(self, *error: object) -> None:
        state.notes, self.outer = self.outer, None

    def inner(self, inputs: Sequence[Array]) -> Notes:
        """Return the notes of a transform that starts inside this one."""
        return Notes(inputs)

    def observer(self, tag: Tag) -> RunObserver | None:
        """Return the observer of a run that starts."""
        return None

    def doubt(self, message: str) -> None:
        """Take word from a rule that it has met a special case, whose slope may be wrong."""

    def explain_nan(self, message: str, vectors: np.ndarray | None = None) -> None:
        """Take word of why the derivative may be NaN. That of the `vectors` is meant to be."""

    def note_output(self, i: int, sample: np.ndarray) -> None:
        """Take the sample of an output's tangent, on a tape, if anything has been noted."""

    def extend(self, other: Self) -> None:
        """Add what was noted in another part of the same job."""

    def adjourn(self) -> None:
        """End a run whose derivatives will be asked for later, as those of `vjp` are."""

    def conclude(self, job: J, found: D, again: Callable[[J], D]) -> D:
        """Return the derivatives for the caller, given those `found` from the steps of a job.

        `again` gives those of the same job at other inputs.
        """
        return found


Notes.outermost = Notes


def new_notes(inputs: Sequence[Array]) -> Notes:
    """Return the notes for a transform that starts now, at these inputs."""
    return Notes.outermost(inputs) if state.notes is None else state.notes.inner(inputs)


def doubt(varying: Iterable[Array | Tangent], message: str) -> None:
    """Tell the transforms in which these Duals or tangents vary that a rule met a special case."""
    for x in varying:
        for tag in [x.tag] if isinstance(x, Tangent) else tags_on(x):
            if tag.observer:
                tag.observer.notes.doubt(message)
