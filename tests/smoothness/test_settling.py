"""What is mended from nearby points, what is kept, what warns and what is refused."""

import itertools
import math
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import entr, erf, expit, logit, ndtr

import dualad
from dualad._dual.context import state
from dualad.scipy.optimize import minimize

WAYS = {"forward": {"mode": "forward"}, "reverse": {"mode": "reverse"}, "chunks": {"chunk_size": 1}}
GRID = np.indices((2, 3)).reshape(2, -1).T * 1.0
DOSES = np.array([0.0, 1.0, 3.0])
I2, SWAP = np.eye(2), np.array([[0.0, 1.0], [1.0, 0.0]])

every_way = pytest.mark.parametrize("way", WAYS)
both_modes = pytest.mark.parametrize("mode", ["forward", "reverse"])


def run(order, f, x, **options):
    transform = dualad.hessian if order == 2 else dualad.jacobian
    with np.errstate(all="ignore"):
        return transform(f, **options)(np.array(x, float)[()])


def runs_of(order, f, x, **options):
    calls = itertools.count()
    run(order, lambda x: (next(calls), f(x))[1], x, **options)
    return next(calls)


def assert_six_digits(result, expected):
    assert np.shape(result) == np.shape(expected)
    assert_allclose(result, expected, 1e-6, 1e-8, equal_nan=False)


def growth(t):
    return 1.0 if t == 0 else np.expm1(t) / t


def growths(x):
    return sum(map(growth, x))


def guarded_by(is_zero):
    return lambda t: 1.0 if is_zero(t) else np.expm1(t) / t


def sigmoid(t):
    return np.where(t >= 0, 1, np.exp(-abs(t))) / (1 + np.exp(-abs(t)))


def softplus(z):
    return np.where(z > 0, z, 0) + np.log1p(np.exp(-abs(z)))


def relaxed(a, x=1.0, tolerance=1e-6):
    while abs((new := (np.cos(x - 1) * a + x) / 2) - x) > tolerance:
        x = new
    return new


def two_layers(w):
    hidden = np.maximum(w[:4].reshape(2, 2) @ np.array([1.0, 2.0]), 0)
    return np.maximum(hidden.sum() + w[4], 0)


def slerp_weight(angle):
    cosine = np.cos(angle)
    return 0.25 if cosine > 1 - 1e-10 else np.sin(np.arccos(cosine) / 4) / np.sqrt(1 - cosine**2)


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


def distances(points):
    return np.sqrt(np.sum((points[:, None] - points) ** 2, -1))


def log_of_matrix(a):
    values, vectors = np.linalg.eigh(a)
    return vectors @ np.diag(np.log(values)) @ vectors.T


def summed_exp(t, tolerance):
    total, term, k = 1.0, t, 1
    while abs(term) > tolerance:
        total, term, k = total + term, term * t / (k + 1), k + 1
    return total


def diode(current, v=0.7):
    while abs(error := current * np.expm1(40 * v) - (5 - v) / 1e3) > 1e-12:
        v = v - error / (40 * current * np.exp(40 * v) + 1e-3)
    return v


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


GUARDS = {
    "equality": lambda t: t == 0,
    "truth": lambda t: not t,
    "isclose": lambda t: np.isclose(t, 0),
    "threshold": lambda t: abs(t) < 1e-6,
    "squared-threshold": lambda t: t * t < 1e-20,
    "no-size": lambda t: not abs(t) > 0,
    "two-signs": lambda t: not (t > 0 or t < 0),
    "two-bounds": lambda t: -1e-7 < t < 1e-7,
    "two-bounds-of-a-sum": lambda t: 1 - 1e-7 < 1 + t < 1 + 1e-7,
    "is-integer": lambda t: t.is_integer(),
    "isreal": lambda t: np.isreal(1 + 1j * t),
    "isin": lambda t: np.isin(t, [0, 2]),
    "any": lambda t: not np.any(t * DOSES),
    "ptp": lambda t: np.ptp(t * DOSES) == 0,
    "variance": lambda t: np.var(1 + t * DOSES) < 1e-20,
    "norm": lambda t: np.linalg.norm(t * DOSES) < 1e-12,
    "round": lambda t: np.round(t, 12) == 0,
    "trace": lambda t: np.trace(t * t * I2) == 0,
    "cosine": lambda t: np.cos(t) == 1,
    "logarithm": lambda t: np.log(abs(t)) < -30,
    "sign": lambda t: np.sign(t) == 0,
    "maximum": lambda t: np.maximum(t, -t) <= 0,
}


