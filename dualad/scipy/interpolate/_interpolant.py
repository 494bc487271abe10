"""What the classes share: each stands around one of SciPy's objects, which holds plain values."""

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn, Self, TypeAlias

import numpy as np
from scipy.interpolate import BivariateSpline, BSpline, PPoly, RegularGridInterpolator, interp1d

from dualad._dual import as_array, constant, holds_duals, value_of
from dualad._errors import VALUE_ADVICE, DerivativeLostError
from dualad._tangents.numeric import Array
from dualad.scipy._shared.results import revalued
from dualad.scipy._shared.wrapping import AlsoSciPys, any_varies, as_one_call, called_on_values

Theirs: TypeAlias = PPoly | BSpline | BivariateSpline | RegularGridInterpolator | interp1d


def _on_memory(x: object, value: Array) -> Array:
    """x on the memory of SciPy's array, so that a write to either reaches both."""
    if not holds_duals(x):
        return value
    if isinstance(value, tuple):
        return tuple(map(_on_memory, x, value))
    x = as_array(x)
    shared = x.shape == np.shape(value) and np.may_share_memory(value_of(x), value)
    return x if shared else revalued(x, value)


def field(name: str, writable: bool = True) -> property:
    """An attribute of SciPy's object, with the derivatives that we hold for it."""

    def read(self: Interpolant) -> object:
        return self._held[name] if name in self._held else getattr(self._scipy, name)

    def write(self: Interpolant, new: object) -> None:
        if not writable and self._varies(new):
            self._refuse(f"Assigning to `{name}`", "Build a new one from its data.")
        called_on_values(setattr, self._scipy, name, new)
        self._hold(**{name: new})

    return property(read, write)


class Interpolant(metaclass=AlsoSciPys):
    """A subclass also derives from `_ORIGINAL`, but has none of its state.

    Code of SciPy's that reaches for that state gets it from `_scipy` only while nothing varies,
    so it cannot drop a derivative. The constructor is SciPy's. If there is a Dual among its
    arguments, `_hold_data` then gets them all by name.
    """

    _ORIGINAL: ClassVar[type[Theirs]]
    _scipy: Theirs
    _held: dict[str, Array]  # the fields that hold Duals
    _hold_data: Callable[..., None]

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        if original := vars(cls).get("_ORIGINAL"):
            signature = inspect.signature(original.__init__)

            @functools.wraps(original.__init__, assigned=())
            def __init__(self: Interpolant, /, *args: object, **kwargs: object) -> None:
                self._scipy, self._held = called_on_values(original, *args, **kwargs), {}
                if holds_duals((*args, *kwargs.values())):
                    bound = signature.bind(self, *args, **kwargs)
                    bound.apply_defaults()
                    cls._hold_data(**bound.arguments)

            cls.__init__ = __init__  # type: ignore[method-assign,assignment]

    @classmethod
    def _around(cls, theirs: Theirs) -> Self:
        self = object.__new__(cls)
        self._scipy, self._held = theirs, {}
        return self

    @classmethod
    def _from_scipy(cls, theirs: Theirs) -> Self:
        """For `adopt`. It may have let SciPy's own code put Duals into an object of a subclass."""
        self = cls._around(theirs)
        if any_varies(*(getattr(theirs, name, None) for name in ("c", "t", "x", "y", "values"))):
            cls._refuse("Calling a subclass", f"Derive it from dualad.scipy's {cls.__name__}.")
        return self

    def _hold(self, **fields: object) -> Self:
        for name, x in fields.items():
            self._held.pop(name, None)
            if holds_duals(x):
                self._held[name] = _on_memory(x, getattr(self._scipy, name))
        return self

    def _varies(self, *arguments: object) -> bool:
        return any_varies(*self._held.values(), *arguments)

    def _by_scipy(self, method: str, /, *args: object, **kwargs: object) -> Array:
        function = getattr(self._ORIGINAL, method)
        return called_on_values(as_one_call, function, self._scipy, *args, **kwargs)

    def _unvarying(self, value: np.ndarray, *arguments: object) -> Array:
        """A result in which nothing varies. It can take derivatives if an operand could."""
        return constant(value) if self._held or holds_duals(arguments) else value

    @classmethod
    def _refuse(cls, action: str, way_out: str) -> NoReturn:
        raise DerivativeLostError(
            f"{action} of {cls.__name__} has no derivative when its data vary. {way_out} "
            + VALUE_ADVICE
        )

    def __getattr__(self, name: str) -> object:
        if name.startswith("__") or name in ("_scipy", "_held"):
            raise AttributeError(name)
        found = getattr(self._scipy, name)
        if self._varies():
            self._refuse(
                f"SciPy's own `{name}`", "Call the interpolant, or read its public fields."
            )
        return found

    def __reduce__(self) -> tuple[object, ...]:
        return _restored, (type(self), vars(self) | {"_scipy": copy.copy(self._scipy)})


def _restored(kind: type[Interpolant], state: dict[str, Any]) -> Interpolant:
    self = object.__new__(kind)
    vars(self).update(state, _held={})
    return self._hold(**state["_held"])
