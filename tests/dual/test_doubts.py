"""What must warn that it is not smooth, what must stay quiet, and what is simply right."""

import math
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import erf, expit, ndtr

import dualad

WAYS = {"forward": {"mode": "forward"}, "reverse": {"mode": "reverse"}, "chunks": {"chunk_size": 1}}
GRID = np.indices((2, 3)).reshape(2, -1).T * 1.0
DOSES = np.array([0.0, 1.0, 3.0])


def run(order, f, x, **options):
    with warnings.catch_warnings(record=True) as caught, np.errstate(all="ignore"):
        warnings.simplefilter("always")
        result = (dualad.hessian if order == 2 else dualad.jacobian)(f, **options)(
            np.array(x, float)[()]
        )
    assert all(w.category is dualad.NonsmoothWarning and w.filename == __file__ for w in caught)
    return result, [str(w.message) for w in caught]


def newton(a, x=2.0, tolerance=1e-12):
    while np.max(np.abs(x**3 - a)) > tolerance:
        x = x - (x**3 - a) / (3 * x**2)
    return x


def bisect(a, tolerance):
    low, high = 0 * a, 0 * a + 3
    while np.max(high - low) > tolerance:
        middle = (low + high) / 2
        below = middle**3 - a < 0
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return low


def kepler(mean, anomaly=0.0):
    while abs((new := mean + 0.3 * np.sin(anomaly)) - anomaly) > 1e-12:
        anomaly = new
    return new


def heron(a, x=1.0):
    while (new := (x + a / x) / 2) != x:
        x = new
    return x


def settled(a, is_done, x=1.0):
    """Many of these end on a step that is exactly zero, and whose tangent is a rounding error."""
    while True:
        step = (x**3 - a) / (3 * x**2)
        if is_done(step):
            return x
        x = x - step


def checked(p):
    shares, turn = np.exp(p) / np.exp(p).sum(), np.linalg.qr(np.outer(p, p) + np.eye(3))[0]
    assert np.isclose(shares.sum(), 1) and np.allclose(turn @ turn.T, np.eye(3))
    return p.sum()


def sinc_of(r):
    return np.cos(r) + r


def distances(points):
    return np.sqrt(np.sum((points[:, None] - points) ** 2, -1))


def root_of_matrix(a):
    values, vectors = np.linalg.eigh(a)
    return vectors * np.sqrt(values) @ vectors.T


def falling(g):
    height, speed = 1.0, 0.0
    for _ in range(1000):
        speed = speed - 1e-3 * g
        height = height + 1e-3 * speed
        speed = -0.5 * speed if height < 0 and speed < 0 else speed
    return height


