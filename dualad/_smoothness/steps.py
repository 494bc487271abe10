"""What the observers of NumPy's functions share: registration, and their operands' tangents."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dualad._dual import Dual, layers_of, operand, plain, tags_on, varies
from dualad._dual.context import state
from dualad._dual.observers import OBSERVERS
from dualad._dual.scalar import Double
from dualad._smoothness.doubts import Doubt, Kind, users_line
from dualad._smoothness.runs import Run
from dualad._tangents import Tag, Tangent, silent
from dualad._tangents.numeric import Array, Operand, Real, eps_of

_ROUNDINGS = 4096  # of a value: a tangent this small is the rounding error of a constant
_OBSERVER_OF = operator.attrgetter("observer")

Observer = Callable[..., None]


def observes(*functions: object, operands: int = 1) -> Callable[[Observer], Observer]:
    """Register an observer, whose first `operands` after the result are Duals or numeric arrays.

    It is called only if one of them varies in a transform.
    """

    def register(test: Observer) -> Observer:
        @functools.wraps(test)
        def observer(result: object, /, *args: Any, **kwargs: object) -> None:
            given = list(args[:operands])
            if state.watchers or len(given) < operands or not any(map(_is_observed, given)):
                return
            for i, x in enumerate(given):
                if not isinstance(x, Dual):
                    x = np.asarray(x)
                    given[i] = x = operand(x) if x.dtype == object and x.ndim else x
                    if x.dtype.kind not in "biufc":
                        return
            silent().run(test, result, *given, *args[operands:], **kwargs)

        OBSERVERS.update(dict.fromkeys(functions, observer))
        return observer

    return register


def _is_observed(x: object) -> bool:
    if type(x) is not Double:
        return any(map(_OBSERVER_OF, tags_on(x)))
    if (run := x._tag.observer) is None or x._tag.records:
        return run is not None
    return x._row != x._tag.zero_row or run.may_hide_a_slope()  # a loop may test a constant often


def differences(a: Operand, b: Operand) -> Iterator[tuple[Run, Tangent]]:
    """The tangent of a - b in each run that is observed."""
    shape = np.broadcast_shapes(np.shape(plain(a)), np.shape(plain(b)))
    found: dict[Tag, Tangent] = {}
    for x, sign in (a, 1.0), (b, -1.0):
        for t in layers_of(x):
            if t.tag.observer and t.tag.observer.is_heeded:
                found[t.tag] = t.broadcast_to(shape) * sign + found.get(t.tag)
    return ((run, t) for tag, t in found.items() if (run := tag.observer))


def varying_side(a: Operand, b: Operand) -> tuple[Array, Array]:
    """The values of a varying operand and of the other one."""
    x, y = np.asarray(plain(a)), np.asarray(plain(b))
    return (x, y) if varies(a) else (y, x)


def rounding_of(value: Array, where: Array) -> np.ndarray:
    """The reach that these entries may have by rounding alone."""
    size = abs(np.broadcast_to(value, np.shape(where))[where])
    return _ROUNDINGS * eps_of(value) * np.nan_to_num(size, posinf=0)


def doubt_where(
    a: Operand, b: Operand, where: Array | np.bool_, kind: Kind, message: str, noise: Real = 0.0
) -> None:
    """Raise a doubt if a - b varies in any of these entries, by more than rounding and `noise`."""
    if np.count_nonzero(where):
        value, doubt = varying_side(a, b)[0], Doubt(kind, users_line(), message)
        for run, t in differences(a, b):
            chosen = np.broadcast_to(where, t.shape)
            floor = np.broadcast_to(noise, t.shape)[chosen] + rounding_of(value, chosen)
            run.doubt_if_varying(run.entries(t, chosen, value), doubt, floor)


def weight_of(tag: Tag, *operands: Operand) -> int:
    """2 if the slopes of a step on these operands are differentiated in the tag, and else 1."""
    levels = [own.level for x in operands for own in tags_on(x)]
    return 2 if tag.order + tag.implied_order > 1 or tag.level < max(levels) else 1


def note_tie(a: Operand, b: Operand, where: Array, way: str = "even") -> None:
    """Count a call that sits on a kink in these entries, where a equals b."""
    if np.count_nonzero(where):
        value = varying_side(a, b)[0]
        for run, t in differences(a, b):
            entries, noise = run.entries(t, where, value), rounding_of(value, where)
            run.note_tie(entries, weight_of(t.tag, a, b), way, noise)
