"""The order of a loop's axes, and which of them goes into vectors."""

from __future__ import annotations

import functools
import math

from dualad._tangents.numeric import Shape

Axis = tuple[int, Shape]  # a length, and the stride of each view along it


@functools.lru_cache(maxsize=1024)
def nest(
    shape: Shape, strides: tuple[Shape, ...], lanes: int, is_scan: bool
) -> tuple[list[Axis], int]:
    """The axes from the outermost in, and the lanes for the last. A scan's first axis has one."""
    axes = [(length, tuple([own[i] for own in strides])) for i, length in enumerate(shape)]
    running = axes[0] if is_scan else None
    merged: list[Axis] = []
    for axis in sorted(axes, key=lambda axis: -sum(map(abs, axis[1]))):
        length, steps = axis
        is_free = merged and running is not axis and running is not merged[-1]
        if is_free and merged[-1][1] == tuple([length * step for step in steps]):
            axis = merged.pop()[0] * length, steps
        merged.append(axis)

    def cost(axis: Axis) -> float:
        """Of one entry, in the time that it takes to load a vector."""
        length, steps = axis
        if axis is running:
            return len(steps) + 4.0
        each = sum(1 if step in (0, 1) else 2 if step == -1 else 1.5 * lanes for step in steps)
        return (math.ceil(length / lanes) * (each + len(steps)) + 2 * len(steps)) / length

    inner = min(merged[::-1], key=cost)
    return [
        *[axis for axis in merged if axis is not inner],
        inner,
    ], 1 if inner is running else lanes
