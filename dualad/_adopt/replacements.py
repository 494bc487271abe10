"""What takes the place of each thing that an adopted module holds."""

import builtins
import functools
import importlib
import importlib.machinery
import sys
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from dualad._adopt.counterparts import counterpart, switch
from dualad._adopt.iterations import guard
from dualad._adopt.scalars import BUILTINS, call_math
from dualad._dual import DualArray, Scalar, holds_duals, varies
from dualad._dual.context import state
from dualad._errors import RULE_ADVICE, VALUE_ADVICE, DerivativeLostError
from dualad._frames import is_called_at_once
from dualad.numpy._builders import Vectorized
from dualad.numpy._calls import call
from dualad.numpy._proxies import Class, Function, Proxy, original_of
from dualad.numpy._stand_ins import ARRAY_TYPES, stand_in

_SOURCES = ("numpy", "scipy", "math", "cmath", "builtins")
_COMPILED = ("cython_function_or_method", "fused_cython_function", "fortran")

_made: dict[int, tuple[Any, Any]] = {
    id(getattr(builtins, name)): (getattr(builtins, name), new) for name, new in BUILTINS.items()
}


def replacement(x: object) -> Any:
    """The one replacement for x, or x itself if it needs none."""
    found = _made.get(id(x))
    if found is None:
        new = _make(x)
        if new is x:
            return x
        found = _made.setdefault(id(x), (x, new))
    return found[1]


def _make(x: Any) -> Any:
    # Only x's type is asked at first: x may be a lazy object, to which any question is an order.
    kind = type(x)
    if kind is Class or kind is _Module or issubclass(kind, Proxy):
        return x
    if issubclass(kind, ModuleType):
        name = module_name(x)
        wanted = name.partition(".")[0] in _SOURCES and "._" not in name
        return _Module(x) if wanted or (is_extension(x) and not _is_standard(name)) else x
    if (ours := counterpart(x)) is not None:
        return switch(x, ours, replacement)
    if counterpart(owner := _owner(x)) is not None:  # as after `pdf = norm.pdf`
        method = getattr(replacement(owner), x.__name__, x)
        if issubclass(type(method), Proxy):
            return method
    if kind is FunctionType and (guarded := guard(x)):
        return Function(x, replacement, guarded)
    if kind is np.vectorize:
        twin = object.__new__(Vectorized)
        twin.__dict__ = vars(x)
        return twin
    if kind is functools.partial:
        function = replacement(x.func)
        return x if function is x.func else functools.partial(function, *x.args, **x.keywords)
    if kind is type and x in ARRAY_TYPES:  # `isinstance` and `type` see to these
        return x
    if stand_in(x) is not x:
        return stand_in(x)
    if kind is BuiltinFunctionType and x.__module__ in ("math", "cmath"):
        return Function(x, replacement, call_math)
    if kind.__name__ in _COMPILED or (kind is BuiltinFunctionType and x.__module__):
        home = getattr(x, "__module__", None) or ""
        if not _is_standard(home) and not home.startswith("numpy"):
            proxy = _Fused if hasattr(kind, "__getitem__") else Function
            return proxy(x, replacement, _call_compiled)
    return x


def _owner(x: Any) -> object:
    """The object or class of which x is a method, if any."""
    if type(x) in (MethodType, BuiltinFunctionType) and x.__self__ is not None:
        return x.__self__
    if type(x) is FunctionType or type(x).__name__ in _COMPILED:
        home = sys.modules.get(getattr(x, "__module__", None) or "")
        name = getattr(x, "__qualname__", "").rpartition(".")[0]
        return original_of(namespace_of(home).get(name)) if type(home) is ModuleType else None
    return None


class _Fused(Function):
    """A Cython function from which an index picks the version for a type."""

    def __getitem__(self, key: Any) -> Any:
        key = tuple(map(restored, key)) if type(key) is tuple else restored(key)
        return Function(self._original[key], replacement, _call_compiled)


def namespace_of(module: ModuleType) -> dict[str, Any]:
    return object.__getattribute__(module, "__dict__")  # vars() would wake a lazy module


def module_name(x: Any) -> str:
    """The name of x if it is a module, or else an empty string."""
    return str(namespace_of(x).get("__name__", "")) if issubclass(type(x), ModuleType) else ""


def is_extension(module: ModuleType) -> bool:
    file = namespace_of(module).get("__file__")
    return isinstance(file, str) and file.endswith(tuple(importlib.machinery.EXTENSION_SUFFIXES))


def _is_standard(name: str) -> bool:
    return name.partition(".")[0] in sys.stdlib_module_names


class _Module(ModuleType):
    """Gives the module's own attributes outside a transform, and their replacements inside one."""

    def __init__(self, module: ModuleType) -> None:
        namespace_of(self)["module"] = module

    def __getattribute__(self, name: str) -> object:
        if name == "__reduce_ex__":
            return lambda protocol: (importlib.import_module, (self.__name__,))
        value = getattr(namespace_of(self)["module"], name)
        if not state.active:
            return value
        if value is np.ndarray and is_called_at_once():
            return Function(value, replacement, call)
        return replacement(value)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(namespace_of(self)["module"], name, restored(value))

    def __delattr__(self, name: str) -> None:
        delattr(namespace_of(self)["module"], name)

    def __eq__(self, other: object) -> bool:
        return restored(self) is restored(other)

    def __hash__(self) -> int:
        return hash(restored(self))


def restored(x: object) -> Any:
    """What x is the replacement of, or else x."""
    if type(x) is _Module:
        return namespace_of(x)["module"]
    for name, new in BUILTINS.items():
        if x is new:
            return getattr(builtins, name)
    return original_of(x)


def _call_compiled(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Compiled code gets constant buffers as the plain arrays that it expects."""
    args, kwargs = _exported(args), {name: _exported(x) for name, x in kwargs.items()}
    given = (*args, *kwargs.values())
    if not holds_duals(given):
        return function(*args, **kwargs)
    refusal = f"{getattr(function, '__name__', function)} is compiled code, which cannot carry a "
    if _may_misread(function, given):
        raise DerivativeLostError(f"{refusal}derivative. {RULE_ADVICE} {VALUE_ADVICE}")
    try:
        return function(*args, **kwargs)
    except Exception as error:
        raise DerivativeLostError(
            f"{refusal}derivative ({error}). {RULE_ADVICE} {VALUE_ADVICE}"
        ) from error


def _may_misread(function: object, given: tuple[object, ...]) -> bool:
    """Whether the function might take an array of Duals for one of floats.

    Python code often converts to float for the C code that it calls, which then reads the memory
    unchecked; adopted, that conversion lets Duals through. Cython checks what it reads, and may
    just pass objects on, but SciPy's only ever computes.
    """
    if (getattr(function, "__module__", None) or "").startswith("scipy."):
        return True
    arrays = (x for x in given if not isinstance(x, Scalar))
    return "cython" not in type(function).__name__ and any(map(holds_duals, arrays))


def _exported(x: Any) -> Any:
    if type(x) in (list, tuple) and holds_duals(x):
        exported = type(x)(map(_exported, x))
        return x if all(a is b for a, b in zip(x, exported)) else exported
    return np.asarray(x) if type(x) is DualArray and not varies(x) else x
