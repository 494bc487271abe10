"""Derivatives of any order from series, for where a closed form cancels. Plain arrays only."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from dualad._errors import RULE_ADVICE, DerivativeLostError
from dualad._rules.special.define import Function, cases, size, tower
from dualad._tangents.numeric import Array, Operand, Real

_USUAL_ORDERS = 4  # every series is long enough for these
_NEGLIGIBLE = 1e-8  # of the sum: the last two terms, one of which may vanish by symmetry


def falling(p: Real, k: int) -> Real:
    """The factor that k derivatives bring down from x**p."""
    return math.prod(p - i for i in range(k))


def _horner(coefficients: Sequence[Operand], x: Array) -> Array:
    total = 0 * x
    for c in reversed(coefficients):
        total = total * x + c
    return total


def taylor(k: int, coefficients: Sequence[Operand], x: Array) -> Array:
    """The k-th derivative of the sum of c[j] x**j."""
    weighted = [c * math.perm(j, k) for j, c in enumerate(coefficients)][k:]
    if k > _USUAL_ORDERS:
        reach = np.max(np.abs(x), initial=0)
        terms = [abs(c) * reach**j for j, c in enumerate(weighted)]
        if len(terms) < 3 or sum(terms[-2:]) > _NEGLIGIBLE * sum(terms):
            raise DerivativeLostError(
                f"A special function is computed here from a series of {len(coefficients)} terms, "
                f"which is too short for a derivative of order {k}. {RULE_ADVICE}"
            )
    return _horner(weighted, x)


def descending(
    k: int, coefficients: Sequence[Operand], first: float, step: float, x: Array
) -> Array:
    """The k-th derivative of the sum of c[j] x**(first - j step)."""
    weighted = [c * falling(first - j * step, k) for j, c in enumerate(coefficients)]
    return _horner(weighted, (1 / x) ** step) * (1 / x) ** (k - first)


def powers(k: int, terms: Iterable[tuple[Array, Array]], x: Array) -> Real:
    """The k-th derivative of the sum of c x**p over terms (c, p). It may be taken at 0."""
    weighted = ((c * falling(p, k), p - k) for c, p in terms)
    return sum(np.where(c == 0, 0, c * x**p) for c, p in weighted)


def near_zero(coefficients: Sequence[float], elsewhere: Function, k: int = 0) -> Function:
    """The k-th derivative of a Taylor series within 2 of zero, and another function beyond."""
    series = tower(lambda k, x: taylor(k, coefficients, x))
    return lambda x, *rest: cases((x, *rest), size(x) < 2, lambda x, *_: series(k, x), elsewhere)


def over_x(numerator: Function, coefficients: Sequence[float], radius: float) -> Function:
    """The derivatives of f(x) / x where f(0) = 0, from its series and f's own derivatives."""

    def by_leibniz(k: int, x: Array) -> Real:
        result: Real = 0
        for j in range(k + 1):
            result = (numerator(j, x) - j * result) / x
        return result

    @tower
    def quotient(k: int, x: Array) -> Array:
        return cases((k, x), abs(x) < radius, lambda k, x: taylor(k, coefficients, x), by_leibniz)

    return quotient
