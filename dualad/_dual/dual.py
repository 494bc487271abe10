"""Everything that a Dual can do: NumPy's dispatch, operators, conversions and ndarray's methods.

scalar.py and array.py have the two kinds, which differ in how they keep their tangents.
"""

from __future__ import annotations

import functools
import importlib
import numbers
import operator
from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal, Self, SupportsIndex, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dualad._dual.context import state
from dualad._dual.decisions import decided, telling
from dualad._dual.interop.departures import note_departure
from dualad._dual.interop.neighbours import ORDINARY, is_table, unlabelled, wraps_duals
from dualad._dual.observers import OBSERVERS
from dualad._dual.registry import METHODS, RULES, find_rule, varying_sparse
from dualad._errors import BUFFER_ADVICE, RULE_ADVICE, VALUE_ADVICE, DerivativeLostError
from dualad._tangents import HAND_MADE, TooLarge
from dualad._tangents.carrier import Carrier
from dualad._tangents.numeric import Array
from dualad._types import Order

T = TypeVar("T")

_OPERANDS = (np.ndarray, np.generic, numbers.Number, Sequence)
_COMMON = {float, int, np.ndarray, np.float64}
_PLAIN = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
}


def plain_again(result: T, inputs: Iterable[object]) -> T:
    """Unwrap a result computed outside a transform from constant buffers that outlived one."""
    if not isinstance(result, Dual | tuple):
        return result
    cells = []
    for x in inputs:
        for part in x if type(x) in (list, tuple) else (x,):  # type: ignore[attr-defined]
            if isinstance(part, Dual):
                if part._tags() or not part._cell.stands_for_ndarray:
                    return result
                cells.append(part._cell)

    def plain(x: object) -> Any:
        if not isinstance(x, Dual) or x._tags() or x._cell in cells or not cells:
            return x
        return x._value

    if not isinstance(result, tuple):
        return plain(result)
    return getattr(result, "_make", tuple)(map(plain, result))  # type: ignore[return-value]


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: object) -> Any:
        if type(other) not in _COMMON and not isinstance(other, Dual):
            if wraps_duals(type(other)):  # as ndarray does, so that its __array_ufunc__ is asked
                return ufunc(other, self) if reflected else ufunc(self, other)
            if _defers(other):
                return NotImplemented
            if is_table(other):
                note_departure(self)
            if ufunc in _PLAIN and _is_foreign(other) and not self._tags():
                pair = self._value.copy("K"), other  # a constant buffer, and no derivative in sight
                return _PLAIN[ufunc](*pair[:: -1 if reflected else 1])
            if ufunc in _PLAIN and hasattr(other, "tocoo"):
                return varying_sparse().operate(_PLAIN[ufunc], self, other, reflected)
        try:
            result = RULES[ufunc](other, self) if reflected else RULES[ufunc](self, other)
            return plain_again(result, (self, other)) if state.outside else result
        except TooLarge as signal:
            signal.operation = ufunc.__name__
            raise

    return method


def _is_foreign(x: object) -> bool:
    return hasattr(x, "tocoo") or isinstance(x, np.matrix) or hasattr(type(x), "filled")


def _defers(other: object) -> bool:
    """Whether the other operand should have its say. Foreign arrays get a refusal instead."""
    if isinstance(other, _OPERANDS):
        return False
    if hasattr(other, "tocoo"):  # a sparse matrix that varies ranks higher, and SciPy's do not
        return getattr(other, "__array_priority__", 0) > Dual.__array_priority__
    return getattr(other, "__array_ufunc__", 0) is None or not hasattr(other, "__array__")


def by_function(function: Callable[..., object]) -> Callable[..., Any]:
    def method(self: object, *args: object, **kwargs: object) -> Any:
        return function(self, *args, **kwargs)

    method.__name__ = function.__name__  # by which pint picks the units of the result
    method.__doc__ = f"As ndarray.{function.__name__}."
    return method


def by_method(original: Callable[..., object]) -> Any:
    """A method that methods.py supplies, in place of this operator or method of NumPy's."""

    def method(*args: object, **kwargs: object) -> object:
        return METHODS[original](*args, **kwargs)

    method.__name__ = original.__name__
    return method


