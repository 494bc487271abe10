"""Derivatives and batches of calls. Unless a callee knows better, the interpreter gives them."""

from __future__ import annotations

import abc
import dataclasses
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualad._dual import holds_duals
from dualad._jit.capture.array import Captured
from dualad._jit.program import Call, Callee, Function, Op, View
from dualad._tangents.numeric import Array
from dualad._transforms.directional import pushforward
from dualad._transforms.jacobians import vjp

Places = tuple[int, ...]


class Differentiable(abc.ABC):
    """A callee that has derivatives and batches of its own, and never gets a Dual."""

    @abc.abstractmethod
    def __call__(self, wanted: Places, *arrays: Array) -> list[Array]: ...

    @abc.abstractmethod
    def pushed(self, active: Places) -> Callee:
        """What stands for `Pushed(self, active)`."""

    @abc.abstractmethod
    def batched(self, mapped: Places, count: int) -> Callee:
        """What stands for `Looped(self, mapped)`."""

    @abc.abstractmethod
    def pull(
        self, ins: list[Captured], active: Places, cotangents: dict[int, Captured]
    ) -> list[Captured]:
        """Record the steps that give the cotangents of the active inputs, from those of outputs."""


@dataclasses.dataclass(frozen=True)
class Entrywise:
    """A function that has no native form, or no slopes that can be traced."""

    fn: Function
    is_derived = True

    def __call__(self, wanted: Places, *arrays: Array) -> list[Array]:
        assert self.fn.on_duals is not None
        return [self.fn.on_duals(*arrays)]


def as_call(op: Op) -> Call:
    return Call(Entrywise(op.fn), [View(ref, op.shape) for ref in op.ins], [View(op.out, op.shape)])


def _floats(arrays: Sequence[Array]) -> list[Array]:
    """A result that does not vary may be a Python number."""
    return [x if hasattr(x, "dtype") else np.asarray(x, float) for x in arrays]


def _replaced(arrays: Sequence[Array], places: Places, others: Sequence[Array]) -> list[Array]:
    by_place = dict(zip(places, others))
    return [by_place.get(i, x) for i, x in enumerate(arrays)]


@dataclasses.dataclass(frozen=True)
class Pushed:
    """Takes the inputs of a callee and then tangents for some. Gives tangents of its outputs.

    With `stacked`, the tangents have a leading axis of directions.
    """

    callee: Callee
    active: Places
    stacked: bool = False
    is_derived = True

    def __call__(self, wanted: Places, *arrays: Array) -> list[Array]:
        ins, tangents = arrays[: -len(self.active)], arrays[-len(self.active) :]
        _, found = pushforward(
            lambda *xs: _floats(self.callee(wanted, *_replaced(ins, self.active, xs))),
            [ins[i] for i in self.active],
            tangents if self.stacked else [t[None] for t in tangents],
        )
        return found if self.stacked else [t[0] for t in found]


def _vjp(callee: Callee, outputs: Places, active: Places, ins: Sequence[Array]) -> tuple[Any, ...]:
    def call(*xs: Array) -> list[Array]:
        return _floats(callee(outputs, *_replaced(ins, active, xs)))

    return vjp(call, *[ins[i] for i in active])


class Taped:
    """A callee with outputs of floats alone. It keeps its pullback for a `Pulled` that follows."""

    def __init__(self, callee: Callee, active: Places) -> None:
        self._callee, self._active = callee, active
        self.is_derived = getattr(callee, "is_derived", False)
        self._last: dict[int, tuple[object, Callable[[list[Array]], list[Array]]]] = {}  # by thread

    def __call__(self, wanted: Places, *arrays: Array) -> Sequence[Array]:
        if not wanted or holds_duals(arrays):
            return self._callee(wanted, *arrays)
        values, pullback = _vjp(self._callee, wanted, self._active, arrays)
        self._last[threading.get_ident()] = self._key(wanted, self._active, arrays), pullback
        return values

    def _key(self, outputs: Places, active: Places, arrays: Sequence[Array]) -> object:
        return outputs, active, *[x.tobytes() for x in arrays]

    def pullback(
        self, outputs: Places, active: Places, ins: Sequence[Array]
    ) -> Callable[[list[Array]], list[Array]]:
        key, pullback = self._last.pop(threading.get_ident(), (None, None))
        if pullback and not holds_duals(ins) and key == self._key(outputs, active, ins):
            return pullback
        return _vjp(self._callee, outputs, active, ins)[1]


@dataclasses.dataclass(frozen=True)
class Pulled:
    """Takes the inputs of a callee and then cotangents for some outputs. Gives those of inputs."""

    callee: Taped
    outputs: Places
    stacked: bool = False
    is_derived = True

    def __call__(self, wanted: Places, *arrays: Array) -> list[Array]:
        ins, cotangents = arrays[: -len(self.outputs)], arrays[-len(self.outputs) :]
        pullback = self.callee.pullback(self.outputs, wanted, ins)
        if not self.stacked:
            return pullback(list(cotangents))
        return [*map(np.stack, zip(*[pullback(list(row)) for row in zip(*cotangents)]))]


@dataclasses.dataclass(frozen=True)
class Looped:
    """A callee over a leading axis of some of its inputs, and of all its outputs."""

    callee: Callee
    mapped: Places

    @property
    def is_derived(self) -> bool:
        return getattr(self.callee, "is_derived", False)

    def __call__(self, wanted: Places, *arrays: Array) -> list[Array]:
        rows = [
            self.callee(
                wanted, *_replaced(arrays, self.mapped, [arrays[j][i, ...] for j in self.mapped])
            )
            for i in range(len(arrays[self.mapped[0]]))
        ]
        return [*map(np.stack, zip(*rows))]


def over_a_batch(callee: Callee, mapped: Places, inputs: int, count: int) -> Callee:
    """Of its inputs, those `mapped` have a leading axis of length `count`."""
    if isinstance(callee, Pushed | Pulled) and not callee.stacked:
        linear = callee.active if isinstance(callee, Pushed) else callee.outputs
        if mapped == tuple(range(inputs - len(linear), inputs)):
            return dataclasses.replace(callee, stacked=True)
    return (
        callee.batched(mapped, count)
        if isinstance(callee, Differentiable)
        else Looped(callee, mapped)
    )
