"""The methods of ufuncs: reduce, accumulate, reduceat, outer and at."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dualad._dual import Dual, DualArray, as_array, constant, operand, plain, value_of, varies
from dualad._dual.dispatch import write
from dualad._dual.registry import RULES
from dualad._errors import DerivativeLostError
from dualad._rules.formulas import valued
from dualad._rules.kinds import composed
from dualad._rules.reductions.extremes import winners
from dualad._rules.reductions.folds import CLOSED_FORMS, EXTREMES, fold, fold_runs, scan
from dualad._rules.reductions.lanes import (
    along,
    axes_of,
    checked,
    is_inexact,
    lanes,
    numbers,
    runs,
    sum_by,
)
from dualad._rules.reductions.products import cumprod
from dualad._rules.reductions.scans import cumsum
from dualad._rules.structural import UNSET
from dualad._tangents import iota
from dualad._tangents.numeric import Array
from dualad._types import Axis, Integers, Mask


def _read(ufunc: np.ufunc, x: Array, dtype: DTypeLike | None = None) -> Array:
    """The numbers in x. A sum takes no decision from them, so a probe may pass through one."""
    return plain(x) if ufunc in (np.add, np.subtract) and is_inexact(dtype) else value_of(x)


def _cast(a: Array, value: Array) -> Array:
    return (a if value.dtype.kind == "c" else a.real).astype(value.dtype, copy=False)


def _folded(ufunc: np.ufunc, value: Array, formula: Callable[[], Array | None]) -> Array:
    """`valued`, having made sure that a step-by-step fold is what NumPy computed.

    It takes several axes in memory order, and some vectorized loops (np.power on AVX-512) read the
    running result before they have written it.
    """

    def confirmed() -> Array | None:
        result = formula()
        if varies(result):
            got, slack = plain(result).reshape(value.shape), np.finfo(value.dtype).eps ** 0.5
            if not np.allclose(got, value, slack, 0, equal_nan=True):
                name = ufunc.__name__
                raise DerivativeLostError(
                    f"NumPy did not apply {name} to these entries one after another, so the "
                    f"derivative of its result is unknown. Write functools.reduce({name}, x)."
                )
        return result

    return valued(value, formula if ufunc in CLOSED_FORMS else confirmed)


# NumPy passes `array` and `indices` by position, and once more by keyword if its caller did.


@composed("reduce")
def _reduce(
    ufunc: np.ufunc,
    a: ArrayLike,
    /,
    axis: Axis = 0,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    initial: ArrayLike = UNSET,
    where: Mask = UNSET,
    array: ArrayLike | None = None,
) -> Array:
    if ufunc is np.add:
        return RULES[np.sum](a, axis, dtype, None, keepdims, initial, where)
    a, initial = as_array(a), checked(initial)
    options = numbers(keepdims=keepdims, initial=initial, where=where)
    value = ufunc.reduce(_read(ufunc, a, dtype), axis, dtype, **options)

    def formula() -> Array | None:
        axes = axes_of(a, axis)
        if ufunc in EXTREMES:
            return winners(a, value, axes, initial, where)
        x = lanes(_cast(a, value), axes)
        keep = None
        if where is not UNSET:
            keep = lanes(np.broadcast_to(np.asarray(where, bool), a.shape), axes)
        start = ufunc.identity if initial is UNSET else initial
        # The identity of logaddexp is no entry, and must not take a share in a tie at -inf.
        if start is not None and (initial is not UNSET or start != -np.inf):
            column = (*x.shape[:-1], 1)
            x = np.concatenate([np.broadcast_to(_cast(as_array(start), value), column), x], -1)
            keep = None if keep is None else np.concatenate([np.ones(column, bool), keep], -1)
        elif keep is not None:
            x = np.where(keep, x, -np.inf)
        return fold(ufunc, x, keep) if x.size else None

    return _folded(ufunc, value, formula)


@composed("accumulate")
def _accumulate(
    ufunc: np.ufunc,
    a: ArrayLike,
    /,
    axis: int = 0,
    dtype: DTypeLike | None = None,
    array: ArrayLike | None = None,
) -> Array:
    a = as_array(a)
    if ufunc in (np.add, np.multiply) and a.ndim and type(axis) is int:
        return (cumsum if ufunc is np.add else cumprod)(a, axis, dtype)
    value = ufunc.accumulate(_read(ufunc, a, dtype), axis, dtype)
    f = functools.partial(scan, ufunc)
    return _folded(ufunc, value, lambda: along(f, _cast(a, value), axes_of(a, axis)[0]))


@composed("reduceat")
def _reduceat(
    ufunc: np.ufunc,
    a: ArrayLike,
    cuts: Integers,
    /,
    axis: int = 0,
    dtype: DTypeLike | None = None,
    array: ArrayLike | None = None,
    indices: Integers | None = None,
) -> Array:
    a, indices = as_array(a), value_of(cuts)
    value = ufunc.reduceat(_read(ufunc, a, dtype), indices, axis, dtype)

    def segments(x: Array) -> Array:
        starts = np.asarray(indices, np.intp)
        lengths = np.maximum(np.diff(starts, append=x.shape[-1]), 1)
        if ufunc is not np.add:
            return fold_runs(ufunc, x, starts, lengths)
        at, run = runs(starts, lengths)
        labels = iota(value.size)[:: len(starts), None] + run
        total = sum_by(x[..., at].ravel(), labels.ravel(), value.size)
        return total.reshape(*x.shape[:-1], len(starts))

    return _folded(ufunc, value, lambda: along(segments, _cast(a, value), axes_of(a, axis)[0]))


@composed("outer")
def _outer(ufunc: np.ufunc, a: ArrayLike, b: ArrayLike, /, **options: object) -> Array:
    a, b = as_array(a), as_array(b)
    return RULES[ufunc](a.reshape(a.shape + (1,) * b.ndim), b, **options)


@composed("at")
def _at(ufunc: np.ufunc, a: Array, indices: Any, /, *operands: ArrayLike) -> None:
    """Only the entries that are named are read and written, unless they are many."""
    indices, operands = value_of(indices), tuple(map(operand, operands))
    if type(a) is np.ndarray and a.dtype == object:
        return ufunc.at(a, indices, *map(np.asarray, operands))
    if not isinstance(a, DualArray | np.ndarray) or not any(map(varies, (a, *operands))):
        return ufunc.at(plain(a), indices, *map(plain, operands))
    at = np.asarray(iota(a.size).reshape(a.shape)[indices])
    key: Any
    if ufunc in (np.add, np.subtract) and 8 * at.size >= a.size:
        key, labels = ..., at.ravel()
    else:
        touched, labels = np.unique(at.ravel(), return_inverse=True)
        key = np.unravel_index(touched, a.shape) if a.ndim else np.bool_(at.size)
    old = a[key]
    value = _read(ufunc, old).flatten()
    # Flat, because on a vector NumPy misreads an operand that broadcasts against a 2-D index.
    spread = [np.broadcast_to(b, at.shape).ravel() for b in operands]
    ufunc.at(value, labels, *(_read(ufunc, b, a.dtype) for b in spread))
    if at.size:
        new = valued(value, lambda: _applied(ufunc, old.ravel(), labels, *spread))
        write(a, key, new.reshape(old.shape))
    return None


def _applied(ufunc: np.ufunc, x: Array, labels: np.ndarray, *operands: Array) -> Array:
    """x[labels[i]] = ufunc(x[labels[i]], b[i]) for each i in turn."""
    if ufunc in (np.add, np.subtract):
        return ufunc(x, sum_by(operands[0], labels, len(x))) if varies(operands[0]) else x
    count = np.bincount(labels)
    if ufunc in CLOSED_FORMS:
        order = np.argsort(np.concatenate([iota(len(x)), labels]), kind="stable")
        entries = np.concatenate([x, operands[0]], dtype=x.dtype, casting="unsafe")[order]
        return fold_runs(ufunc, entries, np.cumsum(count + 1) - count - 1, count + 1)
    order, starts = np.argsort(labels, kind="stable"), count.cumsum() - count
    x, active = x.copy() if isinstance(x, Dual) else constant(x.copy()), iota(len(x))
    for turn in range(count.max()):
        active = active[count[active] > turn]
        x[active] = ufunc(x[active], *(b[order[starts[active] + turn]] for b in operands))
    return x


# The common ufuncs skip the slower look-up of a fallback.
for _ufunc in CLOSED_FORMS:
    for _method in "reduce", "accumulate", "reduceat", "outer", "at":
        RULES[_ufunc, _method] = functools.partial(RULES[_method], _ufunc)
