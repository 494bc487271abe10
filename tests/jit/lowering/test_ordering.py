"""Sorting, searching and interpolating."""

import numpy as np
import pytest
from lowerings import assert_compiles, cases
from replays import HAS_COMPILER, assert_replays

import dualad

KNOTS = np.array([-1.0, 0.0, 0.5, 1.0, 2.0])


@cases("""
    np.searchsorted(KNOTS, x), np.searchsorted(KNOTS, m, "right"), np.searchsorted([0, 1, 1, 2], n)
    np.searchsorted(np.cumsum(y), x), np.cumsum(i8).searchsorted(j, side="right")
    np.interp(x, KNOTS, y)
    np.interp(n, KNOTS, KNOTS**2), np.interp(m, KNOTS, y, left=s, right=-1), np.interp(i8, KNOTS, h)
    np.interp(3 * x, np.cumsum(y), r)
""")
def test_native(source):
    assert_compiles(source, KNOTS=KNOTS)


@cases("""
    np.sort(x), np.sort(m, 0), np.sort(f, None), np.argsort(x, kind="stable")
    np.median(x), np.median(c, -1), np.median(h), np.median(m, (0, 1))
    x.sort(); x
    np.interp(x, KNOTS, z), np.interp(x, KNOTS, y, period=2.5), np.searchsorted(v[:1], x)
    np.interp(x, [0, 1, 1, 2], y[:4])
""")
def test_others(source):
    assert_compiles(source, native=False, KNOTS=KNOTS)


@pytest.mark.skipif(not HAS_COMPILER, reason="needs llvmlite")
def test_each_knot_has_the_value_and_the_slope_of_the_interpreter():
    f = dualad.value_and_grad(lambda x: np.interp(x, KNOTS, [3, -1, 2, 1e20, 1]).sum())
    assert_replays(f, np.array([0.3]), *KNOTS[[1, 2, 3, 4, 0, 1], None], tolerance=1e-15)
