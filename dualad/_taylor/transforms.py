"""Derivatives of any order, and Taylor coefficients, of a function of one real scalar."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from dualad._dual import plain
from dualad._dual.context import state
from dualad._dual.observers import new_notes
from dualad._structs import Structure, flatten
from dualad._tangents import silent
from dualad._tangents.direction import typical_sizes
from dualad._tangents.numeric import Array, Operand, generic
from dualad._taylor import SeriesTag
from dualad._taylor.digits import MOVE, may_be_lost, refuse_if_lost
from dualad._transforms.directional import finished, jvp
from dualad._transforms.drivers.forward import stacks
from dualad._transforms.evaluation import Tree, as_input, describe, seeded
from dualad._transforms.job import Derivatives, Job, new_job, observed
from dualad._transforms.transformed import Transformed

_NESTED = 2  # up to this order, nested first derivatives are quicker than a series
_FAINT = 1e-100  # in a sample, higher degrees show that a value varies, but not how far it reaches


def derivative(f: Callable[..., Tree], order: int = 1) -> Callable[..., Any]:
    """The derivative of a function of one real scalar. Further arguments are passed on.

    >>> import dualad
    >>> float(dualad.derivative(lambda t: t**4, order=2)(1.0))
    12.0
    """
    return Transformed(f, functools.partial(derivative_of, f, _read_order(order)))


def taylor(f: Callable[..., Tree], order: int) -> Callable[..., Any]:
    """The Taylor coefficients of a function of one real scalar, from degree 0 to `order`.

    They are on a new leading axis of each leaf of the output. Further arguments are passed on.

    >>> import dualad
    >>> dualad.taylor(lambda t: 1 / (1 - 2 * t), 4)(0.0)
    array([ 1.,  2.,  4.,  8., 16.])
    """
    return Transformed(f, functools.partial(coefficients_of, f, _read_order(order)))


def _read_order(order: object) -> int:
    if not isinstance(order, int | np.integer) or order < 0:
        raise ValueError(f"order must be a non-negative int, not {order!r}")
    return int(order)


def _require_scalar(name: str, x: Operand) -> None:
    if not flatten(x)[1].is_leaf or np.ndim(x) or as_input(x).dtype.kind == "c":
        raise TypeError(
            f"{name} takes one real scalar, not {describe(x)}. Use grad or jacobian for "
            "arrays and trees; for a complex number, use jvp or pass its real and imaginary parts."
        )


def derivative_of(
    f: Callable[..., Tree], order: int, x: Operand, /, *args: object, **kwargs: object
) -> Tree:
    _require_scalar("derivative", x)
    if not order:
        return f(x, *args, **kwargs)
    if order <= _NESTED:
        return jvp(lambda y: derivative_of(f, order - 1, y, *args, **kwargs), (x,), (1.0,))[1]
    # With this unit of x, the last coefficient is in range about as long as the derivative is.
    unit = 2 ** max(math.floor(math.log2(order / math.e)), 0)
    structure, values, series = _series(lambda y: f(y, *args, **kwargs), order, x, unit)
    factor = math.factorial(order) / unit**order
    last = [silent().run(np.multiply, data[..., -1], factor) for data in series]  # type: ignore[arg-type]
    return structure.tangent(map(finished, last, values))


def coefficients_of(
    f: Callable[..., Tree], order: int, x: Operand, /, *args: object, **kwargs: object
) -> Tree:
    _require_scalar("taylor", x)
    structure, values, series = _series(lambda y: f(y, *args, **kwargs), order, x, 1)
    return structure.tangent(
        finished(np.concatenate([as_input(value)[None], np.moveaxis(data, -1, 0)]), value)
        for value, data in zip(values, series)
    )


def _series(
    f: Callable[[Array], Tree], order: int, x: Operand, unit: int
) -> tuple[Structure, list[Array], list[Array]]:
    """The leaves of f(x + unit * h), and their coefficients in h from degree 1, on a last axis."""

    def run(job: Job) -> Derivatives:
        (x,), tag = job.inputs, SeriesTag(max(order, 1))
        weights = np.array([1.0, *[_FAINT] * (order - 1)]) * generic((tag.count,))
        tag.mixture = weights * typical_sizes(plain(x)) / unit
        seed = tag.given(unit * np.eye(1, order)[0]) if order else None
        outcome = job.run(tag, map(seeded, [x], [seed]))
        growths[:] = tag.growths
        return Derivatives(outcome, [[data] for data in stacks(outcome, order)])

    job, doubted, growths = new_job(f, [x], {}, (0,), False), state.doubted, list[float]()
    outcome, blocks = observed(job, run)
    values, series = outcome.values, [series for (series,) in blocks]
    with np.errstate(all="ignore"):
        if order > _NESTED and state.doubted == doubted and may_be_lost(values, series, growths):
            values = outcome.copied().values
            _check_digits(job, run, zip(values, series), unit)
    return outcome.structure, values, series


def _check_digits(
    job: Job, run: Callable[[Job], Derivatives], here: Iterable[tuple[Array, Array]], unit: int
) -> None:
    (x,), state.doubted = job.inputs, state.doubted + 1
    size = float(typical_sizes(x))
    moved = x + x.dtype.type(size * max(MOVE, 16 * np.finfo(x.dtype).eps))
    try:
        with new_notes([moved]):  # they are dropped
            outcome, blocks = run(dataclasses.replace(job, inputs=[moved]))
    except Exception:  # that point is outside the function's domain
        return
    for ours, value, (series,) in zip(here, outcome.values, blocks):
        if series.shape == ours[1].shape:
            refuse_if_lost(ours, (value, series), size, float(plain(moved) - plain(x)), unit)
