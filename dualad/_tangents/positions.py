"""Arrays of flat positions. Those that are slices of one shared range are recognized as such."""

import weakref
from collections.abc import Callable

import numpy as np

Shape = tuple[int, ...]

_KEPT = 2**21  # a longer range lives only as long as its views
_SHORT_LOOP = 8  # NumPy is slow when its inner loop is shorter
_ranges = [np.arange(2**15)]
_longest: Callable[[], np.ndarray | None] = weakref.ref(_ranges[0])


def iota(n: int) -> np.ndarray:
    """arange(n), as a view of a shared array that nobody may write to."""
    global _longest
    whole = _ranges[-1] if n <= len(_ranges[-1]) else _longest()
    if whole is None or len(whole) < n:
        whole = np.arange(1 << (n - 1).bit_length() if n <= _KEPT else n)
        _longest = weakref.ref(whole)
        if n <= _KEPT:
            _ranges.append(whole)
    return whole[:n]


def is_strided(index: np.ndarray) -> bool:
    """Whether `index` is a view of `iota`, and so is known by its start, shape and strides."""
    base = index.base
    if base is None:
        return False
    return base is _ranges[-1] or base is _longest() or any(base is whole for whole in _ranges)


def is_run(index: np.ndarray) -> bool:
    """Whether `index` is known to count up by one, in C order."""
    return is_strided(index) and index.flags.c_contiguous


def in_step(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two indices of one shape are known to differ by a constant."""
    return a.strides == b.strides and is_strided(a) and is_strided(b)


def agreeing(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """a == b, for indices that broadcast."""
    short = a.ndim > 1 and a.shape != b.shape and max(a.shape[-1], b.shape[-1]) < _SHORT_LOOP
    return np.equal(a, b, order="F" if short else "K")


def view_at(target: np.ndarray, index: np.ndarray) -> np.ndarray | None:
    """target[index] as a view of the C-ordered `target`, if `index` is slices with no repeats."""
    if not is_strided(index) or not index.size or not target.size:
        return None
    if index.flags.c_contiguous:
        start = index.item(0)
        return target[start : start + index.size].reshape(index.shape + target.shape[1:])
    reach = 0
    for stride, length in sorted(zip(map(abs, index.strides), index.shape)):
        if length > 1 and stride <= reach:
            return None
        reach += stride * (length - 1)
    step = target.strides[0]
    strides = tuple(s // index.itemsize * step for s in index.strides) + target.strides[1:]
    shape = index.shape + target.shape[1:]
    return np.ndarray(shape, target.dtype, target.data, index.item(0) * step, strides)


def unravel(positions: np.ndarray, shape: Shape) -> tuple[np.ndarray, ...]:
    """np.unravel_index, which in NumPy 2.4.6 is wrong past entry 8192 of a column of positions."""
    if positions.ndim < 2:
        return np.unravel_index(positions, shape)
    return tuple([i.reshape(positions.shape) for i in np.unravel_index(positions.ravel(), shape)])
