"""Observers of decisions that would go the other way if the inputs moved a little.

The values show cheaply that nearly every decision is no such thing. Only for the rest is the reach
of the difference asked for.
"""

from __future__ import annotations

import functools

import numpy as np

from dualad._dual import plain, tags_on, varies
from dualad._dual.decisions import (
    AT_ZERO,
    DEEP,
    FRAGILE,
    NEAR,
    SHORT_OF_ONE,
    THRESHOLD,
    is_deep_inside,
    is_inside,
    is_shortcut,
)
from dualad._smoothness.doubts import Doubt, Kind, Line, users_line
from dualad._smoothness.runs import EQUALITY, SERIES_ADVICE, Run
from dualad._smoothness.steps import differences, doubt_where, note_tie, observes, varying_side
from dualad._tangents.numeric import Array, eps_of
from dualad._types import Axis

_TIE = 1e-14  # of the reach: a smaller gap is rounding
_DIGITLESS = 1e-10  # of the reach: a quotient by this little leaves its slope six digits
_CLOSE_CALLS = 4  # near outcomes at one line that make a search, if they change twice
_NARROWED = 5e-5  # of the reach: the last gaps of a search are all below this, and a sort's are not
_LAG = 1e4  # a loop's derivative has converged if it is within this many of its value's errors
_BY_CHANCE = 100  # one entry in this many may be near in a large array, for no reason
_FINE_ROUNDING = 5  # decimals, from which rounding to zero is a test for zero

_NARROW = f"This branch holds only very close to this point. {SERIES_ADVICE}"
_MISSED = f"This test for equality fails by a rounding error alone. {SERIES_ADVICE}"
_SMALL = (
    "A value that varies is below a small threshold here, in a shortcut or in a loop that has "
    f"stopped before its derivative has converged. {SERIES_ADVICE} Find a root or solve a system "
    "with dualad.scipy."
)
_SEARCH = (
    "These comparisons close in on a point, as in a bisection, whose steps do not follow the "
    "inputs. Find roots and minima with dualad.scipy.optimize."
)
_JUMP = "A value that varies sits on a jump of sign. Write the formula without the jump."
_TRIMMED = "trim_zeros drops a zero that varies, and its slope with it. Slice by a fixed length."


def _count(a: Array, b: Array) -> None:
    for tag in tags_on(a) or tags_on(b):
        if tag.tells_every_comparison and tag.observer and tag.observer.is_heeded:
            tag.observer.notes.count_comparison()


@observes(np.equal, np.not_equal, operands=2)
def _equality(outcome: object, a: Array, b: Array, *_: object, **__: object) -> None:
    _count(a, b)
    x, y = plain(a), plain(b)
    doubt_where(a, b, equal := x == y, Kind.GUARD, EQUALITY)
    # What has missed a guard by a rounding error goes into a formula that has no digits left.
    gap = abs(x if not (y.ndim or y) else x - y)
    if np.count_nonzero(near := gap < FRAGILE) > np.count_nonzero(equal):
        doubt_where(a, b, near & ~equal, Kind.NEAR, _MISSED, gap / _DIGITLESS)


@observes(bool, np.logical_not, np.all, np.nonzero, np.flatnonzero, np.argwhere, np.count_nonzero)
def _truth(outcome: object, x: Array, *_: object, **__: object) -> None:
    doubt_where(x, 0, plain(x) == 0, Kind.GUARD, EQUALITY)


@observes(np.logical_and, np.logical_or, np.logical_xor, operands=2)
def _truths(outcome: object, a: Array, b: Array, *_: object, **__: object) -> None:
    _truth(outcome, a)
    _truth(outcome, b)


@observes(np.any)
def _any(outcome: object, x: Array, /, axis: Axis = None, *_: object, **__: object) -> None:
    doubt_where(x, 0, ~plain(x).any(axis, keepdims=True), Kind.GUARD, EQUALITY)


