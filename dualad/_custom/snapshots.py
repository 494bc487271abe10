"""The state of any object, such as a sparse matrix, for a pullback that reads it much later."""

import copy
import io
import pickle
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from dualad._dual import Dual
from dualad._structs.walk import ATOMS
from dualad._tangents.numeric import Array, are_equal

_CODE = type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType


class Snapshot:
    """A pickle of the object, with its arrays held apart as the copies that `keep` makes."""

    def __init__(self, x: object, keep: Callable[[Array], Array]) -> None:
        self._pickled, parts = _taken_apart(x)
        self._parts = [keep(part) if _is_data(part) else part for part in parts]

    def matches(self, x: object) -> bool:
        pickled, parts = _taken_apart(x)
        return pickled == self._pickled and all(map(_is_same, parts, self._parts))

    def restored(self) -> Any:
        """A new object with that state."""
        parts = [copy.copy(part) if _is_data(part) else part for part in self._parts]

        class Unpickler(pickle.Unpickler):
            persistent_load = staticmethod(parts.__getitem__)

        return Unpickler(io.BytesIO(self._pickled)).load() if self._pickled else parts[0]


class _Pickler(pickle.Pickler):
    """Arrays, and what cannot be copied, go to `parts` and are pickled as their place there."""

    parts: list[object]

    def persistent_id(self, x: object) -> int | None:
        if type(x) in ATOMS or not (_is_data(x) or _has_no_copy(x)):
            return None
        self.parts.append(x)
        return len(self.parts) - 1


def _taken_apart(x: object) -> tuple[bytes, list[Any]]:
    pickler = _Pickler(file := io.BytesIO(), 4)
    pickler.parts = []
    try:
        pickler.dump(x)
    except RecursionError:  # it is nested too deeply, and is held as it is
        return b"", [x]
    return file.getvalue(), pickler.parts


def _is_data(x: object) -> bool:
    return type(x) is np.ndarray and x.dtype.kind in "biufc"


def _has_no_copy(x: object) -> bool:
    if isinstance(x, (Dual, *_CODE)) or hasattr(type(x), "__del__"):  # which would free a resource
        return True
    try:
        return type(x) not in (list, tuple, dict) and isinstance(x.__reduce_ex__(4), str)
    except Exception:  # a lock, a file or a factorization, say
        return True


def _is_same(a: Any, b: Any) -> bool:
    if _is_data(a) and _is_data(b):
        return a.shape == b.shape and a.dtype == b.dtype and are_equal(a, b)
    return a is b
