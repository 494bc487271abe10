"""Reading annotations: which ones declare a field, and which fields can vary."""

import builtins
import collections.abc
import dataclasses
import datetime
import enum
import functools
import inspect
import numbers
import re
import sys
import types
import typing
from collections.abc import Mapping
from typing import Any

import numpy as np
import numpy.typing


class NoDerivative:
    """Marks a field that is held constant: `Annotated[T, dualad.NoDerivative]`.

    >>> import dualad
    >>> from typing import Annotated
    >>> @dualad.differentiable
    ... class Pendulum:
    ...     length: float
    ...     gravity: Annotated[float, dualad.NoDerivative] = 9.81
    >>> dualad.zero_tangent(Pendulum(2.0))
    Pendulum.TangentVector(length=0.0)
    """

    __module__ = "dualad"


_DISCRETE = (numbers.Integral, np.bool_, str, bytes, enum.Enum, types.NoneType, range, slice)
_TIMES = (datetime.date, datetime.time, datetime.timedelta, datetime.tzinfo, np.datetime64)
_FUNCTIONS = (types.FunctionType, types.MethodType, np.ufunc, functools.partial, type)
_WRAPPERS = (typing.Union, types.UnionType, typing.Final, typing.Unpack, np.dtype)
_CONTAINER_MODULES = ("builtins", "collections", "collections.abc")


def own_annotations(cls: type) -> dict[str, object]:
    """The annotations in the body of `cls`, with forward references left unevaluated."""
    if sys.version_info >= (3, 14):
        import annotationlib

        return annotationlib.get_annotations(cls, format=annotationlib.Format.FORWARDREF)
    return inspect.get_annotations(cls)


def local_names(cls: type, variables: dict[str, object]) -> dict[str, object]:
    """Those of the local variables that the string annotations of `cls` mention."""
    if not variables:
        return {}
    words = set(re.findall(r"\w+", repr(list(own_annotations(cls).values()))))
    return {
        name: value
        for name, value in variables.items()
        if name in words and not isinstance(value, types.ModuleType)
    }


class _Unknown(type):
    """Stands for a name that only a type checker imports, so the rest can still be read."""

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _well_known(name)

    def __getitem__(cls, item: object) -> Any:
        return cls


def _well_known(name: str) -> object:
    if name == "NoDerivative":
        return NoDerivative
    for module in (builtins, typing, np.typing, dataclasses):
        if hasattr(module, name):
            return getattr(module, name)
    return _Unknown(name, (datetime.date,) if name in datetime.__all__ else (), {})


class Scope(dict[str, Any]):
    """The names that the annotations in the body of a class can see."""

    def __init__(self, cls: type) -> None:
        super().__init__(getattr(sys.modules.get(cls.__module__), "__dict__", {}))
        self.update(vars(cls).get("__dualad_locals__", {}))
        self.update({p.__name__: p for p in vars(cls).get("__type_params__", ())})
        fields = own_annotations(cls)
        for name, value in vars(cls).items():
            is_type = isinstance(value, type) or typing.get_origin(value) or _is_alias(value)
            if name not in fields and is_type:
                self[name] = value

    def __missing__(self, name: str) -> object:
        return _well_known(name)

    def resolve(self, hint: object) -> object:
        """Evaluate a string annotation, which under `from __future__` may be quoted twice."""
        for _ in range(2):
            if isinstance(hint, typing.ForwardRef):
                hint = hint.__forward_arg__
            if isinstance(hint, str):
                try:
                    hint = eval(hint, {}, self)
                except (SyntaxError, TypeError, AttributeError):  # Any text is a legal annotation.
                    return NoDerivative if "NoDerivative" in hint else Any
        return hint


def _is_alias(x: object) -> bool:
    return type(x).__name__ == "TypeAliasType"  # typing_extensions has a class of its own


def declares_field(hint: object, scope: Scope) -> bool:
    """Whether the annotation stands for something that each instance stores."""
    hint = scope.resolve(hint)
    kind = typing.get_origin(hint) or hint
    pseudo = (typing.ClassVar, dataclasses.InitVar, dataclasses.KW_ONLY)
    return not (isinstance(hint, dataclasses.InitVar) or any(kind is p for p in pseudo))


def is_static(
    hint: Any, scope: Scope, within: tuple[Any, ...] = (), given: Mapping[Any, bool] = {}
) -> bool:
    """Whether a field with this annotation is left out of the tangent.

    `given` has the answer for the type parameters of the alias that the annotation is part of.
    """
    hint = scope.resolve(hint)
    if hint is None or hint is ... or hint is NoDerivative or hint is callable:
        return True
    if hint in within:  # A recursive alias is as static as the rest of it.
        return True

    def static(*parts: object) -> bool:
        return bool(parts) and all(is_static(part, scope, (*within, hint), given) for part in parts)

    kind, args = typing.get_origin(hint) or hint, typing.get_args(hint)
    if kind is typing.Annotated:
        marked = any(mark is NoDerivative or isinstance(mark, NoDerivative) for mark in args[1:])
        return marked or static(args[0])
    if kind is typing.Literal or kind is collections.abc.Callable:
        return True
    if any(kind is wrapper for wrapper in _WRAPPERS):
        return static(*args)
    if kind is np.ndarray:
        return static(*args[1:])
    if isinstance(kind, typing.NewType):
        return static(kind.__supertype__)
    try:
        if isinstance(kind, typing.TypeVar | typing.TypeVarTuple) and kind in given:
            return given[kind]
        if isinstance(kind, typing.TypeVar):
            return static(kind.__bound__) if kind.__bound__ else static(*kind.__constraints__)
        if _is_alias(kind):
            parameters = kind.__type_params__
            variadic = any(isinstance(p, typing.TypeVarTuple) for p in parameters)
            answers = {p: static(*args if variadic else [a]) for p, a in zip(parameters, args)}
            return is_static(kind.__value__, scope, (*within, hint), answers)
    except NameError:  # These are evaluated now, and may name what only a type checker imports.
        return False
    if not isinstance(kind, type):
        return False
    if issubclass(kind, _DISCRETE + _TIMES + _FUNCTIONS):
        return True
    if kind.__module__ in _CONTAINER_MODULES:
        return static(*args[-1:]) if issubclass(kind, Mapping) else static(*args)
    return False
