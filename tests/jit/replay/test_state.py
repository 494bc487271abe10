"""What a function reads by name is checked at every call, and what it changes is never frozen."""

import collections
import contextlib
import contextvars
import ctypes
import dataclasses
import decimal
import enum
import functools
import gc
import itertools
import logging
import os
import random
import sqlite3
import sys
import threading
import time
import types
import warnings
import weakref

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from compiling import assert_agrees, assert_replays, assert_same, points, runs_of

import dualad
import dualad.scipy.interpolate

GAIN = 2.0


class Model:
    __slots__ = ("rate", "__dict__", "__weakref__")
    offset = 1.0

    def __init__(self):
        self.rate, self.history, self.table = 2.0, [], {"a": [np.ones(5)]}

    @property
    def twice(self):
        return 2 * self.rate

    def __getitem__(self, key):
        return self.table[key][0] * GAIN


@dataclasses.dataclass
class Settings:
    scale: float = 2.0
    step: int = 0


@dualad.differentiable
class Amplifier:
    gain: float


def readers(patch):
    struct, slope = Amplifier(2.0), Amplifier.TangentVector(2.0)
    record, space = Settings(), types.SimpleNamespace(scale=2.0)

    def matching(x):
        match record:
            case Settings(factor):
                return factor * x

    model, data, queue = Model(), np.ones((5, 5)), collections.deque([1.0])
    frame, matrix = pd.DataFrame(data.copy()), scipy.sparse.eye_array(5, format="csr")
    spline = dualad.scipy.interpolate.CubicSpline([-9, 0, 9], [1.0, 2, 0])
    objects, scaled = np.array([1.0, "a"], object), functools.partial(np.multiply, data[0])
    inner = dualad.jit(lambda x: GAIN * x)
    patch.setenv("DUALAD_GAIN", "2")
    local, variable, link = threading.local(), contextvars.ContextVar("gain"), weakref.ref(model)
    local.gain, settings = 2.0, types.ModuleType("dualad_settings")
    settings.gain = 2.0
    patch.setitem(sys.modules, "dualad_settings", settings)

    def importing(x):
        from dualad_settings import gain

        return gain * x

    class Other(Model):
        __slots__, offset = (), 3.0

    def marked(x):
        return getattr(marked, "gain", 2.0) * x

    gains, number = {"a": 2.0}, (ctypes.c_double * 1)(2.0)
    values, swapped = gains.values(), type("Swapped", (), {"gain": 2.0})()
    unit, level = enum.Enum("Unit", "INCH").INCH, enum.IntEnum("Level", "LOW").LOW
    unit.gain = level.gain = 2.0
    return {
        "enum": (lambda x: unit.gain * x, lambda: setattr(unit, "gain", 3.0)),
        "int-enum": (lambda x: level.gain * x, lambda: setattr(level, "gain", 3.0)),
        "decimal": (
            lambda x: float(decimal.Decimal(1) / 3) * x,
            lambda: patch.setattr(decimal.getcontext(), "prec", 2),
        ),
        "patched-numpy": (lambda x: np.arctan(x), lambda: patch.setattr(np, "arctan", np.sin)),
        "patched-submodule": (
            lambda x: np.fft.fftshift(x),
            lambda: patch.setattr(np.fft, "fftshift", np.flip),
        ),
        "pattern": (matching, lambda: setattr(record, "scale", 3.0)),
        "all-fields": (
            lambda x: dataclasses.astuple(record)[0] * x,
            lambda: setattr(record, "scale", 3.0),
        ),
        "struct": (lambda x: dualad.ravel(struct)[0] * x, lambda: setattr(struct, "gain", 3.0)),
        "tangent": (lambda x: dualad.ravel(-slope)[0] * x, lambda: setattr(slope, "gain", 3.0)),
        "namespace": (lambda x: space.scale * x, lambda: setattr(space, "scale", 3.0)),
        "other-class": (lambda x: model.offset * x, lambda: setattr(model, "__class__", Other)),
        "other-dict": (
            lambda x: swapped.gain * x,
            lambda: setattr(swapped, "__dict__", {"gain": 3.0}),
        ),
        "new-on-a-function": (marked, lambda: setattr(marked, "gain", 3.0)),
        "new-in-a-module": (
            lambda x: getattr(settings, "rate", 2.0) * x,
            lambda: setattr(settings, "rate", 3.0),
        ),
        "over-a-builtin": (lambda x: max(2, 3) * x, lambda: patch.setitem(globals(), "max", min)),
        "in-a-query": (
            lambda x: pd.eval("GAIN") * x,
            lambda: patch.setitem(globals(), "GAIN", 3.0),
        ),
        "dict-view": (lambda x: sum(values) * x, lambda: gains.update(a=3.0)),
        "c-memory": (lambda x: number[0] * x, lambda: number.__setitem__(0, 3.0)),
        "getenv": (
            lambda x: float(os.getenv("DUALAD_GAIN")) * x,
            lambda: patch.setenv("DUALAD_GAIN", "3"),
        ),
        "import": (importing, lambda: setattr(settings, "gain", 3.0)),
        "thread": (lambda x: local.gain * x, lambda: setattr(local, "gain", 3.0)),
        "context": (lambda x: variable.get(2.0) * x, lambda: variable.set(3.0)),
        "weak": (lambda x: link().rate * x, lambda: setattr(model, "rate", 3.0)),
        "global": (lambda x: GAIN * x, lambda: patch.setitem(globals(), "GAIN", 3.0)),
        "signed-zero": (lambda x: np.copysign(x, queue[0] * 0), lambda: queue.__setitem__(0, -1.0)),
        "by-a-dunder": (lambda x: model["a"] * x, lambda: patch.setitem(globals(), "GAIN", 3.0)),
        "by-a-jitted-helper": (lambda x: inner(x), lambda: patch.setitem(globals(), "GAIN", 3.0)),
        "slot": (lambda x: model.twice * x, lambda: setattr(model, "rate", 3.0)),
        "class": (lambda x: model.offset * x, lambda: patch.setattr(Model, "offset", 3.0)),
        "shadowed": (lambda x: model.offset * x, lambda: setattr(model, "offset", 3.0)),
        "computed-name": (
            lambda x: getattr(model, "ra" + "te".lower()) * x,
            lambda: setattr(model, "rate", 3.0),
        ),
        "nested": (lambda x: model.table["a"][0] * x, lambda: model.table["a"][0].fill(3)),
        "column": (lambda x, column=data[:, 1]: column * x, lambda: data.fill(3)),
        "partial": (lambda x: scaled(x), lambda: data.fill(3)),
        "objects": (lambda x: objects[0] * x, lambda: objects.__setitem__(0, 3.0)),
        "frame": (lambda x: frame[1].to_numpy() * x, lambda: frame.iloc.__setitem__((2, 1), 3.0)),
        "sparse": (lambda x: matrix @ x, lambda: matrix.data.fill(3)),
        "spline": (lambda x: spline(x), lambda: spline.c.fill(3)),
        "environment": (
            lambda x: float(os.environ["DUALAD_GAIN"]) * x,
            lambda: patch.setenv("DUALAD_GAIN", "3"),
        ),
    }


