"""The functions that `jit` and `vmap` return."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Callable

from dualad._dual.context import state
from dualad._jit.mapping.mapped import over_samples, under_capture
from dualad._jit.mapping.samples import Axes, Samples
from dualad._jit.replay.arguments import Arguments
from dualad._jit.replay.compiled import Compiled, shared_entries
from dualad._jit.trees import Node


class Wrapper:
    """It has the signature of `f`, binds as a method, and pickles whenever `f` does."""

    def __init__(self, f: Callable[..., object], *options: object) -> None:
        functools.update_wrapper(self, f, updated=())  # type: ignore[arg-type]
        self._f, self._options = f, options
        self._name = getattr(f, "__name__", type(f).__name__)

    def __get__(self, instance: object, owner: type | None = None) -> object:
        return self if instance is None else types.MethodType(self, instance)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return f"<compiled {self._name}>"

    def __reduce__(self) -> str | tuple[object, ...]:
        """A decorated function is found under its own name. Programs are made anew."""
        name, module = getattr(self, "__qualname__", ""), sys.modules.get(self.__module__)
        found = functools.reduce(lambda x, part: getattr(x, part, None), name.split("."), module)
        return name if found is self else (type(self), (self._f, *self._options))

    def _with_closures(self, as_pieces: bool) -> Compiled:
        codes = tuple(Arguments((self._f,), {}, closures=True).codes)
        return Compiled(
            self._name, None, shared_entries((codes, as_pieces)) if codes else {}, as_pieces
        )


class Jitted(Wrapper):
    def __init__(self, f: Callable[..., object]) -> None:
        super().__init__(f)
        self._compiled = Compiled(self._name, f, {})

    @functools.cached_property
    def _around_duals(self) -> Compiled:
        """For a function that is made inside a transform, with Duals in its closure."""
        return self._with_closures(False)

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        compiled = self._compiled
        if state.capture or compiled.has_given_up:
            return self._f(*args, **kwargs)
        if compiled.has_met_duals:
            return self._around_duals(Arguments((self._f, *args), kwargs, closures=True))
        return compiled(Arguments(args, kwargs))

    def as_node(self) -> Node:
        return Node([self._f], lambda parts: parts[0], Jitted)


class Mapped(Wrapper):
    def __init__(self, f: Callable[..., object], in_axes: Axes, out_axis: int) -> None:
        super().__init__(f, in_axes, out_axis)
        self._in_axes, self._out_axis = in_axes, out_axis

    @functools.cached_property
    def _compiled(self) -> Compiled:
        return self._with_closures(True)

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        samples = Samples(args, self._in_axes)
        if state.capture:
            return under_capture(self, self._f, args, samples, kwargs, self._out_axis)
        return over_samples(self._compiled, self._f, samples, kwargs).stacked(self._out_axis)

    def as_node(self) -> Node:
        options = self._in_axes, self._out_axis
        return Node([self._f], lambda parts: Mapped(parts[0], *options), (Mapped, options))
