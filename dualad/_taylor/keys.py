"""Keys that are equal only for the same computation, so that none is expanded twice."""

from __future__ import annotations

import functools
from collections.abc import Hashable
from types import FunctionType

import numpy as np

from dualad._dual import DualArray, Scalar, layers_of, plain, tags_on
from dualad._dual.elementwise import Elementwise
from dualad._dual.scalar import peel_row

_DEPTH = 6  # of containers and closures, below which objects are told apart by identity
_HASHED = 256  # bytes of an array, which is compared in full only if these agree


class _Itself:
    """Any object, by identity. It is kept alive, so that no other can take its address."""

    __slots__ = ("x",)

    def __init__(self, x: object) -> None:
        self.x = x

    def __hash__(self) -> int:
        return id(self.x)

    def __eq__(self, other: object) -> bool:
        return type(other) is _Itself and other.x is self.x


class _Bytes(bytes):
    def __hash__(self) -> int:
        return hash(self[:: len(self) // _HASHED | 1])


def key_of(x: object, depth: int = _DEPTH) -> Hashable:
    """A key in which numbers and arrays count by their contents, and tangents by identity."""
    if x is None or isinstance(x, int | str | np.ufunc | np.dtype | type):
        return type(x), x
    if isinstance(x, np.generic):
        return type(x), x.tobytes()  # type: ignore[return-value]
    if isinstance(x, float | complex | slice):
        return repr(x)
    if type(x) is np.ndarray and x.dtype != object:
        return x.shape, x.dtype, x.tobytes() if x.nbytes <= _HASHED else _Bytes(x.tobytes())
    if isinstance(x, Scalar):
        primal, row = peel_row(x, tag := tags_on(x)[-1])
        return key_of(primal), tag, _Itself(row)
    if isinstance(x, DualArray):
        return key_of(plain(x)), *map(_Itself, layers_of(x))
    parts = _parts(x) if depth else None
    return _Itself(x) if parts is None else (type(x), *[key_of(p, depth - 1) for p in parts])


def _parts(x: object) -> tuple[object, ...] | None:
    """What an object counts by. Some rules are made at each call, so for those it is the code."""
    if isinstance(x, tuple | list):
        return tuple(x)
    if isinstance(x, dict):
        return tuple(x.items())
    if isinstance(x, Elementwise):
        return (x.function,) if x.is_ufunc else (x.function, x.slopes)
    if isinstance(x, functools.partial):
        return x.func, x.args, x.keywords
    if isinstance(x, FunctionType) and x.__closure__ and not vars(x):
        try:
            cells = [cell.cell_contents for cell in x.__closure__]
        except ValueError:  # one of its names is not bound yet
            return None
        return x.__code__, x.__defaults__, x.__kwdefaults__, *cells
    return (
        tuple(vars(x).items())
        if hasattr(x, "__dataclass_fields__") and hasattr(x, "__dict__")
        else None
    )
