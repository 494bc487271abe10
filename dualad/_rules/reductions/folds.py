"""A binary ufunc folded over the last axis: in closed form if there is one, else step by step.

These are formulas for `valued`: the derivatives matter, and a constant may be left out.
"""

import numpy as np

from dualad._dual import value_of
from dualad._rules.reductions.extremes import running_winners, winners
from dualad._rules.reductions.products import cumprod, prod
from dualad._rules.reductions.scans import cumsum, discounted_sum
from dualad._rules.structural import UNSET
from dualad._rules.ufuncs.elementary import LN2, gap
from dualad._tangents.numeric import Array, widened

EXTREMES = np.maximum, np.minimum, np.fmax, np.fmin
_RATES: dict[np.ufunc, float] = {np.logaddexp: 1.0, np.logaddexp2: LN2}
CLOSED_FORMS = np.add, np.subtract, np.multiply, np.hypot, *EXTREMES, *_RATES


def fold(ufunc: np.ufunc, a: Array, keep: np.ndarray | None = None) -> Array:
    """From the first entry on, skipping those of the rest that are not to be kept."""
    if a.shape[-1] == 1:
        return a[..., 0]
    if ufunc not in CLOSED_FORMS:
        total = a[..., 0][()]
        for i in range(1, a.shape[-1]):
            step = ufunc(total, a[..., i][()])
            total = step if keep is None else np.where(keep[..., i], step, total)
        return total
    where = UNSET if keep is None else keep
    if ufunc in EXTREMES:
        x = value_of(a)
        best = ufunc.reduce(x if keep is None else np.where(keep, x, x[..., :1]), -1)
        return winners(a, best, (a.ndim - 1,), UNSET, where).reshape(best.shape)
    if ufunc is np.multiply:
        return prod(a, -1, where=where)
    if ufunc is np.hypot:
        a = a if keep is None else np.where(keep, a, 0)
        unit = _unit(abs(value_of(a)).max(-1))
        return _root(np.sum((a / unit[..., None]) ** 2, -1)) * unit
    if ufunc in _RATES:
        top = np.max(value_of(a), -1, keepdims=True, initial=-np.inf, where=where)
        terms = np.exp(_RATES[ufunc] * gap(widened(a), top))
        return np.log(np.sum(terms, -1, where=where)) / _RATES[ufunc]
    return np.sum(a if ufunc is np.add else _signed(a), -1, where=where)


def scan(ufunc: np.ufunc, a: Array) -> Array:
    """Every partial result of the fold."""
    if ufunc in EXTREMES:
        return running_winners(ufunc, a)
    if ufunc is np.multiply:
        return cumprod(a, -1)
    if ufunc in (np.add, np.subtract):
        return cumsum(a if ufunc is np.add else _signed(a), -1)
    # Sums are kept in units of the largest entry so far, and discounted when that changes.
    if ufunc is np.hypot:
        size = np.maximum.accumulate(abs(value_of(a)), -1)
        first = np.where(size > 0, size, size[..., -1:]).min(-1, keepdims=True)
        unit = _unit(np.maximum(size, first))  # zeros in a tiny unit would lose their curvature
        total = discounted_sum((a / unit) ** 2, (_previous(unit) / unit) ** 2)
        return np.concatenate([a[..., :1], (_root(total) * unit)[..., 1:]], -1)
    if ufunc in _RATES:
        rate, top = _RATES[ufunc], widened(np.maximum.accumulate(value_of(a), -1))
        discount = np.exp(rate * gap(_previous(top), top))
        return np.log(discounted_sum(np.exp(rate * gap(a, top)), discount)) / rate
    totals = [a[..., 0][()]]
    for i in range(1, a.shape[-1]):
        totals.append(ufunc(totals[-1], a[..., i][()]))
    return np.stack(totals, -1)


def fold_runs(ufunc: np.ufunc, a: Array, starts: np.ndarray, lengths: np.ndarray) -> Array:
    """The fold of each run along the last axis. Runs of one length are done together."""
    order = np.argsort(lengths, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1)
    totals = [fold(ufunc, a[..., starts[g, None] + np.arange(lengths[g[0]])]) for g in groups]
    return np.concatenate(totals, -1)[..., np.argsort(order)]


def _signed(a: Array) -> Array:
    return a * np.where(np.arange(a.shape[-1]), -1.0, 1.0)


def _previous(x: np.ndarray) -> np.ndarray:
    return np.concatenate([x[..., :1], x[..., :-1]], -1)


def _unit(largest: Array) -> Array:
    return np.maximum(widened(largest), np.finfo(float).tiny)


def _root(squares: Array) -> Array:
    """With slope 0 at 0."""
    flat = value_of(squares) == 0
    return np.sqrt(np.where(flat, 1.0, squares)) * ~flat
