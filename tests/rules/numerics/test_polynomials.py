import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracle import assert_matches_numpy

import dualad


@settings(max_examples=12)
@given(st.integers(1, 4), st.integers(1, 4), st.integers(0, 2))
def test_arithmetic(m, n, times):
    def f(p, q):
        sums = np.polyadd(p, q), np.polysub(p, q), np.polymul(p, q), np.polydiv(p, q)
        return sums, np.polyval(p, q), np.polyder(p, times), np.polyint(p, times, q[0]), np.poly(p)

    p, q = np.split(np.random.default_rng(0).uniform(1, 2, m + n), [m])
    assert_matches_numpy(f, p, q, order=2 if m + n < 6 else 1)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (np.polyval([1, 2, 3], x), np.poly1d([1, 2])(x[0]), np.polyval([x[0], 1], 2)),
        lambda x: (np.polyval([], x), np.polyadd(x[0], [1, 2]), np.poly(x[:0]), np.polyint(x)),
        lambda x: np.polymul([0, 0, 1], np.concatenate([[0.0], x])),
        lambda x: np.polydiv(np.polymul(x, x + 1), x),
        lambda x: (np.poly(x * 1j), np.poly(np.stack([x[0] + 1j * x[1], x[0] - 1j * x[1]]))),
        lambda x: np.sort_complex(np.roots(np.append(x, 1j))),
    ],
)
def test_other_ways_to_call_them(f):
    assert_matches_numpy(f, np.array([1.5, -0.4, 2.0]))


def test_a_coefficient_that_is_dropped_while_it_varies_is_refused():
    p = np.array([0.0, 1.0, 2.0])
    with pytest.raises(dualad.DerivativeLostError, match="np.convolve"):
        dualad.jacobian(lambda p: np.polymul(p, [1, 1]))(p)
    with pytest.raises(dualad.DerivativeLostError, match="polymul"):
        dualad.derivative(lambda t: np.polymul(np.stack([t * t, 1]), [1, 1]), 2)(0.0)
    with pytest.raises(dualad.DerivativeLostError, match="polydiv"):
        dualad.jacobian(lambda p: np.polydiv(p + [1, -1, 0], [1, 0, 1]))(p)
    assert_matches_numpy(lambda p: np.polydiv(np.polyadd(p + [1, -1, 0], np.ones(2)), [1, 0, 1]), p)
    with pytest.raises(dualad.DerivativeLostError, match="coeffs"):
        dualad.jacobian(lambda p: np.polyadd(p, np.poly1d([1])))(p)


@pytest.mark.parametrize("a", [np.eye(3), np.eye(3, k=1), np.ones((3, 3)), np.ones((1, 1))])
def test_the_characteristic_polynomial_at_repeated_and_defective_values(a):
    assert_matches_numpy(np.poly, a)


def test_the_characteristic_polynomial_of_a_wide_spectrum():
    a = np.diag(10.0 ** np.arange(7)) + 0.1
    value, tangent = dualad.jvp(np.poly, (a,), (a,))
    assert_allclose(tangent, value * np.arange(8), 1e-8)


def test_roots_feel_the_zeros_that_numpy_strips():
    jacobian = dualad.jacobian(np.roots)(np.array([0.0, 1, -2, 0]))  # the roots are 2 and 0
    assert_allclose(jacobian, [[-4, -2, -1, -0.5], [0, 0, 0, 0.5]])


@pytest.mark.parametrize("zeros", [[1, 1, 3], [0, 0, 3], [0.7, 0.7, 0.7, 3], [0.1] * 5 + [3]])
def test_only_a_multiple_root_is_lost(zeros):
    p = np.poly(zeros)
    z, dz = dualad.jvp(np.roots, (p,), (np.ones_like(p),))
    assert np.isnan(dz[z.real < 2]).all()
    assert_allclose(dz[z.real > 2], -np.polyval(np.ones_like(p), 3) / np.polyval(np.polyder(p), 3))


def test_a_huge_root():
    p = np.array([1e-150, 1, 2, 5])
    z, dz = dualad.jvp(np.roots, (p,), (p * [1, 0, 0, 0],))
    assert_allclose(dz[np.argmax(abs(z))], 1e150)


@pytest.mark.parametrize(
    "options",
    [{}, {"full": True}, {"cov": True}, {"cov": "unscaled"}, {"rcond": 0.3, "full": True}],
)
@pytest.mark.parametrize("columns", [(), (2,)])
def test_polyfit(options, columns, rng):
    x, y, w = np.linspace(0, 2, 5), rng.normal(size=(5, *columns)), rng.uniform(1, 2, 5)
    assert_matches_numpy(lambda x, y, w: np.polyfit(x, y, 2, w=w, **options), x, y, w, order=1)


def test_polyfit_warns_of_a_low_rank_and_differentiates_what_it_returns():
    with pytest.warns(np.exceptions.RankWarning):
        assert_matches_numpy(lambda x: np.polyfit(x, [1, 3], 2), np.array([0.5, 2.0]))
