"""The program for a function of some arrays, from a run on stand-ins for them."""

from __future__ import annotations

import contextlib
import gc
import importlib
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import dualad._jit.derive.transforms
import dualad._jit.lowering  # noqa: F401  # both register how calls are captured
from dualad._dual import Dual
from dualad._jit.capture.array import Captured, copied, empty, lifted, require_native
from dualad._jit.capture.calls import is_captured
from dualad._jit.capture.recorder import NeedsCare, Recorder, recording
from dualad._jit.derive.runs import Run, finished
from dualad._jit.derive.shortcuts import weigh_small_values
from dualad._jit.derive.subprograms import Subprogram
from dualad._jit.derive.twins import add_twins
from dualad._jit.lowering.stacks import write_out_stacks
from dualad._jit.program import Buffer, Program, Ref, Step, extent, writes
from dualad._jit.reference import OtherPath, strided
from dualad._jit.replay.effects import unwatched
from dualad._jit.trees import Builder, data_node, is_numeric, taken_apart
from dualad._tangents.numeric import Array

Leaves = Sequence[Array]
Call = Callable[[list[Captured]], object]

# The parts of `dualad.scipy` that have lowerings, which are loaded only along with them.
_NAMES = "fft integrate interpolate linalg ndimage optimize signal sparse spatial special stats"
_SCIPY = {name: name for name in _NAMES.split()}
_SCIPY |= {"spatial.transform": "rotations", "_shared.wrapping": "operators"}


class Capture(NamedTuple):
    """The last outputs are the new values of the inputs that are `written`."""

    program: Program
    inputs: list[Captured]
    outputs: list[Captured]
    build: Builder  # of the result, from the outputs
    written: list[int]


