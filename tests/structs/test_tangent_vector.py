import copy
import pickle
import subprocess
import sys
import types

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dualad

# Small multiples of a quarter, for which the laws hold exactly in floating point.
SCALARS = st.integers(-40, 40).map(lambda n: n / 4)
VECTORS = st.lists(SCALARS, min_size=12, max_size=12)


@dualad.differentiable
class Pair:
    a: object
    _b: object
    label: str = ""


T = Pair.TangentVector


@settings(max_examples=10)
@given(VECTORS, VECTORS, VECTORS, SCALARS, SCALARS)
def test_vector_space_laws(models, u, v, w, a, b):
    expected = models.build(a * np.array(u) - np.array(v), tangent=True)
    zero = dualad.zero_tangent(models.build(u))
    u, v, w = (models.build(x, tangent=True) for x in (u, v, w))
    assert a * u - v == expected
    assert u + v == v + u and (u + v) + w == u + (v + w) == sum([u, v, w])
    assert u + zero == u == 1 * u and u + -u == zero == u - u
    assert a * (u + v) == a * u + v * a and (a + b) * u == a * u + b * u
    assert a * (b * u) == (a * b) * u and u / 4 == 0.25 * u


def test_it_is_an_attrs_class_and_its_own_tangent_type(models):
    cls = models.Model.TangentVector
    assert [field.name for field in attrs.fields(cls)] == ["content", "layers", "gains", "_offset"]
    assert cls.TangentVector is cls
    assert type(dualad.zero_tangent(models.build(range(12), tangent=True))) is cls


@pytest.mark.parametrize("two", [2, 2.0, np.float64(2), np.float32(2), np.int64(2), np.array(2.0)])
def test_every_kind_of_scalar_scales_and_keeps_float32(two):
    t = T(np.ones(2, np.float32), 1.0)
    assert two * t == t * two == t + t and (t + t) / two == t
    assert (two * t).a.dtype == np.float32


def test_other_operands_are_refused():
    @dualad.differentiable
    class Other:
        a: float
        _b: float

    t = T(1.0, 2.0)
    assert t != Other.TangentVector(1.0, 2.0)
    for bad in [None, np.ones(2), "2", Other.TangentVector(1.0, 2.0)]:
        for operation in (lambda a, b: a + b, lambda a, b: a * b, lambda a, b: b * a):
            with pytest.raises(TypeError):
                operation(t, bad)
    with pytest.raises(TypeError):
        t + 1


@pytest.mark.parametrize(
    "a, b",
    [
        (np.ones(3), np.ones((3, 1))),
        (np.ones(3), 1.0),
        ([1.0], [1.0, 1.0]),
        ({"x": 1.0}, {"y": 1.0}),
        (T(1.0, 1.0), 1.0),
    ],
)
def test_different_forms_are_unequal_and_do_not_add(a, b):
    assert (T(a, 0.0) == T(b, 0.0)) is False
    with pytest.raises(ValueError, match="field 'a'"):
        T(a, 0.0) + T(b, 0.0)


def test_equality_gives_one_bool():
    assert (T(np.ones(2), None) == T(np.ones(2), None)) is True
    assert (T(np.ones(2), None) == T(np.array([1.0, 2.0]), None)) is False


def test_none_adds_as_zero_and_results_share_no_memory():
    x = np.ones(2)
    total = T(x, None) - T(None, [x])
    assert total == T(x, [-x]) and not np.shares_memory(total.a, x)


def test_a_list_may_stand_for_an_array():
    assert T([1, 2], (1.0,)) + T(np.ones(2), [1.0]) == T(np.array([2.0, 3.0]), [2.0])


def test_adding_in_place_leaves_other_references_alone():
    t = twin = T(np.ones(2), 1.0)
    twin += t
    assert twin == 2 * t and t == T(np.ones(2), 1.0)


def test_repr():
    t = T(np.float64(1), {"k": [np.ones(1), (np.float64(2),)]})
    assert repr(t) == "Pair.TangentVector(a=1.0, _b={'k': [array([1.]), (2.0,)]})"


def test_a_misspelt_field_is_an_error():
    with pytest.raises(TypeError, match="Pair.TangentVector.*label"):
        T(a=1.0, _b=1.0, label="x")
    with pytest.raises(AttributeError):
        T(1.0, 1.0).b = 2.0


def test_copies():
    t = T(np.ones(2), [1.0])
    assert copy.copy(t) == t == copy.deepcopy(t)
    assert copy.copy(t).a is t.a and copy.deepcopy(t).a is not t.a


@pytest.fixture
def importable(monkeypatch):
    module = types.ModuleType("shapes")
    monkeypatch.setitem(sys.modules, "shapes", module)
    body = {"__annotations__": {"radius": float, "_center": list}, "__module__": "shapes"}
    module.Circle = dualad.differentiable(type("Circle", (), body))
    return module.Circle.TangentVector


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickles_hold_no_name_of_ours(importable, protocol):
    t = importable(np.ones(2), [importable(1.0, None)])
    data = pickle.dumps(t, protocol)
    assert pickle.loads(data) == t and b"dualad" not in data
    assert pickle.loads(pickle.dumps(importable, protocol)) is importable


STORED = (
    b"cfunctools\npartial\np0\n(coperator\nmethodcaller\np1\ntp2\nRp3\n(g1\n(VTangentVe"
    b"ctor\np4\ntp5\n(dp6\nVradius\np7\nF1.5\nsV_center\np8\n(lp9\nF2.0\naNasNtp10\nb(tRp1"
    b"1\n(cshapes\nCircle\np12\ntp13\nRp14\n."
)


def test_a_stored_pickle_still_loads(importable):
    assert pickle.loads(STORED) == importable(radius=1.5, _center=[2.0, None])


def test_cloudpickle_carries_a_local_class_to_another_process_and_back():
    cloudpickle = pytest.importorskip("cloudpickle")

    @dualad.differentiable
    class Local:
        x: float
        n: "int" = 1

    tangent_type = Local.TangentVector

    def job(point=Local(1.0), step=tangent_type(2.0)):  # noqa: B008
        return dualad.move(point, step + tangent_type(4.0)), dualad.zero_tangent(Local(5.0))

    code = "import sys, cloudpickle as c; c.dump(c.load(sys.stdin.buffer)(), sys.stdout.buffer)"
    path = f"import sys; sys.path.insert(0, {dualad.__path__[0] + '/..'!r}); "
    run = subprocess.run(
        [sys.executable, "-c", path + code], input=cloudpickle.dumps(job), capture_output=True
    )
    assert run.returncode == 0, run.stderr.decode()
    moved, zero = pickle.loads(run.stdout)
    assert type(moved) is Local and moved.x == 7
    assert type(zero) is tangent_type is Local.TangentVector and zero.x == 0
