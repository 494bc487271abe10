"""Cauchy products, and the quotients that undo them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dualad._dual import plain
from dualad._tangents.numeric import Array, expand, finite, is_complex, times
from dualad._taylor.lazy import Lazy

Bilinear = Callable[[Array, Array], Array]


class Factor(NamedTuple):
    value: Array
    series: Lazy


def _middle(a: Lazy, b: Lazy, degree: int) -> Array:
    """The terms of this degree in a product that take neither factor's value."""
    x, y = a.stacked(degree - 1), b.stacked(degree - 1)[::-1]
    return x @ y if x.ndim == y.ndim == 1 else np.einsum("k...,k...->...", x, y)


def _coefficient(a: Factor, b: Factor, degree: int, first: Array | float, zero_wins: bool) -> Array:
    """One coefficient of a product, where `first` is the term that takes the value of b."""
    last = b.series.known[degree - 1]
    total = first + a.value * last
    if degree > 1:
        total = total + _middle(a.series, b.series, degree)
    if finite(total):
        return total
    # As in a tangent, a coefficient that is zero stays zero through an infinity.
    total = first + (_either_zero(a.value, last) if zero_wins else times(last, a.value))
    for j in range(1, degree):
        total = total + _either_zero(a.series.known[j - 1], b.series.known[degree - j - 1])
    return total


def _either_zero(x: Array, y: Array) -> Array:
    return np.where(plain(x) == 0, times(x, y), times(y, x))[()]


class Product(Lazy):
    """a * b, entry by entry. With `zero_wins`, even a value of a that is 0 beats an infinity."""

    def __init__(self, value: Array, a: Factor, b: Factor, zero_wins: bool) -> None:
        super().__init__(a.series.tag, value.shape, is_complex(value), [a.series, b.series])
        self._a, self._b, self._zero_wins = a, b, zero_wins
        self._times = operator.mul if finite(b.value) else times

    def compute(self, degree: int) -> Array:
        first = self._times(self._a.series.known[degree - 1], self._b.value)
        return _coefficient(self._a, self._b, degree, first, self._zero_wins)


class Quotient(Lazy):
    """The q with q * b = a, where a may be constant."""

    def __init__(self, value: Array, a: Lazy | None, b: Factor) -> None:
        sources = [b.series, a] if a else [b.series]
        super().__init__(b.series.tag, value.shape, is_complex(value), sources)
        self._a, self._b, self._q = a, b, Factor(value, self)

    def compute(self, degree: int) -> Array:
        first = -self._a.known[degree - 1] if self._a else 0.0
        return -_coefficient(self._q, self._b, degree, first, False) / self._b.value


class Contraction(Lazy):
    """Any function that is linear in each of two factors, such as a matrix product."""

    def __init__(self, value: Array, function: Bilinear, a: Factor, b: Factor) -> None:
        super().__init__(a.series.tag, value.shape, is_complex(value), [a.series, b.series])
        self._function, self._a, self._b = function, a, b

    def compute(self, degree: int) -> Array:
        a, b = ([x.value, *x.series.known[:degree]] for x in (self._a, self._b))
        terms = map(self._function, a, reversed(b))
        return expand(functools.reduce(operator.add, terms), self.shape)
