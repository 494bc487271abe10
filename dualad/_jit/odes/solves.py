"""A solve as a call from a program. Its derivatives are solves with more states, or an adjoint."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dualad._jit.capture.array import Captured, empty, lifted
from dualad._jit.capture.recorder import recorder
from dualad._jit.derive.callees import Differentiable, Looped, Places
from dualad._jit.derive.runs import Run
from dualad._jit.derive.subprograms import over_rows
from dualad._jit.odes.loops import Failure
from dualad._jit.odes.marching import MANY_TIMES, March, Problem, Retracing, Settings, Stiff, System
from dualad._jit.odes.methods import States
from dualad._jit.program import FLOAT, Call
from dualad._tangents.numeric import Array, Shape

_FEW = 16  # entries, up to which a gradient comes from the derivatives in each of them
_COPIED = 16  # entries, up to which each sample gets a copy of an input


class _State(NamedTuple):
    shape: Shape
    start: int | None  # the input that it starts from, or None for zeros
    marks: int = 0  # a bit for each push that it is a derivative in


@dataclasses.dataclass(eq=False)
class Solve(Differentiable):
    """The inputs are the times, the start and what the rates read. The output is state `shown`.

    `marks` has those of each input, as a state has.
    """

    system: System
    settings: Settings
    states: tuple[_State, ...]
    marks: tuple[int, ...]
    shown: int = 0
    is_derived: bool = False

    def __post_init__(self) -> None:
        self._made: dict[object, Any] = {}

    @classmethod
    def of(cls, system: System, settings: Settings, size: int, inputs: int) -> Solve:
        return cls(system, settings, (_State((size,), 1),), (0,) * inputs)

    def _once(self, key: object, make: Callable[[], Any]) -> Any:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def _march(
        self, settings: Settings, arrays: Sequence[np.ndarray], mapped: Places, keeps: bool
    ) -> March:
        """Each sample gets a copy of the small inputs, so that one program serves most batches."""
        shapes, starts, _ = zip(*self.states)
        first = [x[0] if i in mapped else x for i, x in enumerate(arrays)]
        own = tuple([i for i, x in enumerate(first) if i in mapped or (i and x.size <= _COPIED)])
        is_dense = len(first[0]) > MANY_TIMES and not (mapped or keeps or settings.is_stiff)
        problem = Problem(self.system, shapes, starts, own)
        make = functools.partial(March, problem, settings, first, keeps, is_dense)
        return self._once((settings, keeps, is_dense, own), make)

    def marched(
        self, arrays: Sequence[np.ndarray], mapped: Places = (), keeps: bool = False
    ) -> tuple[March, list[np.ndarray], list[np.ndarray]]:
        """The explicit method goes first, and so does a program that expects no infinite slope."""
        settings = self.settings
        while True:
            make = functools.partial(self._march, settings, arrays, mapped, keeps)
            march = self._once((settings.is_stiff, settings.careful, keeps, mapped), make)
            try:
                return march, *march(arrays, mapped)
            except Stiff:
                settings = settings._replace(is_stiff=True)
            except Failure:
                if settings.careful or not self.is_derived:
                    raise
                settings = settings._replace(careful=True)

    def __call__(self, wanted: Sequence[int], *arrays: np.ndarray) -> list[np.ndarray]:
        return [self.for_samples(arrays, ())[0]] * len(wanted)

    def for_samples(self, arrays: Sequence[np.ndarray], mapped: Places) -> np.ndarray:
        """Directions are the first axes of a state, and come before the times in the result."""
        paths = self.marched(arrays, mapped)[1][self.shown]
        return paths.transpose(0, *range(2, paths.ndim - 1), 1, -1)

    def pushed(self, active: Places) -> Solve:
        return self._once(("pushed", active), lambda: self._pushed(active))

    def _pushed(self, active: Places) -> Solve:
        count, m, bit = len(self.marks), len(self.states), 1 << max(self.marks).bit_length()
        places = {place: count + i for i, place in enumerate(active)}
        more = [_State(s.shape, places.get(s.start or -1), s.marks | bit) for s in self.states]
        marks = (*self.marks, *(self.marks[i] | bit for i in active))
        system = functools.partial(_with_tangents, self.system, active, count)
        return Solve(system, self.settings, (*self.states, *more), marks, m + self.shown, True)

    def batched(self, mapped: Places, count: int) -> Solve | EachSample:
        """Directions share their steps with the solution. Samples take their own."""
        if not all(self.marks[i] for i in mapped):
            return EachSample(self, dict.fromkeys(mapped, 0))
        return self._once((mapped, count), lambda: self._batched(mapped, count))

    def _batched(self, mapped: Places, count: int) -> Solve:
        marks = {self.marks[i] for i in mapped} | {self.states[self.shown].marks}
        rows = tuple([i for i, s in enumerate(self.states) if any(s.marks & x == x for x in marks)])
        states = [
            s._replace(shape=(count, *s.shape)) if i in rows else s
            for i, s in enumerate(self.states)
        ]
        system = functools.partial(_for_directions, self.system, rows, mapped, count)
        return dataclasses.replace(self, system=system, states=tuple(states))

    def pull(
        self, ins: list[Captured], active: Places, cotangents: dict[int, Captured]
    ) -> list[Captured]:
        (cotangent,), current = cotangents.values(), recorder()
        sizes = [ins[i].size for i in active]
        if sum(sizes) > _FEW and not current.depth and not self.is_derived:
            shares = [empty(ins[i].shape, FLOAT) for i in active]
            adjoint = self._once(("adjoint", active), lambda: Adjoint(self, active))
            current.call(
                Call(
                    adjoint, [x.as_view() for x in (*ins, cotangent)], [x.as_view() for x in shares]
                )
            )
            return shares
        columns = np.split(np.eye(sum(sizes)), np.cumsum(sizes)[:-1], 1)
        seeds = [lifted(x.reshape(len(x), *ins[i].shape)) for x, i in zip(columns, active)]
        solve = self.pushed(active).batched(
            tuple(range(len(ins), len(ins) + len(active))), sum(sizes)
        )
        slopes = empty((sum(sizes), *cotangent.shape), FLOAT)
        current.call(Call(solve, [x.as_view() for x in (*ins, *seeds)], [slopes.as_view()]))
        flat = slopes.reshape(len(slopes), -1) @ cotangent.ravel()
        return [
            lifted(x.reshape(ins[i].shape))
            for x, i in zip(np.split(flat, np.cumsum(sizes)[:-1]), active)
        ]


class EachSample(Differentiable):
    """A solve for each place along some `axes` of its inputs, and the `out` axis of its output."""

    is_derived: bool
    marks: tuple[int, ...]

    def __init__(self, solve: Solve | EachSample, axes: dict[int, int], out: int = 0) -> None:
        self._solve, self._axes, self._out = solve, axes, out
        self.is_derived, self.marks = solve.is_derived, solve.marks

    def _in_front(self, arrays: Sequence[Array]) -> list[Array]:
        return [
            np.moveaxis(x, self._axes[i], 0) if self._axes.get(i) else x
            for i, x in enumerate(arrays)
        ]

    def __call__(self, wanted: Places, *arrays: np.ndarray) -> list[np.ndarray]:
        solve, mapped, given = self._solve, tuple(self._axes), self._in_front(arrays)
        if isinstance(solve, Solve):
            stacks = [solve.for_samples(given, mapped)] * len(wanted)
        else:
            stacks = Looped(solve, mapped)(wanted, *given)
        return [np.moveaxis(stack, 0, self._out) for stack in stacks]

    def pushed(self, active: Places) -> EachSample:
        more = {len(self.marks) + i: self._axes[a] for i, a in enumerate(active) if a in self._axes}
        return EachSample(self._solve.pushed(active), self._axes | more, self._out)

    def batched(self, mapped: Places, count: int) -> EachSample:
        axes = {i: axis + (i in mapped) for i, axis in self._axes.items()}
        return EachSample(self._solve.batched(mapped, count), axes, self._out + 1)

    def pull(
        self, ins: list[Captured], active: Places, cotangents: dict[int, Captured]
    ) -> list[Captured]:
        rows = np.moveaxis(cotangents[0], self._out, 0)
        stacks = over_rows(
            lambda *xs: self._solve.pull(list(xs[:-1]), active, {0: xs[-1]}),
            [*self._in_front(ins), rows],
            [*self._axes, len(ins)],
            len(rows),
        )
        pairs = zip(active, stacks)
        return [
            np.moveaxis(x, 0, self._axes[i]) if i in self._axes else x.sum(0) for i, (x, _) in pairs
        ]


def _with_tangents(
    system: System,
    active: Places,
    count: int,
    t: Array,
    states: States,
    inputs: Sequence[Array],
) -> States:
    m = len(states) // 2

    def rates(moving: Sequence[Array]) -> States:
        given = dict(zip(active, moving[m:]))
        return system(t, [*moving[:m]], [given.get(i, x) for i, x in enumerate(inputs[:count])])

    run = Run([*states[:m], *(inputs[i] for i in active)], rates)
    (stacks,) = run.along([lifted(x[None]) for x in (*states[m:], *inputs[count:])], 1)
    return [*run.outputs, *(stack[0] for stack in stacks)]


def _for_directions(
    system: System,
    rows: Places,
    mapped: Places,
    count: int,
    t: Array,
    states: States,
    inputs: Sequence[Array],
) -> States:
    m = len(states)
    places = [*rows, *(m + i for i in mapped)]
    found = over_rows(
        lambda *xs: system(t, list(xs[:m]), xs[m:]), [*states, *inputs], places, count
    )
    return [stack if i in rows else stack[0] for i, (stack, _) in enumerate(found)]


class Adjoint:
    """Takes the inputs of a solve and then a cotangent, and retraces steps of that solve.

    Those suit its derivatives along two directions: one in the units of the inputs, and one in
    proportion to them.
    """

    is_derived = True

    def __init__(self, solve: Solve, active: Places) -> None:
        count = len(solve.marks)
        self._system, self._active = solve.system, active
        self._gauged = solve.pushed(active).batched(tuple(range(count, count + len(active))), 2)
        self._retracings: dict[March, Retracing] = {}

    def __call__(self, wanted: Sequence[int], *arrays: np.ndarray) -> list[np.ndarray]:
        *inputs, cotangent = arrays
        directions = [
            _generic(inputs[i].shape, i) * [np.ones(inputs[i].shape), inputs[i]]
            for i in self._active
        ]
        assert isinstance(self._gauged, Solve)
        march, _, notes = self._gauged.marched([*inputs, *directions], keeps=True)
        if march not in self._retracings:
            self._retracings[march] = Retracing(self._system, march, self._active, inputs)
        start, *shares = self._retracings[march](notes, inputs, cotangent)
        return [start if self._active[i] == 1 else shares[i] for i in wanted]


@functools.lru_cache(maxsize=64)
def _generic(shape: Shape, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).normal(size=(2, *shape))
