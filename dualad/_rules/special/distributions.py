"""Distribution functions and their inverses. Each slope is a density, or one over it."""

from typing import Any

import numpy as np

from dualad._dual import value_of
from dualad._rules.special.error import normal
from dualad._rules.special.table import (
    COUNT,
    PARAMETER,
    Function,
    cases,
    helper,
    rule,
    sc,
    size,
    zero,
)


def _gamma_density_slope(a: Any, x: Any, out: Any) -> Any:
    return cases(
        (a, x, out),
        (value_of(x) < 1) | (value_of(x) == np.inf),
        lambda a, x, out: _gamma_density(a - 1, x) - out,
        lambda a, x, out: out * ((a - 1 - x) / x),
    )


@helper(PARAMETER, _gamma_density_slope)
def _gamma_density(a: Any, x: Any) -> Any:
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


def _beta_density(a: Any, b: Any, x: Any, y: Any) -> Any:
    """At x = 1 - y. Made of gamma densities, it holds up at the ends and for large a and b."""
    n = a + b
    return _gamma_density(a, n * x) * (n / _gamma_density(n, n) * _gamma_density(b, n * y))


def _beta_quantile_slope(a: Any, b: Any, p: Any, x: Any, mirror: Function) -> Any:
    """Near 1, x has lost 1 - x, which is `mirror(b, a, p)`."""
    y = cases(
        (a, b, p, x),
        value_of(x) > 0.99,
        lambda a, b, p, x: mirror(b, a, p),
        lambda a, b, p, x: 1 - x,
    )
    return 1 / _beta_density(a, b, x, y)


def _f_density(m: Any, n: Any, x: Any) -> Any:
    odds = m / n * x
    y = 1 / (1 + odds)
    w = cases((odds, y), size(odds) < 1, lambda odds, y: odds * y, lambda odds, y: 1 - y)
    return _beta_density(m / 2, n / 2, w, y) * y * (m / n) * y


def _t_density(df: Any, t: Any) -> Any:
    def scaled(df: Any, kernel: Any) -> Any:
        return sc.poch(df / 2, 0.5) / np.sqrt(np.pi * df) * kernel

    return cases(
        (df, t),
        df == np.inf,
        lambda df, t: normal(t),
        size(t) < 1e50,
        lambda df, t: scaled(df, np.exp(-(df + 1) / 2 * np.log1p(t * t / df))),
        lambda df, t: scaled(df, np.hypot(1, t / np.sqrt(df)) ** -(df + 1)),
    )


def _pair(lower: str, upper: str, *slopes: Any) -> None:
    """Two functions whose slopes are opposite, such as the two tails of a distribution."""
    rule(lower, *slopes)
    rule(upper, *((lambda *a, s=s: -s(*a)) if callable(s) else s for s in slopes))


_pair("gammainc", "gammaincc", PARAMETER, lambda a, x, out: _gamma_density(a, x))
_pair("gammaincinv", "gammainccinv", PARAMETER, lambda a, p, x: 1 / _gamma_density(a, x))
_pair("chdtr", "chdtrc", PARAMETER, lambda df, x, out: _gamma_density(df / 2, x / 2) / 2)
rule("chdtri", PARAMETER, lambda df, p, x: -2 / _gamma_density(df / 2, x / 2))
_pair(
    "gdtr",
    "gdtrc",
    lambda rate, a, x, out: np.where(np.isinf(value_of(x)), 0, x) * _gamma_density(a, rate * x),
    PARAMETER,
    lambda rate, a, x, out: rate * _gamma_density(a, rate * x),
)
rule(
    "gdtrix",
    lambda rate, a, p, x: -x / rate,
    PARAMETER,
    lambda rate, a, p, x: 1 / (rate * _gamma_density(a, rate * x)),
)
rule(
    "gdtria",
    lambda p, a, x, rate: 1 / (x * _gamma_density(a, rate * x)),
    PARAMETER,
    lambda p, a, x, rate: -rate / x,
)
_pair("pdtrc", "pdtr", COUNT, lambda k, mean, out: _gamma_density(np.floor(k) + 1, mean))
rule("pdtri", COUNT, lambda k, p, mean: -1 / _gamma_density(np.floor(k) + 1, mean))

