"""Kernels for runs of small steps, which are written out entry by entry and work in registers."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dualad._jit.native.instructions import Code, Value, element
from dualad._jit.native.rows import Row
from dualad._jit.passes.fusing import Group
from dualad._jit.program import SMALL, Buffer, Function, Ref
from dualad._tangents.numeric import Shape

_Use = tuple[int, int, Shape, "_Use | None", int]  # a Ref, with the number of a slot for its buffer


class _Slot(NamedTuple):
    """A way to a buffer. The slots of a `family` lead to the same one, and may overlap."""

    dtype: np.dtype
    word: int | None  # None if it is never in memory
    family: int | None  # None for a number, which is in the word itself
    is_kept: bool


class Block(NamedTuple):
    slots: tuple[_Slot, ...]
    steps: tuple[tuple[Function, Function | None, Shape, _Use, tuple[_Use, ...]], ...]
    words: int

    def text(self, name: str, needs: set[str]) -> str:
        code = Code(0, needs)
        registers = _Registers(code, self.slots)
        for fn, fold, shape, out, ins in self.steps:
            dtype = self.slots[out[0]].dtype
            for i in range(len(_offsets(shape, shape))):
                args = [registers.read(use, shape, i) for use in ins]
                value = code.applied(fn, args, dtype, fold is not None)
                if fold is not None:
                    value = code.applied(fold, [registers.read(out, shape, i), value], dtype, True)
                registers.write(out, shape, i, value)
        registers.finish()
        return code.function(name, self.words)


def block(group: Group, row: Row) -> Block:
    ops, _, spent, local = group
    written = {op.out.buffer for op in ops}
    slots: list[_Slot] = []
    known: dict[object, tuple[int, int]] = {}  # a slot, and the offset that its word has
    families: dict[Buffer, int] = {}

    def use(ref: Ref) -> _Use:
        return placed(ref, ref.at and placed(ref.at, None))

    def placed(ref: Ref, index: _Use | None) -> _Use:
        buffer, offset, strides, at, scale = ref
        is_whole = buffer in written and (buffer.size <= SMALL or buffer in local)
        is_number = buffer.data is not None and at is None and not any(strides)
        key = buffer if is_whole else (buffer, offset, is_number)
        if (found := known.get(key)) is None:
            found = known[key] = len(slots), offset
            if is_number:
                slots.append(_Slot(buffer.dtype, row.number(ref), None, False))
            else:
                word = None if buffer in local else row.address(buffer, offset)
                family = families.setdefault(buffer, len(slots))
                slots.append(_Slot(buffer.dtype, word, family, buffer not in spent))
        return found[0], offset - found[1], strides, index, scale

    steps = [(op.fn, op.fold, op.shape, use(op.out), tuple(map(use, op.ins))) for op in ops]
    return Block(tuple(slots), tuple(steps), len(row.words))


@functools.lru_cache(maxsize=4096)
def _offsets(shape: Shape, strides: Shape) -> list[int]:
    found = [0]
    for length, stride in zip(shape, strides):
        found = [start + i * stride for start in found for i in range(length)]
    return found


class _Registers:
    """The entries whose values are at hand. They are stored as late as possible."""

    def __init__(self, code: Code, slots: Sequence[_Slot]) -> None:
        self._code, self._slots = code, slots
        self._values: dict[int | None, dict[int, dict[int, Value]]] = {}  # by family, slot, offset
        self._unstored: dict[int | None, tuple[int, set[int]]] = {}  # by family: of one slot

    def _pointer(self, slot: int, offset: int, shift: str = "0") -> str:
        code, (dtype, word, _, _) = self._code, self._slots[slot]
        assert word is not None
        return code.moved(
            code.moved(code.word(word, "ptr"), element(dtype), offset), element(dtype), shift
        )

    def _indexed(self, use: _Use, shape: Shape, i: int) -> str:
        slot, offset, strides, at, scale = use
        assert at is not None
        shift = self._code.pure(f"mul i64 {self.read(at, shape, i).text}, {scale}")
        self._flush(self._slots[slot].family)
        return self._pointer(slot, offset + _offsets(shape, strides)[i], shift)

    def _load(self, pointer: str, dtype: np.dtype) -> Value:
        return self._code.loaded(
            self._code.new(f"load {element(dtype)}, ptr {pointer}, align 1"), dtype
        )

    def _store(self, pointer: str, x: Value) -> None:
        code = self._code
        code.lines.append(f"store {element(x.dtype)} {code.stored(x)}, ptr {pointer}, align 1")

    def _flush(self, family: int | None) -> None:
        slot, offsets = self._unstored.pop(family, (0, set()))
        for offset in sorted(offsets):
            self._store(self._pointer(slot, offset), self._values[family][slot][offset])

    def read(self, use: _Use, shape: Shape, i: int) -> Value:
        code, (slot, offset, strides, at, _) = self._code, use
        dtype, word, family, _ = self._slots[slot]
        if at is not None:
            return self._load(self._indexed(use, shape, i), dtype)
        if family is None:
            return code.loaded(code.word(word or 0, element(dtype)), dtype)
        offset += _offsets(shape, strides)[i]
        values = self._values.setdefault(family, {}).setdefault(slot, {})
        if offset not in values:
            if word is None:
                return code.number(0, dtype)
            if self._unstored.get(family, (slot,))[0] != slot:
                self._flush(family)
            values[offset] = self._load(self._pointer(slot, offset), dtype)
        return values[offset]

    def write(self, use: _Use, shape: Shape, i: int, x: Value) -> None:
        slot, offset, strides, at, _ = use
        _, word, family, _ = self._slots[slot]
        if at is not None:
            self._store(self._indexed(use, shape, i), x)
            self._values.pop(family, None)
            return
        if self._unstored.get(family, (slot,))[0] != slot:
            self._flush(family)
        offset += _offsets(shape, strides)[i]
        values = self._values.get(family, {}).get(slot, {})
        values[offset], self._values[family] = x, {slot: values}
        if word is not None:
            self._unstored.setdefault(family, (slot, set()))[1].add(offset)

    def finish(self) -> None:
        for family, (slot, _) in [*self._unstored.items()]:
            if self._slots[slot].is_kept:
                self._flush(family)