with pytest.MonkeyPatch.context() as _patch:
    READERS = [*readers(_patch)]


@pytest.mark.parametrize("name", READERS)
def test_a_change_is_seen_and_captured(name, monkeypatch):
    f, change = readers(monkeypatch)[name]
    quick = assert_replays(f, dualad.jacobian)
    before = quick(points()[0])
    change()
    assert_agrees(quick, dualad.jacobian(f), points())
    assert not np.array_equal(quick(points()[0]), before)
    assert not runs_of(f, lambda: quick(points()[0]))


@pytest.mark.parametrize("place", [0, 600_000, -1])
def test_a_change_anywhere_in_a_large_array(place):
    data = np.zeros(1_100_001)
    quick = assert_replays(lambda x: x * data[place])
    data[place] = 2.0
    assert_same(quick(np.ones(5)), np.full(5, 2.0))


def test_an_enum_among_the_arguments_has_state():
    unit = enum.Enum("Unit", "INCH").INCH
    quick = dualad.jit(lambda x, unit: unit.gain * x)
    for unit.gain in 2.0, 2.0, 2.0, 2.0, 3.0:
        assert quick(1.0, unit) == unit.gain


def test_what_is_not_read_may_change(monkeypatch):
    monkeypatch.setitem(globals(), "twice", 0.0)
    model, log = Model(), logging.getLogger("dualad.test")

    def f(x):
        log.debug("step")
        return model.twice * x.copy()

    quick = assert_replays(f)
    monkeypatch.setitem(globals(), "twice", 1.0)
    assert not runs_of(f, lambda: quick(points()[0]))
    model.history.append(1)
    model.rate = float("2")
    assert not runs_of(f, lambda: quick(points()[0]))


