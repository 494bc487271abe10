"""The incomplete gamma and beta functions on jets, for their derivatives in the shapes.

The gamma function is the limit of the beta function at an infinite b, so both take the same two
methods: a power series near the end of the range, and elsewhere Gauss's rule on the smaller tail.
Neither takes more steps as the shapes grow. The formulas are those of DLMF 5 and 8.
"""

import functools
import itertools
from collections.abc import Callable

import numpy as np

from dualad._rules.special import jets
from dualad._rules.special.jets import Jet, choose, flat, log, log1p, log1pmx
from dualad._rules.special.partials import BLOCK
from dualad._rules.special.polygamma import log_gamma_rise, polygamma, rise
from dualad._tangents.numeric import Array

# finish(factor, exponent, lower): what to return, given that a tail is factor * exp(exponent).
# The factor is kept apart because its logarithm has a pole at a shape of zero.
Finish = Callable[[Jet, Jet, bool], Jet]
Method = Callable[..., Jet]

_SERIES_REACH = 3.0  # the series alternates, and loses exp(2 * this) to cancellation
_LARGE = 100.0  # from here on, three terms of Stirling's series are exact
_DEPTH = 36.0  # an integral ends where the integrand has fallen by exp(-this)
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(26)


def lower_tail(factor: Jet, exponent: Jet, lower: bool) -> Jet:
    tail = factor * jets.exp(exponent)
    return tail if lower else 1 - tail


def log_lower_tail(factor: Jet, exponent: Jet, lower: bool) -> Jet:
    if lower:
        return log(factor) + exponent
    rest = -np.expm1(np.log(factor.value) + exponent.value)
    return log((-factor * jets.exp(exponent)).with_value(rest))


def mirrored(finish: Finish) -> Finish:
    return lambda factor, exponent, lower: finish(factor, exponent, not lower)


def _log_factorial(a: Jet) -> Jet:
    return jets.through(a, lambda k, a: polygamma(k - 1, a + 1) if k else log_gamma_rise(1.0, a))


def _log_binomial(a: Jet, b: Jet) -> Jet:
    """The logarithm of (a + b)! / (a! b!), which is accurate however unlike a and b are."""
    p, q = a.value, b.value

    def nth(i: int, j: int) -> Array:
        if i and j:
            return polygamma(i + j - 1, p + q + 1)
        if i or j:
            return rise(i - 1, p + 1, q) if i else rise(j - 1, q + 1, p)
        least = np.minimum(p, q)
        return log_gamma_rise(np.maximum(p, q) + 1, least) - log_gamma_rise(1.0, least)

    return jets.through_both(a, b, nth)


def _stirling_rise(a: Jet, b: Jet) -> Jet:
    """log(gamma(a + b) / gamma(b)) less its main part, (a + b) log(a + b) - b log(b) - a."""
    p, q = 1 / b, 1 / (a + b)
    return -0.5 * log1p(a * p) - a * p * q * (1 / 12 - (p * p + p * q + q * q) / 360)


def gamma_front(a: Jet, w: Jet, gap: Jet) -> Jet:
    """The logarithm of w**a exp(-w) / a!, where gap = w - a."""

    def central(a: Jet, w: Jet, gap: Jet) -> Jet:
        r = 1 / a
        remainder = r * (1 / 12 - r * r * (1 / 360 - r * r / 1260))
        return a * log1pmx(gap / a) - 0.5 * log(2 * np.pi * a) - remainder

    near = (a.value > _LARGE) & (abs(gap.value) < 0.9 * a.value)
    return choose((a, w, gap), near, central, lambda a, w, gap: a * log(w) - w - _log_factorial(a))


def beta_front(a: Jet, b: Jet, x: Jet, w: Jet, gap: Jet) -> Jet:
    """The logarithm of x**a (1 - x)**b / (a beta(a, b)), where w = (a + b) x and gap = w - a."""

    def large(a: Jet, b: Jet, x: Jet, w: Jet, gap: Jet) -> Jet:
        return gamma_front(a, w, gap) + b * log1pmx(-gap / b) + _stirling_rise(a, b)

    def small(a: Jet, b: Jet, x: Jet, w: Jet, gap: Jet) -> Jet:
        return a * log(x) + b * log1p(-x) + _log_binomial(a, b) - log1p(a / b)

    return choose((a, b, x, w, gap), b.value > _LARGE, large, small)


def _log_series(a: Jet, step: Callable[[int], Jet]) -> Jet:
    """log(1 + the sum over n > 0 of step(1) ... step(n) a / (a + n)). It vanishes with a."""
    term = step(1)
    total = term / (a + 1)
    for n in itertools.count(2):
        term = term * step(n)
        part = term * (1 / (a + n))
        total = total + part
        if n % 4 == 0 and jets.converged(part, total):
            break
    return log1p(a * total)


