"""Taylor coefficients, held to Cauchy's formula, to closed forms and to nested derivatives."""

import inspect
import math
import pickle
import warnings
from unittest import mock

import numpy as np
import pytest
import scipy.linalg
import scipy.special as sp
from numpy.testing import assert_allclose, assert_array_equal

import dualad
from dualad import derivative, grad, taylor
from dualad._rules.algebra import solving
from dualad._taylor import expansion
from dualad.scipy import integrate, linalg, optimize, signal, sparse

RANDOM = np.random.default_rng(0)
A, V = RANDOM.normal(size=(3, 3)) / 4, RANDOM.normal(size=3)
LARGE = RANDOM.normal(size=(45, 45)) / 20
FACTORIALS = sp.factorial(np.arange(41))


def by_contour(f, t, order):
    """On the unit circle, which must be well inside the nearest singularity."""
    values = [f(t + z) for z in np.exp(2j * np.pi * np.arange(64) / 64)]
    return np.fft.fft(values, axis=0)[: order + 1] / 64


def by_nesting(f, t, order):
    found = [f(t)]
    for k in range(1, order + 1):
        f = derivative(f)
        found.append(f(t) / math.factorial(k))
    return np.array(found)


def stepped(t):
    state = np.ones_like(t, shape=(2, 2))
    angle = state[0]
    for _ in range(3):
        state[1] -= 0.1 * t * np.sin(angle)
        angle += 0.1 * state[1] * state[1, 0]
    return state


ANALYTIC = {
    "quotients": lambda t: np.exp(np.sin(t / 2)) / (9 + t * t) + 1 / (3 - t),
    "powers": lambda t: (3 + t) ** t + np.sqrt(3 + t) * (3 - t) ** -1.5 + t**7 + 2**t,
    "inverse functions": lambda t: np.arctan(t / 3) + np.arcsin(t / 3) * np.tanh(t / 2),
    "complex": lambda t: np.log(3j + t) * np.exp(1j * t * V) / (3 + 1j * t),
    "broadcasts": lambda t: np.cos(t * V) * np.exp(t * A) / (4 + t * V[:, None]),
    "gamma": lambda t: sp.gamma(3 + t) + sp.erf(t),
    "bessel": lambda t: sp.jv(1.5, 3 + t) + sp.airy(t)[0],
    "products": lambda t: (
        np.sin(t * A) @ np.exp(t * V) + np.cumprod(V + t) + np.cross(V + t, V * t)
    ),
    "three factors": lambda t: np.einsum("i,ij,j", V + t, np.exp(t * A), V * t),
    "convolve": lambda t: np.convolve(np.exp(t * V), V + t),
    "fft": lambda t: np.fft.fft(np.exp(t * V)) ** 2,
    "solve": lambda t: np.linalg.solve(np.eye(3) + t * A, np.cos(t * V)),
    "large solve": lambda t: np.linalg.solve(np.eye(45) + t * LARGE, np.cos(t * LARGE[0])),
    "det": lambda t: np.linalg.det(np.sin(t * LARGE[:6, :6] * 9) + np.eye(6)),
    "large det": lambda t: np.linalg.det(np.eye(11) + t * LARGE[:11, :11]),
    "expm": lambda t: linalg.expm(A + t * A.T + t * t * A @ A),
    "writes and views": stepped,
}


@pytest.mark.parametrize("name", ANALYTIC)
def test_against_cauchys_formula(name):
    f = ANALYTIC[name]
    assert_allclose(taylor(f, 14)(0.3), by_contour(f, 0.3, 14), 1e-9, 1e-12)


def spd(t):
    return A @ A.T + np.diag([1.0, 2.0, 4.0]) + np.sin(t * np.outer(V, V)) / 3


NESTED = {
    "pieces": lambda t: np.maximum(t * V, 0) ** 2 * abs(t + 1j) + np.hypot(t, V) + np.sort(V * t),
    "eigh": lambda t: np.linalg.eigh(spd(t))[1] ** 2,
    "svd and qr": lambda t: np.linalg.svd(spd(t))[1] + np.linalg.qr(spd(t))[1],
    "cholesky": lambda t: np.linalg.cholesky(spd(t)) + np.linalg.slogdet(spd(t))[1],
    "shape": lambda t: sp.gammainc(1 + t, 2 - t),
    "filter": lambda t: signal.lfilter([1, t], [1, t * t], np.exp(t * V)),
    "sparse": lambda t: sparse.csr_array(np.exp(t * LARGE[:12, :12])) @ np.cos(t * LARGE[0, :12]),
}


@pytest.mark.parametrize("name", NESTED)
def test_against_nested_derivatives(name):
    assert_allclose(taylor(NESTED[name], 3)(0.3), by_nesting(NESTED[name], 0.3, 3), 1e-8, 1e-11)


