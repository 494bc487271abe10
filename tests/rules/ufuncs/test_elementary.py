import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualad

SIZES = [1e-300, 1e-160, 1e-20, 1e-5, 0.3, 1 - 1e-12, 1 + 1e-12, 2.5, 25, 300, 1e20, 1e160, 1e300]
POINTS = np.array(SIZES + [-x for x in SIZES])

# Each function's first and second derivative, from the textbook.
EXACT = {
    np.exp: (mp.exp, mp.exp),
    np.expm1: (mp.exp, mp.exp),
    np.exp2: (lambda x: 2**x * mp.ln2, lambda x: 2**x * mp.ln2**2),
    np.log: (lambda x: 1 / x, lambda x: -(x**-2)),
    np.log2: (lambda x: 1 / x / mp.ln2, lambda x: -(x**-2) / mp.ln2),
    np.log10: (lambda x: 1 / x / mp.ln10, lambda x: -(x**-2) / mp.ln10),
    np.log1p: (lambda x: 1 / (1 + x), lambda x: -((1 + x) ** -2)),
    np.sqrt: (lambda x: x**-0.5 / 2, lambda x: -(x**-1.5) / 4),
    np.cbrt: (lambda x: mp.cbrt(abs(x)) ** -2 / 3, lambda x: -2 / x / 9 / mp.cbrt(abs(x)) ** 2),
    np.reciprocal: (lambda x: -(x**-2), lambda x: 2 * x**-3),
    np.sin: (mp.cos, lambda x: -mp.sin(x)),
    np.cos: (lambda x: -mp.sin(x), lambda x: -mp.cos(x)),
    np.tan: (lambda x: mp.sec(x) ** 2, lambda x: 2 * mp.tan(x) * mp.sec(x) ** 2),
    np.sinh: (mp.cosh, mp.sinh),
    np.cosh: (mp.sinh, mp.cosh),
    np.tanh: (lambda x: mp.sech(x) ** 2, lambda x: -2 * mp.tanh(x) * mp.sech(x) ** 2),
    np.arcsin: (lambda x: (1 - x * x) ** -0.5, lambda x: x * (1 - x * x) ** -1.5),
    np.arccos: (lambda x: -((1 - x * x) ** -0.5), lambda x: -x * (1 - x * x) ** -1.5),
    np.arctan: (lambda x: 1 / (1 + x * x), lambda x: -2 * x / (1 + x * x) ** 2),
    np.arcsinh: (lambda x: (1 + x * x) ** -0.5, lambda x: -x * (1 + x * x) ** -1.5),
    np.arccosh: (
        lambda x: 1 / mp.sqrt(x - 1) / mp.sqrt(x + 1),
        lambda x: -x / (mp.sqrt(x - 1) * mp.sqrt(x + 1)) ** 3,
    ),
    np.arctanh: (lambda x: 1 / (1 - x * x), lambda x: 2 * x / (1 - x * x) ** 2),
}


def name(f):
    return f.__name__


def slope(f):
    return lambda x: dualad.jvp(f, (x,), (np.ones(np.shape(x))[()],))[1]


def in_range(f, points):
    with np.errstate(all="ignore"):
        return points[np.isfinite(f(points))]


@pytest.mark.parametrize("f", EXACT, ids=name)
def test_two_derivatives_over_the_whole_range(f):
    x = in_range(f, POINTS)
    for derivative, exact in zip([slope(f), slope(slope(f))], EXACT[f]):
        with mp.workdps(50):
            expected = [float(exact(mp.mpf(v))) for v in x]
        assert_allclose(derivative(x), expected, 1e-13, 1e-307)
        assert_allclose([derivative(v) for v in x], expected, 1e-13, 1e-307)


