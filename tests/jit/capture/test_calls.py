"""Calls from a program to Python, whose results may change their forms."""

import numpy as np
import pytest
from lowerings import assert_compiles, cases
from replays import HAS_COMPILER, Replay

import dualad
from dualad.scipy import interpolate

pytestmark = pytest.mark.skipif(not HAS_COMPILER, reason="needs llvmlite")


@cases("""
    np.unique(x)
    len(np.unique(x)) * y
    np.flatnonzero(x > 0.1).size * y
    np.nonzero(x > 0.1)[0].shape, x * 2
    np.trim_zeros(x) * 2
    np.real_if_close(z * (n > 0.1)) * 1
    np.emath.sqrt(x)
    np.roots(v * [1, 9, 1])
    np.percentile(x, 30), np.histogram(x, 3, (0, 1)), np.digitize(x, [0, 0.5])
    np.array_equal(x, y), np.linalg.matrix_rank(g)
    np.apply_along_axis(lambda row: row * y, 1, m)
    np.piecewise(x, [x < 0.5], [lambda u: u * n, np.exp])
    round(s, 2), round(n, 1)
""")
def test_results_of_any_form(source):
    assert_compiles(source, native=False)


@cases("""
    interpolate.CubicSpline(np.arange(5.0), y)(x)
    q = interpolate.CubicSpline(np.arange(5.0), y); y *= 2; q.derivative()(n), q.c
    copy.deepcopy(interpolate.CubicSpline(np.arange(5.0), y))(x)
""")
def test_objects_are_made_again_for_each_use(source):
    assert_compiles(source, native=False, interpolate=interpolate)


def test_a_rule_may_change_the_type_of_its_number():
    @dualad.custom_derivative
    def ramp(x):
        return max(0, float(x))

    ramp.defjvp(lambda xs, ts: (ramp(*xs), ts[0] * (xs[0] > 0)))
    quick = Replay(lambda x: ramp(x) + 1, -1.0)
    assert [quick(x) for x in (0.5, -2.0, 0.25)] == [1.5, 1, 1.25]


@pytest.mark.parametrize(
    "view",
    [lambda x: np.real_if_close(x), lambda x: np.reshape(x, -1, copy=False)],
    ids=["itself", "reshaped"],
)
def test_a_write_through_a_view_that_python_makes_is_not_lost(view):
    def f(x):
        y = 2 * x
        seen = view(y)
        seen[seen < 0] = 0  # which changes nothing at the captured point
        return y

    with pytest.warns(dualad.JitFallbackWarning, match="shares memory"):
        quick = Replay(f, np.ones(3))
    assert quick(np.array([1.0, -1.0, 2.0])).tolist() == [2, 0, 4]


def test_an_out_that_holds_the_result_already_is_still_a_write():
    a, out = np.eye(2), np.ones(2)
    with pytest.warns(dualad.JitFallbackWarning, match="writes to an argument"):
        quick = Replay(lambda x, out: np.dot(a, x, out), np.ones(2), out)
    quick(np.array([2.0, 3.0]), out)
    assert out.tolist() == [2, 3]
