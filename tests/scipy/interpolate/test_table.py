"""Each interpolant against SciPy's own, with its sites, its data and its points all varying."""

import numpy as np
import pytest
import scipy.interpolate
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_matches_numpy

import dualad
from dualad.scipy import interpolate

RNG = np.random.default_rng(4)
P = np.array([0.7, 1.3])
SITES = np.array([0.0, 0.35, 0.6, 1.1, 1.5, 1.85, 2.3])
NOISE = RNG.normal(size=(2, 7, 6))
AT = np.array([-0.4, 0.2, 0.9, 2.1, 2.9])


def sites(p):
    return SITES + 0.05 * np.sin(p[0] * NOISE[0, :, 0] + p[1])


def table(p):
    return np.sin(p[0] * NOISE[0] + p[1] * NOISE[1])


def heights(p):
    return table(p)[:, 0]


def closed(p):
    return table(p)[[0, 1, 2, 3, 4, 5, 0], :2]


def at(p):
    return AT + 0.03 * np.cos(p[0] * AT - p[1])


def crowd(p):
    """Enough points for a sparse matrix, and for the pieces to be expanded."""
    return np.linspace(-0.33, 2.71, 140) + 0.001 * p[0] * p[1]


def knots(p):
    return sites(p)[[0, 0, 0, 0, 2, 3, 3, 6, 6, 6, 6]]


def grid(p):
    return sites(p), sites(p[::-1])[:6] * 1.2


def pairs(p):
    return np.stack([at(p), at(p[::-1])[[1, 2, 3, 2, 0]]], -1)


def calculus(curve, p):
    a, b = at(p)[[1, 4]]
    results = curve(at(p), 1), curve.derivative(2)(a), curve.antiderivative(2)(at(p)[1:4])
    return *results, curve.integrate(b, a), curve.integrate(-b, 2 * b, "periodic")


def spline_calculus(spline, p):
    a, b = at(p)[[1, 4]]
    return *calculus(spline, p), spline.integrate(a, b, False), spline.derivative().tck[:2]


def line(kind, **options):
    def case(s, p):
        order = [3, 0, 6, 1, 5, 2, 4]
        given = {"bounds_error": False, "fill_value": (p**2, 1.0)} | options
        return s.interp1d(sites(p)[order], table(p)[:, :2].T, kind, **given)(at(p))

    return case


def on_grid(method, /, **call):
    def case(s, p):
        x, y = grid(p)
        exact = {"solver": scipy.sparse.linalg.spsolve} if method in ("cubic", "quintic") else {}
        f = s.RegularGridInterpolator((x[::-1], y), table(p), method, False, None, **exact)
        return f(pairs(p), **call)

    return case


def surface(s, p):
    return s.RectBivariateSpline(*grid(p), table(p), [-p[0] / 9, None, None, 2 * p[1]], 2, 3)


