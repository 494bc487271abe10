"""The choice of steps, as a program that takes one. Another retraces them for an adjoint."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dualad._jit.capture.array import copied, lifted
from dualad._jit.capture.recorder import recorder
from dualad._jit.derive.runs import Run
from dualad._jit.odes.loops import Failure, Loop
from dualad._jit.odes.methods import Attempt, Bounds, States, explicit, implicit, unflattened
from dualad._tangents.numeric import Array, Shape
from dualad.scipy.integrate._steppers import dop853_weights

System = Callable[[Array, States, Sequence[Array]], States]  # of t, the states and the inputs

LARGEST_STIFF = 48  # variables, since a compiled step factors dense matrices
_BETWEEN_PAUSES = 256  # steps, after which Python can see an interrupt
_NOTED = 2**18  # numbers that may be noted between pauses
_STIFF_STEPS, _STEPS_AHEAD = 25, 200  # that stability has bound, and that it would still take
_MOST_FORCED = 200  # steps that are too short to shorten for the sake of a derivative
_PARTS = 64  # of the span, of which a step covers at most one if the rates depend on time
MANY_TIMES = 48  # from which on they are read off a dense output, and steps do not end on them
_IN_A_BLOCK = 2**14  # entries of the inputs and the paths of the samples that are solved in one go
_HEAD = 3  # numbers that start a note: the time, the length, and which of the times it reached
_DONE, _STUCK, _TURNED_STIFF = 1, 2, 3


class Settings(NamedTuple):
    rtol: tuple[float, ...]
    atol: tuple[float, ...]
    longest: float
    most_steps: float  # between two times, of those whose length the error sets
    is_stiff: bool
    depends_on_time: bool = False
    may_reverse: bool = False  # whether the rates have a direction, which jumps at length zero
    careful: bool = False  # whether a zero tangent beats an infinite slope


class Stiff(Exception):
    """The explicit method would take too many steps."""


def _attempt(
    system: System,
    settings: Settings,
    inputs: Sequence[Array],
    bounds: Bounds,
    t: Array,
    states: States,
    h: Array,
) -> Attempt:
    def rates(t: Array, states: States) -> States:
        current = recorder()
        current.careful = settings.careful
        slopes = system(t, states, inputs)
        current.careful = False
        return slopes

    return (implicit if settings.is_stiff else explicit)(rates, bounds, t, states, h)


def _bounds(settings: Settings, before: States, peaks: States, after: States) -> list[Array]:
    """A derivative is held as the solution would be, if a change as large as that had made it."""
    rtol, atol = np.array(settings.rtol), np.array(settings.atol)
    sizes = [np.maximum(abs(x), abs(y)) for x, y in zip(before, after)]
    tops = [np.maximum(peak, np.max(size, -1, keepdims=True)) for peak, size in zip(peaks, sizes)]
    share = np.maximum(np.minimum(atol / (tops[0] + 1e-300), rtol), 1e-14)
    floors = [atol, *(top * share for top in tops[1:])]
    return [rtol * size + floor + 1e-300 for size, floor in zip(sizes, floors)]


def _has_jump(slopes: Array, h: Array, y: Array) -> Array:
    """Whether the slopes at the stages of a step keep to two levels, and that is no rounding."""
    low, high = np.min(slopes, 0), np.max(slopes, 0)
    between = np.max(np.minimum(slopes - low, high - slopes), 0)
    noise = 1e-9 * np.max(abs(slopes)) + 1e-14 * abs(y / h)
    return lifted(np.any(high - low > 8 * between + noise))


class Problem(NamedTuple):
    """`starts` has the input that each state starts from, or None for zeros.

    The `mapped` inputs differ between samples, which are solved one after another.
    """

    system: System
    shapes: Sequence[Shape]
    starts: Sequence[int | None]
    mapped: Sequence[int] = ()


def _step(
    problem: Problem,
    settings: Settings,
    is_dense: bool,
    clock: Array,
    counts: Array,
    notes: Array,
    *rest: Array,
) -> Array:
    """The rest are the states, their largest sizes so far, their paths, and then the inputs."""
    system, m = problem.system, len(problem.shapes)
    states, peaks, paths = ([*rest[i * m : (i + 1) * m]] for i in range(3))
    tries, noted, _, sample, target, in_a_row, forced, stiff, last = counts
    inputs = [x[sample if i in problem.mapped else 0] for i, x in enumerate(rest[3 * m :])]
    times, is_new, target = inputs[0], target == 0, np.maximum(target, 1)
    t, length, longest, has_failed = np.where(is_new, times[0] * np.array([1, 0, 0, 0]), clock)
    for y, peak, start in zip(states, peaks, problem.starts):
        y[...] = np.where(is_new, 0.0 if start is None else inputs[start], y)
        peak[...] = np.where(is_new, 0.0, peak)
    span, goal = times[-1] - times[0], times[target]
    most = np.minimum(settings.longest, abs(span) / (_PARTS if settings.depends_on_time else 1))
    length = np.minimum(np.where(length > 0, length, abs(span) / 100), most)
    arrives = 1.01 * length >= abs(goal - t)
    h = np.where(arrives, goal - t, np.copysign(length, span))[()]
    bounds = functools.partial(_bounds, settings, states, peaks)
    attempt = _attempt(system, settings, inputs, bounds, t, states, h)

    excess, is_finite = attempt.excess, attempt.excess < np.inf
    is_short = length < 1e-6 * np.maximum(longest, 1e-3 * abs(span))
    is_forced = is_short & (attempt.own_excess <= 1) & (excess > 1) & is_finite
    passes = (excess <= 1) | is_forced
    arrives = arrives & passes
    factor = np.where(is_finite, 0.9 * (excess + 1e-30) ** (-1 / attempt.order), 0)
    factor = np.minimum(np.maximum(factor, 0.2), np.where(has_failed > 0, 1, 10))
    following = abs(h) * np.where(is_forced, 1, factor)
    following = np.where(arrives, np.maximum(length, following), following)

    if notes.size:
        body = attempt.polynomial().ravel() if is_dense and attempt.polynomial else states[0]
        notes[noted] = np.concatenate([np.stack([t, h, np.where(arrives, target, -1)]), body])
    for y, new, peak, path in zip(states, attempt.states, peaks, paths):
        y[...] = np.where(passes, new, y)
        peak[...] = np.maximum(peak, np.max(abs(y), -1, keepdims=True))
        path[sample, target] = y
    t = np.where(arrives, goal, np.where(passes, t + h, t))
    clock[:] = [t, following, np.maximum(longest, abs(h) * passes), 1.0 * ~passes]

    is_done = arrives & (target == len(times) - 1)
    in_a_row, forced = (in_a_row + (passes & (excess > 1e-3))) * ~arrives, forced + is_forced
    is_far = abs(times[-1] - t) > _STEPS_AHEAD * abs(h)
    stiff = stiff + (passes & (attempt.stiffness > 4) & is_far)
    is_stuck = ~(following > 1e-14 * abs(t) + 1e-30 * abs(span)) | (forced > _MOST_FORCED)
    is_stuck = is_stuck | (in_a_row > settings.most_steps)
    if settings.may_reverse:
        is_stuck = is_stuck | (passes & _has_jump(attempt.slopes(), h, states[0]))
    turns = (stiff > _STIFF_STEPS) & (states[0].size <= LARGEST_STIFF)
    status = np.where(is_stuck, _STUCK, _TURNED_STIFF * turns)
    status = np.where(is_done & (status != _STUCK), _DONE * (sample == last), status)
    own = [x * ~is_done for x in (target + arrives, in_a_row, forced, stiff)]
    counts[:-1] = [tries + 1, noted + passes, status, sample + is_done, *own]
    return (status == 0) & (tries + 1 < len(notes))


class March:
    """A solve through the times, which are the first input and begin with the start.

    With `keeps`, it notes the steps that it has taken, for a `Retracing`. If it `is_dense`, it
    steps past the times, and interpolates. The `inputs` are like those of one sample.
    """

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        inputs: Sequence[np.ndarray],
        keeps: bool,
        is_dense: bool,
    ) -> None:
        shapes, size = problem.shapes, sum(map(math.prod, problem.shapes))
        self.settings, self._like = settings, [*map(np.zeros, shapes)]
        self._is_dense = is_dense
        width = _HEAD + 17 * size if is_dense else (_HEAD + shapes[0][0]) * keeps
        self.notes_shape = max(min(_BETWEEN_PAUSES, _NOTED // (width + 1)), 4), width
        if is_dense:
            settings = settings._replace(most_steps=settings.most_steps * MANY_TIMES)
            inputs = [inputs[0][[0, -1]], *inputs[1:]]
        each = len(inputs[0]) * size + sum(inputs[i].size for i in problem.mapped)
        self._room = room = max(_IN_A_BLOCK // each, 1)
        peaks = [np.zeros((*shape[:-1], 1)) for shape in shapes]
        paths = [np.zeros((room, len(inputs[0]), *shape)) for shape in shapes]
        rows = [room if i in problem.mapped else 1 for i in range(len(inputs))]
        given = [np.zeros((n, *x.shape), x.dtype) for n, x in zip(rows, inputs)]
        own = [np.zeros(4), np.zeros(9, np.int64), np.zeros(self.notes_shape)]
        body = functools.partial(_step, problem, settings, is_dense)
        self._loop = Loop(body, [*own, *self._like, *peaks, *paths, *given])

    def __call__(
        self, inputs: Sequence[np.ndarray], mapped: Sequence[int]
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Each state for each sample at each time but the first, and the notes between pauses."""
        m, times, kept, blocks = len(self._like), inputs[0], [], []
        given = [times[[0, -1]], *inputs[1:]] if self._is_dense else [*inputs]
        samples = len(inputs[mapped[0]]) if mapped else 1
        with self._loop.taken() as (run, (_, counts, notes, *rest)):
            for first in range(0, samples, self._room):
                n = min(self._room, samples - first)
                for i in mapped:
                    given[i] = inputs[i][first : first + n]
                for array, x in zip(rest[3 * m :], given):
                    array[:n] = x
                counts[:], counts[-1] = 0, n - 1
                while not counts[2]:
                    counts[:2] = 0
                    run()
                    kept += [notes[: counts[1]].copy()] if notes.size and counts[1] else []
                if counts[2] != _DONE:
                    raise Stiff if counts[2] == _TURNED_STIFF else Failure
                blocks.append([path[:n, 1:].copy() for path in rest[2 * m : 3 * m]])
        if self._is_dense:
            return unflattened(_interpolated(np.concatenate(kept), times[1:])[None], self._like), []
        return [*map(np.concatenate, zip(*blocks))] if blocks[1:] else blocks[0], kept


