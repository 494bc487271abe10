"""np.pad. Axes are padded one after another, so a corner comes from the padding beside it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dualad._dual import as_array, holds_duals, operand, plain
from dualad._rules.arrays.results import at_axis
from dualad._rules.formulas import valued
from dualad._rules.kinds import composed
from dualad._tangents import iota
from dualad._tangents.numeric import Array, Real
from dualad._types import Integers

_STATISTICS: dict[str, Callable[..., Array]] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
}


@composed(np.pad)
def _pad(array: ArrayLike, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Array:
    array = as_array(array)
    if callable(mode):
        return _by_function(array, pad_width, mode, kwargs)
    kwargs = {name: operand(x) if holds_duals(x) else x for name, x in kwargs.items()}
    options = {name: plain(x) for name, x in kwargs.items()}
    mode = "constant" if mode == "empty" and not kwargs else mode
    value = np.pad(plain(array), pad_width, mode, **options)

    def formula() -> Array:
        x = array
        for axis, widths in enumerate(_widths(pad_width, array.ndim)):
            x = _pad_axis(x, axis, widths, mode, kwargs) if any(widths) else x
        return x

    return valued(value, formula)


def _widths(pad_width: ArrayLike | dict[int, Integers], ndim: int) -> list[list[int]]:
    if isinstance(pad_width, dict):
        widths = np.zeros((ndim, 2), int)
        for axis, width in pad_width.items():
            widths[axis] = width
        return widths.tolist()
    return np.broadcast_to(pad_width, (ndim, 2)).tolist()


def _pad_axis(
    x: Array, axis: int, widths: list[int], mode: Any, options: dict[str, ArrayLike]
) -> Array:
    n = x.shape[axis]

    def option(name: str, default: int, side: int) -> Real:
        chosen = options.get(name)
        return default if chosen is None else np.broadcast_to(chosen, (x.ndim, 2))[axis, side]

    def edge(side: int, length: int = 1) -> Array:
        return x[at_axis(axis, slice(max(n - length, 0), n) if side else slice(length))]

    def column(weights: np.ndarray) -> np.ndarray:
        return weights.reshape(-1, *[1] * (x.ndim - axis - 1))

    def ramp(side: int) -> Array:
        share = column(np.linspace(0, 1, widths[side], endpoint=False)[:: -1 if side else 1])
        return share * edge(side) + (1 - share) * option("end_values", 0, side)

    def statistic(side: int) -> Array:
        length = int(np.round(option("stat_length", n, side)))
        return _STATISTICS[mode](edge(side, length), axis, keepdims=True)

    if mode == "constant":
        return _between(x, axis, widths, lambda side: option("constant_values", 0, side))
    if mode == "linear_ramp":
        return _between(x, axis, widths, ramp)
    if mode in _STATISTICS:
        return _between(x, axis, widths, statistic)
    even = x[at_axis(axis, np.pad(iota(n), widths, mode))]
    if options.get("reflect_type") != "odd" or n == 1:
        return even
    # Odd reflection is linear: each entry is plus or minus its even twin, plus multiples of the
    # two ends. Padding the unit vectors of the ends gives those multiples.
    period = n - 1 if mode == "reflect" else n
    sign = 1 - 2 * (np.arange(-widths[0], n + widths[1]) // period % 2)
    total = column(sign) * even
    for side, unit in enumerate([np.eye(1, n)[0], np.eye(1, n, n - 1)[0]]):
        odd = np.pad(unit, widths, mode, reflect_type="odd")
        total = total + column(odd - sign * np.pad(unit, widths, mode)) * edge(side)
    inner = np.pad(np.ones(n, bool), widths)
    return np.where(column(inner), even, total)


def _between(x: Array, axis: int, widths: list[int], fill: Callable[[int], Real]) -> Array:
    def border(side: int) -> list[Array]:
        shape = (*x.shape[:axis], widths[side], *x.shape[axis + 1 :])
        return [np.broadcast_to(fill(side), shape)] if widths[side] else []

    return np.concatenate([*border(0), x, *border(1)], axis)


def _by_function(
    array: Array, pad_width: Integers, function: Callable[..., object], kwargs: dict[str, object]
) -> Array:
    padded = np.pad(array, pad_width)
    for axis, widths in enumerate(_widths(pad_width, array.ndim)):
        lines = np.moveaxis(padded, axis, -1)
        for index in np.ndindex(lines.shape[:-1]):
            function(lines[(*index, ...)], tuple(widths), axis, kwargs)
    return padded
