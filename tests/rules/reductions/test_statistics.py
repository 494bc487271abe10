import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_matches_numpy

import dualad

X = np.array([[0.31, -0.82, 0.57, 0.13], [-0.44, 0.02, 0.76, -0.27]])
W = np.array([1.2, 0.4, 2.3, 0.9])
GAPS = np.array([[0, np.nan, 0, 0], [0, 0, 0, 0]])
EDGES = np.array([-0.9, -0.1, 0.4, 0.7])


@pytest.mark.parametrize(
    "f",
    [
        lambda x, w: np.average(x, 1, w, returned=True),
        lambda x, w: np.average(x.T, (1, 0), x + 2, True, keepdims=True),
        lambda x, w: np.average(X, -1, w * 1j),
        lambda x, w: np.average([w[0], 2.0], weights=[1, w[1]]),
        lambda x, w: [np.std(x, 0, mean=w[None]), np.var(X, 0, mean=w[None])],
        lambda x, w: [np.nanstd(x * (w + 1j) + GAPS, 1), np.var(x, ddof=w[0])],
        lambda x, w: [np.mean(X, 0, out=w), np.mean(5 * x, dtype=int), np.cumsum(x, dtype=int)],
        lambda x, w: [
            np.cov(x, w, fweights=[1, 3, 2, 1], aweights=w),
            np.cov(w),
            np.cov(w, ddof=2),
        ],
        lambda x, w: np.cov(x.T + 1j * x.T**2, w[:, None], rowvar=False, bias=True),
        lambda x, w: [np.corrcoef(x, w), np.corrcoef(w), np.corrcoef(x + 1j * w)],
        lambda x, w: [np.median(x + 1j * w, 1), np.nanquantile(x + GAPS, w / 2.5, 1)],
        lambda x, w: np.percentile(X, 40 * w.reshape(2, 2), 1, method="median_unbiased"),
        lambda x, w: [np.quantile(x, w / 2.35, method=m) for m in ("hazen", "weibull", "nearest")],
        lambda x, w: np.quantile(x, w / 2.35, method="interpolated_inverted_cdf"),
        lambda x, w: np.quantile(x, w / 2.35, method="normal_unbiased"),
        lambda x, w: np.quantile(x, [0.2, 0.7], 1, method="inverted_cdf", weights=w),
        lambda x, w: np.nanquantile(x + GAPS, 0.6, 1, method="inverted_cdf", weights=x + 2),
        lambda x, w: [np.bincount([3, 0, 3, 1], w, 6), np.bincount(np.zeros(0, int), w[:0], 2)],
        lambda x, w: [np.histogram(x, "sturges"), np.histogram(x, 3, density=True)],
        lambda x, w: np.histogram(X, EDGES * w[0], density=True, weights=x + 2),
        lambda x, w: np.histogram(x, 3, (-w[1] / 2, w[3]), weights=x * 1j),
        lambda x, w: [np.histogram(w[:1], 3), np.histogram(w[:0], 2, weights=w[:0])],
        lambda x, w: np.histogram_bin_edges(x, [-1, w[1], 2]),
        lambda x, w: np.histogram2d(*x, [2, EDGES], density=True, weights=w),
        lambda x, w: np.histogram2d(*x, EDGES * w[0], weights=w),
        lambda x, w: np.histogramdd(x.T, (2, 3), [None, (-1, w[0])], True),
        lambda x, w: np.histogramdd(x[0], 3, weights=w),
    ],
)
def test_against_numpy(f):
    assert_matches_numpy(f, X, W)


@pytest.mark.parametrize("f", [np.std, np.nanstd, np.var])
@pytest.mark.parametrize("level", [0.0, 0.1, 1e9 / 3])
def test_no_spread_has_slope_zero(f, level):
    for n in 1, 3, 7:
        assert_array_equal(dualad.grad(f)(np.full(n, level)), 0)


def test_variance_keeps_its_curvature_with_no_spread():
    assert_allclose(dualad.hessian(np.var)(np.full(3, 0.1)), 2 / 3 * (np.eye(3) - 1 / 3))


@pytest.mark.parametrize("size, offset", [(1e-300, 0), (1e300, 0), (1, 1e15)])
def test_std_over_the_whole_range(size, offset):
    with np.errstate(over="ignore"):
        got = dualad.grad(np.std)(np.array([1, 3, 9]) * float(size) + offset)
    assert_allclose(got, np.array([-10, -4, 14]) / np.sqrt(936), 1e-14)


def test_entries_that_are_left_out_do_not_leak():
    x = np.array([-1.0, 1.0, 9.0])
    with np.errstate(invalid="ignore"):
        for name in ["sum", "prod", "mean", "var", "std", "max", "median", "cumsum", "cumprod"]:
            skipping, plain = getattr(np, "nan" + name), getattr(np, name)
            got = dualad.jacobian(lambda x, f=skipping: np.ravel(f(np.sqrt(x)))[-1])(x)
            expected = dualad.jacobian(lambda x, f=plain: np.ravel(f(np.sqrt(x[1:])))[-1])(x)
            assert_allclose(got, expected)


def test_tied_entries_share_a_median():
    assert_allclose(dualad.grad(np.median)(np.array([1.0, 5, 1])), [0.5, 0, 0.5])
    assert_allclose(dualad.grad(np.median)(np.array([1.0, 5, 1, 3])), [0.25, 0, 0.25, 0.5])


def test_a_median_keeps_an_infinite_tangent():
    assert_array_equal(dualad.grad(lambda x: np.median(np.sqrt(x)))(np.arange(2.0)), [np.inf, 0.25])


def test_quantile_at_the_ends_of_q_has_the_inward_slope():
    x = np.array([1.0, 7.0, 2.0])
    assert_array_equal(
        dualad.jacobian(lambda q: np.quantile(x, q))(np.array([0.0, 1.0])), [[2, 0], [0, 10]]
    )


def test_arguments_are_left_as_they_were():
    counts = np.array([1.0, 3, 2, 1])
    dualad.jacobian(lambda x: np.cov(x, fweights=counts, aweights=W))(X)
    assert_array_equal(counts, [1, 3, 2, 1])
