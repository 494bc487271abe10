"""Rules for calls that reach dualad only through `dualad.numpy`, because NumPy asks nobody."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided
from numpy.typing import ArrayLike, DTypeLike

from dualad._dual import DualArray, as_array, constant, plain, value_of
from dualad._dual.array import cell_of, view_of
from dualad._dual.registry import RULES, Rule
from dualad._errors import DerivativeLostError
from dualad._tangents.numeric import Array
from dualad._types import Order


def _full_like(a: ArrayLike, *args: Any, **kwargs: Any) -> Array:
    """The prototype may be plain where the fill value varies."""
    dtype = args[1] if len(args) > 1 else kwargs.get("dtype")
    prototype = constant(np.zeros_like(plain(as_array(a)), dtype))
    return RULES[np.full_like](prototype, *args, **kwargs)


def _asarray_chkfinite(a: ArrayLike, dtype: DTypeLike | None = None, order: Order = None) -> Array:
    array = RULES[np.asarray](a, dtype, order)
    np.asarray_chkfinite(value_of(array))
    return array


def _as_strided(x: ArrayLike, *args: Any, **kwargs: Any) -> Array:
    """A view finds its tangents by its address and strides, so these must meet whole entries."""
    x = as_array(x)
    value = as_strided(plain(x), *args, **kwargs)
    if not isinstance(x, DualArray):
        return value
    whole = cell_of(x).value
    if not whole.flags.forc or any(stride % whole.itemsize for stride in value.strides):
        raise DerivativeLostError("as_strided can follow a derivative only over whole entries.")
    (low, high), (start, end) = byte_bounds(whole), byte_bounds(value)
    if value.size and (start < low or end > high):
        raise ValueError("as_strided reaches outside the array's memory.")
    return view_of(x, value)


UNDISPATCHED: dict[Any, Rule] = {
    np.full_like: _full_like,
    np.asarray_chkfinite: _asarray_chkfinite,
    as_strided: _as_strided,
}
