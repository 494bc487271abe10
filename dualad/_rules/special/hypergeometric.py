"""Hypergeometric functions, and the solutions of equations that come with their own derivative."""

from collections.abc import Callable

import numpy as np

from dualad._dual import Dual
from dualad._rules.special.define import ORDER, PARAMETER, cases, rule, sc, several, zero
from dualad._rules.special.gauss import hypergeometric_function
from dualad._rules.special.kummer import confluent_hypergeometric_function
from dualad._rules.special.partials import JOINT, Kernel, gradient_of, jointly
from dualad._tangents.numeric import Array, Real


def _shifted(
    name: str, top: Callable[..., Real], bottom: Callable[..., Real], kernel: Kernel | None = None
) -> None:
    """The slope is top / bottom times the function with each parameter raised by one."""
    f = getattr(sc, name)

    def raised(*args: Array) -> Array:
        *parameters, z = args
        return top(*parameters) / bottom(*parameters) * f(*(p + 1 for p in parameters), z)

    def ends(*parameters: Array) -> Array:
        """Where a constant parameter ends the series, so that the raised one need not exist."""
        return np.equal(top(*(1.0 if isinstance(p, Dual) else p for p in parameters)), 0)

    def slope(*args: Array) -> Array:
        return cases(args[:-1], ends(*args[:-2]), zero, raised)

    if kernel is None:
        rule(name, *[PARAMETER] * (f.nin - 1), slope)
    else:
        jointly(name, gradient_of(kernel), *[JOINT] * (f.nin - 1), slope)


_shifted("hyp0f1", lambda b: 1, lambda b: b)
_shifted("hyp1f1", lambda a, b: a, lambda a, b: b, confluent_hypergeometric_function)
_shifted("hyp2f1", lambda a, b, c: a * b, lambda a, b, c: c, hypergeometric_function)
_shifted("hyperu", lambda a, b: -a, lambda a, b: 1)

# Each of the rest returns (y, y'), and its differential equation gives y''.
several("pbdv pbvv", ORDER, lambda v, x, y, dy: (dy, x * (x * y) / 4 - (v + 0.5) * y))
several("pbwa", PARAMETER, lambda a, x, y, dy: (dy, (a - x * x / 4) * y))
