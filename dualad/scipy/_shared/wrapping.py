"""What all wrappers share: SciPy's signatures, and calls of SciPy on plain data."""

import functools
import importlib
import inspect
import operator
import re
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from dualad._dual import as_array, holds_duals, operand, plain, varies
from dualad._dual.context import activity, capturable, state
from dualad._dual.operands import values_of
from dualad._tangents.numeric import Array

Function = Callable[..., Any]
Result = TypeVar("Result")

as_one_call: Function = capturable(operator.call)  # which a compiled program makes again
looked_up: Function = capturable(operator.getitem)  # a plain array takes no captured index


def passing_through(ours: str) -> Callable[[str], Any]:
    """The `__getattr__` of one of our modules, for the names that it leaves to SciPy's."""
    theirs = importlib.import_module(ours.removeprefix("dualad."))

    def look_up(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(f"module {ours!r} has no attribute {name!r}")
        return getattr(theirs, name)

    return look_up


def add_imports(public: Function) -> None:
    """Begin the example in a docstring with `dualad`, `np` and the name that it is about."""
    home = public.__module__.partition("._")[0]
    imports = rf"\1import dualad, numpy as np\n\1from {home} import {public.__name__}\n\1"
    public.__doc__ = public.__doc__ and re.sub("( *>>> )", imports, public.__doc__, count=1)


def wraps(original: Function) -> Callable[[Function], Function]:
    """Make a function with the signature of `original` from `rule(by_scipy, **arguments)`.

    The rule runs only if there is a Dual among the arguments. `by_scipy()` is the same call on
    their values, so it has SciPy's result, errors and warnings.
    """
    signature, on_values = inspect.signature(original), capturable(original)

    def decorate(rule: Function) -> Function:
        @functools.wraps(rule)
        def call(*args: object, **kwargs: object) -> object:
            if state.capture:
                return state.capture.dispatch(call, call, args, kwargs, by_rule)
            if not state.active and not holds_duals((*args, *kwargs.values())):
                return original(*args, **kwargs)
            if state.inspector:
                return state.inspector(original, call, args, kwargs)
            return by_rule(*args, **kwargs)

        def by_rule(*args: object, **kwargs: object) -> object:
            duals = holds_duals((*args, *kwargs.values()))
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            arguments = dict(bound.arguments)
            for name, x in arguments.items():
                # A tangent needs its primal, and a job in chunks needs its constants again.
                bound.arguments[name] = (
                    False if name.startswith("overwrite_") else values_of(x, plain)
                )
            # Keywords stay keywords, since the backend of `idctn` takes fewer by position.
            later = dict(list(zip(bound.arguments, bound.args))[len(args) :]) | bound.kwargs
            by_scipy = functools.partial(on_values, *bound.args[: len(args)], **later)
            with activity(False):
                return rule(by_scipy, **arguments) if duals else by_scipy()

        call.__signature__ = signature  # type: ignore[attr-defined]
        add_imports(call)
        return call

    return decorate


def inspected(function: Function) -> Function:
    """Let `sparsity` take a call as one step, since the function looks at values that vary."""

    @functools.wraps(function)
    def call(*args: object, **kwargs: object) -> object:
        if state.inspector:
            return state.inspector(function, function, args, kwargs)
        return function(*args, **kwargs)

    return capturable(call)


def published(function: Function, module: str, name: str, doc: str) -> Function:
    """Make a function from a table look as if that module of `dualad.scipy` defined it."""
    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = f"dualad.scipy.{module}", doc
    return function


def double_array(x: object) -> Array:
    """x as an array in double precision, real or complex."""
    x = as_array(x)
    return x.astype(complex if x.dtype.kind == "c" else float, copy=False)


def called_on_values(function: Callable[..., Result], /, *args: object, **kwargs: object) -> Result:
    """SciPy's result, errors and warnings, for a call whose signature `wraps` cannot serve."""
    with activity(False):
        return function(*values_of(args), **{name: values_of(x) for name, x in kwargs.items()})


def any_varies(*args: object) -> bool:
    """Whether one of these is a Dual with a tangent, or a list or object array that holds one."""
    return any(
        any_varies(*x) if isinstance(x, list | tuple) else varies(operand(x))
        for x in args
        if holds_duals(x)
    )


def in_double(x: object) -> Array:
    """An argument that SciPy has accepted, as a float64 array or scalar, which may be a Dual."""
    given = operand(x) if holds_duals(x) else (as_array if state.capture else np.asarray)(x)[()]
    return given if given.dtype == np.float64 else given.astype(np.float64)


class AlsoSciPys(type):
    """The type of a class that stands in for SciPy's `_ORIGINAL`, and accepts its instances too."""

    def __init__(cls, *args: Any, **kwargs: Any) -> None:
        """A capture takes each call of a method as a whole."""
        super().__init__(*args, **kwargs)
        if not cls.__module__.startswith("dualad."):
            return
        add_imports(cls)
        for name, x in [*vars(cls).items()]:
            if not name.startswith("_") or name in ("__call__", "__mul__", "__pow__"):
                if isinstance(x, classmethod | staticmethod):
                    setattr(cls, name, type(x)(capturable(x.__func__)))
                elif inspect.isfunction(x):
                    setattr(cls, name, capturable(x))

    @capturable
    def __call__(cls, *args: object, **kwargs: object) -> object:
        return super().__call__(*args, **kwargs)

    def __instancecheck__(cls, obj: object) -> bool:
        return isinstance(obj, vars(cls).get("_ORIGINAL", ())) or super().__instancecheck__(obj)
