import copy
import dataclasses
import functools
import math
import pickle
import threading
from typing import Annotated

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from oracle import STORAGES, storage

import dualad
from dualad.testing import check_derivatives

X = np.array([0.5, -1.0, 2.0])


def with_jvp(f, rule):
    f = dualad.custom_derivative(f)
    f.defjvp(rule)
    return f


def with_vjp(f, rule):
    f = dualad.custom_derivative(f)
    f.defvjp(rule)
    return f


def compiled_sin(x):
    return np.reshape([math.sin(v) for v in np.ravel(x)], np.shape(x))[()]


def sin_by(kind, change=lambda d: d):
    """sin with a rule; `change` is a way of writing the identity on a tangent."""
    f = dualad.custom_derivative(compiled_sin)
    if kind == "jvp":
        f.defjvp(lambda p, t: (f(p[0]), np.cos(p[0]) * change(t[0])))
    else:
        f.defvjp(lambda x: (f(x), lambda c: (np.cos(x) * change(c),)))
    return f


def through_a_buffer(d):
    out = np.zeros(np.shape(d))
    out[...] = d
    return out


def by_iteration(d):
    total = 0 * d
    while np.sum(abs(d - total)) > 1e-14:
        total = total + 0.9 * (d - total)
    return total


LOOKS = [
    through_a_buffer,
    by_iteration,
    lambda d: d if np.any(d) else 0 * d,
    lambda d: np.maximum(d, 0) + np.minimum(d, 0),
    lambda d: np.sign(d) * np.sqrt(d * d),
    lambda d: np.where(d > 0, d, d),
    lambda d: d if np.max(d) > 0 or np.min(d) < 0 else 0 * d,
    lambda d: dualad.stop_gradient(d),
]
KINDS = pytest.mark.parametrize("kind", ["jvp", "vjp"])


@KINDS
@pytest.mark.parametrize("change", LOOKS)
@pytest.mark.parametrize("x", [0.3, X])
def test_a_rule_on_plain_arrays_serves_every_first_order_transform(kind, change, x):
    f = sin_by(kind, change)
    check_derivatives(f, (x,))
    for name in STORAGES:
        with storage(name):
            jacobian = dualad.jacobian(lambda z: f(z[:3] * z[3]), sparse=True)(np.append(X, 1))
        assert_allclose(jacobian.toarray(), np.cos(X)[:, None] * np.c_[np.eye(3), X], atol=1e-13)
    with pytest.raises(dualad.DerivativeLostError, match="(?s)sin_by.*first derivatives only"):
        dualad.hessian(f)(x)


@KINDS
def test_a_numpy_rule_nests(kind):
    for name in STORAGES:
        with storage(name):
            check_derivatives(sin_by(kind), (X,), order=2)
            assert_allclose(dualad.hessian(sin_by(kind))(X)[1, 1, 1], np.sin(1))
    assert_allclose(dualad.derivative(sin_by(kind), order=3)(0.3), -np.cos(0.3))


@KINDS
def test_a_numpy_rule_runs_once_for_a_large_input(kind):
    calls = []
    f = sin_by(kind, lambda d: calls.append(1) or d)
    x = np.linspace(0, 1, 100_000)
    assert_allclose(dualad.grad(lambda x: np.sum(f(x) ** 2))(x), np.sin(2 * x))
    assert dualad.jacobian(f, sparse=True)(x).nnz == len(x) and len(calls) == 2


def test_what_a_rule_is_given():
    seen = []

    def rule(primals, tangents):
        seen[:] = copy.deepcopy([primals, tangents])
        return primals[0] * 2, float(tangents[0]) * 2

    f = with_jvp(lambda x, c, n, index, name="a", *more, scale=1.0: x * 2, rule)
    assert dualad.grad(lambda x: f(x, X, 3, np.arange(2), "b", print, scale=2.0))(1.0) == 2
    primals, tangents = seen
    assert [type(p) for p in primals[:5]] == [np.float64, np.ndarray, int, np.ndarray, str]
    assert tangents[0] == 1 and tangents[1].tolist() == [0, 0, 0]
    assert tangents[2:] == (None, None, None, None, 0.0)


