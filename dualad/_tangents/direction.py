"""Directions along which a tangent is sampled to see how large it is."""

import math
from collections.abc import Sequence

import numpy as np

from dualad._tangents.carrier import plain, tags_on
from dualad._tangents.numeric import Array, generic

_MOST_ENTRIES = 2**13  # of the largest tangent by which a solver judges its errors
_LEAST_DIRECTIONS = 6  # that it may have even so


def typical_sizes(x: Array) -> np.ndarray:
    """The size of each entry. A zero has that of the largest, or else 1."""
    size = np.nan_to_num(abs(np.asarray(plain(x))).astype(float), posinf=0)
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


def moved_along(point: Sequence[Array], direction: list[np.ndarray], step: float) -> list[Array]:
    """The inputs after a step in a direction, with their dtypes, and scalars where they were."""
    moved = [x + (step * v).astype(x.dtype)[()] for x, v in zip(point, direction)]
    return [np.asarray(y) if type(x) is np.ndarray else y for x, y in zip(point, moved)]


def separate_directions(inputs: Sequence[Array], widest: int) -> list[np.ndarray]:
    """For each input, its moves along several directions, which are on a last axis.

    Each real number has a direction to itself, if arrays of `widest` entries can afford that.
    Otherwise neighbours of like size share one, and move alike, so that a large input never hides
    a small one.
    """
    values = [np.asarray(plain(x)).ravel() for x in inputs]
    sizes = abs(np.concatenate([np.repeat(x, 1 + (x.dtype.kind == "c")) for x in values]))
    outer = {tag for x in inputs for tag in tags_on(x)}
    width = max(widest, 1) * math.prod(tag.count for tag in outer)
    n, count = len(sizes), max(_MOST_ENTRIES // width, _LEAST_DIRECTIONS)
    own = np.arange(n)
    if n > count:
        usual = np.isfinite(sizes) & (sizes > 0)
        decades = np.rint(np.log10(np.where(usual, sizes, 1)))
        decades = np.where(usual, decades - decades.min() + 1, 0)
        own[np.argsort(decades, kind="stable")] = np.arange(n)
        places = np.floor(count / 2 * (own / n + decades / (decades.max() + 1)))
        own = np.unique(places, return_inverse=True)[1]
    moves = np.zeros((n, own.max() + 1))
    moves[np.arange(n), own] = generic((n,))
    directions, start = [], 0
    for x in inputs:
        part = moves[start : (start := start + x.size * (1 + (x.dtype.kind == "c")))]
        part = part[::2] + 1j * part[1::2] if x.dtype.kind == "c" else part
        directions.append(part.reshape((*x.shape, moves.shape[1])))
    return directions
