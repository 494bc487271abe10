"""Scalar Duals: immutable, as NumPy's scalars are, with a row for a tangent."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from dualad._dual.context import state
from dualad._dual.decisions import COMPARISONS, NEAR, decided, telling
from dualad._dual.dual import Dual, by_function
from dualad._dual.interop.departures import note_departure, note_entry
from dualad._dual.observers import OBSERVERS, tell
from dualad._dual.registry import METHODS, RULES
from dualad._errors import DerivativeLostError
from dualad._frames import is_pandas_asking
from dualad._tangents import Tag, Tangent
from dualad._tangents.numeric import Array
from dualad._tangents.tag import Row
from dualad._types import Order

new, _float64 = object.__new__, np.float64
_CONSTANTS = {float, int, np.float64}


def _through_array(name: str) -> Callable[..., Any]:
    def method(self: Scalar, *args: Any, **kwargs: Any) -> Any:
        result = getattr(self._as_array(), name)(*args, **kwargs)
        return result if result.ndim else result[()]

    method.__name__ = name
    return method


class Scalar(Dual):
    """A scalar Dual. `_value` is plain, and `_lower` the primal if that has an older tag."""

    __slots__ = ("_tag", "_row", "_lower")
    __iter__ = None  # type: ignore[assignment]  # although it can be indexed, as in s[..., None]
    _tag: Tag
    _row: Row
    _lower: Scalar | None

    def _layers(self) -> tuple[Tangent, ...]:
        top = self._tag.from_row(self._row, type(self) is ComplexScalar)
        return (top,) if self._lower is None else (*self._lower._layers(), top)

    def _tags(self) -> list[Tag]:
        return [self._tag] if self._lower is None else [*self._lower._tags(), self._tag]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Note if pandas is asking, since it asks nothing else of an object that it stores."""
        if is_pandas_asking():
            note_departure(self)
        return type(self)

    def _as_array(self) -> Dual:
        return METHODS[np.generic.__array__](self)

    def __getitem__(self, key: Any) -> Any:
        return self if type(key) is tuple and not key else self._as_array()[key]

    reshape, ravel = _through_array("reshape"), _through_array("ravel")
    transpose = _through_array("transpose")
    shape, ndim, size, base = (), 0, 1, None
    T = property(lambda self: self)
    flat = property(lambda self: self._as_array().flat)

    def copy(self, order: Order = "C") -> Scalar:
        return self

    def tolist(self) -> Any:
        return self.item()

    def __copy__(self) -> Scalar:
        return self

    def __deepcopy__(self, memo: object) -> Scalar:
        return self

    # On an object array, NumPy computes np.sin by calling each element's `.sin()`.
    sin, cos, tan, hypot = map(by_function, (np.sin, np.cos, np.tan, np.hypot))
    sinh, cosh, tanh = map(by_function, (np.sinh, np.cosh, np.tanh))
    arcsin, arccos, arctan, arctan2 = map(by_function, (np.asin, np.acos, np.atan, np.atan2))
    arcsinh, arccosh, arctanh = map(by_function, (np.asinh, np.acosh, np.atanh))
    exp, exp2, expm1, sqrt, cbrt = map(by_function, (np.exp, np.exp2, np.expm1, np.sqrt, np.cbrt))
    log, log2, log10, log1p = map(by_function, (np.log, np.log2, np.log10, np.log1p))
    deg2rad, radians, fabs, rint = map(by_function, (np.deg2rad, np.radians, np.fabs, np.rint))
    rad2deg, degrees, fmod = map(by_function, (np.rad2deg, np.degrees, np.fmod))


class RealScalar(Scalar):
    __slots__ = ()
    real = property(lambda self: self)
    imag = property(
        lambda x: state.inspector.imaginary_part(x) if state.inspector else x._value.imag
    )

    @property
    def __array_struct__(self) -> NoReturn:
        """Note the scalar, since NumPy asks for this before it fills an object array."""
        note_entry(self, self._tag)
        raise AttributeError("__array_struct__")

    def __trunc__(self) -> int:
        return int(self)

    def __floor__(self) -> int:
        decided(np.floor, (self,), outcome := math.floor(self._look(True)))
        return outcome

    def __round__(self, ndigits: int | None = None) -> Any:
        if ndigits is not None:
            return np.round(self, ndigits)
        decided(np.rint, (self,), outcome := round(self._look(True)))  # type: ignore[call-overload]
        return outcome

    def is_integer(self) -> bool:
        tell(float.is_integer, outcome := self._look(True).is_integer(), self)  # type: ignore[attr-defined]
        return outcome

    def __ceil__(self) -> int:
        decided(np.ceil, (self,), outcome := math.ceil(self._look(True)))
        return outcome


