"""Bessel functions on jets, for their derivatives in the order (DLMF 10).

All are made from I and K in the right half-plane. Those come from Debye's expansions where
v**2 + z**2 is large, and elsewhere from a power series, an integral, or the recurrence in v, run
in its stable direction. No step divides by sin(pi v), so whole orders are not special.

Each function takes (v, z, rate), and gives its value times exp(rate z).
"""

import functools
import itertools

import numpy as np
from numpy.polynomial import Polynomial

from dualad._rules.special import jets
from dualad._rules.special.gamma import cospi, log_gamma, sinpi
from dualad._rules.special.jets import Jet, choose, grouped, log, log1p
from dualad._rules.special.partials import BLOCK, Kernel
from dualad._tangents.numeric import Array

_TERMS = 16  # of Debye's expansions, which are then exact to 1e-13 beyond `_margin`
_LOSS = 8.0  # the power series may lose exp(this) to cancellation
_NEAR_ZERO = 1e-4  # an order whose fourth power is negligible


@functools.cache
def _debye_polynomial(k: int) -> Polynomial:
    if not k:
        return Polynomial([1.0])
    u, p = _debye_polynomial(k - 1), Polynomial([0.0, 1.0])
    return p**2 * (1 - p**2) * u.deriv() / 2 + ((1 - 5 * p**2) * u).integ() / 8


def _margin(size: Array) -> Array:
    """How large sqrt(v**2 + z**2) must be for Debye's expansions, where v or z has this size."""
    return np.maximum(25, np.cbrt(110 * size**2))


def _is_far(v: Jet, z: Jet) -> Array:
    return abs(v.value**2 + z.value**2) >= _margin(np.minimum(abs(v.value), abs(z.value))) ** 2


def _turn(v: Jet) -> Jet:
    return cospi(v) + sinpi(v) * 1j


def _scale(exponent: Jet, rate: Array, z: Jet) -> Jet:
    """exp(exponent + rate z). The phase is kept out of the sum, where it would be rounded."""
    growth = z * rate
    if not np.iscomplexobj(growth.value):
        return jets.exp(exponent + growth)
    return jets.exp(exponent + growth.with_value(growth.value.real)) * np.exp(
        1j * growth.value.imag
    )


def _debye(sign: int, v: Jet, z: Jet, rate: Jet) -> Jet:
    """The expansion of I if the sign is 1, and of K / pi if it is -1."""
    s = jets.power(v * v + z * z, 0.5)
    s = s * np.where(s.value.imag * z.value.imag < 0, -1, 1)
    excess = v * v / (s + z)
    step = sign / s
    square = v * v * (step * step)
    total, power = s.constant(1.0), step
    for k in range(1, _TERMS):
        *lower, highest = _debye_polynomial(k).coef[k::2]
        term = s.constant(highest)
        for c in reversed(lower):
            term = term * square + c
        term, power = term * power, power * step
        total = total + term
        if k > 2 and jets.converged(term, total):
            break
    exponent = sign * (excess - v * log1p((v + excess) / z)) - 0.5 * log(2 * np.pi * s)
    return total * _scale(exponent, rate.value + sign, z)


def _far_i(v: Jet, z: Jet, rate: Jet) -> Jet:
    def oscillating(v: Jet, z: Jet, rate: Jet) -> Jet:
        side = np.sign(z.value.imag)
        return _debye(1, v, z, rate) + _debye(-1, v, z, rate) * _turn(v * side) * (1j * side)

    beyond = abs(z.value.imag) > abs(v.value)
    return choose((v, z, rate), beyond, oscillating, functools.partial(_debye, 1))


def _series_i(v: Jet, z: Jet, rate: Jet) -> Jet:
    square = z * z / 4
    total = term = v.constant(1.0)
    for n in itertools.count(1):
        term = term * (square * (1 / ((v + n) * n)))
        total = total + term
        if n % 4 == 0 and jets.converged(term, total):
            break
    return total * _scale(v * log(z / 2) - log_gamma(v + 1), rate.value, z)


