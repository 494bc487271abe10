"""Derivatives in shapes, orders and parameters against mpmath: tails, extremes and seams."""

import itertools

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special as s

import dualad
from dualad._rules.special import log_tails
from dualad._rules.special.partials import BLOCK


def exact(f, point, count, digits):
    """The gradient and Hessian in the first arguments, by differences with many digits to spare."""
    with mp.workdps(digits):
        x = [mp.mpmathify(v) for v in point]
        h = [(abs(v) or 1) * mp.mpf(10) ** (-digits // 4) for v in x]

        def at(sign, *moved):
            return f(*(v + sign * h[i] * (i in moved) for i, v in enumerate(x)))

        middle, sides = at(0), [(at(1, i), at(-1, i)) for i in range(count)]
        hessian = np.diag([complex((sum(v) - 2 * middle) / d**2) for v, d in zip(sides, h)])
        for i, j in itertools.combinations(range(count), 2):
            change = at(1, i, j) + at(-1, i, j) - sum(sides[i]) - sum(sides[j]) + 2 * middle
            hessian[i, j] = hessian[j, i] = complex(change / (2 * h[i] * h[j]))
        return [complex((up - down) / (2 * d)) for (up, down), d in zip(sides, h)], hessian


def lower_gamma(a, x):
    return x**a * mp.exp(-x) * mp.rgamma(a + 1) * mp.hyp1f1(1, a + 1, x, maxterms=10**5)


def upper_gamma(a, x):
    return mp.gammainc(a, x, regularized=True)


def lower_beta(a, b, x):
    series = mp.hyp2f1(a + b, 1, a + 1, x, maxterms=10**5)
    return x**a * (1 - x) ** b / (a * mp.beta(a, b)) * series


def lower_f(m, n, x):
    return lower_beta(m / 2, n / 2, m * x / (m * x + n))


def lower_t(df, t):
    if t * t > df:
        return lower_f(df, mp.mpf(1), 1 / t**2) / 2
    return (1 + mp.sign(t) * lower_f(mp.mpf(1), df, t * t)) / 2


def inverse(forward, ufunc):
    def solved(*args):
        start = mp.mpf(ufunc(*map(float, args)))

        def miss(u):
            return mp.log(forward(*args[:-1], start * mp.exp(u)) / args[-1])

        return start * mp.exp(mp.findroot(miss, (0, 1e-13), verify=False))

    return solved


def bessel_k(v, z):
    with mp.extradps(int(abs(z))):
        return mp.pi / 2 * (mp.besseli(-v, z) - mp.besseli(v, z)) / mp.sinpi(v)


def noncentral_chi_squared(x, df, nc):
    terms = ((nc / 2) ** j / mp.factorial(j) * lower_gamma(df / 2 + j, x / 2) for j in range(25))
    return mp.exp(-nc / 2) * mp.fsum(terms)


def logarithm(f):
    return lambda *args: mp.log(f(*args))


# A function, its twin in mpmath, and points. Every argument varies, unless the last is complex.
CASES = [
    (s.gammainc, lower_gamma, [(0.01, 1e-30), (3.1, 2.99), (3.1, 3.01), (99, 80), (1e5, 99500)]),
    (s.gammaincc, upper_gamma, [(1e-6, 0.5), (1e-6, 11), (3.5, 600), (101, 150)]),
    (s.betainc, lower_beta, [(1e-6, 0.3, 0.2), (3.2, 6.2, 0.49), (7, 1, 0.51), (40, 2.5, 1e-5)]),
    (s.betainc, lower_beta, [(2, 99, 0.04), (2, 101, 0.01), (3, 1e9, 5e-9), (300, 200, 0.59)]),
    (s.fdtr, lower_f, [(0.1, 14, 3), (5, 1e10, 0.8), (5, 1e10, 3)]),
    (s.stdtr, lower_t, [(2.5, -300), (7, 1e-7), (1e10, -3)]),
    (s.gammaincinv, inverse(lower_gamma, s.gammaincinv), [(0.01, 0.01), (50, 1e-100)]),
    (s.betaincinv, inverse(lower_beta, s.betaincinv), [(0.6, 30, 1e-6)]),
    (log_tails.log_gammainc, logarithm(lower_gamma), [(200, 1e-3), (1e4, 30), (2, 15)]),
    (log_tails.log_gammaincc, logarithm(upper_gamma), [(2.5, 1e3), (2.5, 1e9), (1e-4, 0.5)]),
    (log_tails.log_betainc, logarithm(lower_beta), [(2000, 3, 0.3)]),
    (log_tails.log_betaincc, lambda a, b, x: mp.log(lower_beta(b, a, 1 - x)), [(3, 2000, 0.7)]),
    (log_tails.log_fdtr, logarithm(lower_f), [(900, 5, 1e-4)]),
    (log_tails.log_fdtrc, lambda m, n, x: mp.log(lower_f(n, m, 1 / x)), [(5, 900, 1e4)]),
    (log_tails.log_stdtr, logarithm(lower_t), [(300, -1e3), (3, -1e120)]),
    (s.chndtr, noncentral_chi_squared, [(0.01, 0.2, 0.3), (30, 4, 0.1)]),
    (s.jv, mp.besselj, [(0, 7.9), (2, 8.1), (-1, 26), (31.2, 33), (70, 2), (200, 190), (0.3, 500)]),
    (s.yv, mp.bessely, [(0.3, 1e-3), (7.2, 24), (-10.5, 2), (80.4, 70), (3.1, -4 + 3j)]),
    (s.iv, mp.besseli, [(0, 12), (1e-7, 30), (-1, 3), (24, 26), (2.5, -5 - 30j)]),
    (s.ive, lambda v, x: mp.besseli(v, x) * mp.exp(-abs(x.real)), [(0.5, 1e6), (1.2, -3 + 2j)]),
    (s.kv, bessel_k, [(1e-3, 1e-20), (-2.5, 2), (24.2, 24), (0.3, 26), (1.2, -2 + 9j)]),
    (s.hankel2, mp.hankel2, [(1.3, 5), (-2.2, 3 + 4j), (0.4, 3 - 4j)]),
    (s.hyp1f1, mp.hyp1f1, [(0.5, 1.5, -49), (0.5, 1.5, -51), (-3, 2.5, 4), (2.2, -4.5, 200)]),
    (s.hyp1f1, mp.hyp1f1, [(-20.5, 1, 30), (0.3, 1.3, 100j)]),
    (s.hyp2f1, mp.hyp2f1, [(0.8, -2, 2.3, 0.74), (0.8, 1.6, 2.3, 0.76), (0.3, 1.6, -0.5, -2.9)]),
    (s.hyp2f1, mp.hyp2f1, [(0.3, 1.6, 2.2, -1e9), (0.3, 1.1, 2.2, 0.5 + 0.86j)]),
    (s.zeta, mp.zeta, [(1.001, 0.3), (30, 4), (-7.3,), (0,)]),
]
EACH = [
    pytest.param(f, twin, point, id="-".join(map(str, [f.__name__, *point])))
    for f, twin, points in CASES
    for point in points
]


@pytest.mark.parametrize("f, twin, point", EACH)
def test_nine_digits_to_second_order(f, twin, point):
    count = len(point) - isinstance(point[-1], complex)
    gradient, hessian = exact(twin, point, count, 60)

    def g(x):
        return f(*x, *point[count:])

    x = np.array(point[:count], float)
    assert_allclose(dualad.jacobian(g)(x), gradient, 1e-9)
    assert_allclose(dualad.hessian(g)(x), hessian, 1e-9)


@pytest.mark.parametrize("z", [0.9, 1 - 1e-12, -50.0, -1e12, 2 + 0j])
def test_gauss_s_function_where_its_exponents_differ_by_a_whole_number(z):
    # hyp2f1(a, b, b, z) = (1 - z)**-a, and here both c - a - b and b - a are whole.
    def f(x):
        return s.hyp2f1(x[0], x[1], x[1], z)

    x, value, log = np.array([1.0, 2.0]), 1 / (1 - z), np.log(-(z - 1))
    assert_allclose(dualad.jacobian(f)(x) / value, [-log, 0], 1e-10, 1e-10)
    if z == 0.9:
        assert_allclose(dualad.hessian(f)(x) / value, [[log**2, 0], [0, 0]], 1e-10, 1e-10)


@pytest.mark.parametrize(
    "f, shapes, x",
    [
        (s.gammainc, [0.3, 9, 150], [0, 0.4, 7, 140, np.inf, np.nan]),
        (lambda a, x: s.betaincinv(a, 0.5, x), [0.3, 150], [0, 0.2, 0.999, 1]),
        (s.yv, [-2.3, 40], [0.4, 30, 140, -1]),
        (lambda a, x: s.hyp2f1(a, 1.2, 2.5, x), [-3, 0.6], [0, 0.5, 0.9, -50]),
        (lambda df, x: s.ncfdtr(df, 5, 2, x), [1, 9], [0, 0.4, 30]),
    ],
)
def test_an_array_that_mixes_methods_agrees_with_its_entries(f, shapes, x):
    def slope(a, x):
        return dualad.jvp(f, (a, x), (np.ones_like(a), None))[1]

    shapes, x = np.array(shapes, float), np.array(x, float)
    expected = [[slope(a, point) for point in x] for a in shapes]
    assert_allclose(slope(shapes[:, None], x), expected, 1e-11)
    assert_allclose(slope(shapes[0], x), expected[0], 1e-11)


def test_several_blocks_with_shared_parameters():
    z = np.linspace(-9, 9, BLOCK + 7)
    slopes = dualad.derivative(lambda a: s.hyp1f1(a, 2.3, z))(0.8)
    expected = [float(mp.diff(lambda a, z=x: mp.hyp1f1(a, 2.3, z), 0.8)) for x in z[::4001]]
    assert_allclose(slopes[::4001], expected, 1e-10)


@pytest.mark.parametrize(
    "f, twin, x",
    [
        (lambda a: s.gammainc(a, 4.0), lambda a: lower_gamma(a, 4), 2.5),
        (lambda v: s.jv(v, 9.0), lambda v: mp.besselj(v, 9), 1.0),
    ],
)
def test_four_orders_and_no_more(f, twin, x):
    assert_allclose(dualad.derivative(f, order=4)(x), float(mp.diff(twin, x, 4)), 1e-9)
    with pytest.raises(dualad.DerivativeLostError, match="(gamma|[Bb]essel) function.*order 4"):
        dualad.derivative(f, order=5)(x)


@pytest.mark.parametrize(
    "f, point, gradient",
    [
        (s.gammainc, [1, 0], [0, 1]),
        (s.gammainc, [2, np.inf], [0, 0]),
        (s.gammainc, [0, 2], [-s.exp1(2), 0]),
        (s.gammainc, [-1, 2], [np.nan, np.nan]),
        (s.gdtr, [2, 0.5, 0], [0, 0, np.inf]),
        (s.betainc, [2, 1, 1], [0, 0, 2]),
        (s.gammaincinv, [1, 0], [0, 1]),
        (s.stdtr, [1, 0], [0, 1 / np.pi]),
        (s.chndtr, [0, 2, 2], [0.5 / np.e, 0, 0]),
        (s.ncfdtr, [2, 5, 2, 0], [0, 0, 0, 1 / np.e]),
        (s.jv, [1, 0], [0, 0.5]),
        (s.jv, [1, -2], [np.nan, s.jvp(1, -2)]),
        (s.tklmbda, [-50, 0], [np.exp(-50), -1250 * np.exp(-50)]),
        (lambda c, z: s.hyp2f1(-1, 3, c, z), [-2, -50], [-37.5, 1.5]),
    ],
)
def test_the_ends_of_the_range(f, point, gradient):
    assert_allclose(dualad.grad(lambda x: f(*x))(np.array(point, float)), gradient, 1e-11)


def test_a_point_that_no_method_reaches_is_refused():
    with pytest.raises(dualad.DerivativeLostError, match=r"hyp2f1.*\(600\.5, .*nine digits"):
        dualad.grad(s.hyp2f1)(600.5, 1.0, 900.0, 1 - 1e-9)
