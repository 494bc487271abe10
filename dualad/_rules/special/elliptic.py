"""Elliptic integrals in Legendre's and Carlson's forms, Jacobi's functions, and the AGM."""

import math

import numpy as np

from dualad._dual import value_of
from dualad._rules.special import carlson
from dualad._rules.special.carlson import integral
from dualad._rules.special.define import cases, helper, rule, sc, several, size
from dualad._rules.special.elementary import log_ratio
from dualad._tangents.numeric import Array


def _symmetric(name: str, scale: float, *b: float) -> None:
    rule(name, *(lambda *args, i=i: scale * carlson.slope(b, i, *args[:-1]) for i in range(len(b))))


def _rg_slope(x: Array, y: Array, z: Array) -> Array:
    return integral((1.5, 0.5, 0.5, -1), x, y, z, 0) / 8


_symmetric("elliprc", 0.5, 0.5, 1)
_symmetric("elliprf", 0.5, 0.5, 0.5, 0.5)
_symmetric("elliprd", 1.5, 0.5, 0.5, 1.5)
_symmetric("elliprj", 1.5, 0.5, 0.5, 0.5, 1)
rule(
    "elliprg",
    lambda x, y, z, out: _rg_slope(x, y, z),
    lambda x, y, z, out: _rg_slope(y, z, x),
    lambda x, y, z, out: _rg_slope(z, x, y),
)
rule("ellipk", lambda m, out: integral((0.5, 1.5, 0.5), 0, 1 - m, 1) / 4)
rule("ellipkm1", lambda p, out: integral((0.5, 1.5, 0.5), 0, p, 1) / -4)
rule("ellipe", lambda m, out: integral((0.5, 0.5, 1.5), 0, 1 - m, 1) / -4)


@helper(lambda phi, m, out: -m * np.sin(2 * phi), lambda phi, m, out: -(np.sin(phi) ** 2))
def _delta_squared(phi: Array, m: Array) -> Array:
    """1 - m sin(phi)**2, which as written would cancel near m = 1."""
    return np.cos(phi) ** 2 + (1 - m) * np.sin(phi) ** 2


@helper(
    None,
    None,
    lambda p, q, phi, m, out: np.sin(phi) ** (2 * p) * _delta_squared(phi, m) ** -q,
    lambda p, q, phi, m, out: q * _legendre(p + 1, q + 1, phi, m),
)
def _legendre(p: int, q: float, phi: Array, m: Array) -> Array:
    """The integral from 0 to phi of sin**(2p) / (1 - m sin**2)**q."""
    b = 0.5, float(q), float(p - q + 1)
    sine = np.sin(phi) * np.sign(np.cos(phi))  # of phi less a whole number of half turns
    turns = np.rint((phi - np.arcsin(sine)) / np.pi)
    part = integral(b, np.cos(phi) ** 2, _delta_squared(phi, m), 1) * sine**p * sine ** (p + 1) / 2
    return part + np.where(turns == 0, 0, turns * integral(b, 0, 1 - m, 1)) if turns.any() else part


rule(
    "ellipkinc",
    lambda phi, m, out: _delta_squared(phi, m) ** -0.5,
    lambda phi, m, out: _legendre(1, 1.5, phi, m) / 2,
)
rule(
    "ellipeinc",
    lambda phi, m, out: np.sqrt(_delta_squared(phi, m)),
    lambda phi, m, out: _legendre(1, 0.5, phi, m) / -2,
)


def _jacobi_slopes(
    u: Array, m: Array, sn: Array, cn: Array, dn: Array, phi: Array
) -> tuple[Array, ...]:
    """In m. The amplitude phi moves so that u = ellipkinc(phi, m) stays as it is."""
    lag = cases(
        (m, sn, cn, dn, phi),
        (value_of(m) == 1) & (size(u) > 1),  # phi closes in on pi/2, and loses its cosine
        lambda m, sn, cn, dn, phi: sn**3 * integral((0.5, 1.5, 0.5), cn * cn, dn * dn, 1) / 4,
        lambda m, sn, cn, dn, phi: _legendre(1, 1.5, phi, m) / 2,
    )
    return -cn * dn * lag, sn * dn * lag, sn * (m * cn * lag - sn / (2 * dn)), -dn * lag


several(
    "ellipj", lambda u, m, sn, cn, dn, phi: (cn * dn, -sn * dn, -m * sn * cn, dn), _jacobi_slopes
)


def _agm_slope(a: Array, b: Array, out: Array) -> Array:
    """In a. Where one argument dwarfs the other, the mean is pi/2 big / log(4 big / small)."""

    def log(big: Array, small: Array) -> Array:
        return log_ratio(abs(big), abs(small)) + math.log(4)

    def share(square: Array) -> Array:
        return sc.elliprd(0, square, 1) / (3 * sc.elliprf(0, square, 1))

    return cases(
        (a, b, out),
        size(b) <= 1e-20 * size(a),
        lambda a, b, out: np.pi / 2 / log(a, b) * (1 - 1 / log(a, b)),
        size(a) <= 1e-20 * size(b),
        lambda a, b, out: np.where(value_of(a) == 0, np.inf, out / log(b, a) / a),
        lambda a, b, out: out / a * share((b / a) ** 2),
    )


rule("agm", _agm_slope, lambda a, b, out: _agm_slope(b, a, out))
