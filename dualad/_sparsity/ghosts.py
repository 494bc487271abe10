"""Zeros that depend on things. Adding one widens a pattern and moves no value or derivative.

They are computed by ordinary rules, so they also reach the derivatives that `grad` and the like
take inside the function. `zero` is always a scalar 0 that the pattern's tag takes to vary.
"""

import functools
import operator
from collections.abc import Sequence

import numpy as np

from dualad._dual import plain
from dualad._rules.formulas import valued
from dualad._rules.kinds import elementwise
from dualad._tangents.numeric import Array


def _nothing(x: Array, *_: object) -> Array:
    return np.zeros(np.shape(x), np.result_type(x, np.float64))[()]


def trace(x: Array, zero: Array) -> Array:
    """Zero, as a linear function of each entry of x whose slope may be anything elsewhere."""
    return _trace(x, zero)


def ghost(x: Array) -> Array:
    """Zero, as a function of each entry of x whose derivatives of every order depend on it."""
    return _ghost(x)


_trace = elementwise(functools.partial(_nothing), lambda x, zero, out: zero, None, linear=[{0}])
_ghost = elementwise(functools.partial(_nothing), lambda x, out: ghost(x))


def is_ghost(function: object) -> bool:
    return getattr(function, "func", None) is _nothing


def total(parts: Sequence[Array], zero: Array) -> Array:
    return functools.reduce(operator.add, parts, zero)


def haunted(result: Array, extra: Array) -> Array:
    """`result`, with its own value, where each entry also depends on what `extra` does."""
    value = plain(result)
    if value.dtype.kind == "c":
        extra = extra * (1 + 1j)
    return valued(value.copy("K"), lambda: result + extra)
