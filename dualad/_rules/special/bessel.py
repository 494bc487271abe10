"""Bessel and Hankel functions, plain and scaled. A slope is a sum over the neighbouring orders."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from dualad._dual import value_of
from dualad._dual.elementwise import Slope
from dualad._dual.operands import order_of
from dualad._dual.registry import RULES
from dualad._rules.special import cylinder
from dualad._rules.special.define import (
    COUNT,
    ORDER,
    PARAMETER,
    Function,
    cases,
    helper,
    real_or_complex,
    rule,
    sc,
    size,
    tower,
    wide,
)
from dualad._rules.special.partials import JOINT, Kernel, joint_rule, partials
from dualad._rules.special.series import descending
from dualad._tangents import Tangent
from dualad._tangents.numeric import Array, Operand, is_complex

# The weights of the orders v - 1 and v + 1 in the derivative (DLMF 10).
J, I, K = (0.5, -0.5), (0.5, 0.5), (-0.5, -0.5)  # noqa: E741
_FEW_ORDERS = 2  # of a quotient by x, which loses digits with each


def _neighbours(f: Function, weights: tuple[float, float], v: Array, z: Array) -> Array:
    return weights[0] * f(v - 1, z) + weights[1] * f(v + 1, z)


def _family(
    name: str, kernel: Kernel, weights: tuple[float, float], rate: complex = 0, slope: Slope = None
) -> None:
    """Register f(v, z), a Bessel function times exp(rate z). `slope` serves a constant order."""
    f = getattr(sc, name)

    def by_neighbours(v: Array, z: Array, out: Array) -> Array:
        total = _neighbours(f, weights, v, z)
        if not rate:
            return total
        return total + (rate * np.sign(value_of(z)) if f is sc.ive else rate) * out

    def gradient(places: Sequence[int], v: Array, z: Array, out: Array) -> list[Array]:
        slopes = list(partials(kernel, [(i,) for i in places], v, z, rate))
        if places[-1] == 1:  # the sum over neighbours holds at 0 too, and cancels only far from it
            near = (size(z) < 1) | (value_of(z).real < 0) & (not is_complex(out))
            slopes[-1] = cases(
                (v, z, out, slopes[-1]), near, lambda *a: by_neighbours(*a[:3]), lambda *a: a[3]
            )
        return slopes

    RULES[f] = joint_rule(f, gradient, JOINT, slope or by_neighbours)


@helper(None, lambda v, z, out: _neighbours(_iv, I, v, z))
def _iv(v: Array, z: Array) -> Array:
    """SciPy's iv underflows early at a tiny argument, where ive is the same function."""
    return cases((v, z), (abs(z) < 1e-100) & (z != 0), sc.ive, sc.iv)


def _first_order(x: Array, out: Array, zeroth: Function, f: Function, sign: int) -> Array:
    """The quick form divides by x, and the other takes a function of general order."""
    quick = (size(x) > 0.1) & np.isfinite(value_of(out)) & (order_of(x) <= _FEW_ORDERS)
    return cases(
        (x, out),
        quick,
        lambda x, out: zeroth(x) - out / x,
        lambda x, out: (zeroth(x) + sign * f(2, x)) / 2,
    )


_J, _Y, _I, _K = (
    cylinder.everywhere(f, f, real=True)
    for f in (cylinder.bessel_j, cylinder.bessel_y, cylinder.bessel_i, cylinder.bessel_k)
)
_H1 = cylinder.everywhere(cylinder.hankel_1, cylinder.hankel_2, real=False)
_H2 = cylinder.everywhere(cylinder.hankel_2, cylinder.hankel_1, real=False)

