"""scipy.special for Duals. Its ufuncs need no wrapper; these are the functions written in Python.

Every other name is SciPy's own.

>>> import dualad, dualad.scipy.special as special
>>> print(dualad.grad(special.expit)(0.0))
0.25
"""

from typing import Any

import numpy as np
import scipy.special
from numpy.lib.array_utils import normalize_axis_tuple

from dualad._dual import as_array, holds_duals, operand, plain, value_of, varies
from dualad._dual.context import activity
from dualad._errors import VALUE_ADVICE, DerivativeLostError
from dualad._rules.kinds import primitive
from dualad._rules.slopes import Elementwise, Slope
from dualad._rules.special.polygamma import polygamma as nth_polygamma
from dualad._rules.special.table import COUNT, ORDER, cases, in_double, sc, wide, zero

__all__ = [
    "comb",
    "factorial",
    "lambertw",
    "log_softmax",
    "logsumexp",
    "multigammaln",
    "perm",
    "polygamma",
    "softmax",
    "softplus",
    "spherical_in",
    "spherical_jn",
    "spherical_kn",
    "spherical_yn",
    "zeta",
]

# Bound now, because `adopt` may later put our own functions in their place.
_ORIGINALS = {name: getattr(scipy.special, name) for name in __all__}


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(scipy.special, name)


def _scipy(name: str, /, *args: Any, **kwargs: Any) -> Any:
    with activity(False):
        return _ORIGINALS[name](*args, **kwargs)


def _gathered(x: Any) -> Any:
    """A ufunc does not see the Duals inside a list."""
    return operand(x) if holds_duals(x) else x


def _below_peak(a: Any, axis: Any, counted: Any = True) -> tuple[Any, np.ndarray, np.ndarray]:
    """a less its largest entry along the axes, that entry's flat position, and where a is not it.

    The peak varies with a, so that a weight near 1 gets its slope from the small ones, as
    1 - weight would not. Entries that tie at an infinite peak count as equal to it.
    """
    values = np.where(counted, np.real(value_of(a)), -np.inf)
    axes = tuple(range(a.ndim)) if axis is None else normalize_axis_tuple(axis, a.ndim)
    peak = values.max(axes, keepdims=True, initial=-np.inf)
    positions = np.arange(a.size).reshape(a.shape)
    at = np.where((values == peak) & counted, positions, -1).max(axes, keepdims=True, initial=-1)
    at = np.where(at < 0, positions.max(axes, keepdims=True, initial=0), at)
    others = np.asarray(positions != at)
    if not a.size:
        return a, at, others
    kept = others if np.isfinite(peak).all() else others & ~(np.isinf(peak) & (values == peak))
    return np.where(kept, a - np.take(a, at), 0), at, others


@primitive(inputs=2)
def _weighted_logsumexp(a: Any, b: Any, axis: Any, keepdims: bool, return_sign: bool) -> Any:
    if holds_duals((a, b)):
        value = _weighted_logsumexp(a, b, axis, keepdims, return_sign)
    else:
        value = _scipy("logsumexp", a, axis, b, keepdims, return_sign)

    def tangent(da: Any, db: Any) -> Any:
        shape = np.broadcast_shapes(np.shape(plain(a)), np.shape(plain(b))) or (1,)
        counted = True if b is None else np.asarray(value_of(b) != 0)
        terms = np.exp(_below_peak(np.broadcast_to(wide(a), shape), axis, counted)[0])
        # A term with no weight may lie above the peak, and overflow.
        weighted = terms if b is None else b * np.where(np.isinf(terms), 0, terms)
        total = np.sum(weighted, axis, keepdims=True)
        parts = [t.broadcast_to(shape) * (w / total) for t, w in ((da, weighted), (db, terms)) if t]
        t = sum(parts[1:], parts[0]).sum(axis)
        t = t.reshape(np.shape(plain(value[0] if return_sign else value)))
        if not return_sign:
            return t
        return t.real, t.imag * (1j * value[1]) if value[1].dtype.kind == "c" else None

    return value, tangent


def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """log(sum(b * exp(a))) without overflow. Entries that tie at an infinite peak share evenly.

    >>> import dualad, dualad.scipy.special as special, numpy as np
    >>> dualad.grad(special.logsumexp)(np.array([1000.0, 1000.0, -np.inf]))
    array([0.5, 0.5, 0. ])
    """
    if not holds_duals((a, b)):
        return _scipy("logsumexp", a, axis, b, keepdims, return_sign)
    return _weighted_logsumexp(a, b, axis, keepdims, return_sign)


