"""The distribution functions that are built on the incomplete gamma and beta functions.

Each has one gradient, and the slopes of its inverses follow from that by implicit differentiation.
"""

from collections.abc import Sequence

import numpy as np

from dualad._dual import value_of
from dualad._rules.special import densities
from dualad._rules.special.define import COUNT, cases, rule, sc, zero
from dualad._rules.special.densities import Density, beta_density, gamma_density
from dualad._rules.special.error import normal
from dualad._rules.special.inverses import solves, tail_pair
from dualad._rules.special.jets import Jet, choose
from dualad._rules.special.partials import JOINT, Gradient, completed, gradient_of, jointly
from dualad._rules.special.tails import (
    f_distribution,
    incomplete_beta_function,
    incomplete_gamma_function,
)
from dualad._tangents.numeric import Array

_TINY = 1e-100  # below this point, the slope of a density may overflow where a quantile's does not


def _t_distribution(df: Jet, t: Jet) -> Jet:
    """Less a half. Its square has the F distribution, which is not smooth at 0."""

    def outer(df: Jet, t: Jet) -> Jet:
        return f_distribution(df.constant(np.float64(1)), df, t * t) * (np.sign(t.value) / 2)

    def inner(df: Jet, t: Jet) -> Jet:
        height = outer(df, t.constant(np.float64(1e-30))) * 1e30
        return height * t * (1 - (1 + 1 / df) * t * t / 6)

    return choose((df, t), t.value**2 < 1e-8 * np.minimum(df.value, 1), inner, outer)


def _chi_squared_distribution(df: Jet, x: Jet) -> Jet:
    return incomplete_gamma_function(df / 2, x / 2)


def _gamma_distribution(rate: Jet, a: Jet, x: Jet) -> Jet:
    return incomplete_gamma_function(a, rate * x)


def _slope_in_rate(rate: Array, a: Array, x: Array, out: Array) -> Array:
    """x times the density of shape a is a multiple of that of shape a + 1, which is finite at 0."""
    return cases(
        (rate, a, x),
        np.isinf(value_of(x)),
        zero,
        (value_of(x) == 0) & (value_of(rate) > 0),
        lambda rate, a, x: a / rate * gamma_density(a + 1, rate * x),
        lambda rate, a, x: x * gamma_density(a, rate * x),
    )


_gamma = tail_pair(
    "gammainc gammaincc", incomplete_gamma_function, JOINT, lambda a, x, out: gamma_density(a, x)
)
_chi_squared = tail_pair(
    "chdtr chdtrc",
    _chi_squared_distribution,
    JOINT,
    lambda df, x, out: gamma_density(df / 2, x / 2) / 2,
)
_rated_gamma = tail_pair(
    "gdtr gdtrc",
    _gamma_distribution,
    _slope_in_rate,
    JOINT,
    lambda rate, a, x, out: rate * gamma_density(a, rate * x),
)
_beta = tail_pair(
    "betainc betaincc",
    incomplete_beta_function,
    JOINT,
    JOINT,
    lambda a, b, x, out: beta_density(a, b, x),
)
_f = tail_pair(
    "fdtr fdtrc", f_distribution, JOINT, JOINT, lambda m, n, x, out: densities.f_density(m, n, x)
)
_t = tail_pair("stdtr", _t_distribution, JOINT, lambda df, t, out: densities.t_density(df, t))


def _spread(density: Density, weight: Density) -> Density:
    """One over the density, which is how fast a quantile moves with its probability."""
    return lambda *args: cases(
        args,
        (value_of(args[-1]) > 0) & (value_of(args[-1]) < _TINY),
        lambda *args: args[-1] / weight(*args),
        lambda *args: 1 / density(*args),
    )


def _drift(gradient: Gradient, spread: Density, start: float = 0.0) -> Gradient:
    """How fast a quantile x moves with the shapes. At an end of the range it stays there."""

    def drift(places: Sequence[int], *args: Array) -> list[Array]:
        *shapes, _, x = args
        at_end = (value_of(x) == start) | np.isinf(value_of(x))
        scale = cases((*shapes, x), at_end, zero, spread)
        return [-slope * scale for slope in gradient(places, *shapes, x, None)]

    return drift


def _t_spread(df: Array, t: Array) -> Array:
    return 1 / densities.t_density(df, t)


_gamma_spread = _spread(gamma_density, densities.gamma_weight)
_beta_spread = _spread(beta_density, densities.beta_weight)
_f_spread = _spread(densities.f_density, densities.f_weight)
_gamma_drift = _drift(_gamma, _gamma_spread)

