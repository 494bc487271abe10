"""The last resort for a hypergeometric series that cancels: sum it with more digits."""

import decimal
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from dualad._rules.special.jets import Jet, nan
from dualad._rules.special.sums import Sum
from dualad._tangents.numeric import Array

Coefficients = Callable[..., Iterator[Jet]]

MOST_TERMS = 40_000
_DIGITS = 32, 48, 96, 192, 384, 768, 1536  # tried in turn until two agree
_NEGLIGIBLE, _AGREEMENT = decimal.Decimal("1e-18"), decimal.Decimal("1e-12")
_as_decimal = np.frompyfunc(lambda x: decimal.Decimal(float(x)), 1, 1)


def power_series(
    coefficients: Coefficients, parameters: Sequence[Jet], x: Array, least: Array
) -> Sum:
    """The sum of c[n] x**n, whose terms fall steadily beyond the least n. NaN if it is too long."""
    point = [_as_decimal(np.real(x)), _as_decimal(np.imag(x))][: 1 + np.iscomplexobj(x)]
    exact = [p.map(_as_decimal) for p in parameters]
    before = None
    for digits in _DIGITS:
        with decimal.localcontext(decimal.Context(digits, Emax=10**9, Emin=-(10**9), traps=[])):
            parts = _summed(coefficients(*exact), point, int(np.max(least)))
            if parts is None:
                break
            if before and _is_below([p - q for p, q in zip(parts, before)], _AGREEMENT, parts):
                real, *imaginary = (p.map(lambda c: np.array(c, float)[()]) for p in parts)
                return Sum(real + imaginary[0] * 1j if imaginary else real)
        before = parts
    return Sum(nan(*parameters) * x)


def _summed(coefficients: Iterator[Jet], point: list[Array], least: int) -> list[Jet] | None:
    """The real part of the sum, and its imaginary part if the point has one."""
    first = next(coefficients)
    totals, power, quiet = [first, first * 0][: len(point)], point, 0
    for n, c in zip(range(1, MOST_TERMS), coefficients):
        terms = [c * p for p in power]
        totals = [total + term for total, term in zip(totals, terms)]
        # Three in a row, because the recurrence for the coefficients may reach that far back.
        if n > least and (quiet or n % 8 == 0):
            quiet = quiet + 1 if _is_below(terms, _NEGLIGIBLE, totals) else 0
            if quiet == 3:
                return totals
        if len(point) == 1:
            power = [power[0] * point[0]]
        else:
            (u, v), (x, y) = power, point
            power = [u * x - v * y, u * y + v * x]
    return None


def _is_below(small: list[Jet], factor: decimal.Decimal, large: list[Jet]) -> bool:
    mine, theirs = (sum((p.map(abs) for p in rest), x.map(abs)) for x, *rest in (small, large))
    return all(np.all(c <= factor * theirs.terms[m]) for m, c in mine.terms.items())
