"""A program: loops over strided views of buffers, and calls of Python functions between them.

Every stage of the compiler takes such a list of steps and returns one. A broadcast is a stride of
zero, a sum is a fold into such a stride, and a gather or a scatter adds an index to the view.
Complex numbers are pairs of real buffers, so no stage knows of them.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dualad._tangents.numeric import Array, Shape

FLOAT, INDEX, BOOL = np.dtype(float), np.dtype(np.int64), np.dtype(bool)
SMALL = 64  # iterations of a loop that is written out, and entries of a buffer held in registers
_SMALL_AXIS = 12  # a longer one fills vectors

_SERIALS = itertools.count()


class CannotCompile(BaseException):
    """The function has to run as it is. No `except Exception` of the user's can swallow this."""


class NotHere(CannotCompile):
    """At another point it may well be compiled."""


class Buffer:
    """Flat memory. A constant has `data`. `levels` has a bit for each transform it varies under."""

    __slots__ = ("size", "dtype", "data", "levels", "serial")

    def __init__(self, size: int, dtype: np.dtype, data: np.ndarray | None = None) -> None:
        self.size, self.dtype, self.data, self.levels = size, dtype, data, 0
        self.serial = next(_SERIALS)  # an older buffer has a lower one


class Ref(NamedTuple):
    """Iteration i of a loop finds its entry at `offset + strides . i + scale * index[i]`."""

    buffer: Buffer
    offset: int
    strides: tuple[int, ...]
    at: Ref | None = None  # the index
    scale: int = 1


class View(NamedTuple):
    ref: Ref
    shape: Shape


@dataclasses.dataclass(eq=False)
class Function:
    """What a loop computes from one entry of each operand.

    `slopes` and `over` are those of its rule. Without them it is differentiated by the
    interpreter, through `on_duals`. One that has no instruction is compiled from its `body`.
    """

    name: str
    evaluate: Callable[..., Array]
    slopes: Sequence[object] | None = None
    over: Callable[..., Array] | None = None
    body: Callable[..., Array] | None = None
    on_duals: Callable[..., Array] | None = None


class Op:
    """for i in shape: out[i] = fn(*ins[i]), or with a `fold`, out[i] = fold(out[i], fn(*ins[i])).

    No axis has length 1. No iteration reads what another writes, except in a scan.
    """

    __slots__ = ("fn", "shape", "out", "ins", "fold")

    def __init__(
        self, fn: Function, shape: Shape, out: Ref, ins: Sequence[Ref], fold: Function | None = None
    ) -> None:
        self.fn, self.shape, self.out, self.ins, self.fold = fn, shape, out, ins, fold


# Takes the numbers of the outputs that are wanted, and then the inputs. It serves Duals too.
Callee = Callable[..., Sequence[Array]]


class Call(NamedTuple):
    """A step that Python makes. Its outputs are new buffers; those that nobody reads are None."""

    callee: Callee
    ins: Sequence[View]
    outs: Sequence[View | None]


Step = Op | Call


class Kind(enum.Enum):
    GUARD = enum.auto()  # the program does not apply unless the count is zero
    TIE = enum.auto()  # it applies if the interpreter has agreed with it at the same count
    NEAR = enum.auto()  # a tie, but for a count of 1: it takes two comparisons to mark off a range
    KINK = enum.auto()  # a tie that a convention covers, if it is the only one
    UNCLEAR = enum.auto()  # a tie that moves, which the interpreter must judge each time


class Check(NamedTuple):
    """What a counter counts. Counters are buffers of one integer, and start each run at zero."""

    kind: Kind
    line: tuple[str, int]
    reason: str


class Program(NamedTuple):
    steps: list[Step]
    inputs: list[Buffer]
    outputs: list[Buffer]
    checks: dict[Buffer, Check]

    def __str__(self) -> str:
        names = {buffer: f"in{i}" for i, buffer in enumerate(self.inputs)}
        names |= {buffer: f"check{i}" for i, buffer in enumerate(self.checks)}

        def text(ref: Ref) -> str:
            if is_literal(ref):
                return str(literal_value(ref))
            name = names.setdefault(ref.buffer, f"b{len(names)}")
            index = f" + {ref.scale} {text(ref.at)}" if ref.at else ""
            return f"{name}[{ref.offset}; {','.join(map(str, ref.strides))}{index}]"

        def line(step: Step) -> str:
            outs, ins = (", ".join(map(text, refs)) for refs in (writes(step), operands(step)))
            if isinstance(step, Call):
                return f"{outs} = call({ins})"
            fold = f"{step.fold.name}" if step.fold else ""
            return f"for {step.shape}: {outs} {fold}= {step.fn.name}({ins})"

        return "\n".join(map(line, self.steps))


def operands(step: Step) -> Sequence[Ref]:
    return step.ins if isinstance(step, Op) else [view.ref for view in step.ins]


