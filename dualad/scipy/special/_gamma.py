"""The kin of the gamma function that SciPy writes in Python."""

from collections.abc import Callable

import numpy as np

from dualad._dual import as_array, holds_duals, value_of
from dualad._rules.special.define import COUNT, ORDER, cases, sc, zero
from dualad._rules.special.polygamma import polygamma as nth_polygamma
from dualad._tangents.numeric import Array, Real
from dualad.scipy.special._originals import by_scipy, gathered, with_slopes


def _polygamma_slope(n: Array, x: Array, out: Array) -> Array:
    branches: list[Array | Callable[..., Array]] = []
    for whole in np.unique(n[(n >= 0) & (n % 1 == 0)]):
        branches += n == whole, lambda n, x, k=int(whole) + 1: nth_polygamma(k, x)
    return cases((n, x), *branches, lambda n, x: polygamma(n + 1, x))


def polygamma(n: Array, x: Array) -> Array:
    """The n-th derivative of the digamma function. Only x may vary.

    >>> import dualad, dualad.scipy.special as special
    >>> print(f"{dualad.grad(special.polygamma, argnums=1)(0, 1.0):.6f}")
    1.644934
    """
    return with_slopes("polygamma", (n, x), ORDER, _polygamma_slope)


def multigammaln(a: Array, d: Array) -> Array:
    """The log of the gamma function of dimension d. Only a may vary.

    >>> import dualad, dualad.scipy.special as special
    >>> print(f"{dualad.grad(special.multigammaln)(2.0, 2):.6f}")
    0.459274
    """

    def slope(a: Array, d: Array, out: Array) -> Real:
        return sum(sc.psi(a - j / 2) for j in range(int(d)))

    return with_slopes("multigammaln", (a, d), slope, COUNT)


def factorial(n: Array, exact: bool = False, extend: str = "zero") -> Array:
    """gamma(n + 1), or 0 for a negative n unless `extend="complex"`.

    >>> import dualad, dualad.scipy.special as special
    >>> print(f"{dualad.grad(special.factorial)(1.0):.6f}")
    0.422784
    """

    def slope(n: Array, out: Array) -> Array:
        cut = (value_of(n).real < 0) & (extend == "zero")
        return cases((n, out), cut, zero, lambda n, out: out * sc.psi(n + 1))

    return with_slopes("factorial", (n,), slope, exact=exact, extend=extend)


def comb(N: Array, k: Array, *, exact: bool = False, repetition: bool = False) -> Array:
    """The binomial coefficient, or 0 unless 0 <= k <= N.

    >>> import dualad, dualad.scipy.special as special
    >>> print(f"{dualad.grad(special.comb)(5.0, 2):.6f}")
    4.500000
    """
    if exact or not holds_duals((N, k)):
        return with_slopes("comb", (N, k), exact=exact, repetition=repetition)
    N, k = as_array(N), as_array(k)
    value = by_scipy("comb", value_of(N), value_of(k), repetition=repetition)
    return _where_it_is(value, sc.binom(N + k - 1 if repetition else N, k))


def perm(N: Array, k: Array, exact: bool = False) -> Array:
    """The falling factorial, or 0 unless 0 <= k <= N.

    >>> import dualad, dualad.scipy.special as special
    >>> print(f"{dualad.grad(special.perm)(5.0, 2):.6f}")
    9.000000
    """
    if exact or not holds_duals((N, k)):
        return with_slopes("perm", (N, k), exact=exact)
    N, k = as_array(N), as_array(k)
    return _where_it_is(by_scipy("perm", value_of(N), value_of(k)), sc.poch(N - k + 1, k))


def _where_it_is(value: Array, formula: Array) -> Array:
    """The formula, except where SciPy has put a constant in its place."""
    used = (value == value_of(formula)) & (value != 0) | np.isnan(value)
    chosen: Array = np.where(used, formula, value)
    return chosen[()]


def zeta(x: Array, q: Array | None = None, out: Array | None = None) -> Array:
    """The sum over k >= 0 of (k + q)**-x.

    >>> import dualad, dualad.scipy.special as special
    >>> print(f"{dualad.grad(special.zeta, argnums=1)(2.0, 1.0):.6f}")
    -2.404114
    """
    return by_scipy("zeta", gathered(x), gathered(q), out)
