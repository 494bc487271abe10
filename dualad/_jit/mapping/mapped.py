"""A function over samples. Those that no path takes go one by one, and so teach new paths."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from dualad._jit.capture.array import Captured, lifted
from dualad._jit.capture.calls import called, is_captured
from dualad._jit.capture.recorder import recorder
from dualad._jit.derive.subprograms import over_rows
from dualad._jit.mapping.results import Results, taken_out
from dualad._jit.mapping.samples import Samples
from dualad._jit.mapping.sweeps import Places, Sweep
from dualad._jit.program import Kind, whole, writes
from dualad._jit.replay.arguments import Arguments
from dualad._jit.replay.capturing import is_number
from dualad._jit.replay.compiled import Compiled
from dualad._jit.replay.paths import Path
from dualad._jit.trees import data_node, taken_apart
from dualad._tangents.numeric import Array

_FEW = 6  # samples that are quicker one by one

Function = Callable[..., object]


# They last as long as their paths.
_SWEEPS: weakref.WeakKeyDictionary[Path, dict[Places, Sweep]] = weakref.WeakKeyDictionary()


def _sweep(path: Path, mapped: Places) -> Sweep:
    known = _SWEEPS.setdefault(path, {})
    return known[mapped] if mapped in known else known.setdefault(mapped, Sweep(path, mapped))


def over_samples(
    compiled: Compiled, f: Function, samples: Samples, kwargs: dict[str, object]
) -> Results:
    results, left, stacks = Results(samples.count), np.arange(samples.count), samples.stacks
    swept: set[tuple[Path, int]] = set()
    if not samples.count:
        with np.errstate(all="ignore"):
            ones = [np.ones(x.shape[1:], x.dtype)[()] for x in stacks]
            results.make_room(taken_out(f(*samples.arguments(ones), **kwargs))[1])
    while left.size:
        row, left = left.item(0), left[1:]
        rows = [x[row] for x in stacks]
        if compiled.has_given_up:
            results.put_one(row, f(*samples.arguments(rows), **kwargs))
            continue
        given = Arguments((f, *samples.arguments(rows)), kwargs, closures=True)
        results.put_one(row, compiled(given))
        entry = compiled.entries.get(given.form)
        paths = {(path, len(path.accepted)) for path in entry.paths} - swept if entry else ()
        is_due = paths and left.size >= _FEW and compiled.can_replay(given)
        if not (entry and is_due) or entry.state.change():
            continue
        swept.update(paths)
        arrays, mapped = _with_stacks(given, samples)
        sweeps = [_sweep(path, mapped) for path, _ in paths if len(mapped) == len(stacks)]
        for sweep in sorted(sweeps, key=lambda sweep: -sweep.share):
            if left.size >= _FEW and sweep.layout and results.admits(sweep.layout):
                before, left = left.size, sweep(arrays, left, results)
                sweep.share = (before - left.size) / samples.count
                compiled.repay(before - left.size)
    return results


def _with_stacks(given: Arguments, samples: Samples) -> tuple[list[Array], Places]:
    """The leaves of a sample's arguments with stacks in the place of rows, and those places."""
    arrays, stacks = given.originals(), iter(samples.stacks)
    mapped = tuple([i for place in samples.places for i in given.places_of(place + 1)])
    return [next(stacks, x) if i in mapped else x for i, x in enumerate(arrays)], mapped


def under_capture(
    whole_call: Function,
    f: Function,
    args: tuple[object, ...],
    samples: Samples,
    kwargs: dict[str, object],
    axis: int,
) -> object:
    """The loops of one sample get another axis, unless samples take different branches."""
    current, builders = recorder(), []

    def flat(*rows: Captured) -> list[Captured]:
        leaves, build = taken_apart(f(*samples.arguments(rows), **kwargs), is_number, data_node)
        builders.append(build)
        return leaves

    if not samples.count or not taken_apart((f, args, kwargs), is_captured)[0]:
        return called(operator.call, (whole_call, *args), kwargs)
    start, stacks = len(current.steps), samples.stacks
    outputs = over_rows(flat, stacks, range(len(stacks)), samples.count)
    counters = {
        ref.buffer for step in current.steps[start:] for ref in writes(step)
    } & current.checks.keys()
    try:
        is_uniform = not any(
            current.value(whole(b)) for b in counters if current.checks[b].kind is Kind.GUARD
        )
    except Exception:  # a call has met a sample that was not meant for it
        is_uniform = False
    if is_uniform:
        moved: list[Any] = [np.moveaxis(np.copy(lifted(y), "C"), 0, axis) for y, _ in outputs]
        return builders[0](iter(moved))
    current.take(start)
    return called(operator.call, (whole_call, *args), kwargs)