@KINDS
@pytest.mark.parametrize("change", [lambda d: d, through_a_buffer])
def test_a_rule_gets_copies_and_its_results_are_copied(kind, change):
    kept = np.zeros(3)

    def scribble(x, c, d):
        d *= c
        c *= 0
        return change(d)

    def value(x, c):
        kept[:] = x * c
        x *= 0
        return kept

    if kind == "jvp":
        f = with_jvp(np.multiply, lambda p, t: (value(*p), scribble(*p, t[0])))
    else:
        f = with_vjp(np.multiply, lambda x, c: (value(x, c), lambda d: (scribble(x, c, d), None)))
    c = np.array([1.0, 2.0, 3.0])
    y, jacobian = dualad.value_and_jacobian(lambda x: f(x, c) + f(2 * x, c) + x)(X)
    assert_allclose([y, *jacobian], [3 * X * c + X, *np.diag([4, 7, 10])])


@KINDS
def test_trees_in_and_out(kind):
    @dualad.custom_derivative
    def f(p):
        return {"y": p["a"] * p["b"], "steps": 4}

    if kind == "jvp":
        f.defjvp(
            lambda p, t: (
                f(*p),
                {"y": t[0]["a"] * p[0]["b"] + p[0]["a"] * t[0]["b"], "steps": None},
            )
        )
    else:
        f.defvjp(lambda p: (f(p), lambda c: ({"a": c["y"] * p["b"], "b": c["y"] @ p["a"]},)))
    check_derivatives(f, ({"a": X, "b": 2.0},), order=2)
    assert dualad.grad(lambda b: sum(f({"a": X, "b": b})["y"][i] for i in range(3)))(1.0) == 1.5
    assert dualad.grad(lambda b: b * len(range(f({"a": X, "b": b})["steps"])))(1.0) == 4


def test_the_narrowest_rule_wins_and_the_body_is_the_last_resort():
    @dualad.custom_derivative
    def f(x, y, z):
        return x + y + z

    @f.defjvp(wrt=("x", "y"))
    def _(primals, tangents):
        assert tangents[2] is None
        return f(*primals), 10 * (tangents[0] + tangents[1])

    @f.defvjp(wrt="x")
    def _(x, y, z):
        return f(x, y, z), lambda c: (100 * c, None, None)

    slopes = [dualad.grad(f, n)(1.0, 1.0, 1.0) for n in (0, 1, 2, (0, 1), (0, 2))]
    assert slopes == [100, 10, 1, (10, 10), (1, 1)]
    with pytest.raises(ValueError, match="wrt"):
        f.defjvp(wrt="w")


@dualad.differentiable
@dataclasses.dataclass(frozen=True, init=False)
class Scaler:
    gain: float

    @dualad.custom_derivative
    def __init__(self, root):
        object.__setattr__(self, "gain", math.pow(root, 2))

    @__init__.defjvp
    def _init_jvp(primals, tangents):
        (cls, root), (_, droot) = primals, tangents
        return cls(root), cls.TangentVector(gain=2 * root * droot)

    @dualad.custom_derivative
    def apply(self, x):
        return self.gain * x

    @apply.defvjp
    def _apply_vjp(self, x):
        return self.apply(x), lambda c: (Scaler.TangentVector(gain=c * x), 7 * c)

    @functools.cached_property
    def double(self):
        return 2 * self.gain


class Shifted(Scaler):
    def __init__(self, root):
        super().__init__(root + 1)

    def apply(self, x):
        return 3 * x


def test_initializers_methods_and_overrides():
    assert dualad.grad(lambda r: Scaler(root=r).double)(3.0) == 12
    assert dualad.hessian(lambda r: Shifted(r).gain ** 2)(1.0) == 48
    assert dualad.grad(Scaler(2.0).apply)(1.0) == 7
    assert dualad.grad(Shifted(2.0).apply)(1.0) == 3
    assert dualad.grad(lambda r: Scaler(r).apply(5.0))(3.0) == 30
    assert pickle.loads(pickle.dumps(Scaler.apply)) is Scaler.apply


@pytest.mark.parametrize(
    "attach, rule, message",
    [
        (with_jvp, lambda p, t: p[0], r"\(value, tangent\)"),
        (with_jvp, lambda p, t: (p[0], t[0][:2]), r"shape \(2,\)"),
        (with_jvp, lambda p, t: (p[0], {"x": t[0]}), "number or an array"),
        (with_jvp, lambda p, t: (p[0], t[0] + 1), "not linear"),
        (with_vjp, lambda x: (x, x), "function"),
        (with_vjp, lambda x: (x, lambda c: c), "tuple"),
        (with_vjp, lambda x: (x, lambda c: (c[:2],)), r"shape \(2,\)"),
        (with_vjp, lambda x: (x, lambda c: (None,)), "returns None for x"),
        (with_vjp, lambda x: (1j * x, lambda c: (c,)), "defjvp"),
    ],
)
def test_a_rule_of_the_wrong_form_is_named(attach, rule, message):
    with pytest.raises((TypeError, ValueError), match=f"rule <lambda>.*{message}"):
        dualad.jacobian(attach(lambda x: x, rule))(X)