@pytest.mark.parametrize("kind", [Settings, types.SimpleNamespace])
def test_other_fields_may_change_and_a_log_may_be_open(kind, tmp_path):
    record = kind(scale=2.0, step=0)
    with open(tmp_path / "log", "w") as log:

        def f(x):
            return record.scale * x if x[0] < 50 else print("far", file=log)

        quick = assert_replays(f)
        record.step += 1
        assert not runs_of(f, lambda: quick(points()[0]))
        for _ in range(4):
            quick(np.full(5, 60.0))
    assert (tmp_path / "log").read_text() == "far\n" * 4


def test_state_that_keeps_changing_is_named():
    weights = np.ones(5)
    quick = dualad.jit(lambda x: weights * x)
    with pytest.warns(dualad.JitFallbackWarning, match="`weights` keeps changing") as caught:
        for weights[0] in range(120):
            assert quick(np.ones(5))[0] == weights[0]
    assert len(caught) == 1


def effects():
    rng, count, box = np.random.default_rng(0), itertools.count(), types.SimpleNamespace(n=0)
    cache, legacy = {}, random.Random(0)

    def counting(x):
        box.n += 1
        return box.n * x

    def reseeding(x):
        np.random.seed(0)
        return np.random.rand() * x

    def querying(x):
        with contextlib.closing(sqlite3.connect(":memory:")) as table:
            return x * table.execute("select 2").fetchone()[0]

    def warning(x):
        warnings.warn("careful", ResourceWarning, stacklevel=1)
        return x

    return {
        "generator": (lambda x: x + rng.normal(), "`rng`"),
        "python-generator": (lambda x: x + legacy.gauss(0, 1), "`legacy"),
        "iterator": (lambda x: x * next(count), "`count`"),
        "attribute": (counting, "`box.n`"),
        "cache": (lambda x: cache.setdefault(x.tobytes(), 2 * x), "`cache`"),
        "reseeding": (reseeding, "draws"),
        "rare-draw": (lambda x: x * (np.random.default_rng().random() > 1e-30), "draws"),
        "date": (lambda x: x * (time.gmtime().tm_year > 0), "clock"),
        "database": (querying, "reads from outside"),
        "clock": (lambda x: x * (time.time() > 0), "clock"),
        "printing": (lambda x: print(end="", file=sys.stderr) or x, "prints"),
        "warning": (warning, "warns"),
    }


@pytest.mark.parametrize("name", effects())
def test_a_function_with_effects_runs_once_a_call(name):
    (f, cause), (twin, _) = effects()[name], effects()[name]
    quick = dualad.jit(f)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert_agrees(quick, twin, points())
        assert runs_of(f, lambda: quick(points()[0])) == 1
    (warning,) = [w for w in caught if w.category is dualad.JitFallbackWarning]
    assert cause in str(warning.message) and warning.filename in (
        __file__,
        sys.modules["compiling"].__file__,
    )


