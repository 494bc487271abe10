"""Convolutions with small kernels. The rules of `dualad.scipy` reduce each to one window."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence

import numpy as np

from dualad._jit.capture.array import Captured, Lowering, NotLowered, lifted
from dualad._jit.capture.calls import called, is_captured, lowers
from dualad._jit.capture.recorder import recording
from dualad._jit.capture.ties import lower_if_finite, lower_unless
from dualad._jit.lowering.elementwise import stopped
from dualad._jit.program import FLOAT
from dualad._tangents.numeric import Array, Shape
from dualad.scipy._shared.boundaries import extended
from dualad.scipy._shared.convolution import convolved

_MOST_TAPS = 128  # each is a step
_LEAST_WEIGHT = 1e-4
_ARRAYS = {"input", "weights", "in1", "in2"}


@lowers(convolved)
def _window(u: Array, v: Array, start: Sequence[int], shape: Shape, value: object) -> Captured:
    u, v = sorted([u, v], key=np.size, reverse=True)
    if v.size > _MOST_TAPS:
        return called(convolved, (u, v, start, shape, None), {})
    for axis, (first, length, taps) in enumerate(zip(start, shape, v.shape)):
        u = extended(u, axis, first + 1 - taps, first + length)
    total, v = lifted(np.zeros_like(lifted(u), FLOAT, "C", shape=shape)), np.flip(v)
    for tap in np.argwhere(np.ones(v.shape) if is_captured(v) else v).tolist():
        total += lifted(u)[tuple(slice(i, i + n) for i, n in zip(tap, shape))] * v[tuple(tap)]
    return total


def _by_its_rule(function: Lowering, /, *args: object, **kwargs: object) -> Captured:
    """The rule asks for SciPy's result, of which it then uses only the shape."""
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    given = bound.arguments
    arrays = {name: lifted(x) for name, x in given.items() if name in _ARRAYS}
    options = {name: x for name, x in given.items() if name not in arrays}
    if not any(map(is_captured, given.values())) or any(map(is_captured, options.values())):
        raise NotLowered
    if any(x.dtype != FLOAT or not (x.ndim and x.size) for x in arrays.values()):
        raise NotLowered
    if len(arrays) > 1 and min(x.size for x in arrays.values()) > _MOST_TAPS:
        raise NotLowered
    lower_if_finite(*arrays.values())  # SciPy leaves out products with zero, or with next to zero
    if "weights" in arrays:
        lower_unless(np.max(abs(stopped(arrays["weights"]))) < _LEAST_WEIGHT, "weights are tiny")
    with recording(None):
        blank = function(
            **{name: np.full(x.shape, np.nan) for name, x in arrays.items()}, **options
        )
    if options.pop("output", None) is not None or not blank.size:
        raise NotLowered
    options |= {"method": "direct"} if "method" in options else {}
    options |= {name: given[name] for name in arrays}
    first = (None, blank) if "input" in arrays else (lambda: blank,)
    return lifted(inspect.unwrap(function)(*first, **options)).copy()


def register(*functions: Lowering) -> None:
    for function in functions:
        lowers(function)(functools.partial(_by_its_rule, function))
