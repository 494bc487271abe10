"""First derivatives of `eigh`, `svd` and `qr`, from the interpreter's own rules.

NumPy gives the factors. The rule then gets the matrix itself for a tangent: it is linear, so the
derivatives of what it returns are those of the factors.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable

import numpy as np

from dualad._dual.registry import RULES, Rule
from dualad._jit.capture.array import Captured, NotLowered, lifted
from dualad._jit.capture.calls import lowers
from dualad._jit.capture.ties import lower_if_finite, lower_unless
from dualad._jit.lowering.elementwise import attached, stopped, where
from dualad._jit.program import FLOAT
from dualad._rules.algebra import qr, svd
from dualad._tangents import Tangent
from dualad._tangents.numeric import Array, Operand, Shape
from dualad._tangents.tangent import Formula, Key

Factors = tuple[Captured, ...]

_APART = 1e-7  # of the largest value: more than the interpreter takes for equal
_DEGENERATE = "a matrix keeps having repeated values, or losing rank"


class _Linear(Tangent):
    """A captured array with the methods that those rules ask of a tangent."""

    def __init__(self, data: Array) -> None:
        self.data, self.shape = lifted(data), data.shape

    def add(self, other: _Linear) -> _Linear:
        return _Linear(self.data + other.data)

    def scale(self, slope: Operand, fresh: bool = False) -> _Linear:
        return _Linear(self.data * slope)

    def mask(self, keep: np.ndarray) -> _Linear:
        return _Linear(where(keep, self.data, 0))

    def index(self, key: Key, shape: Shape) -> _Linear:
        return _Linear(self.data[key])

    def take(self, positions: np.ndarray) -> _Linear:
        return _Linear(np.take(self.data, positions))

    def reshape(self, shape: Shape) -> _Linear:
        return _Linear(self.data.reshape(shape))

    def transpose(self, axes: tuple[int, ...]) -> _Linear:
        return _Linear(self.data.transpose(axes))

    def is_complex(self) -> bool:
        return False

    def __matmul__(self, matrix: Array) -> _Linear:
        return _Linear(self.data @ matrix)

    def apply_formula(self, f: Formula, shape: Shape, batch: int) -> _Linear:
        return _Linear(f(self.data[None])[0])

    def _sum(self, axes: tuple[int, ...]) -> _Linear:
        return _Linear(self.data.sum(axes, keepdims=True))


def _by_rule(
    rule: Rule, spectrum: Callable[[Factors], Array], a: Captured, *options: object
) -> Factors:
    """The rule holds as it is while the entries of the `spectrum` are apart."""
    if a.levels.bit_count() != 1 or a.dtype != FLOAT or not a.size:
        raise NotLowered
    lower_if_finite(a)
    factors, tangents_of = inspect.unwrap(rule)(stopped(a), *options)
    values = spectrum(factors)
    size = np.max(abs(values), -1, keepdims=True)
    lower_unless(~(abs(np.diff(values)) > _APART * size), _DEGENERATE)
    return type(factors)(*map(attached, factors, [t.data for t in tangents_of(_Linear(a))]))


def _beside_zero(values: Array) -> Array:
    return np.concatenate([values, np.zeros((*values.shape[:-1], 1))], -1)


@lowers(np.linalg.eigh)
def _eigh(a: Captured, UPLO: str = "L") -> Factors:
    return _by_rule(RULES[np.linalg.eigh], lambda factors: factors[0], a, UPLO)


@lowers(np.linalg.svd)
def _svd(a: Captured, full_matrices: bool = True, compute_uv: bool = True) -> Factors | Captured:
    if full_matrices and compute_uv and a.shape[-1] != a.shape[-2]:
        raise NotLowered
    factors = _by_rule(svd.factors, lambda factors: _beside_zero(factors[1]), a, False, False)
    return factors if compute_uv else factors[1]


@lowers(np.linalg.qr)
def _qr(a: Captured, mode: str = "reduced") -> Factors:
    if mode != "reduced":
        raise NotLowered

    def running_size(factors: Factors) -> Array:
        return _beside_zero(np.cumsum(abs(factors[1].diagonal(0, -2, -1)), -1)[..., ::-1])

    return _by_rule(qr.factors, running_size, a, mode)


lowers(np.linalg.eigvalsh)(lambda a, UPLO="L": _eigh(a, UPLO)[0])
lowers(np.linalg.svdvals)(functools.partial(_svd, compute_uv=False))