def test_an_effect_on_a_rare_branch_spares_the_others(capsys):
    def f(x):
        if x[0] > 50:
            print("far")
        return 2 * x

    quick = assert_replays(f)
    quick(np.full(5, 60.0))
    assert capsys.readouterr().out == "far\n" and not runs_of(f, lambda: quick(np.ones(5)))


def test_a_capture_leaves_nothing_behind():
    box, x = types.SimpleNamespace(last=None), np.ones(3)

    def f(x):
        box.last = x
        return 2 * x

    quick = dualad.jit(f)
    with pytest.warns(dualad.JitFallbackWarning, match="keeps a value"):
        for _ in range(4):
            assert_same(quick(x), 2 * x)
            assert box.last is x


def test_a_field_that_is_set_to_what_it_held_is_still_set():
    def f(box, x):
        box.time = 0.0
        return 2 * x

    quick, box = dualad.jit(f), types.SimpleNamespace(time=1.0)
    with pytest.warns(dualad.JitFallbackWarning, match="a field"):
        for x in points():
            quick(box, x)
    box.time = 5.0
    quick(box, x)
    assert box.time == 0


def test_arguments_that_only_identity_or_type_tells_apart():
    x = points()[0]
    quick = assert_replays(kernel := lambda a, b: a * b + (a is b), arguments=[(x, -x)] * 4)
    assert_same(quick(x, x), kernel(x, x))
    quick = assert_replays(product := lambda a, b: a * b, arguments=[(x, x)] * 4)
    assert not runs_of(product, lambda: quick(x, -x))
    keys = dualad.jit(lambda table: [*table])
    assert [type(keys({key: x})[0]) for key in [1] * 4 + [1.0]] == [int] * 4 + [float]


def test_a_scalar_that_must_be_itself_gets_its_own_program():
    @functools.lru_cache(maxsize=1)
    def decay(dt):
        return np.exp(-dt * np.arange(5))

    def f(x, dt, seed):
        return decay(dt) * decay(2 * dt) @ x**2 * np.random.default_rng(seed).random()

    calls = [
        (x, dt, np.int64(seed)) for dt, seed in [(0.1, 0), (0.2, 0), (0.2, 1)] for x in points()
    ]
    assert_replays(f, dualad.grad, calls)


def test_labels_from_an_array_share_a_program():
    labels, xs = np.array(["a", "b"] * 100), np.arange(200.0)
    got = dualad.vmap(lambda label, x: x if label == "a" else -x)(labels, xs)
    assert_same(got, np.where(labels == "a", xs, -xs))


def test_an_archive_and_a_result_that_cannot_be_compared(tmp_path):
    np.savez(tmp_path / "data.npz", gain=2.0)
    with np.load(tmp_path / "data.npz") as data, pytest.warns(dualad.JitFallbackWarning):
        assert_agrees(dualad.jit(lambda x: data["gain"] * x), lambda x: 2 * x, points())
    quick = dualad.jit(lambda x: pd.DataFrame({"twice": 2 * x}))
    with pytest.warns(dualad.JitFallbackWarning):
        for x in points():
            assert_same(quick(x).twice.to_numpy(), 2 * x)


def test_a_rule_on_a_constructor():
    @dualad.differentiable
    class Circle:
        area: float

        @dualad.custom_derivative
        def __init__(self, radius):
            self.area = np.pi * float(radius) ** 2

        @__init__.defvjp
        def _(cls, radius):
            return cls(radius), lambda t: (None, 2 * np.pi * radius * t.area)

    assert_replays(lambda x: Circle(x[0]).area * x[1], dualad.value_and_grad)


def test_a_generator_that_is_seeded_inside_is_no_effect():
    assert_replays(lambda x: x * np.random.RandomState(0).rand(5) + random.Random(1).random())


def test_the_collector_is_no_effect():
    def f(x):
        gc.collect(0)
        return 2 * x

    gc.callbacks.append(clock := lambda *_: time.time())
    try:
        assert_replays(f)
    finally:
        gc.callbacks.remove(clock)
