import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
from numpy.testing import assert_allclose

import dualad
from dualad.scipy.optimize import curve_fit, least_squares, leastsq, lsq_linear, nnls

T = np.linspace(0, 1, 6)
NOISE = np.array([0.05, -0.08, 0.9, -0.04, 0.07, -0.03])
P = np.array([1.3, 0.7])


def flat(*parts):
    return np.concatenate([np.ravel(part) for part in parts])


def readings(p):
    return p[0] * np.exp(-T) + p[1] ** 2 * NOISE


def decay(t, height, rate):
    return height * np.exp(-rate * t)


def misfit(x, p):
    return decay(T, *x) - readings(p)


def by_newton(cost, start):
    """A reference. Newton's steps from the exact minimum carry its derivatives too."""

    def minimum(p):
        x = np.array(start)
        for q in [dualad.stop_gradient(p)] * 3 + [p] * 2:
            x = x - np.linalg.solve(dualad.hessian(cost)(x, q), dualad.grad(cost)(x, q))
        return x

    return minimum


def cauchy(z):
    rows = np.empty((3, z.size))
    rows[0], rows[1], rows[2] = np.log1p(z), 1 / (1 + z), -1 / (1 + z) ** 2
    return rows


LOSSES = {
    "linear": lambda z: z,
    "soft_l1": lambda z: 2 * np.sqrt(1 + z) - 2,
    "huber": lambda z: np.where(z < 1, z, 2 * np.sqrt(z) - 1),
    "cauchy": np.log1p,
    "arctan": np.arctan,
}


@pytest.mark.parametrize("name", [*LOSSES, "own"])
def test_losses_and_their_scale(name, agrees):
    def own(z):
        return np.stack([np.log1p(z), 1 / (1 + z), -1 / (1 + z) ** 2])

    def fit(p):
        loss = own if name == "own" else name
        result = least_squares(misfit, [1, 1], loss=loss, f_scale=p[1] / 4, kwargs={"p": p})
        return flat(result.x, result.cost, result.fun[:1])

    def cost(x, p):
        return p[1] ** 2 / 32 * np.sum(LOSSES.get(name, np.log1p)((4 * misfit(x, p) / p[1]) ** 2))

    def exact(p):
        x = minimum(p)
        return flat(x, cost(x, p), misfit(x, p)[:1])

    minimum = by_newton(cost, fit(P)[:2])
    agrees(fit, exact, P)


def test_a_loss_that_fills_a_plain_array_serves_a_first_derivative():
    def slopes(loss):
        return dualad.jacobian(lambda p: least_squares(misfit, [1, 1], loss=loss, args=[p]).x)(P)

    assert_allclose(slopes(cauchy), slopes("cauchy"))


@pytest.mark.parametrize("method", ["trf", "dogbox"])
def test_a_bound_that_varies(method, agrees):
    def fit(p):
        bounds = 0, [np.inf, p[1] ** 2]
        return least_squares(lambda x: misfit(x, p), [1, 0.2], bounds=bounds, method=method).x

    def exact(p):
        column = decay(T, 1, p[1] ** 2)
        return np.stack([column @ readings(p) / (column @ column), p[1] ** 2])

    agrees(fit, exact, P)


def line(t, a, b):
    return a + b * t


def regression(t, y, covariance, absolute=False):
    columns = np.stack([np.ones(len(y)), t], axis=1)
    weights = np.linalg.inv(covariance)
    inverse = np.linalg.inv(columns.T @ weights @ columns)
    x = inverse @ columns.T @ weights @ y
    r = columns @ x - y
    return flat(x, inverse * (1 if absolute else r @ weights @ r / (len(y) - 2)))


