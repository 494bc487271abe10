"""Kernels that call the loop of one of NumPy's generalized ufuncs, such as `fft` or `eigh`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dualad._jit.native import host
from dualad._jit.native.instructions import Code, pointer
from dualad._jit.native.nests import merged_axes
from dualad._jit.native.rows import Row
from dualad._jit.program import FLOAT, Call, literal
from dualad._jit.routines import Gufunc

_WORTH_A_THREAD = 2**16  # entries of Fourier transforms, some hundreds of microseconds
_OF_A_MATRIX = 32  # of those, for an entry of a matrix that is factored
_LARGE = 2048  # entries of an item, past which LAPACK has threads of its own
_PARTS = 4


class Strided(NamedTuple):
    """The row has the address of each operand, then the lengths of the axes, then the strides."""

    ufunc: np.ufunc
    types: str
    lengths: int
    words: int

    def text(self, name: str, needs: set[str]) -> str:
        code, count = Code(0, needs), self.ufunc.nargs
        operands = code.new(f"alloca [{count} x ptr]")  # which the loop moves along
        for i in range(count):
            code.lines.append(
                f"store ptr {code.word(i, 'ptr')}, ptr {code.moved(operands, 'ptr', i)}"
            )
        loop, context, data = map(pointer, host.strided_loop(self.ufunc, self.types))
        lengths, strides = (code.moved("%row", "i64", count + n) for n in (0, self.lengths))
        code.new(
            f"call i32 {loop}(ptr {', ptr '.join([context, operands, lengths, strides, data])})"
        )
        return code.function(name, self.words)


def is_worth_sharing(call: Call) -> bool:
    if not isinstance(gufunc := call.callee, Gufunc):
        return False
    count, item = math.prod(gufunc.stack(call.ins[0].shape)), math.prod(gufunc.shapes[0])
    if gufunc.cores()[0][1:]:
        item = math.prod(call.ins[0].shape) // count
        return item <= _LARGE and count * item * _OF_A_MATRIX >= _WORTH_A_THREAD
    return count * item >= _WORTH_A_THREAD


def gufunc_rows(call: Call, in_parts: bool) -> Iterator[tuple[Strided, Row]]:
    """For a call that has been laid out. The loop takes the longest axis of the stack."""
    gufunc = call.callee
    assert isinstance(gufunc, Gufunc)
    stack, cores = gufunc.stack(call.ins[0].shape), gufunc.cores()
    views = [*call.ins, *[(literal(x, FLOAT, len(stack)), stack) for x in gufunc.numbers]]
    views += [*filter(None, call.outs)][gufunc.overwrites :]
    refs = [ref for ref, _ in views]
    lengths, strides = dict[str, int](), list[int]()
    for (ref, shape), names in zip(views, cores, strict=True):
        lengths |= dict(zip(names, shape[len(stack) :]))
        strides += ref.strides[len(stack) :][: len(names)]
    axes = merged_axes(stack, tuple([ref.strides for ref in refs])) or [(1, (0,) * len(refs))]
    *others, (count, steps) = sorted(axes)
    length = -(-count // _PARTS) if in_parts else count
    for *index, start in itertools.product(*[range(n) for n, _ in others], range(0, count, length)):
        row = Row()
        for k, ref in enumerate(refs):
            shift = start * steps[k] + sum([i * own[k] for i, (_, own) in zip(index, others)])
            row.address(ref.buffer, ref.offset + shift)
        row.words += [min(length, count - start), *lengths.values()]
        row.words += [FLOAT.itemsize * stride for stride in (*steps, *strides)]
        yield Strided(gufunc.ufunc, gufunc.types, 1 + len(lengths), len(row.words)), row