@pytest.mark.parametrize("n, rank", [(5, 2), (10, 9), (10, 0), (12, 2)])
def test_the_determinant_of_a_singular_matrix(n, rank):
    q = np.linalg.qr(LARGE[:n, :n])[0]
    values = np.arange(n) < rank
    got = taylor(lambda t: np.linalg.det(q * values @ q.T + t * np.eye(n)), 13)(0.0)
    assert_allclose(got, np.pad(np.poly(-1.0 * values)[::-1], (0, 13 - n)), atol=1e-9)


def test_solvers_and_integrators():
    degrees = np.arange(1, 9)
    lambert = taylor(lambda t: optimize.brentq(lambda w: w * np.exp(w) - t, -0.5, 1, xtol=1e-15), 8)
    assert_allclose(lambert(0.0)[1:], (-degrees) ** (degrees - 1.0) / FACTORIALS[1:9])
    area = taylor(lambda t: integrate.quad(lambda x: np.exp(t * x), 0, 1)[0], 8)
    assert_allclose(area(0.0), 1 / FACTORIALS[1:10])

    def decayed(k):
        return integrate.solve_ivp(lambda t, y: -k * y, (0, 1), [1.0], rtol=1e-7).y[0, -1]

    assert_allclose(taylor(decayed, 5)(1.0), (-1) ** np.arange(6) / np.e / FACTORIALS[:6], 1e-4)


def test_whole_powers_at_and_near_zero():
    assert_array_equal(taylor(lambda t: t**5 + np.square(t) + t**0, 6)(0.0), [1, 0, 1, 0, 0, 1, 0])
    assert_array_equal(taylor(lambda t: t ** np.arange(3.0), 3)(0.0), np.eye(4, 3))
    assert_array_equal(taylor(lambda t: t**5.0, 9)(1e-3)[5:], [1, 0, 0, 0, 0])


def test_an_infinite_slope_reaches_only_what_varies():
    got = taylor(lambda t: np.sqrt(np.array([0.0, 1.0]) * (1 + t)), 3)(0.0)
    assert_allclose(got.T, [[0, 0, 0, 0], [1, 1 / 2, -1 / 8, 1 / 16]])
    assert_array_equal(taylor(lambda t: t**2.5, 3)(0.0), [0, 0, 0, np.inf])


@pytest.mark.parametrize("other", [np.nan, -1.0, np.inf, 0.0])
def test_an_entry_outside_the_domain_leaves_the_others_alone(other):
    with np.errstate(all="ignore"):
        got = taylor(lambda t: np.sqrt(np.array([1.0, other]) + t)[0], 12)(0.0)
    assert_allclose(got, sp.binom(0.5, np.arange(13)))


@pytest.mark.parametrize(
    "f", [lambda t: abs(t), lambda t: np.maximum(t, 0) * t, lambda t: np.sqrt(t**4)]
)
def test_a_kink_keeps_its_convention(f):
    assert_allclose(derivative(f, order=3)(0.0), 0, atol=1e-9)


def test_repeated_eigenvalues_are_settled():
    got = taylor(lambda t: np.sum(np.linalg.eigvalsh(np.eye(2) + t) ** 3), 3)(0.0)
    assert_allclose(got, [2, 6, 12, 8], 1e-6)


@pytest.mark.parametrize(
    "f, x, order",
    [
        (lambda t: np.sin(t) / t, 0.01, 8),
        (lambda t: 1 / t - 1 / np.sin(t), 1e-3, 4),
        (lambda t: np.sqrt(np.sin(t) ** 2), 1e-3, 7),
        (scipy.special.erfcx, 3.0, 20),
    ],
)
def test_lost_digits_are_refused(f, x, order):
    with pytest.raises(dualad.DerivativeLostError, match="lost their digits"):
        derivative(f, order)(x)


def test_zeros_and_coefficients_that_keep_their_digits_are_not_refused():
    assert_allclose(taylor(lambda t: t**3 / t, 9)(0.7)[3:], 0, atol=1e-12)
    assert_allclose(taylor(lambda t: np.log(np.exp(t)), 12)(0.3)[2:], 0, atol=1e-12)
    assert_allclose(derivative(lambda t: np.sin(t) / t, 4)(0.1), 1 / 5 - 0.01 / 14, 1e-4)


def test_a_stable_series_takes_one_run():
    calls = []
    taylor(lambda t: (calls.append(t), np.log(2 + np.sin(t)) / (1 + t * t))[1], 15)(0.3)
    assert len(calls) == 1


def test_entire_functions_keep_their_digits():
    assert_allclose(derivative(sp.i0, order=20)(1.0), sp.ivp(0, 1.0, 20), 1e-12)
    assert_allclose(derivative(sp.j1, order=20)(0.5), sp.jvp(1, 0.5, 20), 1e-12)


def test_a_function_whose_own_series_is_too_short_raises():
    assert_allclose(taylor(sp.exprel, 30)(0.0), 1 / FACTORIALS[1:32])
    with pytest.raises(dualad.DerivativeLostError, match="too short"):
        taylor(sp.exprel, 45)(0.0)


def test_large_coefficients_raise_no_false_alarm():
    with warnings.catch_warnings(action="error"):
        taylor(lambda t: t if 1 / (1.01 - t) > 99.99 else -t, 30)(1.0)


