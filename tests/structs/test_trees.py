import collections
import dataclasses
import enum
import fractions
import itertools
import pickle
import re
from typing import Annotated

import attrs
import numpy as np
import pytest

import dualad
from dualad._structs import flatten

Point = collections.namedtuple("Point", "x y")
Level = enum.IntEnum("Level", "LOW HIGH")


@dualad.differentiable
class Box:
    content: object
    notes: Annotated[object, dualad.NoDerivative] = None


@pytest.mark.parametrize(
    "leaf",
    [1, 1.0, 1j, np.int8(1), np.float16(1), np.complex64(1), np.arange(2), np.ones(1, object)],
)
def test_leaves_come_back_unconverted(leaf):
    for tree in (leaf, (leaf,), [leaf], Box(leaf)):
        leaves, structure = flatten(tree)
        assert len(leaves) == 1 and leaves[0] is leaf
        assert structure.is_leaf == (tree is leaf)


@pytest.mark.parametrize("leaf", [True, np.True_, np.array([True]), "a", b"a", Level.LOW, None])
def test_static_leaves(leaf):
    leaves, structure = flatten((leaf, 1.0))
    assert leaves == [1.0]
    assert structure.build([2.0]) == (leaf, 2.0) and structure.tangent([2.0]) == (None, 2.0)


@pytest.mark.parametrize(
    "leaf, advice",
    [
        (object(), "NoDerivative"),
        (len, "NoDerivative"),
        ({1.0}, "NoDerivative"),
        (Box, "NoDerivative"),
        (fractions.Fraction(1, 2), "Fraction"),
        (np.timedelta64(1, "s"), "timedelta64"),
        (np.zeros(1, "M8[s]"), "datetime64"),
        (np.ma.ones(2), "MaskedArray.*np.asarray"),
        (np.ones((1, 1)).view(np.matrix), "matrix.*np.asarray"),
        (dataclasses.make_dataclass("Plain", ["x"])(1.0), "Plain.*@dualad.differentiable"),
        (attrs.make_class("Plain", ["x"])(1.0), "Plain.*@dualad.differentiable"),
    ],
)
def test_any_other_leaf_is_refused_with_its_path(leaf, advice):
    with pytest.raises(TypeError, match=re.escape("p[1]['k'].content.y is a") + ".*" + advice):
        flatten([1.0, {"k": Box(Point(1.0, leaf))}], "p")


def test_order_and_paths(models):
    leaves, structure = flatten(models.build(range(12)))
    assert np.hstack(leaves).tolist() == list(range(12))
    assert structure.paths("m") == [
        *["m.content.weight", "m.content.bias", "m.layers[0].weight", "m.layers[1].weight"],
        *["m.layers[1].bias", "m.gains['a']", "m.gains['b']", "m._offset[0]", "m._offset[1]"],
    ]


@pytest.mark.parametrize(
    "kind", [dict, collections.OrderedDict, lambda d: collections.defaultdict(list, d)]
)
def test_a_dict_keeps_its_type_and_order(kind):
    tree = kind({"b": 1.0, "a": 2.0})
    leaves, structure = flatten(tree)
    assert leaves == [2.0, 1.0]
    assert repr(structure.build(leaves)) == repr(structure.tangent(leaves)) == repr(tree)


def test_a_subclass_of_dict_keeps_its_settings_and_shows_the_new_items():
    class Scaled(dict):
        def __init__(self, scale=1.0):
            self.scale = scale

    class ByAttribute(dict):
        def __init__(self):
            self.__dict__ = self

    tree = [Scaled(2.0), ByAttribute()]
    tree[0]["x"] = tree[1]["x"] = 1.0
    scaled, by_attribute = flatten(tree)[1].build([3.0, 4.0])
    assert (scaled.scale, scaled["x"], by_attribute.x) == (2, 3, 4)


def test_keys_of_mixed_types_have_one_order():
    items = [(10, 0.0), (2, 1.0), ("a", 2.0), ((1, "x"), 3.0), ((1, 2), 4.0)]
    orders = {tuple(flatten(dict(p))[0]) for p in itertools.permutations(items)}
    assert orders == {(1.0, 0.0, 2.0, 3.0, 4.0)}


