import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_matches_numpy
from rules.arrays.comparing import assert_same, axes, each, layouts, numbers, shapes

import dualad

CALLS = {
    "linspace": lambda x, y, **options: np.linspace(x, y, **options),
    "linspace step": lambda x, y, **options: np.linspace(x, 2, retstep=True, **options)[0],
    "linspace complex": lambda x, y, **options: np.linspace([1j], stop=y, **options),
    "logspace": lambda x, y, **options: np.logspace(x / 9, y / 9, **options),
    "logspace base": lambda x, y, **options: np.logspace(0, y / 9, base=x * x + 1, **options),
    "geomspace": lambda x, y, **options: np.geomspace(-1 - x * x, -1 - y * y, **options),
    "geomspace complex": lambda x, y, **options: np.geomspace(2, 1 + 1j * y, **options),
}


@each(CALLS)
@settings(max_examples=15)
@given(st.data(), shapes(0, 2), layouts, st.integers(0, 4), st.booleans())
def test_matches_numpy(call, data, shape, layout, num, endpoint):
    options = {"num": num, "endpoint": endpoint, "axis": data.draw(axes(len(shape) + 1))}
    x, y = numbers(shape), numbers(shape[1:], 1)
    assert_same(lambda x, y: call(x, y, **options), x, y, layout=layout)


@each(CALLS)
def test_second_order(call):
    assert_matches_numpy(lambda x, y: call(x, y, num=4), numbers(2), 0.7)


def test_integer_results_do_not_vary():
    for space in np.linspace, np.logspace, np.geomspace:
        assert_same(lambda a, b, f=space: f(a, b, 3, dtype=int), 1.21, 2.13)


def test_steps():
    assert_matches_numpy(lambda a, b: np.linspace(a, b, 4, retstep=True), 0.3, numbers(2))
    assert_matches_numpy(lambda a, b: np.linspace(a, b, 4, False, True), 0.3, 0.7)
    assert_matches_numpy(lambda x: np.arange(x[0], x[1], x[2], like=x), np.array([0.3, 2.0, 0.7]))
    assert_matches_numpy(lambda x: np.arange(x[0], step=x[1], like=x), np.array([2.0, 0.7]))


def test_equal_ends_still_move_the_points_between():
    for space in np.linspace, np.geomspace:
        assert_allclose(dualad.derivative(lambda s, f=space: f(2.0, s, 3))(2.0), [0, 0.5, 1])


def test_geomspace_over_the_whole_range():
    slopes = dualad.derivative(lambda s: np.geomspace(s, 1e300, 3))(1e-300)
    assert_allclose(slopes, [1, 0.5e300, 0], rtol=1e-12)


@given(st.integers(0, 3), st.none() | st.integers(0, 4), st.booleans())
def test_vander(size, columns, increasing):
    assert_same(lambda x: np.vander(x, columns, increasing), numbers(size))


def test_vander_at_zero():
    def row(s):
        return np.vander(s[None], 4)[0]

    assert_array_equal(dualad.derivative(row)(0.0), [0, 0, 1, 0])
    assert_array_equal(dualad.derivative(row, order=2)(0.0), [0, 2, 0, 0])