@dualad.custom_derivative
def sine(x, scale=1.0):
    return scale * math.sin(x)


@dualad.custom_derivative
def cosine(x, scale=1.0):
    return scale * math.cos(x)


sine.defjvp(lambda p, t: (sine(*p), cosine(*p) * t[0]), wrt="x")
cosine.defjvp(lambda p, t: (cosine(*p), -sine(*p) * t[0]), wrt="x")


def test_custom_rules():
    expected = taylor(lambda t: 2 * np.sin(t * t), 25)(0.3)
    assert_allclose(taylor(lambda t: sine(t * t, scale=2.0), 25)(0.3), expected, 1e-10)

    @dualad.custom_derivative
    def grown(x):
        return {"y": np.exp(np.asarray(x, float))}

    @grown.defvjp
    def _(x):
        return (out := grown(x)), lambda g: (g["y"] * out["y"],)

    got = taylor(lambda t: grown(t * V)["y"], 5)(0.0)
    assert_allclose(got, V ** np.arange(6)[:, None] / FACTORIALS[:6, None])


def test_a_rule_for_first_derivatives_says_so():
    @dualad.custom_derivative
    def compiled(x):
        return math.exp(x)

    compiled.defjvp(lambda p, t: (compiled(p[0]), compiled(p[0]) * float(t[0])))
    assert_allclose(taylor(compiled, 1)(0.0), [1, 1])
    with pytest.raises(dualad.DerivativeLostError, match="first derivatives only"):
        taylor(compiled, 3)(0.0)


def mixed(a, t):
    x = np.tanh(a * t) / (2 + a[0] * t) + np.logaddexp(a, t)
    return np.linalg.solve(np.eye(2) + np.outer(x, x), sp.gammaln(2 + x)).sum() * sine(a[1] * t)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_inside_and_around_a_gradient(mode):
    a = np.array([0.4, 0.4])
    inside = dualad.jacobian(lambda a: taylor(lambda t: mixed(a, t), 4)(0.3), mode=mode)(a)
    around = taylor(lambda t: grad(mixed, mode=mode)(a, t), 4)(0.3)
    assert_allclose(inside, around, 1e-10)
    assert_allclose(around[:3], by_nesting(lambda t: grad(mixed)(a, t), 0.3, 2), 1e-10)


def test_series_of_series():
    got = taylor(lambda s: taylor(lambda t: np.exp(s * t), 4)(0.0), 4)(0.0)
    assert_allclose(got, np.diag(1 / FACTORIALS[:5]), atol=1e-15)
    assert_allclose(grad(derivative(np.sin, order=6))(0.3), -np.cos(0.3))


@pytest.mark.parametrize("name", ["powers", "inverse functions", "bessel", "large solve", "det"])
def test_twice_the_order_expands_about_twice_the_steps(name):
    def expansions(order):
        with mock.patch.object(expansion, "ForwardTag", wraps=expansion.ForwardTag) as made:
            taylor(ANALYTIC[name], order)(0.3)
        return made.call_count

    assert 0 < expansions(16) <= 2.5 * expansions(8)


def test_a_solve_factors_once():
    with (
        mock.patch("scipy.linalg.get_lapack_funcs", wraps=scipy.linalg.get_lapack_funcs) as found,
        mock.patch.object(solving, "_MEDIUM", 0),
    ):
        taylor(ANALYTIC["large solve"], 6)(0.3)
    assert found.call_count == 1


def test_derivatives_whose_factorial_is_out_of_range():
    assert_allclose(derivative(lambda t: 1 / (2 - t), order=40)(1.0), FACTORIALS[40])
    assert_allclose(derivative(np.exp, order=200)(1.0), np.e)


def test_trees_dtypes_and_further_arguments():
    def f(t, power, *, constant):
        return {"pair": (t**power, np.stack([t, t * t])), "constant": constant}

    got = taylor(f, 3)(np.float32(1), 3, constant=2)
    assert_array_equal(got["pair"][0], np.float32([1, 3, 3, 1]), strict=True)
    assert_array_equal(got["pair"][1], [[1, 1], [1, 2], [0, 1], [0, 0]])
    assert_array_equal(got["constant"], [2, 0, 0, 0])
    assert derivative(f, 3)(1, 3, constant=2)["pair"][0] == 6
    assert_array_equal(taylor(np.exp, 0)(0), [1.0], strict=True)


def test_signature_and_pickling():
    g = taylor(stepped, 3)
    assert inspect.signature(g) == inspect.signature(stepped)
    assert_array_equal(pickle.loads(pickle.dumps(g))(0.3), g(0.3))


@pytest.mark.parametrize("order", [-1, 2.0, "3", None])
def test_a_bad_order_is_named(order):
    with pytest.raises(ValueError, match=f"order must be .* not {order!r}"):
        taylor(np.sin, order)


@pytest.mark.parametrize("x", [np.ones(2), 1j, (1.0,)])
def test_only_a_real_scalar(x):
    with pytest.raises(TypeError, match="taylor takes one real scalar"):
        taylor(np.sin, 2)(x)
