"""From a captured program to the kernels and calls that carry it out."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from dualad._jit.passes.delegating import delegated, laid_out
from dualad._jit.passes.fusing import Item, fused
from dualad._jit.passes.merging import lasting, merged
from dualad._jit.passes.pruning import pruned, without_last_copies
from dualad._jit.passes.sharing import Shared, shared
from dualad._jit.passes.simplifying import simplified
from dualad._jit.passes.splitting import (
    repays,
    with_long_axes,
    with_long_axes_inside,
    with_separate_parts,
)
from dualad._jit.program import Function, Program, Step


def scheduled(
    program: Program, is_native: Callable[[Function, tuple[np.dtype, ...]], bool], threads: bool
) -> Sequence[Item | Shared]:
    kept = {*program.inputs, *program.outputs, *program.checks}

    def tidied(steps: Sequence[Step]) -> list[Step]:
        return pruned(simplified(steps, kept), kept)

    steps = tidied(pruned(program.steps, kept))
    if waiting := lasting(steps):  # as what a loop computes anew at each turn waits for the adjoint
        steps = pruned([*merged(steps, kept, waiting)], kept)
    if len(more := [*delegated(steps, is_native)]) > len(steps):
        steps = tidied(more)
    if (split := with_long_axes(steps)) is not None:
        split = tidied(with_separate_parts(split, kept))
        steps = split if repays(split, steps) else steps
    steps = without_last_copies(
        with_long_axes_inside(steps, kept), {*program.outputs} - {*program.inputs}, kept
    )
    items = fused([*laid_out(steps)], program.checks, kept)
    return [*shared(items, program.checks, kept)] if threads else items
