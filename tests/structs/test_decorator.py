import abc
import dataclasses
import inspect
import os
import subprocess
import sys
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import attrs
import numpy as np
import pytest

import dualad
from dualad._structs import is_struct


def test_the_same_class_comes_back(struct):
    class S:
        x: float

    cls = struct.process(S)
    assert not is_struct(cls)
    assert dualad.differentiable(cls) is cls is dualad.differentiable(cls)
    assert is_struct(cls) and is_struct(cls(x=1.0)) and is_struct(cls.TangentVector(1.0))
    assert type(cls) is type and cls.__bases__ == (object,)


def test_an_annotated_class_gets_an_init_and_a_repr_and_keeps_its_identity_hash():
    @dualad.differentiable
    class S:
        x: float
        _y: float = 2.0
        name: str = "s"

    assert list(inspect.signature(S).parameters) == ["x", "_y", "name"]
    assert repr(S(1.0, name="t")).endswith("S(x=1.0, _y=2.0, name='t')")
    assert len({S(1.0), S(1.0)}) == 2
    with pytest.raises(TypeError, match="'x'"):
        S()


def test_instances_do_not_share_a_mutable_default():
    @dualad.differentiable
    class S:
        x: np.ndarray = np.zeros(2)
        items: list[float] = []

    first = S()
    first.x += 1
    first.items.append(1.0)
    assert S().x.tolist() == [0, 0] and S().items == []


@pytest.mark.parametrize("library", ["dataclasses", "attrs"])
def test_field_specifiers_work_in_an_annotated_class(library):
    @dualad.differentiable
    class S:
        x: list[float] = (
            attrs.field(factory=lambda: [1.0])
            if library == "attrs"
            else dataclasses.field(default_factory=lambda: [1.0])
        )

    assert dualad.zero_tangent(S()) == S.TangentVector(x=[0.0])


def test_a_class_keeps_its_own_init_and_repr():
    @dualad.differentiable
    class S:
        __slots__ = ("x",)
        x: float

        def __init__(self, half):
            self.x = 2 * half

        def __repr__(self):
            return f"<{self.x}>"

    assert repr(dualad.move(S(1.0), S.TangentVector(1.0))) == "<3.0>"


def test_a_field_may_be_left_to_its_class_default_or_unset():
    @dualad.differentiable
    class S:
        unset: float
        default: float = 2.0

        def __init__(self):
            pass

    moved = dualad.move(S(), S.TangentVector(unset=None, default=1.0))
    assert vars(moved) == {"default": 3.0}


def test_an_annotated_property_is_no_field():
    @dualad.differentiable
    class S:
        x: float
        double: float

        @property
        def double(self):
            return 2 * self.x

    assert dualad.move(S(1.0), S.TangentVector(1.0)).double == 4


def test_a_subclass_is_a_struct_without_the_decorator(struct):
    @struct
    class Parent:
        x: float

    class Same(Parent):
        pass

    @struct.process
    class Labelled(Parent):
        label: str

    @struct.process
    class Wider(Parent):
        y: float

    assert Same.TangentVector is Parent.TangentVector is Labelled.TangentVector
    assert type(dualad.move(Same(x=1.0), Parent.TangentVector(1.0))) is Same
    for _ in range(2):
        assert dualad.zero_tangent(Wider(x=1.0, y=2.0)) == Wider.TangentVector(x=0, y=0)
    assert dualad.move(Labelled(x=1.0, label="a"), Parent.TangentVector(1.0)).label == "a"
    with pytest.raises(TypeError, match="Wider.TangentVector, not Parent.TangentVector"):
        dualad.move(Wider(x=1.0, y=2.0), Parent.TangentVector(1.0))


def test_an_annotated_class_can_extend_every_kind(struct):
    @struct
    class Parent:
        x: float

    @dualad.differentiable
    class Child(Parent):
        y: float

    assert dualad.ravel(Child(x=1.0, y=2.0))[0].tolist() == [1, 2]


