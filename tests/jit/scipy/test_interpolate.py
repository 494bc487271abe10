"""Constant interpolants at points that vary, and cubics through data that vary."""

import numpy as np
import pytest
from compiling import assert_agrees, assert_replays, only_path, points
from lowerings import assert_compiles, cases

import dualad
from dualad.scipy import interpolate

SITES = np.linspace(-4, 4, 9)
CURVE, TABLE = np.sin(SITES), np.sin(np.outer(SITES, SITES + 1) / 3)
NAMES = {
    "line": interpolate.interp1d(SITES, CURVE, bounds_error=False, fill_value=(1.0, 2.0)),
    "cubic": interpolate.interp1d(SITES, TABLE, "cubic", fill_value="extrapolate"),
    "grid": interpolate.RegularGridInterpolator((SITES, SITES), TABLE),
    "surface": interpolate.RectBivariateSpline(SITES, SITES, TABLE),
    "spline": interpolate.make_interp_spline(SITES, CURVE),
}


@cases("""
    line(x), cubic(long), spline(m, 1)
    grid((x, y)), surface.ev(x, y), surface(np.sort(v), 0.5, dx=1)
""")
def test_results(source):
    points = "usual", "signed", "tied", "nan"
    assert_compiles(source, native=False, order=2, points=points, **NAMES)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("transform", [dualad.grad, dualad.hessian])
def test_two_orders_need_no_interpreter(name, transform):
    def f(x):
        args = {"grid": [(x, x / 2)], "surface": [x[0], x[1]]}.get(name, [x])
        return np.sum(NAMES[name](*args) ** 2)

    assert not only_path(assert_replays(f, transform)).needs_the_interpreter


def test_a_spline_may_be_changed():
    spline = interpolate.CubicSpline(SITES, CURVE)

    def f(x):
        return np.sum(spline(x) ** 2)

    quick = assert_replays(f, dualad.grad)
    spline.c[...] *= 2
    assert_agrees(quick, dualad.grad(f), points())


@cases("""
    cubic(knots, x)(long), cubic(knots, m.T, bc_type="natural")(m, 1), cubic(knots[:3], v)(n)
    cubic(np.cumsum(1 + y * y), x, bc_type="clamped")(3 * v), pchip(knots, x)(4 * y)
    c = cubic(knots, x); x[0] = 7; c(v), c(v, 2), c(k), c.derivative()(v), c.c, isinstance(c, cubic)
    cubic(np.sort(y), x)(v), cubic(knots, h)(v), cubic(knots, x, extrapolate=False)(y)
""")
def test_data_that_vary(source):
    names = {"cubic": interpolate.CubicSpline, "pchip": interpolate.PchipInterpolator}
    points = "usual", "signed", "tied", "nan"
    assert_compiles(source, native=False, points=points, knots=np.arange(5) / 4, **names)


@pytest.mark.parametrize("kind", [interpolate.CubicSpline, interpolate.PchipInterpolator])
def test_a_fit_of_the_data_needs_no_interpreter(kind):
    def f(y):
        return np.sum(kind(SITES, y)(CURVE * y[0]) ** 3)

    assert not only_path(assert_replays(f, dualad.hessian, points(5, 9))).needs_the_interpreter


@cases("""
    ip.make_interp_spline(knots, x)(at), ip.make_interp_spline(knots, m, 2, axis=1)(0.3, 1)
    ip.BSpline(np.arange(8.0), x, 2)(2 + at), ip.interp1d(knots, m, "nearest")(at)
    ip.interp1d(knots, x, bounds_error=False, fill_value=(1, 2))(3 * at - 1)
    ip.RegularGridInterpolator((knots[::2], knots), m)((at, at[::-1]))
""")
def test_tables_at_constant_points(source):
    names = {"ip": interpolate, "knots": np.arange(5) / 4, "at": np.linspace(0, 1, 30)}
    assert_compiles(source, order=2, points=("usual", "signed", "nan"), **names)


@cases("""
    ip.make_interp_spline(knots, x)(y), ip.interp1d(knots, x, bounds_error=False)(knots - 0.1)
    ip.RegularGridInterpolator((knots,), x, "pchip")([[0.3]]), ip.make_interp_spline(knots, x).c
    ip.RegularGridInterpolator((knots,), x)([[0.3]], method="pchip")
""")
def test_other_tables(source):
    names = {"ip": interpolate, "knots": np.arange(5) / 4}
    assert_compiles(source, native=False, points=("usual", "signed"), **names)
