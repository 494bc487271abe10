"""The array that a function gets while it is captured: a view of a buffer, with no numbers in it.

It fails closed. Whatever asks for its numbers gets them with a guard, which checks at every later
call that they are the same. What it does for NumPy is in `LOWERINGS`, which other modules fill.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterator, Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, DTypeLike

from dualad._dual import Dual
from dualad._frames import caller
from dualad._jit.capture.recorder import LOWERINGS, Lowering, recorder
from dualad._jit.functions import ATTACH, COPY, DIFFERS, function_of
from dualad._jit.program import BOOL, Buffer, Function, Kind, Ref, View, dense_strides
from dualad._tangents import Tag
from dualad._tangents.carrier import StandIn
from dualad._tangents.numeric import Array, Shape
from dualad._tangents.tangent import Key

_PARTS = {np.dtype(np.complex128): np.dtype(float), np.dtype(np.complex64): np.dtype(np.float32)}
_NATIVE = {np.dtype(code) for code in "?bhilqBHILQfd"} | _PARTS.keys()
_MOST_BRANCHES = 64  # of a rule. One with more sums a series, whose length would keep changing.
_UNEQUAL = function_of(np.not_equal)
BRANCH = "this branch keeps going other ways. Use np.where, or apply jit to the code inside it"
IN_A_RULE = "the rule of this function keeps meeting special cases"
_VALUE = (
    "Python reads a value here that keeps changing. Use NumPy's functions in place of math's, "
    "pass a table that it indexes as an argument, and make buffers with np.zeros_like or "
    "dualad.numpy"
)


class NotLowered(Exception):
    """A lowering does not serve these arguments, so the function is to be called from Python."""


class _NoObserver:
    """Only the interpreter can weigh a doubt, so a rule that has one is not opened."""

    def __getattr__(self, name: str) -> NoReturn:
        raise NotLowered


class RuleTag(Tag):
    observer = _NoObserver()


@functools.cache
def _tag(level: int) -> Tag:
    """For a rule that asks how often it is differentiated."""
    return RuleTag(1)


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Lowering:
    def method(self: Captured, other: object) -> Captured:
        return LOWERINGS[operator](ufunc, *((other, self) if reflected else (self, other)))

    return method


def _in_place(ufunc: np.ufunc) -> Lowering:
    def method(self: Captured, other: object) -> Captured:
        if self.kind is np.ndarray and LOWERINGS[operator.iadd](ufunc, self, other):
            return self
        result = LOWERINGS[operator](ufunc, self, other)
        if self.kind is not np.ndarray:
            return result
        self[...] = result
        return self

    return method


def _method(function: Lowering) -> Lowering:
    return lambda self, *args, **kwargs: function(self, *args, **kwargs)


def _methods(*functions: Lowering) -> Iterator[Lowering]:
    return map(_method, functions)


class Captured(StandIn):
    """`kind` is the class that it stands for: `np.ndarray`, a NumPy scalar or a Python number.

    The two parts of a complex array are laid out alike, in `buffer` and `imaginary`.
    """

    __slots__ = (
        "buffer",
        "imaginary",
        "offset",
        "_shape",
        "steps",
        "_dtype",
        "kind",
        "__weakref__",
    )
    __hash__ = None
    __array_priority__ = __pandas_priority__ = 10_000

    def __init__(
        self,
        buffer: Buffer,
        offset: int,
        shape: Shape,
        steps: Shape,
        kind: type,
        imaginary: Buffer | None = None,
    ) -> None:
        self.buffer, self.offset, self._shape, self.steps = buffer, offset, shape, steps
        self.kind, self.imaginary = kind, imaginary
        self._dtype = buffer.dtype if imaginary is None else np.promote_types(buffer.dtype, "F")

    def _reshape_in_place(self, shape: Shape) -> None:
        moved = self.reshape(shape)
        self._shape, self.steps = moved.shape, moved.steps

    if TYPE_CHECKING:
        shape: Shape  # type: ignore[override]
        dtype: np.dtype
    else:
        shape = property(operator.attrgetter("_shape"), _reshape_in_place)
        dtype = property(operator.attrgetter("_dtype"))

    def viewed(self, offset: int, shape: Shape, steps: Shape) -> Captured:
        return Captured(self.buffer, offset, shape, steps, np.ndarray, self.imaginary)

    def moved(self, source: int, destination: int = 0) -> Captured:
        """The view with one axis in another place."""
        order = [*range(self.ndim)]
        order.insert(normalize_axis_index(destination, self.ndim), order.pop(source))
        shape, steps = (tuple([x[axis] for axis in order]) for x in (self.shape, self.steps))
        return self.viewed(self.offset, shape, steps)

    def standing_for(self, kind: type) -> Captured:
        return Captured(self.buffer, self.offset, self.shape, self.steps, kind, self.imaginary)

    def parts(self) -> list[Captured]:
        """The real part, and the imaginary part if it is complex."""
        if self.imaginary is None:
            return [self]
        kind = self.kind if self.kind is np.ndarray else self.buffer.dtype.type
        kind = float if self.kind is complex else kind
        buffers = self.buffer, self.imaginary
        return [Captured(b, self.offset, self.shape, self.steps, kind) for b in buffers]

    def ref(self, shape: Shape) -> Ref:
        """The real part as an operand of a loop over `shape`, to which it broadcasts."""
        if not shape:
            return Ref(self.buffer, self.offset, ())
        own, steps = self.shape, self.steps
        if own != shape:
            spread = [0 if n == 1 else s for n, s in zip(own, steps)]
            steps = (*[0] * (len(shape) - len(own)), *spread)
        if 1 in shape:
            steps = tuple([s for s, n in zip(steps, shape) if n != 1])
        return Ref(self.buffer, self.offset, steps)

    def as_view(self) -> View:
        return View(Ref(self.buffer, self.offset, self.steps), self.shape)

    @property
    def levels(self) -> int:
        return self.buffer.levels | (self.imaginary.levels if self.imaginary else 0)

    # What it passes for. Where it varies that is a Dual, as it is in the interpreter.

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return Dual if self.levels or caller().wants_a_product() else self.kind

    @property
    def _value(self) -> Captured:
        if not self.levels:
            raise AttributeError("_value")
        value = copied(self, ATTACH)  # a Dual holds no number of Python's
        return value if self.kind is np.ndarray else value.standing_for(self.dtype.type)

    def _look(self, branches: bool = False) -> Captured:
        return self._value

    def _as_array(self) -> Captured:
        return self if self.kind is np.ndarray else copied(self).standing_for(np.ndarray)

    def _tags(self) -> tuple[object, ...]:
        if recorder().conditions is None and not recorder().in_rules:
            raise recorder().refuse("dualad has no compiled form of this call")
        return tuple([_tag(i) for i in range(self.levels.bit_length()) if self.levels >> i & 1])

    # The ways out

    def now(self) -> Any:
        """The value at this point of the capture, with no guard."""
        parts = [recorder().value(part.as_view()) for part in self.parts()]
        return as_kind(joined(*parts), self.kind)

    def known(self, reason: str = _VALUE) -> Any:
        """The value at this point of the capture, which every later call must have too."""
        if (current := recorder()).in_rules:
            current.rule_branches += 1
            if self.shape or self.dtype.kind not in "biu" or current.rule_branches > _MOST_BRANCHES:
                raise current.refuse(reason)
            reason = IN_A_RULE
        value = self.now()
        if current.conditions is not None:
            return current.decided(self.as_view(), value)
        loop, counter = loop_of(self.shape), current.counter(Kind.GUARD, reason)
        for part, expected in zip(self.parts(), lifted(np.asarray(value)).parts()):
            pair = part.ref(self.shape), expected.ref(self.shape)
            current.count(counter, _UNEQUAL if self.dtype.kind in "biu" else DIFFERS, loop, *pair)
        return value

    def _read(self) -> object:
        if self.levels:
            raise recorder().refuse(
                "a value that varies leaves NumPy here. Use np.stack, or "
                "`import dualad.numpy as np`"
            )
        recorder().reads_values = True
        return self.known()

    def __bool__(self) -> bool:
        return bool((self if self.dtype == BOOL else self != 0).known(BRANCH))

    def __index__(self) -> int:
        if self.shape or (self.dtype.kind not in "iu" and self.kind is not bool):
            raise TypeError(f"'{self.kind.__name__}' object cannot be interpreted as an integer")
        return operator.index(self.known())

    def _whole(self, rounding: np.ufunc) -> int:
        return int(rounding(self).known(BRANCH))

    def __int__(self) -> int:
        return self._whole(np.trunc) if self.dtype.kind == "f" else int(self.known())

    def __round__(self, ndigits: int | None = None) -> int | Captured:
        if ndigits is None:
            return self._whole(np.rint) if self.dtype.kind == "f" else int(self)
        return LOWERINGS[None](round, round, (self, ndigits), {})

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:  # type: ignore[override]
        if caller().wants_a_product():
            return np.empty((), object)
        if recorder().in_rules and self.shape and not self.levels:
            recorder().refuse(_VALUE)  # not raised, since f2py would then lose count of a dtype
            return np.array(self.now(), dtype)
        if dtype is not None and np.dtype(dtype).kind in "biu":
            return np.array(self.astype(dtype).known(), copy=copy)
        is_entry = self.kind is not np.ndarray and self.dtype.kind == "f"
        if (self.levels or is_entry) and dtype in (None, object) and not self.imaginary:
            recorder().reads_values |= not self.levels
            objects = np.fromiter(self.flat if self.shape else [self[()]], object, self.size)
            objects.flags.writeable = bool(copy)
            return objects.reshape(self.shape)
        array = np.array(self._read(), dtype)
        array.flags.writeable = bool(copy) or self.kind is not np.ndarray  # a write would be lost
        return array

    __trunc__ = __int__
    __floor__ = _method(lambda x: x._whole(np.floor))
    __ceil__ = _method(lambda x: x._whole(np.ceil))
    __float__ = _method(lambda x: float(x._read()))
    __complex__ = _method(lambda x: complex(x._read()))
    __format__ = _method(lambda x, spec: format((x._value if x.levels else x).known(), spec))
    __str__ = _method(format)
    __reduce_ex__ = _method(lambda x, protocol: x._read().__reduce_ex__(protocol))

    def __getattr__(self, name: str) -> object:
        if not self.shape and isinstance(getattr(np, name, None), np.ufunc):  # for object arrays
            return functools.partial(getattr(np, name), self)
        if name.startswith("_") or not hasattr(self.kind, name):
            raise AttributeError(f"'{self.kind.__name__}' object has no attribute {name!r}")
        return getattr(self._read(), name)

    # NumPy's dispatch

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: object, **kwargs: object
    ) -> object:
        return LOWERINGS[np.ufunc](ufunc, method, inputs, kwargs)

    def __array_function__(
        self, function: Lowering, types: object, args: object, kwargs: object
    ) -> object:
        result = LOWERINGS[None](function, function, args, kwargs)
        return copied(lifted(result)) if type(result) is np.ndarray else result  # after `like=`

    def __array_namespace__(self, **options: object) -> object:  # type: ignore[override]
        return Dual.__array_namespace__(self, **options)  # type: ignore[arg-type]

    def __getitem__(self, key: object) -> Any:
        return LOWERINGS[operator.getitem](self, key)

    def __setitem__(self, key: object, new: object) -> None:
        LOWERINGS[operator.setitem](self, key, new)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Captured]:
        return map(self.__getitem__, range(len(self)))

    __add__, __radd__, __iadd__ = _operator(np.add), _operator(np.add, True), _in_place(np.add)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, True)
    __floordiv__, __rfloordiv__ = _operator(np.floor_divide), _operator(np.floor_divide, True)
    __mod__, __rmod__ = _operator(np.remainder), _operator(np.remainder, True)
    __divmod__, __rdivmod__ = _operator(np.divmod), _operator(np.divmod, True)
    __pow__, __rpow__ = _operator(np.power), _operator(np.power, True)
    __matmul__, __rmatmul__ = _operator(np.matmul), _operator(np.matmul, True)
    __and__, __rand__ = _operator(np.bitwise_and), _operator(np.bitwise_and, True)
    __or__, __ror__ = _operator(np.bitwise_or), _operator(np.bitwise_or, True)
    __xor__, __rxor__ = _operator(np.bitwise_xor), _operator(np.bitwise_xor, True)
    __lshift__, __rlshift__ = _operator(np.left_shift), _operator(np.left_shift, True)
    __rshift__, __rrshift__ = _operator(np.right_shift), _operator(np.right_shift, True)
    __isub__, __imul__, __itruediv__ = map(_in_place, (np.subtract, np.multiply, np.divide))
    __ifloordiv__, __imod__, __ipow__ = map(_in_place, (np.floor_divide, np.remainder, np.power))
    __iand__, __ior__, __ixor__ = map(_in_place, (np.bitwise_and, np.bitwise_or, np.bitwise_xor))
    __imatmul__, __ilshift__, __irshift__ = map(
        _in_place, (np.matmul, np.left_shift, np.right_shift)
    )
    __lt__, __le__, __gt__ = _operator(np.less), _operator(np.less_equal), _operator(np.greater)
    __ge__ = _operator(np.greater_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)
    __neg__ = _method(lambda x: LOWERINGS[operator](np.negative, x))
    __pos__ = _method(lambda x: LOWERINGS[operator](np.positive, x))
    __abs__ = _method(lambda x: LOWERINGS[operator](np.absolute, x))
    __invert__ = _method(lambda x: LOWERINGS[operator](np.invert, x))
    __contains__ = _method(lambda x, item: bool(np.any(x == item)))

    # The rest of ndarray

    ndim = property(lambda x: len(x.shape))
    size = property(lambda x: math.prod(x.shape))
    itemsize = property(lambda x: x.dtype.itemsize)
    nbytes = property(lambda x: x.size * x.itemsize)
    strides = property(lambda x: tuple(s * x.itemsize for s in x.steps))
    flags = property(lambda x: x.shadow().flags)
    device = "cpu"
    T = property(lambda x: x.transpose())
    mT = property(lambda x: np.swapaxes(x, -1, -2))
    real = property(lambda x: x.parts()[0], lambda x, new: x.parts()[0].__setitem__(..., new))
    imag = property(
        lambda x: x.parts()[1] if x.imaginary else lifted(np.zeros(x.shape, x.dtype)[()]),
        lambda x, new: x.parts()[1].__setitem__(..., new),
    )
    flat = property(lambda x: Flat(x), lambda x, new: Flat(x).__setitem__(..., new))

    all, any, argmax, argmin = _methods(np.all, np.any, np.argmax, np.argmin)
    sum, prod, mean, var, std = _methods(np.sum, np.prod, np.mean, np.var, np.std)
    max, min, cumsum, cumprod = _methods(np.max, np.min, np.cumsum, np.cumprod)
    dot, trace, diagonal, take = _methods(np.dot, np.trace, np.diagonal, np.take)
    repeat, squeeze, swapaxes, put = _methods(np.repeat, np.squeeze, np.swapaxes, np.put)
    argsort, argpartition, nonzero = _methods(np.argsort, np.argpartition, np.nonzero)
    searchsorted, round, ravel, choose = _methods(np.searchsorted, np.round, np.ravel, np.choose)
    conjugate = conj = _method(lambda x: np.conjugate(x) if x.imaginary else x)
    clip = _method(lambda x, min=None, max=None, *args, **kw: np.clip(x, min, max, *args, **kw))
    compress = _method(lambda x, condition, *args, **kw: np.compress(condition, x, *args, **kw))
    flatten = _method(lambda x, order="C": x.ravel(order).copy())
    to_device = _method(lambda x, device: x)
    is_integer = _method(lambda x: bool(x == np.rint(x)) and bool(abs(x) < math.inf))
    fill = _method(lambda x, value: x.__setitem__(..., value))
    sort = _method(lambda x, *args, **kw: x.__setitem__(..., np.sort(x, *args, **kw)))
    partition = _method(lambda x, *args, **kw: x.__setitem__(..., np.partition(x, *args, **kw)))
    __copy__ = _method(lambda x: x.copy("K"))
    __deepcopy__ = _method(lambda x, memo: x.copy("K"))

    def copy(self, order: str = "C") -> Captured:  # type: ignore[override]
        return np.copy(self, order) if self.kind is np.ndarray else self  # type: ignore[call-overload]

    def reshape(self, *shape: object, **options: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def astype(self, dtype: object, order: str = "K", *args: object, **kwargs: object) -> Captured:  # type: ignore[override]
        arguments = self, dtype, order, *args
        return LOWERINGS[None](np.ndarray.astype, converted, arguments, kwargs)

    def view(self, *args: object, **kwargs: object) -> Captured:  # type: ignore[override]
        if args or kwargs:
            raise recorder().refuse("it looks at the memory of an array as another type")
        return self[...]

    def item(self, *index: Any) -> Any:
        x = self.ravel()[index or 0] if len(index) < 2 and tuple not in map(type, index) else None
        x = self[index if len(index) > 1 else index[0]] if x is None else x
        kind = type(x.dtype.type(0).item())
        if x.dtype == np.uint64:  # which no native integer of Python's kind can hold
            return int(x)
        return x.astype(kind) if x.levels else x.astype(kind).standing_for(kind)

    def tolist(self) -> Any:
        return [x.tolist() for x in self] if self.shape else self.item()

    def shadow(self, memory: np.ndarray | None = None) -> np.ndarray:
        """A plain array with the same layout, for NumPy to show what is a view."""
        memory = np.empty(self.buffer.size, np.uint8) if memory is None else memory
        if not self.size:
            return np.empty(self.shape, memory.dtype)
        size = memory.itemsize
        strides = [s * size for s in self.steps]
        return np.ndarray(self.shape, memory.dtype, memory, self.offset * size, strides)


class Flat:
    """`x.flat`"""

    def __init__(self, array: Captured) -> None:
        self._array = array

    def __len__(self) -> int:
        return self._array.size

    def __getitem__(self, key: object) -> Captured:
        return self._array.ravel()[key].copy()

    def __iter__(self) -> Iterator[Captured]:
        return iter(self._array.ravel())

    def __setitem__(self, key: Key | EllipsisType, new: ArrayLike) -> None:
        places = np.arange(len(self))[key]
        new = np.resize(new, places.shape) if np.ndim(new) else new
        self._array[np.unravel_index(places, self._array.shape)] = new


def viewing(view: View, imaginary: View | None = None) -> Captured:
    ref, other = view.ref, imaginary and imaginary.ref.buffer
    return Captured(ref.buffer, ref.offset, view.shape, ref.strides, np.ndarray, other)


def converted(x: object, *args: object, **kwargs: object) -> object:
    return (x if hasattr(x, "astype") else np.asarray(x)[()]).astype(*args, **kwargs)


def joined(real: Array, imag: Array | None = None) -> Array:
    """A plain array or a Dual from its parts."""
    if imag is None:
        return real
    if isinstance(real, Dual) or isinstance(imag, Dual):
        return real + 1j * imag
    both = np.empty_like(real, np.promote_types(real.dtype, "F"))
    both.real, both.imag = real, imag
    return both


def as_kind(array: Any, kind: type) -> Any:
    """An array with no axes as the scalar that it stands for."""
    if kind is np.ndarray:
        return array
    return array[()] if issubclass(kind, np.generic) or isinstance(array, Dual) else array.item()


def broadcast_shape(xs: Sequence[Captured]) -> Shape:
    shape = xs[0].shape
    for x in xs:
        if x.shape != shape and x.shape:
            shape = np.broadcast_shapes(shape, x.shape) if shape else x.shape
    return shape


def loop_of(shape: Shape) -> Shape:
    return tuple([n for n in shape if n != 1]) if 1 in shape else shape


def require_native(dtype: np.dtype) -> None:
    if dtype not in _NATIVE:
        raise recorder().refuse(f"it computes with {dtype}, which has no native form")


def empty(shape: Shape, dtype: np.dtype, steps: Shape | None = None) -> Captured:
    """A new array, in C order by default."""
    require_native(dtype)
    size, steps = math.prod(shape), dense_strides(shape) if steps is None else steps
    if (part := _PARTS.get(dtype)) is not None:
        return Captured(Buffer(size, part), 0, shape, steps, np.ndarray, Buffer(size, part))
    return Captured(Buffer(size, dtype), 0, shape, steps, np.ndarray)


def steps_like(x: Captured) -> Shape:
    """The steps of a new array whose axes lie in memory in the same order."""
    if len(x.shape) < 2:
        return (1,) * len(x.shape)
    order = sorted(range(x.ndim), key=lambda axis: -abs(x.steps[axis]) or -math.inf)
    steps = dense_strides(tuple([x.shape[axis] for axis in order]))
    return tuple([steps[order.index(axis)] for axis in range(x.ndim)])


def copied(x: Captured, fn: Function = COPY) -> Captured:
    """A copy in the same layout. With ATTACH, one that does not vary."""
    made = empty(x.shape, x.dtype, steps_like(x))
    for source, target in zip(x.parts(), made.parts()):
        recorder().emit(fn, loop_of(x.shape), target.ref(x.shape), (source.ref(x.shape),))
    made.kind = x.kind
    return made


def lifted(x: Any) -> Captured:
    """Any operand as a captured array. A constant one must not be written to."""
    kind = type(x)
    if kind is Captured:
        return x
    if kind is list or kind is tuple:
        if any(isinstance(item, list | tuple) or type(item) is Captured for item in x):
            return LOWERINGS[np.stack]([lifted(item) for item in x])
    elif not (kind is np.ndarray or kind is range or np.isscalar(x)):
        raise NotLowered
    array = np.asarray(x)
    if array.dtype == object and any(type(item) is Captured for item in array.flat):
        return lifted(array.ravel().tolist()).reshape(array.shape).standing_for(np.ndarray)
    if array.dtype.kind not in "biufc":
        raise NotLowered
    array = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
    require_native(array.dtype)
    kind = np.ndarray if array.ndim else kind
    if array.dtype.kind == "c":
        real, imag = (recorder().constant(np.array(part)) for part in (array.real, array.imag))
        return Captured(real.buffer, 0, array.shape, real.strides, kind, imag.buffer)
    if not array.ndim:
        return Captured(recorder().literal(array.item(), array.dtype), 0, (), (), kind)
    ref = recorder().constant(array)
    return Captured(ref.buffer, ref.offset, array.shape, ref.strides, kind)
