"""The table of a program: for each kernel in turn, the address of its code and then its row."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dualad._jit.native.blocks import Block, block
from dualad._jit.native.drivers import DRIVERS
from dualad._jit.native.fortran import routine_rows
from dualad._jit.native.gufuncs import gufunc_rows, is_worth_sharing
from dualad._jit.native.host import Library
from dualad._jit.native.loops import loop
from dualad._jit.native.rows import Kernel, Row
from dualad._jit.passes.fusing import Group
from dualad._jit.program import Buffer, Call, CannotCompile, reads, writes
from dualad._jit.routines import Foreign, Gufunc

_OPTIMIZED_TEXT = 500_000  # characters, past which the blocks that are used least are not optimized
_MOST_TEXT = 12_000_000  # characters for LLVM, which takes about a second for each million


class Native(NamedTuple):
    """Rows from `start` on, up to a zero. With `parts`, threads share so many runs of rows."""

    start: int
    parts: int = 0


def is_python(item: object) -> bool:
    return isinstance(item, Call) and not isinstance(item.callee, Foreign)


class Table:
    """`words` lacks the addresses of the `buffers`, each of which belongs in some `places`.

    `lives` has the first and the last kernel or call that uses each buffer.
    """

    def __init__(
        self, schedule: Sequence[Group | Call], lasting: Container[Buffer], threads: bool
    ) -> None:
        self._threads = threads
        self.segments: list[Native | Call] = []
        self.lives: dict[Buffer, list[int]] = {}
        self.places: dict[Buffer, list[int]] = collections.defaultdict(list)
        self._words: list[int] = []
        self._kernels: dict[Kernel, list[int]] = collections.defaultdict(list)
        for item, rows in zip(schedule, self._rows(schedule, lasting)):
            turns = item.turns if isinstance(item, Group) else 1
            for turn in range(turns):
                self._add(item, rows[turn::turns])
        self.words = np.array([*self._words, 0], np.int64)
        self._kernels = dict(sorted(self._kernels.items(), key=lambda item: -len(item[1])))
        needs: set[str] = set()
        texts, size = [], 0
        for i, kernel in enumerate(self._kernels):
            text = kernel.text(f"kernel{i}", needs)
            is_cold = isinstance(kernel, Block) and size > _OPTIMIZED_TEXT
            texts.append(
                text.replace("nounwind {", "nounwind noinline optnone {") if is_cold else text
            )
            if (size := size + len(texts[-1])) > _MOST_TEXT:
                raise CannotCompile(
                    "its program would be too large. Leave its loop in Python, and apply jit to "
                    "the function that takes one step of it"
                )
        self.library = Library([DRIVERS, *sorted(needs), *texts])
        for i, places in enumerate(self._kernels.values()):
            self.words[places] = self.library.address(f"kernel{i}")
        del self._words, self._kernels

    def _rows(
        self, schedule: Sequence[Group | Call], lasting: Container[Buffer]
    ) -> Iterator[list[tuple[Kernel, Row]]]:
        lives, in_memory, used = self.lives, set(), []
        for i, item in enumerate(schedule):
            steps = [item] if isinstance(item, Call) else itertools.chain(*item.parts)
            own = set()
            for step in steps:
                for ref in (*reads(step), *writes(step)):
                    own.add(ref.buffer)
                    if ref.at is not None:
                        in_memory.add(ref.buffer)
            used.append(own := {buffer for buffer in own if buffer.data is None})
            for buffer in own:
                lives.setdefault(buffer, [i, i])[1] = i
        for i, (item, own) in enumerate(zip(schedule, used)):
            if isinstance(item, Call) and isinstance(item.callee, Gufunc):
                yield [*gufunc_rows(item, self._is_shared(item))]
                continue
            if isinstance(item, Call):
                yield [] if is_python(item) else [*routine_rows(item)]
                continue
            kept = {b for b in own if lives[b][1] > i or b in lasting or b in in_memory}
            local = {buffer for buffer in own - kept if lives[buffer][0] == i}
            for buffer in local:
                del lives[buffer]
            make = loop if item.is_loop else block
            yield [(make(ops, row := Row(), local, kept), row) for ops in item.parts]

    def _is_shared(self, item: Group | Call) -> bool:
        """Whether its rows are parts that threads may take."""
        return isinstance(item, Group) or (self._threads and is_worth_sharing(item))

    def _add(self, item: Group | Call, rows: list[tuple[Kernel, Row]]) -> None:
        words, segments = self._words, self.segments
        if not rows:
            assert isinstance(item, Call)
            return segments.append(item)
        parts = len(rows) if rows[1:] and self._is_shared(item) else 0
        if parts or not segments or isinstance(segments[-1], Call) or segments[-1].parts:
            words += [0] * 16  # the end of the last segment, and room for what a driver needs
            segments.append(Native(len(words), parts))
        head = len(words)
        words += [0] * parts
        for part, (kernel, row) in enumerate(rows):
            if parts:
                words[head + part] = len(words) - head
            self._kernels[kernel].append(len(words))
            words.append(0)
            for place, buffer in row.buffers.items():
                self.places[buffer].append(len(words) + place)
            words += row.words + [0] * bool(parts)
