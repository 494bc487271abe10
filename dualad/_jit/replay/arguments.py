"""What a program takes from a call's arguments, and the form that they must have."""

from __future__ import annotations

import enum
import functools
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from dualad._dual import Dual
from dualad._jit.trees import Node, any_node, data_node

_SCALARS = {float, complex, *(np.dtype(code).type for code in "?bhilqBHILQfdFD")}
_VALUES = {int, bool, str, bytes, range, types.NoneType, types.EllipsisType}
_MADE_AFRESH = types.MethodType, functools.partial, slice


def _node(x: object) -> Node | None:
    return any_node(x) if type(x) in _MADE_AFRESH else data_node(x)


def _is_leaf(x: Any) -> bool:
    kind = type(x)
    return (
        x.dtype.kind in "biufc"
        if kind is np.ndarray
        else kind in _SCALARS or issubclass(kind, Dual)
    )


class Arguments:
    """Calls with an equal `form` differ only in the numbers of their `leaves`.

    The form has the ids of the `objects`, whose contents count as state.
    """

    __slots__ = ("tree", "form", "leaves", "objects", "has_duals")

    def __init__(self, args: tuple[object, ...], kwargs: dict[str, object]) -> None:
        self.tree, self.has_duals = (args, kwargs), False
        self.leaves: list[Any] = []
        self.objects: list[object] = []
        form: list[object] = [*kwargs, *np.geterr().values()]
        self._visit((*args, *kwargs.values()) if kwargs else args, form)
        self.form = tuple(form)

    def _visit(self, parts: Iterable[Any], form: list[object]) -> None:
        for x in parts:
            kind = type(x)
            if kind is np.ndarray and x.dtype.kind in "biufc":
                self.leaves.append(x)
                form += (x.shape, x.strides, x.dtype)
            elif kind in _SCALARS:
                self.leaves.append(x)
                form.append(kind)
            elif kind in _VALUES or isinstance(x, enum.Enum | np.dtype):
                form += (kind, x)
            elif issubclass(kind, Dual):
                self.leaves.append(x)
                form.append(Dual)
                self.has_duals = True
            elif node := _node(x):
                form += (node.form, len(node.parts))
                self.objects.append(kind)
                self._visit(node.parts, form)
            else:
                form.append(id(x))
                self.objects.append(x)

    def is_unchanged(self) -> bool:
        """Whether the containers still hold the same things."""
        now = Arguments(*self.tree)
        return now.form == self.form and [*map(id, now.leaves)] == [*map(id, self.leaves)]

    def with_leaves(self, leaves: Iterable[object]) -> tuple[tuple[object, ...], dict[str, object]]:
        return _rebuilt(self.tree, iter(leaves))


def _rebuilt(x: Any, leaves: Iterator[object]) -> Any:
    if _is_leaf(x):
        return next(leaves)
    if type(x) in _VALUES or isinstance(x, enum.Enum | np.dtype) or not (node := _node(x)):
        return x
    return node.make([_rebuilt(part, leaves) for part in node.parts])
