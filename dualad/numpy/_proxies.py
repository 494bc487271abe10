"""Objects that pass for a function or a class, and differ from it only where Duals are at work."""

import abc
import copyreg
import functools
import operator
import sys
import types
from collections.abc import Callable
from typing import Any

from dualad._dual import plain
from dualad._dual.context import state

Inside = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]  # (original, args, kwargs)


class Proxy:
    """Equal to the original, with its hash and attributes. `find(original)` gives this object."""

    def __init__(self, original: Any, find: Callable[[Any], object]) -> None:
        functools.update_wrapper(self, original, updated=())  # type: ignore[arg-type]
        self._original, self._find = original, find

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._original)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __eq__(self, other: object) -> bool:
        return self._original == original_of(other)

    def __hash__(self) -> int:
        return hash(self._original)

    def __repr__(self) -> str:
        return repr(self._original)

    def __reduce__(self) -> str | tuple[Any, ...]:
        home = getattr(sys.modules.get(vars(self).get("__module__") or ""), "__dict__", {})
        if home.get(vars(self).get("__name__")) is self:  # where pickle would seek the original
            return vars(self)["__name__"]
        return self._find, (self._original,)


class Function(Proxy):
    """Inside a transform, a call goes to `inside`."""

    def __init__(self, original: object, find: Callable[[Any], object], inside: Inside) -> None:
        super().__init__(original, find)
        self._inside = inside

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if state.active:
            return self._inside(self._original, args, kwargs)
        return self._original(*args, **kwargs)


_own = type.__getattribute__
_classes: dict[str, Any] = {}


class Class(abc.ABCMeta):
    """The type of a class that stands in for its base, and takes a Dual as its primal.

    It has no instances or subclasses of its own. Deriving from ABCMeta lets it be a base next to
    an abstract class.
    """

    def __new__(cls, name: str, bases: tuple[type, ...], body: Any, /, **kwargs: Any) -> Any:
        bases = tuple(map(original_of, bases))
        return types.new_class(name, bases, kwargs, lambda fresh: fresh.update(body))

    def __call__(cls, /, *args: object, **kwargs: object) -> Any:
        return _own(cls, "_call")(*args, **kwargs)

    def __getattribute__(cls, name: str) -> object:
        if (name == "__module__" or not name.startswith("_")) and name in _own(cls, "__dict__"):
            return _own(cls, name)
        return getattr(original_of(cls), name)

    def __instancecheck__(cls, x: object) -> bool:
        return isinstance(plain(x), _own(cls, "_accepts"))

    def __subclasscheck__(cls, other: Any) -> bool:
        # An abstract base asks each of its subclasses, this one too, so it cannot be asked back.
        return type.__subclasscheck__(original_of(cls), other)

    def __getitem__(cls, key: object) -> Any:
        return original_of(cls)[key]

    def __eq__(cls, other: object) -> bool:
        return original_of(cls) == original_of(other)

    def __hash__(cls) -> int:
        return hash(original_of(cls))

    def __repr__(cls) -> str:
        return repr(original_of(cls))


def class_proxy(
    original: type, call: Any, also: tuple[type, ...] = (), **attributes: object
) -> Any:
    """`call` makes the instances. Those of the classes in `also` pass `isinstance` too."""
    body = {"_call": staticmethod(call), "_accepts": (original, *also), "__slots__": ()}
    proxy = type.__new__(Class, original.__name__, (original,), {**body, **attributes})
    _classes[original.__name__] = proxy
    return proxy


def __getattr__(name: str) -> Any:
    """cloudpickle, which Dask uses, tries to rebuild a class that it cannot find in its module."""
    if name not in _classes:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _classes[name]


def original_of(x: Any) -> Any:
    if type(x) is Class:
        return _own(x, "__base__")
    return x._original if issubclass(type(x), Proxy) else x


# A pickle holds the original class, so it loads without dualad.
copyreg.pickle(Class, lambda cls: (operator.getitem, ((original_of(cls),), 0)))
