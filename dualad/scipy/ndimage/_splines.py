"""An image as a spline on the grid of its pixels, differentiated in the image and the points."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.ndimage import spline_filter1d

from dualad._dual import value_of, varies
from dualad._dual.operands import order_of
from dualad._tangents.numeric import Array, Shape
from dualad.scipy._shared.boundaries import extended, period
from dualad.scipy._shared.linear import Operator, applied
from dualad.scipy._shared.results import revalued
from dualad.scipy._shared.wrapping import Function

_MARGIN = 12  # the pixels that SciPy adds before the prefilter, in the modes below
_NEEDS_MARGIN = "nearest", "grid-constant"
_MIRRORED = "mirror", "constant", "wrap", "grid-constant"  # as the prefilter takes the ends
_SHORT = 24  # up to this length, SciPy's prefilter is symmetric to fewer than 16 digits
_BLOCK = 2**16  # weights that are made at once, so that they stay in the cache


def prefilter_of(shape: Shape, order: int, mode: str) -> Operator:
    """From pixels to coefficients. It is symmetric, once mirrored ends are counted half."""

    def along(x: np.ndarray, axis: int) -> np.ndarray:
        return spline_filter1d(x, order, axis, mode=mode)

    def back(g: np.ndarray, axis: int) -> np.ndarray:
        length = g.shape[axis]
        if length <= _SHORT:
            return (g.swapaxes(axis, -1) @ along(np.eye(length), 0)).swapaxes(axis, -1)
        if mode not in _MIRRORED:
            return along(g, axis)
        share = np.r_[0.5, np.ones(length - 2), 0.5].reshape(-1, *(1,) * (-1 - axis))
        return along(g / share, axis) * share

    axes = range(-len(shape), 0)
    return Operator(
        lambda x: functools.reduce(along, axes, x),
        lambda g: functools.reduce(back, axes, g),
        shape,
        shape,
        stacked=True,
    )


@functools.cache
def _pieces(order: int, degree: int) -> np.ndarray:
    """Row j is the polynomial that weighs neighbour j, after `degree` derivatives, over degree!.

    It is a piece of the B-spline: the sum of (-1)^k C(order + 1, k) max(x - k, 0)^order / order!.
    """
    table = np.zeros((order + 1, order + 1))
    for j, power in np.ndindex(table.shape):
        for k in range(order + 1 - j):
            table[j, power] += (
                (-1) ** k * math.comb(order + 1, k) * (order - j - k) ** (order - power)
            )
    factors = [math.comb(order, power) * math.comb(power, degree) for power in range(order + 1)]
    return (table * factors)[:, degree:] / math.factorial(order)


def sampling(
    shape: Shape, order: int, corners: np.ndarray, fractions: list[np.ndarray], degrees: list[int]
) -> Operator:
    """From the coefficients to one Taylor coefficient of the spline at each point.

    `corners` has the flat position of each point's first neighbour, and `fractions` says for each
    axis how far the point lies through its cell.
    """
    size, flat = math.prod(shape), corners.ravel()
    offsets = np.ravel_multi_index(tuple(np.indices((order + 1,) * len(shape))), shape).ravel()

    def blocks(count: int) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        step = max(_BLOCK // (count * len(offsets)), 1)
        for first in range(0, len(flat), step):
            block, factors = slice(first, first + step), []
            for fraction, degree in zip(fractions, degrees):
                powers = [np.ones(len(flat[block]))]
                for _ in range(order - degree):
                    powers.append(powers[-1] * fraction[block])
                factors.append(_pieces(order, degree) @ powers)
            weights = functools.reduce(
                lambda a, b: (a[:, None] * b).reshape(-1, b.shape[1]), factors
            )
            yield block, offsets[:, None] + flat[block], weights

    def gather(c: np.ndarray) -> np.ndarray:
        c, y = np.ascontiguousarray(c, float).reshape(-1, size), np.empty((len(c), len(flat)))
        for block, at, weights in blocks(len(c)):
            y[:, block] = np.einsum("skp,kp->sp", c.take(at, 1), weights)
        return y

    def spread(g: np.ndarray) -> np.ndarray:
        g, c = g.reshape(len(g), 1, -1), np.zeros(len(g) * size)
        for block, at, weights in blocks(len(g)):
            if len(g) > 1:
                at = at + size * np.arange(len(g))[:, None, None]
            np.add.at(c, at.ravel(), (g[..., block] * weights).ravel())
        return c

    nbytes = flat.nbytes * (1 + len(shape))
    return Operator(gather, spread, shape, corners.shape, stacked=True, nbytes=nbytes)


def interpolated(
    call: Function,
    x: Array,
    points: Sequence[Array],
    order: int,
    mode: str,
    cval: Array,
    prefilter: bool,
) -> Array:
    """The derivatives of x at the points, which are given as one array for each of its last axes.

    `call(input=...)` is SciPy's function at the same points. It settles on which side of a jump
    each one lies, since that may depend on how SciPy rounds.
    """
    axes, grid = range(-len(points), 0), x.shape[-len(points) :]
    if order == 0:
        numbers = np.arange(float(math.prod(grid))).reshape(grid)
        at = call(input=numbers, cval=-1.0, output=np.intp)
        return np.where(at < 0, cval, x.reshape(*x.shape[: axes[0]], -1)[..., at])
    places = [np.asarray(value_of(p), float) for p in points]
    inside = functools.reduce(np.logical_and, map(np.isfinite, places))
    if mode == "constant":
        inside = call(input=np.ones(grid, np.uint8), order=0, cval=0.0).view(bool)
    elif mode == "wrap":  # the first pixel and the last one share a place
        places = [call(input=ramp, order=1, cval=0.0) for ramp in np.indices(grid, float)]
    if prefilter and order > 1:
        if mode in _NEEDS_MARGIN:
            places = [place + _MARGIN for place in places]
            fill = cval if x.dtype.kind in "fc" else np.array(value_of(cval)).astype(x.dtype)
            for axis in axes:
                x = extended(x, axis, -_MARGIN, grid[axis] + _MARGIN, mode, fill)
        x = applied(x, prefilter_of(x.shape[axes[0] :], order, mode))
    corners, fractions = np.zeros(inside.shape, np.intp), []
    for axis, place in zip(axes, places):
        x, first, fraction = _cells(x, axis, place, order, mode, cval)
        corners = corners * x.shape[axis] + first
        fractions.append(np.broadcast_to(fraction, inside.shape).ravel())
    operator = functools.partial(sampling, x.shape[axes[0] :], order, corners, fractions)
    y = _expansion(x, points, order, operator)
    return y if inside.all() else np.where(inside, y, cval)


def _cells(
    x: Array, axis: int, place: np.ndarray, order: int, mode: str, cval: Array
) -> tuple[Array, np.ndarray, np.ndarray]:
    """x as far as the points reach, each one's first neighbour in it, and its place in the cell."""
    length, bounded = x.shape[axis], mode in ("constant", "wrap")
    if not np.isfinite(place).all():
        place = np.where(np.isfinite(place), place, 0.0)
    place = (place.clip(0, length - 1) if bounded else place) - (order - 1) / 2
    first = np.floor(place)
    if bounded and order == 1:  # the last pixel takes its slope from inside the image
        first = np.minimum(first, length - 2)
    fraction = place - first
    mode = "mirror" if bounded else mode
    repeat = period(length, mode)
    if not repeat:
        first = first.clip(-order - 1, length)
    elif first.min() < -repeat or np.ptp(first) > repeat or first.max() > 2 * repeat:
        first %= repeat
    start, stop = int(first.min()), int(first.max()) + order + 1
    return extended(x, axis, start, stop, mode, cval), (first - start).astype(np.intp), fraction


def _expansion(c: Array, points: Sequence[Array], order: int, operator: Function) -> Array:
    """The Taylor series about the points' values, as far as their derivatives reach.

    Each coefficient is a constant linear map of c, and each step away has the value zero.
    """
    steps = {a: revalued(p, np.zeros(np.shape(p))) for a, p in enumerate(points) if varies(p)}
    reach, total = order_of(*points), order_of(c, *points)
    itself = operator([0] * len(points))
    shape = c.shape[: -len(points)] + itself.target
    # The value is not used. Zeros in its place would make each sum look for terms that cancel.
    y = applied(c, itself, np.ones(shape, np.result_type(c.dtype, float)))
    for degree in range(1, reach + 1):
        for along in itertools.combinations_with_replacement(steps, degree):
            degrees = [along.count(axis) for axis in range(len(points))]
            if max(degrees) <= order:
                term = applied(value_of(c) if degree == total else c, operator(degrees))
                y = y + math.prod((steps[axis] for axis in along), start=term)
    return y