def _log_integral(sign: int, gap: Jet, w: Jet, *beta: Jet) -> Jet:
    """The logarithm of a tail over the density, in s: the change in log(x), or in logit(x).

    In s the log density is concave, so Newton's steps find where the integral may end without
    falling short. `beta` is a + b and x.
    """

    def exponent(s: Array, gap: Jet, w: Jet, *beta: Jet) -> Jet:
        e = np.expm1(s)
        bend = e - s
        if (small := abs(s) < 1e-3).any():
            bend = np.where(small, s * s * (1 / 2 + s * (1 / 6 + s * (1 / 24 + s / 120))), bend)
        total = gap * -s - w * bend
        return total - beta[0] * log1pmx(beta[1] * e) if beta else total

    values = [x.constant(x.value) for x in (gap, w, *beta)]
    slope, x = abs(gap.value), beta[1].value if beta else 0.0
    curvature = w.value * (1 - x)
    end = (
        sign * _DEPTH / (slope / 2 + np.hypot(slope / 2, np.sqrt(_DEPTH / 2) * np.sqrt(curvature)))
    )
    for _ in range(3):
        e = np.expm1(end)
        end = end + (exponent(end, *values).value + _DEPTH) / (
            gap.value + curvature * e / (1 + x * e)
        )

    total = flat(gap)
    rows = max(BLOCK // end.size, 1)
    for i in range(0, len(_NODES), rows):
        s = np.multiply.outer((1 + _NODES[i : i + rows]) / 2, end)
        heights = jets.exp(exponent(s, gap, w, *beta))
        total = total + heights.map(functools.partial(np.dot, _WEIGHTS[i : i + rows]))
    return log(total) + np.log(abs(end) / 2)


def _by_quadrature(finish: Finish, a: Jet, front: Jet, gap: Jet, *rest: Jet) -> Jet:
    def side(sign: int) -> Method:
        return lambda a, front, *rest: finish(a, front + _log_integral(sign, *rest), sign < 0)

    return choose((a, front, gap, *rest), gap.value < 0, side(-1), side(1))


def inside(*args: Jet) -> Array:
    return functools.reduce(np.logical_and, [(x.value >= 0) & (x.value < np.inf) for x in args])


def incomplete_gamma_function(a: Jet, x: Jet, finish: Finish = lower_tail) -> Jet:
    def series(a: Jet, x: Jet) -> Jet:
        exponent = a * log(x) - _log_factorial(a) + _log_series(a, lambda n: x * (-1 / n))
        return finish(a.constant(1.0), exponent, True)

    def quadrature(a: Jet, x: Jet) -> Jet:
        return _by_quadrature(finish, a, gamma_front(a, x, x - a), x - a, x)

    level = ~inside(a, x) | (x.value == 0)
    return choose((a, x), level, flat, x.value <= _SERIES_REACH, series, quadrature)


def _left_beta_tail(finish: Finish, a: Jet, b: Jet, x: Jet, w: Jet, gap: Jet) -> Jet:
    """For x up to a half. The caller gives w = (a + b) x and gap = w - a in exact forms."""

    def large(a: Jet, b: Jet, x: Jet, w: Jet, gap: Jet) -> Jet:
        bx = w / (1 + a / b)
        front = a * log(w) - _log_factorial(a) + b * log1pmx(a / b) + _stirling_rise(a, b)
        return finish(a.constant(1.0), front + _log_series(a, lambda n: x - bx * (1 / n)), True)

    def small(a: Jet, b: Jet, x: Jet, w: Jet, gap: Jet) -> Jet:
        exponent = a * log(x) + _log_binomial(a, b) + _log_series(a, lambda n: x * (1 - b / n))
        return choose(
            (a, b, exponent),
            a.value < b.value,
            lambda a, b, exponent: finish(a.constant(1.0), exponent - log1p(a / b), True),
            lambda a, b, exponent: finish(b / (a + b), exponent, True),
        )

    def quadrature(a: Jet, b: Jet, x: Jet, w: Jet, gap: Jet) -> Jet:
        return _by_quadrature(finish, a, beta_front(a, b, x, w, gap), gap, w, a + b, x)

    level = ~inside(a, b, x) | (x.value == 0)
    far, wide = b.value * x.value > _SERIES_REACH, b.value > np.maximum(a.value, _LARGE)
    return choose((a, b, x, w, gap), level, flat, far, quadrature, wide, large, small)


def by_beta(left: Method, a: Jet, b: Jet, x: Jet, finish: Finish = lower_tail) -> Jet:
    """`left(finish, a, b, x, w, gap)` for x up to a half, and beyond that of the mirror image."""

    def call(a: Jet, b: Jet, x: Jet, finish: Finish = finish) -> Jet:
        return left(finish, a, b, x, (a + b) * x, b * x - a * (1 - x))

    return choose(
        (a, b, x), x.value <= 0.5, call, lambda a, b, x: call(b, a, 1 - x, mirrored(finish))
    )


def by_ratio(left: Method, m: Jet, n: Jet, f: Jet, finish: Finish = lower_tail) -> Jet:
    """As `by_beta`, for the F distribution. As n grows, x vanishes and w tends to a limit."""

    def call(a: Jet, b: Jet, f: Jet, finish: Finish = finish) -> Jet:
        odds = a / b * f
        y = 1 / (1 + odds)
        return left(finish, a, b, odds * y, a * f * (1 + a / b) * y, a * (f - 1) * y)

    # An infinite n still leaves a function of m and f, from which this one differs by nothing.
    m, n = (x.with_value(np.minimum(x.value, 1e150)) for x in (m, n))
    low = m.value * f.value <= n.value
    return choose((m / 2, n / 2, f), low, call, lambda a, b, f: call(b, a, 1 / f, mirrored(finish)))


def incomplete_beta_function(a: Jet, b: Jet, x: Jet, finish: Finish = lower_tail) -> Jet:
    return by_beta(_left_beta_tail, a, b, x, finish)


def f_distribution(m: Jet, n: Jet, x: Jet, finish: Finish = lower_tail) -> Jet:
    return by_ratio(_left_beta_tail, m, n, x, finish)