def writes(step: Step) -> Sequence[Ref]:
    return (step.out,) if isinstance(step, Op) else [view.ref for view in step.outs if view]


def views_of(call: Call) -> list[View]:
    return [*call.ins, *filter(None, call.outs)]


def reads(step: Step) -> Sequence[Ref]:
    """The operands, and the indices of those and of the result."""
    if isinstance(step, Call):
        return operands(step)
    found = step.ins
    for ref in found:
        if ref.at is not None:
            found = (*found, ref.at)
    return found if step.out.at is None else (*found, step.out.at)


def _on_other_buffers(names: dict[Buffer, Buffer], ref: Ref) -> Ref:
    at = ref.at and _on_other_buffers(names, ref.at)
    return Ref(names.get(ref.buffer, ref.buffer), ref.offset, ref.strides, at, ref.scale)


def renamed(step: Step, names: dict[Buffer, Buffer]) -> Step:
    """The step on other buffers."""
    moved = functools.partial(_on_other_buffers, names)
    if isinstance(step, Op):
        return Op(step.fn, step.shape, moved(step.out), [*map(moved, step.ins)], step.fold)
    ins = [View(moved(ref), shape) for ref, shape in step.ins]
    return Call(step.callee, ins, [y and View(moved(y.ref), y.shape) for y in step.outs])


def dense_strides(shape: Shape) -> tuple[int, ...]:
    strides, size = [], 1
    for length in reversed(shape):
        strides.append(size)
        size *= length
    return tuple(strides[::-1])


def dense(shape: Shape, dtype: np.dtype) -> Ref:
    """A new buffer in C order."""
    if not shape:
        return Ref(Buffer(1, dtype), 0, ())
    return Ref(Buffer(math.prod(shape), dtype), 0, dense_strides(shape))


def whole(buffer: Buffer) -> View:
    if buffer.size == 1:
        return View(Ref(buffer, 0, ()), ())
    return View(Ref(buffer, 0, (1,)), (buffer.size,))


def literal(value: object, dtype: np.dtype, ndim: int) -> Ref:
    return Ref(Buffer(1, dtype, np.array([value], dtype)), 0, (0,) * ndim)


def is_literal(ref: Ref) -> bool:
    return ref.buffer.data is not None and ref.at is None and not any(ref.strides)


def literal_value(ref: Ref) -> float:
    assert ref.buffer.data is not None
    return ref.buffer.data.item(ref.offset)


def is_small(shape: Shape) -> bool:
    return not shape or (max(shape) <= _SMALL_AXIS and math.prod(shape) <= SMALL)


def is_injective(ref: Ref, shape: Shape) -> bool:
    """Whether each iteration is known to have an entry of its own."""
    if ref.at is not None:
        return False
    if len(shape) < 2:
        return not shape or ref.strides[0] != 0
    reach = 0
    for stride, length in sorted(zip(map(abs, ref.strides), shape)):
        if length > 1 and stride <= reach:
            return False
        reach += stride * (length - 1)
    return True


def covers(ref: Ref, shape: Shape) -> bool:
    """Whether a loop meets every entry of the buffer exactly once."""
    return math.prod(shape) == ref.buffer.size and is_injective(ref, shape)


def extent(ref: Ref, shape: Shape) -> tuple[int, int]:
    """The first and the last place that a view with no index reaches."""
    low = high = ref.offset
    for stride, length in zip(ref.strides, shape):
        if stride < 0:
            low += stride * (length - 1)
        else:
            high += stride * (length - 1)
    return low, high


def is_layered(ref: Ref, shape: Shape, axis: int) -> bool:
    """Whether the axis is the middle one of the whole buffer, as an array of three in C order."""
    stride, period = ref.strides[axis], ref.strides[axis] * shape[axis]
    if stride <= 0 or ref.at or ref.buffer.size % period:
        return False
    inner = [n if s % period else 1 for n, s in zip(shape, ref.strides)]
    inner[axis] = 1
    low, high = extent(ref._replace(offset=ref.offset % period), (*inner,))
    return low >= 0 and high < stride


def picked(ref: Ref, axes: Sequence[int], start: Sequence[tuple[int, int]] = ()) -> Ref:
    """The view with only these axes, moved along some `(axis, count)` pairs."""
    strides = ref.strides
    offset = ref.offset + sum([strides[axis] * count for axis, count in start])
    index = ref.at and picked(ref.at, axes, start)
    return Ref(ref.buffer, offset, tuple([strides[axis] for axis in axes]), index, ref.scale)


def moving_axes(ref: Ref) -> Iterator[int]:
    index = ref.at.strides if ref.at else ref.strides
    return (axis for axis, pair in enumerate(zip(ref.strides, index)) if any(pair))


def squeezed(view: View) -> View:
    """The view as a loop takes it, with no axis of length 1."""
    axes = [axis for axis, length in enumerate(view.shape) if length != 1]
    return View(picked(view.ref, axes), tuple([view.shape[axis] for axis in axes]))
