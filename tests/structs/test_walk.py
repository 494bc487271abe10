import collections
import dataclasses
import functools
import types

import attrs
import numpy as np
import pytest

import dualad
from dualad._structs import copy_fields, find_duals, map_leaves

Point = collections.namedtuple("Point", "x")
Plain = dataclasses.make_dataclass("Plain", ["x"], frozen=True)
Slotted = attrs.make_class("Slotted", ["x"], slots=True)


def wrap(x):
    return [(Point({"k": Plain(Slotted(types.SimpleNamespace(x=x)))}),)]


def unwrap(tree):
    return tree[0][0].x["k"].x.x.x


def test_map_leaves_rebuilds_every_container_and_leaves_the_rest():
    tree, other = wrap(np.ones(2)), object()
    mapped = map_leaves(np.negative, [tree, other, 1.0])
    assert unwrap(mapped[0]).tolist() == [-1, -1] and unwrap(tree).tolist() == [1, 1]
    assert mapped[1:] == [other, 1.0]


def test_map_leaves_covers_every_attribute_and_runs_no_hook(struct):
    @struct
    class S:
        x: np.ndarray
        index: list[int]
        square: np.ndarray = struct.derived()

        def __post_init__(self):
            object.__setattr__(self, "square", self.x**2)

    mapped = map_leaves(np.negative, S(x=np.array([2.0]), index=np.array([1])))
    assert (mapped.x, mapped.index, mapped.square) == (-2, -1, -4)


def test_map_leaves_drops_caches():
    @dualad.differentiable
    class S:
        x: np.ndarray

        @functools.cached_property
        def total(self):
            return self.x.sum()

    s = S(np.ones(2))
    assert s.total == 2 and map_leaves(np.negative, s).total == -2


def test_find_duals_looks_everywhere():
    first, second = dualad.Dual(1.0, 1.0), dualad.Dual(2.0, 1.0)
    boxed = np.empty(1, object)
    boxed[0] = second
    found = find_duals([wrap(first), boxed, np.ones(2), object()])
    assert len(found) == 2 and found[0] is first and found[1] is second


def test_cycles():
    tree = [np.ones(1)]
    tree.append(Plain(tree))
    assert find_duals(tree) == []
    with pytest.raises(ValueError, match="cycle"):
        map_leaves(np.negative, tree)


def test_copy_fields_fills_an_instance_of_a_subclass(models):
    class Sub(models.Layer):
        pass

    target = object.__new__(Sub)
    copy_fields(models.Layer(weight=1.0, bias=2.0), target)
    assert (target.weight, target.bias) == (1, 2)
