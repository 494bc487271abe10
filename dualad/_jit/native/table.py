"""The table of a program: for each kernel in turn, the address of its code and then its row."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dualad._jit.native.blocks import Block, block
from dualad._jit.native.drivers import drivers
from dualad._jit.native.fortran import routine_rows
from dualad._jit.native.gufuncs import gufunc_rows
from dualad._jit.native.host import Library
from dualad._jit.native.loops import loop
from dualad._jit.native.rows import Kernel, Row
from dualad._jit.passes.bands import is_python
from dualad._jit.passes.fusing import Group, Item, buffers_of
from dualad._jit.passes.sharing import Shared, Team
from dualad._jit.program import Buffer, Call, CannotCompile
from dualad._jit.routines import Gufunc

_OPTIMIZED_TEXT = 500_000  # characters, past which the blocks that are used least are not optimized
_MOST_TEXT = 12_000_000  # characters for LLVM, which takes about a second for each million


class Native(NamedTuple):
    """Rows from `start` on, up to a zero. So many `helpers` can take parts of them."""

    start: int
    helpers: int = 0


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

    def __init__(self, schedule: Sequence[Item | Team]) -> None:
        self.segments: list[Native | Call] = []
        self.lives: dict[Buffer, list[int]] = {}
        self.places: dict[Buffer, list[int]] = collections.defaultdict(list)
        self.end = 0
        self._words: list[int] = []
        self._kernels: dict[Kernel, list[int]] = collections.defaultdict(list)
        self._drivers: dict[str, list[int]] = collections.defaultdict(list)
        for item in schedule:
            self._add_to_segments(item)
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
        self.library = Library([drivers(bool(self._drivers)), *sorted(needs), *texts])
        for i, places in enumerate(self._kernels.values()):
            self.words[places] = self.library.address(f"kernel{i}")
        for name, places in self._drivers.items():
            self.words[places] = self.library.address(name)
        del self._words, self._kernels, self._drivers

    def _add_to_segments(self, item: Item | Team) -> None:
        segments, own = self.segments, item.items if isinstance(item, Team) else [item]
        if isinstance(item, Call) and is_python(item):
            self._note(set.union(*buffers_of(item)))
            self.end += 1
            return segments.append(item)
        helpers = max([len(x.parts) - 1 for x in own if isinstance(x, Shared)], default=0)
        if helpers or not segments or isinstance(segments[-1], Call) or segments[-1].helpers:
            self._words += [0] * 16  # the end of the last segment, and room for a driver's word
            segments.append(Native(len(self._words), helpers))
        for x in own:
            self._share(x) if isinstance(x, Shared) else self._add([x])
            self.end += 1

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

    def _driver(self, name: str, *row: int) -> int:
        self._drivers[name].append(len(self._words))
        self._words += [0, *row]
        return len(self._words) - len(row)

    def _share(self, shared: Shared) -> None:
        words, (parts, first, second), segment = self._words, shared, self.segments[-1]
        assert isinstance(segment, Native)
        moves = (_words_of(second) - _words_of(first)).tolist() if second else []
        head = self._driver("share", 0, 0, 0, len(parts), 0, *[0] * len(parts))
        for i, (items, count) in enumerate(parts):
            words[head + 5 + i] = len(words) - head
            if count > 1:
                self._driver("tiles", count, len(moves))
            self._add(items)
            words += [0, *moves, 0] if count > 1 else [0]
        words[head], words[head + 4] = segment.start - head, len(words) - head
