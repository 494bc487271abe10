import copy
import doctest
import pickle

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_matches_numpy, difference

import dualad
from dualad.scipy import stats

# The shapes. Every support then holds 1.2 or 0.6, and some leave out one of them.
CONTINUOUS = {
    **dict.fromkeys(["norm", "cauchy", "laplace", "logistic", "uniform", "expon", "gumbel_r"], ()),
    **dict.fromkeys(["lognorm", "skewnorm", "t", "gamma", "invgamma", "chi2"], (1.7,)),
    **dict.fromkeys(["weibull_min", "pareto"], (1.7,)),
    **dict.fromkeys(["genextreme", "genpareto"], (0.0,)),
    **dict.fromkeys(["halfnorm", "halfcauchy"], ()),
    "truncnorm": (-0.8, 1.7),
    "f": (4.0, 7.5),
    "beta": (2.4, 1.6),
}
DISCRETE = {
    "poisson": ((), (2.4,)),
    "binom": ((5,), (0.35,)),
    "nbinom": ((), (2.6, 0.45)),
    "bernoulli": ((), (0.35,)),
    "geom": ((), (0.35,)),
    "betabinom": ((5,), (2.4, 1.6)),
}
TAILS = ["cdf", "logcdf", "sf", "logsf"]


def finite(parts):
    joined = np.concatenate(parts)
    return joined[np.isfinite(dualad.stop_gradient(joined))]


def check(f, x):
    """Against differences, with one run in forward mode and one of forward over reverse."""
    x = np.array(x)
    v = np.cos(np.arange(1.0, 1 + x.size))
    value, slope = dualad.jvp(f, (x,), (v,))
    assert_array_equal(value, f(x))
    assert_allclose(slope, difference(f, x, v), 1e-7, 1e-8)
    w = np.sin(np.arange(1.0, 1 + value.size))
    bend = difference(lambda x: difference(f, x, v, 2.0**-9), x, v, 2.0**-9)
    assert_allclose(dualad.hvp(lambda x: f(x) @ w, mode="reverse")(x, v) @ v, bend @ w, 1e-5, 1e-6)


@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous(name):
    law = getattr(stats, name)

    def f(x):
        points, levels = x[0] * np.array([-1.5, 1.0, 1.8]), x[0] * np.array([0.15, 0.8])
        parts = [getattr(law, m)(points, *x[1:]) for m in ["pdf", "logpdf", *TAILS]]
        return finite([*parts, law.ppf(levels, *x[1:]), law.isf(levels, *x[1:])])

    check(f, [0.95, *CONTINUOUS[name], 0.2, 1.3])


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete(name):
    whole, shapes = DISCRETE[name]
    law, counts = getattr(stats, name), [0, 1, 2, 3.5, 4, 6, 7]

    def f(x):
        parts = [getattr(law, m)(counts, *whole, *x, loc=1) for m in ["pmf", "logpmf", *TAILS]]
        return finite([*parts, law.ppf([0.4], *whole, *x)])

    check(f, shapes)


@pytest.mark.parametrize("kappa", [0.4, 900.0])
def test_von_mises(kappa):
    check(lambda x: stats.vonmises.logpdf([0.1, 7.0], *x) / kappa, [kappa, 0.2, 1.3])
    assert_allclose(dualad.grad(lambda k: stats.vonmises.logpdf(1.0, k))(0.0), np.cos(1))


def test_frozen_with_keywords_and_broadcasting():
    def f(x):
        law = stats.gamma(a=x[:2, None], scale=x[1:])
        counts = stats.betabinom([[3], [6]], x[0], b=x[1:]).sf([2, 4])
        parts = law.logsf([0.0, 1.0]), law.median(), *law.interval(0.9), counts
        return np.ravel([*parts, stats.uniform.logpdf(x=np.full((2, 2), 0.5), scale=x[1])])

    check(f, [1.5, 0.8, 2.0])


