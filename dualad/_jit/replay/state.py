"""What a function can read by name, as it is now: globals, closures, attributes and contents."""

from __future__ import annotations

import builtins
import collections
import concurrent.futures
import contextlib
import contextvars
import dataclasses
import decimal
import dis
import enum
import functools
import itertools
import logging
import operator
import os
import pickle
import re
import sys
import threading
import types
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from dualad._dual import Dual
from dualad._jit.native.host import have_same_bytes
from dualad._jit.replay.effects import (
    READS_FIELDS,
    Codes,
    is_installed,
    is_library,
    shared_generator,
)
from dualad._structs import is_struct
from dualad._structs.walk import has_fields

_NUMBERS = int, float, complex, str, bytes, np.number, np.bool_
_ATOMS = {int, float, complex, bool, str, bytes, types.NoneType, np.float64}
_SETTLED = (
    *(*_NUMBERS, range, np.dtype, np.ufunc, types.CodeType, types.GenericAlias),
    *(types.MemberDescriptorType, types.GetSetDescriptorType, concurrent.futures.Executor),
)
_OPEN = types.SimpleNamespace, enum.Enum  # all of whose state is in their attributes
_WRAPPED = "__self__", "__func__", "__wrapped__", "fget", "func", "args", "keywords", "mapping"
_ANY_NAME = {"getattr", "vars", "__dict__", "globals", "eval", "attrgetter", "deepcopy"}
_NO_ATTRIBUTES: dict[str, object] = {}


class _Copy(bytearray):
    """It compares itself to an array's memory in one call of `memcmp`."""


_copies = weakref.WeakValueDictionary[int, _Copy]()  # by the array's id


def _memory(array: np.ndarray) -> memoryview:
    return np.ravel(array, "K").view(np.uint8).data


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, str) and constant.isidentifier():
            yield constant


@functools.lru_cache(maxsize=4096)
def _variables_in(code: types.CodeType) -> set[str]:
    """Its globals and the modules that it imports, without the names of attributes."""
    steps = dis.get_instructions(code)
    return {step.argval for step in steps if step.opname.endswith(("_GLOBAL", "_GLOBALS", "_NAME"))}


def _reads_any_name(code: types.CodeType) -> bool:
    is_matching = dis.opmap["MATCH_CLASS"] in code.co_code[::2]
    return is_matching or not _ANY_NAME.isdisjoint(code.co_names) or "copy" in _variables_in(code)


def _tests_identity(code: types.CodeType) -> bool:
    """Whether it has an `is` between two variables."""
    pairs = itertools.pairwise(step.opname for step in dis.get_instructions(code))
    return any(b == "IS_OP" and a not in ("LOAD_CONST", "LOAD_GLOBAL") for a, b in pairs)


def _words_in(code: types.CodeType) -> list[str]:
    """What it may mean if globals are looked up for it, as in `frame.query("a > @limit")`."""
    texts = [constant for constant in code.co_consts if isinstance(constant, str)]
    return [*code.co_names, *re.findall(r"\w+", " ".join(texts))]