CASES = {
    "Hermite": lambda s, p: s.CubicHermiteSpline(sites(p), table(p).T, 1j * table(p).T, 1)(at(p)),
    "Pchip": lambda s, p: s.PchipInterpolator(sites(p), table(p))(at(p)),
    "Pchip, calculus": lambda s, p: calculus(s.PchipInterpolator(sites(p), heights(p)), p),
    "Pchip, two points": lambda s, p: s.PchipInterpolator(p, p**2)(AT),
    "Akima": lambda s, p: s.Akima1DInterpolator(sites(p), table(p))(at(p)[1:4]),
    "Akima, modified": lambda s, p: s.Akima1DInterpolator(
        SITES, heights(p), method="makima", extrapolate=True
    )(crowd(p)),
    "construct_fast": lambda s, p: calculus(
        s.CubicSpline.construct_fast(table(p)[:5].copy(), sites(p)), p
    ),
    "construct_fast, descending": lambda s, p: s.PchipInterpolator.construct_fast(
        table(p)[:3].copy(), sites(p)[::-1].copy()
    )(at(p)),
    "BSpline": lambda s, p: s.BSpline(knots(p), 1j * table(p).T, 3, axis=1)(at(p)[None]),
    "BSpline, crowded": lambda s, p: s.BSpline(knots(p), heights(p), 3, "periodic")(crowd(p), 1),
    "BSpline, calculus": lambda s, p: spline_calculus(s.BSpline(knots(p), heights(p), 3), p),
    "BSpline, construct_fast": lambda s, p: s.BSpline.construct_fast(knots(p), table(p), 3)(1.0),
    "BSpline, basis_element": lambda s, p: s.BSpline.basis_element(sites(p)[:5])(at(p)[1:3]),
    "make_interp_spline": lambda s, p: s.make_interp_spline(sites(p), table(p).T, axis=1)(at(p)),
    "make_interp_spline, low": lambda s, p: [
        s.make_interp_spline(sites(p), heights(p), k)(at(p)) for k in (0, 1, 2)
    ],
    "make_interp_spline, ends": lambda s, p: s.make_interp_spline(
        sites(p), table(p)[:, :2], 4, bc_type=([(1, p), (3, p**2)], "natural")
    )(at(p)[1:4]),
    "make_interp_spline, knots": lambda s, p: s.make_interp_spline(
        SITES, heights(p), t=np.r_[[-1] * 4, 0.5, 1, 1.4, [3] * 4] * p[1] / 1.3
    )(AT),
    "make_interp_spline, periodic": lambda s, p: [
        s.make_interp_spline(sites(p), closed(p), k, bc_type="periodic")(at(p)) for k in (2, 3)
    ],
    "splev": lambda s, p: [s.splev(at(p), (knots(p), heights(p), 3), 0, ext) for ext in (0, 1, 3)],
    "splev, slopes": lambda s, p: s.splev(at(p), (knots(p), list(table(p).T[:2]), 3), 1, 3),
    "splev, object": lambda s, p: s.splev(at(p), s.BSpline(knots(p), heights(p), 3), 2),
    "interp1d": line("linear"),
    "interp1d, one curve": lambda s, p: s.interp1d(sites(p), heights(p))(at(p)[2]),
    "interp1d, quadratic": line("quadratic", fill_value="extrapolate"),
    "interp1d, steps": lambda s, p: [line(k)(s, p) for k in ("nearest", "zero", "next")],
    "interp1d, previous": lambda s, p: line("previous", fill_value="extrapolate")(s, p)[:, 1:],
    "grid": on_grid("linear"),
    "grid, nearest": on_grid("nearest"),
    "grid, cubic": on_grid("cubic", nu=(1, 0)),
    "grid, pchip": on_grid("pchip"),
    "grid, other method": on_grid("linear", method="cubic_legacy"),
    "grid, vectors": lambda s, p: s.RegularGridInterpolator(
        (sites(p), [0.0, 1.0]), table(p).reshape(7, 2, 3), bounds_error=False, fill_value=p[0] ** 2
    )((at(p)[:, None], p / 2)),
    "surface": lambda s, p: (surface(s, p).ev(*pairs(p).T), surface(s, p).ev(at(p), 1.0, 1, 2)),
    "surface, grid": lambda s, p: surface(s, p)(at(p), p, dy=1),
    "surface, integral": lambda s, p: surface(s, p).integral(p[0], 9.0, p[1], p[0] / 2),
    "surface, derivative": lambda s, p: surface(s, p).partial_derivative(1, 1)(at(p), p),
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_derivatives(name):
    np.testing.assert_equal(CASES[name](interpolate, P), CASES[name](scipy.interpolate, P))
    storages = [] if "," in name else ["default"]  # a variant is still run in both modes
    assert_matches_numpy(lambda p: CASES[name](interpolate, p), P, storages=storages)


def test_under_adopt():
    names = [name for name in CASES if "," not in name]
    expected = [dualad.jvp(lambda p, f=CASES[n]: f(interpolate, p), (P,), (P,)) for n in names]
    with dualad.adopt(scipy):
        s = scipy.interpolate
        found = [dualad.jvp(lambda p, f=CASES[n]: f(s, p), (P,), (P,)) for n in names]
    np.testing.assert_equal(found, expected)


def built(s):
    """Functions of a vector of points, on plain data."""
    y, z = heights(P), table(P)
    spline, smooth = s.make_interp_spline(SITES, y), s.RectBivariateSpline(*grid(P), z, s=9)
    cubic = s.RegularGridInterpolator(grid(P), z, "cubic")
    return [
        s.CubicSpline(SITES, y).derivative(),
        s.PchipInterpolator(SITES, y),
        s.Akima1DInterpolator(SITES, y),
        s.CubicHermiteSpline(SITES, y, y),
        s.interp1d(SITES, y, "cubic"),
        spline,
        lambda p: spline.integrate(*p),
        lambda p: s.splev(p, spline),
        lambda p: smooth.ev(*p),
        lambda p: cubic(p),
    ]


def test_objects_on_plain_data_at_varying_points():
    ours, theirs = built(interpolate), built(scipy.interpolate)
    assert_matches_numpy(lambda p: [f(p) for f in ours], P, storages=["default"])
    expected = dualad.jvp(lambda p: [f(p) for f in ours], (P,), (P,))
    with dualad.adopt(scipy):
        found = dualad.jvp(lambda p: [f(p) for f in theirs], (P,), (P,))
    np.testing.assert_equal(found, expected)


def test_a_subclass_of_scipys_is_not_applied_twice():
    class Doubled(scipy.interpolate.CubicSpline):
        def __call__(self, x):
            return 2 * super().__call__(x)

    spline = Doubled(SITES, SITES**2)
    with dualad.adopt(scipy):
        assert_allclose(dualad.value_and_grad(lambda x: spline(x))(1.5), (4.5, 6))


def test_a_spline_follows_writes_to_its_coefficients_as_scipys_does():
    def f(p):
        c = heights(p).copy()
        spline = interpolate.BSpline(knots(P), c, 3)
        c[2] = p[0] ** 2
        spline.c[3] *= p[1]
        return spline(AT), c

    assert_matches_numpy(f, P, order=1, storages=["default"])


@pytest.mark.parametrize("shape", [(1, 7, 6), (2, 7, 3)])
def test_a_write_to_samples_counts_only_where_scipy_sees_it(shape):
    def f(p):
        samples = interpolate.interp1d(SITES, table(p).reshape(shape), axis=1)
        samples.y[...] *= p[0]
        return samples(1.0)

    assert_matches_numpy(f, P, order=1, storages=["default"])


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("kind", [interpolate.PchipInterpolator, interpolate.Akima1DInterpolator])
def test_a_kink_in_the_data_warns_only_if_they_move_off_it(kind, mode):
    ramp = np.maximum(SITES - 1.1, 0)
    with pytest.warns(dualad.NonsmoothWarning, match="kink in its data"):
        dualad.grad(lambda y: kind(SITES, y)(1.3), mode=mode)(ramp)
    slope = dualad.grad(lambda k: kind(SITES, k * ramp)(1.3), mode=mode)(0.7)
    assert_allclose(slope, kind(SITES, ramp)(1.3))


def test_points_that_are_not_finite_spoil_no_others():
    points = np.r_[np.nan, np.inf, crowd(P)]

    def f(y, points):
        table = interpolate.interp1d(SITES, y, "cubic", bounds_error=False, fill_value=0.0)
        return np.nansum(table(points))

    assert_allclose(dualad.grad(f)(SITES, points), dualad.grad(f)(SITES, points[2:]))


def test_a_jacobian_in_the_coefficients_stays_sparse():
    t, x = np.linspace(0, 1, 5_004), np.linspace(0.1, 0.9, 30_000)
    found = dualad.jacobian(lambda c: interpolate.BSpline(t, c, 3)(x), sparse=True)(np.ones(5_000))
    assert abs(found - scipy.interpolate.BSpline.design_matrix(x, t, 3)).max() < 1e-12


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda s, p: s.RectBivariateSpline(*grid(P), table(p), s=1), "s > 0"),
        (lambda s, p: s.BSpline.design_matrix(p, knots(P), 3), "design_matrix"),
        (lambda s, p: s.BSpline(knots(P), heights(p), 3).insert_knot(1.0), "insert_knot"),
        (lambda s, p: s.BSpline.from_power_basis(s.CubicSpline(SITES, heights(p))), "from_power"),
        (lambda s, p: s.CubicSpline.from_spline((knots(P), heights(p), 3)), "from_spline"),
        (lambda s, p: s.PPoly.from_spline(s.BSpline(knots(P), heights(p), 3))(1.0), "derivative"),
        (lambda s, p: setattr(s.interp1d(SITES, SITES), "y", heights(p)), "Assigning"),
    ],
)
def test_what_is_refused(call, cause):
    with pytest.raises(dualad.DerivativeLostError, match=cause):
        dualad.jvp(lambda p: call(interpolate, p), (P,), (P,))


