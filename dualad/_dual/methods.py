"""What those methods of Duals do that make other Duals, or take them apart."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dualad._dual import dispatch, operands
from dualad._dual.array import DualArray, owner
from dualad._dual.context import state
from dualad._dual.decisions import COMPARISONS, decided
from dualad._dual.dual import Dual
from dualad._dual.interop import export
from dualad._dual.memory import assignment
from dualad._dual.registry import METHODS
from dualad._tangents import HAND_MADE
from dualad._tangents.carrier import plain
from dualad._types import Casting, Order


def _compare(compare: Callable[[Any, Any], Any], x: Dual, other: object) -> object:
    if state.inspector:
        return state.inspector(COMPARISONS[compare], compare, (x, other), {})
    outcome = compare(x._look(), operands.value_of(other))
    decided(COMPARISONS[compare], (x, other), outcome)
    return outcome


def _reduce(x: Dual) -> str | tuple[object, ...]:
    if x._tags() == [HAND_MADE]:
        return Dual, (x.primal, x.tangent)
    if not x._tags():
        return x._value.__reduce__()
    return operands.layered, (x._value.copy("A"), x._layers())


def _astype(
    x: Dual,
    dtype: DTypeLike,
    order: Order = "K",
    casting: Casting = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Any:
    if np.dtype(dtype) == object:
        return np.array(x, dtype=object, order=order)
    value = x._value.astype(dtype, order, casting, subok, copy)
    if value is x._value:
        return x
    if value.dtype.kind not in "fc":
        if value.dtype.kind not in "biu":
            x._constant_value(f"Converting a Dual to {value.dtype}")
        if state.inspector:
            return state.inspector(np.astype, Dual.astype, (x, dtype, order), {})
        x._look()
        decided(bool if value.dtype == bool else int, (x,), value)
        return value
    layers = x._layers()
    if value.dtype.kind != "c" == x.dtype.kind:
        layers = tuple(t.real for t in layers)
    return operands.layered(value, layers)


def _fill(x: DualArray, value: ArrayLike) -> None:
    np.empty(1, x.dtype).fill(plain(operands.operand(value)))  # NumPy's checks
    x[...] = value


def _resize(x: DualArray, *shape: object, refcheck: bool = True) -> None:
    at = operands.numbered(x._value) + 1
    at.resize(*shape, refcheck=False)
    if at.size == x.size:
        x._become(x.reshape(at.shape, order="A"))
    elif x._route is not None:
        raise ValueError("cannot resize this array: it does not own its data")
    else:
        x._become(np.where(at > 0, x.ravel()[at - 1], 0))  # type: ignore[arg-type]


METHODS.update({compare: functools.partial(_compare, compare) for compare in COMPARISONS})
METHODS[np.ndarray] = operands.hand_made
METHODS[np.ufunc] = dispatch.call_with_keywords
METHODS[np.copyto] = dispatch.deliver
METHODS[operator.setitem] = assignment.assign
METHODS[np.generic.__array__] = lambda x: owner(np.array(x._value), x._layers())
METHODS[np.ndarray.__array__] = export.to_ndarray
METHODS[np.ndarray.__reduce__] = _reduce
METHODS[np.ndarray.astype] = _astype
METHODS[np.ndarray.fill] = _fill
METHODS[np.ndarray.resize] = _resize