jointly("gammaincinv", _gamma_drift, JOINT, lambda a, p, x: _gamma_spread(a, x))
jointly("gammainccinv", _gamma_drift, JOINT, lambda a, p, x: -_gamma_spread(a, x))
jointly(
    "chdtri",
    lambda places, df, p, x: _gamma_drift(places, df / 2, p, x / 2),
    JOINT,
    lambda df, p, x: -2 * _gamma_spread(df / 2, x / 2),
)
rule(
    "gdtrix",
    lambda rate, a, p, x: -x / rate,
    lambda rate, a, p, x: _gamma_drift([0], a, p, rate * x)[0] / rate,
    lambda rate, a, p, x: _gamma_spread(a, rate * x) / rate,
)
rule(
    "gdtria",
    lambda p, a, x, rate: _gamma_spread(a, rate * x) / x,
    lambda p, a, x, rate: _gamma_drift([0], a, p, rate * x)[0] / x,
    lambda p, a, x, rate: -rate / x,
)
jointly("fdtri", _drift(_f, _f_spread), JOINT, JOINT, lambda m, n, p, x: _f_spread(m, n, x))
jointly("stdtrit", _drift(_t, _t_spread, -np.inf), JOINT, lambda df, p, t: _t_spread(df, t))


def _beta_quantile(sign: int, mirror: np.ufunc) -> Gradient:
    """Near 1, x has lost 1 - x, so the slopes are taken from that, which is `mirror(b, a, p)`."""
    drift = _drift(_beta, _beta_spread)
    direct = completed(drift, JOINT, JOINT, lambda a, b, p, x: sign * _beta_spread(a, b, x))

    def gradient(places: Sequence[int], a: Array, b: Array, p: Array, x: Array) -> Sequence[Array]:
        high = value_of(x) > 0.99
        if not high.any():
            return direct(places, a, b, p, x)
        x = cases((a, b, p, x), high, lambda a, b, p, x: mirror(b, a, p), lambda a, b, p, x: x)
        a, b = np.where(high, b, a), np.where(high, a, b)
        needed = sorted({*places, *(1 - i for i in places if i < 2)})
        found = dict(zip(needed, direct(needed, a, b, p, x)))
        return [np.where(high, -found[1 - i], found[i]) if i < 2 else found[i] for i in places]

    return gradient


_lower_quantile = _beta_quantile(1, sc.betainccinv)
_upper_quantile = _beta_quantile(-1, sc.betaincinv)
jointly("betaincinv", _lower_quantile, JOINT, JOINT, lambda *a: _lower_quantile([2], *a)[0])
jointly("betainccinv", _upper_quantile, JOINT, JOINT, lambda *a: _upper_quantile([2], *a)[0])


# SciPy drops the fractions of these counts, so only the probability or the mean can vary.


def _binomial(k: Array, n: Array) -> tuple[Array, Array]:
    """The shapes of the beta function that sums a binomial tail."""
    return np.floor(k) + 1, np.floor(n) - np.floor(k)


def _negative_binomial(k: Array, n: Array) -> tuple[Array, Array]:
    return np.trunc(n), np.trunc(k) + 1


_COUNTS = COUNT, COUNT
rule("pdtr", COUNT, lambda k, mean, out: -gamma_density(np.floor(k) + 1, mean))
rule("pdtrc", COUNT, lambda k, mean, out: gamma_density(np.floor(k) + 1, mean))
rule("pdtri", COUNT, lambda k, p, mean: -_gamma_spread(np.trunc(k) + 1, mean))
rule("bdtr", *_COUNTS, lambda k, n, p, out: -beta_density(*_binomial(k, n), p))
rule("bdtrc", *_COUNTS, lambda k, n, p, out: beta_density(*_binomial(k, n), p))
rule("bdtri", *_COUNTS, lambda k, n, y, p: _upper_quantile([2], *_binomial(k, n), y, p)[0])
rule("nbdtr", *_COUNTS, lambda k, n, p, out: beta_density(*_negative_binomial(k, n), p))
rule("nbdtrc", *_COUNTS, lambda k, n, p, out: -beta_density(*_negative_binomial(k, n), p))
rule(
    "nbdtri", *_COUNTS, lambda k, n, y, p: _lower_quantile([2], *_negative_binomial(k, n), y, p)[0]
)


# Those that solve for a count take it as continuous.


def _poisson_distribution(k: Jet, mean: Jet) -> Jet:
    return -incomplete_gamma_function(k + 1, mean)


def _binomial_distribution(k: Jet, n: Jet, p: Jet) -> Jet:
    return -incomplete_beta_function(k + 1, n - k, p)


def _negative_binomial_distribution(k: Jet, n: Jet, p: Jet) -> Jet:
    return incomplete_beta_function(n, k + 1, p)


solves(gradient_of(_poisson_distribution), "k mean", pdtrik="P mean")
solves(gradient_of(_binomial_distribution), "k n p", bdtrik="P n p", bdtrin="k P p")
solves(gradient_of(_negative_binomial_distribution), "k n p", nbdtrik="P n p", nbdtrin="k P p")
solves(_beta, "a b x", btdtria="P b x", btdtrib="a P x")
solves(_chi_squared, "df x", chdtriv="P x")
solves(_rated_gamma, "rate a x", gdtrib="rate P x")
solves(_f, "m n x", fdtridfd="m P x")
solves(_t, "df t", stdtridf="P t")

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
