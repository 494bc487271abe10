"""Ufuncs, operators, `where` and conversions on real numbers."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dualad._dual.interop.neighbours import unlabelled
from dualad._dual.registry import varying_sparse
from dualad._jit.capture.array import (
    LOWERINGS,
    Captured,
    NotLowered,
    broadcast_shape,
    empty,
    lifted,
    loop_of,
    require_native,
    steps_like,
)
from dualad._jit.capture.calls import called, dispatch, lowers
from dualad._jit.capture.opening import levels_in
from dualad._jit.capture.recorder import Lowering, recorder
from dualad._jit.capture.ties import (
    OBSERVED,
    ON_A_TIE,
    STRICT,
    lower_if_finite,
    lower_unless,
    note_tie,
    note_ties,
    require_finite,
)
from dualad._jit.functions import (
    ATTACH,
    COPY,
    IS_NOT_FINITE,
    IS_WHOLE,
    WHERE,
    function_of,
)
from dualad._jit.lowering.complexes import CUT, EXACT, FORMULAS, Pair, angle, mind_any_cut
from dualad._jit.program import BOOL, FLOAT, INDEX, Buffer, Function, Kind, Ref
from dualad._tangents.numeric import Array, Shape

_WEAK = {float, int, complex}
_PYTHON = _WEAK | {bool}
_OPERATORS: dict[np.ufunc, Lowering] = {
    **{np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul},
    **{np.divide: operator.truediv, np.floor_divide: operator.floordiv, np.power: operator.pow},
    **{np.remainder: operator.mod, np.divmod: divmod, np.matmul: operator.matmul},
    **{np.less: operator.lt, np.less_equal: operator.le, np.equal: operator.eq},
    **{np.greater: operator.gt, np.greater_equal: operator.ge, np.not_equal: operator.ne},
    **{np.bitwise_and: operator.and_, np.bitwise_or: operator.or_, np.bitwise_xor: operator.xor},
    **{np.left_shift: operator.lshift, np.right_shift: operator.rshift},
    np.negative: operator.neg,
    np.positive: operator.pos,
    np.absolute: abs,
    np.invert: operator.inv,
}
_MAY_RAISE = {np.divide, np.floor_divide, np.remainder, np.power}  # on Python's own floats


def _laid_out(shape: Shape, dtype: np.dtype, xs: Sequence[Captured]) -> Captured:
    layouts = {steps_like(x) for x in xs if x.shape == shape and 0 not in x.steps}
    return empty(shape, dtype, layouts.pop() if len(layouts) == 1 else None)


def mapped(fn: Function, dtype: np.dtype, *xs: Captured) -> Captured:
    """A new real array, laid out as NumPy would, from operands that have the right dtypes."""
    shape = broadcast_shape(xs)
    if not shape:
        buffer = Buffer(1, dtype)
        recorder().emit(fn, (), Ref(buffer, 0, ()), [Ref(x.buffer, x.offset, ()) for x in xs])
        return Captured(buffer, 0, (), (), dtype.type)
    out = _laid_out(shape, dtype, xs)
    recorder().emit(fn, loop_of(shape), out.ref(shape), [x.ref(shape) for x in xs])
    return out


def typed(x: ArrayLike, dtype: np.dtype) -> Captured:
    """Any operand with this dtype. It may be the operand itself."""
    if type(x) in _PYTHON and dtype.kind != "c":
        try:
            return Captured(recorder().literal(x, dtype), 0, (), (), dtype.type)
        except OverflowError:
            raise NotLowered from None
    if (x := lifted(x)).dtype == dtype:
        return x.standing_for(dtype.type) if x.kind in _PYTHON else x
    require_native(dtype)
    if dtype.kind == "c":
        return from_parts(dtype, *x.parts())
    if dtype == BOOL:
        return lifted(x != 0)
    x = x.real
    if dtype.kind != "f":
        return _integer(x, dtype)
    result = mapped(COPY, dtype, x)
    if dtype.itemsize < x.itemsize and recorder().is_strict():
        require_finite(recorder().steps[-1:], STRICT)
    return result


def _integer(x: Captured, dtype: np.dtype) -> Captured:
    """Out of range, NumPy raises for a scalar, and leaves a float's fate to the machine."""
    is_float, limits = x.dtype.kind == "f", np.iinfo(dtype)
    if is_float or not (x.kind is np.ndarray or np.can_cast(x.dtype, dtype)):
        value = stopped(typed(x, FLOAT))
        fits = (value > limits.min - 1.0) & (value < min(limits.max + 1.0, 2.0**63))
        lower_unless(~fits, "a number keeps being out of range for its integer type")
    if x.levels:
        note_tie(IS_WHOLE, Kind.TIE, x)
    return mapped(COPY, dtype, mapped(COPY, INDEX, x) if is_float and dtype != INDEX else x)


