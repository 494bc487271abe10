"""What the slopes of this package are built from."""

from collections.abc import Callable

from dualad._dual.registry import RULES, Rule
from dualad._rules.kinds import no_derivative
from dualad._tangents.numeric import Array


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
