"""What a program takes from a call's arguments, and the form that they must have."""

from __future__ import annotations

import enum
import functools
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from dualad._dual import Dual, plain
from dualad._dual.operands import interpreter_for
from dualad._jit.replay.effects import Codes, is_library
from dualad._jit.trees import Node, any_node, data_node
from dualad._tangents.numeric import Array
from dualad._transforms.options import Options
from dualad._transforms.transformed import Transformed

Named = list[tuple[str, object]]

_ARGUMENT = "an argument"
_SCALARS = {float, complex, *(np.dtype(code).type for code in "?bhilqBHILQfdFD")}
_VALUES = {int, bool, str, np.str_, bytes, range, types.NoneType, types.EllipsisType, Options}
_MADE_AFRESH = types.MethodType, functools.partial, slice, Transformed


def _node(x: object, closures: bool) -> Node | None:
    if isinstance(x, types.FunctionType):
        is_local = closures and "<" in x.__code__.co_qualname and not is_library(x.__globals__)
        return any_node(x) if is_local else None
    is_open = type(x) in _MADE_AFRESH or (closures and hasattr(type(x), "as_node"))
    return any_node(x) if is_open else data_node(x)


def copies(leaves: Iterable[Array]) -> list[Array]:
    """With the same strides."""

    def copy(x: np.ndarray) -> np.ndarray:
        ends = [stride * (n - 1) for stride, n in zip(x.strides, x.shape)]
        low, high = sum(end for end in ends if end < 0), sum(end for end in ends if end > 0)
        memory = np.zeros(high - low + x.itemsize, np.uint8)
        made = np.ndarray(x.shape, x.dtype, memory, -low, x.strides)
        made[...] = x
        return made

    return [copy(x) if type(x) is np.ndarray and x.size else x for x in leaves]


class Arguments:
    """Calls with an equal `form` differ only in the numbers of their `leaves`, which are plain.

    The form has the ids of the `objects`, whose contents count as state. With `closures`, a local
    function counts as a container, so that one which is made anew for each call keeps its form.
    `order` says how often the `duals` are differentiated, and is 0 if no step can take them.
    """

    def __init__(
        self, args: tuple[object, ...], kwargs: dict[str, object], closures: bool = False
    ) -> None:
        self.tree, self._closures, self.order = (args, kwargs), closures, 0
        self.leaves: list[Array] = []
        self.objects: Named = []
        self.duals: dict[int, Dual] = {}  # by their places among the leaves
        self.codes: Codes = {}
        self._starts: list[int] = []
        form: list[object] = [*kwargs, *np.geterr().values()]
        try:
            for arg in args if closures else ():
                self._starts.append(len(self.leaves))
                self._visit((arg,), form)
            self._starts.append(len(self.leaves))
            self._visit(kwargs.values() if closures else (*args, *kwargs.values()), form)
        except RecursionError:  # something holds itself
            self.leaves, self.duals, self._starts = [], {}, []
            self.objects = [(_ARGUMENT, x) for x in (*args, *kwargs.values())]
            form = [RecursionError, *kwargs, *[id(x) for _, x in self.objects]]
        if self.duals:
            duals = [*self.duals.values()]
            tags = {tag for x in duals for tag in x._tags()}
            if all(tag.order == 1 and not interpreter_for(tag, duals) for tag in tags):
                self.order = len(tags)
            form += (self.order, *self.duals)
        self.form = tuple(form)

    def _visit(self, parts: Iterable[Any], form: list[object], name: str = _ARGUMENT) -> None:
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
                if isinstance(x, enum.Enum):  # which may have attributes
                    self.objects.append((name, x))
            elif issubclass(kind, Dual):
                self.duals[len(self.leaves)], value = x, plain(x)
                self._visit([value if type(value) is np.ndarray else np.asarray(value)[()]], form)
            elif node := _node(x, self._closures):
                form += (node.form, len(node.parts))
                self.objects.append((name, kind))
                if kind is not types.FunctionType:
                    self._visit(node.parts, form, name)
                    continue
                self.codes[x.__code__], cells = x.__globals__, x.__code__.co_freevars
                names = [x.__name__] * (len(node.parts) - len(cells)) + [*cells]
                for own, part in zip(names, node.parts):
                    self._visit((part,), form, own)
            else:
                form.append(id(x))
                self.objects.append((name, x))

    def places_of(self, argument: int) -> range:
        """Those of a positional argument's leaves."""
        return range(*self._starts[argument : argument + 2]) if self._starts else range(0)

    def originals(self) -> list[Array]:
        return [self.duals.get(i, x) for i, x in enumerate(self.leaves)]

    def has_repeats(self) -> bool:
        ids = [id(x) for x in self.leaves if type(x) is np.ndarray]
        return len(set(ids)) < len(ids)

    def like(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Arguments:
        return Arguments(args, kwargs, self._closures)

    def is_unchanged(self) -> bool:
        """Whether the containers still hold the same things."""
        now = self.like(*self.tree)
        return now.form == self.form and [*map(id, now.originals())] == [*map(id, self.originals())]

    def with_leaves(self, leaves: Iterable[object]) -> tuple[tuple[Any, ...], dict[str, object]]:
        return self._rebuilt(self.tree, iter(leaves)) if self.leaves else self.tree

    def _rebuilt(self, x: Any, leaves: Iterator[object]) -> Any:
        kind = type(x)
        if (
            x.dtype.kind in "biufc"
            if kind is np.ndarray
            else kind in _SCALARS or issubclass(kind, Dual)
        ):
            return next(leaves)
        if kind in _VALUES or isinstance(x, enum.Enum | np.dtype):
            return x
        node = _node(x, self._closures)
        return node.make([self._rebuilt(part, leaves) for part in node.parts]) if node else x
