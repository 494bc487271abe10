"""Taking the arrays out of arguments, results and callbacks, and putting others in their places."""

from __future__ import annotations

import enum
import functools
import inspect
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dualad._structs import is_struct
from dualad._structs.storage import dict_maker, make, make_dict, make_sequence, read
from dualad._structs.walk import ATOMS, has_fields

Maker = Callable[[list[Any]], Any]
Builder = Callable[[Iterator[Any]], Any]  # takes its leaves from the iterator

_DEEPEST = 12  # objects inside objects that are searched


class Node(NamedTuple):
    parts: Sequence[object]
    make: Maker  # the same with other parts
    form: object  # equal for nodes whose `make` does the same


def _record(x: object) -> Node:
    kind, fields = type(x), read(x)
    names = tuple(fields)
    return Node(
        [*fields.values()], lambda parts: make(kind, dict(zip(names, parts))), (kind, names)
    )


def data_node(x: Any) -> Node | None:
    """The parts of a container or a dataclass."""
    kind = type(x)
    if kind is tuple or kind is list:
        return Node(x, kind, kind)
    if issubclass(kind, dict):
        keys, maker = tuple(x), dict_maker(x)
        form = kind, keys, *map(type, keys), getattr(x, "default_factory", None)
        return Node([*x.values()], lambda parts: make_dict(maker, [*zip(keys, parts)]), form)
    if issubclass(kind, tuple | list) and not getattr(x, "__dict__", None):
        return Node(x, functools.partial(make_sequence, kind), kind)
    if is_struct(kind) or has_fields(x) or kind is types.SimpleNamespace:
        return _record(x)
    return None


def _function(f: types.FunctionType) -> Node | None:
    try:
        cells = [cell.cell_contents for cell in f.__closure__ or ()]
    except ValueError:  # a variable that has no value yet
        return None
    code, names, name = f.__code__, f.__globals__, f.__name__

    def remade(parts: list[Any]) -> types.FunctionType:
        defaults, keywords, attributes, *contents = parts
        closure = tuple(map(types.CellType, contents))
        made = types.FunctionType(code, names, name, defaults, closure)
        made.__kwdefaults__, made.__dict__ = keywords, attributes
        return made

    return Node([f.__defaults__, f.__kwdefaults__, vars(f), *cells], remade, (code, id(names)))


def any_node(x: Any) -> Node | None:
    """The parts of whatever can hold an array: closures and ordinary objects too."""
    kind = type(x)
    if hasattr(kind, "as_node"):
        return x.as_node()
    if kind is types.FunctionType:
        return _function(x)
    if kind is types.MethodType:
        return Node([x.__func__, x.__self__], lambda parts: types.MethodType(*parts), kind)
    if kind is functools.partial:
        parts = [x.func, x.args, x.keywords]
        return Node(parts, lambda p: functools.partial(p[0], *p[1], **p[2]), kind)
    if kind is slice:
        return Node([x.start, x.stop, x.step], lambda parts: slice(*parts), kind)
    if node := data_node(x):
        return node
    is_python = kind.__new__ is object.__new__ or inspect.isfunction(kind.__new__)
    if kind.__dictoffset__ and is_python and not isinstance(x, enum.Enum | type):
        return _record(x)
    return None


def taken_apart(
    tree: object,
    is_leaf: Callable[[object], bool],
    node_of: Callable[[object], Node | None] = any_node,
    other: Callable[[object], Builder | None] = lambda x: None,
) -> tuple[list[Any], Builder]:
    """The leaves of a tree, and what builds it anew around others, as it is now.

    `other` may say how to build what is neither a leaf nor a node. The rest is shared with the
    original, and so are objects with no leaf in them, other than containers and closures.
    """
    leaves: list[Any] = []
    entered: set[int] = set()
    empty: dict[int, object] = {}

    def visit(x: object, depth: int) -> Builder | None:
        if is_leaf(x):
            leaves.append(x)
            return next
        kind = type(x)
        if kind in ATOMS or id(x) in entered or id(x) in empty:
            return None
        if (node := node_of(x)) is None:
            return other(x)
        is_data = issubclass(kind, tuple | list | dict) or hasattr(kind, "as_node")
        if not is_data and depth > _DEEPEST:
            return None
        before, remake = len(leaves), node.make
        entered.add(id(x))
        builders = [visit(part, depth + (not is_data)) or same(part) for part in node.parts]
        entered.remove(id(x))
        if len(leaves) == before and not is_data and not _may_change(x, depth):
            empty[id(x)] = x
            return None
        return lambda given: remake([build(given) for build in builders])

    return leaves, visit(tree, 0) or same(tree)


def _may_change(x: object, depth: int) -> bool:
    """Whether this is a local function or a record, which its maker may go on to change."""
    if type(x) is types.FunctionType:
        return depth < 3 and "<locals>" in x.__qualname__
    return not depth and (hasattr(x, "tocoo") or has_fields(x))


def same(x: object) -> Builder:
    return lambda given: x


def is_numeric(x: object) -> bool:
    """Whether x is an array or a NumPy scalar that a buffer can hold."""
    return (type(x) is np.ndarray or issubclass(type(x), np.generic)) and x.dtype.kind in "biufc"  # type: ignore[attr-defined]
