"""Compiled functions that are linear in the data: the tangent goes through the same call."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dualad._dual import varies
from dualad._dual.context import activity
from dualad._rules.kinds import primitive
from dualad._tangents import LinearMap, Tangent
from dualad._tangents.numeric import Array, Shape


class Operator(NamedTuple):
    """A constant matrix, given by what it and its conjugate transpose do to plain arrays.

    Both functions return new memory, and hold nothing that can still be written to. Those of a
    real operator never see complex data.
    """

    apply: Callable[[np.ndarray], np.ndarray]
    adjoint: Callable[[np.ndarray], np.ndarray]
    source: Shape
    target: Shape
    is_complex: bool = False
    stacked: bool = False  # whether both take one more leading axis, or must be called in a loop
    nbytes: int = 0  # of the memory that they keep alive

    def transposed(self) -> "Operator":
        return self._replace(
            apply=self.adjoint, adjoint=self.apply, source=self.target, target=self.source
        )

    def on_values(self, x: np.ndarray) -> np.ndarray:
        if x.dtype.kind == "c" and not self.is_complex:
            return self.on_values(x.real) + 1j * self.on_values(x.imag)
        lead = x.shape[: x.ndim - len(self.source)]
        stack = x.reshape(math.prod(lead), *self.source)
        if not len(stack):
            return np.zeros(lead + self.target, complex if self.is_complex else x.dtype)
        with activity(False):
            if self.stacked:
                result = self.apply(stack)
            elif len(stack) == 1:
                result = np.asarray(self.apply(stack[0]))
            else:
                result = np.stack([self.apply(item) for item in stack])
        return result.reshape(lead + self.target)


@primitive(linear=True)
def applied(x: Array, operator: Operator, value: np.ndarray | None = None) -> object:
    """The operator on the last axes of x, to any order. `value` is the result, if it is known."""
    if varies(x):
        result = applied(x, operator, value)
    else:
        result = operator.on_values(np.asarray(x)) if value is None else value

    def tangent_of(dx: Tangent) -> Tangent:
        return dx.apply(
            LinearMap(
                lambda d: applied(d, operator),
                lambda g: applied(g, operator.transposed()),
                result.shape,
                dx.ndim - len(operator.source),
                operator.is_complex or None,
                operator.nbytes,
            )
        )

    return result, tangent_of
