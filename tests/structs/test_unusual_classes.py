"""Converters, descriptors, type parameters, inherited initializers, odd names and lifetimes."""

import copy
import dataclasses
import datetime
import gc
import inspect
import io
import pickle
import sys
import types
import typing
import weakref

import attrs
import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualad

CONVERTERS = [(np.square, 2), (float, 1), (np.asarray, 1), ([np.square, np.negative], -2)]
if hasattr(attrs, "Converter"):
    CONVERTERS += [(attrs.Converter(lambda v, n: v * n.sigma**2, takes_self=True), 3)]


@pytest.mark.parametrize(("converter", "slope"), CONVERTERS)
def test_the_converter_of_a_derived_field_runs(converter, slope):
    @dualad.differentiable
    @attrs.frozen
    class Noise:
        sigma: float
        power: float = attrs.field(
            init=False, converter=converter, default=attrs.Factory(lambda n: n.sigma, True)
        )

    assert dualad.grad(lambda n: n.power)(Noise(1.0)).sigma == slope


class Stored:
    def __init__(self, prefix, inward, outward):
        self.prefix, self.inward, self.outward = prefix, inward, outward

    def __set_name__(self, owner, name):
        self.key = self.prefix + name

    def __get__(self, obj, cls=None):
        return 1.0 if obj is None else self.outward(vars(obj)[self.key])

    def __set__(self, obj, value):
        vars(obj)[self.key] = self.inward(value)


@pytest.mark.parametrize("process", [dataclasses.dataclass, lambda cls: cls])
@pytest.mark.parametrize("prefix", ["", "_", "raw_"])
@pytest.mark.parametrize("ways", [(np.log, np.exp), (float, lambda v: v)], ids=["log", "checked"])
def test_fields_behind_descriptors(process, prefix, ways):
    @dualad.differentiable
    @process
    class Body:
        mass: float = Stored(prefix, *ways)
        speed: float = Stored(prefix, *ways)
        gravity: typing.Annotated[float, dualad.NoDerivative] = Stored(prefix, *ways)

    body = Body(3.0, 3.0, 3.0)
    value, g = dualad.value_and_grad(lambda b: b.mass * b.speed**2 * b.gravity)(body)
    assert_allclose([value, *dualad.ravel(g)[0]], [81, 27, 54])
    assert_allclose(dualad.move(body, by=g).speed, 57)
    assert_allclose(dualad.hessian(lambda b: b.mass**3)(body).mass.mass, 18)


def test_a_property_whose_setter_computes_more():
    @dualad.differentiable
    @dataclasses.dataclass
    class Square:
        side: float

        @property
        def side(self):
            return self._side

        @side.setter
        def side(self, value):
            self._side, self.area = value, value**2

    square = Square(3.0)
    assert dualad.grad(lambda s: s.area + s.side)(square).side == 7
    assert dualad.derivative(Square)(3.0).side == 1
    square.area = 1.0
    with pytest.raises(ValueError, match="area differs"):
        dualad.grad(lambda s: s.area)(square)


GENERIC = """
import dataclasses, dualad, typing

type Index = int
type Same[T] = T
type Table[V, K] = dict[K, V]
type Fixed[T] = typing.Annotated[T, dualad.NoDerivative]
type Nest[T] = T | list[Nest[T]]
type Row[*Ts] = tuple[*Ts]
type Late = NeverImported

@dualad.differentiable
@dataclasses.dataclass
class Pick[T, N: int, C: (int, str), U: NeverImported]:
    type Own = bool
    a: T; b: U; c: Table[float, int]; d: Nest[float]; e: Late; f: Row[int, float]; g: Same[T]
    h: N; i: C; j: Index; k: Same[N]; l: Table[int, float]; m: Fixed[float]; n: Nest[int]
    o: Own; p: Row[int, str]; q: list[Index] | None
"""


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs the `type` statement")
@pytest.mark.parametrize("head", ["", "from __future__ import annotations"])
def test_type_parameters_and_aliases(head, monkeypatch):
    module = types.ModuleType("generic_structs")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(head + GENERIC, vars(module))
    assert "".join(module.Pick.TangentVector.__match_args__) == "abcdefg"


