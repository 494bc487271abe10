import copy
import pickle

import numpy as np
import pytest
import scipy.interpolate
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_matches_numpy

import dualad
from dualad.scipy.interpolate import CubicSpline

X = np.array([0.0, 0.6, 1.5, 2.1, 3.0])
Y = np.cos(X * 1.7)
AT = np.array([-0.7, 0.2, 1.9, 3.4])
ENDS = ["not-a-knot", "periodic", "natural", "clamped", "given", "mixed"]


@pytest.mark.parametrize("n", [2, 3, 5])
@pytest.mark.parametrize("ends", ENDS)
def test_every_end_condition(ends, n):
    def f(x, y, at):
        y = np.concatenate([y[:-1], y[:1]]) if ends == "periodic" else y
        given = {"given": ((2, at[0]), (1, at[1])), "mixed": ("not-a-knot", (2, at[2]))}
        return CubicSpline(x, y, bc_type=given.get(ends, ends))(at)

    assert_matches_numpy(f, X[:n], Y[:n], AT, order=1 + (n == 5), storages=["default"])


USES = {
    "orders": lambda s, at: [s(at, nu) for nu in (1, 2, 3, 4)],
    "a number": lambda s, at: s(at[1]),
    "a grid": lambda s, at: s(at.reshape(2, 2), extrapolate="periodic"),
    "derivative": lambda s, at: (s.derivative(2)(at), s.derivative(5)(at)),
    "antiderivative": lambda s, at: s.antiderivative(2)(at),
    "integrate": lambda s, at: (s.integrate(at[3], at[0]), s.integrate(0, 2)),
    "integrate periods": lambda s, at: s.integrate(at[0], 2 * at[3], "periodic"),
    "fields": lambda s, at: (s.c, s.x),
}


@pytest.mark.parametrize("use", USES)
def test_methods_along_an_inner_axis(use):
    def f(x, y, at):
        data = np.array([1, 2j])[:, None, None] * y[:, None] ** np.arange(1, 4)
        return USES[use](CubicSpline(x, data, axis=-2), at)

    assert_matches_numpy(f, X, Y, AT, order=1, storages=["factored"])


@pytest.mark.parametrize("use", USES)
def test_a_constant_spline_at_varying_points(use):
    spline = CubicSpline(X, Y)
    assert_matches_numpy(lambda at: USES[use](spline, at), AT, order=1, storages=["default"])
    theirs = USES[use](scipy.interpolate.CubicSpline(X, Y), AT)
    np.testing.assert_equal(USES[use](spline, AT), theirs)


def test_no_extrapolation_gives_nan_outside_alone():
    slopes = dualad.jvp(CubicSpline(X, Y, extrapolate=False), (AT,), (np.ones(4),))[1]
    assert_allclose(slopes, scipy.interpolate.CubicSpline(X, Y, extrapolate=False)(AT, 1))


def test_it_is_a_scipy_spline():
    spline = CubicSpline(X, Y)
    assert isinstance(spline, scipy.interpolate.CubicSpline)
    assert isinstance(scipy.interpolate.CubicSpline(X, Y), CubicSpline)
    assert_array_equal(pickle.loads(pickle.dumps(spline))(AT), spline(AT))
    assert_array_equal(spline.roots(), scipy.interpolate.CubicSpline(X, Y).roots())
    copied = dualad.jacobian(lambda y: copy.deepcopy(CubicSpline(X, y))(X))(Y)
    assert_allclose(copied, np.eye(5), atol=1e-14)


@pytest.mark.parametrize(
    ("use", "name"),
    [
        (lambda s: s.roots(), "roots"),
        (lambda s: s.extend(np.ones((4, 1)), [4.0]), "extend"),
        (lambda s: scipy.interpolate.PPoly(s.c, s.x)(1.0), "derivative"),
    ],
)
def test_what_has_no_derivative_is_refused(use, name):
    with pytest.raises(dualad.DerivativeLostError, match=name):
        dualad.jacobian(lambda y: use(CubicSpline(X, y)))(Y)


def test_coefficients_may_be_written():
    def f(k, y):
        spline = CubicSpline(X, y)
        spline.c = spline.c * k
        spline.c[-1] += k
        return spline(AT)

    assert_matches_numpy(f, 2.0, Y, order=1)
    assert_matches_numpy(lambda k: f(k, Y), 2.0, order=1)


def test_a_large_gradient_takes_one_pass():
    x = np.linspace(0, 9, 20_000)

    def f(y):
        return np.sum(CubicSpline(x, y)(x[1:] - 1e-4) ** 2)

    assert_allclose(dualad.grad(f)(np.sin(x)) @ np.sin(x), 2 * f(np.sin(x)))
