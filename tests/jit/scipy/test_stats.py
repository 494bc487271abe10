"""Every distribution, inside its support, on the edge and outside, with any parameters."""

import compiling
import numpy as np
import pytest
from lowerings import assert_compiles, cases, function_of
from replays import assert_replays

import dualad
from dualad.scipy import stats
from dualad.scipy.stats._laws import CONTINUOUS, DISCRETE

# Arguments that are inside the ranges at usual points.
SPECIAL = {
    "truncnorm": "x, y - 2, s + 1",
    "pareto": "x + 1, 3 * n",
    "genextreme": "x, y / 9",
    "vonmises": "x, n",
    "genpareto": "x, -(1 + y) / 9",
    "poisson": "i8, 3 * x",
    "binom": "i8, 5, x",
    "nbinom": "i8, 3 * y, x",
    "bernoulli": "i8 // 2, x",
    "geom": "i8, x",
    "betabinom": "i8, 5, 3 * x, n",
}


def arguments(name):
    return SPECIAL.get(name) or ", ".join(
        ["x", *["3 * y", "3 * s"][: getattr(stats, name).numargs]]
    )


@pytest.mark.parametrize("name", CONTINUOUS | DISCRETE)
def test_log_densities_are_native(name):
    method = "logpdf" if name in CONTINUOUS else "logpmf"
    assert_compiles(f"law.{method}({arguments(name)})", law=getattr(stats, name), order=0)


@pytest.mark.parametrize("name", CONTINUOUS | DISCRETE)
def test_densities_and_their_slopes_when_shifted(name):
    call = f"pdf({arguments(name)}, loc=-t / 99, scale=1 + t)"
    call = call if name in CONTINUOUS else f"pmf({arguments(name)}, loc=0)"
    points = "usual", "signed", "tied", "nan"
    assert_compiles(f"law.{call}", law=getattr(stats, name), native=False, points=points)


@pytest.mark.parametrize("name", CONTINUOUS | DISCRETE)
def test_only_the_point_leaves_the_support(name):
    point, *shapes = arguments(name).split(", ")
    fixed = [str(eval(shape, {"x": 0.4, "y": 0.4, "n": 0.4, "s": 0.7})) for shape in shapes]
    call = "logpdf(" + point if name in CONTINUOUS else "logpmf(np.ceil(x)"
    source = f"law.{', '.join([call, *fixed])})"
    assert_compiles(source, law=getattr(stats, name), order=0, signed=name == "norm")


@cases("""
    stats.norm.logpdf(m, x, n), stats.norm(n, s).logpdf(x), stats.norm.pdf(n), \
        stats.norm.logpdf([1, 2], s)
    stats.norm.cdf(x, n, s), stats.norm.sf(9 * x), stats.norm(scale=s).logcdf(x), \
        stats.norm.logsf(n)
    stats.logistic.cdf(x, n, s), stats.logistic.logsf(9 * x)
    stats.multivariate_normal.logpdf(v, g[0], a), stats.multivariate_normal(cov=a).pdf(m.T)
    stats.norm.ppf(x), stats.norm(n, s).isf(x), stats.logistic.ppf(n, scale=x)
""")
def test_native(source):
    assert_compiles(source, stats=stats)


@cases("""
    stats.norm.logpdf(h), stats.norm.logpdf(h, h[0], h[1]), stats.gamma.logpdf(x, h), \
        stats.norm.logpdf(e)
    stats.poisson.logpmf(u8, 2 * n, loc=u8[::-1] // 3)
    stats.binom.logpmf(1, i8 * 1.5 + 0.5 * (i8 % 2), 0.3)
    stats.gamma(3 * n).cdf(x), stats.t(3, n).mean(), stats.norm.ppf(q=x), stats.norm.cdf(np.inf, n)
    stats.multivariate_normal.logpdf(v, cov=n), stats.multivariate_normal.logpdf(v[None], v, a)
""")
def test_others(source):
    assert_compiles(source, stats=stats, native=False)


def test_tails_and_quantiles_need_no_interpreter():
    def f(x):
        return np.sum(stats.gamma.logsf(np.exp(x), 2.5) + stats.t.ppf(1 / (2 + x * x), 4))

    quick = compiling.assert_replays(f, dualad.grad, compiling.points() * 2)
    (entry,) = quick._compiled.entries.values()
    assert not any(path.needs_the_interpreter for path in entry.paths)


@cases("""
    stats.poisson.logpmf(np.arange(150) * 7, 1000 * long)
    stats.gamma.logpdf(300 * long[::-1], 300 * long)
    stats.vonmises.logpdf(1, 2 * long)
""")
def test_entries_may_move_from_one_formula_to_another(source, rng):
    f = function_of(source, {"stats": stats})[0]
    slopes = dualad.value_and_grad(lambda x: f(x).sum())
    quick = assert_replays(slopes, *rng.uniform(0.01, 1, (4, 150)))
    assert not quick.ran
