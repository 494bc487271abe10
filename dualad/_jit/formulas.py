"""Formulas in Python, such as the slopes of the rules, as expressions that a program can hold.

A formula is run on scalar stand-ins, once for each way through its branches, and the branches
become `where`. So the calculus that a program uses is the interpreter's own.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from dualad._jit.capture.array import Captured, lifted
from dualad._jit.capture.recorder import Recorder, recording
from dualad._jit.functions import WHERE
from dualad._jit.program import BOOL, FLOAT, Buffer, CannotCompile, Function, Op, Ref, literal

_MOST_PATHS = 24
# Functions that cost about as much as an addition.
_CHEAP_NAMES = """
copy attach where scale careful scan add subtract multiply divide negative positive square
absolute fabs sign signbit copysign maximum minimum fmax fmin floor ceil trunc rint equal
not_equal less less_equal greater greater_equal isnan isinf isfinite invert bitwise_and
bitwise_or bitwise_xor logical_and logical_or logical_xor logical_not differs closeness is_tied
are_zero is_whole is_extreme is_not_finite is_inside is_inside_or_zero is_shortcut is_deep
"""
CHEAP = frozenset(_CHEAP_NAMES.split())


@dataclasses.dataclass(eq=False, frozen=True)
class Term:
    """`fn` of other terms, or else the operand at a `place`, or else a `constant`."""

    dtype: np.dtype
    fn: Function | None = None
    args: tuple[Term, ...] = ()
    place: int | None = None
    constant: Ref | None = None

    @property
    def number(self) -> float | None:
        return self.constant and self.constant.buffer.data.item(0)  # type: ignore[union-attr]


Factors = list[Term]  # to be multiplied in turn. A boolean one selects.


def parts_of(terms: Sequence[Term], opens: Callable[[Term], bool] = bool) -> Iterator[Term]:
    """Each of the terms, and of those inside the ones that it `opens`, once."""
    seen, left = set(terms), list(terms)
    while left:
        yield (term := left.pop())
        args = dict.fromkeys(term.args if opens(term) else ())
        left += [arg for arg in args if arg not in seen]
        seen.update(args)


class Tracer:
    """Traces formulas in operands of these dtypes. Equal terms are the same object.

    A branch that cannot be traced, or that is costly and unusual, gives NaN, which hands the call
    to the interpreter. With `careful` every branch is kept, or else there is no expression.
    """

    def __init__(self, fn: Function, dtypes: tuple[np.dtype, ...], careful: bool) -> None:
        self._dtypes, self._careful = dtypes, careful
        self._terms: dict[object, Term] = {}
        self._traced: dict[object, Factors | None] = {}
        self._paths = 0
        with np.errstate(all="ignore"), recording(None):
            for start in 1.3, 0.3:  # an ordinary point of the function's domain
                usual = [
                    dtype.type(start + 0.2 * i + 1 * (dtype.kind != "f"))
                    for i, dtype in enumerate(dtypes[:-1])
                ]
                self._usual = [*usual, np.asarray(fn.evaluate(*usual)).astype(dtypes[-1])]
                if np.isfinite(self._usual[-1]):
                    break

    def slope(self, formula: Callable[..., object] | float) -> Factors | None:
        """For a function of the operands and the result, all of which vary, or for a number."""
        if not callable(formula):
            return [] if formula == 1 else [self._number(formula, FLOAT)]
        return self._cached(formula, len(self._dtypes), True)

    def value(self, formula: Callable[..., object]) -> Term | None:
        """For a function of the operands."""
        found = self._cached(formula, len(self._dtypes) - 1, False)
        return found[0] if found else None

    def _cached(self, formula: Callable[..., object], count: int, varying: bool) -> Factors | None:
        if formula not in self._traced:
            self._paths = 0
            run = functools.partial(self._run, formula, count, varying)
            self._traced[formula] = self._explore(run, [])
        return self._traced[formula]

    def _term(self, dtype: np.dtype, fn: Function, *args: Term) -> Term:
        return self._terms.setdefault((dtype, fn, args), Term(dtype, fn, args))

    def _number(self, value: float, dtype: np.dtype) -> Term:
        made = Term(dtype, constant=literal(value, dtype, 0))
        return self._terms.setdefault((dtype, repr(made.number)), made)

    def _run(
        self, formula: Callable[..., object], count: int, varying: bool, forced: list[bool]
    ) -> tuple[list[tuple[Term, bool]], Factors | None]:
        """The conditions on one path, and its result."""
        current = Recorder()
        current.conditions, current.forced, current.depth = [], forced, 1
        held: dict[Buffer, Term] = {}
        operands = []
        for place, (dtype, value) in enumerate(zip(self._dtypes[:count], self._usual)):
            buffer = Buffer(1, dtype)
            buffer.levels, current.given[buffer] = varying and dtype.kind == "f", np.ravel(value)
            held[buffer] = self._terms.setdefault(place, Term(dtype, place=place))
            operands.append(Captured(buffer, 0, (), (), dtype.type))

        def term(ref: Ref) -> Term:
            data = ref.buffer.data
            return held[ref.buffer] if data is None else self._number(data[ref.offset], data.dtype)

        try:
            with recording(current), np.errstate(all="ignore"):
                result = formula(*operands)
                refs = [lifted(x).ref(()) for x in (result if type(result) is tuple else [result])]
            for op in current.steps:
                if not isinstance(op, Op) or op.shape or op.out.buffer.size > 1:
                    return [], None
                out, dtype = op.out.buffer, op.out.buffer.dtype
                value = self._term(dtype, op.fn, *map(term, op.ins))
                held[out] = self._term(dtype, op.fold, held[out], value) if op.fold else value
        except (CannotCompile, Exception):  # the interpreter will apply it instead
            return [], None
        return [(term(ref), outcome) for ref, outcome in current.conditions], [*map(term, refs)]

    def _explore(
        self,
        run: Callable[[list[bool]], tuple[list[tuple[Term, bool]], Factors | None]],
        forced: list[bool],
    ) -> Factors | None:
        self._paths += 1
        conditions, result = run(forced) if self._paths <= _MOST_PATHS else ([], None)
        for i in reversed(range(len(forced), len(conditions))):
            (test, outcome), before = conditions[i], conditions[:i]
            if result is None or (test, outcome) in before:
                continue
            other = self._explore(run, [*(taken for _, taken in before), not outcome])
            if not self._careful and (other is None or _costly(other) - _costly([*result, test])):
                other = [
                    self._number(math.nan, FLOAT if result[0].dtype == BOOL else result[0].dtype)
                ]
            pair = (result, other) if outcome else (other, result)
            result = None if other is None else self._merged(test, *pair)
        return result

    def _merged(self, test: Term, first: Factors, second: Factors) -> Factors:
        merged = []
        for selects in True, False:
            own = ([t for t in side if (t.dtype == BOOL) == selects] for side in (first, second))
            for pair in itertools.zip_longest(*own):
                dtype = np.result_type(*[t.dtype for t in pair if t])
                a, b = (t or self._number(1, dtype) for t in pair)
                merged.append(a if a is b else self._term(dtype, WHERE, test, a, b))
        return merged


def _costly(terms: Sequence[Term]) -> set[Term]:
    return {term for term in parts_of(terms) if term.fn and term.fn.name not in CHEAP}


# `dtypes` are those of the operands and then of the result.
tracer = functools.lru_cache(maxsize=4096)(Tracer)
