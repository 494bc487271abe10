"""A window of a convolution in any number of dimensions. Its adjoints are such windows too."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dualad._dual import value_of, varies
from dualad._dual.context import capturable
from dualad._dual.operands import order_of
from dualad._rules.kinds import multilinear, primitive
from dualad._tangents import LinearMap, Tangent
from dualad._tangents.numeric import Array, Shape
from dualad.scipy._shared.boundaries import extended
from dualad.scipy._shared.results import revalued

# A kernel within both limits is a sum of shifted slices, which keeps a Jacobian sparse and costs
# a few times the compiled loop. They admit the usual stencils, up to 5 by 5 and 3 by 3 by 3.
_STENCIL_WIDTH, _STENCIL_TAPS = 9, 27
_FEW_ORDERS = 2  # beyond which it pays to compute the value again, as a product of two series
_WASTE = 4  # sums for each one that is wanted, from which a dot product for each is quicker


@capturable
def convolved(
    u: Array, v: Array, start: Sequence[int], shape: Shape, value: np.ndarray | None = None
) -> Array:
    """y[i] = sum over k of u[start + i - k] v[k], with zeros outside. `value` is y, if known."""
    if min(order_of(u), order_of(v)) <= _FEW_ORDERS:
        return _convolved(u, v, start, shape, value)
    y = multilinear(
        lambda u, v: convolved(u, v, start, shape),
        (u, v),
        lambda i, factors: _tangent(factors[i], factors[1 - i], start, shape),
    )
    return y if value is None else revalued(y, value)


@primitive(inputs=2, role="product")
def _convolved(
    u: Array, v: Array, start: Sequence[int], shape: Shape, value: np.ndarray | None
) -> object:
    if varies(u) or varies(v):
        y = convolved(u, v, start, shape, value)
    else:
        y = _with_gaps(u, v, start, shape) if value is None else value

    def tangent_of(du: Tangent | None, dv: Tangent | None) -> Tangent:
        first, *rest = [_tangent(t, c, start, shape) for t, c in ((du, v), (dv, u)) if t]
        return sum(rest, first)

    return y, tangent_of


def _tangent(t: Tangent, c: Array, start: Sequence[int], shape: Shape) -> Tangent:
    if not t.size or not c.size or 0 in shape:
        return t.tag.zero(shape)
    c, source = c.copy(), t.shape
    if max(c.shape) <= _STENCIL_WIDTH and c.size <= t.size:
        taps = np.argwhere(np.ones(c.shape) if varies(c) else c)
        if 0 < len(taps) <= _STENCIL_TAPS:
            return _stencil(t, c, taps.tolist(), start, shape)
    back = [n - 1 - first for n, first in zip(c.shape, start)]

    def convolve(d: Array) -> Array:
        return convolved(d, c[None], (0, *start), (len(d), *shape))

    def adjoint(g: Array) -> Array:
        return convolved(g, np.flip(c).conj()[None], (0, *back), (len(g), *source))

    is_complex = c.dtype.kind == "c" or None
    return t.apply(LinearMap(convolve, adjoint, shape, 0, is_complex, value_of(c).nbytes))


def _stencil(
    t: Tangent, c: Array, taps: list[list[int]], start: Sequence[int], shape: Shape
) -> Tangent:
    corner = []
    for axis, (first, n, length) in enumerate(zip(start, shape, t.shape)):
        before, after = max(c.shape[axis] - 1 - first, 0), max(first + n - length, 0)
        if before or after:
            wider = (*t.shape[:axis], before + length + after, *t.shape[axis + 1 :])
            t = t.tag.concatenate(wider, [(before, None), (length, t), (after, None)], axis)
        corner.append(first + before)
    terms = (
        t[tuple(slice(i - k, i - k + n) for i, k, n in zip(corner, tap, shape))] * c[tuple(tap)]
        for tap in taps
    )
    return sum(terms, next(terms))


def _with_gaps(u: np.ndarray, v: np.ndarray, start: Sequence[int], shape: Shape) -> np.ndarray:
    """Zero times NaN is zero here, so that missing data spoils only the results that use it."""
    with np.errstate(all="ignore"):
        y = _summed(u, v, start, shape)
        if np.isfinite(y).all():
            return y
        gaps = ~np.isfinite(u), ~np.isfinite(v)
        met = _summed(gaps[0], v != 0, start, shape) + _summed(u != 0, gaps[1], start, shape)
        rest = _summed(np.where(gaps[0], 0, u), np.where(gaps[1], 0, v), start, shape)
    return np.where(met, y, rest)


def _summed(u: np.ndarray, v: np.ndarray, start: Sequence[int], shape: Shape) -> np.ndarray:
    """By direct sums. Those of `scipy.ndimage` would drop every weight below 2e-16."""
    u, v = (u, v) if u.size >= v.size else (v, u)
    dtype = np.result_type(u, v, float)
    if not v.size or 0 in shape:
        return np.zeros(shape, dtype)
    for axis, first in enumerate(start):
        if u.shape[axis] == 1 < v.shape[axis]:  # a stack of kernels, which no sum mixes
            kernels = np.split(extended(v, axis, first, first + shape[axis]), shape[axis], axis)
            y, at = np.zeros(shape, dtype), (*start[:axis], 0, *start[axis + 1 :])
            for kernel, part in zip(kernels, np.split(y, shape[axis], axis)):
                if kernel.any():  # many directions leave a kernel as it is
                    part[...] = _summed(u, kernel, at, part.shape)
            return y
    for axis, first in enumerate(start):
        u = extended(u, axis, first + 1 - v.shape[axis], first + shape[axis])
    # The compiled loops run along the last axis, so that should be the kernel's longest.
    longest = max(range(v.ndim), key=lambda axis: (v.shape[axis], axis))
    u, v = (
        np.ascontiguousarray(x.swapaxes(longest, -1), dtype) for x in (u, np.flip(v).conjugate())
    )
    if u.size > _WASTE * math.prod(shape):
        y = np.vecdot(v, sliding_window_view(u, v.shape)).sum(tuple(range(u.ndim, 2 * u.ndim - 1)))
    else:
        y = _by_rows(u, v)
    return y.swapaxes(longest, -1)


def _by_rows(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """The "valid" correlation. Each row of v slides along all of u, laid out as one line."""
    if u.size == u.shape[-1]:
        return np.correlate(u.ravel(), v.ravel()).reshape(*u.shape[:-1], -1)
    line, total = u.ravel(), np.zeros(u.size, u.dtype)
    span = u.size - np.ravel_multi_index([n - 1 for n in v.shape], u.shape)
    for row in np.ndindex(v.shape[:-1]):
        first = np.ravel_multi_index((*row, 0), u.shape)
        total[:span] += np.correlate(line[first : first + span + v.shape[-1] - 1], v[row])
    return total.reshape(u.shape)[tuple(slice(m - n + 1) for m, n in zip(u.shape, v.shape))]
