"""Orthogonal polynomials. Each slope is a polynomial of one degree less (DLMF 18).

That holds at the ends of the interval, and for the degrees that are not whole too.
"""

import numpy as np

from dualad._rules.special.define import (
    ORDER,
    PARAMETER,
    Function,
    cases,
    is_whole,
    rule,
    sc,
    zero,
)
from dualad._tangents.numeric import Array


def _lowered(slope: Function, n: Array, *rest: Array) -> Array:
    """slope(n, *rest). A whole degree goes in as an integer, which SciPy takes by recurrence."""
    whole = is_whole(n)
    return cases(
        (n, *rest),
        whole & (n <= 0),
        zero,
        whole,
        lambda n, *rest: slope(n.astype("l"), *rest),
        slope,
    )


def _polynomial(name: str, slope: Function) -> None:
    fixed = [PARAMETER] * (slope.__code__.co_argcount - 2)
    rule(name, ORDER, *fixed, lambda *args: _lowered(slope, *args[:-1]))


def _legendre(n: Array, x: Array) -> Array:
    return _lowered(lambda n, x: sc.eval_gegenbauer(n - 1, 1.5, x), np.maximum(n, -n - 1), x)


def _first_kind(n: Array, x: Array) -> Array:
    return _lowered(lambda n, x: n * sc.eval_chebyu(n - 1, x), abs(n), x)


def _second_kind(n: Array, x: Array) -> Array:
    lower = _lowered(lambda n, x: sc.eval_gegenbauer(n - 1, 2, x), abs(n + 1) - 1, x)
    return 2 * np.sign(n + 1) * lower


rule("eval_legendre", ORDER, lambda n, x, out: _legendre(n, x))
rule("eval_chebyt", ORDER, lambda n, x, out: _first_kind(n, x))
rule("eval_chebyu", ORDER, lambda n, x, out: _second_kind(n, x))
rule("eval_chebyc", ORDER, lambda n, x, out: _first_kind(n, x / 2))
rule("eval_chebys", ORDER, lambda n, x, out: _second_kind(n, x / 2) / 2)
rule("eval_sh_legendre", ORDER, lambda n, x, out: 2 * _legendre(n, 2 * x - 1))
rule("eval_sh_chebyt", ORDER, lambda n, x, out: 2 * _first_kind(n, 2 * x - 1))
rule("eval_sh_chebyu", ORDER, lambda n, x, out: 2 * _second_kind(n, 2 * x - 1))
_polynomial("eval_gegenbauer", lambda n, a, x: 2 * a * sc.eval_gegenbauer(n - 1, a + 1, x))
_polynomial(
    "eval_jacobi", lambda n, a, b, x: (n + a + b + 1) / 2 * sc.eval_jacobi(n - 1, a + 1, b + 1, x)
)
_polynomial("eval_sh_jacobi", lambda n, p, q, x: n * sc.eval_sh_jacobi(n - 1, p + 2, q + 1, x))
_polynomial("eval_laguerre", lambda n, x: -sc.eval_genlaguerre(n - 1, 1, x))
_polynomial("eval_genlaguerre", lambda n, a, x: -sc.eval_genlaguerre(n - 1, a + 1, x))
_polynomial("eval_hermite", lambda n, x: 2 * n * sc.eval_hermite(n - 1, x))
_polynomial("eval_hermitenorm", lambda n, x: n * sc.eval_hermitenorm(n - 1, x))


def _lpmv_slope(m: Array, v: Array, x: Array, out: Array) -> Array:
    """The function is a multiple of (1 - x**2)**(m/2) times one of Gegenbauer's (DLMF 14)."""
    v, k = np.maximum(v, -v - 1), abs(m)
    scale = 2**k * sc.poch(0.5, k) * np.where(m < 0, 1 / sc.poch(v - k + 1, 2 * k), (-1) ** k)

    def gegenbauer(n: Array, a: Array) -> Array:
        return _lowered(lambda n, a, x: sc.eval_gegenbauer(n - 1, a, x), n + 1, a, x)

    square = (1 - x) * (1 + x)
    inner = (2 * k + 1) * square ** (k / 2) * gegenbauer(v - k - 1, k + 1.5)
    outer = k * x * square ** np.where(k == 0, 0, k / 2 - 1) * gegenbauer(v - k, k + 0.5)
    return np.where(is_whole(v) & (v < k), 0, scale * (inner - outer))


rule("lpmv", ORDER, ORDER, _lpmv_slope)
