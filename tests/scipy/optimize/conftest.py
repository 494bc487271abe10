import inspect

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualad

MODES = (
    [{"mode": "forward"}, {"mode": "reverse"}]
    if "mode" in inspect.signature(dualad.grad).parameters
    else [{}]
)


@pytest.fixture
def agrees():
    """f has the plain call's value, and the first two derivatives of the formula `exact`."""

    def check(f, exact, p, tolerance=1e-6):
        slopes, curvature = dualad.jacobian(exact)(p), dualad.hessian(exact)(p)
        for mode in MODES:
            value, got = dualad.value_and_jacobian(f, **mode)(p)
            assert_array_equal(value, f(p), strict=True)
            assert_allclose(got, slopes, tolerance, tolerance)
            assert_allclose(dualad.hessian(f, **mode)(p), curvature, tolerance, tolerance)

    return check
