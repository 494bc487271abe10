"""Computing once what several runs of steps have in common, by numbering what buffers hold."""

from __future__ import annotations

import collections
from collections.abc import Hashable, Iterator, Sequence

from dualad._jit.program import Buffer, Call, Ref, Step, renamed, writes

_COMPARED = 256  # entries of a constant, up to which another with its values is the same


def merged(steps: Sequence[Step]) -> Iterator[Step]:
    """A finished buffer is read from the first that the same steps have made. Prune afterwards.

    The steps must write only to buffers that start blank.
    """
    left = collections.Counter([ref.buffer for step in steps for ref in writes(step)])
    numbers: dict[Hashable, int] = {}
    contents: dict[Buffer, Hashable] = {b: (b.size, b.dtype) for b in left}
    first: dict[Hashable, Buffer] = {}
    names: dict[Buffer, Buffer] = {}

    def seen(ref: Ref) -> Hashable:
        own, data = contents.get(ref.buffer, ref.buffer), ref.buffer.data
        if data is not None and data.size <= _COMPARED:
            own = data.dtype, data.tobytes()
        return own, ref.offset, ref.strides, ref.at and seen(ref.at), ref.scale

    for step in steps:
        yield renamed(step, names)
        for ref in writes(step):
            made: Hashable = object()
            if not isinstance(step, Call):
                made = step.fn, step.shape, step.fold, seen(ref), *map(seen, step.ins)
            contents[ref.buffer] = numbers.setdefault(made, len(numbers))
            left[ref.buffer] -= 1
            if not left[ref.buffer]:
                names[ref.buffer] = first.setdefault(contents[ref.buffer], ref.buffer)
