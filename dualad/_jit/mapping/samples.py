"""The samples of a call: what the mapped arguments have along their axes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dualad._dual import operand
from dualad._jit.replay.capturing import is_number
from dualad._jit.trees import Builder, data_node, same, taken_apart
from dualad._tangents.numeric import Array

Axes = int | None | Sequence[int | None]


def is_array(x: object) -> bool:
    """A Series too, or anything else that NumPy can read."""
    return is_number(x) or (hasattr(type(x), "__array__") and data_node(x) is None)


def _stack(leaf: Array, axis: int, place: int) -> Array:
    x = leaf if is_number(leaf) else np.asarray(leaf)
    x = operand(x) if type(x) is np.ndarray and x.dtype == object else x
    if not -np.ndim(x) <= axis < np.ndim(x):
        raise ValueError(
            f"Argument {place} holds something of shape {np.shape(x)}, which has no axis {axis}. "
            "Pass an array, or None in in_axes for what all samples share."
        )
    return np.moveaxis(x, axis, 0) if axis else x


class Samples:
    """`stacks` are the mapped leaves, each with its samples along the first axis."""

    def __init__(self, args: tuple[object, ...], in_axes: Axes) -> None:
        axes = in_axes if isinstance(in_axes, Sequence) else [in_axes] * len(args)
        if len(axes) != len(args):
            raise ValueError(
                f"in_axes has {len(axes)} entries, but there are {len(args)} arguments."
            )
        self.stacks: list[Array] = []
        self.places = [place for place, axis in enumerate(axes) if axis is not None]
        self._builders: list[Builder] = []
        for place, (arg, axis) in enumerate(zip(args, axes)):
            if axis is None:
                self._builders.append(same(arg))
                continue
            leaves, build = taken_apart(arg, is_array, data_node)
            self._builders.append(build)
            self.stacks += [_stack(x, axis, place) for x in leaves]
        lengths = [*dict.fromkeys(map(len, self.stacks))]
        if len(lengths) != 1:
            found = f"have lengths {' and '.join(map(str, lengths))}" if lengths else "are missing"
            raise ValueError(
                f"vmap needs axes of one length, but those that in_axes names {found}."
            )
        self.count = lengths[0]

    def arguments(self, rows: Sequence[object]) -> tuple[object, ...]:
        """With these in place of the stacks."""
        given = iter(rows)
        return tuple([build(given) for build in self._builders])
