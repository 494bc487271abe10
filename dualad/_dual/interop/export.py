"""What NumPy gets when it insists on an ndarray."""

from __future__ import annotations

import warnings

import numpy as np
from numpy.typing import DTypeLike

from dualad._dual import operands
from dualad._dual.array import DualArray
from dualad._dual.interop.departures import note_departure
from dualad._dual.interop.pandas_entries import for_pandas
from dualad._dual.registry import varying_sparse
from dualad._dual.scalar import refuse_complex_objects
from dualad._errors import BUFFER_ADVICE, VALUE_ADVICE, DenseFallbackWarning, DerivativeLostError
from dualad._frames import caller

_LARGE = 10_000


def to_ndarray(x: DualArray, dtype: DTypeLike | None, copy: bool | None) -> np.ndarray:
    asker = caller(2)
    if asker.wants_a_product():
        return np.empty((), object)
    if not x._tags():
        result = np.array(x._value, dtype, copy=copy)
        if result is x._value:
            x._cell.exported = True
        return result
    if asker.function == "as_strided":  # it does not dispatch, and would read the wrong memory
        raise DerivativeLostError(
            "as_strided cannot follow a derivative. Use slices, np.broadcast_to or "
            "np.lib.stride_tricks.sliding_window_view."
        )
    kind = "O" if dtype is None else np.dtype(dtype).kind
    if kind in "biu":
        return operands.value_of(x).astype(dtype)
    if asker.is_in_sparse() and asker.function != "dot":  # which only looks, and goes on to A @ x
        return varying_sparse().as_data(x)
    if kind != "O" or copy is False:
        raise DerivativeLostError(
            "Converting a Dual to a plain ndarray, or writing it into one, would drop its "
            "derivative. If this is np.asarray(x, dtype=float), leave it out or pass like=x. "
            f"If it is a write: {BUFFER_ADVICE} {VALUE_ADVICE}"
        )
    if x.dtype.kind == "c":
        raise refuse_complex_objects()
    if x.size > _LARGE:
        warnings.warn(
            f"np.asarray or np.array turned a Dual into an object array of {x.size} scalars, which "
            "is slow. Write A @ x for A.dot(x), or use dualad.numpy or dualad.adopt.",
            DenseFallbackWarning,
            stacklevel=3,
        )
    note_departure(x)
    objects = np.empty_like(x._value, object)
    objects[...] = np.fromiter(x.ravel(), object, x.size).reshape(x.shape)
    if asker.module.startswith("pandas."):
        return for_pandas(objects, asker.function)
    objects.flags.writeable = bool(copy)  # a write to a snapshot would not reach x
    return objects
