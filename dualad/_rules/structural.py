"""The functions that tangents are themselves computed with, and so need under nesting."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, DTypeLike

from dualad._dual import Dual, DualArray, as_array, constant, operand, plain, value_of
from dualad._dual.array import view_of
from dualad._dual.dispatch import deliver
from dualad._dual.memory.overlap import write_overlapping
from dualad._dual.observers import tell
from dualad._dual.operands import from_scalars, layered
from dualad._dual.registry import RULES, Rule
from dualad._rules.kinds import Decorator, Linearized, by_tag, composed, each_of, primitive
from dualad._tangents import Tangent, iota, silent
from dualad._tangents.numeric import Array, Operand, scatter_add
from dualad._types import Axis, Casting, Mask

UNSET: Any = np._NoValue  # type: ignore[attr-defined]  # NumPy's own default for "not given"


def given(**options: object) -> dict[str, Any]:
    """The options that the caller passed, to hand on to NumPy."""
    return {name: x for name, x in options.items() if x is not UNSET}


composed(np.shape)(lambda a: a.shape)
composed(np.ndim)(lambda a: a.ndim)
composed(np.size)(lambda a, axis=None: np.size(plain(a), axis))
composed(np.real)(lambda val: val.real)
composed(np.imag)(lambda val: val.imag)
composed(np.ravel)(lambda a, order="C": a.ravel(order))
composed(np.transpose)(lambda a, axes=None: a.transpose(axes))
composed(np.copy)(lambda a, order="K", subok=False: as_array(a).copy(order))


@composed(np.reshape)
def _reshape(
    a: Array,
    /,
    shape: Any = None,
    order: Literal["A", "C", "F"] | None = "C",
    *,
    copy: bool | None = None,
    **old: Any,
) -> Array:
    shape = old.pop("newshape", shape)  # NumPy before 2.4 still takes this name
    return a.reshape(shape, order=order, **({} if copy is None else {"copy": copy}), **old)


@composed(np.broadcast_to)
def _broadcast_to(array: ArrayLike, shape: int | Sequence[int], subok: bool = False) -> Array:
    array = as_array(array)
    value = np.broadcast_to(plain(array), shape)
    return view_of(array, value, lambda t: t.broadcast_to(value.shape))  # type: ignore[arg-type]


@each_of(np.zeros_like, np.ones_like)
def _buffer_like(make: Rule, a: ArrayLike, *args: object, **options: object) -> Array:
    return constant(make(plain(a), *args, **options))


def _join(function: Callable[..., Array]) -> Decorator:
    """As `composed`, for a join. It fills `out` array by array, and may read what it wrote."""

    def register(rule: Rule) -> Rule:
        @functools.wraps(rule)
        def call(
            arrays: Sequence[ArrayLike], axis: int = 0, out: Array | None = None, **options: object
        ) -> Array:
            if out is not None:
                arrays = [as_array(x) for x in arrays]
                if write_overlapping(lambda into, *xs: function(xs, axis, into), out, arrays):
                    return out
            return deliver(rule(arrays, axis, None, **options), out)

        RULES[function] = call
        return rule

    return register


@_join(np.concatenate)
def _concatenate(
    arrays: Sequence[ArrayLike],
    /,
    axis: int | None = 0,
    out: None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> Array:
    arrays = [as_array(x) for x in arrays]
    value = np.concatenate([plain(x) for x in arrays], axis, dtype=dtype, casting=casting)
    if value.dtype.kind not in "fc":
        return np.concatenate([x.astype(value.dtype) for x in arrays], axis)
    if axis is None:
        arrays, axis = [x.ravel() for x in arrays], 0
    axis = normalize_axis_index(axis, value.ndim)
    lengths = [x.shape[axis] for x in arrays]
    layers = [
        silent().run(tag.concatenate, value.shape, list(zip(lengths, tangents)), axis)
        for tag, tangents in by_tag(arrays)
    ]
    return layered(value, tuple(t if value.dtype.kind == "c" else t.real for t in layers))


@_join(np.stack)
def _stack(
    arrays: Sequence[ArrayLike],
    axis: int = 0,
    out: None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> Array:
    arrays = [operand(x) for x in arrays]
    if axis in (0, -1) and not any(isinstance(x, DualArray | np.ndarray) for x in arrays):
        vector = from_scalars(arrays)
        return vector if dtype is None else vector.astype(dtype, casting=casting)
    arrays = [as_array(x) for x in arrays]
    shape = arrays[0].shape
    if any(x.shape != shape for x in arrays):
        raise ValueError("all input arrays must have the same shape")
    key = (slice(None),) * normalize_axis_index(axis, len(shape) + 1) + (None,)
    return _concatenate([x[key] for x in arrays], axis, dtype=dtype, casting=casting)


@composed(np.where)
def _where(condition: Mask, /, *choices: ArrayLike) -> Array:
    if isinstance(condition, Dual):
        tell(bool, plain(condition) != 0, condition)
    condition = np.asarray(value_of(condition))
    if len(choices) != 2:
        return np.where(condition, *map(value_of, choices))
    if any(x is None for x in choices):
        raise TypeError("A Dual cannot share an array with None. Use np.nan for what is missing.")
    return constant(_select(*choices, condition.astype(bool, copy=False)))


@primitive(inputs=2, linear=True, role="choice")
def _select(x: Operand, y: Operand, condition: np.ndarray) -> Linearized:
    value = np.where(condition, x, y)

    def tangent_of(dx: Tangent | None, dy: Tangent | None) -> Tangent:
        dx = dx and dx.broadcast_to(value.shape).mask(condition)
        return dx + (dy and dy.broadcast_to(value.shape).mask(np.asarray(~condition)))  # type: ignore[operator]

    return value, tangent_of


@composed(np.sum)
def _sum(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    keepdims: bool = UNSET,
    initial: ArrayLike = UNSET,
    where: Mask = UNSET,
) -> Array:
    a = operand(a)
    if dtype is None and initial is where is UNSET:
        return _total(a, axis, None, {} if keepdims is UNSET else {"keepdims": keepdims})
    if isinstance(initial, Dual):
        total = _sum(a, axis, dtype, None, keepdims, UNSET, where)
        return (total + initial).astype(total.dtype)
    if dtype is not None and np.dtype(dtype).kind not in "fc":
        return np.sum(
            value_of(a), axis, dtype, **given(keepdims=keepdims, initial=initial, where=where)
        )
    return _total(a, axis, dtype, given(keepdims=keepdims, initial=initial, where=value_of(where)))


@primitive(linear=True, role="sum")
def _total(a: Array, axis: Axis, dtype: DTypeLike, options: dict[str, Any]) -> Linearized:
    def tangent_of(da: Tangent) -> Tangent:
        if "where" in options:
            da = da.mask(np.asarray(options["where"], bool))
        return da.sum(axis, options.get("keepdims", False)) if da.shape else da

    total = np.sum if isinstance(a, Dual) else np.add.reduce
    return total(a, axis, dtype, **options), tangent_of


@primitive(scatter_add, linear=True, role="sum")
def _scatter_add(values: Array, index: np.ndarray, size: int) -> Linearized:
    out = scatter_add(values, index, size)

    def tangent_of(d: Tangent) -> Tangent:
        width = out.size // max(size, 1)
        at = index if d.ndim == 1 else index.astype(np.intp)[:, None] * width + iota(width)
        return d.scatter(at.reshape(d.shape), out.size).reshape(out.shape)

    return out, tangent_of