def from_parts(dtype: np.dtype, *parts: ArrayLike) -> Captured:
    """A new array from its real part and, if it has one, its imaginary part."""
    given = [lifted(part) for part in parts]
    shape = broadcast_shape(given)
    made = _laid_out(shape, dtype, given)
    for target, source in zip(made.parts(), [*given, lifted(0.0)]):
        recorder().emit(COPY, loop_of(shape), target.ref(shape), (source.ref(shape),))
    return made if shape else made.standing_for(dtype.type)


def by_parts(linear: Lowering, x: Captured) -> Captured:
    """The result of a function that is linear over the reals, for a real or a complex array."""
    if x.imaginary is None:
        return linear(x)
    real, imag = map(linear, x.parts())
    return from_parts(np.promote_types(real.dtype, "F"), real, imag)


def stopped(given: ArrayLike) -> Captured:
    """The same values, which do not vary."""
    x = lifted(given)
    return typed(x._value if x.levels else x, x.dtype)


def attached(value: Captured, formula: Captured) -> Captured:
    """A real value with the derivatives of a formula, whose own value is then never computed."""
    return mapped(ATTACH, value.dtype, value, formula) if formula.levels else value


def with_derivatives(value: Captured, formula: ArrayLike) -> Captured:
    """A new array with any value and the derivatives of a formula, which may have to broadcast."""
    if value.dtype.kind not in "fc" or not value.size:
        return value
    result = typed(formula, value.dtype)
    result = result.reshape(value.shape) if result.size == value.size else result
    parts = [*map(attached, value.parts(), result.parts())]
    made = from_parts(value.dtype, *parts) if parts[1:] else parts[0].copy("K")
    return made.standing_for(value.kind)


@functools.cache
def _dtypes(ufunc: np.ufunc, given: tuple[np.dtype | type, ...]) -> tuple[np.dtype, ...]:
    if ufunc.nout > 1 or ufunc.signature:
        raise NotLowered
    if _WEAK.issuperset(x for x in given if isinstance(x, type)) and all(
        isinstance(x, type) for x in given
    ):
        given = tuple(map(np.dtype, given))
    return ufunc.resolve_dtypes((*given, None))


def dtype_for_promotion(x: ArrayLike) -> np.dtype | type:
    if type(x) is Captured:
        return x.kind if x.kind in _WEAK else x.dtype
    return type(x) if type(x) in _WEAK else lifted(x).dtype


def applied(ufunc: np.ufunc, *inputs: ArrayLike) -> Captured:
    inputs = tuple([x if type(x) is Captured or type(x) in _WEAK else _operand(x) for x in inputs])
    dtypes = _dtypes(ufunc, tuple(map(dtype_for_promotion, inputs)))
    dtype, first = dtypes[-1], dtypes[0]
    if first.kind == "c":
        return _complex(ufunc, inputs, dtypes)
    if dtype.kind == "c":
        raise NotLowered
    require_native(dtype)
    if ufunc is np.power and first.kind == "f" and (y := _number(inputs[1])) is not None:
        fn, inputs = (
            function_of(np.square) if y == 2 else function_of(ufunc, ((1, np.float64(y)),)),
            inputs[:1],
        )
    elif first.kind == "f" and ufunc.__name__.startswith("logical_"):
        return applied(ufunc, *[typed(x, BOOL) for x in inputs])
    else:
        fn = function_of(ufunc)
    xs = [
        x if type(x) is Captured and x.dtype is d else typed(x, d) for x, d in zip(inputs, dtypes)
    ]
    if fn.slopes is None and dtype.kind == "f" and recorder().conditions is None:
        if any(x.levels for x in xs):
            raise NotLowered  # its rule works on tangents
    result = mapped(fn, dtype, *xs)
    if ufunc in OBSERVED and any(x.levels for x in xs):
        note_ties(ufunc, xs, result)
    if fn.slopes == []:
        result.buffer.levels = 0
    return result


