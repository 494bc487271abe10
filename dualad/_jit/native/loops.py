"""Kernels for steps of one shape, which share a nest of loops with vectors in the innermost."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dualad._jit.functions import ADD, SCAN
from dualad._jit.native import host
from dualad._jit.native.instructions import Code, Value, element
from dualad._jit.native.nests import is_scattered, nest, with_rows_abreast
from dualad._jit.native.rows import Row
from dualad._jit.passes.fusing import Group
from dualad._jit.program import Function, Op, Ref, is_literal

Count = int | tuple[int]  # a number that is in the code, or the place of one in the row
Carried = dict[int, Value]  # from one iteration to the next, by the number of a place

_IN_CODE = 16  # the largest stride that is not read from the row
_SHORT_BODY = 24  # steps, up to which the end of a loop gets a copy of its own, which is quicker


class _Place(NamedTuple):
    """A view. One with no `strides` is a number in its word, or else is never in memory."""

    dtype: np.dtype
    word: int | None = None
    strides: tuple[Count, ...] = ()
    at: int | None = None  # the place of its index
    scale: int = 1
    is_kept: bool = False
    overlaps: bool = False  # other views of its buffer are summed into as well
    behind: tuple[int, int] | None = None  # a place that it is so many entries ahead of


class Loop(NamedTuple):
    """`runs` has the start and the end of each innermost loop, and whether it needs a mask."""

    places: tuple[_Place, ...]
    steps: tuple[tuple[Function, Function | None, int, tuple[int, ...]], ...]
    outer: tuple[Count, ...]
    runs: tuple[tuple[Count, Count, bool], ...]
    lanes: int
    words: int

    def text(self, name: str, needs: set[str]) -> str:
        code = Code(self.lanes, needs)
        _Writer(code, self).write()
        return code.function(name, self.words)


def loop(group: Group, row: Row) -> Loop:
    ops, numbers = with_rows_abreast(group.ops), dict[Ref, int]()
    spent, local = group.spent, group.local

    def number(ref: Ref) -> int:
        if ref.at is not None:
            numbers.setdefault(ref.at, len(numbers))
        return numbers.setdefault(ref, len(numbers))

    steps = tuple([(op.fn, op.fold, number(op.out), tuple(map(number, op.ins))) for op in ops])
    in_memory = [ref for ref in numbers if ref.buffer not in local and not is_literal(ref)]
    vectors, is_scan = host.vectors(), ops[0].fn is SCAN
    axes, lanes = nest(ops[0].shape, tuple([r.strides for r in in_memory]), vectors.lanes, is_scan)
    lanes = 1 if is_scattered(ops, in_memory, axes[-1]) else lanes

    def count(n: int) -> Count:
        return n if abs(n) <= _IN_CODE else (row.shared(n),)

    strides = {ref: [axis[1][i] for axis in axes] for i, ref in enumerate(in_memory)}
    sums = _overlapping_sums(ops, [ref for ref in in_memory if ref.buffer not in spent])
    behind = _neighbours([ref for ref in sums if not ref.at and strides[ref][-1] == 1], lanes)
    places = []
    for ref in numbers:
        buffer = ref.buffer
        if ref in strides:
            own, index = tuple(map(count, strides[ref])), ref.at and numbers[ref.at]
            word, is_kept = row.address(buffer, ref.offset), is_scan or buffer not in spent
            pair = (
                (numbers[behind[ref]], ref.offset - behind[ref].offset) if ref in behind else None
            )
            places.append(
                _Place(buffer.dtype, word, own, index, ref.scale, is_kept, ref in sums, pair)
            )
        else:
            places.append(_Place(buffer.dtype, None if buffer in local else row.number(ref)))
    length = axes[-1][0]
    whole, end = length - length % lanes, (row.add(length),)
    runs: list[tuple[Count, Count, bool]] = [(0, end, whole < length)]
    if 0 < whole < length and not (vectors.has_masks and len(ops) > _SHORT_BODY):
        middle = (row.add(whole),)
        runs = [(0, middle, False), (middle, end, True)]
    outer = tuple([(row.add(n),) for n, _ in axes[:-1]])
    return Loop(tuple(places), steps, outer, tuple(runs), lanes, len(row.words))


def _overlapping_sums(ops: Sequence[Op], refs: Sequence[Ref]) -> list[Ref]:
    """The views that are only summed into, where one buffer has several, or one with an index."""
    sums = {op.out for op in ops if op.fold is ADD}
    if sums:
        sums -= {ref for op in ops for ref in (*op.ins, None if op.fold is ADD else op.out)}
    counts = collections.Counter([ref.buffer for ref in sums])
    return [ref for ref in refs if ref in sums and (ref.at or counts[ref.buffer] > 1)]


def _neighbours(refs: Sequence[Ref], lanes: int) -> dict[Ref, Ref]:
    """For each view that starts within a vector of others, the first of them all.

    Their sums meet in registers, since a load that overlaps a recent store has to wait for it.
    """
    firsts: dict[object, Ref] = {}
    found = {}
    for ref in sorted(refs, key=lambda ref: ref.offset):
        first = firsts.get(key := (ref.buffer, ref.strides))
        if first and ref.offset - first.offset < lanes:
            found[ref] = found[first] = first
        else:
            firsts[key] = ref
    return found


class _Writer:
    def __init__(self, code: Code, kernel: Loop) -> None:
        self._code, self._kernel, self._places = code, kernel, kernel.places
        self._label = "%entry"
        self._folds = {out: fold for _, fold, out, _ in kernel.steps if fold}
        self._starts: dict[int, str] = {}  # of each place, in this turn of the outer loops
        self._fixed: Carried = {}  # the places that the innermost loop does not move along
        self._values: Carried = {}  # in this iteration
        self._at = "0"
        self._length = "0"  # of the innermost loop
        fn, _, out, ins = kernel.steps[0]  # a scan along the innermost loop carries its sum
        self._running = (ins[1], out) if fn is SCAN and kernel.lanes == 1 else None

    def _count(self, count: Count) -> str:
        return str(count) if isinstance(count, int) else self._code.word(count[0])

    def _repeat(
        self,
        start: Count,
        stop: Count,
        step: int,
        carried: Carried,
        body: Callable[[str, Carried], Carried],
    ) -> Carried:
        """A loop that runs at least once."""
        code, before = self._code, self._label
        first, last = self._count(start), self._count(stop)
        self._label = head = f"%loop{len(code.lines)}"
        code.lines += [f"br label {head}", f"{head[1:]}:"]
        top = len(code.lines)
        i, *names = [code.new("") for _ in range(len(carried) + 1)]
        current = {key: Value(name, x.dtype) for name, (key, x) in zip(names, carried.items())}
        after = body(code.new(f"freeze i64 {i}"), current)  # so LLVM makes no counter for each view
        following = code.new(f"add i64 {i}, {step}")
        phis = [("i64", first, following)]
        phis += [(code.type(x.dtype), x.text, after[key].text) for key, x in carried.items()]
        for line, (kind, old, new) in enumerate(phis, top):
            code.lines[line] += f"phi {kind} [{old}, {before}], [{new}, {self._label}]"
        more, self._label = code.new(f"icmp slt i64 {following}, {last}"), f"{head}.end"
        code.lines += [f"br i1 {more}, label {head}, label {self._label}", f"{self._label[1:]}:"]
        return after

    def write(self) -> None:
        code = self._code
        for place, (dtype, word, strides, *_) in enumerate(self._places):
            if strides and word is not None:
                self._starts[place] = code.word(word, "ptr")
                for stride in strides:
                    self._count(stride)
            elif word is not None:
                kind = element(dtype)
                self._fixed[place] = code.loaded(code.spread(code.word(word, kind), kind), dtype)
        self._level(0, {})

    def _level(self, depth: int, totals: Carried) -> Carried:
        """The loops from this depth in. A total is in a register while its place stands still."""
        code, kernel, starts = self._code, self._kernel, self._starts
        still = [
            place
            for place, own in enumerate(self._places)
            if own.strides and own.at is None and not any(own.strides[depth:])
            if place not in self._fixed and place not in totals
        ]
        for place in still:
            dtype = self._places[place].dtype
            if self._folds.get(place) is ADD:
                totals = totals | {place: code.number(0, dtype)}
            elif place in self._folds:
                totals = totals | {place: self._first(place)}
            else:
                self._fixed[place] = self._first(place)

        def turn(i: str, carried: Carried) -> Carried:
            self._starts = {p: self._along(start, p, depth, i) for p, start in starts.items()}
            return self._level(depth + 1, carried)

        if depth < len(kernel.outer):
            totals = self._repeat(0, kernel.outer[depth], 1, totals, turn)
        else:
            totals = self._innermost(totals)
        self._starts = starts
        for place in still:
            if place in self._folds:
                self._fold_lanes(place, totals.pop(place))
        return totals

    def _along(self, start: str, place: int, depth: int, i: str) -> str:
        code, own = self._code, self._places[place]
        if not (stride := own.strides[depth]):
            return start
        shift = i if stride == 1 else code.pure(f"mul i64 {i}, {self._count(stride)}")
        return code.moved(start, element(own.dtype), shift)

    def _first(self, place: int) -> Value:
        code, dtype = self._code, self._places[place].dtype
        scalar = code.new(f"load {element(dtype)}, ptr {self._starts[place]}, align 1")
        return code.loaded(code.spread(scalar, element(dtype)), dtype)

    def _shuffled(self, text: str, kind: str, order: Sequence[int]) -> str:
        code, vector = self._code, self._code.of(kind)
        lanes = ", ".join(f"i32 {lane}" for lane in order)
        return code.pure(
            f"shufflevector {vector} {text}, {vector} poison, {code.of('i32')} <{lanes}>"
        )

    def _fold_lanes(self, place: int, total: Value) -> None:
        code, dtype, fold = self._code, total.dtype, self._folds[place]
        half = code.lanes
        while half := half // 2:
            order = [lane ^ half for lane in range(code.lanes)]
            other = code.loaded(self._shuffled(code.stored(total), element(dtype), order), dtype)
            total = code.applied(fold, [total, other], dtype)
        total = code.applied(fold, [self._first(place), total], dtype)
        self._store_lane(total, 0, self._starts[place])

    def _lane(self, vector: str, kind: str, lane: int) -> str:
        return self._code.pure(f"extractelement {self._code.of(kind)} {vector}, i64 {lane}")

    def _store_lane(self, x: Value, lane: int, pointer: str) -> None:
        kind = element(x.dtype)
        scalar = self._lane(self._code.stored(x), kind, lane)
        self._code.lines.append(f"store {kind} {scalar}, ptr {pointer}, align 1")

    def _innermost(self, totals: Carried) -> Carried:
        """A place that is ahead of another carries its last vector into the next iteration."""
        code, places = self._code, self._places
        zeros = {place: code.number(0, own.dtype) for place, own in enumerate(places) if own.behind}
        carried, length = totals | zeros, self._count(self._kernel.runs[-1][1])
        self._length = length
        if self._running:
            carried[self._running[0]] = self._first(self._running[0])
        for start, stop, masked in self._kernel.runs:
            body = functools.partial(self._body, length if masked else None)
            carried = self._repeat(start, stop, code.lanes, carried, body)
        if zeros:
            rounded = code.pure(f"add i64 {length}, {code.lanes - 1}")
            self._at = code.pure(f"and i64 {rounded}, {-code.lanes}")
            self._add_neighbours(carried, zeros, length)
        return {place: carried[place] for place in totals}

    def _mask(self, length: str, beyond: int = 0) -> str:
        code, vector = self._code, self._code.of("i64")
        ramp = ", ".join(f"i64 {lane - beyond}" for lane in range(code.lanes))
        left = code.spread(code.pure(f"sub i64 {length}, {self._at}"), "i64")
        return code.pure(f"icmp slt {vector} <{ramp}>, {left}")

    def _add_neighbours(self, before: Carried, now: Carried, length: str | None) -> None:
        code, sums, reach = self._code, dict[int, Value](), dict[int, int]()
        for place, x in now.items():
            first, ahead = self._places[place].behind or (place, 0)
            if ahead:
                lanes = ", ".join(f"i32 {code.lanes - ahead + n}" for n in range(code.lanes))
                pair = f"{code.typed(before[place])}, {code.typed(x)}"
                x = Value(code.pure(f"shufflevector {pair}, {code.of('i32')} <{lanes}>"), x.dtype)
            sums[first] = code.applied(ADD, [sums[first], x], x.dtype) if first in sums else x
            reach[first] = max(reach.get(first, 0), ahead)
        for first, x in sums.items():
            code.mask = length and self._mask(length, reach[first])
            self._fold_into(first, x)
        code.mask = None

    def _body(self, length: str | None, i: str, before: Carried) -> Carried:
        code, self._at, self._values = self._code, i, dict(self._fixed)
        code.mask = length and self._mask(length)
        values, sums, carried = self._values, dict[int, Value](), dict(before)
        if self._running:
            values[self._running[0]] = before[self._running[0]]
        last = {out: n for n, (_, _, out, _) in enumerate(self._kernel.steps)}
        for n, (fn, fold, out, ins) in enumerate(self._kernel.steps):
            own = self._places[out]
            x = code.applied(fn, [*map(self._read, ins)], own.dtype, fold is not None)
            if out in carried and not own.behind:
                x = code.applied(fold or ADD, [carried[out], x], own.dtype, True)
                carried[out] = code.select(code.mask, x, carried[out]) if code.mask else x
            elif own.overlaps:  # so memory is read and written in one go
                sums[out] = code.applied(ADD, [sums[out], x], own.dtype, True) if out in sums else x
                if n == last[out] and not own.behind:
                    self._fold_into(out, sums.pop(out))
            else:
                values[out] = (
                    code.applied(fold, [self._read(out), x], own.dtype, True) if fold else x
                )
                if n == last[out] and own.is_kept:
                    self._store(out, values[out])
        if self._running:
            carried[self._running[0]] = values[self._running[1]]
        if code.mask:
            sums = {p: code.select(code.mask, x, code.number(0, x.dtype)) for p, x in sums.items()}
        self._add_neighbours(before, sums, length)
        return carried | sums

    def _pointers(self, place: int) -> list[str]:
        """One for each lane. Those past the end of the loop are the same as the first."""
        code, own = self._code, self._places[place]
        start, kind = self._along(self._starts[place], place, -1, self._at), element(own.dtype)
        lanes = self._inside([*map(str, range(code.lanes))])
        found = [self._along(start, place, -1, lane) for lane in lanes]
        if own.at is None:
            return found
        if own.at in self._values:
            index = self._read(own.at).text
            shifts = self._inside([self._lane(index, "i64", n) for n in range(code.lanes)])
        else:
            shifts = [code.pure(f"load i64, ptr {p}, align 1") for p in self._pointers(own.at)]
        scaled = [code.pure(f"mul i64 {shift}, {own.scale}") for shift in shifts]
        return [code.moved(p, kind, shift) for p, shift in zip(found, scaled)]

    def _inside(self, integers: list[str]) -> list[str]:
        """Each lane's integer, or the first one if the lane is past the end of the loop."""
        code, (first, *others) = self._code, integers
        if not code.mask:
            return integers
        left = code.pure(f"sub i64 {self._length}, {self._at}")
        tests = [code.pure(f"icmp sgt i64 {left}, {lane}") for lane in range(1, code.lanes)]
        chosen = [code.pure(f"select i1 {t}, i64 {x}, i64 {first}") for t, x in zip(tests, others)]
        return [first, *chosen]

    def _vector(self, place: int) -> tuple[str, str | None, Callable[[str, str], str]] | None:
        """For entries that lie side by side: their address, their mask, and what orders them."""
        code, own = self._code, self._places[place]
        if own.at is not None or own.strides[-1] not in (1, -1):
            return None
        start = self._along(self._starts[place], place, -1, self._at)
        if own.strides[-1] == 1:
            return start, code.mask, lambda text, kind: text

        def mirrored(text: str, kind: str) -> str:
            return self._shuffled(text, kind, range(code.lanes)[::-1])

        start = code.moved(start, element(own.dtype), 1 - code.lanes)
        return start, code.mask and mirrored(code.mask, "i1"), mirrored

    def _masked(self, verb: str, dtype: np.dtype, result: str, *args: tuple[str, str]) -> str:
        code = self._code
        kind = f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"
        head = f"{result} @llvm.masked.{verb}.v{code.lanes}{kind}.p0"
        code.needs.add(f"declare {head}({', '.join(kind for kind, _ in args)})")
        return f"call {head}({', '.join(map(' '.join, args))})"

    def _read(self, place: int) -> Value:
        if place not in self._values:
            self._values[place] = self._load(place)
        return self._values[place]

    def _load(self, place: int) -> Value:
        code, dtype = self._code, self._places[place].dtype
        kind, vector = element(dtype), code.of(element(dtype))
        if (found := self._vector(place)) is None:
            text = "poison"
            for lane, pointer in enumerate(self._pointers(place)):
                scalar = code.new(f"load {kind}, ptr {pointer}, align 1")
                text = code.new(f"insertelement {vector} {text}, {kind} {scalar}, i64 {lane}")
            return code.loaded(text, dtype)
        start, mask, ordered = found
        text = f"load {vector}, ptr {start}, align 1"
        if mask:
            args = ("ptr", start), ("i32", "1"), (code.of("i1"), mask), (vector, "zeroinitializer")
            text = self._masked("load", dtype, vector, *args)
        return code.loaded(ordered(code.new(text), kind), dtype)

    def _store(self, place: int, x: Value) -> None:
        code, kind = self._code, element(x.dtype)
        if (found := self._vector(place)) is None:
            # Lanes past the end write where the first does, and so before it. Where an index
            # repeats, every lane has the same value.
            pointers = [*enumerate(self._pointers(place))]
            for lane, pointer in pointers[::-1] if code.mask else pointers:
                self._store_lane(x, lane, pointer)
            return
        start, mask, ordered = found
        text = ordered(code.stored(x), kind)
        line = f"store {code.of(kind)} {text}, ptr {start}, align 1"
        if mask:
            args = (code.of(kind), text), ("ptr", start), ("i32", "1"), (code.of("i1"), mask)
            line = self._masked("store", x.dtype, "void", *args)
        code.lines.append(line)

    def _fold_into(self, place: int, x: Value) -> None:
        code, dtype, fold = self._code, x.dtype, self._folds[place]
        if self._places[place].at is None:
            return self._store(place, code.applied(fold, [self._load(place), x], dtype, True))
        assert fold is ADD and dtype.kind != "b"
        kind, add = element(dtype), "fadd" if dtype.kind == "f" else "add"
        x = code.select(code.mask, x, code.number(-0.0, dtype)) if code.mask else x
        for lane, pointer in enumerate(self._pointers(place)):
            old = code.new(f"load {kind}, ptr {pointer}, align 1")
            new = code.new(f"{add} {kind} {old}, {self._lane(x.text, kind, lane)}")
            code.lines.append(f"store {kind} {new}, ptr {pointer}, align 1")
