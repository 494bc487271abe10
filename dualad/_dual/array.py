"""Array Duals: a plain ndarray, and the cell of the buffer that it is a view of.

NumPy does every step on the value first, so it decides what is a view, what is an error and what
warns. The tangents then follow.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike, DTypeLike

from dualad._dual.context import state
from dualad._dual.dual import Dual, by_method, plain_again
from dualad._dual.flat import Flat
from dualad._dual.memory.cell import NO_KEY, Cell, Layers, Route, Viewer
from dualad._dual.memory.layout import mirrored
from dualad._dual.registry import METHODS
from dualad._dual.scalar import Double
from dualad._tangents import Tag, Tangent
from dualad._tangents.numeric import Array
from dualad._tangents.tangent import integer_key
from dualad._types import Integers, Order

_new, _ndarray = object.__new__, np.ndarray
_INTEGERS, _INTP = {int, np.intp}, np.dtype(np.intp)


def _in_place(operate: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def method(self: DualArray, other: object) -> Array:
        new, memory = operate(self, other), self._value
        fits = type(new) is DualArray and new._value.dtype is memory.dtype and not self._part
        if not (fits and new._value.shape == memory.shape and memory.size):
            return METHODS[np.copyto](new, self, "same_kind")
        self._cell.admit(new._cell.tags())
        memory[...] = new._value
        self._cell.write(self._positions(), new._layers())
        return self

    return method


def _accumulating(ufunc: np.ufunc, sign: float, general: Callable[[Any, Any], Any]) -> Any:
    """`+=` or `-=`, with a short way for a slice of a buffer that a loop keeps writing to."""

    def method(self: DualArray, other: object) -> Array:
        route, memory = self._route, self._value
        if type(other) is DualArray and route and route.key is not NO_KEY and not self._part:
            layers, value = other._layers(), other._value
            if len(layers) == 1 and layers[0].tag is self._cell.sole_tape() and memory.size:
                if (
                    value.shape == memory.shape
                    and value.dtype is memory.dtype
                    and all(memory.strides)
                ):
                    memory[...] = ufunc(memory, value)
                    self._cell.add(self._positions(), layers[0] if sign > 0 else -layers[0])
                    return self
        return general(self, other)

    return method


class DualArray(Dual):
    _cell: Cell
    _route: Route | None  # None for the buffer itself
    _part: str | None = None  # for a view of the "real" or "imag" part of a complex buffer
    _at: np.ndarray | None = None

    def _layers(self) -> Layers:
        cell, route = self._cell, self._route
        if route is None:
            layers = cell.layers
            return cell.fold() if layers is None else layers
        version, layers = route.seen
        if version == cell.version:
            return layers
        if cell.layers == ():
            return ()
        if route.step and (cell.layers or cell.folds_freely or 2 * self.size >= cell.value.size):
            return route.follow(cell)
        version, layers = cell.version, self._gather(...)
        route.seen = version, layers
        return layers

    def _tags(self) -> list[Tag]:
        return self._cell.tags()

    def _as_array(self) -> DualArray:
        return self

    def _positions(self) -> np.ndarray:
        if self._at is None:
            self._at = self._cell.positions(self._value)
        return self._at

    def _view(self, value: np.ndarray, step: Viewer | None = None) -> Any:
        view = _new(DualArray)
        view._value, view._cell = value, self._cell
        view._route = Route(self._route, step)
        if self._part:
            view._part = self._part
        return view

    def _derived(self, value: np.ndarray, step: Viewer) -> DualArray:
        """The result of moving data: a view if NumPy made one, or else a new buffer."""
        if np.may_share_memory(value, self._value):
            return self._view(value, step)
        return owner(value, tuple([step(t) for t in self._layers()]))

    # Reading and writing

    def __getitem__(self, key: Any) -> Any:
        value = self._value[key]
        kind = type(key)
        if type(value) is not _ndarray:
            if kind is int and self._route is None:
                return self._cell.element(key if key >= 0 else key + len(self._value), value)
            if self._part:
                return self[(*(key if kind is tuple else (key,)), ...)].copy()[()]
            positions = self._positions() if self._at is None else self._at
            return self._cell.element(positions.item(key), value)
        shape = value.shape
        if kind is np.ndarray and key.dtype is _INTP:
            parts: tuple[Any, ...] = (key,)
        else:
            parts = key if kind is tuple else (key,)
            if (basic := _basic(parts)) is not None:
                view = self._view(value, operator.methodcaller("index", basic, shape))
                if self._cell.stores and basic is parts and view._route.step:  # it is written to
                    view._route.key, view._at = key, self._positions()[basic]
                return view
            if any(isinstance(p, bool | np.bool_) or np.shape(p) == () for p in _arrays(parts)):
                return owner(value, self._gather(key))
            parts = integer_key(parts)
        if self._cell.layers is None and 2 * value.size < self._value.size:
            return owner(value, self._gather(key))
        return owner(value, tuple([t.index(parts, shape) for t in self._layers()]))

    def __setitem__(self, key: Any, new: Any) -> None:
        """Write `new`. The usual writes of a loop end here, and others in memory/assignment.py."""
        cell, memory = self._cell, self._value
        if type(new) is DualArray:
            route = new._route
            if route and route.key is key and route.parent is self._route and new._cell is cell:
                memory[key] = new._value  # the end of `a[key] += b`, which has written already
                return
        elif type(new) is Double and not self._part:
            if type(key) is int and self._route is None and memory.ndim == 1:
                if cell.write_double(key if key >= 0 else key + len(memory), new, memory, key):
                    return
            elif type(key) is tuple and len(key) == memory.ndim and {*map(type, key)} <= _INTEGERS:
                if cell.write_double(self._positions().item(key), new, memory, key):
                    return
        METHODS[operator.setitem](self, key, new)

    __iadd__ = _accumulating(np.add, 1, _in_place(operator.add))
    __isub__ = _accumulating(np.subtract, -1, _in_place(operator.sub))
    __imul__, __itruediv__ = _in_place(operator.mul), _in_place(operator.truediv)
    __ifloordiv__, __imod__ = _in_place(operator.floordiv), _in_place(operator.mod)
    __ipow__, __imatmul__ = _in_place(operator.pow), _in_place(operator.matmul)
    fill, resize = by_method(np.ndarray.fill), by_method(np.ndarray.resize)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:  # type: ignore[override]
        return METHODS[np.ndarray.__array__](self, dtype, copy)

    def _gather(self, key: Any) -> Layers:
        layers = self._cell.read(np.asarray(self._positions()[key]))
        return tuple([t.part(self._part) for t in layers]) if self._part else layers

    def __len__(self) -> int:
        return len(self._value)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self._value)))

    def __contains__(self, x: object) -> bool:
        return bool((self == x).any())

    def tolist(self) -> Any:
        if not self._tags():
            return self._value.tolist()
        if self.ndim == 1 and self.dtype.char in "dD":
            return list(self)
        return [x.tolist() for x in self] if self.ndim else self.item()

    def __dlpack__(self, **kwargs: object) -> Any:
        return self._memory("__dlpack__")(**kwargs)

    def __dlpack_device__(self) -> tuple[Literal[1], Literal[0]]:
        return self._value.__dlpack_device__()

    def put(
        self,
        indices: ArrayLike,
        values: ArrayLike,
        mode: Literal["raise", "wrap", "clip"] = "raise",
    ) -> None:
        np.put(self, indices, values, mode)  # type: ignore[arg-type]

    def sort(self, axis: int = -1, *args: Any, **kwargs: Any) -> None:  # type: ignore[override]
        self[...] = np.sort(self, operator.index(axis), *args, **kwargs)

    def partition(self, kth: Integers, axis: int = -1, *args: Any, **kwargs: Any) -> None:  # type: ignore[override]
        self[...] = np.partition(self, kth, operator.index(axis), *args, **kwargs)

    def setflags(self, *args: Any, **kwargs: Any) -> None:
        self._value.setflags(*args, **kwargs)

    # Views and copies

    def copy(self, order: Order = "C") -> Any:
        result = owner(self._value.copy(order), self._layers())
        return plain_again(result, (self,)) if state.outside else result

    def __copy__(self) -> DualArray:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> DualArray:
        return self.copy("K")

    def reshape(self, *shape: Any, order: Any = "C", **kwargs: Any) -> DualArray:
        value = self._value.reshape(*shape, order=order, **kwargs)
        new = value.shape
        order = (order or "C").upper()
        if order == "F" or (order == "A" and self._value.flags.fnc):
            return self._derived(value, lambda t: _reversed(_reversed(t).reshape(new[::-1])))
        return self._derived(value, lambda t: t.reshape(new))

    def ravel(self, order: Order = "C") -> DualArray:
        value = self._value.ravel(order)
        if order == "C" or not value.size:
            return self._derived(value, lambda t: t.reshape(value.shape))
        at = mirrored(self._value).ravel(order)
        return self._derived(value, lambda t: t.take(at))

    def transpose(self, *axes: Any) -> DualArray:
        value = self._value.transpose(*axes)
        given = axes[0] if len(axes) == 1 else axes or None
        if given is None:
            return self._view(value, _reversed)
        order = normalize_axis_tuple(given, value.ndim)
        return self._view(value, lambda t: t.transpose(order))

    def _become(self, other: DualArray) -> None:
        self._value = other._value
        self.__dict__ = vars(other).copy()

    def _set_shape(self, shape: int | Sequence[int]) -> None:
        self._become(self.reshape(shape, copy=False))

    def _get_part(self, name: str) -> Array:
        value = getattr(self._value, name)
        if self.dtype.kind != "c":
            if name == "imag" and state.inspector:
                return state.inspector.imaginary_part(self)
            return self if name == "real" else value
        view = self._view(value, lambda t: t.part(name))
        view._part = name
        return view

    def _set_part(self, name: str, new: ArrayLike) -> None:
        if name == "imag" and self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        self._get_part(name)[...] = new

    shape = property(operator.attrgetter("_value.shape"), _set_shape)
    real = property(lambda x: x._get_part("real"), lambda x, new: x._set_part("real", new))
    imag = property(lambda x: x._get_part("imag"), lambda x, new: x._set_part("imag", new))
    flat = property(Flat, lambda x, new: Flat(x).fill(new))
    T = property(transpose)

    @property
    def mT(self) -> DualArray:
        return self._view(self._value.mT, lambda t: t.mT)

    @property
    def base(self) -> DualArray | None:
        if self._route is None:
            return None
        whole = _new(DualArray)
        whole._value, whole._cell, whole._route = self._cell.value, self._cell, None
        return whole


def owner(value: np.ndarray, layers: Layers) -> DualArray:
    """A Dual with a buffer of its own. Nobody else may write to `value`."""
    x, cell = _new(DualArray), _new(Cell)
    x._value, x._cell, x._route = value, cell, None
    cell.value, cell.layers, cell.stores, cell.version = value, layers, None, 0
    if not layers:
        cell.stands_for_ndarray = not state.outside
    return x


# For rules that make views: with a value that is one, or that may be new memory.
view_of, moved_from = DualArray._view, DualArray._derived


def cell_of(x: DualArray) -> Cell:
    return x._cell


def _reversed(t: Tangent) -> Tangent:
    return t.transpose(tuple(range(t.ndim))[::-1])


def _basic(parts: tuple[object, ...]) -> tuple[Any, ...] | None:
    """The parts of an index that gives a view, in a form that cannot change later; else None."""
    for i, p in enumerate(parts):
        if type(p) is slice:
            if type(p.start) is not _ndarray is not type(p.stop) and type(p.step) is not _ndarray:
                continue
            p = slice(*(n if n is None else int(n) for n in (p.start, p.stop, p.step)))
        elif type(p) is int or p is None or p is Ellipsis:
            continue
        elif isinstance(p, np.ndarray | bool | np.bool_) or not hasattr(p, "__index__"):
            return None
        else:
            p = operator.index(p)
        parts = (*parts[:i], p, *parts[i + 1 :])
    return parts


def _arrays(parts: tuple[object, ...]) -> Iterator[ArrayLike]:
    return (p for p in parts if isinstance(p, np.ndarray | bool | np.bool_))
