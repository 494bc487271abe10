"""Functions that call another function along axes."""

from collections.abc import Callable

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from dualad._dual import as_array, constant
from dualad._rules.kinds import composed, delegates
from dualad._tangents.numeric import Array

delegates(np.apply_over_axes)


@composed(np.apply_along_axis)
def _apply_along_axis(
    func1d: Callable[..., Array], axis: int, arr: Array, *args: object, **kwargs: object
) -> Array:
    axis = normalize_axis_index(axis, arr.ndim)
    lines = np.moveaxis(arr, axis, -1)
    loops = lines.shape[:-1]
    if 0 in loops:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    # Each result is copied at once, since the function may go on to reuse its memory.
    results = [
        as_array(func1d(lines[*at, ...], *args, **kwargs)).copy() for at in np.ndindex(loops)
    ]
    shape, dtype = results[0].shape, results[0].dtype
    results = [x if x.shape == shape else np.broadcast_to(x, shape) for x in results]
    whole = np.stack([x.astype(dtype, copy=False) for x in results]).reshape(loops + shape)
    return np.moveaxis(constant(whole), range(-len(shape), 0), range(axis, axis + len(shape)))
