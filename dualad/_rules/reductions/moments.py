"""Means, variances and covariances."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dualad._dual import as_array, operand, plain, value_of
from dualad._rules.formulas import by_formula, valued
from dualad._rules.kinds import Linearized, composed, each_of, primitive
from dualad._rules.reductions.lanes import (
    axes_of,
    is_inexact,
    numbers,
    skips_nans,
)
from dualad._rules.structural import UNSET
from dualad._tangents import Tangent
from dualad._tangents.numeric import Array, is_complex, widened
from dualad._types import Axis, Mask

_SKIP_NANS = np.nanmean, np.nanvar, np.nanstd

skips_nans(np.nansum, np.sum, 0)


def _counted(
    function: Callable[..., object], a: Array, axis: Axis, options: dict[str, object]
) -> tuple[tuple[int, ...], Array | None, Array | int]:
    """The reduced axes, the entries that count (None for all), and how many each lane has."""
    axes = axes_of(a, axis)
    keep = np.asarray(options.get("where", True), bool)
    if function in _SKIP_NANS:
        keep = keep & ~np.isnan(value_of(a))
    if not keep.ndim and keep:
        return axes, None, math.prod([a.shape[i] for i in axes])
    keep = np.broadcast_to(keep, a.shape)
    return axes, keep, keep.sum(axes, keepdims=True)


@each_of(np.mean, np.nanmean)
def _any_mean(
    function: Callable[..., Array],
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    keepdims: bool = UNSET,
    *,
    where: Mask = UNSET,
) -> Array:
    options = numbers(dtype=dtype, keepdims=keepdims, where=where)
    return _mean(a if is_inexact(dtype) else value_of(a), function, axis, options)


@primitive(linear=True)
def _mean(
    a: Array, function: Callable[..., Array], axis: Axis, options: dict[str, object]
) -> Linearized:
    value = function(a, axis, **options)

    def tangent_of(da: Tangent) -> Tangent:
        axes, keep, count = _counted(function, a, axis, options)
        total = (da if keep is None else da.mask(keep)).sum(axes, keepdims=True)
        return total.scale(1 / np.maximum(count, 1), True).reshape(value.shape)

    return value, tangent_of


@each_of(np.var, np.std, np.nanvar, np.nanstd)
def _spread(
    function: Callable[..., Array],
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    ddof: float = 0,
    keepdims: bool = UNSET,
    *,
    where: Mask = UNSET,
    mean: ArrayLike | None = UNSET,
    correction: float = UNSET,
) -> Array:
    a, mean = as_array(a), None if mean is UNSET else operand(mean)
    options = numbers(dtype=dtype, ddof=ddof, keepdims=keepdims, where=where, correction=correction)
    options |= {} if mean is None else {"mean": value_of(mean)}
    value = function(value_of(a), axis, **options)

    def formula() -> Array:
        axes, keep, count = _counted(function, a, axis, options)
        freedom = np.maximum(count - (ddof if correction is UNSET else correction), 0.0)
        x = widened(a if mean is None else a - mean)
        root = function in (np.std, np.nanstd)
        total = _squares(x, axes, keep, count if mean is None else None, root)
        return total / (np.sqrt(freedom) if root else freedom)

    return valued(value, formula)


@primitive()
def _squares(
    x: Array, axes: tuple[int, ...], keep: Array | None, count: Array | int | None, root: bool
) -> Linearized:
    """The sum of squares, or its root. Given a count, they are taken about the mean.

    Deviations from the mean add up to zero, so the mean's own tangent drops out.
    """
    d = x if keep is None else np.where(keep, x, 0)
    for _ in range(0 if count is None else 2):  # twice, or rounding gives equal entries a spread
        d = d - d.sum(axes, keepdims=True) / count
        d = d if keep is None else np.where(keep, d, 0)
    value, unit = _norm_squared(d, axes), 1.0
    if root:
        if not np.all((value_of(value) > 1e-290) & (value_of(value) < np.inf)):
            unit = np.max(abs(value_of(d)), axes, keepdims=True, initial=np.finfo(float).tiny)
            d = d / unit
            value = _norm_squared(d, axes)
        flat = value_of(value) == 0
        length = np.sqrt(value + flat)
        value, factor = length * ~flat * unit, ~flat / length
    else:
        factor = 2.0

    def tangent_of(dx: Tangent) -> Tangent:
        dx = dx if keep is None else dx.mask(keep)
        return dx.scale(d.conj() * factor, True).sum(axes, keepdims=True)

    return value, tangent_of


def _norm_squared(d: Array, axes: tuple[int, ...]) -> Array:
    return (d.real**2 + d.imag**2 if is_complex(d) else d**2).sum(axes, keepdims=True)


@composed(np.average)
def _average(
    a: ArrayLike,
    axis: Axis = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = UNSET,
) -> tuple[Array, ...] | Array:
    a, w = as_array(a), None if weights is None else as_array(weights)
    value, scale = np.average(plain(a), axis, value_of(w), returned=True, keepdims=keepdims)  # type: ignore[call-overload]
    axes = axes_of(a, axis)
    if w is None:
        w = np.ones((), a.dtype)
    elif w.shape != a.shape:
        shape = [n if i in axes else 1 for i, n in enumerate(a.shape)]
        w = w.transpose(np.argsort(axes)).reshape(shape)

    def total() -> Array:
        return np.broadcast_to(widened(w), a.shape).sum(axes)

    average = valued(value, lambda: (a * w).sum(axes) / total())
    return (average, valued(scale, total)) if returned else average


def _covariance(
    m: Array,
    y: Array | None,
    rowvar: bool,
    ddof: float,
    fweights: Array | None,
    aweights: Array | None,
) -> Array:
    x = m.reshape(1, -1) if m.ndim < 2 else m if rowvar else m.T
    if y is not None:
        y = y.reshape(1, -1) if y.ndim < 2 else y if rowvar or len(y) == 1 else y.T
        x = np.concatenate([x, y])
    x, w = widened(x), np.ones(x.shape[1])
    for weights in fweights, aweights:
        w = w if weights is None else w * weights
    total = w.sum()
    freedom = total - ddof * (1 if aweights is None else (w * aweights).sum() / total)
    d = x - (x * w).sum(1, keepdims=True) / total
    return (d * w) @ d.conj().T / (freedom if freedom > 0 else 0.0)


def _arrays(*args: ArrayLike | None) -> list[Any]:
    return [None if x is None else as_array(x) for x in args]


@composed(np.cov)
def _cov(
    m: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: float | None = None,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    m, y, fweights, aweights = _arrays(m, y, fweights, aweights)
    options = numbers(y=y, ddof=ddof, fweights=fweights, aweights=aweights)
    if fweights is not None:
        options["fweights"] = options["fweights"].copy()  # NumPy multiplies into it
    value = np.cov(value_of(m), rowvar=rowvar, bias=bias, dtype=dtype, **options)
    ddof = int(not bias) if ddof is None else ddof
    return valued(value, lambda: _covariance(m, y, rowvar, ddof, fweights, aweights))


@by_formula(np.corrcoef)
def _corrcoef(
    x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, *, dtype: DTypeLike | None = None
) -> Array:
    """Without NumPy's clip to [-1, 1], which only removes rounding errors."""
    x, y = _arrays(x, y)
    c = _covariance(x, y, rowvar, 1, None, None)
    deviation = np.sqrt(c.ravel()[:: len(c) + 1].real)
    return c / deviation[:, None] / deviation
