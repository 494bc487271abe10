"""The methods of Duals that build on operands, dispatch and assignment, which build on Duals."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dualad._dual import dispatch, operands
from dualad._dual.array import DualArray, owner
from dualad._dual.base import Dual, plain_again
from dualad._dual.context import state
from dualad._dual.decisions import decided, telling
from dualad._dual.interop import export
from dualad._dual.interop.departures import note_departure
from dualad._dual.interop.neighbours import ORDINARY, is_table, unlabelled, wraps_duals
from dualad._dual.memory import assignment
from dualad._dual.observers import OBSERVERS, tell
from dualad._dual.registry import RULES
from dualad._dual.scalar import RealScalar, Scalar
from dualad._tangents import HAND_MADE, TooLarge
from dualad._tangents.numeric import Array
from dualad._types import Casting, Order

COMPARISONS = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}


def extends_its_base(cls: type) -> None:
    """Add the methods in the body of a class to the class that it is declared to inherit from."""
    for name, method in vars(cls).items():
        if callable(method):
            setattr(cls.__base__, name, method)


def _comparison(name: str) -> Callable[[Dual, object], object]:
    compare, ufunc = getattr(operator, name), COMPARISONS[name]

    def method(self: Dual, other: object) -> object:
        if state.inspector:
            return state.inspector(ufunc, compare, (self, other), {})
        outcome = compare(self._look(), operands.value_of(other))
        decided(ufunc, (self, other), outcome)
        return outcome

    return method


for _name in COMPARISONS:
    setattr(Dual, f"__{_name}__", _comparison(_name))


@extends_its_base
class _AnyDual(Dual):
    def __new__(cls, primal: ArrayLike, tangent: ArrayLike) -> Any:
        return operands.hand_made(primal, tangent)

    def __bool__(self) -> bool:
        outcome = bool(self._look(True))
        if not outcome:
            decided(bool, (self,), outcome)
        return outcome

    def __mod__(self, other: object) -> Any:  # type: ignore[override]
        return telling(np.remainder, Dual._remainder, self, other)

    def __rmod__(self, other: object) -> Any:  # type: ignore[override]
        return telling(np.remainder, lambda x, y: y._remainder_of(x), other, self)

    def __int__(self) -> int:
        decided(int, (self,), outcome := int(self._look(True)))
        return outcome

    def __reduce__(self) -> str | tuple[object, ...]:
        if self._tags() == [HAND_MADE]:
            return Dual, (self.primal, self.tangent)
        if not self._tags():
            return self._value.__reduce__()
        return operands.layered, (self._value.copy("A"), self._layers())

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
        rule = RULES.get(ufunc if method == "__call__" else (ufunc, method))
        rule = rule or dispatch.find_rule(ufunc, method)
        if ufunc in OBSERVERS and method == "__call__":
            rule = functools.partial(telling, ufunc, rule)
        try:
            if kwargs:
                given = (*inputs, *kwargs.values())
                result = dispatch.call_with_keywords(rule, ufunc, method, inputs, kwargs)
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
        rule = RULES.get(func) or dispatch.find_rule(func)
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

    def astype(  # type: ignore[override]
        self,
        dtype: DTypeLike,
        order: Order = "K",
        casting: Casting = "unsafe",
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
            if state.inspector:
                return state.inspector(np.astype, Dual.astype, (self, dtype, order), {})
            self._look()
            decided(bool if value.dtype == bool else int, (self,), value)
            return value
        layers = self._layers()
        if value.dtype.kind != "c" == self.dtype.kind:
            layers = tuple(t.real for t in layers)
        return operands.layered(value, layers)


@extends_its_base
class _AnyRealScalar(RealScalar):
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


@extends_its_base
class _AnyScalar(Scalar):
    def _as_array(self) -> DualArray:
        return owner(np.array(self._value), self._layers())


def _in_place(operate: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def method(self: DualArray, other: object) -> Array:
        new = operate(self, other)
        return self if assignment.overwrite(self, new) else dispatch.deliver(new, self, "same_kind")

    return method


@extends_its_base
class _AnyArray(DualArray):
    __setitem__ = assignment.assign

    __iadd__, __isub__ = _in_place(operator.add), _in_place(operator.sub)
    __imul__, __itruediv__ = _in_place(operator.mul), _in_place(operator.truediv)
    __ifloordiv__, __imod__ = _in_place(operator.floordiv), _in_place(operator.mod)
    __ipow__, __imatmul__ = _in_place(operator.pow), _in_place(operator.matmul)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:  # type: ignore[override]
        return export.to_ndarray(self, dtype, copy)

    def fill(self, value: ArrayLike) -> None:
        np.empty(1, self.dtype).fill(operands.plain(operands.operand(value)))  # NumPy's checks
        self[...] = value

    def resize(self, *shape: object, refcheck: bool = True) -> None:
        at = operands.numbered(self._value) + 1
        at.resize(*shape, refcheck=False)
        if at.size == self.size:
            self._become(self.reshape(at.shape, order="A"))
        elif self._route is not None:
            raise ValueError("cannot resize this array: it does not own its data")
        else:
            self._become(np.where(at > 0, self.ravel()[at - 1], 0))  # type: ignore[arg-type]