SIGMAS = {
    "none": (lambda p: None, lambda p: np.eye(6)),
    "scalar": (lambda p: p[0], lambda p: p[0] ** 2 * np.eye(6)),
    "vector": (lambda p: list(p[0] + T), lambda p: np.diag((p[0] + T) ** 2)),
    "matrix": (lambda p: np.exp(-p[0] * abs(T - T[:, None])),) * 2,
}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("none", {}),
        ("scalar", {"absolute_sigma": True}),
        ("vector", {"bounds": (-9, 9)}),
        ("matrix", {}),
    ],
)
def test_curve_fit_and_its_covariance_in_all_the_data(name, options, agrees):
    sigma, covariance = SIGMAS[name]
    agrees(
        lambda p: flat(*curve_fit(line, T + p[1] * T**2, readings(p), sigma=sigma(p), **options)),
        lambda p: regression(T + p[1] * T**2, readings(p), covariance(p), name == "scalar"),
        P,
    )


def test_curve_fit_omits_gaps():
    def fit(p):
        y = readings(p) + np.where(T == 0, np.nan, 0)
        return flat(*curve_fit(line, T, y, sigma=1 + T, nan_policy="omit"))

    def exact(p):
        return regression(T[1:], readings(p)[1:], np.diag(1 + T[1:]) ** 2)

    assert_allclose(dualad.jacobian(fit)(P), dualad.jacobian(exact)(P), atol=1e-9)


def test_leastsq():
    def fit(p):
        x, inverse, info, *_ = leastsq(lambda x: line(p[1] * T, *x) - readings(p), P, (), None, 1)
        return flat(x, inverse * np.sum(info["fvec"] ** 2) / 4)

    exact = dualad.jacobian(lambda p: regression(p[1] * T, readings(p), np.eye(6)))(P)
    assert_allclose(dualad.jacobian(fit)(P), exact, atol=1e-6)


@pytest.mark.parametrize(
    ("f", "name"),
    [
        (lambda p: curve_fit(decay, T, readings(p), method="trf", loss="huber")[1], "pcov"),
        (lambda p: least_squares(misfit, [1, 1], args=(p,)).jac, "jac"),
        (lambda p: nnls(np.eye(2), p)[1], "norm"),
    ],
)
def test_what_is_withheld(f, name):
    with pytest.raises(dualad.DerivativeLostError, match=name):
        dualad.jacobian(lambda p: np.sum(f(p)))(P)


def columns(p):
    return np.stack([np.exp(-p[0] * T), np.ones(6), T**2], axis=1)


def without_the_last(a, b):
    x = np.linalg.solve(a[:, :2].T @ a[:, :2], a[:, :2].T @ b)
    return flat(x, 0.0, np.linalg.norm(a[:, :2] @ x - b))


def test_nnls(agrees):
    agrees(
        lambda p: flat(*nnls(columns(p), readings(p))),
        lambda p: without_the_last(columns(p), readings(p)),
        P,
    )


@pytest.mark.parametrize(
    "kind", [np.array, scipy.sparse.csr_array, scipy.sparse.linalg.aslinearoperator]
)
def test_lsq_linear(kind):
    got = dualad.jacobian(lambda p: lsq_linear(kind(columns(P)), readings(p), (0, 9)).x)(P)
    exact = dualad.jacobian(lambda p: without_the_last(columns(P), readings(p))[:3])(P)
    assert_allclose(got, exact, atol=1e-9)


@pytest.mark.parametrize(
    ("f", "text"),
    [
        (lambda p: least_squares(misfit, [1, 1], max_nfev=2, args=(p,)).x, "did not converge"),
        (lambda p: least_squares(lambda x: x[0] + x[1] - readings(p), [0, 0]).x, "singular"),
        (lambda p: least_squares(lambda x: x[0] * x[1] - readings(p), [1, 2]).x, "singular"),
    ],
)
def test_no_derivative_without_a_unique_fit(f, text):
    with pytest.raises(RuntimeError, match=text):
        dualad.jacobian(f)(P)


def test_a_coefficient_that_is_zero_of_its_own_accord_warns():
    with pytest.warns(dualad.NonsmoothWarning, match="weakly active"):
        dualad.jacobian(lambda b: nnls(columns(P), b)[0])(columns(P) @ [1, 2, 0])
