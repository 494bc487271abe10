"""Decisions that would go the other way if the inputs moved a little, where that loses a slope.

The values show cheaply that nearly every comparison is no such thing. Only for the rest is the
tangent of the difference asked for: its *reach* is how far that moves with the inputs' own size.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from dualad._dual.base import Dual
from dualad._dual.doubts import Doubt, Line, is_our_own_step, users_line
from dualad._dual.operands import operand, order_of, plain
from dualad._dual.suspicion import Suspect, Suspicion, lanes_of
from dualad._tangents import Tag, Tangent, silent
from dualad._tangents.numeric import Array, Operand, Real

NEAR = 1e-3  # of the values, or of 1: a larger gap is not looked into
_TIE = 1e-14  # of the reach: a smaller gap is rounding, and ties have their convention
_FRAGILE = 1e-8  # of the reach: a gap that no one meets by chance
_THRESHOLD = 2e-5  # of the reach: a bound this small stands for zero
_CLOSE_CALLS = 4  # near outcomes at one line that make a search, if they change twice
_NARROWED = 5e-5  # of the reach: the last gaps of a search are all below this, and a sort's are not
_ROUNDINGS = 4096  # of a value: a tangent this small is the rounding error of a constant
_LAG = 1e4  # a loop's derivative has converged if it is within this many of its value's errors
_BY_CHANCE = 100  # one entry in this many may be near in a large array, for no reason

EQUALITY = (
    "This test for equality holds at this very point and fails beside it, so the derivative is "
    "that of the shortcut. Use the first terms of a series, over a range such as abs(x) < 1e-4."
)
_SMALL = (
    "A value that varies is below a small threshold here, so the derivative is that of a shortcut, "
    "or of a loop that has stopped before its derivative has converged. Use the first terms of a "
    "series, over a range such as abs(x) < 1e-4; find a root or solve a system with dualad.scipy."
)
_SEARCH = (
    "This comparison would go the other way if the inputs moved a little, as in a bisection, whose "
    "steps do not follow them. Find roots and minima with dualad.scipy.optimize."
)
_JUMP = (
    "A value that varies sits on a jump of {}, whose slope is taken as 0. "
    "Write the formula without the jump."
)
KINK = (
    "A value that varies sits on a kink of {}, where a second derivative loses curvature. Use a "
    "smooth form, such as x**2 for abs(x)**2 or np.logaddexp(0, x) for a softplus."
)


def differences(a: Operand, b: Operand) -> dict[Tag, Tangent]:
    """The tangent of a - b for each tag that notes doubts."""
    shape = np.broadcast_shapes(np.shape(plain(a)), np.shape(plain(b)))
    found: dict[Tag, Tangent] = {}
    for x, sign in (a, 1.0), (b, -1.0):
        for t in x._layers() if isinstance(x, Dual) else ():
            if t.tag.suspicion is not None:
                found[t.tag] = silent().run(lambda: t.broadcast_to(shape) * sign + found.get(t.tag))  # noqa: B023
    return found


def _suspects(
    a: Operand, b: Operand, where: Array, line: Line, is_zero: bool = True
) -> list[tuple[Suspicion, Suspect]]:
    varying = a if isinstance(a, Dual) and a._tags() else b
    return [
        (tag.suspicion, Suspect(t, where, plain(varying)))  # type: ignore[arg-type]
        for tag, t in differences(a, b).items()
        if tag.suspicion is not None and tag.suspicion.may_ask(line, is_zero)
    ]


def doubt_where(
    a: Operand, b: Operand, where: Array, message: str, ours_too: bool = False, noise: Real = 0.0
) -> None:
    """Note a doubt if a - b varies in any of these entries, by more than rounding and `noise`."""
    if np.count_nonzero(where) and (ours_too or not is_our_own_step()):
        line = users_line()
        noise, where, _ = np.broadcast_arrays(noise + _rounding_of(a, b, plain(b)), where, plain(a))
        for _, suspect in _suspects(a, b, where, line):
            suspect.doubt(Doubt(line, message), noise[where])


def _rounding_of(a: Operand, b: Operand, size: Operand) -> Array:
    eps = np.finfo(np.result_type(plain(a if isinstance(a, Dual) else b), 1.0)).eps
    return _ROUNDINGS * eps * np.nan_to_num(np.abs(1.0 * size), posinf=0)


def at_second_order(a: Operand, b: Operand, where: Array) -> Callable[[Doubt], None]:
    """What raises a doubt, if a - b varies in those entries to second order or more."""
    suspects = [(tag, Suspect(t, where)) for tag, t in differences(a, b).items()]

    def raise_it(doubt: Doubt) -> None:
        orders: dict[Tag, int] = {}

        def count(tag: Tag, suspicion: Suspicion, reach: float) -> None:
            orders[tag] = tag.order + tag.implied_order
            if sum(orders.values()) > 1:
                suspicion.doubts.add(doubt, reach)

        for tag, suspect in suspects:
            if tag.suspicion is not None and tag.suspicion.may_ask(doubt.line):
                suspect.if_varying(functools.partial(count, tag, tag.suspicion))

    return raise_it


def _equality(operands: Sequence[Array], outcome: Array) -> None:
    a, b = operands
    noise = 0.0
    if type(b) is np.ndarray and not a.ndim and not b.ndim and not b:
        noise = _error_of_residual(a)
    doubt_where(a, b, plain(a) == plain(b), EQUALITY, noise=noise)


def _error_of_residual(x: Array) -> float:
    """A loop may bring a residual to exactly zero. What it was before shows what is rounding."""
    line, size = users_line(), float(abs(plain(x)))
    largest = 0.0
    for tag in x._tags() if isinstance(x, Dual) else ():
        if tag.suspicion is not None:
            known = tag.suspicion.residuals
            known[line] = largest = max(known.get(line, 0.0), size)
    return 0.0 if size else min(float(_rounding_of(x, 0, largest)), _FRAGILE)


def _truth(operands: Sequence[Array], outcome: Array) -> None:
    for x in operands:
        if isinstance(x, Dual):
            doubt_where(x, 0, x._value == 0, EQUALITY)


def _any(operands: Sequence[Array], outcome: Array) -> None:
    x, zeros = operands[0], ~np.asarray(outcome)
    if zeros.any() and (lanes := lanes_of(plain(x), x.shape, zeros)) is not None:
        where = np.zeros(x.shape, bool)
        where.flat[lanes[zeros.ravel()]] = True
        doubt_where(x, 0, where, EQUALITY)


def _membership(operands: Sequence[Array], outcome: Array) -> None:
    if len(operands) > 1 and not isinstance(operands[1], Dual):
        doubt_where(operands[0], 0, np.isin(plain(operands[0]), operands[1]), EQUALITY)


def _closeness(operands: Sequence[Array], outcome: Array) -> None:
    """A wide tolerance that holds by a wide margin is an inequality like any other."""
    if len(operands) > 1 and np.any(outcome):
        a, b = operands
        gap = abs(plain(a) * 1.0 - plain(b))
        tight = outcome & (gap <= _THRESHOLD * np.maximum(abs(plain(b)), 1.0))
        if np.ndim(outcome) == 0:
            gap = np.max(gap, initial=0, where=tight)
        # Beside a zero the tolerance is an absolute one, made for numbers of about 1.
        doubt_where(a, b, tight, EQUALITY, noise=_LAG * gap + _rounding_of(a, b, plain(b) == 0))


def _inequality(operands: Sequence[Array], outcome: Array) -> None:
    a, b = operands
    x, y = plain(a), plain(b)
    if np.iscomplexobj(x) or np.iscomplexobj(y):
        return
    gap = abs(x - y)
    scale = np.maximum(abs(y if np.size(y) <= np.size(x) else x), 1.0)
    near = gap <= NEAR * scale
    if not np.count_nonzero(near) or is_our_own_step():
        return
    line, at = users_line(), np.flatnonzero(near)
    x, y, gap, outcome = (np.broadcast_to(z, near.shape).flat[at] for z in (x, y, gap, outcome))
    if not gap.all() and order_of(a, b) > 1:
        at_second_order(a, b, plain(a) == plain(b))(Doubt(line, KINK.format("this comparison")))
    value, bound = (x, y) if isinstance(a, Dual) and a._tags() else (y, x)
    if ((value == 0) & (bound == 0)).any():  # norm(w) > 0 is a test for equality
        for suspicion, suspect in _suspects(a, b, (plain(a) == 0) & (plain(b) == 0), line):
            suspect.if_flat(functools.partial(suspicion.doubts.add, Doubt(line, EQUALITY)))
    inside = (abs(value) < abs(bound)) & (abs(bound) <= NEAR)
    if not inside.any() and _BY_CHANCE * np.count_nonzero(gap) < near.size:
        return
    for suspicion, suspect in _suspects(a, b, near, line, bool(inside.any() or not gap.all())):
        near_ones = value, bound, inside, outcome
        suspect.ask(functools.partial(_weigh, suspicion, line, near.size, near_ones))


def _weigh(
    suspicion: Suspicion, line: Line, size: int, near: tuple[np.ndarray, ...], reach: np.ndarray
) -> None:
    value, bound, inside, outcome = near
    gap, moved = abs(value - bound), _THRESHOLD * reach
    # What is nearly zero may be a sum of squares, which has this much more in its curvature.
    curved = np.where(value > 0, (_FRAGILE * reach) ** 2 / (4 * value), 0)
    if (inside & (np.maximum(moved, curved) >= abs(bound))).any():
        return suspicion.doubts.add(Doubt(line, _SMALL))
    suspicion.doubts.tolerate(np.max(abs(bound), initial=0, where=inside) / _THRESHOLD)
    apart = gap > _TIE * np.maximum(reach, abs(value))
    close = apart & (gap < NEAR * reach)
    calls = suspicion.close_calls.setdefault(line, [])
    if _BY_CHANCE * np.count_nonzero(close) >= size:
        calls.append((bool(outcome[close][0]), (gap / reach)[close].min()))
    changes = sum(p != q for (p, _), (q, _) in zip(calls, calls[1:]))
    last = [share for _, share in calls[1 - _CLOSE_CALLS :]]
    searches = len(calls) >= _CLOSE_CALLS and changes > 1 and max(last) < _NARROWED
    if searches or _BY_CHANCE * np.count_nonzero(apart & (gap < _FRAGILE * reach)) >= size:
        suspicion.doubts.add(Doubt(line, _SEARCH))


def _sign(operands: Sequence[Array], outcome: Array) -> None:
    (x,) = operands
    doubt_where(x, 0, plain(x) == 0, _JUMP.format("sign"))
    _inequality((x, 0.0), plain(x) > 0)  # type: ignore[arg-type]


def _rounding(way: str) -> Callable[[Sequence[Array], Array], None]:
    """One rounding at a whole number is an index, as on a grid point. Two may disagree."""

    def check(operands: Sequence[Array], outcome: Array) -> None:
        x = operands[0]
        whole = plain(x) == outcome
        if not np.count_nonzero(whole) or is_our_own_step():
            return
        line = users_line()

        def note(suspicion: Suspicion, reach: float) -> None:
            suspicion.roundings.add(way)
            if len(suspicion.roundings) > 1:
                suspicion.doubts.add(Doubt(line, _JUMP.format("both floor and ceil")))

        for suspicion, suspect in _suspects(x, 0, whole, line):
            suspect.if_varying(functools.partial(note, suspicion))

    return check


def note_tie(a: Dual, extreme: Dual, way: str) -> None:
    """A tie in np.max alone is most often the shift in a softmax, which cancels at every order.

    With one in np.min, curvature is lost.
    """
    tied = plain(a) == plain(extreme)
    if np.count_nonzero(tied) <= extreme.size:
        return
    line = users_line()

    def note(suspicion: Suspicion, reach: float) -> None:
        suspicion.ties.add(way)
        if len(suspicion.ties) > 1:
            suspicion.doubts.add(Doubt(line, KINK.format("a tie in max and min")))

    for suspicion, suspect in _suspects(a, extreme, tied, line):
        suspect.if_varying(functools.partial(note, suspicion))


_CHECKS: dict[object, Callable[[Sequence[Array], Array], None]] = {
    **dict.fromkeys([np.equal, np.not_equal], _equality),
    **dict.fromkeys([np.less, np.less_equal, np.greater, np.greater_equal], _inequality),
    **dict.fromkeys([bool, np.logical_not, np.logical_and, np.logical_or], _truth),
    **dict.fromkeys([np.logical_xor, np.all], _truth),
    **dict.fromkeys([np.isclose, np.allclose, np.array_equal, np.array_equiv], _closeness),
    **dict.fromkeys([np.nonzero, np.flatnonzero, np.argwhere, np.count_nonzero], _truth),
    **dict.fromkeys([np.floor, np.trunc, np.fix, int], _rounding("down")),
    np.ceil: _rounding("up"),
    np.any: _any,
    np.isin: _membership,
    np.sign: _sign,
    np.signbit: _sign,
}


def check(function: object, operands: Sequence[Array], outcome: Array) -> None:
    """Note a doubt if this decision was fragile."""
    if (test := _CHECKS.get(function)) is None:
        return
    if any(isinstance(x, Dual) and any(tag.suspicion for tag in x._tags()) for x in operands):
        count = (
            function.nin
            if isinstance(function, np.ufunc)
            else 1 + (test in (_closeness, _membership))
        )
        given = [x if isinstance(x, Dual) else np.asarray(x) for x in operands[:count]]
        given = [operand(x) if x.dtype == object and x.ndim else x for x in given]
        if all(x.dtype.kind in "biufc" for x in given):
            silent().run(test, given, plain(outcome))
