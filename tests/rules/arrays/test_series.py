import numpy as np
import pytest
from numpy.polynomial.polynomial import polygrid2d, polyval2d
from oracle import assert_matches_numpy
from rules.arrays.comparing import numbers

pytestmark = pytest.mark.skipif(
    type(polyval2d) is not type(np.sum), reason="this NumPy does not dispatch these functions"
)


@pytest.mark.parametrize("function", [polyval2d, polygrid2d])
@pytest.mark.parametrize("points, terms", [((), (3, 2)), ((2,), (1, 3)), ((2, 1), (2, 2, 2))])
def test_matches_numpy(function, points, terms):
    assert_matches_numpy(function, numbers(points), numbers(points, 1), numbers(terms, 2))


def test_integer_coefficients():
    assert_matches_numpy(lambda x: polyval2d(x, [1, 2], [[1, 2], [3, 4]]), numbers(2))


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.5.0", reason="new in NumPy 2.5")
def test_polyvalnd():
    c = np.sin(np.arange(12.0)).reshape(2, 3, 2)
    f = np.polynomial.polynomial.polyvalnd
    assert_matches_numpy(lambda x, c: f((x, x * x, np.cos(x)), c), np.array([0.3, -0.6]), c)
