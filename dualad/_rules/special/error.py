"""The error function and its kin: the normal distribution, Faddeeva, Voigt, Owen and Fresnel."""

import math

import numpy as np

from dualad._dual import value_of
from dualad._rules.special.define import cases, helper, rule, sc, several, tower
from dualad._rules.special.series import descending, falling
from dualad._tangents.numeric import Array, is_complex

ROOT_2, ROOT_PI, ROOT_2PI = math.sqrt(2), math.sqrt(math.pi), math.sqrt(2 * math.pi)

# Beyond FAR, Dawson's integral is the sum of _DAWSON[j] / x**(2j + 1) (DLMF 7).
FAR = 7
_DAWSON = [math.prod(range(1, 2 * j, 2)) / 2 ** (j + 1) for j in range(32)]
_ERFCX = [(-1) ** j * 2 / ROOT_PI * c for j, c in enumerate(_DAWSON)]


def _climb(k: int, x: Array, y: Array, sign: int, constant: float = 0) -> Array:
    """The k-th derivative of a solution of y' = 2 sign x y + constant."""
    for j in range(k):
        y, constant = 2 * sign * x * y + constant, 2 * sign * (j + 1) * y
    return y


@tower
def bell(k: int, x: Array) -> Array:
    """exp(-x**2)."""
    y = np.exp(-x * x)
    return np.where(y == 0, 0, _climb(k, x, y, -1)) if k else y


def normal(x: Array) -> Array:
    return bell(0, x / ROOT_2) / ROOT_2PI


@tower
def erfcx(k: int, x: Array) -> Array:
    def on_the_left(k: int, x: Array) -> Array:
        return 2 * _climb(k, x, np.exp(x * x), 1) + descending(k, _ERFCX, -1, 2, x)

    return cases(
        (k, x),
        (abs(x) < FAR) | (k == 0),
        lambda k, x: _climb(k, x, sc.erfcx(x), 1, -2 / ROOT_PI),
        (x.real < 0) & ((x * x).real > -750),
        on_the_left,
        lambda k, x: descending(k, _ERFCX, -1, 2, x),
    )


@tower
def _dawson(k: int, x: Array) -> Array:
    def far(k: int, x: Array) -> Array:
        series = descending(k, _DAWSON, -1, 2, x)
        return series + 0.5j * ROOT_PI * np.sign(x.imag) * bell(k, x) if is_complex(x) else series

    return cases((k, x), abs(x) < FAR, lambda k, x: _climb(k, x, sc.dawsn(x), -1, 1), far)


def _hazard_series() -> list[float]:
    """c such that h = t + the sum of c[j] / t**(2j + 1) solves h' = h (h - t)."""
    c = [1]
    for j in range(31):
        c.append(-(2 * j + 1) * c[j] - sum(a * b for a, b in zip(c, reversed(c))))
    return [float(a) for a in c]


_HAZARD = _hazard_series()
_hazard_excess = tower(lambda k, t: descending(k, _HAZARD, -1, 2, t))


def _log_ndtr_slope(x: Array) -> Array:
    at = value_of(x)
    beside_axis = abs(at.imag) <= abs(at.real) / 2
    return cases(
        (x,),
        beside_axis & (at.real > 0),
        lambda x: normal(x) / sc.ndtr(x),
        beside_axis & (at.real < -12),
        lambda x: _hazard_excess(0, -x) - x,
        lambda x: 2 / ROOT_2PI / erfcx(0, -x / ROOT_2),
    )


rule("erf", lambda x, out: 2 / ROOT_PI * bell(0, x))
rule("erfc", lambda x, out: -2 / ROOT_PI * bell(0, x))
rule("erfi", lambda x, out: 2 / ROOT_PI * np.exp(x * x))
rule("erfcx", lambda x, out: erfcx(1, x))
rule("wofz", lambda z, out: -1j * erfcx(1, -1j * z))
rule("dawsn", lambda x, out: _dawson(1, x))
rule("erfinv", lambda y, out: ROOT_PI / 2 * np.exp(out * out))
rule("erfcinv", lambda y, out: -ROOT_PI / 2 * np.exp(out * out))
rule("ndtr", lambda x, out: normal(x))
rule("log_ndtr", lambda x, out: _log_ndtr_slope(x))
rule("ndtri", lambda p, out: ROOT_2PI * np.exp(out * out / 2))
rule("ndtri_exp", lambda y, out: ROOT_2PI / 2 * erfcx(0, -out / ROOT_2))
rule(
    "owens_t",
    lambda h, a, out: -normal(h) * sc.erf(a * h / ROOT_2) / 2,
    lambda h, a, out: normal(h) * normal(a * h) / np.hypot(1, a) / np.hypot(1, a),
)


# The profile obeys the heat equation in sigma, and is the real part of a function of x + i gamma.
@helper(
    None,
    lambda k, x, sigma, gamma, out: _voigt(k + 1, x, sigma, gamma),
    lambda k, x, sigma, gamma, out: sigma * _voigt(k + 2, x, sigma, gamma),
    lambda k, x, sigma, gamma, out: 1j * _voigt(k + 1, x, sigma, gamma),
)
def _voigt(k: int, x: Array, sigma: Array, gamma: Array) -> Array:
    def near(z: Array, width: Array) -> Array:
        return (-1j) ** k * erfcx(k, -1j * z / width) / ROOT_PI / width ** (k + 1)

    def far(z: Array, width: Array) -> Array:
        terms = (c * falling(-1 - 2 * j, k) * (width / z) ** (2 * j) for j, c in enumerate(_DAWSON))
        gaussian = bell(k, z / width) / ROOT_PI / width ** (k + 1)
        beside_axis = (z.imag < width / 10) & (abs(z) < 28 * width)
        return 2j / np.pi * sum(terms) * (1 / z) ** (k + 1) + np.where(beside_axis, gaussian, 0)

    z, width = x + 1j * gamma, ROOT_2 * sigma
    level = np.isinf(x) | np.isinf(sigma) | np.isinf(gamma)
    growing = (width < 0) | (width > 0) & (gamma < -width / 10)  # where the series misses a term
    return np.where(level, 0, cases((z, width), (abs(z) < FAR * width) | growing, near, far))


rule(
    "voigt_profile",
    lambda x, sigma, gamma, out: _voigt(1, x, sigma, gamma).real,
    lambda x, sigma, gamma, out: sigma * _voigt(2, x, sigma, gamma).real,
    lambda x, sigma, gamma, out: -_voigt(1, x, sigma, gamma).imag,
)


@helper(None, lambda turns, x, out: np.pi * x * _chirp(turns + 1, x))
def _chirp(turns: int, x: Array) -> Array:
    """sin(pi/2 (x**2 + turns)). A real x is squared in parts, each exact, and reduced."""
    square = x * x
    if not is_complex(x):
        x = np.clip(x, -(2.0**54), 2.0**54)  # from there on x is even
        high = x.astype(np.float32).astype(float)
        middle = (x - high).astype(np.float32).astype(float)
        parts = high, middle, x - high - middle
        square = sum(np.fmod(a * b, 4) for a in parts for b in parts)
    return (-1) ** (turns // 2) * (np.cos if turns % 2 else np.sin)(np.pi / 2 * square)


def _modified_fresnel(name: str, i: complex) -> None:
    turn = np.exp(-i * np.pi / 4)
    several(name, lambda x, f, k: (-np.exp(i * x * x), turn / 2 * erfcx(1, turn * x)))


several("fresnel", lambda x, s, c: (_chirp(0, x), _chirp(1, x)))
_modified_fresnel("modfresnelp", 1j)
_modified_fresnel("modfresnelm", -1j)
