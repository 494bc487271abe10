"""Constant splines at points that vary."""

import numpy as np
import pytest
from compiling import assert_agrees, assert_replays, only_path, points

import dualad
from dualad.scipy.interpolate import CubicSpline, make_interp_spline

SITES = np.linspace(-4, 4, 9)


@pytest.mark.parametrize("make", [CubicSpline, make_interp_spline])
@pytest.mark.parametrize("transform", [dualad.grad, dualad.hessian])
def test_a_constant_spline_needs_no_interpreter_and_may_be_changed(make, transform):
    spline = make(SITES, np.sin(SITES))

    def f(x):
        return np.sum(spline(x) ** 2)

    quick = assert_replays(f, transform)
    assert not only_path(quick).needs_the_interpreter
    spline.c[...] *= 2
    assert_agrees(quick, transform(f), points())
