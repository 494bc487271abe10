"""Computing once what several runs of steps have in common, by numbering what buffers hold."""

from __future__ import annotations

import collections
import math
from collections.abc import Container, Hashable, Iterator, Sequence

from dualad._jit.program import SMALL, Buffer, Call, Ref, Step, reads, renamed, writes

_COMPARED = 256  # entries of a constant, up to which another with its values is the same
_LONG = 50  # steps
_MUCH = 100  # entries for each step of the program, which takes time to number


def lasting(steps: Sequence[Step]) -> set[Buffer]:
    """The large buffers that wait long to be read, if they fill much memory together."""
    large = [
        (i, s) for i, s in enumerate(steps) if isinstance(s, Call) or math.prod(s.shape) > SMALL
    ]
    written = {ref.buffer: i for i, step in large for ref in writes(step)}
    found = {r.buffer for i, s in large for r in reads(s) if i - written.get(r.buffer, i) > _LONG}
    return found if sum(buffer.size for buffer in found) > _MUCH * len(steps) else set()


def merged(
    steps: Sequence[Step], given: Container[Buffer] = (), among: Container[Buffer] | None = None
) -> Iterator[Step]:
    """A finished buffer is read from the first that the same steps have made. Prune afterwards.

    All but the `given` buffers start blank. With `among`, only those are merged, and only if one
    step makes each.
    """
    left = collections.Counter([ref.buffer for step in steps for ref in writes(step)])
    numbers: dict[Hashable, int] = {}
    contents: dict[Buffer, Hashable] = {b: (b.size, b.dtype) for b in left if b not in given}
    first: dict[Hashable, Buffer] = {}
    names: dict[Buffer, Buffer] = {}

    def seen(ref: Ref) -> Hashable:
        own, data = contents.get(ref.buffer, ref.buffer), ref.buffer.data
        if data is not None and data.size <= _COMPARED:
            own = data.dtype, data.tobytes()
        return own, ref.offset, ref.strides, ref.at and seen(ref.at), ref.scale

    skipped = {buffer for buffer, count in left.items() if among is not None and count > 1}
    for step in steps:
        is_touched = names and any(ref.buffer in names for ref in reads(step))
        yield renamed(step, names) if is_touched else step
        for ref in writes(step):
            if isinstance(step, Call) or (buffer := ref.buffer) in skipped:
                contents[ref.buffer] = object()
                continue
            made = step.fn, step.shape, step.fold, seen(ref), *map(seen, step.ins)
            contents[buffer] = numbers.setdefault(made, len(numbers))
            left[buffer] -= 1
            if not left[buffer] and (among is None or buffer in among):
                if (earlier := first.setdefault(contents[buffer], buffer)) is not buffer:
                    names[buffer] = earlier