def _operand(x: ArrayLike) -> Any:
    return x if type(x) is np.float64 else lifted(x)


def _number(x: Any) -> float | None:
    if type(x) is Captured:
        data = x.buffer.data
        return None if data is None or x.shape else data.item(x.offset)
    return float(x)


def _complex(ufunc: np.ufunc, inputs: Sequence[ArrayLike], dtypes: Sequence[np.dtype]) -> Captured:
    if ufunc in CUT:
        mind_any_cut(Pair(*lifted(inputs[0]).parts()))
    if ufunc not in FORMULAS:
        raise NotLowered
    part = np.finfo(dtypes[0]).dtype

    def pair(x: ArrayLike) -> Pair:
        if recorder().careful and ufunc is not np.power:  # then no zero is left out
            return Pair(*typed(x, dtypes[0]).parts())
        if isinstance(x, int | float | complex) and type(x) is not Captured:
            return Pair(float(x.real), float(x.imag))
        return Pair(*[typed(p, part) for p in lifted(x).parts()])

    result = FORMULAS[ufunc](*map(pair, inputs))
    shape = np.broadcast_shapes(*map(np.shape, inputs))
    parts = result if type(result) is Pair else [result]
    made = from_parts(dtypes[-1], *[np.broadcast_to(p, shape) for p in parts])
    if ufunc not in EXACT:
        lower_if_finite(made)
    return made


def _with_sparse(function: Lowering, a: Captured, b: Captured) -> object:
    """The interpreter's rule for an operator, where one of the two is a constant sparse matrix."""
    x, matrix = (a, b) if type(a) is Captured else (b, a)
    return varying_sparse().operate(function, x, matrix, x is b)


@lowers(operator)
def _by_operator(ufunc: np.ufunc, *inputs: ArrayLike) -> Captured:
    kinds = [x.kind if type(x) is Captured else type(x) for x in inputs]
    if kinds == [complex, np.float64] and not getattr(inputs[1], "levels", 0):
        kinds[1] = float  # which it is, to the operators of Python's complex
    if not _PYTHON.issuperset(kinds):
        if kinds[0] is list and ufunc is np.multiply:
            return NotImplemented
        for kind in kinds:
            if getattr(kind, "__array_ufunc__", 0) is None or hasattr(kind, "_map_leaves"):
                return NotImplemented
            if ufunc in (np.multiply, np.divide) and hasattr(kind, "tocoo") and levels_in(inputs):
                rule = functools.partial(_with_sparse, _OPERATORS[ufunc])
                return dispatch(_with_sparse, _OPERATORS[ufunc], inputs, {}, rule)
        return _call_ufunc(ufunc, inputs, _OPERATORS[ufunc])
    if float not in kinds and complex not in kinds:  # Python's integers have no bound
        return _OPERATORS[ufunc](*[x.known() if type(x) is Captured else x for x in inputs])
    result = _call_ufunc(ufunc, inputs, _OPERATORS[ufunc])
    if type(result) is not Captured:
        return result
    if ufunc in _MAY_RAISE:
        for part in result.parts():
            note_tie(IS_NOT_FINITE, Kind.GUARD, part, reason="Python's floats leave their range")
    return result.standing_for(type(result.dtype.type(0).item()))