@both_modes
@pytest.mark.parametrize("name", GUARDS)
def test_a_guard_however_it_is_spelled(name, mode):
    assert_six_digits(run(1, guarded_by(GUARDS[name]), 0, mode=mode), 1 / 2)
    assert_six_digits(run(2, guarded_by(GUARDS[name]), 0, mode=mode), 1 / 3)


MENDED = {
    "where": (1, lambda x: np.where(x != 1, x**2, 1.0), [1, 2], np.diag([2, 4])),
    "or-default": (1, lambda x: np.exp(x or 0.0), 0, 1),
    "allclose": (1, lambda x: np.zeros(2) if np.allclose(x, 0) else np.sin(x), [0, 0], I2),
    "positive-square": (1, lambda w: np.sin(w) if w @ w > 0 else np.zeros(2), [0, 0], I2),
    "positive-norm": (1, lambda w: w * (np.linalg.norm(w) > 0), [0, 0], I2),
    "all": (1, lambda w: w[0] * w.all(), [0, 1], [1, 0]),
    "fast": (1, lambda t: growth(1e9 * t), 0, 5e8),
    "slow": (1, lambda t: 1e4 * growth(1e-3 * t), 0, 5),
    "narrow-bump": (1, lambda t: t * np.exp(-((1e6 * t) ** 2)) if t else 0.0, 0, 1),
    "small-beside-large": (1, lambda x: 1e9 * x[0] + 1e9 * growth(x[1]) / 1e6, [1, 0], [1e9, 500]),
    "one-sided": (1, lambda t: np.sin(np.sqrt(t)) / np.sqrt(t) if t else 1.0, 0, -1 / 6),
    "one-sided-root": (1, lambda t: t + t * t / np.sqrt(t) if t else 0.0, 0, 1),
    "guard-beside-a-kink": (1, lambda x: growth(x[0]) + abs(x[1]), [0, 0], [0.5, 0]),
    "in-a-long-loop": (1, lambda t: growths(t * (np.arange(200) == 150)), 0, 0.5),
    "after-many-near": (
        1,
        lambda t: sum(0.0 if abs(t + c) < 1e-8 else t for c in [1e-4] * 150 + [0]),
        0,
        151,
    ),
    "slerp": (2, slerp_weight, 0, (1 - 1 / 16) / 12),
    "clip-short-of-one": (2, lambda t: np.arccos(np.clip(np.cos(t), -1, 1 - 1e-12)) ** 2, 0, 2),
    "signbit": (1, lambda x: (1 - 2 * np.signbit(x)) * np.tanh(abs(x)), 0, 1),
    "sign": (1, lambda x: np.sign(x) * np.log1p(abs(x)), [0, 1], np.diag([1, 0.5])),
    "copysign": (1, lambda x: np.copysign(np.log1p(abs(x)), x), 0, 1),
    "floor-and-ceil": (1, lambda x: int(x) + (math.ceil(x) - int(x)) * (x - int(x)), 2, 1),
    "trim_zeros": (1, lambda p: np.trim_zeros(p).sum(), [0, 1], [1, 1]),
    "patched": (1, lambda x: np.nan_to_num(np.expm1(x) / x, nan=1), [0], [[0.5]]),
    "pole": (1, lambda s: 1 / (1 + 4 / s), [0, 1], np.diag([0.25, 0.16])),
    "logarithm": (1, lambda w: np.exp(np.log(w) + 1), [0, 1], np.e * I2),
    "odds": (1, lambda p: expit(logit(p) + 1), [0, 1], np.diag([np.e, 1 / np.e])),
    "determinant": (1, lambda t: np.exp(np.linalg.slogdet(1 + t * I2)[1]) * np.sign(t), 0, 2),
    "cube-root": (1, lambda x: np.cbrt(x**3), [0, 1], I2),
    "root-of-a-difference": (1, lambda t: np.cbrt(t - np.sin(t)), 0, 6 ** (-1 / 3)),
    "root-of-a-product": (1, lambda t: np.cbrt(np.prod((t - 0.3) * (1 + DOSES))), 0.3, 2),
    "root-squared": (1, lambda x: np.sqrt(x) ** 2, [0, 1], I2),
    "beside-an-infinity": (1, lambda x: np.sqrt(x.sum() - x[1]), [0, 0], [np.inf, 0]),
    "angle": (2, lambda t: np.arccos(np.clip(np.cos(t), -1, 1)) ** 2, 0, 2),
    "rapidity": (2, lambda t: np.arccosh(1 + t * t) ** 2, 0, 4),
    "largest-size": (2, lambda t: np.linalg.norm(t * DOSES, np.inf) ** 2, 0, 18),
    "tiny-cone": (2, lambda w: np.cos(1e20 * np.linalg.norm(1e-20 * w)), [0, 0], -I2),
    "squared-norm": (2, lambda w: np.linalg.norm(w) ** 2, [0, 0], 2 * I2),
    "squared-hypot": (2, lambda w: np.hypot(w[0], w[1]) ** 2, [0, 0], 2 * I2),
    "squared-abs": (2, lambda z: np.sum(np.square(abs(z * (1 + 1j)))), [0, 1], 4 * I2),
    "squared-root": (2, lambda w: np.sqrt(w @ w) ** 2.0, [0, 0], 2 * I2),
    "squared-std": (2, lambda w: np.std(w) ** 2, [1, 1], I2 - 0.5),
    "chord-squared": (2, lambda t: np.sqrt(1 - np.cos(t)) ** 2, 0, 1),
    "size-of-a-square": (2, lambda t: abs(t * t), 0, 2),
    "sigmoid": (1, sigmoid, [0, 0], I2 / 4),
    "sigmoid-beside-a-kink": (1, lambda x: sigmoid(x[0]) + abs(x[1]), [0, 0], [0.25, 0]),
    "sigmoid-of-a-large-sum": (1, lambda t: sigmoid(1e6 + t - 1e6), 0, 0.25),
    "floor-of-a-square": (2, lambda t: np.cos(np.sqrt(np.maximum(t * t, 1e-24))), 0, -1),
    "reduce-and-where": (
        1,
        lambda x: np.maximum.reduce(x) + np.where(x[0] < x[1], *x),
        [1, 1],
        [1, 1],
    ),
    "loss-with-a-penalty": (
        1,
        lambda w: softplus(w @ GRID.T).sum() + abs(w).sum() / 9,
        [0, 0],
        [1.5, 3],
    ),
    "guard-in-a-shortcut": (1, lambda t: np.sign(t) * abs(t) + (abs(t) > 1e-9) * np.sin(t), 0, 2),
    "size-of-a-flat-zero": (2, lambda t: abs(np.cos(t) - 1), 0, 1),
    "zero-beside-small": (
        1,
        lambda x: guarded_by(GUARDS["isclose"])(x[0]) + x[1],
        [0, 1e-7],
        [0.5, 1],
    ),
    "threshold-beside-small": (
        1,
        lambda x: guarded_by(GUARDS["threshold"])(x[0]),
        [0, 1e-4],
        [0.5, 0],
    ),
    "zero-beside-large": (1, lambda x: growth(1e6 * x[0]) + x[1], [0, 1e9], [5e5, 1]),
    "real-shortcut": (1, lambda t: growth(1j * t), 0, 0.5j),
    "relaxation": (1, lambda a: relaxed(a, tolerance=1e-9), 1, 1),
    "two-wheres": (1, lambda t: np.where(t > 0, t, 0) + np.where(t < 0, t, 0), 0, 1),
    "one-where": (1, lambda t: np.diff(np.where((z := t * (2 * DOSES[:2] - 1)) > 0, z, 0)), 0, [1]),
    "sort-and-max": (1, lambda x: np.sort(x)[0] + np.max(x), [1, 1], [1, 1]),
    "argmax-and-min": (1, lambda x: x[np.argmax(x)] + np.min(x), [1, 1], [1, 1]),
    "max-and-min": (2, lambda x: np.max(x) * x.min(), [0, 0], SWAP),
    "softplus": (2, lambda z: np.maximum(z, 0) + np.log1p(np.exp(-abs(z))), 0, 0.25),
    "cosh-of-abs": (2, lambda z: np.sum(np.cosh(abs(z))), [0, 0], I2),
    "newton": (1, newton, 8, 1 / 12),
    "newton-on-arrays": (1, lambda a: newton(a, 2 + 0 * a), [8, 8], I2 / 12),
    "polished-search": (1, lambda a: newton(a, bisect(a, 1e-7), 1e-14), 5, 5 ** (-2 / 3) / 3),
    "fixed-point": (1, kepler, 0, 1 / 0.7),
    "repeated": (1, lambda t: root_of_matrix(4 * I2 + t * SWAP), 0, SWAP / 4),
    "nearly-repeated": (
        1,
        lambda t: root_of_matrix(4 * I2 + np.diag([0, 1e-13]) + t),
        0,
        0 * I2 + 0.25,
    ),
    "repeated-with-no-weight": (1, lambda t: log_of_matrix(I2 + t * SWAP)[0, 1], 0, 1),
    "product-of-roots": (1, lambda x: np.sqrt(x) @ np.sqrt(x), [0, 4], [1, 1]),
    "threshold-of-four-digits": (1, guarded_by(lambda t: abs(t) < 1e-4), 0, 0.5),
    "loose-newton": (1, lambda a: newton(a, tolerance=1e-4), 8, 1 / 12),
    "made-real": (1, lambda t: (1j * np.real_if_close(1 + 1j * t)).real, 0, -1),
    "missed-by-rounding": (1, lambda t: growth(3 * t - 0.3), 0.1, 1.5),
    "missed-on-a-grid": (
        2,
        lambda c: np.where((z := 0.1 * DOSES - c) != 0, np.sin(z) / z, 1)[2],
        0.3,
        -1 / 3,
    ),
    "tiny-input": (1, guarded_by(lambda t: abs(t) < 1e-8), 3e-17, 0.5),
    "tiny-input-twice": (2, guarded_by(lambda t: abs(t) < 1e-8), -1e-11, 1 / 3),
    "tiny-square": (1, lambda w: np.sin(w) * (w @ w > 1e-16), [1e-13, -3e-13], I2),
    "tiny-and-close": (
        1,
        lambda w: 0.0 if np.allclose(w[:2], 0) else np.sin(w[0] + w[1]) * w[2],
        [1e-15, 0, 2],
        [2, 2, 0],
    ),
    "slow-and-noisy": (1, lambda t: 1e6 * (np.exp(t / 1e6) - 1) * 1e6 / t if t else 1e6, 0, 0.5),
    "optimum-at-a-cone": (
        1,
        lambda a: minimize(lambda x: np.linalg.norm(x - a) ** 2 + x @ x, [0.0]).x,
        [0],
        [[0.5]],
    ),
    "zero-beside-a-small-entry": (
        1,
        lambda d: np.where(abs(d) < 1e-8, 0, np.sin(d)).sum(),
        [0, 5e-4],
        np.cos([0, 5e-4]),
    ),
    "zero-beside-a-tiny-entry": (
        1,
        lambda d: np.where(abs(d) < 1e-8, 0, np.sin(d)).sum(),
        [0, 1e-18, 1],
        np.cos([0, 0, 1]),
    ),
    "rounded-beside-a-tiny-entry": (
        1,
        lambda d: np.where(np.round(d, 9) == 0, 0, np.sin(d))[0],
        [0, -1e-11, 1],
        [1, 0, 0],
    ),
    "cosine-beside-another-guard": (
        1,
        lambda x: growth(x[0]) + np.where(np.cos(x[1:]) == 1, 0, np.sin(x[1:])).sum(),
        [0, 0, 1],
        [0.5, 1, np.cos(1)],
    ),
    "threshold-near-another-kink": (
        1,
        lambda x: np.maximum(x[0] - 1, 0) ** 2 + guarded_by(lambda t: abs(t) < 1e-8)(x[1]),
        [1.0005, 0],
        [1e-3, 0.5],
    ),
    "curvature-of-values": (2, lambda t: np.sum(np.linalg.eigvalsh(I2 + t * SWAP) ** 2), 0, 4),
}


