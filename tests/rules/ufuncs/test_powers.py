import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualad


@pytest.mark.parametrize("power", [np.power, np.float_power])
@pytest.mark.parametrize("kind", [int, float, np.uint8, np.int64, np.float32])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_powers_at_zero(power, kind, order):
    expected = [[0, 1, 0, 0, 0], [0, 0, 2, 0, 0], [0, 0, 0, 6, 0]][order - 1]
    exponents = [kind(n) for n in range(5)]
    each = dualad.derivative(lambda x: [power(x, n) for n in exponents], order)
    together = dualad.derivative(lambda x: power(x, np.array(exponents)), order)
    assert_array_equal(each(0.0), expected)
    assert_array_equal(together(0.0), expected)


@pytest.mark.parametrize(
    "x, y, gradient, hessian",
    [
        (0, 2, [0, 0], [[2, 0], [0, 0]]),
        (0, 3.5, [0, 0], [[0, 0], [0, 0]]),
        (0, 1, [1, 0], [[0, -np.inf], [-np.inf, 0]]),
        (2, 0, [0, np.log(2)], [[0, 0.5], [0.5, np.log(2) ** 2]]),
    ],
)
def test_base_and_exponent_both_vary(x, y, gradient, hessian):
    point = np.array([x, y], float)
    assert_allclose(dualad.grad(lambda v: v[0] ** v[1])(point), gradient)
    assert_allclose(dualad.hessian(lambda v: v[0] ** v[1])(point), hessian)


def test_third_derivatives_in_base_and_exponent():
    got = dualad.jacobian(dualad.hessian(lambda v: v[0] ** v[1]))(np.array([1.7, 2.0]))
    for at in np.ndindex(2, 2, 2):
        exact = mp.diff(mp.power, (1.7, 2), (3 - sum(at), sum(at)))
        assert_allclose(got[at], float(exact), 1e-12, 1e-14)


@pytest.mark.parametrize("y", [-2.5, -1, 1e-9, 0.5, 1.5, 2, 3, 4, 7.25])
@pytest.mark.parametrize("reach", [20, 300])
def test_slopes_over_the_whole_range(y, reach):
    x = np.logspace(-reach, reach, 241)
    exact = [mp.mpf(v) ** y for v in x]
    in_x = np.array([y * p / v for p, v in zip(exact, x)], float)
    in_y = np.array([p * mp.log(v) for p, v in zip(exact, x)], float)
    with np.errstate(over="ignore"):
        assert_allclose(dualad.grad(lambda x: np.sum(x**y))(x), in_x, 1e-12, 1e-305)
        assert_allclose(dualad.derivative(lambda y: x**y)(y), in_y, 1e-12, 1e-305)


def test_large_array_with_zero_and_negative_bases():
    for x in np.arange(-100.0, 100), np.arange(-100.5, 100):
        assert_allclose(dualad.grad(lambda x: np.sum(x**5))(x), 5 * x**4)


def test_real_negative_base_with_a_complex_exponent():
    got = dualad.derivative(lambda t: np.power(-2.0, t + 1j))(0.5)
    assert_allclose(got, (-2) ** (0.5 + 1j) * np.log(-2 + 0j))


def test_a_float32_base_is_raised_in_the_precision_of_the_result():
    got = dualad.derivative(lambda y: np.float32([3]) ** y)(2.0)
    assert_allclose(got, 9 * np.log(3), 1e-15)


def test_root_of_negative_zero():
    assert dualad.grad(lambda x: np.sqrt(-x))(0.0) == -np.inf


def test_powers_of_two_that_are_out_of_range():
    assert dualad.jvp(lambda x: np.ldexp(x, 1500), (2.0**-1000,), (2.0**-1000,))[1] == 2.0**500
    assert dualad.jvp(lambda x: np.frexp(x)[0], (2.0**-1060,), (2.0**-1060,))[1] == 0.5


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("shape", [(), (3,), (200,)])
@pytest.mark.parametrize("each", [False, True])
@pytest.mark.parametrize(
    "unit", [1e120, 1e-120, np.float32(1e15), np.float32(1e-15), 1e120 + 0j], ids=repr
)
def test_a_negative_power_whose_own_slope_is_out_of_range(unit, each, shape, mode):
    x = np.full(shape, 2, np.real(np.asarray(unit)).dtype)[()]

    def f(x):
        return np.sum(
            unit**2 * (unit * x) ** (np.full_like(x, -2, shape=shape) if each else -2)
        ).real

    assert_allclose(dualad.grad(f, mode=mode)(x), -0.25, rtol=1e-5)