def _with_inner(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _with_inner(constant)


def _module_of(kind: type) -> Mapping[str, object]:
    return getattr(sys.modules.get(kind.__module__), "__dict__", {})


def _pickled(x: Any) -> bytes | None:
    with contextlib.suppress(Exception):
        return pickle.dumps(x)
    with contextlib.suppress(Exception):
        return memoryview(x).tobytes()
    return None


def _attributes(x: object) -> dict[str, object]:
    try:
        return object.__getattribute__(x, "__dict__")
    except AttributeError:
        return _NO_ATTRIBUTES


class _Walk:
    """Everything is noted with the name of the variable that leads to it."""

    def __init__(self, roots: Iterable[tuple[str, object]], codes: Codes) -> None:
        self.getters: list[tuple[str, Callable[[], object]]] = []
        self.sized: list[tuple[str, Collection[object]]] = []
        self.containers: list[tuple[str, Collection[object]]] = []
        self.arrays: list[tuple[str, np.ndarray]] = []
        self.hidden: list[tuple[str, object]] = []  # objects that show their state only to pickle
        self.stream: str | None = None
        self.has_duals, self.codes = False, dict(codes)
        self._names = {name for code in codes for name in _names_in(code)}
        own = {code for code, names in codes.items() if not is_installed(names)}
        self._own_names = {name for code in own for name in code.co_names}
        self._any_name = any(map(_reads_any_name, own))
        self._left = collections.deque(roots)
        is_indirect = "f_globals" in self._names or any("modules" in code.co_names for code in own)
        read = {
            (id(names), name): names
            for code, names in codes.items()
            for name in (_words_in if is_indirect and code in own else _variables_in)(code)
            if name in names or (code in own and name in vars(builtins))
        }
        for (_, name), names in read.items():
            self._entries(names, [name], None)
        for code, names in codes.items():
            if code in own and {"globals", "eval"} & {*code.co_names}:
                self._entries(names, [name for name in names if not name.startswith("_")], None)
        imported = {name for code in own for name in _variables_in(code) if name in sys.modules}
        self._left += [(name, sys.modules[name]) for name in imported]  # perhaps inside a function
        self._left += [("os.environ", os.environ)] if "getenv" in self._names else []
        seen: dict[int, object] = {}
        while self._left:
            label, x = self._left.popleft()
            if type(x) not in _ATOMS and id(x) not in seen:
                seen[id(x)] = x
                self._visit(label, x)

    def _watch(self, label: str, getter: Callable[[], object]) -> None:
        self.getters.append((label, getter))
        self._left.append((label, getter()))

    def _entries(
        self, space: Mapping[str, object], names: Iterable[str], owner: str | None
    ) -> None:
        for name in names:
            label = name if owner is None or " " in owner else f"{owner}.{name}"
            self._watch(label, functools.partial(space.get, name))

    def _contents(self, label: str, items: Collection[object], can_change: bool = True) -> None:
        if can_change:
            self.containers.append((label, items))
        self._left += [(label, item) for item in items if type(item) not in _ATOMS]

    def _visit(self, label: str, x: Any) -> None:
        kind = type(x)
        if x is decimal or x is decimal.Decimal or kind is decimal.Decimal:
            self.getters.append(("the decimal context", _decimal_rules))
        if issubclass(kind, enum.Enum):  # which may be a number too
            self._object(label, x)
        elif issubclass(kind, _SETTLED) or x is shared_generator():
            return
        elif issubclass(kind, Dual):
            self.has_duals = True
        elif kind is dict and "__builtins__" in x:  # globals, which count name by name
            return
        elif kind is types.FunctionType:
            self._function(label, x)
        elif issubclass(kind, types.ModuleType):
            self._module(label, vars(x))
        elif issubclass(kind, type):
            self._class(x)
        elif issubclass(kind, logging.Logger):
            self._watch(label, x.getEffectiveLevel)
        elif kind is contextvars.ContextVar:
            self._watch(label, functools.partial(x.get, None))
        elif issubclass(kind, weakref.ref):
            self._watch(label, x)
        elif issubclass(kind, threading.local):  # another thread has other attributes
            for name in self._names:
                self._watch(f"{label}.{name}", functools.partial(_local, x, name))
            self._class(kind)
        elif kind is memoryview:
            self.arrays.append((label, np.asarray(x)))
        elif hasattr(kind, "__next__"):
            is_output = getattr(x, "mode", None) in ("w", "a")  # whose use is seen as it happens
            self.stream = self.stream or (None if is_output else label)
        else:
            self._object(label, x)

    def _function(self, label: str, f: types.FunctionType) -> None:
        cells = zip(f.__code__.co_freevars, f.__closure__ or ())
        getters = [(n, functools.partial(_content, cell)) for n, cell in cells]
        if is_library(f.__globals__):  # it may hold a function of the user's
            self._left += [(label, getter()) for _, getter in getters]
            return
        if not is_installed(f.__globals__):
            self.codes |= dict.fromkeys(_with_inner(f.__code__), f.__globals__)
        for name, getter in getters:
            self._watch(name, getter)
        for name in "__code__", "__defaults__", "__kwdefaults__":
            if getattr(f, name):
                self._watch(f.__name__, functools.partial(getattr, f, name))
        self.sized.append((f.__name__, vars(f)))
        self._entries(vars(f), self._names & vars(f).keys(), f.__name__)

    def _module(self, label: str, space: dict[str, object]) -> None:
        is_whole = self._any_name and not is_library(space) and not is_installed(space)
        if is_whole:
            self.sized.append((label, space))
        for name in [n for n in space if n[0] != "_"] if is_whole else self._names & space.keys():
            if not is_library(space):
                self._entries(space, [name], label)
            elif (space["__name__"], name) in (("os", "environ"), ("sys", "argv")):
                self._left.append((f"{label}.{name}", space[name]))
            elif name in self._own_names:  # which a test may patch
                self.getters.append((f"{label}.{name}", functools.partial(space.get, name)))
                if isinstance(space[name], types.ModuleType):
                    self._left.append((f"{label}.{name}", space[name]))

    def _class(self, kind: type) -> None:
        for base in kind.__mro__:
            if base.__module__ != "builtins" and not is_library(_module_of(base)):
                space, names = vars(base), self._names | {"__call__"}
                self.sized.append((base.__name__, space))
                names |= {code.co_name for code in self.codes}
                self._entries(
                    space,
                    [n for n in space if n in names or (self._any_name and n[:2] != "__")],
                    base.__name__,
                )

    def _object(self, label: str, x: Any) -> None:
        kind = type(x)
        space = _attributes(x)
        module = _module_of(kind)
        if issubclass(kind, np.ndarray) and not x.dtype.hasobject:
            self.arrays.append((label, x))
        elif issubclass(kind, np.ndarray):
            self._contents(label, _Entries(x))
        elif issubclass(kind, dict | types.MappingProxyType):
            self._contents(label, x.keys())
            self._contents(label, x.values())
        elif issubclass(kind, list | tuple | set | frozenset | collections.deque):
            self._contents(label, x, not issubclass(kind, tuple | frozenset))
        elif is_library(module) and (
            wrapped := [name for name in _WRAPPED if hasattr(kind, name) or name in space]
        ):
            self._left += [(label, getattr(x, name)) for name in wrapped]
        elif kind.__new__ is not object.__new__ and not issubclass(kind, _OPEN):
            self.hidden.append((label, x))
        slots = [
            name
            for base in kind.__mro__
            for name, member in vars(base).items()
            if isinstance(member, types.MemberDescriptorType) and "__slots__" in vars(base)
        ]
        if kind.__module__.startswith("dualad._"):  # such as a transform, which keeps no state
            parts = [] if kind.__module__.startswith("dualad._jit") else space.values()
            self._left += [(label, part) for part in parts]
            return
        is_whole = is_library(module) or is_installed(module) or has_fields(x)
        if _is_plain_record(kind):
            is_whole = READS_FIELDS in self.codes or not _ANY_NAME.isdisjoint(self._names)
        is_whole |= self._any_name
        self._left.append((label, kind))
        if space is not _NO_ATTRIBUTES:
            for name in "__class__", "__dict__":
                self.getters.append((label, functools.partial(object.__getattribute__, x, name)))
            self.sized.append((label, space))
            self._entries(space, [name for name in space if is_whole or name in self._names], label)
        for name in slots:
            if is_whole or name in self._names:
                self._watch(f"{label}.{name}", functools.partial(getattr, x, name, None))


def _is_plain_record(kind: type) -> bool:
    """Whether it has fields, and no methods from a library that might read them."""
    if kind.__name__.endswith("Namespace") and kind.__module__ in ("types", "argparse"):
        return True
    modules = [_module_of(base) for base in kind.__mro__[:-1]]
    is_own = not any(is_library(module) or is_installed(module) for module in modules)
    return is_own and dataclasses.is_dataclass(kind) and not is_struct(kind)


def _decimal_rules() -> str:
    context = decimal.getcontext()
    return f"{context.prec} {context.rounding}"


def _local(x: threading.local, name: str) -> object:
    return vars(x).get(name)


def _content(cell: types.CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has no value yet
        return None


class _Entries(Collection[object]):
    def __init__(self, array: np.ndarray) -> None:
        self._array = array

    def __iter__(self) -> Iterator[object]:
        return self._array.flat

    def __len__(self) -> int:
        return self._array.size

    def __contains__(self, x: object) -> bool:
        return any(item is x for item in self)


def _is_same(old: object, new: object) -> bool:
    is_number = type(old) is type(new) and isinstance(old, _NUMBERS)
    return old is new or (is_number and pickle.dumps(old) == pickle.dumps(new))


class State:
    """As far as it is reached from the roots and by the names in the codes.

    `known` has a copy of each array by its id. `stream` names a file or an iterator, if any.
    """

    def __init__(self, roots: Collection[tuple[str, object]], codes: Codes) -> None:
        walk = _Walk(roots, codes)
        while len(walk.codes) > len(codes):
            walk = _Walk(roots, codes := walk.codes)
        self.codes, self.stream, self.has_duals = codes, walk.stream, walk.has_duals
        self._walk = walk
        self.tests_identity = any(_tests_identity(c) for c in codes if not is_installed(codes[c]))
        self._getters = [getter for _, getter in walk.getters]
        self._containers = [items for _, items in walk.containers]
        self._sized = [items for _, items in walk.sized] + self._containers
        self.arrays = [array for _, array in walk.arrays]
        self._objects, self._sizes = self._now()
        self._pickles = [(label, x, data) for label, x in walk.hidden if (data := _pickled(x))]
        self.known: dict[int, np.ndarray] = {}
        self._contents: list[tuple[str, np.ndarray | memoryview, _Copy]] = []
        for label, array in walk.arrays:
            self._keep(label, np.asarray(array))

    def _keep(self, label: str, array: np.ndarray) -> None:
        if array.flags.owndata and not array.flags.writeable:
            self.known[id(array)] = array
        elif array.size:
            if (copy := _copies.get(id(array))) is None or copy != _memory(array):
                copy = _copies[id(array)] = _Copy(_memory(array))
            self._contents.append((label, _memory(array) if array.flags.forc else array, copy))
            if array.flags.forc:
                self.known[id(array)] = np.ndarray(array.shape, array.dtype, copy, 0, array.strides)

    def _now(self) -> tuple[list[object], list[object]]:
        objects = [*map(operator.call, self._getters), *itertools.chain(*self._containers)]
        return objects, [*map(len, self._sized), *map(_SHAPE, self.arrays)]

    def change(self) -> str | None:
        """The name of a variable that is no longer the same."""
        objects, sizes = self._now()
        if sizes != self._sizes or not all(map(operator.is_, objects, self._objects)):
            if label := self._other_object(objects, sizes):
                return label
        for label, array, copy in self._contents:
            memory = array if isinstance(array, memoryview) else _memory(array)
            if not have_same_bytes(copy, memory):
                return label
        for label, x, data in self._pickles:
            if _pickled(x) != data:
                return label
        return None

    def _other_object(self, objects: list[object], sizes: list[object]) -> str | None:
        walk = self._walk
        for (label, _), old, new in zip(
            [*walk.sized, *walk.containers, *walk.arrays], self._sizes, sizes
        ):
            if old != new:
                return label
        labels = [label for label, _ in walk.getters]
        labels += [label for label, items in walk.containers for _ in items]
        for label, old, new in zip(labels, self._objects, objects):
            if not _is_same(old, new):
                return label
        self._objects = objects
        return None


_SHAPE = operator.attrgetter("shape", "dtype")
