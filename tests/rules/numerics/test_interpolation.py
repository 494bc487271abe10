import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from numpy.testing import assert_allclose
from oracle import assert_matches_numpy

import dualad


@given(
    array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=3), st.integers(1, 4), st.booleans()
)
def test_everything_varies(shape, n, periodic):
    def f(x, xp, fp, s):
        return np.interp(x, xp, fp, **({"period": -s} if periodic else {"left": s, "right": s * s}))

    rng = np.random.default_rng(n)
    x, xp = rng.uniform(-2, 6, shape), np.arange(n) + 0.3
    assert_matches_numpy(f, x, xp, rng.normal(size=n), 4.5, order=2 if x.size < 3 else 1)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.interp(x, [0, 1, 3], np.uint8([5, 1, 2])),
        lambda x: np.interp([-1, 0.5, 7], [0, 1], x[:2] + 1j * x[1:]),
        lambda x: np.interp(x / 5, (0, 1), [x[1], 2]),
    ],
)
def test_integers_lists_and_complex_values(f):
    assert_matches_numpy(f, np.array([0.3, 1.6, 4.0]))


def test_slopes_at_knots_and_beyond_the_ends():
    def slopes(x, xp, fp):
        return dualad.jvp(lambda x: np.interp(x, xp, fp), (np.array(x),), (np.ones(len(x)),))[1]

    x = [-np.inf, 0, 1, 3, np.inf]
    assert_allclose(slopes(x, [0, 1, 3], [0, 2, 1]), [0, 2, -0.5, -0.5, 0])
    assert_allclose(slopes([1.0, 2], [0, 1, 1, 2, 2], [0, 1, 5, 8, 9]), [3, 0])
