"""Masks and indices that were computed from varying values, and so are others at other points."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from dualad._errors import DerivativeLostError
from dualad._frames import is_pythons_branch

Value = Any  # what any NumPy or SciPy call takes or gives, which this package only passes on
Inspect = Callable[..., Value]  # as `state.inspector`


def refuse(cause: str) -> NoReturn:
    raise DerivativeLostError(
        f"sparsity cannot tell what happens at other points, because {cause}. Write a choice as "
        "np.where(condition, a, b), and a look-up as np.take(a, index). To keep a decision as it "
        "is at this point, take it from dualad.stop_gradient(x)."
    )


def require_branch() -> None:
    """Call when a varying value is asked for its truth or for an integer."""
    if not is_pythons_branch():
        refuse("an object array takes a decision (build the array with np.stack or dualad.numpy)")


class Outcome(NDArrayOperatorsMixin):
    """It is no ndarray, so that it cannot become one unseen. Each use goes to `inspect`."""

    wraps_duals = True  # Duals leave the operators to it
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, value: Value, inspect: Inspect) -> None:
        self.value, self._inspect = value, inspect

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Value, **kwargs: Value) -> Value:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return self._inspect(function, function, args, kwargs)

    def __array_function__(self, func: Inspect, types: object, args: Value, kwargs: Value) -> Value:
        return self._inspect(func, func, args, kwargs)

    def _call(self, name: str, /, *args: object, **kwargs: object) -> Value:
        def method(x: Value, *args: object, **kwargs: object) -> Value:
            found = getattr(x, name)
            return found(*args, **kwargs) if callable(found) else found

        method.__name__ = name
        return self._inspect(method, method, (self, *args), kwargs)

    def __getattr__(self, name: str) -> Value:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        if name in ("shape", "ndim", "size", "dtype"):
            return getattr(np.asarray(self.value), name)
        is_method = callable(getattr(np.ndarray, name))
        return functools.partial(self._call, name) if is_method else self._call(name)

    def __getitem__(self, key: object) -> Value:
        return self._inspect(operator.getitem, operator.getitem, (self, key), {})

    def __setitem__(self, key: object, new: object) -> None:
        self.value[key] = new.value if isinstance(new, Outcome) else new

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator[Outcome]:
        return (Outcome(x, self._inspect) for x in self.value)

    def assign_to(self, target: Value, new: Value) -> None:
        """target[self] = new"""
        if self.dtype != bool or np.ndim(new) or self.shape != target.shape:
            self._refuse()
        target[...] = np.where(self, new, target)

    # These are how Python branches.

    def __bool__(self) -> bool:
        require_branch()
        return bool(self.value)

    def __int__(self) -> int:
        require_branch()
        return int(self.value)

    def __repr__(self) -> str:
        return repr(self.value)

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        refuse("a mask or an index that varies is used as a subscript or made into plain data")

    __array__ = __index__ = __float__ = _refuse
