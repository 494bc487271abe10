"""Polynomials as arrays of coefficients. Those of np.polyval and its kin are highest first."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from dualad._dual import as_array, layers_of, operand, plain, value_of
from dualad._dual.registry import when_imported
from dualad._errors import DerivativeLostError
from dualad._rules.algebra.matrices import undefined
from dualad._rules.formulas import by_formula, valued
from dualad._rules.kinds import Linearized, code_of, composed, delegates, primitive
from dualad._rules.numerics.sampled import inexact
from dualad._tangents import Tangent, silent
from dualad._tangents.numeric import Array, widened


def _coefficients(p: ArrayLike) -> Array:
    if isinstance(p, np.poly1d):
        raise DerivativeLostError(
            "The result would be an np.poly1d, which cannot hold a derivative. Pass the array of "
            "its coefficients, p.coeffs, instead."
        )
    return np.atleast_1d(as_array(p))


delegates(np.polyder)
_value, _integral = code_of(np.polyval), code_of(np.polyint)
_add, _subtract = code_of(np.polyadd), code_of(np.polysub)
composed(np.polyval)(lambda p, x: _value(p, _coefficients(x) if isinstance(x, np.poly1d) else x))
composed(np.polyadd)(lambda a1, a2: _add(_coefficients(a1), _coefficients(a2)))
composed(np.polysub)(lambda a1, a2: _subtract(_coefficients(a1), _coefficients(a2)))
composed(np.polyint)(lambda p, m=1, k=None: _integral(as_array(p), m, operand(k)))


@composed(np.polymul)
def _polymul(a1: ArrayLike, a2: ArrayLike) -> Array:
    factors = []
    for p in _coefficients(a1), _coefficients(a2):
        kept = len(np.poly1d(value_of(p)).coeffs)
        _require_steady(p[:-kept], 0, "polymul", "np.convolve gives the product with all its terms")
        factors.append(p[-kept:] if len(p) else np.zeros(1, p.dtype))
    return np.convolve(factors[0], factors[1])


@composed(np.polydiv)
def _polydiv(u: ArrayLike, v: ArrayLike) -> tuple[Array, Array]:
    u, v = inexact(_coefficients(u)), inexact(_coefficients(v))
    quotient, remainder = np.polydiv(plain(u), plain(v))
    q, r = silent().run(_long_division, u, v)
    advice = "np.polyadd(u, np.ones(len(v) - 1)) has the same quotient, and a remainder raised by 1"
    _require_steady(r[: -len(remainder)], 1e-8, "polydiv", advice)
    r = np.concatenate([np.zeros(len(remainder)), r])[-len(remainder) :]
    return valued((quotient, remainder), lambda: (q, r))


def _long_division(u: Array, v: Array) -> tuple[Array | None, Array]:
    """The quotient, and the remainder without the terms that the division has cancelled."""
    terms = []
    while len(u) >= len(v):
        terms.append(u[0] / v[0])
        u = np.concatenate([u[1 : len(v)] - terms[-1] * v[1:], u[len(v) :]])
    return np.stack(terms) if terms else None, u


def _require_steady(dropped: Array, tolerance: float, name: str, advice: str) -> None:
    """NumPy drops leading coefficients that are zero. That is a loss if they are about to grow."""

    def require_small(tangent: np.ndarray) -> None:
        if not (abs(tangent) <= tolerance).all():
            raise DerivativeLostError(
                f"{name} would drop a derivative: NumPy leaves out a leading coefficient that is "
                f"zero here, but varies. {advice}."
            )

    for t in layers_of(dropped):
        t.ask(require_small)
        if not t.tag.records:
            _require_steady(t.dense(), tolerance, name, advice)


@by_formula(np.poly)
def _poly(seq_of_zeros: ArrayLike) -> Array:
    zeros = np.atleast_1d(seq_of_zeros)
    if zeros.ndim == 2:
        if _is_safe_to_recur(value_of(zeros)):
            return _characteristic(zeros)
        zeros = np.linalg.eigvals(zeros)
    p = np.ones(1)
    for zero in zeros:
        p = np.concatenate([p, [0.0]]) - zero * np.concatenate([[0.0], p])
    return p


def _is_safe_to_recur(a: np.ndarray) -> bool:
    """The recurrence suffers if the eigenvalues differ much in size, and they if they are close."""
    w = np.linalg.eigvals(a)
    sizes = np.sort(abs(w))[1:]
    cancellation = np.prod(abs(w).max() / sizes)
    gap = abs(w - w[:, None])[~np.eye(len(w), dtype=bool)].min(initial=np.inf)
    return not (cancellation > 1e4 and cancellation > (abs(w).max() / gap) ** 2 and gap > 0)


@primitive()
def _characteristic(a: Array) -> Linearized:
    """det(z I - A) has the differential -trace(adj(z I - A) dA).

    The adjugate's coefficients are M[0] = I and M[k] = A M[k - 1] + c[k] I, for any A at all.
    """
    c = np.poly(a)

    def tangent_of(da: Tangent) -> Tangent:
        terms = [np.zeros(a.shape)]
        for coefficient in c[:-1]:
            terms.append(a @ terms[-1] + coefficient * np.eye(len(a)))
        return -np.stack(terms).mT.reshape(len(c), a.size) @ da.reshape((a.size,))

    return c, tangent_of


@primitive(np.roots)
def _roots(p: Array) -> Linearized:
    """p(z) = 0 gives dz = -dp(z) / p'(z), also for a coefficient that NumPy strips as zero."""
    value = np.roots(p)

    def tangent_of(dp: Tangent) -> Tangent:
        z, c, n = widened(value), widened(p), len(p) - 1
        # Both sides are divided by max(1, |z|)**n, so that no power overflows.
        unit = np.maximum(abs(value_of(z)), 1)[:, None]
        powers = np.vander(z / unit[:, 0], n + 1) * unit ** -np.arange(n + 1.0)
        slope = powers[:, 1:] @ np.polyder(c)
        # A multiple root has no derivative. Rounding splits it, but by no more than its error.
        terms, here = value_of(powers) * value_of(c), value_of(z)
        residual = abs(terms.sum(1)) + np.finfo(p.dtype).eps * abs(terms).sum(1)
        gaps = np.where(np.eye(len(z), dtype=bool), np.inf, abs(here - here[:, None]))
        multiple = ~(20 * residual / abs(value_of(slope)) < gaps.min(1))
        dz = (powers / np.where(multiple, np.inf, -slope)[:, None]) @ dp
        return undefined(dz, multiple, dp[None], value)

    return value, tangent_of if value.size else lambda dp: None


