import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, mutually_broadcastable_shapes
from numpy.testing import assert_allclose
from oracle import assert_matches_numpy

import dualad

shapes = array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=3)


def check(function, left, right, kind=float, **options):
    """Real and complex factors against differences, and float32 against the product rule."""
    a, b, da, db = (
        np.random.default_rng(i).normal(size=s) for i, s in enumerate([left, right] * 2)
    )

    def f(a, b):
        if kind is complex:
            a, b = a + 1j * a * a, b * b - 1j * b
        return function(a, b, **options)

    if kind is not np.float32:
        return assert_matches_numpy(f, a, b, order=2 if a.size + b.size < 10 else 1)
    a, b, da, db = (x.astype(kind) for x in (a, b, da, db))
    value, tangent = dualad.jvp(f, (a, b), (da, db))
    assert_allclose(value, f(a, b), 1e-6, strict=True)
    assert_allclose(tangent, f(da, b) + f(a, db), 1e-5, 1e-5, strict=True)


kinds = st.sampled_from([float, complex, np.float32])


@given(st.sampled_from([np.outer, np.kron]), shapes, shapes, kinds)
def test_products_that_sum_nothing(function, left, right, kind):
    check(function, left, right, kind)


@pytest.mark.filterwarnings("ignore:numpy.dot received arrays:DeprecationWarning")
@given(st.sampled_from([np.dot, np.inner, np.tensordot]), shapes, shapes, st.integers(0, 3), kinds)
def test_products_over_one_axis(function, left, right, n, kind):
    at = {np.dot: max(len(right) - 1, 0), np.inner: len(right), np.tensordot: 0}[function]
    options = {"axes": (-1, [0])} if function is np.tensordot else {}
    check(function, (*left, n), (*right[:at], n, *right[at:]), kind, **options)


@given(st.sampled_from([np.vecdot, np.matvec, np.vecmat]), st.data(), kinds)
def test_generalized_ufuncs(function, data, kind):
    sizes = {"max_dims": 2, "min_side": 0, "max_side": 3}
    drawn = data.draw(mutually_broadcastable_shapes(signature=function.signature, **sizes))
    check(function, *drawn.input_shapes, kind)


@pytest.mark.parametrize(
    "function, left, right, options",
    [
        (np.vecdot, (3, 2), (3, 1), {"axis": 0, "keepdims": True}),
        (np.vecdot, (3, 2), (2, 3), {"axes": [0, 1]}),
        (np.vecdot, (2, 3), (3,), {"keepdims": True}),
        (np.matvec, (3, 2, 2), (3, 2), {"axes": [(2, 0), (0,), (0,)]}),
        (np.vecmat, (3,), (2, 3), {"axes": [-1, (1, 0), 0]}),
        (np.vdot, (2, 3), (3, 2), {}),
        (np.dot, (), (2, 2), {}),
        (np.inner, (2,), (), {}),
        (np.tensordot, (2, 3), (2, 3, 2), {}),
        (np.tensordot, (2, 3), (3, 2), {"axes": ([0, 1], [-1, 0])}),
        (np.tensordot, (2,), (3,), {"axes": 0}),
        (np.cross, (3, 2), (3,), {"axisa": 0, "axisc": 0}),
        (np.cross, (0, 3), (3,), {}),
        (np.linalg.cross, (3, 2), (3, 1), {"axis": 0}),
        (np.linalg.outer, (2,), (3,), {}),
        (np.linalg.vecdot, (2, 3), (2, 3), {"axis": 0}),
        (np.linalg.matmul, (2, 3), (3,), {}),
        (np.linalg.tensordot, (2, 3), (3,), {"axes": 1}),
    ],
)
@pytest.mark.parametrize("kind", [complex, np.float32])
def test_options(function, left, right, options, kind):
    check(function, left, right, kind, **options)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) >= "2.5.0a1", reason="NumPy refuses them")
@pytest.mark.parametrize("left, right", [(2, 2), (2, 3), (3, 2)])
def test_cross_products_in_the_plane(left, right):
    with pytest.warns(DeprecationWarning, match="2-dimensional"):
        check(np.cross, (2, left), (right,))


@pytest.mark.parametrize(
    "f",
    [
        *[lambda a, n=n: np.linalg.matrix_power(a, n) for n in (-3, 0, 1, 6)],
        lambda a: np.linalg.multi_dot([a[0], a[:, :2], a[1:], a, a[2]]),
        lambda a: np.linalg.multi_dot([a[:1], a, a.T]),
        lambda a: (np.trace(a, 1), np.linalg.trace(a[None], offset=-1), np.trace(a, 5)),
        lambda a: (np.linalg.diagonal(a, offset=1), np.linalg.matrix_transpose(a)),
    ],
)
def test_functions_of_one_matrix(f, rng):
    assert_matches_numpy(f, np.eye(3) + rng.normal(size=(3, 3)) / 5)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: np.dot(a, a),
        lambda a: np.linalg.matrix_power(a, 2),
        lambda a: np.linalg.matrix_power(a[:, :2], 1.5),
        lambda a: np.linalg.multi_dot([a]),
        lambda a: np.linalg.multi_dot([a, a[0], a.T]),
        lambda a: np.linalg.outer(a, a),
        lambda a: np.linalg.cross(a.T, a.T),
    ],
)
def test_errors_are_numpys(f):
    a = np.ones((2, 3))
    with pytest.raises(Exception) as expected:
        f(a)
    with pytest.raises(expected.type) as got:
        f(dualad.Dual(a, a))
    assert str(got.value) == str(expected.value)


@pytest.mark.parametrize("product", [np.dot, np.matmul])
@pytest.mark.parametrize("unit", [1, 1 + 2j])
@pytest.mark.parametrize("shape", [(3,), (2, 2)])
def test_an_array_times_itself(product, unit, shape, rng):
    def f(x):
        y = np.sin(x) * unit
        return product(y, y)

    assert_matches_numpy(f, rng.normal(size=shape))