def test_dates_and_times_are_left_out():
    @dualad.differentiable
    class Bond:
        rate: float
        due: datetime.date
        stamps: list[datetime.datetime | datetime.time]
        term: "timedelta | None"  # noqa: F821
        days: np.typing.NDArray[np.datetime64]
        zone: datetime.tzinfo

    assert Bond.TangentVector.__match_args__ == ("rate",)


class ByKeyword:
    def __init__(self, **fields):
        super().__init__()
        vars(self).update({name: value / 100 for name, value in fields.items()})


class ByAnotherName:
    def __init__(self, percent):
        self.rate = percent / 100


class Cooperative:
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)


class Interface(typing.Protocol):
    pass


@pytest.mark.parametrize(
    ("bases", "keyword", "rate"),
    [
        ((ByKeyword,), "rate", 0.5),
        ((ByAnotherName,), "percent", 0.5),
        ((Cooperative, ByAnotherName), "percent", 0.5),
        ((Cooperative,), "rate", 50),
        ((Interface,), "rate", 50),
    ],
)
def test_an_inherited_init_is_kept_if_it_sets_the_fields(bases, keyword, rate):
    @dualad.differentiable
    class Loan(*bases):
        rate: float

    assert dualad.grad(lambda loan: loan.rate**2)(Loan(**{keyword: 50})).rate == 2 * rate


@pytest.mark.parametrize("frozen", [False, True])
def test_a_pydantic_model(frozen):
    pydantic = pytest.importorskip("pydantic")

    @dualad.differentiable
    class Loan(pydantic.BaseModel, frozen=frozen):
        rate: float = pydantic.Field(gt=0)
        years: int = 2

    class Grown(Loan):
        _factor: float = pydantic.PrivateAttr()

        def model_post_init(self, context):
            self._factor = (1 + self.rate) ** self.years

    with pytest.raises(pydantic.ValidationError):
        Loan(rate=-1)
    g = dualad.grad(lambda loan: loan.rate**loan.years)(Loan(rate="0.5"))
    assert g == Loan.TangentVector(rate=1.0)
    assert dualad.move(Loan(rate=0.5), by=g) == Loan(rate=1.5)
    assert dualad.grad(lambda loan: loan._factor)(Grown(rate=0.5)) == 3 * g


@dualad.differentiable
class Coupling:
    self: float
    cls: float


def test_a_field_named_self():
    g = dualad.grad(lambda c: c.self * c.cls)(Coupling(self=2.0, cls=3.0))
    assert g == Coupling.TangentVector(self=3, cls=2) == attrs.evolve(g)
    assert g == pickle.loads(pickle.dumps(g)) == copy.deepcopy(g)
    assert list(inspect.signature(type(g)).parameters) == ["self", "cls"]


@dualad.differentiable
class Kept:
    a: float
    _b: list


def test_a_pickle_of_the_first_release_opens():
    class Finder(pickle.Unpickler):
        def find_class(self, module, name):
            return Kept if name == "Kept" else super().find_class(module, name)

    data = (
        b"\x80\x02cfunctools\npartial\nq\x00coperator\nmet"
        b"hodcaller\nq\x01\x85q\x02Rq\x03(h\x01X\r\x00\x00\x00TangentVec"
        b"torq\x04\x85q\x05}q\x06(X\x01\x00\x00\x00aq\x07G?\xf8\x00\x00\x00\x00\x00\x00X\x02\x00\x00\x00_b"
        b"q\x08]q\tG@\x00\x00\x00\x00\x00\x00\x00auNtq\nb)Rq\x0bc__main__\nK"
        b"ept\nq\x0c\x85q\rRq\x0e."
    )
    assert Finder(io.BytesIO(data)).load() == Kept.TangentVector(1.5, [2.0])


def test_a_class_is_freed_after_use(struct):
    def use():
        @struct
        class Point:
            x: float

        class Child(Point):
            pass

        assert dualad.grad(lambda p: p.x**2)(Child(x=3.0)).x == 6
        assert dualad.zero_tangent(Point.TangentVector(1.0)).x == 0
        return weakref.ref(Point)

    reference = use()
    gc.collect()
    assert reference() is None


def test_cloudpickle_leaves_a_class_its_tangent_type():
    cloudpickle = pytest.importorskip("cloudpickle")

    @dualad.differentiable
    class Point:
        x: float

    g = Point.TangentVector(1.0)
    assert cloudpickle.loads(cloudpickle.dumps(g)) == g
    assert type(g) is Point.TangentVector
