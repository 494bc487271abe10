"""The distributions of Kolmogorov, Smirnov and Tukey."""

import numpy as np

from dualad._dual import value_of
from dualad._rules.special import jets
from dualad._rules.special.define import COUNT, cases, helper, rule, sc, zero
from dualad._rules.special.elementary import boxcox_slope
from dualad._rules.special.inverses import solves
from dualad._rules.special.jets import Jet, choose, flat, log
from dualad._rules.special.partials import BLOCK, JOINT, gradient_of, jointly
from dualad._tangents.numeric import Array


def _kolmogorov_slope(x: Array) -> Array:
    """From the two series of a theta function, each of which needs five terms on its side of 1."""

    def small(x: Array) -> Array:
        rates = [(np.pi * (2 * k - 1) / x) ** 2 / 8 for k in range(1, 6)]
        return np.sqrt(2 * np.pi) / (x * x) * sum((1 - 2 * r) * np.exp(-r) for r in rates)

    def large(x: Array) -> Array:
        return 8 * x * sum((-1) ** k * k * k * np.exp(-2 * k * k * x * x) for k in range(1, 6))

    at = value_of(x)
    underflows = (at < 0.03) | (at > 30)  # to -0.0, so that the inverse falls there too
    return cases((x,), underflows, lambda x: -zero(), at < 1, small, large)


rule("kolmogorov", lambda x, out: _kolmogorov_slope(x))
rule("kolmogi", lambda p, x: 1 / _kolmogorov_slope(x))


def _smirnov_distribution(n: Jet, d: Jet) -> Jet:
    """Birnbaum and Tingey's sum of positive terms, or below 1 / n its closed form."""

    def summed(n: int, d: Jet) -> Jet:
        total, rows = flat(d), max(BLOCK // d.value.size, 1)
        for first in range(1, n, rows):
            j = np.arange(first, min(first + rows, n)).reshape(-1, *[1] * d.value.ndim)
            left = (n - j) / n - d
            counted = left.value > 0
            logarithm = (n - j) * log(left.with_value(np.where(counted, left.value, 1)))
            logarithm = logarithm + (j - 1) * log(d + j / n) - sc.betaln(n - j + 1, j + 1)
            total = total + (jets.exp(logarithm) * counted).map(lambda c: c.sum(0))
        return total * d / (n + 1) + jets.exp(n * jets.log1p(-d))

    def by_size(n: Jet, d: Jet) -> Jet:
        return jets.grouped((d + 0 * n.value,), n.value, summed)

    def closed(n: Jet, d: Jet) -> Jet:
        return -d * jets.exp((n - 1) * jets.log1p(d))

    n = n.constant(np.trunc(n.value))
    near = (n.value * d.value < 1) | (n.value == 1) & (d.value == 1)
    level = ~((d.value >= 0) & (near | (d.value < 1)) & (n.value >= 1))
    return choose((n, d), level, flat, near, closed, by_size)


jointly("smirnov", gradient_of(_smirnov_distribution), COUNT, JOINT)
solves(gradient_of(_smirnov_distribution), "#n d", smirnovi="#n P")


def _tukey_density(p: Array, shape: Array) -> Array:
    return 1 / (p ** (shape - 1) + (1 - p) ** (shape - 1))


def _tukey_drift(p: Array, shape: Array) -> Array:
    """The slope in the shape, where the quantile is boxcox(p, shape) - boxcox1p(-p, shape)."""
    change = boxcox_slope(np.log1p(-p), shape) - boxcox_slope(np.log(p), shape)
    return change * _tukey_density(p, shape)


@helper(lambda x, shape, p: _tukey_density(p, shape), lambda x, shape, p: _tukey_drift(p, shape))
def _tukey_tail(x: Array, shape: Array) -> Array:
    """For x up to 0, by bisection in log(p). SciPy's own is in p, which is too coarse in a tail."""
    u, step = np.zeros(np.broadcast(x, shape).shape) + np.log(0.5), 350.0
    for _ in range(56):
        p = np.exp(u - step)
        u = np.where(sc.boxcox(p, shape) - sc.boxcox1p(-p, shape) >= x, u - step, u)
        step /= 2
    return np.exp(u)


def _tukey_gradient(places: list[int], x: Array, shape: Array, out: Array) -> list[Array]:
    side = np.where(value_of(x) > 0, -1.0, 1.0)[()]
    outside = np.isinf(value_of(x)) | (abs(value_of(x)) * value_of(shape) >= 1)
    args = _tukey_tail(side * x, shape), shape
    slopes = _tukey_density, _tukey_drift
    return [cases(args, outside, zero, slopes[i]) * side**i for i in places]


jointly("tklmbda", _tukey_gradient, JOINT, JOINT)
