import copy
import dataclasses
import functools
import pickle
import runpy
import sys
import tracemalloc
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import dualad

put = object.__setattr__
VECTORS = st.lists(st.integers(-8, 8).map(lambda n: n / 4), min_size=12, max_size=12).map(np.array)


@dualad.differentiable
@dataclasses.dataclass
class Point:
    x: float
    y: float


def flat(tree):
    return dualad.ravel(tree)[0]


def step(model):
    """A nonlinear map from a model to a model."""
    result = copy.deepcopy(model)
    for layer in result.layers * model.repeats:
        mixed = np.sin(layer.weight * model.content.weight) + model.gains["a"] * model._offset[1]
        put(layer, "weight", mixed)
    result.gains["b"] = model.content.bias * model._offset[0]
    return result


def test_the_gradient_has_the_form_of_the_model(models):
    v = np.arange(12.0)
    g = dualad.grad(lambda m: m.repeats * np.sum(flat(m) ** 2))(models.build(v))
    assert g == models.build(4 * v, tangent=True)


@settings(max_examples=4)
@given(VECTORS, VECTORS, VECTORS)
def test_the_pullback_is_the_transpose_of_the_pushforward(models, x, v, w):
    model, tangent, cotangent = models.build(x), models.build(v, True), models.build(w, True)
    value, pushed = dualad.jvp(step, (model,), (tangent,))
    (pulled,) = dualad.vjp(step, model)[1](cotangent)
    assert_allclose(flat(value), flat(step(model)))
    assert_allclose(w @ flat(pushed), flat(pulled) @ v, atol=1e-12)


def test_ravel_unravel_and_move_carry_derivatives(models):
    v = np.linspace(-1, 1, 12)
    model = models.build(v)
    unravel, as_tangent = dualad.ravel(model)[1], dualad.ravel(dualad.zero_tangent(model))[1]

    def f(u):
        return flat(dualad.move(unravel(u**2), by=u[0] * as_tangent(u) - as_tangent(v)))

    expected = np.diag(2 * v + v[0]) + np.outer(v, np.eye(12)[0])
    assert_allclose(dualad.jacobian(f)(v), expected)


def test_a_gradient_step_can_be_differentiated():
    def after_a_step(rate):
        point = Point(1.0, 2.0)
        return dualad.move(point, -rate * dualad.grad(lambda p: p.x * p.y * rate)(point))

    assert dualad.derivative(after_a_step)(3.0) == Point.TangentVector(-12, -6)


def test_float32_stays_float32():
    tree = Point(np.ones(2, np.float32), np.float32(1))

    def f(rate):
        moved = dualad.move(tree, rate * Point.TangentVector(np.ones(2), 1.0))
        vector, unravel = dualad.ravel([moved, rate])
        return unravel(vector)[0]

    value, tangent = dualad.jvp(f, (2.0,), (1.0,))
    assert flat(value).dtype == flat(tangent).dtype == np.float32
    assert flat(value).tolist() == [3, 3, 3] and flat(tangent).tolist() == [1, 1, 1]


def test_object_arrays_and_lists_of_duals_are_arrays():
    def f(x):
        return flat(dualad.move(np.array([x, 2.0]), by=[x**2, x]))

    assert_allclose(dualad.derivative(f)(3.0), [7, 1])


def test_unravel_does_not_alias_a_dual_vector():
    def f(v):
        dualad.ravel([np.ones(2)])[1](v)[0][0] = 0.0
        flat(v)[1] = 0.0
        return np.sum(v)

    assert_allclose(dualad.grad(f)(np.ones(2)), [1, 1])


def test_jacobians_and_hessians_read_by_name(struct):
    @struct
    class S:
        k: float
        v: np.ndarray

    s = S(k=2.0, v=np.array([1.0, 3.0]))
    J = dualad.jacobian(lambda s: S(k=s.v @ s.v, v=s.k * s.v))(s)
    assert J.k == S.TangentVector(0, [2, 6]) and J.v == S.TangentVector([1, 3], 2 * np.eye(2))
    H = dualad.hessian(lambda s: s.k * s.v @ s.v)(s)
    assert H.k == S.TangentVector(0, [2, 6]) and H.v == S.TangentVector([2, 6], 4 * np.eye(2))


@pytest.mark.parametrize("factor, expected", [(2.0, (1, 1, 0)), (0.25, (0.25, 1, 3))])
def test_a_struct_copied_and_mutated_under_a_branch(struct, factor, expected):
    @struct
    class S:
        x: float
        y: float

    def f(s, factor):
        if factor < 1:
            s = copy.copy(s)
            put(s, "x", s.x * factor)
        return s

    pullback = dualad.vjp(f, S(x=3.0, y=4.0), factor)[1]
    assert tuple(flat(pullback(S.TangentVector(1.0, 1.0)))) == expected
    with pytest.raises(TypeError, match="vjp"):
        dualad.grad(f)(S(x=3.0, y=4.0), factor)


def test_f_may_mutate_its_argument(models):
    def f(m):
        m.layers[0].weight[0] *= 3
        m.gains.clear()
        return m.layers.pop(0).weight[0]

    model = models.build(range(12))
    assert dualad.grad(f)(model).layers[0].weight.tolist() == [3, 0]
    assert flat(model).tolist() == list(range(12))


def test_one_array_in_two_places_is_two_inputs():
    x = np.array([1.0, 2.0])
    g, dx = dualad.grad(lambda p, z: np.sum(p.x + 2 * p.y + 3 * z), (0, 1))(Point(x, x), x)
    assert flat((g, dx)).tolist() == [1, 1, 2, 2, 3, 3]


