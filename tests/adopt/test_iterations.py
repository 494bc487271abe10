import numpy as np
import pytest
import scipy.differentiate
import scipy.integrate
import scipy.ndimage
import scipy.optimize.elementwise
import scipy.sparse.linalg
from numpy.testing import assert_allclose

import dualad

CHAIN = 3 * np.eye(5) - np.eye(5, k=1) - np.eye(5, k=-1)
ONES = np.ones(5)
linalg, elementwise = scipy.sparse.linalg, scipy.optimize.elementwise


@pytest.fixture(scope="module", autouse=True)
def adopted():
    with dualad.adopt(scipy):
        yield


def hidden(a):
    return linalg.LinearOperator((5, 5), *[lambda v: CHAIN @ v + a * v] * 2, dtype=float)


SOLVERS = {
    **{
        name: lambda a, name=name: getattr(linalg, name)(CHAIN, a * ONES)[0]
        for name in ("lsqr", "lsmr", "bicg", "cgs", "qmr", "tfqmr", "lgmres", "gcrotmk")
    },
    "operator": lambda a: linalg.lsqr(hidden(a), ONES)[0],
    "lobpcg": lambda a: linalg.lobpcg(a * CHAIN, ONES[:, None])[0],
    "closure": lambda a: elementwise.find_minimum(lambda x: (x - a) ** 2, (0.0, 1.0, 9.0)).x,
    "tanhsinh": lambda a: scipy.integrate.tanhsinh(lambda t: a * t, 0.0, 1.0).integral,
    "quad_vec": lambda a: scipy.integrate.quad_vec(lambda t: np.sin(a * t), 0, 1)[0],
    "differences": lambda a: scipy.differentiate.derivative(np.sin, a).df,
}


@pytest.mark.parametrize("name", SOLVERS)
def test_a_solver_takes_constants_and_refuses_what_varies(name):
    f = SOLVERS[name]
    assert_allclose(dualad.derivative(lambda a: a * f(2.0))(1.0), f(2.0))
    with pytest.raises(dualad.DerivativeLostError, match="Use dualad.(scipy|jacobian)"):
        dualad.derivative(f)(2.0)


def test_compiled_code_never_reads_duals_as_floats():
    def f(weights):
        out = np.zeros(5)
        scipy.ndimage._filters._nd_image.correlate1d(ONES, weights, 0, out, 0, 0.0, 0)
        return out

    with pytest.raises(dualad.DerivativeLostError, match="compiled"):
        dualad.jacobian(f)(ONES)
