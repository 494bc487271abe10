"""Holding the value under a transform to that of the plain call.

Object arrays and pandas compute by rules of their own: they skip or keep a NaN, align rows, or
leave out what is not a float. After a run in which a Dual met either, the function is called on
plain numbers, and a different value is refused.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from dualad._dual import Dual, operand, own_copy, plain
from dualad._dual.interop.departures import WATCHED, Departures, note_return
from dualad._dual.interop.neighbours import unlabelled
from dualad._dual.observers import new_notes
from dualad._errors import DerivativeLostError, not_deterministic
from dualad._structs.storage import read
from dualad._structs.walk import is_record
from dualad._tangents import ForwardTag, Tag
from dualad._tangents.direction import generic_direction, moved_along
from dualad._tangents.numeric import Array, eps_of, widened
from dualad._transforms.evaluation import Outcome, Tree, evaluate, seeded

Function = Callable[[Sequence[Array]], Tree]  # of the leaves of the differentiated arguments
Numbers = list[np.ndarray]

_ASIDE = 2.0**-7  # the relative step away from a zero
_ROUNDINGS = 1000  # of the largest entry, for sums that are taken in another order
_NUDGE, _NUDGES = 0.6, 16  # rounding counts as 16 moves of the inputs by eps**0.6 of their size

_ADVICE = (
    "Keep what varies in Dual arrays: write np.stack([a, b]) for np.array([a, b]), leave out "
    "np.asarray(x), or use dualad.numpy or dualad.adopt. With pandas, align the columns and drop "
    "the missing rows first, and compute with their .to_numpy()."
)
_REFUSAL = (
    "The function's value with Duals is not that of the plain call, so its derivative would be "
    "wrong. A Dual met an object array or pandas, which treat NaN, complex numbers, labels and "
    f"later writes in their own ways. {_ADVICE}"
)


def evaluate_as_plain(
    f: Function, inputs: Sequence[Array], duals: Iterator[Array], tag: Tag, aux: bool
) -> Outcome:
    """Evaluate `f(duals)`, whose value must be that of `f(inputs)`."""
    found = WATCHED[tag] = Departures()
    try:
        outcome = evaluate(lambda: note_return(f(list(duals))), tag, aux)
    finally:
        del WATCHED[tag]
    if found.is_certain or found.scalars:
        found.confirm_scalars()
        point = list(map(plain, inputs))
        with new_notes(point), np.errstate(all="ignore"):  # the run itself has given the warnings
            require_plain_value(f, point, outcome.value(), aux)
            vanishes = not all(np.any(plain(y)) for y in outcome.values)
            if found.at_zero or vanishes or not all(map(np.all, point)):
                _compare_aside(f, point, aux)
    return outcome


def _compare_aside(f: Function, point: list[Array], aux: bool) -> None:
    """Compare at a point nearby, since values that agree at a zero may have different slopes."""
    direction = generic_direction(point)
    aside, tag = moved_along(point, direction, _ASIDE), ForwardTag(1)
    seeds = [tag.given(widened(d)[..., None]) for d in direction]
    try:
        outcome = evaluate(lambda: f(list(map(seeded, aside, seeds))), tag, aux)
    except Exception:  # that point is outside the function's domain
        return
    require_plain_value(f, aside, outcome.value(), aux)


def require_plain_value(f: Function, point: list[Array], value: Tree, aux: bool = False) -> None:
    """Refuse a `value` from Duals that f does not give at the plain `point`."""

    def plain_value(inputs: list[Array]) -> Numbers | None:
        try:
            result = f(list(map(own_copy, inputs)))
            return list(_numbers(result[0] if aux else result))  # type: ignore[index]
        except Exception as error:
            if _REFUSAL in str(error):  # by a transform inside it
                raise
            return None  # it has no value, as where it indexes a Series as an array

    ours, theirs = list(_numbers(value)), plain_value(point)
    if theirs is None or _agree(ours, theirs):
        return
    if not _agree(plain_value(point) or [], theirs):
        reason = not_deterministic("The function")
        raise RuntimeError(f"{reason} It ran again for an object array or pandas. {_ADVICE}")
    eps = max(map(eps_of, (*point, *ours)))
    direction, nudge = generic_direction(point), eps**_NUDGE
    nearby = (plain_value(moved_along(point, direction, k * nudge)) for k in (1, -1, 0.3, -0.7))
    if not any(_agree(ours, theirs, other) for other in nearby if other):
        raise DerivativeLostError(_REFUSAL)


def _numbers(tree: object) -> Iterator[np.ndarray]:
    """The numbers in an output. Unlike `flatten`, this takes a pandas object for its values."""
    tree = unlabelled(tree)
    if isinstance(tree, Dual | np.ndarray | np.number | int | float | complex):
        values = np.asarray(plain(operand(tree)))
        if values.dtype.kind in "biufc":
            yield 1.0 * values
    elif isinstance(tree, list | tuple):
        for item in tree:
            yield from _numbers(item)
    elif isinstance(tree, dict) or is_record(tree):
        items = tree if isinstance(tree, dict) else read(tree)
        for key in sorted(items, key=repr):
            yield from _numbers(items[key])


def _agree(ours: Numbers, theirs: Numbers, nudged: Numbers | None = None) -> bool:
    """Whether they differ by rounding, which is large where a nudge of the inputs does much."""
    shapes = [[x.shape for x in numbers] for numbers in (ours, theirs, nudged or theirs)]
    if not shapes[0] == shapes[1] == shapes[2]:
        return False
    for a, b, c in zip(ours, theirs, nudged or theirs):
        largest = np.max(abs(b), initial=0, where=np.isfinite(b))
        noise = _NUDGES * np.nan_to_num(abs(c - b), posinf=0)
        allowed = _ROUNDINGS * max(eps_of(a), eps_of(b)) * largest + noise
        if not np.all((abs(a - b) <= allowed) | (a == b) | (np.isnan(a) & np.isnan(b))):
            return False
    return True
