"""Sums of exponentials without overflow, and Lambert's inverse of w exp(w)."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from dualad._dual import as_array, holds_duals, plain, value_of
from dualad._dual.context import capturable
from dualad._rules.kinds import primitive
from dualad._rules.reductions.lanes import axes_of
from dualad._rules.special.define import wide
from dualad._tangents import Tangent
from dualad._tangents.numeric import Array
from dualad._types import Axis
from dualad.scipy.special._originals import by_scipy, gathered


def _below_peak(
    a: Array, axis: Axis, counted: np.ndarray | bool = True
) -> tuple[Array, np.ndarray, np.ndarray]:
    """a less its largest entry along the axes, that entry's flat position, and where a is not it.

    The peak varies with a, so that a weight near 1 gets its slope from the small ones, as
    1 - weight would not. Entries that tie at an infinite peak count as equal to it.
    """
    values = np.where(counted, np.real(value_of(a)), -np.inf)
    axes = axes_of(a, axis)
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
def _weighted_logsumexp(
    a: Array, b: Array | None, axis: Axis, keepdims: bool, return_sign: bool
) -> tuple[Array | tuple[Array, Array], Callable[..., object]]:
    if holds_duals((a, b)):
        value = _weighted_logsumexp(a, b, axis, keepdims, return_sign)
    else:
        value = by_scipy("logsumexp", a, axis, b, keepdims, return_sign)

    def tangent(da: Tangent | None, db: Tangent | None) -> Tangent | tuple[Tangent, Tangent | None]:
        shape = np.broadcast_shapes(*(np.shape(plain(x)) for x in (a, b) if x is not None)) or (1,)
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


@capturable
def logsumexp(
    a: Array,
    axis: Axis = None,
    b: Array | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Array | tuple[Array, Array]:
    """log(sum(b * exp(a))) without overflow. Entries that tie at an infinite peak share evenly.

    >>> import dualad, dualad.scipy.special as special, numpy as np
    >>> dualad.grad(special.logsumexp)(np.array([1000.0, 1000.0, -np.inf]))
    array([0.5, 0.5, 0. ])
    """
    if not holds_duals((a, b)):
        return by_scipy("logsumexp", a, axis, b, keepdims, return_sign)
    return _weighted_logsumexp(a, b, axis, keepdims, return_sign)


@primitive()
def _normalized(x: Array, axis: Axis, name: str) -> tuple[Array, Callable[[Tangent], Tangent]]:
    value = _normalized(x, axis, name) if holds_duals(x) else by_scipy(name, x, axis)

    def tangent(dx: Tangent) -> Tangent:
        below, at, others = _below_peak(as_array(wide(x)), axis)
        terms = np.exp(below)
        weights = terms / np.sum(terms, axis, keepdims=True)
        dx = (dx - dx.take(np.asarray(at)).broadcast_to(dx.shape)).mask(others)
        dx = dx - (dx * weights).sum(axis, keepdims=True).broadcast_to(dx.shape)
        return dx * weights if name == "softmax" else dx

    return value, tangent


@capturable
def softmax(x: Array, axis: Axis = None) -> Array:
    """exp(x) / sum(exp(x)) without overflow.

    >>> import dualad, dualad.scipy.special as special, numpy as np
    >>> dualad.jacobian(special.softmax)(np.zeros(2))
    array([[ 0.25, -0.25],
           [-0.25,  0.25]])
    """
    return _normalized(x, axis, "softmax") if holds_duals(x) else by_scipy("softmax", x, axis)


@capturable
def log_softmax(x: Array, axis: Axis = None) -> Array:
    """x - logsumexp(x), accurate where one entry dominates.

    >>> import dualad, dualad.scipy.special as special, numpy as np
    >>> dualad.grad(lambda x: special.log_softmax(x)[0])(np.zeros(2))
    array([ 0.5, -0.5])
    """
    return (
        _normalized(x, axis, "log_softmax") if holds_duals(x) else by_scipy("log_softmax", x, axis)
    )


@capturable
def softplus(x: Array, **kwargs: object) -> Array:
    """log(1 + exp(x)) without overflow. Keywords are those of a ufunc.

    >>> import dualad, dualad.scipy.special as special
    >>> print(dualad.grad(special.softplus)(0.0))
    0.5
    """
    return by_scipy("softplus", gathered(x), **kwargs)


@capturable
def lambertw(z: Array, k: np.ndarray | int = 0, tol: float = 1e-8) -> Array:
    """The k-th branch of the inverse of w exp(w). The result is complex.

    >>> import dualad, dualad.scipy.special as special
    >>> print(dualad.grad(lambda x: special.lambertw(x).real)(0.0))
    1.0
    """
    return by_scipy("lambertw", gathered(z), k, tol)
