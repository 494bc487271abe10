"""Running steps with NumPy. It gives a capture its values, and says what native code must do."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from dualad._jit.functions import ADD, MULTIPLY, SCALE, SCAN
from dualad._jit.program import Buffer, Call, Op, Ref, Step, View, is_injective, moving_axes
from dualad._tangents.numeric import Shape


class OtherPath(Exception):
    """A call has given a result of another shape or type than it had when it was captured."""


def strided(memory: np.ndarray, ref: Ref, shape: Shape) -> np.ndarray:
    size = memory.itemsize
    if 0 in shape:
        return np.empty(shape, memory.dtype)
    return np.ndarray(
        shape, memory.dtype, memory, ref.offset * size, [s * size for s in ref.strides]
    )


def run_call(call: Call, ins: Iterable[np.ndarray], outs: Iterable[np.ndarray]) -> None:
    """`outs` has an array for each output that is wanted."""
    wanted = tuple([i for i, view in enumerate(call.outs) if view])
    for out, value in zip(outs, call.callee(wanted, *ins), strict=True):
        if np.shape(value) != out.shape:
            raise OtherPath
        out[...] = value


class Memory(dict[Buffer, np.ndarray]):
    """The entries of each buffer, which start as zeros."""

    def __missing__(self, buffer: Buffer) -> np.ndarray:
        if buffer.data is not None:
            return buffer.data
        made = self[buffer] = np.zeros(buffer.size, buffer.dtype)
        return made

    def positions(self, ref: Ref, shape: Shape) -> np.ndarray:
        """The place in its buffer of each entry of a view."""
        places = np.full(shape, ref.offset)
        for stride, along in zip(ref.strides, np.indices(shape, sparse=True)):
            places += stride * along
        if ref.at is not None:
            places += ref.scale * self.read(ref.at, shape)
        return places

    def read(self, ref: Ref, shape: Shape) -> np.ndarray:
        if ref.at is None:
            return strided(self[ref.buffer], ref, shape)
        return np.asarray(self[ref.buffer][self.positions(ref, shape)])

    def read_only(self, view: View) -> np.ndarray:
        array = self.read(*view)
        array.flags.writeable = False
        return array

    def run(self, steps: Iterable[Step]) -> None:
        with np.errstate(all="ignore"):
            for step in steps:
                if isinstance(step, Call):
                    outs = [self.read(*view) for view in step.outs if view]
                    run_call(step, [self.read(*view).copy("K") for view in step.ins], outs)
                else:
                    self._run(step)

    def _run(self, op: Op) -> None:
        out, shape, memory = op.out, op.shape, self[op.out.buffer]
        ins = [self.read(ref, shape) for ref in op.ins]
        if op.fn is SCAN:
            strided(memory, out, shape)[...] = np.cumsum([ins[1][0], *ins[0]], 0)[1:]
        elif op.fold is not None:
            self._fold(op, ins, op.fold.evaluate)  # type: ignore[arg-type]
        elif out.at is None:
            strided(memory, out, shape)[...] = op.fn.evaluate(*ins)
        else:
            memory[self.positions(out, shape)] = op.fn.evaluate(*ins)

    def _fold(self, op: Op, ins: list[np.ndarray], fold: np.ufunc) -> None:
        out, memory, axes = op.out, self[op.out.buffer], range(len(op.shape))
        kept = list(moving_axes(out))
        shape = tuple([n if axis in kept else 1 for axis, n in enumerate(op.shape)])
        if op.fold is ADD and op.fn in (MULTIPLY, SCALE):  # the products are never all in memory
            value = _contracted(ins, kept, shape)
        else:
            terms = np.broadcast_to(op.fn.evaluate(*ins), op.shape)
            summed = tuple(axis for axis in axes if axis not in kept)
            value = fold.reduce(terms, summed, memory.dtype, keepdims=True)
        if is_injective(out, shape):
            target = strided(memory, out, shape)
            fold(target, value, out=target)
        else:
            fold.at(memory, self.positions(out, shape), value)


def _contracted(factors: list[np.ndarray], kept: list[int], shape: Shape) -> np.ndarray:
    """Without the axes along which a factor is constant, NumPy can use BLAS."""
    lengths, operands = factors[0].shape, list[Any]()
    moving = {axis for x in factors for axis, stride in enumerate(x.strides) if stride}
    for x in factors:
        axes = [axis for axis, stride in enumerate(x.strides) if stride or axis not in moving]
        operands += [x[tuple([slice(None) if a in axes else 0 for a in range(x.ndim)])], axes]
    return np.einsum(*operands, kept, optimize=math.prod(lengths) > 2**16).reshape(shape)
