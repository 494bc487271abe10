"""Pseudoinverses, least squares and fits of polynomials."""

import numpy as np
from compiling import assert_agrees, assert_replays, only_path, points
from lowerings import assert_compiles, cases

import dualad

DESIGN = np.vander(np.arange(5.0), 3)


@cases("""
    np.linalg.lstsq(m.T, x), np.linalg.lstsq(m, v), np.linalg.lstsq(g, f, -1)
    np.linalg.pinv(m), np.linalg.pinv(c.mT, 1e-3), np.linalg.lstsq(m.T, i)
    np.polyfit(x, y, 2), np.polyfit(np.arange(5.0), m.T, 1), np.polyfit(x, y, 1, w=r)
""")
def test_results(source):
    assert_compiles(source, native=False, order=2, points=("usual", "signed", "equal"))


def test_a_constant_matrix_is_factored_once():
    quick = assert_replays(lambda y: np.sum(np.linalg.lstsq(DESIGN, y)[0] ** 2), dualad.grad)
    assert not only_path(quick).executable.calls


def test_any_order_needs_no_interpreter():
    def f(x):
        return np.sum(np.linalg.pinv(DESIGN[:, 1:] + x) ** 2)

    third = assert_replays(f, lambda f: dualad.jacobian(dualad.hessian(f)), points(shape=2))
    assert not only_path(third).needs_the_interpreter


def test_a_value_below_the_cutoff_is_dropped():
    gradient = dualad.grad(lambda s: np.sum(np.linalg.pinv(np.diag(s) @ DESIGN[:2], 0.01) ** 2))
    sizes = [np.array([1.0, least]) for least in (0.9, 0.8, 0.7, 0.6, 1e-3, 0.0, 0.5, 2e-3)]
    assert_agrees(dualad.jit(gradient), gradient, sizes)


def test_the_residual_keeps_its_curvature_at_a_large_condition_number():
    def squares(t):
        return np.linalg.lstsq(DESIGN[:, 1:] @ [[1, 1], [0, 1e-7]], np.sin(t * DESIGN[:, 1]))[1][0]

    assert_replays(squares, dualad.hessian, [0.5, 0.6, 0.7, 0.8, 0.9], rtol=1e-6)


def test_a_capture_at_a_low_rank_has_no_residual():
    def residuals(x):
        return np.linalg.lstsq(np.outer(x, [1.0, 2.0]), x * x, 1e-8)[1]

    assert assert_replays(residuals)(points()[0]).shape == (0,)


def test_a_matrix_of_subnormal_numbers():
    def solution(scale):
        return np.linalg.lstsq(scale * DESIGN, scale * DESIGN[:, 1] ** 3)[0]

    assert_agrees(dualad.jit(solution), solution, [1.0, 2.0, 3.0, 4.0, 1e-310])
