"""A function over samples. Those that no path takes go one by one, and so teach new paths."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

import numpy as np

from dualad._dual.context import as_at_first, state
from dualad._jit.capture.array import Captured, lifted
from dualad._jit.capture.calls import called, is_captured
from dualad._jit.capture.recorder import recorder
from dualad._jit.derive.subprograms import over_rows
from dualad._jit.mapping.results import Results, taken_out
from dualad._jit.mapping.samples import Samples
from dualad._jit.mapping.sweeps import Sweep
from dualad._jit.program import Kind, whole, writes
from dualad._jit.replay.arguments import Arguments
from dualad._jit.replay.capturing import is_number
from dualad._jit.replay.compiled import Compiled, Entry
from dualad._jit.replay.paths import Path
from dualad._jit.replay.steps import Places, any_compressed
from dualad._jit.trees import data_node, taken_apart
from dualad._tangents.numeric import Array

_FEW = 6  # samples that are quicker one by one
_LEARNING = 100  # samples that show the usual paths and ties, before a sweep is compiled for those
_WIDEST_BLOCK, _WIDEST_SHARED = 128, 1000  # entries of the Duals that one sample gets
_MOST_STEPS = 6000  # of paths that are computed for all samples, so that those need no sorting

Function = Callable[..., object]


def _sweep(entry: Entry, paths: Sequence[Path], mapped: Places) -> Sweep:
    known = entry.sweeps
    if (key := (mapped, *paths)) not in known:
        for stale in [other for other in [*known] if other[2:] and paths[1:]]:
            known.pop(stale, None)
        known[key] = Sweep(paths, mapped)
    return known[key]


def _together(entry: Entry, mapped: Places) -> Sweep | None:
    """The paths that samples take most, as far as they are short and their results are alike."""
    alone = {path: _sweep(entry, [path], mapped) for path in entry.paths}
    paths, size, first = list[Path](), 0, None
    for path in sorted(alone, key=lambda path: -alone[path].share):
        if layout := alone[path].layout:
            first, size = first or layout, size + path.size
            if not paths or (layout[:3] == first[:3] and size <= _MOST_STEPS):
                paths.append(path)
    return _sweep(entry, sorted(paths, key=lambda path: path.serial), mapped) if paths else None


def over_samples(
    compiled: Compiled, f: Function, samples: Samples, kwargs: dict[str, object]
) -> Results:
    def sample(row: int) -> Arguments:
        rows = [x[row] for x in samples.stacks]
        return Arguments((f, *samples.arguments(rows)), kwargs, closures=True)

    results, left = Results(samples.count), None
    if not samples.count:
        with np.errstate(all="ignore"):
            ones = [np.ones(x.shape[1:], x.dtype)[()] for x in samples.stacks]
            results.make_room(taken_out(f(*samples.arguments(ones), **kwargs))[1])
    elif samples.count >= _FEW and not (given := sample(0)).duals:
        entry, (arrays, mapped) = compiled.entry_for(given)[0], _with_stacks(given, samples)
        if entry and mapped and (sweep := _together(entry, mapped)):
            left = sweep.whole(arrays, results)
            compiled.repay(samples.count - left.size)
    first_sweep = samples.count - _LEARNING * (left is None)  # when so many are left
    if left is None or left.size == samples.count:
        results, left = (
            results if left is None else Results(samples.count),
            np.arange(samples.count),
        )
    swept: set[tuple[Path, int]] = set()
    while left.size:
        row, left = left.item(0), left[1:]
        if compiled.has_given_up:
            results.put_one(row, f(*samples.arguments([x[row] for x in samples.stacks]), **kwargs))
            continue
        results.put_one(row, compiled(given := sample(row)))
        if left.size > first_sweep and not given.duals:
            continue
        entry = compiled.entries.get(given.form)
        known = sorted(entry.paths, key=lambda path: path.serial) if entry else []
        if given.duals:
            known = known[: as_at_first(0 if _would_fill(given, samples) else len(known))]
        paths = [path for path in known if (path, len(path.accepted)) not in swept]
        is_due = (
            paths
            and left.size >= _FEW
            and not (given.duals and (state.watchers or not given.order))
        )
        if not (entry and is_due) or entry.state.change():
            continue
        swept.update((path, len(path.accepted)) for path in paths)
        arrays, mapped = _with_stacks(given, samples)
        sweeps = [_sweep(entry, [path], mapped) for path in paths if mapped]
        for sweep in sweeps if given.duals else sorted(sweeps, key=lambda sweep: -sweep.share):
            fits = left.size >= _FEW and sweep.layout and results.admits(sweep.layout)
            if fits and (given.duals or sweep.pays(left.size)):
                before, left = left.size, sweep(arrays, left, results)
                sweep.share = (before - left.size) / samples.count
                compiled.repay(before - left.size)
    return results


def _would_fill(given: Arguments, samples: Samples) -> bool:
    """Whether a sweep would fill in so much of a sparse tangent that a loop is quicker."""
    duals = given.duals.values()
    width = sum(x.size for x in duals)
    if any_compressed(samples.stacks):
        return width > _WIDEST_BLOCK
    return width > _WIDEST_SHARED and any_compressed(duals)


def _with_stacks(given: Arguments, samples: Samples) -> tuple[list[Array], Places]:
    """The leaves of a sample's arguments with stacks in the place of rows, and those places."""
    arrays, stacks = given.originals(), iter(samples.stacks)
    mapped = tuple([i for place in samples.places for i in given.places_of(place + 1)])
    if len(mapped) != len(samples.stacks):  # some of them hold no numbers
        return arrays, ()
    return [next(stacks) if i in mapped else x for i, x in enumerate(arrays)], mapped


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
        moved: list[Array] = [np.moveaxis(np.copy(lifted(y), "C"), 0, axis) for y, _ in outputs]
        return builders[0](iter(moved))
    current.take(start)
    return called(operator.call, (whole_call, *args), kwargs)
