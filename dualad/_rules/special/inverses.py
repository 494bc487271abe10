"""The rules that follow from a distribution function's: its upper tail, and its inverses."""

from collections.abc import Sequence

import numpy as np

from dualad._dual import value_of
from dualad._dual.elementwise import Slope
from dualad._rules.special.define import COUNT, sc, size
from dualad._rules.special.partials import JOINT, Gradient, Kernel, completed, gradient_of, jointly
from dualad._tangents.numeric import Array

_BOUNDS = 1e-300, 1e-100, 1e4, 1e6, 1e9, 1e10, 1e100, 1e300  # of SciPy's searches, in any version
_NUDGE = 1e-2  # a change in a probability that even the coarsest search notices


def tail_pair(names: str, kernel: Kernel, *slopes: Slope) -> Gradient:
    """Register a lower tail and its upper one, if that is named too. Return the gradient."""
    lower, _, upper = names.partition(" ")
    joint = gradient_of(kernel)
    jointly(lower, joint, *slopes)
    opposite = [(lambda *args, s=s: -s(*args)) if callable(s) else s for s in slopes]
    jointly(upper, lambda *args: [-slope for slope in joint(*args)], *opposite)
    return completed(joint, *slopes)


def solves(gradient: Gradient, parameters: str, **inverses: str) -> None:
    """Register ufuncs that solve F(*parameters) = P for the parameter that they do not take.

    Each keyword is a ufunc, with its arguments. By dP = the sum of F_i dx_i, the unknown x_j has
    the slope 1 / F_j in P, and -F_i / F_j in x_i. With no P among the arguments, F is constant.
    A name that begins with # is a whole number.
    """
    for name, arguments in inverses.items():
        given = arguments.split()
        slopes = [COUNT if argument[0] == "#" else JOINT for argument in given]
        jointly(name, implicit(name, gradient, parameters.split(), given), *slopes)


def implicit(name: str, gradient: Gradient, parameters: list[str], given: list[str]) -> Gradient:
    (unknown,) = set(parameters) - set(given)

    def slopes(places: Sequence[int], *args: Array) -> list[Array]:
        known = dict(zip([*given, unknown], args))
        needed = [unknown, *(given[i] for i in places if given[i] != "P")]
        point = [*map(known.get, (*parameters, "P"))]
        found = dict(zip(needed, gradient([*map(parameters.index, needed)], *point)))
        free = [(1 if given[i] == "P" else -found[given[i]]) / found[unknown] for i in places]
        *values, x = map(value_of, args)
        if "P" not in given:
            return free
        at_end = np.isin(p := value_of(known["P"]), (0, 1))
        if not (at_end | is_bound(x)).any():
            return free

        def at(other: Array) -> Array:
            return getattr(sc, name)(*(other if g == "P" else v for g, v in zip(given, values)))

        # Where nothing solves the equation, SciPy gives a bound of its search, which stays there.
        least = np.where(x == 1e-100, 1e-300, 1e-30)  # so small a bound is left at once
        others = p * (1 - _NUDGE), p + (1 - p) * _NUDGE, np.clip(p, least, 1 - 1e-12)
        stopped = is_bound(x) & np.any([(other != p) & (at(other) == x) for other in others], 0)
        # Where F levels off at 0 or 1, x is an end of its range, and F_j is too small for a sign.
        level = at_end & ~(size(found[unknown]) * np.maximum(abs(x), 1) > 1e-8)
        rise = (at(abs(p - 2 * _NUDGE)) - at(abs(p - _NUDGE))) * (0.5 - p)
        fixed = stopped | level | at_end & (x == 0)
        return [
            np.where(stopped, 0, np.where(level, np.copysign(slope, rise), slope))[()]
            if given[i] == "P"
            else np.where(fixed, 0, slope)[()]
            for i, slope in zip(places, free)
        ]

    return slopes


def is_bound(x: Array) -> Array:
    size = abs(value_of(x))
    return (size[..., None] == _BOUNDS).any(-1) | (size < 1e-307) | (size > 1e308)
