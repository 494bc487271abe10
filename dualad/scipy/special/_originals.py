"""SciPy's own special functions, and a way to give one of them slopes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special

from dualad._dual import holds_duals, operand, value_of, varies
from dualad._dual.context import activity, capturable
from dualad._dual.elementwise import Elementwise, Slope
from dualad._errors import VALUE_ADVICE, DerivativeLostError
from dualad._rules.special.define import in_double
from dualad._tangents.numeric import Array


def for_numpy(function: Any) -> Callable[..., Array]:
    """The function without the wrapper that SCIPY_ARRAY_API=1 puts around it.

    For a Dual that wrapper calls `dualad.scipy.special`, which must not call it back.
    """
    home = getattr(function, "__globals__", {}).get("__name__")
    wrapped = home == "scipy.special._support_alternative_backends"
    return function.__wrapped__ if wrapped else function


# Bound now, because `adopt` may later put our own functions in their place.
_ORIGINALS = {name: for_numpy(x) for name, x in vars(scipy.special).items()}


@capturable
def by_scipy(name: str, /, *args: object, **kwargs: object) -> Array:
    with activity(False):
        return _ORIGINALS[name](*args, **kwargs)


def gathered(x: object) -> object:
    """A ufunc does not see the Duals inside a list."""
    return operand(x) if holds_duals(x) else x


def with_slopes(name: str, args: tuple[Array, ...], *slopes: Slope, **options: object) -> Array:
    """SciPy's value, with slopes that are functions of `(*args, out)`."""
    if not holds_duals(args):
        return by_scipy(name, *args, **options)
    if options.get("exact"):
        if any(varies(operand(x)) for x in args):
            raise DerivativeLostError(
                f"{name} with exact=True gives an integer, which would drop a derivative. "
                f"Pass exact=False. {VALUE_ADVICE}"
            )
        return by_scipy(name, *map(value_of, args), **options)

    def value(*args: Array) -> Array:
        return np.asarray(by_scipy(name, *args, **options))[()]

    value.__name__ = name
    return Elementwise(value, [*map(in_double, slopes)], None, ()).call(*args)
