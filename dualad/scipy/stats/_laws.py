"""The univariate distributions, with loc 0 and scale 1. Only their derivatives are used.

Each formula takes the point and then the shapes, and is called only inside the support.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dualad._dual import value_of
from dualad._rules.special import log_tails
from dualad._rules.special.define import cases, sc
from dualad._rules.special.elementary import logrel
from dualad._tangents.numeric import Array, Real
from dualad.scipy.stats._large_shapes import (
    is_nearly_normal,
    log_beta_density,
    log_fisher_density,
    log_gamma_density,
    log_rising,
    log_student_density,
)
from dualad.scipy.stats._tails import (
    log_failure,
    log_normal,
    log_normal_mass,
    log_skew_normal,
    log_skew_normal_tail,
)

Formula = Callable[..., Array]
Support = Callable[..., tuple[Real, Real]]


class Tails(NamedTuple):
    """Each keeps the digits of its derivatives where it underflows and where it rounds to 1."""

    logcdf: Formula
    logsf: Formula
    cdf: Formula | None = None  # up to a constant, where it is better than exp(logcdf)


class Law(NamedTuple):
    log_density: Callable[..., Real]
    tails: Tails | None
    support: Support = lambda *shapes: (-np.inf, np.inf)
    whole: int = 0  # how many of the first shapes are whole numbers


def _between(low: float, high: float = np.inf) -> Support:
    return lambda *shapes: (low, high)


def _symmetric(logcdf: Formula, cdf: Formula | None = None) -> Tails:
    return Tails(logcdf, lambda z, *shapes: logcdf(-z, *shapes), cdf)


def _halved(cdf: Formula, logsf: Formula) -> Tails:
    return Tails(lambda z: np.log(cdf(z)), logsf, cdf)


def _reversed(tails: Tails) -> Tails:
    cdf = tails.cdf
    return Tails(tails.logsf, tails.logcdf, cdf and (lambda *args: -cdf(*args)))


def _through(arguments: Callable[..., tuple[Array, ...]], *functions: Formula) -> Tails:
    return Tails(*[lambda *args, f=f: f(*arguments(*args)) for f in functions])


def _gamma(arguments: Callable[..., tuple[Array, Array]]) -> Tails:
    return _through(arguments, log_tails.log_gammainc, log_tails.log_gammaincc, sc.gammainc)


def _beta(arguments: Callable[..., tuple[Array, Array, Array]]) -> Tails:
    return _through(arguments, log_tails.log_betainc, _upper_beta, sc.betainc)


def _upper_beta(a: Array, b: Array, x: Array) -> Array:
    """`betaincc` is far slower than `betainc`, so it is kept for where 1 - x would lose digits."""
    return cases(
        (a, b, x),
        value_of(x) < 1e-4,
        log_tails.log_betaincc,
        lambda a, b, x: log_tails.log_betainc(b, a, 1 - x),
    )


def _by_hazard(hazard: Formula, log_hazard: Formula | None = None) -> Tails:
    """For sf = exp(-hazard)."""
    logarithm = log_hazard or (lambda *args: np.log(hazard(*args)))
    return Tails(
        lambda *args: log_failure(logarithm(*args)),
        lambda *args: -hazard(*args),
        lambda *args: -np.exp(-hazard(*args)),
    )


def _extreme(log_hazard: Formula) -> Tails:
    """For cdf = exp(-exp(log_hazard))."""
    return Tails(
        lambda *args: -np.exp(log_hazard(*args)), lambda *args: log_failure(log_hazard(*args))
    )


def _pareto_hazard(z: Array, c: Array) -> Array:
    """log1p(c z) / c, which is smooth at c = 0."""
    return z * logrel(0, c * z)


def _genextreme(z: Array, c: Array) -> Array:
    hazard = _pareto_hazard(z, -c)
    return (c - 1) * hazard - np.exp(-hazard)


def _reciprocal(c: Array, bounded: Array, otherwise: float) -> Array:
    return np.where(bounded, 1 / np.where(bounded, c, 1), otherwise)


def _student(z: Array, df: Array) -> Array:
    def finite(z: Array, df: Array) -> Array:
        log_scale = sc.betaln(df / 2, 0.5) + np.log(df) / 2
        return _log_kernel(z / np.sqrt(df)) * ((df + 1) / 2) - log_scale

    return cases(
        (z, df),
        value_of(df) == np.inf,
        lambda z, df: log_normal(z),
        is_nearly_normal(value_of(z) ** 2, df),
        lambda z, df: log_student_density(z * z, df),
        finite,
    )


def _log_kernel(z: Array) -> Array:
    """-log(1 + z**2), also where the square overflows."""
    huge = abs(value_of(z)) > 1e50
    return cases((z,), huge, lambda z: -2 * np.log(abs(z)), lambda z: -np.log1p(z * z))


def _laplace_tail(z: Array) -> Array:
    left = value_of(z) < 0
    return np.where(left, z - math.log(2), np.log1p(np.exp(np.where(left, 0, -z)) / -2))


def _von_mises(z: Array, kappa: Array) -> Array:
    """`i0e` has a kink at 0, and `i0` overflows."""
    log_scale = cases(
        (kappa,), value_of(kappa) < 1, lambda k: np.log(sc.i0(k)) - k, lambda k: np.log(sc.i0e(k))
    )
    return kappa * sc.cosm1(z) - (log_scale + math.log(2 * math.pi))


def _truncated(mass: Formula) -> Formula:
    """An infinite bound is held still. It is often (inf - loc) / scale, with a tangent of inf."""

    def formula(z: Array, a: Array, b: Array) -> Array:
        a, b = (np.where(np.isinf(value_of(x)), np.sign(value_of(x)) * 1e100, x) for x in (a, b))
        return mass(z, a, b) - log_normal_mass(a, b)

    return formula


def _beta_binomial(k: Array, n: Array, a: Array, b: Array) -> Array:
    ratio = cases(
        (k, n, a, b),
        value_of(a) + value_of(b) > 100 * n,
        lambda k, n, a, b: log_rising(a, k) + log_rising(b, n - k) - log_rising(a + b, n),
        lambda k, n, a, b: sc.betaln(k + a, n - k + b) - sc.betaln(a, b),
    )
    return ratio - (np.log1p(n) + sc.betaln(n - k + 1, k + 1))


def _beta_binomial_tail(k: Array, n: Array, a: Array, b: Array) -> Array:
    """One running sum of the masses serves all the points that share their parameters."""
    n, a, b = (np.expand_dims(x, -1) for x in (n, a, b))
    masses = _beta_binomial(np.minimum(np.arange(np.max(k) + 1), n), n, a, b)
    sums = np.logaddexp.accumulate(masses, -1)
    rows = np.arange(sums.size // sums.shape[-1]).reshape(sums.shape[:-1])
    return sums.ravel()[rows * sums.shape[-1] + k.astype(np.intp)]


def _geometric_tail(k: Array, p: Array) -> Array:
    return cases(
        (k, p),
        value_of(p) < 0.5,
        lambda k, p: log_failure(np.log(-k * np.log1p(-p))),
        lambda k, p: np.log1p(-((1 - p) ** k)),
    )


_POSITIVE, _UNIT = _between(0), _between(0, 1)
CONTINUOUS = {
    "norm": Law(log_normal, _symmetric(sc.log_ndtr, sc.ndtr)),
    "halfnorm": Law(
        lambda z: log_normal(z) + math.log(2),
        _halved(lambda z: sc.erf(z / math.sqrt(2)), lambda z: sc.log_ndtr(-z) + math.log(2)),
        _POSITIVE,
    ),
    "lognorm": Law(
        lambda z, s: log_normal((log := np.log(z)) / s) - log - np.log(s),
        _through(lambda z, s: (np.log(z) / s,), sc.log_ndtr, lambda x: sc.log_ndtr(-x), sc.ndtr),
        _POSITIVE,
    ),
    "truncnorm": Law(
        _truncated(lambda z, a, b: log_normal(z)),
        Tails(
            _truncated(lambda z, a, b: log_normal_mass(a, z)),
            _truncated(lambda z, a, b: log_normal_mass(z, b)),
        ),
        lambda a, b: (a, b),
    ),
    "skewnorm": Law(
        log_skew_normal, Tails(log_skew_normal_tail, lambda z, a: log_skew_normal_tail(-z, -a))
    ),
    "t": Law(
        _student,
        _symmetric(lambda z, df: log_tails.log_stdtr(df, z), lambda z, df: sc.stdtr(df, z)),
    ),
    "cauchy": Law(
        lambda z: _log_kernel(z) - math.log(math.pi),
        _symmetric(lambda z: np.log(np.arctan2(1, -z)), lambda z: np.arctan(z) / np.pi),
    ),
    "halfcauchy": Law(
        lambda z: _log_kernel(z) - math.log(math.pi / 2),
        _halved(lambda z: np.arctan(z) * (2 / np.pi), lambda z: np.log(np.arctan2(1, z))),
        _POSITIVE,
    ),
    "laplace": Law(lambda z: -abs(z) - math.log(2), _symmetric(_laplace_tail)),
    "logistic": Law(
        lambda z: sc.log_expit(z) + sc.log_expit(-z), _symmetric(sc.log_expit, sc.expit)
    ),
    "uniform": Law(lambda z: 0.0, Tails(np.log, lambda z: np.log1p(-z), lambda z: z), _UNIT),
    "expon": Law(lambda z: -z, _by_hazard(lambda z: z), _POSITIVE),
    "gamma": Law(log_gamma_density, _gamma(lambda z, a: (a, z)), _POSITIVE),
    "invgamma": Law(
        lambda z, a: log_gamma_density(1 / z, a) - 2 * np.log(z),
        _reversed(_gamma(lambda z, a: (a, 1 / z))),
        _POSITIVE,
    ),
    "chi2": Law(
        lambda z, df: log_gamma_density(z / 2, df / 2) - math.log(2),
        _gamma(lambda z, df: (df / 2, z / 2)),
        _POSITIVE,
    ),
    "f": Law(
        log_fisher_density,
        _through(lambda z, m, n: (m, n, z), log_tails.log_fdtr, log_tails.log_fdtrc, sc.fdtr),
        _POSITIVE,
    ),
    "beta": Law(log_beta_density, _beta(lambda z, a, b: (a, b, z)), _UNIT),
    "weibull_min": Law(
        lambda z, c: sc.xlogy(c - 1, z) - z**c + np.log(c),
        _by_hazard(lambda z, c: z**c, lambda z, c: c * np.log(z)),
        _POSITIVE,
    ),
    "gumbel_r": Law(lambda z: -z - np.exp(-z), _extreme(lambda z: -z)),
    "genextreme": Law(
        _genextreme,
        _extreme(lambda z, c: -_pareto_hazard(z, -c)),
        lambda c: (
            _reciprocal(c, value_of(c) < 0, -np.inf),
            _reciprocal(c, value_of(c) > 0, np.inf),
        ),
    ),
    "genpareto": Law(
        lambda z, c: -(1 + c) * _pareto_hazard(z, c),
        _by_hazard(_pareto_hazard),
        lambda c: (0.0, _reciprocal(-c, value_of(c) < 0, np.inf)),
    ),
    "pareto": Law(
        lambda z, b: np.log(b) - (b + 1) * np.log(z),
        _by_hazard(lambda z, b: b * np.log(z)),
        _between(1),
    ),
    "vonmises": Law(_von_mises, None),
}
DISCRETE = {
    "poisson": Law(
        lambda k, mu: log_gamma_density(mu, k + 1),
        _reversed(_gamma(lambda k, mu: (k + 1, mu))),
        _POSITIVE,
    ),
    "binom": Law(
        lambda k, n, p: log_beta_density(p, k + 1, n - k + 1) - np.log1p(n),
        _reversed(_beta(lambda k, n, p: (k + 1, n - k, p))),
        lambda n, p: (0, n),
        whole=1,
    ),
    "nbinom": Law(
        lambda k, n, p: n * np.log(p) + sc.xlog1py(k, -p) - sc.betaln(n, k + 1) - np.log(n + k),
        _beta(lambda k, n, p: (n, k + 1, p)),
        _POSITIVE,
    ),
    "bernoulli": Law(
        lambda k, p: np.log(np.where(k == 1, p, 1 - p)),
        Tails(lambda k, p: np.log1p(-p), lambda k, p: np.log(p), lambda k, p: -p),
        _UNIT,
    ),
    "geom": Law(
        lambda k, p: sc.xlog1py(k - 1, -p) + np.log(p),
        Tails(_geometric_tail, lambda k, p: k * np.log1p(-p), lambda k, p: -((1 - p) ** k)),
        _between(1),
    ),
    "betabinom": Law(
        _beta_binomial,
        Tails(_beta_binomial_tail, lambda k, n, a, b: _beta_binomial_tail(n - k - 1, n, b, a)),
        lambda n, a, b: (0, n),
        whole=1,
    ),
}