_SHAPES, _COUNTS = (PARAMETER, PARAMETER), (COUNT, COUNT)
_pair("betainc", "betaincc", *_SHAPES, lambda a, b, x, out: _beta_density(a, b, x, 1 - x))
rule("betaincinv", *_SHAPES, lambda a, b, p, x: _beta_quantile_slope(a, b, p, x, sc.betainccinv))
rule("betainccinv", *_SHAPES, lambda a, b, p, x: -_beta_quantile_slope(a, b, p, x, sc.betaincinv))


def _binomial(k: Any, n: Any) -> tuple[Any, Any]:
    """The shapes of the beta function that sums a binomial tail."""
    return np.floor(k) + 1, np.floor(n) - np.floor(k)


def _negative_binomial(k: Any, n: Any) -> tuple[Any, Any]:
    return np.floor(n), np.floor(k) + 1


_pair("bdtrc", "bdtr", *_COUNTS, lambda k, n, p, out: _beta_density(*_binomial(k, n), p, 1 - p))
rule(
    "bdtri",
    *_COUNTS,
    lambda k, n, y, p: -_beta_quantile_slope(*_binomial(k, n), y, p, sc.betaincinv),
)
_pair(
    "nbdtr",
    "nbdtrc",
    *_COUNTS,
    lambda k, n, p, out: _beta_density(*_negative_binomial(k, n), p, 1 - p),
)
rule(
    "nbdtri",
    *_COUNTS,
    lambda k, n, y, p: _beta_quantile_slope(*_negative_binomial(k, n), y, p, sc.betainccinv),
)
_pair(
    "fdtr",
    "fdtrc",
    *_SHAPES,
    lambda m, n, x, out: cases((m, n, x), value_of(x) == np.inf, zero, _f_density),
)
rule("fdtri", *_SHAPES, lambda m, n, p, x: 1 / _f_density(m, n, x))
rule("stdtr", PARAMETER, lambda df, t, out: _t_density(df, t))
rule("stdtrit", PARAMETER, lambda df, p, t: 1 / _t_density(df, t))

# The mean and the deviation that solve p = ndtr((x - mean) / sd).
rule(
    "nrdtrimn",
    lambda p, sd, x, mean: -sd / normal(sc.ndtri(p)),
    lambda p, sd, x, mean: -sc.ndtri(p),
    1,
)
rule(
    "nrdtrisd",
    lambda mean, p, x, sd: -1 / sc.ndtri(p),
    lambda mean, p, x, sd: -sd / sc.ndtri(p) / normal(sc.ndtri(p)),
    lambda mean, p, x, sd: 1 / sc.ndtri(p),
)


@helper(
    lambda x, df, nc, out: (_noncentral_density(x, df - 2, nc) - out) / 2,
    PARAMETER,
    lambda x, df, nc, out: (_noncentral_density(x, df + 2, nc) - out) / 2,
)
def _noncentral_density(x: Any, df: Any, nc: Any) -> Any:
    """Of the noncentral chi-squared distribution, continued to any real df."""

    def poisson_mixture(x: Any, df: Any, nc: Any) -> Any:
        weights = (_gamma_density(np.float64(j + 1), nc / 2) for j in range(24))
        return sum(w * _gamma_density(df / 2 + j, x / 2) for j, w in enumerate(weights)) / 2

    def bessel(x: Any, df: Any, nc: Any) -> Any:
        v, a, b = df / 2 - 1, np.sqrt(x), np.sqrt(nc)
        scale = np.exp(v * np.log(a / b) - (a - b) ** 2 / 2)
        return np.where((scale == 0) | (x == np.inf), 0, scale * sc.ive(v, a * b) / 2)

    small = ~(x * nc > 2 * (abs(df) + 4))
    return cases((x, df, nc), small, poisson_mixture, df < 100, bessel, sc._ncx2_pdf)


def _noncentral_drift(x: Any, df: Any, nc: Any) -> Any:
    """How fast a quantile moves with the noncentrality."""
    return _noncentral_density(x, df + 2, nc) / _noncentral_density(x, df, nc)


rule(
    "chndtr",
    lambda x, df, nc, out: _noncentral_density(x, df, nc),
    PARAMETER,
    lambda x, df, nc, out: -_noncentral_density(x, df + 2, nc),
)
rule(
    "chndtrix",
    lambda p, df, nc, x: 1 / _noncentral_density(x, df, nc),
    PARAMETER,
    lambda p, df, nc, x: _noncentral_drift(x, df, nc),
)
rule(
    "chndtrinc",
    lambda x, df, p, nc: 1 / _noncentral_drift(x, df, nc),
    PARAMETER,
    lambda x, df, p, nc: -1 / _noncentral_density(x, df + 2, nc),
)
