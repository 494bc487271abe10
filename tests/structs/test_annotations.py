import collections.abc
import enum
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Final, Literal, NewType, TypeVar

import attrs
import numpy as np
import numpy.typing as npt
import pytest

import dualad

if TYPE_CHECKING:
    import elsewhere


class Color(enum.Enum):
    RED = 1.5


@dualad.differentiable
class Scaler:
    gain: float

    def __call__(self, x):
        return self.gain * x


Index = NewType("Index", int)
Count = TypeVar("Count", bound=int)
Anything = TypeVar("Anything")
Nested = int | list["Nested"]
NAMES = [collections, Callable, Mapping, Sequence, Any, Final, Literal, np, npt]  # Used in tables.

STATIC = """
int; bool; str; bytes; None; Color; np.int32; np.bool_; Index; Count; Nested; Final[int]
Callable; Callable[[float], float]; collections.abc.Callable[..., np.ndarray]; np.ufunc; type[float]
npt.NDArray[np.int64]; npt.NDArray[np.integer[Any]]; npt.NDArray[np.bool_]
np.ndarray[tuple[int], np.dtype[np.uint8]]; int | None; str | Color; Literal["a", 1]
list[int]; tuple[int, ...]; tuple[int, str]; dict[str, list[int]]; set[str]; Sequence["int"]
Annotated[float, dualad.NoDerivative]; Annotated[int, "metres"]
Annotated[np.ndarray, "doc", dualad.NoDerivative] | None
list[Annotated[float, dualad.NoDerivative]]
"""
VARYING = """
float; complex; np.ndarray; np.float32; npt.NDArray[np.float64]; npt.NDArray[Any]; npt.ArrayLike
Any; object; Anything; list; dict; tuple; int | float; float | None; list[float]; Final[float]
tuple[int, float]; Mapping[int, float]; Annotated[float, "metres"]; Scaler; list[Scaler]
np.ndarray[tuple[int], np.dtype[np.float64]]; np.ndarray[tuple[int], Any]; npt.NDArray[np.number]
"""


def cases(table):
    return [case.strip() for case in table.strip().replace("\n", ";").split(";")]


def tangent_fields(cls):
    return [field.name for field in attrs.fields(cls.TangentVector)]


@pytest.mark.parametrize("spell", [eval, str, repr], ids=["object", "string", "quoted twice"])
@pytest.mark.parametrize("table, expected", [(STATIC, []), (VARYING, ["x"])], ids=["no", "yes"])
def test_which_annotations_can_vary(table, expected, spell):
    for case in cases(table):
        body = {"__annotations__": {"x": spell(case)}, "__module__": __name__}
        assert tangent_fields(dualad.differentiable(type("S", (), body))) == expected, case


def test_a_name_that_cannot_be_resolved_spoils_nothing_else(struct):
    @struct
    class S:
        a: "elsewhere.Array"
        b: "Annotated[elsewhere.Array[float], dualad.NoDerivative]"
        c: "Callable[[elsewhere.Array], float]"
        d: "elsewhere.Array | None"
        e: "int"
        f: "the length, in metres"  # noqa: F722

    assert tangent_fields(S) == ["a", "d", "f"]


def test_string_annotations_see_local_and_nested_names():
    Fixed = Annotated[float, dualad.NoDerivative]

    @dualad.differentiable
    class S:
        class Mode(enum.Enum):
            FAST = 1

        a: "Fixed"
        b: "Mode"
        c: "float"

    assert tangent_fields(S) == ["c"]


@dualad.differentiable
class Early:
    later: "Later"
    x: float


class Later(enum.Enum):
    ONE = 1


def test_a_forward_reference_is_read_on_first_use():
    assert tangent_fields(Early) == ["x"]


def test_class_variables_are_no_fields(struct):
    @struct
    class S:
        x: float
        a: ClassVar[float] = 1.0
        b: "ClassVar[float]" = 2.0
        c: ClassVar[list] = []
        TangentVector: ClassVar[type]

    assert tangent_fields(S) == ["x"]
    assert S(x=1.0).c is S.c


def test_a_field_named_after_a_type_does_not_hide_it():
    @dualad.differentiable
    class S:
        n: "int" = 1
        int: "float" = 2.0

    assert tangent_fields(S) == ["int"]
