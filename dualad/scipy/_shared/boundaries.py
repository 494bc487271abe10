"""What lies beyond the ends of an array, under the names that `scipy.ndimage` gives its modes."""

import numpy as np

from dualad._tangents.numeric import Array, Operand

_SAME = {"grid-mirror": "reflect", "grid-wrap": "wrap", "grid-constant": "constant"}


def period(length: int, mode: str) -> int:
    """After how many entries the extension repeats, or 0 if it settles on one value."""
    periods = {"wrap": length, "reflect": 2 * length, "mirror": max(2 * length - 2, 1)}
    return periods.get(_SAME.get(mode, mode), 0)


def _folded(index: np.ndarray, length: int, mode: str) -> np.ndarray:
    if mode == "nearest":
        return index.clip(0, length - 1)
    repeat = period(length, mode)
    index = index % repeat
    return np.where(index < length, index, repeat - index - (mode == "reflect"))


def extended(
    x: Array, axis: int, start: int, stop: int, mode: str = "constant", cval: Operand = 0.0
) -> Array:
    """Entries `start` to `stop` along an axis, where either may lie outside. It may be a view."""
    axis, length, mode = axis % x.ndim, x.shape[axis], _SAME.get(mode, mode)
    before: tuple[slice | np.ndarray, ...] = (slice(None),) * axis
    inside = x[(*before, slice(max(start, 0), max(stop, 0)))]
    if start >= 0 and stop <= length:
        return inside

    def outside(index: np.ndarray) -> Array:
        if mode == "constant":
            return np.broadcast_to(cval, (*x.shape[:axis], len(index), *x.shape[axis + 1 :]))
        return x[(*before, _folded(index, length, mode))]

    ends = np.arange(start, min(stop, 0)), np.arange(max(start, length), stop)
    return np.concatenate([outside(ends[0]), inside, outside(ends[1])], axis)
