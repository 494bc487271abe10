"""Filters, transforms and factored systems, whose tangents and cotangents need no interpreter."""

import gc
import sys

import numpy as np
import pytest
from compiling import assert_agrees, assert_replays, only_path, points
from lowerings import assert_compiles, cases
from scipy.linalg import LinAlgWarning

import dualad
from dualad.scipy import fft, linalg, signal

MODULES = {"fft": fft, "linalg": linalg, "signal": signal}


@cases("""
    signal.lfilter(v, [1.0, s / 2], m), signal.lfilter([1.0], [1.0, -0.3], z)
    fft.dct(x, n=7), fft.idstn(m)
    linalg.solve_banded((1, 1), m + [[0], [4], [0]], x), linalg.solve_sylvester(a, a + g, g)
    linalg.lu_solve(linalg.lu_factor(a), v, 1), linalg.solve_triangular(a, m, unit_diagonal=True)
""")
def test_results(source):
    assert_compiles(source, native=False, order=2, points=("usual", "signed", "tied"), **MODULES)


def _band(x):
    return np.stack([np.sin(x), 4 + x * x, np.cos(x)])


FUNCTIONS = {
    "filter": lambda x: signal.lfilter(x[:2], np.stack([1.0, np.tanh(x[2])]), x),
    "transform": lambda x: fft.dct(x, n=3),
    "band": lambda x: linalg.solve_banded((1, 1), _band(x), x),
    "factors": lambda x: linalg.lu_solve(linalg.lu_factor(_band(x[:3]).T), np.ones(3)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("transform", [dualad.jacobian, dualad.hessian])
def test_two_orders_need_no_interpreter(name, transform):
    quick = assert_replays(lambda x: np.sum(np.sin(FUNCTIONS[name](x))), transform, rtol=1e-8)
    assert not only_path(quick).needs_the_interpreter


@pytest.mark.parametrize("name", ["filter", "band"])
def test_each_sample_has_its_own_operator(name):
    slopes = dualad.jacobian(FUNCTIONS[name])
    for batched in dualad.vmap(slopes), dualad.jit(lambda xs: dualad.vmap(slopes)(xs)):
        assert_agrees(batched, lambda xs: np.stack([*map(slopes, xs)]), points(5, (7, 5)))


def test_a_singular_system_raises_and_a_doubtful_one_warns():
    def f(x):
        return linalg.solve(np.diag(x), np.ones(5), transposed=True).sum()

    quick = assert_replays(f, dualad.grad)
    assert not only_path(quick).needs_the_interpreter
    with pytest.raises(np.linalg.LinAlgError):
        quick(np.arange(5.0))
    with pytest.warns(LinAlgWarning):
        quick(np.arange(5.0) + 1e-18)


def test_a_singular_system_raises_though_its_solution_is_not_read():
    matrices = [3 * np.eye(3) + a for a in points(shape=(3, 3))]
    quick = assert_replays(lambda a: linalg.ldl(a)[1].sum(), dualad.grad, matrices)
    with pytest.raises(np.linalg.LinAlgError):
        quick(np.ones((3, 3)))


def test_a_capture_leaves_the_count_of_a_dtype_alone():
    def capture():
        band = _band(np.arange(5.0))
        assert_replays(
            lambda x, a: abs(linalg.solve_banded((1, 1), a, np.exp(1j * x))).sum(),
            dualad.grad,
            [(x, band) for x in points(4)],
        )
        gc.collect()
        return sys.getrefcount(np.dtype(complex))

    assert capture() <= capture()
