"""Resampling. Each function only says where in the image its results are read."""

import functools
from typing import TypedDict, Unpack

import numpy as np
import scipy.ndimage
from scipy.special import cosdg, sindg

from dualad._dual import as_array
from dualad._tangents.numeric import Array, Shape
from dualad.scipy._shared.wrapping import Function
from dualad.scipy.ndimage._outputs import per_axis, wraps_with_output
from dualad.scipy.ndimage._splines import interpolated


class _Spline(TypedDict):
    order: int
    mode: str
    cval: Array
    prefilter: bool


def _grid(shape: Shape) -> tuple[np.ndarray, ...]:
    return np.indices(shape, float, sparse=True)


@wraps_with_output(scipy.ndimage.map_coordinates)
def map_coordinates(
    call: Function, value: np.ndarray, input: Array, coordinates: Array, **spline: Unpack[_Spline]
) -> Array:
    """`scipy.ndimage.map_coordinates`, in the image, the coordinates and `cval`.

    >>> dualad.derivative(lambda t: map_coordinates([0.0, 1.0, 4.0], [[t]], order=1))(1.5)
    array([3.])
    """
    return interpolated(call, input, [as_array(row) for row in coordinates], **spline)


@wraps_with_output(scipy.ndimage.shift)
def shift(
    call: Function, value: np.ndarray, input: Array, shift: Array, **spline: Unpack[_Spline]
) -> Array:
    """`scipy.ndimage.shift`, in the image, the shift and `cval`.

    >>> dualad.derivative(lambda d: shift([0.0, 1.0, 4.0], d, order=1))(0.5)
    array([ 0., -1., -3.])
    """
    moves = [-d for d in per_axis(shift, input.ndim)]  # which wrap around in SciPy if unsigned
    points = [i + d for i, d in zip(_grid(value.shape), moves)]
    return interpolated(call, input, points, **spline)


@wraps_with_output(scipy.ndimage.affine_transform)
def affine_transform(
    call: Function,
    value: np.ndarray,
    input: Array,
    matrix: Array,
    offset: Array,
    output_shape: Shape | None,
    **spline: Unpack[_Spline],
) -> Array:
    """`scipy.ndimage.affine_transform`, in the image, the matrix, the offset and `cval`.

    >>> dualad.derivative(lambda s: affine_transform([0.0, 1.0, 4.0], [[s]], order=1))(0.75)
    array([0., 1., 6.])
    """
    matrix, ndim, grid = as_array(matrix), input.ndim, _grid(value.shape)
    if matrix.ndim == 2 and matrix.shape[1] == ndim + 1:  # in homogeneous coordinates
        matrix, offset = matrix[:ndim, :ndim], matrix[:ndim, ndim]
    points = []
    for axis, (row, start) in enumerate(zip(matrix, per_axis(offset, ndim))):
        terms = [row * grid[axis]] if matrix.ndim == 1 else [m * i for m, i in zip(row, grid)]
        points.append(sum(terms, start))
    return interpolated(functools.partial(call, output_shape=value.shape), input, points, **spline)


@wraps_with_output(scipy.ndimage.rotate)
def rotate(
    call: Function,
    value: np.ndarray,
    input: Array,
    angle: Array,
    axes: tuple[int, int],
    reshape: bool,
    **spline: Unpack[_Spline],
) -> Array:
    """`scipy.ndimage.rotate`, in the image, the angle and `cval`. The result's shape is held.

    >>> ramp = np.tile(np.arange(5.0), (5, 1))
    >>> slope = dualad.derivative(lambda a: rotate(ramp, a, reshape=False, order=1))(0.0)
    >>> print(f"{np.degrees(slope[1, 2]):.6f}")
    1.000000
    """
    plane = sorted(axis % input.ndim for axis in axes)
    i, j = (k - (k.size - 1) / 2 for k in _grid(tuple(value.shape[axis] for axis in plane)))
    row, column = ((input.shape[axis] - 1) / 2 for axis in plane)
    cos, sin = cosdg(angle), sindg(angle)
    points = [row + cos * i + sin * j, column - sin * i + cos * j]
    call, planes = functools.partial(call, axes=(0, 1)), np.moveaxis(input, plane, (-2, -1))
    return np.moveaxis(interpolated(call, planes, points, **spline), (-2, -1), plane)