WARNS = {
    "equality": (1, lambda x: 1.0 if x == 0 else np.expm1(x) / x, 0, "equality"),
    "inequality": (1, lambda x: np.where(x != 1, x**2, 1.0), [1, 2], "equality"),
    "truth": (1, lambda x: np.exp(x or 0.0), 0, "equality"),
    "any": (1, lambda x: np.sin(x) if x.any() else np.zeros(2), [0, 0], "equality"),
    "isclose": (1, lambda x: 0.0 if np.isclose(x, 1) else np.log(x), 1, "equality"),
    "allclose": (1, lambda x: np.zeros(2) if np.allclose(x, 0) else np.sin(x), [0, 0], "equality"),
    "threshold": (1, lambda x: 1.0 if abs(x) < 1e-6 else np.expm1(x) / x, 0, "threshold"),
    "inside": (1, lambda x: np.where(abs(x) < 1e-8, 0.0, x), [0, 1], "threshold"),
    "squared-threshold": (1, lambda w: np.zeros(2) if w @ w < 1e-20 else w, [0, 0], "threshold"),
    "norm-threshold": (
        1,
        lambda w: w * 0 if np.linalg.norm(w) < 1e-9 else w,
        [0, 0],
        "zero|thresh",
    ),
    "positive-size": (1, lambda x: np.expm1(x) / x if abs(x) > 0 else 1.0, 0, "equality"),
    "positive-square": (1, lambda w: np.sin(w) if w @ w > 0 else np.zeros(2), [0, 0], "equality"),
    "positive-norm": (1, lambda w: w * (np.linalg.norm(w) > 0), [0, 0], "norm"),
    "any-in-a-row": (1, lambda w: w * w.any(1)[:, None], [[0, 0], [1, 2]], "equality"),
    "all": (1, lambda w: w * w.all(), [0, 1], "equality"),
    "isin": (1, lambda w: w * np.isin(w, [0, 2], invert=True), [0, 1], "equality"),
    "variance": (1, lambda w: w * (np.var(w) > 1e-20), [1, 1], "threshold"),
    "after-many-near": (
        1,
        lambda t: sum(0.0 if abs(t + c) < 1e-8 else t for c in [1e-4] * 150 + [0]),
        0,
        "threshold",
    ),
    "signbit": (1, lambda x: (1 - 2 * np.signbit(x)) * np.tanh(abs(x)), 0, "sign"),
    "angle": (2, lambda t: np.arccos(np.clip(np.cos(t), -1, 1)) ** 2, 0, "angle"),
    "rapidity": (2, lambda t: np.arccosh(1 + t * t) ** 2, 0, "angle"),
    "largest-size": (2, lambda t: np.linalg.norm(t * DOSES, np.inf) ** 2, 0, "norm"),
    "tiny-cone": (2, lambda w: np.cos(1e20 * np.linalg.norm(1e-20 * w)), [0, 0], "norm"),
    "trim_zeros": (1, lambda p: np.trim_zeros(p).sum(), [0, 1], "trim_zeros"),
    "floor-and-ceil": (1, lambda x: (math.ceil(x) - int(x)) * x, 2, "floor and ceil"),
    "sign": (1, lambda x: np.sign(x) * np.log1p(abs(x)), [0, 1], "sign"),
    "copysign": (1, lambda x: np.copysign(np.log1p(abs(x)), x), 0, "sign"),
    "patched": (1, lambda x: np.nan_to_num(np.sin(x) / x, nan=1), [0, 1], "0/0"),
    "patched-product": (1, lambda x: np.nan_to_num(x * np.log(x)), [0, 1], "0/0"),
    "norm": (1, lambda w: sinc_of(np.linalg.norm(w, axis=1)), [[0, 0], [1, 2]], "norm"),
    "hypot": (1, lambda w: np.hypot(w[0], w[1]), [0, 0], "hypot"),
    "std": (1, np.std, [2, 2], "std"),
    "root-of-squares": (1, lambda w: np.sqrt(np.sum(w**2, 1)), [[0, 0], [1, 2]], "root"),
    "root-of-scalars": (1, lambda w: (w[0] * w[0] + w[1] ** 2) ** 0.5, [0, 0], "root"),
    "cube-root": (1, lambda x: np.cbrt(x**3), [0, 1], "root"),
    "root-squared": (1, lambda x: np.sqrt(x) ** 2, [0, 1], "NaN"),
    "pole": (1, lambda s: 1 / (1 + 4 / s), [0, 1], "infinity"),
    "logarithm": (1, lambda w: np.exp(np.log(w) + 1), [0, 1], "infinity"),
    "max-and-min": (2, lambda x: np.max(x) * x.min(), [0, 0], "kink"),
    "chord": (1, lambda t: np.sqrt(2 - 2 * np.cos(t)), [0, 1], "root"),
    "softplus": (2, lambda z: np.maximum(z, 0) + np.log1p(np.exp(-abs(z))), 0, "kink"),
    "cosh-of-abs": (2, lambda z: np.sum(np.cosh(abs(z))), [0, 1], "kink"),
    "where": (2, lambda z: np.sum(np.where(z > 0, z**2, 0)), [0, 1], "kink"),
    "newton": (1, newton, 8, "threshold"),
    "newton-on-arrays": (1, newton, [8, 8], "threshold"),
    "fixed-point": (1, kepler, 0, "threshold"),
    "bisection": (1, lambda a: bisect(a, 1e-12), [5, 7], "bisection"),
    "coarse-bisection": (1, lambda a: bisect(a, 1e-6), 5, "bisection"),
    "repeated": (1, root_of_matrix, np.eye(2), "equal"),
    "nearly-repeated": (1, root_of_matrix, [[3, 1e-12], [1e-12, 3]], "equal"),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", WARNS)
def test_warns_at_the_users_line_with_a_way_out(name, way):
    order, f, x, words = WARNS[name]
    messages = run(order, f, x, **WAYS[way])[1]
    assert any(word in m for m in messages for word in words.split("|")), messages
    assert all("dualad.limit" in m for m in messages)


QUIET = {
    "relu": (
        1,
        lambda x: np.where(x > 0, x, 0) + np.maximum(x, 0) + abs(x),
        [0, 1],
        np.diag([0.5, 3]),
    ),
    "rounded-tie": (1, lambda x: np.where(x - 0.3 > 0, 2 * x, 0), [0.1 + 0.2], [[2]]),
    "unused-root": (1, lambda x: np.where(x > 0, np.sqrt(x), x), [0, 4], np.diag([1, 0.25])),
    "grid-point": (1, lambda x: DOSES[int(x)] + (x - np.floor(x)) * 2, 1, 2),
    "the-largest": (1, lambda x: np.sum(x * (x == x.max())), [1, 2], [0, 1]),
    "lattice": (1, lambda p: np.where((r := distances(p)) > 1e-9, r, 0).sum() * 0, GRID, 0 * GRID),
    "squared-norm": (2, lambda w: np.linalg.norm(w) ** 2, [0, 0], 2 * np.eye(2)),
    "norm-times-itself": (2, lambda w: (r := np.linalg.norm(w)) * r, [0, 0], 2 * np.eye(2)),
    "squared-abs": (2, lambda z: np.sum(np.square(abs(z * (1 + 1j)))), [0, 1], 4 * np.eye(2)),
    "squared-root": (2, lambda w: np.sqrt(w @ w) ** 2.0, [0, 0], 2 * np.eye(2)),
    "squared-std": (2, lambda w: np.std(w) ** 2, [1, 1], [[0.5, -0.5], [-0.5, 0.5]]),
    "kink-in-one-variable": (1, lambda p: dualad.grad(lambda x: p * abs(x))(0.0), 2, 0),
    "newton": (2, newton, 27, -2 / 9 / 243),
    "fixed-point": (1, kepler, 1, 1 / (1 - 0.3 * np.cos(kepler(1.0)))),
    "until-equal": (2, heron, 3, -(3**-1.5) / 4),
    "assertions": (2, checked, [0.3, 0.4, 1.1], np.zeros((3, 3))),
    "relu-after-a-square": (1, lambda x: x**2 + np.where(x > 0, x, 0), [0, 1], np.diag([0, 3])),
    "weibull-at-time-zero": (2, lambda k: np.sum((DOSES[:2] / k) ** 0.5), 1, 0.75),
    "fermi": (
        1,
        lambda t: 1 / (1 + np.exp(np.arange(690.0, 720, 2) / 1e3 / t)),
        1e-3,
        np.zeros(15),
    ),
    "fermi-at-zero": (1, lambda t: 1 / (1 + np.exp(1 / t)), 0, 0),
    "bump": (2, lambda x: np.exp(-1 / x**2) + x**2, 0, 2),
    "wide-tolerance": (1, lambda x: x * np.isclose(x, 1.1, atol=0.2), 1, 1),
    "softmax": (
        2,
        lambda x: np.log(np.sum(np.exp(x - x.max()))) + x.max(),
        [0, 0],
        [[0.25, -0.25], [-0.25, 0.25]],
    ),
    "chord-squared": (2, lambda t: np.sqrt(1 - np.cos(t)) ** 2, 0, 1),
    "planck": (2, lambda t: 1 / np.expm1(5 / t), 1e-3, 0),
    "hill": (2, lambda k: 1 / (1 + (k / DOSES[:2]) ** 2), 1, [0, 0.5]),
    "hill-in-the-dose": (1, lambda d: 1 / (1 + (2 / d) ** 3), 0, 0),
    "open-ended-bin": (2, lambda s: ndtr(np.inf / s) + erf(-np.inf * s) + expit(np.inf * s), 2, 0),
    "arctan": (1, lambda s: np.arctan(np.exp(800 * s)) + np.tanh(np.inf * s), 1, 0),
    "nearly-repeated-values": (
        1,
        lambda a: np.linalg.eigh(a)[0].sum(),
        np.diag([3, 3 + 1e-12]),
        np.eye(2),
    ),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", QUIET)
def test_right_and_quiet(name, way):
    order, f, x, expected = QUIET[name]
    result, messages = run(order, f, x, **WAYS[way])
    assert not messages
    assert_allclose(result, expected, 1e-9, 1e-15)


def test_no_alarm_by_chance(rng):
    assert not run(1, falling, 9.81)[1]
    assert not run(1, lambda x: np.where(x > 0, x, 0).sum(), np.r_[1e-9, rng.normal(size=5000)])[1]


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize(
    "is_done",
    [
        lambda step: np.max(abs(step)) < 1e-13,
        lambda step: np.linalg.norm(step) < 1e-13,
        lambda step: np.allclose(step, 0, atol=1e-13),
    ],
)
def test_a_loop_that_has_converged_is_quiet(is_done, mode):
    for a in np.linspace(2, 5, 6):
        result, messages = run(2, lambda a: settled(a, is_done), [a], mode=mode)
        assert not messages
        assert_allclose(result, -2 / 9 * a ** (-5 / 3))


def test_a_residual_may_reach_exactly_zero():
    def root(a, x=1.0):
        for _ in range(12):
            if (residual := x**3 - a) == 0:
                break
            x = x - residual / (3 * x**2)
        return x

    for a in np.linspace(1.1, 1.6, 12):
        result, messages = run(1, root, a)
        assert not messages
        assert_allclose(result, a ** (-2 / 3) / 3)
    assert run(1, root, 1)[1]


def test_sorting_is_no_search(rng):
    u, v = rng.normal(size=(2, 1000))
    assert not run(1, lambda p: sorted(u * p + v)[500], 1.1)[1]


def test_one_warning_for_each_line_even_from_an_executor():
    def f(x):
        total = 0.0
        for a in x:
            total += 1.0 if a == 0 else a
            total += np.sign(a) * a
        return total

    with ThreadPoolExecutor(2) as pool:
        for order in 1, 2:
            assert len(run(order, f, np.zeros(6), chunk_size=2, executor=pool)[1]) == 2


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("name", ["equality", "threshold", "cube-root", "newton"])
def test_a_doubt_survives_windows(name, order):
    _, f, x, words = WARNS[name]

    def long(x):
        y = np.sum(f(x)) + np.sum(x)
        for _ in range(30):
            y = np.sin(y)
        return y

    result, messages = run(order, long, x, mode="reverse", max_memory=2000)
    assert any(words in m for m in messages)
    assert_allclose(result, run(order, long, x, mode="reverse")[0])


def test_a_pullback_warns_if_the_vectors_reach_it():
    pullback = dualad.vjp(np.linalg.eigh, np.eye(2))[1]
    with warnings.catch_warnings(action="error"):
        pullback((np.ones(2), None))
    with pytest.warns(dualad.NonsmoothWarning, match="equal"):
        pullback((None, np.ones((2, 2))))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_check_of_an_invariant_is_quiet(mode):
    def f(x):
        p, q = np.exp(x) / np.exp(x).sum(), np.linalg.qr(x.reshape(3, 3))[0]
        assert np.isclose(p.sum(), 1) and np.allclose(q @ q.T, np.eye(3))
        return p[0] * (1 if p.sum() == 1 else 1.0)

    for x in np.random.default_rng(0).normal(size=(10, 9)):
        p = np.exp(x) / np.exp(x).sum()
        assert_allclose(dualad.grad(f, mode=mode)(x), p[0] * (np.eye(9)[0] - p))


def test_a_doubted_run_is_counted():
    from dualad._dual.context import state

    before = state.doubted
    dualad.grad(lambda x: np.sum(abs(x)))(np.array([0.0, 1.0]))
    assert state.doubted == before
    with warnings.catch_warnings(action="ignore"):
        dualad.grad(lambda t: 5.0 if t == 0 else t)(0.0)
    assert state.doubted > before
