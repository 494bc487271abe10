"""Elementwise steps at the ends of their range: infinite operands, poles and infinite slopes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from dualad._dual.doubts import Doubt, users_line
from dualad._dual.operands import order_of
from dualad._dual.suspicion import Pole, Suspect, Suspicion
from dualad._tangents import Tangent
from dualad._tangents.numeric import Array, raw, squared_length

HUGE = 1e250  # a value whose tangent may overflow although it does not
_DIVISIONS = np.divide, np.reciprocal
_POWERS = np.power, np.float_power, np.square, np.sqrt, np.cbrt
_LOGARITHMS = np.log, np.log2, np.log10, np.log1p, np.arcsinh, np.arccosh
_EXPONENTIALS = np.exp, np.exp2, np.expm1, np.sinh, np.cosh
_ALGEBRAIC = *_DIVISIONS, *_POWERS, np.arctan, np.arctan2  # they approach their limit as a power

_POLE = (
    "A value that varies is zero here and makes an infinity, which a later step takes back to a "
    "finite number with a slope that is lost. Rearrange the formula, as "
    "s / (s + 4) for 1 / (1 + 4 / s)."
)
_UNDEFINED = (
    "A value that varies makes 0/0 or 0 * inf here, and whatever replaces that has no slope. Use "
    "the first terms of a series near this point, or a function "
    "such as np.sinc or scipy.special.xlogy."
)
_STEEP = (
    "{} has no finite slope here, so the derivative is NaN. Simplify the formula, as x for "
    "np.sqrt(x)**2, or keep such entries out with np.where."
)
_OVERFLOW = (
    "The tangent of a huge value has overflowed here. Use a form that stays in range, such as "
    "np.logaddexp or scipy.special.expit."
)


def flattened(
    function: Callable[..., object],
    primals: Sequence[Array],
    out: Array,
    tangents: list[Tangent | None],
) -> list[Tangent | None]:
    """The tangents, without the entries in which an infinite operand gives a finite result.

    The function is flat there, which the product of an infinite tangent and a zero slope misses.
    """
    result, kept = raw(out), list(tangents)
    for i, (x, t) in enumerate(zip(map(raw, primals), tangents)):
        if t is None or squared_length(np.asarray(x)) < math.inf:
            continue
        flat = np.isinf(x) & np.isfinite(result)
        if function in _DIVISIONS and i == len(primals) - 1 and not t.tag.records:
            vanishes = (abs(x) > HUGE) & (abs(result) < 1 / HUGE)
            flat = flat | (vanishes & ~np.isfinite(t.sample())) if vanishes.any() else flat
        if flat.any():
            kept[i] = t.broadcast_to(flat.shape).mask(np.asarray(~flat))
        if suspicion := t.tag.suspicion:
            _follow_pole(suspicion, function, primals, bool((flat & np.isinf(x)).any()))
            if not t.tag.records and (huge := (abs(x) > HUGE) & np.isfinite(x) & ~flat).any():
                Suspect(t.broadcast_to(huge.shape), huge).doubt(
                    Doubt(users_line(), _OVERFLOW, ("nan", "inf"))
                )
    return kept


def _follow_pole(
    suspicion: Suspicion, function: Callable[..., object], primals: Sequence[Array], ends: bool
) -> None:
    """An infinite operand counts as the latest pole. It must be flat enough where it `ends`."""
    pole = suspicion.pole
    if pole is None or not any(np.isinf(raw(x)).any() for x in primals):
        return
    order = pole.order
    if function in _POWERS:
        known = {np.square: 2, np.sqrt: 1 / 2, np.cbrt: 1 / 3}.get(function)  # type: ignore[arg-type]
        order *= known or float(np.min(abs(raw(primals[1]))))
    elif function in _LOGARITHMS:
        order = 0 if order < math.inf else 1
    elif function in _EXPONENTIALS or (ends and function not in _ALGEBRAIC):
        order = math.inf if order else 0
    suspicion.pole = pole._replace(order=order)
    if ends and order <= 1 + order_of(*primals):
        pole.zero.doubt(Doubt(pole.line, _POLE))


def note_infinite_slope(
    function: Callable[..., object],
    primals: Sequence[Array],
    out: Array,
    tangents: Sequence[Tangent | None],
) -> None:
    """After a step that had a slope which is not finite."""
    values, result, line = [raw(x) for x in primals], raw(out), users_line()
    finite = np.all([np.broadcast_to(np.isfinite(x), result.shape) for x in values], 0)
    for i, (x, t) in enumerate(zip(values, tangents)):
        if t is None or not (suspicion := t.tag.suspicion) or not suspicion.may_ask(line):
            continue
        t, zero = t.broadcast_to(result.shape), x == 0
        if function in (np.divide, np.multiply):
            other = values[1 - i]
            undefined = zero & (other == 0 if function is np.divide else np.isinf(other))
            Suspect(t, undefined, x).doubt(Doubt(line, _UNDEFINED))
        if (at_pole := zero & finite & np.isinf(result)).any():
            order = 0 if function in _LOGARITHMS else 1
            if function in _POWERS:
                order = np.min(abs(values[1]))
            suspicion.pole = Pole(line, Suspect(t, at_pole, x), order)
        name = getattr(function, "__name__", "A function")
        edge = finite & np.isfinite(result) & (zero if function in _POWERS else True)
        if function not in (np.divide, np.multiply) and edge.any():
            suspicion.doubts.add(Doubt(line, _STEEP.format(name), ("nan",)))
