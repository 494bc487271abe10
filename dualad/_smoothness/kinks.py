"""Observers of functions that have kinks: magnitudes, choices, roundings, orderings and spectra."""

from __future__ import annotations

import functools

import numpy as np

from dualad._dual import Dual, as_array, plain, tags_on
from dualad._dual.decisions import NEAR
from dualad._dual.observers import OBSERVERS
from dualad._dual.scalar import Double
from dualad._rules.algebra.matrices import REPEATED, rounding
from dualad._rules.ufuncs.piecewise import clip
from dualad._smoothness.comparisons import note_floor, note_short_of_one
from dualad._smoothness.doubts import Doubt, Kind, users_line
from dualad._smoothness.runs import POLE
from dualad._smoothness.steps import Observer, differences, note_tie, observes, weight_of
from dualad._tangents.numeric import Array, Operand
from dualad._types import Axis

_CLOSE = 1e-9  # a gap between two values, beside the largest, that costs a derivative nine digits
_NUMBERS = float, int, np.float64, Double


def _note_cone(x: Array, where: Array) -> None:
    if np.count_nonzero(where):
        for run, t in differences(x, np.zeros(np.shape(where))):
            run.note_cone(plain(x), t, np.broadcast_to(where, t.shape))


@observes(np.absolute, np.fabs)
def _magnitude(result: Array, x: Array, *_: object, **__: object) -> None:
    if x.dtype.kind == "c":
        _note_cone(x, plain(result) == 0)
    else:
        note_tie(x, 0, plain(x) == 0)


@observes(np.hypot, operands=2)
def _hypot(result: Array, x: Array, y: Array, *_: object, **__: object) -> None:
    for leg in x, y:
        _note_cone(leg, plain(result) == 0)


def _deviation(x: Array, axis: Axis) -> Array:
    """x less the first entry of its lane, which is exactly zero where the lane is constant."""
    kept = np.zeros_like(plain(x), bool).any(axis, keepdims=True).shape
    return x - x[tuple(map(slice, kept))] if x.ndim else x - x


@observes(np.std)
def _std(result: Array, x: Array, /, axis: Axis = None, *_: object, **__: object) -> None:
    if x.size and not plain(result).all():
        spread = _deviation(x, axis)
        _note_cone(spread, np.broadcast_to(~plain(spread).any(axis, keepdims=True), x.shape))


@observes(np.var)
def _var(result: Array, x: Array, /, axis: Axis = None, *_: object, **__: object) -> None:
    if x.size and not plain(result).all():
        for run, t in differences(spread := _deviation(x, axis), 0):
            run.note_flat(plain(spread), t)


def _choice(result: Array, x: Array, *rivals: Array) -> None:
    value, is_tied, may_be_off = plain(x), False, False
    for bound in map(plain, rivals):
        is_tied = is_tied or bool(np.count_nonzero(value == bound))
        if not bound.ndim:
            note_short_of_one(x, bound)
            note_floor(x, bound)
            may_be_off = may_be_off or not bound
    if is_tied:  # as one call, with the bound that each entry sits on
        low, high = rivals[0], rivals[-1]
        rival = low if low is high else np.where(value == plain(low), low, high)
        note_tie(x, rival, value == plain(rival))
    elif may_be_off:
        _note_switched_off(result)


def _note_switched_off(result: Array) -> None:
    """The zeros of a maximum that has no tie do not vary."""
    for tag in tags_on(result):
        if tag.observer:
            tag.observer.note_flat(plain(result), None)


@observes(np.maximum, np.minimum, np.fmax, np.fmin, operands=2)
def _extreme_of_two(result: Array, x: Array, y: Array, *_: object, **__: object) -> None:
    _choice(result, *((x, y) if isinstance(x, Dual) else (y, x)))


@observes(clip, operands=3)
def _clip(result: Array, x: Array, low: Array, high: Array, *_: object, **__: object) -> None:
    _choice(result, x, low, high)


def _unless_apart(observer: Observer) -> Observer:
    """In a Python loop nearly every call has scalars, and a result that no kink gives."""

    def quick(
        result: object, x: Operand, y: Operand = 0, /, *rest: object, **named: object
    ) -> None:
        if type(result) is Double and type(x) in _NUMBERS and type(y) in _NUMBERS:
            a, b, value = plain(x), plain(y), plain(result)
            if a != b and not 1 - NEAR < abs(value) < 1 and (a and b or not 0 < value <= NEAR):
                return None if value else _note_switched_off(result)
        observer(result, x, y, *rest, **named)

    return quick


