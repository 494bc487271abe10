"""How an elementwise rule is applied: to rows for scalars, and to tangents for arrays."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from dualad._dual.array import DualArray, owner
from dualad._dual.context import state
from dualad._dual.dual import Dual
from dualad._dual.operands import constant, interpreter_for, join, operand, split, value_of
from dualad._dual.scalar import Double, Scalar, new, scalar
from dualad._dual.singular import HUGE, flattened
from dualad._errors import RULE_ADVICE, VALUE_ADVICE, DerivativeLostError
from dualad._tangents import HAND_MADE, Tag, Tangent, silent
from dualad._tangents.carrier import plain
from dualad._tangents.interpreter import Offer
from dualad._tangents.lifetime import refuse_leftover
from dualad._tangents.numeric import Array, Operand, widened
from dualad._tangents.tag import OVERSEERS, Row

Factors = Operand | np.bool_ | tuple[Operand, ...]  # what a slope gives
Slope = Callable[..., Factors] | float | str | None
Tangents = Sequence[Tangent | None]
# Slopes divide and overflow, which Python's own numbers answer by raising.
_AS_NUMPY: dict[type, type] = {float: np.float64, bool: np.float64, complex: np.complex128}
_NUMBERS = {float, int, np.float64, bool, complex, np.complex128, np.int64, np.float32}
_ndarray, _float64 = np.ndarray, np.float64


class Elementwise:
    def __init__(
        self,
        function: Any,
        slopes: Sequence[Slope],
        over: Callable[..., Array] | None,
        linear: Sequence[set[int]],
        flat: bool = False,
    ) -> None:
        self.function, self.slopes, self.over, self.linear = function, slopes, over, linear
        self.flat = flat
        self.is_sum = function in (np.add, np.subtract)
        self.is_ufunc = isinstance(function, np.ufunc)
        self._slopes: list[Any] = [
            self._refusal(i) if type(slope) is str else slope for i, slope in enumerate(slopes)
        ]
        usual = all(slope is not None for slope in slopes)
        quick: Any = {1: self._on_one, 2: self._on_two}.get(len(slopes)) if usual else None
        self.call: Callable[..., Array] = quick or self._on_any

    # Nearly all calls have one tag between their operands, and dispatch is much of their cost.

    def _on_one(self, x: Any, /, **kwargs: object) -> Array:
        if type(x) is Double and not kwargs:
            if self.over is None and callable(self.slopes[0]):
                return self._on_double(x)
        elif type(x) is DualArray and len(layers := x._layers()) == 1 and not kwargs:
            t, a = layers[0], x._value
            if not t.tag.interpreter and type(out := self.function(a)) is _ndarray:
                if out.dtype is a.dtype:
                    return owner(out, (silent().run(self._tangent, t.tag, (a, out), layers),))
                return silent().run(self._result, t.tag, [a], out, layers)
        return self._on_any(x, **kwargs)

    def _on_two(self, x: Any, y: Any, /, **kwargs: object) -> Array:
        a, b, dx, dy, left, right = x, y, None, None, type(x), type(y)
        if left is DualArray and len(layers := x._layers()) == 1:
            a, dx, left = x._value, layers[0], float
        elif left is _ndarray and x.dtype.char != "O":
            left = float
        if right is DualArray and len(layers := y._layers()) == 1:
            b, dy, right = y._value, layers[0], float
        elif right is _ndarray and y.dtype.char != "O":
            right = float
        if left is Double and type(b) is _ndarray and x._tag.alive:
            a, dx, left = x._value, x._tag.from_row(x._row, False), float
        elif right is Double and type(a) is _ndarray and y._tag.alive:
            b, dy, right = y._value, y._tag.from_row(y._row, False), float
        t = dx or dy
        if t is None or kwargs or left not in _NUMBERS or right not in _NUMBERS:
            return self._on_any(x, y, **kwargs)
        if t.tag.interpreter or (dy is not None and dy.tag is not t.tag):
            return self._on_any(x, y)
        out = self.function(a, b)
        if type(out) is not _ndarray or out.dtype.char not in "dD" or not self.is_ufunc:
            return silent().run(self._result, t.tag, [a, b], out, (dx, dy))
        if self.is_sum:
            return owner(out, (silent().run(self._combined, (a, b, out), (dx, dy)),))
        a = _AS_NUMPY[type(a)](a) if type(a) in _AS_NUMPY else a
        b = _AS_NUMPY[type(b)](b) if type(b) in _AS_NUMPY else b
        return owner(out, (silent().run(self._tangent, t.tag, (a, b, out), (dx, dy)),))

    def _on_any(self, *args: Any, **kwargs: object) -> Array:
        for x in args:
            if type(x) not in _NUMBERS and not isinstance(x, Scalar):
                return self._in_general(args, kwargs)
        return self._in_general(args, kwargs) if kwargs else self._on_scalars(args)

    def _value(self, primals: list[Array], kwargs: dict[str, object]) -> Array:
        if not self.is_ufunc and any(isinstance(p, Dual) for p in primals):
            return self.call(*primals, **kwargs)
        return self.function(*primals, **kwargs)

    def _in_general(
        self, args: Sequence[Any], kwargs: dict[str, object], offer: bool = True
    ) -> Array:
        if state.capture:
            given = Elementwise._on_any, (self, *args), kwargs, Elementwise._opened
            return state.capture.dispatch(Elementwise, *given)
        tag, primals, tangents = split(args)
        if tag is None:
            out = self.function(*primals, **kwargs)
            return constant(out) if any(isinstance(x, Dual) for x in args) else out
        if (OVERSEERS or tag.interpreter) and offer:
            args = [*map(operand, args)]
            if interpreter := interpreter_for(tag, args):
                as_written = functools.partial(self._in_general, args, kwargs, False)
                return interpreter.take_over(self._step(args, kwargs, tangents, as_written))
        out = self._value(primals, kwargs)
        return silent().run(self._result, tag, primals, out, tangents)

    def _opened(self, *args: Array) -> Array:
        """Under capture, where the function has no native form, as for most complex values."""

        def rule(*primals: Array) -> tuple[Array, Callable[..., Tangent]]:
            out, numbers = self.call(*primals), list(primals)
            _to_numpy(numbers)
            return out, lambda *tangents: self._combined((*numbers, out), tangents)

        return state.capture.linearized(rule, args)

    def _step(
        self,
        args: Sequence[Array],
        kwargs: dict[str, object],
        tangents: Sequence[object],
        as_written: Callable[[], Array],
    ) -> Offer:
        varying = {i for i, t in enumerate(tangents) if t is not None}
        is_linear = any(varying <= allowed for allowed in self.linear)
        again = functools.partial(self.call, **kwargs) if kwargs else self.call
        return Offer("elementwise", self, args, kwargs, is_linear, again, as_written)

    def _refuse(self, i: int) -> DerivativeLostError:
        return DerivativeLostError(
            f"{self.function.__name__} cannot be differentiated in argument {i + 1}: "
            f"{self.slopes[i]} {VALUE_ADVICE} {RULE_ADVICE}"
        )

    def _refusal(self, i: int) -> Callable[..., NoReturn]:
        def slope(*given: Array) -> NoReturn:
            raise self._refuse(i)

        return slope

    def _result(self, tag: Tag, primals: list[Array], out: Array, tangents: Tangents) -> Array:
        """`out` as a Dual, for operands of any kind and dtype."""
        moving = [i for i, t in enumerate(tangents) if t and self.slopes[i] is not None]
        if out.dtype.kind not in "fc" or not moving:
            return constant(out)
        _to_numpy(primals)
        given = *primals, out
        t = self._combined(given, tangents) if self.is_sum else self._tangent(tag, given, tangents)
        mixed = out.dtype.kind == "f" and any(primals[i].dtype.kind == "c" for i in moving)
        return join(out, t.real if mixed else t)

    def _tangent(self, tag: Tag, given: tuple[Array, ...], tangents: Tangents) -> Tangent:
        """`_combined`, with a second try if it meets an infinity. A sum has no slope to do so."""
        if self.flat and tag.observer:
            self._note_flat(tag, given, tangents)
        if not tag.met_infinity:
            total = self._combined(given, tangents)
            if not tag.met_infinity:
                return total
        if self.function is not np.multiply:
            tangents = flattened(self.function, given[:-1], given[-1], tangents)
        before, total = tag.met_infinity, self._combined(given, tangents)
        if tag.met_infinity > before and tag.observer and self.is_ufunc:
            *values, result = map(plain, given)
            steep = [t and self._is_steep(i, values, result) for i, t in enumerate(tangents)]
            tag.observer.note_steep(self.function, values, result, tangents, steep)
        return total

    def _note_flat(self, tag: Tag, primals: Sequence[Array], tangents: Tangents) -> None:
        """Tell the observer of an operand whose zero may make a zero with no slope."""
        i = 1 if self.function is np.multiply and tangents[1] is None else 0
        if tangents[i] or type(primals[i]) is _ndarray:
            if not (tangents[0] and self.over):  # a quotient keeps the slope of its numerator
                tag.observer.note_flat(primals[i], tangents[i])

    def _is_steep(self, i: int, values: list[Array], out: Array) -> Array:
        """Where the slope in argument i is not finite."""
        factors = slope(*values, out) if callable(slope := self.slopes[i]) else 1
        steep = np.zeros(out.shape, bool) if self.over is None else self.over(*values, out) == 0
        for factor in factors if type(factors) is tuple else (factors,):
            steep = steep | ~np.isfinite(np.asarray(factor))
        return steep

    def _combined(self, given: tuple[Array, ...], tangents: Tangents) -> Tangent:
        """The rule's formula, `given` the primals and the result. Some tangent has a slope."""
        shape = given[-1].shape
        total: Any = None
        for i, t in enumerate(tangents):
            if t is None or (slope := self._slopes[i]) is None:
                continue
            if t.shape != shape:
                t = t.broadcast_to(shape)
            if self.is_sum and total is not None:
                return (total.add(t) if slope == 1 else total.subtract(t)).cancelled(given[-1])
            if callable(slope):
                t = _scaled(t, slope(*given), given)
            elif slope != 1:
                t = t.scale(slope)
            total = t if total is None else total.add(t)
        return total if self.over is None else total.divide(self.over(*given))

    def _on_double(self, x: Double) -> Array:
        tag, value = x._tag, x._value
        out = self.function(value)
        slope = silent().run(self._slopes[0], value, out)
        if type(slope) is _float64 is type(out):
            if abs(slope := float(slope)) < HUGE > abs(float(value)) and (slope or not self.flat):
                y = new(Double)
                y._value, y._tag, y._row = out, tag, tag.scale(slope, x._row)  # type: ignore[assignment]
                return y
        return silent().run(self._scalar, tag, [value], out, [x._row])

    def _on_scalars(self, args: Sequence[Any], offer: bool = True) -> Array:
        tag = None
        for x in args:
            if isinstance(x, Scalar) and (tag is None or x._tag.level > tag.level):
                tag = x._tag
        if tag is None:
            return self.function(*args)
        if not tag.alive:
            refuse_leftover()
        primals = list(args)
        rows: list[Row] = [None] * len(args)
        for i, x in enumerate(args):
            if isinstance(x, Scalar) and x._tag is tag:
                primals[i], rows[i] = x._value if x._lower is None else x._lower, x._row
        if (OVERSEERS or tag.interpreter) and offer and (interpreter := interpreter_for(tag, args)):
            as_written = functools.partial(self._on_scalars, args, False)
            return interpreter.take_over(self._step(args, {}, rows, as_written))
        out = self._value(primals, {})
        return silent().run(self._scalar, tag, primals, out, rows)

    def _scalar(self, tag: Tag, primals: list[Array], out: Array, rows: list[Row]) -> Array:
        """Apply the rule to rows, or as to arrays if a number is at the end of its range."""
        try:
            for p in primals if not self.is_sum else ():
                if not abs(plain(p)) < HUGE:
                    tag.met_infinity += 1
                    raise FloatingPointError
            if self.flat and tag.observer and rows[0] is not None and not plain(primals[0]):
                tangents = [None if row is None else tag.from_row(row, True) for row in rows]
                self._note_flat(tag, primals, tangents)
            row = self._row(tag, primals, out, rows)
        except FloatingPointError:
            pairs = zip(rows, map(np.iscomplexobj, map(plain, primals)))
            tangents = [None if row is None else tag.from_row(row, kind) for row, kind in pairs]
            return self._result(tag, primals, out, tangents)
        if row is None and tag is HAND_MADE:  # so that it still has .primal and .tangent
            row = tag.zero_row
        return out if row is None else scalar(out, tag, row)

    def _row(self, tag: Tag, primals: list[Array], out: Array, rows: list[Row]) -> Row:
        total = None
        _to_numpy(primals)
        for i, row in enumerate(rows):
            if row is None or (slope := self._slopes[i]) is None:
                continue
            factors = slope(*primals, out) if callable(slope) else slope
            for factor in factors if type(factors) is tuple else (factors,):
                if not abs(plain(factor)) < math.inf:  # type: ignore[arg-type, operator]
                    raise FloatingPointError
                if type(factor) is _float64:
                    row = tag.scale(float(factor), row)
                elif not hasattr(factor, "dtype") or factor.dtype.kind != "b":
                    row = tag.scale_row(factor[()] if type(factor) is DualArray else factor, row)  # type: ignore[arg-type]
                elif not factor:
                    row = tag.zero_row
            if type(out) is not _float64 or type(primals[i]) is not _float64:
                row = tag.real_row(row) if out.dtype.kind != "c" == primals[i].dtype.kind else row
            total = row if total is None else tag.add(total, row)
        if total is not None and self.over is not None:
            divisor = self.over(*primals, out)
            if type(divisor) is _float64 and 1e-300 < abs(divisor) < np.inf:
                return tag.scale(1 / float(divisor), total)
            if 1e-300 < abs(value_of(divisor)) < np.inf:
                return tag.scale_row(1.0 / _wide(divisor), total)
            raise FloatingPointError
        return total


def _to_numpy(primals: list[Array]) -> None:
    for i, p in enumerate(primals):
        if type(p) in _AS_NUMPY:
            primals[i] = _AS_NUMPY[type(p)](p)


def _wide(x: Array) -> Array:
    return x if type(x) in (int, _float64) else widened(x)[()]


def _scaled(t: Tangent, factor: Any, given: tuple[Array, ...]) -> Tangent:
    kind = type(factor)
    if kind is _ndarray or kind is np.bool_:
        if factor.dtype.kind == "b":
            return t.mask(np.asarray(factor))
        memory = factor
    elif kind is DualArray:
        memory = factor._value
    elif kind is tuple:
        for each in factor:
            t = _scaled(t, each, given)
        return t
    else:
        return t.scale(factor)
    # A slope that was computed just now may be kept; an operand may be written to later.
    for x in given:
        if factor is x:
            return t.scale(factor)
    return t.scale(factor, memory.base is None)
