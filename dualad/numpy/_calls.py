"""A call to a NumPy function inside a transform: what NumPy's own dispatch would not see."""

import itertools
import numbers
import sys
from types import FrameType
from typing import Any

import numpy as np

from dualad._dual import Dual, DualArray, constant, holds_duals, operand, varies
from dualad._dual.flat import Flat
from dualad._dual.registry import RULES
from dualad._tangents import TooLarge

# A global by which `adopt` marks the modules of a package that has compiled parts.
NEAR_COMPILED = "__dualad_near_compiled__"

CONVERTERS = {np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray}
# These take a list as a sequence of separate things.
_SEQUENCES = {
    *(np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack, np.block),
    *(np.select, np.choose, np.piecewise, np.lexsort, np.histogramdd, np.linalg.multi_dot),
    *(np.apply_along_axis, np.pad, np.fromiter, np.fromfunction, np.iterable),
}
# Left as it comes, memory may hold a NaN or an infinity, which a slope would then pick up.
_CLEARED = {np.empty: np.zeros, np.empty_like: np.zeros_like}
_SIMPLE = (numbers.Number, np.generic, np.dtype, type, str, list, tuple, range, type(None))


def call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    given = (*args, *kwargs.values()) if kwargs else args
    if not any(map(varies, given)) and not wants_buffers(sys._getframe(2)):
        return function(*args, **kwargs)
    if function is np.fromiter or function is np.fromfunction:  # Duals may yet come out of these
        return RULES[function](*args, **kwargs)
    if not any(map(holds_duals, given)):
        if function in _CLEARED and args:
            function = _CLEARED[function]
        return _as_buffer(function(*args, **kwargs), given, function is np.array, kwargs)
    if function in CONVERTERS and args:
        dtype = args[1] if len(args) > 1 else kwargs.get("dtype")
        if not _numeric(args[0]) or (dtype is not None and np.dtype(dtype).kind == "O"):
            return function(*args, **kwargs)
    if function not in _SEQUENCES:
        args = tuple(map(gathered, args))
        kwargs = {name: x if name == "out" else gathered(x) for name, x in kwargs.items()}
    if type(function) is np.ufunc or function not in RULES:
        return function(*args, **kwargs)
    try:
        return RULES[function](*args, **kwargs)
    except TooLarge as signal:
        signal.operation = function.__name__
        raise


def _numeric(x: Any) -> bool:
    if isinstance(x, list | tuple):
        return all(map(_numeric, x))
    if isinstance(x, np.ndarray):
        return x.dtype != object or all(isinstance(item, numbers.Number) for item in x.flat)
    return isinstance(x, Dual | numbers.Number | np.bool_ | Flat | range)


def gathered(x: Any) -> Any:
    """A list or an object array with Duals in it as one Dual; anything else as it is."""
    if isinstance(x, Dual) or not holds_duals(x) or not _numeric(x):
        return x
    whole = operand(x)
    if isinstance(x, np.ndarray):
        whole.setflags(write=False)  # a write to this copy would not reach x
    return whole


def _as_buffer(result: Any, given: tuple[Any, ...], copies: bool, kwargs: dict[str, Any]) -> Any:
    """A result that Duals can be written into, provided that nothing else can reach its memory."""
    if type(result) is not np.ndarray or result.dtype.kind not in "fc":
        return result
    if not (result.flags.forc and result.flags.writeable):
        return result
    if not (copies and kwargs.get("copy", True) is True):
        for x in (*given, *(kwargs["out"] if type(kwargs.get("out")) is tuple else ())):
            if isinstance(x, np.ndarray):
                if result is x or np.may_share_memory(result, x):
                    return result
            elif not isinstance(x, _SIMPLE):
                return result
    return constant(result)


def wants_buffers(frame: FrameType | None) -> bool:
    """Whether the code in this frame should get buffers for its constants, or plain arrays.

    Compiled code often insists on an ndarray. So a package that has some gets buffers only while
    one of its running functions holds a Dual that varies, and otherwise runs as it always did.
    """
    if frame is None or NEAR_COMPILED not in frame.f_globals:
        return True
    while frame is not None:
        if NEAR_COMPILED in frame.f_globals:
            if any(_in_sight(x, 3) for x in frame.f_locals.values()):
                return True
        elif frame.f_globals.get("__name__") != "dualad.numpy._proxies":
            break
        frame = frame.f_back
    return False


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
