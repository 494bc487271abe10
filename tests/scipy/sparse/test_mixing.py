"""Duals beside SciPy's own sparse matrices, with no name from dualad.scipy."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import dualad

DENSE = np.array([[1.0, 0, 2, 0], [0, 0, 3, -1], [0.5, 4, 0, 0]])
MODES = "forward", "reverse"


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("format", ["coo", "csr", "csc", "dia", "bsr"])
def test_a_varying_scalar_on_either_side(format, kind):
    a = getattr(scipy.sparse, f"{format}_{kind}")(DENSE)

    def f(k):
        scaled = a * k
        assert scaled.format == (k * a).format == format
        return (scaled + k**2 * a + a / k + a.multiply(k) * k).toarray()

    assert_allclose(dualad.derivative(f)(2.0), 8.75 * DENSE)
    assert_allclose(dualad.hessian(f, mode="reverse")(2.0), 4.25 * DENSE)
    assert type(a).__module__.startswith("scipy") and (a.toarray() == DENSE).all()


def test_a_varying_array_beside_a_constant_matrix():
    a, twin = scipy.sparse.csr_array(DENSE), scipy.sparse.csr_matrix(DENSE)

    def f(x):
        return (x * a + a / x) @ x + twin * x + (a - x)[:, 0] + x[:3] * twin @ x

    def dense(x):
        return (x * DENSE + DENSE / x) @ x + DENSE @ x + (DENSE - x)[:, 0] + x[:3] @ DENSE @ x

    x = np.arange(1.0, 5)
    assert_allclose(dualad.jacobian(f)(x), dualad.jacobian(dense)(x))


def test_scipys_matrix_with_varying_data_is_right_or_names_the_way_out():
    def with_data(x):
        a = scipy.sparse.csr_array(np.eye(3))
        a.data = x
        return a

    assert_array_equal(dualad.grad(lambda x: np.sum(with_data(x) @ x))(np.ones(3)), 2)
    with pytest.raises(dualad.DerivativeLostError, match="dualad.scipy.sparse"):
        dualad.grad(lambda x: with_data(x).toarray().sum())(np.ones(3))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((2, 2), (2, 2, 2)),
        ((3, 4), (2, 1, 4, 2)),
        ((4,), (3, 4, 2)),
        ((2, 3, 4), (4,)),
        ((2, 3, 4), (4, 2)),
        ((2, 1, 3, 4), (3, 4, 2)),
    ],
)
@pytest.mark.parametrize("sparse_first", [True, False])
def test_products_with_stacks(left, right, sparse_first):
    rng = np.random.default_rng(0)
    a, x = (
        rng.integers(-1, 3, shape) * 1.0 for shape in (left, right)[:: 1 if sparse_first else -1]
    )

    def f(x, a):
        return a @ x if sparse_first else x @ a

    wanted = f(x, scipy.sparse.coo_array(a))
    for mode in MODES:
        value, slopes = dualad.value_and_jacobian(f, mode=mode)(x, scipy.sparse.coo_array(a))
        assert_array_equal(value, wanted)
        assert_array_equal(slopes, dualad.jacobian(f)(x, a))