@observes(np.isin, operands=2)
def _membership(outcome: object, x: Array, members: Array, *_: object, **__: object) -> None:
    doubt_where(x, 0, np.isin(plain(x), plain(members)), Kind.GUARD, EQUALITY)


@observes(float.is_integer)
def _wholeness(outcome: bool, x: Array) -> None:
    doubt_where(x, 0, np.bool_(outcome), Kind.GUARD, EQUALITY)


@observes(np.isreal, np.iscomplex)
def _realness(outcome: object, z: Array) -> None:
    if z.dtype.kind == "c":
        _truth(outcome, z.imag)


@observes(np.real_if_close)
def _made_real(result: Array, z: Array, *_: object, **__: object) -> None:
    if z.dtype.kind == "c" != result.dtype.kind:
        noise = eps_of(z) ** 0.5 * abs(plain(z)).max(initial=0)
        doubt_where(z.imag, 0, np.ones(z.shape, bool), Kind.NEAR, _NARROW, noise)


@observes(np.trim_zeros)
def _trimming(result: Array, x: Array, *_: object, **__: object) -> None:
    if result.size < x.size:
        doubt_where(x, 0, plain(x) == 0, Kind.GUARD, _TRIMMED)


@observes(np.isclose, np.allclose, np.array_equal, np.array_equiv, operands=2)
def _closeness(outcome: Array, a: Array, b: Array, *_: object, **__: object) -> None:
    """A wide tolerance that holds by a wide margin is an inequality like any other."""
    _count(a, b)
    if np.any(outcome):
        gap = abs(plain(a) * 1.0 - plain(b))
        tight = outcome & (gap <= THRESHOLD * np.maximum(abs(plain(b)), 1.0))
        if np.ndim(outcome) == 0:
            gap = np.max(gap, initial=0, where=tight)
        # Beside a zero the tolerance is an absolute one, made for numbers of about 1.
        doubt_where(a, b, tight, Kind.SMALL, _SMALL, _LAG * gap + 1e-12 * (plain(b) == 0))
        if not np.any(plain(b)) and np.all(tight) and 0 < np.max(gap) < FRAGILE / DEEP:
            doubt, value = Doubt(Kind.SMALL, users_line(), _SMALL), plain(a)
            for run, t in differences(a, 0):
                t.take(np.flatnonzero(value)).ask(functools.partial(run.note_tiny, doubt, value))


@observes(np.round, np.around)
def _to_decimals(result: Array, x: Array, /, decimals: int = 0, *_: object, **__: object) -> None:
    if decimals >= _FINE_ROUNDING:
        doubt_where(x, 0, abs(plain(x)) < 0.5 * 10.0**-decimals, Kind.NEAR, _NARROW)


@observes(np.sign, np.signbit, np.heaviside)
def _sign(result: object, x: Array, *_: object, **__: object) -> None:
    doubt_where(x, 0, plain(x) == 0, Kind.GUARD, _JUMP)
    if x.dtype.kind != "c":
        _weigh_near(plain(x) > 0, x, np.zeros(()), ties=False)


@observes(np.copysign, operands=2)
def _copied_sign(result: object, x: Array, y: Array, *_: object, **__: object) -> None:
    note_tie(x, 0, plain(x) == 0)
    _sign(result, y)


@observes(np.less, np.less_equal, np.greater, np.greater_equal, operands=2)
def _inequality(outcome: Array, a: Array, b: Array, *_: object, **__: object) -> None:
    _count(a, b)
    if a.dtype.kind != "c" and b.dtype.kind != "c":
        _weigh_near(plain(outcome), a, b, ties=True)


def note_short_of_one(x: Array, bound: Array) -> None:
    """A cosine at its top has no slope to tell that it varies. For one number the values decide."""
    if not bound.ndim and 0 < 1 - abs(bound.item()) < SHORT_OF_ONE:
        is_beyond = abs(plain(x)) > abs(bound)
        doubt_where(x, 0, is_beyond, Kind.NEAR, _NARROW, NEAR)
        for run, _ in differences(x, 0) if x.size == 1 and is_beyond else ():
            run.notes.add(Doubt(Kind.NEAR, users_line(), _NARROW))


