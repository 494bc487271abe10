"""The functions that loops compute: NumPy's own with the slopes of their rules, and a few more."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from dualad._dual.decisions import is_deep_inside, is_inside, is_shortcut
from dualad._dual.elementwise import Elementwise
from dualad._dual.registry import LOADERS, SLOPES
from dualad._jit.program import (
    Function,
    Op,
    Ref,
    View,
    covers,
    is_literal,
    literal,
    squeezed,
    whole,
)
from dualad._tangents.numeric import Array

Formula = Callable[..., Array]
Fixed = tuple[tuple[int, float], ...]  # arguments that are numbers, by their place

_LARGEST_PRODUCT = 16  # a whole power up to here is a few multiplications


def _log_sum(x: Array, y: Array) -> Array:
    return np.where(x == y, x + math.log(2), np.maximum(x, y) + np.log1p(np.exp(-abs(x - y))))


def _best(wins: np.ufunc, x: Array, y: Array) -> Array:
    return np.where(np.isnan(y) | wins(x, y), x, y)


def _remainder(x: Array, y: Array) -> Array:
    rest = np.fmod(x, y)
    return np.where(rest == 0, np.copysign(0, y), np.where((rest < 0) != (y < 0), rest + y, rest))


def _whole_quotient(x: Array, y: Array) -> Array:
    whole = np.rint((x - (rest := np.fmod(x, y))) / y) - ((rest != 0) & ((rest < 0) != (y < 0)))
    return np.where(y == 0, x / y, np.copysign(whole, x / y))


def _normal_distribution(x: Array) -> Array:
    from scipy.special import erfc

    return 0.5 * erfc(x * -math.sqrt(0.5))


# Values of ufuncs on floats that are neither an instruction nor in the C library, by name.
_BODIES: dict[str, Formula] = {
    "square": lambda x: x * x,
    "positive": lambda x: x,
    "reciprocal": lambda x: 1 / x,
    "sign": lambda x: np.where(x > 0, 1, np.where(x < 0, -1, abs(x))),
    "deg2rad": lambda x: x * (math.pi / 180),
    "radians": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
    "degrees": lambda x: x * (180 / math.pi),
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == math.inf,
    "isfinite": lambda x: abs(x) < math.inf,
    "signbit": lambda x: np.copysign(1, x) < 0,
    "fmax": functools.partial(_best, np.greater_equal),
    "fmin": functools.partial(_best, np.less_equal),
    "heaviside": lambda x, y: np.where(x == 0, y, np.where(x > 0, 1, np.where(x < 0, 0, x))),
    "remainder": _remainder,
    "floor_divide": _whole_quotient,
    "logaddexp": _log_sum,
    "expit": lambda x: 1 / (1 + np.exp(-x)),
    "log_expit": lambda x: np.minimum(x, 0) - np.log1p(np.exp(-abs(x))),
    "xlogy": lambda x, y: np.where((x == 0) & (y == y), 0, x * np.log(y)),
    "xlog1py": lambda x, y: np.where((x == 0) & (y == y), 0, x * np.log1p(y)),
    "ndtr": _normal_distribution,
}


def _power_body(exponent: float) -> Formula:
    def product(x: Array, n: int) -> Array:
        if n < 2:
            return x if n else np.ones_like(x)
        return x * product(x, n - 1) if n % 2 else np.square(product(x, n // 2))

    if exponent == 0.5:
        return np.sqrt
    if abs(exponent) <= _LARGEST_PRODUCT and exponent == int(exponent):
        return lambda x: product(x if exponent >= 0 else 1 / x, abs(int(exponent)))
    if 0 < exponent < _LARGEST_PRODUCT and exponent % 1 == 0.5:
        return lambda x: (
            product(abs(x), int(exponent)) * np.sqrt(np.where(x == -math.inf, math.inf, x + 0.0))
        )
    return lambda x: np.power(x, np.full_like(x, exponent))


def _bound(function: Formula, fixed: Fixed) -> Formula:
    def call(*args: object) -> Array:
        given = list(args)
        for place, number in fixed:
            given.insert(place, number)
        return function(*given)

    return call if fixed else function


@functools.lru_cache(maxsize=4096)
def function_of(original: np.ufunc | Elementwise, fixed: Fixed = ()) -> Function:
    """A ufunc or a helper of a rule as a function of the arguments that are not `fixed`."""
    for load in LOADERS:
        load()
    value: Formula
    on_duals: Formula
    if isinstance(original, np.ufunc):
        name, value, on_duals = original.__name__, original, original
        body = _power_body(float(fixed[0][1])) if fixed else _BODIES.get(name)
        slopes, over = SLOPES.get(original, (None, None))
    else:
        value, on_duals, slopes, over = (
            original.function,
            original.call,
            original.slopes,
            original.over,
        )
        name, body = f"rule.{value.__name__}", _bound(value, fixed)
    label = name + "".join(f".{number}" for _, number in fixed)
    weak = tuple([(i, float(x) if isinstance(x, float) else x) for i, x in fixed])
    made = Function(label, _bound(value, weak), body=body, on_duals=_bound(on_duals, weak))
    if slopes is not None:
        free = [s for i, s in enumerate(slopes) if i not in dict(fixed)]
        made.slopes = [_bound(s, fixed) if callable(s) else s for s in free]
        made.over = over and _bound(over, fixed)
    return made


def _formula(name: str, body: Formula, slopes: list[object] | None = None) -> Function:
    return Function(name, body, slopes, body=body)


ADD, MULTIPLY, DIVIDE = map(function_of, (np.add, np.multiply, np.divide))
MAXIMUM, MINIMUM = function_of(np.maximum), function_of(np.minimum)

COPY = Function("copy", lambda x: x, [1])  # it also converts to the dtype of its result
VARIED = Function("copy", lambda x: x, [1])  # the copy of its input that a transform makes
WHERE = Function("where", np.where, [None, lambda c, x, y, out: c, lambda c, x, y, out: ~c])
# The value of its first operand, with the derivatives of the second, if there is one.
ATTACH = Function("attach", lambda value, *formula: value, [None, 1])
# A running sum along the first axis. The second operand is the result, one place back.
SCAN = Function("scan", np.add, [1, None])
# A tangent times a slope. A constant zero may be taken to beat anything; with care, any zero does.
SCALE = Function("scale", np.multiply, MULTIPLY.slopes)
SCALE_WITH_CARE = _formula(
    "careful", lambda t, s: np.where((t == 0) | (s == 0), 0, t * s), [*(MULTIPLY.slopes or ())]
)

# What checks count, which is all that the observers of `_smoothness` could come to doubt.
_NARROW, _EXTREME = 5e-5, 1e100
SMALL_VALUE = 1 << 28  # what an entry below a small threshold counts for


def _is_tied(value: Array, bound: Array) -> Array:
    """What is not finite has a digit of its own, so that it never passes for a tie."""
    return np.where(abs(value) < math.inf, value == bound, 1 << 18)


def _closeness(value: Array, bound: Array, narrow: float = _NARROW) -> Array:
    """To a constant bound, in four digits: near it, on it, below a small one, and zero there."""
    is_near = (abs(value - bound) < narrow * np.maximum(abs(bound), 1)) & (bound != 0)
    outside = _is_tied(value, bound) * (1 << 8) + (is_near & (value != bound) if narrow else 0)
    return np.where(is_inside(value, bound), np.where(value == 0, 1 << 46, SMALL_VALUE), outside)


def _is_shortcut(value: Array, bound: Array, tangent: Array) -> Array:
    return is_shortcut(value, bound, np.where(tangent == tangent, abs(tangent), 1))


def _is_deep(value: Array, bound: Array, weight: Array) -> Array:
    return (is_deep_inside(value, bound) & (value != 0)) * weight


def _differs(x: Array, y: Array) -> Array:
    return ((x != y) | (np.signbit(x) != np.signbit(y))) & ((x == x) | (y == y))


DIFFERS = _formula("differs", _differs)
IS_TIED = _formula("is_tied", _is_tied)
CLOSENESS = _formula("closeness", _closeness)
# Among many entries, one that is near a bound is so by chance.
CLOSENESS_OF_MANY = _formula("closeness", functools.partial(_closeness, narrow=0))
IS_INSIDE = _formula("is_inside", lambda value, bound: is_inside(value, bound) & (value != 0))
IS_INSIDE_OR_ZERO = _formula("is_inside_or_zero", is_inside)
IS_SHORTCUT = _formula("is_shortcut", _is_shortcut)
IS_DEEP = _formula("is_deep", _is_deep)
ARE_ZERO = _formula("are_zero", lambda x, y: (x == 0) & (y == 0))
IS_WHOLE = _formula("is_whole", lambda x: x == np.rint(x))
IS_EXTREME = _formula("is_extreme", lambda x: abs(x) > _EXTREME)
IS_NOT_FINITE = _formula("is_not_finite", lambda x: ~(abs(x) < math.inf))


def fill(ref: Ref, value: float = 0) -> Op:
    """The step that sets every entry of the buffer behind `ref`."""
    everything, shape = whole(ref.buffer)
    return Op(COPY, shape, everything, (literal(value, ref.buffer.dtype, len(shape)),))


def is_fill(op: Op) -> bool:
    return op.fn is COPY and not op.fold and is_literal(op.ins[0]) and covers(op.out, op.shape)


def copying(source: View, target: View) -> Op:
    (ref, shape), (out, _) = squeezed(source), squeezed(target)
    return Op(COPY, shape, out, (ref,))
