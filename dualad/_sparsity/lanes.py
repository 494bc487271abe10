"""What each result of a call can depend on, if nothing is known about how it was computed."""

import functools
import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from dualad._dual import as_array, plain, varies
from dualad._sparsity.ghosts import ghost, total, trace
from dualad._sparsity.outcomes import Value
from dualad._structs import find_duals
from dualad._tangents.interpreter import role_of
from dualad._tangents.numeric import Array, Shape

Function = Callable[..., object]

_ENTRYWISE = np.clip, np.angle, np.sinc, np.i0, np.nan_to_num, np.real_if_close
_ENTRYWISE += tuple(getattr(np.emath, name) for name in np.emath.__all__)  # type: ignore[assignment]
_SCANS = np.cumprod, np.nancumprod, np.cumulative_prod, np.nancumsum
_ACROSS_STACKS = np.linalg.tensorinv, np.linalg.tensorsolve


class Lanes:
    """Ghosts for the results of one call: entry by entry, by lane, by matrix, or all to all."""

    def __init__(
        self,
        function: Function,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        others: Sequence[Array],
        zero: Array,
    ) -> None:
        """`others` are Duals that the call came across. They may not be from its arguments."""
        self._function, self._args, self._kwargs = function, args, kwargs
        self._sources = [trace(x, zero) for x in find_duals((args, kwargs)) if varies(x)]
        self._others, self._zero = others, zero

    def ghost(self, shape: Shape) -> Array:
        parts = next(self._narrow(shape), None)
        return self._everything if parts is None else ghost(total(parts, self._zero))

    @functools.cached_property
    def _everything(self) -> Array:
        entries = [np.ravel(x) for x in (self._zero, *self._sources, *self._others)]
        return ghost(np.sum(trace(np.concatenate(entries), self._zero)))

    def _narrow(self, shape: Shape) -> Iterator[list[Array]]:
        function, sources = self._function, self._sources
        arguments = _arguments(function, self._args, self._kwargs)
        if isinstance(function, np.ufunc) and function.signature is None:
            if np.broadcast_shapes(shape, *(x.shape for x in sources)) == shape:
                yield sources
        elif function in _ENTRYWISE or role_of(function) == "entrywise":
            if np.broadcast_shapes(*(x.shape for x in sources)) == shape:
                yield sources
        elif function is np.interp:
            points = [trace(x, self._zero) for x in find_duals(arguments.pop("x"))]
            table = [np.sum(trace(x, self._zero)) for x in find_duals(arguments)]
            yield [x if x.shape == shape else np.sum(x) for x in points] + table
        elif _is_scan(function) and len(sources) == 1 and sources[0].size == math.prod(shape):
            yield [np.cumsum(sources[0].reshape(shape), arguments.get("axis") or 0)]
        elif (axis := arguments.pop("axis", None)) is not None:
            # Another array, such as the q of a quantile, may put axes of its own in the result.
            rest = [x for name, x in arguments.items() if name not in ("where", "out")]
            if len(sources) == 1 and sources[0].ndim and sum(map(_has_axes, rest)) == 1:
                axes = normalize_axis_tuple(axis, sources[0].ndim)
                lanes = sources[0].sum(axes, keepdims=True)
                if shape in (sources[0].shape, lanes.shape):
                    yield [lanes]
                elif shape == tuple(n for i, n in enumerate(lanes.shape) if i not in axes):
                    yield [lanes.reshape(shape)]
        elif role_of(function) == "solve" or _is_for_each_matrix(function):
            stacks = {as_array(x).shape[:-2] for x in arguments.values() if _has_axes(x)}
            if len(stacks) == 1 and (stack := stacks.pop()) and stack == shape[: len(stack)]:
                spread = *stack, *[1] * (len(shape) - len(stack))
                yield [x.sum((-2, -1)).reshape(spread) for x in sources]


def _is_for_each_matrix(function: Function) -> bool:
    is_linalg = getattr(np.linalg, getattr(function, "__name__", ""), None) is function
    return is_linalg and function not in _ACROSS_STACKS


def _is_scan(function: Function) -> bool:
    """Whether each result is made from the entries up to its own."""
    return function in _SCANS or getattr(function, "__name__", "") == "accumulate"


def _has_axes(x: object) -> bool:
    x = plain(x)
    return isinstance(x, list | tuple | range) or (isinstance(x, np.ndarray) and x.ndim > 0)


def _arguments(
    function: Function, args: Sequence[object], kwargs: Mapping[str, object]
) -> dict[str, Value]:
    """By name, or none if the names are not known."""
    if isinstance(getattr(function, "__self__", None), np.ufunc):
        folds = function.__name__ in ("reduce", "accumulate")
        return {"axis": 0, **dict(zip(("array", "axis"), args)), **kwargs} if folds else {}
    try:
        bound = inspect.signature(function).bind(*args, **kwargs)
    except (TypeError, ValueError):
        return {}
    bound.apply_defaults()
    return dict(bound.arguments)
