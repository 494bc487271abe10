"""What the tests of the compiler's stages share."""

import copy
import sys

import numpy as np
import scipy.sparse
from numpy.testing import assert_allclose

import dualad
from dualad._jit.capture.recorder import Recorder
from dualad._jit.reference import Memory
from dualad._jit.replay.capturing import captured


def points(count=6, shape=5, seed=0):
    return list(np.random.default_rng(seed).normal(size=(count, *np.atleast_1d(shape))))


def assert_same(got, expected, rtol=1e-10):
    assert type(got) is type(expected)
    if scipy.sparse.issparse(expected):
        assert_same(got.toarray(), expected.toarray(), rtol)
    elif isinstance(expected, dict):
        assert_same([*got.items()], [*expected.items()], rtol)
    elif isinstance(expected, tuple | list):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair, rtol)
    elif isinstance(expected, np.ndarray | np.generic | float | complex):
        got, expected = np.asarray(got), np.asarray(expected)
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
        size = abs(expected[np.isfinite(expected)] * 1.0).max(initial=0)
        assert_allclose(got * 1.0, expected * 1.0, rtol=rtol, atol=rtol * size)
    else:
        assert got == expected


def runs_of(f, call):
    """How many times `call` enters the code of `f`."""
    codes = []
    sys.setprofile(lambda frame, event, _: event == "call" and codes.append(frame.f_code))
    try:
        call()
    finally:
        sys.setprofile(None)
    return codes.count(f.__code__)


def assert_agrees(quick, g, arguments, rtol=1e-10):
    """In results, and in what is written to the arguments."""
    for args in arguments:
        args = args if type(args) is tuple else (args,)
        mine, theirs = copy.deepcopy(args), copy.deepcopy(args)
        assert_same(quick(*mine), g(*theirs), rtol)
        assert_same(mine, theirs, rtol)


def assert_replays(f, transform=lambda f: f, arguments=None, rtol=1e-10):
    """After three calls, the compiled transform of f agrees with it and no longer runs it."""
    arguments, g = points() if arguments is None else arguments, transform(f)
    quick = dualad.jit(g)
    assert_agrees(quick, g, arguments, rtol)
    last = copy.deepcopy(arguments[-1] if type(arguments[-1]) is tuple else (arguments[-1],))
    assert not runs_of(f, lambda: quick(*last))
    return quick


def program_of(f, *arrays):
    return captured(lambda inputs: f(*inputs), arrays, Recorder()).program


def outputs_of(program, steps, *arrays):
    """What NumPy makes of these steps in place of the program's own."""
    memory = Memory({buffer: x.flatten() for buffer, x in zip(program.inputs, arrays)})
    memory.run(steps)
    return [memory[buffer] for buffer in program.outputs]


def only_path(quick):
    (entry,) = quick._compiled.entries.values()
    (path,) = entry.paths
    return path


def _window(rng, shape):
    lengths = [max(n - int(rng.integers(3)), 1) for n in shape]

    def place():
        starts = [int(rng.integers(n - m + 1)) for n, m in zip(shape, lengths)]
        return tuple(slice(a, a + m) for a, m in zip(starts, lengths))

    return place


def _move(a, b, rng):
    """One statement on two arrays of one shape, which may write to the first."""
    place, axis = _window(rng, a.shape), int(rng.integers(a.ndim))
    rows = rng.integers(len(a), size=len(a))
    match rng.integers(14):
        case 0:
            a[place()] += 0.3 * b[place()] - 0.2 * b[place()]
        case 1:
            a[place()] = np.sin(a[place()] + b[place()])
        case 2:
            a[place()] -= 0.5 * a[place()]
        case 3:
            a = a - np.mean(a * b, axis, keepdims=True)
        case 4:
            a = np.cumsum(np.flip(b, axis), axis) / a.shape[axis]
        case 5:
            a = np.tanh(a[rows] * b)
        case 6:
            np.add.at(a, rows, 0.2 * b)
        case 7:
            a = np.where(a > 0.3, b, np.exp(-a * a))
        case 8:
            a = np.roll(a, 2, axis) / (2 + b * b)
        case 9:
            a = np.tanh((a @ b * b if a.ndim == 1 else a @ b.mT @ b) / b.size)
        case 10:
            a[::2] *= b[::-1][::2]
        case 11:
            for i in range(1, min(len(a), 6)):
                a[i] = 0.5 * a[i - 1] + b[-i]
        case 12:
            a = np.max(np.sin(b + rng.normal(size=b.shape)), axis, keepdims=True) * a
        case 13:
            a = np.concatenate([b[1:], a[:1]]).copy("F")
    return a


SHAPES = [(3,), (13,), (64,), (301,), (3, 4), (50, 3), (2, 40), (19, 21), (3, 3, 35), (9, 10, 11)]


def random_function(seed, length=10):
    """A function of loops, views, writes, gathers and sums, and the shape that it takes."""
    shape = SHAPES[seed % len(SHAPES)]

    def f(x):
        rng, pool = np.random.default_rng(seed), [x.copy(), np.cos(x), np.zeros_like(x)]
        for _ in range(length):
            i, j = rng.integers(3, size=2)
            pool[i] = _move(pool[i], pool[j], rng)
        return np.sum(pool[0] * pool[1] + np.sin(pool[2]))

    return f, shape
