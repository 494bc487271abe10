"""The results of all samples, as `np.stack` would join them leaf by leaf."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from dualad._dual import Dual, constant, operand, plain
from dualad._jit.mapping.samples import is_array
from dualad._jit.replay.arguments import Arguments
from dualad._jit.replay.capturing import is_number
from dualad._jit.trees import Builder, data_node, taken_apart
from dualad._tangents.numeric import Array, Shape


class Layout(NamedTuple):
    """Of one sample's result."""

    form: Hashable
    shapes: list[Shape]
    dtypes: list[np.dtype]
    build: Builder


def taken_out(tree: object) -> tuple[list[Array], Layout]:
    leaves, build = taken_apart(tree, is_array, data_node)
    leaves = [x if is_number(x) else operand(x) for x in leaves]
    form: Hashable = None
    if build is not next:
        skeleton = Arguments((build(iter([0.0] * len(leaves))),), {})
        form = skeleton.form[len(np.geterr()) :]
        for _, x in skeleton.objects:
            if not isinstance(x, type):
                raise TypeError(f"vmap can stack only numbers and arrays, not {type(x).__name__}.")
    values = [np.asarray(plain(x)) for x in leaves]
    return leaves, Layout(form, [x.shape for x in values], [x.dtype for x in values], build)


def _as_items(array: np.ndarray) -> np.ndarray:
    """With each row as one item, which NumPy moves several times as quickly."""
    return array.reshape(len(array), -1).view((np.void, array[0].nbytes))[:, 0]


class Results:
    def __init__(self, count: int) -> None:
        self._count = count
        self._layout: Layout | None = None
        self._arrays: list[np.ndarray] = []
        self._duals: list[list[tuple[np.ndarray, Array]]] = []

    def admits(self, layout: Layout) -> bool:
        """Whether results like this can be stored with no error and no change of dtype."""
        is_alike = self._layout is not None and layout[:2] == self._layout[:2]
        return is_alike and all(
            np.can_cast(d, x.dtype) for d, x in zip(layout.dtypes, self._arrays)
        )

    def make_room(self, layout: Layout, arrays: list[np.ndarray] | None = None) -> None:
        """The first time, the `arrays` may be given."""
        if self._layout is None:
            self._layout, self._duals = layout, [[] for _ in layout.shapes]
            self._arrays = arrays or [
                np.empty((self._count, *s), d) for s, d in zip(layout.shapes, layout.dtypes)
            ]
        if layout.form != self._layout.form:
            raise ValueError("vmap cannot stack results whose containers differ between samples.")
        for i, (array, shape, dtype) in enumerate(zip(self._arrays, layout.shapes, layout.dtypes)):
            if shape != array.shape[1:]:
                raise ValueError(
                    f"vmap cannot stack results of shapes {array.shape[1:]} and {shape}."
                )
            if dtype != array.dtype:
                with np.errstate(all="ignore"):  # of the rows that have no result yet
                    self._arrays[i] = array.astype(np.promote_types(array.dtype, dtype), copy=False)

    def put_one(self, row: int, tree: object) -> None:
        leaves, layout = taken_out(tree)
        self.make_room(layout)
        for array, duals, x in zip(self._arrays, self._duals, leaves):
            array[row] = plain(x)
            if isinstance(x, Dual):
                duals.append((np.array([row]), x[None].copy()))

    def put(self, rows: np.ndarray, stacks: Sequence[Array]) -> None:
        """For rows in ascending order, and a layout that is admitted."""
        is_run = rows[-1] - rows[0] < len(rows)
        for array, duals, x in zip(self._arrays, self._duals, stacks):
            if isinstance(x, Dual):
                duals.append((rows, x))
            if is_run:
                array[rows[0] : rows[-1] + 1] = plain(x)
            elif array.size:
                _as_items(array)[rows] = _as_items(np.ascontiguousarray(plain(x), array.dtype))

    def stacked(self, axis: int) -> object:
        assert self._layout is not None
        wholes = map(_whole, self._arrays, self._duals)
        return self._layout.build(np.moveaxis(x, 0, axis) if axis else x for x in wholes)


def _whole(array: np.ndarray, duals: list[tuple[np.ndarray, Array]]) -> Array:
    if not duals:
        return array
    rows, stacks = zip(*duals)
    whole = constant(array)
    whole[np.concatenate(rows)] = np.concatenate(stacks)
    return whole