class Piece(NamedTuple):
    """The function in a form for other programs: its own steps, and those with all its checks."""

    plain: Subprogram
    checked: Subprogram
    varying: list[int]  # the outputs that do


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Steps are many small objects with no cycles, which the collector would search in vain."""
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        with unwatched():
            yield
    finally:
        if was_enabled:
            gc.enable()


def _input_for(leaf: object, current: Recorder) -> Captured:
    """A captured array that lies in its buffer as the leaf does in memory."""
    array = np.asarray(leaf)
    require_native(dtype := np.dtype(array.dtype.name))
    made = empty(array.shape, dtype)
    if array.size and not any(stride % array.itemsize for stride in array.strides):
        steps = tuple([stride // array.itemsize for stride in array.strides])
        low, high = extent(Ref(made.buffer, 0, steps), array.shape)
        made = empty((high - low + 1,), dtype).viewed(-low, array.shape, steps)
    for part, values in zip(made.parts(), (array.real, array.imag) if made.imaginary else [array]):
        memory = current.given[part.buffer] = np.zeros(part.buffer.size, part.dtype)
        strided(memory, *part.as_view())[...] = values
    return made.standing_for(type(leaf))


def _constant(x: object) -> Builder | None:
    if type(x) is not np.ndarray:
        return None
    kept = x.copy("K")
    return lambda given: kept.copy("K")


def _buffers(arrays: Sequence[Captured]) -> list[Buffer]:
    return [part.buffer for x in arrays for part in x.parts()]


def _written(steps: Sequence[Step], arrays: Sequence[Captured]) -> list[int]:
    buffers = {ref.buffer for step in steps for ref in writes(step)}
    return [i for i, x in enumerate(arrays) if x.buffer in buffers or x.imaginary in buffers]


def captured(call: Call, leaves: Leaves, current: Recorder, in_place: bool = False) -> Capture:
    """With `in_place`, what is written to the inputs stays there, and is no output."""
    for name, own in _SCIPY.items():
        if f"dualad.scipy.{name}" in sys.modules:
            importlib.import_module(f"dualad._jit.scipy.{own}")
    try:
        with recording(current, active=True):  # so that `dualad.numpy` makes captured buffers
            inputs = [_input_for(leaf, current) for leaf in leaves]
            found, build = taken_apart(call(inputs), is_captured)
            written = _written(current.steps, inputs)
            outputs = [*map(copied, found + [inputs[i] for i in written if not in_place])]
            write_out_stacks(current)
    except Exception as error:
        if isinstance(error, OtherPath) and not current.careful:
            raise NeedsCare from None
        raise current.refusal or current.refuse_for(error) from None
    if current.refusal:
        raise current.refusal
    program = Program(current.steps, _buffers(inputs), _buffers(outputs), current.checks)
    return Capture(program, inputs, outputs, build, written)


def _distinct(
    found: list[Captured], build: Builder, inputs: list[Captured]
) -> tuple[list[Captured], Builder]:
    """An array that is returned twice, or that is an argument, stays one array.

    The new builder takes the outputs and then the leaves of the arguments.
    """
    places = {id(x): i - len(inputs) for i, x in enumerate(inputs) if x.kind is np.ndarray}
    own = {id(y): y for y in found if id(y) not in places}
    if len(own) == len(found):
        return found, build
    places |= {key: i for i, key in enumerate(own)}
    order = [places[id(y)] for y in found]
    return [*own.values()], lambda given: build(map([*given].__getitem__, order))


def captured_whole(call: Call, leaves: Leaves, current: Recorder) -> Capture:
    builders: list[Builder] = []

    def flat(inputs: list[Captured]) -> Leaves:
        found, build = _distinct(*taken_apart(call(inputs), is_captured, other=_constant), inputs)
        builders.append(build)
        if current.needs_twins:
            add_twins(0, _buffers(inputs))
        return found

    return captured(flat, leaves, current)._replace(build=builders[0])


def _overlap(arrays: Sequence[Captured]) -> bool:
    memory = {x.buffer: np.empty(x.buffer.size, np.uint8) for x in arrays}
    shadows = [x.shadow(memory[x.buffer]) for x in arrays]
    return any(itertools.starmap(np.shares_memory, itertools.combinations(shadows, 2)))


def is_number(x: object) -> bool:
    kind = type(x)
    return kind in (Captured, float, int, bool, complex) or issubclass(kind, Dual) or is_numeric(x)


def captured_piece(
    call: Call, leaves: Leaves, current: Recorder, varying: Sequence[int], order: int, is_step: bool
) -> tuple[Capture, Piece]:
    """Its checks hold where it is smooth to this order in the `varying` leaves."""
    parts: list[Any] = []

    def probe(inputs: list[Captured]) -> list[Captured]:
        given = [*map(copied, inputs)]
        own, first = list(given), len(current.steps)

        def flat(moving: list[Captured]) -> list[Captured]:
            for i, x in zip(varying, moving):
                own[i] = x
            start = len(current.steps)
            found, build = taken_apart(call(list(own)), is_number, data_node)
            if is_step:  # whose caller may go on to write to the results
                found, build = _distinct(found, build, own)
                arrays = [x for x in (*found, *own) if is_captured(x) and x.kind is np.ndarray]
                if _overlap(arrays):
                    raise current.refuse("it returns a view of another array. Return a copy")
            written = _written(current.steps[start:], own)
            outputs = [copied(lifted(y)) for y in found + [own[i] for i in written]]
            if any(x.imaginary and x.levels for x in own + outputs):
                raise current.refuse("complex values vary. Pass their real and imaginary parts")
            parts.extend([outputs, [i for i, y in enumerate(outputs) if y.levels], build, written])
            parts.append(Subprogram(current.steps[start:], own, outputs, current.checks))
            weigh_small_values(moving, start)
            return [y for y in outputs if y.levels]

        run = Run([own[i] for i in varying], flat, order=order)
        outputs = parts[0]
        if order:
            generic = [
                lifted(np.cos(i + np.arange(x.size)).reshape(1, *x.shape) + 2)
                for i, x in enumerate(run.inputs)
            ]
            for series in run.along(generic, 1):
                [*map(finished, series, run.outputs)]
        else:
            current.steps += run.steps
        if current.needs_twins:
            add_twins(first, _buffers(given))
        parts.append(Subprogram(current.steps[first:], given, outputs, current.checks))
        return outputs

    capture = captured(probe, leaves, current)
    _, moving, build, written, plain, checked = parts
    return capture._replace(build=build, written=written), Piece(plain, checked, moving)
