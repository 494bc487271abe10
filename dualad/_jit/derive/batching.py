"""The same steps for many directions or samples: every loop that they reach gets one more axis."""

from __future__ import annotations

import collections
from collections.abc import Container, Iterable, Sequence

from dualad._jit.derive.callees import over_a_batch
from dualad._jit.functions import ADD
from dualad._jit.program import Buffer, Call, Op, Ref, Step, View, reads, writes
from dualad._jit.routines import Stacking


class Batch:
    """`count` copies of each buffer that depends on the `seeds`.

    The `shared` buffers are counters, and count for the whole batch.
    """

    def __init__(
        self,
        steps: Sequence[Step],
        seeds: Iterable[Buffer],
        count: int,
        shared: Container[Buffer] = (),
    ) -> None:
        self._steps, self.count = steps, count
        feeds = collections.defaultdict(list)
        for step in steps:
            for ref in reads(step):
                feeds[ref.buffer].append(step)
        self._of_calls = {ref.buffer for s in steps if isinstance(s, Call) for ref in writes(s)}
        self.copies: dict[Buffer, Buffer] = {}
        left = list(seeds)
        while left:
            if (buffer := left.pop()) not in self.copies and buffer not in shared:
                copy = self.copies[buffer] = Buffer(buffer.size * count, buffer.dtype)
                copy.levels = buffer.levels
                left += [ref.buffer for step in feeds[buffer] for ref in writes(step)]

    def ref(self, ref: Ref) -> Ref:
        """The view in a loop whose last axis is the batch. The longer of the two is contiguous."""
        buffer, offset, strides, at, scale = ref
        at, copy, count = at and self.ref(at), self.copies.get(buffer), self.count
        if copy is None:
            return Ref(buffer, offset, (*strides, 0), at, scale)
        if buffer.size > count or buffer in self._of_calls:
            return Ref(copy, offset, (*strides, buffer.size), at, scale)
        return Ref(
            copy, offset * count, (*[s * count for s in strides], 1), at, scale * count if at else 1
        )

    def view(self, view: View) -> View:
        """With the batch as its first axis."""
        ref = self.ref(view.ref)
        return View(
            ref._replace(strides=(ref.strides[-1], *ref.strides[:-1])), (self.count, *view.shape)
        )

    def steps(self) -> list[Step]:
        return [self._call(s) if isinstance(s, Call) else self._op(s) for s in self._steps]

    def _op(self, op: Op) -> Op:
        copies = self.copies
        if op.out.buffer not in copies and not any(ref.buffer in copies for ref in reads(op)):
            return op
        assert op.out.buffer in copies or op.fold is ADD
        return Op(
            op.fn, (*op.shape, self.count), self.ref(op.out), [*map(self.ref, op.ins)], op.fold
        )

    def _call(self, call: Call) -> Call:
        if not any(ref.buffer in self.copies for ref in writes(call)):
            return call
        outs = [view and self.view(view) for view in call.outs]
        if isinstance(call.callee, Stacking):
            return Call(call.callee, [*map(self.view, call.ins)], outs)
        mapped = tuple([i for i, view in enumerate(call.ins) if view.ref.buffer in self.copies])
        ins = [self.view(view) if i in mapped else view for i, view in enumerate(call.ins)]
        return Call(over_a_batch(call.callee, mapped, len(ins), self.count), ins, outs)
