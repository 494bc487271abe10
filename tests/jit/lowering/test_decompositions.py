"""The factors of `eigh`, `svd` and `qr`, whose first two derivatives need no interpreter."""

import numpy as np
import pytest
from compiling import runs_of
from lowerings import assert_compiles, cases
from numpy.testing import assert_allclose
from replays import Replay

import dualad

POINTS = "usual", "signed", "signed", "tied", "equal"


@cases("""
    np.linalg.eigh(a + np.triu(g)), np.linalg.eigh(a + np.triu(g), "U"), np.linalg.eigh(stack)
    np.linalg.svd(g[:2, :2]), np.linalg.svd(g[:2], False), np.linalg.svd(g[:2].T, False)
    np.linalg.svd(m, compute_uv=False), np.linalg.svdvals(c), np.linalg.eigvalsh(a5)
    np.linalg.qr(g), np.linalg.qr(m), np.linalg.qr(m.T), np.linalg.qr(c), np.linalg.qr(g, "r")
    np.linalg.eigvalsh(a + 1j * (g - g.T)), np.linalg.eigh(a[:1, :1])
""")
@pytest.mark.parametrize("order", [1, 2])
def test_factors(source, order):
    points = POINTS if order == 1 else POINTS[:3]  # a Hessian at a tie takes hundreds of runs
    assert_compiles(source, native=False, points=points, order=order)


@cases("""
    np.linalg.eigh(g + 1j * a, "U"), np.linalg.eigvalsh(stack), np.linalg.eigvalsh(g + 1j * a)
    np.linalg.svd(m * z, False), np.linalg.svdvals(m.T * 1j), np.linalg.svd(c, False)
    np.linalg.qr(m * z), np.linalg.qr(f.T), np.linalg.qr(c[::-1])
    np.linalg.eig(a), np.linalg.eigvals(stack), np.linalg.eig(g + 1j * a)
    np.linalg.norm(m, "nuc"), np.linalg.norm(c, 2, (2, 0)), np.linalg.norm(g, -2)
""")
def test_values_need_no_python(source):
    assert_compiles(source, points=(*POINTS, "nan"), order=0)


def test_eigenvalues_turn_complex_as_numpys_do():
    source = "np.linalg.eig(g), np.linalg.eigvals(g - g.T)"
    assert_compiles(source, native=False, points=("signed",) * 6, order=0)


def test_a_sample_on_another_path_does_not_reach_lapack(capfd):
    def f(x):
        return np.linalg.svdvals(np.outer(x, x) / x[0] + np.eye(3))[0] if x[0] else x[1]

    many = np.random.default_rng(0).integers(3, size=(600, 3)) * 1.0
    assert_allclose(dualad.vmap(f)(many), [*map(f, many)])
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("factor", [np.linalg.eigh, np.linalg.svd, np.linalg.qr])
@pytest.mark.parametrize("transform", [dualad.grad, dualad.hessian])
def test_no_call_is_differentiated(factor, transform, rng):
    gradient = transform(lambda a: np.sum(factor(a)[1] ** 3))
    quick, a = Replay(gradient, rng.normal(size=(4, 4))), rng.normal(size=(4, 4))
    assert_allclose(quick(a), gradient(a), atol=1e-10)
    (path,) = quick._paths()
    assert not quick.ran and not path.needs_the_interpreter


def test_repeated_values_go_to_the_interpreter(rng):
    gradient = dualad.grad(lambda a: np.sum(np.linalg.eigvalsh(a) ** 2))
    quick = Replay(gradient, rng.normal(size=(3, 3)))
    assert_allclose(quick(np.eye(3)), 2 * np.eye(3), atol=1e-10)


def test_samples_are_factored_together(rng):
    def energy(f):
        return np.sum(np.linalg.eigvalsh(f.T @ f) ** 1.5)

    stiffness, many = dualad.vmap(dualad.hessian(energy)), rng.normal(size=(200, 3, 3))
    assert_allclose(stiffness(many)[-1], dualad.hessian(energy)(many[-1]), atol=1e-10)
    assert runs_of(np.linalg.eigh.__wrapped__, lambda: stiffness(many)) < 20
