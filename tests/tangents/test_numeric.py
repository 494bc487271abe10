import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualad
from dualad._tangents.numeric import sum_over


@pytest.mark.parametrize("axes", [(0,), (2,), (0, 2), (0, 1, 2)])
@pytest.mark.parametrize("last", [1, 2, 4, 5])
def test_sum_over_is_a_sum_at_every_level(axes, last):
    x, v = np.random.default_rng(0).uniform(size=(2, 300, 4, last))
    assert_allclose(sum_over(x, axes), x.sum(axes, keepdims=True), strict=True)
    tangent = dualad.jvp(lambda x: sum_over(x, axes), (x,), (v,))[1]
    assert_allclose(tangent, v.sum(axes, keepdims=True), strict=True)