def note_floor(x: Array, bound: Array) -> None:
    """A tiny least value for a square or a norm, as in maximum(w @ w, 1e-20), is a guard."""

    def listener(run: Run, line: Line, own: np.ndarray, hidden: np.ndarray) -> None:
        if (AT_ZERO * hidden[own == 0] >= bound).any():
            run.notes.add(Doubt(Kind.NEAR, line, _NARROW))

    if 0 < bound.real <= NEAR and np.count_nonzero(zeros := plain(x) == 0):
        for run, t in differences(x, 0):
            run.entries(t, zeros, plain(x)).ask(functools.partial(listener, run, users_line()))


def _weigh_near(outcome: Array, a: Array, b: Array, ties: bool) -> None:
    whole, bound = varying_side(a, b)
    gap = abs(whole - bound)
    near = gap <= NEAR * np.maximum(abs(bound if bound.size <= whole.size else whole), 1.0)
    if not np.count_nonzero(near):
        return
    if ties:
        note_tie(a, b, gap == 0, "branch")
    note_short_of_one(a if varies(a) else b, bound)
    size, near = near.size, near & (gap > 0)
    at = np.flatnonzero(near)
    value, bound, outcome = (
        np.broadcast_to(z, near.shape).flat[at] for z in (whole, bound, outcome)
    )
    inside = is_inside(value, bound)
    if not inside.any() and _BY_CHANCE * at.size < size:
        return
    line = users_line()
    for run, t in differences(a, b):
        if not value.all() or run.may_ask(line):
            width, run.last_near = _width(run, value, bound), (value, bound)
            facts = value, bound, inside, outcome, width
            run.entries(t, near, whole).ask(functools.partial(_weigh, run, line, size, facts))


def _width(run: Run, value: np.ndarray, bound: np.ndarray) -> np.ndarray:
    """That of the range around each value, if the last comparison was with its other end."""
    if run.last_near is None or not np.array_equal(run.last_near[0], value):
        return np.full(value.shape, np.inf)
    other = run.last_near[1]
    return np.where((other < value) != (bound < value), abs(bound - other), np.inf)


def _weigh(
    run: Run, line: Line, size: int, facts: tuple[np.ndarray, ...], own: Array, hidden: Array
) -> None:
    value, bound, inside, outcome, width = facts
    gap, reach = abs(value - bound), np.maximum(abs(own), hidden)
    reach = reach if value.all() else np.where(value == 0, run.zero_boost * reach, reach)
    deep = is_deep_inside(value, bound)
    if deep.all() or (deep.any() and value.size < size):  # or else all may be in small units
        run.note_tiny(Doubt(Kind.SMALL, line, _SMALL), value[deep], own[deep])
    if not deep.all():
        run.exceeded.add(line)
    if is_shortcut(value, bound, reach).any():
        return run.notes.add(Doubt(Kind.SMALL, line, _SMALL))
    if (width <= 2 * THRESHOLD * reach).any():
        run.notes.add(Doubt(Kind.NEAR, line, _NARROW))
    run.notes.tolerate(np.max(abs(bound), initial=0, where=inside) / THRESHOLD)
    close = (gap > _TIE * np.maximum(reach, abs(value))) & (gap < NEAR * reach)
    calls = run.close_calls[line]
    if _BY_CHANCE * np.count_nonzero(close) >= size:
        calls.append((bool(outcome[close][0]), (gap / reach)[close].min()))
    changes = sum(p != q for (p, _), (q, _) in zip(calls, calls[1:]))
    last = [share for _, share in calls[1 - _CLOSE_CALLS :]]
    if len(calls) >= _CLOSE_CALLS and changes > 1 and max(last) < _NARROWED:
        run.notes.add(Doubt(Kind.SEARCH, line, _SEARCH))
