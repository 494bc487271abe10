"""Largest and smallest entries. The winners are picked out, and those that tie share evenly."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dualad._dual import Dual, as_array, value_of
from dualad._dual.context import capturable
from dualad._rules.formulas import valued
from dualad._rules.kinds import composed, each_of
from dualad._rules.reductions.lanes import axes_of, checked, numbers, runs, sum_by
from dualad._rules.reductions.scans import discounted_sum
from dualad._rules.structural import UNSET
from dualad._tangents import iota
from dualad._tangents.numeric import Array
from dualad._types import Axis, Mask

_SHORT_TIES = 32  # a run of ties is summed term by term, and stays sparse, up to about this length


@each_of(np.max, np.amax, np.nanmax, np.min, np.amin, np.nanmin)
def _extreme(
    function: Callable[..., Array],
    a: ArrayLike,
    axis: Axis = None,
    out: None = None,
    keepdims: bool = UNSET,
    initial: ArrayLike = UNSET,
    where: Mask = UNSET,
) -> Array:
    a, initial = as_array(a), checked(initial)
    options = numbers(keepdims=keepdims, initial=initial, where=where)
    value = function(value_of(a), axis, **options)
    return valued(value, lambda: winners(a, value, axes_of(a, axis), initial, where))


@composed(np.ptp)
def _ptp(a: ArrayLike, axis: Axis = None, out: None = None, keepdims: bool = UNSET) -> Array:
    a = as_array(a)
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


if hasattr(np, "minmax"):  # from NumPy 2.6

    @composed(np.minmax)
    def _minmax(*args: Any, **options: Any) -> tuple[Array, ...]:
        given = dict(zip(("a", "axis", "out", "keepdims", "initial", "where"), args), **options)
        pairs = {name: x for name in ("out", "initial") if type(x := given.get(name)) is tuple}
        return tuple(
            function(**given | {name: pair[i] for name, pair in pairs.items()})
            for i, function in enumerate((np.min, np.max))
        )


def _matches(x: Array, best: Array) -> Array:
    """Where x is the result, a NaN included."""
    same, missing = x == best, best != best
    return same | (missing & (x != x)) if np.count_nonzero(missing) else same


@capturable
def winners(a: Array, value: Array, axes: tuple[int, ...], initial: Any, where: Mask) -> Array:
    """For each result, in flat order, the mean of the entries that equal it."""
    best = value.reshape([1 if i in axes else n for i, n in enumerate(a.shape)])
    won = _matches(value_of(a).astype(best.dtype, copy=False), best)
    if where is not UNSET:
        won = won & np.asarray(where, bool)
    at = won.ravel().nonzero()[0]
    has_initial = initial is not UNSET and initial is not None
    if len(at) == 1 == best.size and not has_initial:
        return a.ravel()[at]
    lane = np.broadcast_to(iota(best.size).reshape(best.shape), a.shape).flat[at]
    count = np.bincount(lane, minlength=best.size)
    if has_initial:
        stays = _matches(best.dtype.type(value_of(initial)), best.ravel())
        count += stays
    elif len(at) == best.size and count.all():
        source = np.empty_like(at)
        source[lane] = at
        return a.ravel()[source]
    total = sum_by(a.ravel()[at], lane, best.size)
    return (total + np.where(stays, initial, 0) if isinstance(initial, Dual) else total) / count


@capturable
def running_winners(ufunc: np.ufunc, a: Array) -> Array:
    """ufunc.accumulate along the last axis, as the mean of the entries that hold the record."""
    x = value_of(a)
    best = ufunc.accumulate(x, -1)
    won = _matches(x, best)
    record = np.ones(x.shape, bool)
    record[..., 1:] = ~_matches(best[..., 1:], best[..., :-1])
    at = np.flatnonzero(won)
    holders, record = a.ravel()[at], record.ravel()[at]
    if not record.all():
        first = np.flatnonzero(record)[record.cumsum() - 1]
        count = iota(len(at)) - first + 1
        if count.sum() <= _SHORT_TIES * x.size:
            tied, holder = runs(first, count)
            holders = sum_by(holders[tied], holder, len(at)) / count
        else:
            holders = discounted_sum(holders, 1.0 - record) / count
    return holders[won.cumsum().reshape(x.shape) - 1]
