"""What the tables share: SciPy's ufuncs by name, and ways to state slopes that nest."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

# The public module may hold wrappers in place of ufuncs: SciPy's own, or those of `adopt`.
from scipy.special import _ufuncs as sc

from dualad._dual import Dual, operand, plain, value_of
from dualad._dual.context import capturable
from dualad._dual.elementwise import Slope
from dualad._dual.registry import RULES
from dualad._errors import RULE_ADVICE, VALUE_ADVICE, DerivativeLostError
from dualad._rules.kinds import elementwise, primitive, refused, with_slopes
from dualad._tangents import Tangent
from dualad._tangents.numeric import Array, Operand, widened

Function = Callable[..., Array]
Slopes = Callable[..., Sequence[Operand]]  # one for each output
Tangents = Callable[..., Tangent | Sequence[Tangent | None] | None]  # of the output, or of each

ORDER = "there is no closed form for the derivative in the order or degree."
PARAMETER = "there is no general closed form for the derivative in this parameter."
COUNT = "it is an order or a count that must be a whole number, and so has no derivative."


def ufuncs(names: str) -> list[np.ufunc]:
    """Those of the named ufuncs that this version of SciPy has."""
    return [getattr(sc, name) for name in names.split() if hasattr(sc, name)]


def wide(x: Any) -> Array:
    """x in floating point, in at least double precision."""
    if type(x) is np.float64:
        return x  # type: ignore[return-value]  # a NumPy scalar
    if not isinstance(x, Dual | np.ndarray | np.generic):
        x = np.asarray(x)[()]
    return widened(x)


def in_double(slope: Slope) -> Slope:
    return (lambda *args: slope(*map(wide, args))) if callable(slope) else slope


def rule(names: str, *slopes: Slope) -> None:
    """As `elementwise`, with slopes that are computed in double precision whatever the dtypes."""
    for ufunc in ufuncs(names):
        elementwise(ufunc, *map(in_double, slopes))


def several(names: str, *slopes: Slopes | str) -> None:
    """As `rule`, for several outputs: a slope takes `(*args, *outs)` and has an entry for each."""
    for ufunc in ufuncs(names):
        RULES[ufunc] = by_slopes(ufunc, *slopes)


def by_slopes(ufunc: np.ufunc, *slopes: Slopes | str) -> Function:
    def tangents(
        args: list[Array], outs: list[Array], *given: Tangent | None
    ) -> list[Tangent | None]:
        totals: list[Tangent | None] = [None] * len(outs)
        for i, (slope, t) in enumerate(zip(slopes, given)):
            if t is None:
                continue
            if isinstance(slope, str):
                raise no_slope(ufunc, i, slope)
            t = t.broadcast_to(outs[0].shape)
            totals = [t * s + total for s, total in zip(slope(*args, *outs), totals, strict=True)]
        return totals

    return by_tangents(ufunc, tangents)


def by_tangents(ufunc: np.ufunc, tangents: Tangents) -> Function:
    @primitive(inputs=ufunc.nin, role="entrywise")
    def call(*args: Operand, **options: Any) -> tuple[Array | tuple[Array, ...], Tangents]:
        value = ufunc(*args, **options)
        outs = value if ufunc.nout > 1 else [value]
        return value, lambda *given: tangents([*map(wide, args)], [*map(wide, outs)], *given)

    return call


def real_or_complex(ufunc: np.ufunc, if_real: Function, tangents: Tangents) -> None:
    """For a function that is not analytic in its last argument, and so has no complex slope.

    `tangents(args, outs, *given)` then gives the tangent of the output, or of each.
    """
    if_complex = by_tangents(ufunc, tangents)

    def either(*args: Operand, **options: object) -> Array:
        args = tuple(map(operand, args))
        return (if_complex if np.iscomplexobj(plain(args[-1])) else if_real)(*args, **options)

    RULES[ufunc] = either


def no_slope(ufunc: np.ufunc, i: int, reason: str) -> DerivativeLostError:
    return DerivativeLostError(
        f"{ufunc.__name__} cannot be differentiated in argument {i + 1}: "
        f"{reason} {VALUE_ADVICE} {RULE_ADVICE}"
    )


def refuse(reason: str, names: str) -> None:
    refused(reason, *ufuncs(names))


def helper(*slopes: Slope) -> Callable[[Function], Function]:
    """As `with_slopes`, for a function that may give a 0-d array, and needs NumPy's own numbers."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def call(*args: Operand) -> Array:  # 1j * np.float64(2) is Python's own complex number
            return function(*(wide(x) if type(x) is complex else x for x in args))[()]

        return with_slopes(*slopes)(call)

    return decorate


def tower(nth: Function) -> Function:
    """Make `nth(k, *parameters, x)`, a k-th derivative on plain arrays, work on a varying x."""
    fixed = [PARAMETER] * (nth.__code__.co_argcount - 2)
    call: Function = helper(None, *fixed, lambda k, *rest: call(k + 1, *rest[:-1]))(nth)
    return call


def cases(args: tuple[Operand, ...], *branches: Any) -> Array:
    """cases(args, test, f, test, g, ..., otherwise): the first whose test holds, entry by entry.

    Each function sees only its own entries of `args`, so it may fail or be slow on the others.
    """
    *pairs, otherwise = branches
    for i in range(0, len(pairs), 2):
        test = pairs[i]
        if test.all() if test.ndim else test:
            return pairs[i + 1](*args)
        if test.ndim and test.any():
            return mixed_cases(args, pairs[i:], otherwise)
    return otherwise(*args)


@capturable
def mixed_cases(args: tuple[Operand, ...], pairs: list[Any], otherwise: Function) -> Array:
    shape = np.broadcast_shapes(*(np.shape(plain(x)) for x in (*args, *pairs[::2])))
    left = np.ones(shape, bool)
    parts, places = [], []
    for test, function in zip([*pairs[::2], True], [*pairs[1::2], otherwise]):
        chosen = left & test
        if chosen.any():
            left &= ~chosen
            own = [np.broadcast_to(x, shape)[chosen] if np.ndim(plain(x)) else x for x in args]
            places.append(np.flatnonzero(chosen))
            parts.append(np.broadcast_to(function(*own), places[-1].shape))
    order = np.empty(left.size, np.intp)
    order[np.concatenate(places)] = np.arange(left.size)
    return np.concatenate(parts)[order.reshape(shape)]


def size(x: Operand) -> Array:
    """The magnitude of x's value, for choosing among formulas."""
    return np.abs(value_of(x))


def is_whole(x: Array) -> Array:
    return value_of(x) == np.rint(value_of(x))


def zero(*args: Operand) -> np.float64:
    """The branch of `cases` on which a function is constant."""
    return np.float64(0)
