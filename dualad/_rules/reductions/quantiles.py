"""Medians and quantiles: entries of a given rank, and lines between neighbouring ones."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from dualad._dual import Dual, as_array, operand, value_of
from dualad._rules.formulas import valued
from dualad._rules.kinds import each_of
from dualad._rules.reductions.lanes import axes_of, lanes, numbers, runs, sum_by
from dualad._rules.structural import UNSET
from dualad._tangents import iota
from dualad._tangents.numeric import Array, Real
from dualad._types import Axis

# Hyndman and Fan's alpha and beta: among n entries, quantile q has the rank
# q (n + 1 - alpha - beta) + alpha - 1. The other methods are constant in q piece by piece.
_CONTINUOUS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "linear": (1, 1),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_SKIP_NANS = np.nanmedian, np.nanquantile, np.nanpercentile

# `overwrite_input` is a permission, and no rule here takes it up.


@each_of(np.median, np.nanmedian)
def _median(
    function: Callable[..., Array],
    a: ArrayLike,
    axis: Axis = None,
    out: None = None,
    overwrite_input: bool = False,
    keepdims: bool = UNSET,
) -> Array:
    a = as_array(a)
    value = function(value_of(a), axis, **numbers(keepdims=keepdims))
    return valued(value, lambda: _interpolated(function, _rows(a, axis), 0.5, "linear"))


@each_of(np.quantile, np.nanquantile, np.percentile, np.nanpercentile)
def _quantile(
    function: Callable[..., Array],
    a: ArrayLike,
    q: ArrayLike,
    axis: Axis = None,
    out: None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = UNSET,
    *,
    weights: ArrayLike | None = None,
) -> Array:
    a, q = as_array(a), operand(q)
    whole = 100 if function in (np.percentile, np.nanpercentile) else 1
    options = numbers(method=method, keepdims=keepdims, weights=operand(weights))
    value = function(value_of(a), value_of(q), axis, **options)
    if weights is not None:
        return valued(value, lambda: _weighted(a, axis, np.asarray(options["weights"]), value))
    return valued(value, lambda: _interpolated(function, _rows(a, axis), q / whole, method))


def _rows(a: Array, axis: Axis) -> Array:
    a = lanes(a, axes_of(a, axis))
    return a.reshape(-1 if a.size else 0, a.shape[-1] or 1)


def _interpolated(function: Callable[..., Array], a: Array, q: Real, method: str) -> Array | None:
    """Each quantile (first axis) of each row (second axis)."""
    if not a.size:
        return None
    x, q = value_of(a), as_array(q).reshape(-1, 1)
    present = np.count_nonzero(x == x, axis=1)
    n = np.maximum(present, 1)
    if method in _CONTINUOUS:
        alpha, beta = _CONTINUOUS[method]
        rank = q * (n + (1.0 - alpha - beta)) + (alpha - 1)
        rank = np.where(rank < 0, 0, np.where(rank > n - 1, n - 1, rank))
    else:
        sizes, size = np.unique(n, return_inverse=True)
        ranks = [np.quantile(np.arange(float(k)), value_of(q), method=method) for k in sizes]  # type: ignore[call-overload]
        rank = np.concatenate(ranks, 1)[:, size]
    low = np.floor(value_of(rank)).astype(np.intp)
    high = np.ceil(value_of(rank)).astype(np.intp)
    if isinstance(rank, Dual):  # at an entry, q has the slope of the line that starts there
        high = np.minimum(low + 1, n - 1)
        low = np.maximum(high - 1, 0)
    weight = rank - low
    if function not in _SKIP_NANS:  # a NaN is the result, and sorts last
        low, high = (np.where(present < x.shape[1], x.shape[1] - 1, k) for k in (low, high))
    below, above = _ranked(a, x, np.stack([low, high]))
    return np.where(low == high, below, (1 - weight) * below + weight * above)


def _weighted(a: Array, axis: Axis, weights: np.ndarray, value: Array) -> Array | None:
    """With weights, a quantile is one of the entries that have any."""
    rows = _rows(a, axis)
    if not a.size:
        return None
    weights = _rows(weights, axis) if weights.shape == a.shape else weights.ravel()
    x = np.where(weights > 0, value_of(rows), np.nan)
    rank = [np.count_nonzero(x < v[:, None], axis=1) for v in value.reshape(-1, len(x))]
    return _ranked(rows, x, np.stack(rank))


def _ranked(a: Array, keys: np.ndarray, rank: np.ndarray) -> Array:
    """The entries of these ranks in each row, the row being rank's last axis. Ties share evenly."""
    offset = iota(len(keys)) * keys.shape[1]
    order = (np.argsort(keys, 1) + offset[:, None]).ravel()
    ordered = keys.ravel()[order]
    is_first = np.ones_like(keys, bool, shape=keys.size + 1)
    is_first[1:-1] = ordered[1:] != ordered[:-1]
    is_first[offset] = True
    at = rank + offset
    if is_first[at].all() and is_first[at + 1].all():
        return a.ravel()[order[at]]
    starts = np.flatnonzero(is_first)
    used, which = np.unique(starts.searchsorted(at, "right") - 1, return_inverse=True)
    count = starts[used + 1] - starts[used]
    tied, run = runs(starts[used], count)
    return (sum_by(a.ravel()[order[tied]], run, len(used)) / count)[which.reshape(at.shape)]
