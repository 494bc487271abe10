"""What scalar and array Duals share: the operators, the conversions and the ndarray methods.

The methods that take other Duals apart or make new ones are added above this, in methods.py.
"""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, SupportsIndex, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dualad._dual.context import state
from dualad._dual.interop.departures import note_departure
from dualad._dual.interop.neighbours import is_table, wraps_duals
from dualad._dual.registry import RULES, Sparse
from dualad._errors import BUFFER_ADVICE, RULE_ADVICE, VALUE_ADVICE, DerivativeLostError
from dualad._tangents import HAND_MADE, Tag, Tangent, TooLarge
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
    """Outside a transform, what is computed from the buffers that outlived one is plain again."""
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
                return Sparse.load().operate(_PLAIN[ufunc], self, other, reflected)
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


def _forward(function: Callable[..., object]) -> Callable[..., Any]:
    def method(self: object, *args: object, **kwargs: object) -> Any:
        return function(self, *args, **kwargs)

    method.__name__ = function.__name__  # by which pint picks the units of the result
    method.__doc__ = f"As ndarray.{function.__name__}."
    return method


def _of_value(name: str) -> Any:
    return property(operator.attrgetter(f"_value.{name}"))


if TYPE_CHECKING:  # so that a Dual is accepted wherever an array is
    _StandIn = np.ndarray
else:
    _StandIn = object


class Dual(_StandIn):
    """A scalar or array that carries a derivative through NumPy.

    A Dual has the values, shapes, dtypes, broadcasting, views, in-place writes, exceptions and
    warnings of its primal. A scalar one is immutable, and none is hashable. Comparisons, `bool`,
    `int`, `astype(int)` and `format` see the value alone, so branches and loops take the path of
    the plain run. `copy`, `deepcopy`, `pickle`, `item` and `tolist` keep the derivative.

    Transforms make their own Duals, so you rarely need to. One that you make by hand has a single
    tangent, and you read its parts back as `.primal` and `.tangent`; on a transform's Dual those
    raise. All hand-made Duals are derivatives in one and the same variable, so they do not nest,
    and their results are never settled at an awkward point. `jvp` has neither limit.

    >>> import dualad, numpy as np
    >>> y = np.square(dualad.Dual(3.0, 1.0)) + 1
    >>> y
    Dual(10.0, 6.0)
    >>> float(y.primal), float(y.tangent)
    (10.0, 6.0)
    """

    __module__ = "dualad"
    __slots__ = ("_value",)
    __hash__ = None
    __array_priority__ = __pandas_priority__ = 10_000  # other array types leave operators to us
    _value: Array

    def _layers(self) -> tuple[Tangent, ...]:
        """A tangent for each tag, oldest first. Each may hold Duals of the tags before it."""
        raise NotImplementedError

    def _tags(self) -> list[Tag]:
        raise NotImplementedError

    def _as_array(self) -> Dual:
        raise NotImplementedError

    def _look(self, branches: bool = False) -> Array:
        """The plain value, for a decision that depends on it. Python itself `branches` on some."""
        for tag in self._tags():
            if not tag.is_ordinary and tag.alive:
                tag.look(self, branches)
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
    __neg__, __pos__, __abs__ = _forward(np.negative), _forward(np.positive), _forward(np.absolute)

    def __pow__(self, other: object) -> Any:  # type: ignore[override]
        if type(other) is int and other == 2:  # as ndarray does
            return np.square(self) if state.outside else RULES[np.square](self)
        return self._power(other)

    # Conversions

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
        """numpy.ma asks each argument for this, and would go on to compute with Python objects."""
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

        def __new__(cls, primal: ArrayLike, tangent: ArrayLike) -> Dual: ...
        def __array_ufunc__(
            self, ufunc: np.ufunc, method: str, *inputs: object, **kwargs: object
        ) -> Any: ...
        def __int__(self) -> int: ...
        def __lt__(self, other: object) -> Any: ...
        def __le__(self, other: object) -> Any: ...
        def __gt__(self, other: object) -> Any: ...
        def __ge__(self, other: object) -> Any: ...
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
        astype: Any
