"""`eigh`, `svd` and `qr`, whose derivatives come from the interpreter's own rules.

NumPy gives the factors. To second order, their change is the rule's tangent along the change of the
matrix, at the midpoint of that change. The factors at the midpoint need one order less.
"""

from __future__ import annotations

import contextvars
import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from dualad._dual.registry import RULES, Rule
from dualad._jit.capture.array import Captured, NotLowered, empty, lifted
from dualad._jit.capture.calls import lowers
from dualad._jit.capture.recorder import recorder, recording
from dualad._jit.capture.ties import lower_if_finite, lower_unless
from dualad._jit.lowering.elementwise import attached, stopped, where
from dualad._jit.program import FLOAT, Call
from dualad._jit.routines import Stacking
from dualad._rules.algebra import qr, svd
from dualad._tangents import Tangent
from dualad._tangents.numeric import Array, Operand, Shape
from dualad._tangents.tangent import Formula, Key

Factors = tuple[Captured, ...]

_HIGHEST_ORDER = 2
_ORDERS_SPENT = contextvars.ContextVar("orders_spent", default=0)  # by the rules under way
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


@dataclasses.dataclass(frozen=True)
class _Factoring(Stacking):
    function: Callable[..., tuple[Array, ...]]
    option: object

    def __call__(self, wanted: Sequence[int], *arrays: Array) -> list[Array]:
        factors = self.function(*arrays, self.option)
        return [factors[i] for i in wanted]


def _of_values(factoring: _Factoring, a: Captured) -> Factors:
    with recording(None):
        like = factoring.function(np.eye(a.shape[-2], a.shape[-1]), factoring.option)
    made = [empty(a.shape[:-2] + x.shape, FLOAT) for x in like]
    recorder().call(Call(factoring, [a.as_view()], [x.as_view() for x in made]))
    return cast(Factors, type(like)(*made))


def _factors(
    factoring: _Factoring, rule: Rule, spectrum: Callable[[Factors], Array], a: Captured
) -> Factors:
    """The rule holds as it is while the entries of the `spectrum` are apart."""
    order = a.levels.bit_count() - _ORDERS_SPENT.get()
    if order > _HIGHEST_ORDER or a.dtype != FLOAT or not a.size:
        raise NotLowered
    start = stopped(a)
    if not _ORDERS_SPENT.get():
        lower_if_finite(start)
    if order < 1:
        return _of_values(factoring, start)
    spent = _ORDERS_SPENT.set(_ORDERS_SPENT.get() + 1)
    try:
        factors, tangents_of = rule(start + (a - start) / 2)
    finally:
        _ORDERS_SPENT.reset(spent)
    values = spectrum(tuple(map(stopped, factors)))
    size = np.max(abs(values), -1, keepdims=True)
    lower_unless(~(abs(np.diff(values)) > _APART * size), _DEGENERATE)
    changes = [t.data for t in tangents_of(_Linear(a - start))]
    return type(factors)(*map(attached, map(stopped, factors), changes))


def _beside_zero(values: Array) -> Array:
    return np.concatenate([values, np.zeros((*values.shape[:-1], 1))], -1)


@lowers(np.linalg.eigh)
def _eigh(a: Captured, UPLO: str = "L") -> Factors:
    rule = functools.partial(inspect.unwrap(RULES[np.linalg.eigh]), UPLO=UPLO)
    return _factors(_Factoring(np.linalg.eigh, UPLO), rule, lambda factors: factors[0], a)


@lowers(np.linalg.svd)
def _svd(
    a: Captured, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Factors | Captured:
    if hermitian or (full_matrices and compute_uv and a.shape[-1] != a.shape[-2]):
        raise NotLowered
    rule = functools.partial(inspect.unwrap(svd.factors), full=False, hermitian=False)
    factoring = _Factoring(np.linalg.svd, False)
    factors = _factors(factoring, rule, lambda factors: _beside_zero(factors[1]), a)
    return factors if compute_uv else factors[1]


@lowers(np.linalg.qr)
def _qr(a: Captured, mode: str = "reduced") -> Factors:
    if mode != "reduced":
        raise NotLowered

    def running_size(factors: Factors) -> Array:
        return _beside_zero(np.cumsum(abs(factors[1].diagonal(0, -2, -1)), -1)[..., ::-1])

    rule = functools.partial(inspect.unwrap(qr.factors), mode=mode)
    return _factors(_Factoring(np.linalg.qr, mode), rule, running_size, a)


lowers(np.linalg.eigvalsh)(lambda a, UPLO="L": _eigh(a, UPLO)[0])
lowers(np.linalg.svdvals)(functools.partial(_svd, compute_uv=False))
