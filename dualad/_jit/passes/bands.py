"""Finding bands: kernels in a row that can be cut along one axis, such as that of the samples.

A piece of that axis can go through them all while it is in the cache, on a thread of its own.
"""

from __future__ import annotations

import collections
import enum
import math
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from dualad._jit.formulas import CHEAP
from dualad._jit.functions import ADD, SCAN, is_fill
from dualad._jit.passes.fusing import Group, How, Item, accesses, are_apart, buffers_of
from dualad._jit.program import (
    Buffer,
    Call,
    Function,
    Ref,
    extent,
    is_injective,
    is_layered,
    moving_axes,
    picked,
    views_of,
)
from dualad._jit.routines import Foreign, Gufunc, Routine
from dualad._tangents.numeric import Shape

FEW_PARTS = 4
LEAST_WORK = 150_000  # cheap functions of one entry, which take about ten microseconds together
COPIES = 150  # work, for each entry of the copies that parts fold into
_LONGER = 32  # times, for an axis to be cut before one that lies further out in memory
_ONE_THREAD = 2**18  # multiplications of a product, past which BLAS uses threads of its own
_LARGE_MATRIX = 2048  # entries, past which LAPACK does
_BRIEF = 20_000  # work of a call of BLAS or LAPACK, below which threads mostly wait for its lock
_FEW_ROWS = 96  # of a product, below which BLAS is slow
_RUN = 512  # entries that the axis must span in some buffer
_WINDOW = 8  # items that a band may pass by
_MOST_STEPS = 1500  # of a band


class Use(NamedTuple):
    """With no `axis`, each piece uses the whole view."""

    ref: Ref
    shape: Shape
    axis: int | None
    how: How

    @property
    def stride(self) -> int:
        return 0 if self.axis is None else self.ref.strides[self.axis]

    def is_layered(self) -> bool:
        return self.axis is not None and is_layered(self.ref, self.shape, self.axis)


class Cut(NamedTuple):
    """A group has one axis, and a call one for each view. `most` bounds the length of a piece."""

    item: Item
    length: int
    axes: tuple[int | None, ...]
    most: float = math.inf

    def uses(self) -> Iterator[Use]:
        if isinstance(item := self.item, Call):
            ways: list[How] = [*[None] * len(item.ins), *[True] * len(item.outs)]
            for view, axis, how in zip(views_of(item), self.axes, ways):
                yield Use(*view, axis, ADD if how and axis is None else how)
            return
        for op in item.ops:
            for ref, how in accesses(op):
                if ref.buffer not in item.local:
                    yield Use(ref, op.shape, self.axes[0], how)


class Role(enum.Enum):
    """Of a buffer that a band writes to."""

    LAYERED = enum.auto()  # it is an array with the band's axis, and each piece keeps to its own
    APART = enum.auto()  # the pieces keep to their own entries in some other way
    STENCIL = enum.auto()  # only pieces that are side by side sum into the same entries
    COMMON = enum.auto()  # all pieces fold into it


def _is_product(item: Item) -> bool:
    return isinstance(item, Call) and item.callee == Routine("gemm")


def work_of(item: Item) -> float:
    """Of a loop or a native call, in cheap functions of one entry."""
    if isinstance(item, Group):
        costs = [math.prod(op.shape) * (1 if op.fn.name in CHEAP else 12) for op in item.ops]
        return sum(costs) + 4 * math.prod(item.ops[0].shape)
    if _is_product(item):
        return math.prod(item.ins[0].shape) * item.ins[1].shape[-1]
    callee, size = item.callee, max(math.prod(view.shape) for view in item.ins)
    return size * (120 if not isinstance(callee, Gufunc) else 700 if callee.cores()[0][1:] else 16)


