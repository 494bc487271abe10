"""What the tables share: SciPy's ufuncs by name, and ways to state slopes that nest."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

# The public module may hold wrappers in place of ufuncs: SciPy's own, or those of `adopt`.
from scipy.special import _ufuncs as sc

from dualad._dual import Dual, plain, value_of
from dualad._dual.registry import RULES
from dualad._rules.kinds import elementwise, refused
from dualad._rules.slopes import Slope

Function = Callable[..., Any]

ORDER = "its derivative in the order or degree has no closed form."
PARAMETER = "its derivative in this parameter has no closed form."
COUNT = "this argument is a whole number."


def ufuncs(names: str) -> list[np.ufunc]:
    """Those of the named ufuncs that this version of SciPy has."""
    return [getattr(sc, name) for name in names.split() if hasattr(sc, name)]


def wide(x: Any) -> Any:
    """x in floating point, in at least double precision."""
    if type(x) is np.float64:
        return x
    if not isinstance(x, Dual | np.ndarray | np.generic):
        x = np.asarray(x)[()]
    return x if x.dtype.char in "dDgG" else x.astype(np.promote_types(x.dtype, float))


def _in_double(slope: Slope) -> Slope:
    return (lambda *args: slope(*map(wide, args))) if callable(slope) else slope


def rule(names: str, *slopes: Slope, over: Function | None = None) -> None:
    """As `elementwise`, with slopes that are computed in double precision whatever the dtypes."""
    for ufunc in ufuncs(names):
        elementwise(ufunc, *map(_in_double, slopes), over=over)


def refuse(reason: str, names: str) -> None:
    refused(reason, *ufuncs(names))


def helper(*slopes: Slope) -> Callable[[Function], Function]:
    """Give slopes to a function of plain arrays, which is then free to branch and iterate."""

    def decorate(function: Function) -> Function:
        on_duals = elementwise(function, *slopes)
        del RULES[function]

        @functools.wraps(function)
        def call(*args: Any) -> Any:
            for x in args:
                if isinstance(x, Dual):
                    return on_duals(*args)
            return function(*args)

        return call

    return decorate


def tower(nth: Function) -> Function:
    """Make `nth(k, *parameters, x)`, a k-th derivative on plain arrays, work on a varying x."""
    fixed = [PARAMETER] * (nth.__code__.co_argcount - 2)
    call: Function = helper(None, *fixed, lambda k, *rest: call(k + 1, *rest[:-1]))(nth)
    return call


def cases(args: tuple[Any, ...], *branches: Any) -> Any:
    """cases(args, test, f, test, g, ..., otherwise): the first whose test holds, entry by entry.

    Each function sees only its own entries of `args`, so it may fail or be slow on the others.
    """
    *pairs, otherwise = branches
    for i in range(0, len(pairs), 2):
        test = pairs[i]
        if test.all() if test.ndim else test:
            return pairs[i + 1](*args)
        if test.ndim and test.any():
            return _mixed(args, pairs[i:], otherwise)
    return otherwise(*args)


def _mixed(args: tuple[Any, ...], pairs: list[Any], otherwise: Function) -> Any:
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


def size(x: Any) -> Any:
    """The magnitude of x's value, for choosing among formulas."""
    return np.abs(value_of(x))
