"""Large, dense Jacobians are not formed. These tests lower the size from which that holds."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualad
from dualad.scipy.optimize import _newton, _products, minimize, root

P = np.array([1.3, 0.7])
T = np.linspace(0, 1, 120)


def balance(p):
    def residual(u):
        return u + u**3 / 99 + T * np.mean(u) - p[0] - p[1] * T

    return root(residual, 0 * T, method="krylov").x[::60]


def least(p, signs=1.0, start=0.0):
    def energy(u):
        return np.sum(signs * np.cosh(u - p[0])) + p[1] * np.sum(T * (u - 1.3)) ** 2 / 99

    return minimize(energy, start + 0 * T, jac=dualad.grad(energy), method="L-BFGS-B").x[::60]


@pytest.mark.parametrize("f", [balance, least])
def test_the_same_derivatives_without_a_matrix(f, monkeypatch):
    expected = dualad.jacobian(f)(P), dualad.hessian(f)(P)
    monkeypatch.setattr(_products, "LARGE", 0)
    with mock.patch.object(_newton, "plain_jacobian", side_effect=AssertionError):
        assert_allclose(dualad.jacobian(f, mode="reverse")(P), expected[0], atol=1e-7)
        assert_allclose(dualad.hessian(f)(P), expected[1], atol=1e-7)


def test_many_directions_form_the_matrix_after_all(monkeypatch):
    def f(p):
        return root(lambda u: u + T * np.mean(u) - p, 0 * T, method="krylov").x

    monkeypatch.setattr(_products, "LARGE", 0)
    expected = np.linalg.inv(np.eye(T.size) + T[:, None] / T.size)
    assert_allclose(dualad.jacobian(f, mode="forward")(T), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("f", "text"),
    [
        (lambda p: least(p, np.where(T == 1, -9, 1), 1.3), "saddle"),
        (
            lambda p: root(lambda u: u - np.mean(u) - (p[0] - 1.3), 0 * T, method="df-sane").x,
            "sing",
        ),
    ],
)
def test_what_has_no_derivative_is_still_found(f, text, monkeypatch):
    monkeypatch.setattr(_products, "LARGE", 0)
    with pytest.raises(RuntimeError, match=text):
        dualad.jacobian(f)(P)
