"""`jit` and `vmap`, which load the compiler when they are first used."""

from __future__ import annotations

import importlib.util
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar, cast

P = ParamSpec("P")
R = TypeVar("R")


def _require_compiler(name: str, f: object) -> None:
    if not callable(f):
        raise TypeError(f"{name} needs a function, not {type(f).__name__}.")
    if sys.modules.get("llvmlite", True) is None or not importlib.util.find_spec("llvmlite"):
        raise ImportError(f'dualad.{name} needs llvmlite: pip install "dualad[jit]"')


def jit(f: Callable[P, R]) -> Callable[P, R]:
    """Compile `f`, typically a derivative, for the calls after its first few.

    It changes the time and never the result. Branches on values, and what `f` reads by name, are
    checked at every call. A function that cannot be replayed, because it prints or draws from an
    outside generator for instance, runs as it is with one `JitFallbackWarning`. Inside a transform
    the compiled function is one step, with compiled derivatives.

    >>> import dualad
    >>> slope = dualad.jit(dualad.grad(lambda t: t**2 if t > 0 else -t))
    >>> [float(slope(t)) for t in (1.0, 2.0, 3.0, -1.0)]
    [2.0, 4.0, 6.0, -1.0]
    """
    _require_compiler("jit", f)
    from dualad._jit.wrappers import Jitted, Wrapper

    return cast(Callable[P, R], f if isinstance(f, Wrapper) else Jitted(f))


def vmap(
    f: Callable[..., object], in_axes: int | None | Sequence[int | None] = 0, out_axes: int = 0
) -> Callable[..., Any]:
    """Apply `f` to each sample along an axis and stack the results, compiled as by `jit`.

    `in_axes` is the axis of the samples, or None for an argument that they share. A tuple has one
    for each positional argument; keywords are shared. `out_axes` is where the results get that
    axis. Samples may take different branches, and Python runs once for each path.

    >>> import dualad, numpy as np
    >>> slopes = dualad.vmap(dualad.grad(lambda t: t**2 if t > 0 else -t))
    >>> slopes(np.array([-1.0, 1.0, 2.0]))
    array([-1.,  2.,  4.])
    """
    _require_compiler("vmap", f)
    from dualad._jit.wrappers import Mapped

    def read(name: str, axis: object) -> int:
        if not hasattr(axis, "__index__"):
            raise TypeError(f"An axis in {name} must be an int, not {axis!r}.")
        return operator.index(axis)

    def read_in(axis: object) -> int | None:
        return axis if axis is None else read("in_axes", axis)

    axes = tuple(map(read_in, in_axes)) if isinstance(in_axes, tuple | list) else read_in(in_axes)
    return Mapped(f, axes, read("out_axes", out_axes))


jit.__module__ = vmap.__module__ = "dualad"