def _integral_k(v: Jet, z: Jet, rate: Jet) -> Jet:
    """The integral of exp(-z cosh(t)) cosh(v t) by the trapezoid rule, for orders below 2.

    On the path taken, z (cosh(t) - 1) = 2 |z| sinh(u)**2 for a real u.
    """

    def trapezoid(count: int, v: Jet, z: Jet, step: Jet) -> Jet:
        total, rows = v.constant(0.0), max(BLOCK // max(v.value.size, z.value.size), 1)
        turn = np.sqrt(abs(z.value) / z.value)
        for first in range(0, count, rows):
            u = np.multiply.outer(np.arange(first, min(first + rows, count)) + 0.5, step.value)
            if np.ndim(v.value) > np.ndim(step.value):
                u = u[:, None]
            half, t, speed = np.sinh(u) * turn, 2 * u, 2.0
            if np.iscomplexobj(turn):
                root = np.sqrt(1 + half * half)
                t, speed = 2 * np.log(half + root), 2 * turn * np.cosh(u) / root
            height = jets.through(v * t, lambda k, x: np.sinh(x) if k % 2 else np.cosh(x))
            height = height * (jets.exp(z * half * (-2 * half)) * speed)
            total = total + height.map(lambda c: c.sum(0))
        return total * step

    size = abs(z.value)
    end = np.arcsinh(np.sqrt(21 / size))
    counts = np.ceil(np.sqrt(_power_of_two(end**2 * (64 + 10 * size))))
    total = grouped((v, z, z.constant(end / counts)), counts, trapezoid)
    return total * _scale(z.constant(0.0), rate.value - 1, z)


def _recur(start: Kernel, sign: int, steps: int, v: Jet, z: Jet, rate: Jet) -> Jet:
    """From the order v + sign * steps to v."""
    if not steps:
        return start(v, z, rate)
    before, now = (start(v + sign * n, z, rate) for n in (steps, steps - 1))
    over = 2 / z
    for n in range(steps - 1, 0, -1):
        before, now = now, before + (v + sign * n) * over * now
    return now


def _power_of_two(x: Array) -> Array:
    return 2 ** np.ceil(np.log2(np.maximum(x, 1)))


def _right_k(v: Jet, z: Jet, rate: Jet) -> Jet:
    def far(v: Jet, z: Jet, rate: Jet) -> Jet:
        return _debye(-1, v, z, rate) * np.pi

    def start(v: Jet, z: Jet, rate: Jet) -> Jet:
        return choose((v, z, rate), v.value < 2, _integral_k, far)

    def near(v: Jet, z: Jet, rate: Jet) -> Jet:
        size = abs(z.value)
        below = np.sqrt(np.maximum(size**2 - _margin(size) ** 2, 0)) - 1
        steps = np.minimum(_power_of_two(v.value - below), np.floor(v.value)) * (v.value >= 2)
        return grouped((v, z, rate), steps, functools.partial(_recur, start, -1))

    return choose((v * np.where(v.value < 0, -1, 1), z, rate), _is_far(v, z), far, near)


def _positive_i(v: Jet, z: Jet, rate: Jet) -> Jet:
    def downward(v: Jet, z: Jet, rate: Jet) -> Jet:
        size = abs(z.value)
        needed = np.hypot(size, _margin(size)) + 1 - v.value
        steps = np.where(needed < 64, 16 * np.ceil(needed / 16), _power_of_two(needed))
        return grouped((v, z, rate), steps, functools.partial(_recur, _far_i, 1))

    mild = abs(z.value) - z.value.real < _LOSS
    return choose((v, z, rate), _is_far(v, z), _far_i, mild, _series_i, downward)


def _right_i(v: Jet, z: Jet, rate: Jet) -> Jet:
    def odd_part(v: Jet, z: Jet, rate: Jet) -> Jet:
        return sinpi(v) * _right_k(v, z, rate) / -np.pi

    def near_zero(v: Jet, z: Jet, rate: Jet) -> Jet:
        """The slope at order 0 is -K, which is far below the rounding error of I."""
        return jets.even_part(_positive_i, v, z, rate) + odd_part(v, z, rate)

    def negative(v: Jet, z: Jet, rate: Jet) -> Jet:
        return _positive_i(-v, z, rate) + 2 * odd_part(v, z, rate)

    lopsided = (abs(v.value) < _NEAR_ZERO) & (z.value.real > 2)
    return choose((v, z, rate), lopsided, near_zero, v.value < 0, negative, _positive_i)


# The rest take z in the upper half-plane.


def bessel_i(v: Jet, z: Jet, rate: Jet) -> Jet:
    def left(v: Jet, z: Jet, rate: Jet) -> Jet:
        return _turn(v) * _right_i(v, -z, -rate)

    return choose((v, z, rate), z.value.real < 0, left, _right_i)


def bessel_k(v: Jet, z: Jet, rate: Jet) -> Jet:
    def left(v: Jet, z: Jet, rate: Jet) -> Jet:
        v = v * np.where(v.value < 0, -1, 1)
        return _turn(-v) * _right_k(v, -z, -rate) - _right_i(v, -z, -rate) * (1j * np.pi)

    return choose((v, z, rate), z.value.real < 0, left, _right_k)


def bessel_j(v: Jet, z: Jet, rate: Jet) -> Jet:
    return _turn(v / 2) * _right_i(v, z * -1j, rate * 1j)


def hankel_1(v: Jet, z: Jet, rate: Jet) -> Jet:
    return _turn(v / -2) * _right_k(v, z * -1j, rate * 1j) * (-2j / np.pi)


def hankel_2(v: Jet, z: Jet, rate: Jet) -> Jet:
    def positive(v: Jet, z: Jet, rate: Jet) -> Jet:
        return 2 * bessel_j(v, z, rate) - hankel_1(v, z, rate)

    def real(v: Jet, z: Jet, rate: Jet) -> Jet:
        """Here the two terms would cancel in the slope of the scaled function."""
        return _turn(v / 2) * _right_k(v, z * 1j, rate * -1j) * (2j / np.pi)

    on_axis = (z.value.imag == 0) & (z.value.real > 0)
    negative = v.value < 0
    return choose(
        (v, z, rate), on_axis, real, negative, lambda v, *r: _turn(v) * positive(-v, *r), positive
    )


def bessel_y(v: Jet, z: Jet, rate: Jet) -> Jet:
    def positive(v: Jet, z: Jet, rate: Jet) -> Jet:
        if np.iscomplexobj(z.value):
            return (bessel_j(v, z, rate) - hankel_1(v, z, rate)) * 1j
        return hankel_1(v, z, rate).map(np.imag)

    def negative(v: Jet, z: Jet, rate: Jet) -> Jet:
        return cospi(v) * positive(-v, z, rate) - sinpi(v) * bessel_j(-v, z, rate)

    return choose((v, z, rate), v.value < 0, negative, positive)


def everywhere(above: Kernel, below: Kernel, real: bool) -> Kernel:
    """The function that is `above` in the upper half-plane, and `below` conjugated in the lower.

    If `real`, it is real for a real z, and then has no orders but whole ones at a negative z.
    """

    def conjugate(v: Jet, z: Jet, rate: Jet) -> Jet:
        return below(v, z.map(np.conj), rate.map(np.conj)).map(np.conj)

    def bessel_function(v: Jet, z: Jet, rate: Jet) -> Jet:
        on_line = real and not np.iscomplexobj(z.value)
        ends = (z.value == 0) & (v.value > 0) | (z.value == np.inf) | (v.value == np.inf)
        undefined = (z.value == 0) | ~np.isfinite(v.value + z.value) | on_line & (z.value.real < 0)
        result = choose(
            (v, z, rate), ends, jets.flat, undefined, jets.nan, z.value.imag < 0, conjugate, above
        )
        return result.map(np.real) if on_line else result

    return bessel_function
