"""Reading and making instances and containers without running the code of their classes."""

import functools
import types
import weakref
from collections.abc import Callable, Iterable
from typing import Any

_CACHED_HASH = "_attrs_cached_hash"
# What `typing`, attrs and pydantic store on an instance for their own use.
BOOKKEEPING = ("__orig_class__", _CACHED_HASH, "__pydantic_fields_set__", "__pydantic_extra__")

_Layout = tuple[tuple[str, ...], frozenset[str]]
_LAYOUTS: weakref.WeakKeyDictionary[type, _Layout] = weakref.WeakKeyDictionary()


def _layout(cls: type) -> _Layout:
    """The slots of a class, and the names under which its instances cache values."""
    if known := _LAYOUTS.get(cls):
        return known
    members: dict[str, Any] = {}
    caches = set()
    for base in reversed(cls.__mro__):
        members.update(vars(base))
        if "__attrs_attrs__" in vars(base):
            # In a slotted class, attrs turns each cached_property into one more slot.
            fields = {field.name for field in vars(base)["__attrs_attrs__"]}
            caches |= set(vars(base).get("__slots__", ())) - fields - {_CACHED_HASH}
    caches |= {name for name, m in members.items() if isinstance(m, functools.cached_property)}
    slots = tuple(
        name
        for name, member in members.items()
        if isinstance(member, types.MemberDescriptorType) and name != "__dict__"
    )
    return _LAYOUTS.setdefault(cls, (slots, frozenset(caches)))


def read(obj: object, *, caches: bool = False) -> dict[str, Any]:
    """A new dict of what `obj` stores. Cached values are left out unless `caches` is set."""
    cls: type = type(obj)
    slots, cached = _layout(cls)
    state = dict(object.__getattribute__(obj, "__dict__")) if cls.__dictoffset__ else {}
    for name in slots:
        try:  # noqa: SIM105 (contextlib.suppress would triple the time)
            state[name] = object.__getattribute__(obj, name)
        except AttributeError:
            pass
    if not caches:
        for name in cached:
            state.pop(name, None)
        if _CACHED_HASH in state:
            state[_CACHED_HASH] = None
    return state


def write(obj: object, state: dict[str, object]) -> None:
    """Store `state` on `obj`, frozen or not, past any `__setattr__` or validator."""
    cls: type = type(obj)
    slots = _layout(cls)[0]
    for name, value in state.items():
        if name in slots:
            object.__setattr__(obj, name, value)
        else:
            object.__getattribute__(obj, "__dict__")[name] = value


def drop_caches(obj: object) -> None:
    """Forget the values that the cached properties of `obj` have stored."""
    cls: type = type(obj)
    for name in _layout(cls)[1].intersection(read(obj, caches=True)):
        object.__delattr__(obj, name)


def make(cls: Any, state: dict[str, object]) -> object:
    """An instance of `cls` that stores `state`, made without `__init__`."""
    maker: Any = types.SimpleNamespace if issubclass(cls, types.SimpleNamespace) else object
    obj = maker.__new__(cls)
    write(obj, state)
    return obj


def copy_fields(source: object, target: object) -> None:
    """Set every attribute of `source`, but for its cached values, on `target`."""
    write(target, read(source))


def make_sequence(cls: Any, items: list[Any]) -> object:
    """A list, tuple or namedtuple of type `cls`."""
    if cls is list:
        return items
    return tuple.__new__(cls, items) if hasattr(cls, "_fields") else cls(items)


def dict_maker(like: dict[Any, Any]) -> Callable[[], dict[object, object]]:
    """A function that gives an empty dict of the same kind as `like`."""
    if type(like) is dict:
        return dict
    # Some subclasses mirror their items as attributes; those come with the items.
    settings = {name: value for name, value in read(like).items() if name not in like}
    return functools.partial(_empty_dict, type(like), settings)


def _empty_dict(cls: Any, settings: dict[str, object]) -> Any:
    try:
        result = cls()
    except TypeError:  # its constructor needs arguments
        if settings:
            raise
        return cls.__new__(cls)
    # Containers and methods that the constructor made may index the items, so they are kept.
    own = {name for name, x in read(result).items() if type(x).__hash__ is None or callable(x)}
    write(result, {name: value for name, value in settings.items() if name not in own})
    return result


def make_dict(maker: Any, items: Iterable[tuple[object, object]]) -> object:
    """The dict that `maker` gives, filled with `items`."""
    result = maker()
    for key, value in items:
        result[key] = value
    return result
