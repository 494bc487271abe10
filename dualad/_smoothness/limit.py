"""`limit`: a derivative from the points around one, on request."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

import numpy as np

from dualad._dual import plain
from dualad._dual.context import state
from dualad._errors import DerivativeLostError
from dualad._smoothness.doubts import Kind
from dualad._smoothness.neighbourhood import FIRST_STEP, Neighbourhood, Reading
from dualad._smoothness.notes import Again, Doubts, outputs_of, quiet
from dualad._smoothness.settling import SHORTCUTS
from dualad._smoothness.survey import survey
from dualad._structs import Structure, flatten
from dualad._tangents.numeric import Array
from dualad._transforms.evaluation import Tree, as_input
from dualad._transforms.job import Argnums, Derivatives, Job, places_among, read_argnums
from dualad._transforms.transformed import Transformed

P = ParamSpec("P")


def limit(g: Callable[P, Tree], argnums: Argnums = 0) -> Callable[P, Any]:
    """Return a function that finds the derivative `g`, such as `grad(f)`, from nearby points.

    Every transform does this by itself where it notices a step that is not smooth. Use `limit`
    where it does not, or to learn whether a derivative exists. The new function takes the arguments
    of `g`, and `argnums` picks those that move. It evaluates `g` dozens of times around the point
    and extrapolates to it, to about seven digits. Where the sides, the directions or the function's
    values disagree, as for `abs` at 0, it raises a `ValueError`.

    >>> import dualad, numpy as np
    >>> slope = dualad.grad(lambda x: np.expm1(x) / x)  # which is 0/0 at 0
    >>> print(f"{dualad.limit(slope)(0.0):.6f}")
    0.500000
    """
    read_argnums(argnums)
    return Transformed(g, functools.partial(_limit, g, argnums))


class _Around(Doubts):
    """The notes around one evaluation of `g`, which gather what its transforms have seen."""

    def __init__(self, inputs: Sequence[Array], step: float) -> None:
        super().__init__(inputs)
        self.ignored, self.settles = quiet(inputs, step).ignored, step != 0
        self.values: list[Array] = []
        self.seen: set[Kind] = set()

    def inner(self, inputs: Sequence[Array]) -> Doubts:
        return _Inside(inputs, self)


class _Inside(Doubts):
    def __init__(self, inputs: Sequence[Array], around: _Around) -> None:
        super().__init__(inputs)
        self._around, self.ignored, self.is_blank = around, around.ignored, False

    def conclude(self, job: Job, found: Derivatives, again: Again) -> Derivatives:  # type: ignore[override]
        self._around.values += outputs_of(job, found)
        self._around.seen |= self.kinds
        settles = self._around.settles or Kind.SEARCH in self.kinds
        return super().conclude(job, found, again) if settles else found


def _limit(g: Callable[..., Tree], argnums: Argnums, /, *args: object, **kwargs: object) -> Tree:
    places = places_among(argnums, len(args))
    leaves, form = flatten([args[i] for i in places], "argument")
    point, forms = [as_input(x) for x in leaves], list[Structure]()

    def read(inputs: list[Array], step: float) -> Reading:
        moved = dict(zip(places, form.build(inputs)))
        with _Around(inputs, step) as notes:
            result = g(*(moved.get(i, x) for i, x in enumerate(args)), **kwargs)
        if not hasattr(result, "tocoo"):
            leaves, structure = flatten(result, "result")
            forms.append(structure)
            result = [as_input(x) for x in leaves]
        return Reading(result, notes.values, frozenset(notes.seen))

    state.doubted += 1
    with np.errstate(all="ignore"):
        here = _reading_at(point, read)
        around = Neighbourhood(point, [True] * len(point), read, here, None)
        around.raw = np.where(bool(here.kinds), plain(around.raw), np.nan)
        found = survey(around, bool(here.kinds & SHORTCUTS), at_pole=False)
    if isinstance(around.failure, DerivativeLostError) and not found.counts.any():
        raise around.failure
    if not found.exists.all():
        raise ValueError(
            "There is no limit: around this point the derivative is not finite, does not settle, "
            "or depends on the side or direction, as at a kink, or else the function's value jumps."
        )
    blocks = around.rebuilt(found.limit)
    return blocks if around.is_sparse else forms[0].build(blocks)


def _reading_at(point: list[Array], read: Callable[[list[Array], float], Reading]) -> Reading:
    """Where the point itself fails, one beside it gives the form of the result."""
    try:
        return read([x.copy() for x in point], 0.0)
    except (ArithmeticError, ValueError):
        nowhere = Reading([], [], frozenset())
        beside = read(
            Neighbourhood(point, [True] * len(point), read, nowhere, None).moved(FIRST_STEP), 0.0
        )
        return beside._replace(values=[np.nan * x for x in beside.values])
