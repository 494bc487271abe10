"""The densities of the gamma, beta, F and t distributions, as functions of Duals.

Each is a closed form that varies with the point alone and is exact at the ends of the range, times
a factor of 1 that carries the derivatives in the shapes.
"""

from collections.abc import Callable

import numpy as np

from dualad._dual import holds_duals, value_of
from dualad._rules.special import jets, tails
from dualad._rules.special.define import cases, helper, sc, size, zero
from dualad._rules.special.error import normal
from dualad._rules.special.jets import Jet, choose, flat, log
from dualad._rules.special.partials import Kernel, smooth
from dualad._tangents.numeric import Array

Density = Callable[..., Array]


def _gamma_density_slope(a: Array, x: Array, out: Array) -> Array:
    return cases(
        (a, x, out),
        ((value_of(x) < 1) & (abs(a) >= 0.5)) | (value_of(x) == 0) | (value_of(x) == np.inf),
        lambda a, x, out: _gamma_density(a - 1, x) - out,
        lambda a, x, out: out * ((a - 1 - x) / x),
    )


@helper(None, _gamma_density_slope)
def _gamma_density(a: Array, x: Array) -> Array:
    """x**(a - 1) exp(-x) / gamma(a), for any real a."""
    scale = sc.rgamma(a)
    return cases(
        (a, x, scale),
        (x < 0) | (x == np.inf) | ((scale == 0) & (a <= 0)),
        lambda a, x, scale: np.zeros(np.broadcast(a, x).shape),
        (x < 1) | (a < 1),
        lambda a, x, scale: x ** (a - 1) * np.exp(-x) * scale,
        lambda a, x, scale: sc._igam_fac(a, x) / x,
    )


def _beta_density(a: Array, b: Array, x: Array, y: Array) -> Array:
    """At x = 1 - y. Made of gamma densities, it holds up at the ends and for large a and b."""
    n = a + b
    return _gamma_density(a, n * x) * (n / _gamma_density(n, n) * _gamma_density(b, n * y))


def _f_density(m: Array, n: Array, x: Array) -> Array:
    odds = m / n * x
    y = 1 / (1 + odds)
    w = cases((odds, y), size(odds) < 1, lambda odds, y: odds * y, lambda odds, y: 1 - y)
    return _beta_density(m / 2, n / 2, w, y) * y * (m / n) * y


def _t_density(df: Array, t: Array) -> Array:
    def scaled(df: Array, kernel: Array) -> Array:
        return sc.poch(df / 2, 0.5) / np.sqrt(np.pi * df) * kernel

    return cases(
        (df, t),
        df == np.inf,
        lambda df, t: normal(t),
        size(t) < 1e50,
        lambda df, t: scaled(df, np.exp(-(df + 1) / 2 * np.log1p(t * t / df))),
        lambda df, t: scaled(df, np.hypot(1, t / np.sqrt(df)) ** -(df + 1)),
    )


def _log_gamma_weight(a: Jet, x: Jet) -> Jet:
    """A weight is the density in log(x), or for the beta distribution in logit(x)."""
    return tails.gamma_front(a, x, x - a) + log(a)


def _left_weight(finish: tails.Finish, a: Jet, *rest: Jet) -> Jet:
    return tails.beta_front(a, *rest) + log(a)


def _log_beta_weight(a: Jet, b: Jet, x: Jet) -> Jet:
    return tails.by_beta(_left_weight, a, b, x)


def log_f_weight(m: Jet, n: Jet, x: Jet) -> Jet:
    return tails.by_ratio(_left_weight, m, n, x)


def _log_t_weight(df: Jet, t: Jet) -> Jet:
    return log_f_weight(df.constant(np.float64(1)), df, t * t + 1e-200)


def _in_shapes(closed: Density, log_weight: Kernel) -> Density:
    def probability_density(*args: Jet) -> Jet:
        *shapes, x = args
        change = log_weight(*args) - log_weight(*(s.constant(s.value) for s in shapes), x)
        return jets.exp(choose((change,), np.isfinite(change.value), lambda c: c, flat))

    def density(*args: Array) -> Array:
        *shapes, x = args
        value = closed(*map(value_of, shapes), x)
        return value * smooth(probability_density)(*args) if holds_duals(shapes) else value

    return density


def _weight(log_weight: Kernel) -> Density:
    def probability_density(*args: Jet) -> Jet:
        return jets.exp(log_weight(*args))

    return smooth(probability_density)


gamma_density = _in_shapes(_gamma_density, _log_gamma_weight)
beta_density = _in_shapes(lambda a, b, x: _beta_density(a, b, x, 1 - x), _log_beta_weight)
f_density = _in_shapes(
    lambda m, n, x: cases((m, n, x), value_of(x) == np.inf, zero, _f_density), log_f_weight
)
t_density = _in_shapes(_t_density, _log_t_weight)
gamma_weight = _weight(_log_gamma_weight)
beta_weight = _weight(_log_beta_weight)
f_weight = _weight(log_f_weight)
