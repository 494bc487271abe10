import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualad
from dualad._tangents.forward.kernels import interleaved
from dualad._tangents.numeric import sum_over


@pytest.mark.parametrize(
    "shape", [(), (0,), (5,), (70_001,), (20_001, 3), (1, 50_000), (3, 9, 4001)]
)
def test_interleaved_is_a_stack(shape):
    x = np.random.default_rng(0).normal(size=shape)
    parts = [(1, x), (2j, x[:1] if shape else x), (-0.5, np.ones(())), (1.0, x > 0)]
    expected = np.stack([np.broadcast_to(s * part, shape) for s, part in parts], -1)
    assert_array_equal(interleaved(parts, shape, complex), expected, strict=True)


@pytest.mark.parametrize("axes", [(0,), (2,), (0, 2), (0, 1, 2)])
@pytest.mark.parametrize("last", [1, 2, 4, 5])
def test_sum_over_is_a_sum_at_every_level(axes, last):
    x, v = np.random.default_rng(0).uniform(size=(2, 300, 4, last))
    assert_allclose(sum_over(x, axes), x.sum(axes, keepdims=True), strict=True)
    tangent = dualad.jvp(lambda x: sum_over(x, axes), (x,), (v,))[1]
    assert_allclose(tangent, v.sum(axes, keepdims=True), strict=True)
