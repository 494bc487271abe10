"""Native code against NumPy, on this machine's vectors and on those of others."""

import gc
import itertools
import operator
import os
import weakref

import numpy as np
import pytest
import scipy.special
from compiling import assert_replays, assert_same, only_path, points, random_function

import dualad
from dualad._jit import routines
from dualad._jit.native import host, table

MACHINES = {
    "this": None,
    "no-masks": host.Vectors(
        4, False, {8: "_ZGVdN4", 4: "_ZGVbN4"} if host.vectors().prefixes else {}
    ),
    "no-vector-math": host.Vectors(4, False, {}),
}
SEEDS = int(os.environ.get("DUALAD_FRESH_PROGRAMS", 10))


@pytest.fixture(params=MACHINES)
def machine(request, monkeypatch):
    if vectors := MACHINES[request.param]:
        monkeypatch.setattr(host, "vectors", lambda: vectors)
    return [*MACHINES].index(request.param)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_functions(machine, seed):
    f, shape = random_function(seed + machine * SEEDS)
    assert_replays(f, dualad.value_and_grad, points(4, shape), 1e-9)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_functions_in_several_directions_and_threads(seed, small_tiles):
    f, shape = random_function(seed, length=6)
    basis = np.stack(points(2 + seed % 3 * 9, shape, seed=1), -1)
    assert_replays(
        f, lambda f: dualad.hessian(lambda w: f(basis @ w)), points(4, basis.shape[-1]), 1e-8
    )


AWKWARD = np.array([0.0, -0.0, 1, -1, 0.5, -2.5, 3, 1e-310, 1e300, -1e300, np.inf, -np.inf, np.nan])
UNARY = """negative absolute sqrt floor ceil trunc rint sign square reciprocal exp exp2 expm1 log
log2 log10 log1p cbrt sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh isnan
isinf isfinite signbit deg2rad logical_not"""
BINARY = """add subtract multiply divide fmod remainder power hypot arctan2 copysign maximum minimum
fmax fmin heaviside logaddexp equal not_equal less greater_equal logical_and logical_xor"""


@pytest.mark.parametrize("length", [5, 169])
def test_functions_of_awkward_floats(machine, length):
    ufuncs = [getattr(np, name) for name in (UNARY + " " + BINARY).split()]
    ufuncs += [scipy.special.expit, scipy.special.gammaln, scipy.special.erf, scipy.special.xlogy]

    def f(x, y):
        return [u(*(x, y)[: u.nin]) for u in ufuncs] + [x**n for n in (0.5, 3, -2, 1.5, 2.7)]

    pairs = np.resize([*itertools.product(AWKWARD, repeat=2)], (170 // length * length, 2))
    with np.errstate(all="ignore"):
        quick = assert_replays(f, arguments=[(x, x + 1) for x in points(3, length)])
        assert not only_path(quick).executable.calls
        for x, y in pairs.T.copy().reshape(2, -1, length).swapaxes(0, 1):
            for got, expected in zip(quick(x, y), f(x, y)):
                np.testing.assert_allclose(got * 1.0, expected * 1.0, 1e-14, 1e-300)


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint16])
def test_integers_wrap_and_never_trap(machine, dtype):
    operations = [operator.add, operator.mul, operator.floordiv, operator.mod, operator.lt]

    def f(x, y):
        return [op(x, y) for op in operations] + [
            abs(x),
            ~x,
            x.sum(),
            x.max(),
            x.astype(np.float32),
        ]

    info = np.iinfo(dtype)
    values = np.array([info.min, info.max, 0, 1, 7, -1, -7]).astype(dtype)
    x, y = np.array([*itertools.product(values, repeat=2)]).T.copy()
    with np.errstate(all="ignore"):
        assert_replays(f, arguments=[(x, x), (y, y), (y, x), (x, y)])


@pytest.mark.parametrize("length", [15, 16, 17, 23, 24])
def test_shifted_sums_meet_in_registers(machine, length):
    def f(x):
        return np.sum(np.sin(x[:, :-9] * x[:, 1:-8] + x[:, 3:-6] * x[:, 9:]))

    assert_replays(f, dualad.grad, points(4, (20, length + 9)))


