"""Writing out the short axes of long loops, such as the three coordinates of many points.

Each loop then has one long axis to put in vectors, and loops that differed only in the short axes
can be fused. A buffer whose parts are no longer used together becomes one buffer for each part.
"""

from __future__ import annotations

import bisect
import collections
import itertools
import math
from collections.abc import Container, Iterable, Sequence

import numpy as np

from dualad._jit.functions import ADD, COPY, SCAN, is_fill
from dualad._jit.program import (
    SMALL,
    Buffer,
    Call,
    Op,
    Ref,
    Step,
    View,
    extent,
    is_layered,
    is_small,
    picked,
    reads,
    renamed,
    whole,
    writes,
)
from dualad._tangents.numeric import Shape

_SHORT, _LONG = 16, 32
_WIDE, _TALL = 48, 16  # an axis this long is short too, beside one that is so many times longer
_MOST_COPIES = 256  # of one step that has a single long axis, and a third as many with more
_MOST_SMALL = 3000  # entries of all small steps, up to which those are split too
_MOST_STEPS = 12_000  # that splitting may add, since each takes time to compile
_LEAST_SHARE = 0.02  # of the work, for which it is worth that time
_SPARED = 0.7  # the share of the work that may be left


def _short_axes(op: Op, limit: int) -> list[int]:
    shape = op.shape
    if len(shape) < 2 or max(shape) < _LONG or math.prod(shape) <= SMALL:
        return []
    axes = [axis for axis, length in enumerate(shape) if length <= limit]
    axes = [axis for axis in axes if shape[axis] <= max(_SHORT, max(shape) // _TALL)]
    most = _MOST_COPIES if len(axes) == len(shape) - 1 else _MOST_COPIES // 3
    return axes if math.prod(shape[a] for a in axes) <= most and not is_fill(op) else []


def with_long_axes(steps: Sequence[Step]) -> list[Step] | None:
    """None if there is nothing to split."""
    ops = [step for step in steps if isinstance(step, Op) and len(step.shape) > 1]
    for limit in _WIDE, _SHORT, 8, 4:
        added = sum(math.prod(op.shape[a] for a in _short_axes(op, limit)) - 1 for op in ops)
        if added <= _MOST_STEPS:
            break
    work = [
        math.prod(op.shape) * (1 if _short_axes(op, limit) else -1)
        for op in ops
        if (min(op.shape) <= min(limit, _SHORT) or _short_axes(op, limit)) and not is_fill(op)
    ]
    if not 0 < added <= 4 * _MOST_STEPS or sum(work) < 0:  # most of the work would stay as it is
        return None
    if _LEAST_SHARE * _work(ops) > sum(n for n in work if n > 0):
        return None  # as in the last turns of a loop over a triangle, each with kernels of its own
    widest = max(op.shape[axis] for op in ops for axis in _short_axes(op, limit))
    small = {
        op for op in steps if isinstance(op, Op) and (is_small(op.shape) or max(op.shape) <= widest)
    }
    if _work(small) > _MOST_SMALL:
        small = {op for op in small if is_small(op.shape)}
    if _work(small) > _MOST_SMALL:
        small = set()
    found: list[Step] = []
    for op in steps:
        if isinstance(op, Op) and op in small and not is_fill(op):
            axes = [*range(len(op.shape))]  # so that the zeros of seeds are seen, and spare loops
        elif isinstance(op, Call) or not (axes := _short_axes(op, limit)):
            found.append(op)
            continue
        rest = [axis for axis in range(len(op.shape)) if axis not in axes]
        fn, shape = ADD if op.fn is SCAN and 0 in axes else op.fn, tuple(op.shape[a] for a in rest)
        for index in itertools.product(*[range(op.shape[axis]) for axis in axes]):
            start = [*zip(axes, index)]
            ins = [picked(ref, rest, start) for ref in op.ins]
            found.append(Op(fn, shape, picked(op.out, rest, start), ins, op.fold))
    return found


def _is_awkward(op: Op) -> bool:
    """Whether it has an axis that fills vectors badly, other than one over whole matrices."""
    narrow = [axis for axis, length in enumerate(op.shape) if length < _SHORT]
    others = [axis for axis in range(len(op.shape)) if axis not in narrow]
    if not (narrow and others[1:]):
        return bool(narrow and others)
    return any(
        0 < abs(ref.strides[axis]) < max(abs(ref.strides[other]) for other in others)
        for ref in (op.out, *op.ins)
        for axis in narrow
    )


def repays(split: Sequence[Step], steps: Sequence[Step]) -> bool:
    """Where loops were in good shape already, the split must have shown zeros that spare work."""
    after, before = ([s for s in own if isinstance(s, Op)] for own in (split, steps))
    return _work(filter(_is_awkward, before)) > _LEAST_SHARE * _work(before) or (
        _work(after) < _SPARED * _work(before)
    )


def _work(ops: Iterable[Op]) -> int:
    return sum(math.prod(op.shape) for op in ops)


class _Parts:
    """The buffers that one is split into: by the remainder of a place, and then by its range."""

    def __init__(self, buffer: Buffer, uses: list[View]) -> None:
        moves = [s for ref, _ in uses for s in (*ref.strides, ref.scale if ref.at else 0)]
        self._period = period = math.gcd(*moves) or 1
        reaches = collections.defaultdict(list)
        for ref, shape in uses:
            low, high = (0, buffer.size - 1) if ref.at else extent(ref, shape)
            residue = ref.offset % period
            reaches[residue].append((max(low - residue, 0) // period, (high - residue) // period))
        self._starts: dict[int, list[int]] = {}
        self.buffers: dict[tuple[int, int], Buffer] = {}
        for residue, ranges in reaches.items():
            runs: list[list[int]] = []
            for low, high in sorted(ranges):
                if runs and low <= runs[-1][1]:
                    runs[-1][1] = max(runs[-1][1], high)
                else:
                    runs.append([low, high])
            self._starts[residue] = [low for low, _ in runs]
            for low, high in runs:
                data = buffer.data
                if data is not None:
                    data = np.ascontiguousarray(data[residue::period][low : high + 1])
                self.buffers[residue, low] = Buffer(high + 1 - low, buffer.dtype, data)

    @property
    def is_worthwhile(self) -> bool:
        return self._period > 1 or len(self.buffers) > 1

    def ref(self, ref: Ref) -> Ref:
        period = self._period
        place, residue = divmod(ref.offset, period)
        starts = self._starts[residue]
        low = starts[max(bisect.bisect_right(starts, place) - 1, 0)]
        strides = tuple([stride // period for stride in ref.strides])
        scale = ref.scale // period if ref.at else 1
        return Ref(self.buffers[residue, low], place - low, strides, ref.at, scale)


def _uses(steps: Sequence[Step], fixed: Container[Buffer]) -> dict[Buffer, list[View]]:
    """Of the buffers that may get another layout, but for their fills."""
    uses = collections.defaultdict(list)
    called = {
        r.buffer for step in steps if isinstance(step, Call) for r in (*reads(step), *writes(step))
    }
    for op in steps:
        if isinstance(op, Op) and not is_fill(op):
            for ref in (op.out, *reads(op)):
                if ref.buffer.size > (SMALL if ref.buffer.data is not None else 1):
                    uses[ref.buffer].append(View(ref, op.shape))
    return {b: views for b, views in uses.items() if b not in fixed and b not in called}


def with_separate_parts(steps: Sequence[Step], fixed: Container[Buffer]) -> list[Step]:
    """The `fixed` buffers keep their layout."""
    parts = {
        buffer: own
        for buffer, refs in _uses(steps, fixed).items()
        if len(refs) > 1 or buffer.data is not None
        if (own := _Parts(buffer, refs)).is_worthwhile
    }

    def moved(ref: Ref) -> Ref:
        if ref.at is not None:
            ref = ref._replace(at=moved(ref.at))
        return parts[ref.buffer].ref(ref) if ref.buffer in parts else ref

    found: list[Step] = []
    for op in steps:
        if isinstance(op, Call):
            found.append(op)
        elif not is_fill(op):
            found.append(Op(op.fn, op.shape, moved(op.out), [*map(moved, op.ins)], op.fold))
        else:
            value = op.ins[0]
            for buffer in (
                parts[op.out.buffer].buffers.values() if op.out.buffer in parts else [op.out.buffer]
            ):
                out, shape = whole(buffer)
                found.append(Op(COPY, shape, out, (value._replace(strides=(0,) * len(shape)),)))
    return found


def _long_axis(shape: Shape) -> int | None:
    """That of a loop whose other axes are all short."""
    is_alone = shape and max(shape) >= _LONG and sum(n > _SHORT for n in shape) == 1
    return shape.index(max(shape)) if is_alone else None


def with_long_axes_inside(steps: list[Step], fixed: Container[Buffer]) -> list[Step]:
    """For the loops that are left whole: a buffer's long axis becomes the innermost in memory."""
    ops = [op for op in steps if isinstance(op, Op) and op.shape[1:]]
    if _work(op for op in ops if _long_axis(op.shape) is not None) <= _LEAST_SHARE * _work(ops):
        return steps
    turned: dict[Buffer, tuple[Buffer, int, int]] = {}
    for buffer, views in _uses(steps, fixed).items():
        forms = {
            axis is not None and is_layered(ref, shape, axis) and (shape[axis], ref.strides[axis])
            for ref, shape in views
            for axis in [_long_axis(shape)]
        }
        if len(forms) == 1 and (form := forms.pop()) and form[1] > 1:
            data = None if buffer.data is None else buffer.data.reshape(-1, *form).mT.ravel()
            turned[buffer] = Buffer(buffer.size, buffer.dtype, data), *form

    def moved(ref: Ref) -> Ref:
        if ref.buffer not in turned:
            return ref._replace(at=moved(ref.at)) if ref.at else ref
        buffer, length, stride = turned[ref.buffer]
        inner, period = ref.offset % stride, length * stride
        strides = [1 if s == stride else s * length if s % period else s for s in ref.strides]
        return Ref(buffer, ref.offset + inner * (length - 1), (*strides,))

    names = {old: new for old, (new, _, _) in turned.items()}
    return [
        renamed(op, names)
        if isinstance(op, Call) or is_fill(op)
        else Op(op.fn, op.shape, moved(op.out), [*map(moved, op.ins)], op.fold)
        for op in steps
    ]
