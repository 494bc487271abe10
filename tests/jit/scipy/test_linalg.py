"""SciPy's solves and factors, with its errors for what is singular or not finite."""

import numpy as np
import pytest
from compiling import assert_replays, points
from lowerings import assert_compiles, cases
from scipy.linalg import LinAlgWarning

from dualad.scipy import linalg


@cases("""
    linalg.solve(a, v), linalg.solve(a + g, f)
    linalg.solve(a, v, check_finite=False)
    linalg.solve(a + np.tril(g), v, assume_a="pos"), linalg.solve(g, m, True, assume_a="sym")
    linalg.inv(a + g), linalg.det(a + g)
    linalg.cholesky(a + np.triu(g)), linalg.cholesky(a + np.triu(g), lower=True)
    linalg.cho_factor(a)[0]
    linalg.cho_solve(linalg.cho_factor(a + np.tril(g)), v), \
        linalg.cho_solve(linalg.cho_factor(a, True), m)
    [linalg.solve_triangular(g, v, trans, lower) for trans in (0, "T", 2) for lower in (False, \
        True)]
    linalg.solve_triangular(g, m, lower=True, check_finite=False)
    linalg.lu_factor(a[::-1] + g), linalg.lu_solve(linalg.lu_factor(a[::-1] + g), m)
    linalg.lu_solve((a, np.array([2, 1, 2])), v)
    linalg.lu_solve(linalg.lu_factor(a), m).ravel("K"), linalg.solve_triangular(g, m).ravel("K")
""")
def test_native(source):
    assert_compiles(source, linalg=linalg, order=2)


@cases("""
    linalg.solve_triangular(g, v, unit_diagonal=True), linalg.det(a)
    linalg.lstsq(m.T, x), linalg.lstsq(m, v), linalg.lstsq(m.T, f.T)
    linalg.expm(-60 * a), linalg.lu_solve(linalg.lu_factor(a), v, 1)
    linalg.eigvalsh(a + np.tril(g), lower=False), linalg.svdvals(m), linalg.pinv(m)
    linalg.norm(x), linalg.norm(x, 1), linalg.norm(m), linalg.norm(1e-200 * x)
    linalg.norm(m, axis=0)
""")
def test_others(source):
    assert_compiles(source, linalg=linalg, native=False, points=("usual", "signed", "nan"))


@cases("""
    linalg.expm(g), linalg.expm(0.01 * stack), linalg.expm(-1j * a)
""")
def test_exponential(source):
    kinds = "usual", "signed", "tied", "equal", "nan", "tiny"
    assert_compiles(source, linalg=linalg, order=2, points=kinds)


@pytest.mark.parametrize("assumed", [None, "pos"])
def test_an_ill_conditioned_matrix_with_even_pivots_warns(assumed):
    def solve(a):
        return linalg.solve(a, np.ones(6), assume_a=assumed)

    quick = assert_replays(solve, arguments=[np.eye(6) + a / 99 for a in points(shape=(6, 6))])
    steep = np.eye(6) - 40 * np.triu(np.ones((6, 6)), 1)
    with pytest.warns(LinAlgWarning):
        quick(steep.T @ steep)
