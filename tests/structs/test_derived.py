import dataclasses
import functools
import threading
from collections.abc import Callable

import attrs
import numpy as np
import pytest

import dualad

put = object.__setattr__


@pytest.fixture
def Oscillator(struct):
    @struct
    class Oscillator:
        stiffness: float
        frequency: float = struct.derived()
        stiff: bool = struct.derived()

        def __post_init__(self):
            put(self, "frequency", np.sqrt(self.stiffness))
            put(self, "stiff", self.stiffness > 5)

    return Oscillator


def test_derived_fields_are_computed_again(Oscillator):
    moved = dualad.move(Oscillator(stiffness=4.0), Oscillator.TangentVector(stiffness=5.0))
    assert (moved.stiffness, moved.frequency, moved.stiff) == (9, 3, True)


@pytest.mark.parametrize("name, value", [("frequency", 2 + 1e-9), ("stiffness", 3.0)])
def test_a_change_by_hand_is_reported(Oscillator, name, value):
    oscillator = Oscillator(stiffness=4.0)
    put(oscillator, name, value)
    with pytest.raises(ValueError, match=r"tree\[0\].frequency differs.*property"):
        dualad.ravel([oscillator])
    assert getattr(oscillator, name) == value


def test_rounding_and_nan_are_no_change(Oscillator):
    oscillator = Oscillator(stiffness=4.0)
    put(oscillator, "frequency", np.nextafter(2, 3))
    assert dualad.move(oscillator, None).frequency == 2
    assert np.isnan(dualad.move(Oscillator(stiffness=np.nan), None).frequency)


def test_a_hook_that_writes_in_place_reaches_neither_the_caller_nor_the_fields(struct):
    @struct
    class S:
        x: np.ndarray
        counts: list[int]
        total: float = struct.derived()

        def __post_init__(self):
            np.maximum(self.x, 0, out=self.x)
            self.counts.append(1)
            put(self, "total", self.x.sum())

    s = S(x=np.array([1.0, 0.0]), counts=[])
    s.x[1] = -1
    moved = dualad.move(s, S.TangentVector(np.array([1.0, -1.0])))
    assert s.x.tolist() == [1, -1] and s.counts == [1]
    assert moved.x.tolist() == [2, -2] and moved.counts == [1] and moved.total == 2


def test_the_hook_does_not_run_if_nothing_is_derived(struct):
    @struct
    class S:
        x: float

        def __post_init__(self):
            put(self, "x", 2 * self.x)

    assert dualad.move(S(x=1.0), S.TangentVector(1.0)).x == 3


def test_a_derived_field_starts_from_its_default(struct):
    @struct
    class S:
        x: float
        powers: list[float] = struct.derived(list)
        log: list[str] = struct.derived(list)

        def __post_init__(self):
            self.powers.extend([self.x, self.x**2])

    s = S(x=1.0)
    s.log.append("used")
    moved = dualad.move(s, S.TangentVector(2.0))
    assert moved.powers == [3, 9] and moved.log == ["used"] and moved.log is not s.log


def test_without_a_hook_an_init_false_field_is_an_ordinary_one(struct):
    @struct
    class S:
        x: float = struct.derived(lambda: 1.0)

    assert dualad.move(S(), S.TangentVector(x=2.0)).x == 3


def test_an_attrs_default_that_reads_other_fields_is_derived():
    @dualad.differentiable
    @attrs.frozen
    class S:
        x: float
        square: float = attrs.field(init=False)

        @square.default
        def _(self):
            return self.x**2

    assert dualad.move(S(2.0), S.TangentVector(1.0)).square == 9


def test_a_cached_property_is_not_carried_over(struct):
    if struct.name in ("dataclass-slots", "dataclass-keywords"):
        pytest.skip("A slotted dataclass cannot have a cached_property.")

    @struct
    class S:
        x: float
        fourth: float = struct.derived()

        @functools.cached_property
        def square(self):
            return self.x**2

        def __post_init__(self):
            put(self, "fourth", self.square**2)

    moved = dualad.move(S(x=2.0), S.TangentVector(1.0))
    assert (moved.square, moved.fourth) == (9, 81)


