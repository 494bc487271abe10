import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal

import dualad
from dualad.scipy import optimize
from dualad.scipy.optimize import brentq, fixed_point, fsolve, newton, root, root_scalar

P = np.array([2.0, 0.7])


def residual(x, p):
    return np.stack([x[0] + x[0] ** 3 - p[0] - p[0] ** 3, x[1] - np.sin(x[0] * p[1]) / 3])


def exact(p):
    return np.stack([p[0], np.sin(p[0] * p[1]) / 3])


slope = dualad.jacobian(residual)
START = [1.9, 0.3]
SOLVERS = {
    "hybr": lambda p: root(residual, START, (p,), tol=1e-12).x,
    "closure": lambda p: root(lambda x: list(residual(x, p)), p, tol=1e-12).x,
    "lm": lambda p: root(residual, START, p, "lm", jac=slope).x,
    "jac in a closure": lambda p: root(residual, START, p, jac=lambda x, _: slope(x, p)).x,
    "jac=True": lambda p: root(lambda x: (residual(x, p), slope(x, p)), START, jac=True).x,
    "krylov": lambda p: root(residual, [[1.9], [0.3]], p, "krylov", options={"fatol": 1e-11}).x[
        :, 0
    ],
    "df-sane": lambda p: root(residual, START, p, "df-sane", tol=1e-12).x,
    "fsolve": lambda p: fsolve(residual, START, p, xtol=1e-12),
    "fsolve, in full": lambda p: fsolve(residual, START, (p,), slope, True)[0],
}


@pytest.mark.parametrize("name", SOLVERS)
def test_roots_to_third_order(name):
    def third(f):
        return dualad.jacobian(dualad.hessian(f))(P)

    value, slopes = dualad.value_and_jacobian(SOLVERS[name])(P)
    assert_array_equal(value, SOLVERS[name](P))
    assert_allclose(slopes, dualad.jacobian(exact)(P), atol=1e-8)
    assert_allclose(third(SOLVERS[name]), third(exact), atol=1e-7)


def cubic(x, a):
    return x**3 - a


CUBE_ROOTS = {
    "bisect": lambda a: optimize.bisect(cubic, 0, a, a, xtol=1e-3),
    "toms748": lambda a: optimize.toms748(cubic, 0, a, (a,), full_output=True)[1].root,
    "root_scalar": lambda a: root_scalar(cubic, a, bracket=[0, a], options={"xtol": 0.01}).root,
    "halley": lambda a: root_scalar(lambda x: (x**3 - a, 3 * x**2, 6 * x), x0=a, fprime2=True).root,
    "secant": lambda a: newton(cubic, 1.0, args=[a], x1=a),
    "newton": lambda a: newton(lambda x: x**3 - a, a, lambda x: 3 * x**2 + 0 * a),
    "newton on an array": lambda a: newton(cubic, np.ones((2, 2)), args=(a * np.ones(2),))[1, 0],
    "fixed_point": lambda a: fixed_point(lambda x, a: np.sqrt(a / x), [a], (a,))[0],
    "broyden1": lambda a: optimize.broyden1(lambda x: cubic(x, a), [1.5])[0],
    "broyden1, jac=True": lambda a: root(
        lambda x, a: (cubic(x, a), np.diag(3 * x**2)), [1.5], a, "broyden1", jac=True
    ).x[0],
}


@pytest.mark.filterwarnings("ignore:Method broyden1 does not use the jacobian")
@pytest.mark.parametrize("name", CUBE_ROOTS)
def test_derivatives_are_exact_at_any_tolerance(name, agrees):
    agrees(CUBE_ROOTS[name], np.cbrt, 3.0)


@pytest.mark.parametrize("order", [1, 2, 4])
def test_brentq(order):
    def f(a):
        x, report = brentq(lambda x: np.exp(x) - a, -a, a, full_output=True)
        return x + report.root

    assert_allclose(dualad.derivative(f, order)(2.0), 2 * dualad.derivative(np.log, order)(2.0))


def test_a_closure_and_an_argument_of_different_tags():
    def mixed(a):
        return dualad.grad(lambda b: brentq(lambda x, b: np.exp(a * x) - b, 0, 9, b))(3.0)

    assert_allclose(dualad.grad(mixed)(2.0), -1 / 12)


