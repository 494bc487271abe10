"""For each thing in NumPy, what takes its place in `dualad.numpy` and in an adopted module."""

import functools
from typing import Any

import numpy as np

from dualad._dual import Dual, as_array, holds_duals, plain, varies
from dualad._dual.context import capturable, state
from dualad.numpy._builders import Concatenator, Vectorized
from dualad.numpy._calls import CONVERTERS, call
from dualad.numpy._proxies import Class, Function, Proxy, class_proxy
from dualad.numpy._random import random_stand_in

SCALAR_TYPES = (
    *(np.float16, np.float32, np.float64, np.longdouble),
    *(np.complex64, np.complex128, np.clongdouble),
)
ARRAY_TYPES = (np.ndarray, np.generic, np.number, np.inexact, np.floating, np.complexfloating)
_HOMES = ("numpy", "numpy.linalg", "numpy.fft", "numpy.lib.scimath", "numpy.lib.stride_tricks")
_UNCHANGED = (np.bmat, np.info)  # these read their caller's variables

_made: dict[int, Any] = {}  # by the id of the original, which the stand-in keeps alive


def stand_in(x: object) -> Any:
    """The one stand-in for x, or x itself if it needs none."""
    if id(x) not in _made and (new := _make(x)) is not x:
        _made.setdefault(id(x), new)
    return _made.get(id(x), x)


def _make(x: object) -> Any:
    kind = type(x)
    if (drawing := random_stand_in(x, stand_in)) is not None:
        return drawing
    if kind is type:
        if x in SCALAR_TYPES:
            return class_proxy(x, functools.partial(to_scalar, x))
        if x in ARRAY_TYPES:
            return class_proxy(x, Function(x, stand_in, call))
        return class_proxy(x, Vectorized) if x is np.vectorize else x
    if kind is np.ufunc:
        return _Ufunc(x, stand_in, call)
    if x is np.r_ or x is np.c_:
        return Concatenator(x, stand_in)
    if kind is Class or issubclass(kind, type | Proxy) or not _is_numpy_function(x):
        return x
    return (_Converter if x in CONVERTERS else Function)(x, stand_in, call)


def _is_numpy_function(x: object) -> bool:
    if type(x) not in (type(np.sum), type(np.array), type(np.eye)) or x in _UNCHANGED:
        return False
    return x.__module__ in _HOMES


class _Ufunc(Function):
    def __getattr__(self, name: str) -> Any:
        value = getattr(self._original, name)
        if name in ("reduce", "accumulate", "reduceat", "outer"):
            value = vars(self)[name] = Function(value, stand_in, call)
        return value


class _Converter(Function):
    """A hand-made Dual, which needs no transform, passes through as well."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if state.active or (args and isinstance(args[0], Dual) and varies(args[0])):
            return call(self._original, args, kwargs)
        return self._original(*args, **kwargs)


@capturable
def to_scalar(kind: type, /, *args: object, **kwargs: object) -> object:
    if len(args) != 1 or kwargs or not holds_duals(args[0]):
        return kind(*args, **kwargs)
    x = as_array(args[0])
    if not state.active and not varies(x):
        return kind(plain(x))
    return x.astype(kind, copy=False) if x.ndim else x.astype(kind)[()]
