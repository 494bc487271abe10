"""The rules of the noncentral chi-squared, F and t distributions, and of their inverses."""

from collections.abc import Sequence

import numpy as np

from dualad._dual import value_of
from dualad._dual.registry import RULES
from dualad._rules.special import mixtures
from dualad._rules.special.define import cases, helper, sc, zero
from dualad._rules.special.densities import Density, f_density, gamma_density
from dualad._rules.special.inverses import implicit, is_bound, solves
from dualad._rules.special.partials import (
    JOINT,
    MOST_ORDERS,
    Gradient,
    Kernel,
    gradient_of,
    joint_rule,
    jointly,
)
from dualad._tangents.numeric import Array, Real


def _with_origin(kernel: Kernel, point: int, mean: int, component: Density) -> Gradient:
    """At a point of 0 the kernel is flat, and the density is that of the first few components."""
    elsewhere = gradient_of(kernel)

    def at_origin(*args: Array) -> Real:
        weights = (gamma_density(np.float64(j + 1), args[mean] / 2) for j in range(MOST_ORDERS))
        return sum(w * component(2 * j, *args[:-2]) for j, w in enumerate(weights))

    def gradient(places: Sequence[int], *args: Array) -> list[Array]:
        origin = value_of(args[point]) == 0
        return [
            cases((*args, slope), origin & (i == point), at_origin, lambda *args: args[-1])
            for i, slope in zip(places, elsewhere(places, *args))
        ]

    return gradient


_chi_squared = _with_origin(
    mixtures.noncentral_chi_squared_distribution,
    point=0,
    mean=2,
    component=lambda more, x, df, nc: gamma_density((df + more) / 2, x / 2) / 2,
)
_f = _with_origin(
    mixtures.noncentral_f_distribution,
    point=3,
    mean=2,
    component=lambda more, m, n, nc, x: m / (m + more) * f_density(m + more, n, x * m / (m + more)),
)
_t = gradient_of(mixtures.noncentral_t_distribution)

jointly("ncfdtr", _f, *[JOINT] * 4)
jointly("nctdtr", _t, *[JOINT] * 3)
solves(_chi_squared, "x df nc", chndtridf="x P nc")
solves(
    _f,
    "m n nc x",
    ncfdtri="m n nc P",
    ncfdtrinc="m n P x",
    ncfdtridfd="m P nc x",
    ncfdtridfn="P n nc x",
)
solves(_t, "df nc t", nctdtrit="df nc P", nctdtrinc="df P t", nctdtridf="P nc t")

# While the degrees of freedom are constant, chi-squared has closed forms, to any order.


@helper(
    lambda x, df, nc, out: (_noncentral_density(x, df - 2, nc) - out) / 2,
    None,
    lambda x, df, nc, out: (_noncentral_density(x, df + 2, nc) - out) / 2,
)
def _noncentral_density(x: Array, df: Array, nc: Array) -> Array:
    """Of the noncentral chi-squared distribution, continued to any real df."""

    def poisson_mixture(x: Array, df: Array, nc: Array) -> Real:
        weights = (gamma_density(np.float64(j + 1), nc / 2) for j in range(24))
        return sum(w * gamma_density(df / 2 + j, x / 2) for j, w in enumerate(weights)) / 2

    def bessel(x: Array, df: Array, nc: Array) -> Array:
        v, a, b = df / 2 - 1, np.sqrt(x), np.sqrt(nc)
        scale = np.exp(v * np.log(a / b) - (a - b) ** 2 / 2)
        return np.where((scale == 0) | (x == np.inf), 0, scale * sc.ive(v, a * b) / 2)

    small = ~(x * nc > 2 * (abs(df) + 4))
    return cases((x, df, nc), small, poisson_mixture, df < 100, bessel, sc._ncx2_pdf)


def _noncentral_drift(x: Array, df: Array, nc: Array) -> Array:
    """How fast a quantile moves with the noncentrality."""
    return _noncentral_density(x, df + 2, nc) / _noncentral_density(x, df, nc)


def _per(rate: Array, nc: Array) -> Array:
    """1 / rate, unless the search for the noncentrality has stopped at a bound."""
    return cases((rate,), is_bound(nc), zero, lambda rate: 1 / rate)


RULES[sc.chndtr] = joint_rule(
    sc.chndtr,
    _chi_squared,
    lambda x, df, nc, out: _noncentral_density(x, df, nc),
    JOINT,
    lambda x, df, nc, out: -_noncentral_density(x, df + 2, nc),
)
RULES[sc.chndtrix] = joint_rule(
    sc.chndtrix,
    implicit("chndtrix", _chi_squared, ["x", "df", "nc"], ["P", "df", "nc"]),
    lambda p, df, nc, x: 1 / _noncentral_density(x, df, nc),
    JOINT,
    lambda p, df, nc, x: cases(
        (x, df, nc), np.isin(value_of(x), (0, np.inf)), zero, _noncentral_drift
    ),
)
RULES[sc.chndtrinc] = joint_rule(
    sc.chndtrinc,
    implicit("chndtrinc", _chi_squared, ["x", "df", "nc"], ["x", "df", "P"]),
    lambda x, df, p, nc: _per(_noncentral_drift(x, df, nc), nc),
    JOINT,
    lambda x, df, p, nc: _per(-_noncentral_density(x, df + 2, nc), nc),
)
