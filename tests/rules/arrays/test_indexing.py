"""Reads and writes with every kind of index."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from rules.arrays.comparing import assert_same, each, layouts, numbers, positions, shapes


@st.composite
def mixed_indices(draw, shape):
    common = draw(shapes(0, 2))
    key = []
    for n in shape[: draw(st.integers(0, len(shape)))]:
        key += draw(st.sampled_from([[], [], [], [None], [True]]))
        fancy = positions(n, common)
        part = st.one_of(st.slices(n), fancy, st.integers(-n, n), hnp.arrays(bool, n))
        key.append(draw(part | fancy.map(np.ndarray.tolist)))
    return tuple(key + draw(st.sampled_from([[], [...], [..., None]])))


def indices(shape):
    masks = st.integers(0, len(shape)).flatmap(lambda n: hnp.arrays(bool, shape[:n]))
    return mixed_indices(shape) | hnp.basic_indices(shape, allow_newaxis=True) | masks


def _write_array(x, key, s):
    x[key] = s * numbers(np.shape(x[key]), 1)


def _write_broadcast(x, key, s):
    x[key] = s * numbers(np.shape(x[key])[-1:], 1)


def _write_scalar(x, key, s):
    x[key] = s


def _write_constant(x, key, s):
    x[key] = 2.0


def _update(x, key, s):
    x[key] *= s + x[key]


def _write_overlapping(x, key, s):
    x[key] = np.flip(x)[key]


def _fill_buffer(x, key, s):
    buffer = np.zeros_like(x)
    view = buffer.T
    buffer[key] = x[key]
    return view, buffer[key]


CALLS = [_write_array, _write_broadcast, _write_scalar, _write_constant, _update]
CALLS += [_write_overlapping, _fill_buffer]


@settings(max_examples=150)
@given(st.data(), shapes(), layouts)
def test_reads(data, shape, layout):
    key = data.draw(indices(shape))
    assert_same(lambda x: x[key], numbers(shape), layout=layout)


@each({call.__name__: call for call in CALLS})
@given(st.data(), shapes(), layouts)
def test_writes(call, data, shape, layout):
    key = data.draw(indices(shape))
    assert_same(lambda x, s: call(x, key, s[()]), numbers(shape), 0.7, layout=layout)
