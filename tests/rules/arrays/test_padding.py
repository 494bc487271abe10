import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from oracle import assert_matches_numpy
from rules.arrays.comparing import assert_same, each, layouts, numbers, shapes

import dualad
import dualad.numpy


def _negated_ends(line, widths, axis, options):
    line[: widths[0]] = -options["by"] * line[widths[0]]


# Each gives the options, from a scalar that varies.
MODES = {
    "zeros": lambda s: {},
    "constant": lambda s: {"constant_values": (s, 2.0)},
    "edge": lambda s: {"mode": "edge"},
    "wrap": lambda s: {"mode": "wrap"},
    "reflect": lambda s: {"mode": "reflect"},
    "symmetric": lambda s: {"mode": "symmetric"},
    "odd reflect": lambda s: {"mode": "reflect", "reflect_type": "odd"},
    "odd symmetric": lambda s: {"mode": "symmetric", "reflect_type": "odd"},
    "linear_ramp": lambda s: {"mode": "linear_ramp", "end_values": [[s, -s]]},
    "maximum": lambda s: {"mode": "maximum", "stat_length": (1, 2)},
    "minimum": lambda s: {"mode": "minimum"},
    "mean": lambda s: {"mode": "mean", "stat_length": 3},
    "median": lambda s: {"mode": "median", "stat_length": None},
    "function": lambda s: {"mode": _negated_ends, "by": s},
    "wrong option": lambda s: {"mode": "edge", "constant_values": s},
}


@each(MODES)
@settings(max_examples=20)
@given(st.data(), shapes(0, 2), layouts)
def test_matches_numpy(call, data, shape, layout):
    form = st.sampled_from([(len(shape), 2), (), (2,), (len(shape), 1)])
    widths = data.draw(hnp.arrays(int, form, elements=st.integers(0, 9), fill=st.nothing()))
    x = np.exp(numbers(shape) / 3)  # evenly spaced values would give medians that tie
    assert_same(lambda x, s: np.pad(x, widths, **call(s[()])), x, 0.7, layout=layout)


@each({name: MODES[name] for name in ("constant", "odd reflect", "linear_ramp", "mean")})
def test_second_order(call):
    assert_matches_numpy(lambda x, s: np.pad(x, (1, 3), **call(s)) ** 2, numbers((2, 3)), 0.7)


@pytest.mark.parametrize("widths", [{0: 1}, {-1: (2, 1)}])
def test_widths_by_axis(widths):
    assert_same(lambda x: np.pad(x, widths, "edge"), numbers((2, 3)))


def test_empty_padding_is_a_zero_that_can_be_written():
    def f(x):
        padded = np.pad(x, 1, "empty")
        padded[0] = 2 * x[1]
        return padded

    jacobian = dualad.jacobian(f)(np.ones(2))
    np.testing.assert_array_equal(jacobian, [[0, 2], [1, 0], [0, 1], [0, 0]])


@pytest.mark.parametrize(
    ("mode", "option"), [("constant", "constant_values"), ("linear_ramp", "end_values")]
)
def test_only_the_fill_varies(mode, option):
    assert_matches_numpy(lambda a: dualad.numpy.pad(np.ones(2), 2, mode, **{option: a}), 0.3)
