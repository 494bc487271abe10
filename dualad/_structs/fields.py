"""One record for each struct class: its fields by role, its hook and its tangent type."""

import dataclasses
import functools
import inspect
import threading
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import numpy as np

from dualad._dual import as_array, varies
from dualad._structs.annotations import Scope, declares_field, is_static, own_annotations
from dualad._structs.tangent_vector import TangentVector, make_tangent_type


class Field(NamedTuple):
    init: bool = True
    default: Callable[[Any], Any] | None = None  # Given the instance under construction.
    computed: bool = False  # The default reads other fields, as an attrs default can.
    hint: Any = Any


@dataclasses.dataclass(frozen=True)
class Record:
    varying: tuple[str, ...]  # The fields of the tangent.
    static: frozenset[str]  # Fields whose annotation rules out a derivative.
    derived: dict[str, Field]  # Fields that are computed again; they may be static too.
    class_values: dict[str, Any]  # What a varying field reads as when the instance lacks it.
    descriptors: dict[str, Any]  # For the fields that are read and set through one.
    hook: str | None
    hook_arguments: tuple[str, ...]
    tangent: Any


class _Keeper:
    """Holds a record on its class, so that the two are freed together."""

    def __init__(self, owner: type) -> None:
        self.owner = owner
        self.record: Record | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """cloudpickle copies the attributes of a class, and sets them again when it loads it."""
        return _keeper_of, (self.owner,)


def _keeper_of(cls: type) -> _Keeper:
    with _LOCK:
        if getattr(vars(cls).get(_KEEPER), "owner", None) is not cls:
            type.__setattr__(cls, _KEEPER, _Keeper(cls))
        return vars(cls)[_KEEPER]


_KEEPER = "__dualad_record__"
_LOCK = threading.RLock()
PYDANTIC_HOOK = "model_post_init"


def is_struct(obj: object) -> bool:
    """Whether `obj` is a struct class, a TangentVector class, or an instance of either."""
    cls = obj if isinstance(obj, type) else type(obj)
    return hasattr(cls, "__dualad_locals__") or issubclass(cls, TangentVector)


def is_plain_class(cls: type) -> bool:
    """Whether neither dataclasses nor attrs has processed `cls` itself."""
    return "__dataclass_fields__" not in vars(cls) and "__attrs_attrs__" not in vars(cls)


def annotated_fields(cls: type) -> dict[str, object]:
    """The annotations in the body of a plain class that declare fields."""
    scope = Scope(cls)
    return {
        name: hint
        for name, hint in own_annotations(cls).items()
        if declares_field(hint, scope)
        and name != "TangentVector"
        and not (name.startswith("__") and name.endswith("__"))
        and name not in vars(cls).get("__private_attributes__", ())  # pydantic's
        and not isinstance(vars(cls).get(name), property | functools.cached_property)
    }


def record_of(cls: type) -> Record:
    """The record of a struct class. It is made on first use, when forward references resolve."""
    keeper = vars(cls).get(_KEEPER)
    if keeper is None or keeper.owner is not cls or keeper.record is None:
        with _LOCK:
            keeper = _keeper_of(cls)
            keeper.record = keeper.record or _inspect(cls)
    return keeper.record


def _inspect(cls: type) -> Record:
    if issubclass(cls, TangentVector):
        return Record(cls.__match_args__, frozenset(), {}, {}, {}, None, (), cls)
    fields = _declared(cls)
    hooks = ["__post_init__", "__attrs_post_init__"][:: -1 if attrs.has(cls) else 1]
    hook = next((name for name in hooks if hasattr(cls, name)), None)
    parameters = list(inspect.signature(getattr(cls, hook)).parameters.values()) if hook else []
    arguments = tuple(p.name for p in parameters[1:] if p.kind is p.POSITIONAL_OR_KEYWORD)
    if getattr(cls, "__private_attributes__", None):  # which a pydantic model derives
        hook = PYDANTIC_HOOK
    derived = {n: f for n, f in fields.items() if not f.init and (hook or f.computed)}
    static = frozenset(n for n, f in fields.items() if _is_static_field(cls, n, f))
    varying = tuple(name for name in fields if name not in static and name not in derived)
    class_values = {
        name: value
        for base in reversed(cls.__mro__)
        for name, value in vars(base).items()
        if name in varying and not hasattr(type(value), "__get__")
    }
    members = {name: inspect.getattr_static(cls, name, None) for name in fields}
    descriptors = {n: x for n, x in members.items() if n not in derived and _is_setter(x)}
    for base in filter(is_struct, cls.__mro__[1:]):
        if set(record_of(base).varying) == set(varying):
            tangent = record_of(base).tangent
            varying = tangent.__match_args__
            break
    else:
        tangent = make_tangent_type(cls, varying)
    return Record(varying, static, derived, class_values, descriptors, hook, arguments, tangent)


def _is_setter(member: object) -> bool:
    if isinstance(member, property):
        return member.fset is not None
    return hasattr(type(member), "__set__") and type(member) is not types.MemberDescriptorType


def _declared(cls: type) -> dict[str, Field]:
    # As in dataclasses, the annotations of a plain mixin are no fields of a dataclass.
    annotated = [base for base in cls.__mro__ if is_plain_class(base) and is_struct(base)]
    roots = [base for base in annotated if not any(map(is_struct, base.__bases__))]
    fields: dict[str, Field] = {}
    for base in reversed(cls.__mro__):
        if is_plain_class(base):
            if base in annotated or any(base in root.__mro__ for root in roots):
                fields |= {name: Field() for name in annotated_fields(base) if name not in fields}
            continue
        if "__attrs_attrs__" in vars(base):
            found = {field.name: _from_attrs(field) for field in attrs.fields(base)}
        else:
            found = {field.name: _from_dataclass(field) for field in dataclasses.fields(base)}
        fields = {name: field for name, field in fields.items() if name not in found} | found
    return fields


def _from_attrs(field: Any) -> Field:
    default, hint = field.default, field.type or Any
    if default is attrs.NOTHING:
        return Field(field.init, hint=hint)
    factory = default if isinstance(default, attrs.Factory) else None  # type: ignore[arg-type]
    computed = factory is not None and factory.takes_self

    def converted_default(obj: object) -> object:
        value = default if factory is None else factory.factory(*[obj] * computed)
        return _convert(field, value, obj)

    return Field(field.init, converted_default, computed, hint)


def _convert(field: Any, value: object, obj: object) -> object:
    converter = field.converter
    if converter is None:
        return value
    if hasattr(converter, "takes_self"):  # attrs.Converter
        extras = [obj] * converter.takes_self + [field] * converter.takes_field
        return converter.converter(value, *extras)
    if varies(value):  # These would refuse a Dual, or make an object array of it.
        if converter in (float, np.float64):
            return value.astype(float)
        if converter in (np.array, np.asarray):
            return as_array(value).copy()
    return converter(value)


def _from_dataclass(field: Any) -> Field:
    if field.default_factory is not dataclasses.MISSING:
        return Field(field.init, lambda obj: field.default_factory())
    if field.default is not dataclasses.MISSING:
        return Field(field.init, lambda obj: field.default)
    return Field(field.init)


def _is_static_field(cls: type, name: str, field: Field) -> bool:
    for base in cls.__mro__:
        hints = own_annotations(base)
        if name in hints:
            return is_static(hints[name], Scope(base))
    return is_static(field.hint, Scope(cls))
