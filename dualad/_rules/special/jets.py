"""Taylor polynomials in a few variables, whose coefficients are plain arrays.

A series or a quadrature that is written on jets gives all its partial derivatives in one pass.
Duals would too, but a jet shows its coefficients, so a sum can run until each has converged.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, final

import numpy as np

from dualad._tangents.numeric import Array, Operand

Result = TypeVar("Result")

# A monomial is an integer with a hexadecimal digit for the power of each variable and, above
# those, its degree. So a product of monomials is their sum, and they sort by degree.
_DEGREE = 16**6
_SPARE = 5  # a variable that is no function's argument
NEGLIGIBLE = 1e-15  # of a sum: a term this small ends a series


def monomial(variables: Iterable[int]) -> int:
    return sum(_DEGREE + 16**i for i in variables)


@final
class Jet:
    """The sum of `terms[m]` times the monomial m, up to a degree. A term that is absent is zero.

    A coefficient is anything with arithmetic: an array, a Python number or a Decimal.
    """

    __slots__ = ("degree", "terms")
    __array_ufunc__ = None

    def __init__(self, terms: dict[int, Any], degree: int) -> None:
        self.terms, self.degree = terms, degree

    @property
    def value(self) -> Array:
        return self.terms[0]

    def with_value(self, value: Operand) -> Jet:
        return Jet({**self.terms, 0: value}, self.degree)

    def constant(self, value: Operand) -> Jet:
        return Jet({0: value}, self.degree)

    def change(self) -> Jet:
        return Jet({m: c for m, c in self.terms.items() if m}, self.degree)

    def truncated(self, degree: int) -> Jet:
        return Jet({m: c for m, c in self.terms.items() if m < (degree + 1) * _DEGREE}, degree)

    def map(self, linear: Callable[[Array], Array]) -> Jet:
        return Jet({m: linear(c) for m, c in self.terms.items()}, self.degree)

    def __getitem__(self, at: Array) -> Jet:
        return self.map(lambda c: c[at] if np.ndim(c) else c)

    def __add__(self, other: Jet | Operand) -> Jet:
        terms = self.terms.copy()
        for m, c in other.terms.items() if type(other) is Jet else ((0, other),):
            terms[m] = terms[m] + c if m in terms else c
        return Jet(terms, self.degree)

    def __sub__(self, other: Jet | Operand) -> Jet:
        terms = self.terms.copy()
        for m, c in other.terms.items() if type(other) is Jet else ((0, other),):
            terms[m] = terms[m] - c if m in terms else -c
        return Jet(terms, self.degree)

    def __neg__(self) -> Jet:
        return Jet({m: -c for m, c in self.terms.items()}, self.degree)

    def __rsub__(self, other: Operand) -> Jet:
        return -self + other

    def __mul__(self, other: Jet | Operand) -> Jet:
        if type(other) is not Jet:
            return Jet({m: c * other for m, c in self.terms.items()}, self.degree)
        terms: dict[int, Array] = {}
        limit = (self.degree + 1) * _DEGREE
        for m, c in self.terms.items():
            for n, d in other.terms.items():
                if (k := m + n) < limit:
                    terms[k] = terms[k] + c * d if k in terms else c * d
        return Jet(terms, self.degree)

    def __truediv__(self, other: Jet | Operand) -> Jet:
        if type(other) is not Jet:
            return Jet({m: c / other for m, c in self.terms.items()}, self.degree)
        quotient = self / other.value
        if len(other.terms) == 1:
            return quotient
        ratio, term = other.change() / -other.value, quotient
        for _ in range(self.degree):
            term = term * ratio
            quotient = quotient + term
        return quotient

    def __rtruediv__(self, other: Operand) -> Jet:
        return self.constant(other) / self

    __radd__, __rmul__ = __add__, __mul__


def _in_powers(change: Jet, value: Operand, coefficient: Callable[[int], Operand]) -> Jet:
    total, power = change.constant(value), change
    for k in range(1, change.degree + 1 if change.terms else 0):
        c = coefficient(k)
        total = total + (power if type(c) is float and c == 1 else power * c)
        power = power * change
    return total


def through(x: Jet, nth: Callable[[int, Array], Operand]) -> Jet:
    """f(x), where `nth(k, value)` is the k-th derivative of f."""
    return _in_powers(x.change(), nth(0, x.value), lambda k: nth(k, x.value) / math.factorial(k))


def through_both(x: Jet, y: Jet, nth: Callable[[int, int], Array]) -> Jet:
    """f(x, y), where `nth(i, j)` is f differentiated i times in x and j times in y."""
    total, row = x.constant(0.0), x.constant(1.0)
    for i in range(x.degree + 1):
        term = row
        for j in range(x.degree + 1 - i):
            if term.terms:
                total = total + term * nth(i, j)
            term = term * y.change() / (j + 1)
        row = row * x.change() / (i + 1)
    return total


def exp(x: Jet) -> Jet:
    value = np.exp(x.value)
    return _in_powers(x.change(), value, lambda k: value / math.factorial(k) if k > 1 else value)


def _logarithm(value: Array, change: Jet) -> Jet:
    return _in_powers(change, value, lambda k: (-1) ** (k + 1) / k)


def log(x: Jet) -> Jet:
    return _logarithm(np.log(x.value), x.change() / x.value)


def log1p(x: Jet) -> Jet:
    return _logarithm(np.log1p(x.value), x.change() / (1 + x.value))


def log1pmx(x: Jet) -> Jet:
    """log(1 + x) - x, without the cancellation at small x."""
    t = x.value
    value = np.log1p(t) - t
    if (small := abs(t) < 1e-3).any():
        value = np.where(small, t * t * (-1 / 2 + t * (1 / 3 + t * (t / 5 - 1 / 4))), value)
    return _in_powers(x.change() / (1 + t), value, lambda k: -t if k == 1 else (-1) ** (k + 1) / k)


def power(x: Jet, p: float) -> Jet:
    value = x.value**p
    return _in_powers(
        x.change() / x.value,
        value,
        lambda k: value * math.prod((p - i) / (i + 1) for i in range(k)),
    )


def choose(args: Sequence[Jet], *branches: Any) -> Jet:
    """choose(args, test, f, test, g, ..., otherwise), as `cases` is for arrays."""
    if len(branches) == 1:
        return branches[0](*args)
    test, function, *rest = branches
    if test.all():
        return function(*args)
    if not test.any():
        return choose(args, *rest)
    inside, outside = np.flatnonzero(test), np.flatnonzero(~test)
    rest[:-1:2] = [t[outside] if t.ndim else t for t in rest[:-1:2]]
    first = function(*(x[inside] for x in args))
    return merged([inside, outside], [first, choose([x[outside] for x in args], *rest)])


def merged(places: Sequence[np.ndarray], parts: Sequence[Jet]) -> Jet:
    terms = {}
    for m in set().union(*(part.terms for part in parts)):
        given = [part.terms.get(m, 0.0) for part in parts]
        terms[m] = np.empty(sum(map(len, places)), np.result_type(*given))
        for at, c in zip(places, given):
            terms[m][at] = c
    return Jet(terms, parts[0].degree)


def grouped(
    args: Sequence[Jet],
    keys: Array,
    function: Callable[..., Result],
    merge: Callable[..., Result] = merged,  # type: ignore[assignment]
) -> Result:
    """`function(key, *args)` for each entry's own whole-numbered key."""
    distinct = np.unique(keys)
    if len(distinct) == 1:
        return function(int(distinct[0]), *args)
    places = [np.flatnonzero(keys == key) for key in distinct]
    parts = [function(int(key), *(x[at] for x in args)) for key, at in zip(distinct, places)]
    return merge(places, parts)


