"""Logarithms of tails that scipy.special lacks. Each slope is a density over the tail."""

import math

import numpy as np

from dualad._dual import value_of
from dualad._rules.special.define import cases, helper, sc
from dualad._tangents.numeric import Array

_LOG_ROOT_2PI = math.log(2 * math.pi) / 2
_LAGUERRE, _LEGENDRE = np.polynomial.laguerre.laggauss(40), np.polynomial.legendre.leggauss(12)


def log_normal(z: Array) -> Array:
    return -0.5 * (z * z) - _LOG_ROOT_2PI


def _failure_slope(log_hazard: Array, out: Array) -> Array:
    """h / expm1(h), which is 0 to the last bit from h = exp(7) on."""
    capped = np.where(value_of(log_hazard) > 7, 7, log_hazard)
    return np.exp(capped - np.exp(capped) - out)


@helper(_failure_slope)
def log_failure(log_hazard: np.ndarray) -> np.ndarray:
    """log(1 - exp(-h)), from log(h)."""
    return np.where(log_hazard < -40, log_hazard, np.log(-np.expm1(-np.exp(log_hazard))))


@helper(
    lambda a, b, out: -np.exp(log_normal(a) - out), lambda a, b, out: np.exp(log_normal(b) - out)
)
def log_normal_mass(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """log(ndtr(b) - ndtr(a)), which is taken from the tail that the interval lies nearer to."""
    low, high = sc.log_ndtr(np.minimum(a, -b)), sc.log_ndtr(np.minimum(b, -a))
    return high + np.log(-np.expm1(low - high))


def log_skew_normal(z: Array, a: Array) -> Array:
    return log_normal(z) + sc.log_ndtr(a * z) + math.log(2)


def _log_owen(z: Array, a: Array) -> Array:
    """The logarithm of minus the slope of the skew normal's cdf in a."""
    return -0.5 * z * z * (1 + a * a) - np.log1p(a * a) - math.log(math.pi)


def _thin_tail(z: np.ndarray, a: np.ndarray) -> np.ndarray:
    """For z < 0 the cdf is the integral of exp(_log_owen(z, t)) from a on.

    With u = z**2 (t**2 - a**2) / 2 that is a case for Gauss-Laguerre quadrature, if a z < -2.
    """
    total = 0
    for u, weight in zip(*_LAGUERRE):
        square = a * a + 2 * u / (z * z)
        total = total + weight * (1 + a * a) / ((1 + square) * np.sqrt(square) * z * z)
    return _log_owen(z, a) + np.log(total)


def _far_tail(z: np.ndarray, a: np.ndarray) -> np.ndarray:
    """ndtr(z) less that integral from 0 to a, for a z that is small."""
    normal = sc.log_ndtr(z)
    terms = (w * np.exp(_log_owen(z, a * (1 + t) / 2) - normal) for t, w in zip(*_LEGENDRE))
    return normal + np.log1p(-a / 2 * sum(terms))


def _thick_tail(z: np.ndarray, a: np.ndarray) -> np.ndarray:
    """The distribution functions for a and -a add up to 2 ndtr(z)."""
    normal = sc.log_ndtr(z)
    return normal + np.log(2 - np.exp(_thin_tail(z, -a) - normal))


@helper(
    lambda z, a, out: np.exp(log_skew_normal(z, a) - out),
    lambda z, a, out: -np.exp(_log_owen(z, a) - out),
)
def log_skew_normal_tail(z: np.ndarray, a: np.ndarray) -> np.ndarray:
    """log(ndtr(z) - 2 owens_t(z, a)), also where that cancels or underflows."""
    far = z < -30
    return cases(
        (z, a),
        (z < 0) & (a * z < -2),
        _thin_tail,
        far & (a * z > 2),
        _thick_tail,
        far,
        _far_tail,
        lambda z, a: np.log(sc.ndtr(z) - 2 * sc.owens_t(z, a)),
    )