def test_an_error_in_a_rule_reaches_the_caller_as_itself():
    with pytest.raises(ZeroDivisionError):
        dualad.grad(with_jvp(lambda x: x, lambda p, t: 1 / 0))(1.0)


@pytest.mark.parametrize("use", [lambda c, d: c * d, lambda c, d: math.sin(c) * d])
@KINDS
def test_a_varying_value_in_a_closure_is_refused(kind, use):
    def f(c):
        return sin_by(kind, lambda d: use(c, d))(c)

    with pytest.raises(dualad.DerivativeLostError, match="closure"):
        dualad.grad(f)(1.0)


def test_a_body_that_writes_to_its_argument_is_refused():
    @dualad.custom_derivative
    def kernel(x, work):
        work[:] = np.exp(x)
        return work.sum()

    kernel.defjvp(lambda p, t: (kernel(*p), p[1] @ t[0]))
    with pytest.raises(ValueError, match="kernel writes to an argument"):
        dualad.grad(kernel)(X, np.zeros(3))


def test_a_rule_whose_value_changes_between_directions_is_refused(rng):
    f = with_jvp(np.sin, lambda p, t: (rng.random(3), through_a_buffer(t[0])))
    with pytest.raises(RuntimeError, match="rule .* not deterministic"):
        dualad.jacobian(f)(X)


@KINDS
def test_a_rule_may_ask_for_an_ndarray(kind):
    f = sin_by(kind, lambda d: d if isinstance(d, np.ndarray) else np.zeros(3))
    assert_allclose(dualad.jacobian(f)(X), np.diag(np.cos(X)))


@KINDS
def test_an_infinite_tangent_stays_in_its_entry(kind):
    jacobian = dualad.jacobian(lambda x: sin_by(kind)(np.sqrt(x))[1])(np.array([0.0, 1.0]))
    assert_allclose(jacobian, [0, np.cos(1) / 2])


def test_work_inside_a_rule_can_cut_the_job():
    f = with_jvp(np.cumsum, lambda p, t: (np.cumsum(p[0]), np.cumsum(t[0])))
    with pytest.warns(dualad.DenseFallbackWarning, match="test_custom.py"):
        g = dualad.grad(lambda x: np.cumsum(f(x) ** 2)[-1], mode="forward", max_memory=2**18)(
            np.ones(300)
        )
    assert g[-1] == 600


class Gain:
    def __init__(self):
        self.values, self.sign, self.lock = np.ones(20), 1.0, threading.Lock()

    def __matmul__(self, x):
        return self.sign * self.values * x


@dualad.differentiable
class Drive:
    x: np.ndarray
    operator: Annotated[object, dualad.NoDerivative]


def test_a_pullback_sees_a_structured_array_as_it_was():
    @dualad.custom_derivative
    def scaled(x, table):
        return table["gain"] * x

    scaled.defvjp(lambda x, table: (scaled(x, table), lambda g: (table["gain"] * g, None)))

    def f(x):
        table = np.zeros(2, [("gain", float)])
        for table["gain"] in 1.0, 2.0, 3.0:
            x = scaled(x, table)
        return x.sum()

    assert_allclose(dualad.grad(f, mode="reverse")(np.ones(2)), [6, 6])


@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize(
    "make, change",
    [
        (lambda: scipy.sparse.eye_array(20, format="csc"), lambda a, k: a.data.fill(k)),
        (lambda: scipy.sparse.eye_array(20, format="lil"), lambda a, k: a.setdiag(k)),
        (Gain, lambda a, k: a.values.fill(k)),
        (Gain, lambda a, k: setattr(a, "sign", k)),
    ],
)
def test_a_pullback_sees_an_object_as_it_was(make, change, inside):
    @dualad.custom_derivative
    def product(drive, operator):
        return (drive.operator if inside else operator) @ drive.x

    @product.defvjp
    def _(drive, operator):
        a = drive.operator if inside else operator
        return a @ drive.x, lambda g: (Drive.TangentVector(a @ np.asarray(g)), None)

    def f(x):
        operator = make()
        for k in 1.0, 2.0, 3.0:
            change(operator, k)
            x = product(Drive(x, operator), None if inside else operator)
        return x[:2]

    assert_allclose(dualad.jacobian(f, mode="reverse")(np.ones(20)), 6 * np.eye(2, 20))
