"""The slopes of one loop, and the steps that multiply a tangent by them in either direction."""

from __future__ import annotations

import functools
from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np

from dualad._jit.capture.recorder import Recorder
from dualad._jit.capture.ties import OUT_OF_RANGE
from dualad._jit.formulas import Factors, Term, parts_of, tracer
from dualad._jit.functions import (
    COPY,
    DIVIDE,
    IS_EXTREME,
    SCALE,
    SCALE_WITH_CARE,
    WHERE,
    function_of,
)
from dualad._jit.program import (
    BOOL,
    FLOAT,
    Buffer,
    Function,
    Kind,
    Op,
    Ref,
    dense,
    moving_axes,
    picked,
)
from dualad._tangents.numeric import Shape

_IS_INFINITE = function_of(np.isinf)


class Slopes(NamedTuple):
    """d out = (the sum of d ins[place] times its factors) / over"""

    factors: dict[int, Factors]
    over: Term | None
    needs: frozenset[int]  # the places of the operands that they read. The result comes last.
    tests: tuple[Term, ...] = ()  # truths in them, which spare one of those if they are kept
    others: frozenset[int] = frozenset()  # the places that they read beside the tests


@functools.lru_cache(maxsize=4096)
def _slopes(
    fn: Function, dtypes: tuple[np.dtype, ...], places: tuple[int, ...], careful: bool
) -> Slopes | None:
    if fn.slopes is None:
        return None
    traced, factors = tracer(fn, dtypes, careful), {}
    for place, slope in enumerate(fn.slopes):
        if place in places and slope is not None:
            if isinstance(slope, str) or (found := traced.slope(slope)) is None:  # type: ignore[arg-type]
                return None
            factors[place] = found
    if (over := traced.slope(fn.over) if fn.over else []) is None:
        return None
    terms = [*over, *(term for found in factors.values() for term in found)]
    outer = [*parts_of(terms, lambda term: term.dtype != BOOL)]
    needs, others = (
        frozenset(t.place for t in own if t.place is not None) for own in (parts_of(terms), outer)
    )
    tests = [term for term in outer if term.fn and term.dtype == BOOL and others < needs]
    return Slopes(factors, over[0] if over else None, needs, (*tests,), others)


def slopes_of(op: Op, active: Container[Buffer], careful: bool) -> Slopes | None:
    """In the operands that are active. None if only the interpreter can give them."""
    places = tuple([i for i, ref in enumerate(op.ins) if ref.buffer in active])
    dtype = op.out.buffer.dtype
    if not places or dtype.kind != "f":
        return _FLAT
    return _slopes(op.fn, (*[ref.buffer.dtype for ref in op.ins], dtype), places, careful)


_FLAT = Slopes({}, None, frozenset())


class Scaler:
    """Emits the steps of derivatives. Tangents are in double precision."""

    def __init__(self, current: Recorder) -> None:
        self.current = current
        self._counter = current.counter(Kind.TIE, OUT_OF_RANGE)

    def number(self, value: float, ndim: int, dtype: np.dtype = FLOAT) -> Ref:
        return Ref(self.current.literal(value, dtype), 0, (0,) * ndim)

    def computed(self, fn: Function, dtype: np.dtype, shape: Shape, *ins: Ref) -> Ref:
        """A new buffer, which has only the axes along which an operand moves."""
        if shape and len(axes := sorted({a for ref in ins for a in moving_axes(ref)})) < len(shape):
            own = tuple([shape[axis] for axis in axes])
            out = self.current.mapped(fn, own, dtype, *[picked(ref, axes) for ref in ins])
            steps = dict(zip(axes, out.strides))
            return Ref(out.buffer, 0, tuple([steps.get(axis, 0) for axis in range(len(shape))]))
        return self.current.emit(fn, shape, dense(shape, dtype), ins)

    def evaluated(self, op: Op, terms: Factors, known: dict[Term, Ref]) -> list[Ref]:
        """The values of terms in the operands and the result of a step."""
        return [
            ref if ref.buffer.dtype in (FLOAT, BOOL) else self.computed(COPY, FLOAT, op.shape, ref)
            for ref in [self._value(op, term, known) for term in terms]
        ]

    def _value(self, op: Op, term: Term, known: dict[Term, Ref]) -> Ref:
        if term.place is not None:
            return op.ins[term.place] if term.place < len(op.ins) else op.out
        if term.fn is None:
            return self.number(term.number, len(op.shape), term.dtype)  # type: ignore[arg-type]
        if term not in known:
            args = [self._value(op, arg, known) for arg in term.args]
            known[term] = self.computed(term.fn, term.dtype, op.shape, *args)
        return known[term]

    def reciprocal(self, op: Op, over: Term, known: dict[Term, Ref]) -> Ref:
        """Past a huge divisor a tangent may underflow, where the other order of work would not."""
        (divisor,) = self.evaluated(op, [over], known)
        if divisor.buffer.data is None:
            self.current.count(self._counter, IS_EXTREME, op.shape, divisor)
        return self.computed(DIVIDE, FLOAT, op.shape, self.number(1, len(op.shape)), divisor)

    def scaled(
        self,
        op: Op,
        tangent: Ref,
        factors: Sequence[Ref],
        out: Ref | None = None,
        fold: Function | None = None,
    ) -> Ref:
        """The tangent times the factors, written or folded into `out` if there is one."""
        shape, current = op.shape, self.current
        if out is not None and not factors:
            return current.emit(COPY, shape, out, (tangent,), fold)
        is_contraction = op.fold is not None and op.fn is not SCALE_WITH_CARE
        for i, factor in enumerate(factors, 1):
            fn, ins = SCALE, [tangent, factor]
            if factor.buffer.dtype == BOOL:
                fn, ins = WHERE, [factor, tangent, self.number(0, len(shape))]
            elif current.careful and not is_contraction:
                fn = SCALE_WITH_CARE
                current.count(self._counter, _IS_INFINITE, shape, factor)
            if out is not None and i == len(factors):
                return current.emit(fn, shape, out, ins, fold)
            tangent = self.computed(fn, FLOAT, shape, *ins)
        return tangent


def on(buffer: Buffer, ref: Ref) -> Ref:
    """The same view of another buffer."""
    return Ref(buffer, ref.offset, ref.strides, ref.at, ref.scale)
