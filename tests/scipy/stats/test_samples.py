import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import assert_matches_numpy, difference

import dualad
from dualad.scipy import stats

X = np.array([[0.3, 1.0, 2.5], [1.2, 0.4, 0.9]])
HOLE = np.array([[1, np.nan, 1], [1, 1, 1]])


@pytest.mark.parametrize(
    "f",
    [
        lambda x: stats.entropy(x * [1, 0, 1], axis=1, base=1 + x[0, 0], keepdims=True),
        lambda x: stats.entropy(x, x[0] ** 2, axis=-1),
        lambda x: stats.entropy(x * HOLE, x**2, axis=1, nan_policy="omit"),
        lambda x: stats.zscore(x, axis=None, ddof=1),
        lambda x: stats.zscore(x * HOLE, axis=1, nan_policy="omit")[:, ::2],
        lambda x: stats.boxcox(x, x[0] - X[0]),
    ],
)
def test_against_differences(f):
    assert_matches_numpy(f, X, storages=["default"])


@pytest.mark.skipif(
    "nan_policy" not in inspect.signature(stats.boxcox).parameters, reason="from SciPy 1.18"
)
@pytest.mark.parametrize("power", [None, 0.5])
def test_boxcox_omits_a_nan(power):
    def f(x, **options):
        result = stats.boxcox(x, power, **options)
        return (result[0] if power is None else result)[2]

    slopes = dualad.grad(f)(np.append(X, np.nan), nan_policy="omit")
    assert_allclose(slopes, [*dualad.grad(f)(X.ravel()), 0], 1e-6)


def test_boxcox_with_the_most_likely_power():
    def f(x):
        y, power = stats.boxcox(x)
        return y[2] + power

    x, v = X.ravel(), np.cos(np.arange(6))
    assert_allclose(dualad.grad(f)(x) @ v, difference(f, x, v, 2.0**-7), 1e-4)
    assert_allclose(dualad.hessian(f)(x) @ v, difference(dualad.grad(f), x, v, 2.0**-8), 1e-3)
    with pytest.raises(dualad.DerivativeLostError, match="alpha"):
        dualad.jacobian(lambda x: stats.boxcox(x, alpha=0.1)[0])(x)
