import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualad
import dualad.numpy as xp
from dualad.testing import check_derivatives

X = np.array([0.7, 1.3, 0.4])
DRAWS = {
    "normal": lambda rng, x: rng.normal([x[0], 1.0], x[1] ** 2),
    "lognormal": lambda rng, x: rng.lognormal(x[0], sigma=x[2], size=4),
    "uniform": lambda rng, x: rng.uniform(-x[0], x**2, (2, 3)),
    "exponential": lambda rng, x: rng.exponential(1 / x[1]),
    "logistic": lambda rng, x: rng.logistic(x),
    "gumbel": lambda rng, x: rng.gumbel(scale=x[1] ** 2, size=4),
    "laplace": lambda rng, x: rng.laplace(x[:, None], x**2),
    "mean": lambda rng, x: rng.multivariate_normal(x**2, np.eye(3), (2, 2)),
    "covariance": lambda rng, x: rng.multivariate_normal(x, np.diag(x) + x[0] ** 2, 4),
    "repeated": lambda rng, x: rng.multivariate_normal(x, cov=x[0] * np.eye(3)),
}


def seeded_module(random):
    random.seed(0)
    return random


@pytest.mark.parametrize("source", [lambda random: random.default_rng(0), seeded_module])
@pytest.mark.parametrize("name", DRAWS)
def test_draws_are_numpys_and_move_with_their_parameters(name, source):
    def f(x, random=xp.random):
        rng = source(random)
        return np.append(DRAWS[name](rng, x), rng.standard_normal())

    assert_array_equal(dualad.jvp(f, (X,), (X,))[0], f(X, np.random))
    check_derivatives(f, (X,), order=2)


@pytest.mark.parametrize("method", ["cholesky", "eigh"])
def test_each_factor_of_a_covariance(method):
    def f(x):
        return xp.random.default_rng(1).multivariate_normal(X, np.diag(x) + 0.3, method=method)

    check_derivatives(f, (X,))


def test_a_generator_stays_one_of_ours():
    rng = xp.random.Generator(xp.random.MT19937(3))
    assert xp.random.default_rng(rng) is rng and repr(rng).startswith("Generator(MT19937)")
    assert isinstance(np.random.default_rng(), xp.random.Generator)
    for other in pickle.loads(pickle.dumps(rng)), copy.deepcopy(rng), *rng.spawn(1), rng:
        z = copy.deepcopy(other).standard_normal()
        assert_allclose(dualad.jvp(other.normal, (1.0, 0.0), (0.0, 1.0)), [1, z])


def test_bad_parameters_raise_as_in_numpy_and_other_families_refuse():
    rng = xp.random.default_rng(0)
    with pytest.raises(ValueError, match="scale < 0"):
        dualad.grad(lambda s: rng.normal(0, s))(-1.0)
    with pytest.raises(dualad.DerivativeLostError):
        dualad.grad(rng.gamma)(2.0)
