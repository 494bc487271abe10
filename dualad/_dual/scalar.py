"""Scalar Duals: immutable, as NumPy's scalars are, with a row for a tangent."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from dualad._dual.base import Dual
from dualad._dual.context import state
from dualad._dual.interop.departures import note_departure, note_entry
from dualad._errors import DerivativeLostError
from dualad._frames import is_pandas_asking
from dualad._tangents import Tag, Tangent
from dualad._tangents.numeric import Array
from dualad._tangents.tangent import Row
from dualad._types import Order

new, _float64 = object.__new__, np.float64


def _through_array(name: str) -> Callable[..., Any]:
    def method(self: Scalar, *args: Any, **kwargs: Any) -> Any:
        result = getattr(self._as_array(), name)(*args, **kwargs)
        return result if result.ndim else result[()]

    method.__name__ = name
    return method


class Scalar(Dual):
    """`_lower` is the primal if that is a Dual of an older tag; `_value` is always plain."""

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
        """This is all that pandas asks of an object that it stores."""
        if is_pandas_asking():
            note_departure(self)
        return type(self)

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


class RealScalar(Scalar):
    __slots__ = ()
    real = property(lambda self: self)
    imag = property(
        lambda x: state.inspector.imaginary_part(x) if state.inspector else x._value.imag
    )

    @property
    def __array_struct__(self) -> NoReturn:
        """NumPy asks each object for this before it puts it into an object array."""
        note_entry(self, self._tag)
        raise AttributeError("__array_struct__")

    def __trunc__(self) -> int:
        return int(self)


class Double(RealScalar):
    """A float64 with one tag, which is ordinary. The rules give it quick operators of its own."""

    __slots__ = ()
    _lower = None

    def item(self, *index: Any) -> Any:
        self._value.item(*index)
        return self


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
    """`primal` is a NumPy scalar or a scalar Dual of an older tag."""
    s: Scalar
    if type(primal) is _float64 and tag.is_ordinary:
        s = new(Double)
        s._value = primal  # type: ignore[assignment]
    else:
        nested = isinstance(primal, Scalar)
        value = primal._value if nested else primal  # type: ignore[union-attr]
        s = new(ComplexScalar if isinstance(value, np.complexfloating) else RealScalar)
        s._value, s._lower = value, primal if nested else None  # type: ignore[assignment]
    s._tag, s._row = tag, row
    return s


def recast(x: RealScalar, kind: type[RealScalar]) -> RealScalar:
    """The same scalar, as an instance of a subclass with operators of its own."""
    y = new(kind)
    y._value, y._tag, y._row, y._lower = x._value, x._tag, x._row, x._lower
    return y


def ordinary(x: RealScalar) -> Scalar:
    """The inverse of `recast`."""
    return scalar(x._value if x._lower is None else x._lower, x._tag, x._row)


def _add_object_loop_methods() -> None:
    """On an object array, NumPy computes np.sin by calling each element's `.sin()`."""

    def method(ufunc: np.ufunc) -> Callable[..., Any]:
        return lambda *args: ufunc(*args)

    names = """arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt cos cosh deg2rad degrees
        exp exp2 expm1 fabs fmod hypot log log10 log1p log2 rad2deg radians rint sin sinh sqrt tan
        tanh"""
    for name in names.split():
        setattr(Scalar, name, method(getattr(np, name)))


_add_object_loop_methods()
numbers.Real.register(RealScalar)
numbers.Complex.register(ComplexScalar)
