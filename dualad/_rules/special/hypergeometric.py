"""Hypergeometric functions, and the solutions of equations that come with their own derivative."""

from typing import Any

import numpy as np

from dualad._rules.special.elementary import DEGREE
from dualad._rules.special.table import ORDER, PARAMETER, Function, cases, rule, sc, several, zero


def _shifted(name: str, top: Function, bottom: Function) -> None:
    """The slope is top / bottom times the function with each parameter raised by one."""
    f = getattr(sc, name)

    def raised(*args: Any) -> Any:
        *parameters, z = args
        return top(*parameters) / bottom(*parameters) * f(*(p + 1 for p in parameters), z)

    def slope(*args: Any) -> Any:
        return cases(args[:-1], np.equal(top(*args[:-2]), 0), zero, raised)

    rule(name, *[PARAMETER] * (f.nin - 1), slope)


_shifted("hyp0f1", lambda b: 1, lambda b: b)
_shifted("hyp1f1", lambda a, b: a, lambda a, b: b)
_shifted("hyp2f1", lambda a, b, c: a * b, lambda a, b, c: c)
_shifted("hyperu", lambda a, b: -a, lambda a, b: 1)

# Each of the rest returns (y, y'), and its differential equation gives y''.
several("pbdv pbvv", ORDER, lambda v, x, y, dy: (dy, x * (x * y) / 4 - (v + 0.5) * y))
several("pbwa", PARAMETER, lambda a, x, y, dy: (dy, (a - x * x / 4) * y))


def _mathieu(parity: str, characteristic: Function) -> None:
    def angular(m: Any, q: Any, x: Any, y: Any, dy: Any) -> tuple[Any, Any]:
        """x is in degrees, though dy is per radian."""
        return DEGREE * dy, DEGREE * (2 * q * sc.cosdg(2 * x) - characteristic(m, q)) * y

    def radial(m: Any, q: Any, x: Any, y: Any, dy: Any) -> tuple[Any, Any]:
        return dy, (characteristic(m, q) - 2 * q * np.cosh(2 * x)) * y

    several(f"mathieu_{parity}em", ORDER, PARAMETER, angular)
    several(f"mathieu_mod{parity}em1 mathieu_mod{parity}em2", ORDER, PARAMETER, radial)


_mathieu("c", sc.mathieu_a)
_mathieu("s", sc.mathieu_b)
