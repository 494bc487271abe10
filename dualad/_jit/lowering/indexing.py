"""Reading and writing by an index. One that can change is checked at every call."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from dualad._dual import constant, holds_duals
from dualad._jit.capture.array import (
    Captured,
    NotLowered,
    copied,
    empty,
    lifted,
    loop_of,
    steps_like,
)
from dualad._jit.capture.calls import called, lowers, stand_for_view
from dualad._jit.capture.recorder import Lowering, NeedsCare, recorder
from dualad._jit.capture.ties import lower_unless, require_none
from dualad._jit.functions import ADD, COPY
from dualad._jit.lowering.elementwise import typed, where
from dualad._jit.program import BOOL, FLOAT, INDEX, Buffer, Function, Ref, is_injective, is_small
from dualad._tangents.numeric import Array, Shape
from dualad._types import Casting

_NEAR_PAIR = 16  # entries


class _Selection(NamedTuple):
    """What an index picks: `base`, moved in memory by `scale * shift` if it has arrays in it."""

    base: Captured
    shift: Captured | np.ndarray | None = None  # it broadcasts to the shape of `base`
    scale: int = 1
    is_scalar: bool = False
    is_view: bool = False  # in NumPy, although it has a shift
    indexed: range = range(0)  # the axes that the arrays make, which NumPy puts first in memory

    def refs(self) -> list[Ref]:
        shape = self.base.shape
        refs = [part.ref(shape) for part in self.base.parts()]
        if self.shift is None:
            return refs
        index = lifted(self.shift).ref(shape)
        return [ref._replace(at=index, scale=self.scale) for ref in refs]


def _parts(key: Any) -> list[Any]:
    """Each part of an index as an int, a slice, None, Ellipsis or an array of integers."""
    parts: list[Any] = []
    for part in key if type(key) is tuple else (key,):
        if type(part) in (int, slice) or part is None or part is Ellipsis:
            parts.append(part)
            continue
        if type(part) is not Captured:
            if isinstance(part, np.integer):
                parts.append(int(part))
                continue
            has_captured = isinstance(part, list | tuple) and Captured in map(type, part)
            part = lifted(part) if has_captured else np.asarray(part)
        if part.dtype != BOOL:
            parts.append(typed(part, INDEX) if type(part) is Captured else part.astype(INDEX))
        elif not part.ndim:
            raise NotLowered
        else:
            parts += (part.known(_MASK) if type(part) is Captured else part).nonzero()
    return parts


_HIDDEN_VIEW = "it writes to an array that shares memory with a function's result. Copy that result"
_MASK = "this mask sets a shape, and keeps changing. Use np.where(mask, ...) instead"


def within(index: Array, length: int) -> Array:
    """An index counted from the start. Native code gets 0 for one that is out of range."""
    if type(index) is not Captured:
        if np.size(index) and not -length <= np.min(index) <= np.max(index) < length:
            raise IndexError(f"an index is out of bounds for an axis with size {length}")
        return np.where(index < 0, index + length, index)
    outside = (index < -length) | (index >= length)
    require_none(outside, "an index is out of bounds")
    return where(outside, 0, where(index < 0, index + length, index))


def _is_integer(part: object) -> bool:
    return type(part) in (int, Captured)


def _offset_of_entry(x: Captured, key: object) -> int | None:
    """For a key of one int for each axis, as a loop has at every turn."""
    parts, offset = key if type(key) is tuple else (key,), x.offset
    if len(parts) != len(x.shape):
        return None
    for part, length, step in zip(parts, x.shape, x.steps):
        if type(part) is not int or not -length <= part < length:
            return None
        offset += part % length * step
    return offset


def _select(x: Captured, key: object) -> _Selection:
    if (offset := _offset_of_entry(x, key)) is not None:
        return _Selection(x.viewed(offset, (), ()), None, 1, True)
    parts = _parts(key)
    unindexed = len(x.shape) - sum(part is not None and part is not Ellipsis for part in parts)
    is_basic = not any(isinstance(p, np.ndarray) for p in parts)  # then NumPy may give a view
    if is_basic and recorder().careful and (unindexed or not all(map(_is_integer, parts))):
        parts = [int(p) if type(p) is Captured else p for p in parts]
    if unindexed < 0:
        raise IndexError("too many indices for array")
    has_ellipsis = any(part is Ellipsis for part in parts)
    shape: list[int] = []
    steps: list[int] = []
    offset, axis = x.offset, 0
    places: list[int] = []  # of the parts that are integers or arrays
    moves, first = [], 0
    for place, part in enumerate(parts if has_ellipsis else [*parts, Ellipsis]):
        if part is None:
            shape.append(1)
            steps.append(0)
            continue
        if part is Ellipsis:
            shape += x.shape[axis : axis + unindexed]
            steps += x.steps[axis : axis + unindexed]
            axis += unindexed
            continue
        length, step = x.shape[axis], x.steps[axis]
        axis += 1
        if type(part) is slice:
            run = range(*part.indices(length))
            offset += run.start * step if run else 0
            shape.append(len(run))
            steps.append(run.step * step)
            continue
        if type(part) is int:
            offset += _position(part, length) * step
        else:
            moves.append((within(part, length), step))
        first = first if places else len(shape)
        places.append(place)
    if not moves:
        return _Selection(
            x.viewed(offset, (*shape,), (*steps,)), None, 1, not (shape or has_ellipsis)
        )
    scale = math.gcd(*(step for _, step in moves)) or 1
    shift = moves[0][0] if moves[0][1] == scale else moves[0][0] * (moves[0][1] // scale)
    for index, step in moves[1:]:
        shift = shift + index * (step // scale)
    first = first if places[-1] - places[0] < len(places) else 0
    own, after = np.shape(shift), len(shape) - first
    shape[first:first], steps[first:first] = own, [0] * len(own)
    line = None if type(shift) is Captured else affine(np.asarray(shift))
    # Any two places make a view, but each distance between them would need code of its own.
    is_pair = np.size(shift) == 2 and is_small((*shape,))
    if line and not (is_pair and abs(sum(line[1])) > _NEAR_PAIR):
        steps[first : first + len(own)] = [scale * step for step in line[1]]
        offset, shift = offset + scale * line[0], np.zeros((), INDEX)
    else:
        shift = np.reshape(shift, own + (1,) * after)
    return _Selection(
        x.viewed(offset, (*shape,), (*steps,)),
        shift,
        scale,
        not (shape or has_ellipsis),
        is_basic,
        range(first, first + len(own)),
    )


def _position(index: int, length: int) -> int:
    if not -length <= index < length:
        raise IndexError(f"index {index} is out of bounds for an axis with size {length}")
    return index % length


def affine(places: np.ndarray) -> tuple[int, Shape] | None:
    """The start and the steps of a view that has these places, if there is one."""
    if not places.size:
        return 0, (0,) * places.ndim
    start, steps = places.item(0), []
    for axis, length in enumerate(places.shape):
        differences = np.diff(places, axis=axis)
        steps.append(differences.item(0) if length > 1 else 0)
        if (differences != steps[-1]).any():
            return None
    return start, tuple(steps)


def _without_a_shift(selection: _Selection) -> _Selection:
    shift = selection.shift
    return (
        selection._replace(shift=None)
        if type(shift) is np.ndarray and not shift.any()
        else selection
    )


@lowers(operator.getitem)
def _read(x: Captured, key: object) -> object:
    if (offset := _offset_of_entry(x, key)) is not None and x.imaginary is None:
        buffer = Buffer(1, x.dtype)
        recorder().emit(COPY, (), Ref(buffer, 0, ()), (Ref(x.buffer, offset, ()),))
        return Captured(buffer, 0, (), (), x.dtype.type)
    try:
        selection = _select(x, key)
    except NotLowered:
        return called(operator.getitem, (x, key), {})
    base = selection.base
    if selection.shift is None and not selection.is_scalar:
        return base if x.kind is np.ndarray else copied(base)
    ranks = [2**62 - i if i in selection.indexed else step for i, step in enumerate(base.steps)]
    made = empty(base.shape, x.dtype, steps_like(base.viewed(0, base.shape, (*ranks,))))
    for source, target in zip(_without_a_shift(selection).refs(), made.parts()):
        recorder().emit(COPY, loop_of(base.shape), target.ref(base.shape), (source,))
    if selection.is_scalar:
        return made.standing_for(x.dtype.type)
    if selection.is_view:
        stand_for_view(made, x)
    return made


def _write(selection: _Selection, new: Captured, fold: Function | None = None) -> None:
    current, base = recorder(), selection.base
    if base.buffer in current.unwritable:
        raise current.refuse(_HIDDEN_VIEW) if current.careful else NeedsCare
    if base.buffer.data is not None:
        raise current.refuse("it writes to a view of a plain array. Write to a copy")
    shape, own = base.shape, {base.buffer, base.imaginary} - {None}
    if new.buffer in own or new.imaginary in own:
        is_same = new.as_view() == base.as_view() and new.imaginary is base.imaginary
        if is_same and selection.shift is None and not fold:
            return  # the end of `a[key] += b`, which has written already
        new = copied(new)
    if (extra := new.ndim - len(shape)) > 0:
        new = new.viewed(new.offset, new.shape[extra:], new.steps[extra:])
    if new.shape and new.shape != shape and np.broadcast_shapes(new.shape, shape) != shape:
        raise ValueError(f"could not broadcast an array of shape {new.shape} into {shape}")
    if base.dtype.kind not in "fc" or base.buffer.dtype.itemsize < new.buffer.dtype.itemsize:
        new = typed(new, base.dtype)
    for target, source in zip(selection.refs(), [*new.parts(), lifted(0.0)]):
        current.emit(COPY, loop_of(shape), target, (source.ref(shape),), fold)


@lowers(operator.iadd)
def _add_in_place(ufunc: np.ufunc, x: Captured, new: Captured) -> bool:
    """Whether `x += new` or `x -= new` is one fold, which overwrites nothing that varies."""
    is_sum = ufunc in (np.add, np.subtract) and type(new) is Captured
    if not (is_sum and x.dtype is new.dtype is FLOAT) or recorder().is_strict():
        return False
    _write(_Selection(x), new if ufunc is np.add else -new, ADD)
    return True


@lowers(operator.setitem)
def _assign(x: Captured, key: Any, new: ArrayLike) -> None:
    try:
        given = lifted(new)
        if type(key) is Captured and key.dtype == BOOL and not given.shape and key.shape:
            mask = key.reshape(key.shape + (1,) * (x.ndim - key.ndim))
            return _write(_Selection(x), where(mask, typed(given, x.dtype), x))
        is_shared = given.buffer is x.buffer and given.imaginary is x.imaginary and given.shape
        if is_shared and getattr(key, "dtype", INDEX) == BOOL:
            return _assign_in_turn(x, key.known(_MASK) if type(key) is Captured else key, given)
        selection = _select(x, key)
        if (given.shape or given.levels) and _may_repeat(selection):
            raise NotLowered  # NumPy's order of work decides which entry stays
        _write(_without_a_shift(selection), given)
    except NotLowered:
        _by_a_copy(operator.setitem)(x, key, new)


def _assign_in_turn(x: Captured, mask: np.ndarray, new: Captured) -> None:
    """Through a mask, NumPy reads entries that it has just written. Its run on positions shows."""
    sources = np.arange(x.buffer.size)
    x.shadow(sources)[mask] = new.shadow(sources)
    moved = np.flatnonzero(sources != np.arange(len(sources)))
    memory = x.viewed(0, sources.shape, (1,))
    memory[moved] = memory[sources[moved]]


def _may_repeat(selection: _Selection) -> bool:
    base, shift = selection.base, selection.shift
    if shift is None or type(shift) is Captured:
        if shift is not None and shift.size > 1:  # a program counts how often each entry is met
            met = copied(lifted(np.broadcast_to(0, base.buffer.size)))
            same = met.viewed(base.offset, base.shape, base.steps)
            _write(selection._replace(base=same), lifted(1), ADD)
            lower_unless(met > 1, "an index that is written to keeps repeating")
        return False
    return len(np.unique(shift)) < shift.size or not (shift.ndim or is_injective(*base.as_view()))


def _by_a_copy(write: Lowering) -> Lowering:
    """For a function that writes to its first argument: call it on a copy, and write that back."""

    def written(target: Array, *args: object, **kwargs: object) -> object:
        target = target.copy("K")
        target = constant(target) if holds_duals((*args, *kwargs.values())) else target
        write(target, *args, **kwargs)
        return target

    def lowering(target: Array, *args: object, **kwargs: object) -> None:
        target[...] = called(written, (target, *args), kwargs)

    return lowering


for _function in np.put, np.putmask, np.place, np.put_along_axis:
    lowers(_function)(_by_a_copy(_function))
lowers("at")(lambda ufunc, *args: _by_a_copy(ufunc.at)(*args))


@lowers((np.add, "at"))
def add_at(x: ArrayLike, key: object, new: object, ufunc: np.ufunc = np.add) -> None:
    terms = lifted(new)
    if (
        type(x) is not Captured
        or x.dtype == BOOL
        or not np.can_cast(terms.dtype, x.dtype, "same_kind")
    ):
        return _by_a_copy(ufunc.at)(x, key, new)
    terms = terms if ufunc is np.add else -typed(terms, x.dtype)
    _write(_without_a_shift(_select(x, key)), terms, ADD)


lowers((np.subtract, "at"))(lambda x, key, new: add_at(x, key, new, np.subtract))


@lowers(np.copyto)
def _copy_to(
    dst: Captured, src: ArrayLike, casting: Casting = "same_kind", where: ArrayLike = True
) -> None:
    """Through a mask, NumPy may read what it has just written."""
    given = lifted(src)
    is_usual = type(dst) is Captured and dst.dtype == FLOAT and not given.imaginary
    if not is_usual or given.buffer is dst.buffer:
        return _by_a_copy(np.copyto)(dst, src, casting, where)
    dst[...] = given if where is True else np.where(where, given, dst)


@lowers(np.fill_diagonal)
def _fill_diagonal(a: ArrayLike, val: ArrayLike, wrap: bool = False) -> None:
    if wrap or type(a) is not Captured or np.shape(val) not in ((), (min(a.shape),)):
        return _by_a_copy(np.fill_diagonal)(a, val, wrap)
    a.viewed(a.offset, (min(a.shape),), (sum(a.steps),))[...] = val


@lowers(np.take)
def _take(a: ArrayLike, indices: ArrayLike, axis: int | None = None) -> Captured:
    a, indices = lifted(a), indices if type(indices) is Captured else np.asarray(indices)
    a = a.ravel() if axis is None else a
    before = (slice(None),) * normalize_axis_index(axis or 0, a.ndim)
    return a[(*before, indices.astype(INDEX))].copy()


@lowers(np.take_along_axis)
def _take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> Captured:
    arr = lifted(arr).ravel() if axis is None else lifted(arr)
    key: list[ArrayLike] = list(np.indices(arr.shape, sparse=True))
    key[axis or 0] = indices
    return arr[tuple(key)]


@lowers(np.bincount)
def _bincount(x: ArrayLike, weights: ArrayLike | None = None, minlength: int = 0) -> Captured:
    if type(x) is Captured:
        if not minlength:
            raise NotLowered
        x = typed(x, INDEX)
        lower_unless((x < 0) | (x >= minlength), "the number of bins keeps changing")
    else:
        x = np.asarray(x, INDEX)
        minlength = max(minlength, np.max(x, initial=-1) + 1)
    is_count = weights is None or not x.size
    total = copied(lifted(np.zeros(minlength, INDEX if is_count else FLOAT)))
    add_at(total, x, 1 if is_count else weights)
    return total
