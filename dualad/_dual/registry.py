"""Where dispatch finds the rule for a NumPy function. The rules layer fills it."""

import functools
import importlib
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from dualad._errors import RULE_ADVICE, VALUE_ADVICE, DerivativeLostError
from dualad._tangents.carrier import is_dual, tags_on

Rule = Callable[..., Any]

# Keyed by a function, a ufunc, or (ufunc, method name). A bare method name is the fallback for
# that method, and gets the ufunc as its first argument.
RULES: dict[object, Rule] = {}

# The slopes and the divisor of each elementwise rule. A piecewise constant function has neither.
SLOPES: dict[object, tuple[Sequence[object], Rule | None]] = {}

# Functions that have no derivative here, each with the reason and the way out.
REFUSED: dict[object, str] = {}

# Called before giving up on a function, to register rules whose library has been imported since.
LOADERS: list[Callable[[], object]] = []

# The methods of Duals that make or take apart other Duals, keyed by those of NumPy's that they
# stand for. methods.py fills it, since that needs the modules which are built on the classes.
METHODS: dict[object, Rule] = {}


def when_imported(name: str, register: Callable[[ModuleType], object]) -> None:
    """Register rules for a module of NumPy's or SciPy's, once somebody has imported it."""
    once = functools.cache(register)
    LOADERS.append(lambda: once(importlib.import_module(name)) if name in sys.modules else None)


def varying_sparse() -> ModuleType:
    """The module for sparse matrices that vary, which needs SciPy and is loaded on demand."""
    return importlib.import_module("dualad.scipy.sparse._mixing")


def sparse_module(*data: object) -> ModuleType:
    """Where to find `csr_array`, `hstack` and `vstack` for matrices with these arrays of data."""
    return varying_sparse() if any(map(tags_on, data)) else importlib.import_module("scipy.sparse")


def find_rule(function: Callable[..., object], method: str = "__call__") -> Rule:
    """The slow half of a look-up, for when RULES has no entry."""
    for load in LOADERS:
        load()
    key = function if method == "__call__" else (function, method)
    if key in RULES:
        return RULES[key]
    if method in RULES and function in RULES:
        return functools.partial(RULES[method], function)
    name = function.__name__ + ("" if method == "__call__" else f".{method}")
    reason = REFUSED.get(key) or REFUSED.get(function) or "dualad has no rule for it."
    return functools.partial(call_on_constants, getattr(function, method), name, reason)


def call_on_constants(
    function: Callable[..., object], name: str, reason: str, /, *args: object, **kwargs: object
) -> object:
    """Call a function that cannot carry derivatives, provided that there are none to lose."""

    def converted(x: Any) -> Any:
        if type(x) in (list, tuple):
            return type(x)(map(converted, x))
        if tags_on(x):
            raise DerivativeLostError(
                f"{name} would drop a derivative: {reason} {VALUE_ADVICE} {RULE_ADVICE}"
            )
        return np.asarray(x) if is_dual(x) else x

    return function(*converted(args), **{key: converted(x) for key, x in kwargs.items()})
