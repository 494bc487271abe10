"""Picking entries by index or by condition. What is not picked never reaches the result."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from dualad._dual import as_array, constant, operand, plain, value_of
from dualad._dual.dispatch import write
from dualad._rules.arrays.results import taken
from dualad._rules.formulas import valued
from dualad._rules.kinds import code_of, composed, delegates, moves_data
from dualad._tangents import iota
from dualad._tangents.numeric import Array, Operand
from dualad._types import Integers, Mask

moves_data(np.diagonal, np.diag, np.diagflat)
delegates(np.tril, np.triu)
_along_axis = code_of(np.take_along_axis)

Piece = Operand | Callable[..., Array]


@composed(np.take)
def _take(
    a: ArrayLike,
    indices: Integers,
    axis: int | None = None,
    out: None = None,
    mode: Literal["raise", "wrap", "clip"] = "raise",
) -> Array:
    a, indices = as_array(a), value_of(indices)
    value = plain(a).take(indices, axis, mode=mode)
    return taken(value, a, axis, lambda n: iota(n).take(indices, mode=mode))


@composed(np.compress)
def _compress(condition: Mask, a: ArrayLike, axis: int | None = None, out: None = None) -> Array:
    a, condition = as_array(a), value_of(condition)
    value = np.compress(condition, plain(a), axis)
    return taken(value, a, axis, lambda n: np.flatnonzero(condition))


composed(np.extract)(lambda condition, arr: _take(arr, np.flatnonzero(value_of(condition))))


@composed(np.take_along_axis)
def _take_along_axis(arr: ArrayLike, indices: Array, axis: int | None = -1) -> Array:
    arr = as_array(arr)
    return _along_axis(arr.ravel() if axis is None else arr, value_of(indices), axis or 0)


def _first_match(conditions: Sequence[Mask], choices: Sequence[ArrayLike], default: Any) -> Array:
    for condition, choice in zip(conditions[::-1], choices[::-1]):
        default = np.where(condition, choice, default)
    return default


@composed(np.select)
def _select(
    condlist: Sequence[Mask], choicelist: Sequence[ArrayLike], default: ArrayLike = 0
) -> Array:
    conditions, choices = list(map(value_of, condlist)), list(map(operand, choicelist))
    default = operand(default)
    value = np.select(conditions, list(map(plain, choices)), plain(default))
    return valued(value, lambda: _first_match(conditions, choices, default))


@composed(np.choose)
def _choose(
    a: Integers,
    choices: Sequence[ArrayLike],
    out: None = None,
    mode: Literal["raise", "wrap", "clip"] = "raise",
) -> Array:
    a, choices = value_of(a), list(map(operand, choices))
    value = np.choose(a, list(map(plain, choices)), mode=mode)

    def formula() -> Array:
        which = np.choose(a, range(len(choices)), mode=mode)
        return _first_match([which == i for i in range(len(choices))], choices, 0)

    return valued(value, formula)


@composed(np.piecewise)
def _piecewise(
    x: ArrayLike,
    condlist: Mask | Sequence[Mask],
    funclist: Sequence[Piece],
    *args: object,
    **kw: object,
) -> Array:
    x = as_array(x)
    result = constant(np.zeros_like(plain(x)))
    source, target = np.atleast_1d(x, result)

    def filling(piece: Piece) -> Callable[[np.ndarray], int]:
        def fill(at: np.ndarray) -> int:
            key = np.unravel_index(at, source.shape)
            write(target, key, piece(source[key], *args, **kw) if callable(piece) else piece)
            return 0

        return fill

    # NumPy reads the conditions, and calls each piece with the positions that are its own.
    np.piecewise(iota(x.size).reshape(x.shape), value_of(condlist), list(map(filling, funclist)))  # type: ignore[call-overload]
    return result
