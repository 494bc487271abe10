"""Lenient walks, which look inside whatever they know and leave everything else alone."""

import copy
import gc
import types
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from typing import Any

import numpy as np

from dualad._dual import Dual, DualArray, tags_on, varies
from dualad._structs.fields import is_struct
from dualad._structs.storage import dict_maker, make, make_dict, make_sequence, read
from dualad._tangents import Tag

ATOMS = frozenset({float, int, bool, str, bytes, complex, types.NoneType, np.float64})
_CONTAINERS = (list, tuple, dict, OrderedDict, defaultdict, Counter)
_FLAT_CONTAINERS = (set, deque, bytearray)
_OPAQUE = (np.ndarray, np.generic, str, float, int, type, types.ModuleType, types.FunctionType)


def has_fields(obj: object) -> bool:
    """Whether `obj` is an instance of a dataclass or an attrs class."""
    return hasattr(type(obj), "__dataclass_fields__") or hasattr(type(obj), "__attrs_attrs__")


def is_record(obj: object) -> bool:
    return is_struct(type(obj)) or has_fields(obj) or isinstance(obj, types.SimpleNamespace)


def _is_branch(obj: object) -> bool:
    return isinstance(obj, list | tuple | dict) or is_record(obj) or _maps_itself(obj)


def _maps_itself(obj: object) -> bool:
    """A class of ours that holds Duals, such as a sparse matrix, has `_map_leaves(visit)`."""
    return hasattr(type(obj), "_map_leaves")


def map_leaves(fn: Callable[[Any], object], tree: object) -> Any:
    """A rebuilt `tree`, with `fn` applied to every Dual and array. No hook runs."""
    if isinstance(tree, Dual | np.ndarray):
        return fn(tree)
    return _rebuild(tree, fn, _is_branch, copying=False)


def copy_containers(tree: object) -> object:
    """A copy of the lists, dicts and sets in `tree`. Arrays and other objects are shared."""
    return _rebuild(tree, lambda x: x, lambda obj: type(obj) in _CONTAINERS, copying=True)


def copy_data(tree: object) -> Any:
    """A copy of the arrays, containers and structs in `tree`, which is safe to write to."""
    return _rebuild(tree, copy.copy, _is_branch, copying=True)


def _rebuild(
    tree: object, on_array: Callable[[Any], object], enters: Callable[[Any], bool], copying: bool
) -> object:
    """With `copying`, sets and their kin are copied, and a cycle leads to the original."""
    active: set[int] = set()

    def visit(x: Any) -> Any:
        if type(x) in ATOMS:
            return x
        if isinstance(x, Dual | np.ndarray):
            return on_array(x)
        if not enters(x):
            return copy.copy(x) if copying and type(x) in _FLAT_CONTAINERS else x
        if id(x) in active:
            if copying:
                return x
            raise ValueError(
                f"This {type(x).__name__} contains itself, and a cycle cannot be copied as a tree. "
                "Replace the reference that leads back to it with an index or a key."
            )
        active.add(id(x))
        if isinstance(x, dict):
            result = make_dict(dict_maker(x), [(key, visit(item)) for key, item in x.items()])
        elif isinstance(x, list | tuple):
            result = make_sequence(type(x), [visit(item) for item in x])
            if getattr(x, "__dict__", None):
                vars(result).update(visit(vars(x)))
        elif _maps_itself(x):
            result = x._map_leaves(visit)
        else:
            result = make(type(x), {name: visit(item) for name, item in read(x).items()})
        active.remove(id(x))
        return result

    return visit(tree)


def find_duals(tree: object) -> list[Dual]:
    """Every Dual that `map_leaves` would meet, and those inside object arrays."""
    return [x for x in _find(tree) if isinstance(x, Dual)]


def holds_varying(tree: object) -> bool:
    return any(map(varies, _find(tree)))


def find_arrays(tree: object) -> list[Any]:
    """Every array of numbers that `map_leaves` would meet, plain or Dual."""
    return [x for x in _find(tree) if isinstance(x, np.ndarray | DualArray)]


def _find(tree: object) -> list[Any]:
    found: list[Any] = []
    seen: dict[int, Any] = {}
    stack = [tree]
    while stack:
        x = stack.pop()
        if type(x) in ATOMS or id(x) in seen:
            continue
        if isinstance(x, Dual) or (isinstance(x, np.ndarray) and x.dtype != object):
            found.append(x)
            continue
        if isinstance(x, np.ndarray):
            items = list(x.flat)
        elif isinstance(x, dict):
            items = list(x.values())
        elif isinstance(x, list | tuple):
            items = [*x, *getattr(x, "__dict__", {}).values()]
        elif is_record(x) or _maps_itself(x):
            items = list(read(x).values())
        else:
            continue
        seen[id(x)] = x
        stack += reversed(items)
    return found


def refuse_hidden(tree: object, who: str, tag: Tag | None = None) -> None:
    """Refuse a Dual a few references deep in an object that `map_leaves` cannot rebuild."""
    level = [tree]
    seen: set[int] = set()
    for _ in range(6):
        level = [x for x in level if not isinstance(x, _OPAQUE) and id(x) not in seen]
        seen.update(map(id, level))
        if any(varies(x) and (tag is None or tag in tags_on(x)) for x in level):
            raise TypeError(
                f"{who} cannot reach a Dual inside an object that it does not know how to rebuild. "
                "Use a tuple, list, dict or dataclass, or call stop_gradient on the attribute."
            )
        level = gc.get_referents(*(x for x in level if not isinstance(x, Dual)))