def test_a_shared_part_counts_each_time():
    box = Box(np.ones(2))
    assert len(flatten([box, box, box.content])[0]) == 3


def test_a_cycle_is_named():
    box = Box([1.0])
    box.content.append({"back": box})
    with pytest.raises(ValueError, match=re.escape("b.content[1]['back'] leads back") + ".*cycle"):
        flatten(box, "b")


def test_a_field_without_a_derivative_may_point_back():
    parent = Box([])
    parent.content.append(Box(1.0, notes=[parent]))
    leaves, structure = flatten(parent)
    assert structure.build(leaves).content[0].notes == [parent]


def test_containers_in_static_fields_are_copied_and_their_arrays_shared():
    box = Box(1.0, notes={"log": [], "seen": set(), "data": np.ones(2)})
    built = flatten(box)[1].build([2.0])
    built.notes["log"].append(1)
    built.notes["seen"].add(1)
    assert box.notes["log"] == [] and box.notes["seen"] == set()
    assert built.notes["data"] is box.notes["data"]


def test_build_runs_no_init_converter_or_validator():
    calls = []

    @dualad.differentiable
    @attrs.frozen(cache_hash=True)
    class S:
        x: float = attrs.field(converter=float, validator=lambda *args: calls.append(1))

    s = S(1)
    hash(s)
    built = flatten(s)[1].build([2])
    assert calls == [1] and type(built.x) is int and hash(built) == hash(S(2))


def test_match_is_lenient_about_sequences_and_none():
    structure = flatten({"a": (1.0, "s", np.ones(2)), "b": Box(Point(1.0, 2.0))})[1]
    assert structure.match({"b": None, "a": [1, None, [2, 3]]}, "t") == [1, [2, 3], None, None]
    assert structure.match({"a": None, "b": Box.TangentVector((4, 5))}, "t") == [None, None, 4, 5]
    assert structure.match(None, "t") == [None] * 4


@pytest.mark.parametrize(
    "tree, tangent, error, message",
    [
        ([[1.0]], [[1.0, 2.0]], ValueError, "t[0] must have length 1, not 2"),
        ([[1.0]], [1.0], TypeError, "t[0] must be a list"),
        ({"a": 1.0}, {"b": 1.0}, ValueError, "t must have the keys ['a'], not ['b']"),
        ({"a": 1.0}, [1.0], TypeError, "t must be a dict"),
        (Box(1.0), Box(1.0), TypeError, "t must be a Box.TangentVector, not Box"),
        (Box(None), Box.TangentVector(1.0), TypeError, "t.content must be None"),
        (Point(1, 2), collections.namedtuple("Q", "y x")(1, 2), TypeError, "t must be a Point"),
    ],
)
def test_match_names_the_place_that_is_wrong(tree, tangent, error, message):
    with pytest.raises(error, match=re.escape(message)):
        flatten(tree)[1].match(tangent, "t")


def test_tangents_nest(models):
    structure = flatten(models.Layer(weight=1.0, bias=2.0))[1]
    nested = structure.tangent([structure.tangent([1.0, 2.0]), structure.tangent([3.0, 4.0])])
    assert nested.bias.weight == 3
    assert dualad.ravel(nested + nested)[0].tolist() == [2, 4, 6, 8]


def test_structures_compare_by_form_and_pickle():
    def form(tree):
        return flatten(tree)[1]

    tree = {"a": Box((1.0, "x")), "b": [Box.TangentVector(np.ones(2))]}
    same = {"b": [Box.TangentVector(1.0)], "a": Box((np.ones(3), "y"))}
    assert form(tree) == form(same) == pickle.loads(pickle.dumps(form(tree)))
    different = [1.0, None, (1.0,), [1.0], (1.0, 1.0), (None,), {"a": 1.0}, {"b": 1.0}, Box(1.0)]
    assert not any(form(a) == form(b) for a, b in itertools.combinations(different, 2))
