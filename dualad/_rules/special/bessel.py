"""Bessel and Hankel functions, plain and scaled. A slope is a sum over the neighbouring orders."""

import functools
import math
from typing import Any

import numpy as np

from dualad._dual import value_of
from dualad._rules.slopes import Elementwise
from dualad._rules.special.series import descending
from dualad._rules.special.table import (
    ORDER,
    PARAMETER,
    Function,
    cases,
    helper,
    in_double,
    no_slope,
    real_or_complex,
    rule,
    sc,
    size,
    tower,
)

# The weights of the orders v - 1 and v + 1 in the derivative (DLMF 10).
J, I, K = (0.5, -0.5), (0.5, 0.5), (-0.5, -0.5)  # noqa: E741


def _neighbours(f: Function, weights: tuple[float, float], v: Any, z: Any) -> Any:
    return weights[0] * f(v - 1, z) + weights[1] * f(v + 1, z)


def _family(name: str, weights: tuple[float, float]) -> None:
    f = getattr(sc, name)
    rule(name, ORDER, lambda v, z, out: _neighbours(f, weights, v, z))


@helper(ORDER, lambda v, z, out: _neighbours(_iv, I, v, z))
def _iv(v: Any, z: Any) -> Any:
    """SciPy's iv underflows early at a tiny argument, where ive is the same function."""
    return cases((v, z), (abs(z) < 1e-100) & (z != 0), sc.ive, sc.iv)


def _first_order(x: Any, out: Any, zeroth: Function, f: Function, sign: int) -> Any:
    """The quick form divides by x, and the other takes a function of general order."""
    quick = (size(x) > 0.1) & np.isfinite(value_of(out))
    return cases(
        (x, out),
        quick,
        lambda x, out: zeroth(x) - out / x,
        lambda x, out: (zeroth(x) + sign * f(2, x)) / 2,
    )


for _name in "jv", "yv", "hankel1", "hankel2":
    _family(_name, J)
rule("iv", ORDER, lambda v, z, out: _neighbours(_iv, I, v, z))
_family("kv", K)
rule("yn", ORDER, lambda n, x, out: _neighbours(sc.yn, J, np.trunc(n), x))
rule("kn", ORDER, lambda n, x, out: _neighbours(sc.kv, K, np.trunc(n), x))
rule("j0", lambda x, out: -sc.j1(x))
rule("y0", lambda x, out: -sc.y1(x))
rule("i0", lambda x, out: sc.i1(x))
rule("k0", lambda x, out: -sc.k1(x))
rule("j1", lambda x, out: _first_order(x, out, sc.j0, sc.jv, -1))
rule("i1", lambda x, out: _first_order(x, out, sc.i0, sc.iv, 1))
rule("y1", lambda x, out: sc.y0(x) - out / x)
rule("k1", lambda x, out: -sc.k0(x) - out / x)


