"""The form of a tree without its leaves. Each kind of node is one subclass."""

import enum
import types
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from dualad._structs.derived import Homes, TreeError, assemble, derive
from dualad._structs.fields import record_of
from dualad._structs.storage import dict_maker, make_dict, make_sequence, write
from dualad._structs.tangent_vector import same_space, type_name
from dualad._structs.walk import ATOMS, copy_containers


def is_static_leaf(x: Any) -> bool:
    """Whether `x` is a leaf that cannot vary."""
    if x.__class__ is np.ndarray:
        return x.dtype.kind in "bSUT"
    return isinstance(x, types.NoneType | bool | np.bool_ | str | bytes | enum.Enum)


class Structure:
    """What `flatten` leaves of a tree. Two are equal if their trees have the same form."""

    __slots__ = ()
    is_leaf = False
    cls: Any = None  # of a sequence or a struct
    keys: Sequence[object] = ()  # of a dict
    children: Sequence["Structure"] = ()

    def build(self, leaves: Iterable[object]) -> Any:
        """The tree with these leaves."""
        return self._build(iter(leaves), as_tangent=False)

    def tangent(self, leaves: Iterable[object]) -> Any:
        """The tangent of the tree, with these objects at the places of its leaves."""
        return self._build(iter(leaves), as_tangent=True)

    def match(self, tangent: object, name: str = "tangent") -> list[Any]:
        """What `tangent` holds at the place of each leaf. `None` stands for all beneath it."""
        found: list[Any] = []
        try:
            self._match(tangent, found)
        except TreeError as error:
            raise error.public(name) from None
        return found

    def paths(self, name: str = "argument") -> list[str]:
        """How to write each leaf, starting from `name`."""
        if self.is_leaf:
            return [name]
        steps = enumerate(self.children)
        return [path for i, child in steps for path in child.paths(name + self._step(i))]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Structure) or type(other) is not type(self):
            return NotImplemented
        return (self.cls, self.keys, self.children) == (other.cls, other.keys, other.children)

    def _match(self, tangent: Any, found: list[Any]) -> None:
        parts = [None] * len(self.children) if tangent is None else self._parts(tangent)
        for i, child in enumerate(self.children):
            try:
                child._match(parts[i], found)
            except TreeError as error:
                error.path = self._step(i) + error.path
                raise

    def _build(self, leaves: Iterator[object], as_tangent: bool) -> object:
        raise NotImplementedError

    def _parts(self, tangent: object) -> Any:
        """The part of `tangent` for each child."""
        raise NotImplementedError

    def _step(self, i: int) -> str:
        return f"[{i}]"


def _wrong_type(expected: str, tangent: object) -> TreeError:
    return TreeError(TypeError, f"must be {expected}, not {type_name(type(tangent))}.")


class Leaf(Structure):
    __slots__ = ()
    is_leaf = True

    def _build(self, leaves: Iterator[object], as_tangent: bool) -> object:
        return next(leaves)

    def _match(self, tangent: object, found: list[object]) -> None:
        found.append(tangent)


class Static(Structure):
    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def _build(self, leaves: Iterator[object], as_tangent: bool) -> object:
        if as_tangent:
            return None
        return self.value.copy() if type(self.value) is np.ndarray else self.value

    def _parts(self, tangent: object) -> Any:
        if not is_static_leaf(tangent):
            raise _wrong_type(f"None, since a {type(self.value).__name__} cannot vary", tangent)
        return ()


class SequenceNode(Structure):
    __slots__ = ("children", "cls")

    def __init__(self, cls: Any, children: list[Structure]) -> None:
        self.cls, self.children = cls, children

    def _build(self, leaves: Iterator[object], as_tangent: bool) -> object:
        parts = [child._build(leaves, as_tangent) for child in self.children]
        return make_sequence(self.cls, parts)

    def _parts(self, tangent: Any) -> Any:
        if not isinstance(tangent, list | tuple):
            raise _wrong_type(f"a {self.cls.__name__} of length {len(self.children)}", tangent)
        if len(tangent) != len(self.children):
            message = f"must have length {len(self.children)}, not {len(tangent)}."
            raise TreeError(ValueError, message)
        names = getattr(self.cls, "_fields", None)
        if names and getattr(tangent, "_fields", names) != names:
            raise _wrong_type(f"a {self.cls.__name__} or a plain tuple", tangent)
        return tangent

    def _step(self, i: int) -> str:
        return f".{self.cls._fields[i]}" if hasattr(self.cls, "_fields") else f"[{i}]"


class DictNode(Structure):
    """`keys` are sorted, as the children are; `order` has them as the dict did."""

    __slots__ = ("children", "keys", "maker", "order")

    def __init__(self, like: dict[object, object], keys: list[object]) -> None:
        self.maker, self.keys, self.order, self.children = dict_maker(like), keys, list(like), []

    def _build(self, leaves: Iterator[object], as_tangent: bool) -> object:
        parts = [child._build(leaves, as_tangent) for child in self.children]
        by_key = dict(zip(self.keys, parts))
        return make_dict(self.maker, [(key, by_key[key]) for key in self.order])

    def _parts(self, tangent: object) -> Any:
        if not isinstance(tangent, dict):
            raise _wrong_type(f"a dict with the keys {self.order}", tangent)
        if tangent.keys() != set(self.keys):
            raise TreeError(ValueError, f"must have the keys {self.order}, not {list(tangent)}.")
        return [tangent[key] for key in self.keys]

    def _step(self, i: int) -> str:
        return f"[{self.keys[i]!r}]"


class StructNode(Structure):
    """A child for each field of the tangent, of which those in `unset` had no value.

    `fixed` holds the other fields. If `derives`, the hook runs; `carried` is set after it.
    """

    __slots__ = ("carried", "children", "cls", "derives", "fixed", "homes", "unset")

    def __init__(self, cls: type, unset: list[str], homes: Homes) -> None:
        self.cls, self.children, self.unset, self.homes = cls, [], unset, homes
        self.derives = False
        self.fixed: dict[str, object] = {}
        self.carried: dict[str, object] = {}

    def _build(self, leaves: Iterator[object], as_tangent: bool) -> object:
        record = record_of(self.cls)
        values = [child._build(leaves, as_tangent) for child in self.children]
        if as_tangent:
            return record.tangent(*values)
        fields = dict(zip(record.varying, values))
        for name in self.unset:
            del fields[name]
        if self.fixed:
            fields |= _own_copy(self.fixed)
        parts = self.cls, fields, self.homes
        obj = derive(*parts)[0] if self.derives else assemble(*parts)
        if self.carried:
            write(obj, _own_copy(self.carried))
        return obj

    def _parts(self, tangent: object) -> Any:
        record = record_of(self.cls)
        if not same_space(record.tangent, tangent):
            raise _wrong_type(f"a {type_name(record.tangent)}", tangent)
        return [getattr(tangent, name) for name in record.varying]

    def _step(self, i: int) -> str:
        return f".{record_of(self.cls).varying[i]}"


def _own_copy(state: dict[str, object]) -> dict[str, object]:
    return {name: x if type(x) in ATOMS else copy_containers(x) for name, x in state.items()}
