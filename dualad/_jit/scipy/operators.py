"""The linear maps and factored systems of `dualad.scipy`, as calls that need no interpreter."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from dualad._jit.capture.array import Captured, NotLowered, as_kind, empty, lifted
from dualad._jit.capture.calls import as_it_is_now, is_captured, lowers
from dualad._jit.capture.opening import captured_in, levels_in
from dualad._jit.capture.recorder import recorder, recording
from dualad._jit.capture.ties import lower_if_finite
from dualad._jit.lowering.elementwise import by_parts, stopped, with_derivatives
from dualad._jit.lowering.linalg import Solver, triangular_solver
from dualad._jit.lowering.tangents import Change, change_of
from dualad._jit.program import FLOAT, Call, CannotCompile
from dualad._jit.reference import OtherPath
from dualad._jit.routines import Linear
from dualad._jit.trees import taken_apart
from dualad._tangents import silent
from dualad._tangents.numeric import Array, Shape
from dualad._tangents.tangent import Key
from dualad.scipy._shared.linear import Operator, applied
from dualad.scipy._shared.systems import System, Triangular, solved
from dualad.scipy._shared.wrapping import looked_up


class _Maker:
    """Makes an operator or a system from its arrays, and keeps it while they stay the same."""

    def __init__(self, made: Operator | System) -> None:
        leaves, self._build = taken_apart(made, is_captured, other=as_it_is_now)
        if any(x.levels or x.imaginary for x in leaves):
            raise NotLowered
        self.leaves, self._kinds = leaves, [x.kind for x in leaves]
        self._last: tuple[list[bytes], object] | None = None

    def __call__(self, arrays: Sequence[np.ndarray]) -> object:
        key, last = [x.tobytes() for x in arrays], self._last
        if last is None or last[0] != key:
            own = map(as_kind, [x.copy() for x in arrays], self._kinds)
            self._last = last = key, self._build(own)
        return last[1]


@dataclasses.dataclass(frozen=True)
class _Applied(Linear):
    """Takes the arrays of an operator, the first of which has `ndim` axes, and then an operand."""

    make: _Maker
    operator_of: Callable[..., Operator]  # from what is made
    ndim: int
    is_transposed: bool = False

    @property
    def adjoint(self) -> _Applied:
        return dataclasses.replace(self, is_transposed=not self.is_transposed)

    def __call__(self, wanted: Sequence[int], *arrays: Array) -> list[Array]:
        *own, x = arrays
        if lead := own[0].ndim - self.ndim if own else 0:  # the axes of a batch
            if any(any(a.strides[:lead]) for a in own):  # in which the operators differ
                return [np.stack([self(wanted, *row)[0] for row in zip(*arrays)])]
            own = [np.asarray(a[(0,) * lead]) for a in own]
        operator = self.operator_of(self.make(own))
        operator = operator.transposed() if self.is_transposed else operator
        return [silent().run(operator.on_values, x.copy())]


def _as_calls(make: _Maker, operator_of: Callable[..., Operator]) -> Solver:
    leaves = make.leaves
    callee = _Applied(make, operator_of, leaves[0].ndim if leaves else 0)

    def call(x: Captured) -> Captured:
        given = [np.asarray(leaf.now()) for leaf in (*leaves, x)]
        if x.dtype != FLOAT or not x.size:
            raise NotLowered
        try:
            with recording(None):
                (value,) = callee((0,), *given)
        except (Exception, CannotCompile):
            raise NotLowered from None
        made = empty(value.shape, FLOAT)
        ins = [leaf.as_view() for leaf in (*leaves, x)]
        recorder().call(Call(callee, ins, [made.as_view()]), [value])
        return made

    return functools.partial(by_parts, call)


@lowers(applied)
def _applied(x: Array, operator: Operator, value: Array | None = None) -> Captured:
    if operator.is_complex:
        raise NotLowered
    result = _as_calls(_Maker(operator), lambda made: made)(lifted(x))
    return result if value is None else with_derivatives(stopped(value), result)


def _solver(system: System, b: Captured, transposed: bool) -> Solver:
    if type(system) is Triangular and b.dtype == FLOAT and (a := system.unfactored) is not None:
        a = lifted(a if system.lower else a.mT)
        if a.dtype == FLOAT and b.size:
            return triangular_solver(a, transposed == system.lower)
    if not system.real:
        raise NotLowered
    if system not in (shared := recorder().shared):  # so that all its solves share the factors
        shared[system] = _Maker(system)
    return _as_calls(shared[system], functools.partial(_inverse, b.shape, transposed))


def _inverse(shape: Shape, transposed: bool, system: System) -> Operator:
    def solve(transposed: bool, b: np.ndarray) -> np.ndarray:
        x = system.solve(b, transposed)
        if system.doubtful:  # so SciPy may have a warning to give
            raise OtherPath
        return x

    forth, back = (functools.partial(solve, flag) for flag in (transposed, not transposed))
    return Operator(forth, back, shape, shape, stacked=True)


@lowers(solved)
def _solved(a: Array | None, b: Array, system: System, transposed: bool = False) -> Captured:
    """Each pass through L(a0) x = b - L(a - a0) x makes one more order exact."""
    b = lifted(b)
    solver = _solver(system, b, transposed)
    value = solver(b)
    lower_if_finite(value)  # so that a singular system raises even if nothing reads this
    if not levels_in(a):
        return value.copy()
    x = stopped(value)
    for _ in range(levels_in(a, b).bit_count()):
        moved = cast(Change, system.times(change_of(lifted(a)), x, transposed))
        x = with_derivatives(stopped(value), solver(b - moved.data))
    return x.copy()


@lowers(looked_up)
def _looked_up(table: Array, key: Key) -> Array:
    return (lifted(table) if type(table) is np.ndarray and captured_in(key) else table)[key]
