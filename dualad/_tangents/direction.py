"""The generic direction, along which a tangent is sampled to see how large it is."""

from collections.abc import Sequence

import numpy as np

from dualad._tangents.numeric import Array, generic, raw


def typical_sizes(x: Array) -> np.ndarray:
    """The size of each entry. A zero has that of the largest, or else 1."""
    size = np.nan_to_num(abs(np.asarray(raw(x))).astype(float), posinf=0)
    return np.where(size > 0, size, size.max(initial=0) or 1.0)


def generic_direction(inputs: Sequence[Array]) -> list[np.ndarray]:
    """A fixed direction with no pattern, in which each input moves by about its own size."""
    numbers = generic((2, sum(x.size for x in inputs)))
    direction, start = [], 0
    for x in inputs:
        real, imag = numbers[:, start : start + x.size].reshape((2, *x.shape))
        unit = real + 1j * imag if x.dtype.kind == "c" else real
        direction.append(np.asarray(typical_sizes(x) * unit))
        start += x.size
    return direction