@pytest.mark.parametrize("f", [f for f in EXACT if f is not np.cbrt], ids=name)
def test_complex_slopes_over_the_whole_range(f):
    parts = np.array([1e-200, -0.7, 1.3, -30.0, 800.0, 1e200])
    z = in_range(f, (parts[:, None] + 1j * parts).ravel())
    z = z[z.imag < 10] if f is np.exp2 else z  # NumPy's own value loses the phase beyond
    with mp.workdps(500):
        expected = np.array([complex(EXACT[f][0](mp.mpc(v))) for v in z])
    z, expected = z[np.isfinite(expected)], expected[np.isfinite(expected)]
    assert_allclose(slope(f)(z), expected, 1e-12, 1e-307)


@pytest.mark.parametrize(
    "f", [np.sqrt, np.arcsin, np.arccos, np.arccosh, np.arcsinh, np.arctan, np.arctanh], ids=name
)
@pytest.mark.parametrize("zero", [0.0, -0.0])
@pytest.mark.parametrize("at", [-2.0, -0.5, 0.5, 2.0])
def test_slope_along_a_branch_cut_is_that_of_its_side(f, zero, at):
    for point, direction in (lambda t: complex(t, zero), 1), (lambda t: complex(zero, t), 1j):
        expected = (f(point(at + 1e-6)) - f(point(at - 1e-6))) / 2e-6
        assert_allclose(dualad.jvp(f, (point(at),), (direction,))[1], expected, 1e-7)


PAIRS = {
    np.hypot: lambda x, y, h: ([x / h, y / h], [y * y / h**3, -x * y / h**3, x * x / h**3]),
    np.arctan2: lambda x, y, h: (
        [y / h**2, -x / h**2],
        [-2 * x * y / h**4, (x * x - y * y) / h**4, 2 * x * y / h**4],
    ),
    np.logaddexp: lambda x, y, h: (
        [p := 1 / (1 + mp.exp(y - x)), q := 1 / (1 + mp.exp(x - y))],
        [p * q, -p * q, p * q],
    ),
}


@pytest.mark.parametrize("f", PAIRS, ids=name)
def test_binary_functions_over_the_whole_range(f):
    for x in 1e-300, -1e-9, 3.0, -900.0, 1e300:
        for y in -2e-300, 1e-100, 40.0, 1e160, 1e300:
            with mp.workdps(50):
                first, second = PAIRS[f](mp.mpf(x), mp.mpf(y), mp.hypot(x, y))
            point, second = np.array([x, y]), np.array(second, float)
            got = dualad.grad(lambda v: f(v[0], v[1]))(point)
            assert_allclose(got, np.array(first, float), 1e-13, 1e-307)
            if np.isfinite(second).all():
                got = dualad.hessian(lambda v: f(v[0], v[1]))(point)
                assert_allclose(got[np.triu_indices(2)], second, 1e-13, 1e-307)


@pytest.mark.parametrize("f", [np.logaddexp, np.logaddexp2])
def test_logaddexp_shares_ties_at_any_size(f):
    x = np.array([-np.inf, 1e300, np.inf, -np.inf, 0.0])
    y = np.array([-np.inf, 1e300, np.inf, 0.0, -np.inf])
    assert_array_equal(slope(lambda x: f(x, y))(x), [0.5, 0.5, 0.5, 0, 1])


def test_hypot_and_arctan2_at_the_origin_and_at_infinity():
    x, y = np.array([0, -np.inf, 1]), np.array([0, 1, np.inf])
    assert_array_equal(slope(lambda x: np.hypot(x, y))(x), [0, -1, 0])
    with pytest.warns(dualad.NonsmoothWarning, match="arctan2"):
        assert_array_equal(slope(lambda x: np.arctan2(x, y))(x), [np.nan, 0, 0])


def test_a_slope_out_of_range_need_not_take_the_derivative_with_it():
    assert_allclose(dualad.grad(lambda x: np.arctan(np.exp(x)))(400.0), np.exp(-400))
    assert_allclose(dualad.grad(lambda x: np.log(np.exp(x)))(-720.0), 1)
    assert_allclose(slope(lambda x: np.log(np.exp(x)))(np.array([-720.0])), 1)


def test_dtype_keyword_continues_a_real_argument():
    got = dualad.derivative(lambda x: np.arcsin(x, dtype=complex))(2.0)
    assert_allclose(got, 1j / np.sqrt(3))
