"""Judging compiled code by plain NumPy, at points that are nothing like the captured one.

A case is a line of Python. Each name in `KINDS` that it uses is an argument of that kind.
DUALAD_SEED picks other points.
"""

import ast
import copy
import os
import warnings

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from replays import HAS_COMPILER, Replay, fresh, is_sampled

import dualad

# How the entries are drawn. A program is captured at the first.
FLOATS = {
    "usual": lambda r, shape: r.uniform(0.2, 0.9, shape),
    "signed": lambda r, shape: r.normal(0, 3, shape),
    "tied": lambda r, shape: r.choice([-1.0, -0.0, 0.0, 1.0, 2.0, 0.5], shape),
    "equal": lambda r, shape: np.full(shape, r.choice([0.0, 1.0])),
    "nan": lambda r, shape: np.where(_one(r, shape), np.nan, r.uniform(0.2, 0.9, shape)),
    "inf": lambda r, shape: np.where(_one(r, shape), np.inf, r.uniform(0.2, 0.9, shape)),
    "wild": lambda r, shape: r.choice([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -2.5], shape),
    "huge": lambda r, shape: r.uniform(0.5, 1, shape) * 1e300,
    "tiny": lambda r, shape: r.uniform(0.5, 1, shape) * 1e-300,
}


def _one(r, shape):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape) == r.integers(np.prod(shape))