@pytest.mark.parametrize(
    ("f", "x", "slope", "bend"),
    [
        (lambda x: stats.norm.logsf(x), 1e3, -1000.000999998, -0.999999),
        (lambda x: stats.laplace.logpdf(x), 900.0, -1, 0),
        (lambda x: stats.laplace.logsf(x), 900.0, -1, 0),
        (lambda x: stats.gumbel_r.logsf(x), 900.0, -1, 0),
        (lambda x: stats.gumbel_r.logsf(x), -900.0, 0, 0),
        (lambda x: stats.gamma.logsf(x, 2), 999.0, -0.999, -1e-6),
        (lambda c: stats.weibull_min.logcdf(1e-9, c), 50.0, np.log(1e-9), 0),
        (lambda b: stats.pareto.logsf(1e9, b), 50.0, -np.log(1e9), 0),
        (lambda x: stats.beta.logcdf(x, 400, 1), 0.1, 4000, -40000),
        (lambda mu: stats.poisson.logcdf(1, mu), 999.0, -0.999, -1e-6),
        (lambda p: stats.binom.logsf(999, 1000, p), 0.1, 1e4, -1e5),
        (lambda x: stats.truncnorm.logsf(x, 900, np.inf), 1e3, -1000.000999998, -0.999999),
        # At a = 1 the skew normal's cdf is the square of the normal's.
        (lambda x: stats.skewnorm.logcdf(x, 1), -50.0, 100.039968063811, -1.99920191),
        (lambda x: stats.skewnorm.logcdf(x, -1), -50.0, 50.0199840319056, -0.999600957),
        (lambda x: stats.skewnorm.logcdf(x, 0), -50.0, 50.0199840319056, -0.999600957),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning:scipy")
def test_logarithms_keep_their_derivatives_where_the_tail_underflows(f, x, slope, bend):
    assert_allclose(dualad.grad(f)(x), slope, 1e-9)
    assert_allclose(dualad.hessian(f)(x), bend, 1e-3, 1e-10)


@pytest.mark.parametrize(
    ("f", "x", "slope", "bend"),
    [
        (lambda s: stats.expon.logpdf(0, scale=s), 2.0, -0.5, 0.25),
        (lambda s: stats.gamma.logpdf(0, 1, scale=s), 2.0, -0.5, 0.25),
        (lambda s: stats.gamma.pdf(0, [1, 3], scale=s).sum(), 2.0, -0.25, 0.25),
        (lambda c: stats.weibull_min.logsf(0, c, scale=c), 1.0, 0, 0),
        (lambda s: stats.norm.cdf(np.inf, scale=s), 2.0, 0, 0),
        (lambda q: stats.expon.ppf(q), 0.0, 1, 1),
        (lambda q: stats.expon.isf(q), 1.0, -1, 1),
        (lambda q: stats.uniform.ppf(q, scale=3), 1.0, 3, 0),
        (lambda c: stats.genpareto.ppf(1, c), -0.5, 4, 16),
        (lambda a: stats.truncnorm.ppf([0, 1e-15], a, 3).sum(), 1.0, 2, 0),
        (lambda mu: stats.poisson.pmf(1, mu), 0.0, 1, -2),
        (lambda mu: stats.poisson.sf(0, mu), 0.0, 1, -1),
        (lambda p: stats.binom.pmf(2, 3, p), 1.0, -3, -12),
        (lambda p: stats.bernoulli.pmf(1, p), 0.0, 1, 0),
        (lambda p: stats.geom.pmf(2, p), 1.0, -1, -2),
        (lambda df: stats.t.logpdf(1.0, df), np.inf, 0, 0),
        (lambda s: stats.norm.logpdf(1.0, scale=s), -1.0, np.nan, np.nan),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning:scipy")
def test_the_ends_of_the_ranges(f, x, slope, bend):
    assert_allclose([dualad.grad(f)(x), dualad.hessian(f)(x)], [slope, bend], atol=1e-9)


def test_a_hand_made_dual_stays_one_outside_the_support():
    assert stats.expon.cdf(dualad.Dual(-1.0, 1.0)).tangent == 0


def test_an_infinite_bound_that_varies():
    def f(x):
        law = stats.truncnorm(*((np.array([0, np.inf]) - x[0]) / x[1]), *x)
        return np.stack([law.logpdf(1), law.sf(1), law.ppf(0.3), law.a])

    check(f, [0.7, 1.3])


def test_moments_and_draws_follow_loc_and_scale():
    def f(loc, scale):
        law = stats.gamma(2.5, loc, scale)
        return law.mean(), law.var(), law.std(), law.entropy(), law.rvs((3, 2), random_state=0)

    assert_matches_numpy(f, 0.3, np.array([1.2, 0.7]), order=1, storages=[])


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda a: stats.gamma(a).mean(), "gamma.mean has no derivative in a"),
        (lambda a: stats.gamma.rvs(a), "ppf of uniform draws"),
        (lambda a: stats.norm.fit([a, 1.0, 5.0])[0], "norm.fit"),
        (lambda a: stats.norm(a).expect(), "norm.expect"),
        (lambda a: stats.vonmises.cdf(a, 1), "vonmises.cdf"),
        (lambda n: stats.binom.cdf(1, n, 0.5), "whole number"),
        (lambda k: stats.poisson.logpmf(k, 0.5), "whole number"),
    ],
)
def test_refusals(f, message):
    with pytest.raises(dualad.DerivativeLostError, match=message):
        dualad.grad(f)(2.0)


def test_it_passes_for_scipys():
    assert isinstance(stats.norm, scipy.stats.rv_continuous) and stats.gamma.shapes == "a"
    assert stats.norm.fit([1.0, 3.0]) == (2, 1)
    assert pickle.loads(pickle.dumps(stats.t)) is stats.t
    law = pickle.loads(pickle.dumps(stats.norm(1, 2)))
    law.random_state = 0
    assert law.rvs() == scipy.stats.norm(1, 2).rvs(random_state=0)
    assert dualad.grad(pickle.loads(pickle.dumps(law.dist.logpdf)))(3.0) == -3
    assert dualad.grad(copy.deepcopy(law).logpdf)(3.0) == -0.5
    with pytest.raises(TypeError, match="missing"):
        dualad.grad(stats.gamma.cdf)(1.0)


def test_the_examples_in_the_docstrings():
    runner = doctest.DocTestRunner()
    for name in stats.__all__:
        text = getattr(stats, name).__doc__
        runner.run(doctest.DocTestParser().get_doctest(text, {}, name, None, 0))
    assert runner.tries > len(stats.__all__) and not runner.failures


@pytest.mark.filterwarnings("ignore::RuntimeWarning:scipy")
@pytest.mark.parametrize("method", ["mean", "std", "var", "entropy", "median"])
def test_an_invalid_scale_gives_no_slope(method):
    assert np.isnan(dualad.value_and_grad(lambda s: getattr(stats.norm, method)(0, s))(-1.0)).all()


def test_discrete_draws_stay_whole():
    value, slope = dualad.jvp(
        lambda c: 1.0 * stats.poisson.rvs(3, c, 4, random_state=1), (1.6,), (1.0,)
    )
    assert_array_equal(value, scipy.stats.poisson.rvs(3, 1.6, 4, random_state=1))
    assert not slope.any()


@pytest.mark.parametrize(
    ("f", "name"),
    [
        (lambda x: stats.rayleigh.logpdf(x), "rayleigh"),
        (lambda x: stats.loguniform(1, 2 * x).cdf(1.5), "loguniform"),
        (lambda x: scipy.stats.skellam.pmf(1, x, 2), "skellam"),
        (lambda x: stats.invwishart.logpdf(x * np.eye(2), 3, np.eye(2)), "invwishart"),
    ],
)
def test_a_distribution_outside_the_table_says_just_that(f, name):
    with pytest.raises(dualad.DerivativeLostError, match=f"^scipy.stats.{name} is not") as caught:
        dualad.grad(f)(1.5)
    assert "float(x)" not in str(caught.value)
