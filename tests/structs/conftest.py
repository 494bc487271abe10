import dataclasses
import functools
import types
import typing

import attrs
import numpy as np
import pytest

import dualad

KINDS = {
    "annotated": lambda cls: cls,
    "dataclass": dataclasses.dataclass,
    "dataclass-frozen": dataclasses.dataclass(frozen=True),
    "dataclass-slots": dataclasses.dataclass(slots=True),
    "dataclass-keywords": dataclasses.dataclass(frozen=True, slots=True, kw_only=True),
    "attrs": attrs.define,
    "attrs-frozen": attrs.frozen,
    "attrs-dict": attrs.define(slots=False),
    "attrs-keywords": attrs.frozen(slots=False, kw_only=True),
}


class Kind:
    """One way to write a class. Call it to decorate; construct the result with keywords."""

    def __init__(self, name):
        self.name = name
        self.process = KINDS[name]
        self.is_attrs = name.startswith("attrs")

    def __call__(self, cls):
        if self.is_attrs and "__post_init__" in vars(cls):
            cls.__attrs_post_init__ = cls.__post_init__
            del cls.__post_init__
        return dualad.differentiable(self.process(cls))

    def derived(self, factory=None):
        if self.is_attrs:
            return attrs.field(init=False, factory=factory)
        return dataclasses.field(init=False, default_factory=factory or dataclasses.MISSING)


@pytest.fixture(params=KINDS, scope="session")
def struct(request):
    return Kind(request.param)


@pytest.fixture(scope="session")
def models(struct):
    """Nested, generic and inherited structs of one kind, and `build`, which fills them."""
    T = typing.TypeVar("T")

    @struct
    class Layer:
        weight: np.ndarray
        bias: "float | None"

    @struct
    class Named(typing.Generic[T]):
        name: str
        content: T

    @struct
    class Model(Named[Layer]):
        layers: list[Layer]
        gains: dict[str, float]
        _offset: tuple[float, np.ndarray]
        repeats: "int"

    def build(v, tangent=False):
        """A model, or a tangent of one, from 12 numbers in `ravel` order."""
        v = np.array(v, dtype=float)
        layer = Layer.TangentVector if tangent else Layer
        offset = "offset" if struct.is_attrs and not tangent else "_offset"
        model = Model.TangentVector if tangent else functools.partial(Model, name="m", repeats=2)
        return model(
            content=layer(weight=v[0:2], bias=v[2]),
            layers=[layer(weight=v[3:5], bias=None), layer(weight=v[5:7], bias=v[7])],
            gains={"b": v[9], "a": v[8]},
            **{offset: (v[10], v[11:])},
        )

    return types.SimpleNamespace(Layer=Layer, Named=Named, Model=Model, build=build)
