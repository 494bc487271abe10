"""The function that a transform returns."""

import functools
import inspect
import operator
from collections.abc import Callable

from dualad._dual.context import state
from dualad._transforms.advice import shorten
from dualad._transforms.evaluation import Tree, describe


class Transformed:
    """A transform's result, which has `f`'s signature, binds as a method, and pickles as `f`."""

    def __init__(self, f: Callable[..., Tree], call: Callable[..., Tree], extra: str = "") -> None:
        """`call` does the work. With `extra`, it takes that parameter after the first of `f`."""
        if not callable(f):
            raise TypeError(f"The first argument must be a function, not {describe(f)}.")
        self.f, self._call, self._extra = f, call, extra
        self.__name__ = f"derivative of {getattr(f, '__name__', type(f).__name__)}"

    def __call__(self, /, *args: object, **kwargs: object) -> Tree:
        if state.capture:
            return state.capture.dispatch(Transformed, operator.call, (self._call, *args), kwargs)
        try:
            return self._call(*args, **kwargs)
        except Exception as error:
            shorten(error)
            raise

    def __repr__(self) -> str:
        return f"<{self.__name__}>"

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Tree]:
        return self if instance is None else functools.partial(self, instance)

    @property
    def __signature__(self) -> inspect.Signature | None:
        try:
            signature = inspect.signature(self.f)
        except ValueError:  # a compiled function may have none
            return inspect.signature(lambda *args, **kwargs: None)
        if not self._extra:
            return signature
        first, *rest = signature.parameters.values()
        name = self._extra + "_" * (self._extra in signature.parameters)
        lead = [inspect.Parameter(x, first.POSITIONAL_ONLY) for x in (first.name, name)]
        if first.kind is first.VAR_POSITIONAL:
            lead[0], rest = lead[0].replace(name=f"{first.name}_0"), [first, *rest]
        return signature.replace(parameters=[*lead, *rest])
