"""The `differentiable` decorator, and the `__init__` that it gives to an annotated class."""

import copy
import dataclasses
import dis
import enum
import functools
import inspect
import threading
import weakref
from types import CodeType
from typing import Any, TypeVar, dataclass_transform

import attrs
import numpy as np

from dualad._frames import local_variables
from dualad._structs.annotations import local_names, own_annotations
from dualad._structs.fields import annotated_fields, is_plain_class, record_of

T = TypeVar("T")
_ATTRS_FIELD = type(attrs.field())
_LOCK = threading.Lock()
_WITHOUT_NEW_FIELDS: weakref.WeakSet[type] = weakref.WeakSet()


class _TangentType:
    """`Cls.TangentVector`. As a descriptor, it gives each subclass the type that fits it."""

    def __get__(self, obj: object, cls: type) -> Any:
        return record_of(cls).tangent


@dataclass_transform(eq_default=False, field_specifiers=(dataclasses.field, attrs.field))
def differentiable(cls: type[T]) -> type[T]:
    """Make a dataclass, an attrs class or an annotated class a struct, and return that class.

    The class gains `TangentVector`, with a field for each of its own that can vary. An annotated
    class without an `__init__` gets one. Write this decorator above any other.

    >>> import dualad
    >>> @dualad.differentiable
    ... class Spring:
    ...     stiffness: float
    ...     label: str = "spring"
    >>> dualad.grad(lambda s: s.stiffness**2)(Spring(3.0))
    Spring.TangentVector(stiffness=6.0)
    """
    if not isinstance(cls, type):
        raise TypeError(f"dualad.differentiable takes a class, not {cls!r}.")
    if issubclass(cls, tuple | list | dict | int | float | complex | np.ndarray | enum.Enum):
        raise TypeError(
            f"{cls.__name__} cannot be a struct, since it keeps its data outside its attributes. "
            "Numbers, arrays, tuples, namedtuples, lists and dicts need no decorator."
        )
    if not isinstance(vars(cls).get("TangentVector", _TangentType()), _TangentType):
        raise TypeError(
            f"{cls.__name__} defines TangentVector, which dualad.differentiable generates. "
            "To declare it for a type checker, put it under `if TYPE_CHECKING:`."
        )
    struct: Any = cls
    if "__dualad_locals__" not in vars(cls):
        struct.__dualad_locals__ = local_names(cls, local_variables())
    struct.TangentVector = _TangentType()
    if _lacks_init(cls):
        _add_init(cls)
    return cls


def _lacks_init(cls: Any) -> bool:
    """Whether `cls` is an annotated class with fields that no `__init__` takes."""
    if not is_plain_class(cls) or "__init__" in vars(cls):
        return False
    inits = [vars(base)["__init__"] for base in cls.__mro__[:-1] if "__init__" in vars(base)]
    missing = set(annotated_fields(cls))
    for init in inits:
        code = getattr(inspect.unwrap(init), "__code__", None)
        stored, passes_on = _habits(code) if code else (set(), True)
        parameters = list(inspect.signature(init).parameters.values())[1:]
        missing -= {*stored, *(p.name for p in parameters)}
        if not missing or (not passes_on and any(p.kind is p.VAR_KEYWORD for p in parameters)):
            return False
        if code and "__init__" not in code.co_names:
            break
    return True


def _habits(code: CodeType) -> tuple[set[str], bool]:
    """The attributes that an `__init__` sets, and whether it hands `**keywords` to another."""
    steps = list(dis.get_instructions(code))
    unpacks = any(step.opname == "CALL_FUNCTION_EX" for step in steps)
    stored = {step.argval for step in steps if step.opname == "STORE_ATTR"}
    return stored, unpacks and "__init__" in code.co_names


def _add_init(cls: Any) -> None:
    shown = cls.__repr__ is object.__repr__ or hasattr(cls.__repr__, "__wrapped__")
    if attrs.has(cls) or any(isinstance(value, _ATTRS_FIELD) for value in vars(cls).values()):
        attrs.define(cls, slots=False, eq=False, repr="__repr__" not in vars(cls))
    else:
        _make_dataclass(cls, repr=shown)
    generated = cls.__init__

    # A subclass needs no decorator, and only on its first call is it known that no other
    # decorator is going to give it an __init__.
    @functools.wraps(generated)
    def __init__(self: object, /, *args: object, **kwargs: object) -> None:
        actual = type(self)
        if actual is not cls and _complete(actual, cls):
            actual.__init__(self, *args, **kwargs)
        else:
            generated(self, *args, **kwargs)

    cls.__init__ = __init__


def _complete(subclass: type, parent: type) -> bool:
    """Give an `__init__` to a subclass that adds fields but has none. Say if that was done."""
    with _LOCK:
        between = subclass.__mro__[: subclass.__mro__.index(parent)]
        if subclass in _WITHOUT_NEW_FIELDS or any("__init__" in vars(base) for base in between):
            return False
        if not any(annotated_fields(cls) for cls in between if is_plain_class(cls)):
            _WITHOUT_NEW_FIELDS.add(subclass)
            return False
        _add_init(subclass)
        return True


def _make_dataclass(cls: Any, repr: bool) -> None:
    """Process `cls` as a dataclass, with the fields of its plain bases and array defaults too."""
    own = own_annotations(cls)
    known = getattr(cls, "__dataclass_fields__", {})
    hints: dict[str, Any] = {}
    for base in filter(is_plain_class, reversed(cls.__mro__[1:])):
        hints |= {name: hint for name, hint in annotated_fields(base).items() if name not in known}
    hints |= {
        name: hint
        for name, hint in own.items()
        if name != "TangentVector"
        and not isinstance(vars(cls).get(name), property | functools.cached_property)
    }
    mutable = {
        name: value
        for name in hints
        if type(value := getattr(cls, name, None)).__hash__ is None
        and (name not in own or name in annotated_fields(cls))
    }
    for name, value in mutable.items():
        setattr(cls, name, dataclasses.field(default_factory=functools.partial(copy.copy, value)))
    frozen = hasattr(cls, "__dataclass_params__") and cls.__dataclass_params__.frozen
    cls.__annotations__ = hints
    try:
        dataclasses.dataclass(eq=False, repr=repr, frozen=frozen)(cls)
    finally:
        cls.__annotations__ = own
        for name, value in mutable.items():
            setattr(cls, name, value)
