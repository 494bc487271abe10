"""`jit`, which loads the compiler when it is first used."""

from __future__ import annotations

import functools
import importlib.util
import sys
import types
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

from dualad._dual.context import state

P = ParamSpec("P")
R = TypeVar("R")


def require_compiler(name: str, f: object) -> None:
    if not callable(f):
        raise TypeError(f"{name} needs a function, not {type(f).__name__}")
    if sys.modules.get("llvmlite", True) is None or not importlib.util.find_spec("llvmlite"):
        raise ImportError(f'dualad.{name} needs llvmlite: pip install "dualad[jit]"')


class Jitted:
    def __init__(self, f: Callable[..., object]) -> None:
        from dualad._jit.replay.compiled import Arguments, Compiled
        from dualad._jit.replay.effects import watching

        functools.update_wrapper(self, f, updated=())
        self._f, self._compiled = f, Compiled(f)
        self._arguments, self._watching = Arguments, watching

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        compiled = self._compiled
        if state.capture or compiled.has_given_up or self._watching.is_on:
            return self._f(*args, **kwargs)
        given = self._arguments(args, kwargs)
        if given.has_duals:
            return self._f(*args, **kwargs)
        return compiled(given)

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., object]:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[object, ...]:
        """A decorated function is found under its own name. Programs are made anew."""
        name = getattr(self, "__qualname__", "")
        module = sys.modules.get(self.__module__)
        found = functools.reduce(lambda x, part: getattr(x, part, None), name.split("."), module)
        return name if found is self else (jit, (self._f,))


def jit(f: Callable[P, R]) -> Callable[P, R]:
    """Compile `f`, typically a derivative, for the calls after its first few.

    It changes the time and never the result. Branches on values, and what `f` reads by name, are
    checked at every call. A function that cannot be replayed, because it prints or draws from an
    outside generator for instance, runs as it is with one `JitFallbackWarning`.

    >>> import dualad, numpy as np
    >>> slope = dualad.jit(dualad.grad(lambda t: t**2 if t > 0 else -t))
    >>> [float(slope(t)) for t in (1.0, 2.0, 3.0, -1.0)]
    [2.0, 4.0, 6.0, -1.0]
    """
    require_compiler("jit", f)
    return cast(Callable[P, R], Jitted(f))


jit.__module__ = "dualad"
