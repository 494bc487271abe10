"""Rules whose result may sit on a kink, and the squares that take the kink away again."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard

import numpy as np

from dualad._dual import Dual, operand, plain
from dualad._dual.doubts import Doubt, is_our_own_step, users_line
from dualad._dual.fragility import KINK, at_second_order
from dualad._dual.kinked import Kink, kinked, smooth_square
from dualad._dual.operands import layered, order_of
from dualad._dual.registry import RULES
from dualad._dual.scalar import Double
from dualad._dual.suspicion import Suspect
from dualad._tangents import silent
from dualad._tangents.numeric import Array, Operand

_CONE = (
    "{} is taken at zero, of something that varies, and has no slope there: 0 is used. Write the "
    "formula in terms of its square, or with a series near zero."
)


def is_watched(result: object) -> TypeGuard[Dual]:
    """Whether a Dual of a transform has an entry that is zero."""
    if not isinstance(result, Dual) or np.count_nonzero(result._value) == result.size:
        return False
    return any(tag.suspicion for tag in result._tags())


def note_flat(x: Array) -> None:
    """A zero has been made of x, and varies with it although its tangent is zero."""
    for t in x._layers() if isinstance(x, Dual) else ():
        if t.tag.suspicion:
            t.tag.suspicion.note_flat(plain(x), t)


def on_cone(
    name: str,
    result: Dual,
    sources: Sequence[tuple[Any, Array]],
    square: Callable[..., Array] | None,
    unseen_only: bool = False,
) -> Array:
    """A length that is zero somewhere. Each source is an operand and its entries that made it so.

    `square` is a smooth formula for the result's square, in those operands. With `unseen_only`,
    an operand counts only where it varies although its tangent is zero.
    """
    doubt = Doubt(users_line(), _CONE.format(name))
    suspects = [
        (t.tag.suspicion, Suspect(t.broadcast_to(np.shape(where)), where, x._value))
        for x, where in sources
        for t in (x._layers() if isinstance(x, Dual) else ())
        if t.tag.suspicion and t.tag.suspicion.may_ask(doubt.line)
    ]
    if unseen_only and not any(suspect.has_sources for _, suspect in suspects):
        return result

    def on_use() -> None:
        for suspicion, suspect in suspects:
            suspect.if_varying(functools.partial(suspicion.doubts.add, doubt), unseen_only)

    return kinked(result, Kink(on_use, _squarer(result, square, [x for x, _ in sources])))


def _squarer(
    result: Dual, square: Callable[..., Array] | None, operands: list[Any]
) -> Callable[[], Array] | None:
    if square is None:
        return None
    value = result._value.copy()
    operands = [x.copy() if hasattr(x, "copy") else x for x in operands]

    def squared() -> Array:
        smooth = silent().run(square, *operands)
        return layered(value * value, tuple(t.reshape(value.shape) for t in smooth._layers()))  # type: ignore[attr-defined]

    return squared


def size_squared(x: Array) -> Array:
    return x.real**2 + x.imag**2 if np.iscomplexobj(plain(x)) else x * 1.0 * x


def _after(ufunc: np.ufunc, inspect: Callable[..., Array]) -> None:
    rule = RULES[ufunc]
    RULES[ufunc] = lambda *args, **options: inspect(rule(*args, **options), *args)


def _absolute(result: Array, x: Dual) -> Array:
    if type(x) is Double or order_of(x) < 2 or not is_watched(result) or is_our_own_step():
        return result
    raise_doubt, doubt = (
        at_second_order(x, 0, x._value == 0),
        Doubt(users_line(), KINK.format("abs")),
    )
    return kinked(result, Kink(lambda: raise_doubt(doubt), _squarer(result, size_squared, [x])))


def _hypot(result: Array, x: Array, y: Array) -> Array:
    if not is_watched(result) or is_our_own_step():
        return result
    sources = [(operand(z), np.asarray(result._value == 0)) for z in (x, y)]
    return on_cone("hypot", result, sources, lambda x, y: x * x + y * y)


def _root(result: Array, x: Array, power: Operand = 0.5) -> Array:
    """Where the tangent is not zero, the infinite slope speaks for itself."""
    if type(result) is Double and result._value:
        return result
    if not isinstance(x, Dual) or not any(tag.met_infinity for tag in x._tags()):
        return result
    power = np.asarray(plain(operand(power)))
    if not is_watched(result) or is_our_own_step() or not (power.real < 1).any():
        return result
    zeros = np.asarray((result._value == 0) & (power.real < 1))
    square = (lambda x: x) if x.shape == result.shape and np.all(power == 0.5) else None
    return on_cone("A root", result, [(x, zeros)], square, unseen_only=True)


def _angle(result: Array, x: Array) -> Array:
    """Beside 1, arccos and arccosh are roots of the distance from there."""
    if not is_watched(result) or not isinstance(x, Dual) or is_our_own_step():
        return result
    sources = [(x - 1, np.asarray(plain(result) == 0))]
    return on_cone("An angle", result, sources, None, unseen_only=True)


def _choice(name: str) -> Callable[..., Array]:
    def inspect(result: Array, x: Array, *rivals: Array) -> Array:
        if type(result) is not Double and order_of(result) > 1 and not is_our_own_step():
            for rival in map(operand, rivals):
                if np.count_nonzero(tied := plain(operand(x)) == plain(rival)):
                    at_second_order(operand(x), rival, tied)(Doubt(users_line(), KINK.format(name)))
        return result

    return inspect


def watch(clip: np.ufunc) -> None:
    """Wrap the rules of these ufuncs, once they are registered."""
    square, power = RULES[np.square], RULES[np.power]

    def squared(x: Array, /, **options: object) -> Array:
        smooth = None if options else smooth_square(x)
        return square(x, **options) if smooth is None else smooth

    def raised(x: Array, y: Array, /, **options: object) -> Array:
        smooth = smooth_square(x) if type(y) in (int, float) and y == 2 and not options else None
        return _root(power(x, y, **options), x, y) if smooth is None else smooth

    RULES[np.square], RULES[np.power] = squared, raised
    _after(np.float_power, _root)
    _after(np.sqrt, _root)
    _after(np.cbrt, lambda result, x: _root(result, x, 1 / 3))
    _after(np.arccos, _angle)
    _after(np.arccosh, _angle)
    _after(np.absolute, _absolute)
    _after(np.fabs, _absolute)
    _after(np.hypot, _hypot)
    for ufunc in np.maximum, np.minimum, np.fmax, np.fmin, clip:
        _after(ufunc, _choice(ufunc.__name__))