def _integers(r, point, shape, dtype):
    limits = np.iinfo(dtype)
    if point in ("wild", "huge"):
        return r.choice(np.array([limits.min, limits.max, limits.max // 2 + 1, 1, 0], dtype), shape)
    return r.integers(1 if point == "usual" else -3, 4, shape).astype(dtype)


def _places(r, point, shape):
    """Into an axis of length 3 or more. They repeat, count from the end, and leave the range."""
    if point == "usual":
        return r.permutation(3)[: np.prod(shape, dtype=int)].reshape(shape)
    return r.integers(-3, 3, shape) + {"huge": 2**40, "tiny": -7, "inf": 4}.get(point, 0)


def _floats(shape, then=lambda x: x):
    return lambda r, point: then(np.asarray(FLOATS[point](r, shape)))


def _complex(shape):
    return _floats((*shape, 2), lambda x: x.view(complex)[..., 0])


def _definite(n, *lead):
    def draw(r, point):
        x = FLOATS[point](r, (*lead, n, n))
        return x + x.mT + (2 * n * np.eye(n) if point in ("usual", "nan", "inf") else 0)

    return draw


KINDS = {
    "x": _floats((5,)),
    "y": _floats((5,)),
    "v": _floats((3,)),
    "long": _floats((150,)),
    "m": _floats((3, 5)),
    "f": _floats((3, 5), np.asfortranarray),
    "r": _floats((10,), lambda x: x[::-2]),
    "c": _floats((2, 3, 4)),
    "e": _floats((1, 3), lambda x: x[:0]),
    "o": _floats(()),
    "n": _floats((), np.float64),
    "s": _floats((), float),
    "t": _floats((), float),
    "h": _floats((5,), lambda x: x.astype(np.float32)),
    "z": _complex((5,)),
    "w": _complex((5,)),
    "g": _floats((3, 3)),
    "a": _definite(3),
    "a5": _definite(5),
    "stack": _definite(3, 2),
    "b": lambda r, point: r.random(5) < {"equal": 0, "huge": 1}.get(point, 0.5),
    "i": lambda r, point: _integers(r, point, 5, np.int64),
    "j": lambda r, point: _integers(r, point, 5, np.int64),
    "i8": lambda r, point: _integers(r, point, 5, np.int8),
    "u8": lambda r, point: _integers(r, point, 5, np.uint8),
    "u64": lambda r, point: _integers(r, point, 5, np.uint64),
    "k": lambda r, point: _places(r, point, (3,)),
    "p": lambda r, point: _places(r, point, ())[()],
}
_SLOPED = "usual", "signed", "tied", "equal", "nan", "inf"  # the points for derivatives
SEED = int(os.environ.get("DUALAD_SEED", 0))
NAMES = {"np": np, "dualad": dualad, "copy": copy, "sparse": scipy.sparse}


def cases(text):
    """Parametrize a test by the lines of a text."""
    lines = text.strip().splitlines()
    return pytest.mark.parametrize("source", [" ".join(line.split()) for line in lines])


def function_of(source, names):
    """Statements are separated by semicolons, and the last is the result."""
    tree = ast.parse(source.replace("\\n", "\n"))
    used = sorted({node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} & KINDS.keys())
    function = ast.parse(f"def case({', '.join(used)}): pass")
    function.body[0].body = [*tree.body[:-1], ast.Return(tree.body[-1].value)]
    space = NAMES | names
    exec(compile(ast.fix_missing_locations(function), "<case>", "exec"), space)
    return space["case"], used


def _leaves(tree):
    if isinstance(tree, tuple | list):
        return [type(tree), *(leaf for part in tree for leaf in _leaves(part))]
    return [tree]


def _outcome(f, args):
    args = [*map(fresh, args)]
    try:
        return _leaves((f(*args), args))
    except Exception as error:
        return [type(error)]


def _assert_same(got, expected, signed):
    assert [*map(type, got)] == [*map(type, expected)], (got, expected)
    for a, b in zip(got, expected):
        if not isinstance(b, np.ndarray | np.generic | float | complex):
            assert a == b
        elif np.result_type(b).kind not in "fc":
            assert_array_equal(a, b, strict=True)
        else:
            tolerance = np.finfo(np.result_type(b)).eps ** 0.7
            size = np.max(np.abs(b), where=np.isfinite(b), initial=0)
            size = size if size > 1e-12 and not signed else 0
            for part in np.real, np.imag:
                assert_allclose(part(a), part(b), tolerance, tolerance * size, strict=True)
            if signed:
                assert_array_equal(np.signbit(a) & (a == 0), np.signbit(b) & (b == 0))


def _judge(f, used, points, native, signed=False):
    r = np.random.default_rng(SEED)
    first = [KINDS[name](r, "usual") for name in used]
    quick = Replay(f, *first)
    assert quick.has_program, "it falls back"
    assert quick.is_native or not native, "its program calls Python"
    if not is_sampled(8):
        quick.stop_learning()
    for point in points:
        args = [KINDS[name](r, point) for name in used]
        try:
            _assert_same(_outcome(quick, args), _outcome(f, args), signed)
        except AssertionError as error:
            error.add_note(f"at the point {point!r}: {dict(zip(used, args))}")
            raise
        assert not (native and point == "usual" and quick.ran), "it is not replayed"


def _derivatives(f, first, order):
    """A function of the same arguments, in all of whose real floats it differentiates f."""
    places = [i for i, x in enumerate(first) if np.result_type(x).kind == "f"]

    def waves(x):
        return np.cos(1.0 + np.arange(np.size(x))).reshape(np.shape(x)).astype(np.result_type(x))

    directions = tuple(waves(first[i])[()] for i in places)

    def derivatives(*args):
        def outputs(*xs):
            given = dict(zip(places, xs))
            ys = _leaves(f(*[copy.copy(given.get(i, x)) for i, x in enumerate(args)]))
            return [y for y in ys if not isinstance(y, type) and np.result_type(y).kind in "fc"]

        def loss(xs):
            return sum((np.sum(y * waves(y)).real for y in outputs(*xs)), 0.0)

        def gradient(*xs):
            return dualad.grad(loss, mode="reverse")(xs)

        xs = tuple(args[i] for i in places)
        back = dualad.jvp(gradient, xs, directions) if order > 1 else gradient(*xs)
        return dualad.jvp(outputs, xs, directions), back

    return derivatives if places else None


def assert_compiles(source, *, native=True, order=1, signed=False, points=(*FLOATS,), **names):
    """The line gives the same values, types, writes and errors compiled, and the same derivatives.

    If `native`, one program with no call from Python serves all usual points. If `signed`, each
    entry has its own digits, and zeros have their signs.
    """
    if not HAS_COMPILER:
        pytest.skip("needs llvmlite")
    f, used = function_of(source, names)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        _judge(f, used, points, native, signed)
        first = [KINDS[name](np.random.default_rng(0), "usual") for name in used]
        if order and (derivatives := _derivatives(f, first, order)):
            _judge(derivatives, used, [p for p in points if p in _SLOPED], native)
