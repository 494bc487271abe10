import numpy as np
import pytest
from oracle import assert_matches_numpy


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize(
    "func1d",
    [np.sum, np.argmax, lambda a: np.outer(a, a[:1]), lambda a: [a[0] * a[1], 1.0], lambda a: 2.0],
)
def test_apply_along_axis(func1d, axis, rng):
    a = rng.normal(size=(2, 3, 2))
    assert_matches_numpy(lambda a: np.apply_along_axis(func1d, axis, a), a, order=1)


def test_the_function_gets_views_and_arguments_and_may_reuse_its_result(rng):
    def f(a):
        total = np.zeros_like(a[0])

        def add(row, factor, *, power):
            row *= factor
            total[:] += row**power
            return total

        return np.apply_along_axis(add, 1, a, a[0, 0], power=2), a

    assert_matches_numpy(f, rng.normal(size=(3, 2)))


@pytest.mark.parametrize("axes", [1, (0, -1), ()])
@pytest.mark.parametrize("func", [np.prod, np.cumsum])
def test_apply_over_axes(func, axes, rng):
    assert_matches_numpy(lambda a: np.apply_over_axes(func, a, axes), rng.normal(size=(2, 2, 2)))