def _comparison(compare: Callable[[Any, Any], Any]) -> Any:
    def method(x: Double, y: Any) -> Any:
        a, b = x._value, y._value if type(y) is Double else y
        if type(b) not in _CONSTANTS:
            return METHODS[compare](x, y)
        outcome = compare(a, b)
        if not state.watchers:
            gap = abs(float(a) - float(b))
            if gap > NEAR and gap > NEAR * abs(b) and not x._tag.tells_every_comparison:
                return outcome
            if (observer := x._tag.observer) and observer.passes_over(float(a), float(b)):
                return outcome  # in small units every comparison of a loop is near
        decided(COMPARISONS[compare], (x, y), outcome)
        return outcome

    return method


class Double(RealScalar):
    """A float64 with one tag, which has no interpreter.

    In a Python loop over scalars dispatch is the whole cost, so each operator is written out.
    """

    __slots__ = ()
    _lower = None

    def item(self, *index: Any) -> Any:
        self._value.item(*index)
        return self

    def __add__(self, y: Any) -> Any:
        kind, tag = type(y), self._tag
        z = new(Double)
        if kind is Double and y._tag is tag:
            z._value, z._row = self._value + y._value, tag.add(self._row, y._row)
        elif kind in _CONSTANTS:
            z._value, z._row = self._value + y, self._row
        else:
            return Dual.__add__(self, y)
        z._tag = tag
        return z

    def __sub__(self, y: Any) -> Any:
        kind, tag = type(y), self._tag
        z = new(Double)
        if kind is Double and y._tag is tag:
            z._value, z._row = self._value - y._value, tag.subtract(self._row, y._row)
        elif kind in _CONSTANTS:
            z._value, z._row = self._value - y, self._row
        else:
            return Dual.__sub__(self, y)
        z._tag = tag
        return z

    def __rsub__(self, y: Any) -> Any:
        if type(y) not in _CONSTANTS:
            return Dual.__rsub__(self, y)
        z = new(Double)
        z._value, z._row, z._tag = y - self._value, self._tag.scale(-1.0, self._row), self._tag
        return z

    def __neg__(self) -> Any:
        z = new(Double)
        z._value, z._row, z._tag = -self._value, self._tag.scale(-1.0, self._row), self._tag
        return z

    def __mul__(self, y: Any) -> Any:
        kind, tag = type(y), self._tag
        z = new(Double)
        if kind is Double and y._tag is tag:
            a, b = float(self._value), float(y._value)
            if not (a and b) and (a == b or a * b != 0):
                return Dual.__mul__(self, y)  # which looks into 0 * 0 and 0 * inf
            z._value, z._row = self._value * y._value, tag.mix(b, self._row, a, y._row)
        elif kind in _CONSTANTS:
            z._value, z._row = self._value * y, tag.scale(float(y), self._row)
        else:
            return Dual.__mul__(self, y)
        z._tag = tag
        return z

    def __truediv__(self, y: Any) -> Any:
        kind, tag = type(y), self._tag
        z = new(Double)
        if kind is Double and y._tag is tag and 1e-100 < abs(b := float(y._value)) < 1e100:
            z._value = self._value / b
            if 1e-100 < abs(ratio := float(z._value)) < 1e100:
                z._row = tag.mix(1 / b, self._row, -ratio / b, y._row)
            else:
                z._row = tag.scale(1 / b, tag.mix(1.0, self._row, -ratio, y._row))
        elif kind in _CONSTANTS and 1e-100 < abs(y) < 1e100:
            z._value, z._row = self._value / y, tag.scale(1 / float(y), self._row)
        else:
            return Dual.__truediv__(self, y)
        z._tag = tag
        return z

    def __rtruediv__(self, y: Any) -> Any:
        b = float(self._value)
        if type(y) not in _CONSTANTS or not (1e-100 < abs(b) < 1e100 and 1e-100 < abs(y) < 1e100):
            return Dual.__rtruediv__(self, y)
        z = new(Double)
        z._value, z._row, z._tag = (
            y / self._value,
            self._tag.scale(-float(y) / b / b, self._row),
            self._tag,
        )
        return z

    def __pow__(self, y: Any) -> Any:  # type: ignore[override]
        a = float(self._value)
        if type(y) not in _CONSTANTS or not (1e-30 < abs(a) < 1e30 and -9 < y < 9):
            return Dual.__pow__(self, y)
        z = new(Double)
        z._value, z._tag = self._value**y, self._tag
        z._row = self._tag.scale(a + a if y == 2 else float(y) * float(z._value) / a, self._row)
        return z

    __radd__, __rmul__ = __add__, __mul__
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    _from_the_left: dict[np.ufunc, Callable[..., Any]] = {
        np.add: __add__,
        np.subtract: __rsub__,
        np.multiply: __mul__,
        np.divide: __rtruediv__,
    }

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        """Dispatch without the general checks. `np.float64(2) * x` comes here too."""
        if method == "__call__" and not kwargs:
            if type(inputs[0]) is _float64 and ufunc in self._from_the_left:
                return self._from_the_left[ufunc](self, inputs[0])
            if len(inputs) == 1 and (rule := RULES.get(ufunc)):
                return telling(ufunc, rule, self) if ufunc in OBSERVERS else rule(self)
        return Dual.__array_ufunc__(self, ufunc, method, *inputs, **kwargs)