def _interpolated(notes: np.ndarray, times: np.ndarray) -> np.ndarray:
    sign = np.sign(notes[0, 1])
    ends = np.r_[0, np.searchsorted(sign * times, sign * notes[1:, 0]), len(times)]
    start, length = np.repeat(notes[:, :2], np.diff(ends), 0).T
    weights = dop853_weights((times - start) / length, length)
    data = notes[:, _HEAD:].reshape(len(notes), weights.shape[1], -1)
    return np.concatenate([weights[a:b] @ own for a, b, own in zip(ends, ends[1:], data) if a < b])


def _step_back(
    system: System,
    settings: Settings,
    active: Sequence[int],
    left: Array,
    notes: Array,
    weights: Array,
    adjoint: Array,
    *rest: Array,
) -> Array:
    """The rest are the totals for the active inputs, and then all inputs."""
    totals, inputs = rest[: len(active)], rest[len(active) :]
    place = left[()] - 1
    note = copied(lifted(notes[place]))
    t, h, target = note[0], note[1], note[2].astype(np.int64)

    def step(moving: Sequence[Array]) -> Array:
        given = dict(zip(active, moving[1:]))
        own = [given.get(i, x) for i, x in enumerate(inputs)]
        return _attempt(system, settings, own, lambda ys: ys, t, [moving[0]], h).states[0]

    seed = adjoint + np.where(target > 0, weights[np.maximum(target - 1, 0)], 0)
    run = Run([note[_HEAD:], *(inputs[i] for i in active)], step)
    recorder().careful = settings.careful
    before, *shares = run.against(run.taped(), [lifted(seed[None])], 1)
    adjoint[...], left[...] = before[0], place
    for total, share in zip(totals, shares):
        total += share[0]
    return place > 0


class Retracing:
    """The adjoint of the steps that a march has noted, for a system of one state."""

    def __init__(
        self, system: System, march: March, active: Sequence[int], inputs: Sequence[np.ndarray]
    ) -> None:
        like, self._count = [*map(np.zeros_like, inputs)], len(active) + 1
        own = [np.zeros(march.notes_shape), np.zeros((len(like[0]) - 1, like[1].size)), like[1]]
        body = functools.partial(_step_back, system, march.settings, active)
        self._loop = Loop(body, [np.zeros((), np.int64), *own, *(like[i] for i in active), *like])

    def __call__(
        self, kept: list[np.ndarray], inputs: Sequence[np.ndarray], cotangent: np.ndarray
    ) -> list[np.ndarray]:
        """The cotangents of the start and of the active inputs."""
        with self._loop.taken() as (run, (left, notes, *rest)):
            for array, value in zip(rest, [cotangent, *[0] * self._count, *inputs]):
                array[...] = value
            for part in reversed(kept):
                notes[: len(part)], left[...] = part, len(part)
                run()
            return [array.copy() for array in rest[1 : self._count + 1]]
