"""A copy of a function in which the Duals that it closes over are replaced, as by their values.

The copy stands for the function only while neither has changed what it holds, so whoever calls it
asks `is_current` afterwards. Duals that are out of reach stay, and the copy works with them.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from types import CellType, CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

from dualad._dual import Dual, DualArray, tags_on, value_of
from dualad._dual.array import cell_of
from dualad._structs.storage import make, make_sequence, read
from dualad._structs.walk import ATOMS
from dualad._tangents import Tag
from dualad._tangents.numeric import Array

_DEPTH = 16  # references from the function to a Dual; each closure on the way takes three
REFERENCES = 20_000  # the most that a search follows: a closure may reach a whole program
_ENGINE = "dualad._tangents", "dualad._dual"
_LIBRARIES = "dualad", "numpy", "scipy"


class Detached:
    """The search follows at most `budget` references. With `globals_too` it looks into those that
    a function names, and the copy then misses what is assigned to them later."""

    def __init__(
        self,
        function: Any,
        budget: int = REFERENCES,
        replace: Callable[[Array], Array] = value_of,
        globals_too: bool = False,
    ) -> None:
        self.tags: set[Tag] = set()  # of the Duals that were replaced
        self.is_whole = True  # whether the budget was enough
        self._budget, self._replace, self._globals_too = budget, replace, globals_too
        self._copies: dict[int, tuple[object, object]] = {}
        self._watched: list[tuple[object, Sequence[object]]] = []
        self.function = self._copy(function, _DEPTH)

    def is_current(self) -> bool:
        return all(_same(_parts(holder), parts) for holder, parts in self._watched)

    def _copy(self, x: object, depth: int) -> Any:
        if type(x) in ATOMS or not depth:
            return x
        if id(x) not in self._copies:
            self._copies[id(x)] = x, x  # what a cycle leads back to
            self._copies[id(x)] = (
                x,
                self._value(x) if isinstance(x, Dual) else self._holder(x, depth),
            )
        return self._copies[id(x)][1]

    def _value(self, x: Dual) -> object:
        if not tags_on(x):
            return x
        self.tags.update(tags_on(x))
        value = self._replace(x)
        if isinstance(x, DualArray) and self._replace is value_of:
            value = value.view()  # a write would change the value and leave the tangent
            value.flags.writeable = False
            self._watched.append((x, _parts(x)))
        return value

    def _holder(self, x: Any, depth: int) -> object:
        count = len(x) if type(x) in (list, tuple, dict) else len(_parts(x))
        if count > self._budget:
            self.is_whole = False
            return x
        self._budget -= count
        parts = _parts(x)
        copies = [self._copy(part, depth - 1) for part in parts]
        if self._globals_too and type(x) is FunctionType:
            names = x.__globals__
            if names.get("__name__", "").partition(".")[0] not in _LIBRARIES:
                used = {name: names[name] for name in _names(x.__code__) & names.keys()}
                if (own := self._copy(used, depth - 1)) is not used:
                    x, parts = FunctionType(x.__code__, names | own, closure=x.__closure__), ()
        if _same(copies, parts):
            return x
        if hasattr(x, "_map_leaves"):  # a sparse matrix, whose value is one of SciPy's
            self._watched.append((x, parts))
            return x._map_leaves(self._replace)
        copy = _rebuilt(x, copies)
        if not isinstance(x, tuple | FunctionType | MethodType | functools.partial):
            self._watched += [(x, parts), (copy, _parts(copy))]
        return copy


def _names(code: CodeType) -> set[str]:
    inner = (_names(x) for x in code.co_consts if type(x) is CodeType)
    return set(code.co_names).union(*inner)


def _same(a: Sequence[object], b: Sequence[object]) -> bool:
    return len(a) == len(b) and all(map(operator.is_, a, b))


def _parts(x: Any) -> Sequence[object]:
    """What x refers to, if it is of a kind that can be copied."""
    kind = type(x)
    if kind is CellType:
        try:
            return (x.cell_contents,)
        except ValueError:  # a variable that has no value yet
            return ()
    if kind is FunctionType:
        return x.__closure__, x.__defaults__, x.__kwdefaults__
    if kind is MethodType:
        return x.__func__, x.__self__
    if kind is functools.partial:
        return x.func, x.args, x.keywords
    if kind in (list, tuple) or (isinstance(x, tuple) and hasattr(kind, "_fields")):
        return tuple(x)
    if kind is dict:
        return tuple(x.values())
    if kind is DualArray:
        return (cell_of(x).version,)
    return tuple(read(x).values()) if kind is SimpleNamespace or _is_ordinary(kind) else ()


def _is_ordinary(kind: type) -> bool:
    """Whether an instance is no more than its attributes."""
    made_by_object = kind.__new__ is object.__new__ and not hasattr(kind, "__del__")
    return made_by_object and not kind.__module__.startswith(_ENGINE)


def _rebuilt(x: Any, parts: list[Any]) -> object:
    kind = type(x)
    if kind is CellType or kind is MethodType:
        return kind(*parts)
    if kind is FunctionType:
        copy = FunctionType(x.__code__, x.__globals__, x.__name__, parts[1], parts[0])
        copy.__kwdefaults__, copy.__dict__ = parts[2], x.__dict__
        return copy
    if kind is functools.partial:
        return functools.partial(parts[0], *parts[1], **parts[2])
    if isinstance(x, list | tuple):
        return make_sequence(kind, parts)
    return dict(zip(x, parts)) if kind is dict else make(kind, dict(zip(read(x), parts)))
