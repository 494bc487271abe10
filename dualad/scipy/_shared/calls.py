"""One call of a SciPy solver: its arguments by name, and the same call on their values."""

import inspect
from collections.abc import Callable, Collection, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from dualad._dual import value_of
from dualad._dual.context import activity
from dualad._tangents.numeric import Array
from dualad.scipy._shared.callbacks import Callback, OnValues, frozen, tags_of
from dualad.scipy._shared.results import Withheld, not_converged, revalued
from dualad.scipy._shared.strictness import is_strict
from dualad.scipy._shared.wrapping import Function, add_imports, inspected, published

Rule = Callable[["Call"], object]
# Functions that steer a solver, and have no say in where the solution is.
_STEERING = {"jac", "hess", "hessp", "fprime", "fprime2", "fhess", "fhess_p", "Dfun", "callback"}
_STEERING |= {"fun_jac", "bc_jac"}
# Floats in a result that are zero at any solution, or that have nothing to do with the problem.
_CONSTANT = {"optimality", "maxcv", "constr_violation", "active_mask", "execution_time"}


class Call:
    def __init__(self, original: Function, bound: inspect.BoundArguments) -> None:
        self.name, self._original, self._bound = original.__name__, original, bound
        self.given = bound.arguments
        self.only_sharpens = False
        self._callbacks: list[Callback] = []
        self._replaced: dict[str, object] = {}
        for name, x in bound.arguments.items():
            if name in ("bounds", "constraints") and isinstance(x, Iterator):
                bound.arguments[name] = list(x)
            elif name in _STEERING and callable(x):
                self._replaced[name] = OnValues(Callback(x))

    def __getitem__(self, name: str) -> Any:
        """An argument as it was given, or its default. None if SciPy has no such parameter."""
        if name in self.given:
            return self.given[name]
        parameter = self._bound.signature.parameters.get(name)
        return None if not parameter or parameter.default is parameter.empty else parameter.default

    @property
    def args(self) -> tuple[object, ...]:
        args = self["args"]
        return args if isinstance(args, tuple) else (args,)

    @property
    def unpacked_args(self) -> tuple[object, ...]:
        """For the solvers that take any sequence as `args`."""
        return () if self["args"] is None else tuple(self["args"])

    def watch(self, function: Function, pair: bool = False) -> Callback:
        """A function that defines the solution, so that it matters whether its result varies."""
        self._callbacks.append(Callback(function, pair))
        return self._callbacks[-1]

    def function(self, pair: bool = False) -> Callback:
        """The first argument, watched. With `pair`, it returns its own derivatives too."""
        name = next(iter(self._bound.signature.parameters))
        callback = self.watch(self[name], pair)
        self._replaced[name] = OnValues(callback)
        return callback

    def run(self, **replaced: object) -> Any:
        """SciPy's result for the values of the arguments."""
        replaced = self._replaced | replaced
        arguments = self.given.items()
        values = {name: frozen(x) for name, x in arguments if name not in replaced} | replaced
        if values.get("args") is not self.given.get("args"):
            given = values["args"], self["args"]
            for callback in self._callbacks:
                callback.lend(*(x if isinstance(x, tuple | list) else (x,) for x in given))  # type: ignore[arg-type]
        plain = inspect.BoundArguments(self._bound.signature, values)  # type: ignore[arg-type]
        with activity(False):
            return self._original(*plain.args, **plain.kwargs)

    def varies(self, *data: object) -> bool:
        """Whether a watched function or this data carries derivatives. Ask after `run`.

        A check wants the sharpened solution even if nothing does.
        """
        found = any(callback.tags for callback in self._callbacks) or bool(tags_of(*data))
        self.only_sharpens = not found and is_strict()
        return found or self.only_sharpens

    def require(self, success: object, reason: object) -> None:
        """Only a solver that has converged gives a derivative."""
        if not success:
            raise not_converged(self.name, reason)

    def withheld(self, name: str, value: object) -> object:
        return value if self.only_sharpens else Withheld(f"`{name}` of {self.name}")

    def complete(
        self, result: dict[str, object], keep: Collection[str] = (), **parts: Array
    ) -> None:
        """Give these parts of SciPy's result their derivatives, and withhold the other floats."""
        for name, value in result.items():
            if name in parts:
                result[name] = with_value(parts[name], value)
            elif not (name in keep or name in _CONSTANT or is_discrete(value)):
                result[name] = self.withheld(name, value)


def is_discrete(x: object) -> bool:
    if isinstance(x, list | tuple):
        return all(map(is_discrete, x))
    kind = getattr(getattr(x, "dtype", None), "kind", "f")
    return x is None or isinstance(x, int | str) or kind in "biu"


def with_value(x: Array, value: Any) -> Array:
    """SciPy's value, in its shape and dtype, with the derivatives of x."""
    if is_strict():
        value = np.reshape(value_of(x), np.shape(value))[()]
    return revalued(x, value.copy() if hasattr(value, "copy") else value)


def replacing(module: ModuleType, name: str, doc: str = "") -> Callable[[Rule], Function]:
    """Make a function with the name and signature of one of SciPy's from `rule(call)`."""
    original, home = getattr(module, name), module.__name__.removeprefix("scipy.")
    signature = inspect.signature(original)

    def decorate(rule: Rule) -> Function:
        def function(*args: object, **kwargs: object) -> object:
            try:
                bound = signature.bind(*args, **kwargs)
            except TypeError:
                bound = None
            if bound is None:  # SciPy has its own error, or a deprecated way to take these
                return original(*args, **kwargs)
            call = Call(original, bound)
            try:
                return rule(call)
            except (RuntimeError, TypeError):
                if not call.only_sharpens:
                    raise
            return original(*bound.args, **bound.kwargs)  # a solution that has no derivative

        function.__signature__ = signature  # type: ignore[attr-defined]
        add_imports(published(function, home, name, doc or rule.__doc__ or ""))
        return inspected(function)

    return decorate
