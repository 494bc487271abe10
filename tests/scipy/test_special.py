import inspect

import mpmath
import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, valid_tuple_axes
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_matches_numpy

import dualad
from dualad.scipy import special

A = np.array([[0.31, -0.82, 0.57], [-0.44, 0.12, 1.76]])
B = np.array([1.73, 0.47, 2.29])
N = np.array([[0], [1], [3]])

CALLS = {
    "logsumexp": lambda s, a, b: s.logsumexp(800 + a),
    "weights": lambda s, a, b: s.logsumexp(a, 1, b, True),
    "weights that broadcast a": lambda s, a, b: s.logsumexp(b, axis=0, b=a * a),
    "weights alone": lambda s, a, b: s.logsumexp(A, b=b),
    "a zero weight": lambda s, a, b: s.logsumexp(a, b=b - [0, 0.47, 0]),
    "sign": lambda s, a, b: s.logsumexp(a, 1, b * [1, -9, -1], return_sign=True),
    "complex": lambda s, a, b: s.logsumexp(a + 1j * b, axis=-1),
    "complex sign": lambda s, a, b: s.logsumexp(a, 0, b + 1j * a, return_sign=True),
    "scalar": lambda s, a, b: (s.logsumexp(b[0]), s.logsumexp(b[0], b=b[1], keepdims=True)),
    "list": lambda s, a, b: (s.logsumexp([b[0], 1.0]), s.softmax([b[0], 1.0])),
    "-inf": lambda s, a, b: (s.logsumexp(a + [0, -np.inf, 0], 1), s.softmax(a + [0, -np.inf, 0])),
    "softmax": lambda s, a, b: (s.softmax(a), s.softmax(800 + a, axis=0), s.softmax(b[0])),
    "log_softmax": lambda s, a, b: (s.log_softmax(a), s.log_softmax(a, 1), s.log_softmax(b[0])),
    "softplus": lambda s, a, b: (s.softplus(a), s.softplus([b[0], 2.0])),
    "polygamma": lambda s, a, b: (s.polygamma(N, b), s.polygamma(n=1, x=a), s.polygamma(2, [b[0]])),
    "lambertw": lambda s, a, b: (s.lambertw(b), s.lambertw(a + 1j * b, k=-1), s.lambertw([b[0]])),
    "zeta": lambda s, a, b: (s.zeta(2.5, b), s.zeta(N + 2, q=[b[0], b[1]])),
    "multigammaln": lambda s, a, b: (s.multigammaln(b + 2, 3), s.multigammaln(b[0], 1)),
    "factorial": lambda s, a, b: (
        s.factorial(a),
        s.factorial(a, extend="complex"),
        s.factorial(b[0]),
    ),
    "comb": lambda s, a, b: (s.comb(b, a), s.comb(b[2], 2), s.comb(b + 2, a + 1, repetition=True)),
    "perm": lambda s, a, b: (s.perm(b, a), s.perm(b[2], 2)),
    "spherical_jn": lambda s, a, b: (s.spherical_jn(N, a[0]), s.spherical_jn(2, b[0], True)),
    "spherical_yn": lambda s, a, b: (s.spherical_yn(N, -b), s.spherical_yn(0, b, derivative=True)),
    "spherical_in": lambda s, a, b: (s.spherical_in(N, a[0]), s.spherical_in(1, b + 1j)),
    "spherical_kn": lambda s, a, b: (s.spherical_kn(N, b), s.spherical_kn(1, b + 1j, True)),
    "unwrapped": lambda s, a, b: (s.erf(a), s.jvp(1.5, b), s.kvp(1, b, 2), s.sinc(a)),
}


@pytest.mark.parametrize("name", CALLS)
def test_against_scipy(name):
    ours, theirs = CALLS[name](special, A, B), CALLS[name](scipy.special, A, B)
    for got, wanted in zip(
        *([x if type(x) is tuple else (x,) for x in (ours, theirs)]), strict=True
    ):
        assert type(got) is type(wanted)
        assert_array_equal(got, wanted, strict=True)
    assert_matches_numpy(lambda a, b: CALLS[name](special, a, b), A, B, tolerance=3e-6)


def test_a_zero_weight_on_the_largest_entry():
    a, b = A[1], B * [1, 1, 0]
    slopes = dualad.grad(lambda b: special.logsumexp(a, b=b))(b)
    assert_allclose(slopes, np.exp(a) / (b @ np.exp(a)))


