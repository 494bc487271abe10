import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualad


@pytest.fixture
def agrees():
    """f has the plain call's value, and the first two derivatives of the formula `exact`."""

    def check(f, exact, p, tolerance=1e-6):
        slopes, curvature = dualad.jacobian(exact)(p), dualad.hessian(exact)(p)
        for mode in "forward", "reverse":
            value, got = dualad.value_and_jacobian(f, mode=mode)(p)
            assert_array_equal(value, f(p), strict=True)
            assert_allclose(got, slopes, tolerance, tolerance)
            assert_allclose(dualad.hessian(f, mode=mode)(p), curvature, tolerance, tolerance)

    return check
