import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from operators import noise

import dualad
from dualad.scipy._shared.boundaries import extended
from dualad.scipy._shared.convolution import convolved

PADS = {"nearest": "edge", "reflect": "symmetric", "mirror": "reflect", "wrap": "wrap"}
AXIS = st.tuples(st.integers(1, 12), st.integers(1, 12), st.integers(-2, 14), st.integers(1, 7))


@pytest.mark.parametrize("mode", [*PADS, "constant"])
def test_an_extension_is_a_slice_of_a_padded_array(mode):
    for length in 1, 2, 4:
        x = noise((length, 2))
        padded = np.pad(x, [(12, 12), (0, 0)], PADS.get(mode, mode))
        for start, stop in (-11, 12), (-9, -3), (6, 9), (1, 2), (-1, 1):
            assert_array_equal(extended(x, 0, start, stop, mode), padded[12 + start : 12 + stop])


@given(st.lists(AXIS, min_size=1, max_size=2), st.sampled_from([float, complex]))
def test_a_window_of_the_full_result_and_both_adjoints(axes, kind):
    first, second, start, shape = zip(*axes)
    u, v, g = noise(first), noise(second, float, 1), noise(shape, float, 2)
    a, b = noise(first, kind, 3), noise(second, kind, 4)
    full = np.pad(scipy.signal.convolve(a * u, b * v), 20)
    y, pullback = dualad.vjp(lambda u, v: convolved(a * u, b * v, start, shape), u, v)
    window = tuple(slice(20 + i, 20 + i + n) for i, n in zip(start, shape))
    assert_allclose(y, full[window], atol=1e-12)
    for x, back in zip((u, v), pullback(g)):
        assert_allclose(np.vdot(x, back), np.vdot(y, g).real, atol=1e-11)