def _cuts(item: Item) -> Iterator[Cut]:
    """The best first."""
    if isinstance(item, Group):
        shape, refs = item.ops[0].shape, [r for op in item.ops for r in (op.out, *op.ins)]
        axes = range(item.ops[0].fn is SCAN, len(shape) if item.is_loop else 0)
        reaches = {a: max(abs(ref.strides[a]) for ref in refs) for a in axes}
        ranks = {a: (_LONGER * shape[a] > max(shape), reaches[a]) for a in axes}
        yield from (Cut(item, shape[a], (a,)) for a in sorted(axes, key=ranks.__getitem__)[::-1])
        return
    if not isinstance(callee := item.callee, Foreign):
        return
    (ref, shape), count = item.ins[0], len(views_of(item))
    stack = callee.stack(shape) if isinstance(callee, Gufunc) else shape[:-2]
    if _is_product(item):
        sides, last = (*shape[-2:], item.ins[1].shape[-1]), len(stack) + 1
        is_small, each = math.prod(sides) <= _ONE_THREAD, math.prod(sides) // max(sides)
        if not is_small or not stack:
            ways = (last - 1, None, last - 1), (last, last - 1, None), (None, last, last)
            for length, own in zip(sides, ways):
                if length == max(sides) and each * _FEW_ROWS <= _ONE_THREAD:
                    yield Cut(item, length, own, _ONE_THREAD // each)
    else:
        is_matrix = not isinstance(callee, Gufunc) or callee.cores()[0][1:]
        is_small = not is_matrix or math.prod(shape[len(stack) :]) <= _LARGE_MATRIX
    if isinstance(callee, Routine) and work_of(item) < _BRIEF * math.prod(stack):
        return
    for axis in sorted(range(len(stack) * is_small), key=stack.__getitem__, reverse=True):
        if ref.strides[axis]:
            yield Cut(item, stack[axis], (axis,) * count)


def _is_divided(uses: Sequence[Use]) -> bool:
    """Whether different places along the axis have different entries."""
    (_, shape, axis, _), refs = uses[0], {use.ref for use in uses}
    for ref in {use.ref for use in uses if use.how}:
        axes = [*moving_axes(ref)]
        if axis not in axes or not is_injective(picked(ref, axes), tuple(shape[a] for a in axes)):
            return False
        if not all(are_apart(ref, other, shape) for other in refs - {ref}):
            return False
    return True


def stencil_reach(uses: Sequence[Use]) -> float:
    """How far apart along the axis two places can be that sum into the same entry."""
    first, shape, axis, _ = uses[0]
    if first.at or not all(u.how is ADD and u.ref[2:] == first[2:] and u.stride for u in uses):
        return math.inf
    low, high = extent(first, tuple([1 if a == axis else n for a, n in enumerate(shape)]))
    offsets = [use.ref.offset for use in uses]
    return (high - low + max(offsets) - min(offsets)) // abs(uses[0].stride)


def _role(uses: Sequence[Use], length: int) -> Role | None:
    first = uses[0]
    if all(use.stride == first.stride and use.is_layered() for use in uses):
        return Role.LAYERED
    if all(use[1:3] == first[1:3] for use in uses):
        if _is_divided(uses):
            return Role.APART
        if 2 * FEW_PARTS * stencil_reach(uses) < length:
            return Role.STENCIL
    is_fold = isinstance(first.how, Function) and all(use.how is first.how for use in uses)
    return Role.COMMON if is_fold else None


class Band:
    """`fills` are those of its buffers that come before any other use of them."""

    def __init__(self, length: int) -> None:
        self.length, self.work, self.steps = length, 0.0, 0
        self.cuts: list[Cut] = []
        self.fills: dict[Buffer, Group] = {}
        self.uses: dict[Buffer, list[Use]] = {}
        self.roles: dict[Buffer, Role] = {}

    def takes(self, cut: Cut) -> bool:
        """Add it, if no piece would then depend on another."""
        if cut.length != self.length or self.steps > _MOST_STEPS:
            return False
        uses, roles, work = collections.defaultdict(list), {}, self.work + work_of(cut.item)
        for use in dict.fromkeys(cut.uses()):
            uses[use.ref.buffer].append(use)
        for buffer, own in uses.items():
            own[:] = dict.fromkeys([*self.uses.get(buffer, ()), *own])
            if any(use.how for use in own):
                role = _role(own, self.length)
                if not role or (role is Role.COMMON and 2 * COPIES * buffer.size > work):
                    return False
                roles[buffer] = role
        self.uses |= uses
        self.roles |= roles
        self.cuts.append(cut)
        self.work = work
        self.steps += len(cut.item.ops) if isinstance(cut.item, Group) else 1
        return True


class _Touched:
    """What some items read and write, other than counters."""

    def __init__(self, counters: Container[Buffer], *items: Item) -> None:
        self.read, self.written = set[Buffer](), set[Buffer]()
        for read, written in map(buffers_of, items):
            self.read |= read
            self.written |= {buffer for buffer in written if buffer not in counters}

    def add(self, other: _Touched) -> None:
        self.read |= other.read
        self.written |= other.written

    def meets(self, other: _Touched) -> bool:
        return bool(other.written & self.read or (other.read | other.written) & self.written)


def _is_large(item: Item) -> bool:
    """Enough to repay the time that it takes to compile each of its steps for each part."""
    if isinstance(item, Call):
        return not is_python(item) and work_of(item) >= LEAST_WORK / 3
    return item.is_loop and work_of(item) >= LEAST_WORK * max(1 / 3, len(item.ops) / 100)


def _started(item: Item) -> Band | None:
    """Not along a short axis that lies inside, whose parts would share lines of the cache."""
    for cut in _cuts(item) if _is_large(item) else ():
        if cut.length >= FEW_PARTS and (band := Band(cut.length)).takes(cut):
            strides = [abs(use.stride) for uses in band.uses.values() for use in uses]
            if cut.length * max(strides, default=0) >= _RUN:
                return band
    return None


def _gathered(items: Iterable[Item], counters: Container[Buffer]) -> Iterator[Item | Band]:
    """Small items that lie between those of a band go before it, or else after it."""
    left = collections.deque(items)
    while left:
        if not (band := _started(item := left.popleft())):
            yield item
            continue
        inside, behind, later = _Touched(counters, item), _Touched(counters), list[Item]()
        while left and len(later) < _WINDOW and not is_python(left[0]):
            own = _Touched(counters, item := left.popleft())
            if not (own.meets(behind) or own.meets(inside) or _is_large(item)):
                yield item
            elif not own.meets(behind) and any(map(band.takes, _cuts(item))):
                inside.add(own)
            else:
                behind.add(own)
                later.append(item)
        left.extendleft(reversed(later))
        yield band


def is_python(item: object) -> bool:
    return isinstance(item, Call) and not isinstance(item.callee, Foreign)


def banded(items: Sequence[Item], counters: Container[Buffer]) -> Iterator[Item | Band]:
    """A first fill waits until its buffer is used, since a band may fill it piece by piece."""
    if not any(map(_is_large, items)):
        yield from items
        return
    fills, seen, others = dict[Buffer, Group](), set[Buffer](), []
    for item in items:
        read, written = buffers_of(item)
        is_new = seen.isdisjoint(written)
        if isinstance(item, Group) and is_new and not item.ops[1:] and is_fill(item.ops[0]):
            fills[item.ops[0].out.buffer] = item
        else:
            others.append(item)
        seen.update(read, written)
    for own in _gathered(others, counters):
        used = own.uses if isinstance(own, Band) else set.union(*buffers_of(own))
        for buffer in sorted(fills.keys() & used, key=lambda buffer: buffer.serial):
            if isinstance(own, Band) and own.roles.get(buffer) is Role.LAYERED:
                own.fills[buffer] = fills.pop(buffer)
            else:
                yield _started(fill := fills.pop(buffer)) or fill
        yield own
    yield from fills.values()
