"""Linear filters: extend the image as the mode says, and convolve."""

from collections.abc import Sequence

import numpy as np
import scipy.ndimage
from scipy.ndimage import uniform_filter1d

from dualad._dual import as_array, value_of
from dualad._dual.context import state
from dualad._rules.reductions.lanes import axes_of
from dualad._tangents.numeric import Array
from dualad._types import Axis
from dualad.scipy._shared.boundaries import extended
from dualad.scipy._shared.convolution import convolved
from dualad.scipy._shared.linear import Operator, applied
from dualad.scipy._shared.wrapping import Function, published
from dualad.scipy.ndimage._outputs import per_axis, wraps_with_output

_NO_WIDTH = 1e-15  # SciPy leaves an axis alone unless sigma is greater
_WIDE_BOX = 9  # beyond this size, a running sum is quicker than a convolution


def _filtered(
    x: Array, kernel: Array, before: list[int], mode: str, cval: Array, value: np.ndarray | None
) -> Array:
    """The convolution in which each result reaches `before` entries back along each axis."""
    shape = x.shape
    for axis, (taps, back) in enumerate(zip(kernel.shape, before)):
        x = extended(x, axis, -back, shape[axis] + taps - 1 - back, mode, cval)
    return convolved(x, kernel, [taps - 1 for taps in kernel.shape], shape, value)


def _along(
    x: Array, axis: int, taps: Array, back: int, mode: str, cval: Array, value: np.ndarray | None
) -> Array:
    kernel = taps.reshape([-1 if a == axis else 1 for a in range(x.ndim)])
    return _filtered(x, kernel, [back * (a == axis) for a in range(x.ndim)], mode, cval, value)


def _weighted(name: str, slopes: str) -> Function:
    """`convolve` or `correlate`, which differ by a reflection of the weights about their centre."""

    def rule(
        call: Function,
        value: np.ndarray,
        input: Array,
        weights: Array,
        mode: str,
        cval: Array,
        origin: int | Sequence[int],
        axes: Axis,
    ) -> Array:
        ndim, axes = input.ndim, axes_of(input, axes)
        origins = dict(zip(axes if len(axes) < ndim else range(ndim), per_axis(origin, len(axes))))
        weights = np.expand_dims(as_array(weights), [a for a in range(ndim) if a not in axes])
        centre = [n // 2 + origins.get(a, 0) for a, n in enumerate(weights.shape)]
        if name == "correlate":
            return _filtered(input, np.flip(weights).conj(), centre, mode, cval, value)
        before = [n - 1 - k for n, k in zip(weights.shape, centre)]
        return _filtered(input, weights, before, mode, cval, value)

    doc = f"""`scipy.ndimage.{name}`, in the image, the weights and `cval`.

    >>> dualad.grad(lambda x: {name}(x, [1.0, 2.0, 4.0]).sum())(np.zeros(4))
    array({slopes})
    """
    return wraps_with_output(getattr(scipy.ndimage, name))(published(rule, "ndimage", name, doc))


convolve = _weighted("convolve", "[10.,  7.,  7.,  4.]")
correlate = _weighted("correlate", "[ 4.,  7.,  7., 10.]")


def _gaussian(sigma: Array, order: int, radius: int) -> Array:
    """A Gaussian that sums to 1, or its derivative, by the recurrence of Hermite's polynomials."""
    x, variance = np.arange(-radius, radius + 1), sigma * sigma  # in its own dtype, as in SciPy
    bell = np.exp(-0.5 / variance * x**2)
    lower, taps = 0.0, bell / bell.sum()
    for n in range(order):
        lower, taps = taps, (x * taps + n * lower) / -variance
    return taps


@wraps_with_output(scipy.ndimage.gaussian_filter)
def gaussian_filter(
    call: Function,
    value: np.ndarray,
    input: Array,
    sigma: Array,
    order: int | Sequence[int],
    mode: str | Sequence[str],
    cval: Array,
    truncate: float,
    radius: int | Sequence[int] | None,
    axes: Axis,
) -> Array:
    """`scipy.ndimage.gaussian_filter`, in the image, `sigma` and `cval`. The radius is held.

    >>> def peak(sigma):
    ...     return gaussian_filter(np.eye(41)[20], sigma, radius=20)[20]
    >>> print(f"{dualad.grad(peak)(2.0) / peak(2.0):.6f}")
    -0.500000
    """
    axes = axes_of(input, axes)
    options = zip(axes, *(per_axis(x, len(axes)) for x in (sigma, order, mode, radius)))
    passes = [each for each in options if value_of(each[1]) > _NO_WIDTH]
    for i, (axis, width, nth, edge, reach) in enumerate(passes, 1):
        if reach is None:
            reach = int(value_of(truncate) * float(value_of(width)) + 0.5)
        taps, known = _gaussian(width, nth, reach), value if i == len(passes) else None
        input = _along(input, axis, taps, reach, edge, cval, known)
    return input


def box(size: int, length: int) -> Operator:
    """The means of the first `length` runs of `size` entries, along the last axis."""

    def means(x: np.ndarray) -> np.ndarray:
        return uniform_filter1d(x, size, output=float, origin=-(size // 2))[..., :length]

    def adjoint(g: np.ndarray) -> np.ndarray:
        g = extended(g, -1, 0, length + size - 1)
        return uniform_filter1d(g, size, mode="constant", origin=(size - 1) // 2)

    return Operator(means, adjoint, (length + size - 1,), (length,), stacked=True)


@wraps_with_output(scipy.ndimage.uniform_filter)
def uniform_filter(
    call: Function,
    value: np.ndarray,
    input: Array,
    size: int | Sequence[int],
    mode: str | Sequence[str],
    cval: Array,
    origin: int | Sequence[int],
    axes: Axis,
) -> Array:
    """`scipy.ndimage.uniform_filter`, in the image and `cval`.

    >>> dualad.grad(lambda x: uniform_filter(x, 2)[2])(np.zeros(4))
    array([0. , 0.5, 0.5, 0. ])
    """
    axes = axes_of(input, axes)
    options = (per_axis(x, len(axes)) for x in (value_of(size), mode, origin))
    for axis, width, edge, shift in zip(axes, *options):
        size, length = int(width), input.shape[axis]
        back = size // 2 + shift
        unused = None if state.capture else np.zeros_like(value)  # only a program needs values
        if size > _WIDE_BOX:
            x = extended(input, axis, -back, length + size - 1 - back, edge, cval)
            unused = unused if unused is None else unused.swapaxes(axis, -1)
            x = applied(x.swapaxes(axis, -1), box(size, length), unused)
            input = x.swapaxes(axis, -1)
        elif size > 1:
            input = _along(input, axis, np.full(size, 1 / size), back, edge, cval, unused)
    return input
