"""Duals inside pandas objects, which hold them as arrays of scalars."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dualad._dual.scalar import RealScalar, ordinary, recast
from dualad._errors import VALUE_ADVICE, DerivativeLostError


class Entry(RealScalar):
    """A scalar Dual in a pandas object. One that becomes NaN turns plain, for pandas to skip."""

    __slots__ = ()

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: object, **kwargs: object
    ) -> Any:
        return _entry(getattr(ufunc, method)(*map(_ordinary, inputs), **kwargs))


def _entry(x: object) -> object:
    if not isinstance(x, RealScalar):
        return x
    if math.isnan(x._value):
        return math.nan
    return recast(x, Entry)


def _ordinary(x: object) -> object:
    return ordinary(x) if type(x) is Entry else x


def _operator(name: str) -> Callable[..., object]:
    def method(self: Entry, *others: object) -> object:
        return _entry(getattr(_ordinary(self), name)(*map(_ordinary, others)))

    return method


for _name in "add", "sub", "mul", "truediv", "floordiv", "mod", "pow":
    for _method in f"__{_name}__", f"__r{_name}__":
        setattr(Entry, _method, _operator(_method))


def for_pandas(objects: np.ndarray, function: str) -> np.ndarray:
    """What that function of pandas gets when it converts a varying array into these scalars.

    `frame @ x` never leaves the product to x, so it has to be served.
    """
    if function not in ("dot", "_isna"):
        raise DerivativeLostError(
            "pandas would store a Dual as Python objects, and then leave it out wherever it picks "
            "numeric columns. Keep what varies in an array: a numeric Series or DataFrame beside "
            f"a Dual counts as one, and an xarray.DataArray can wrap a Dual. {VALUE_ADVICE}"
        )
    return np.asarray(np.frompyfunc(_entry, 1, 1)(objects), object)
