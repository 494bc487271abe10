"""The samples of a call, and the stack of their results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualad._dual import Dual, constant, operand, plain
from dualad._jit.replay.arguments import Arguments
from dualad._jit.replay.capturing import is_number
from dualad._jit.trees import Builder, data_node, taken_apart
from dualad._tangents.numeric import Array

Axes = int | None | Sequence[int | None]
Rows = slice | np.ndarray


def _is_array(x: object) -> bool:
    """A Series too, or anything else that NumPy can read."""
    return is_number(x) or (hasattr(type(x), "__array__") and data_node(x) is None)


class Samples:
    """`stacks` are the mapped leaves of the arguments, each with its samples along the first axis."""

    def __init__(self, args: tuple[object, ...], in_axes: Axes) -> None:
        axes = in_axes if isinstance(in_axes, Sequence) else [in_axes] * len(args)
        if len(axes) != len(args):
            raise ValueError(
                f"in_axes has {len(axes)} entries, but there are {len(args)} arguments."
            )
        self.stacks: list[Array] = []
        self._builders: list[Builder] = []
        for place, (arg, axis) in enumerate(zip(args, axes)):
            leaves, build = taken_apart(arg, lambda x: axis is not None and _is_array(x), data_node)  # noqa: B023
            self._builders.append(build if leaves else lambda given, arg=arg: arg)  # type: ignore[misc]
            for x in leaves:
                x = x if is_number(x) else np.asarray(x)
                x = operand(x) if type(x) is np.ndarray and x.dtype == object else x
                if not -np.ndim(x) <= axis < np.ndim(x):  # type: ignore[operator]
                    raise ValueError(
                        f"Argument {place} holds something of shape {np.shape(x)}, which has no axis "
                        f"{axis}. Pass an array, or None in in_axes for what all samples share."
                    )
                self.stacks.append(np.moveaxis(x, axis, 0) if axis else x)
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


class Results:
    """What `np.stack` would make of each leaf."""

    def __init__(self, count: int) -> None:
        self._count, self._form = count, None
        self._arrays: list[np.ndarray] = []
        self._duals: list[list[tuple[Rows | int, Array]]] = []
        self._build: Callable[[Any], object] = next

    def put_tree(self, row: int, tree: object) -> None:
        self.put(row, self.require_form(tree))

    def require_form(self, tree: object) -> list[Array]:
        """The leaves of one sample's result."""
        leaves, build = taken_apart(tree, _is_array, data_node)
        leaves = [
            x if is_number(x) and getattr(x, "dtype", 0) != object else operand(x) for x in leaves
        ]
        skeleton = Arguments((build(iter([0.0] * len(leaves))),), {})
        for x in skeleton.objects:
            if not isinstance(x, type):
                raise TypeError(
                    f"vmap stacks numbers and arrays, and cannot stack a {type(x).__name__}."
                )
        if self._form is None:
            self._form, self._build = skeleton.form, build
            self._duals = [[] for _ in leaves]
            self._arrays = [
                np.empty((self._count, *np.shape(x)), np.result_type(plain(x))) for x in leaves
            ]
        if skeleton.form != self._form:
            raise ValueError(
                "vmap cannot stack results whose containers differ from sample to sample."
            )
        for i, (array, x) in enumerate(zip(self._arrays, map(plain, leaves))):
            if np.shape(x) != array.shape[1:]:
                raise ValueError(
                    f"vmap cannot stack results of shapes {array.shape[1:]} and {np.shape(x)}."
                )
            with np.errstate(all="ignore"):
                self._arrays[i] = array.astype(np.result_type(array, np.result_type(x)), copy=False)
        return leaves

    def admits(self, tree: object) -> bool:
        """Whether results like this one can be stored with no change of form or dtype."""
        leaves, build = taken_apart(tree, _is_array, data_node)
        return Arguments((build(iter([0.0] * len(leaves))),), {}).form == self._form and all(
            x.shape == array.shape[1:] and np.can_cast(x.dtype, array.dtype)
            for x, array in zip(leaves, self._arrays)
        )

    def put(self, rows: Rows | int, leaves: Sequence[Array]) -> None:
        """For results whose form has been required."""
        for array, duals, x in zip(self._arrays, self._duals, leaves):
            if isinstance(x, Dual):
                duals.append((rows, x.copy()))
            array[rows] = plain(x)

    def stacked(self, axis: int) -> object:
        return self._build(
            np.moveaxis(x, 0, axis) if axis else x
            for x in map(self._whole, self._arrays, self._duals)
        )

    def _whole(self, array: np.ndarray, duals: list[tuple[Rows | int, Array]]) -> Array:
        if not duals:
            return array
        rows = [
            np.atleast_1d(np.arange(self._count)[at] if type(at) is slice else at)
            for at, _ in duals
        ]
        whole = constant(array)
        whole[np.concatenate(rows)] = np.concatenate(
            [x.reshape(len(at), *array.shape[1:]) for at, (_, x) in zip(rows, duals)]
        )
        return whole
