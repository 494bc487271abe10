import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracle import assert_matches_numpy

import dualad

functions = st.sampled_from([np.convolve, np.correlate])
modes = st.sampled_from(["full", "same", "valid"])


@given(functions, st.integers(1, 12), st.integers(1, 12), modes, st.sampled_from([1, 1 + 2j]))
def test_every_mode_with_either_operand_longer(function, m, n, mode, unit):
    a, v = np.split(np.random.default_rng(0).normal(size=m + n), [m])
    order = 2 if m + n < 12 else 1
    assert_matches_numpy(lambda a, v: function(a, unit * v, mode), a, v, order=order)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("taps", [150, 400])
def test_a_gradient_passes_a_long_kernel_in_little_memory(mode, taps, rng):
    x, v, kernel = rng.normal(size=300), rng.normal(size=300), rng.normal(size=taps)

    def f(x):
        return np.sum(np.sin(np.convolve(x, kernel, mode)))

    assert_allclose(dualad.grad(f, max_memory=2**16)(x) @ v, dualad.jvp(f, (x,), (v,))[1])


def test_a_scalar_is_a_kernel_of_one():
    assert_matches_numpy(np.convolve, np.array([1.0, 2.0]), 3.0)
