"""`eigh`, `svd`, `qr` and `eig`: NumPy's loops for the values, and the tangents of the rules."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import cast

import numpy as np
from numpy.linalg import _umath_linalg as loops

from dualad._dual.registry import RULES, Rule
from dualad._jit.capture.array import Captured, NotLowered, lifted
from dualad._jit.capture.calls import lowers
from dualad._jit.capture.ties import lower_if_finite, lower_unless
from dualad._jit.lowering.elementwise import stopped, where
from dualad._jit.lowering.gufuncs import by_gufunc
from dualad._jit.lowering.tangents import linearized
from dualad._jit.program import FLOAT
from dualad._rules.algebra import qr, svd
from dualad._rules.kinds import like
from dualad._tangents.numeric import Array, Shape

Factors = tuple[Captured, ...]

_APART = 1e-7  # of the largest value: more than the interpreter takes for equal
_DEGENERATE = "a matrix keeps having repeated values, or losing rank"
_ONE = np.eye(1)  # at which NumPy shows the classes of its results


def _of_values(
    ufunc: np.ufunc, shapes: list[Shape], a: Captured, overwrites: bool = False
) -> list[Captured]:
    """LAPACK may never end on what is not finite, which a program meets on a path not taken."""
    if a.dtype not in (float, complex) or not a.size or a.levels:
        raise NotLowered
    lower_if_finite(a)
    results = by_gufunc(ufunc, shapes, where(np.isfinite(a), a, 0), overwrites=overwrites)
    lower_if_finite(results[0])  # which it is not after a failure
    return results


def _varying(rule: Rule, spectrum: Callable[[Factors], Array], a: Captured) -> Factors:
    """The rule holds as it is while the entries of the `spectrum` are apart."""
    if a.dtype != FLOAT or not a.size:
        raise NotLowered
    factors = cast(Factors, linearized(rule, [a]))
    values = spectrum(tuple(map(stopped, factors)))
    size = np.max(abs(values), -1, keepdims=True)
    lower_unless(~(abs(np.diff(values)) > _APART * size), _DEGENERATE)
    return factors


def _beside_zero(values: Array) -> Array:
    return np.concatenate([values, np.zeros((*values.shape[:-1], 1))], -1)


@lowers(np.linalg.eigh)
def _eigh(a: Captured, UPLO: str = "L") -> Factors:
    if a.levels:
        rule = functools.partial(inspect.unwrap(RULES[np.linalg.eigh]), UPLO=UPLO)
        return _varying(rule, lambda factors: factors[0], a)
    ufunc = loops.eigh_lo if UPLO in "Ll" else loops.eigh_up
    return like(np.linalg.eigh(_ONE), _of_values(ufunc, [a.shape[-1:], a.shape[-2:]], a))


@lowers(np.linalg.eigvalsh)
def _eigvalsh(a: Captured, UPLO: str = "L") -> Captured:
    ufunc = loops.eigvalsh_lo if UPLO in "Ll" else loops.eigvalsh_up
    return _eigh(a, UPLO)[0] if a.levels else _of_values(ufunc, [a.shape[-1:]], a)[0]


@lowers(np.linalg.svd)
def lowered_svd(
    a: Captured, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Factors | Captured:
    (m, n), k = a.shape[-2:], min(a.shape[-2:])
    if hermitian or (full_matrices and compute_uv and m != n):
        raise NotLowered
    if a.levels:
        rule = functools.partial(inspect.unwrap(svd.factors), full=False, hermitian=False)
        factors = _varying(rule, lambda factors: _beside_zero(factors[1]), a)
        return factors if compute_uv else factors[1]
    if not compute_uv:
        return _of_values(loops.svd, [(k,)], a)[0]
    return like(np.linalg.svd(_ONE), _of_values(loops.svd_s, [(m, k), (k,), (k, n)], a))


@lowers(np.linalg.qr)
def _qr(a: Captured, mode: str = "reduced") -> Factors:
    def running_size(factors: Factors) -> Array:
        return _beside_zero(np.cumsum(abs(factors[1].diagonal(0, -2, -1)), -1)[..., ::-1])

    if mode != "reduced":
        raise NotLowered
    if a.levels:
        return _varying(functools.partial(inspect.unwrap(qr.factors), mode=mode), running_size, a)
    (m, n), k = a.shape[-2:], min(a.shape[-2:])
    packed, scales = _of_values(loops.qr_r_raw, [(m, n), (k,)], a, overwrites=True)
    (q,) = by_gufunc(loops.qr_reduced, [(m, k)], packed, scales)
    return like(np.linalg.qr(_ONE), [q, np.triu(packed[..., :k, :])])


def _real_if_all_are(a: Captured, factors: list[Captured]) -> list[Captured]:
    """Older versions of NumPy give real arrays for a real matrix whose eigenvalues are real."""
    if a.imaginary or np.iscomplexobj(np.linalg.eigvals(_ONE)) or np.any(factors[0].imag != 0):
        return factors
    return [lifted(x.real) for x in factors]


@lowers(np.linalg.eig)
def _eig(a: Captured) -> Factors:
    factors = _of_values(loops.eig, [a.shape[-1:], a.shape[-2:]], a)
    return like(np.linalg.eig(_ONE), _real_if_all_are(a, factors))


lowers(np.linalg.eigvals)(
    lambda a: _real_if_all_are(a, _of_values(loops.eigvals, [a.shape[-1:]], a))[0]
)
lowers(np.linalg.svdvals)(functools.partial(lowered_svd, compute_uv=False))
