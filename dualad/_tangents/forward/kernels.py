"""Array loops that keep their temporaries in the cache."""

import math
from types import EllipsisType

import numpy as np
from numpy.typing import DTypeLike

from dualad._tangents.numeric import Number, Shape, expand
from dualad._tangents.thresholds import BLOCK


def add_scaled(target: np.ndarray, scale: Number, x: np.ndarray) -> None:
    """target += scale * x, with a temporary small enough to stay in the cache."""
    if scale == 1:
        target += x
    elif scale == -1:
        target -= x
    elif x.size <= BLOCK or x.shape != target.shape or not x.flags.c_contiguous:
        target += x * scale
    else:
        step = max(BLOCK * len(x) // x.size, 1)
        for start in range(0, len(x), step):
            target[start : start + step] += x[start : start + step] * scale


def interleaved(
    parts: list[tuple[Number, np.ndarray]], shape: Shape, dtype: DTypeLike
) -> np.ndarray:
    """Each scale * x, stacked along a new last axis in blocks that stay in the cache."""
    out = np.empty((*shape, len(parts)), dtype)
    blocks: list[slice | EllipsisType] = [...]
    if shape and out.size > 4 * BLOCK:
        step = max(2 * BLOCK * shape[0] // out.size, 2048 * shape[0] // math.prod(shape), 1)
        blocks = [slice(start, start + step) for start in range(0, shape[0], step)]
        parts = [(scale, expand(x, shape)) for scale, x in parts]
    for block in blocks:
        target = out[block]
        for slot, (scale, x) in enumerate(parts):
            if scale == 1:
                target[..., slot] = x[block]
            else:
                np.multiply(x[block], scale, out=target[..., slot])
    return out