def test_broadcast_and_reused_fields_get_their_own_shape():
    g = dualad.grad(lambda p: np.sum(p.x * p.y + p.x))(Point(np.ones((2, 1)), np.ones(3)))
    assert g == Point.TangentVector(np.full((2, 1), 6.0), np.full(3, 2.0))


def test_a_long_chain_of_steps_takes_constant_memory():
    def peak(steps):
        def f(p):
            for _ in range(steps):
                p = Point(p.x + 0.01 * p.y, p.y - 0.01 * p.x)
            return np.sum(p.x)

        tracemalloc.start()
        try:
            dualad.grad(f, mode="forward")(Point(np.ones(50), np.ones(50)))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(400) < 2 * peak(40) + 100_000


def test_a_long_list_of_structs_takes_one_evaluation():
    calls = []

    def f(points):
        calls.append(1)
        return sum(p.x * p.y for p in points)

    g = dualad.grad(f)([Point(float(i), 1.0) for i in range(10_000)])
    assert len(calls) == 1 and g == [Point.TangentVector(1, i) for i in range(10_000)]


@pytest.fixture
def Oscillator(struct):
    @struct
    class Oscillator:
        stiffness: float
        mass: Annotated[float, dualad.NoDerivative]
        frequency: float = struct.derived()

        def __post_init__(self):
            put(self, "frequency", np.sqrt(self.stiffness / self.mass))

    return Oscillator


def test_derivatives_flow_through_a_derived_field(Oscillator):
    o = Oscillator(stiffness=4.0, mass=1.0)
    assert dualad.grad(lambda o: o.frequency)(o) == Oscillator.TangentVector(0.25)
    assert dualad.hessian(lambda o: o.frequency)(o).stiffness.stiffness == -1 / 32
    value, tangent = dualad.jvp(lambda k: Oscillator(stiffness=k, mass=1.0), (4.0,), (1.0,))
    assert type(value.frequency) is np.float64 and tangent == Oscillator.TangentVector(1.0)


def test_an_outer_derivative_passes_through_a_field_without_one(Oscillator):
    def slope(mass):  # 1 / (4 sqrt(mass))
        return dualad.grad(lambda o: o.frequency)(Oscillator(stiffness=4.0, mass=mass)).stiffness

    assert dualad.grad(slope)(1.0) == -1 / 8


@pytest.mark.parametrize(
    "name, at, culprit",
    [
        ("mass", 1.0, "mass"),
        ("frequency", 2.0, "frequency"),
        ("frequency", 5.0, "frequency"),
        ("stiffness", 4.0, "frequency"),
    ],
)
def test_an_output_cannot_swallow_a_derivative(Oscillator, name, at, culprit):
    def f(x):
        o = Oscillator(stiffness=4.0, mass=1.0)
        put(o, name, x)
        return [o]

    with pytest.raises(dualad.DerivativeLostError, match=rf"\[0\]\.{culprit}"):
        dualad.derivative(f)(at)


def test_a_dual_deep_in_a_static_field_or_an_undeclared_attribute_is_found():
    @dualad.differentiable
    class S:
        counts: dict[str, list[int]]

    def undeclared(x):
        s = S({})
        s.extra = x
        return s

    with pytest.raises(dualad.DerivativeLostError, match="counts.*stop_gradient"):
        dualad.derivative(lambda x: S({"a": [x]}))(1.0)
    with pytest.raises(dualad.DerivativeLostError, match="extra"):
        dualad.derivative(undeclared)(1.0)
    value, _ = dualad.jvp(lambda x: S({"a": [dualad.stop_gradient(x)]}), (1.0,), (1.0,))
    assert value.counts == {"a": [1]}


def test_a_constant_buffer_in_a_static_field_comes_back_plain():
    @dualad.differentiable
    class S:
        mask: Annotated[np.ndarray, dualad.NoDerivative]

    value, _ = dualad.jvp(lambda x: S(np.zeros_like(x)), (np.ones(2),), (np.ones(2),))
    assert type(value.mask) is np.ndarray


def test_a_hook_that_writes_in_place_does_not_change_the_derivative():
    @dualad.differentiable
    class S:
        x: np.ndarray

        def __post_init__(self):
            self.x /= np.sum(self.x)
            self.first = self.x[0]

    s = S(np.ones(2))
    assert_allclose(dualad.grad(lambda s: s.x[0])(s).x, [1, 0])
    assert_allclose(dualad.grad(lambda s: s.first)(s).x, [0.5, -0.5])


@dualad.differentiable
class Factors:
    pivots: np.ndarray

    def __getattr__(self, name):
        if name == "by_getattr":
            return self.pivots[0] * self.pivots[1]
        raise AttributeError(name)

    @property
    def by_property(self):
        return self.pivots[0] * self.pivots[1]

    @functools.cached_property
    def cached(self):
        return self.pivots[0] * self.pivots[1]


@pytest.mark.parametrize("name", ["by_getattr", "by_property", "cached"])
def test_a_value_that_is_no_stored_field(name):
    factors = Factors(np.array([2.0, 3.0]))
    assert getattr(factors, name) == 6
    assert_allclose(dualad.grad(lambda f: getattr(f, name))(factors).pivots, [3, 2])
    value, _ = dualad.jvp(
        lambda f: (f, getattr(f, name)), (factors,), (Factors.TangentVector(np.ones(2)),)
    )
    assert pickle.loads(pickle.dumps(value[0])).cached == 6 and "cached" not in vars(value[0])


def test_the_example_recovers_its_signal(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["struct_model.py"])
    runpy.run_path(Path(__file__).parents[2] / "examples/struct_model.py", run_name="__main__")
    printed = capsys.readouterr().out
    fitted = [float(line.split()[1]) for line in printed.splitlines()[1:]]
    assert_allclose(fitted, [3, 8], atol=0.05)