_family("jv", _J, J)
_family("yv", _Y, J)
_family("hankel1", _H1, J)
_family("hankel2", _H2, J)
_family("iv", _I, I, slope=lambda v, z, out: _neighbours(_iv, I, v, z))
_family("kv", _K, K)
rule("yn", COUNT, lambda n, x, out: _neighbours(sc.yn, J, np.trunc(n), x))
rule("kn", COUNT, lambda n, x, out: _neighbours(sc.kv, K, np.trunc(n), x))
rule("j0", lambda x, out: -sc.j1(x))
rule("y0", lambda x, out: -sc.y1(x))
rule("i0", lambda x, out: sc.i1(x))
rule("k0", lambda x, out: -sc.k1(x))
rule("j1", lambda x, out: _first_order(x, out, sc.j0, sc.jv, -1))
rule("i1", lambda x, out: _first_order(x, out, sc.i0, sc.iv, 1))
rule("y1", lambda x, out: sc.y0(x) - out / x)
rule("k1", lambda x, out: -sc.k0(x) - out / x)


def _by_neighbours(
    f: Function, weights: tuple[float, float], rate: Operand, k: int, v: Array, z: Array
) -> Operand:
    """The k-th derivative of f, which is a Bessel function times exp(rate z).

    A rate of 0 marks the kink of exp(-|x|), where the two sides are averaged.
    """
    at = functools.cache(lambda shift: f(v + shift, z))
    total: Operand = 0
    for j in range(k + 1):
        scale = (rate * rate + (rate == 0)) ** ((k - j) // 2) * (rate if (k - j) % 2 else 1)
        for i in range(j + 1):
            weight = math.comb(k, j) * math.comb(j, i) * weights[0] ** (j - i) * weights[1] ** i
            total = total + scale * weight * at(2 * i - j)
    return total


def _by_hankel(k: int, v: Array, z: Array, turn: complex) -> Array:
    """The k-th derivative of Hankel's expansion (DLMF 10), less its constant.

    For large z the sum over neighbours would lose a factor of z to cancellation at each order.
    """
    terms = [1.0]
    for j in range(1, 26):  # in powers of reach / z, so that no coefficient overflows
        terms.append(terms[-1] * turn * (4 * v * v - (2 * j - 1) ** 2) / (8 * j * _reach(v)))
    return descending(k, terms, -0.5, 1, z / _reach(v)) / _reach(v) ** (k + 0.5)


def _reach(v: Array) -> Array:
    return 30 + v * v / 2


def _quickest(general: Function, *first_two: Function) -> Function:
    def f(v: Array, z: Array) -> Array:
        if z.dtype.kind == "f" and np.ndim(v) == 0 and abs(v) in (0, 1):
            return first_two[int(abs(v))](z)
        return general(v, z)

    return f


_ive, _kve = _quickest(sc.ive, sc.i0e, sc.i1e), _quickest(sc.kve, sc.k0e, sc.k1e)


@tower
def _scaled_i(k: int, v: Array, x: Array) -> Array:
    return cases(
        (v, x),
        abs(x) > _reach(v),
        lambda v, x: np.sign(x) ** (v + k) * _by_hankel(k, v, abs(x), -1) / math.sqrt(2 * math.pi),
        lambda v, x: _by_neighbours(_ive, I, -np.sign(x), k, v, x),
    )


@tower
def _scaled_k(k: int, v: Array, z: Array) -> Array:
    return cases(
        (v, z),
        abs(z) > _reach(v),
        lambda v, z: _by_hankel(k, v, z, 1) * math.sqrt(math.pi / 2),
        lambda v, z: _by_neighbours(_kve, K, 1, k, v, z),
    )


def _scaled_hankel(name: str, kernel: Kernel, i: complex) -> None:
    def far(k: int, v: Array, z: Array) -> Array:
        return math.sqrt(2 / math.pi) * np.exp(-i * np.pi * (v / 2 + 0.25)) * _by_hankel(k, v, z, i)

    @tower
    def nth(k: int, v: Array, z: Array) -> Array:
        valid = (abs(z) > _reach(v)) & ((z.real > 0) | ((z / i).real > 0) | (abs(z.imag) > 20))
        near = functools.partial(_by_neighbours, getattr(sc, name), J, -i)
        return cases((k, v, z), valid, far, near)

    _family(name, kernel, J, -i, lambda v, z, out: nth(1, v, z + 0j))


def _scaled_by_part(
    ufunc: np.ufunc, kernel: Kernel, weights: tuple[float, float], i: complex
) -> None:
    """Extend the rule to a complex z, where the scale exp(-|Re(z / i)|) is not analytic."""

    def tangent(
        args: list[Array], outs: list[Array], dv: Tangent | None, dz: Tangent | None
    ) -> Tangent | None:
        (v, z), (out,) = args, outs
        rate = -np.sign((value_of(z) / i).real) / i
        total = None
        if dv:
            slope = partials(kernel, [(0,)], v, z, rate)[0] * np.exp(-1j * (rate * z).imag)
            total = dv.broadcast_to(out.shape) * slope
        if dz:
            dz = dz.broadcast_to(out.shape)
            total = dz * _neighbours(ufunc, weights, v, z) + (dz * rate).real * out + total
        return total

    real_or_complex(ufunc, RULES[ufunc], tangent)


rule("i0e", lambda x, out: _scaled_i(1, 0, x))
rule("i1e", lambda x, out: _scaled_i(1, 1, x))
rule("k0e", lambda x, out: _scaled_k(1, 0, x))
rule("k1e", lambda x, out: _scaled_k(1, 1, x))
_family("kve", _K, K, 1, lambda v, z, out: _scaled_k(1, v, z))
_family("ive", _I, I, -1, lambda v, x, out: _scaled_i(1, v, x))
_family("jve", _J, J)
_family("yve", _Y, J)
_scaled_hankel("hankel1e", _H1, 1j)
_scaled_hankel("hankel2e", _H2, -1j)
_scaled_by_part(sc.ive, _I, I, 1)
_scaled_by_part(sc.jve, _J, J, 1j)
_scaled_by_part(sc.yve, _Y, J, 1j)

rule(
    "besselpoly",
    lambda a, p, v, out: 2 * _neighbours(lambda v, a: sc.besselpoly(a, p + 1, v), J, v, a),
    PARAMETER,
    ORDER,
)
rule("wright_bessel", PARAMETER, PARAMETER, lambda a, b, x, out: sc.wright_bessel(a, a + b, x))


def _log_wright_slope(a: Array, b: Array, x: Array, out: Array) -> Array:
    """The mean index of the series, over x. A difference of large logarithms has no digits left."""

    def by_saddle(a: Array, b: Array, x: Array, k: Array) -> Array:
        for _ in range(6):  # Newton's method, for the index of the largest term
            share = a * k / (a * k + b)
            k = k * np.exp((np.log(x / (k + 0.5)) - a * sc.psi(a * k + b)) / (1 + a * share))
        return (k + (1 + a * share**2) / (1 + a * share) ** 2 / 2) / x

    def by_series(a: Array, b: Array, x: Array, k: Array) -> Array:
        a, b, x, unit = (u[..., None] for u in (a, b, x, np.maximum(size(x), 1)))
        j = np.arange(64 * int(np.max(k, initial=0) / 48 + 2))
        logs = j * np.log(unit) - sc.gammaln(j + 1)
        lower, upper = (logs - sc.gammaln(a * j + shift) for shift in (b, a + b))
        top, powers = lower.max(-1, keepdims=True), (x / unit) ** j
        return np.sum(powers * np.exp(upper - top), -1) / np.sum(powers * np.exp(lower - top), -1)

    a, b = value_of(a), value_of(b)
    k = (size(x) / a**a) ** (1 / (1 + a))
    undefined = np.isnan(value_of(out))
    return cases((a, b, x, k), undefined, lambda *_: wide(np.nan), k > 2000, by_saddle, by_series)


rule("log_wright_bessel", PARAMETER, PARAMETER, _log_wright_slope)