def _by_neighbours(
    f: Function, weights: tuple[float, float], rate: Any, k: int, v: Any, z: Any
) -> Any:
    """The k-th derivative of f, which is a Bessel function times exp(rate z).

    A rate of 0 marks the kink of exp(-|x|), where the two sides are averaged.
    """
    at = functools.cache(lambda shift: f(v + shift, z))
    total = 0
    for j in range(k + 1):
        scale = (rate * rate + (rate == 0)) ** ((k - j) // 2) * (rate if (k - j) % 2 else 1)
        for i in range(j + 1):
            weight = math.comb(k, j) * math.comb(j, i) * weights[0] ** (j - i) * weights[1] ** i
            total = total + scale * weight * at(2 * i - j)
    return total


def _by_hankel(k: int, v: Any, z: Any, turn: complex) -> Any:
    """The k-th derivative of Hankel's expansion (DLMF 10), less its constant.

    For large z the sum over neighbours would lose a factor of z to cancellation at each order.
    """
    terms = [1.0]
    for j in range(1, 26):  # in powers of reach / z, so that no coefficient overflows
        terms.append(terms[-1] * turn * (4 * v * v - (2 * j - 1) ** 2) / (8 * j * _reach(v)))
    return descending(k, terms, -0.5, 1, z / _reach(v)) / _reach(v) ** (k + 0.5)


def _reach(v: Any) -> Any:
    return 30 + v * v / 2


def _quickest(general: Function, *first_two: Function) -> Function:
    def f(v: Any, z: Any) -> Any:
        if z.dtype.kind == "f" and np.ndim(v) == 0 and abs(v) in (0, 1):
            return first_two[int(abs(v))](z)
        return general(v, z)

    return f


_ive, _kve = _quickest(sc.ive, sc.i0e, sc.i1e), _quickest(sc.kve, sc.k0e, sc.k1e)


@tower
def _scaled_i(k: int, v: Any, x: Any) -> Any:
    return cases(
        (v, x),
        abs(x) > _reach(v),
        lambda v, x: np.sign(x) ** (v + k) * _by_hankel(k, v, abs(x), -1) / math.sqrt(2 * math.pi),
        lambda v, x: _by_neighbours(_ive, I, -np.sign(x), k, v, x),
    )


@tower
def _scaled_k(k: int, v: Any, z: Any) -> Any:
    return cases(
        (v, z),
        abs(z) > _reach(v),
        lambda v, z: _by_hankel(k, v, z, 1) * math.sqrt(math.pi / 2),
        lambda v, z: _by_neighbours(_kve, K, 1, k, v, z),
    )


def _scaled_hankel(name: str, i: complex) -> None:
    def far(k: int, v: Any, z: Any) -> Any:
        return math.sqrt(2 / math.pi) * np.exp(-i * np.pi * (v / 2 + 0.25)) * _by_hankel(k, v, z, i)

    @tower
    def nth(k: int, v: Any, z: Any) -> Any:
        valid = (abs(z) > _reach(v)) & ((z.real > 0) | ((z / i).real > 0) | (abs(z.imag) > 20))
        near = functools.partial(_by_neighbours, getattr(sc, name), J, -i)
        return cases((k, v, z), valid, far, near)

    rule(name, ORDER, lambda v, z, out: nth(1, v, z + 0j))


def _scaled_by_part(
    ufunc: np.ufunc, weights: tuple[float, float], part: str, slope: Function
) -> None:
    """The slope serves a real z. For a complex one the scale exp(-|part of z|) is not analytic."""

    def tangent(args: list[Any], outs: list[Any], dv: Any, dz: Any) -> Any:
        if dv is not None:
            raise no_slope(ufunc, 0, ORDER)
        (v, z), (out,) = args, outs
        dz = dz.broadcast_to(out.shape)
        shrink = np.sign(getattr(value_of(z), part)) * out
        return dz * _neighbours(ufunc, weights, v, z) - getattr(dz, part) * shrink

    real_or_complex(ufunc, Elementwise(ufunc, [ORDER, in_double(slope)], None, ()).call, tangent)


rule("i0e", lambda x, out: _scaled_i(1, 0, x))
rule("i1e", lambda x, out: _scaled_i(1, 1, x))
rule("k0e", lambda x, out: _scaled_k(1, 0, x))
rule("k1e", lambda x, out: _scaled_k(1, 1, x))
rule("kve", ORDER, lambda v, z, out: _scaled_k(1, v, z))
_scaled_hankel("hankel1e", 1j)
_scaled_hankel("hankel2e", -1j)
_scaled_by_part(sc.ive, I, "real", lambda v, x, out: _scaled_i(1, v, x))
_scaled_by_part(sc.jve, J, "imag", lambda v, x, out: _neighbours(sc.jve, J, v, x))
_scaled_by_part(sc.yve, J, "imag", lambda v, x, out: _neighbours(sc.yve, J, v, x))

rule(
    "besselpoly",
    lambda a, p, v, out: 2 * _neighbours(lambda v, a: sc.besselpoly(a, p + 1, v), J, v, a),
    PARAMETER,
    ORDER,
)
rule("wright_bessel", PARAMETER, PARAMETER, lambda a, b, x, out: sc.wright_bessel(a, a + b, x))
rule(
    "log_wright_bessel",
    PARAMETER,
    PARAMETER,
    lambda a, b, x, out: np.exp(sc.log_wright_bessel(a, a + b, x) - out),
)
