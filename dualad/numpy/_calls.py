"""A call to a NumPy function inside a transform: what NumPy's own dispatch would not see."""

import functools
import itertools
import numbers
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from dualad._dual import Dual, DualArray, constant, holds_duals, operand, varies
from dualad._dual.context import state
from dualad._dual.decisions import telling
from dualad._dual.flat import Flat
from dualad._dual.observers import OBSERVERS
from dualad._dual.registry import RULES
from dualad._dual.scalar import Double
from dualad._errors import DerivativeLostError
from dualad._frames import caller, calling_function, variables_at_risk
from dualad._tangents import TooLarge
from dualad.numpy._undispatched import UNDISPATCHED

CONVERTERS = {np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray}
# These take a list as a sequence of separate things.
_SEQUENCES = {
    *(np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack, np.block),
    *(np.select, np.choose, np.piecewise, np.lexsort, np.histogramdd, np.linalg.multi_dot),
    *(np.apply_along_axis, np.pad, np.iterable),
    vars(np).get("row_stack"),  # the one alias that is a function of its own; gone in NumPy 2.5
}
_RULED = {np.fromiter, np.fromfunction}  # Duals may come out of their arguments later
# Left as it comes, memory may hold a NaN or an infinity, which a slope would then pick up.
_CLEARED = {np.empty: np.zeros, np.empty_like: np.zeros_like}
_FAMILIAR = {DualArray, Double, np.ndarray, np.float64, float, int, list, tuple}
_SIMPLE = (numbers.Number, np.generic, np.dtype, type, str, list, tuple, range, type(None))


def call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """function(*args, **kwargs), for the code two frames up."""
    if state.capture:
        return state.capture.dispatch(call, call, (function, args, kwargs), {})
    if calling_function(2) == "__array__" and caller(3) != (__name__, _unwrapped.__name__):
        if kwargs.get("copy") is False and varies(args[0]):
            kwargs = {**kwargs, "copy": None}  # the snapshot is read-only, so no write is lost
        return function(*args, **kwargs)  # NumPy accepts nothing but an ndarray from there
    given = (*args, *kwargs.values()) if kwargs else args
    if not any(map(varies, given)) and not wants_buffers(2):
        return function(*args, **kwargs)
    if not _FAMILIAR.issuperset(map(type, args)):
        args = tuple(map(_unwrapped, args))
        given = (*args, *kwargs.values())
    if function in _RULED:
        return RULES[function](*args, **kwargs)
    duals = any(map(holds_duals, given))
    if function in CONVERTERS and args:
        dtype = args[1] if len(args) > 1 else kwargs.get("dtype")
        if dtype is not None and np.dtype(dtype).kind == "O":
            return function(*args, **kwargs)
        if hasattr(args[0], "wraps_duals"):  # a mask that varies, while a pattern is sought
            return args[0].astype(args[0].dtype if dtype is None else dtype)
        if not duals or not _numeric(args[0]):
            return _converted(function, args, kwargs)
    if not duals:
        function = _CLEARED.get(function, function) if args else function  # type: ignore[assignment]
        result = function(*args, **kwargs)
        if function is np.ndarray and result.base is None and result.dtype.kind in "fc":
            result.fill(0)
        return _as_buffer(result, given)
    if function not in _SEQUENCES and not (function in CONVERTERS and type(given[0]) is list):
        args = tuple(map(gathered, args))
        kwargs = {name: x if name == "out" else gathered(x) for name, x in kwargs.items()}
    rule = None if type(function) is np.ufunc else UNDISPATCHED.get(function) or RULES.get(function)
    if rule and function in OBSERVERS:
        rule = functools.partial(telling, function, rule)
    try:
        if rule and state.inspector:
            return state.inspector(function, rule, args, kwargs)
        return (rule or function)(*args, **kwargs)
    except TooLarge as signal:
        signal.operation = function.__name__
        raise


def _unwrapped(x: Any) -> Any:
    """The Dual behind an object that offers itself as an array through `__array__`."""
    kind = type(x)
    dispatches = hasattr(kind, "__array_ufunc__") or hasattr(kind, "__array_function__")
    if dispatches or type(getattr(kind, "__array__", None)) is not FunctionType:
        return x
    array = x.__array__()
    return array if holds_duals(array) else x


def _converted(
    function: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]
) -> Any:
    """For a source with no Duals in sight. NumPy may yet find some, in a sequence of any kind."""
    try:
        result = function(*args, **kwargs)
    except (DerivativeLostError, ValueError) as error:
        if not isinstance(error.__cause__ or error, DerivativeLostError):
            raise
        result = np.array(args[0])
        if not (holds_duals(result) and _numeric(result)):
            raise
    if type(result) is np.ndarray and holds_duals(result) and _numeric(result):
        return RULES[function](operand(result), *args[1:], **kwargs)
    copied = function is np.array and kwargs.get("copy", True) is True
    return _as_buffer(result, () if copied else args[:1])


def _numeric(x: object) -> bool:
    if isinstance(x, list | tuple):
        return all(map(_numeric, x))
    if isinstance(x, np.ndarray):
        return x.dtype != object or all(isinstance(item, numbers.Number) for item in x.flat)
    return isinstance(x, Dual | numbers.Number | np.bool_ | Flat | range)


def gathered(x: object) -> Any:
    """A list or an object array with Duals in it as one Dual; anything else as it is."""
    if isinstance(x, Dual) or not holds_duals(x) or not _numeric(x):
        return x
    whole = operand(x)
    if isinstance(x, np.ndarray):
        whole.setflags(write=False)  # a write to this copy would not reach x
    return whole


def _as_buffer(result: object, given: tuple[object, ...]) -> Any:
    """A result that Duals can be written into, provided that nothing else can reach its memory."""
    if type(result) is not np.ndarray or result.dtype.kind not in "fc":
        return result
    if not (result.flags.forc and result.flags.writeable):
        return result
    for x in given:
        for part in x if type(x) is tuple else (x,):  # such as out=(a,)
            if isinstance(part, np.ndarray):
                if result is part or np.may_share_memory(result, part):
                    return result
            elif not isinstance(part, _SIMPLE):
                return result
    return constant(result)


def wants_buffers(depth: int = 1) -> bool:
    """Whether the code that many frames up should get buffers for its constants, or plain arrays.

    Compiled code often insists on an ndarray. So a package that has some gets buffers only while
    one of its running functions holds a Dual that varies, and otherwise runs as it always did.
    """
    variables = variables_at_risk(depth + 1)
    return variables is None or any(_in_sight(x, 3) for x in variables)


def _in_sight(x: Any, depth: int) -> bool:
    """A quick look. Where it misses a Dual, the write into a plain array raises."""
    kind = type(x)
    if kind is np.ndarray:
        return x.dtype == object and holds_duals(x)
    if kind is DualArray or issubclass(kind, Dual):
        return varies(x)
    if not depth or kind in (float, int, str, bool):
        return False
    if issubclass(kind, list | tuple):
        parts: Any = x
    elif kind is dict:
        parts = x.values()
    elif kind.__dictoffset__ and not issubclass(kind, type | type(sys)):
        parts = object.__getattribute__(x, "__dict__").values()
    else:
        return False
    return any(_in_sight(part, depth - 1) for part in itertools.islice(parts, 32))
