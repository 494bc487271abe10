"""What `float` and `math` return in adopted code: a Dual that behaves as a Python float does.

Unlike NumPy's, such a float raises on division by zero, has complex roots, and compares to a bool.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from dualad._dual import plain, value_of
from dualad._dual.decisions import COMPARISONS, decided
from dualad._dual.scalar import RealScalar, ordinary, recast
from dualad._rules.formulas import valued


class Float(RealScalar):
    __slots__ = ()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return _as_numpy(self).__array_ufunc__(ufunc, method, *map(_as_numpy, inputs), **kwargs)

    def __round__(self, ndigits: int | None = None) -> object:
        value = round(_as_python(self), ndigits)
        return value if ndigits is None else as_float(valued(np.float64(value), lambda: self * 0))


_PYTHON = {Float, float, int, bool}


def as_float(x: object) -> Any:
    """For a result that would be a Python float if nothing varied."""
    if type(x) is tuple:
        return tuple(map(as_float, x))
    if not isinstance(x, RealScalar):
        return float(x) if type(x) is np.float64 else x
    return recast(x, Float)


def _as_numpy(x: object) -> Any:
    return ordinary(x) if type(x) is Float else x


def _as_python(x: object) -> Any:
    return float(value_of(x)) if type(x) is Float else x


def _arithmetic(operation: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(*args: Any) -> Any:
        args = args[::-1] if reflected else args
        operands = list(map(_as_numpy, args))
        if not _PYTHON.issuperset(map(type, args)):
            return operation(*operands)
        value = operation(*[float(plain(x)) if type(x) is Float else x for x in args])
        if type(value) is complex:
            return (operands[0] + 0j) ** operands[1]
        if type(value) is tuple or math.isfinite(value):
            return as_float(operation(*operands))
        with np.errstate(all="ignore"):
            return as_float(operation(*operands))

    return method


def _comparison(compare: Callable[[Any, Any], object]) -> Callable[[Any, Any], object]:
    def method(x: Float, y: object) -> Any:
        outcome = compare(_as_python(x), value_of(_as_python(y)))
        decided(COMPARISONS[compare], (_as_numpy(x), _as_numpy(y)), outcome)
        return outcome

    return method


for _name in "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "divmod":
    _operation = divmod if _name == "divmod" else getattr(operator, _name)
    setattr(Float, f"__{_name}__", _arithmetic(_operation))
    setattr(Float, f"__r{_name}__", _arithmetic(_operation, reflected=True))
for _name in "neg", "pos", "abs":
    setattr(Float, f"__{_name}__", _arithmetic(getattr(operator, _name)))
for _name in "lt", "le", "gt", "ge", "eq", "ne":
    setattr(Float, f"__{_name}__", _comparison(getattr(operator, _name)))
