"""Gauss's hypergeometric function on jets (DLMF 15), by the first method that keeps its digits."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dualad._rules.special import jets, precise, sums
from dualad._rules.special.elementary import exprel
from dualad._rules.special.gamma import is_pole
from dualad._rules.special.jets import Jet
from dualad._rules.special.kummer import over_gamma, series, with_point
from dualad._rules.special.sums import Sum, first_accurate
from dualad._tangents.numeric import Array

_QUICK, _SLOW = 0.75, 0.985  # the radii within which a series takes 130 terms, and 2,500
_MODERATE = 1000  # larger parameters than this make the solutions around 1 and infinity cancel


def _direct(a: Jet, b: Jet, c: Jet, z: Jet) -> Sum:
    return series([a, b], [c], z, Sum(jets.flat(z)))


def _by_pfaff(a: Jet, b: Jet, c: Jet, z: Jet) -> Sum:
    return series([a, c - b], [c], z / (z - 1), Sum(a * -_log_complement(z.value))).blurred(c)


def _by_euler(a: Jet, b: Jet, c: Jet, z: Jet) -> Sum:
    return series([c - a, c - b], [c], z, Sum((c - a - b) * _log_complement(z.value))).blurred(c)


def _log_complement(z: Array) -> Array:
    return np.log(1 - z) if np.iscomplexobj(z) else np.log1p(-z)


def _series_between(inner: float, outer: float) -> list[sums.Method]:
    def direct(a: Array, b: Array, c: Array, z: Array) -> Array:
        return (abs(z) > inner) & (abs(z) <= outer)

    def mapped(a: Array, b: Array, c: Array, z: Array) -> Array:
        return direct(a, b, c, z / (z - 1))

    return [
        (lambda *args: direct(*args) & (args[-1].real > -0.3), _direct),
        (mapped, _by_pfaff),
        (mapped, lambda a, b, c, z: _by_pfaff(b, a, c, z)),
        (lambda *args: direct(*args) & (args[-1].real <= -0.3), _direct),
        (direct, _by_euler),
    ]


def _ending(a: Jet, b: Jet, c: Jet, z: Jet) -> Sum:
    """A polynomial holds at any z, if the parameter that ends it is constant."""
    constant = [is_pole(p.value) & (len(p.terms) == 1) for p in (a, b)]
    return _direct(a, b, c, z * np.where(constant[0] | constant[1], 1, np.nan))


def _quotient(c: Jet, gap: Jet, p: Jet, q: Jet, exponent: Jet) -> Sum:
    """exp(exponent) gamma(c) gamma(gap) / (gamma(p) gamma(q))."""
    (f, e), (g, d), (h, u), (k, v) = map(over_gamma, (p, q, c, gap))
    return (e + d - u - v + Sum(exponent)).exp() * (Sum(f) * g * (1 / h) * (1 / k))


def _at_one(a: Jet, b: Jet, c: Jet, z: Jet) -> Sum:
    return Sum(_quotient(c, c - a - b, c - a, c - b, jets.flat(z)).jet)


def _solutions(m: Array, a: Jet, b: Jet, e: Jet, y: Array, logarithm: Array) -> tuple[Sum, Sum]:
    """The solutions near y = 0 of the hypergeometric equation whose exponents are 0 and m + e.

    The usual first solution has a pole at e = 0. This one is that less a multiple of the second,
    with the division by e done in the coefficients, so that the logarithmic case is not special.
    Where m is 0, it is divided by e as a whole.
    """
    head = second = rest = Sum(jets.flat(a))
    lead = term = a.constant(np.float64(1))
    for n in range(int(m.max())):
        head = head + Sum(lead * (n < m))
        divisor = (n + 1 - m - e) * (n + 1 < m) - (n + 1 >= m)
        lead = lead * ((a + n) * (b + n) / divisor * (y * (n < m) / (n + 1)) + (n >= m))
    other, least = jets.flat(a), np.max(abs(a.value) + abs(b.value))
    for k in itertools.count():
        second, rest = second + Sum(term), rest + Sum(other)
        pairs = (term, second.size), (other, rest.size)
        if k % 4 == 3 and k > least and all(itertools.starmap(jets.converged, pairs)):
            break
        p, q, high, low = a + (m + k), b + (m + k), m + k + 1, k + 1
        pq, shift, down, up = p * q, p + q + e, (low - e) * high, (e + high) * low
        ratio = pq / down
        mixed = (ratio * (high + low) - shift) / up
        term, other = term * (ratio - e * mixed) * y, (other * ratio + term * mixed) * y
    first = head + (rest - second * (jets.through(e * logarithm, exprel) * logarithm)) * lead
    return first, second * (jets.exp(e * logarithm) * y**m)


class _Local(NamedTuple):
    """A solution around a singular point: exp(power logarithm) 2F1(p, q; 1 - gap; y).

    Its weight in the function is gamma(c) gamma(gap) over the gamma functions of `under`.
    """

    y: Array
    logarithm: Array
    gap: Jet
    power: Jet
    p: Jet
    q: Jet
    under: tuple[Jet, Jet]


def _around_one(a: Jet, b: Jet, c: Jet, z: Array) -> tuple[_Local, _Local]:
    at, gap = (1 - z, np.log(-(z - 1))), c - a - b
    return (
        _Local(*at, gap, jets.flat(a), a, b, (c - a, c - b)),
        _Local(*at, -gap, gap, c - a, c - b, (a, b)),
    )


def _around_infinity(a: Jet, b: Jet, c: Jet, z: Array) -> tuple[_Local, _Local]:
    at = 1 / z, -np.log(-z)
    return (
        _Local(*at, b - a, a, a, a - c + 1, (b, c - a)),
        _Local(*at, a - b, b, b, b - c + 1, (a, c - b)),
    )


Around = Callable[[Jet, Jet, Jet, Array], tuple[_Local, _Local]]


def _connected(around: Around, a: Jet, b: Jet, c: Jet, z: Jet) -> Sum:
    """The sum of the two solutions, which cancel if their exponents differ by a whole number."""
    first, second = (
        series([s.p, s.q], [1 - s.gap], z.constant(s.y), Sum(jets.flat(z))).blurred(s.gap)
        * _quotient(c, s.gap, *s.under, s.power * s.logarithm)
        for s in around(a, b, c, z.value)
    )
    return first + second


def _matched(around: Around, z0: float, a: Jet, b: Jet, c: Jet, z: Jet) -> Sum:
    """As `_connected` for any exponents. The second weight comes from the value at z0."""

    def ordered(lesser: int, a: Jet, b: Jet, c: Jet, z: Jet) -> Sum:
        start = z.constant(np.float64(z0))
        s, s0 = (around(a, b, c, x.value)[lesser] for x in (z, start))
        m = abs(np.rint(s.gap.value))
        (u, v), (u0, v0) = (_solutions(m, s.p, s.q, s.gap - m, x.y, x.logarithm) for x in (s, s0))
        weight, weight0 = (
            _quotient(c, s.gap + (m == 0), *s.under, s.power * x.logarithm) for x in (s, s0)
        )
        left = first_accurate(_FROM_ZERO, a, b, c, start) - weight0 * u0
        return weight * u + left * v0.reciprocal() * v * jets.exp(
            s.power * (s.logarithm - s0.logarithm)
        )

    lesser = around(a, b, c, z.value)[0].gap.value < 0
    return jets.grouped((a, b, c, z), lesser, ordered, sums.merged)


def _near_one(a: Array, b: Array, c: Array, z: Array) -> Array:
    return (abs(1 - z) <= _QUICK) & (abs(a) + abs(b) + abs(c) < _MODERATE)


def _near_infinity(a: Array, b: Array, c: Array, z: Array) -> Array:
    return (abs(z) >= 1 / _QUICK) & (abs(a) + abs(b) + abs(c) < _MODERATE)


def _is_apart(gap: Array) -> Array:
    return abs(gap - np.rint(gap)) > 1e-3


def _matchings(y0: float) -> list[sums.Method]:
    return [
        (_near_one, functools.partial(_matched, _around_one, 1 - y0)),
        (_near_infinity, functools.partial(_matched, _around_infinity, -1 / y0)),
    ]


def _in_the_disc(a: Jet, b: Jet, c: Jet) -> Iterator[Jet]:
    """The coefficients in powers of r, where z = 4 r / (1 + r)**2 maps a disc on the cut plane."""
    kappa, ab = 3 * c - 4 * (a + b) - 1, 4 * a * b
    third, second, last = a.constant(0), a.constant(0), a.constant(1)
    for n in itertools.count(1):
        yield last
        total = (ab - (kappa + (n - 1)) * (n - 1)) * last - (
            ab + (kappa + (2 - n)) * (n - 2)
        ) * second
        total = total - (c + (2 - n)) * (n - 3) * third
        third, second, last = second, last, total / ((c + (n - 1)) * n)


def _disc(z: Array) -> Array:
    return z / (1 + np.sqrt(1 - z)) ** 2


def _precise(a: Jet, b: Jet, c: Jet, z: Jet) -> Sum:
    least = abs(a.value) + abs(b.value) + np.maximum(-c.value, 0)
    return precise.power_series(_in_the_disc, (a, b, c), _disc(z.value), least)


_PRECISE: sums.Method = (lambda a, b, c, z: abs(_disc(z)) < 1 - 100 / precise.MOST_TERMS, _precise)
_FROM_ZERO = [*_series_between(-1, _SLOW), _PRECISE]
_METHODS: list[sums.Method] = [
    (lambda a, b, c, z: is_pole(a) | is_pole(b), _ending),
    *_series_between(-1, _QUICK),
    (lambda a, b, c, z: z == 1, _at_one),
    (
        lambda a, b, c, z: _near_one(a, b, c, z) & _is_apart(c - a - b),
        functools.partial(_connected, _around_one),
    ),
    (
        lambda a, b, c, z: _near_infinity(a, b, c, z) & _is_apart(b - a),
        functools.partial(_connected, _around_infinity),
    ),
    *_matchings(0.3),
    *_series_between(_QUICK, _SLOW),
    (lambda a, b, c, z: abs(_disc(z)) < _QUICK, _precise),
    *_matchings(0.05),
    _PRECISE,
    *((applies, sums.leniently(method)) for applies, method in _matchings(0.1)),
    sums.refusal("hyp2f1"),
]


def _function(a: Jet, b: Jet, c: Jet, z: Jet) -> Sum:
    """A real z beyond 1, or at 1 where the series diverges, has no value unless the series ends."""
    beyond = (z.value.real > 1) & (not np.iscomplexobj(z.value))
    undefined = beyond | (z.value == 1) & ((c - a - b).value <= 0)
    found = jets.choose(
        (a, b, c, z),
        undefined,
        lambda *args: _ending(*args).jet,
        lambda *args: first_accurate(_METHODS, *args).jet,
    )
    return Sum(found)


def hypergeometric_function(a: Jet, b: Jet, c: Jet, z: Jet) -> Jet:
    return with_point(_function, a, b, c, z)
