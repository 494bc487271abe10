"""The kin of Bessel functions: those of Airy, Kelvin and Struve."""

import math

import numpy as np

from dualad._dual import value_of
from dualad._rules.special.define import (
    ORDER,
    Function,
    by_slopes,
    cases,
    real_or_complex,
    rule,
    sc,
    several,
    size,
    tower,
)
from dualad._rules.special.series import descending, near_zero, powers
from dualad._tangents import Tangent
from dualad._tangents.numeric import Array

several("airy", lambda z, ai, aip, bi, bip: (aip, z * ai, bip, z * bi))


def _airy_expansion(sign: int, prime: bool) -> Function:
    """A scaled Airy function for large x, where its closed slope cancels (DLMF 9)."""
    u = [(1 if sign > 0 else 0.5) / math.sqrt(math.pi)]
    for j in range(1, 28):
        u.append(u[-1] * sign * (6 * j - 5) * (6 * j - 1) / (48 * j))
    if prime:
        u = [sign * c * (1 + 6 * j) / (1 - 6 * j) for j, c in enumerate(u)]
    return tower(lambda k, x: descending(k, u, 0.25 if prime else -0.25, 1.5, x))


_EXPANSIONS = [_airy_expansion(sign, prime) for sign in (-1, 1) for prime in (False, True)]


def _far_or(far: Function, is_far: Array, x: Array, near: Array) -> Array:
    """The slope of an expansion where that holds, and elsewhere the closed one."""
    return cases((x, near), is_far, lambda x, near: far(1, x), lambda x, near: near)


def _scaled_airy_slopes(x: Array, ai: Array, aip: Array, bi: Array, bip: Array) -> list[Array]:
    at = value_of(x)
    root = cases((x,), at < 0, lambda x: 0 * x, np.sqrt)  # Bi is not scaled on the left
    near = aip + root * ai, x * ai + root * aip, bip - root * bi, x * bi - root * bip
    return [_far_or(far, at > 10, x, slope) for far, slope in zip(_EXPANSIONS, near)]


def _scaled_airy_tangents(args: list[Array], outs: list[Array], dz: Tangent) -> list[Tangent]:
    """Ai is scaled by exp(w), and Bi by exp(-|Re w|), where w = 2/3 z sqrt(z)."""
    (z,), (ai, aip, bi, bip) = args, outs
    root, is_far = np.sqrt(z), (size(z) > 10) & (value_of(z).real > 0)
    growth = (dz * (root * np.sign(value_of(z * root).real))).real
    near = aip + root * ai, z * ai + root * aip
    slopes = [_far_or(far, is_far, z, slope) for far, slope in zip(_EXPANSIONS, near)]
    return [dz * slopes[0], dz * slopes[1], dz * bip - growth * bi, dz * (z * bi) - growth * bip]


real_or_complex(sc.airye, by_slopes(sc.airye, _scaled_airy_slopes), _scaled_airy_tangents)

# Both ber + i bei and ker + i kei solve w'' = i w - w' / x.
_KELVIN = [0 if j % 2 else 0.25j ** (j // 2) / math.factorial(j // 2) ** 2 for j in range(32)]
_berp_slope = near_zero([c.real for c in _KELVIN], lambda x, out: -sc.bei(x) - out / x, k=2)
_beip_slope = near_zero([c.imag for c in _KELVIN], lambda x, out: sc.ber(x) - out / x, k=2)


def _kelvin_slopes(x: Array, be: Array, ke: Array, bep: Array, kep: Array) -> tuple[Array, ...]:
    return bep, kep, _berp_slope(x, bep.real) + 1j * _beip_slope(x, bep.imag), 1j * ke - kep / x


rule("ber", lambda x, out: sc.berp(x))
rule("bei", lambda x, out: sc.beip(x))
rule("ker", lambda x, out: sc.kerp(x))
rule("kei", lambda x, out: sc.keip(x))
rule("berp", _berp_slope)
rule("beip", _beip_slope)
rule("kerp", lambda x, out: -sc.kei(x) - out / x)
rule("keip", lambda x, out: sc.ker(x) - out / x)
several("kelvin", _kelvin_slopes)


def _struve(ufunc: np.ufunc, sign: int) -> None:
    @tower
    def series(k: int, v: Array, x: Array) -> Array:
        """The power series (DLMF 11)."""
        terms = (
            (sign**j * sc.rgamma(j + 1.5) * sc.rgamma(j + v + 1.5), 2 * j + v + 1)
            for j in range(16)
        )
        return powers(k, terms, x / 2) / 2**k

    def slope(v: Array, x: Array, out: Array) -> Array:
        return cases(
            (v, x, out),
            size(x) < 1,
            lambda v, x, out: series(1, v, x),
            np.isinf(value_of(out)),
            lambda v, x, out: ufunc(v - 1, x),
            lambda v, x, out: ufunc(v - 1, x) - v / x * out,
        )

    rule(ufunc.__name__, ORDER, slope)


_struve(sc.struve, -1)
_struve(sc.modstruve, 1)