def _unless_varying(name: str) -> Any:
    """A method of ndarray that works on a constant, and otherwise raises with its reason."""
    return lambda *args, **kwargs: find_rule(getattr(np.ndarray, name))(*args, **kwargs)


def _of_value(name: str) -> Any:
    return property(operator.attrgetter(f"_value.{name}"))


class Dual(Carrier):
    """A scalar or array that carries a derivative through NumPy.

    A Dual has the values, shapes, dtypes, broadcasting, views, in-place writes, exceptions and
    warnings of its primal. A scalar one is immutable, and none is hashable. Comparisons, `bool`,
    `int`, `astype(int)` and `format` see the value alone, so branches and loops take the path of
    the plain run. `copy`, `deepcopy`, `pickle`, `item` and `tolist` keep the derivative.

    Transforms make their own Duals, so you rarely need to. One that you make by hand has a single
    tangent, and you read its parts back as `.primal` and `.tangent`; on a transform's Dual those
    raise. All hand-made Duals are derivatives in one and the same variable, so they do not nest,
    and their results are never settled at an awkward point. `jvp` has neither limit. Nor are they
    independent uncertain numbers: the tangents of `Dual(5, 0.1) - Dual(3, 0.1)` cancel.

    >>> import dualad, numpy as np
    >>> y = np.square(dualad.Dual(3.0, 1.0)) + 1
    >>> y
    Dual(10.0, 6.0)
    >>> float(y.primal), float(y.tangent)
    (10.0, 6.0)
    """

    __module__ = "dualad"
    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]
    __array_priority__ = __pandas_priority__ = 10_000  # other array types leave operators to us

    def __new__(cls, primal: ArrayLike, tangent: ArrayLike) -> Dual:
        return METHODS[np.ndarray](primal, tangent)

    def _as_array(self) -> Dual:
        raise NotImplementedError

    def _look(self, branches: bool = False) -> Array:
        """The plain value, for a decision that depends on it. Python itself `branches` on some."""
        for tag in self._tags():
            if tag.interpreter:
                tag.interpreter.look(self, branches)
        return self._value

    def _is_hand_made(self) -> bool:
        return all(tag is HAND_MADE for tag in self._tags())

    def _refuse_parts(self) -> None:
        if not self._is_hand_made():
            raise DerivativeLostError(
                "Reading .primal or .tangent of a Dual that a transform made would drop its "
                f"derivative. {VALUE_ADVICE} {RULE_ADVICE}"
            )

    @property
    def primal(self) -> Any:
        """The value of a hand-made Dual, as a copy."""
        self._refuse_parts()
        return self._value.copy("K")

    @property
    def tangent(self) -> Any:
        """The tangent of a hand-made Dual, as a copy."""
        self._refuse_parts()
        layers = self._layers()
        data = layers[0].dense()[..., 0] if layers else np.zeros(self.shape)
        data = data.astype(self.dtype)
        return data if type(self._value) is np.ndarray else data[()]

    def __repr__(self) -> str:
        value = self._value
        text = repr(value) if isinstance(value, np.ndarray) else str(value)
        tags = self._tags()
        if not tags:
            rest = "constant"
        elif self._is_hand_made():
            rest = repr(self.tangent) if isinstance(value, np.ndarray) else str(self.tangent)
        else:
            rest = "directions=" + "x".join(str(tag.count) for tag in tags)
            rest += "" if all(tag.alive for tag in tags) else ", from a call that has ended"
        gap = "\n" if "\n" in text else " "
        return f"Dual({text},{gap}{rest})".replace("\n", "\n     ")

    # NumPy hands every call on a Dual to these

    def _beside(self, other: object) -> Any:
        """Another argument of the same call, without its labels."""
        if is_table(other):
            note_departure(self)
        return unlabelled(other)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: object, **kwargs: object
    ) -> Any:
        if state.inspector:
            function = ufunc if method == "__call__" else getattr(ufunc, method)
            again = functools.partial(self.__array_ufunc__, ufunc, method)
            return state.inspector(function, again, inputs, kwargs)
        for x in inputs:
            if type(x) not in ORDINARY:
                if any(map(wraps_duals, map(type, inputs))):
                    return NotImplemented
                inputs = tuple(map(self._beside, inputs))
                break
        rule = RULES.get(key := ufunc if method == "__call__" else (ufunc, method))
        rule = rule or find_rule(ufunc, method)
        if key in OBSERVERS:
            rule = functools.partial(telling, key, rule)
        try:
            if kwargs:
                given = (*inputs, *kwargs.values())
                result = METHODS[np.ufunc](rule, ufunc, method, inputs, kwargs)
            else:
                given, result = inputs, rule(*inputs)
            return plain_again(result, given) if state.outside else result
        except TooLarge as signal:
            signal.operation = ufunc.__name__
            raise

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if len(types) > 1 and any(map(wraps_duals, types)):
            return NotImplemented
        for x in (*args, *kwargs.values()) if kwargs else args:
            if type(x) not in ORDINARY:
                if func is np.clip and args and wraps_duals(type(args[0])):  # it keeps the labels
                    return args[0].copy(data=func(args[0].data, *args[1:], **kwargs))
                args = tuple(map(self._beside, args))
                kwargs = {k: y if k == "out" else self._beside(y) for k, y in kwargs.items()}
                break
        rule = RULES.get(func) or find_rule(func)
        if func in OBSERVERS:
            rule = functools.partial(telling, func, rule)
        try:
            if state.inspector:
                return state.inspector(func, rule, args, kwargs)
            result = rule(*args, **kwargs)
            return plain_again(result, (*args, *kwargs.values())) if state.outside else result
        except TooLarge as signal:
            signal.operation = func.__name__
            raise

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        np.empty(0).__array_namespace__(api_version=api_version)  # type: ignore[arg-type]
        return importlib.import_module("dualad.numpy")

    # Operators

    __add__, __radd__ = _operator(np.add), _operator(np.add, True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, True)
    __floordiv__, __rfloordiv__ = _operator(np.floor_divide), _operator(np.floor_divide, True)
    _remainder, _remainder_of = _operator(np.remainder), _operator(np.remainder, True)
    __divmod__, __rdivmod__ = _operator(np.divmod), _operator(np.divmod, True)
    __matmul__, __rmatmul__ = _operator(np.matmul), _operator(np.matmul, True)
    _power, __rpow__ = _operator(np.power), _operator(np.power, True)  # type: ignore[assignment]
    __neg__, __pos__, __abs__ = map(by_function, (np.negative, np.positive, np.absolute))

    def __pow__(self, other: object) -> Any:  # type: ignore[override]
        if type(other) is int and other == 2:  # as ndarray does
            return np.square(self) if state.outside else RULES[np.square](self)
        return self._power(other)

    def __mod__(self, other: object) -> Any:
        return telling(np.remainder, Dual._remainder, self, other)

    def __rmod__(self, other: object) -> Any:
        return telling(np.remainder, lambda x, y: y._remainder_of(x), other, self)

    __lt__, __le__, __eq__ = map(by_method, (operator.lt, operator.le, operator.eq))
    __gt__, __ge__, __ne__ = map(by_method, (operator.gt, operator.ge, operator.ne))

    # Conversions

    astype, __reduce__ = by_method(np.ndarray.astype), by_method(np.ndarray.__reduce__)

    def __bool__(self) -> bool:
        outcome = bool(self._look(True))
        if not outcome:
            decided(bool, (self,), outcome)
        return outcome

    def __int__(self) -> int:
        decided(int, (self,), outcome := int(self._look(True)))
        return outcome

    def __format__(self, spec: str) -> str:
        return format(self._look(True), spec)

    def __float__(self) -> float:
        return float(self._constant_value("Converting a Dual to a float"))

    def __complex__(self) -> complex:
        return complex(self._constant_value("Converting a Dual to a complex number"))

    def _constant_value(self, action: str) -> Array:
        if self._tags():
            raise DerivativeLostError(
                f"{action} would drop its derivative. If this is float(x), leave it out; if it is "
                "math.sin(x) or the like, write np.sin(x). If it is a write into a plain ndarray, "
                f"or a list of Duals that NumPy converts: {BUFFER_ADVICE} {VALUE_ADVICE}"
            )
        return self._value

    def _memory(self, name: str) -> Any:
        if self._tags():
            raise DerivativeLostError(
                f"{name} exposes the memory of a Dual, which holds no derivative. "
                f"{VALUE_ADVICE} {RULE_ADVICE}"
            )
        return getattr(self._value if name in ("tobytes", "tofile") else np.asarray(self), name)

    tobytes = property(lambda self: lambda *a, **k: self._memory("tobytes")(*a, **k))
    tofile = property(lambda self: lambda *a, **k: self._memory("tofile")(*a, **k))
    data = property(lambda self: self._memory("data"))
    ctypes = property(lambda self: self._memory("ctypes"))

    @property
    def _mask(self) -> Any:
        """Refuse numpy.ma, which asks each argument for this, and would compute with objects."""
        if self._tags():
            raise DerivativeLostError(
                "A masked array cannot hold a derivative. Keep the mask in a boolean array, and "
                f"use np.where(mask, ...), x[~mask] or the where= of a reduction. {VALUE_ADVICE}"
            )
        raise AttributeError("_mask")

    def view(self, dtype: DTypeLike | None = None, type: DTypeLike | None = None) -> Any:
        for wanted in dtype, type:
            if wanted is not None and wanted is not np.ndarray and wanted != self.dtype:
                return self._memory("view")(*(x for x in (dtype, type) if x is not None))
        return self[...] if isinstance(self._value, np.ndarray) else self

    def item(self, *index: Any) -> Any:
        array = self._as_array()
        value = array._value.item(*index)
        if not self._tags():
            return value
        at = index[0] if len(index) == 1 else index or 0
        scalar = array[at if type(at) is tuple else np.unravel_index(at % self.size, self.shape)]
        return scalar if scalar.dtype.char in "dDgG" else scalar.astype(type(value))

    def to_device(self, device: Literal["cpu"], /, *, stream: int | None = None) -> Self:
        np.empty(0).to_device(device, stream=stream)
        return self

    # The rest of ndarray

    shape, ndim, size, dtype = map(_of_value, ("shape", "ndim", "size", "dtype"))
    itemsize, nbytes, strides, flags = map(_of_value, ("itemsize", "nbytes", "strides", "flags"))
    device = "cpu"

    all, any, nonzero = by_function(np.all), by_function(np.any), by_function(np.nonzero)
    argmax, argmin = by_function(np.argmax), by_function(np.argmin)
    argsort, argpartition = by_function(np.argsort), by_function(np.argpartition)
    searchsorted, round = by_function(np.searchsorted), by_function(np.round)
    sum, prod, mean = by_function(np.sum), by_function(np.prod), by_function(np.mean)
    var, std, max, min = map(by_function, (np.var, np.std, np.max, np.min))  # type: ignore[arg-type]
    cumsum, cumprod, dot = by_function(np.cumsum), by_function(np.cumprod), by_function(np.dot)
    trace, diagonal = by_function(np.trace), by_function(np.diagonal)
    take, repeat = by_function(np.take), by_function(np.repeat)
    squeeze, swapaxes = by_function(np.squeeze), by_function(np.swapaxes)
    byteswap, getfield, setfield = map(_unless_varying, ("byteswap", "getfield", "setfield"))
    dump, dumps, choose = map(_unless_varying, ("dump", "dumps", "choose"))

    def conjugate(self) -> Any:
        return np.conjugate(self) if self.dtype.kind == "c" else self

    conj = conjugate

    def clip(
        self,
        min: ArrayLike | None = None,
        max: ArrayLike | None = None,
        out: Array | None = None,
        **kwargs: Any,
    ) -> Any:
        return np.clip(self, min, max, out, **kwargs)  # type: ignore[arg-type]

    def compress(
        self, condition: ArrayLike, axis: SupportsIndex | None = None, out: Array | None = None
    ) -> Any:
        return np.compress(condition, self, axis, out)  # type: ignore[arg-type]

    def flatten(self, order: Order = "C") -> Any:
        return self._as_array().ravel(order).copy()

    if TYPE_CHECKING:  # the two kinds of Dual have more in common than is declared here

        def __setitem__(self, key: object, new: object) -> None: ...
        def __getattr__(self, name: str) -> Any: ...
        def __getitem__(self, key: object) -> Any: ...

        # These give Duals, where ndarray's are declared to give arrays.
        real: Any
        imag: Any
        T: Any
        reshape: Any
        ravel: Any
        transpose: Any
