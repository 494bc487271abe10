"""Evenly spaced numbers, and powers, from ends that vary."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dualad._dual import constant, holds_duals, operand, plain, value_of
from dualad._rules.arrays.results import is_float
from dualad._rules.formulas import valued
from dualad._rules.kinds import Linearized, composed, primitive
from dualad._tangents import Tangent
from dualad._tangents.numeric import Array
from dualad._tangents.tangent import Linear


@composed(np.arange)
def _arange(*args: object, **kwargs: object) -> Array:
    value = np.arange(*map(value_of, args), **{name: value_of(x) for name, x in kwargs.items()})  # type: ignore[call-overload]
    given = dict(zip(("start", "stop", "step"), args), **kwargs)
    if not holds_duals(list(given.values())):
        return constant(value)
    start = 0 if given.get("stop") is None else given.get("start", 0)
    step = 1 if given.get("step") is None else given["step"]
    return valued(value, lambda: start + step * np.arange(value.size))


def _shares(value: Array, num: int, endpoint: bool, axis: int) -> np.ndarray:
    """How far along each entry of a result lies, from 0 at its start to 1 at its stop."""
    shape = [1] * value.ndim
    shape[axis] = num
    return np.linspace(0, 1, num, endpoint).reshape(shape)


def _beside(end: Linear, value: Array, axis: int) -> Linear:
    """An end, or its tangent, in a shape that broadcasts against the result."""
    shape = [1] * (value.ndim - 1 - len(end.shape)) + list(end.shape)
    shape.insert(axis % value.ndim, 1)
    return end.reshape(tuple(shape))


def _line(start: Array, stop: Array, value: Array, num: int, endpoint: bool, axis: int) -> Array:
    share = _shares(value, num, endpoint, axis)
    start, stop = (x if np.isscalar(x) else _beside(x, value, axis) for x in (start, stop))  # type: ignore[assignment]
    return start * (1 - share) + stop * share


@composed(np.linspace)
def _linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: Literal["cpu"] | None = None,
) -> Array | tuple[Array, ...]:
    start, stop = operand(start), operand(stop)
    read = plain if dtype is None or np.dtype(dtype).kind in "fc" else value_of
    value, step = np.linspace(
        read(start), read(stop), num, endpoint, retstep=True, dtype=dtype, axis=axis, device=device
    )
    points = valued(value, lambda: _line(start, stop, value, num, endpoint, axis))
    if not retstep:
        return points
    return points, valued(step, lambda: (stop - start) / (num - 1 if endpoint else num))


@composed(np.logspace)
def _logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Array:
    start, stop, base = operand(start), operand(stop), operand(base)
    value = np.logspace(value_of(start), value_of(stop), num, endpoint, value_of(base), dtype, axis)

    def formula() -> Array:
        exponent = _line(start, stop, value, num, endpoint, axis)
        return np.power(base if np.isscalar(base) else _beside(base, value, axis), exponent)

    return valued(value, formula)


@primitive(np.geomspace, inputs=2)
def _geomspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Linearized:
    """log(out) is a line, so d out / out is the line from d start / start to d stop / stop."""
    value = np.geomspace(start, stop, num, endpoint, dtype, axis)

    def tangent_of(dstart: Tangent | None, dstop: Tangent | None) -> Tangent | None:
        if not is_float(value):
            return None
        share = _shares(value, num, endpoint, axis)
        dstart = dstart and _beside(dstart / start, value, axis) * (value * (1 - share))
        return dstart + (dstop and _beside(dstop / stop, value, axis) * (value * share))  # type: ignore[operator]

    return value, tangent_of


@composed(np.vander)
def _vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    value = np.vander(value_of(x), N, increasing)
    powers = np.arange(value.shape[1])
    return valued(value, lambda: x[:, None] ** (powers if increasing else powers[::-1]))