def _call_ufunc(ufunc: np.ufunc, inputs: Sequence[ArrayLike], run: Lowering) -> Captured:
    if ufunc in LOWERINGS:
        return dispatch(ufunc, run, inputs, {})
    current = recorder()
    start = len(current.steps)
    try:
        result = applied(ufunc, *inputs)
        if result.dtype.kind in "iu" and current.is_strict():  # a scalar may overflow
            if ufunc in _MAY_RAISE or not (result.shape or isinstance(run, np.ufunc)):
                return called(run, inputs, {})
    except NotLowered:
        values = [x if type(x) is Captured else unlabelled(x) for x in inputs]
        if any(map(operator.is_not, values, inputs)) and any(
            getattr(x, "levels", 0) for x in inputs if type(x) is Captured
        ):
            return _call_ufunc(ufunc, values, run)  # beside a Dual, a table counts as its values
        return dispatch(ufunc, run, inputs, {})
    if result.dtype.kind in "fc" and current.is_strict():
        require_finite(current.steps[start:], STRICT)
    return result


@lowers(np.ufunc)
def _by_ufunc(
    ufunc: np.ufunc, method: str, inputs: Sequence[ArrayLike], kwargs: dict[str, Any]
) -> object:
    outs = kwargs.pop("out", None)
    where = kwargs.pop("where", True) if outs and method == "__call__" else True
    if method != "__call__":
        run = getattr(ufunc, method)
        key = (ufunc, method) if (ufunc, method) in LOWERINGS else method
        given = inputs if type(key) is tuple else (ufunc, *inputs)
        result = dispatch(
            key, run if type(key) is tuple else lambda _, *a, **k: run(*a, **k), given, kwargs
        )
    elif kwargs:
        result = dispatch(ufunc, ufunc, inputs, kwargs)
    else:
        result = _call_ufunc(ufunc, inputs, ufunc)
    if not outs:
        return result
    results = list(result) if ufunc.nout > 1 else [result]
    for i, out in enumerate(outs):
        if out is not None:
            out[...] = results[i] if where is True else np.where(where, results[i], out)
            results[i] = out
    return tuple(results) if ufunc.nout > 1 else results[0]


@lowers("outer")
def _outer(ufunc: np.ufunc, a: ArrayLike, b: ArrayLike) -> Captured:
    a, b = lifted(a), lifted(b)
    return ufunc(a.reshape(a.shape + (1,) * b.ndim), b)


def promoted(*xs: ArrayLike) -> np.dtype:
    kinds = map(dtype_for_promotion, xs)
    return np.result_type(*[kind(0) if isinstance(kind, type) else kind for kind in kinds])


@lowers(np.where)
def where(condition: ArrayLike, x: ArrayLike, y: ArrayLike) -> Captured:
    dtype, mask = promoted(x, y), typed(condition, BOOL)
    pairs = zip(typed(x, dtype).parts(), typed(y, dtype).parts())
    parts = [mapped(WHERE, a.dtype, mask, a, b) for a, b in pairs]
    return (from_parts(dtype, *parts) if parts[1:] else parts[0]).standing_for(np.ndarray)


@lowers(np.ndarray.astype, np.astype)
def _astype(x: Captured, dtype: DTypeLike, order: str = "K", *, copy: bool = True) -> Captured:
    dtype = np.dtype(dtype)
    if order != "K" or dtype.kind not in "biufc":
        raise NotLowered
    result = typed(x, dtype)
    if result is x and not copy:
        return x
    kind = np.ndarray if x.kind is np.ndarray else dtype.type
    return (x.copy("K") if result is x else result).standing_for(kind)


@lowers(np.clip)
def _clip(x: Array, a_min: Any = None, a_max: Any = None) -> Array:
    if a_min is None and a_max is None:
        raise NotLowered
    if a_min is None or a_max is None:
        return np.minimum(x, a_max) if a_min is None else np.maximum(x, a_min)
    if any(type(z) is Captured and z.levels for z in (x, a_min, a_max)):
        lower_unless(~(stopped(a_min) < stopped(a_max)), ON_A_TIE)
    return np.minimum(np.maximum(x, a_min), a_max)


lowers(np.real)(lambda val: val.real)
lowers(np.imag)(lambda val: val.imag)
lowers(np.angle)(lambda z: angle(Pair(*z.parts())) if z.imaginary else np.arctan2(0, z))
lowers(np.conjugate)(lambda x: applied(np.conjugate, x) if x.imaginary else +x)
lowers(np.float_power)(lambda x, y: np.power(typed(x, promoted(x, y, FLOAT.type(0))), y))
