"""Kernels that call a routine of BLAS or LAPACK for each matrix of a stack."""

from __future__ import annotations

import itertools
import math
import struct
from collections.abc import Iterator
from typing import NamedTuple

from dualad._jit.native import host
from dualad._jit.native.instructions import Code, pointer
from dualad._jit.native.rows import Row
from dualad._jit.passes.delegating import has_columns, transposed
from dualad._jit.program import Call, Ref, View, picked, views_of
from dualad._jit.routines import Routine

Argument = int | float | str | View | None  # None for a status that nobody reads

_CALL, _WAKING = 300, 24_000  # the time of a call, and of waking threads, in multiplications


class Fortran(NamedTuple):
    """The row has the length of the stack, a word for each number, and two for each array."""

    name: str
    kinds: tuple[type, ...]

    def text(self, name: str, needs: set[str]) -> str:
        code, place, args = Code(0, needs), 1, []
        status = code.new("alloca i64")
        code.lines += ["br label %loop", "loop:", "%i = phi i64 [0, %entry], [%next, %loop]"]
        for kind in self.kinds:
            if kind is View:
                shift = code.new(f"mul i64 %i, {code.word(place + 1)}")
                args.append(code.moved(code.word(place, "ptr"), "i8", shift))
            else:
                args.append(status if kind is type(None) else code.moved("%row", "i64", place))
            place += 2 if kind is View else 1
        routine = pointer(host.linear_algebra(self.name))
        code.lines += [f"call void {routine}(ptr {', ptr '.join(args)})", "%next = add i64 %i, 1"]
        more = code.new(f"icmp slt i64 %next, {code.word(0)}")
        code.lines += [f"br i1 {more}, label %loop, label %end", "end:"]
        return code.function(name, place)


def _leading(view: View) -> int:
    return view.ref.strides[-1] if view.shape[-1] > 1 else view.shape[-2]


def _arguments(routine: Routine, views: list[View]) -> list[Argument]:
    if routine.name == "gemm":  # the result lies by rows, so Fortran finds its transpose
        right, left, *added, out = map(transposed, views)
        flags = ["N" if has_columns(view) else "T" for view in (left, right)]
        sizes = *out.shape[-2:], left.shape[-1]
        left, right = (view if has_columns(view) else transposed(view) for view in (left, right))
        operands = left, _leading(left), right, _leading(right)
        return [*flags, *sizes, 1.0, *operands, float(len(added)), out, _leading(out)]
    matrix, n, flag = views[0], views[0].shape[-1], "T" if routine.transposed else "N"
    if routine.name == "getrf":
        return [n, n, matrix, n, views[-1], None]
    if routine.name == "potrf":
        return ["L", n, matrix, n, views[-1]]
    sides, count = views[-1], views[-1].shape[-1]
    if routine.name == "getrs":
        return [flag, n, count, matrix, _leading(matrix), views[1], sides, n, None]
    return ["L", flag, "N", n, count, matrix, _leading(matrix), sides, n, None]


def _regrouped(views: list[View]) -> list[View]:
    """For a solve: all right-hand sides of a matrix in one call, or each in a call of its own.

    OpenBLAS wakes its threads for any two, which takes longer than a few small solves.
    """
    *matrices, (ref, (*stack, n, count)) = views
    while stack and not any(view.ref.strides[len(stack) - 1] for view in matrices):
        count *= stack.pop()
    calls = count if 0 < count * (_CALL + n * n) < _WAKING else 1

    def stacked(ref: Ref, step: int, matrix: tuple[int, ...]) -> View:
        strides = (*ref.strides[: len(stack)], step, *ref.strides[-2:])
        return View(ref._replace(strides=strides), (*stack, calls, *matrix))

    sides = stacked(ref, n, (n, count // calls))
    return [*[stacked(view.ref, 0, view.shape[-2:]) for view in matrices], sides]


def routine_rows(call: Call) -> Iterator[tuple[Fortran, Row]]:
    """For a call that has been laid out."""
    routine, views = call.callee, [*dict.fromkeys(views_of(call))]
    assert isinstance(routine, Routine)
    if routine.name == "gemm":
        views = views_of(call)
    elif routine.name.endswith("trs"):
        views = _regrouped(views)
    stack = views[0].shape[:-2]
    longest = max(range(len(stack)), key=stack.__getitem__, default=None)
    others = [axis for axis in range(len(stack)) if axis != longest]
    arguments = _arguments(routine, views)
    kernel = Fortran(routine.name, tuple(map(type, arguments)))
    for index in itertools.product(*[range(stack[axis]) for axis in others]):
        row = Row()
        row.add(math.prod(stack) if longest is None else stack[longest])
        for x in arguments:
            if isinstance(x, View):
                ref = picked(x.ref, [] if longest is None else [longest], [*zip(others, index)])
                row.address(ref.buffer, ref.offset)
                row.add(sum(ref.strides) * ref.buffer.dtype.itemsize)
            elif isinstance(x, float):
                row.add(*struct.unpack("q", struct.pack("d", x)))
            else:
                row.add(ord(x) if isinstance(x, str) else x or 0)
        yield kernel, row
