"""Integrals with a varying limit: exponential, trigonometric, and those of Bessel's kin."""

import math

import numpy as np

from dualad._dual import value_of
from dualad._rules.special.define import ORDER, cases, rule, sc, several, zero
from dualad._rules.special.series import near_zero
from dualad._tangents.numeric import Array


def _exp_over_x(x: Array) -> Array:
    """exp(x) overflows before the quotient does."""
    root = np.exp(x / 2)
    return root * (root / x)


def _expn_slope(n: Array, x: Array, out: Array) -> Array:
    return cases(
        (np.trunc(n), x, out),
        n < 1,
        lambda n, x, out: -out * (1 + 1 / x),
        lambda n, x, out: -sc.expn(n - 1, x),
    )


rule("expi", lambda x, out: _exp_over_x(x))
rule("exp1", lambda x, out: _exp_over_x(-x))
rule("expn", ORDER, _expn_slope)


def _spaced(first: int, coefficients: list[float]) -> list[float]:
    """The coefficients of x**first, x**(first + 2), ... with the zeros between them."""
    return [0.0] * first + [c for even in coefficients for c in (even, 0.0)]


_SINHC = [1 / math.factorial(2 * j + 1) for j in range(18)]
_sinc = near_zero(
    _spaced(0, [(-1) ** j * c for j, c in enumerate(_SINHC)]), lambda x: np.sin(x) / x
)
_sinhc = near_zero(_spaced(0, _SINHC), lambda x: _exp_over_x(x) / 2 + _exp_over_x(-x) / 2)


def _sici_slopes(x: Array, si: Array, ci: Array) -> list[Array]:
    level = np.isinf(value_of(x).real)
    return [cases((x,), level, zero, slope) for slope in (_sinc, lambda x: np.cos(x) / x)]


several("sici", _sici_slopes)
several("shichi", lambda x, shi, chi: (_sinhc(x), _exp_over_x(x) / 2 - _exp_over_x(-x) / 2))

_BESSEL = [0.25**j / math.factorial(j) ** 2 for j in range(1, 18)]
_j0_deficit = near_zero(
    _spaced(1, [(-1) ** j * c for j, c in enumerate(_BESSEL)]), lambda x: (1 - sc.j0(x)) / x
)
_i0_excess = near_zero(_spaced(1, _BESSEL), lambda x: (sc.i0(x) - 1) / x)
_struve_over_x = near_zero(
    _spaced(0, [(-0.25) ** j / 2 / math.gamma(j + 1.5) ** 2 for j in range(18)]),
    lambda x: sc.struve(0, x) / x,
)


def _airy_integrands(x: Array, *outs: Array) -> tuple[Array, ...]:
    return (*sc.airy(x)[::2], *sc.airy(-x)[::2])


several("itj0y0", lambda x, *outs: (sc.j0(x), sc.y0(x)))
several("iti0k0", lambda x, *outs: (sc.i0(x), sc.k0(x)))
several("it2j0y0", lambda x, *outs: (_j0_deficit(x), -sc.y0(x) / x))
several("it2i0k0", lambda x, *outs: (_i0_excess(x), -sc.k0(x) / x))
several("itairy", _airy_integrands)
rule("itstruve0", lambda x, out: sc.struve(0, x))
rule("itmodstruve0", lambda x, out: sc.modstruve(0, x))
rule("it2struve0", lambda x, out: -_struve_over_x(x))