@pytest.mark.parametrize("name", special.__all__)
def test_signatures_are_scipy_s(name):
    def described(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(p.name, p.kind, p.default) for p in parameters]

    assert described(special) == described(scipy.special)


def test_other_names_are_scipy_s():
    assert special.roots_legendre is scipy.special.roots_legendre
    with pytest.raises(AttributeError, match="missing"):
        _ = special.missing


@given(st.data(), array_shapes(max_dims=3, max_side=3), st.booleans())
def test_the_slope_of_logsumexp_is_softmax(data, shape, keepdims):
    axis = data.draw(valid_tuple_axes(len(shape), min_size=1))
    x = np.random.default_rng(0).integers(-2, 2, shape).astype(np.float32)  # with ties
    slope = dualad.grad(lambda x: special.logsumexp(x, axis, keepdims=keepdims).sum())(x)
    assert_allclose(slope, scipy.special.softmax(x, axis), 1e-6, strict=True)


@pytest.mark.parametrize(
    "x, slope",
    [
        ([-np.inf, -np.inf], [0.5, 0.5]),
        ([np.inf, 1.0], [1, 0]),
        ([np.inf, -np.inf, np.inf], [0.5, 0, 0.5]),
        ([1e300, 1e300, -1e300], [0.5, 0.5, 0]),
        ([np.nan, 1.0], [np.nan, np.nan]),
    ],
)
def test_extreme_entries(x, slope):
    assert_array_equal(dualad.grad(special.logsumexp)(np.array(x)), slope)


def test_an_entry_with_no_weight_does_not_count():
    slope = dualad.grad(lambda a: special.logsumexp(a, b=[0, 1, 1]))(np.array([2000.0, 0, 0]))
    assert_array_equal(slope, [0, 0.5, 0.5])


def test_a_weight_near_one_keeps_its_slope():
    x, small = np.array([0.0, -50.0]), np.exp(-50)
    curvature = small * np.array([[1, -1], [-1, 1]])
    assert_allclose(dualad.hessian(special.logsumexp)(x), curvature, 1e-13)
    assert_allclose(dualad.jacobian(special.softmax)(x), curvature, 1e-13)
    assert_allclose(dualad.jacobian(special.log_softmax)(x), [[small, -small], [-1, 1]], 1e-13)


@pytest.mark.parametrize("name", ["logsumexp", "softmax", "log_softmax"])
@pytest.mark.parametrize("shape, axis", [((10**6,), None), ((20_000, 10), 1), ((400, 500), 0)])
def test_a_large_gradient_takes_one_pass(name, shape, axis, rng):
    x, calls = rng.normal(size=shape), []
    w = 1.0 if name == "logsumexp" else rng.normal(size=shape)

    def f(x):
        calls.append(1)
        return np.sum(w * getattr(special, name)(x, axis=axis))

    slope, p = dualad.grad(f)(x), scipy.special.softmax(x, axis)
    w = w * p if name == "softmax" else w
    wanted = p if name == "logsumexp" else w - p * w.sum(axis, keepdims=True)
    assert len(calls) == 1
    assert np.abs(slope - wanted).max() < 1e-10 * np.abs(wanted).max()


@pytest.mark.parametrize("x", [1e-30, 0.3, 1e50, -0.5, -7.3, -300.5])
def test_polygamma_nests_on_both_sides(x):
    for order in 1, 2, 3:
        slope = dualad.derivative(lambda x: special.polygamma(1, x), order=order)(x)
        with mpmath.workdps(40):
            assert_allclose(slope, float(mpmath.polygamma(1 + order, x)), 1e-12)


@pytest.mark.parametrize(
    "f, message",
    [
        (lambda x: special.polygamma(x, 2.0), "polygamma.*order"),
        (lambda x: special.spherical_jn(x, 2.0), "spherical_jn.*whole"),
        (lambda x: special.factorial(x, exact=True), "exact=False"),
        (lambda x: special.comb(5, x, exact=True), "exact=False"),
    ],
)
def test_refusals(f, message):
    with pytest.raises(dualad.DerivativeLostError, match=message):
        dualad.grad(f)(2.0)


def test_bad_input_gets_scipy_s_error():
    with pytest.raises(ValueError, match="not met"):
        dualad.grad(special.multigammaln)(0.5, 3)
    with pytest.raises(np.exceptions.AxisError):
        dualad.jacobian(lambda x: special.softmax(x, axis=2))(B)