@primitive()
def _normalized(x: Any, axis: Any, name: str) -> Any:
    value = _normalized(x, axis, name) if holds_duals(x) else _scipy(name, x, axis)

    def tangent(dx: Any) -> Any:
        below, at, others = _below_peak(as_array(wide(x)), axis)
        terms = np.exp(below)
        weights = terms / np.sum(terms, axis, keepdims=True)
        dx = (dx - dx.take(np.asarray(at)).broadcast_to(dx.shape)).mask(others)
        dx = dx - (dx * weights).sum(axis, keepdims=True).broadcast_to(dx.shape)
        return dx * weights if name == "softmax" else dx

    return value, tangent


def softmax(x: Any, axis: Any = None) -> Any:
    """exp(x) / sum(exp(x)) without overflow.

    >>> import dualad, dualad.scipy.special as special, numpy as np
    >>> dualad.jacobian(special.softmax)(np.zeros(2))
    array([[ 0.25, -0.25],
           [-0.25,  0.25]])
    """
    return _normalized(x, axis, "softmax") if holds_duals(x) else _scipy("softmax", x, axis)


def log_softmax(x: Any, axis: Any = None) -> Any:
    """x - logsumexp(x), accurate where one entry dominates.

    >>> import dualad, dualad.scipy.special as special, numpy as np
    >>> dualad.grad(lambda x: special.log_softmax(x)[0])(np.zeros(2))
    array([ 0.5, -0.5])
    """
    return _normalized(x, axis, "log_softmax") if holds_duals(x) else _scipy("log_softmax", x, axis)


def softplus(x: Any, **kwargs: Any) -> Any:
    """log(1 + exp(x)) without overflow. Keywords are those of a ufunc.

    >>> import dualad, dualad.scipy.special as special
    >>> print(dualad.grad(special.softplus)(0.0))
    0.5
    """
    return _scipy("softplus", _gathered(x), **kwargs)


def _elementwise(name: str, args: tuple[Any, ...], *slopes: Slope, **options: Any) -> Any:
    """SciPy's value, with slopes that are functions of `(*args, out)`."""
    if not holds_duals(args):
        return _scipy(name, *args, **options)
    if options.get("exact"):
        if any(varies(operand(x)) for x in args):
            raise DerivativeLostError(
                f"{name} with exact=True gives an integer, which would drop a derivative. "
                f"Pass exact=False. {VALUE_ADVICE}"
            )
        return _scipy(name, *map(value_of, args), **options)

    def value(*args: Any) -> Any:
        return np.asarray(_scipy(name, *args, **options))[()]

    value.__name__ = name
    return Elementwise(value, [*map(in_double, slopes)], None, ()).call(*args)


def _polygamma_slope(n: Any, x: Any, out: Any) -> Any:
    branches: list[Any] = []
    for whole in np.unique(n[(n >= 0) & (n % 1 == 0)]):
        branches += n == whole, lambda n, x, k=int(whole) + 1: nth_polygamma(k, x)
    return cases((n, x), *branches, lambda n, x: polygamma(n + 1, x))


def polygamma(n: Any, x: Any) -> Any:
    """The n-th derivative of the digamma function. Only x may vary.

    >>> import dualad, dualad.scipy.special as special
    >>> print(f"{dualad.grad(special.polygamma, argnums=1)(0, 1.0):.6f}")
    1.644934
    """
    return _elementwise("polygamma", (n, x), ORDER, _polygamma_slope)


def multigammaln(a: Any, d: Any) -> Any:
    """The log of the gamma function of dimension d. Only a may vary.

    >>> import dualad, dualad.scipy.special as special
    >>> print(f"{dualad.grad(special.multigammaln)(2.0, 2):.6f}")
    0.459274
    """

    def slope(a: Any, d: Any, out: Any) -> Any:
        return sum(sc.psi(a - j / 2) for j in range(int(d)))

    return _elementwise("multigammaln", (a, d), slope, COUNT)


def factorial(n: Any, exact: bool = False, extend: str = "zero") -> Any:
    """gamma(n + 1), or 0 for a negative n unless `extend="complex"`.

    >>> import dualad, dualad.scipy.special as special
    >>> print(f"{dualad.grad(special.factorial)(1.0):.6f}")
    0.422784
    """

    def slope(n: Any, out: Any) -> Any:
        cut = (value_of(n).real < 0) & (extend == "zero")
        return cases((n, out), cut, zero, lambda n, out: out * sc.psi(n + 1))

    return _elementwise("factorial", (n,), slope, exact=exact, extend=extend)


