"""Counting, at every call, the places where the interpreter might doubt a derivative.

A program cannot weigh them, so it counts more than the interpreter doubts, and leaves a count that
is new to the interpreter.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from dualad._dual.decisions import FRAGILE, NEAR, SHORT_OF_ONE, THRESHOLD
from dualad._jit.capture.array import Captured, NotLowered, broadcast_shape, lifted, loop_of
from dualad._jit.capture.recorder import recorder
from dualad._jit.functions import (
    ARE_ZERO,
    CLOSENESS,
    CLOSENESS_OF_MANY,
    COPY,
    IS_INSIDE,
    IS_INSIDE_OR_ZERO,
    IS_NOT_FINITE,
    IS_TIED,
    IS_WHOLE,
    function_of,
)
from dualad._jit.program import Function, Kind, Op, Step

ON_A_TIE = "values that vary keep meeting a kink or a tie here, which the interpreter must judge"
AT_A_CORNER = "values that vary keep meeting a kink here, which the interpreter must judge"
OUT_OF_RANGE = "slopes keep leaving the range of floats here, which the interpreter must judge"
_SHORTCUT = "a value that varies keeps being below this threshold. Use a series, over a wide range"
STRICT = "np.errstate has to see this step"

_MANY = 100  # entries
_SHRUNK = 0.1  # a gap keeps its tangent and so much of its value, to be weighed as strictly
_EQUAL, _ZERO, _RESULT = function_of(np.equal), -2, -1
_INEQUALITIES = {np.less, np.less_equal, np.greater, np.greater_equal}
_CHOICES = {np.maximum, np.minimum, np.fmax, np.fmin}

# A test, the places of its operands, and its kind.
_TESTS: dict[object, tuple[Function, tuple[int, ...], Kind]] = {
    **dict.fromkeys([np.equal, np.not_equal], (IS_TIED, (0, 1), Kind.TIE)),
    **dict.fromkeys([np.sign, np.signbit, np.heaviside], (IS_TIED, (0, _ZERO), Kind.TIE)),
    np.copysign: (_EQUAL, (1, _ZERO), Kind.TIE),
    np.hypot: (ARE_ZERO, (0, 1), Kind.TIE),
    **dict.fromkeys([np.isnan, np.isinf, np.isfinite], (IS_NOT_FINITE, (0,), Kind.TIE)),
    **dict.fromkeys([np.floor, np.ceil, np.trunc], (IS_WHOLE, (0,), Kind.TIE)),
    **dict.fromkeys([np.remainder, np.fmod], (_EQUAL, (_RESULT, _ZERO), Kind.TIE)),
    **dict.fromkeys([np.absolute, np.fabs], (_EQUAL, (0, _ZERO), Kind.KINK)),
    **dict.fromkeys(_CHOICES, (_EQUAL, (0, 1), Kind.KINK)),
}
OBSERVED = _TESTS.keys() | _INEQUALITIES


def note_tie(test: Function, kind: Kind, *xs: Captured, reason: str = ON_A_TIE) -> None:
    """Count the entries for which the test holds."""
    current, shape = recorder(), broadcast_shape(xs)
    if current.conditions is None:
        kind = Kind.TIE if kind is Kind.KINK and current.depth > 1 else kind
        counter = current.counter(kind, reason)
        current.count(counter, test, loop_of(shape), *[x.ref(shape) for x in xs])


def note_corner(mask: ArrayLike) -> None:
    """A tie across which the value is continuous, though its slope may not be."""
    reason = AT_A_CORNER if recorder().depth < 2 else ON_A_TIE
    note_tie(COPY, Kind.TIE, lifted(mask), reason=reason)


def require_none(mask: ArrayLike, reason: str) -> None:
    """Hand the call to the interpreter whenever an entry is true."""
    note_tie(COPY, Kind.GUARD, lifted(mask), reason=reason)


def lower_unless(mask: ArrayLike, reason: str, at_once: bool = False) -> None:
    """For what a lowering cannot do but Python can. Where an entry is true, a second path calls it.

    To look at the mask takes evaluating every step so far, so only a careful capture does. Look
    `at_once` if it is often true, or if the results would then have other shapes.
    """
    if (at_once or recorder().careful) and np.any(lifted(mask).now()):
        raise NotLowered
    require_none(mask, reason)


def lower_if_finite(*arrays: Captured) -> None:
    """For a formula that spreads infinities and NaN otherwise than the function does."""
    for x in arrays:
        real, *imag = (x._value if x.levels else x).parts()
        lower_unless(~np.isfinite(sum(imag, real)), "values here keep being infinite or NaN")


def require_finite(steps: Sequence[Step], reason: str) -> None:
    """Hand the call to the interpreter whenever one of these steps gives what is not finite."""
    current = recorder()
    for step in steps:
        if isinstance(step, Op) and step.out.buffer.dtype.kind == "f":
            current.count(current.counter(Kind.GUARD, reason), IS_NOT_FINITE, step.shape, step.out)


def note_ties(ufunc: np.ufunc, xs: Sequence[Captured], result: Captured) -> None:
    """For an observed ufunc, of whose operands at least one varies."""
    value, bound = (xs[0], xs[-1]) if xs[0].levels else (xs[-1], xs[0])
    data = bound.buffer.data
    size = None if data is None or bound.shape else abs(data[bound.offset])
    if ufunc in _TESTS:
        test, places, kind = _TESTS[ufunc]
        given = [*xs, lifted(xs[0].dtype.type(0)), result]
        reason = OUT_OF_RANGE if ufunc is np.hypot else ON_A_TIE
        note_tie(test, kind, *[given[place] for place in places], reason=reason)
    elif bound.levels:
        note_tie(IS_TIED, Kind.TIE, value, bound)
    else:
        note_tie(CLOSENESS if result.size < _MANY else CLOSENESS_OF_MANY, Kind.NEAR, value, bound)
        if size is None or 0 < size <= NEAR:
            # The residual of a loop is zero at some calls, which then need no program of their own.
            test = IS_INSIDE if result.shape else IS_INSIDE_OR_ZERO
            note_tie(test, Kind.GUARD, value, bound, reason=_SHORTCUT)
    if ufunc in (np.fmax, np.fmin, np.copysign):
        note_tie(
            IS_TIED, Kind.TIE, value, lifted(value.dtype.type(np.inf if ufunc in _CHOICES else 0))
        )
    if size is None:
        return
    if 0 < 1 - size < SHORT_OF_ONE:
        note_corner(abs(value._value) > abs(bound))
    if ufunc in _CHOICES and 0 < size <= NEAR:  # a floor under a square
        note_corner(value._value == 0)


def note_close(gap: Captured, close: ArrayLike) -> None:
    """For a relative `gap` that `isclose` has passed. If it is small, so must its tangent be."""
    size = abs(gap._value)
    shrunk = np.where(close & (size <= THRESHOLD), gap - (1 - _SHRUNK) * gap._value, 1)
    np.less(shrunk, np.where(size > 0, 1.5 * _SHRUNK * size, FRAGILE))  # which notes its own ties


def note_handed_over(xs: Sequence[Captured]) -> None:
    """A call may replace what is not finite, and never learn how that came about."""
    for part in [part for x in xs for part in x.parts() if part.levels]:
        note_tie(IS_NOT_FINITE, Kind.TIE, part)


def note_discrete(x: Captured, outputs: Sequence[Captured]) -> None:
    """For a call that gives truths or places, and so is never made on Duals."""
    x = x._value if x.levels else x
    for y in outputs:
        if y.dtype.kind == "b":
            note_tie(COPY, Kind.TIE, y)
    if not all(y.dtype.kind == "b" for y in outputs):
        note_tie(COPY, Kind.TIE, x == 0)
        note_tie(COPY, Kind.TIE, np.diff(np.sort(x, None)) == 0)
