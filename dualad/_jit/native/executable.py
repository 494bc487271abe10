"""A compiled program, and the memory in which one thread at a time runs it."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Collection, Iterable

import numpy as np

from dualad._dual.memory.layout import address
from dualad._jit.native.crew import crew
from dualad._jit.native.instructions import is_native
from dualad._jit.native.table import Table
from dualad._jit.passes.schedule import scheduled
from dualad._jit.program import (
    Buffer,
    Call,
    CannotCompile,
    Kind,
    Program,
    View,
    reads,
    whole,
    writes,
)
from dualad._jit.reference import OtherPath, run_call, strided
from dualad._jit.routines import Stacking

_LINE = 64  # bytes in a line of the cache
_COPIED = 2048  # entries up to which a copy is quicker than to enter an address in the table


def _room(buffer: Buffer) -> int:
    """Sizes are rounded up to a few, and to odd counts of lines, which spread over the cache."""
    size = buffer.size * buffer.dtype.itemsize
    if size < _LINE:
        return max(8, 1 << (size - 1).bit_length())
    lines = -(-size // _LINE)
    grain = max(1, (1 << lines.bit_length()) // 16)
    return _LINE * (-(-lines // grain) * grain | 1)


def _packed(lives: dict[Buffer, list[int]], start: int) -> tuple[dict[Buffer, int], int]:
    """An offset for each buffer, and the end of them all. Room is used again once it is free."""
    events = [(life[end], end, buffer) for buffer, life in lives.items() for end in (0, 1)]
    free, offsets = collections.defaultdict[int, list[int]](list), dict[Buffer, int]()
    for _, is_end, buffer in sorted(events, key=lambda event: event[:2]):
        room = _room(buffer)
        if is_end:
            free[room].append(offsets[buffer])
        elif free[room]:
            offsets[buffer] = free[room].pop()
        else:
            offsets[buffer] = start = start + -start % min(room, _LINE)
            start += room
    return offsets, start


class Executable:
    """The `direct` inputs and outputs stay in the caller's memory. None of `copied` is among them.

    `counters` and `checks` are in the order of the counts, with the guards first. `size` is in
    bytes, and `scratch` is the part of it that holds no input or output.
    """

    def __init__(
        self, program: Program, most: float, copied: Collection[Buffer] = (), threads: bool = True
    ) -> None:
        ports = dict.fromkeys([*program.inputs, *program.outputs])
        self.table = table = Table(scheduled(program, is_native, threads))
        self.calls = [item for item in table.segments if isinstance(item, Call)]
        called = {r.buffer for call in self.calls for r in (*reads(call), *writes(call))}
        self.direct = {b for b in ports if b.size > _COPIED and b not in called and b not in copied}
        counters = [counter for counter in program.checks if counter in table.lives]
        counters.sort(key=lambda counter: program.checks[counter].kind is not Kind.GUARD)
        self.counters = counters
        self.checks = [program.checks[counter] for counter in counters]
        lives = table.lives | {buffer: [-1, table.end] for buffer in ports}
        for buffer in (*self.direct, *counters):
            del lives[buffer]
        self.offsets, self.size = _packed(lives, 8 * len(counters))
        self.offsets |= {counter: 8 * i for i, counter in enumerate(counters)}
        self.scratch = self.size - sum(_room(b) for b in ports if b not in self.direct)
        if self.size > most:
            raise CannotCompile(f"its program would need {self.size / 2**20:.0f} MiB of memory")


class Workspace:
    """`counts` has what the checks have counted since `clear`."""

    def __init__(self, executable: Executable) -> None:
        self._executable, table = executable, executable.table
        memory = np.zeros(executable.size + _LINE, np.uint8)
        self._memory = memory = memory[-address(memory) % _LINE :]
        self._words, start, offsets = table.words.copy(), address(memory), executable.offsets
        fixed = [buffer for buffer in table.places if buffer not in executable.direct]
        starts = [start + offsets[b] if b.data is None else address(b.data) for b in fixed]
        places = [table.places[buffer] for buffer in fixed]
        every = np.array([place for own in places for place in own], np.intp)
        self._words[every] += np.repeat(
            np.array(starts, np.int64), np.array([*map(len, places)], np.intp)
        )
        checks = executable.checks
        self.counts = memory[: 8 * len(checks)].data
        self._zeros = bytes(len(self.counts))
        self._guards = self.counts[: 8 * sum(check.kind is Kind.GUARD for check in checks)]
        self.segments = [*map(self._segment, table.segments)]

    def array(self, view: View) -> np.ndarray:
        buffer = view.ref.buffer
        if buffer.data is not None:
            return strided(buffer.data, *view)
        start = self._executable.offsets[buffer]
        memory = self._memory[start : start + buffer.size * buffer.dtype.itemsize]
        return strided(memory.view(buffer.dtype), *view)

    def binder(self, view: View) -> Callable[[np.ndarray], None]:
        """What makes an array with the view's layout the memory of a direct buffer."""
        table, words, buffer = self._executable.table, self._words, view.ref.buffer
        places = np.array(table.places.get(buffer, ()), np.intp)
        distances = table.words[places] - view.ref.offset * buffer.dtype.itemsize
        return lambda array: words.__setitem__(places, distances + address(array))

    def clear(self) -> None:
        self.counts[:] = self._zeros

    def run(self) -> None:
        if crew.threads is None and self._executable.table.is_shared:
            crew.start()
        for segment in self.segments:
            segment()

    def repeater(self, flag: Buffer) -> Callable[[], object]:
        """What runs the program again until `flag` is zero, natively if it calls no Python."""
        segment, *others = self._executable.table.segments
        if others or isinstance(segment, Call):
            return functools.partial(self._repeat, self.array(whole(flag)))
        self._words[segment - 1] = address(self._memory) + self._executable.offsets[flag]
        return self._driver("repeat", segment)

    def _repeat(self, flag: np.ndarray) -> None:
        self.run()
        while flag:
            self.run()

    def _driver(self, name: str, segment: int) -> Callable[[], object]:
        entry = self._executable.table.library.entry(name)
        return functools.partial(entry, address(self._words) + 8 * segment)

    def _segment(self, segment: int | Call) -> Callable[[], object]:
        if isinstance(segment, Call):
            ins, outs = ([self.array(view) for view in side if view] for side in segment[1:])
            return functools.partial(_call, segment, ins, outs, self._guards)
        return self._driver("run", segment)


def _call(
    call: Call, ins: Iterable[np.ndarray], outs: list[np.ndarray], guards: memoryview
) -> None:
    if guards.tobytes().strip(b"\0"):  # Python must not see the values of a path not taken
        raise OtherPath
    if isinstance(call.callee, Stacking):
        return run_call(call, ins, outs)
    borrows = getattr(call.callee, "borrows", False)
    with np.errstate(all="ignore"):
        run_call(call, ins if borrows else [x.copy("K") for x in ins], outs)