def test_scipys_functions_take_our_objects_on_plain_data():
    def results(s):
        spline, cubic = s.make_interp_spline(SITES, heights(P)), s.CubicSpline(SITES, heights(P))
        converted = s.PPoly.from_spline(spline), s.BSpline.from_power_basis(cubic)
        return [f(AT) for f in (*converted, s.splder(spline), spline.insert_knot(1.0))]

    assert_array_equal(results(interpolate), results(scipy.interpolate))


@pytest.mark.parametrize("method", ["pchip", "cubic_legacy"])
def test_a_result_that_scipy_rounds_to_integers_is_refused(method):
    grid, table = [np.arange(5.0)[::-1]] * 2, np.outer(np.arange(5), np.arange(5))

    def f(table):
        return interpolate.RegularGridInterpolator(grid, table, method)

    assert_allclose(dualad.jacobian(f(table.astype(float)))(P), [P[::-1] - 4])
    if f(table)(P).dtype.kind == "i":  # SciPy converts the table only on an ascending grid
        with pytest.raises(dualad.DerivativeLostError, match="astype"):
            dualad.jacobian(f(table))(P)


@pytest.mark.parametrize("last", [np.inf, np.nan])
def test_a_spline_with_a_site_that_is_not_finite_varies_with_its_data(last):
    def f(y):
        return interpolate.interp1d([0, 1, last], y, "slinear")(0.25)

    assert_allclose(dualad.grad(f)(np.ones(3)), [0.75, 0.25, 0])
