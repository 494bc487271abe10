import types

import numpy as np
from numpy.testing import assert_allclose
from oracle import difference

import dualad

PACKAGE = """
import numpy as np
import scipy.stats
from scipy.stats import multivariate_normal, t

PRIOR = scipy.stats.skewnorm(2.0, scale=3.0)
NOISE = multivariate_normal([0.0, 1.0])

def score(x):
    parts = scipy.stats.gamma.cdf(x[1], x[0]), t(3, x[0]).ppf(0.2), scipy.stats.entropy(x)
    frozen = PRIOR.logsf(x=x[2]) + NOISE.logpdf(x[1:])
    return sum(parts) + frozen + multivariate_normal(cov=x[0] * np.eye(2)).logpdf(x[1:])
"""


def test_distributions_in_other_peoples_code():
    package = types.ModuleType("package")
    exec(PACKAGE, vars(package))
    x, v = np.array([0.8, 1.0, 2.5]), np.cos(np.arange(3))
    expected = difference(package.score, x, v)
    with dualad.adopt(package):
        assert_allclose(dualad.grad(package.score)(x) @ v, expected, 1e-8)
