"""The table of a program: for each kernel in turn, the address of its code and then its row."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from dualad._jit.native.blocks import Block, block
from dualad._jit.native.crew import crew
from dualad._jit.native.drivers import DRIVERS
from dualad._jit.native.fortran import routine_rows
from dualad._jit.native.gufuncs import gufunc_rows
from dualad._jit.native.host import Library
from dualad._jit.native.loops import loop
from dualad._jit.native.rows import Kernel, Row
from dualad._jit.passes.bands import is_python
from dualad._jit.passes.fusing import Group, Item, buffers_of
from dualad._jit.passes.sharing import Shared
from dualad._jit.program import Buffer, Call, CannotCompile
from dualad._jit.routines import Gufunc

_OPTIMIZED_TEXT = 500_000  # characters, past which the blocks that are used least are not optimized
_MOST_TEXT = 12_000_000  # characters for LLVM, which takes about a second for each million


def _rows(items: Sequence[Item]) -> Iterator[tuple[Kernel, Row]]:
    for item in items:
        if isinstance(item, Group):
            yield (loop if item.is_loop else block)(item, row := Row()), row
        else:
            yield from (gufunc_rows if isinstance(item.callee, Gufunc) else routine_rows)(item)


def _words_of(items: Sequence[Item]) -> np.ndarray:
    return np.array([*(word for _, row in _rows(items) for word in (0, *row.words)), 0])


class Table:
    """`words` lacks the addresses of the buffers, each of which belongs in some `places`.

    `lives` has the first and the last moment at which each buffer is used, before the `end`.
    """

    def __init__(self, schedule: Sequence[Item | Shared]) -> None:
        self.segments: list[int | Call] = []  # where each run of rows starts, and calls of Python
        self.lives: dict[Buffer, list[int]] = {}
        self.places: dict[Buffer, list[int]] = collections.defaultdict(list)
        self.end, self.is_shared = 0, False
        self._words: list[int] = []
        self._kernels: dict[Kernel, list[int]] = collections.defaultdict(list)
        for item in schedule:
            self._add_to_segments(item)
            self.end += 1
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

    def _add_to_segments(self, item: Item | Shared) -> None:
        segments = self.segments
        if isinstance(item, Call) and is_python(item):
            self._note(set.union(*buffers_of(item)))
            return segments.append(item)
        if not segments or isinstance(segments[-1], Call):
            self._words += [0, 0]  # the end of the last segment, and the word of `repeat`
            segments.append(len(self._words))
        self._share(item) if isinstance(item, Shared) else self._add([item])

    def _note(self, buffers: Iterable[Buffer]) -> None:
        for buffer in buffers:
            if buffer.data is None:
                self.lives.setdefault(buffer, [self.end, 0])[1] = self.end

    def _add(self, items: Sequence[Item]) -> None:
        words = self._words
        for kernel, row in _rows(items):
            self._kernels[kernel].append(len(words))
            words.append(0)
            for place, buffer in row.buffers.items():
                self.places[buffer].append(len(words) + place)
            words += row.words
            self._note(row.buffers.values())

    def _share(self, shared: Shared) -> None:
        words, (parts, first, second), self.is_shared = self._words, shared, True
        moves = (_words_of(second) - _words_of(first)).tolist() if second else []
        head = len(words) + 1
        words += [crew.address("share"), len(parts), 0, *[0] * len(parts)]
        for i, (items, count) in enumerate(parts):
            words[head + 2 + i] = len(words) - head
            words += [crew.address("tiles"), count, len(moves)] if count > 1 else []
            self._add(items)
            words += [0, *moves, 0] if count > 1 else [0]
        words[head + 1] = len(words) - head