def test_lm_with_more_equations_than_unknowns():
    t = np.arange(4.0)

    def f(y):
        result = root(lambda c: np.exp(c) * t - y, [0.0], method="lm", tol=1e-14)
        return np.concatenate([result.x, result.fun])

    def expected(y):
        c = t @ y / (t @ t)
        return np.concatenate([np.log(c)[None], c * t - y])

    assert_allclose(dualad.hessian(f)(t**2), dualad.hessian(expected)(t**2), atol=1e-7)


@pytest.mark.parametrize("options", [{}, {"chunk_size": 70}, {"sparse": True}])
def test_many_unknowns(options):
    def f(p):
        return fsolve(lambda x, p: x**3 - p, np.ones(100), p, band=(0, 0))

    p = np.linspace(1, 2, 100)
    assert_allclose(dualad.jacobian(f, **options)(p).diagonal(), p ** (-2 / 3) / 3, 1e-6)


def test_regular_roots_that_are_awkward():
    def scaled(p):
        return fsolve(lambda x: [1e-12 * x[0] - p, 1e12 * x[1] - 1e-12 * x[0]], [9e11, 9e-13])

    assert_allclose(dualad.jacobian(scaled)(1.0), [1e12, 1e-12])
    assert dualad.grad(lambda p: brentq(lambda x: max(x, 3 * x) - p, -1, 2))(0.0) in (1, 1 / 3)
    assert_allclose(dualad.grad(lambda p: brentq(lambda x: np.sin(x) - p, -1, 1))(0.0), 1)


@pytest.mark.parametrize(
    ("f", "text"),
    [
        (lambda p: root(lambda x: x**2 + 1 + p, [1.0]).x, "did not converge"),
        (lambda p: root(lambda x: x**2 + 1 + p, [1.0], method="lm").x, "converge"),
        (lambda p: fsolve(lambda x: x**2 + 1 + p, [1.0]), "did not converge"),
        (lambda p: brentq(lambda x: x**5 - 2 - p, 0, 9, maxiter=2, disp=False), "did not converge"),
        (lambda p: newton(cubic, 9.0, args=(1 + p,), maxiter=2, disp=False), "did not converge"),
        (lambda p: newton(cubic, [2.0, 0.0], args=(np.arange(2)[::-1] + p,)), "singular"),
        (lambda p: fixed_point(lambda x: x + p, 1.0), "singular"),
        (lambda p: optimize.broyden1(lambda x: x**2 + 1 + p, [1.0], iter=2), "no root"),
        (lambda p: brentq(lambda x: x + np.sign(x - 1) - 1.5 + p, 0, 9), "jump"),
        (lambda p: brentq(lambda x: (x - 1) ** 3 - p, 0, 9, maxiter=999), "singular"),
        (lambda p: root(lambda x: (x - 1) ** 2 - p, [2.0], method="lm").x, "singular"),
        (lambda p: fsolve(lambda x: x * x - 2 * x + 1 - p, 1 + 1e-9), "singular"),
        (
            lambda p: fsolve(lambda x: (x[0] + 0.3 * x[1] - p) * np.array([0.7, 1.1]), [0, 0]),
            "sing",
        ),
    ],
)
def test_no_derivative_without_a_simple_root(f, text):
    with pytest.raises(RuntimeError, match=text):
        dualad.jacobian(f)(0.0)


def test_what_comes_from_the_steps_is_withheld():
    def f(p, use):
        result = root(residual, START, (p,))
        assert isinstance(result, scipy.optimize.OptimizeResult)
        assert "no derivative" in repr(result)
        return use(result)

    assert_array_equal(dualad.jacobian(f)(P, lambda result: result.fun), np.zeros((2, 2)))
    for use in lambda r: r.fjac @ r.x, lambda r: r.x * r.qtf, lambda r: r.r.sum():
        with pytest.raises(dualad.DerivativeLostError, match="of root"):
            dualad.jacobian(f)(P, use)


def test_a_complex_root_is_refused():
    with pytest.raises(dualad.DerivativeLostError, match="complex root"):
        dualad.jacobian(lambda p: root(lambda z: z - 1j * p, [0j], method="df-sane").x)(1.0)


def test_plain_failures_are_scipys():
    assert not root(lambda x: x**2 + 1, [1.0]).success
    with pytest.warns(RuntimeWarning, match="progress"):
        fsolve(lambda x: x**2 + 1, [1.0])


def test_a_least_residual_that_is_no_root_is_refused():
    with pytest.raises(RuntimeError, match="no root"):
        dualad.grad(lambda a: root(lambda y: abs(y - a) + a, 3.0, method="lm").x[0])(1.0)
