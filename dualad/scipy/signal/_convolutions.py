"""Convolutions. Every mode is a window in the middle of the full result."""

from collections.abc import Sequence

import numpy as np
import scipy.signal
from scipy.fft import next_fast_len
from scipy.signal import choose_conv_method

from dualad._dual import as_array, plain
from dualad._rules.reductions.lanes import axes_of
from dualad._tangents.numeric import Array
from dualad._types import Axis
from dualad.scipy._shared.boundaries import extended
from dualad.scipy._shared.convolution import convolved
from dualad.scipy._shared.results import revalued
from dualad.scipy._shared.wrapping import Function, wraps

_BOUNDARIES = {"fill": "constant", "pad": "constant", "wrap": "wrap", "circular": "wrap"}


def _convolution(u: Array, v: Array, mode: str, method: str, value: np.ndarray) -> Array:
    if not u.ndim:
        return revalued(u * v, value)
    if method == "auto":
        method = choose_conv_method(plain(u), plain(v), mode)
    if method == "fft":
        return _by_fft(u, v, range(u.ndim), value)
    start = [(m + n - 1 - kept) // 2 for m, n, kept in zip(u.shape, v.shape, value.shape)]
    return convolved(u, v, start, value.shape, value)


def _by_fft(u: Array, v: Array, axes: Sequence[int], value: np.ndarray) -> Array:
    """The other axes broadcast, which is also what a convolution with one entry does."""
    if not value.size:
        return value
    full = {a: u.shape[a] + v.shape[a] - 1 for a in axes if min(u.shape[a], v.shape[a]) > 1}
    if full:
        real = value.dtype.kind != "c"
        there, back = (np.fft.rfftn, np.fft.irfftn) if real else (np.fft.fftn, np.fft.ifftn)
        where = [next_fast_len(n, real) for n in full.values()], list(full)
        y = back(there(u, *where) * there(v, *where), *where)
    else:
        y = u * v
    start = [(full.get(a, y.shape[a]) - n) // 2 for a, n in enumerate(value.shape)]
    return revalued(y[tuple(slice(i, i + n) for i, n in zip(start, value.shape))], value)


@wraps(scipy.signal.convolve)
def convolve(by_scipy: Function, in1: Array, in2: Array, mode: str, method: str) -> Array:
    """`scipy.signal.convolve`, in both arrays.

    >>> dualad.grad(lambda taps: convolve([1.0, 2.0, 4.0], taps, "valid").sum())(np.ones(2))
    array([6., 3.])
    """
    return _convolution(as_array(in1), as_array(in2), mode, method, by_scipy())


@wraps(scipy.signal.correlate)
def correlate(by_scipy: Function, in1: Array, in2: Array, mode: str, method: str) -> Array:
    """`scipy.signal.correlate`, in both arrays.

    >>> dualad.grad(lambda taps: correlate([1.0, 2.0, 4.0], taps, "valid").sum())(np.ones(2))
    array([3., 6.])
    """
    value = by_scipy()
    return _convolution(as_array(in1), np.flip(as_array(in2)).conj(), mode, method, value)


@wraps(scipy.signal.fftconvolve)
def fftconvolve(by_scipy: Function, in1: Array, in2: Array, mode: str, axes: Axis) -> Array:
    """`scipy.signal.fftconvolve`, in both arrays.

    >>> dualad.grad(lambda taps: fftconvolve([1.0, 2.0, 4.0], taps).sum())(np.ones(2))
    array([7., 7.])
    """
    value, u = by_scipy(), as_array(in1)
    return _by_fft(u, as_array(in2), axes_of(u, axes), value)


@wraps(scipy.signal.convolve2d)
def convolve2d(
    by_scipy: Function, in1: Array, in2: Array, mode: str, boundary: str, fillvalue: Array
) -> Array:
    """`scipy.signal.convolve2d`, in both arrays and in `fillvalue`.

    >>> image = np.arange(6.0).reshape(2, 3)
    >>> dualad.grad(lambda k: convolve2d(image, k, "same", "wrap").sum())(np.ones((1, 2)))
    array([[15., 15.]])
    """
    value, u, v = by_scipy(), as_array(in1), as_array(in2)
    if mode != "valid" and value.size:
        fill, boundary = as_array(fillvalue).reshape(()), _BOUNDARIES.get(boundary, "reflect")
        for axis, (length, taps, kept) in enumerate(zip(u.shape, v.shape, value.shape)):
            start = (length + taps - 1 - kept) // 2
            u = extended(u, axis, start + 1 - taps, start + kept, boundary, fill)
    return _convolution(u, v, "valid", "direct", value)
