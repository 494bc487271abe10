import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose
from oracle import assert_matches_numpy

import dualad
from dualad.scipy import stats

X = np.array([[0.3, -1.0], [1.2, 0.4], [0.0, 0.7]])
MEAN, COV = np.array([0.2, 0.5]), np.array([[2.0, 9.0], [0.3, 1.0]])  # the 9 is not read
P = np.array([0.2, 0.5, 0.3])


def check(f, *args):
    assert_matches_numpy(f, *args, storages=["default"])


@pytest.mark.parametrize("cov", [COV, 1.5 * np.eye(2), 1.5, MEAN], ids=range(4))
def test_normal_and_t(cov):
    def f(x, mean, cov, df):
        frozen = stats.multivariate_t(mean, cov, df=df)
        return stats.multivariate_normal.logpdf(x, mean, cov), frozen.pdf(x[0]), frozen.shape

    check(f, X[:2], MEAN, cov, 3.0)


def test_other_forms_of_the_normal():
    law = stats.multivariate_normal(cov=scipy.stats.Covariance.from_diagonal([1.0, 4.0]))

    def f(x, s):
        line = stats.multivariate_normal.pdf(x, s, s)
        return line, law.logpdf(x), stats.multivariate_t(x, s, np.inf).logpdf(X[:, None])

    check(f, MEAN, 1.5)


def test_a_singular_covariance_that_keeps_its_rank():
    def f(v):
        return stats.multivariate_normal.pdf([v * v[0], X[0]], None, np.outer(v, v), True)

    check(f, MEAN)


def test_dirichlet():
    check(lambda x, alpha: stats.dirichlet(alpha).logpdf(x), np.outer(P[:2], [1, 0.6]), 1 + P)
    assert_allclose(dualad.grad(lambda s: stats.dirichlet.pdf([s, 1 - s], [2, 1]))(0.0), 2)


def test_multinomial():
    counts = [[2, 3, 1], [0, 6, 0], [1, 1, 1]]
    check(lambda p: stats.multinomial.pmf(counts, 6, p / p.sum()), P)
    assert_allclose(dualad.grad(lambda p: stats.multinomial(6, p).logpmf(counts[0]))(P)[2], 0)
    assert_allclose(dualad.grad(lambda s: stats.multinomial.pmf([1, 1], 2, [s, 1 - s]))(0.0), 2)


def test_a_tiny_last_probability_keeps_its_slope():
    def f(logits):
        return stats.multinomial.logpmf([1, 0, 1], 2, np.exp(logits) / np.exp(logits).sum())

    assert_allclose(dualad.grad(f)(np.array([0.0, 0.0, -50.0])), [0, -1, 1], atol=1e-12)


@pytest.mark.parametrize(
    ("x", "scale"), [(COV, COV), (np.stack([COV, np.eye(2)], -1), MEAN), (P, 1.5)], ids=range(3)
)
def test_wishart(x, scale):
    check(lambda x, df, scale: stats.wishart(df, scale).logpdf(x), x, 3.5, scale)


@pytest.mark.parametrize(
    "f",
    [
        lambda m: stats.multivariate_normal(m).cdf(MEAN),
        lambda m: stats.multivariate_normal.rvs(m)[0],
        lambda m: stats.multivariate_normal(cov=np.diag(m)).cov_object.log_pdet,
        lambda m: stats.dirichlet(m).mean()[0],
        lambda m: stats.multinomial.logpmf(10 * m, 7, [0.5, 0.5]),
    ],
)
def test_refusals(f):
    with pytest.raises(dualad.DerivativeLostError, match="has no derivative"):
        dualad.grad(f)(MEAN)
