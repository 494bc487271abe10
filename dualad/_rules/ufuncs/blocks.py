"""What the slopes of this package are built from."""

from collections.abc import Callable

from dualad._dual import Dual
from dualad._dual.registry import RULES, Rule
from dualad._rules.kinds import elementwise, no_derivative
from dualad._rules.slopes import Slope
from dualad._tangents.numeric import Array


def with_slopes(*slopes: Slope) -> Callable[[Rule], Rule]:
    """Make a function of plain arrays work on Duals.

    Differentiating an accurate formula step by step need not give an accurate one. A slope that is
    written this way states its own derivative, and its body may branch and write in place.
    """

    def define(function: Rule) -> Rule:
        rule = elementwise(function, *slopes)

        def call(*args: Array) -> Array:
            for x in args:
                if isinstance(x, Dual):
                    return rule(*args)
            return function(*args)

        return call

    return define


def flat_rule(function: Callable[..., Array]) -> Rule:
    """The rule of a function that is constant piece by piece, for one that sometimes is."""
    no_derivative(function)
    return RULES[function]


def cast(x: Array | int, out: Array) -> Array:
    """An operand in the dtype that the ufunc computed in."""
    dtype = out.dtype
    if isinstance(x, int):
        return dtype.type(x)
    return x if x.dtype == dtype else x.astype(dtype)
