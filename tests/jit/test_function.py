"""`jit` as an ordinary function."""

import dataclasses
import gc
import inspect
import math
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from compiling import assert_agrees, assert_replays, assert_same, points, runs_of

import dualad
from dualad._dual.context import state
from dualad._jit.native import table
from dualad._jit.replay import capturing, compiled


def loss(x, scale=2.0, *, power=2):
    return scale * np.sum(np.sin(x) ** power)


@dualad.jit
def decorated(x):
    return 2 * x


def test_keywords_and_python_numbers():
    quick, g = dualad.jit(dualad.grad(loss)), dualad.grad(loss)
    assert inspect.signature(quick) == inspect.signature(loss)
    for x, power in zip(points(8), [2] * 4 + [3] * 4):
        assert_same(quick(x, scale=float(x[0]), power=power), g(x, scale=float(x[0]), power=power))
    assert not runs_of(loss, lambda: quick(x, scale=0.1, power=2))


GRID = np.arange(6000.0).reshape(60, 100) / 1000
LAYOUTS = {
    "fortran": lambda x: x.copy("F"),
    "backwards": lambda x: x[::-1, ::-2],
    "broadcast": lambda x: np.broadcast_to(x[0], x.shape),
    "swapped-bytes": lambda x: x.astype(">f8"),
    "field": lambda x: np.rec.fromarrays([x, x > 0]).view(np.ndarray)["f0"],
    "integers": lambda x: (9 * x).astype(np.int16),
    "complex": lambda x: (x + 1j).T,
    "empty": lambda x: x[:0],
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("rows", [2, 60])
def test_data_as_users_hold_it(layout, rows):
    def f(x):
        return np.cumsum(x * 1.5, 1), x.sum(0) / 2

    quick = dualad.jit(f)
    for k in range(4):
        x = layout(GRID[:rows] + k)
        assert_same(quick(x), f(x))
    assert not runs_of(f, lambda: quick(x))


def test_writes_to_arguments():
    @dataclasses.dataclass
    class Particle:
        position: np.ndarray
        speed: np.ndarray

    def push(particle):
        particle.position += particle.speed

    quick, particle = dualad.jit(push), Particle(np.zeros(3), np.ones(3))
    assert runs_of(push, lambda: [quick(particle) for _ in range(9)]) <= 4
    assert particle.position.tolist() == [9, 9, 9]
    particle.speed = particle.position
    quick(particle)
    assert particle.speed.tolist() == [18, 18, 18]
    particle.position.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        quick(Particle(particle.position, np.ones(3)))


@pytest.mark.parametrize("size", [3, 5000])
def test_the_caller_owns_the_results(size):
    quick = assert_replays(lambda x: (x[:], 2 * x, 2 * x, np.ones(2)), arguments=points(3, size))
    x = points(1, size)[0]
    results = [x, *quick(x), *quick(x)]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(results) for b in results[:i])


def test_forms_are_bounded_and_then_given_up():
    quick = dualad.jit(np.sum)
    with pytest.warns(dualad.JitFallbackWarning, match="shapes"):
        for n in range(120):
            assert quick(np.ones(n)) == n
            assert len(quick._compiled.entries) <= compiled._MOST_FORMS


def test_a_loop_that_is_too_long_names_the_way_out(monkeypatch):
    monkeypatch.setattr("dualad._jit.capture.recorder.MOST_STEPS", 100)
    quick = dualad.jit(lambda x: sum(x[0] * k for k in range(200)))
    with pytest.warns(dualad.JitFallbackWarning, match="one step of it"):
        assert [quick(np.ones(1)) for _ in range(4)] == [19900] * 4


@pytest.mark.parametrize("where, name", [(capturing, "copied"), (table, "Library")])
def test_an_interrupt_leaves_nothing_behind(where, name, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    g = dualad.grad(loss)
    quick = dualad.jit(g)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(where, name, interrupt)
        [*map(quick, points())]
    assert gc.isenabled() and not (state.capture or state.active or sys.getprofile())
    assert_agrees(quick, g, points())
    assert not runs_of(loss, lambda: quick(points()[0]))


def test_threads_share_one_function():
    g, arguments = dualad.grad(loss), points(200, 3000)
    with ThreadPoolExecutor(6) as pool:
        assert_same([*pool.map(dualad.jit(g), arguments)], [*map(g, arguments)])


def test_pickles_and_methods():
    class Spring:
        stiffness = 2.0

        @dualad.jit
        def force(self, x):
            return self.stiffness * x

    assert_agrees(Spring().force, decorated, points())
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    assert_agrees(pickle.loads(pickle.dumps(assert_replays(loss))), loss, points())


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
def test_a_fork_after_threads_have_helped():
    script = """
import os, warnings, dualad, numpy as np
warnings.simplefilter("error")
quick, x = dualad.jit(lambda x: np.sin(x).sum()), np.ones(10**6)
values = [quick(x) for _ in range(4)]
if not os.fork():
    os._exit(int(quick(x) != values[-1]))
print(os.wait()[1], quick(x) == values[-1])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == [
        "0",
        "True",
    ]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
def test_a_fork_before_any_thread_prints_nothing():
    script = "import os, dualad; dualad.jit(abs); os.fork() and os.wait()"
    assert not subprocess.check_output([sys.executable, "-c", script], stderr=subprocess.STDOUT)


@pytest.mark.parametrize("make", [dualad.jit, dualad.vmap])
def test_without_llvmlite_the_extra_is_named(make, monkeypatch):
    with pytest.raises(TypeError, match="needs a function"):
        make(3)
    monkeypatch.setitem(sys.modules, "llvmlite", None)
    with pytest.raises(ImportError, match=r"dualad\[jit\]"):
        make(loss)


@dualad.differentiable
class Line:
    slope: float
    offsets: np.ndarray


def test_structs_are_ravelled_and_moved():
    def step(line):
        flat, unravel = dualad.ravel(dualad.grad(lambda m: m.slope * m.offsets @ m.offsets)(line))
        return vars(dualad.move(line, by=unravel(-0.1 * flat)))

    lines = [Line(float(x[0]), x) for x in points()]
    quick = dualad.jit(step)
    assert_same([*map(quick, lines)], [*map(step, lines)])
    assert not runs_of(step, lambda: quick(Line(9.0, np.ones(5))))


def converting(x, dt):
    x, out = np.asarray(x, dtype=float), np.zeros(3)
    for i in range(3):
        out[i] = float(x[i]) * math.sqrt(dt)
    return np.array([x[0] * x[1], out[2]]), out


def test_plain_numpy_and_math_need_no_rewriting():
    before = dict(globals())
    assert_replays(converting, arguments=[(x, float(x @ x)) for x in points()])
    assert globals() == before
