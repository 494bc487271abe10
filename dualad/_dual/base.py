"""What scalar and array Duals share: NumPy's protocols, the operators and the ndarray methods."""

from __future__ import annotations

import importlib
import numbers
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from dualad._dual.context import state
from dualad._dual.registry import RULES
from dualad._errors import BUFFER_ADVICE, RULE_ADVICE, VALUE_ADVICE, DerivativeLostError
from dualad._tangents import HAND_MADE, Tag, Tangent, TooLarge

_OPERANDS = (np.ndarray, np.generic, numbers.Number, list, tuple, range)
_COMMON = {float, int, np.ndarray, np.float64}
_PLAIN = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
}


def _operator(ufunc: Any, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        if type(other) not in _COMMON and not isinstance(other, Dual):
            if _defers(other):
                return NotImplemented
            if ufunc in _PLAIN and _is_foreign(other) and not self._tags():
                pair = self._value.copy("K"), other  # a constant buffer, and no derivative in sight
                return _PLAIN[ufunc](*pair[:: -1 if reflected else 1])
        try:
            result = RULES[ufunc](other, self) if reflected else RULES[ufunc](self, other)
            return dispatch.settled(result, (self, other)) if state.outside else result
        except TooLarge as signal:
            signal.operation = ufunc.__name__
            raise

    return method


def _is_foreign(x: Any) -> bool:
    return hasattr(x, "tocoo") or isinstance(x, np.matrix) or hasattr(type(x), "filled")


def _defers(other: Any) -> bool:
    """Whether the other operand should have its say. Foreign arrays get a refusal instead."""
    if isinstance(other, _OPERANDS) or hasattr(other, "tocoo"):
        return False
    return getattr(other, "__array_ufunc__", 0) is None or not hasattr(other, "__array__")


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        return compare(operands.value_of(self), operands.value_of(other))

    return method


def _forward(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return function(self, *args, **kwargs)

    method.__doc__ = f"As ndarray.{function.__name__}."
    return method


def _of_value(name: str) -> Any:
    return property(operator.attrgetter(f"_value.{name}"))


class Dual:
    """A scalar or array that carries a derivative through NumPy.

    Transforms make their own Duals. One made by hand has a single tangent direction, and all those
    made by hand share one perturbation; to nest derivatives, use `jvp`.

    >>> import dualad, numpy as np
    >>> y = np.square(dualad.Dual(3.0, 1.0)) + 1
    >>> y
    Dual(10.0, 6.0)
    >>> float(y.primal), float(y.tangent)
    (10.0, 6.0)
    """

    __module__ = "dualad"
    __slots__ = ("_value",)
    __hash__ = None  # type: ignore[assignment]
    __array_priority__ = __pandas_priority__ = 10_000  # other array types leave operators to us
    _value: Any

    def __new__(cls, primal: Any, tangent: Any) -> Dual:
        return operands.hand_made(primal, tangent)

    def _layers(self) -> tuple[Tangent, ...]:
        """A tangent for each tag, oldest first. Each may hold Duals of the tags before it."""
        raise NotImplementedError

    def _tags(self) -> list[Tag]:
        raise NotImplementedError

    def _as_array(self) -> Any:
        raise NotImplementedError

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

    def __reduce__(self) -> tuple[Any, ...]:
        if self._tags() == [HAND_MADE]:
            return Dual, (self.primal, self.tangent)
        if not self._tags():
            return self._value.__reduce__()
        return operands.layered, (self._value.copy("A"), self._layers())

    # NumPy's protocols

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        rule = RULES.get(ufunc if method == "__call__" else (ufunc, method))
        rule = rule or dispatch.find_rule(ufunc, method)
        try:
            if kwargs:
                given = (*inputs, *kwargs.values())
                result = dispatch.call_with_keywords(rule, ufunc, method, inputs, kwargs)
            else:
                given, result = inputs, rule(*inputs)
            return dispatch.settled(result, given) if state.outside else result
        except TooLarge as signal:
            signal.operation = ufunc.__name__
            raise

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        rule = RULES.get(func) or dispatch.find_rule(func)
        try:
            result = rule(*args, **kwargs)
            return dispatch.settled(result, (*args, *kwargs.values())) if state.outside else result
        except TooLarge as signal:
            signal.operation = func.__name__
            raise

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        """The Array API's way to ask for `dualad.numpy`."""
        np.empty(0).__array_namespace__(api_version=api_version)  # type: ignore[arg-type]
        return importlib.import_module("dualad.numpy")

    # Operators

    __add__, __radd__ = _operator(np.add), _operator(np.add, True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, True)
    __floordiv__, __rfloordiv__ = _operator(np.floor_divide), _operator(np.floor_divide, True)
    __mod__, __rmod__ = _operator(np.remainder), _operator(np.remainder, True)
    __divmod__, __rdivmod__ = _operator(np.divmod), _operator(np.divmod, True)
    __matmul__, __rmatmul__ = _operator(np.matmul), _operator(np.matmul, True)
    _power, __rpow__ = _operator(np.power), _operator(np.power, True)
    __neg__, __pos__, __abs__ = _forward(np.negative), _forward(np.positive), _forward(np.absolute)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)

    def __pow__(self, other: Any) -> Any:
        if type(other) is int and other == 2:  # as ndarray does
            return np.square(self) if state.outside else RULES[np.square](self)
        return self._power(other)

    # Conversions

    def __bool__(self) -> bool:
        return bool(operands.value_of(self))

    def __int__(self) -> int:
        return int(operands.value_of(self))

    def __format__(self, spec: str) -> str:
        return format(operands.value_of(self), spec)

    def __float__(self) -> float:
        return float(self._constant_value("Converting a Dual to a float"))

    def __complex__(self) -> complex:
        return complex(self._constant_value("Converting a Dual to a complex number"))

    def _constant_value(self, action: str) -> Any:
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
        """numpy.ma asks each argument for this, and would go on to compute with Python objects."""
        if self._tags():
            raise DerivativeLostError(
                "A masked array cannot hold a derivative. Keep the mask in a boolean array, and "
                f"use np.where(mask, ...), x[~mask] or the where= of a reduction. {VALUE_ADVICE}"
            )
        raise AttributeError("_mask")

    def astype(
        self,
        dtype: Any,
        order: Any = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Any:
        if np.dtype(dtype) == object:
            return np.array(self, dtype=object, order=order)
        value = self._value.astype(dtype, order, casting, subok, copy)
        if value is self._value:
            return self
        if value.dtype.kind not in "fc":
            if value.dtype.kind not in "biu":
                self._constant_value(f"Converting a Dual to {value.dtype}")
            operands.value_of(self)
            return value
        layers = self._layers()
        if value.dtype.kind != "c" == self.dtype.kind:
            layers = tuple(t.real for t in layers)
        return operands.layered(value, layers)

    def view(self, dtype: Any = None, type: Any = None) -> Any:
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

    def to_device(self, device: Any, /, *, stream: Any = None) -> Any:
        np.empty(0).to_device(device, stream=stream)
        return self

    # The rest of ndarray

    shape, ndim, size, dtype = map(_of_value, ("shape", "ndim", "size", "dtype"))
    itemsize, nbytes, strides, flags = map(_of_value, ("itemsize", "nbytes", "strides", "flags"))
    device = "cpu"

    all, any, nonzero = _forward(np.all), _forward(np.any), _forward(np.nonzero)
    argmax, argmin = _forward(np.argmax), _forward(np.argmin)
    argsort, argpartition = _forward(np.argsort), _forward(np.argpartition)
    searchsorted, round = _forward(np.searchsorted), _forward(np.round)
    sum, prod, mean = _forward(np.sum), _forward(np.prod), _forward(np.mean)
    var, std, max, min = _forward(np.var), _forward(np.std), _forward(np.max), _forward(np.min)
    cumsum, cumprod, dot = _forward(np.cumsum), _forward(np.cumprod), _forward(np.dot)
    trace, diagonal = _forward(np.trace), _forward(np.diagonal)
    take, repeat = _forward(np.take), _forward(np.repeat)
    squeeze, swapaxes = _forward(np.squeeze), _forward(np.swapaxes)

    def conjugate(self) -> Any:
        return np.conjugate(self) if self.dtype.kind == "c" else self

    conj = conjugate

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **kwargs: Any) -> Any:
        return np.clip(self, min, max, out, **kwargs)

    def compress(self, condition: Any, axis: Any = None, out: Any = None) -> Any:
        return np.compress(condition, self, axis, out)

    def flatten(self, order: Any = "C") -> Any:
        return self._as_array().ravel(order).copy()

    if TYPE_CHECKING:  # the two kinds of Dual have more in common than is declared here

        def __getattr__(self, name: str) -> Any: ...
        def __getitem__(self, key: Any) -> Any: ...


# Last, because these modules build on the class above.
from dualad._dual import dispatch, operands  # noqa: E402
