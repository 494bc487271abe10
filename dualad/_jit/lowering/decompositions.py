"""`eigh`, `svd` and `qr`: NumPy's factors of a whole stack, with the tangents of their rules."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from dualad._dual.registry import RULES, Rule
from dualad._jit.capture.array import Captured, NotLowered, empty
from dualad._jit.capture.calls import lowers
from dualad._jit.capture.recorder import recorder, recording
from dualad._jit.capture.ties import lower_if_finite, lower_unless
from dualad._jit.lowering.elementwise import stopped
from dualad._jit.lowering.tangents import linearized
from dualad._jit.program import FLOAT, Call
from dualad._jit.routines import Stacking
from dualad._rules.algebra import qr, svd
from dualad._tangents.numeric import Array

Factors = tuple[Captured, ...]

_APART = 1e-7  # of the largest value: more than the interpreter takes for equal
_DEGENERATE = "a matrix keeps having repeated values, or losing rank"


@dataclasses.dataclass(frozen=True)
class Factoring(Stacking):
    function: Callable[..., tuple[Array, ...]]
    option: object

    def __call__(self, wanted: Sequence[int], *arrays: Array) -> list[Array]:
        factors = self.function(*arrays, self.option)
        return [factors[i] for i in wanted]


def of_values(factoring: Factoring, a: Captured) -> Factors:
    with recording(None):
        like = factoring.function(np.eye(a.shape[-2], a.shape[-1]), factoring.option)
    made = [empty(a.shape[:-2] + x.shape, FLOAT) for x in like]
    recorder().call(Call(factoring, [a.as_view()], [x.as_view() for x in made]))
    return cast(Factors, type(like)(*made))


def _factors(
    factoring: Factoring, rule: Rule, spectrum: Callable[[Factors], Array], a: Captured
) -> Factors:
    """The rule holds as it is while the entries of the `spectrum` are apart."""
    if a.dtype != FLOAT or not a.size:
        raise NotLowered
    lower_if_finite(a)
    if not a.levels:
        return of_values(factoring, a)
    factors = cast(Factors, linearized(rule, [a]))
    values = spectrum(tuple(map(stopped, factors)))
    size = np.max(abs(values), -1, keepdims=True)
    lower_unless(~(abs(np.diff(values)) > _APART * size), _DEGENERATE)
    return factors


def _beside_zero(values: Array) -> Array:
    return np.concatenate([values, np.zeros((*values.shape[:-1], 1))], -1)


@lowers(np.linalg.eigh)
def _eigh(a: Captured, UPLO: str = "L") -> Factors:
    rule = functools.partial(inspect.unwrap(RULES[np.linalg.eigh]), UPLO=UPLO)
    return _factors(Factoring(np.linalg.eigh, UPLO), rule, lambda factors: factors[0], a)


@lowers(np.linalg.svd)
def _svd(
    a: Captured, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Factors | Captured:
    if hermitian or (full_matrices and compute_uv and a.shape[-1] != a.shape[-2]):
        raise NotLowered
    rule = functools.partial(inspect.unwrap(svd.factors), full=False, hermitian=False)
    factoring = Factoring(np.linalg.svd, False)
    factors = _factors(factoring, rule, lambda factors: _beside_zero(factors[1]), a)
    return factors if compute_uv else factors[1]


@lowers(np.linalg.qr)
def _qr(a: Captured, mode: str = "reduced") -> Factors:
    if mode != "reduced":
        raise NotLowered

    def running_size(factors: Factors) -> Array:
        return _beside_zero(np.cumsum(abs(factors[1].diagonal(0, -2, -1)), -1)[..., ::-1])

    rule = functools.partial(inspect.unwrap(qr.factors), mode=mode)
    return _factors(Factoring(np.linalg.qr, mode), rule, running_size, a)


lowers(np.linalg.eigvalsh)(lambda a, UPLO="L": _eigh(a, UPLO)[0])
lowers(np.linalg.svdvals)(functools.partial(_svd, compute_uv=False))