def clear_winner(beats: Callable[[Any, Any], bool], x: object, y: object) -> Array | None:
    """Of two float64 scalars, at least one varying, the one that beats the other. Else None."""
    one, other = (x, y) if type(x) is Double else (y, x)
    if type(one) is not Double or not one._tag.alive:
        return None
    if type(other) is Double and other._tag is one._tag:
        rival = other._value
    elif type(other) in _CONSTANTS:
        rival = _float64(other)  # type: ignore[arg-type, assignment]
    else:
        return None
    if not beats(rival, one._value):
        return one if beats(one._value, rival) else None
    return other if type(other) is Double else scalar(rival, one._tag, one._tag.zero_row)


class ComplexScalar(Scalar):
    __slots__ = ()
    real = property(lambda self: self._as_array().real[()])
    imag = property(lambda self: self._as_array().imag[()])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NoReturn:
        raise refuse_complex_objects()


def refuse_complex_objects() -> DerivativeLostError:
    return DerivativeLostError(
        "A complex Dual cannot go into a plain or an object array, whose .imag would be 0. Build "
        "the array with np.stack or np.zeros_like(z, shape=...), or write `import dualad.numpy as "
        "np`; for code that you cannot edit, dualad.adopt(module)."
    )


def scalar(primal: Array | np.generic, tag: Tag, row: Row) -> Scalar:
    """The Dual with this row, whose primal is a NumPy scalar or a Dual of an older tag."""
    s: Scalar
    if type(primal) is _float64 and not tag.interpreter:
        s = new(Double)
        s._value = primal  # type: ignore[assignment]
    else:
        nested = isinstance(primal, Scalar)
        value = primal._value if nested else primal  # type: ignore[union-attr]
        s = new(ComplexScalar if isinstance(value, np.complexfloating) else RealScalar)
        s._value, s._lower = value, primal if nested else None  # type: ignore[assignment]
    s._tag, s._row = tag, row
    return s


def peel_row(x: object, tag: Tag) -> tuple[Any, Any]:
    """The primal and the row of a scalar whose newest tag this is, or else x and None."""
    if isinstance(x, Scalar) and x._tag is tag:
        return x._value if x._lower is None else x._lower, x._row
    return x, None


def recast(x: RealScalar, kind: type[RealScalar]) -> RealScalar:
    """The same scalar, as an instance of a subclass with operators of its own."""
    y = new(kind)
    y._value, y._tag, y._row, y._lower = x._value, x._tag, x._row, x._lower
    return y


def ordinary(x: RealScalar) -> Scalar:
    """The inverse of `recast`."""
    return scalar(x._value if x._lower is None else x._lower, x._tag, x._row)


numbers.Real.register(RealScalar)
numbers.Complex.register(ComplexScalar)
