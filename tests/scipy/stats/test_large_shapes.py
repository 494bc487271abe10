"""Log densities on the way to a limiting family, against their formulas in 120 digits."""

import mpmath as mp
import numpy as np
import pytest
from mpmath import log, loggamma
from numpy.testing import assert_allclose
from oracle import assert_matches_numpy

import dualad
from dualad.scipy import stats


def log_beta(a, b):
    return loggamma(a) + loggamma(b) - loggamma(a + b)


def gamma(z, a, scale):
    return (a - 1) * log(z / scale) - z / scale - loggamma(a) - log(scale)


def beta(z, a, b):
    return (a - 1) * log(z) + (b - 1) * log(1 - z) - log_beta(a, b)


def student(squares, df, dim=1):
    half = mp.mpf(dim) / 2
    return -log_beta(df / 2, half) - half * log(df) - (df / 2 + half) * log(1 + squares / df)


def fisher(z, m, n):
    x = m * z / (m * z + n)
    return beta(x, m / 2, n / 2) + log(x * (1 - x) / z)


def wishart(df):
    """At diag(1, 1), with the scale diag(1, 1) / df."""
    return df * log(df / 2) - df - loggamma(df / 2) - loggamma((df - 1) / 2)


# Each is a function of the shape, its formula up to a constant, and the largest shape tried. Where
# a scale or a second shape moves too, the rounding of their own slopes sets that limit.
FAMILIES = {
    "t": (lambda s: stats.t.logpdf(2.0, s), lambda s: student(4, s), 1e40),
    "t at its centre": (lambda s: stats.t.logpdf(0.0, s), lambda s: student(0, s), 1e40),
    "multivariate_t": (
        lambda s: stats.multivariate_t.logpdf([1.0, 2.0, 0.5], np.zeros(3), df=s),
        lambda s: student(5.25, s, 3),
        1e40,
    ),
    "f to chi2": (lambda s: stats.f.logpdf(3.0, 5.0, s), lambda s: fisher(3, 5, s), 1e40),
    "f to invgamma": (lambda s: stats.f.logpdf(0.25, s, 5), lambda s: fisher(0.25, s, 5), 1e40),
    "f near 0": (lambda s: stats.f.logpdf(2.0**-70, 5, s), lambda s: fisher(2.0**-70, 5, s), 1e40),
    "f to normal": (lambda s: stats.f.logpdf(1.0, s, 2 * s), lambda s: fisher(1, s, 2 * s), 1e16),
    "gamma": (
        lambda s: stats.gamma.logpdf(1.0, s, scale=1 / s),
        lambda s: gamma(1, s, 1 / s),
        1e16,
    ),
    "chi2": (lambda s: stats.chi2.logpdf(s, s), lambda s: gamma(s, s / 2, 2), 1e16),
    "invgamma": (
        lambda s: stats.invgamma.logpdf(1.0, s, scale=s),
        lambda s: gamma(1, s, 1 / s),
        1e16,
    ),
    "beta": (lambda s: stats.beta.logpdf(0.25, s, 3 * s), lambda s: beta(0.25, s, 3 * s), 1e16),
    "beta to gamma": (
        lambda s: stats.beta.logpdf(2 / s, 3.0, s),
        lambda s: beta(2 / s, 3, s),
        1e16,
    ),
    "dirichlet": (
        lambda s: stats.dirichlet.logpdf([0.1, 0.9], s * np.array([0.1, 0.9])),
        lambda s: beta(mp.mpf(1) / 10, s / 10, 9 * s / 10),
        1e16,
    ),
    "wishart": (lambda s: stats.wishart.logpdf(np.eye(2), s, np.eye(2) / s), wishart, 1e16),
    "vonmises": (
        lambda s: stats.vonmises.logpdf(0.0, s),
        lambda s: s - log(mp.besseli(0, s)),
        1e16,
    ),
    "betabinom": (
        lambda s: stats.betabinom.logpmf(3, 10, 2 * s, 3 * s),
        lambda s: log_beta(3 + 2 * s, 7 + 3 * s) - log_beta(2 * s, 3 * s),
        1e8,
    ),
    "betabinom in one shape": (
        lambda s: stats.betabinom.logpmf(3, 10, s, 1e16),
        lambda s: log_beta(3 + s, 7 + mp.mpf(1e16)) - log_beta(s, mp.mpf(1e16)),
        1e16,
    ),
    "nbinom": (
        lambda s: stats.nbinom.logpmf(3, s, 1 - 2.0**-40),
        lambda s: s * log(1 - mp.mpf(2) ** -40) - log_beta(s, 3),
        1e16,
    ),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_two_derivatives_keep_their_digits(name):
    f, exact, largest = FAMILIES[name]
    for shape in [x for x in (900.0, 2500.0, 1e5, 1e8, 1e12, 1e16, 1e40) if x <= largest]:
        with mp.workdps(200):
            slope, bend = (
                float(mp.diff(exact, shape, n, h=mp.mpf(shape) / 10**30)) for n in (1, 2)
            )
        for mode in "forward", "reverse":
            assert_allclose(dualad.grad(f, mode=mode)(shape), slope, 1e-6, err_msg=shape)
            assert_allclose(dualad.hessian(f, mode=mode)(shape), bend, 1e-5, err_msg=shape)


@pytest.mark.parametrize(
    "f",
    [
        lambda z, s: stats.t.pdf([z, 50 * z], [[3], [2000]] * s),
        lambda z, s: stats.f.pdf([0.1 * z, z], [[3], [2000]] * s, [[[4]], [[3000]]] * s),
        lambda z, s: stats.gamma.pdf(z, [3, 2000] * s, scale=1 / 2000),
        lambda z, s: stats.beta.pdf(0.4 * z, [3, 2000] * s, 3000 * s),
        lambda z, s: stats.poisson.pmf([3, 2000], 2000 * z * s),
        lambda z, s: stats.binom.pmf([3, 2000], 5000, 0.4 * z * s),
        lambda z, s: stats.betabinom.pmf([0, 3], 5, 2000 * z, [3, 3000] * s),
        lambda z, s: stats.dirichlet.pdf([0.4 * z, 0.001], [2000, 3, 3000] * s),
        lambda z, s: stats.multivariate_t.pdf([[z, 0.5], [50, z]], [0, 0], df=2000 * s[0]),
    ],
)
def test_a_density_beside_small_shapes(f):
    assert_matches_numpy(f, 1.01, np.ones(1), order=1, tolerance=1e-5, storages=[])
