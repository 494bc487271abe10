"""A pattern covers the Jacobian at other points, and is no wider than a stencil."""

import inspect
import math
import pickle

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from test_random_programs import STEPS, N, compile_program, programs

import dualad
import dualad.numpy as dnp
from dualad.scipy import integrate, interpolate, ndimage, optimize, sparse, stats
from dualad.scipy.sparse.linalg import spsolve

POINTS = np.zeros(N), np.cos(2.0 * np.arange(N))


def band(*offsets, n=N):
    return sum(np.eye(n, k=k) for k in offsets) > 0


def blocks(size):
    return np.kron(np.eye(N // size), np.ones((size, size))) > 0


def pattern_of(f, *args):
    with np.errstate(all="ignore"):
        pattern = dualad.sparsity(f)(*args)
    assert type(pattern) is scipy.sparse.csr_array and pattern.dtype == bool
    assert pattern.data.all()
    return pattern.toarray()


def clamped(x):
    y = np.roll(x, 1) + 0
    y[x > 0] = x[0]
    return y


def in_a_loop(x):
    return np.stack([x[i] * x[i - 1] * np.sign(x[i - 2]) + 0 * x[0] for i in range(N)])


def triangular_times(x):
    a = np.zeros_like(x, shape=(N, N))
    a[np.arange(1, N), np.arange(N - 1)] = x[1:]
    return a @ x


def raised_at(x):
    y = x[::3].copy()
    np.maximum.at(y, np.arange(8) // 2, x.reshape(4, 3)[:, 1:].ravel() + 5)
    return y


def largest_at(x):
    y = np.zeros_like(x[:4])
    np.maximum.at(y, np.arange(N) // 3, x)
    return y


@dualad.custom_derivative
def ramp(x):
    return np.maximum(x, 0) ** 2


@ramp.defjvp
def _(primals, tangents):
    return ramp(*primals), np.where(primals[0] > 0, 2 * primals[0] * tangents[0], 0)


@dualad.custom_derivative
def compiled(x):
    return np.asarray(x, float) ** 2


@compiled.defjvp
def _(primals, tangents):
    return compiled(*primals), 2 * np.asarray(primals[0], float) * np.asarray(tangents[0], float)


def assembled(x):
    return sparse.diags_array([3 + x, x[1:]], offsets=[0, 1], format="csc")


def decay(x):
    return integrate.odeint(lambda y, t: -x[0] * y, x[1:], [0, 0.1])[-1]


CHAIN = np.eye(N, k=1) - 2 * np.eye(N) + np.eye(N, k=-1)
NEXT, BEFORE = band(1, 1 - N), band(-1, N - 1)
EXACT = {
    "banded constant": (lambda x: CHAIN @ x**2, band(-1, 0, 1)),
    "sparse constant": (lambda x: scipy.sparse.csr_array(CHAIN) @ x, band(-1, 0, 1)),
    "constant zeros": (lambda x: x**2 * (np.arange(N) % 2), np.diag(np.arange(N) % 2 > 0)),
    "zeros in a buffer": (triangular_times, band(-1, 0) & (np.arange(N) > 0)[:, None]),
    "convolve": (lambda x: np.convolve(x, [1, 0, -1], "same"), band(-1, 1)),
    "mask times": (lambda x: (x > 0) * np.roll(x, 1), BEFORE),
    "mask as floats": (lambda x: (~(x <= 0) & (x < 1)).astype(float) * np.roll(x, 1), BEFORE),
    "where of constants": (lambda x: np.where(x > 0, 1, 0) * np.roll(x, 1), BEFORE),
    "where by value": (lambda x: np.where(x, np.roll(x, -1), x), NEXT | band(0)),
    "where by constant": (lambda x: np.where(np.zeros(N, bool), np.roll(x, 1), x), band(0)),
    "select": (lambda x: np.select([x > 1, x < -1], [x, np.roll(x, 1)]), band(0) | BEFORE),
    "where=": (lambda x: np.divide(1, x, out=np.roll(x, 1), where=x != 0), band(0) | BEFORE),
    "masked write": (clamped, BEFORE | (np.arange(N) == 0)),
    "floor": (lambda x: (np.floor(x) + x // 2 + x.astype(int)) * np.roll(x, 1), BEFORE),
    "heaviside": (lambda x: np.heaviside(x - 5, 0) * np.roll(x, 1), BEFORE),
    "scalars": (in_a_loop, band(0) | BEFORE),
    "nan_to_num": (lambda x: np.nan_to_num(x / x), band(0)),
    "sort": (lambda x: np.sort(x.reshape(4, 3)).ravel(), blocks(3)),
    "median": (lambda x: np.median(x.reshape(4, 3), 1), blocks(3)[::3]),
    "norm": (lambda x: np.linalg.norm(x.reshape(4, 3), axis=1), blocks(3)[::3]),
    "cumprod": (lambda x: np.cumprod(x.reshape(4, 3), 1).ravel(), blocks(3) & (np.tri(N) > 0)),
    "accumulate": (np.maximum.accumulate, np.tri(N) > 0),
    "accumulate rows": (
        lambda x: np.maximum.accumulate(x.reshape(4, 3), 1).ravel(),
        blocks(3) & (np.tri(N) > 0),
    ),
    "count": (lambda x: np.linalg.norm(x[:2], 0) * x[2:], band(2)[:-2] | (np.arange(N) < 2)),
    "frequencies": (
        lambda x: np.linalg.eigvals(x.reshape(3, 2, 2) ** 2).imag.ravel(),
        blocks(4)[::2],
    ),
    "phase": (
        lambda x: np.angle(np.linalg.eigvals(x.reshape(3, 2, 2) ** 2)[0, 0])[None],
        blocks(4)[:1],
    ),
    "target of at": (raised_at, blocks(3)[::3]),
    "reduce": (lambda x: np.maximum.reduce(x.reshape(4, 3).T), blocks(3)[::3]),
    "cumsum": (np.cumsum, np.tri(N) > 0),
    "inv": (lambda x: np.linalg.inv(x.reshape(3, 2, 2) + 3 * np.eye(2)).ravel(), blocks(4)),
    "take": (lambda x: np.take(x, np.argsort(x)), blocks(N)),
    "interp": (lambda x: np.interp(x, [0.0, 1, 2], [0.0, 0, 1]), band(0)),
    "stop_gradient": (lambda x: dualad.stop_gradient(x) * np.roll(x, 1), BEFORE),
    "at": (largest_at, blocks(3)[::3]),
    "custom": (ramp, band(0)),
    "compiled": (compiled, blocks(N)),
    "dualad.numpy": (lambda x: dnp.where(x > 0, dnp.max(x[:, None], 1), 0), band(0)),
    "converted mask": (lambda x: dnp.asarray(x > 0, float) * np.roll(x, 1), BEFORE),
    "varying matrix": (lambda x: assembled(x) @ x, band(0, 1)),
    "spsolve": (lambda x: spsolve(assembled(x), x), blocks(N)),
    "filter": (lambda x: ndimage.convolve(x**2, [1.0, 0, 1], mode="constant"), band(-1, 1)),
    "resampling": (lambda x: ndimage.map_coordinates(x, [x + 2], order=1), blocks(N)),
    "spline": (lambda x: interpolate.CubicSpline([0, 1, 2], [0, 1, 4])(x), band(0)),
    "distribution": (lambda x: stats.expon.pdf(x - 0.5, scale=2), band(0)),
    "root": (lambda x: optimize.root(lambda y: (2 + x) * y - x, np.zeros(N)).x, blocks(N)),
    "ode": (decay, blocks(N)[1:]),
    "complex": (lambda x: np.exp(1j * x).imag * np.roll(x, 1), band(0) | BEFORE),
}


@pytest.mark.parametrize("name", EXACT)
def test_patterns(name):
    f, expected = EXACT[name]
    for x in POINTS:
        assert_array_equal(pattern_of(f, x), expected)


HESSIANS = {
    "chain": (lambda x: np.sum(np.sin(x[1:] * x[:-1])), band(-1, 0, 1)),
    "bilinear": (lambda x: x[1:] @ x[:-1], band(-1, 1)),
    "contact": (lambda x: np.sum(np.maximum(np.diff(x) - 5, 0) ** 2), band(-1, 0, 1)),
    "where": (lambda x: np.sum(np.where(x[1:] > 5, x[1:] * x[:-1], x[1:])), band(-1, 1)),
    "max": (lambda x: np.sum(x.reshape(4, 3).max(1) ** 2), blocks(3)),
    "roots": (lambda x: np.sum(np.sqrt(np.diff(x) ** 2)), band(-1, 0, 1)),
}


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("name", HESSIANS)
def test_hessians(name, mode):
    f, expected = HESSIANS[name]
    for x in POINTS:
        assert_array_equal(pattern_of(dualad.grad(f, mode=mode), x), expected)


DECIDING = [
    lambda a, b, r: np.where(a > b[::-1], a[::-1], b**2),
    lambda a, b, r: (a > 0.2) * b,
    lambda a, b, r: np.maximum(a, np.roll(b, 1)),
    lambda a, b, r: np.minimum(a, -a) * b,
    lambda a, b, r: np.clip(a, 0.2, np.abs(b) + 0.3),
    lambda a, b, r: np.floor(a) * b + np.sign(b[0]) * a,
    lambda a, b, r: np.sort(a.reshape(4, 3)).ravel(),
    lambda a, b, r: np.repeat(a.reshape(3, 4).max(0), 3) * b,
    lambda a, b, r: np.cumprod(np.tanh(a).reshape(6, 2), 1).ravel(),
    lambda a, b, r: np.interp(a, [-1.0, 0.0, 1.0], b[:3]),
    lambda a, b, r: np.sqrt(a**2 + b**2),
    lambda a, b, r: (r.random((N, N)) < 0.15) @ a,
]
LOCAL = [STEPS[i] for i in (0, 1, 2, 4, 5, 6, 19)]


@settings(max_examples=30)
@given(
    st.sampled_from([STEPS + DECIDING, LOCAL + DECIDING]).flatmap(
        lambda steps: st.tuples(programs(steps), st.just(steps))
    ),
    st.integers(0, 2**16),
    st.sampled_from([None, "forward", "reverse"]),
)
def test_random_programs_are_covered_at_other_points(code, seed, mode):
    f = compile_program(*code, seed, reduce=bool(mode))
    f = dualad.grad(f, mode=mode) if mode else f
    random = np.random.default_rng(seed)
    pattern = pattern_of(f, random.integers(2, size=N) * float(seed % 2), 0.7)
    for x in random.uniform(-2, 2, (3, N)):
        with np.errstate(all="ignore"):
            outside = dualad.jacobian(f)(x, 0.7)[~pattern]
        assert not (abs(outside) > 1e-9).any()


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_hessian_where_the_gradient_is_undefined(mode):
    def f(x):
        return np.sum(np.linalg.qr(x.reshape(4, 3))[0] * np.arange(N).reshape(4, 3))

    assert pattern_of(dualad.grad(f, mode=mode), np.zeros(N)).all()


@pytest.mark.parametrize("rate", [1e-3, 1e3])
def test_long_loops_lose_and_gain_nothing(rate):
    def f(x):
        y, s = x[1:] - x[:-1], x[0]
        for _ in range(400):
            y, s = rate * (y + y) - np.mean(y[:, None], 1), rate * s + np.sin(s)
        return y + s

    expected = band(0, 1)[:-1] | (np.arange(N) == 0)
    assert_array_equal(pattern_of(f, np.ones(N)), expected)


def into_plain(x):
    y = np.ones(N)
    y[x > 0] = 0
    return y * x


@pytest.mark.parametrize(
    "f",
    [
        into_plain,
        lambda x: np.where(np.array([x[0], x[1]]) > 0, x[2:4], x[4:6]),
        lambda x: np.where(np.asarray(x), x, x[::-1]),
        lambda x: np.maximum(np.asarray(x), 0),
        lambda x: (2 * np.asarray(x)).max(),
        lambda x: np.sort(np.asarray(x)),
        lambda x: np.floor(np.asarray(x)) * x,
        lambda x: x[x > 0].sum(),
        lambda x: x[np.argsort(x)],
        lambda x: x[np.argmax(x)],
        lambda x: np.arange(3.0)[np.searchsorted([0.0, 1.0], x)] * x,
        lambda x: np.asarray(x > 0) * x,
        lambda x: np.extract(x > 0, x).sum(),
        lambda x: np.take(x, np.flatnonzero(x)).sum(),
        lambda x: np.piecewise(x, [x > 0], [np.sin]),
        lambda x: interpolate.PchipInterpolator(np.arange(N), x)(0.5),
        lambda x: np.roots(x).sum().real,
        lambda x: np.putmask(x, x > 0, 0),
        lambda x: np.greater(x, 0, out=np.zeros(N, bool)) * x,
    ],
)
def test_decisions_that_cannot_be_followed_are_refused(f):
    with pytest.raises(dualad.DerivativeLostError, match=r"np\.where"):
        dualad.sparsity(f)(np.zeros(N))
    assert type(dualad.Dual(np.ones(2), np.ones(2)) > 0) is np.ndarray


def test_python_branches_are_those_of_the_point():
    def f(x):
        entries = [max(x[0], 0), min(np.array([x[1], x[2]])), int(x[3]), math.floor(x[4])]
        entries.sort()
        return x if bool(x[0] > 0) and (x > 0).all() else x[::-1]

    assert_array_equal(pattern_of(f, np.ones(N)), band(0))
    assert_array_equal(pattern_of(f, np.zeros(N)), band(0)[::-1])


def test_arguments_signature_and_pickling():
    def f(a, b, scale=1.0):
        return {"y": scale * a * b[::-1]}

    both = dualad.sparsity(f, argnums=(0, 1))
    assert inspect.signature(both) == inspect.signature(f)
    assert_array_equal(both(0.0, np.zeros(2)).toarray(), [[1, 0, 1], [1, 1, 0]])
    assert both(0.0, np.zeros(2), scale=0.0).nnz == 0
    assert pickle.loads(pickle.dumps(dualad.sparsity(np.sin)))(np.zeros(3)).nnz == 3
    assert dualad.sparsity(lambda x: np.ones(2))(np.zeros(3)).shape == (2, 3)
    with pytest.raises(TypeError, match="argnums"):
        dualad.sparsity(f, argnums="a")


def test_a_laplacian_through_a_rule_that_looks_at_values():
    f = dualad.laplacian(lambda x: np.cumprod(x) ** 2)
    assert_array_equal(pattern_of(f, np.ones(3)), np.tri(3))


def test_a_custom_rule_that_also_gives_an_int():
    f = dualad.custom_derivative(lambda x: (np.sin(x), 3))
    f.defjvp(lambda primals, tangents: (f(*primals), (np.cos(*primals) * tangents[0], None)))
    assert pattern_of(lambda x: np.multiply(*f(x)), np.ones(3)).diagonal().all()


def test_scipy_takes_it():
    def residual(u):
        return CHAIN @ u - u**3 + 1

    pattern = dualad.sparsity(residual)(np.zeros(N))
    fit = scipy.optimize.least_squares(residual, np.zeros(N), jac_sparsity=pattern)
    run = scipy.integrate.solve_ivp(
        lambda t, u: residual(u), (0, 30), np.zeros(N), "BDF", jac_sparsity=pattern
    )
    assert_allclose(run.y[:, -1], fit.x, rtol=1e-3)