def test_annotated_bases_give_fields_to_an_annotated_class_but_not_to_a_dataclass():
    class Base(abc.ABC):
        x: float = 1.0

        @abc.abstractmethod
        def run(self): ...

    @dualad.differentiable
    class Annotated(Base):
        y: float = 2.0

        def run(self): ...

    @dualad.differentiable
    @dataclasses.dataclass
    class Data(Base):
        y: float = 2.0

        def run(self): ...

    assert dualad.ravel(Annotated(3.0, 4.0))[0].tolist() == [3, 4]
    assert dualad.ravel(Data(4.0))[0].tolist() == [4]
    assert Annotated.__annotations__ == {"y": float}


def test_a_subclass_with_its_own_init_can_call_its_parents():
    @dualad.differentiable
    class Parent:
        x: float

    class Child(Parent):
        y: float

        def __init__(self, x):
            super().__init__(x)
            self.y = 2 * x

    assert dualad.ravel(Child(1.0))[0].tolist() == [1, 2]


def test_an_inherited_init_that_takes_the_fields_is_kept():
    class Base:
        def __init__(self, x):
            self.x = 2 * x

    @dualad.differentiable
    class Child(Base):
        x: float

    assert Child(1.0).x == 2


def test_a_subscripted_generic_can_be_called():
    T = TypeVar("T")

    @dualad.differentiable
    class Box(Generic[T]):
        content: T

    assert dualad.move(Box[float](1.0), Box[float].TangentVector(1.0)).content == 2


def test_what_cannot_be_a_struct_is_refused():
    class Pair(NamedTuple):
        x: float

    class Taken:
        TangentVector = float

    for bad, message in [(len, "takes a class"), (Pair, "need no decorator"), (Taken, "TYPE_CH")]:
        with pytest.raises(TypeError, match=message):
            dualad.differentiable(bad)


TYPED = """
import dataclasses
from typing import TYPE_CHECKING, Any, ClassVar
import attrs
from dualad import differentiable, move

@differentiable
class Spring:
    stiffness: float
    label: str = "spring"
    extras: list[float] = dataclasses.field(default_factory=list)
    TangentVector: ClassVar[type[Any]]

@differentiable
@attrs.frozen
class Layer:
    weight: float = attrs.field()
    bias: float = attrs.field(default=0.0)
    size: int = attrs.field(init=False)

    if TYPE_CHECKING:
        @dataclasses.dataclass
        class TangentVector:
            weight: float
            bias: float

spring: Spring = move(Spring(1.0), by=Spring.TangentVector(1.0, []))
layer = Layer(1.0, bias=2.0)
Layer.TangentVector(weight=1.0, bias=2.0)
Spring("stiff")  # wrong
Spring()  # wrong
Layer()  # wrong
Layer(1.0, 2.0, 3)  # wrong
layer.weight = 2.0  # wrong
Layer.TangentVector(weight=1.0)  # wrong
label: int = move(spring, None).label  # wrong
"""


def test_mypy_understands_a_decorated_class(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "typed.py").write_text(TYPED)
    # NumPy's stubs take most of mypy's time and play no part here.
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nfollow_imports = silent\n[mypy-numpy.*,scipy.*]\n"
        "follow_imports = skip\nfollow_imports_for_stubs = True\n"
    )
    result = subprocess.run(
        [sys.executable, "-m", "mypy", "typed.py"],
        cwd=tmp_path,
        env={**os.environ, "MYPYPATH": str(Path(dualad.__file__).parent.parent)},
        capture_output=True,
        text=True,
    )
    flagged = {int(line.split(":")[1]) for line in result.stdout.splitlines() if ": error" in line}
    wrong = {n for n, line in enumerate(TYPED.splitlines(), 1) if line.endswith("# wrong")}
    assert flagged == wrong, result.stdout + result.stderr