def comb(N: Any, k: Any, *, exact: bool = False, repetition: bool = False) -> Any:
    """The binomial coefficient, or 0 unless 0 <= k <= N.

    >>> import dualad, dualad.scipy.special as special
    >>> print(f"{dualad.grad(special.comb)(5.0, 2):.6f}")
    4.500000
    """
    if exact or not holds_duals((N, k)):
        return _elementwise("comb", (N, k), exact=exact, repetition=repetition)
    N, k = as_array(N), as_array(k)
    value = _scipy("comb", value_of(N), value_of(k), repetition=repetition)
    return _where_it_is(value, sc.binom(N + k - 1 if repetition else N, k))


def perm(N: Any, k: Any, exact: bool = False) -> Any:
    """The falling factorial, or 0 unless 0 <= k <= N.

    >>> import dualad, dualad.scipy.special as special
    >>> print(f"{dualad.grad(special.perm)(5.0, 2):.6f}")
    9.000000
    """
    if exact or not holds_duals((N, k)):
        return _elementwise("perm", (N, k), exact=exact)
    N, k = as_array(N), as_array(k)
    return _where_it_is(_scipy("perm", value_of(N), value_of(k)), sc.poch(N - k + 1, k))


def _where_it_is(value: Any, formula: Any) -> Any:
    """The formula, except where SciPy has put a constant in its place."""
    used = (value == value_of(formula)) & (value != 0) | np.isnan(value)
    return np.where(used, formula, value)[()]


def _spherical(name: str, below: int, above: int, n: Any, z: Any, derivative: bool) -> Any:
    """The slope is a sum over the neighbouring orders (DLMF 10), with these signs."""

    def neighbour(sign: int, weight: Any, n: Any, z: Any) -> Any:
        return sign * weight * _spherical(name, below, above, n.astype("l"), z, derivative)

    def slope(n: Any, z: Any, out: Any) -> Any:
        n = np.trunc(n)
        lower = cases(
            (n, z), n == 0, zero, lambda n, z: neighbour(below, n / (2 * n + 1), n - 1, z)
        )
        return lower + neighbour(above, (n + 1) / (2 * n + 1), n + 1, z)

    return _elementwise(name, (n, z), ORDER, slope, derivative=derivative)


def spherical_jn(n: Any, z: Any, derivative: bool = False) -> Any:
    """The spherical Bessel function of the first kind, or its slope. Only z may vary.

    >>> import dualad, dualad.scipy.special as special
    >>> print(f"{dualad.grad(special.spherical_jn, argnums=1)(1, 0.0):.6f}")
    0.333333
    """
    return _spherical("spherical_jn", 1, -1, n, z, derivative)


def spherical_yn(n: Any, z: Any, derivative: bool = False) -> Any:
    """The spherical Bessel function of the second kind, or its slope. Only z may vary.

    >>> import dualad, dualad.scipy.special as special
    >>> print(f"{dualad.grad(special.spherical_yn, argnums=1)(0, 1.0):.6f}")
    1.381773
    """
    return _spherical("spherical_yn", 1, -1, n, z, derivative)


def spherical_in(n: Any, z: Any, derivative: bool = False) -> Any:
    """The modified spherical Bessel function of the first kind, or its slope. Only z may vary.

    >>> import dualad, dualad.scipy.special as special
    >>> print(f"{dualad.grad(special.spherical_in, argnums=1)(0, 1.0):.6f}")
    0.367879
    """
    return _spherical("spherical_in", 1, 1, n, z, derivative)


def spherical_kn(n: Any, z: Any, derivative: bool = False) -> Any:
    """The modified spherical Bessel function of the second kind, or its slope. Only z may vary.

    >>> import dualad, dualad.scipy.special as special
    >>> print(f"{dualad.grad(special.spherical_kn, argnums=1)(0, 1.0):.6f}")
    -1.155727
    """
    return _spherical("spherical_kn", -1, -1, n, z, derivative)


def zeta(x: Any, q: Any = None, out: Any = None) -> Any:
    """The sum over k >= 0 of (k + q)**-x. Only q may vary.

    >>> import dualad, dualad.scipy.special as special
    >>> print(f"{dualad.grad(special.zeta, argnums=1)(2.0, 1.0):.6f}")
    -2.404114
    """
    return _scipy("zeta", _gathered(x), _gathered(q), out)


def lambertw(z: Any, k: Any = 0, tol: float = 1e-8) -> Any:
    """The k-th branch of the inverse of w exp(w). The result is complex.

    >>> import dualad, dualad.scipy.special as special
    >>> print(dualad.grad(lambda x: special.lambertw(x).real)(0.0))
    1.0
    """
    return _scipy("lambertw", _gathered(z), k, tol)
