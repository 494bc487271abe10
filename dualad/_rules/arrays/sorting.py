"""Sorting and the set functions. Equal values keep their order, and the first stands for a set."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from dualad._dual import as_array, value_of
from dualad._rules.arrays.results import taken
from dualad._rules.formulas import valued
from dualad._rules.kinds import composed, delegates
from dualad._tangents.numeric import Array
from dualad._types import Integers


def _in_order(a: Array, axis: int | None, **options: Any) -> np.ndarray:
    return np.argsort(value_of(a), axis, stable=True, **options)


def _sorted(a: Array, axis: int | None, **options: object) -> Array:
    return np.take_along_axis(a, _in_order(a, axis, **options), axis)


@composed(np.sort)
def _sort(
    a: Array,
    axis: int | None = -1,
    kind: Literal["quicksort", "mergesort", "heapsort", "stable"] | None = None,
    order: str | Sequence[str] | None = None,
    *,
    stable: bool | None = None,
    **options: object,  # from NumPy 2.5, descending
) -> Array:
    value = np.sort(value_of(a), axis, kind, order, stable=stable, **options)
    return valued(value, lambda: _sorted(a, axis, **options))


composed(np.sort_complex)(lambda a: valued(np.sort_complex(value_of(a)), lambda: _sorted(a, -1)))


@composed(np.partition)
def _partition(a: Array, kth: Integers, axis: int | None = -1, *args: Any, **options: Any) -> Array:
    value = np.partition(value_of(a), value_of(kth), axis, *args, **options)

    def formula() -> Array:
        # argpartition may arrange the two sides differently, so entries are matched by rank.
        source = np.empty_like(value, np.intp)
        np.put_along_axis(source, _in_order(value, axis), _in_order(a, axis), axis or 0)
        return np.take_along_axis(a, source, axis)

    return valued(value, formula)


if hasattr(np, "top_k"):  # from NumPy 2.6

    @composed(np.top_k)
    def _top_k(a: Array, k: int, /, *, axis: int | None = -1, **options: Any) -> tuple[Array, ...]:
        indices = vars(np)["top_k"](value_of(a), value_of(k), axis=axis, **options)[1]
        return np.take_along_axis(a, indices, axis), indices


def _found(value: np.ndarray, *arrays: Array) -> Array:
    """Each entry of `value` as its first occurrence in the arrays."""

    def formula() -> Array:
        pool = np.concatenate(arrays, axis=None)
        numbers, order = value_of(pool), _in_order(pool, 0)
        at = order[np.minimum(np.searchsorted(numbers, value, sorter=order), order.size - 1)]
        missing = np.isnan(value)  # no two of these are equal
        at[missing] = np.flatnonzero(np.isnan(numbers))[: missing.sum()]
        return pool[at]

    return valued(value, formula)


@composed(np.unique)
def _unique(
    ar: Array,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    **options: Any,  # equal_nan and, from NumPy 2.3, sorted
) -> tuple[Array, ...] | Array:
    numbers = value_of(ar)
    results = np.unique(numbers, return_index, return_inverse, return_counts, axis, **options)  # type: ignore[call-overload]
    value, *rest = results if isinstance(results, tuple) else [results]
    if axis is None or ar.ndim == 1:
        found = _found(value, ar)
    else:
        found = taken(value, ar, axis, lambda n: np.unique(numbers, True, axis=axis, **options)[1])
    return (found, *rest) if rest else found


delegates(np.unique_all, np.unique_counts, np.unique_inverse, np.unique_values, np.union1d)


@composed(np.intersect1d)
def _intersect1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, return_indices: bool = False
) -> tuple[Array, ...] | Array:
    ar1, ar2 = as_array(ar1), as_array(ar2)
    results = np.intersect1d(value_of(ar1), value_of(ar2), assume_unique, return_indices)  # type: ignore[call-overload]
    if return_indices:
        return (_found(results[0], ar1, ar2), *results[1:])
    return _found(results, ar1, ar2)


@composed(np.setxor1d)
def _setxor1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Array:
    ar1, ar2 = as_array(ar1), as_array(ar2)
    return _found(np.setxor1d(value_of(ar1), value_of(ar2), assume_unique), ar1, ar2)


@composed(np.setdiff1d)
def _setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Array:
    ar1 = as_array(ar1).ravel() if assume_unique else np.unique(as_array(ar1))
    keep = np.isin(value_of(ar1), value_of(as_array(ar2)), assume_unique, invert=True)
    return np.compress(keep, ar1)
