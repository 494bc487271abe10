"""The rules that follow from a distribution function's: its upper tail, and its inverses."""

from collections.abc import Sequence

from dualad._dual.elementwise import Slope
from dualad._rules.special.define import COUNT
from dualad._rules.special.partials import JOINT, Gradient, Kernel, completed, gradient_of, jointly
from dualad._tangents.numeric import Array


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
        jointly(name, implicit(gradient, parameters.split(), given), *slopes)


def implicit(gradient: Gradient, parameters: list[str], given: list[str]) -> Gradient:
    (unknown,) = set(parameters) - set(given)

    def slopes(places: Sequence[int], *args: Array) -> list[Array]:
        known = dict(zip([*given, unknown], args))
        needed = [unknown, *(given[i] for i in places if given[i] != "P")]
        point = [known.get(name) for name in (*parameters, "P")]
        found = dict(zip(needed, gradient([parameters.index(name) for name in needed], *point)))
        return [(1 if given[i] == "P" else -found[given[i]]) / found[unknown] for i in places]

    return slopes
