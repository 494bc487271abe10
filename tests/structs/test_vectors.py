import pickle
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import dualad
from dualad._structs import flatten


@dualad.differentiable
class Pair:
    first: object
    second: object


SCALARS = st.integers(-40, 40).map(lambda n: n / 4)
VECTORS = st.lists(SCALARS, min_size=12, max_size=12).map(np.array)
SHAPES = hnp.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=3)
ARRAYS = hnp.arrays(st.sampled_from([np.float32, np.float64]), SHAPES, elements=SCALARS)
TREES = st.recursive(
    SCALARS.map(np.float64) | SCALARS.map(np.float32) | ARRAYS | st.sampled_from([None, True, "s"]),
    lambda trees: st.one_of(
        st.lists(trees, max_size=3),
        st.tuples(trees, trees),
        st.dictionaries(st.sampled_from(["a", "b", 1]), trees),
        st.builds(Pair, trees, trees),
    ),
    max_leaves=8,
)


@given(TREES)
def test_ravel_round_trip(tree):
    flat, unravel = dualad.ravel(tree)
    back = unravel(flat)
    assert flat.ndim == 1 and flatten(back)[1] == flatten(tree)[1]
    for old, new in zip(flatten(tree)[0], flatten(back)[0], strict=True):
        assert type(new) is type(old) and new.dtype == old.dtype and np.array_equal(new, old)
        assert not np.shares_memory(new, flat) and not np.shares_memory(old, flat)


@given(TREES)
def test_move_adds_in_ravel_order(tree):
    flat = dualad.ravel(tree)[0]
    zero, as_tangent = dualad.ravel(dualad.zero_tangent(tree))
    assert zero.shape == flat.shape and zero.dtype == flat.dtype and not zero.any()
    step = np.arange(flat.size, dtype=float)
    moved = dualad.move(tree, by=as_tangent(step))
    assert np.array_equal(dualad.ravel(moved)[0], flat + step)
    for old, new in zip(flatten(tree)[0], flatten(moved)[0], strict=True):
        assert type(new) is type(old) and new.dtype == old.dtype


@settings(max_examples=10)
@given(VECTORS, VECTORS, VECTORS)
def test_moves_compose(models, x, u, v):
    model, du, dv = models.build(x), models.build(u, True), models.build(v, True)
    for moved in dualad.move(dualad.move(model, du), dv), dualad.move(model, du + dv):
        assert type(moved) is models.Model and (moved.name, moved.repeats) == ("m", 2)
        assert np.array_equal(dualad.ravel(moved)[0], x + u + v)
    assert np.array_equal(dualad.ravel(dualad.move(model, dualad.zero_tangent(model)))[0], x)


def test_none_moves_nothing_and_shares_nothing():
    x = np.ones(2)
    moved = dualad.move([x, 3, 1.0], [None, None, 1.0])
    assert moved[0].tolist() == [1, 1] and not np.shares_memory(moved[0], x)
    assert repr(moved[1:]) == "[3, 2.0]"


def test_integers_are_taken_as_float64():
    tree = (1, np.array([200], np.uint8))
    assert dualad.move(tree, (np.float32(0.5), [100])) == (1.5, 300)
    assert dualad.ravel(tree)[0].dtype == dualad.zero_tangent(tree)[1].dtype == np.float64
    assert dualad.move(0.1, np.float32(0)) == 0.1


@pytest.mark.parametrize(
    "step, error, message",
    [
        (np.ones((2, 1)), ValueError, "must have shape (2,), not (2, 1)"),
        (1.0, ValueError, "must have shape (2,), not ()"),
        (np.ones(2) * 1j, TypeError, "must be real"),
        ("far", TypeError, "must be a number or an array, not str"),
    ],
)
def test_a_wrong_step_is_named(step, error, message):
    with pytest.raises(error, match=re.escape(f"by.second {message}")):
        dualad.move(Pair(1.0, np.ones(2)), Pair.TangentVector(1.0, step))


def test_another_dtype_of_vector_is_kept():
    unravel = dualad.ravel(np.ones(2, np.float32))[1]
    assert unravel(np.ones(2)).dtype == unravel([1, 2]).dtype == np.float64


def test_real_leaves_come_back_from_a_complex_vector():
    flat, unravel = dualad.ravel([1j, 2.0, np.ones(1, np.float32)])
    assert [leaf.dtype for leaf in unravel(flat)] == [np.complex128, np.float64, np.float32]


@pytest.mark.parametrize("vector", [np.ones(2), np.ones(4), np.ones((3, 1)), 1.0])
def test_a_vector_of_the_wrong_length_is_refused(vector):
    with pytest.raises(ValueError, match="length 3"):
        dualad.ravel([1.0, np.ones(2)])[1](vector)


def test_object_arrays_must_hold_numbers():
    assert dualad.ravel(np.array([1, 2.5], object))[0].tolist() == [1, 2.5]
    with pytest.raises(TypeError, match=re.escape("tree[0] is an object array")):
        dualad.ravel([np.array([1.0, None])])


def test_unravel_pickles():
    unravel = pickle.loads(pickle.dumps(dualad.ravel(Pair(1.0, "s"))[1]))
    assert vars(unravel([2.0])) == {"first": 2, "second": "s"}
