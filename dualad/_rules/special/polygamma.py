"""Derivatives of the digamma function, anywhere in the complex plane."""

import functools
import math

import numpy as np
from numpy.polynomial import Polynomial

from dualad._rules.special.define import cases, helper, sc, tower
from dualad._tangents.numeric import Array, Real

# B_2, B_4, ...
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798)
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)


@tower
def polygamma(n: int, x: Array) -> Array:
    if n == 0:
        return sc.psi(x)
    return cases((n, x), x.real < 0, _reflected, _on_the_right)


def _on_the_right(n: int, x: Array) -> Array:
    hurwitz = _complex_hurwitz if x.dtype.kind == "c" else sc._zeta
    return (-1) ** (n + 1) * sc.gamma(n + 1.0) * hurwitz(n + 1, x)


def _complex_hurwitz(s: int, z: Array) -> Array:
    """Euler and Maclaurin's sum (DLMF 25), after enough terms for it to be exact."""
    shift = 12 + s
    w = 1 / (z + shift)
    tail, term = 1 / (s - 1) + w / 2, s * w * w / 2
    for j, b in enumerate(BERNOULLI, 1):
        tail = tail + b * term
        term = term * w * w * ((s + 2 * j - 1) * (s + 2 * j) / ((2 * j + 1) * (2 * j + 2)))
    return sum((1 / (z + j)) ** s for j in range(shift)) + tail * w ** (s - 1)


@functools.cache
def _cotangent_factor(n: int) -> Polynomial:
    """Q such that the n-th derivative of cot is Q(cot) / sin**2."""
    if n == 1:
        return Polynomial([-1.0])
    return -(Polynomial([1.0, 0.0, 1.0]) * _cotangent_factor(n - 1)).deriv()


def _reflected(n: int, x: Array) -> Array:
    """By reflection (DLMF 5). SciPy's own sum takes a step for each integer between x and 0."""
    r = x - np.rint(x.real)
    if x.dtype.kind == "c":
        r = r.real + 1j * np.clip(r.imag, -200, 200)  # beyond which the term underflows anyway
    sine = np.sin(np.pi * r)
    cotangent = np.sin(np.pi * (0.5 - np.where(r.real < 0, -r, r))) / sine
    factor = _cotangent_factor(n)(cotangent) if n > 1 else -1
    return (-1) ** n * _on_the_right(n, 1 - x) - np.pi ** (n + 1) * factor / sine / sine


@helper(None, lambda n, a, b, out: rise(n + 1, a, b), lambda n, a, b, out: polygamma(n + 1, a + b))
def rise(n: int, a: Array, b: Array) -> Array:
    """polygamma(n, a + b) - polygamma(n, a), without the cancellation where b is small."""
    to_pole = np.where(a > 0, a, abs(a - np.rint(a)))
    return cases(
        (n, a, b),
        (b == np.rint(b)) & (a < 0.5) & (a + b < 0.5),  # the poles cancel
        lambda n, a, b: (-1) ** n * rise(n, 1 - a, -b),
        (a > 1e17) & (a + b > 1e17),
        _rise_far_out,
        abs(b) * 32 < to_pole,
        _rise_as_integral,
        lambda n, a, b: polygamma(n, a + b) - polygamma(n, a),
    )


def _rise_far_out(n: int, a: Array, b: Array) -> Array:
    step = np.log1p(b / a)
    return -math.factorial(n - 1) * (-1 / a) ** n * np.expm1(-n * step) if n else step


def _integral(n: int, a: Array, b: Array) -> Array:
    """Of polygamma(n) from a to a + b. Gauss's rule is exact to rounding this far from a pole."""
    points = np.asarray(a)[..., None] + np.multiply.outer(b / 2, 1 + _NODES)
    return polygamma(n, points) @ _WEIGHTS * (b / 2)


def _rise_as_integral(n: int, a: Array, b: Array) -> Array:
    scaled = _integral(n + 1, a, b)
    # Next to 0 the integrand overflows before the integral does, and the pole is all that counts.
    pole = -math.factorial(n) * (-1 / a) ** n / a * np.expm1(-(n + 1) * np.log1p(b / a))
    return np.where(abs(a) < 1e-20, pole, scaled)[()]


def log_gamma_rise(a: Real, b: Array) -> Array:
    """gammaln(a + b) - gammaln(a) for plain a > 0, without the cancellation where b is small."""
    integral = functools.partial(_integral, 0)
    return cases((a, b), abs(b) * 32 < a, integral, lambda a, b: sc.gammaln(a + b) - sc.gammaln(a))
