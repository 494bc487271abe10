"""Functions made of exp and log: logistic, Box-Cox, information theory, losses, and degrees."""

import math

import numpy as np

from dualad._dual import value_of
from dualad._rules.kinds import elementwise, no_derivative
from dualad._rules.special.define import COUNT, cases, helper, rule, sc, size
from dualad._rules.special.series import over_x
from dualad._tangents.numeric import Array

DEGREE = math.pi / 180

rule("exp2", lambda x, out: out * math.log(2))
rule("exp10", lambda x, out: out * math.log(10))
rule("expm1", lambda x, out: np.exp(x))
rule("log1p", lambda x, out: 1 / (1 + x))
rule("cosm1", lambda x, out: -np.sin(x))
rule("cbrt", lambda x, out: 1 / (3 * out * out))
no_derivative(sc.round)
rule("sindg", lambda x, out: DEGREE * sc.cosdg(x))
rule("cosdg", lambda x, out: -DEGREE * sc.sindg(x))
rule("tandg", lambda x, out: DEGREE / sc.cosdg(x) ** 2)
rule("cotdg", lambda x, out: -DEGREE / sc.sindg(x) ** 2)
elementwise(sc.radian, DEGREE, DEGREE / 60, DEGREE / 3600, linear=[{0, 1, 2}])


@helper(lambda x, out: -np.tanh(x / 2) * out)
def _logistic_density(x: Array) -> Array:
    small = np.exp(-abs(x))
    return small / ((1 + small) * (1 + small))


rule("expit", lambda x, out: _logistic_density(x))
rule("log_expit", lambda x, out: sc.expit(-x))
rule("logit", lambda p, out: 1 / (p * (1 - p)))


@helper(lambda x, y, out: 1 / y, lambda x, y, out: -_ratio(out, y))
def _ratio(x: Array, y: Array) -> Array:
    """x / y, where x = 0 wins as it does in xlogy."""
    return np.where((x == 0) & (y == 0), 0, x / y)


@helper(lambda x, y, out: 1 / x, lambda x, y, out: -1 / y)
def log_ratio(x: Array, y: Array) -> Array:
    """log(x / y), also where the quotient is near 1 or out of range."""
    far = np.where(abs(np.log(x / y)) < 700, np.log(x / y), np.log(x) - np.log(y))
    return np.where(abs(x - y) < y / 2, np.log1p((x - y) / y), far)


@helper(lambda x, y, out: -1 / y, lambda x, y, out: _ratio(_ratio(x, y), y))
def _shortfall(x: Array, y: Array) -> Array:
    """1 - x / y."""
    return np.where(abs(x - y) < y / 2, (y - x) / y, 1 - _ratio(x, y))


# Adding the zero of a complex x takes a negative y onto the branch that the value used.
rule("xlogy", lambda x, y, out: np.log(y + x.dtype.type()), lambda x, y, out: _ratio(x, y))
rule("xlog1py", lambda x, y, out: sc.log1p(y + x.dtype.type()), lambda x, y, out: _ratio(x, 1 + y))
rule("entr", lambda x, out: -1 - np.log(x))
rule("rel_entr", lambda x, y, out: log_ratio(x, y) + 1, lambda x, y, out: -_ratio(x, y))
rule("kl_div", lambda x, y, out: log_ratio(x, y), lambda x, y, out: _shortfall(x, y))


@helper(
    lambda delta, r, out: _ratio(r, np.hypot(delta, r)) ** 3,
    lambda delta, r, out: _ratio(delta, np.hypot(delta, r)) ** 3,
)
def _soft_clip(delta: Array, r: Array) -> Array:
    h = np.hypot(delta, r)
    return np.where(abs(r) < delta, r * (delta / h), delta * _ratio(r, h))


def _pseudo_huber_slope(delta: Array, r: Array, out: Array) -> Array:
    h = np.hypot(delta, r)
    excess = r * _ratio(r, h + delta)  # h - delta
    return excess * _ratio(excess, h)


rule(
    "huber",
    lambda delta, r, out: np.where(size(r) <= value_of(delta), 0, abs(r) - delta),
    lambda delta, r, out: np.where(size(r) <= value_of(delta), r, delta * np.sign(value_of(r))),
)
rule("pseudo_huber", _pseudo_huber_slope, lambda delta, r, out: _soft_clip(delta, r))

exprel = over_x(
    lambda k, x: np.exp(x) if k else np.expm1(x), [1 / math.factorial(j + 1) for j in range(40)], 2
)
# log(1 + x) / x
logrel = over_x(
    lambda k, x: -math.factorial(k - 1) * (-1 / (1 + x)) ** k if k else np.log1p(x),
    [(-1) ** j / (j + 1) for j in range(48)],
    0.25,
)


def _exprel_slope(x: Array) -> Array:
    def large(x: Array) -> Array:
        root = np.exp(x / 2)
        return root * ((1 - 1 / x) / x * root)

    at = value_of(x)
    return cases((x,), at > 1400, np.exp, at > 700, large, lambda x: exprel(1, x))


def boxcox_slope(log: Array, power: Array) -> Array:
    """In the power, of log * exprel(power * log)."""
    return cases(
        (log, power),
        value_of(log * power) < -800,
        lambda log, power: 1 / power / power,
        lambda log, power: log * log * _exprel_slope(power * log),
    )


def _inverse_boxcox_slope(y: Array, power: Array, x: Array) -> Array:
    """In the power, of x = exp(log1p(power * y) / power)."""
    return cases(
        (y, power, x),
        value_of(x) == 0,
        lambda y, power, x: 0.0,
        size(y * power) < 0.25,
        lambda y, power, x: x * y * y * logrel(1, power * y),
        lambda y, power, x: x * ((y / (1 + power * y) - np.log1p(power * y) / power) / power),
    )


def _power_slope(x: Array, y: Array, out: Array) -> Array:
    return y * x ** (y - 1 + ((value_of(y) == 0) & (size(x) < 1e-308)))


rule("exprel", lambda x, out: _exprel_slope(x))
rule("powm1", _power_slope, lambda x, y, out: sc.xlogy(x**y, x))
rule("boxcox", lambda x, p, out: x ** (p - 1), lambda x, p, out: boxcox_slope(np.log(x), p))
rule(
    "boxcox1p",
    lambda x, p, out: cases(
        (x, p),
        size(x) < 0.5,
        lambda x, p: np.exp((p - 1) * np.log1p(x)),
        lambda x, p: (1 + x) ** (p - 1),
    ),
    lambda x, p, out: boxcox_slope(np.log1p(x), p),
)


def _inverse_boxcox_rate(y: Array, power: Array) -> Array:
    return cases(
        (y, power),
        size(y * power) < 0.25,
        lambda y, power: sc.inv_boxcox(y, power) / (1 + power * y),
        lambda y, power: (1 + power * y) ** (1 / power - 1),
    )


rule(
    "inv_boxcox inv_boxcox1p",
    lambda y, p, out: _inverse_boxcox_rate(y, p),
    lambda y, p, out: _inverse_boxcox_slope(y, p, sc.inv_boxcox(y, p)),
)
rule(
    "spence",
    lambda z, out: cases(
        (z,), size(z - 1) < 0.25, lambda z: -logrel(0, z - 1), lambda z: np.log(z) / (1 - z)
    ),
)
rule(
    "wrightomega",
    lambda z, w: cases((w,), size(w) < 2, lambda w: w / (1 + w), lambda w: 1 - 1 / (1 + w)),
)
rule("_lambertw", lambda z, k, tolerance, w: np.exp(-w) / (1 + w), COUNT, None)
