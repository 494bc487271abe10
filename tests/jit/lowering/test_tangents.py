"""Rules that work on tangents, whose derivatives need no interpreter."""

import numpy as np
import pytest
from compiling import assert_agrees, assert_replays, only_path, points
from lowerings import assert_compiles, cases
from scipy import special

import dualad

FINITE = "usual", "signed", "tied", "equal"


@cases("""
    np.nanmean(m, 0), np.nanstd(x, ddof=1), np.var(m, 1, where=b), np.sum(x, initial=s)
    np.tanh(z), np.log1p(w), np.divmod(5 * x, y)
    np.correlate(v, x, "full"), np.cross(m, f, axis=0), np.vecdot(m, f, axis=0)
    special.gammainc(2.5, x), special.jv(1.5, y), special.airy(v)
""")
def test_results(source):
    points = *FINITE, "nan", "inf"
    assert_compiles(source, native=False, order=2, points=points, special=special)


@cases("""
    np.linalg.eig(g)
    np.linalg.slogdet(g + 1j * a), np.linalg.cholesky(a, upper=True)
    np.linalg.qr(g[:, :2], "complete"), np.linalg.pinv(np.outer(x, v), 1e-8)
""")
def test_matrices(source):
    assert_compiles(source, native=False, points=FINITE)


def _matrix(x):
    return x[:4].reshape(2, 2) + [[3, 1], [-1, -3]]


FUNCTIONS = {
    "mean": lambda x: np.mean(x**2, where=np.arange(5) > 1),
    "spread": np.nanstd,
    "complex": lambda x: np.tanh(x + 0.5j * x[0]).imag,
    "special": lambda x: special.gammainc(2.5, np.exp(x)),
    "product": lambda x: np.correlate(x[:2], x, "full"),
    "observed": lambda x: np.linalg.eigvals(_matrix(x / 9)).real,
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("transform", [dualad.grad, dualad.hessian])
def test_two_orders_need_no_interpreter(name, transform):
    quick = assert_replays(lambda x: np.sum(np.sin(FUNCTIONS[name](x))), transform)
    assert not only_path(quick).needs_the_interpreter


def test_a_third_order_is_the_interpreters():
    def f(x):
        return np.sum(FUNCTIONS["complex"](x))

    quick = assert_replays(f, lambda f: dualad.jacobian(dualad.hessian(f)))
    assert only_path(quick).needs_the_interpreter


def test_operands_that_vary_in_different_transforms_have_their_mixed_derivative():
    def mixed(x):
        def inner(b):
            return np.sum(np.linalg.lstsq(np.outer(x, x) + 1j * np.eye(5), b)[0].imag ** 2)

        return np.sum(dualad.grad(inner)(np.arange(5.0)) ** 2)

    gradient = dualad.grad(mixed)
    assert_agrees(dualad.jit(gradient), gradient, points(), rtol=1e-8)