@by_formula(np.polyfit)
def _polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: ArrayLike | None = None,
    cov: bool | Literal["unscaled"] = False,
) -> tuple[Array | None, ...] | Array:
    """Least squares on the weighted powers of x, scaled as NumPy scales them to find the rank."""
    x, y, terms = inexact(x), inexact(y), int(deg) + 1
    rcond = len(x) * np.finfo(x.dtype).eps if rcond is None else rcond
    powers = np.vander(x, terms)
    if w is not None:
        powers, y = powers * as_array(w)[:, None], (y.T * as_array(w)).T
    scale = np.sqrt(np.sum(powers * powers, 0))
    if not full and np.linalg.matrix_rank(value_of(powers) / value_of(scale), rtol=rcond) == terms:
        scale = value_of(scale)  # it cancels, and as a constant it leaves the tangent sparse
    powers = powers / scale
    c, squares, _, s = np.linalg.lstsq(powers, y, rcond)
    c = (c.T / scale).T
    if full:
        return c, squares, None, s, None
    if not cov:
        return c
    unscaled = np.linalg.inv(powers.T @ powers) / np.outer(scale, scale)
    variance = 1 if cov == "unscaled" else squares / (len(x) - terms)
    return c, (unscaled if y.ndim == 1 else unscaled[:, :, None]) * variance


# The functions of numpy.polynomial that dispatch take the lowest power first.


def _horner(x: Array, c: ArrayLike, tensor: bool = True) -> Array:
    """The sum of c[i] * x**i; with `tensor`, for each column of c at each entry of x."""
    c = np.atleast_1d(inexact(c))
    c = c.reshape(c.shape + (1,) * np.ndim(x)) if tensor else c
    total = c[-1] + x * 0
    for coefficient in c[-2::-1]:
        total = coefficient + total * x
    return total


def _polyvalnd(pts: Sequence[ArrayLike], c: ArrayLike) -> Array:
    first, *rest = map(as_array, pts)
    if any(x.shape != first.shape for x in rest):
        raise ValueError(f"{'x, y' if len(rest) == 1 else 'ordinates'} are incompatible")
    total = _horner(first, c)
    for x in rest:
        total = _horner(x, total, tensor=False)
    return total


def _register(polynomial: ModuleType) -> None:
    composed(polynomial.polyval2d)(lambda x, y, c: _polyvalnd((x, y), c))
    composed(polynomial.polygrid2d)(lambda x, y, c: _horner(operand(y), _horner(operand(x), c)))
    if hasattr(polynomial, "polyvalnd"):  # from NumPy 2.5
        composed(polynomial.polyvalnd)(_polyvalnd)


when_imported("numpy.polynomial.polynomial", _register)
