"""The four operations and comparisons, with their quick forms for float64 scalars."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from dualad._dual import Dual, value_of
from dualad._dual.context import state
from dualad._dual.decisions import NEAR, decided, telling
from dualad._dual.methods import COMPARISONS
from dualad._dual.observers import OBSERVERS
from dualad._dual.registry import RULES
from dualad._dual.scalar import Double, new
from dualad._rules.kinds import Linearized, elementwise, no_derivative, primitive
from dualad._tangents.numeric import Array, times

elementwise(np.add, 1, 1, linear=[{0, 1}])
elementwise(np.subtract, 1, -1, linear=[{0, 1}])
elementwise(np.negative, -1, linear=[{0}])
elementwise(np.positive, 1, linear=[{0}])
elementwise(np.multiply, lambda x, y, out: y, lambda x, y, out: x, linear=[{0}, {1}], flat=True)
elementwise(np.square, lambda x, out: x + x, flat=True)
# (dx - out dy) / y, because x / y**2 overflows and underflows long before the derivative does.
elementwise(np.divide, 1, lambda x, y, out: -out, over=lambda x, y, out: y, linear=[{0}], flat=True)
no_derivative(np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)

# The product inside tangents, in which a zero first factor beats an infinite second one.
elementwise(times, lambda t, slope, out: slope, lambda t, slope, out: (_counts(t, slope), t))


def _counts(t: Array, slope: Array) -> Array:
    """Where `t` is not zero for good. A Dual's zero may still vary, and then it matters."""
    nonzero = value_of(t) != 0
    return nonzero | np.isfinite(value_of(slope)) if isinstance(t, Dual) else nonzero


@primitive(np.conjugate, linear=True)
def _conjugate(x: Array, /, **options: Any) -> Linearized:
    return np.conjugate(x, **options), lambda dx: dx.conj()


# In a Python loop over scalars, dispatch is the whole cost, so each operator is written out.

_CONSTANTS = {float, int, np.float64}


def _add(x: Double, y: Any) -> Array:
    kind, tag = type(y), x._tag
    z = new(Double)
    if kind is Double and y._tag is tag:
        z._value, z._row = x._value + y._value, tag.add(x._row, y._row)
    elif kind in _CONSTANTS:
        z._value, z._row = x._value + y, x._row
    else:
        return Dual.__add__(x, y)
    z._tag = tag
    return z


def _subtract(x: Double, y: Any) -> Array:
    kind, tag = type(y), x._tag
    z = new(Double)
    if kind is Double and y._tag is tag:
        z._value, z._row = x._value - y._value, tag.subtract(x._row, y._row)
    elif kind in _CONSTANTS:
        z._value, z._row = x._value - y, x._row
    else:
        return Dual.__sub__(x, y)
    z._tag = tag
    return z


def _subtract_from(x: Double, y: Any) -> Array:
    if type(y) not in _CONSTANTS:
        return Dual.__rsub__(x, y)
    z = new(Double)
    z._value, z._row, z._tag = y - x._value, x._tag.scale(-1.0, x._row), x._tag
    return z


def _negate(x: Double) -> Array:
    z = new(Double)
    z._value, z._row, z._tag = -x._value, x._tag.scale(-1.0, x._row), x._tag
    return z


def _multiply(x: Double, y: Any) -> Array:
    kind, tag = type(y), x._tag
    z = new(Double)
    if kind is Double and y._tag is tag:
        a, b = float(x._value), float(y._value)
        if not (a and b) and (a == b or a * b != 0):
            return Dual.__mul__(x, y)  # which looks into 0 * 0 and 0 * inf
        z._value, z._row = x._value * y._value, tag.mix(b, x._row, a, y._row)
    elif kind in _CONSTANTS:
        z._value, z._row = x._value * y, tag.scale(float(y), x._row)
    else:
        return Dual.__mul__(x, y)
    z._tag = tag
    return z


def _divide(x: Double, y: Any) -> Array:
    kind, tag = type(y), x._tag
    z = new(Double)
    if kind is Double and y._tag is tag and 1e-100 < abs(b := float(y._value)) < 1e100:
        z._value = x._value / b
        if 1e-100 < abs(ratio := float(z._value)) < 1e100:
            z._row = tag.mix(1 / b, x._row, -ratio / b, y._row)
        else:
            z._row = tag.scale(1 / b, tag.mix(1.0, x._row, -ratio, y._row))
    elif kind in _CONSTANTS and 1e-100 < abs(y) < 1e100:
        z._value, z._row = x._value / y, tag.scale(1 / float(y), x._row)
    else:
        return Dual.__truediv__(x, y)
    z._tag = tag
    return z


def _divide_into(x: Double, y: Any) -> Array:
    b = float(x._value)
    if type(y) not in _CONSTANTS or not (1e-100 < abs(b) < 1e100 and 1e-100 < abs(y) < 1e100):
        return Dual.__rtruediv__(x, y)
    z = new(Double)
    z._value, z._row, z._tag = y / x._value, x._tag.scale(-float(y) / b / b, x._row), x._tag
    return z


def _power(x: Double, y: Any) -> Array:
    a = float(x._value)
    if type(y) not in _CONSTANTS or not (1e-30 < abs(a) < 1e30 and -9 < y < 9):
        return Dual.__pow__(x, y)
    z = new(Double)
    z._value, z._tag = x._value**y, x._tag
    z._row = x._tag.scale(a + a if y == 2 else float(y) * float(z._value) / a, x._row)
    return z


def _comparison(name: str) -> Callable[[Double, Any], Any]:
    compare, ufunc = getattr(operator, name), COMPARISONS[name]

    def method(x: Double, y: Any) -> Any:
        a, b = x._value, y if type(y) in _CONSTANTS else value_of(y)
        outcome = compare(a, b)
        if type(b) in _CONSTANTS and not state.watchers:
            if (gap := abs(float(a) - float(b))) > NEAR and gap > NEAR * abs(b):
                return outcome
            if (observer := x._tag.observer) and observer.passes_over(float(a), float(b)):
                return outcome  # in small units every comparison of a loop is near
        decided(ufunc, (x, y), outcome)
        return outcome

    return method


_FROM_THE_LEFT = {
    np.add: _add,
    np.subtract: _subtract_from,
    np.multiply: _multiply,
    np.divide: _divide_into,
}


def _array_ufunc(x: Double, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> object:
    """`np.float64(2) * x` arrives here, and not at __rmul__."""
    if type(inputs[0]) is np.float64 and ufunc in _FROM_THE_LEFT:
        if method == "__call__" and not kwargs:
            return _FROM_THE_LEFT[ufunc](x, inputs[0])
    if len(inputs) == 1 and not kwargs and method == "__call__" and ufunc in RULES:
        return telling(ufunc, RULES[ufunc], x) if ufunc in OBSERVERS else RULES[ufunc](x)
    return Dual.__array_ufunc__(x, ufunc, method, *inputs, **kwargs)


_METHODS = {
    "add": _add,
    "radd": _add,
    "sub": _subtract,
    "rsub": _subtract_from,
    "mul": _multiply,
    "rmul": _multiply,
    "truediv": _divide,
    "rtruediv": _divide_into,
    "pow": _power,
    "neg": _negate,
    "array_ufunc": _array_ufunc,
    **{name: _comparison(name) for name in ("lt", "le", "gt", "ge")},
}
for _name, _method in _METHODS.items():
    setattr(Double, f"__{_name}__", _method)
