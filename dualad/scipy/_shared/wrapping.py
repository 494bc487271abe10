"""What all wrappers share: handing plain data to SciPy, and giving its result a derivative."""

import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn, TypeVar

import numpy as np

from dualad._dual import Dual, as_array, holds_duals, operand, plain, value_of, varies
from dualad._dual.context import activity, capturable, state
from dualad._errors import DerivativeLostError
from dualad._rules.formulas import valued
from dualad._tangents.numeric import Array, Operand

Function = Callable[..., Any]
Result = TypeVar("Result")


def passing_through(module: ModuleType) -> Callable[[str], Any]:
    """A module's `__getattr__`, for the names that it leaves to SciPy's module."""

    def look_up(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(f"module 'dualad.{module.__name__}' has no attribute {name!r}")
        return getattr(module, name)

    return look_up


def wraps(original: Function) -> Callable[[Function], Function]:
    """Make a function with the signature of `original` from `rule(by_scipy, **arguments)`.

    The rule runs only if there is a Dual among the arguments. `by_scipy()` is the same call on
    their values, so it has SciPy's result, errors and warnings.
    """
    signature = inspect.signature(original)

    def decorate(rule: Function) -> Function:
        @functools.wraps(rule)
        def call(*args: object, **kwargs: object) -> object:
            if state.capture:
                return state.capture.dispatch(call, call, args, kwargs)
            duals = holds_duals((*args, *kwargs.values()))
            if not duals and not state.active:
                return original(*args, **kwargs)
            if state.inspector:
                return state.inspector(original, call, args, kwargs)
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            arguments = dict(bound.arguments)
            for name, x in arguments.items():
                # A tangent needs its primal, and a job in chunks needs its constants again.
                bound.arguments[name] = False if name.startswith("overwrite_") else _memory(x)
            # Keywords stay keywords, since the backend of `idctn` takes fewer by position.
            later = dict(list(zip(bound.arguments, bound.args))[len(args) :]) | bound.kwargs
            by_scipy = functools.partial(original, *bound.args[: len(args)], **later)
            with activity(False):
                return rule(by_scipy, **arguments) if duals else by_scipy()

        call.__signature__ = signature  # type: ignore[attr-defined]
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


def _memory(x: Any) -> object:
    if not holds_duals(x):
        return x
    return type(x)(map(_memory, x)) if type(x) in (list, tuple) else plain(operand(x))


def double_array(x: object) -> Array:
    """x as an array in double precision, real or complex."""
    x = as_array(x)
    return x.astype(complex if x.dtype.kind == "c" else float, copy=False)


def revalued(x: Operand, value: object) -> Array:
    """SciPy's `value`, with the derivatives of x, which is the same but for rounding."""
    given, x = value if isinstance(value, np.ndarray) else np.asarray(value)[()], operand(x)
    return valued(given, lambda: x) if isinstance(x, Dual) else given


def not_converged(solver: str, reason: object) -> RuntimeError:
    reason = " ".join(str(reason).split())
    return RuntimeError(f"{solver} did not converge, so it gives no derivative. {reason}")


class Withheld:
    """Stands for a part of a result that varies and has no derivative. Any use of it raises."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"<{self._name}, which has no derivative>"

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise DerivativeLostError(
            f"{self._name} comes from the solver's own steps, so it has no derivative. Compute "
            "what you need from the solution, or solve again on dualad.stop_gradient(parameters)."
        )

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    __array__ = __array_ufunc__ = __array_function__ = __getitem__ = __iter__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = __abs__ = _refuse
    __truediv__ = __rtruediv__ = __matmul__ = __rmatmul__ = __pow__ = __float__ = _refuse


def withhold(result: dict[str, object], solver: str, *names: str) -> None:
    for name in names:
        if result.get(name) is not None:
            result[name] = Withheld(f"`{name}` of {solver}")


def called_on_values(function: Callable[..., Result], /, *args: object, **kwargs: object) -> Result:
    """SciPy's result, errors and warnings, for a call whose signature `wraps` cannot serve."""
    with activity(False):
        return function(*map(value_of, args), **{name: value_of(x) for name, x in kwargs.items()})


def any_varies(*args: object) -> bool:
    """Whether one of these is a Dual with a tangent, or a list or object array that holds one."""
    return any(
        any_varies(*x) if isinstance(x, list | tuple) else varies(operand(x))
        for x in args
        if holds_duals(x)
    )


def in_double(x: object) -> Array:
    """An argument that SciPy has accepted, as a float64 array or scalar, which may be a Dual."""
    given = operand(x) if holds_duals(x) else np.asarray(x)[()]
    return given if given.dtype == np.float64 else given.astype(np.float64)
