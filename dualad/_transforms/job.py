"""A function with its arguments, and the derivatives that come of it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dualad._dual.context import state
from dualad._dual.observers import new_notes
from dualad._structs import Structure, flatten
from dualad._tangents import Tag
from dualad._tangents.numeric import Array, is_complex
from dualad._transforms.evaluation import Outcome, Tree, as_input, describe
from dualad._transforms.plain_call import evaluate_as_plain
from dualad._transforms.sharing import Sharing, find_sharing

Argnums = int | Sequence[int]


class Derivatives(NamedTuple):
    """A job's result: `blocks[i][j]` for output leaf i and input leaf j, or one sparse matrix.

    The axes of a block are those of the output, and then those of the input. A transform that does
    not keep the inputs apart has one block for each output, with other axes in their place.
    """

    outcome: Outcome
    blocks: Any


@dataclasses.dataclass
class Job:
    """All that a run needs, in a form that can be sent to another process."""

    f: Callable[..., Tree]
    args: tuple[object, ...]
    kwargs: Mapping[str, object]
    argnums: tuple[int, ...]
    structures: list[Structure]  # of the differentiated arguments
    inputs: list[Array]  # their leaves
    has_aux: bool
    sharing: Sharing | None
    size: int  # the directions of all the inputs
    sparse: bool = False
    check: Callable[[Outcome], None] | None = None  # sees the output first
    cotangents: list[Array | None] | None = None  # if given, the rows are summed with these weights
    tangents: list[Array | None] | None = None  # if given, the inputs move along these alone
    choices: list[int] = dataclasses.field(default_factory=list)  # see `as_at_first`

    def run(self, tag: Tag, duals: Iterator[Array]) -> Outcome:
        """Call the function with these Duals for the inputs, which are made as the run starts."""

        def call(inputs: Sequence[Array]) -> Tree:
            args, leaves = list(self.args), iter(inputs)
            for place, structure in zip(self.argnums, self.structures):
                args[place] = next(leaves) if structure.is_leaf else structure.build(leaves)
            if self.sharing:
                return self.sharing.guard(inputs, lambda: self.f(*args, **self.kwargs))
            return self.f(*args, **self.kwargs)

        outer = state.script
        state.script = outer or [self.choices, 0]
        try:
            outcome = evaluate_as_plain(call, self.inputs, duals, tag, self.has_aux)
        finally:
            state.script = outer
        if self.check:
            self.check(outcome)
        return outcome

    def arranged(self, parts: Iterable[Array]) -> tuple[Tree, ...]:
        """Build a tangent for each argument from an array for each input leaf."""
        leaves = iter(parts)
        return tuple([s.tangent(leaves) for s in self.structures])


def observed(job: Job, run: Callable[[Job], Derivatives]) -> Derivatives:
    """Return `run(job)`, once its observers have had their say."""
    with new_notes(job.inputs) as notes:
        found = run(job)
    return found if notes.is_blank else notes.conclude(job, found, run)


def read_argnums(argnums: Argnums) -> Sequence[int]:
    places: Any = argnums if isinstance(argnums, tuple | list) else [argnums]
    if not places or not all(isinstance(i, int | np.integer) for i in places):
        raise TypeError(f"argnums must be an int or a tuple of ints, not {argnums!r}.")
    return places


def places_among(argnums: Argnums, given: int) -> tuple[int, ...]:
    if type(argnums) is int and -given <= argnums < given:
        return (argnums % given,)
    if not all(-given <= i < given for i in read_argnums(argnums)):
        raise TypeError(
            f"argnums={argnums!r} is out of range for a call with {given} positional "
            "argument(s). Arguments passed by keyword are not differentiated."
        )
    places = tuple(int(i) % given for i in read_argnums(argnums))
    if len(set(places)) < len(places):
        raise ValueError(f"argnums={argnums!r} names an argument twice.")
    return places


def directions_of(x: Array) -> int:
    """The real numbers in an input. Of a complex leaf, all the real parts come first."""
    return 2 * x.size if x.dtype.kind == "c" else x.size


def new_job(
    f: Callable[..., Tree],
    args: Sequence[object],
    kwargs: Mapping[str, object],
    places: tuple[int, ...],
    has_aux: bool,
    real_inputs: bool = False,
) -> Job:
    given, inputs, structures, others, size = [], [], [], list(args), 0
    for place in places:
        name = f"argument {place}"
        leaves, structure = flatten(args[place], name)
        if not leaves and len(places) == 1 and structure.tangent([]) is None:
            raise TypeError(f"{name} is {describe(args[place])}, which cannot vary.")
        structures.append(structure)
        given += leaves
        others[place] = None
        for i, leaf in enumerate(leaves):
            inputs.append(x := as_input(leaf))
            size += directions_of(x)
            if real_inputs and is_complex(x):
                raise TypeError(
                    f"{structure.paths(name)[i]} is complex. Pass its real and imaginary parts as "
                    "real inputs, or use grad, vjp, jvp or pushforward."
                )
    constants = len(args) > len(places) or kwargs
    sharing = find_sharing(given, constants and [*others, *kwargs.values()])
    return Job(f, tuple(others), kwargs, places, structures, inputs, has_aux, sharing, size)