@dualad.differentiable
class Rich:
    x: float

    def __post_init__(self):
        x = self.x
        self.table = {"double": [2 * x]}
        self.line = lambda t: x * t
        self.polynomial = np.polynomial.Polynomial([0, x])
        self.method = self.__post_init__
        self.lock = threading.Lock()
        self.itself = self


def test_undeclared_attributes_of_any_kind_are_rebuilt():
    rich = Rich(1.0)
    rich.visits = 3
    moved = dualad.move(rich, Rich.TangentVector(1.0))
    assert moved.table == {"double": [4]} and moved.line(3) == moved.polynomial(3) == 6
    assert moved.itself is moved and moved.visits == 3


@pytest.mark.parametrize("name", ["table", "line", "polynomial"])
def test_a_replaced_undeclared_attribute_is_reported(name):
    rich = Rich(1.0)
    setattr(rich, name, getattr(Rich(2.0), name))
    with pytest.raises(ValueError, match=f"{name} differs"):
        dualad.ravel(rich)


def test_an_attribute_that_the_hook_does_not_set_is_reported():
    rich = Rich(1.0)
    rich.extra = 2.0
    with pytest.raises(TypeError, match="extra is not set by Rich.__post_init__"):
        dualad.ravel(rich)


def test_without_a_hook_only_discrete_attributes_are_carried():
    @dualad.differentiable
    class S:
        x: float

        def __init__(self, x):
            self.x, self.size, self.name, self.cache = x, 1, "s", None

    s = S(1.0)
    assert vars(dualad.move(s, None)) == vars(s)
    s.cache = 2.0
    with pytest.raises(TypeError, match="cache is no field of S.*no post-init hook"):
        dualad.ravel(s)
    assert dualad.zero_tangent(s) == S.TangentVector(0.0)


@pytest.mark.parametrize("side", [2, np.int64(2), np.array([2, 3])])
def test_an_int_that_comes_from_a_field_that_varies_is_not_carried(side):
    @dualad.differentiable
    class Square:
        side: float

        def __init__(self, side):
            self.side, self.corners = side, 4

    class Measured(Square):
        def __init__(self, side):
            self.side, self.area = side, np.sum(side**2).item()

    with pytest.raises(TypeError, match="area is computed from a field that varies"):
        dualad.grad(lambda s: s.area + np.sum(s.side))(Measured(side))
    assert np.all(dualad.grad(lambda s: s.corners * np.sum(s.side))(Square(side)).side == 4)


def test_a_hook_that_needs_an_init_var_is_reported():
    @dualad.differentiable
    @dataclasses.dataclass
    class S:
        x: float
        scale: dataclasses.InitVar[float] = 1.0

        def __post_init__(self, scale):
            if scale != 1:
                self.scaled = scale * self.x

    assert dualad.ravel(S(1.0))[0].tolist() == [1]
    with pytest.raises(TypeError, match="scaled cannot.*InitVar scale"):
        dualad.ravel(S(1.0, 2.0))


def test_a_closure_from_a_hook_that_needs_an_init_var_is_not_carried_over():
    @dualad.differentiable
    class S:
        x: float
        scale: dataclasses.InitVar[float]
        line: Callable = dataclasses.field(init=False)

        def __post_init__(self, scale):
            self.line = lambda t: scale * self.x * t

    with pytest.raises(TypeError, match="line cannot.*InitVar scale"):
        dualad.ravel(S(1.0, 2.0))


def test_an_error_in_the_hook_says_why_it_ran():
    @dualad.differentiable
    class S:
        x: float

        def __post_init__(self):
            self.inverse = 1 / self.x

    with pytest.raises(ZeroDivisionError, match="dualad ran S.__post_init__ again"):
        dualad.move(S(1.0), S.TangentVector(-1.0))


@pytest.mark.parametrize(
    "bind", [lambda s: s.line, lambda s: lambda t: s.a * t, lambda s: functools.partial(s.line)]
)
def test_a_field_that_is_bound_to_its_instance_is_refused(bind):
    @dualad.differentiable
    class Model:
        a: float
        f: Callable

        def line(self, t):
            return self.a * t

    model = Model(1.0, np.sin)
    model.f = bind(model)
    with pytest.raises(TypeError, match=r"\.f is bound to this very Model"):
        dualad.grad(lambda m: m.f(2.0))(model)
