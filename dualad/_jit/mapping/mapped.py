"""A function over samples. Those that no path takes are called one by one, and so teach new paths."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from dualad._jit.capture.array import Captured, lifted
from dualad._jit.capture.calls import called, is_captured
from dualad._jit.capture.recorder import recorder
from dualad._jit.derive.subprograms import over_rows
from dualad._jit.mapping.samples import Results, Samples
from dualad._jit.mapping.sweeps import Sweep, can_sweep
from dualad._jit.program import Kind, whole, writes
from dualad._jit.replay.arguments import Arguments
from dualad._jit.replay.capturing import is_number
from dualad._jit.replay.compiled import Compiled
from dualad._jit.replay.paths import Path
from dualad._jit.trees import data_node, taken_apart

_FEW = 6  # samples that are quicker one by one

Function = Callable[..., object]


def over_samples(
    compiled: Compiled, f: Function, samples: Samples, kwargs: dict[str, object]
) -> Results:
    def sample(rows: list[object]) -> Arguments:
        return Arguments((f, *samples.arguments(rows)), kwargs, closures=True)

    results, left = Results(samples.count), np.arange(samples.count)
    stacks, swept = samples.stacks, set[tuple[Path, int]]()
    if not samples.count:
        with np.errstate(all="ignore"):
            ones = [np.ones(x.shape[1:], x.dtype)[()] for x in stacks]
            results.require_form(compiled.run(sample(ones)))
    while left.size:
        row, left = left.item(0), left[1:]
        if compiled.has_given_up:
            results.put_tree(row, f(*samples.arguments([x[row] for x in stacks]), **kwargs))
            continue
        given = sample(rows := [x[row] for x in stacks])
        results.put_tree(row, compiled(given))
        entry = compiled.entries.get(given.form)
        if not entry or not entry.paths or not compiled.can_replay(given) or left.size < _FEW:
            continue
        for path in sorted(entry.paths, key=lambda path: -path.share):
            if (path, len(path.accepted)) not in swept and left.size >= _FEW:
                swept.add((path, len(path.accepted)))
                if can_sweep(path) and not entry.state.change():
                    before, left = left.size, _sweep(path, given, rows, samples, left, results)
                    path.share = (before - left.size) / samples.count
                    compiled.repay(before - left.size)
    return results


def _sweep(
    path: Path,
    given: Arguments,
    rows: list[object],
    samples: Samples,
    left: np.ndarray,
    results: Results,
) -> np.ndarray:
    assert path.piece is not None
    arrays, stacks = given.originals(), dict(zip(map(id, rows), samples.stacks))
    mapped = tuple([i for i, x in enumerate(arrays) if id(x) in stacks])
    if len(mapped) != len(rows) or len(stacks) != len(rows):
        return left  # NumPy's own True or False stands in several places
    blanks = [np.zeros(y.shape, y.dtype) for y in path.piece.plain.outputs]
    if not results.admits(path.result(blanks, (), {})):
        return left
    return Sweep(path, [stacks.get(id(x), x) for x in arrays], mapped, results).run(left)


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
