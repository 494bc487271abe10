"""scipy.special for Duals. Its ufuncs need no wrapper; these are the functions written in Python.

Every other name is SciPy's own.

>>> import dualad, dualad.scipy.special as special
>>> print(dualad.grad(special.expit)(0.0))
0.25
"""

import math
from typing import Any

import numpy as np
import scipy.special
from numpy.lib.array_utils import normalize_axis_tuple
from scipy.special import lambertw as _lambertw
from scipy.special import log_softmax as _log_softmax
from scipy.special import logsumexp as _logsumexp
from scipy.special import polygamma as _polygamma
from scipy.special import softmax as _softmax
from scipy.special import softplus as _softplus

from dualad._dual import as_array, holds_duals, operand, plain, value_of
from dualad._dual.context import activity
from dualad._rules.kinds import primitive
from dualad._rules.special.polygamma import polygamma as _nth_polygamma
from dualad._rules.special.table import ORDER, cases, helper, sc, wide

__all__ = ["lambertw", "log_softmax", "logsumexp", "polygamma", "softmax", "softplus"]


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(scipy.special, name)


def _scipy(function: Any, *args: Any, **kwargs: Any) -> Any:
    with activity(False):
        return function(*args, **kwargs)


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
        value = _scipy(_logsumexp, a, axis, b, keepdims, return_sign)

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
        return _scipy(_logsumexp, a, axis, b, keepdims, return_sign)
    return _weighted_logsumexp(a, b, axis, keepdims, return_sign)


@primitive()
def _normalized(x: Any, axis: Any, function: Any) -> Any:
    value = _normalized(x, axis, function) if holds_duals(x) else _scipy(function, x, axis)

    def tangent(dx: Any) -> Any:
        below, at, others = _below_peak(as_array(wide(x)), axis)
        terms = np.exp(below)
        weights = terms / np.sum(terms, axis, keepdims=True)
        dx = (dx - dx.take(np.asarray(at)).broadcast_to(dx.shape)).mask(others)
        dx = dx - (dx * weights).sum(axis, keepdims=True).broadcast_to(dx.shape)
        return dx * weights if function is _softmax else dx

    return value, tangent


def softmax(x: Any, axis: Any = None) -> Any:
    """exp(x) / sum(exp(x)) without overflow.

    >>> import dualad, dualad.scipy.special as special, numpy as np
    >>> dualad.jacobian(special.softmax)(np.zeros(2))
    array([[ 0.25, -0.25],
           [-0.25,  0.25]])
    """
    return _normalized(x, axis, _softmax) if holds_duals(x) else _scipy(_softmax, x, axis)


def log_softmax(x: Any, axis: Any = None) -> Any:
    """x - logsumexp(x), accurate where one entry dominates.

    >>> import dualad, dualad.scipy.special as special, numpy as np
    >>> dualad.grad(lambda x: special.log_softmax(x)[0])(np.zeros(2))
    array([ 0.5, -0.5])
    """
    return _normalized(x, axis, _log_softmax) if holds_duals(x) else _scipy(_log_softmax, x, axis)


def softplus(x: Any, **kwargs: Any) -> Any:
    """log(1 + exp(x)) without overflow. Keywords are those of a ufunc.

    >>> import dualad, dualad.scipy.special as special
    >>> print(dualad.grad(special.softplus)(0.0))
    0.5
    """
    return _scipy(_softplus, x, **kwargs)


def _polygamma_slope(n: Any, x: Any, out: Any) -> Any:
    n, x = wide(n), wide(x)
    if n.ndim == 0 and n >= 0 and n == math.floor(n):
        return _nth_polygamma(int(n) + 1, x)
    return cases(
        (n, x),
        n == 0,
        lambda n, x: _nth_polygamma(1, x),
        lambda n, x: (-1.0) ** n * sc.gamma(n + 2) * sc._zeta(n + 2, x),
    )


@helper(ORDER, _polygamma_slope)
def polygamma(n: Any, x: Any) -> Any:
    """The n-th derivative of the digamma function. Only x may vary.

    >>> import dualad, dualad.scipy.special as special
    >>> print(f"{dualad.grad(special.polygamma, argnums=1)(0, 1.0):.6f}")
    1.644934
    """
    return _scipy(_polygamma, n, x)


def lambertw(z: Any, k: Any = 0, tol: float = 1e-8) -> Any:
    """The k-th branch of the inverse of w exp(w). The result is complex.

    >>> import dualad, dualad.scipy.special as special
    >>> print(dualad.grad(lambda x: special.lambertw(x).real)(0.0))
    1.0
    """
    return _scipy(_lambertw, operand(z) if holds_duals(z) else z, k, tol)
