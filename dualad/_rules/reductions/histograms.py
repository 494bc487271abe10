"""Counting into bins. Weights and edges vary; which bin a sample is in does not."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dualad._dual import as_array, constant, operand, value_of
from dualad._dual.operands import values_of
from dualad._rules.formulas import valued
from dualad._rules.kinds import Linearized, composed, primitive
from dualad._rules.reductions.lanes import sum_by
from dualad._tangents.numeric import Array


@composed(np.bincount)
def _bincount(x: ArrayLike, /, weights: ArrayLike | None = None, minlength: int = 0) -> Array:
    return _binned(weights, value_of(x), minlength)


@primitive(linear=True, role="sum")
def _binned(weights: Array, x: Array, minlength: int) -> Linearized:
    value = np.bincount(x, weights, minlength)
    return value, lambda dw: dw.scatter(np.asarray(x, np.intp), len(value)) if dw.size else None


def _edges(value: np.ndarray, x: Array, bins: Any, span: Any) -> Array:
    """The edges that NumPy found, with their derivatives."""
    if np.ndim(values_of(bins)):
        return as_array(bins)
    if span is None and not x.size:
        return constant(value)

    def formula() -> Array:
        low, high = (x.min(), x.max()) if span is None else span
        fraction = np.linspace(0, 1, len(value))
        return low * (1 - fraction) + high * fraction

    return valued(value, formula)


def _heights(
    value: np.ndarray,
    columns: Sequence[Array],
    edges: Sequence[Array],
    density: bool | None,
    weights: Array | None,
) -> Array:
    def formula() -> Array:
        inside, labels = np.ones(columns[0].size, bool), np.zeros(columns[0].size, np.intp)
        for x, edge in zip(map(value_of, columns), map(value_of, edges)):
            inside = inside & (x >= edge[0]) & (x <= edge[-1])
            labels = labels * (len(edge) - 1) + edge[1:-1].searchsorted(x, "right")
        mass = np.ones(len(inside)) if weights is None else weights.ravel()
        total = sum_by(np.where(inside, mass, 0), labels, value.size).reshape(value.shape)
        if not density:
            return total
        widths = [
            (edge[1:] - edge[:-1]).reshape(-1, *(1,) * after)
            for after, edge in enumerate(edges[::-1])
        ]
        return total / total.sum() / math.prod(widths)

    return valued(value, formula) if density or weights is not None else constant(value)


@composed(np.histogram_bin_edges)
def _histogram_bin_edges(
    a: ArrayLike, bins: Any = 10, range: Any = None, weights: ArrayLike | None = None
) -> Array:
    a = as_array(a)
    return _edges(
        np.histogram_bin_edges(*values_of((a, bins, range, operand(weights)))), a, bins, range
    )


@composed(np.histogram)
def _histogram(
    a: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, ...]:
    a, weights = as_array(a), None if weights is None else as_array(weights)
    value, edges = np.histogram(*values_of((a, bins, range, density, weights)))
    edges = _edges(edges, a, bins, range)
    return _heights(value, [a.ravel()], [edges], density, weights), edges


@composed(np.histogramdd)
def _histogramdd(
    sample: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, list[Array]]:
    by_rows = getattr(sample, "ndim", 0) == 2  # a list holds a column for each dimension
    sample, weights = as_array(sample), None if weights is None else as_array(weights)
    sample = sample if by_rows else sample.T if sample.ndim > 1 else sample.reshape(-1, 1)
    value, found = np.histogramdd(*values_of((sample, bins, range, density, weights)))
    columns, n = list(sample.T), len(found)
    each = bins if np.iterable(bins) else [bins] * n
    edges = list(map(_edges, found, columns, each, [None] * n if range is None else range))
    return _heights(value, columns, edges, density, weights), edges


@composed(np.histogram2d)
def _histogram2d(
    x: Array,
    y: Array,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, ...]:
    if len(x) != len(y):
        raise ValueError("x and y must have the same length.")
    if np.iterable(bins) and len(list(bins)) not in (1, 2):
        bins = [bins, bins]
    heights, edges = _histogramdd([x, y], bins, range, density, weights)
    return heights, *edges
