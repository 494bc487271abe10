"""A kernel's row of the table: the addresses, lengths and numbers that differ between its uses."""

from __future__ import annotations

from typing import Protocol

from dualad._jit.program import Buffer, Ref


class Kernel(Protocol):
    """Steps without what is in their row. Kernels that are equal share their code."""

    def text(self, name: str, needs: set[str]) -> str: ...


class Row:
    """A word that is an address holds its distance from the start of a buffer in `buffers`."""

    __slots__ = ("words", "buffers", "_places")

    def __init__(self) -> None:
        self.words: list[int] = []
        self.buffers: dict[int, Buffer] = {}  # by the place of the word
        self._places: dict[int, int] = {}

    def add(self, word: int) -> int:
        self.words.append(word)
        return len(self.words) - 1

    def shared(self, word: int) -> int:
        """The place of a word that is kept once."""
        if word not in self._places:
            self._places[word] = self.add(word)
        return self._places[word]

    def address(self, buffer: Buffer, offset: int) -> int:
        self.buffers[len(self.words)] = buffer
        return self.add(offset * buffer.dtype.itemsize)

    def number(self, ref: Ref) -> int:
        """The place of a literal's bytes."""
        data = ref.buffer.data
        assert data is not None
        content = data.tobytes() if data.size == 1 else data[ref.offset].tobytes()
        return self.shared(int.from_bytes(content, "little", signed=True))
