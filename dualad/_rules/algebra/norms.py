"""Norms and condition numbers. A norm has slope 0 at 0."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from dualad._dual import Dual, as_array, plain, value_of, varies
from dualad._errors import VALUE_ADVICE, DerivativeLostError
from dualad._rules.algebra.matrices import inverse_or_nan
from dualad._rules.formulas import by_formula, valued
from dualad._rules.kinds import Linearized, composed, delegates, primitive
from dualad._tangents import Tangent
from dualad._tangents.numeric import Array, is_complex, widened
from dualad._types import Axis

Ord = float | Literal["fro", "nuc"] | None


@composed(np.linalg.norm)
def _norm(x: ArrayLike, ord: Ord = None, axis: Axis = None, keepdims: bool = False) -> Array:
    if ord is None:
        return _euclidean(x, axis, keepdims)
    if varies(ord):
        raise DerivativeLostError(
            "The order of a norm cannot vary. Write np.sum(np.abs(x) ** p) ** (1 / p). "
            + VALUE_ADVICE
        )
    x = as_array(x)
    value = np.linalg.norm(plain(x), ord, axis, keepdims)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    formula = _of_vectors if len(axes) == 1 else of_matrices
    return valued(value, lambda: formula(x, ord, axes) if x.size else None)  # type: ignore[arg-type]


delegates(np.linalg.vector_norm, np.linalg.matrix_norm)


@primitive()
def _euclidean(x: Array, axis: Axis, keepdims: bool) -> Linearized:
    """d|x| = Re(conj(x) . dx) / |x|. This is the everyday case, so it reuses the value."""
    value = np.linalg.norm(x, None, axis, keepdims)

    def tangent_of(dx: Tangent) -> Tangent:
        size, zero = value_of(value), None
        low, high = (size.min(initial=1), size.max(initial=1)) if size.ndim else (size, size)
        if low == 0:
            _note_zeros(x, dx, size, axis)
        if low == 0 and size.ndim and not value_of(x)[_lanes_of(size == 0, x, axis)].any():
            zero = size == 0  # as on the diagonal of a matrix of distances
            low = (size := size + zero).min()
        safe = np.finfo(size.dtype).max ** 0.45  # beyond it, NumPy's squares lose digits
        if not (1 / safe < low and high < safe):
            return (dx * _slope(x, 2, axis)).sum(axis, keepdims)
        unit = size if keepdims or axis is None else np.expand_dims(size, axis)
        t = dx.scale(x.conj() / unit, True).sum(axis, keepdims)
        if not varies(value):
            return t
        # The divisor's own derivatives come in after the sum, where there are fewer entries.
        return t.scale(size / value if zero is None else ~zero * size / (value + zero), True)

    return value, tangent_of


def _lanes_of(chosen: np.ndarray, x: Array, axis: Axis) -> np.ndarray:
    """The entries of x that went into the chosen ones of its norms."""
    fits = axis is None or chosen.ndim == x.ndim
    return np.broadcast_to(chosen if fits else np.expand_dims(chosen, axis), x.shape)  # type: ignore[arg-type]


def _note_zeros(x: Array, dx: Tangent, norms: Array, axis: Axis) -> None:
    if dx.tag.observer and not norms.all():
        dx.tag.observer.note_cone(plain(x), dx, _lanes_of(norms == 0, x, axis) & (plain(x) == 0))


@primitive()
def _power_norm(x: Array, p: float, axes: tuple[int, ...]) -> Linearized:
    value = np.linalg.vector_norm(x, axis=axes, keepdims=True, ord=p)

    def tangent_of(dx: Tangent) -> Tangent:
        _note_zeros(x, dx, value_of(value), axes)
        return (dx * _slope(x, p, axes)).sum(axes, keepdims=True)

    return value, tangent_of


def _slope(x: Array, p: float, axes: Axis) -> Array:
    """conj(sign(x)) (|x| / norm)**(p - 1). No scale changes it, so x is first scaled to about 1."""
    x = widened(x)
    size = abs(value_of(x))
    unit = size.max(axes, keepdims=True, initial=0) if p > 0 else size.min(axes, keepdims=True)
    x = np.where(unit == 0, 1, x / np.where(unit == 0, 1, unit))
    x = x / np.linalg.vector_norm(x, axis=axes, keepdims=True, ord=p)  # type: ignore[arg-type]
    if p > 0 and p % 2 == 0:  # a polynomial, which is smooth where an entry is zero
        slope = x.conj() if p == 2 else x.conj() * (x * x.conj()).real ** (int(p) // 2 - 1)
    else:
        sign = np.sign(x).conj() if is_complex(x) else np.sign(value_of(x))
        slope = np.where(size == 0, 0, sign * abs(x) ** (p - 1))
        if 1 < p < 2 and isinstance(x, Dual):  # the slope leaves zero vertically
            slope = slope + np.where(size == 0, np.sqrt(np.where(size == 0, x, 1)), 0)
    return np.where(unit == 0, 0, slope)


def _of_vectors(x: Array, p: float, axes: tuple[int, ...]) -> Array | None:
    if p == 0:
        value_of(x)  # the count is a decision
        return None
    reduce = {1: np.sum, np.inf: np.max, -np.inf: np.min}.get(p)
    return reduce(abs(x), axes) if reduce else _power_norm(x, p, axes)  # type: ignore[operator]


def of_matrices(x: Array, ord: Any, axes: tuple[int, ...]) -> Array:
    if ord in ("fro", "f"):
        return _euclidean(x, axes, False)
    reduce: Any = np.sum if ord == "nuc" else np.max if ord > 0 else np.min
    if ord in ("nuc", 2, -2):
        result = reduce(np.linalg.svdvals(np.moveaxis(x, axes, (-2, -1))), -1)
        return np.where(result == 0, 0, result)
    summed, other = axes if abs(ord) == 1 else axes[::-1]
    return reduce(np.sum(abs(x), summed, keepdims=True), other)


@by_formula(np.linalg.cond)
def _cond(x: Array, p: Ord = None) -> Array:
    if p is None or p in (2, -2):
        s = np.linalg.svdvals(x)
        high, low = np.max(s, -1), np.min(s, -1)
        return low / high if p == -2 else high / low
    return np.linalg.matrix_norm(x, ord=p) * np.linalg.matrix_norm(inverse_or_nan(x), ord=p)  # type: ignore[return-value]
