"""The order of a loop's axes, and which of them goes into vectors."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from dualad._jit.formulas import CHEAP
from dualad._jit.functions import ADD, COPY
from dualad._jit.program import Op, Ref, picked
from dualad._tangents.numeric import Shape

Axis = tuple[int, Shape]  # a length, and the stride of each view along it

_FEW_STEPS = 3
_MANY_APART = 12  # views, from which their entries make up most of the code
_COSTLY = 20  # additions that a function such as exp is worth
_ROWS = 4, 5, 3, 2  # that go through a loop side by side: the first that divides their number


def with_rows_abreast(ops: Sequence[Op]) -> Sequence[Op]:
    """A product of a matrix and a vector, several rows at a time, so that no sum waits long."""
    shape = ops[0].shape
    if len(shape) != 2 or len(ops) > _FEW_STEPS or any(op.out.at for op in ops):
        return ops
    if not any(op.fold is ADD and op.out.strides.count(0) == 1 for op in ops):
        return ops
    axis = max((0, 1), key=lambda a: max(abs(ref.strides[a]) for op in ops for ref in op.ins))
    count = next((n for n in _ROWS if shape[axis] % n == 0 and shape[axis] > 2 * n), 1)
    own = tuple([n // count if a == axis else n for a, n in enumerate(shape)])

    def spaced(ref: Ref, index: Ref | None) -> Ref:
        strides = tuple([s * count if a == axis else s for a, s in enumerate(ref.strides)])
        return ref._replace(strides=strides, at=index)

    def row(ref: Ref, number: int) -> Ref:
        ref = picked(ref, (0, 1), [(axis, number)])
        return spaced(ref, ref.at and spaced(ref.at, None))

    return [
        Op(op.fn, own, row(op.out, n), [row(ref, n) for ref in op.ins], op.fold)
        for n in range(count)
        for op in ops
    ]


def merged_axes(shape: Shape, strides: tuple[Shape, ...], is_scan: bool = False) -> list[Axis]:
    """From the outermost in memory. Two that lie end to end in every view become one."""
    axes = [(length, tuple([own[i] for own in strides])) for i, length in enumerate(shape)]
    running = axes[0] if is_scan else None
    merged: list[Axis] = []
    for axis in sorted(axes, key=lambda axis: -sum(map(abs, axis[1]))):
        length, steps = axis
        is_free = merged and running is not axis and running is not merged[-1]
        if is_free and merged[-1][1] == tuple([length * step for step in steps]):
            axis = merged.pop()[0] * length, steps
        merged.append(axis)
    return merged


@functools.lru_cache(maxsize=1024)
def nest(
    shape: Shape, strides: tuple[Shape, ...], lanes: int, is_scan: bool
) -> tuple[list[Axis], int]:
    """The axes from the outermost in, and the lanes for the last. A scan's first axis has one."""
    merged = merged_axes(shape, strides, is_scan)
    first = shape[0], tuple([own[0] for own in strides])
    running = merged[merged.index(first)] if is_scan else None

    def cost(axis: Axis) -> float:
        """Of one entry, in the time that it takes to load a vector."""
        length, steps = axis
        if axis is running:
            return len(steps) + 4.0
        each = sum(1 if step in (0, 1) else 2 if step == -1 else 1.5 * lanes for step in steps)
        return (math.ceil(length / lanes) * (each + len(steps)) + 2 * len(steps)) / length

    inner = min(merged[::-1], key=cost)
    return [
        *[axis for axis in merged if axis is not inner],
        inner,
    ], 1 if inner is running else lanes


def is_scattered(ops: Sequence[Op], refs: Sequence[Ref], inner: Axis) -> bool:
    """Whether it takes longer to move entries in and out of vectors than the vectors save."""
    apart = sum(bool(ref.at) or abs(step) > 1 for ref, step in zip(refs, inner[1]))
    if apart <= _MANY_APART:
        return False
    work = [(op.fn is not COPY) + bool(op.fold) if op.fn.name in CHEAP else _COSTLY for op in ops]
    return sum(work) + len(refs) - apart < 2 * apart
