"""The methods of ufuncs: reduce, accumulate, reduceat, outer and at."""

import functools
from typing import Any

import numpy as np

from dualad._dual import Dual, DualArray, as_array, constant, operand, plain, value_of, varies
from dualad._dual.dispatch import write
from dualad._dual.registry import RULES
from dualad._errors import DerivativeLostError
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
    valued,
)
from dualad._rules.structural import UNSET
from dualad._tangents import iota


def _read(ufunc: np.ufunc, x: Any, dtype: Any = None) -> Any:
    """The numbers in x. A sum takes no decision from them, so a probe may pass through one."""
    return plain(x) if ufunc in (np.add, np.subtract) and is_inexact(dtype) else value_of(x)


def _cast(a: Any, value: Any) -> Any:
    return (a if value.dtype.kind == "c" else a.real).astype(value.dtype, copy=False)


@composed("reduce")
def _reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    keepdims: bool = False,
    initial: Any = UNSET,
    where: Any = UNSET,
) -> Any:
    if ufunc is np.add:
        return RULES[np.sum](array, axis, dtype, None, keepdims, initial, where)
    a, initial = as_array(array), checked(initial)
    options = numbers(keepdims=keepdims, initial=initial, where=where)
    value = ufunc.reduce(_read(ufunc, a, dtype), axis, dtype, **options)

    def formula() -> Any:
        axes = axes_of(a, axis)
        if ufunc in EXTREMES:
            return winners(a, value, axes, initial, where)
        if ufunc not in CLOSED_FORMS and sum(a.shape[i] > 1 for i in axes) > 1 and varies(a):
            raise DerivativeLostError(
                f"{ufunc.__name__}.reduce over several axes takes the entries in an order that "
                "NumPy leaves open, so its derivative is unknown. Reduce one axis at a time."
            )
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

    return valued(value, formula)


@composed("accumulate")
def _accumulate(ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None) -> Any:
    a = as_array(array)
    value = ufunc.accumulate(_read(ufunc, a, dtype), axis, dtype)
    f = functools.partial(scan, ufunc)
    return valued(value, lambda: along(f, _cast(a, value), axes_of(a, axis)[0]))


@composed("reduceat")
def _reduceat(ufunc: np.ufunc, array: Any, indices: Any, axis: Any = 0, dtype: Any = None) -> Any:
    a, indices = as_array(array), value_of(indices)
    value = ufunc.reduceat(_read(ufunc, a, dtype), indices, axis, dtype)

    def segments(x: Any) -> Any:
        starts = np.asarray(indices, np.intp)
        lengths = np.maximum(np.diff(starts, append=x.shape[-1]), 1)
        if ufunc is not np.add:
            return fold_runs(ufunc, x, starts, lengths)
        at, run = runs(starts, lengths)
        labels = iota(value.size)[:: len(starts), None] + run
        total = sum_by(x[..., at].ravel(), labels.ravel(), value.size)
        return total.reshape(*x.shape[:-1], len(starts))

    return valued(value, lambda: along(segments, _cast(a, value), axes_of(a, axis)[0]))


@composed("outer")
def _outer(ufunc: np.ufunc, a: Any, b: Any, /, **options: Any) -> Any:
    a, b = as_array(a), as_array(b)
    return RULES[ufunc](a.reshape(a.shape + (1,) * b.ndim), b, **options)


@composed("at")
def _at(ufunc: Any, a: Any, indices: Any, /, *operands: Any) -> None:
    """Only the entries that are named are read and written, unless they are many."""
    indices, operands = value_of(indices), tuple(map(operand, operands))
    is_dual = isinstance(a, DualArray)
    if not is_dual and getattr(a, "dtype", None) == object:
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
    ufunc.at(value, labels.reshape(at.shape), *(_read(ufunc, b, a.dtype) for b in operands))
    if at.size:
        spread = [np.broadcast_to(b, at.shape).ravel() for b in operands]
        new = valued(value, lambda: _applied(ufunc, old.ravel(), labels, *spread))
        write(a, key, new.reshape(old.shape))
    return None


def _applied(ufunc: np.ufunc, x: Any, labels: np.ndarray, *operands: Any) -> Any:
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
