import ctypes

import numpy as np
import pytest
import scipy.integrate
from numpy.testing import assert_allclose
from oracle import assert_matches_numpy

import dualad
from dualad.scipy.integrate import cumulative_trapezoid, quad, simpson
from dualad.scipy.interpolate import CubicSpline

INF = np.inf


def bump(t, k):
    return np.exp(-k * (t - 0.3) ** 2)


CASES = {
    "limits": lambda k, a, b: quad(bump, a, b, k),
    "reversed": lambda k, a, b: quad(bump, b, a, (k,)),
    "equal limits": lambda k, a, b: quad(bump, a, a + (b - 1.6), (k,)),
    "limit in the integrand": lambda k, a, b: quad(lambda t: bump(t, b), 0, b),
    "to infinity": lambda k, a, b: quad(bump, a, INF, (k,), epsabs=1e-12),
    "from infinity": lambda k, a, b: quad(bump, b, -INF, (k,), epsabs=1e-12),
    "whole line": lambda k, a, b: quad(lambda t: bump(t - a, k), -INF, INF, epsabs=1e-12),
    "singular end": lambda k, a, b: quad(lambda t: t ** (a - 1), 0, b, epsabs=1e-12),
    "points": lambda k, a, b: quad(lambda t: k * (t > 1) + a * a, 0, b, points=[1]),
    "cos": lambda k, a, b: quad(bump, a, b, (k,), weight="cos", wvar=9),
    "sin to infinity": lambda k, a, b: quad(bump, a, INF, (k,), weight="sin", wvar=2),
    "cauchy": lambda k, a, b: quad(bump, a, b, (k,), weight="cauchy", wvar=1.1),
    "alg": lambda k, a, b: quad(bump, 0, 1, (k,), weight="alg-loga", wvar=(-0.5, 0.5)),
    "complex": lambda k, a, b: quad(lambda t: np.exp(1j * k * t), a, b, complex_func=True),
    "complex, reversed": lambda k, a, b: quad(lambda t: 1j * k * t, b, a, complex_func=True),
    "double": lambda k, a, b: quad(lambda s: quad(lambda t: k * k * t * s, a, s)[0], 0, b),
}


@pytest.mark.parametrize("name", CASES)
def test_quad(name):
    def f(k, a, b):
        return np.reshape(CASES[name](k, a, b)[0], 1)

    assert_matches_numpy(f, 1.3, 0.6, 1.6, order=1 + (name != "double"), storages=["default"])


def test_third_derivative_in_a_limit():
    third = dualad.derivative(lambda b: quad(lambda t: np.cos(b * t), 0, b)[0], 3)(1.2)
    assert_allclose(third, dualad.derivative(lambda b: np.sin(b * b) / b, 3)(1.2))


@pytest.mark.parametrize("size", [1e-25, 1.0, 1e25])
def test_a_derivative_has_its_own_error_control(size):
    def f(k):
        return quad(lambda t: 1 + k * np.cos(90 * t) + k * np.sin(np.pi * t), 0, 2)[0]

    assert_allclose(dualad.jvp(f, (0.0,), (size,))[1] / size, np.sin(180) / 90, 1e-7)


def test_a_derivative_that_is_zero_on_most_of_the_range():
    def f(k):
        return quad(lambda t: abs(t - 0.31) + (k if abs(t - 0.31) < 1e-3 else 0), 0, 1)[0]

    assert_allclose(dualad.grad(f)(0.0), 2e-3, 1e-4)


def test_a_parameter_that_cancels():
    assert abs(dualad.grad(lambda m: quad(lambda t: m * bump(t, 2) / m, 0, 1)[0])(0.7)) < 1e-14


@pytest.mark.parametrize("options", [{}, {"chunk_size": 30}])
def test_many_directions(options):
    def f(c):
        return quad(lambda t: np.sum(c * t ** np.arange(80)), 0, 1)[0]

    assert_allclose(dualad.grad(f, **options)(np.ones(80)), 1 / np.arange(1, 81))


def test_a_compiled_integrand_is_for_constants():
    square = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(lambda t: t * t)
    assert_allclose(quad(scipy.LowLevelCallable(square), 0, 3)[0], 9)
    with pytest.raises(dualad.DerivativeLostError, match="compiled"):
        dualad.grad(lambda b: quad(square, 0, b)[0])(3.0)


def test_plain_calls_warn_and_report_as_scipy_does():
    with pytest.warns(scipy.integrate.IntegrationWarning, match="subdivisions") as caught:
        assert len(quad(lambda t: np.sin(t * t), 0, 99, limit=3)) == 2
    assert caught[0].filename == __file__
    ours, theirs = (f(np.cos, 0, 99, (), 1, limit=1) for f in (quad, scipy.integrate.quad))
    assert (ours[:2], ours[3]) == (theirs[:2], theirs[3])


@pytest.mark.parametrize(
    ("f", "error", "text"),
    [
        (lambda k: quad(lambda t: np.sin(k * t * t), 0, 99, limit=3), RuntimeError, "converge"),
        (lambda k: quad(lambda t: 1 + (k - 1) / t, 0, 1), RuntimeError, "derivative of the int"),
        (lambda k: quad(lambda t: (1 - t) ** -0.5, 0, k), RuntimeError, "singular"),
        (lambda k: quad(np.exp, 0, 1, weight="cos", wvar=k), TypeError, "wvar"),
        (lambda k: quad(np.exp, 0, k, weight="alg", wvar=(0, 1)), TypeError, "alg"),
        (lambda k: quad(bump, 0, 1, (k,), 1)[2]["rlist"], TypeError, "rlist"),
    ],
)
def test_refusals(f, error, text):
    with pytest.raises(error, match=text):
        dualad.grad(lambda k: f(k)[0])(1.0)


@pytest.mark.parametrize("n", [1, 2, 3, 4, 7])
@pytest.mark.parametrize("rule", [simpson, cumulative_trapezoid])
def test_samples(rule, n, rng):
    def f(y, x):
        return rule(y, x, axis=0), rule(y.T, x[:, 0]), rule(y[:, 0], dx=x[0, 0])

    x = np.cumsum(rng.random((n, 2)) + 0.5, 0)
    assert_matches_numpy(f, rng.random((n, 2)), x, order=1 + (n == 4), storages=["factored"])


def test_cumulative_trapezoid_from_zero():
    slopes = dualad.jacobian(lambda y: cumulative_trapezoid(y, initial=0))(np.ones(2))
    assert_allclose(slopes, [[0, 0], [0.5, 0.5]])


def test_a_struct_that_derives_a_spline_serves_in_args():
    @dualad.differentiable
    class Profile:
        y: np.ndarray

        def __post_init__(self):
            self.spline = CubicSpline([0.0, 1, 2], self.y)

    slopes = dualad.grad(lambda p: quad(lambda t, p: p.spline(t), 0, 2, (p,))[0])
    assert_allclose(slopes(Profile(np.array([1.0, 3, 2]))).y, np.array([1, 4, 1]) / 3)


def test_a_fourier_integral_at_frequency_zero_must_start_at_zero():
    def f(k, start):
        return quad(lambda t: np.exp(-k * t), start, INF, weight="cos", wvar=0)[0]

    assert_allclose(dualad.grad(f)(2.0, 0.0), -0.25)
    for argnums, start in (0, 1.0), (1, 0.0):
        with pytest.raises(dualad.DerivativeLostError, match="Leave out the weight"):
            dualad.grad(f, argnums=argnums)(2.0, start)
