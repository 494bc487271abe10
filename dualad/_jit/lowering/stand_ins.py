"""Calls that dualad's own layers hand over: the helpers of rules, and `dualad.numpy`."""

from __future__ import annotations

from typing import Any

import numpy as np

from dualad._dual.elementwise import Elementwise
from dualad._jit.capture.array import Captured, NotLowered, lifted
from dualad._jit.capture.calls import dispatch, is_captured, lowers, on_constants
from dualad._jit.capture.recorder import Lowering, recording
from dualad._jit.functions import function_of
from dualad._jit.lowering.elementwise import mapped
from dualad._jit.trees import data_node, taken_apart
from dualad.numpy._calls import call
from dualad.numpy._stand_ins import stand_in


@lowers(Elementwise)
def _helper(rule: Elementwise, *args: Any) -> Captured:
    """A function that states its own slopes stays one step, so that they serve the next order."""
    if rule.is_ufunc:
        return rule.function(*args)
    fixed = tuple([(i, x) for i, x in enumerate(args) if not is_captured(x) and not np.ndim(x)])
    xs = [lifted(x) for i, x in enumerate(args) if i not in dict(fixed)]
    fn = function_of(rule, fixed)
    with recording(None), np.errstate(all="ignore"):
        dtype = np.result_type(fn.evaluate(*[x.dtype.type(1) for x in xs]))
    if dtype.kind == "c" or any(x.imaginary for x in xs):
        raise NotLowered
    return mapped(fn, dtype, *xs)


@lowers(call)
def _numpy_call(function: Lowering, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not taken_apart((args, kwargs), is_captured, data_node)[0]:
        return on_constants(call, (function, args, kwargs), {})
    if isinstance(getattr(function, "__self__", function), np.ufunc):
        return function(*[lifted(x) if type(x) is list else x for x in args], **kwargs)
    return dispatch(function, stand_in(function), args, kwargs)
