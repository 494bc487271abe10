"""Programs that take one step of a solve, forwards or back, and are repeated until it is done."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dualad._jit.capture.array import Captured, copied
from dualad._jit.capture.recorder import Recorder, recorder
from dualad._jit.derive.runs import Run
from dualad._jit.native.executable import Executable, Workspace
from dualad._jit.odes.methods import Attempt, States, explicit, implicit
from dualad._jit.program import Kind
from dualad._jit.reference import OtherPath
from dualad._jit.replay.capturing import captured, compiling
from dualad._tangents.numeric import Shape

System = Callable[[Captured, States, Sequence[Captured]], States]  # of t, the states and the inputs

LARGEST_STIFF = 48  # variables, since a compiled step factors dense matrices
_BETWEEN_PAUSES = 256  # steps, after which Python can see an interrupt
_STIFF_STEPS, _STEPS_AHEAD = 25, 200  # that stability has bound, and that it would still take
_MOST_FORCED = 200  # steps that are too short to shorten for the sake of a derivative
_PARTS = 64  # of the span, of which a step covers at most one if the rates depend on time


class Settings(NamedTuple):
    rtol: tuple[float, ...]
    atol: tuple[float, ...]
    longest: float
    most_steps: float  # between two times
    is_stiff: bool
    depends_on_time: bool


class Failure(OtherPath):
    """The interpreter has to solve this one, or to say why it cannot be solved."""


class Stiff(Exception):
    """The explicit method would take too many steps."""


class _Loop:
    """A program that writes to its own inputs, and runs again while the first is not zero."""

    def __init__(self, body: Callable[..., None], arrays: Sequence[np.ndarray]) -> None:
        def call(inputs: list[Captured]) -> None:
            body(*inputs)

        with compiling():
            current = Recorder()
            capture = captured(call, [np.zeros((), np.int64), *arrays], current, in_place=True)
            guards = {b: check for b, check in current.checks.items() if check.kind is Kind.GUARD}
            program = capture.program._replace(checks=guards)
            self._executable = Executable(program, current.most_bytes, program.inputs, False)
        self._inputs = capture.inputs
        self._free: list[tuple[Workspace, Callable[[], object], list[np.ndarray]]] = []

    def take(self) -> tuple[Workspace, Callable[[], object], list[np.ndarray]]:
        try:
            return self._free.pop()
        except IndexError:
            space = Workspace(self._executable)
            arrays = [space.array(x.as_view()) for x in self._inputs[1:]]
            return space, space.repeater(self._inputs[0].buffer), arrays

    def give_back(self, taken: Any) -> None:
        self._free.append(taken)


def _bounds(settings: Settings, before: States, peaks: States, after: States) -> States:
    """A derivative is held as the solution would be, if a change as large as that had made it."""
    rtol, atol = (np.array(x) for x in settings[:2])
    sizes = [np.maximum(abs(x), abs(y)) for x, y in zip(before, after)]
    tops = [np.maximum(peak, np.max(size, -1, keepdims=True)) for peak, size in zip(peaks, sizes)]
    share = np.maximum(np.minimum(atol / (tops[0] + 1e-300), rtol), 1e-14)
    floors = [atol, *(top * share for top in tops[1:])]
    return [rtol * size + floor + 1e-300 for size, floor in zip(sizes, floors)]


def _rates(
    system: System, careful: bool, inputs: Sequence[Captured], t: Captured, ys: States
) -> States:
    current = recorder()
    current.careful = careful
    try:
        return system(t, ys, inputs)
    finally:
        current.careful = False


class March:
    """Steps that end on each of the times, which are the first input and begin with the start.

    With `keeps`, it notes the steps that it has taken, for `retrace`.
    """

    def __init__(
        self,
        system: System,
        settings: Settings,
        states: Sequence[Shape],
        inputs: Sequence[np.ndarray],
        careful: bool,
        keeps: bool,
    ) -> None:
        self._system, self._settings, self._careful = system, settings, careful
        self._method = implicit if settings.is_stiff else explicit
        self._shapes, self._like = states, [np.zeros_like(x) for x in inputs]
        self._rows = np.zeros((_BETWEEN_PAUSES + 1 if keeps else 1, 3 + states[0][0]))
        paths = [np.zeros((len(inputs[0]), *shape)) for shape in states]
        peaks = [np.zeros((*shape[:-1], 1)) for shape in states]
        own = [
            np.zeros(4),
            np.zeros(7, np.int64),
            self._rows,
            *map(np.zeros, states),
            *peaks,
            *paths,
        ]
        self._forwards = _Loop(self._step, [*own, *self._like])

    def _step(
        self, again: Captured, clock: Captured, counts: Captured, rows: Captured, *rest: Captured
    ) -> None:
        settings, m = self._settings, len(self._shapes)
        states, peaks, paths, inputs = (
            [*rest[:m]],
            [*rest[m : 2 * m]],
            rest[2 * m : 3 * m],
            rest[3 * m :],
        )
        (t, length, longest, last), times = clock, inputs[0]
        target, tries, in_a_row, forced, stiff, kept, _ = counts
        span, goal = times[-1] - times[0], times[target]
        most = np.minimum(settings.longest, abs(span) / (_PARTS if settings.depends_on_time else 1))
        length = np.minimum(np.where(length > 0, length, abs(span) / 100), most)
        arrives = 1.01 * length >= abs(goal - t)
        h = np.where(arrives, goal - t, np.copysign(length, span))[()]
        rates = functools.partial(_rates, self._system, self._careful, inputs)
        attempt: Attempt = self._method(
            rates, functools.partial(_bounds, settings, states, peaks), t, states, h
        )
        is_finite = attempt.excess < np.inf
        is_forced = (
            (length < 1e-6 * longest) & (attempt.own_excess <= 1) & (attempt.excess > 1) & is_finite
        )
        passes = (attempt.excess <= 1) | is_forced
        factor = np.where(is_finite, 0.9 * (attempt.excess + 1e-30) ** (-1 / attempt.order), 0)
        factor = np.where(
            is_forced, 1, np.minimum(np.maximum(factor, 0.2), np.where(last > 0, 1, 10))
        )
        following = np.where(arrives & passes, np.maximum(length, abs(h) * factor), abs(h) * factor)
        arrives = arrives & passes
        if len(rows) > 1:
            rows[kept] = np.concatenate(
                [np.stack([t, h, np.where(arrives, target, -1)]), states[0]]
            )
        for y, new, peak, path in zip(states, attempt.states, peaks, paths):
            y[...] = np.where(passes, new, y)
            peak[...] = np.maximum(peak, np.max(abs(y), -1, keepdims=True))
            path[target] = y
        t = np.where(arrives, goal, np.where(passes, t + h, t))
        clock[:] = [t, following, np.maximum(longest, abs(h) * passes), 1.0 * ~passes]
        is_done = arrives & (target == len(times) - 1)
        in_a_row, forced = (in_a_row + 1) * ~arrives, forced + is_forced
        stiff = stiff + (
            passes & (attempt.stiffness > 4) & (abs(times[-1] - t) > _STEPS_AHEAD * abs(h))
        )
        is_stuck = ~(following > 1e-14 * abs(t) + 1e-30 * abs(span)) | (forced > _MOST_FORCED)
        is_stuck = (is_stuck | (in_a_row > settings.most_steps)) & ~is_done
        turns = (stiff > _STIFF_STEPS) & (states[0].size <= LARGEST_STIFF)
        status = np.where(is_done, 1, np.where(is_stuck, 2, 3 * turns))
        counts[:] = [
            target + (arrives & ~is_done),
            tries + 1,
            in_a_row,
            forced,
            stiff,
            kept + passes,
            status,
        ]
        again[...] = (status == 0) & (tries + 1 < _BETWEEN_PAUSES)

    def __call__(
        self,
        starts: Sequence[Any],
        inputs: Sequence[np.ndarray],
        notes: list[np.ndarray] | None = None,
    ) -> list[np.ndarray]:
        """Each state at each of the times. `notes` gets the time, length, goal and state of steps."""
        space, run, (clock, counts, rows, *rest) = taken = self._forwards.take()
        try:
            m = len(starts)
            for array, value in zip(rest, [*starts, *[0] * m]):
                array[...] = value
            for array, value in zip(rest[3 * m :], inputs):
                array[...] = value
            clock[...], counts[...] = (inputs[0][0], 0, 0, 0), (1, 0, 0, 0, 0, 0, 0)
            space.clear()
            while not counts[6]:
                counts[1] = counts[5] = 0
                run()
                if space.counts.tobytes().strip(b"\0"):
                    raise Failure
                if notes is not None:
                    notes.append(rows[: counts[5]].copy())
            if counts[6] != 1:
                raise Stiff if counts[6] == 3 else Failure
            return [path[1:].copy() for path in rest[2 * m : 3 * m]]
        finally:
            self._forwards.give_back(taken)

    def _step_back(
        self,
        active: Sequence[int],
        again: Captured,
        left: Captured,
        rows: Captured,
        weights: Captured,
        adjoint: Captured,
        *rest: Captured,
    ) -> None:
        totals, inputs = rest[: len(active)], rest[len(active) :]
        place = left[()] - 1
        row = copied(rows[place])
        t, h, target = row[0], row[1], row[2].astype(np.int64)

        def step(moving: list[Captured]) -> Captured:
            given = dict(zip(active, moving[1:]))
            own = [given.get(i, x) for i, x in enumerate(inputs)]
            rates = functools.partial(_rates, self._system, self._careful, own)
            return self._method(rates, lambda ys: [1.0 + 0 * ys[0]], t, moving[:1], h).states[0]

        seed = adjoint + np.where(target > 0, weights[np.maximum(target - 1, 0)], 0)
        run = Run([row[3:], *(inputs[i] for i in active)], step)
        recorder().careful = self._careful
        before, *shares = run.against(run.taped(), [seed[None]], 1)
        adjoint[...] = before[0]
        for total, share in zip(totals, shares):
            total += share[0]
        left[...], again[...] = place, place > 0

    def retracer(
        self, system: System, active: Sequence[int], count: int
    ) -> Callable[..., list[np.ndarray]]:
        """What takes notes, the first `count` inputs and cotangents, and gives the cotangents of the start and the `active` inputs."""
        twin = object.__new__(March)
        vars(twin).update(vars(self), _system=system, _forwards=None)
        like, (n,) = self._like[:count], self._shapes[0]
        own = [np.zeros((), np.int64), self._rows, np.zeros((len(like[0]) - 1, n)), np.zeros(n)]
        loop = _Loop(
            functools.partial(twin._step_back, active), [*own, *(like[i] for i in active), *like]
        )
        return functools.partial(_retraced, loop, len(active))


def _retraced(
    loop: _Loop,
    count: int,
    notes: list[np.ndarray],
    inputs: Sequence[np.ndarray],
    cotangent: np.ndarray,
) -> list[np.ndarray]:
    space, run, (left, rows, weights, *rest) = taken = loop.take()
    try:
        weights[...] = cotangent
        for array, value in zip(rest, [*[0] * (count + 1), *inputs]):
            array[...] = value
        space.clear()
        for part in _backwards(notes):
            rows[: len(part)], left[...] = part, len(part)
            run()
        return [array.copy() for array in rest[: count + 1]]
    finally:
        loop.give_back(taken)


def _backwards(notes: list[np.ndarray]) -> Iterator[np.ndarray]:
    return (part for part in reversed(notes) if len(part))
