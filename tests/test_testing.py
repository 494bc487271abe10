import math

import numpy as np
import pytest

import dualad
from dualad.scipy import integrate, optimize
from dualad.scipy.sparse.linalg import cg
from dualad.testing import check_derivatives

X = np.array([0.5, 1.0, 2.0])


def scaled_exp(kind, error, offset=0.0):
    @dualad.custom_derivative
    def f(a, x, n=1):
        return a * np.exp(n * x) + offset

    def jvp(primals, tangents):
        (a, x, n), (da, dx, _) = primals, tangents
        return f(a, x, n), np.exp(n * x) * (da + error * a * n * dx)

    def vjp(a, x, n):
        e = np.exp(n * x)
        return f(a, x, n), lambda c: (c @ e, error * a * n * e * c, None)

    f.defjvp(jvp) if kind == "jvp" else f.defvjp(vjp)
    return f


@pytest.mark.parametrize("kind", ["jvp", "vjp"])
@pytest.mark.parametrize(
    "args, offset",
    [
        ((2.0, X, 3), 0),
        ((1e-9, X), 0),
        ((1e9, 1e-4 * X), 0),
        ((2.0, X), 1e4),
        ((2.0, np.float32(X)), 0),
    ],
)
def test_it_accepts_a_right_rule_and_rejects_one_off_by_a_thousandth(kind, args, offset):
    check_derivatives(scaled_exp(kind, 1, offset), args, order=2)
    with pytest.raises(
        AssertionError, match=r"argument 1.*gives .*\d.*finite differences give .*\d"
    ):
        check_derivatives(scaled_exp(kind, 1.001, offset), args)


@pytest.mark.parametrize(
    "f, x",
    [
        (np.log, np.array([1e-8, 1.0])),
        (lambda x: np.sin(1000 * x), X),
        (lambda x: np.exp(-((x - 1000) ** 2)), 1000.5),
        (lambda x: x**3, 0.0),
        (lambda x: np.sin(x) ** 2 + np.cos(x) ** 2 - 1, X),
        (lambda x: (x + 1e6) - 1e6, X / 3),
        (lambda x: x * 0 + 1, X),
        (lambda z: z * z.conj() * z, 1 + 2j),
        (lambda p: {"y": p["x"][p["i"][0].astype(int)] ** 2}, {"x": X, "i": np.array([1])}),
    ],
)
def test_it_accepts_badly_scaled_and_unusual_functions(f, x):
    assert check_derivatives(f, (x,), order=2) is None


def test_it_finds_a_wrong_value_a_rule_that_is_not_linear_and_a_wrong_second_order():
    def custom(rule):
        f = dualad.custom_derivative(lambda x: np.sin(x))
        f.defjvp(lambda p, t: rule(*p, *t))
        return f

    with pytest.raises(AssertionError, match="value"):
        check_derivatives(custom(lambda x, d: (np.sin(x) + 1e-3, np.cos(x) * d)), (X,))
    with pytest.raises(AssertionError, match="linearity"):
        check_derivatives(custom(lambda x, d: (np.sin(x), np.cos(x) * np.clip(d, -3, 3))), (X,))
    frozen = custom(lambda x, d: (np.sin(x), np.cos(dualad.stop_gradient(x)) * d))
    check_derivatives(frozen, (X,))
    with pytest.raises(AssertionError, match="derivative 2"):
        check_derivatives(frozen, (X,), order=2)


def test_it_checks_both_kinds_of_rule():
    f = scaled_exp("jvp", 1)
    f.defvjp(lambda a, x, n: (f(a, x, n), lambda c: (0.0, c, None)))
    with pytest.raises(AssertionError):
        check_derivatives(f, (2.0, X))


def test_it_refuses_to_check_nothing():
    with pytest.raises(ValueError, match="nothing to check"):
        check_derivatives(np.sin, (2,))


def decay(t, y, k):
    return -k * y / (1 + y)


def sag(k):
    return integrate.solve_bvp(
        lambda x, y: np.stack([y[1], -k * np.exp(y[0])]),
        lambda a, b: np.stack([a[0], b[0]]),
        np.linspace(0, 1, 5),
        np.zeros((2, 5)),
    ).sol(0.4)


SOLVES = {
    "solve_ivp": lambda k: integrate.solve_ivp(decay, (0, 9), [5.0], args=(k,)).y[0, -1],
    "odeint": lambda k: integrate.odeint(decay, 5.0, [0, 9], (k,), rtol=1e-2, tfirst=True)[1],
    "quad": lambda k: integrate.quad(lambda t: np.exp(t) * (t < k), 0, 2)[0],
    "solve_bvp": sag,
    "minimize": lambda k: optimize.fmin(lambda x: np.exp(x[0]) - k * x[0], [1.0], disp=False),
    "brentq": lambda k: optimize.brentq(lambda x: x**3 - k, 0, 3, xtol=1e-3),
    "cg": lambda k: cg(np.diag(k + np.arange(40.0)), np.ones(40), rtol=1e-3)[0],
}


@pytest.mark.parametrize("name", SOLVES)
def test_a_loose_solver_passes_and_hides_no_error(name):
    f = SOLVES[name]
    before = f(0.7)
    check_derivatives(f, (0.7,))
    with pytest.raises(AssertionError, match="finite differences"):
        check_derivatives(lambda k: f(k + (dualad.stop_gradient(k) - k) / 1000), (0.7,))
    assert np.array_equal(f(0.7), before)


def test_solves_on_constants_need_no_derivative():
    def f(x):
        root = optimize.brentq(lambda z: math.cos(z) - z, 0, 1)
        return x * root * optimize.least_squares(lambda z: 2 * z - 1, [0.0]).jac[0, 0]

    assert check_derivatives(f, (0.7,)) is None