@pytest.mark.parametrize("owner", ["numpy", "scipy"])
def test_linear_algebra_on_either_library(owner, monkeypatch):
    def f(x):
        a = x @ x.T + np.eye(20)
        return np.sum(np.linalg.solve(x, np.linalg.cholesky(a))) * np.linalg.slogdet(x)[0]

    if owner == "scipy":
        for module in routines, host:
            monkeypatch.setattr(module, "in_numpy", dict)
    quick = assert_replays(f, dualad.value_and_grad, points(5, (20, 20)))
    assert not only_path(quick).executable.calls


@pytest.mark.parametrize("lead", [(), (2, 1), (1, 3), (2, 3)])
@pytest.mark.parametrize("columns", [1, 4, 90])
def test_few_and_many_right_hand_sides(lead, columns):
    def f(a, b):
        return np.linalg.solve(a, b), np.linalg.solve(a.mT, b[0, 0])

    arguments = [*zip(points(4, (*lead, 5, 5)), points(4, (2, 3, 5, columns)))]
    assert_replays(f, arguments=arguments)


def test_a_stencil_is_shared_between_threads():
    def f(x):
        return np.sum(np.sin(x[1:, 1:] * x[:-1, 1:]) * x[1:, :-1])

    quick = assert_replays(f, dualad.value_and_grad, points(4, (500, 300)))
    assert only_path(quick).executable.table.is_shared


def test_an_index_out_of_range_reads_and_writes_nothing():
    def f(x, rows):
        total = np.zeros_like(x)
        np.add.at(total, rows, x[rows])
        return total

    x = np.arange(50.0)
    quick = assert_replays(f, arguments=[(x, np.arange(40) - k) for k in range(4)])
    for bad in 50, -51, 2**62, -(2**63):
        with pytest.raises(IndexError):
            quick(x, np.r_[np.arange(39), bad])


def test_the_turns_of_a_loop_share_their_code(monkeypatch):
    def size(steps):
        def f(p):
            y, field = p[0], p
            for k in range(steps):
                y = y + 0.01 * np.sin(k * p[1] - y)
                field = field + y * np.roll(field, 1)
            return y + field.sum()

        texts = []
        monkeypatch.setattr(
            table, "Library", lambda parts: texts.extend(parts) or host.Library(parts)
        )
        assert_replays(f, dualad.grad, [0.01 * x for x in points(3, 20)])
        return sum(map(len, texts))

    assert size(400) < 1.5 * size(100)


def test_dead_buffers_are_used_again():
    def f(x):
        for _ in range(50):
            x = np.sin(x) - x.mean()
        return x

    assert only_path(assert_replays(f, arguments=points(3, 1000))).executable.size < 5 * 8000


def test_code_is_freed_with_its_function():
    quick = assert_replays(lambda x: x.sum())
    library = weakref.ref(only_path(quick).executable.table.library)
    del quick
    gc.collect()
    assert library() is None


def test_a_memory_limit_is_kept():
    g = dualad.jacobian(lambda x: np.cumsum(np.sin(np.cumsum(x)))[::2], max_memory=200_000)
    quick = dualad.jit(g)
    with pytest.warns(dualad.JitFallbackWarning, match="memory"):
        for x in points(4, 400):
            assert_same(quick(x), g(x))


@pytest.mark.parametrize("rows", [33, 39])
@pytest.mark.parametrize("columns", [3, 16])
def test_scattered_entries_at_the_end_of_a_loop(machine, rows, columns):
    def f(x, at):
        total = np.zeros_like(x)
        for j in range(columns):
            total[:, j] = x[at, j] * x[:, j - 1]
            np.add.at(total[:, j], at, np.exp(x[:, j]) if columns < 4 else x[:, j])
        return total

    assert_replays(f, arguments=[(x, np.argmax(x @ x.T, 0)) for x in points(4, (rows, columns))])


@pytest.mark.parametrize(
    "step, arrays",
    [
        (lambda u, k: np.maximum(u - 0.01, u[::-1]), 0.9),
        (lambda u, k: u[::-1] * (0.5 * k + 1), 1.4),
    ],
    ids=["masks", "the same factor"],
)
def test_the_adjoint_of_a_loop_keeps_little(step, arrays):
    def f(k):
        u = k
        for _ in range(60):
            u = step(u, k)
        return np.sum(u * u)

    quick = assert_replays(f, dualad.grad, [0.1 * x for x in points(4, 1000)])
    assert only_path(quick).executable.size < arrays * 60 * 8000
