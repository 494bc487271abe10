"""The noncentral distribution functions on jets, each less a constant.

Those of chi-squared and F are Poisson mixtures of central ones. That of t is the mean of a normal
tail over the distribution of the sample's deviation.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from dualad._rules.special import error, jets, tails
from dualad._rules.special.define import sc
from dualad._rules.special.densities import gamma_density, log_f_weight
from dualad._rules.special.jets import Jet, choose, exp, flat, log, log1p
from dualad._rules.special.partials import BLOCK
from dualad._tangents.numeric import Array, Real

_BELOW, _ABOVE = 39, 9  # deviations within which a Poisson weight does not underflow, and counts
_DEPTH = 45  # an integral ends where the integrand has fallen by exp(-this)
_UPPER = tails.mirrored(tails.lower_tail)


def _poisson(j: Real, mean: Jet) -> Jet:
    """The weights of j. Their derivatives are their differences, which hold at a mean of 0 too."""
    m = np.maximum(mean.value, 1e-300)

    @functools.cache
    def weight(i: int) -> Array:
        if m.max() > 1000:
            return gamma_density(j - i + 1.0, m)
        return np.exp((j - i) * np.log(m) - m - sc.gammaln(j - i + 1))

    return jets.through(
        mean, lambda k, _: sum((-1) ** (k - i) * math.comb(k, i) * weight(i) for i in range(k + 1))
    )


def _running(x: Jet, start: Jet, rows: int) -> Jet:
    return start + x.map(lambda c: np.cumsum(c if np.ndim(c) > 1 else c * np.ones((rows, 1)), 0))


def _mixture(
    tail: Callable[..., Jet],
    lower: bool,
    mean: Jet,
    a: Jet,
    *rest: Jet,
    front: tails.Method,
    ratio: tails.Method,
) -> Jet:
    """The sum over j of the Poisson weight of j times `tail(a + j, *rest, finish)`.

    A lower tail falls by exp(front(a, *rest)) from a to a + 1, and `ratio` is the logarithm of that
    fall over the one before. The sum for either tail is arranged so that every term is positive.
    """
    size = max(x.value.size for x in (mean, a, *rest))
    first = np.floor(np.maximum(mean.value - _BELOW * np.sqrt(mean.value), 0))
    first = first if first.any() else np.float64(0)
    span = np.max(mean.value + _ABOVE * np.sqrt(mean.value) - first) + 12
    rows, count, a = int(np.clip(BLOCK // size, 1, span + 1)), 0, a + first
    fall = front(a, *rest)
    reached = flat(a) if lower else tail(a, *rest, _UPPER)
    total = reached * _poisson(first, mean)
    while True:
        j = np.arange(count, count := count + rows)[:, None]
        ratios = ratio(a + j, *rest)
        falls = _running(ratios, fall, rows)
        steps, weights = exp(falls - ratios), _poisson(first + j + (not lower), mean)
        sums = _running(weights if lower else steps, reached, rows)
        terms = sums * (steps if lower else weights)
        fall, reached, last = (
            x.map(lambda c: c[-1] if np.ndim(c) > 1 else c) for x in (falls, sums, terms)
        )
        total = total + terms.map(lambda c: c.sum(0))
        if count > span and (lower or jets.converged(last, total)):
            break
    total = total + reached * tail(a + count, *rest, tails.lower_tail) if lower else -total
    return total if size > 1 else total.map(lambda c: np.reshape(c, np.shape(a.value))[()])


def _smaller_tail(mixture: Callable[..., Jet], lower: Array, mean: Jet, *args: Jet) -> Jet:
    level = ~tails.inside(mean, *args) | (args[-1].value == 0)
    sides = (functools.partial(mixture, side) for side in (True, False))
    return choose((mean, *args), level, flat, lower, *sides)


def noncentral_chi_squared_distribution(x: Jet, df: Jet, nc: Jet) -> Jet:
    mixture = functools.partial(
        _mixture,
        tails.incomplete_gamma_function,
        front=lambda a, x: tails.gamma_front(a, x, x - a),
        ratio=lambda a, x: log(x) - log(a + 1),
    )
    return _smaller_tail(mixture, x.value < df.value + nc.value, nc / 2, df / 2, x / 2)


def noncentral_f_distribution(m: Jet, n: Jet, nc: Jet, f: Jet) -> Jet:
    mixture = functools.partial(
        _mixture,
        lambda a, n, z, finish: tails.f_distribution(2 * a, n, z / a, finish),
        front=lambda a, n, z: log_f_weight(2 * a, n, z / a) - log(a),
        ratio=lambda a, n, z: log(z) - log1p(2 * z / n) + log1p(2 * a / n) - log(a + 1),
    )
    lower = m.value * f.value < m.value + nc.value
    return _smaller_tail(mixture, lower, nc / 2, m / 2, n, m * f / 2)


def _normal_tail(x: Jet) -> Jet:
    return jets.through(
        x,
        lambda k, x: (
            error.bell(k - 1, x / 2**0.5) / (2 ** (k / 2) * error.ROOT_PI) if k else sc.ndtr(x)
        ),
    )


def _t_tail(count: int, df: Jet, nc: Jet, t: Jet, start: Jet, step: Jet) -> Jet:
    """The mean of ndtr(t s - nc), by the trapezoid rule in u = log(s)."""
    shape = np.broadcast_shapes(*(x.value.shape for x in (df, nc, t)))
    a, total, rows = df / 2, flat(df), max(BLOCK // math.prod(shape), 1)
    scale = tails.gamma_front(a, a, flat(a)) + log(df)

    def height(u: Array) -> Jet:
        s = np.exp(u)
        bend = np.where(
            abs(u) < 1e-4, u * u * (2 + u * (4 / 3 + u * 2 / 3)), np.expm1(2 * u) - 2 * u
        )
        return exp(scale - a * bend) * _normal_tail(t * s - nc)

    for i in range(0, count, rows):
        u = start.value + np.multiply.outer(np.arange(i, min(i + rows, count)), step.value)
        total = total + height(u).map(lambda c: c.sum(0))
    # Further left the heights are negligible, or fall geometrically.
    decay = exp(df * -step.value)
    beyond = height(start.value) * decay / (1 - decay).with_value(-np.expm1(-df.value * step.value))
    return (total + beyond) * step.value


def noncentral_t_distribution(df: Jet, nc: Jet, t: Jet) -> Jet:
    def lower(df: Jet, nc: Jet, t: Jet) -> Jet:
        """In a Gaussian picture of the integrand, `peak` is its s and `width` its deviation."""
        n, d, x = df.value, nc.value, t.value
        width, pull = 1 / np.hypot(np.sqrt(n), x), x * d / np.hypot(np.sqrt(n), x)
        peak = width * np.exp(np.arcsinh(pull / (2 * np.sqrt(n)))) * np.sqrt(n)
        reach = np.sqrt(2 * _DEPTH)
        end = np.log(
            np.where(x > 0, np.maximum(peak, 1) + reach / np.sqrt(n), peak + (reach + 1) * width)
        )
        least = np.minimum(peak, np.where(x > 0, 1, peak))
        start = np.log(least) - _DEPTH / n - np.sqrt(_DEPTH / n) - 1 / np.sqrt(n + 1)
        start = np.maximum(start, np.log(1e-14 * width / (1 + abs(d))))
        start = np.fmax(start, np.log(least - (reach + 1) * np.where(x > 0, n**-0.5, width)))
        step = 0.5 / np.sqrt(20 + 2 * n + d * d + (x * peak) ** 2)
        counts = 32 * np.ceil((end - start) / step / 32)
        spacing = df.constant((end - start) / counts)
        return jets.grouped((df, nc, t, df.constant(start), spacing), counts, _t_tail)

    df = df.with_value(np.minimum(df.value, 1e20))
    level = ~((df.value > 0) & np.isfinite(nc.value + t.value))
    return choose(
        (df, nc, t), level, flat, t.value < nc.value, lower, lambda df, nc, t: -lower(df, -nc, -t)
    )
