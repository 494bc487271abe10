"""Derivatives and batches of calls. Unless a callee knows better, the interpreter gives them."""

from __future__ import annotations

import abc
import dataclasses
import threading
from collections.abc import Callable, Sequence

import numpy as np

from dualad._dual import holds_duals, own_copy
from dualad._jit.capture.array import Captured
from dualad._jit.program import Call, Callee, Function, Op, View
from dualad._tangents.numeric import Array
from dualad._transforms.directional import pushforward
from dualad._transforms.jacobians import vjp

Places = tuple[int, ...]
Pullback = Callable[[Sequence[Array | None]], list[Array]]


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


def _have_same_bits(a: Array, b: Array) -> bool:
    return np.array_equal(a.view(f"u{a.itemsize}"), b.view(f"u{b.itemsize}"))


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


class Taped:
    """A callee that keeps the pullback of its `floats` outputs for a `Pulled` that follows."""

    def __init__(self, callee: Callee, active: Places, floats: Places) -> None:
        self._callee, self._active, self._floats = callee, active, floats
        self.is_derived = getattr(callee, "is_derived", False)
        self.pulled: set[int] = set()  # the outputs that have cotangents
        self._last: dict[int, tuple[Sequence[Array], Places, Pullback]] = {}  # by thread

    def _taped(
        self, wanted: Places, arrays: Sequence[Array]
    ) -> tuple[list[Array], Places, Pullback]:
        floats = tuple([i for i in wanted if i in self._floats])

        def call(*xs: Array) -> tuple[list[Array], dict[int, Array]]:
            outputs = dict(zip(wanted, self._callee(wanted, *_replaced(arrays, self._active, xs))))
            return _floats([outputs.pop(i) for i in floats]), outputs

        values, pullback, others = vjp(call, *[arrays[i] for i in self._active], has_aux=True)
        outputs = dict(zip(floats, values)) | others
        return [outputs[i] for i in wanted], floats, pullback

    def __call__(self, wanted: Places, *arrays: Array) -> Sequence[Array]:
        if not self.pulled or holds_duals(arrays):
            return self._callee(wanted, *arrays)
        values, floats, pullback = self._taped((*wanted, *self.pulled.difference(wanted)), arrays)
        self._last[threading.get_ident()] = arrays, floats, pullback
        return values[: len(wanted)]

    def pullback(self, outputs: Places, wanted: Places, ins: Sequence[Array]) -> Pullback:
        given, floats, whole = self._last.pop(threading.get_ident(), ((), (), None))
        is_kept = whole and not holds_duals(ins) and all(map(_have_same_bits, given, ins))
        if not (whole and is_kept and set(outputs) <= set(floats)):
            _, floats, whole = self._taped(outputs, [*map(own_copy, ins)])

        def pullback(cotangents: Sequence[Array | None]) -> list[Array]:
            shares = whole([*map(dict(zip(outputs, cotangents)).get, floats)])
            return [shares[self._active.index(i)] for i in wanted]

        return pullback


@dataclasses.dataclass(frozen=True)
class Pulled:
    """Takes the inputs of a callee and then cotangents for some outputs. Gives those of inputs."""

    callee: Taped
    outputs: Places
    stacked: bool = False
    is_derived = True
    borrows = True  # it needs no copies, since it neither keeps nor changes its inputs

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
