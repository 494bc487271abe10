"""Solves, inverses, determinants and factors, at singular matrices too."""

import numpy as np
import pytest
from lowerings import assert_compiles, cases
from numpy.testing import assert_allclose
from replays import HAS_COMPILER, Replay


@cases("""
    np.linalg.solve(a, v), np.linalg.solve(a.T, f), np.linalg.solve(stack, v), \
        np.linalg.solve(a, stack)
    np.linalg.solve(a[:1, :1], v[:1])
    np.linalg.inv(a), np.linalg.inv(stack)
    np.linalg.det(a[:2, :2]), np.linalg.det(a[:1, :1])
    np.linalg.det(stack)
    np.linalg.solve(a + 1j * g, v), np.linalg.solve(stack, z[:3]), np.linalg.inv(stack + 1j * g)
    np.linalg.det(a5), np.linalg.det(a5[::-1])
    np.linalg.slogdet(a5[::-1]), np.linalg.slogdet(stack)
    np.linalg.cholesky(a), np.linalg.cholesky(stack + np.triu(g))
""")
def test_native(source):
    assert_compiles(source, order=2)


@cases("""
    np.linalg.det(a + 1j * g), np.linalg.cholesky(a, upper=True), np.linalg.inv(e.T @ e + a)
    np.linalg.eigvals(g * [[1], [-1], [1]] - g.T * (n < 0.2))
""")
def test_others(source):
    assert_compiles(source, native=False, points=("usual", "signed", "signed", "nan"))


def test_single_precision():
    assert_compiles("np.linalg.solve(a5.astype(np.float32), h)", order=0)


@pytest.mark.skipif(not HAS_COMPILER, reason="needs llvmlite")
def test_a_small_determinant_keeps_its_digits(rng):
    quick = Replay(lambda a: np.linalg.det(a), rng.normal(size=(3, 3)))
    u, v = rng.normal(size=(2, 3))
    a = np.outer(u, v) + 1e-8 * rng.normal(size=(3, 3))
    assert_allclose(quick(a), np.linalg.det(a), 1e-6)
