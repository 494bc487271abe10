"""Log densities whose shapes are large, so that the distribution is near a limiting one.

The usual formulas are then small differences of huge terms, and so are their derivatives. These
forms use Stirling's series to cancel the huge terms beforehand.
"""

import math

import numpy as np

from dualad._dual import value_of
from dualad._rules.special.define import cases, helper, sc, size
from dualad._rules.special.polygamma import BERNOULLI, log_gamma_rise, rise
from dualad._tangents.numeric import Array, Real

LARGE = 1000.0  # up to this shape, the usual formulas keep nine digits of a second derivative
_SERIES = 30.0  # from here on, five terms of Stirling's series are exact
_LOG_2PI = math.log(2 * math.pi)

log_rising = helper(lambda a, k, out: rise(0, a, k), lambda a, k, out: sc.psi(a + k))(
    log_gamma_rise
)


@helper(lambda u, out: -u / (1 + u))
def _log1pmx(u: np.ndarray) -> np.ndarray:
    """log(1 + u) - u."""
    series = -u * u * sum((-u) ** k / (k + 2) for k in range(8))
    return np.where(abs(u) < 0.01, series, np.log1p(u) - u)


def _remainder(a: Real) -> Array:
    """What gammaln(a) has beyond (a - 1/2) log(a) - a + log(2 pi) / 2."""

    def series(a: Array) -> Real:
        r = 1 / a
        return sum(b / (n * n + n) * r**n for n, b in zip(range(1, 10, 2), BERNOULLI))

    def by_difference(a: Array) -> Array:
        return sc.gammaln(a) - (a - 0.5) * np.log(a) + a - _LOG_2PI / 2

    return cases((a,), size(a) > _SERIES, series, by_difference)


def _deviance(a: Real, ratio: Array, gap: Array) -> Array:
    """a (log(ratio) - gap) less the remainder at a. Both are given, for gap = ratio - 1."""
    near = size(gap) < 0.5
    loss = cases((ratio, gap), near, lambda r, u: _log1pmx(u), lambda r, u: np.log(r) - u)
    return a * loss - _remainder(a)


def log_gamma_density(z: Array, a: Array) -> Array:
    def large(z: Array, a: Array) -> Array:
        return _deviance(a, z / a, (z - a) / a) - np.log(z) + (np.log(a) - _LOG_2PI) / 2

    def usual(z: Array, a: Array) -> Array:
        return sc.xlogy(a - 1, z) - z - sc.gammaln(a)

    return cases((z, a), (size(a) > LARGE) & (size(z) > LARGE), large, usual)


def _pair(a: Array, b: Array, ratios: tuple[Array, Array], gaps: tuple[Array, Array]) -> Array:
    """log(x**a (1 - x)**b / beta(a, b)), from the ratios of x and 1 - x to their means."""
    first, second = map(_deviance, (a, b), ratios, gaps)
    return first + second + _remainder(a + b) - (np.log(1 / a + 1 / b) + _LOG_2PI) / 2


def log_beta_density(z: Array, a: Array, b: Array) -> Array:
    def large(z: Array, a: Array, b: Array) -> Array:
        gap, ratios = z * b - (1 - z) * a, (z * (1 + b / a), (1 - z) * (1 + a / b))
        return _pair(a, b, ratios, (gap / a, -gap / b)) - np.log(z) - np.log1p(-z)

    def usual(z: Array, a: Array, b: Array) -> Array:
        return sc.xlogy(a - 1, z) + sc.xlog1py(b - 1, -z) - sc.betaln(a, b)

    both = (size(a) > LARGE) & (size(b) > LARGE)
    return cases((z, a, b), both & (size(z) > 0) & (size(z) < 1), large, usual)


def log_fisher_density(z: Array, m: Array, n: Array) -> Array:
    def large(z: Array, m: Array, n: Array) -> Array:
        gaps = (z - 1) / (1 + z * (m / n)), (1 - z) / (z + n / m)
        share = cases((z, m, n), size(m) < size(n), ratio, lambda z, m, n: ratio(1 / z, n, m) / z)
        return _pair(m / 2, n / 2, (z * share, share), gaps) - np.log(z)

    def ratio(z: Array, m: Array, n: Array) -> Array:
        return (1 + m / n) / (1 + z * (m / n))

    def usual(z: Array, m: Array, n: Array) -> Array:
        constant = m / 2 * np.log(m / n) - sc.betaln(m / 2, n / 2)
        return sc.xlogy(m / 2 - 1, z) - (m + n) / 2 * np.log1p(m / n * z) + constant

    return cases((z, m, n), (size(m) + size(n) > LARGE) & (size(z) > 0), large, usual)


def is_nearly_normal(squares: Array, df: Array) -> Array:
    return (size(df) > LARGE) & (size(squares) < size(df))


def log_student_density(squares: Array, df: Array, dim: int = 1) -> Array:
    """At this squared distance from the centre, where `is_nearly_normal`."""
    a, b, u = df / 2, dim / 2, squares / df
    constant = a * _log1pmx(b / a) + (b - 0.5) * np.log1p(b / a) + _remainder(a + b) - _remainder(a)
    return constant - b * _LOG_2PI - squares / 2 - a * _log1pmx(u) - b * np.log1p(u)


def log_dirichlet_density(x: Array, alpha: Array) -> Array:
    """Along the last axis, for x > 0."""
    total, excess = np.sum(alpha), np.sum(x, -1) - 1
    excess = excess - value_of(excess) * (size(excess) < 1e-15)  # the rounding of the sum
    ratios = x * (total / alpha)
    terms = _deviance(alpha, ratios, ratios - 1) - np.log(x) + (np.log(alpha) - _LOG_2PI) / 2
    return np.sum(terms, -1) + _remainder(total) - (np.log(total) - _LOG_2PI) / 2 + total * excess