def even_part(function: Callable[..., Jet], x: Jet, *rest: Jet) -> Jet:
    """(f(x) + f(-x)) / 2 for a tiny x, from the Taylor series at 0, whose odd terms it omits."""
    degree, spare = x.degree + 2, monomial([_SPARE])
    origin = Jet({0: np.float64(0), spare: np.float64(1)}, degree)
    series = function(origin, *(Jet(y.terms, degree) for y in rest)).terms
    total, power = x.constant(0.0), x.constant(1.0)
    for k in range(0, degree + 1, 2):
        terms = {m - k * spare: c for m, c in series.items() if m // 16**_SPARE % 16 == k}
        total, power = total + power * Jet(terms, x.degree), power * x * x
    return total


def flat(*args: Jet) -> Jet:
    """The branch of `choose` on which a function does not vary."""
    return args[0].constant(np.float64(0))


def nan(*args: Jet) -> Jet:
    """The branch of `choose` on which a function has no derivative."""
    return exp(sum(args[1:], args[0]) * np.nan)


def converged(term: Jet, total: Jet) -> bool:
    """Whether the term is negligible in every derivative and every entry."""
    return not any(
        np.greater(abs(c), NEGLIGIBLE * abs(total.terms.get(m, 0))).any()
        for m, c in term.terms.items()
    )