@every_way
@pytest.mark.parametrize("name", MENDED)
def test_a_derivative_that_exists_is_returned(name, way):
    order, f, x, expected = MENDED[name]
    assert_six_digits(run(order, f, x, **WAYS[way]), expected)


KEPT = {
    "cutoff-in-metres": (1, lambda r: np.where(r < 1e-8, (3e-10 / r) ** 6, 0), 3e-10, -2e10),
    "deep-in-a-dead-zone": (1, lambda x: (x - 1e-8 * np.sign(x)) * (abs(x) > 1e-8), 1e-12, 0),
    "network": (1, two_layers, np.zeros(5), [0.25, 0.5, 0.25, 0.5, 0.5]),
    "median": (1, lambda x: np.median(x) + abs(x[0] - 1), [1, 1, 1], np.full(3, 1 / 3)),
    "leaky": (1, lambda t: np.where(t > 0, t, 0) + np.where(t < 0, t / 100, 0), 0, 0),
    "squared-hinge": (2, lambda x: np.sum(np.maximum(x, 0) ** 2), [0, 1], np.diag([0.5, 2])),
    "norm": (1, np.linalg.norm, [0, 0], [0, 0]),
    "curvature-of-a-norm": (2, np.linalg.norm, [0, 0], 0 * I2),
    "root-of-squares": (1, lambda w: np.sqrt(np.sum(w**2)), [0, 0], [0, 0]),
    "std": (1, np.std, [2, 2], [0, 0]),
    "infinite-slope": (1, np.sqrt, [0, 4], [[np.inf, 0], [0, 0.25]]),
    "vectors": (1, lambda t: np.linalg.eigh(I2 + t * SWAP)[1], 0, np.full((2, 2), np.nan)),
    "dead-zone": (1, lambda x: 0.0 if abs(x) < 1e-8 else x - np.sign(x) * 1e-8, 0, 0),
    "narrow-clamp": (1, lambda x: x if abs(x) < 1e-8 else np.sign(x) * 1e-8, 0, 1),
    "huge-offset": (1, lambda day: np.where(abs(day - 2460001) < 1e-4, day, 0.0), 2460001, 1),
    "wide-piece": (1, guarded_by(lambda t: abs(t) < 1e-3), 0, 0),
    "series": (2, lambda t: 1 + t / 2 + t * t / 6 if t == 0 else np.expm1(t) / t, 0, 1 / 3),
    "masked-logarithm": (1, lambda p: np.where(p > 0, p * np.log(p), 0), [0, 1], np.diag([0, 1])),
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


@every_way
@pytest.mark.parametrize("name", KEPT)
def test_conventions_and_right_results_keep_every_digit(name, way):
    order, f, x, expected = KEPT[name]
    assert_allclose(run(order, f, x, **WAYS[way]), expected, 1e-9, 1e-15)


NO_DERIVATIVE = {
    "isolated": (lambda t: 5.0 if t == 0 else t, 0, "equality"),
    "isolated-on-a-flat": (lambda t: 5.0 if t == 0 else 0 * t, 0, "equality"),
    "direction": (lambda p: 0.0 if p @ p == 0 else p[0] ** 3 / (p @ p), [0, 0], "equality"),
    "sign": (np.sign, 0, "sign"),
    "entropy": (lambda p: p * np.log(p) if p else 0.0, 0, "equality"),
}


@every_way
@pytest.mark.parametrize("name", NO_DERIVATIVE)
def test_no_derivative_warns_at_the_users_line(name, way):
    f, x, words = NO_DERIVATIVE[name]
    with pytest.warns(dualad.NonsmoothWarning, match=words) as caught:
        assert not np.any(run(1, f, x, **WAYS[way]))
    assert [w.filename for w in caught] == [__file__]


def extra_columns(t):
    rest = np.linalg.qr(np.stack([1 + 0 * t, t, 0 * t])[:, None], mode="complete")[0][:, 1:]
    return rest @ rest.T


@every_way
@pytest.mark.parametrize(
    "f, x, advice",
    [
        (lambda a: bisect(a, 1e-12), [5, 7], "dualad.scipy.optimize"),
        (lambda a: bisect(a, 1e-6) + a, 5, "dualad.scipy.optimize"),
        (relaxed, 1, "dualad.scipy"),
        (extra_columns, 0, "lost rank"),
        (lambda t: t * t * np.sin(1 / t) if t else 0.0, 0, "series"),
    ],
)
def test_a_derivative_that_cannot_be_had_is_refused(f, x, advice, way):
    with pytest.raises(dualad.DerivativeLostError, match=f"{__file__}.*{advice}"):
        run(1, f, x, **WAYS[way])


@pytest.mark.parametrize("order, tolerance", [(2, 1e-6), (3, 1e-8), (4, 1e-12)])
def test_a_series_that_is_cut_off_nearby_too_is_refused(order, tolerance):
    with pytest.raises(dualad.DerivativeLostError, match="farther away"):
        dualad.derivative(summed_exp, order=order)(0.0, tolerance)


@both_modes
def test_rounding_noise_under_an_infinite_slope_is_never_returned(mode):
    def entropy(angle):
        state = np.stack([np.cos(angle), np.sin(angle)])
        return entr(np.maximum(np.linalg.eigvalsh(np.outer(state, state)), 0)).sum()

    results = []
    for angle in np.linspace(0.2, 1.4, 8):
        try:
            results.append(run(1, entropy, angle, mode=mode))
        except dualad.DerivativeLostError as error:
            assert "rounding" in str(error)
    assert results
    assert_allclose(results, 0, atol=1e-12)


ONCE = {
    "away-from-a-guard": (growth, 0.5),
    "away-from-a-kink": (sigmoid, 0.5),
    "converged": (newton, 5),
    "converged-in-small-units": (diode, 1e-15),
    "falling": (falling, 9.81),
    "assertions": (checked, [0.3, 0.4, 1.1]),
    "diagonal": (lambda p: np.where((r := distances(p)) == 0, 0, 1 / r).sum(), GRID),
    "clip": (lambda x: np.clip(x, 0, 1).sum(), [0, 0.5, 1]),
    "saturated": (lambda z: np.log(np.clip(expit(z), 1e-7, 1 - 1e-7)).sum(), [-40, 1, 20, 40]),
    "floor": (lambda p: np.log(np.maximum(p, 1e-12)).sum(), [0, 0.5]),
    "lasso": (lambda x: abs(x).sum(), [0, 0, 2]),
    "relu-by-where": (lambda x: np.where(x > 0, x, 0).sum(), [0, 0, 2]),
    "dead-units": (lambda x: np.sqrt(np.maximum(x, 0)).sum() + np.maximum(x, 0).max(), [-1, -2]),
    "dose-of-zero": (lambda k: np.sum(np.sqrt(DOSES / k) + np.sqrt(k * DOSES)), 1.3),
    "grid-point": (lambda x: DOSES[int(x)] + (x - np.floor(x)) * 2, 1),
    "overflow": (lambda t: np.sum(1 / (1 + np.exp(800 * t * DOSES))), 1),
    "values-alone": (lambda a: np.log(np.linalg.eigvalsh(a)).sum(), 2 * I2),
    "sorting": (
        lambda p: sorted(np.sin(np.arange(600.0)) * p + np.cos(np.arange(600.0) ** 2))[300],
        1.1,
    ),
    "by-chance": (lambda x: np.where(x > 0, x, 0).sum(), np.r_[1e-9, np.sin(np.arange(1, 999))]),
}


@both_modes
@pytest.mark.parametrize("name", ONCE)
def test_runs_once_and_is_not_counted_as_doubted(name, mode):
    before = state.doubted
    assert runs_of(1, *ONCE[name], mode=mode) == 1
    assert state.doubted == before


def test_roots_that_a_sweep_gives_no_weight_may_have_no_points_nearby():
    slopes = run(1, lambda x: np.eye(3)[1] @ np.sqrt(x * [1, 1, -1]), [0, 4, 0], mode="reverse")
    assert_allclose(slopes, [0, 0.25, 0])


def test_a_doubted_run_is_counted():
    before = state.doubted
    run(1, sigmoid, 0)
    assert state.doubted > before


def test_a_result_that_is_right_is_confirmed_in_few_runs():
    assert runs_of(1, lambda x: abs(x).sum() + np.maximum(x, 0).sum(), np.zeros(50)) == 4
    assert runs_of(1, lambda t: 1 + t / 2 if t == 0 else np.expm1(t) / t, 0) == 8


@both_modes
@pytest.mark.parametrize(
    "is_done",
    [
        lambda step: np.max(abs(step)) < 1e-13,
        lambda step: np.linalg.norm(step) < 1e-13,
        lambda step: np.allclose(step, 0, atol=1e-13),
    ],
)
def test_a_loop_that_has_converged_runs_once(is_done, mode):
    for a in np.linspace(2, 5, 6):
        assert runs_of(1, lambda a: settled(a, is_done), [a], mode=mode) == 1
        result = run(2, lambda a: settled(a, is_done), [a], mode=mode)
        assert_allclose(result, -2 / 9 * a ** (-5 / 3))


def test_a_residual_may_reach_exactly_zero():
    def root(a, x=1.0):
        for _ in range(12):
            if (residual := x**3 - a) == 0:
                break
            x = x - residual / (3 * x**2)
        return x

    for a in np.linspace(1, 1.6, 12):
        assert_six_digits(run(1, root, a), a ** (-2 / 3) / 3)


TRANSFORMS = {
    "value_and_grad": (lambda f: dualad.value_and_grad(f)(0.0), [1, 1 / 2]),
    "jvp": (lambda f: dualad.jvp(f, (0.0,), (2.0,)), [1, 1]),
    "pushforward": (lambda f: dualad.pushforward(f, (0.0,), (DOSES,))[1], DOSES / 2),
    "vjp": (lambda f: dualad.vjp(f, 0.0)[1](4.0), [2]),
    "forward-vjp": (lambda f: dualad.vjp(f, 0.0, mode="forward")[1](4.0), [2]),
    "hvp": (lambda f: dualad.hvp(f)(0.0, 3.0), 1),
    "laplacian": (lambda f: dualad.laplacian(f)(0.0), 1 / 3),
    "derivative": (
        lambda f: [dualad.derivative(f, n)(0.0) for n in (1, 2, 3, 5)],
        1 / np.r_[2:5, 6],
    ),
    "taylor": (lambda f: dualad.taylor(f, 3)(0.0), [1, 1 / 2, 1 / 6, 1 / 24]),
    "aux": (lambda f: dualad.grad(lambda t: (f(t), t + 7), has_aux=True)(0.0), [1 / 2, 7]),
    "inside": (lambda f: dualad.grad(lambda a: a * dualad.grad(f)(0.0))(2.0), 1 / 2),
    "inside-at-zero": (
        lambda f: dualad.grad(lambda a: dualad.grad(lambda t: a * f(t))(0.0))(0.0),
        1 / 2,
    ),
    "complex": (lambda f: dualad.grad(lambda z: f(z).real)(0j), 1 / 2),
    "sparse": (
        lambda f: dualad.hessian(lambda x: f(x[0]) + x[1] ** 2, sparse=True)(DOSES).toarray(),
        np.diag([1 / 3, 2, 0]),
    ),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_every_transform(name):
    call, expected = TRANSFORMS[name]
    assert_six_digits(call(growth), expected)


def test_ties_are_mended_among_the_other_kinks_of_a_network(rng):
    data, weights = rng.normal(size=(200, 20)), rng.normal(size=(20, 30))

    def f(weights, head):
        z = np.maximum(data @ weights, 0) @ head
        return np.sum(np.where(z > 0, z, 0) + np.where(z < 0, z, 0))

    inner, outer = dualad.grad(f, (0, 1))(weights, np.zeros(30))
    assert_allclose(outer, np.maximum(data @ weights, 0).sum(0), 1e-9)
    assert not inner.any()


@pytest.mark.parametrize("start", [1.0, np.ones(1)])
def test_a_loop_that_never_ends_farther_away_is_stopped(start):
    def f(a, x=start):
        while abs((new := 1.6 * a * np.cos(x - 1) - 0.6 * x) - x) > 1e-9:
            x = new
        return np.sum(new)

    assert_six_digits(run(1, f, 1), 1.0)


@pytest.mark.parametrize("scale", 10.0 ** np.arange(-3, 7))
def test_a_noisy_formula_is_right_or_refused_at_any_scale(scale):
    def f(t):
        return np.log(1 + scale * t) / (scale * t) if t else 1.0

    assert_allclose(run(1, f, 0), -scale / 2, 2e-6)
    try:
        assert_allclose(run(2, f, 0), 2 / 3 * scale**2, 2e-6)
    except dualad.DerivativeLostError:
        assert scale < 0.1


def test_single_precision():
    result = dualad.grad(growths)(np.zeros(2, np.float32))
    assert result.dtype == np.float32
    assert_allclose(result, 0.5, 1e-4)
    assert_allclose(dualad.grad(sigmoid)(np.float32(0)), 0.25, 1e-5)


def test_a_high_order_that_nearby_points_cannot_show_is_refused():
    with pytest.raises(dualad.DerivativeLostError, match="series"):
        dualad.derivative(growth, 16)(0.0)


def test_only_the_inputs_that_a_tangent_moves_are_moved():
    def f(x):
        return growth(x[0]) + (7 if x[1] == 0 else 0)

    assert_six_digits(dualad.jvp(f, (np.zeros(2),), (I2[0],)), (8, 0.5))


def test_a_jump_in_one_output_leaves_the_others_to_be_mended():
    with pytest.warns(dualad.NonsmoothWarning):
        result = run(1, lambda t: {"smooth": growth(t), "step": np.sign(t)}, 0)
    assert_six_digits([result["smooth"], result["step"]], [0.5, 0])


def test_a_function_that_checks_its_input_keeps_its_slopes():
    def f(p):
        assert p.sum() == 1
        return p @ p

    assert_allclose(run(1, f, [0.25, 0.75]), [0.5, 1.5])


@pytest.mark.parametrize("holds", [lambda p: p.sum() == 1, lambda p: abs(p.sum() - 1) < 1e-14])
def test_a_guard_behind_a_check_of_the_input_is_refused(holds):
    def f(p):
        assert holds(p)
        return growth(p[0] - p[1])

    with pytest.raises(dualad.DerivativeLostError, match="raises at the points nearby"):
        run(1, f, [0.5, 0.5])


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_executors(pool):
    with pool(2) as executor:
        assert_six_digits(run(1, growths, np.zeros(3), chunk_size=2, executor=executor), [0.5] * 3)


def test_one_warning_for_each_line_even_from_an_executor():
    def f(x):
        return sum(1.0 if a == 0 else a for a in x)

    with ThreadPoolExecutor(2) as pool:
        for order in 1, 2:
            with pytest.warns(dualad.NonsmoothWarning) as caught:
                run(order, f, np.zeros(3), chunk_size=2, executor=pool)
            assert len(caught) == 1


@pytest.mark.parametrize("name", ["where", "cube-root", "newton", "sigmoid"])
def test_a_doubt_survives_windows(name):
    _, f, x, _ = MENDED[name]

    def long(x):
        y = np.sum(f(x)) + np.sum(x)
        for _ in range(30):
            y = np.sin(y)
        return y

    result = run(1, long, x, mode="reverse", max_memory=2000)
    assert_six_digits(result, run(1, long, x, mode="forward"))


@every_way
@pytest.mark.parametrize("other", [-2e-8, 1e-7, 1e-5, 9e-4])
def test_a_tiny_entry_counts_as_zero_beside_a_small_one(other, way):
    def f(x):
        return np.sum(np.where(abs(x) < 1e-8, 1, np.expm1(x) / x))

    assert_six_digits(run(1, f, [1e-12, other, 1], **WAYS[way]), [0.5, 0.5 + other / 3, 1])


@pytest.mark.parametrize("last", [3e-7, 1.0])
def test_a_narrow_piece_that_joins_keeps_its_slope(last):
    def huber(x, width=1e-8):
        return np.sum(np.where(abs(x) < width, x * x / 2 / width, abs(x) - width / 2))

    assert_allclose(run(1, huber, [1e-12, 5e-9, 2e-8, last]), [1e-4, 0.5, 1, 1])


def test_the_last_run_is_at_the_point_and_the_input_is_untouched():
    seen, x = [], np.zeros(2)
    dualad.grad(lambda x: (seen.append(dualad.stop_gradient(x)), growths(x))[1])(x)
    assert np.any(seen) and not seen[-1].any() and not x.any()


def test_a_function_that_changes_between_runs_is_refused():
    batches = itertools.count(1)
    with pytest.raises(RuntimeError, match="deterministic"):
        dualad.grad(lambda t: next(batches) * growth(t))(0.0)


def test_a_pullback_settles_only_if_the_vectors_reach_it():
    calls = itertools.count()
    pullback = dualad.vjp(lambda a: (next(calls), np.linalg.eigh(a))[1], I2)[1]
    assert_allclose(pullback((np.ones(2), None))[0], I2)
    assert next(calls) == 1
    assert np.isnan(pullback((None, np.ones((2, 2))))[0]).any()


def test_a_warning_that_is_an_error_comes_after_the_last_run():
    with warnings.catch_warnings(action="error"), pytest.raises(dualad.NonsmoothWarning):
        dualad.hessian(lambda t: 5.0 if t == 0 else t)(0.0)
    assert state.notes is None
