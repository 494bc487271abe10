"""Kernels that call the loop of one of NumPy's generalized ufuncs, such as `fft` or `eigh`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dualad._jit.native import host
from dualad._jit.native.instructions import Code, pointer
from dualad._jit.native.nests import merged_axes
from dualad._jit.native.rows import Row
from dualad._jit.program import FLOAT, Call, literal
from dualad._jit.routines import Gufunc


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


def gufunc_rows(call: Call) -> Iterator[tuple[Strided, Row]]:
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
    for index in itertools.product(*[range(n) for n, _ in others]):
        row = Row()
        for k, ref in enumerate(refs):
            shift = sum([i * own[k] for i, (_, own) in zip(index, others)])
            row.address(ref.buffer, ref.offset + shift)
        row.words += [count, *lengths.values()]
        row.words += [FLOAT.itemsize * stride for stride in (*steps, *strides)]
        yield Strided(gufunc.ufunc, gufunc.types, 1 + len(lengths), len(row.words)), row
