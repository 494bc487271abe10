"""NumPy's own Python code as a rule, where only `asarray` and `asanyarray` stand in its way."""

import inspect
import types

import numpy as np

from dualad._dual import as_array
from dualad._dual.registry import RULES, Rule

_CONVERTERS = {"asarray": as_array, "asanyarray": as_array}
_NUMPY = types.SimpleNamespace(**vars(np) | _CONVERTERS)


def code_of(function: Rule) -> Rule:
    """A copy of the function, in which those two keep a Dual. The helpers that it calls do not."""
    code = inspect.unwrap(function)
    names = code.__globals__ | _CONVERTERS | {"np": _NUMPY, "NX": _NUMPY}
    copy = types.FunctionType(code.__code__, names, None, code.__defaults__)
    copy.__kwdefaults__ = code.__kwdefaults__
    return copy


def borrows(*functions: Rule) -> None:
    """As `delegates`, for code that converts its arguments first."""
    RULES.update({function: code_of(function) for function in functions})