for _ufunc in np.absolute, np.fabs, np.maximum, np.minimum, np.fmax, np.fmin:
    OBSERVERS[_ufunc] = _unless_apart(OBSERVERS[_ufunc])  # type: ignore[arg-type]


def _rounding(way: str, result: Array, x: Array, *_: object, **__: object) -> None:
    note_tie(x, 0, plain(x) == plain(result), way)


def _wrap(result: Array, *_: object, **__: object) -> None:
    if not (plain(result) if type(result) is Double else np.all(plain(result))):
        _round_down(0, result)


_round_down = observes(np.floor, np.trunc, np.fix, int)(functools.partial(_rounding, "down"))
observes(np.ceil)(functools.partial(_rounding, "up"))
OBSERVERS[np.remainder] = OBSERVERS[np.fmod] = _wrap


@observes(np.interp, operands=2)
def _knots(result: Array, x: Array, knots: Array, *_: object, **__: object) -> None:
    if isinstance(x, Dual):
        points = plain(knots)
        note_tie(x, 0, points.take(points.searchsorted(plain(x)), mode="clip") == plain(x), "knot")


def _note_rivals(x: Array, chosen: np.ndarray, axis: Axis) -> None:
    """Count a tie if more than one entry of a lane has the `chosen` value."""
    tied = plain(x) == chosen
    if np.count_nonzero(tied) > chosen.size:
        places = np.where(tied, np.arange(x.size).reshape(x.shape), 0).max(axis, keepdims=True)
        last = x.ravel()[places]
        note_tie(x, last, tied & (tied.sum(axis, keepdims=True) > 1))


@observes(np.max, np.amax, np.nanmax, np.min, np.amin, np.nanmin, np.median, np.nanmedian)
def _extreme(result: Array, x: Array, /, axis: Axis = None, *_: object, **__: object) -> None:
    if x.size > 1:
        chosen = as_array(plain(result))
        fits = axis is None or chosen.ndim == x.ndim
        _note_rivals(x, chosen if fits else np.expand_dims(chosen, axis), axis)  # type: ignore[arg-type]


@observes((np.maximum, "reduce"), (np.minimum, "reduce"))
def _reduced(result: Array, x: Array, /, axis: Axis = 0, **__: object) -> None:
    _extreme(result, x, axis)


@observes(np.argmax, np.argmin)
def _place(at: Array, x: Array, /, axis: int | None = None, *_: object, **__: object) -> None:
    if axis is None or x.ndim < 2:
        return _note_rivals(x, np.asarray(plain(x).flat[np.ravel(at)[0]]), None)
    at = at if at.ndim == x.ndim else np.expand_dims(at, axis)
    _note_rivals(x, np.take_along_axis(plain(x), at, axis), axis)


@observes(np.sort, np.argsort, np.partition, np.argpartition)
def _ordering(result: Array, x: Array, /, *args: object, **kwargs: object) -> None:
    """Any two equal entries count, whatever the axis."""
    ordered = np.sort(plain(x), None)
    if (tied := ordered[1:] == ordered[:-1]).any():
        order, flat = np.argsort(plain(x), None), x.ravel()
        note_tie(flat[order[1:][tied]], flat[order[:-1][tied]], tied[tied])


observes(np.quantile, np.percentile, np.nanquantile, np.nanpercentile)(_ordering)


@observes(
    np.linalg.eigh,
    np.linalg.eig,
    np.linalg.svd,
    np.linalg.eigvalsh,
    np.linalg.eigvals,
    np.linalg.svdvals,
)
def _spectrum(result: Array | tuple[Array, ...], a: Dual, /, *_: object, **__: object) -> None:
    """The vectors of values that nearly repeat have huge tangents, which cancel only roughly."""
    has_vectors = isinstance(result, tuple)
    values = np.sort(plain(result[len(result) - 2] if has_vectors else result), -1)
    gaps, equal = abs(np.diff(values)), rounding(values)
    if not (close := gaps <= _CLOSE * abs(values).max(-1, keepdims=True, initial=0)).any():
        return
    for run, t in differences(a, 0):
        weight = weight_of(t.tag, a)
        if (gaps <= equal).any():
            run.note_tie(None, weight, "spectrum")
        if (has_vectors or weight > 1) and (close & (gaps > equal)).any():
            run.notes.add(Doubt(Kind.NEAR, users_line(), REPEATED))


@observes(np.linalg.slogdet)
def _singular(result: tuple[Array, Array], a: Dual) -> None:
    if np.isinf(plain(result[1])).any():
        for run, _ in differences(a, 0):
            run.notes.add(Doubt(Kind.POLE, users_line(), POLE))
